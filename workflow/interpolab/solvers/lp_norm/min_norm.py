"""Min-norm, least-squares and penalised problems of any rank.

The algorithms in `dispatch` need consistent equations with independent rows. This module reduces other problems to
that form, and certifies the solutions on the original data.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from interpolab.common.arrays import Array, find_top_k, to_dense, vector_max
from interpolab.common.errors import NotInterpolableError
from interpolab.solvers.lp_norm.dispatch import solve_paths
from interpolab.solvers.lp_norm.hessian import Gram
from interpolab.solvers.lp_norm.interior_point import refine_solution
from interpolab.solvers.lp_norm.matrices import compute_column_scales
from interpolab.solvers.lp_norm.problem import KKT_TOLERANCE, TOLERANCE, Problem, Solution
from interpolab.solvers.lp_norm.reduction import (
    Reduction,
    compute_normal_equation_violation,
    reduce_by_normal_equations,
    reduce_to_full_rank,
)

_NEGLIGIBLE_CONTRIBUTION = 1e-11  # A smaller contribution to the fitted values, relative to max |y|, is set to zero.
_MIN_REGULARISING_PENALTY = 1e-5  # A scaled penalty above this times the mean squared row norm needs no reduction.

PathSolver = Callable[[list[Problem], list[float]], list[list[Solution]]]


def solve_min_norm_paths(problems: list[Problem], ps: list[float], least_squares: bool) -> list[list[Solution]]:
    """Return a solution for each of `problems`, which share X, and each of the increasing `ps`.

    Inconsistent equations without a penalty raise NotInterpolableError, unless `least_squares` is true.
    """
    first = problems[0]
    n, d = first.X.shape
    paths = None
    if n >= d + first.fit_intercept:
        reduction = reduce_by_normal_equations(first)
        if reduction is not None:
            paths = solve_with_reduction(problems, ps, least_squares, reduction, _solve_full_rank)
    else:
        gram = Gram(first, preconditioner_only=ps != [2])
        # Removing dependent rows is slow, and is rarely needed with a moderate penalty at p <= 2.
        if gram.has_independent_rows or (
            first.scaled_penalty
            and ps[-1] <= 2
            and first.scaled_penalty > _MIN_REGULARISING_PENALTY * gram.mean_diagonal
        ):
            paths = solve_paths(problems, ps, gram)
    if paths is not None and all(solution.certificate_error <= TOLERANCE for path in paths for solution in path):
        return paths
    return solve_with_reduction(problems, ps, least_squares, reduce_to_full_rank(first), _solve_full_rank)


def solve_with_reduction(
    problems: list[Problem], ps: list[float], least_squares: bool, reduction: Reduction, solve: PathSolver
) -> list[list[Solution]]:
    """Apply `reduction` to `problems`, call `solve` on the results, and certify each solution on the original data."""
    allow_residual = least_squares or problems[0].scaled_penalty > 0
    consistent_problems = [_make_consistent(problem, reduction, allow_residual) for problem in problems]
    rank, d = reduction.X.shape
    make_reduced = partial(Problem, reduction.X, fit_intercept=reduction.fit_intercept, check_kkt=rank < d)
    reduced = {
        index: make_reduced(reduction.reduce_targets(problem.y), scaled_penalty=problem.scaled_penalty)
        for index, problem in enumerate(consistent_problems)
        if not problem.is_trivial
    }
    reduced_paths = dict(zip(reduced, solve(list(reduced.values()), ps), strict=True)) if reduced else {}

    paths = []
    for index, (problem, consistent) in enumerate(zip(problems, consistent_problems, strict=True)):
        if index in reduced_paths:
            path = [
                _expand_solution(consistent, reduced[index], reduction, p, solution)
                for p, solution in zip(ps, reduced_paths[index], strict=True)
            ]
        else:
            path = [consistent.make_trivial_solution()] * len(ps)
        if consistent is not problem:
            violation = compute_normal_equation_violation(problem, problem.y - consistent.y)
            path = [
                replace(solution, violation=max(solution.violation, violation), interpolates=False) for solution in path
            ]
        paths.append(path)
    return paths


def _expand_solution(
    problem: Problem, reduced_problem: Problem, reduction: Reduction, p: float, reduced_solution: Solution
) -> Solution:
    """Certify `reduced_solution` on the original `problem`, refining it if only the original certificate fails."""
    multipliers = reduction.expand_multipliers(reduced_solution.multipliers)
    solution = _certify_with_intercept(problem, p, reduced_solution.coef, multipliers)
    if reduced_solution.kkt_residual > KKT_TOLERANCE:
        return replace(solution, kkt_residual=reduced_solution.kkt_residual)
    can_refine = reduced_solution.certificate_error <= TOLERANCE and not problem.scaled_penalty
    if solution.certificate_error <= TOLERANCE or not can_refine:
        return solution
    for coef in _generate_refined_coefs(reduced_problem, p, reduced_solution):
        solution = _certify_with_intercept(problem, p, coef, multipliers)
        if solution.certificate_error > TOLERANCE:
            solution = problem.subtract_rounding_error(p, solution, reduction.truncation_error)
        if solution.certificate_error <= TOLERANCE:
            break
    return solution


def _generate_refined_coefs(problem: Problem, p: float, solution: Solution) -> Iterator[Array]:
    """Yield corrections of `solution` that satisfy the reduced `problem` to rounding error.

    An ill-conditioned X amplifies any residual of the reduced equations.
    """
    X = problem.X
    yield refine_solution(problem, p, solution, np.arange(X.shape[0])).coef
    if isinstance(X, np.ndarray):
        # Next to very large coefficients, the solver may have rounded a necessary small one to zero.
        columns = np.union1d(solution.coef.nonzero()[0], find_top_k(np.abs(solution.multipliers.dot(X)), len(X)))
        coef = solution.coef.copy()
        coef[columns] += np.linalg.lstsq(X[:, columns], problem.y - X.dot(coef))[0]
        yield coef


def _make_consistent(problem: Problem, reduction: Reduction, allow_residual: bool) -> Problem:
    """Return `problem` if its equations are consistent, or else a copy with the least-squares fitted values as targets.

    In the second case, raise NotInterpolableError unless `allow_residual` is true.
    """
    projected = reduction.project_targets(problem.y)
    target_scale = vector_max(np.abs(problem.y))
    if vector_max(np.abs(problem.y - projected)) <= TOLERANCE / 2 * target_scale:
        return problem
    if not allow_residual:
        raise NotInterpolableError(_describe_inconsistency(problem, reduction, problem.y - projected))
    offset = projected.mean() if problem.fit_intercept else 0.0
    if vector_max(np.abs(projected - offset)) <= _NEGLIGIBLE_CONTRIBUTION * target_scale:
        projected = np.full(len(projected), offset)
    return replace(problem, y=projected)


def _describe_inconsistency(problem: Problem, reduction: Reduction, residual: Array) -> str:
    """Return the error message for a `problem` with a non-zero least-squares `residual`."""
    n, d = problem.X.shape
    cause = f"the {n} rows of X have rank {reduction.rank}"
    if reduction.rank < min(n, d + problem.fit_intercept):
        cause += " to within rounding"
        if not np.isnan(reduction.condition_number):
            cause += f" (condition number {reduction.condition_number:.0e})"
    remedy = "set least_squares=True to accept that fit"
    if not problem.fit_intercept and _can_intercept_absorb(problem, reduction, residual):
        remedy = f"set fit_intercept=True to interpolate (centred features need it), or {remedy}"
    return (
        f"the data cannot be interpolated: {cause}, and the least-squares fit has a residual of "
        f"{vector_max(np.abs(residual)):.2g}; {remedy}"
    )


def _can_intercept_absorb(problem: Problem, reduction: Reduction, residual: Array) -> bool:
    """Return True if adding a constant column to X would remove the least-squares `residual` of `problem`."""
    ones = np.ones(len(residual))
    constant_residual = ones - reduction.project_targets(ones)
    if vector_max(np.abs(constant_residual)) <= TOLERANCE:
        return False
    intercept = residual.dot(constant_residual) / constant_residual.dot(constant_residual)
    return vector_max(np.abs(residual - intercept * constant_residual)) <= TOLERANCE * vector_max(np.abs(problem.y))


def _certify_with_intercept(problem: Problem, p: float, coef: Array, multipliers: Array) -> Solution:
    """Certify `coef` and `multipliers` with the least-squares intercept."""
    intercept = float((problem.y - problem.X.dot(coef)).mean()) if problem.fit_intercept else 0.0
    return problem.certify(p, coef, intercept, multipliers)


def _solve_full_rank(problems: list[Problem], ps: list[float]) -> list[list[Solution]]:
    """Solve reduced `problems` at each of `ps`. A square system needs only one matrix inverse."""
    first = problems[0]
    if first.X.shape[0] != first.X.shape[1] or first.scaled_penalty or first.fit_intercept:
        return solve_paths(problems, ps, Gram(first))
    column_scales = compute_column_scales(first.X)
    inverse = np.linalg.inv(to_dense(first.X) / column_scales) / column_scales[:, None]
    return [_solve_square_system(problem, ps, inverse, column_scales) for problem in problems]


def _solve_square_system(problem: Problem, ps: list[float], inverse: Array, column_scales: Array) -> list[Solution]:
    """Certify the unique solution `inverse` @ y, which has the minimum norm for each of `ps`."""
    coef = inverse.dot(problem.y)
    coef += inverse.dot(problem.y - problem.X.dot(coef))  # One step of iterative refinement.
    coef[np.abs(coef) * column_scales <= _NEGLIGIBLE_CONTRIBUTION * vector_max(np.abs(problem.y))] = 0
    relative_coef = np.abs(coef) / vector_max(np.abs(coef))
    return [problem.certify(p, coef, 0.0, (np.sign(coef) * relative_coef ** (p - 1)).dot(inverse)) for p in ps]
