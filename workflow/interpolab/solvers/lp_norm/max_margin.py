"""The separability test for max-margin problems, and special-case solvers for p = 1 and p = 2.

scipy.optimize is imported on demand, because it takes 0.3 s to load and most fits never use it.
"""

import numpy as np
from scipy.sparse import csc_array, diags_array, hstack

from interpolab.common.arrays import Array
from interpolab.common.errors import NotInterpolableError
from interpolab.solvers.least_distance import solve_least_distance
from interpolab.solvers.lp_norm.matrices import DenseOrSparse, append_column, compute_column_scales, scale_columns
from interpolab.solvers.lp_norm.problem import SOLVER_TOLERANCE, Problem, Solution
from interpolab.solvers.lp_norm.reduction import compute_truncated_svd

_MAX_PIVOTS_PER_ROW = 3
_LINPROG_INFEASIBLE_STATUS = 2


def solve_l1_margin(problem: Problem) -> Solution:
    """Solve `problem` at p = 1 with HiGHS's simplex method, as a linear program in the two signed parts of (w, b)."""
    from scipy.optimize import linprog

    n, d = problem.X.shape
    signed_rows = _build_signed_rows(problem, problem.X)
    constraints = hstack([signed_rows, -signed_rows])
    costs = np.append(np.ones(d), 0)
    options = {"presolve": False, "maxiter": _MAX_PIVOTS_PER_ROW * n}
    result = linprog(np.tile(costs, 2), -constraints, -np.ones(n), options=options)  # type: ignore[call-overload]
    if not result.success:
        return problem.make_failed_solution()
    positive_part, negative_part = np.reshape(result.x, (2, d + 1))
    variables = positive_part - negative_part
    return problem.certify(1, variables[:d], variables[d], -problem.y * result.ineqlin.marginals)


def _build_signed_rows(problem: Problem, X: DenseOrSparse) -> csc_array:
    """Return diag(y) [X, 1] in sparse form. The last column is zero if `problem` has no intercept."""
    intercept_column = np.full(len(problem.y), float(problem.fit_intercept))
    return csc_array(diags_array(problem.y) @ append_column(X, intercept_column))


def solve_l2_margin(problem: Problem) -> Solution | None:
    """Solve `problem` at p = 2 by least distance programming.

    Returns None if the problem is sparse or has an intercept, or if no solution is certified.
    """
    X, y = problem.X, problem.y
    if problem.fit_intercept or not isinstance(X, np.ndarray):
        return None
    magnitudes = solve_least_distance(y[:, None] * X, np.ones(len(y)))
    if magnitudes is None:
        return None
    solution = problem.certify(2, (y * magnitudes) @ X, 0.0, y * magnitudes)
    return solution if solution.certificate_error <= SOLVER_TOLERANCE else None


def find_separating_margins(problem: Problem) -> Array:
    """Return the margin of each row of `problem` under some separating hyperplane, or raise NotInterpolableError."""
    n, d = problem.X.shape
    column_scales = compute_column_scales(problem.X)
    scaled_X = scale_columns(problem.X, 1 / np.where(column_scales > 0, column_scales, 1))
    rank_detail = ""
    if isinstance(scaled_X, np.ndarray):
        # In an orthonormal basis of the columns, ill-conditioned features cannot make the margin vanish.
        svd = compute_truncated_svd(problem, scaled_X)
        if svd.left_vectors.shape[1] < min(n - problem.fit_intercept, d):
            rank_detail = f", to within rounding (condition number {svd.condition_number:.0e})"
        basis = np.column_stack([svd.left_vectors, np.full(n, problem.fit_intercept / np.sqrt(n))])
        signed_rows = problem.y[:, None] * basis
        multipliers = solve_least_distance(signed_rows, np.ones(n))
        if multipliers is not None:
            return signed_rows @ (multipliers @ signed_rows)
    else:
        margins = _find_sparse_margins(problem, scaled_X)
        if margins is not None:
            return margins
    hyperplane = "hyperplane" if problem.fit_intercept else "hyperplane through the origin (fit_intercept=False)"
    raise NotInterpolableError(
        f"the data cannot be interpolated: no {hyperplane} separates its {n} rows in {d} dimensions{rank_detail}"
    )


def _find_sparse_margins(problem: Problem, scaled_X: csc_array) -> Array | None:
    """Return separating margins for `scaled_X` from a feasibility linear program, or None if it is infeasible."""
    from scipy.optimize import linprog

    n = len(problem.y)
    signed_rows = _build_signed_rows(problem, scaled_X)
    costs = np.zeros(signed_rows.shape[1])
    result = linprog(costs, -signed_rows, -np.ones(n), bounds=(None, None))  # type: ignore[call-overload]
    if result.status == _LINPROG_INFEASIBLE_STATUS:
        return None
    return np.ones(n) if result.x is None else signed_rows @ result.x
