"""Convergence diagnostics for Markov chains.

Each takes `draws` of shape (chains, draws, quantities), and returns one value per quantity.
"""

import numpy as np

from interpolab.common.arrays import Array

MAX_RHAT = 1.1
MIN_EFFECTIVE_SIZE = 20.0


def _split_chains(draws: Array) -> Array:
    """Treat the two halves of each chain in `draws` as separate chains."""
    half_length = draws.shape[1] // 2
    return np.concatenate([draws[:, :half_length], draws[:, -half_length:]])


def _compute_variances(chains: Array) -> tuple[Array, Array]:
    """Return the mean variance within `chains`, and the pooled estimate that includes the variance between them."""
    within = chains.var(axis=1, ddof=1).mean(axis=0)
    return within, within * (1 - 1 / chains.shape[1]) + chains.mean(axis=1).var(axis=0, ddof=1)


def compute_split_rhat(draws: Array) -> Array:
    """Return the Gelman-Rubin split R-hat of `draws`, which is near 1 if all half-chains have the same distribution."""
    within, pooled = _compute_variances(_split_chains(draws))
    return np.sqrt(pooled / within)


def estimate_effective_size(draws: Array) -> Array:
    """Return the effective sample size of `draws` by Geyer's initial monotone sequence, capped at their number."""
    chains = _split_chains(draws)
    chain_count, length, _ = chains.shape
    within, pooled = _compute_variances(chains)
    spectrum = np.fft.rfft(chains - chains.mean(axis=1, keepdims=True), 2 * length, axis=1)
    autocovariance = np.fft.irfft(np.abs(spectrum) ** 2, axis=1)[:, : length - length % 2].mean(axis=0) / length
    autocorrelation = 1 - (within - autocovariance) / pooled
    autocorrelation[0] = 1
    pair_sums = np.minimum.accumulate(np.maximum(autocorrelation[::2] + autocorrelation[1::2], 0))
    return chain_count * length / np.maximum(2 * pair_sums.sum(axis=0) - 1, 1)
