"""A primal-dual interior point method with Mehrotra's predictor-corrector steps.

It is the most robust algorithm here, and serves p = 1, large p, and any problem on which the others fail.

At the optimum, w is the gradient of |z|_q^q / q and z is the gradient of |w|_p^p / p. The method works with whichever
of p and q lies in [1, 2]: it splits w = u - v if p <= 2, and z = u - v otherwise, and minimises the sum of that power
of u and v over u, v >= 0. Each margin constraint adds a slack variable.

    x    the non-negative variables (u, v, slacks)
    s    the multipliers of x >= 0
    B    the rows of X, scaled and multiplied by their labels
    E    the columns of the free variables
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.linalg import LinAlgError, lstsq, qr
from scipy.sparse import diags_array

from interpolab.common.arrays import Array, to_dense, vector_max
from interpolab.solvers.lp_norm.matrices import (
    DenseOrSparse,
    compute_squared_column_norms,
    compute_weighted_gram,
    select_submatrix,
)
from interpolab.solvers.lp_norm.problem import (
    EPSILON,
    SOLVER_TOLERANCE,
    TOLERANCE,
    Problem,
    Solution,
    compute_dual_exponent,
    select_best_solution,
)
from interpolab.solvers.positive_definite import compute_cholesky, solve_cholesky

_MAX_ITERATIONS = 150
_MAX_STALLED_ITERATIONS = 8  # The limit on consecutive certificates that do not halve the best certificate error.
_CERTIFY_COMPLEMENTARITY = 1e-7  # Below this relative complementarity gap, each iterate is certified.
_REFINE_COMPLEMENTARITY = 1e-3  # Below this one, each direction gets a pass of iterative refinement.
_SAFEGUARDED_MIN_CENTERING = 0.2  # The smallest centring parameter of a safeguarded step.
_BOUNDARY_FRACTION_RANGE = (1e-5, 0.005)  # A step leaves a fraction in this range of the distance to the boundary.
_SCORE_NOISE = 1e-13  # The relative rounding error of z.
_JITTERS = (1e-15, 1e-13, 1e-11, 1e-8)  # Relative diagonal shifts, tried in order on sparse normal equations.
_WARM_START_MAX_SCORE = 0.97  # A warm start scales mu to this max |z|, strictly inside the constraint |z| <= 1.
_WARM_START_SHIFT = 0.3  # It adds this fraction of mean |mu| to the multipliers of the slacks.
_WARM_START_GAP = 1.0  # Its complementarity gap, relative to the dual objective.
_MAX_DENSIFIED_ENTRIES = 2**18  # A sparse working set up to this size is converted to a dense array.


class _StandardForm:
    """A `problem` at exponent `p`, scaled so that w is of order one if `coef_scale` estimates it well.

    The constraints are B w - slacks + penalty * mu + E free_variables = target and E'mu = dual_target. One free
    variable is the intercept. At p > 2 without a penalty, another multiplies the targets, which fixes the scale of mu.
    """

    def __init__(self, problem: Problem, p: float, coef_scale: float) -> None:
        n, self.d = problem.X.shape
        self.target_scale = vector_max(np.abs(problem.y))
        self.coef_scale = coef_scale
        self.splits_scores = p > 2
        self.power = compute_dual_exponent(p) if self.splits_scores else p
        self.slack_count = n if problem.max_margin else 0
        self.fit_intercept = problem.fit_intercept
        self.penalty = problem.scaled_penalty * coef_scale**p / self.target_scale**2 if problem.scaled_penalty else 0.0
        self.signs = problem.y if problem.max_margin else np.ones(n)
        self.target = self.signs * problem.y / self.target_scale
        self.B = self._scale_rows(problem.X, self.signs * (coef_scale / self.target_scale))
        self.squared_column_norms = compute_squared_column_norms(self.B) if self.splits_scores else np.zeros(0)
        self.free_columns = [self.signs] if problem.fit_intercept else []
        self.dual_target = [0.0] if problem.fit_intercept else []
        self.is_homogeneous = self.splits_scores and self.penalty < EPSILON**2
        if self.is_homogeneous:
            self.free_columns.append(-self.target)
            self.dual_target.append(-float(self.d))
        self.E = np.array(self.free_columns).reshape(-1, n).T

    def _scale_rows(self, X: DenseOrSparse, factors: Array) -> DenseOrSparse:
        """Return diag(factors) X. With an intercept, a dense X is first centred at its `column_means`."""
        if not isinstance(X, np.ndarray) and X.shape[0] * X.shape[1] > _MAX_DENSIFIED_ENTRIES:
            self.column_means = np.zeros(X.shape[1])
            return (diags_array(factors) @ X).tocsc()
        X = to_dense(X)
        if not self.fit_intercept:
            return factors[:, None] * X
        self.column_means = X.mean(axis=0)
        return factors[:, None] * (X - self.column_means)

    def evaluate_constraints(self, coef: Array, x: Array, multipliers: Array, free_variables: Array) -> Array:
        """Return B coef - slacks + penalty * multipliers + E free_variables, where `x` holds the slacks."""
        total = self.B.dot(coef)
        if self.slack_count:
            total -= x[2 * self.d :]
        if self.penalty:
            total += self.penalty * multipliers
        if self.dual_target:
            total += self.E.dot(free_variables)
        return total

    def stack_constraint_gradient(self, unsplit: Array, multipliers: Array) -> Array:
        """Return the constraints' term in the stationarity condition for x. `unsplit` is z, or w if z is split."""
        return np.concatenate([unsplit, -unsplit, -multipliers[: self.slack_count]])

    def _factorise_normal_matrix(self, weights: Array, diagonal: Array | float, use_qr: bool) -> tuple[Array, float]:
        """Return the Cholesky factor of B diag(weights) B' + diag(diagonal) + c * signs signs', and c.

        Centring makes `signs` a null vector of B', so c is positive if there is an intercept. For a dense B, the
        factor comes from a more accurate QR decomposition if `use_qr` is true or the Cholesky factorisation fails.
        """
        n = len(self.signs)
        if isinstance(self.B, np.ndarray):
            weighted_B = self.B * np.sqrt(weights)
            normal_matrix = weighted_B.dot(weighted_B.T)
        else:
            normal_matrix = compute_weighted_gram(self.B, np.arange(self.d), weights, center=False)
        normal_diagonal = normal_matrix.ravel()[:: n + 1]
        normal_diagonal += diagonal
        intercept_weight = 0.0
        if self.fit_intercept:
            intercept_weight = normal_diagonal.min(where=normal_diagonal > 0, initial=normal_diagonal.max()) / n
            normal_matrix += np.outer(intercept_weight * self.signs, self.signs)
        if not isinstance(self.B, np.ndarray):
            return _compute_jittered_cholesky(normal_matrix), intercept_weight
        if not use_qr:
            with suppress(LinAlgError):
                return compute_cholesky(normal_matrix), intercept_weight
        blocks = [weighted_B.T, np.sqrt(intercept_weight) * self.signs]
        if self.slack_count or self.penalty:
            blocks.append(np.sqrt(diagonal) * np.eye(n))
        triangle = qr(np.vstack(blocks), mode="raw", check_finite=False)[1]
        factor = np.zeros((n, n), order="F")
        factor[:, : len(triangle)] = triangle.T
        return factor, intercept_weight

    def build_normal_solver(
        self, weights: Array, slack_weights: Array, use_qr: bool
    ) -> Callable[[Array, Array], tuple[Array, Array]]:
        """Factorise the normal equations for the column `weights` and the `slack_weights`.

        The returned function maps the residuals of the two constraints to the steps in mu and in the free variables.
        It eliminates the free variables with a Schur complement.
        """
        diagonal = slack_weights if self.slack_count else self.penalty
        factor, intercept_weight = self._factorise_normal_matrix(weights, diagonal, use_qr)
        if not self.dual_target:
            return lambda primal_residual, dual_residual: (solve_cholesky(factor, primal_residual), dual_residual)
        solved_columns = np.array([solve_cholesky(factor, column) for column in self.free_columns])
        inverse_schur = np.linalg.inv(solved_columns.dot(self.E))

        def solve_normal_equations(primal_residual: Array, dual_residual: Array) -> tuple[Array, Array]:
            multiplier_step = solve_cholesky(factor, primal_residual)
            free_step = inverse_schur.dot(multiplier_step.dot(self.E) - dual_residual)
            multiplier_step -= free_step.dot(solved_columns)
            free_step[0] += intercept_weight * dual_residual[0]
            return multiplier_step, free_step

        return solve_normal_equations


def _compute_jittered_cholesky(matrix: Array) -> Array:
    """Return the Cholesky factor of `matrix`, increasing its diagonal in place until the factorisation succeeds."""
    diagonal = matrix.ravel()[:: len(matrix) + 1]
    for jitter in _JITTERS:
        diagonal *= 1 + jitter
        with suppress(LinAlgError):
            return compute_cholesky(matrix)
    raise LinAlgError("the normal equations are singular")


@dataclass(slots=True)
class _Variables:
    """A primal-dual point, or a search direction."""

    x: Array
    s: Array
    coef: Array
    multipliers: Array
    free_variables: Array


def _compute_max_step(values: Array, direction: Array) -> float:
    """Return the largest step size, at most 1, that keeps `values` non-negative along `direction`."""
    return 1 / max(1.0, vector_max(-direction / values))


class _InteriorPointSolver:
    """The iterate for a standard `form`. A `safeguarded` solver takes slower, more centred and more accurate steps."""

    def __init__(self, form: _StandardForm, safeguarded: bool) -> None:
        self.form = form
        self.safeguarded = safeguarded
        n = len(form.target)
        initial_value = 1.0 if form.splits_scores else form.d**-0.5
        x = np.concatenate([np.full(2 * form.d, initial_value), np.ones(form.slack_count)])
        free_variables = np.zeros(len(form.dual_target))
        self.point = _Variables(x, initial_value / x, np.zeros(form.d), np.zeros(n), free_variables)
        self.previous_point = self.point
        self.complementarity = np.inf  # <x, s>, relative to the dual objective.

    def set_warm_start(self, multipliers: Array) -> None:
        """Start a problem at p = 1 from `multipliers`, scaled to be strictly feasible, and a perfectly centred x."""
        form = self.form
        multipliers = form.signs * multipliers
        scores = form.B.T.dot(multipliers)
        scale = _WARM_START_MAX_SCORE / vector_max(np.abs(scores))
        multipliers *= scale
        s = np.concatenate([1 - scale * scores, 1 + scale * scores, multipliers[: form.slack_count]])
        s[2 * form.d :] += _WARM_START_SHIFT * np.abs(multipliers).mean()
        x = _WARM_START_GAP * form.target.dot(multipliers) / len(s) / s
        self.point = _Variables(x, s, x[: form.d] - x[form.d : 2 * form.d], multipliers, self.point.free_variables)

    def run_iteration(self) -> None:
        """Take one predictor-corrector step."""
        form, point = self.form, self.point
        d = form.d
        x, s = point.x, point.s
        gradient = x ** (form.power - 1)
        gradient[2 * d :] = 0
        inverse_hessian = x / ((form.power - 1) * gradient + s)  # The Hessian of the barrier problem is diagonal.
        weights = inverse_hessian[:d] + inverse_hessian[d : 2 * d]  # The derivative of the split vector in the other.
        if form.splits_scores:
            # Invert dz/dw, with a regulariser that keeps rounding error in z from causing an unbounded step in w.
            weights = 1 / (weights + _SCORE_NOISE * np.linalg.norm(point.multipliers) * form.squared_column_norms)
        solve_normal_equations = form.build_normal_solver(weights, inverse_hessian[2 * d :], use_qr=self.safeguarded)
        scores = form.B.T.dot(point.multipliers)
        unsplit = point.coef if form.splits_scores else scores
        stationarity_residual = gradient - form.stack_constraint_gradient(unsplit, point.multipliers) - s
        target = 0 if form.is_homogeneous else form.target
        primal_residual = target - form.evaluate_constraints(point.coef, x, point.multipliers, point.free_variables)
        # Without free variables, the dual residual is an empty array.
        dual_residual = form.dual_target - point.multipliers.dot(form.E) if form.dual_target else point.free_variables

        def compute_direction(complementarity_rhs: Array, pass_count: int) -> _Variables:
            """Solve the Newton system with s dx + x ds = `complementarity_rhs`. Extra passes refine the solution."""
            dx = inverse_hessian * (complementarity_rhs / x - stationarity_residual)
            dw = dx[:d] - dx[d : 2 * d]
            dmu = np.zeros(len(primal_residual))
            if form.splits_scores:
                dw = weights * (scores - (x[:d] - x[d : 2 * d]) - dw)
                dx += inverse_hessian * form.stack_constraint_gradient(dw, dmu)
            dfree = np.zeros(len(dual_residual))
            for _ in range(pass_count):
                mu_update, free_update = solve_normal_equations(
                    primal_residual - form.evaluate_constraints(dw, dx, dmu, dfree),
                    dual_residual - dmu.dot(form.E) if form.dual_target else dual_residual,
                )
                z_update = form.B.T.dot(mu_update)
                w_update = weights * z_update
                unsplit_update = w_update if form.splits_scores else z_update
                dx += inverse_hessian * form.stack_constraint_gradient(unsplit_update, mu_update)
                dw += w_update
                dmu += mu_update
                dfree += free_update
            return _Variables(dx, (complementarity_rhs - s * dx) / x, dw, dmu, dfree)

        products = x * s
        gap = x.dot(s)
        affine = compute_direction(-products, pass_count=1)
        affine_x = x + _compute_max_step(x, affine.x) * affine.x
        affine_s = s + _compute_max_step(s, affine.s) * affine.s
        gap_ratio = affine_x.dot(affine_s) / gap
        if self.safeguarded:
            centering = max(min(gap_ratio, 1), _SAFEGUARDED_MIN_CENTERING)
            self._apply_step(compute_direction(centering * gap / len(x) - products, pass_count=3))
        else:
            corrector_rhs = gap_ratio**3 * gap / len(x) - products - affine.x * affine.s
            pass_count = 2 if self.complementarity < _REFINE_COMPLEMENTARITY else 1
            self._apply_step(compute_direction(corrector_rhs, pass_count))

    def _apply_step(self, direction: _Variables) -> None:
        """Move along `direction`, with step sizes from the fraction-to-the-boundary rule."""
        form, point = self.form, self.point
        min_remaining, max_remaining = _BOUNDARY_FRACTION_RANGE
        remaining = max_remaining if self.safeguarded else min(max(self.complementarity, min_remaining), max_remaining)
        primal_step = (1 - remaining) * _compute_max_step(point.x, direction.x)
        dual_step = (1 - remaining) * _compute_max_step(point.s, direction.s)
        if form.power > 1 or form.splits_scores or form.penalty:  # Some equation has both primal and dual variables.
            primal_step = dual_step = min(primal_step, dual_step)
        self.previous_point = point
        self.point = point = _Variables(
            point.x + primal_step * direction.x,
            point.s + dual_step * direction.s,
            point.coef + primal_step * direction.coef,
            point.multipliers + dual_step * direction.multipliers,
            point.free_variables + primal_step * direction.free_variables,
        )
        self.complementarity = point.x.dot(point.s) / abs(form.target.dot(point.multipliers))

    def get_unscaled_point(self) -> tuple[Array, float, Array]:
        """Return the coefficients, the intercept and the multipliers of the original problem."""
        form, point = self.form, self.point
        target_factor = point.free_variables[-1] if form.is_homogeneous else 1.0
        coef = point.coef * (form.coef_scale / target_factor)
        intercept = 0.0
        if form.fit_intercept:
            intercept = point.free_variables[0] * form.target_scale / target_factor - form.column_means.dot(coef)
        return coef, intercept, form.signs * point.multipliers

    def estimate_support(self, p: float) -> tuple[Array, Array]:
        """Return masks of the non-zero coefficients and the non-zero multipliers at `p`, by the Tapia indicator.

        In each pair (x_i, s_i), one tends to zero: the one that decreased by the larger factor in the last step.
        """
        d = self.form.d
        is_positive = self.point.x / self.previous_point.x > self.point.s / self.previous_point.s
        column_mask = is_positive[:d] | is_positive[d : 2 * d] if p == 1 else np.ones(d, bool)
        row_mask = ~is_positive[2 * d :] if self.form.slack_count else np.ones(len(self.form.target), bool)
        return column_mask, row_mask


def solve_interior_point(problem: Problem, p: float, coef_scale: float, warm_start: Array | None = None) -> Solution:
    """Return the best solution found for `problem` at `p`, whether or not it passes the certificate.

    `coef_scale` estimates the magnitude of w, and `warm_start` the multipliers. The multipliers of inactive margin
    constraints are exactly zero, and at p = 1 so are the coefficients outside the support.
    """
    form = _StandardForm(problem, p, coef_scale)
    solver = _InteriorPointSolver(form, safeguarded=False)
    if warm_start is not None and p == 1 and not problem.scaled_penalty:
        solver.set_warm_start(warm_start)
    solution = _run_solver(problem, p, solver)
    if solution.certificate_error <= SOLVER_TOLERANCE:
        return solution
    return select_best_solution([solution, _run_solver(problem, p, _InteriorPointSolver(form, safeguarded=True))])


def _run_solver(problem: Problem, p: float, solver: _InteriorPointSolver) -> Solution:
    """Iterate `solver` until it converges or stalls, and return the solution with the best certificate."""
    best = problem.make_failed_solution()
    stalled_iterations = 0
    for _ in range(_MAX_ITERATIONS):
        try:
            solver.run_iteration()
        except LinAlgError:
            break
        if solver.complementarity > _CERTIFY_COMPLEMENTARITY:
            continue
        solution = _certify_iterate(problem, p, solver, is_stalled=stalled_iterations > 0)
        stalled_iterations = 0 if solution.certificate_error < best.certificate_error / 2 else stalled_iterations + 1
        best = select_best_solution([best, solution])
        if best.certificate_error <= SOLVER_TOLERANCE / 2 or stalled_iterations > _MAX_STALLED_ITERATIONS:
            break
    return best


def _certify_iterate(problem: Problem, p: float, solver: _InteriorPointSolver, is_stalled: bool) -> Solution:
    """Certify the iterate of `solver`, restricted to its estimated support. If `is_stalled`, also try corrections."""
    coef, intercept, multipliers = solver.get_unscaled_point()
    column_mask, row_mask = solver.estimate_support(p)
    solution = problem.certify(p, np.where(column_mask, coef, 0), intercept, np.where(row_mask, multipliers, 0))
    if not is_stalled or solution.certificate_error <= SOLVER_TOLERANCE:
        return solution
    # A weakly active constraint has a tiny multiplier that is still needed, so the unmasked multipliers are tried too.
    candidates = [solution, problem.certify(p, solution.coef, intercept, multipliers)]
    if solution.violation > TOLERANCE:
        candidates += [refine_solution(problem, p, candidate, np.flatnonzero(row_mask)) for candidate in candidates]
    return select_best_solution(candidates)


def refine_solution(problem: Problem, p: float, solution: Solution, rows: Array) -> Solution:
    """Correct `solution` to satisfy the constraints in `rows` with equality, to rounding error.

    The correction is the least-squares relative change of the coefficients, so zero coefficients stay zero.
    """
    columns = np.flatnonzero(solution.coef)
    entry_count = len(rows) * len(columns)
    is_too_large = not isinstance(problem.X, np.ndarray) and entry_count > _MAX_DENSIFIED_ENTRIES
    if problem.scaled_penalty or is_too_large or solution.certificate_error == np.inf or entry_count == 0:
        return solution
    contributions = to_dense(select_submatrix(problem.X, rows, columns)) * solution.coef[columns]
    residual = problem.y[rows] - contributions.sum(axis=1) - solution.intercept
    intercept_scale = problem.fit_intercept * vector_max(np.abs(problem.y))
    design = np.column_stack([contributions, np.full(len(rows), intercept_scale)])
    changes = lstsq(design, residual, lapack_driver="gelsy", check_finite=False)[0]
    coef = solution.coef.copy()
    coef[columns] *= 1 + changes[:-1]
    return problem.certify(p, coef, solution.intercept + changes[-1] * intercept_scale, solution.multipliers)
