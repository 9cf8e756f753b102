"""Least distance programming: minimise |x|_2 subject to Mx >= lower_bounds.

The solution is x = M'mu, where mu >= 0 holds one Lagrange multiplier per row of M. A constraint is active if its
multiplier is positive.
"""

import numpy as np
from scipy.linalg import LinAlgError

from interpolab.common.arrays import Array, find_top_k, find_top_k_positive
from interpolab.solvers.positive_definite import compute_cholesky, solve_cholesky, solve_nonnegative_qp

_ACTIVE_TOLERANCE = 1e-11  # The residual allowed in an active constraint, relative to the largest lower bound.
_VIOLATION_TOLERANCE = 1e-12  # The violation allowed in an inactive constraint, on the same scale.
_INFEASIBLE_RESIDUAL = 1e-9  # A smaller non-negative least squares (NNLS) residual means that there is no feasible x.
_EXTRA_BATCH_ROWS = 40  # A batch of constraints has one row per dimension, plus this many.
_NNLS_ITERATIONS_PER_ROW = 30


def solve_least_distance(M: Array, lower_bounds: Array, active_guess: Array | None = None) -> Array | None:
    """Return the multipliers mu of the shortest x with Mx >= `lower_bounds`, or None if there is no such x.

    The dual is solved by block principal pivoting, starting from the mask `active_guess` of active constraints.
    If that fails, the Lawson-Hanson method takes over.
    """
    if lower_bounds.max() <= 0:
        return np.zeros(len(M))

    def solve_block(rows: Array, rhs: Array) -> Array:
        if len(rows) > M.shape[1]:
            raise LinAlgError("there are more active constraints than dimensions")
        active_rows = M[rows]
        return solve_cholesky(compute_cholesky(active_rows @ active_rows.T), rhs)

    if active_guess is None:
        active_guess = lower_bounds > 0
    try:
        multipliers = solve_nonnegative_qp(solve_block, lambda mu: M @ (mu @ M), lower_bounds, active_guess)
    except LinAlgError:
        return _solve_lawson_hanson(M, lower_bounds)
    is_active = multipliers > 0
    # The factorisation of a nearly singular block can succeed and still give an inaccurate solution.
    if np.abs(M @ (multipliers @ M) - lower_bounds)[is_active].max() > _ACTIVE_TOLERANCE * lower_bounds.max():
        return _solve_lawson_hanson(M, lower_bounds)
    return multipliers


def _solve_lawson_hanson(M: Array, lower_bounds: Array) -> Array | None:
    """Solve the problem by Lawson and Hanson's reduction to NNLS, adding violated rows of `M` in batches.

    This is slower than pivoting, but it needs no rank condition and it detects infeasibility.
    """
    from scipy.optimize import nnls  # This import is slow, and most fits never reach it.

    if not M.any():
        return None
    batch_size = M.shape[1] + _EXTRA_BATCH_ROWS
    target = np.append(np.zeros(M.shape[1]), 1)
    scale = np.abs(M).max() / lower_bounds.max()
    rows = find_top_k(lower_bounds, 2 * batch_size)
    previous_residual = np.inf
    while True:
        design = np.vstack([M[rows].T, scale * lower_bounds[rows]])
        weights, residual = nnls(design, target, maxiter=_NNLS_ITERATIONS_PER_ROW * len(rows))
        if residual < _INFEASIBLE_RESIDUAL:
            return None
        multipliers = np.zeros(len(M))
        multipliers[rows] = weights / (scale * residual**2)
        violations = lower_bounds - M @ (multipliers[rows] @ M[rows]) - _VIOLATION_TOLERANCE * lower_bounds.max()
        violations[rows] = 0
        violated_rows = find_top_k_positive(violations, batch_size)
        if len(violated_rows) == 0:
            return multipliers
        if residual < previous_residual:  # Inactive rows are dropped only after progress, which prevents cycling.
            rows = rows[weights > 0]
            previous_residual = residual
        else:  # In a degenerate problem, many rows can be violated by rounding error alone.
            batch_size *= 2
        rows = np.concatenate([rows, violated_rows])
