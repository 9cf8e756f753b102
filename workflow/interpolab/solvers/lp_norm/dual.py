"""Evaluation of the dual problem, which has one unknown per row: maximise <y, mu> / |X'mu|_q.

The primal point of mu is a multiple of sign(z) |z|^(q-1), where z = X'mu. That pair has no duality gap by
construction, so mu is optimal once the primal point satisfies the constraints. The primal residual is the gradient of
the dual objective, up to a positive factor.

For a single problem, vectors are 1-D. For a batch, each vector has one row per item and each scalar is a column.
"""

from dataclasses import dataclass

import numpy as np

from interpolab.common.arrays import Array, Numbers, row_dot, row_max, row_sum
from interpolab.solvers.lp_norm.matrices import DenseOrSparse, compute_fitted_values, compute_scores
from interpolab.solvers.lp_norm.problem import Problem, apply_clipped_power, solve_multiplier_scale


@dataclass(slots=True)
class DualPoint:
    """A dual iterate and its primal point, for one problem or for a batch."""

    multipliers: Array  # Scaled so that |z|_q^2 = <y, mu>.
    residual: Array  # y - Xw - b - penalty_shift * mu.
    intercept: Numbers
    objective: Numbers  # An increasing function of the dual objective. Without a penalty, a lower bound on |w|_p.
    violation: Numbers  # The largest constraint violation, relative to max |y|.
    penalty_shift: float  # What the penalty adds to the diagonal of the dual Hessian.
    # Most iterates never need their two vectors of length d, so those are scaled on demand.
    unscaled_coef: Array
    coef_scale: Numbers
    unscaled_weights: Array
    weight_scale: Numbers

    def compute_coef(self, index: int | tuple[()] = ()) -> Array:
        """Return w. For a batch, `index` selects the item."""
        return self.unscaled_coef[index] * self.coef_scale[index]

    def compute_weights(self, index: int | tuple[()] = ()) -> Array:
        """Return w / z, for the Hessian (q - 1) X diag(w / z) X'. For a batch, `index` selects the item."""
        return self.unscaled_weights[index] * self.weight_scale[index]


def evaluate_dual(
    problem: Problem, X: DenseOrSparse, multipliers: Array, targets: Array, q: Numbers, workspace: Array | None = None
) -> DualPoint:
    """Evaluate the dual of `problem` at `multipliers`, after making them feasible and scaling them optimally.

    `X` is the problem's matrix or a float32 copy, and sets the precision. `targets` and `q` may differ between batch
    items; a penalised problem cannot be batched. A batch passes a `workspace` of shape (2, items, d) for the
    coefficients and the weights, because allocating them takes as long as computing them.
    """
    coef_buffer, weight_buffer = (None, None) if workspace is None else workspace
    multipliers = problem.make_dual_feasible(multipliers, targets)
    if X.dtype == np.float32:
        multipliers = multipliers / row_max(np.abs(multipliers))
    scores = compute_scores(X, multipliers.astype(X.dtype, copy=False), out=coef_buffer)
    relative_scores = np.abs(scores, out=weight_buffer)
    max_score = row_max(relative_scores)
    relative_scores *= 1 / max_score
    weights = apply_clipped_power(relative_scores, q - 2)
    coef = np.multiply(scores, weights, out=scores)
    fitted = compute_fitted_values(X, coef)
    coef_dot_scores = row_dot(multipliers, fitted)
    dual_norm = max_score * (coef_dot_scores / max_score / max_score) ** (1 / q)
    objective = coef_norm = lower_bound = row_dot(targets, multipliers) / dual_norm
    multipliers = multipliers * (lower_bound / dual_norm)
    penalty_shift = 0.0
    if problem.scaled_penalty:
        quadratic_term = problem.scaled_penalty * multipliers.dot(multipliers) / lower_bound**2
        log_scale, coef_norm = solve_multiplier_scale(lower_bound, quadratic_term, q)
        penalty_shift = problem.scaled_penalty * np.exp(log_scale) / lower_bound
        p = q / (q - 1)
        objective = np.exp((log_scale + np.log(coef_norm + p * (lower_bound - coef_norm) / 2)) / p)
    coef_scale = coef_norm * dual_norm / coef_dot_scores
    residual = targets - coef_scale * fitted
    if penalty_shift:
        residual -= penalty_shift * multipliers
    intercept = 0 * coef_dot_scores
    if problem.fit_intercept:
        row_weights = np.abs(multipliers) if problem.max_margin else np.ones(residual.shape)
        intercept = row_dot(residual, row_weights) / row_sum(row_weights)
        residual -= intercept
    if problem.max_margin:
        violation = row_max(targets * residual)
    else:
        violation = row_max(np.abs(residual)) / row_max(np.abs(targets))
    weight_scale = coef_scale * dual_norm / lower_bound
    return DualPoint(
        multipliers, residual, intercept, objective, violation, penalty_shift, coef, coef_scale, weights, weight_scale
    )
