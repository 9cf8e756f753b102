"""The Gram matrix, approximate Hessians X diag(weights) X' of the dual, and Newton directions.

Hessians determine only search directions, never the accuracy of a solution. On well-conditioned data they are
therefore accumulated in float32.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import LinAlgError
from scipy.linalg.lapack import dpotrf, dtrtri, spotrf, strtri

from interpolab.common.arrays import Array, vector_max
from interpolab.solvers.lp_norm.low_rank_preconditioner import LowRankPreconditioner
from interpolab.solvers.lp_norm.matrices import center_gram, compute_weighted_gram
from interpolab.solvers.lp_norm.problem import Problem
from interpolab.solvers.positive_definite import (
    compute_cholesky,
    estimate_min_eigenvalue,
    solve_cholesky,
    solve_nonnegative_qp,
)

_FLOAT32_MIN_ROWS = 200  # With fewer rows, converting X to float32 costs more than it saves,
_FLOAT32_ENTRY_RANGE = (50_000, 2**21)  # unless X.size is in this range and some p differs from 2.
_FLOAT32_MAX_COPY_ENTRIES = 2**26  # A larger X is not copied to float32.
_FLOAT32_MIN_EIGENVALUE = 1e-4  # The smallest eigenvalue or pivot that float32 resolves, relative to the diagonal.
_FLOAT32_MIN_WEIGHT = 1e-9  # A column with a smaller weight would be lost in a float32 sum.
_FLOAT32_MAX_SCALE = 1e20  # float32 needs a mean squared row norm between the reciprocal of this and this.
_FULL_RANK_EIGENVALUE = 1e-10  # Rows are independent if the smallest eigenvalue exceeds this, relative to the diagonal.
_FINE_THRESHOLD_FACTOR = 1e-3  # A fine approximation lowers the threshold on the column weights by this factor.
_SINGULAR_SHIFT = 1e-2  # The relative diagonal shift of a preconditioner for dependent rows.
_MIN_CENTERED_TRACE = 0.01  # If centring XX' leaves a smaller fraction of its trace, X is centred before the product.
_MAX_MARGIN_PENALTY_WEIGHT = 1e3  # The weight of the penalty on sum(mu) in max-margin problems. Others use 1.
_JITTER = 1e-13  # A relative diagonal shift. The Hessian at a sparse, noiseless solution has very low rank.


@dataclass(frozen=True, eq=False)
class Preconditioner:
    """The inverse of an approximate Hessian, which is about `curvature_scale` times the Gram matrix."""

    inverse: Array  # See `Gram.invert_hessian`.
    curvature_scale: float


class Gram:
    """The Gram matrix XX' of a problem and its Cholesky factor, shared by all targets and all values of p.

    With an intercept, the columns of X are centred. At p = 2, one solve with the factor gives the solution. If other
    values of p are fitted, `preconditioner_only` permits float32 at more sizes.
    """

    def __init__(self, problem: Problem, preconditioner_only: bool = False) -> None:
        self.problem = problem
        self.factor: Array | None = None
        n, d = problem.X.shape
        min_eigenvalue = 0.0
        if n <= d + problem.fit_intercept or problem.scaled_penalty:
            min_entries, max_entries = _FLOAT32_ENTRY_RANGE
            float32_is_faster = n >= _FLOAT32_MIN_ROWS or (preconditioner_only and min_entries < n * d <= max_entries)
            if float32_is_faster and isinstance(problem.X, np.ndarray):
                min_eigenvalue = self._factorise_gram(use_float32=True)
            if not min_eigenvalue > _FLOAT32_MIN_EIGENVALUE:
                min_eigenvalue = self._factorise_gram(use_float32=False)
        self.has_independent_rows = min_eigenvalue > _FULL_RANK_EIGENVALUE  # If so, any targets can be interpolated.
        self.allows_float32 = min_eigenvalue > _FLOAT32_MIN_EIGENVALUE

    def _factorise_gram(self, use_float32: bool) -> float:
        """Set `matrix`, `hessian` and `factor`, and return the estimated smallest eigenvalue at unit diagonal."""
        self._computed_in_float32 = use_float32
        with np.errstate(all="ignore"):
            self.matrix = self._compute_matrix(use_float32)
            self.hessian = self.add_intercept_penalty(self.matrix)
            try:
                self.factor = compute_cholesky(self.hessian)
            except LinAlgError:
                self.factor = None
                return 0.0
            return estimate_min_eigenvalue(self.factor, self.hessian.diagonal())

    def _compute_matrix(self, use_float32: bool) -> Array:
        X, center = self.problem.X, self.problem.fit_intercept
        d = X.shape[1]
        if use_float32 and self._float32_copy is not None:
            return (self._float32_copy @ self._float32_copy.T).astype(np.float64)
        if not use_float32 and isinstance(X, np.ndarray):
            matrix = X @ X.T
            if not center:
                return matrix
            uncentered_trace = matrix.trace()
            center_gram(matrix)
            if matrix.trace() > _MIN_CENTERED_TRACE * uncentered_trace:
                return matrix
        return compute_weighted_gram(X, np.arange(d), np.ones(d), center=center, use_float32=use_float32)

    @cached_property
    def _float32_copy(self) -> Array | None:
        """X in float32. With an intercept it is centred first, since large means would use up the precision."""
        X = self.problem.X
        if not isinstance(X, np.ndarray) or X.size > _FLOAT32_MAX_COPY_ENTRIES:
            return None
        if not self.problem.fit_intercept:
            return X.astype(np.float32)
        return np.subtract(X, X.mean(axis=0), out=np.empty(X.shape, np.float32), casting="same_kind")

    @property
    def float32_X(self) -> Array | None:
        """X in float32, or None if its conditioning, scale, size or storage rules that out."""
        is_in_range = 1 / _FLOAT32_MAX_SCALE < self.mean_diagonal < _FLOAT32_MAX_SCALE
        return self._float32_copy if self.allows_float32 and is_in_range else None

    @property
    def cached_float32_X(self) -> Array | None:
        """`float32_X` if the Gram matrix was computed from it, so that it needs no new copy; otherwise None."""
        return self.float32_X if self._computed_in_float32 else None

    @cached_property
    def low_rank_preconditioner(self) -> LowRankPreconditioner | None:
        """The model of the Gram matrix's outlying eigenvalues, or None if it has none."""
        return LowRankPreconditioner.from_gram(self.matrix, self.problem.fit_intercept)

    @cached_property
    def mean_diagonal(self) -> float:
        """The mean squared norm of the rows of X."""
        return self.matrix.trace() / len(self.matrix)

    @cached_property
    def default_preconditioner(self) -> Preconditioner:
        """The inverse of the Gram matrix."""
        all_rows = np.ones(len(self.matrix), bool)
        return Preconditioner(self.invert_hessian(self.matrix, is_free=all_rows), curvature_scale=1.0)

    def add_intercept_penalty(self, hessian: Array) -> Array:
        """Add a quadratic penalty on sum(mu) to `hessian`, in place of the intercept's constraint sum(mu) = 0.

        `Problem.make_dual_feasible` removes the remaining violation.
        """
        if not self.problem.fit_intercept:
            return hessian
        penalty_weight = _MAX_MARGIN_PENALTY_WEIGHT if self.problem.max_margin else 1
        return hessian + penalty_weight * hessian.trace() / len(hessian) ** 2

    def approximate_hessian(
        self,
        weights: Array,
        *,
        damping: float,
        use_float32: bool,
        columns_per_row: int,
        fine: bool = False,
        diagonal_shift: float = 0.0,
    ) -> Array:
        """Approximate X diag(weights) X' + diagonal_shift * I.

        The `columns_per_row` * n columns with the largest `weights` enter exactly (more if `fine` is true), and the
        others enter with their mean weight. `damping` times the overall mean weight is added to every column.
        """
        averaged_count = len(weights) - columns_per_row * len(self.matrix)
        threshold = np.partition(weights, averaged_count)[averaged_count] if averaged_count > 0 else 0.0
        if fine:
            threshold *= _FINE_THRESHOLD_FACTOR
        is_averaged = weights < (max(threshold, _FLOAT32_MIN_WEIGHT) if use_float32 else threshold)
        (exact_columns,) = (~is_averaged).nonzero()
        base_weight = weights.dot(is_averaged) / max(len(weights) - len(exact_columns), 1)
        excess_weights = np.maximum(weights[exact_columns] - base_weight, 0)
        float32_X = self.cached_float32_X if use_float32 else None
        X, center = (self.problem.X, self.problem.fit_intercept) if float32_X is None else (float32_X, False)
        hessian = compute_weighted_gram(X, exact_columns, excess_weights, center=center, use_float32=use_float32)
        hessian += (base_weight + damping * weights.sum() / len(weights)) * self.matrix
        diagonal = hessian.ravel()[:: len(hessian) + 1]
        diagonal *= 1 + _JITTER
        if diagonal_shift:
            diagonal += diagonal_shift
        return hessian

    def invert_hessian(self, hessian: Array, is_free: Array) -> Array:
        """Invert `hessian` / `mean_diagonal` on the rows in the mask `is_free`, and only its diagonal on the others."""
        dtype = np.float32 if self.allows_float32 or not self.has_independent_rows else np.float64
        block = hessian if is_free.all() else hessian.compress(is_free, axis=0).compress(is_free, axis=1)
        block = np.multiply(block, 1 / self.mean_diagonal, out=np.empty(block.shape, dtype), casting="same_kind")
        if self.problem.fit_intercept:
            block += block.trace() / len(block) ** 2
        if not self.has_independent_rows:
            block.ravel()[:: len(block) + 1] *= 1 + _SINGULAR_SHIFT
        potrf, trtri = (spotrf, strtri) if dtype is np.float32 else (dpotrf, dtrtri)
        factor, info = potrf(block.T, lower=True, overwrite_a=True)
        if info:
            raise LinAlgError("the Hessian is not positive definite")
        inverse_factor = trtri(factor, lower=True, overwrite_c=True)[0]
        inverse_block = inverse_factor.T @ inverse_factor
        if is_free.all():
            return inverse_block
        inverse = np.diag((self.mean_diagonal / hessian.diagonal()).astype(dtype))
        inverse[np.outer(is_free, is_free)] = inverse_block.ravel()
        return inverse


class NewtonSystem:
    """Computes Newton directions from one Hessian, and refactorises it only when the set of free multipliers changes.

    `factor` is the Cholesky factor of the full `hessian`, if known. With `is_float32`, a pivot that float32 cannot
    resolve raises LinAlgError.
    """

    def __init__(
        self, problem: Problem, hessian: Array, *, is_float32: bool = False, factor: Array | None = None
    ) -> None:
        self.problem = problem
        self.hessian = hessian
        self.is_float32 = is_float32
        self.factored_rows = np.arange(0 if factor is None else len(factor))
        self.factor = np.zeros(0) if factor is None else factor  # The factor of the block of `factored_rows`.

    def _factorise_block(self, rows: Array) -> None:
        if rows.tobytes() == self.factored_rows.tobytes():
            return
        block = self.hessian if len(rows) == len(self.hessian) else self.hessian.take(rows, 0).take(rows, 1)
        factor = compute_cholesky(block)
        if self.is_float32 and vector_max(_FLOAT32_MIN_EIGENVALUE * block.diagonal() - factor.diagonal() ** 2) > 0:
            raise LinAlgError("a pivot is below the precision of float32")
        self.factored_rows = rows
        self.factor = factor

    def compute_direction(self, multipliers: Array, residual: Array) -> Array:
        """Return the Newton direction at `multipliers`, where the gradient is `residual`.

        For a max-margin problem, the direction maximises the quadratic model subject to y * mu >= 0.
        """
        y = self.problem.y
        if not self.problem.max_margin:
            self._factorise_block(np.arange(len(y)))
            return solve_cholesky(self.factor, residual)

        def solve_block(rows: Array, rhs: Array) -> Array:
            self._factorise_block(rows)
            return y[rows] * solve_cholesky(self.factor, y[rows] * rhs)

        is_free = (multipliers != 0) | (y * residual > 0)
        rhs = y * (residual + self.hessian.dot(multipliers))
        return y * solve_nonnegative_qp(solve_block, lambda x: y * self.hessian.dot(y * x), rhs, is_free) - multipliers
