"""The cvxpy backend for the lp-norm problems and the cone program.

General-purpose solvers use absolute tolerances, so each problem is rescaled to have data and a solution of order one.
A solver's status is never taken as evidence about the data: callers decide feasibility themselves and certify each
solution, and any other status than "optimal" raises UncertifiedError.
"""

import warnings
from contextlib import suppress
from dataclasses import replace
from functools import cache

import cvxpy as cp
import numpy as np

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError, UncertifiedError
from interpolab.solvers.lp_norm.matrices import compute_squared_column_norms
from interpolab.solvers.lp_norm.problem import Problem, Solution, compute_dual_exponent, select_best_solution

CVXPY_TOLERANCE = 1e-5  # General-purpose solvers do not reach the 1e-8 of the dedicated ones.
_MAX_DENOMINATOR = 2**20  # cvxpy rounds p to a fraction. Its default denominator would turn 1.0004 into 1.
_SOLVER_OPTIONS: dict[str, dict[str, float]] = {"CLARABEL": {"max_threads": 1}, "SCS": {"eps": 1e-8}}


def check_solver(solver: str) -> None:
    """Raise InputError unless `solver` is installed and supports second-order cones, which every problem here has."""
    if solver not in cp.installed_solvers():
        raise InputError(f"cvxpy has no solver {solver!r}; choose from {', '.join(_list_cone_solvers())}")
    if solver not in _list_cone_solvers():
        raise InputError(
            f"cvxpy's solver {solver} does not support second-order cones; "
            f"choose from {', '.join(_list_cone_solvers())}"
        )


@cache
def _list_cone_solvers() -> list[str]:
    program = cp.Problem(cp.Minimize(cp.norm(cp.Variable(2))))
    cone_solvers = []
    for solver in cp.installed_solvers():
        with suppress(cp.SolverError):
            program.get_problem_data(solver)
            cone_solvers.append(solver)
    return cone_solvers


def _solve_feasible_program(program: cp.Problem, solver: str) -> None:
    """Run `solver` on a `program` that is known to have a solution."""
    check_solver(solver)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # The caller's certificate decides whether it is accurate.
        try:
            program.solve(solver=solver, **_SOLVER_OPTIONS.get(solver, {}))
        except cp.SolverError as error:
            raise UncertifiedError(f"cvxpy with {solver} failed: {error}") from error
    if program.status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
        raise UncertifiedError(
            f"cvxpy with {solver} ended with status {program.status!r} on a problem that has a solution; "
            "use another cvxpy solver or the built-in solvers"
        )


def solve_lp_norm(problem: Problem, p: float, solver: str) -> Solution:
    """Solve a feasible lp-norm `problem` with the cvxpy `solver`, and return the solution with its certificate.

    The variables passed to cvxpy are w / coef_scale and, with a penalty t, the residual divided by
    sqrt(n t coef_scale^p). The constraints are divided by the largest target.
    """
    X = problem.X
    n, d = X.shape
    column_means = np.zeros(d)
    if problem.fit_intercept and isinstance(X, np.ndarray):
        column_means = X.mean(axis=0)
        X = X - column_means
    target_scale = np.abs(problem.y).max()
    coef_scale = target_scale / (np.sqrt(compute_squared_column_norms(X).sum() / n) or 1.0)
    if problem.scaled_penalty:
        # At this scale the penalty of w equals the loss of the zero model, so the solution is not much larger.
        penalty_scale = (target_scale**2 / problem.scaled_penalty) ** (1 / p)
        coef_scale = min(coef_scale, penalty_scale)
    scaled_X = X * (coef_scale / target_scale)
    scaled_y = problem.y / target_scale

    coef = cp.Variable(d)
    intercept = cp.Variable() if problem.fit_intercept else cp.Constant(0.0)
    fitted = scaled_X @ coef + intercept
    objective = cp.norm_inf(coef) if p == np.inf else cp.pnorm(coef, p, max_denom=_MAX_DENOMINATOR)
    if problem.scaled_penalty:
        residual = cp.Variable(n)
        fitted = fitted + (coef_scale / penalty_scale) ** (p / 2) * residual
        objective = cp.sum_squares(residual) / 2 + cp.sum(cp.power(cp.abs(coef), p, max_denom=_MAX_DENOMINATOR)) / p
    constraint = cp.multiply(scaled_y, fitted) >= 1 if problem.max_margin else fitted == scaled_y
    _solve_feasible_program(cp.Problem(cp.Minimize(objective), [constraint]), solver)

    multipliers = np.ravel(constraint.dual_value) * (scaled_y if problem.max_margin else -1)
    candidates = [coef_scale * coef.value]
    if problem.scaled_penalty:  # A strong penalty leaves w below the solver's accuracy, but the multipliers give it.
        scores = scaled_X.T @ problem.make_dual_feasible(multipliers)
        candidates.append(coef_scale * np.sign(scores) * np.abs(scores) ** (compute_dual_exponent(p) - 1))
    offset = target_scale * float(intercept.value)
    solutions = [problem.certify(p, w, offset - column_means @ w, multipliers) for w in candidates]
    # A general-purpose solver closes the duality gap, but its KKT residual is only about the square root of that gap.
    return select_best_solution([replace(solution, kkt_residual=0.0) for solution in solutions])


def solve_cone_program(M: Array, kappa: float, solver: str) -> tuple[Array, Array]:
    """Maximise mean(M theta) subject to |theta| <= 1 and M theta >= `kappa`, with the cvxpy `solver`.

    The problem must be feasible. Returns theta and the multipliers of the margin constraints.
    """
    row_norms = np.linalg.norm(M, axis=1)
    scale = np.sqrt(np.mean(row_norms**2)) or 1.0
    can_be_active = row_norms > -kappa  # The other constraints hold on the whole unit ball.
    theta = cp.Variable(M.shape[1])
    constraints = [cp.norm(theta) <= 1]
    if can_be_active.any():
        constraints.append((M[can_be_active] / scale) @ theta >= kappa / scale)
    _solve_feasible_program(cp.Problem(cp.Maximize((M.mean(axis=0) / scale) @ theta), constraints), solver)
    multipliers = np.zeros(len(M))
    if can_be_active.any():
        multipliers[can_be_active] = np.ravel(constraints[1].dual_value)
    return theta.value, multipliers
