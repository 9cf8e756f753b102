"""Preconditioned L-BFGS on the duals of many problems that share X: the fastest method for many fits or many rows.

Each batch item is one row of every array here, so an iteration takes two matrix products with X for the entire batch.
An item starts with the inverse Gram matrix as its preconditioner. It gets the inverse of its own Hessian only if that
costs less than the iterations that it saves. The first iterations run in float32. In a max-margin problem, steps are
restricted to the free multipliers and projected onto y * mu >= 0.

Costs are measured in dual evaluations of one item within a large batch.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from scipy.linalg import LinAlgError

from interpolab.common.arrays import Array, find_top_k
from interpolab.solvers.lp_norm.dual import evaluate_dual
from interpolab.solvers.lp_norm.hessian import Gram, Preconditioner
from interpolab.solvers.lp_norm.matrices import MAX_GEMV_COUNT, DenseOrSparse, reshape_for_matmul
from interpolab.solvers.lp_norm.problem import TOLERANCE, Problem, Solution, certify_batch, compute_dual_exponent

FINAL_TOLERANCE = 0.8 * TOLERANCE  # An item with a larger tolerance is coarse: it only provides a warm start.

_FLOAT32_TOLERANCE = 1e-5  # The smallest violation that float32 resolves reliably.
_FLOAT32_STALL_VIOLATION = 3e-4  # Below this violation, a lack of progress may be due to float32 rounding.
_FLOAT32_MAX_STALLED_ITERATIONS = 4
_FLOAT32_NOISE = 1e-5  # The relative rounding error of the objective.
_FLOAT64_NOISE = 1e-12
_MIN_STEP_SIZE = {"float32": 0.02, "float64": 1e-4}  # An item that needs a smaller step stops.
_RESTART_STEP_SIZE = 0.2  # An item that needs a smaller step discards its L-BFGS history.
_HISTORY_LENGTH = 8
_BASE_ITERATIONS = 40  # The iteration limit is this, plus the next constant times the cost of a Hessian.
_ITERATIONS_PER_HESSIAN_COST = 8

# These constants control when an item gets its own Hessian.
_DAMPING = 0.4  # See `Gram.approximate_hessian`.
_LARGE_ROW_COUNT = 300
_MAX_PRECONDITIONER_ENTRIES = 2**27  # The memory limit for all preconditioners of a batch.
_MIN_PRECONDITIONER_AGE = 3  # An item keeps a preconditioner for at least this many iterations,
_MIN_AGE_PER_COST = 0.25  # and for this fraction of a Hessian's cost, to estimate its convergence rate.
_STABLE_FREE_SET_VIOLATION = 0.01  # Below this violation, the set of free multipliers changes little.
_UNSTABLE_MIN_AGE_PER_COST = 3  # Above it, this replaces _MIN_AGE_PER_COST if the rows are correlated.
_ITERATIONS_WITH_HESSIAN = 8  # The typical number of iterations that remain once an item has its own Hessian.
_UNBATCHED_EVALUATION_COST = 4


def _choose_columns_per_row(n: int) -> int:
    """Return the `columns_per_row` of `Gram.approximate_hessian` for `n` rows."""
    return 2 if n >= _LARGE_ROW_COUNT else 4


def estimate_hessian_cost(X: DenseOrSparse) -> float:
    """Estimate the time to build one preconditioner for `X`, in dual evaluations."""
    n, d = X.shape
    # Both terms count matrix-product flops. The constants were measured, and represent the slower operations.
    if isinstance(X, np.ndarray):
        return (n * n * (min(_choose_columns_per_row(n) * n, d) + 3 * n) + 6e6) / (4 * n * d + 200 * d + 1e6)
    return (3 * n**3 + 2000 * n * n + 1e7) / (150 * X.nnz + 400 * d + 2 * n * n + 1e6)


@dataclass
class BatchItem:
    """One problem at one value of p. `BatchedLBFGS` updates it in place."""

    problem: Problem
    p: float
    multipliers: Array  # The initial point; after a run, the last iterate, normalised so that |X'mu|_q = 1.
    preconditioner: Preconditioner
    tolerance: float = FINAL_TOLERANCE
    violation: float = np.inf
    solution: Solution | None = None  # It is set when the item converges, unless the item is coarse.


@dataclass
class _BatchArrays:
    """A record of arrays whose first axis indexes batch items."""

    def select_items(self, indices: Array) -> Self:
        return type(self)(*(getattr(self, field.name)[indices] for field in fields(self)))

    @classmethod
    def concatenate_parts(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


@dataclass
class _Iterates(_BatchArrays):
    """The fields of `DualPoint` that are kept between iterations."""

    multipliers: Array
    residuals: Array
    intercepts: Array
    objectives: Array
    violations: Array


@dataclass
class _OptimiserState(_BatchArrays):
    """Each item's problem data, step size, progress counters and L-BFGS history."""

    items: Array
    targets: Array
    qs: Array
    tolerances: Array
    step_sizes: Array  # The multiple of the search direction that is tried next.
    initial_scales: Array  # The factor of the preconditioner in the initial inverse Hessian (gamma in L-BFGS).
    preconditioner_ages: Array  # Iterations since the preconditioner was last updated.
    violations_at_update: Array
    best_violations: Array
    stalled_iterations: Array  # Iterations since the violation last improved.
    steps: Array  # The latest changes of the multipliers, oldest first (s in L-BFGS).
    gradient_changes: Array  # The decrease of the residual in each of those steps (y in L-BFGS).
    inverse_curvatures: Array  # 1 / <s, y>, or 0 for a pair that is skipped (rho in L-BFGS).


class BatchedLBFGS:
    """Maximises the duals of unpenalised `items` that share the matrix of `gram`.

    Set `float64_only` if the initial points are already more accurate than float32.
    """

    def __init__(self, gram: Gram, items: list[BatchItem], *, float64_only: bool) -> None:
        self.gram = gram
        self.problem = gram.problem
        X = gram.problem.X
        item_count, n = len(items), X.shape[0]
        self.low_rank = gram.low_rank_preconditioner if gram.problem.max_margin else None
        self.hessian_cost = estimate_hessian_cost(X)
        float32_X = None if float64_only else gram.float32_X
        self.use_float32 = float32_X is not None
        self._set_matrix(X if float32_X is None else float32_X, item_count)
        targets = np.array([item.problem.y for item in items])
        qs = np.array([compute_dual_exponent(item.p) for item in items])
        self.iterates = self._evaluate_duals(np.array([item.multipliers for item in items]), targets, qs)
        initial_scales = [
            item.preconditioner.curvature_scale / self._estimate_curvature_scale(index, qs[index])
            for index, item in enumerate(items)
        ]
        self.state = _OptimiserState(
            items=np.array(items),
            targets=targets,
            qs=qs,
            tolerances=np.array([item.tolerance for item in items]),
            step_sizes=np.ones(item_count),
            initial_scales=np.array(initial_scales),
            preconditioner_ages=np.zeros(item_count),
            violations_at_update=self.iterates.violations.copy(),
            best_violations=self.iterates.violations.copy(),
            stalled_iterations=np.zeros(item_count),
            steps=np.zeros((item_count, _HISTORY_LENGTH, n)),
            gradient_changes=np.zeros((item_count, _HISTORY_LENGTH, n)),
            inverse_curvatures=np.zeros((item_count, _HISTORY_LENGTH)),
        )
        self.step_accepted = np.ones(item_count, bool)  # Whether each item's iterate is the one in `last_evaluation`.
        self.converged: list[tuple[BatchItem, float]] = []  # Pairs (item, intercept).
        self.converged_coefs = np.empty((item_count, X.shape[1]))  # Row k belongs to converged[k].

    def solve_batch(self, max_unconverged: int) -> None:
        """Iterate until at most `max_unconverged` items are still running, and certify those that converged."""
        if self.use_float32:
            parts = self._run_iterations(max_unconverged)
            self.state = _OptimiserState.concatenate_parts([state for state, _ in parts])
            self.iterates = _Iterates.concatenate_parts([iterates for _, iterates in parts])
            # All items continue in float64, except the coarse ones that have reached their tolerance.
            self._select_items(self.iterates.violations > np.where(self._is_coarse, self.state.tolerances, -1))
            self.state.step_sizes[:] = 1
            self.step_accepted = np.zeros(len(self.state.items), bool)
            self.use_float32 = False
            del self.workspace, self.last_evaluation  # Free the float32 workspace before allocating the next.
            self._set_matrix(self.problem.X, len(self.step_accepted))
        self._run_iterations(max_unconverged)
        if self.converged:
            items, intercepts = zip(*self.converged, strict=True)
            problems = [item.problem for item in items]
            multipliers = np.array([item.multipliers for item in items])
            coefs = self.converged_coefs[: len(items)]
            solutions = certify_batch(problems, [item.p for item in items], coefs, intercepts, multipliers)
            for item, solution in zip(items, solutions, strict=True):
                item.solution = solution

    def _set_matrix(self, X: DenseOrSparse, item_count: int) -> None:
        self.X = X
        self.workspace = np.empty((2, item_count, X.shape[1]), X.dtype)

    def _evaluate_duals(self, multipliers: Array, targets: Array, qs: Array) -> _Iterates:
        self.last_evaluation = point = evaluate_dual(
            self.problem, self.X, multipliers, targets, qs[:, None], self.workspace[:, : len(qs)]
        )
        violations = np.maximum(point.violation[:, 0], 0)
        return _Iterates(point.multipliers, point.residual, point.intercept[:, 0], point.objective[:, 0], violations)

    def _estimate_curvature_scale(self, index: int, q: float) -> float:
        """Estimate the ratio of the Hessian of item `index` to the Gram matrix."""
        if q >= 2:
            return (q - 1) * self.last_evaluation.compute_weights(index).mean()
        # The weights w / z are unbounded at q < 2, so a ratio of norms replaces their mean.
        return (np.linalg.norm(self.last_evaluation.compute_coef(index)) / self.iterates.objectives[index]) ** 2

    @property
    def _is_coarse(self) -> Array:
        return self.state.tolerances > FINAL_TOLERANCE

    def _run_iterations(self, max_unconverged: int) -> list[tuple[_OptimiserState, _Iterates]]:
        """Iterate at the current precision, and return all items in the groups in which they stopped."""
        stopped = []
        for _ in range(int(_BASE_ITERATIONS + _ITERATIONS_PER_HESSIAN_COST * self.hessian_cost)):
            state, iterates = self.state, self.iterates
            tolerances = np.maximum(state.tolerances, _FLOAT32_TOLERANCE) if self.use_float32 else state.tolerances
            has_converged = self.step_accepted & (iterates.violations <= tolerances)
            has_stalled = (state.step_sizes < _MIN_STEP_SIZE[self.X.dtype.name]) | ~np.isfinite(iterates.violations)
            if self.use_float32:
                is_near_noise = iterates.violations < _FLOAT32_STALL_VIOLATION
                has_stalled |= (state.stalled_iterations >= _FLOAT32_MAX_STALLED_ITERATIONS) & is_near_noise
            is_running = ~(has_converged | has_stalled)
            if not self.use_float32:
                for index in (has_converged & ~self._is_coarse).nonzero()[0].tolist():
                    self.converged_coefs[len(self.converged)] = self.last_evaluation.compute_coef(index)
                    self.converged.append((state.items[index], iterates.intercepts[index]))
            # After the switch to float64, each item needs one evaluation before it can count as converged.
            can_stop = self.use_float32 or self.step_accepted.any() or not is_running.any()
            if can_stop and np.count_nonzero(is_running) <= max_unconverged:
                break
            self._update_preconditioners(is_running)
            if not is_running.all():
                stopped.append((state.select_items(~is_running), iterates.select_items(~is_running)))
                self._select_items(is_running)
            self._try_step()
        stopped.append((self.state, self.iterates))
        for state, iterates in stopped:
            for item, multipliers, objective, violation in zip(
                state.items, iterates.multipliers, iterates.objectives, iterates.violations, strict=True
            ):
                item.multipliers = multipliers / objective
                item.violation = violation
        return stopped

    def _select_items(self, mask: Array) -> None:
        self.state = self.state.select_items(mask)
        self.iterates = self.iterates.select_items(mask)

    def _find_free_multipliers(self) -> Array:
        """Return the mask of multipliers that are unconstrained, non-zero, or zero with a violated constraint."""
        if not self.problem.max_margin:
            return np.ones(self.iterates.multipliers.shape, bool)
        return (self.iterates.multipliers != 0) | (self.state.targets * self.iterates.residuals > 0)

    def _project_directions(self, vectors: Array, is_free: Array) -> Array:
        """Project `vectors` onto the directions that change only free multipliers and preserve sum(mu) = 0."""
        if self.problem.max_margin:
            vectors = vectors * is_free
        if self.problem.fit_intercept:
            vectors = vectors - is_free * (vectors.sum(axis=1) / is_free.sum(axis=1))[:, None]
        return vectors

    def _precondition_vectors(self, vectors: Array, is_free: Array) -> Array:
        """Precondition `vectors` of shape (items, any, n), with deflation for items that use the Gram matrix."""
        uses_gram = np.array([item.preconditioner is self.gram.default_preconditioner for item in self.state.items])
        if self.low_rank is None or not uses_gram.any():
            return self._apply_inverses(vectors)
        return self.low_rank.precondition_vectors(vectors, is_free, self._apply_inverses, uses_gram)

    def _apply_inverses(self, vectors: Array) -> Array:
        """Multiply each item's `vectors` by its inverse Hessian, with one product per distinct preconditioner."""
        items = self.state.items
        indices_by_preconditioner: dict[Preconditioner, list[int]] = {}
        for index, item in enumerate(items):
            indices_by_preconditioner.setdefault(item.preconditioner, []).append(index)
        scales = np.abs(vectors).max(axis=2, keepdims=True) + np.finfo(float).tiny
        scaled = (vectors / scales).astype(items[0].preconditioner.inverse.dtype)
        n = vectors.shape[2]
        for preconditioner, indices in indices_by_preconditioner.items():
            rows = reshape_for_matmul(scaled[indices].reshape(-1, n))
            scaled[indices] = (rows @ preconditioner.inverse).reshape(len(indices), -1, n)
        return scaled * (scales / self.gram.mean_diagonal)

    def _compute_directions(self, is_free: Array) -> Array:
        """Run the L-BFGS two-loop recursion on the multipliers in the mask `is_free`."""
        state = self.state
        s, y, rho = state.steps, state.gradient_changes, state.inverse_curvatures
        history_indices = np.flatnonzero(rho.any(axis=0)).tolist()
        gradient = self._project_directions(self.iterates.residuals, is_free).copy()
        alpha = {}
        for k in reversed(history_indices):
            alpha[k] = np.vecdot(s[:, k], gradient) * rho[:, k]
            gradient -= alpha[k][:, None] * y[:, k]
        gradient = self._project_directions(gradient, is_free)
        if history_indices:
            preconditioned = self._precondition_vectors(np.stack([gradient, y[:, -1]], axis=1), is_free)
            direction = preconditioned[:, 0]
            gamma = 1 / (rho[:, -1] * np.vecdot(y[:, -1], preconditioned[:, 1]))
            state.initial_scales = np.where(rho[:, -1] > 0, gamma, state.initial_scales)
        else:
            direction = self._precondition_vectors(gradient[:, None], is_free)[:, 0]
        direction = self._project_directions(direction * state.initial_scales[:, None], is_free)
        for k in history_indices:
            direction += (alpha[k] - np.vecdot(y[:, k], direction) * rho[:, k])[:, None] * s[:, k]
        return self._project_directions(direction, is_free)

    def _try_step(self) -> None:
        """Try one step per item. An item whose objective does not improve keeps its iterate and halves its step."""
        state, iterates = self.state, self.iterates
        is_free = self._find_free_multipliers()
        multipliers = iterates.multipliers + state.step_sizes[:, None] * self._compute_directions(is_free)
        if self.low_rank is not None:
            multipliers = self.low_rank.adjust_for_projection(multipliers, state.targets, is_free)
        candidates = self._evaluate_duals(multipliers, state.targets, state.qs)
        step = candidates.multipliers - iterates.multipliers
        self._update_history(step, self._project_directions(iterates.residuals - candidates.residuals, is_free))
        # If the change of the objective is within rounding error, the gradients at both ends of the step decide.
        is_noisy = self.use_float32 or iterates.violations > _FLOAT32_TOLERANCE / 100
        noise = np.where(is_noisy, _FLOAT32_NOISE, _FLOAT64_NOISE)
        improvement = candidates.objectives / iterates.objectives - 1
        is_ascent = np.vecdot(step, iterates.residuals + candidates.residuals) > 0
        is_ascent |= candidates.violations < iterates.violations
        self.step_accepted = accepted = (improvement > noise) | ((improvement > -noise) & is_ascent)
        for field in fields(iterates):
            getattr(iterates, field.name)[accepted] = getattr(candidates, field.name)[accepted]
        state.step_sizes = np.where(accepted, 1.0, state.step_sizes / 2)
        state.inverse_curvatures[state.step_sizes < _RESTART_STEP_SIZE] = 0
        state.preconditioner_ages += 1
        has_improved = iterates.violations < state.best_violations
        state.stalled_iterations = np.where(has_improved, 0, state.stalled_iterations + 1)
        state.best_violations = np.minimum(state.best_violations, iterates.violations)

    def _update_history(self, step: Array, gradient_change: Array) -> None:
        """Append the pair (`step`, `gradient_change`) to each history, as zeros if its curvature is not positive."""
        state = self.state
        curvature = np.vecdot(step, gradient_change)
        is_usable = curvature > 0

        def append_entry(history: Array, entry: Array) -> Array:
            entry[~is_usable] = 0
            return np.concatenate([history[:, 1:], entry[:, None]], axis=1)

        state.steps = append_entry(state.steps, step)
        state.gradient_changes = append_entry(state.gradient_changes, gradient_change)
        state.inverse_curvatures = append_entry(state.inverse_curvatures, 1 / curvature)

    def _update_preconditioners(self, is_running: Array) -> None:
        """Build a Hessian for each running item whose predicted remaining iterations cost more than the Hessian."""
        state, violations = self.state, self.iterates.violations
        n = len(self.problem.y)
        # The items with the largest q finish last, when few others share the cost of the products with X.
        finishes_last = np.zeros(len(violations), bool)
        finishes_last[find_top_k(state.qs * is_running, MAX_GEMV_COUNT)] = True
        cost = np.where(finishes_last, self.hessian_cost / _UNBATCHED_EVALUATION_COST, self.hessian_cost)
        ages = state.preconditioner_ages
        convergence_rate = np.maximum(np.log(state.violations_at_update / violations) / ages, 0)
        is_slow = np.log(violations / state.tolerances) > convergence_rate * (cost + _ITERATIONS_WITH_HESSIAN)
        min_age = np.maximum(_MIN_AGE_PER_COST * cost, _MIN_PRECONDITIONER_AGE)
        needs_update = is_running & is_slow & (state.qs >= 2) & (ages >= min_age)
        if self.low_rank is not None:  # With correlated rows, the inverse on one free set is a poor fit for another.
            needs_update &= (violations < _STABLE_FREE_SET_VIOLATION) | (ages >= _UNSTABLE_MIN_AGE_PER_COST * cost)
        for index in np.flatnonzero(needs_update & self.step_accepted).tolist():
            item, q = state.items[index], state.qs[index]
            preconditioner_count = len({other.preconditioner for other in state.items[is_running]})
            if (preconditioner_count + 1) * n * n > _MAX_PRECONDITIONER_ENTRIES:
                continue
            state.preconditioner_ages[index] = 0
            state.violations_at_update[index] = violations[index]
            weights = (q - 1) * self.last_evaluation.compute_weights(index)
            hessian = self.gram.approximate_hessian(
                weights,
                damping=_DAMPING * min(violations[index], 1),
                use_float32=self.gram.allows_float32,
                columns_per_row=_choose_columns_per_row(n),
            )
            try:
                inverse = self.gram.invert_hessian(hessian, self._find_free_multipliers()[index])
            except LinAlgError:
                continue
            item.preconditioner = Preconditioner(inverse, curvature_scale=weights.mean())
            state.initial_scales[index] = 1
            state.inverse_curvatures[index] = 0
