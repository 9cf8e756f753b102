"""Rank reduction: replaces Xw + b = y by a system with independent rows and the same least-squares solutions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, qr, svd
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpstrf

from interpolab.common.arrays import Array, to_dense, vector_max
from interpolab.common.validation import check_memory
from interpolab.solvers.lp_norm.matrices import (
    DenseOrSparse,
    compute_column_scales,
    compute_weighted_gram,
    scale_columns,
)
from interpolab.solvers.lp_norm.problem import EPSILON, Problem
from interpolab.solvers.positive_definite import compute_cholesky, estimate_min_eigenvalue

_MIN_NORMAL_EIGENVALUE = 1e-9  # The normal equations are used if X'X at unit diagonal has no smaller eigenvalue.
_PIVOT_TOLERANCE = 1e-12  # A smaller pivot of a Gram matrix at unit diagonal is treated as zero.
_MAX_DENSIFIED_ENTRIES = 2**22  # A sparse X up to this size is converted to a dense array for its SVD.
_SVD_COPY_COUNT = 5  # The SVD holds up to this many dense arrays of the size of X.


@dataclass(frozen=True)
class Reduction:
    """The reduced system X w = reduce_targets(y), whose solutions are the original least-squares solutions.

    A penalised problem also keeps its loss, because its new rows are the old ones in an orthonormal basis.
    """

    X: DenseOrSparse
    reduce_targets: Callable[[Array], Array]
    expand_multipliers: Callable[[Array], Array]  # Maps multipliers of the reduced rows to those of the original rows.
    project_targets: Callable[[Array], Array]  # Maps y to its least-squares fitted values.
    rank: int  # The rank of the original X, including the intercept's column.
    condition_number: float = np.nan  # It is known only after an SVD.
    truncation_error: float = 0.0  # See `TruncatedSVD`.
    fit_intercept: bool = False  # Whether the reduced system still has an intercept.


def _center_if_intercept(values: Array, problem: Problem) -> Array:
    return values - values.mean(axis=0) if problem.fit_intercept else values


def reduce_by_normal_equations(problem: Problem) -> Reduction | None:
    """Reduce a tall, dense `problem` with the Cholesky factor of X'X. Return None unless X'X is well conditioned."""
    if not isinstance(problem.X, np.ndarray):
        return None
    columns = _center_if_intercept(problem.X, problem)
    normal_matrix = columns.T @ columns
    try:
        factor = compute_cholesky(normal_matrix)
    except LinAlgError:
        return None
    if not estimate_min_eigenvalue(factor, normal_matrix.diagonal()) > _MIN_NORMAL_EIGENVALUE:
        return None
    return _build_cholesky_qr_reduction(problem, columns, factor, np.tril(factor).T)


def _build_cholesky_qr_reduction(
    problem: Problem, columns: DenseOrSparse, factor: Array, reduced_X: Array
) -> Reduction:
    """Return the reduction to `reduced_X` = Q'X, where Q = columns @ inv(factor') has orthonormal columns.

    `factor` is the Cholesky factor of the Gram matrix of the independent `columns`. If there is an intercept, dense
    `columns` are already centred, and sparse ones are centred implicitly.
    """
    is_sparse = not isinstance(columns, np.ndarray)

    def apply_q_transpose(y: Array) -> Array:
        return dtrsv(factor, columns.T.dot(y), lower=True)

    def apply_q(coordinates: Array) -> Array:
        combination = columns.dot(dtrsv(factor, coordinates, lower=True, trans=True))
        return _center_if_intercept(combination, problem) if is_sparse else combination

    def reduce_targets(y: Array) -> Array:
        y = _center_if_intercept(y, problem)
        coordinates = apply_q_transpose(y)
        return coordinates + apply_q_transpose(y - apply_q(coordinates))  # One step of iterative refinement.

    def project_targets(y: Array) -> Array:
        return apply_q(reduce_targets(y)) + (y.mean() if problem.fit_intercept else 0)

    return Reduction(reduced_X, reduce_targets, apply_q, project_targets, len(reduced_X) + problem.fit_intercept)


def reduce_to_full_rank(problem: Problem) -> Reduction:
    """Reduce a `problem` of any rank, with an SVD or, for large sparse X, a pivoted Cholesky factorisation.

    The columns are first scaled to equal magnitude, so that the numerical rank does not depend on their units.
    """
    n, d = problem.X.shape
    column_scales = compute_column_scales(problem.X)
    column_scales[column_scales == 0] = 1
    scaled_X = scale_columns(problem.X, 1 / column_scales)
    if isinstance(scaled_X, np.ndarray) or n * d <= _MAX_DENSIFIED_ENTRIES:
        return _reduce_by_svd(problem, to_dense(scaled_X), column_scales)
    if n > d:
        reduction = _reduce_by_column_selection(problem, scaled_X, column_scales)
    else:
        reduction = _reduce_by_row_selection(problem, scaled_X)
    # A Gram matrix squares the condition number, so it can mistake nearly dependent for dependent. The projection
    # then changes a random vector in the range of X, and only the SVD can determine the rank.
    probe = scaled_X @ np.random.default_rng(0).standard_normal(size=(d,))
    projection_error = np.linalg.norm(probe - reduction.project_targets(probe)) / (np.linalg.norm(probe) or 1)
    if projection_error <= _PIVOT_TOLERANCE:
        return reduction
    check_memory(
        8 * _SVD_COPY_COUNT * n * d, f"the dense SVD that this nearly singular, sparse {n:,} x {d:,} X requires"
    )
    return _reduce_by_svd(problem, to_dense(scaled_X), column_scales)


class TruncatedSVD(NamedTuple):
    """A singular value decomposition without the singular values that are below rounding error."""

    left_vectors: Array
    singular_values: Array
    right_vectors: Array  # One vector per row.
    condition_number: float  # It is computed before truncation.
    truncation_error: float  # The largest singular value that was removed.


def compute_truncated_svd(problem: Problem, scaled_X: Array) -> TruncatedSVD:
    """Decompose `scaled_X`, whose columns have unit magnitude, after centring it if `problem` has an intercept."""
    n, d = scaled_X.shape
    centered = _center_if_intercept(scaled_X, problem)
    try:
        left, values, right = svd(centered, full_matrices=False, check_finite=False)
    except LinAlgError:
        left, values, right = svd(centered, full_matrices=False, check_finite=False, lapack_driver="gesvd")
    # Centring does not reduce the rounding error of the entries, so the threshold uses the norm before centring.
    mean_norm = np.sqrt(n) * np.linalg.norm(scaled_X.mean(axis=0)) if problem.fit_intercept else 0
    matrix_norm = np.hypot(values[0], mean_norm)
    max_rank = min(n - problem.fit_intercept, d)
    rank = min(int(np.count_nonzero(values > EPSILON * max(n, d) * matrix_norm)), max_rank)
    condition_number = matrix_norm / values[max_rank - 1] if values[max_rank - 1] > 0 else np.inf
    left = left[:, :rank]
    if problem.fit_intercept:  # Rounding leaves a constant component in the vectors of the smallest singular values.
        basis, triangle = np.linalg.qr(np.column_stack([np.ones(n), left]))
        left = (basis * np.sign(triangle.diagonal()))[:, 1:]
    return TruncatedSVD(left, values[:rank], right[:rank], float(condition_number), float(values[rank:].max(initial=0)))


def _reduce_by_svd(problem: Problem, scaled_X: Array, column_scales: Array) -> Reduction:
    """Reduce `problem` to the right singular vectors of `scaled_X` = X / `column_scales`."""
    left, values, right, condition_number, truncation_error = compute_truncated_svd(problem, scaled_X)
    divisors = np.ones(len(values)) if problem.scaled_penalty else values
    reduced_X = (values / divisors)[:, None] * right * column_scales
    rotation: Array = np.eye(len(reduced_X))
    if len(reduced_X):
        # A very large column would make all rows nearly parallel. A pivoted QR confines it to a few rows.
        rotation, triangle, pivots = qr(reduced_X, mode="economic", pivoting=True, check_finite=False)
        reduced_X[:, pivots] = triangle

    def project_targets(y: Array) -> Array:
        if len(values) + problem.fit_intercept == len(y):
            return y
        centered = _center_if_intercept(y, problem)
        return left.dot(centered.dot(left)) + (y - centered)

    return Reduction(
        X=reduced_X,
        reduce_targets=lambda y: (_center_if_intercept(y, problem).dot(left) / divisors).dot(rotation),
        expand_multipliers=lambda multipliers: left.dot(rotation.dot(multipliers) / divisors),
        project_targets=project_targets,
        rank=len(values) + problem.fit_intercept,
        condition_number=condition_number,
        truncation_error=truncation_error,
    )


def _compute_pivoted_cholesky(gram: Array, diagonal: Array) -> tuple[Array, Array]:
    """Return the pivot indices and an L with `gram` = LL' whose rows at those indices are lower triangular.

    The rank is determined after scaling by `diagonal`. `gram` is overwritten.
    """
    norms = np.sqrt(np.where(diagonal > 0, diagonal, 1))
    gram /= norms
    gram /= norms[:, None]
    factor, pivots, rank, _ = dpstrf(gram.T, tol=_PIVOT_TOLERANCE, lower=True, overwrite_a=True)
    pivots = pivots - 1  # LAPACK counts from 1.
    return pivots[:rank], np.tril(factor[:, :rank])[np.argsort(pivots)] * norms[:, None]


def _reduce_by_column_selection(problem: Problem, scaled_X: DenseOrSparse, column_scales: Array) -> Reduction:
    """Reduce a tall, sparse `problem` through a maximal set of independent columns of `scaled_X`."""
    gram = to_dense(scaled_X.T @ scaled_X)
    diagonal = gram.diagonal().copy()
    if problem.fit_intercept:
        means = scaled_X.mean(axis=0)
        gram -= len(problem.y) * np.outer(means, means)
    columns, factor = _compute_pivoted_cholesky(gram, diagonal)
    return _build_cholesky_qr_reduction(
        problem, scaled_X[:, columns], np.asfortranarray(factor[columns]), factor.T * column_scales
    )


def _reduce_by_row_selection(problem: Problem, scaled_X: DenseOrSparse) -> Reduction:
    """Reduce a wide, sparse `problem` to a maximal set of independent rows of `scaled_X`."""
    n, d = scaled_X.shape
    gram = compute_weighted_gram(scaled_X, np.arange(d), np.ones(d), center=False)
    gram += problem.fit_intercept
    rows, factor = _compute_pivoted_cholesky(gram, gram.diagonal().copy())
    rows.sort()
    basis = qr(factor, mode="economic", overwrite_a=True, check_finite=False)[0]

    def project_targets(y: Array) -> Array:
        return basis.dot(y.dot(basis))

    if problem.scaled_penalty:  # Dropping rows would change the loss, so only the targets are projected.
        reduced_X, rows_to_keep = problem.X, np.arange(n)
    else:
        reduced_X, rows_to_keep = problem.X[rows], rows

    def expand_multipliers(multipliers: Array) -> Array:
        expanded = np.zeros(n)
        expanded[rows_to_keep] = multipliers
        return expanded

    return Reduction(
        X=reduced_X,
        reduce_targets=lambda y: project_targets(y)[rows_to_keep],
        expand_multipliers=expand_multipliers,
        project_targets=project_targets,
        rank=len(rows),
        fit_intercept=problem.fit_intercept,
    )


def compute_normal_equation_violation(problem: Problem, residual: Array) -> float:
    """Return the largest inner product of `residual` with a scaled column of X, relative to the targets of `problem`.

    It is zero for a least-squares residual.
    """
    column_scales = compute_column_scales(problem.X)
    inner_products = np.abs(problem.X.T.dot(residual)) / np.where(column_scales > 0, column_scales, 1)
    max_inner_product = max(vector_max(inner_products), abs(residual.sum()) * problem.fit_intercept)
    return float(max_inner_product / (np.sqrt(len(residual)) * vector_max(np.abs(problem.y))))
