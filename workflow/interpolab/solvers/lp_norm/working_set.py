"""Row and column generation: the interior point method runs on a submatrix that grows until the solution is optimal."""

from dataclasses import replace

import numpy as np

from interpolab.common.arrays import Array, find_top_k, find_top_k_positive, vector_max
from interpolab.solvers.lp_norm.interior_point import solve_interior_point
from interpolab.solvers.lp_norm.matrices import (
    append_column,
    compute_column_scales,
    compute_squared_column_norms,
    select_submatrix,
)
from interpolab.solvers.lp_norm.problem import (
    SOLVER_TOLERANCE,
    TOLERANCE,
    Problem,
    Solution,
    compute_dual_exponent,
    compute_lp_norm,
    solve_multiplier_scale,
)

_MAX_SPARSE_P = 1.02  # From this p on, too many coefficients are significant for a subset of columns to help.
_SMALL_MATRIX_ENTRIES = 8000  # Up to this size, selecting columns takes longer than using all of them.
_INITIAL_COLUMNS_PER_ROW = 4
_UNFIXED_COLUMNS_PER_ROW = 6  # At p = infinity, each round leaves the signs of this many columns per row open.
_MAX_SIGN_ROUNDS = 4


def choose_initial_column_count(p: float, row_count: int, d: int) -> int:
    """Return how many of the `d` columns the first working set has, for a problem with `row_count` rows at `p`."""
    if p >= _MAX_SPARSE_P or row_count * d <= _SMALL_MATRIX_ENTRIES:
        return d
    return min(_INITIAL_COLUMNS_PER_ROW * row_count, d)


def _estimate_coef_scale(problem: Problem, p: float, multipliers: Array, abs_scores: Array) -> float:
    """Estimate |w|_2 (max |w| if `p` > 2) from the dual bound of `multipliers`, given `abs_scores` = |X'mu|."""
    q = compute_dual_exponent(max(p, 2))
    dual_norm = compute_lp_norm(abs_scores, q)
    coef_norm = problem.y.dot(multipliers) / dual_norm
    if not 0 < coef_norm < np.inf:
        return vector_max(np.abs(problem.y)) / (vector_max(compute_column_scales(problem.X)) or 1)
    if problem.scaled_penalty and p > 2:
        quadratic_term = problem.scaled_penalty * multipliers.dot(multipliers) / dual_norm**2
        _, coef_norm = solve_multiplier_scale(coef_norm, quadratic_term, q)
    return coef_norm * (vector_max(abs_scores) / dual_norm) ** (q - 1) if p > 2 else coef_norm


def solve_on_working_set(problem: Problem, p: float, rows: Array, multipliers: Array) -> Solution:
    """Solve `problem` at `p` on a working set, adding the most violated rows and the columns with the largest scores.

    `rows` is the initial guess of the active constraints, and `multipliers` that of the dual solution.
    """
    n, d = problem.X.shape
    multipliers = problem.make_dual_feasible(multipliers)
    abs_scores = np.abs(problem.X.T.dot(multipliers))
    coef_scale = _estimate_coef_scale(problem, p, multipliers, abs_scores)
    if p == np.inf and len(rows) == n and d > 2 * _UNFIXED_COLUMNS_PER_ROW * n and n * d > _SMALL_MATRIX_ENTRIES:
        solution = _solve_with_fixed_signs(problem, multipliers, coef_scale)
        if solution.certificate_error <= TOLERANCE:
            return solution
    columns = find_top_k(abs_scores, choose_initial_column_count(p, len(rows), d))
    warm_start = multipliers if len(rows) == n else None
    while len(rows) < n or len(columns) < d:
        subproblem = replace(problem, X=select_submatrix(problem.X, rows, columns), y=problem.y[rows])
        subsolution = solve_interior_point(subproblem, p, coef_scale, warm_start)
        coef = np.zeros(d)
        coef[columns] = subsolution.coef
        multipliers = np.zeros(n)
        multipliers[rows] = subsolution.multipliers
        solution = problem.certify(p, coef, subsolution.intercept, multipliers)
        is_subproblem_solved = subsolution.certificate_error <= TOLERANCE
        tolerance = max(SOLVER_TOLERANCE, 2 * subsolution.certificate_error)
        if is_subproblem_solved and solution.certificate_error <= tolerance:
            return solution
        previous_size = len(rows) + len(columns)
        if problem.max_margin:
            violations = problem.compute_violations(problem.y - problem.X.dot(coef) - solution.intercept)
            rows = np.union1d(rows, find_top_k_positive(violations, len(rows)))
        if is_subproblem_solved:
            abs_scores = np.abs(problem.X.T.dot(multipliers))
            warm_start = None if warm_start is None else multipliers
        abs_scores[columns] = -1
        columns = np.union1d(columns, find_top_k(abs_scores, len(columns) // 2 + 1))
        if len(rows) + len(columns) == previous_size:
            return solution
    return solve_interior_point(problem, p, coef_scale)


def _solve_with_fixed_signs(problem: Problem, multipliers: Array, coef_scale: float) -> Solution:
    """Solve `problem` at p = infinity, merging the columns whose signs `multipliers` predict.

    At the optimum, all but n coefficients equal sign(z) max |w|. The columns whose scores are far from zero are
    therefore summed, with their signs, into a single column. Columns with a wrong sign are released in the next round.
    """
    X = problem.X
    n, d = X.shape
    rows = np.arange(n)
    column_norms = np.sqrt(compute_squared_column_norms(X))
    is_unfixed = np.zeros(d, bool)
    scores = X.T.dot(multipliers)
    for _ in range(_MAX_SIGN_ROUNDS):
        uncertainty = np.where(column_norms > 0, -np.abs(scores) / column_norms, -np.inf)
        is_unfixed[find_top_k(uncertainty, _UNFIXED_COLUMNS_PER_ROW * n)] = True
        signs = np.where(is_unfixed, 0, np.sign(scores))
        merged_X = append_column(select_submatrix(X, rows, is_unfixed.nonzero()[0]), X.dot(signs))
        subsolution = solve_interior_point(replace(problem, X=merged_X), np.inf, coef_scale)
        coef = signs * subsolution.coef[-1]
        coef[is_unfixed] = subsolution.coef[:-1]
        solution = problem.certify(np.inf, coef, subsolution.intercept, subsolution.multipliers)
        if solution.certificate_error <= TOLERANCE or subsolution.certificate_error > TOLERANCE:
            break
        scores = X.T.dot(subsolution.multipliers)
        is_unfixed |= signs * scores < 0
    return solution
