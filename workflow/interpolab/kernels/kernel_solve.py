"""Kernel regression by a direct factorisation, ridgeless or penalised, certified by its residual in float64."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy  # It loads scipy.linalg on first use, which planning a run does not reach.

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError, UncertifiedError
from interpolab.common.validation import to_finite_array

# These tolerances are relative to the largest target.
RESIDUAL_TOLERANCE = 1e-6
ILL_CONDITIONED_TOLERANCE = 1e-3  # For least squares and tiny penalties, whose weights can be 1e10 times the targets.
_REFINEMENT_TOLERANCE = 1e-9  # A float32 factor that misses this is replaced by a float64 factor.
_INTERPOLATION_TOLERANCE = 1e-5

# A point is linearly dependent if its Cholesky pivot is below this fraction of its diagonal entry.
_MIN_PIVOT = {np.float32: 1e-6, np.float64: 1e-10}
_MAX_REFINEMENT_STEPS = 8
_MAX_NUMPY_SIZE = 1024  # Larger matrices are factored in place by scipy; numpy makes copies but releases the GIL.
_MIN_POINTS_PER_TARGET = 100  # With fewer, iterative refinement costs more than a float32 factor saves.
_STRIP_ROWS = 64  # This many rows are scaled at a time, so that they stay in the cache.
_SUBNORMAL_GUARD = 1e-17  # Added to the correlations, since products of smaller ones are subnormal in float32 and slow.
_INVALID_KERNEL_TOLERANCE = 1e-3  # Rounding cannot explain more asymmetry or negative variance, for a unit diagonal.

_NOT_POSITIVE_MESSAGE = "the kernel matrix is not positive semi-definite; `kernel` must be a covariance function"

Precision = type[np.floating]


class KernelFit(NamedTuple):
    """The fits of one kernel. The kernel between new and training points, times `weights[penalty]`, gives scores."""

    weights: Array  # (penalty, training point, target)
    fitted: Array  # (penalty, training point, target): the scores of the training points
    norms: Array  # (penalty, target): in the Hilbert space of the kernel divided by its mean diagonal
    residuals: Array  # (penalty, target): the certificate, relative to the targets
    interpolates: Array  # (penalty, target)
    ranks: Array  # (penalty,): the numerical rank of the system
    is_singular: Array  # (penalty,): the fit is least squares, for a reason other than copies or blank points


class Solution(NamedTuple):
    """The fields of `KernelFit` that a solver computes for one penalty."""

    weights: Array
    fitted: Array
    residuals: Array
    rank: int
    is_singular: bool


def fit_kernel(kernel: Array, targets: Array, penalties: Sequence[float] = (0.0,)) -> KernelFit:
    """Solve (kernel / k + n penalty I) a = targets for each of `penalties`, where k is the mean of the diagonal.

    The weights are a / k. The method is Cholesky's factorisation, or pivoted least squares if the penalty is 0 and
    `kernel` is singular. Copies of a point then count as one point with their mean target, and blank points are
    ignored, as in the limit of a vanishing penalty. The dtype of `kernel` sets the numerical rank, so a kernel that
    was computed in float32 is passed as float32.
    """
    min_pivot = _MIN_PIVOT[np.float32 if kernel.dtype == np.float32 else np.float64]
    kernel = np.ascontiguousarray(to_finite_array(kernel, "the kernel", 2))
    diagonal = np.diag(kernel)
    if diagonal.min() < 0 or kernel[diagonal == 0].any():
        raise InputError(_NOT_POSITIVE_MESSAGE)
    ridges = np.multiply(penalties, diagonal.sum())
    solutions = [_solve_directly(kernel, ridge, targets, min_pivot) for ridge in ridges]
    return collect_solutions(solutions, diagonal, ridges, targets)


def collect_solutions(solutions: list[Solution], diagonal: Array, ridges: Array, targets: Array) -> KernelFit:
    """Stack the `solutions` for `ridges` and `targets`, and add their norms under a kernel with this `diagonal`."""
    weights, fitted, residuals, ranks, is_singular = map(np.array, zip(*solutions, strict=True))
    norms = np.sqrt(np.maximum(diagonal.mean() * np.sum(weights * fitted, axis=1), 0))
    meets_targets = _compute_relative_norms(fitted - targets, targets) <= _INTERPOLATION_TOLERANCE
    interpolates = meets_targets & ((ridges == 0) & ~is_singular)[:, None]
    return KernelFit(weights, fitted, norms, residuals, interpolates, ranks, is_singular)


def _compute_relative_norms(errors: Array, targets: Array, order: float = np.inf) -> Array:
    """Return the norm of each column of `errors`, divided by that of `targets` unless it is zero."""
    sizes = np.linalg.norm(targets, order, axis=0)
    return np.linalg.norm(errors, order, axis=-2) / np.where(sizes, sizes, 1)


def _multiply_kernel(kernel: Array, weights: Array) -> Array:
    """Return `kernel @ weights` from the BLAS that factored it. numpy and scipy each have one, and idle ones spin."""
    if len(kernel) <= _MAX_NUMPY_SIZE:
        return kernel @ weights
    if weights.shape[1] == 1:
        return scipy.linalg.blas.dgemv(1, kernel.T, weights[:, 0], trans=True)[:, None]
    return scipy.linalg.blas.dgemm(1, kernel.T, weights, trans_a=True)


def _solve_directly(kernel: Array, ridge: float, targets: Array, min_pivot: float) -> Solution:
    """Solve (kernel + ridge I) a = targets by the cheapest factorisation whose result is certified."""
    if len(kernel) > max(_MAX_NUMPY_SIZE, _MIN_POINTS_PER_TARGET * targets.shape[1]):
        solution = _solve_by_cholesky(kernel, ridge, targets, np.float32, _MIN_PIVOT[np.float32])
        if solution and solution.residuals.max() <= _REFINEMENT_TOLERANCE:
            return solution
    if ridge == 0:
        solution = _solve_by_cholesky(kernel, ridge, targets, np.float64, min_pivot)
        if solution and solution.residuals.max() <= RESIDUAL_TOLERANCE:
            return solution
        return _solve_least_squares(kernel, targets, min_pivot)
    solution = _solve_by_cholesky(kernel, ridge, targets, np.float64, min_pivot=0)
    if solution and solution.residuals.max() <= ILL_CONDITIONED_TOLERANCE:
        return solution
    # An invalid kernel is the more useful error, if that is the cause.
    _check_symmetric(kernel)
    _compute_pivoted_cholesky(kernel, min_pivot)
    raise InputError(
        f"penalty={ridge / np.trace(kernel):.3g} is too small for this kernel: its rounding errors determine the "
        "solution; use a larger penalty, or penalty=0 for the least-squares fit"
    )


def _build_correlation_matrix(kernel: Array, ridge: float, precision: Precision) -> tuple[Array, Array]:
    """Return `kernel + ridge I` scaled to a unit diagonal, in Fortran order, and its standard deviations."""
    variances = np.diag(kernel) + ridge
    deviations = np.sqrt(np.where(variances, variances, 1))[:, None]
    system = np.empty(kernel.shape, precision, order="F")
    for start in range(0, len(kernel), _STRIP_ROWS):
        strip = slice(start, start + _STRIP_ROWS)
        scaled = kernel[strip] * (1 / deviations.T)
        scaled *= 1 / deviations[strip]
        np.add(scaled, _SUBNORMAL_GUARD, out=system.T[strip])
    np.fill_diagonal(system, variances > 0)
    return system, deviations


def _solve_by_cholesky(
    kernel: Array, ridge: float, targets: Array, precision: Precision, min_pivot: float
) -> Solution | None:
    """Solve by a Cholesky factor in `precision`, or return None if a pivot is at most `min_pivot`.

    The solution from a float32 factor is improved by iterative refinement in float64.
    """
    system, deviations = _build_correlation_matrix(kernel, ridge, precision)
    try:
        if len(system) <= _MAX_NUMPY_SIZE:
            factor = np.linalg.cholesky(system)
        else:
            factor, _ = scipy.linalg.cho_factor(system, lower=True, overwrite_a=True, check_finite=False)
    except np.linalg.LinAlgError:
        return None
    if np.diag(factor).min() ** 2 <= min_pivot:
        return None
    solve_triangle = partial(scipy.linalg.solve_triangular, factor, lower=True, check_finite=False)
    weights, errors = np.zeros(targets.shape), targets
    for _ in range(_MAX_REFINEMENT_STEPS if precision is np.float32 else 1):
        weights += solve_triangle(solve_triangle((errors / deviations).astype(precision)), trans="T") / deviations
        fitted = _multiply_kernel(kernel, weights)
        errors = targets - fitted - ridge * weights
        residuals = _compute_relative_norms(errors, targets)
        if residuals.max() <= _REFINEMENT_TOLERANCE:
            break
    return Solution(weights, fitted, residuals, rank=len(kernel), is_singular=False)


def _solve_least_squares(kernel: Array, targets: Array, min_pivot: float) -> Solution:
    """Minimise |kernel @ a - targets| over the weights a of a linearly independent subset of the points.

    A pivoted Cholesky factorisation, stopped at `min_pivot`, selects the subset, and a QR factorisation solves.
    """
    weights = np.zeros(targets.shape)
    if not kernel.any():
        return Solution(weights, weights, np.zeros(targets.shape[1]), rank=0, is_singular=False)
    _check_symmetric(kernel)
    order, factor = _compute_pivoted_cholesky(kernel, min_pivot)
    rank = factor.shape[1]
    triangle = factor[:rank].copy(order="F")
    work_size, _ = scipy.linalg.lapack.dgels_lwork(*factor.shape, targets.shape[1])
    _, solved, _ = scipy.linalg.lapack.dgels(factor, targets[order], lwork=int(work_size), overwrite_a=True)
    weights[order[:rank]] = scipy.linalg.lapack.dtrtrs(triangle, solved[:rank], lower=True, trans=1)[0]

    # The certificate is the projection of the errors on the span of the selected points.
    fitted = kernel @ weights
    gradient = (kernel @ (fitted - targets))[order[:rank]]
    projection = scipy.linalg.lapack.dtrtrs(triangle, gradient, lower=True)[0]
    projection = scipy.linalg.lapack.dtrtrs(factor, projection, trans=1)[0]  # dgels has overwritten `factor` with R.
    residuals = _compute_relative_norms(projection, targets, order=2)
    if not residuals.max() <= ILL_CONDITIONED_TOLERANCE:
        raise UncertifiedError(
            f"kernel least squares left a relative residual of {residuals.max():.1e}, above "
            f"{ILL_CONDITIONED_TOLERANCE:g}; set a positive `penalty`"
        )
    is_singular = rank == len(kernel) or rank != _count_distinct_points(kernel, min_pivot)
    return Solution(weights, fitted, residuals, rank, is_singular)


def _check_symmetric(kernel: Array) -> None:
    deviations = np.sqrt(np.diag(kernel))
    for start in range(0, len(kernel), _STRIP_ROWS):
        strip = slice(start, start + _STRIP_ROWS)
        asymmetry = np.abs(kernel[strip] - kernel[:, strip].T)
        if (asymmetry > _INVALID_KERNEL_TOLERANCE * deviations[strip, None] * deviations).any():
            raise InputError("the kernel matrix is not symmetric; `kernel` must give k(x, y) = k(y, x)")


def _count_distinct_points(kernel: Array, min_pivot: float) -> int:
    """Count the points that are neither blank nor, to within `min_pivot`, a multiple of an earlier point."""
    deviations = np.sqrt(np.diag(kernel))
    return sum(
        not (np.abs(kernel[index, :index]) > (1 - min_pivot / 2) * deviations[index] * deviations[:index]).any()
        for index in np.flatnonzero(deviations)
    )


def _compute_pivoted_cholesky(kernel: Array, min_pivot: float) -> tuple[Array, Array]:
    """Return a permutation of the points, and a lower-trapezoidal Cholesky factor of `kernel` in that order."""
    system, deviations = _build_correlation_matrix(kernel, 0, np.float64)
    factor, pivots, rank, _ = scipy.linalg.lapack.dpstrf(system, tol=min_pivot, lower=True, overwrite_a=True)
    order = pivots - 1
    factor = factor[:, :rank]
    for column in range(rank):
        factor[:column, column] = 0
    if np.einsum("nr,nr->n", factor, factor).max() > 1 + _INVALID_KERNEL_TOLERANCE:
        raise InputError(_NOT_POSITIVE_MESSAGE)
    factor *= deviations[order]
    return order, factor
