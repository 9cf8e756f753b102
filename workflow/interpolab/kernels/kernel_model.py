"""A fitted kernel regression, which scores new points in tiles."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from interpolab.common.arrays import Array
from interpolab.kernels.batched_kernels import BatchedKernel, align_tile_size
from interpolab.kernels.block_matrix import limit_blas_threads, map_in_threads, split_range
from interpolab.kernels.devices import to_host, use_device
from interpolab.kernels.kernel_training import BLOCK_SIZE, STORED_TILE_ENTRIES, KernelTrainer, StoredEntries

COMPUTED_TILE_ENTRIES = 2**23  # At most this many entries of the test kernel are computed at a time.
_MAX_TILE_WIDTH = 1024  # A large test set then has enough tiles to keep the threads equally busy.
_ERROR_SAFETY_FACTOR = 8


class Scores(NamedTuple):
    """Scores and their numerical errors, each with the axes (variant, penalty, target, point)."""

    values: Array
    errors: Array  # A score that is smaller than this has no reliable sign.


class KernelModel:
    """The fits of each variant of `kernel` on `points`, at each of `penalties`, to each column of `targets`.

    `stored` and `draw_order` are as for `KernelTrainer`. The array attributes have the axes
    (variant, penalty, target, point), or as many of the leading ones as apply. `train_scores` is in `draw_order`.
    """

    def __init__(
        self,
        kernel: BatchedKernel,
        points: Array,
        targets: Array,
        penalties: Sequence[float],
        threads: int,
        stored: StoredEntries | None = None,
        draw_order: Array | None = None,
    ) -> None:
        self.kernel = kernel
        self.points = points
        self._threads = threads
        self._stored = stored
        draw_order = np.arange(len(points)) if draw_order is None else draw_order
        with use_device(kernel.device):
            variants = KernelTrainer(points, targets, penalties, threads, draw_order).fit_variants(kernel, stored)
        self._float64_kernels = {
            index: variant.float64_kernel for index, variant in enumerate(variants) if variant.float64_kernel
        }
        self.weights = np.array([variant.fit.weights.transpose(0, 2, 1) for variant in variants])
        self.norms = np.array([variant.fit.norms for variant in variants])
        self.residuals = np.array([variant.fit.residuals for variant in variants])
        self.interpolates = np.array([variant.fit.interpolates for variant in variants])
        self.similarities = np.array([variant.similarity for variant in variants])
        diagonals = np.array([variant.diagonal for variant in variants])
        self.mean_diagonals = diagonals.mean(axis=1)

        # By the Cauchy-Schwarz inequality, these bound the sum of the absolute terms of each training score.
        deviations = np.sqrt(diagonals)[:, None, None]
        term_bounds = deviations * np.sum(np.abs(self.weights) * deviations, axis=-1, keepdims=True)
        # The relative error of a sum of terms is its rounding error plus the backward error of the solve.
        largest_bounds = term_bounds.max(axis=-1)
        backward_errors = self.residuals * np.abs(targets).max(axis=0) / np.where(largest_bounds, largest_bounds, 1)
        self._relative_errors = _ERROR_SAFETY_FACTOR * (np.finfo(float).eps + backward_errors[..., None])
        fitted = np.array([variant.fit.fitted.transpose(0, 2, 1) for variant in variants])
        self.train_scores = Scores(fitted[..., draw_order], self._relative_errors * term_bounds[..., draw_order])

    def compute_scores(self, points: Array, stored_indices: Array | None = None) -> Scores:
        """Return the scores of `points`. With `stored_indices`, their kernel entries are read from the lookup."""
        weights = self.weights.reshape(len(self.weights), -1, len(self.points))
        if len(self._float64_kernels) == len(weights):
            sums = np.empty((2, *weights.shape[:2], len(points)))
        elif self._stored and stored_indices is not None:
            sums = self._sum_stored_terms(weights, stored_indices)
        else:
            sums = self._sum_computed_terms(self.kernel, weights, points)
        for variant, kernel in self._float64_kernels.items():
            sums[:, [variant]] = self._sum_computed_terms(kernel, weights[[variant]], points)
        values, term_sizes = sums.reshape(2, *self.weights.shape[:-1], len(points))
        return Scores(values, self._relative_errors * term_sizes)

    def _sum_computed_terms(self, kernel: BatchedKernel, weights: Array, points: Array) -> Array:
        entries_per_point = len(weights) * min(len(self.points), BLOCK_SIZE)
        width = min(align_tile_size(COMPUTED_TILE_ENTRIES // entries_per_point), _MAX_TILE_WIDTH)

        def sum_tile(tile: slice, threads: int) -> Array:
            with use_device(kernel.device) as xp:

                def compute_block(rows: slice) -> Array:
                    return xp.asarray(kernel.compute_entries(self.points[rows], points[tile], threads))

                return to_host(_sum_terms(xp.asarray(weights), compute_block))

        return np.concatenate(kernel.map_blocks(sum_tile, split_range(len(points), width), self._threads), axis=-1)

    def _sum_stored_terms(self, weights: Array, indices: Array) -> Array:
        assert self._stored is not None
        read_entries, train_indices = self._stored
        order = np.argsort(indices)  # Neighbours in the dataset are neighbours in the stored blocks.
        width = max(STORED_TILE_ENTRIES // (len(weights) * min(len(self.points), BLOCK_SIZE)), 1)
        sums = np.empty((2, *weights.shape[:2], len(indices)))

        def sum_tile(tile: slice) -> None:
            columns = order[tile]
            sums[..., columns] = _sum_terms(
                weights, lambda rows: read_entries(train_indices[rows], indices[columns], np.float64)
            )

        map_in_threads(sum_tile, split_range(len(indices), width), self._threads)
        return sums


def _sum_terms(weights: Array, get_block: Callable[[slice], Array]) -> Array:
    """Return `weights @ K` stacked on `|weights| @ |K|`, where `get_block(rows)` returns a new array `K[:, rows]`."""
    values = sizes = 0
    for rows in split_range(weights.shape[-1], BLOCK_SIZE):
        block = get_block(rows).astype(float, order="C", copy=False)
        with limit_blas_threads():
            values = values + weights[..., rows] @ block
            sizes = sizes + abs(weights[..., rows]) @ np.abs(block, out=block)
    return np.stack([values, sizes])
