"""Mirror descent with the potential |w|_p^2 / 2, started from zero, on the squared or the logistic loss.

The iteration runs on the dual variable z, where 1/p + 1/q = 1 and L is the loss summed over the n rows of X:

    z <- z - step_size * grad L(w),    w = grad (|z|_q^2 / 2) = |z|_q^(2-q) sign(z) |z|^(q-1)

At p = 2 this is gradient descent. On the squared loss, w converges to the least-squares solution of minimum lp norm.
On the logistic loss and separable data, its direction converges to that of the max-lp-margin classifier.

For p <= 2 the step size is constant. For p > 2 the map from z to w has unbounded slope, and a constant step can
oscillate forever. The step size is then halved whenever consecutive residuals have a negative inner product.

An intercept is set to its optimal value for each w, so that, as in those two problems, it is not regularised.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy.linalg import eigvalsh
from scipy.special import expit

from interpolab.common.arrays import Array, row_dot, row_max, row_sum, to_dense
from interpolab.common.errors import UncertifiedError
from interpolab.solvers.lp_norm.matrices import DenseOrSparse, center_gram
from interpolab.solvers.lp_norm.problem import apply_clipped_power, compute_dual_exponent

Loss = Literal["squared", "logistic"]

_MAX_SECOND_DERIVATIVE = {"squared": 1.0, "logistic": 0.25}  # The bound on each loss's curvature in a fitted value.
_INTERCEPT_TOLERANCE = 1e-12
_MAX_INTERCEPT_ITERATIONS = 1000


def compute_default_step_size(X: DenseOrSparse, p: float, loss: Loss, fit_intercept: bool) -> float:
    """Return the initial step size c / (s |X|_2^2), where s bounds the curvature of `loss`.

    For `p` <= 2, c = p - 1 is the strong convexity of the potential, and every step decreases the loss. For p > 2 the
    potential is not strongly convex, and c = d^(2/p - 1) is the smallest ratio |w|_p^2 / |w|_2^2.
    With `fit_intercept`, the norm is that of the centred `X`.
    """
    n, d = X.shape
    if n <= d:
        gram = to_dense(X @ X.T)
        if fit_intercept:
            center_gram(gram)
    else:
        gram = to_dense(X.T @ X)
        if fit_intercept:
            means = X.mean(axis=0)
            gram -= n * np.outer(means, means)
    squared_norm = eigvalsh(gram, subset_by_index=(len(gram) - 1, len(gram) - 1))[0]
    if squared_norm <= 0:
        return 0.0  # The loss does not depend on w.
    convexity = p - 1 if p <= 2 else d ** (2 / p - 1)
    return convexity / (_MAX_SECOND_DERIVATIVE[loss] * squared_norm)


def run_mirror_descent(
    X: DenseOrSparse,
    targets: Array,
    p: float,
    step_counts: Sequence[int],
    loss: Loss,
    fit_intercept: bool = False,
    step_scale: float = 1.0,
) -> tuple[Array, Array]:
    """Run mirror descent once for each row of `targets`, and return the iterates after each of `step_counts` steps.

    `X` has shape (n, d) and `targets` has shape (k, n), with labels -1 and +1 if `loss` is "logistic". The exponent `p`
    is finite and above 1. `step_scale` multiplies the default step size.

    Returns the coefficients, of shape (len(step_counts), k, d), and the intercepts, of shape (len(step_counts), k).
    """
    column_means = np.zeros(X.shape[1])
    if fit_intercept and isinstance(X, np.ndarray):  # Centring changes no iterate, and avoids cancellation.
        column_means = X.mean(axis=0)
        X = X - column_means
    step_sizes = np.full((len(targets), 1), step_scale * compute_default_step_size(X, p, loss, fit_intercept))
    q = compute_dual_exponent(p)
    compute_residuals = _compute_squared_residuals if loss == "squared" else _compute_logistic_residuals

    dual = coef = np.zeros((len(targets), X.shape[1]))
    intercept = np.zeros((len(targets), 1))
    previous_residuals = np.zeros(targets.shape)
    iterates = dict.fromkeys(step_counts, (coef, intercept[:, 0]))
    with np.errstate(all="ignore"):  # Divergence is detected below.
        for step_count in range(max(step_counts) + 1):
            residuals, intercept = compute_residuals(coef @ X.T, targets, intercept, fit_intercept)
            if step_count in iterates:
                if not np.isfinite(np.vdot(coef, coef)):
                    raise UncertifiedError(
                        f"mirror descent diverged within {step_count} steps at step_scale={step_scale:g}; "
                        "reduce step_scale"
                    )
                iterates[step_count] = coef, intercept[:, 0] - coef @ column_means
            if p > 2:
                step_sizes[row_dot(residuals, previous_residuals) < 0] /= 2
                previous_residuals = residuals
            dual = dual + (step_sizes * residuals) @ X
            coef = dual if q == 2 else _apply_inverse_mirror_map(dual, q)
    coefs, intercepts = zip(*(iterates[step_count] for step_count in step_counts), strict=True)
    return np.array(coefs), np.array(intercepts)


def _apply_inverse_mirror_map(dual: Array, q: float) -> Array:
    """Return the gradient of |z|_q^2 / 2 at each row z of `dual`, without overflow at large `q`."""
    magnitudes = np.abs(dual)
    max_magnitude = row_max(magnitudes)
    magnitudes /= np.where(max_magnitude > 0, max_magnitude, 1)
    powers = apply_clipped_power(magnitudes.copy(), q - 1)
    power_sum = np.maximum(row_dot(powers, magnitudes), 1)  # It is below 1 only for a row of zeros.
    powers *= max_magnitude * power_sum ** (2 / q - 1)
    return powers * np.sign(dual)


def _compute_squared_residuals(
    fitted: Array, targets: Array, intercept: Array, fit_intercept: bool
) -> tuple[Array, Array]:
    """Return the negative gradient of the squared loss in `fitted` = Xw, and the new value of `intercept`."""
    residuals = targets - fitted
    if not fit_intercept:
        return residuals, intercept
    intercept = row_sum(residuals) / residuals.shape[1]
    return residuals - intercept, intercept


def _compute_logistic_residuals(
    fitted: Array, labels: Array, intercept: Array, fit_intercept: bool
) -> tuple[Array, Array]:
    """Return the negative gradient of the logistic loss in `fitted` = Xw, and the new value of `intercept`.

    The optimal intercept gives both classes the same total weight. Each iteration adds half the log ratio of the two
    totals, which converges monotonically because that log ratio has a slope between -2 and 0. With only one class,
    the result is that of `max_margin_path`: w stays zero, and the intercept is the label.
    """
    if not fit_intercept:
        return labels * expit(-labels * fitted), intercept
    is_positive = labels > 0
    has_both_classes = np.abs(row_sum(labels)) < labels.shape[1]
    for _ in range(_MAX_INTERCEPT_ITERATIONS):
        weights = expit(-labels * (fitted + intercept))
        log_ratio = np.log(row_dot(weights, is_positive) / row_dot(weights, ~is_positive))
        update = np.where(has_both_classes, log_ratio / 2, 0)
        if np.abs(update).max() <= _INTERCEPT_TOLERANCE:
            return labels * weights * has_both_classes, np.where(has_both_classes, intercept, labels[:, :1])
        intercept = intercept + update
    raise UncertifiedError("the intercept of mirror descent did not converge; reduce step_scale")
