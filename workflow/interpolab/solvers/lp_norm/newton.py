"""A damped Newton method on the dual, with continuation in q from 2 upwards. It serves 1 < p <= 2."""

from math import ceil, log, prod

import numpy as np
from scipy.linalg import LinAlgError

from interpolab.common.arrays import Array
from interpolab.solvers.lp_norm.dual import DualPoint, evaluate_dual
from interpolab.solvers.lp_norm.hessian import Gram, NewtonSystem
from interpolab.solvers.lp_norm.problem import SOLVER_TOLERANCE, Problem, Solution, compute_dual_exponent

COARSE_TOLERANCE = 0.1  # The tolerance of a solve that only provides a warm start.

_MAX_ITERATIONS = 60
_MAX_BACKTRACKS = 30
_MAX_Q_RATIO = 2.0  # The largest ratio of q between consecutive solves.
_TRUSTED_Q_RATIO = 1.3  # Up to this ratio, an extrapolated warm start is not compared with the previous solution.
_DUPLICATE_Q_RATIO = 1 - 1e-9  # Two values of q that are closer than this cannot both be extrapolation nodes.
_HISTORY_LENGTH = 5  # The number of solutions from which a warm start is extrapolated.
_COLUMNS_PER_ROW = 6  # See `Gram.approximate_hessian`.
_COARSE_COLUMNS_PER_ROW = 3
_FINE_HESSIAN_VIOLATION = 1e-3  # Below this violation, the Hessian approximation is fine.
_HESSIAN_REUSE_RATIO = 0.4  # The Hessian is reused while each step multiplies the violation by at most this.
_INITIAL_DAMPING = 0.2  # Far from the solution, the Hessian underestimates the columns whose weights will grow.
_OBJECTIVE_TOLERANCE = 1e-14  # The relative decrease of the objective that the line search accepts.
_LOOSE_OBJECTIVE_TOLERANCE = 1e-9  # It applies if the violation decreases: near the optimum, rounding hides the gain.


class NewtonContinuation:
    """Solves the dual of `problem` at increasing q, warm-starting each solve from the previous solutions."""

    def __init__(self, problem: Problem, gram: Gram) -> None:
        self.problem = problem
        self.gram = gram
        self.X = problem.X  # A coarse solve may replace it with a float32 copy.
        self.use_float32 = gram.allows_float32
        self.has_failed = not (gram.has_independent_rows or problem.scaled_penalty)
        self.history: list[tuple[float, Array]] = []  # Pairs (q, multipliers), by increasing q.

    def solve_and_certify(self, p: float) -> Solution:
        """Return the solution at `p` with its certificate, or a failed solution."""
        point = self.solve_dual(compute_dual_exponent(p))
        if point is None:
            return self.problem.make_failed_solution()
        return self.problem.certify(p, point.compute_coef(), point.intercept, point.multipliers)

    def solve_dual(self, q: float, tolerance: float = SOLVER_TOLERANCE) -> DualPoint | None:
        """Solve at `q` to a violation of `tolerance`, via coarse solves at intermediate q. Return None on failure."""
        if self.has_failed:
            return None
        if not self.history and q > 2 and self._solve_subproblem(2.0, COARSE_TOLERANCE) is None:
            return None
        while self.history and q > _MAX_Q_RATIO * self.history[-1][0]:
            last_q = self.history[-1][0]
            step_count = max(ceil(log(q / last_q, _MAX_Q_RATIO)), 2)
            if self._solve_subproblem(last_q * (q / last_q) ** (1 / step_count), COARSE_TOLERANCE) is None:
                return None
        return self._solve_subproblem(q, tolerance)

    def record_solution(self, q: float, multipliers: Array) -> None:
        """Append `multipliers` with |X'mu|_q = 1 to the history, and discard the entries at `q` or above."""
        smaller_q_entries = [entry for entry in self.history if entry[0] < _DUPLICATE_Q_RATIO * q]
        self.history = [*smaller_q_entries, (q, multipliers)][-_HISTORY_LENGTH:]

    def _evaluate_dual(self, multipliers: Array, q: float) -> DualPoint:
        return evaluate_dual(self.problem, self.X, multipliers, self.problem.y, q)

    def _build_l2_system(self) -> NewtonSystem:
        """Return the exact Newton system at q = 2."""
        if self.problem.scaled_penalty:
            shift = self.problem.scaled_penalty * np.eye(len(self.problem.y))
            return NewtonSystem(self.problem, self.gram.add_intercept_penalty(self.gram.matrix + shift))
        return NewtonSystem(self.problem, self.gram.hessian, factor=self.gram.factor)

    def _compute_initial_point(self, q: float) -> DualPoint:
        """Extrapolate the history to `q` with a polynomial in 1 / q. With no history, use the solution at q = 2."""
        y = self.problem.y
        if not self.history:
            return self._evaluate_dual(self._build_l2_system().compute_direction(np.zeros(len(y)), y), q)
        weights = compute_lagrange_weights([1 / solved_q for solved_q, _ in self.history], 1 / q)
        extrapolated = self._evaluate_dual(np.dot(weights, [multipliers for _, multipliers in self.history]), q)
        last_q, last_multipliers = self.history[-1]
        is_trusted = q < _TRUSTED_Q_RATIO * last_q and (
            self.problem.scaled_penalty or extrapolated.objective >= y.dot(last_multipliers)
        )
        if len(self.history) == 1 or (is_trusted and extrapolated.violation < np.inf):
            return extrapolated
        return max(self._evaluate_dual(last_multipliers, q), extrapolated, key=lambda point: point.objective)

    def _build_system(
        self, point: DualPoint, q: float, *, fine: bool, damping: float, columns_per_row: int
    ) -> NewtonSystem:
        """Approximate the Hessian (q - 1) X diag(w / z) X' at `point`, with `Gram.approximate_hessian`."""
        if q == 2:
            return self._build_l2_system()
        hessian = self.gram.approximate_hessian(
            (q - 1) * point.compute_weights(),
            damping=damping,
            use_float32=self.use_float32,
            columns_per_row=columns_per_row,
            fine=fine,
            diagonal_shift=point.penalty_shift,
        )
        return NewtonSystem(self.problem, self.gram.add_intercept_penalty(hessian), is_float32=self.use_float32)

    def _run_line_search(self, point: DualPoint, direction: Array, q: float) -> tuple[DualPoint, bool]:
        """Backtrack from `point` along `direction`. Return the new point and whether the step was shortened."""
        for backtrack_count in range(_MAX_BACKTRACKS):
            candidate = self._evaluate_dual(point.multipliers + direction, q)
            tolerance = _LOOSE_OBJECTIVE_TOLERANCE if candidate.violation < point.violation else _OBJECTIVE_TOLERANCE
            if candidate.objective >= point.objective * (1 - tolerance):
                return candidate, backtrack_count > 0
            direction = direction / 2
        raise LinAlgError("the line search found no ascent along the Newton direction")

    def _solve_subproblem(self, q: float, tolerance: float) -> DualPoint | None:
        """Solve at one `q` and record the solution. A failure in float32 is retried in float64."""
        float32_X = self.gram.cached_float32_X if self.use_float32 and tolerance >= COARSE_TOLERANCE else None
        self.X = self.problem.X if float32_X is None else float32_X
        try:
            point = self._run_newton(self._compute_initial_point(q), q, tolerance)
        except LinAlgError:
            if not self.use_float32:
                self.has_failed = True
                return None
            self.use_float32 = False
            return self._solve_subproblem(q, tolerance)
        self.record_solution(q, point.multipliers / np.sqrt(self.problem.y.dot(point.multipliers)))
        return point

    def _run_newton(self, point: DualPoint, q: float, tolerance: float) -> DualPoint:
        """Iterate from `point` until the violation is at most `tolerance`, or raise LinAlgError."""
        fine = False
        system = None
        damping = _INITIAL_DAMPING
        columns_per_row = _COARSE_COLUMNS_PER_ROW if tolerance >= COARSE_TOLERANCE else _COLUMNS_PER_ROW
        for _ in range(_MAX_ITERATIONS):
            if point.violation <= tolerance:
                return point
            damping = min(damping, _INITIAL_DAMPING * point.violation)
            system = system or self._build_system(point, q, fine=fine, damping=damping, columns_per_row=columns_per_row)
            direction = system.compute_direction(point.multipliers, point.residual)
            next_point, was_shortened = self._run_line_search(point, direction, q)
            fine = fine or next_point.violation <= _FINE_HESSIAN_VIOLATION
            if not was_shortened:
                damping /= 2
            if was_shortened or next_point.violation > _HESSIAN_REUSE_RATIO * point.violation:
                system = None
            point = next_point
        raise LinAlgError(f"Newton's method did not converge in {_MAX_ITERATIONS} iterations")


def compute_lagrange_weights(nodes: list[float], x: float) -> list[float]:
    """Return the Lagrange basis polynomials of `nodes`, evaluated at `x`."""
    return [prod([(x - other) / (node - other) for other in nodes if other != node]) for node in nodes]
