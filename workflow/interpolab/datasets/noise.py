"""Label noise for generated data and for datasets."""

import math
from collections.abc import Sequence

import numpy as np

from interpolab.common.arrays import Array


def convert_fraction_to_count(fraction: float, total: int) -> int:
    """Return `fraction` of `total`, rounded up. Rounding to 9 decimals first keeps 0.07 * 100 from becoming 8."""
    return math.ceil(round(fraction * total, 9))


def flip_labels(rng: np.random.Generator, labels: Array, fractions: Sequence[float], n_classes: int = 2) -> Array:
    """Return a noisy copy of `labels` for each of `fractions`. A larger fraction flips a superset of the labels.

    Two classes are -1 and 1. With more, the labels are codes from 0, and a flipped label is uniform over the others.
    """
    rank = rng.permutation(len(labels))
    flipped = -labels if n_classes == 2 else (labels + rng.integers(1, n_classes, len(labels))) % n_classes
    return np.array(
        [np.where(rank < convert_fraction_to_count(fraction, len(labels)), flipped, labels) for fraction in fractions]
    )


def draw_noisy_labels(rng: np.random.Generator, scores: Array, model: str, noise_levels: Sequence[float]) -> Array:
    """Return the sign of `scores` under the noise `model` (Donhauser et al., section 3.1), one row per noise level."""
    clean = np.where(scores < 0, -1.0, 1.0)
    if model == "flips":
        return flip_labels(rng, clean, noise_levels)
    noise_level = np.array(noise_levels)[:, None]
    if model == "random_flips":
        return np.where(rng.random(len(scores)) < noise_level, -clean, clean)
    draw_noise = {"logistic": rng.logistic, "quantization": rng.normal}[model]
    return np.where(scores + noise_level * draw_noise(size=len(scores)) < 0, -1.0, 1.0)
