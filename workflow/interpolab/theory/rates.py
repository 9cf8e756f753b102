"""The rate exponents of Donhauser et al.: with d = n^beta, the risk is of order n^exponent, up to log factors."""

import numpy as np

from interpolab.common.arrays import Array


def regression_exponent(beta: Array, p: float) -> Array:
    """Return the exponent of the min-lp-norm interpolator at `beta` and `p` (Theorem 2.1)."""
    return np.minimum(0, np.maximum(beta * (2 * p - 2) - p, 1 - beta))


def classification_exponent(beta: Array, p: float) -> Array:
    """Return an upper bound on the exponent of the max-lp-margin classifier at `beta` and `p` (Theorem 3.1)."""
    return np.clip(np.maximum(beta * (3 * p - 3) - 1.5 * p, 1 - beta), -1, 0)


def conjectured_classification_exponent(beta: Array, p: float) -> Array:
    """Return the exponent at `beta` and `p` that `predict_classification` approaches with flipped labels.

    It is a conjecture that is not in the paper. At p = 1 the risk decreases only logarithmically, so the result is 0.
    """
    if p == 1:
        return np.zeros(np.shape(beta))
    return np.minimum(0, np.maximum(1 - beta, beta - 1 / (p - 1)))


def uniform_convergence_exponent(beta: Array, p: float) -> Array:
    """Return the weaker regression exponent at `beta` and `p` that uniform convergence gives (Theorem 2.2)."""
    ratio = beta * (1 - 1 / p)
    return np.clip(np.max([-ratio, 1 - beta, ratio - 0.5, 2 * ratio - 1], axis=0), -0.5, 0)


EXPONENTS = {
    "regression": regression_exponent,
    "classification": classification_exponent,
    "uniform_convergence": uniform_convergence_exponent,
}
