"""The choice of solver and precision for kernel regression. Every choice gives the same fit, within its tolerance."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError, UncertifiedError
from interpolab.common.validation import check_memory
from interpolab.kernels.batched_kernels import BatchedKernel
from interpolab.kernels.block_matrix import SymmetricBlockMatrix, map_in_threads, split_range
from interpolab.kernels.conjugate_gradient import count_landmarks, fit_kernel_iteratively
from interpolab.kernels.devices import to_host
from interpolab.kernels.kernel_solve import KernelFit, Precision, fit_kernel

MIN_ITERATIVE_SIZE = 8000  # Conjugate gradients are used from this number of training points.
BLOCK_SIZE = 2048
STORED_TILE_ENTRIES = 2**19  # This many stored entries are read at a time, so that they stay in the cache.
# The largest change of a score, relative to the largest target, that rounding the kernel to float32 may cause.
ROUNDING_TOLERANCE = 1e-3

_MIN_THREADED_SIZE = 200  # From this number of training points, several variants are solved concurrently.
_MIN_BLAS_THREADED_SIZE = 2000  # From this number, a single variant is solved with all the BLAS threads.
_MAX_CONCURRENT_SOLVES = 4
_SIMILARITY_POINT_COUNT = 20


class StoredEntries(NamedTuple):
    """Precomputed entries of a kernel on a dataset, and the dataset's index of each training point."""

    # From increasing row indices, increasing column indices and a dtype to the array (variant, row, column).
    read_entries: Callable[[Array, Array, Precision], Array]
    train_indices: Array

    def select_variant(self, variant: int) -> "StoredEntries":
        return self._replace(
            read_entries=lambda rows, columns, dtype: self.read_entries(rows, columns, dtype)[[variant]]
        )


class VariantFit(NamedTuple):
    """The fits of one variant of a kernel."""

    fit: KernelFit
    diagonal: Array
    similarity: float  # The mean correlation between two training points.
    float64_kernel: BatchedKernel | None = None  # The kernel that was fitted instead, if float32 was too coarse.


def should_iterate(point_count: int, is_ill_conditioned: bool, penalties: Sequence[float]) -> bool:
    """Return whether conjugate gradients are tried before a direct solve."""
    return point_count >= MIN_ITERATIVE_SIZE and not (is_ill_conditioned and min(penalties) == 0)


def estimate_training_bytes(point_count: int, variant_count: int, is_iterative: bool, precision: Precision) -> float:
    """Estimate the peak memory for fitting `variant_count` kernels in `precision` to `point_count` points."""
    if is_iterative:
        triangles = np.dtype(precision).itemsize * variant_count * point_count * (point_count + BLOCK_SIZE) / 2
        rank = count_landmarks(point_count)
        return triangles + 8 * rank * (point_count + 4 * rank) + (32 + 24 * variant_count) * BLOCK_SIZE**2
    # Each kernel as it is computed and as it is kept, and two copies of those that are being solved.
    return (12 * variant_count + 16 * min(variant_count, _MAX_CONCURRENT_SOLVES)) * point_count**2


def estimate_rounding_effect(fit: KernelFit, diagonal: Array, targets: Array) -> float:
    """Estimate the largest change of a score of `fit`, relative to its `targets`, from float32 rounding of the kernel.

    Entry (i, j) has an error of about eps sqrt(K_ii K_jj), and the errors of a score's terms add in quadrature.
    """
    term_norms = np.sqrt(diagonal.max() * np.einsum("pnt,n,pnt->pt", fit.weights, diagonal, fit.weights))
    sizes = np.abs(targets).max(axis=0)
    return float(np.finfo(np.float32).eps) * float((term_norms / np.where(sizes, sizes, 1)).max())


@dataclass
class KernelTrainer:
    """Fits kernels on `points` to each column of `targets`, at each of `penalties`.

    `draw_order` lists the points in the order in which they were drawn. The first 20 give `similarity`.
    """

    points: Array
    targets: Array
    penalties: Sequence[float]
    threads: int
    draw_order: Array

    @cached_property
    def _first_copies(self) -> Array:
        """The index of the first point that equals each point."""
        first_indices: dict[bytes, int] = {}
        digests = (hashlib.sha256(point + 0.0).digest() for point in self.points)  # The sum turns -0.0 into 0.0.
        return np.array([first_indices.setdefault(digest, index) for index, digest in enumerate(digests)])

    def fit_variants(self, kernel: BatchedKernel, stored: StoredEntries | None = None) -> list[VariantFit]:
        """Fit each variant of `kernel`, reading its entries from `stored` if that is given.

        A variant is first fitted in float32 if the kernel is computed in it, or if the solve is iterative. It is
        fitted again in float64 where that rounding could change the fit.
        """
        point_count = len(self.points)
        is_iterative = should_iterate(point_count, kernel.is_ill_conditioned, self.penalties)
        matrices = self._build_matrices(kernel, is_iterative, np.float32 if is_iterative else np.float64, stored)

        def fit_matrix(matrix: SymmetricBlockMatrix) -> tuple[VariantFit | None, bool]:
            return self._try_fit(kernel, matrix, is_iterative)

        if is_iterative or (len(matrices) == 1 and point_count >= _MIN_BLAS_THREADED_SIZE):
            attempts = list(map(fit_matrix, matrices))
        else:
            concurrency = _MAX_CONCURRENT_SOLVES if point_count >= _MIN_THREADED_SIZE else 1
            attempts = map_in_threads(fit_matrix, matrices, min(self.threads, concurrency))
        del matrices
        return [
            result or self._fit_in_float64(kernel, variant, has_converged, stored)
            for variant, (result, has_converged) in enumerate(attempts)
        ]

    def _build_matrices(
        self, kernel: BatchedKernel, is_iterative: bool, precision: Precision, stored: StoredEntries | None = None
    ) -> list[SymmetricBlockMatrix]:
        point_count = len(self.points)
        self._check_memory(kernel.variant_count, is_iterative, precision)
        block_size = BLOCK_SIZE if is_iterative else point_count
        if stored is None:
            return kernel.compute_gram(self.points, block_size, precision, self.threads)

        def read_block(row_span: slice, column_span: slice, threads: int) -> Array:
            rows, columns = stored.train_indices[row_span], stored.train_indices[column_span]
            block = np.empty((kernel.variant_count, len(rows), len(columns)), kernel.precision)

            def read_tile(tile: slice) -> None:
                block[:, tile] = stored.read_entries(rows[tile], columns, kernel.precision)

            height = max(STORED_TILE_ENTRIES // block[:, 0].size, 1)
            map_in_threads(read_tile, split_range(len(rows), height), threads)
            return block

        return kernel.assemble_gram(read_block, point_count, block_size, precision, self.threads)

    def _check_memory(self, variant_count: int, is_iterative: bool, precision: Precision = np.float64) -> None:
        needed_bytes = estimate_training_bytes(len(self.points), variant_count, is_iterative, precision)
        subject = f"a {np.dtype(precision)} kernel" if is_iterative else "a direct solve"
        check_memory(needed_bytes, f"{subject} on {len(self.points):,} training points")

    def _try_fit(
        self, kernel: BatchedKernel, matrix: SymmetricBlockMatrix, is_iterative: bool
    ) -> tuple[VariantFit | None, bool]:
        """Return the fit of `matrix`, or None if it needs float64, and whether conjugate gradients converged."""
        is_float32 = matrix.dtype == np.float32
        can_refit = is_float32 and kernel.select_float64(0) is not None
        fit = None
        if is_iterative:
            fit = fit_kernel_iteratively(matrix, self.targets, self.penalties, self._first_copies, self.threads)
        has_converged = fit is not None
        if fit is None:
            if matrix.dtype != kernel.precision:  # It was rounded only to make the products cheaper.
                return None, False
            self._check_memory(1, is_iterative=False)
            try:
                fit = fit_kernel(matrix.to_dense(), self.targets, self.penalties)
            except (InputError, UncertifiedError):
                if not can_refit:
                    raise
                return None, False
        diagonal = matrix.get_diagonal()
        if is_float32 and not estimate_rounding_effect(fit, diagonal, self.targets) <= ROUNDING_TOLERANCE:
            return None, has_converged
        if can_refit and self._has_lost_rank(fit, diagonal):
            return None, False
        return VariantFit(fit, diagonal, self._compute_similarity(matrix, diagonal)), has_converged

    def _has_lost_rank(self, fit: KernelFit, diagonal: Array) -> bool:
        """Return whether `fit` ignores a point that is neither blank nor an exact copy of another."""
        if fit.ranks.min() == len(self.points):
            return False
        is_blank = (diagonal == 0) & ~self.points.any(axis=1)
        return bool(fit.ranks.min() < len(np.unique(self._first_copies[~is_blank])))

    def _fit_in_float64(
        self, kernel: BatchedKernel, variant: int, is_iterative: bool, stored: StoredEntries | None
    ) -> VariantFit:
        float64_kernel = kernel.select_float64(variant)
        if float64_kernel is None:
            raise InputError(
                "`kernel` returns float32, and is so close to singular that this rounding changes the fit; "
                "compute it in float64, or use a larger `penalty`"
            )
        is_computed_in_float64 = kernel.precision is np.float64
        stored = stored.select_variant(variant) if stored and is_computed_in_float64 else None
        (matrix,) = self._build_matrices(float64_kernel, is_iterative, np.float64, stored)
        result, _ = self._try_fit(float64_kernel, matrix, is_iterative)
        assert result is not None
        return result if is_computed_in_float64 else result._replace(float64_kernel=float64_kernel)

    def _compute_similarity(self, matrix: SymmetricBlockMatrix, diagonal: Array) -> float:
        """Return the mean correlation between two of the first points drawn. That of a blank point is zero."""
        indices = np.sort(self.draw_order[:_SIMILARITY_POINT_COUNT])
        columns = np.concatenate([to_host(matrix.get_rows(row, indices)) for row in range(len(matrix.slices))])
        deviations = np.sqrt(np.where(diagonal[indices], diagonal[indices], 1))
        correlations = columns[indices] / np.outer(deviations, deviations)
        return float(correlations.sum() - np.trace(correlations)) / max(correlations.size - len(indices), 1)
