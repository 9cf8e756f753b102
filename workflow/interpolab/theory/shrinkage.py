"""The proximal operator of an lp penalty, and its moments under Gaussian noise.

prox(u) minimises (w - u)^2 / 2 + t |w|^p / p over w. At p = 1 it is soft thresholding.
The noise g is standard normal.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import log_expit, logit

from interpolab.common.arrays import Array
from interpolab.common.errors import UncertifiedError
from interpolab.theory.quadrature import INTEGRATION_BOUND, build_composite_rule, make_graded_offsets, normal_pdf

_MAX_LASSO_P = 1 + 1e-6  # A smaller p is treated as 1.
_MAX_BOUND_EXTENSION = 6.0  # The quadrature extends up to this much further if only rare g exceed the threshold.
_UNIFORM_PANEL_COUNT = 7
_THRESHOLD_WIDTH_RANGE = (0.03, 0.3)  # The range of widths of the breakpoint at the threshold.
_EDGES_NEAR_ZERO = np.array([0.02, 0.2])  # Near zero, prox is a fractional power and needs short panels.
_MAX_NEWTON_ITERATIONS = 60
_NEWTON_TOLERANCE = 1e-12
_ROUNDING_ERROR = 1e-15
_MAX_EXPONENT = 300.0  # Arguments of exp are clipped to this.
_TINY = 1e-300


class ProxMoments(NamedTuple):
    """Moments of w = prox(mean + g)."""

    degrees_of_freedom: Array  # E[g w]
    risk: Array  # E[(w - mean)^2]
    squared_bias: Array  # (E[w] - mean)^2


@lru_cache(maxsize=256)
def _tabulate_initial_guesses(p: float) -> tuple[Array, Array]:
    """Return arrays of z and of log(r) that solve r + exp(z) r^(p-1) = 1, by computing z explicitly from r."""
    log_odds = np.sinh(np.linspace(16, -16, 4000))
    return log_expit(-log_odds) - (p - 1) * log_expit(log_odds), log_expit(log_odds)


def compute_prox(u: Array, log_t: Array, p: float) -> tuple[Array, Array]:
    """Return prox(u) and the shrinkage u - prox(u) for `u` >= 0, both with full relative accuracy."""
    if p < _MAX_LASSO_P:
        shrinkage = np.minimum(u, np.exp(np.minimum(log_t, _MAX_EXPONENT)))
        return u - shrinkage, shrinkage
    # The ratio r = prox(u) / u solves r + exp(z) r^(p-1) = 1. This is convex in log(r), so Newton's method converges.
    z = log_t + (p - 2) * np.log(u + _TINY)
    log_ratio = np.minimum(np.interp(z, *_tabulate_initial_guesses(p)), -z / (p - 1))
    for _ in range(_MAX_NEWTON_ITERATIONS):
        ratio = np.exp(log_ratio)
        shrinkage_ratio = np.exp(z + (p - 1) * log_ratio)
        residual = ratio + shrinkage_ratio - 1
        if np.abs(residual).max() < _NEWTON_TOLERANCE + _ROUNDING_ERROR * np.abs(z).max():
            return u * ratio, u * shrinkage_ratio
        log_ratio -= residual / (ratio + (p - 1) * shrinkage_ratio)
    raise UncertifiedError(f"Newton's method for the proximal operator did not converge at p={p}")


def _build_noise_quadrature(means: Array, log_t: Array, p: float) -> tuple[Array, Array]:
    """Return nodes and weights for g >= -mean, with a row for each entry of the columns `means` and `log_t`.

    The panels are refined at the threshold t^(1 / (2 - p)), where prox changes between its two asymptotic regimes.
    """
    threshold = np.exp(np.clip(log_t / (2 - p), -_MAX_EXPONENT, _MAX_EXPONENT)) if p != 2 else np.zeros_like(log_t)
    low = np.maximum(-means, -INTEGRATION_BOUND)
    high = INTEGRATION_BOUND + np.clip(threshold - means, 0, _MAX_BOUND_EXTENSION) * (p < 2)
    edges = [low + (high - low) * np.linspace(0, 1, _UNIFORM_PANEL_COUNT + 1)]
    if p < _MAX_LASSO_P:
        edges.append(threshold - means + np.arange(3))
    elif p != 2:
        offsets = make_graded_offsets(np.clip(min(p - 1, 1 / (p - 1)), *_THRESHOLD_WIDTH_RANGE))
        edges += [threshold - means + offsets, _EDGES_NEAR_ZERO - means]
    return build_composite_rule(np.sort(np.clip(np.hstack(edges), low, high)))


def compute_prox_moments(means: Array, log_t: Array, p: float) -> ProxMoments:
    """Return the moments of prox(mean + g) for each pair of entries of `means` >= 0 and `log_t`."""
    means, log_t = means[:, None], log_t[:, None]
    g, weights = _build_noise_quadrature(means, log_t, p)
    w, shrinkage = compute_prox(np.maximum(means + g, 0), log_t, p)
    # prox is odd, so each node also represents the input of opposite sign, where the noise is -(g + 2 mean).
    mirrored_g = g + 2 * means
    positive_weights = weights * normal_pdf(g)
    negative_weights = weights * normal_pdf(mirrored_g)
    positive_errors = np.where(w < shrinkage, w - means, g - shrinkage)  # Two forms of w - mean, without cancellation.
    negative_errors = -w - means

    def compute_expectation(positive_values: Array, negative_values: Array) -> Array:
        return np.sum(positive_weights * positive_values + negative_weights * negative_values, axis=1)

    # Subtracting E[w] keeps a large mean from amplifying the quadrature error in E[g w].
    expected_w = compute_expectation(w, -w)[:, None]
    return ProxMoments(
        degrees_of_freedom=compute_expectation(g * (w - expected_w), mirrored_g * (w + expected_w)),
        risk=compute_expectation(positive_errors**2, negative_errors**2),
        squared_bias=compute_expectation(positive_errors, negative_errors) ** 2,
    )


@lru_cache(maxsize=256)
def _build_null_spline(p: float) -> CubicSpline:
    """Return a spline from logit(E[g prox(g)]) to the logs of t and E[prox(g)^2]."""
    log_t = np.linspace(np.log(10.5) + 52 * (p - 1), -12, 220)  # The degrees of freedom span 1e-22 to nearly 1.
    moments = compute_prox_moments(np.zeros(len(log_t)), log_t, p)
    return CubicSpline(logit(moments.degrees_of_freedom), np.column_stack([log_t, np.log(moments.risk)]))


def solve_null_coordinate(degrees_of_freedom: float, p: float) -> tuple[float, float]:
    """Return the t at which a coordinate with no signal has these `degrees_of_freedom`, and E[prox(g)^2] at that t."""
    t, second_moment = np.exp(_build_null_spline(p)(logit(degrees_of_freedom)))
    return float(t), float(second_moment)
