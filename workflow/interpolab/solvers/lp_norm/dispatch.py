"""Algorithm selection: each p goes to the fastest suitable algorithm, then to more robust ones until it is certified.

The thresholds here affect only speed, because every algorithm's solution must pass the same certificate.
"""

from collections.abc import Iterator

import numpy as np

from interpolab.common.arrays import Array, find_top_k
from interpolab.solvers.lp_norm.batch_schedule import BatchPlan, solve_in_batches
from interpolab.solvers.lp_norm.batched_lbfgs import FINAL_TOLERANCE, BatchItem, estimate_hessian_cost
from interpolab.solvers.lp_norm.hessian import Gram
from interpolab.solvers.lp_norm.lasso import solve_lasso
from interpolab.solvers.lp_norm.matrices import DenseOrSparse
from interpolab.solvers.lp_norm.max_margin import find_separating_margins, solve_l1_margin, solve_l2_margin
from interpolab.solvers.lp_norm.newton import COARSE_TOLERANCE, NewtonContinuation
from interpolab.solvers.lp_norm.problem import TOLERANCE, Problem, Solution, compute_dual_exponent, select_best_solution
from interpolab.solvers.lp_norm.working_set import choose_initial_column_count, solve_on_working_set

_MAX_NEWTON_Q = 300.0  # At larger q, the interior point method is faster.
_MAX_LBFGS_Q = 15.0  # At larger q, Newton's method is faster if Hessians are cheap.
_MIN_LBFGS_Q = 1.45  # At smaller q, the dual is not smooth enough.
_EXPENSIVE_HESSIAN_COST = 15  # Above this cost, in dual evaluations, L-BFGS beats Newton's method even on one problem.
_MIN_BATCH_ITEMS = 8  # If Hessians are cheap, Newton's method is faster for fewer items.
_MIN_SMALL_BATCH_ITEMS = 36  # The same limit for a small X, where an iteration is mostly Python overhead.
_SMALL_MATRIX_ENTRIES = 20_000
_MAX_UNCONVERGED = 2  # The number of items per batch that may be left to Newton's method.

_RANKING_P = 1.06  # A coarse L-BFGS solution at this p ranks the columns nearly as the solution at p = 1 does.
_RANKING_Q = 16.0  # The q at which Newton's method ranks the columns.
_SIGN_ESTIMATE_P = 5.0  # A coarse solution at this p predicts most signs of the solution at p = infinity.
_ESTIMATE_TOLERANCE = 0.02  # The tolerance of those two coarse L-BFGS solves.
_MAX_DIRECT_PENALISED_P = 8.0  # At larger p, the scale of a penalised solution may need continuation in p.

_SIMPLEX_ROW_RANGE = (300, 3000)
_SIMPLEX_MAX_COLUMNS_PER_ROW = 20
_MAX_ACTIVE_MARGIN = 1 + 1e-6  # A row with a smaller margin is treated as an active constraint.
_EXTRA_WORKING_ROWS = 10  # The first working set has two rows per column, plus this many.
_MAX_ROUNDING_ERROR = 1e-4  # A larger certificate error is never attributed to rounding.


def solve_paths(problems: list[Problem], ps: list[float], gram: Gram) -> list[list[Solution]]:
    """Return a solution for each of `problems` and each of the increasing `ps`. The problems share X and its `gram`.

    Equality constraints must be consistent. A max-margin problem that is not separable raises NotInterpolableError.
    """
    plan = _plan_batches(len(problems), ps, gram)
    items_by_problem = solve_in_batches(problems, plan, gram) if plan else [{} for _ in problems]
    paths = []
    for problem, items in zip(problems, items_by_problem, strict=True):
        is_known_feasible = (
            not problem.max_margin
            or gram.has_independent_rows
            or any(item.violation < COARSE_TOLERANCE for item in items.values())
        )
        if is_known_feasible:
            paths.append(_solve_remaining_ps(problem, ps, gram, items))
        else:
            paths.append(_solve_margins_on_dependent_rows(problem, ps))
    return paths


def solve_max_margin_paths(problems: list[Problem], ps: list[float]) -> list[list[Solution]]:
    """Return a solution for each of the max-margin `problems`, which share X, and each of the increasing `ps`."""
    if not ps:
        return [[] for _ in problems]
    if ps[0] == 1 and _should_use_simplex(problems[0].X):
        l1_solutions = [solve_l1_margin(problem) for problem in problems]
        if all(solution.certificate_error <= TOLERANCE for solution in l1_solutions):
            remaining_paths = solve_max_margin_paths(problems, ps[1:])
            return [[solution, *path] for solution, path in zip(l1_solutions, remaining_paths, strict=True)]
    paths = solve_paths(problems, ps, Gram(problems[0], preconditioner_only=ps != [2]))
    for problem, path in zip(problems, paths, strict=True):
        for index, p in enumerate(ps):
            if TOLERANCE < path[index].certificate_error < _MAX_ROUNDING_ERROR:
                path[index] = problem.subtract_rounding_error(p, path[index])
    return paths


def _should_use_simplex(X: DenseOrSparse) -> bool:
    """Return True if `X` is sparse and shaped like word counts, for which few columns enter the simplex basis."""
    n, d = X.shape
    min_rows, max_rows = _SIMPLEX_ROW_RANGE
    return not isinstance(X, np.ndarray) and min_rows <= n <= max_rows and d <= _SIMPLEX_MAX_COLUMNS_PER_ROW * n


def _plan_batches(problem_count: int, ps: list[float], gram: Gram) -> BatchPlan | None:
    """Choose which of `ps` batched L-BFGS solves, or return None if other algorithms are faster for all of them.

    If the path includes p near 1 or p = infinity, the plan adds a coarse solve that selects their working set.
    """
    problem = gram.problem
    n, d = problem.X.shape
    is_supported = not problem.scaled_penalty and (gram.has_independent_rows or (problem.max_margin and n <= d))
    needs_one_linear_solve = ps == [2] and gram.has_independent_rows
    if needs_one_linear_solve or not is_supported:
        return None
    is_hessian_expensive = estimate_hessian_cost(problem.X) > _EXPENSIVE_HESSIAN_COST
    is_small = n * d <= _SMALL_MATRIX_ENTRIES
    min_q = 2 if is_small else _MIN_LBFGS_Q
    max_q = _MAX_NEWTON_Q if is_hessian_expensive else _MAX_LBFGS_Q
    tolerances = {p: FINAL_TOLERANCE for p in ps if min_q <= compute_dual_exponent(p) <= max_q}
    if compute_dual_exponent(ps[0]) > _MAX_NEWTON_Q and min(tolerances, default=2) > _RANKING_P:
        tolerances = {_RANKING_P: _ESTIMATE_TOLERANCE} | tolerances
    if ps[-1] == np.inf and not is_small:
        tolerances[_SIGN_ESTIMATE_P] = _ESTIMATE_TOLERANCE
    is_always_fastest = is_hessian_expensive or max(tolerances, default=2) > 2
    min_item_count = 1 if is_always_fastest else _MIN_SMALL_BATCH_ITEMS if is_small else _MIN_BATCH_ITEMS
    if len(tolerances) * problem_count < min_item_count:
        return None
    max_unconverged = 0 if is_always_fastest else _MAX_UNCONVERGED
    return BatchPlan(tolerances, use_continuation=is_hessian_expensive, max_unconverged=max_unconverged)


def _solve_remaining_ps(problem: Problem, ps: list[float], gram: Gram, items: dict[float, BatchItem]) -> list[Solution]:
    """Return a solution for each of `ps`, solving by decreasing p those that the batch `items` did not certify."""
    newton = NewtonContinuation(problem, gram)
    warm_starts = {p: item.multipliers for p, item in items.items() if item.violation < COARSE_TOLERANCE}
    solutions = {}
    for p in sorted({*ps, *warm_starts}, reverse=True):
        if p in warm_starts and p <= 2:
            newton.record_solution(compute_dual_exponent(p), warm_starts[p])
        if p in ps:
            candidates = []
            for candidate in _generate_candidates(problem, p, items.get(p), newton, warm_starts):
                candidates.append(candidate)
                if candidate.certificate_error <= TOLERANCE:
                    break
            solutions[p] = select_best_solution(candidates)
    return [solutions[p] for p in ps]


def _generate_candidates(
    problem: Problem, p: float, item: BatchItem | None, newton: NewtonContinuation, warm_starts: dict[float, Array]
) -> Iterator[Solution]:
    """Yield solutions at `p` from increasingly slow and robust algorithms. `warm_starts` maps p to multipliers."""
    q = compute_dual_exponent(p)
    is_penalised = problem.scaled_penalty > 0
    if item is not None and item.solution is not None:
        yield item.solution
    if is_penalised and p == 1:
        yield solve_lasso(problem)
    if 2 <= q <= _MAX_NEWTON_Q:
        yield newton.solve_and_certify(p)
    if is_penalised and not np.count_nonzero(problem.X.T.dot(problem.make_dual_feasible(problem.y))):
        yield _make_zero_solution(problem)
    initial_multipliers = _estimate_multipliers(problem, p, newton, warm_starts)
    yield solve_on_working_set(problem, p, np.arange(len(problem.y)), initial_multipliers)
    if is_penalised and p > _MAX_DIRECT_PENALISED_P:
        yield _solve_with_continuation(problem, p)
    if is_penalised and _MAX_NEWTON_Q < q < np.inf:  # w may be below the accuracy of the interior point method.
        restarted_newton = NewtonContinuation(problem, newton.gram)
        restarted_newton.record_solution(q, problem.y)
        yield restarted_newton.solve_and_certify(p)


def _estimate_multipliers(
    problem: Problem, p: float, newton: NewtonContinuation, warm_starts: dict[float, Array]
) -> Array:
    """Return the multipliers of a solution near `p`, from `warm_starts` or `newton`, for selecting a working set."""
    n, d = problem.X.shape
    if p > 2 and max(warm_starts, default=0) >= 2:
        return warm_starts[max(warm_starts)]
    if p > 2:
        newton.solve_dual(2.0, COARSE_TOLERANCE)
    elif choose_initial_column_count(p, n, d) < d and (not newton.history or newton.history[-1][0] < _RANKING_Q):
        newton.solve_dual(_RANKING_Q, COARSE_TOLERANCE)
    return newton.history[-1][1] if newton.history else problem.y


def _solve_with_continuation(problem: Problem, p: float) -> Solution:
    """Solve a penalised `problem` at large `p`, using the solution at p / 2 to estimate the scale of w."""
    multipliers = _solve_with_continuation(problem, p / 2).multipliers if p > _MAX_DIRECT_PENALISED_P else problem.y
    return solve_on_working_set(problem, p, np.arange(len(problem.y)), multipliers)


def _make_zero_solution(problem: Problem) -> Solution:
    """Return the solution w = 0 of a penalised `problem` whose targets are orthogonal to every column."""
    intercept = problem.y.mean() if problem.fit_intercept else 0.0
    coef = np.zeros(problem.X.shape[1])
    return Solution(coef, intercept, problem.y - intercept, gap=0.0, violation=0.0, interpolates=False)


def _solve_margins_on_dependent_rows(problem: Problem, ps: list[float]) -> list[Solution]:
    """Solve a max-margin `problem` at each of `ps`, starting from a working set of the rows with the smallest margins.

    Raises NotInterpolableError if the classes are not separable.
    """
    l2_solution = solve_l2_margin(problem)
    margins = problem.y * problem.X.dot(l2_solution.coef) if l2_solution else find_separating_margins(problem)
    rows = find_top_k(-margins, 2 * problem.X.shape[1] + _EXTRA_WORKING_ROWS)
    multipliers = l2_solution.multipliers if l2_solution else problem.y * (margins < _MAX_ACTIVE_MARGIN)
    solutions = []
    for p in reversed(ps):
        solutions.append(l2_solution if l2_solution and p == 2 else solve_on_working_set(problem, p, rows, multipliers))
        multipliers = solutions[-1].multipliers
    return solutions[::-1]
