"""The files of a stored kernel matrix: how it is cut into blocks, and how they are written and read."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, pairwise
from math import ceil
from pathlib import Path
from typing import TypeVar

import numpy as np

from interpolab.common.arrays import Array
from interpolab.kernels.batched_kernels import BatchedKernel, align_tile_size
from interpolab.kernels.block_matrix import split_range
from interpolab.kernels.kernel_solve import Precision

Size = TypeVar("Size", int, Array)

LOOKUP_SECONDS = 3e-9  # The time to read one stored entry.
_TILE_ENTRIES = 2**22  # This many entries of a block, over all variants, are computed at a time.
MAX_MAPPED_BYTES = 2**30
_ROW_DTYPE = np.dtype("<u4")
_MAX_OPEN_BLOCKS = 256  # Each mapping holds a file descriptor.


def count_triangle_pairs(size: Size) -> Size:
    """Return the number of entries on and below the diagonal of a square of side `size`, an integer or an array."""
    return size * (size + 1) // 2


def count_pairs(train_count: int, test_count: int) -> int:
    """Return the number of distinct kernel entries for `train_count` training and `test_count` test points."""
    return count_triangle_pairs(train_count) + train_count * test_count


def list_draw_rows(train_rows: Array, test_rows: Array) -> Array:
    """Return the dataset rows of a store that serves only the draw with these `train_rows` and `test_rows`."""
    return np.concatenate([np.sort(train_rows), np.sort(test_rows)])


@dataclass(frozen=True)
class KernelStore:
    """A directory of blocks of the kernel among `train_count` rows, and between them and `test_count` more rows.

    The rows are those of a whole dataset in order, or those of `list_draw_rows` if `is_per_draw`. Each of the two
    groups is cut into equal strips of at most `block_size` rows. The file I-J.npy holds strip I against strip J <= I
    as an array (pair, variant), with the pairs in row-major order and only the lower triangle if I == J. The store's
    rows follow the array, as 32-bit integers.
    """

    directory: str
    family: str  # It identifies the dataset's features and the kernel's parameters, apart from `variants`.
    variants: list[str]
    train_count: int
    test_count: int
    block_size: int
    is_float64: bool  # If not, the entries are float32. A user's kernel keeps the dtype that it returns.
    is_per_draw: bool

    @cached_property
    def boundaries(self) -> list[int]:
        """The first row of each strip, and then the number of rows."""
        starts = []
        for offset, count in ((0, self.train_count), (self.train_count, self.test_count)):
            strip_count = ceil(count / self.block_size)
            starts += [offset + count * strip // strip_count for strip in range(strip_count)]
        return [*starts, self.train_count + self.test_count]

    @property
    def pair_bytes(self) -> int:
        return len(self.variants) * (8 if self.is_float64 else 4)

    @property
    def block_count(self) -> int:
        return count_pairs(ceil(self.train_count / self.block_size), ceil(self.test_count / self.block_size))

    def iterate_blocks(self) -> Iterator[tuple[int, int]]:
        """Yield the strips (I, J) of each block. No block is between two test strips."""
        train_strip_count = ceil(self.train_count / self.block_size)
        for row in range(len(self.boundaries) - 1):
            for column in range(min(row + 1, train_strip_count)):
                yield row, column

    def get_block_path(self, row: int, column: int) -> Path:
        return Path(self.directory) / f"{row}-{column}.npy"

    def get_strip(self, index: int) -> slice:
        return slice(self.boundaries[index], self.boundaries[index + 1])

    def count_block_pairs(self, row: int, column: int) -> int:
        height, width = (strip.stop - strip.start for strip in map(self.get_strip, (row, column)))
        return count_triangle_pairs(height) if row == column else height * width

    def read_rows(self) -> Array:
        """Return the dataset row at each of the store's indices."""
        with self.get_block_path(0, 0).open("rb") as stream:
            stream.seek(-_ROW_DTYPE.itemsize * self.boundaries[-1], os.SEEK_END)
            return np.frombuffer(stream.read(), _ROW_DTYPE)

    def has_draw(self, train_rows: Array, test_rows: Array) -> bool:
        """Return whether it holds the kernel of a draw with these `train_rows` and `test_rows` of the dataset."""
        if not self.is_per_draw:
            return True
        stored_train_rows, stored_test_rows = np.split(self.read_rows(), [self.train_count])
        return bool(np.isin(train_rows, stored_train_rows).all() and np.isin(test_rows, stored_test_rows).all())


def _compute_strips(kernel: BatchedKernel, points: Array, others: Array | None, threads: int) -> Iterator[Array]:
    """Yield a block's array (pair, variant) in consecutive parts. `others` is None for a diagonal block."""
    column_count = len(points if others is None else others)
    height = align_tile_size(_TILE_ENTRIES // (kernel.variant_count * column_count))
    for strip in split_range(len(points), height):
        if others is not None:
            for row in kernel.compute_entries(points[strip], others, threads).swapaxes(0, 1):
                yield row.T
            continue
        triangle = kernel.compute_entries(points[strip], None, threads)
        rectangle = (
            kernel.compute_entries(points[strip], points[: strip.start], threads) if strip.start else triangle[..., :0]
        )
        for index in range(strip.stop - strip.start):
            yield np.concatenate([rectangle[:, index], triangle[:, index, : index + 1]], axis=1).T


def write_block(
    path: Path, kernel: BatchedKernel, points: Array, others: Array | None, store_rows: Array, threads: int
) -> None:
    """Write `kernel` between `points` and `others` (None on the diagonal) to `path`, for a store of `store_rows`."""
    pair_count = count_triangle_pairs(len(points)) if others is None else len(points) * len(others)
    parts = _compute_strips(kernel, points, others, threads)
    first_part = next(parts)
    header = {"descr": first_part.dtype.str, "fortran_order": False, "shape": (pair_count, kernel.variant_count)}
    with path.open("wb") as stream:
        np.lib.format.write_array_header_1_0(stream, header)
        for part in chain([first_part], parts):
            stream.write(np.ascontiguousarray(part, first_part.dtype).data)
        stream.write(store_rows.astype(_ROW_DTYPE).data)


class StoreReader:
    """Reads the entries of these `variants` from the memory-mapped blocks of `store`."""

    def __init__(self, store: KernelStore, variants: list[str]) -> None:
        self._store = store
        rows = store.read_rows()
        self._indices = np.zeros(rows.max() + 1, dtype=int)
        self._indices[rows] = np.arange(len(rows))
        self._variants = None if variants == store.variants else [store.variants.index(name) for name in variants]
        # Mapped pages count as resident memory, so only a bounded number of bytes stays mapped.
        block_bytes = count_pairs(store.train_count, store.test_count) * store.pair_bytes // store.block_count
        self._map_block = lru_cache(min(max(MAX_MAPPED_BYTES // block_bytes, 1), _MAX_OPEN_BLOCKS))(self._open_block)

    def _open_block(self, row: int, column: int) -> Array:
        return np.asarray(np.load(self._store.get_block_path(row, column), mmap_mode="r"))

    @property
    def precision(self) -> Precision:
        return np.float32 if self._map_block(0, 0).dtype == np.float32 else np.float64

    def _split_by_strip(self, rows: Array) -> list[tuple[int, slice, Array]]:
        """Return, for each strip that `rows` touch, its index, its part of `rows` and their offsets in the strip."""
        indices, boundaries = self._indices[rows], self._store.boundaries
        cuts = enumerate(pairwise(np.searchsorted(indices, boundaries)))
        return [
            (strip, slice(start, stop), indices[start:stop] - boundaries[strip])
            for strip, (start, stop) in cuts
            if start < stop
        ]

    def read_entries(self, rows: Array, columns: Array, dtype: Precision) -> Array:
        """Return the array (variant, row, column) in `dtype`, for increasing dataset `rows` and `columns`."""
        widths = np.diff(self._store.boundaries)
        entries = np.empty((len(self._variants or self._store.variants), len(rows), len(columns)), dtype)
        column_parts = self._split_by_strip(columns)
        for row_strip, row_span, row_offsets in self._split_by_strip(rows):
            for column_strip, column_span, column_offsets in column_parts:
                if row_strip == column_strip:
                    pairs = count_triangle_pairs(np.maximum.outer(row_offsets, column_offsets))
                    pairs += np.minimum.outer(row_offsets, column_offsets)
                elif row_strip > column_strip:
                    pairs = np.add.outer(row_offsets * widths[column_strip], column_offsets)
                else:
                    pairs = np.add.outer(row_offsets, column_offsets * widths[row_strip])
                block = self._map_block(max(row_strip, column_strip), min(row_strip, column_strip))
                values = block.take(pairs, axis=0).transpose(2, 0, 1)
                entries[:, row_span, column_span] = values if self._variants is None else values[self._variants]
        return entries
