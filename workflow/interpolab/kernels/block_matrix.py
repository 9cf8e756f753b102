"""A symmetric matrix held as the blocks of its lower triangle, in host or device memory."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from interpolab.common.arrays import Array
from interpolab.kernels.devices import Device, get_array_module, to_host

Item = TypeVar("Item")
Result = TypeVar("Result")

_STRIP_ENTRIES = 2**18  # A CPU product reads this many entries at a time, and uses them twice while they are cached.
_MEDIAN_SAMPLE_SIZE = 2**16
_MEDIAN_BRACKET = 0.008  # The initial half-width, as a quantile of the sample, of the search interval.


def split_range(count: int, size: int) -> list[slice]:
    """Return consecutive slices of at most `size` indices that cover `range(count)`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


@cache
def _get_blas_controller() -> ThreadpoolController:
    import_module("scipy.linalg")  # The controller sees only the libraries that are loaded.
    return ThreadpoolController().select(user_api="blas")


def limit_blas_threads() -> AbstractContextManager[object]:
    """Return a context in which BLAS has one thread. Idle BLAS threads busy-wait, and slow down what runs next."""
    return _get_blas_controller().limit(limits=1)


def map_in_threads(function: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """Apply `function` to `items` in up to `threads` threads, with BLAS limited to one thread."""
    with limit_blas_threads():
        if threads == 1 or len(items) == 1:
            return list(map(function, items))
        with ThreadPoolExecutor(threads) as executor:
            return list(executor.map(function, items))


@dataclass(frozen=True)
class SymmetricBlockMatrix:
    """A symmetric matrix M, where `blocks[i, j]` is `M[slices[i], slices[j]]` for each j <= i."""

    slices: list[slice]
    blocks: dict[tuple[int, int], Array]
    device: Device = "cpu"

    def __len__(self) -> int:
        return int(self.slices[-1].stop)

    @property
    def dtype(self) -> np.dtype:
        return self.blocks[0, 0].dtype

    def get_diagonal(self) -> Array:
        """Return the diagonal as a float64 array on the host."""
        diagonals = [to_host(self.blocks[index, index].diagonal()) for index in range(len(self.slices))]
        return np.concatenate(diagonals, dtype=float)

    def get_rows(self, block_row: int, columns: Array) -> Array:
        """Return `M[slices[block_row], columns]` on the device, for `columns` in increasing order."""
        xp = get_array_module(self.device)
        parts = []
        for block_column, span in enumerate(self.slices):
            offsets = xp.asarray(columns[(span.start <= columns) & (columns < span.stop)] - span.start)
            if block_column <= block_row:
                parts.append(self.blocks[block_row, block_column].take(offsets, axis=1))
            else:
                parts.append(self.blocks[block_column, block_row].take(offsets, axis=0).T)
        return xp.concatenate(parts, axis=1)

    def to_dense(self) -> Array:
        """Return the full matrix on the host. A matrix of one block is not copied."""
        if len(self.slices) == 1:
            return to_host(self.blocks[0, 0])
        dense = np.empty((len(self), len(self)), self.dtype)
        for (row, column), block in self.blocks.items():
            values = to_host(block)
            dense[self.slices[column], self.slices[row]] = values.T
            dense[self.slices[row], self.slices[column]] = values
        return dense

    def multiply_vectors(self, vectors: Array, threads: int = 1) -> Array:
        """Return `M @ vectors` in float64. Each block's product is computed in the dtype of `vectors`.

        The terms are summed in an order that does not depend on `threads`.
        """
        xp = get_array_module(self.device)

        def multiply_block_row(row: int) -> Array:
            rows = self.slices[row]
            product = xp.zeros((rows.stop, vectors.shape[1]))
            row_product, row_vectors = product[rows], vectors[rows]
            for column, columns in enumerate(self.slices[: row + 1]):
                block = self.blocks[row, column]
                height = max(_STRIP_ENTRIES // block.shape[1], 1) if self.device == "cpu" else len(block)
                for strip in split_range(len(block), height):
                    entries = block[strip].astype(vectors.dtype, copy=False)
                    row_product[strip] += entries @ vectors[columns]
                    if column < row:
                        product[columns] += entries.T @ row_vectors[strip]
            return product

        longest_first = range(len(self.slices) - 1, -1, -1)
        total, *others = map_in_threads(multiply_block_row, longest_first, threads if self.device == "cpu" else 1)
        for product in others:
            total[: len(product)] += product
        return total

    def _iterate_strict_lower_triangle(self) -> Iterator[Array]:
        """Yield the entries below the diagonal, as one vector for each block."""
        xp = get_array_module(self.device)
        for (row, column), block in self.blocks.items():
            yield block[xp.tri(len(block), k=-1, dtype=bool)] if row == column else block.ravel()

    def compute_off_diagonal_median(self) -> float:
        """Return the exact median of the entries below the diagonal, without copying them all.

        This is Floyd and Rivest's selection: a sample gives an interval that is likely to contain the median, one pass
        counts the entries outside it, and only those inside are sorted. The interval is widened if it misses.
        """
        count = len(self) * (len(self) - 1) // 2
        middle_ranks = [(count - 1) // 2, count // 2]
        stride = count // _MEDIAN_SAMPLE_SIZE | 1
        sample = np.concatenate([to_host(part[::stride].copy()) for part in self._iterate_strict_lower_triangle()])
        half_width = _MEDIAN_BRACKET
        while half_width < 0.5:
            low, high = np.quantile(sample, [0.5 - half_width, 0.5 + half_width], method="nearest")
            values = self._select_ranks(middle_ranks, float(low), float(high))
            if values is not None:
                return sum(values) / 2
            half_width *= 4
        values = self._select_ranks(middle_ranks, -np.inf, np.inf)
        assert values is not None
        return sum(values) / 2

    def _select_ranks(self, ranks: list[int], low: float, high: float) -> list[float] | None:
        """Return the entries below the diagonal that have these `ranks`, or None if one is outside [low, high]."""
        xp = get_array_module(self.device)
        below_count = low_count = inside_count = 0
        interior_parts = []
        for entries in self._iterate_strict_lower_triangle():
            is_below = entries < low
            inside = entries[(entries <= high) & ~is_below]
            below_count += int(xp.count_nonzero(is_below))
            inside_count += len(inside)
            # Discrete data can have most entries at an end point, so those are counted and not kept.
            low_count += int(xp.count_nonzero(inside == low))
            interior_parts.append(to_host(inside[(low < inside) & (inside < high)]))
        if ranks[0] < below_count or ranks[-1] >= below_count + inside_count:
            return None
        values = np.concatenate([[low], np.sort(np.concatenate(interior_parts)), [high]])
        return [float(values[np.clip(rank - below_count - low_count + 1, 0, len(values) - 1)]) for rank in ranks]
