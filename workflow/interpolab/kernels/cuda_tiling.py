"""The assignment of an image's pixels to CUDA threads.

An image is padded with zeros, by at least the filter's radius, to a grid that is treated as cyclic. Each cyclic shift
of one image against the other is then an independent recursion that needs no boundary cases. One pair of images at one
shift is a work item. Its grid is divided into tiles, and each thread keeps one tile in registers.
"""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError
from interpolab.kernels.relu import Real

_WARP_SIZE = 32
_MAX_BLOCK_THREAD_COUNT = 256  # A thread can then use all 255 registers.
_MAX_SHARED_BYTES = 48 * 1024  # CUDA's limit on the static shared memory of a block.
_MAX_TILE_HEIGHT = {np.float32: 11, np.float64: 5}  # Larger tiles do not fit in the registers.
_MAX_TILE_WIDTH = 3
_INSTRUCTIONS_PER_PIXEL = 36  # per layer
_INSTRUCTIONS_PER_BORDER_PIXEL = 2


class AxisTiling(NamedTuple):
    """The division of one axis of the cyclic grid into tiles."""

    tile_length: int
    tile_count: int
    radius: int  # the number of pixels that the filter reads on each side

    @property
    def length(self) -> int:
        return self.tile_length * self.tile_count

    @property
    def border_length(self) -> int:
        """The number of pixels in an exchange buffer for each end of a line. A shared array cannot be empty."""
        return max(self.radius, 1)


class Tiling(NamedTuple):
    """The tiles of a work item, and the number of work items in a thread block.

    A plane, which is one number per pixel of an image, is stored in the order (row in tile, column in tile, tile), so
    that adjacent threads read adjacent addresses. If `is_pooled`, each tile is stored together with the following
    pixels, to twice its height and width. A shifted tile is then a part of one stored tile.
    """

    rows: AxisTiling
    columns: AxisTiling
    items_per_block: int
    is_pooled: bool

    @property
    def threads_per_item(self) -> int:
        return self.rows.tile_count * self.columns.tile_count

    @property
    def threads_per_block(self) -> int:
        return self.threads_per_item * self.items_per_block

    @property
    def border_pixel_count(self) -> int:
        """The number of pixels that a thread sends to its neighbours in each layer."""
        return 2 * (
            self.rows.border_length * self.columns.tile_length + self.columns.border_length * self.rows.tile_length
        )

    @property
    def stored_tile_shape(self) -> tuple[int, int]:
        height, width = self.rows.tile_length, self.columns.tile_length
        return (2 * height - 1, 2 * width - 1) if self.is_pooled else (height, width)

    @property
    def plane_strides(self) -> tuple[int, int]:
        """The distances in a plane between the rows of a tile, and between its columns."""
        return self.stored_tile_shape[1] * self.threads_per_item, self.threads_per_item

    @property
    def plane_size(self) -> int:
        return self.stored_tile_shape[0] * self.plane_strides[0]

    def list_plane_pixels(self) -> Array:
        """Return, for each entry of a plane, the flat index of its pixel in the cyclic grid."""
        shape = (*self.stored_tile_shape, self.rows.tile_count, self.columns.tile_count)
        row_in_tile, column_in_tile, tile_row, tile_column = np.indices(shape).reshape(4, -1)
        rows = (tile_row * self.rows.tile_length + row_in_tile) % self.rows.length
        columns = (tile_column * self.columns.tile_length + column_in_tile) % self.columns.length
        return rows * self.columns.length + columns

    def locate_shifted_tiles(self, shifts: Array) -> Array:
        """Return the plane index of each tile's first pixel after each of `shifts`, with shape (shift, tile)."""
        row_steps, row_in_tile = np.divmod(shifts[:, :1], self.rows.tile_length)
        column_steps, column_in_tile = np.divmod(shifts[:, 1:], self.columns.tile_length)
        row_stride, column_stride = self.plane_strides
        return row_in_tile * row_stride + column_in_tile * column_stride + self._shift_tiles(row_steps, column_steps)

    def list_neighbor_threads(self) -> Array:
        """Return the threads above, below, before and after each thread of a block, with shape (4, thread)."""
        neighbor_tiles = self._shift_tiles(np.array([[-1], [1], [0], [0]]), np.array([[0], [0], [-1], [1]]))
        first_threads = np.arange(0, self.threads_per_block, self.threads_per_item)
        return (first_threads[:, None] + neighbor_tiles[:, None]).reshape(4, -1)

    def _shift_tiles(self, row_steps: Array, column_steps: Array) -> Array:
        """Return the index of the tile at each cyclic distance of `row_steps` and `column_steps` from each tile."""
        tile_rows, tile_columns = np.divmod(np.arange(self.threads_per_item), self.columns.tile_count)
        rows = (tile_rows + row_steps) % self.rows.tile_count
        return rows * self.columns.tile_count + (tile_columns + column_steps) % self.columns.tile_count


def _list_axis_tilings(image_length: int, filter_size: int, max_tile_length: int) -> list[AxisTiling]:
    """Return the tilings of an axis of `image_length` pixels in which the filter reads only adjacent tiles."""
    radius = min(filter_size // 2, image_length - 1)
    tile_lengths = range(max(radius, 1), max_tile_length + 1)
    return [AxisTiling(length, -(-(image_length + radius) // length), radius) for length in tile_lengths]


def _estimate_instruction_count(tiling: Tiling) -> float:
    """Estimate the work per pair and layer of `tiling`, including idle threads and padding."""
    tile_size = tiling.rows.tile_length * tiling.columns.tile_length
    per_thread = _INSTRUCTIONS_PER_PIXEL * tile_size + _INSTRUCTIONS_PER_BORDER_PIXEL * tiling.border_pixel_count
    warp_count = -(-tiling.threads_per_block // _WARP_SIZE)
    shift_count = tiling.rows.length * tiling.columns.length if tiling.is_pooled else 1
    return per_thread * warp_count / tiling.items_per_block * shift_count


@cache
def select_tiling(height: int, width: int, filter_size: int, is_pooled: bool, dtype: type[Real]) -> Tiling:
    """Return the fastest tiling for images of `height` by `width` pixels, or raise an InputError if none fits."""
    candidates = []
    for rows, columns in product(
        _list_axis_tilings(height, filter_size, _MAX_TILE_HEIGHT[dtype]),
        _list_axis_tilings(width, filter_size, _MAX_TILE_WIDTH),
    ):
        single_item = Tiling(rows, columns, items_per_block=1, is_pooled=is_pooled)
        # Shared memory holds two maps for each border pixel, and one partial sum.
        shared_bytes_per_thread = (2 * single_item.border_pixel_count + 1) * np.dtype(dtype).itemsize
        max_thread_count = min(_MAX_BLOCK_THREAD_COUNT, _MAX_SHARED_BYTES // shared_bytes_per_thread)
        max_item_count = max_thread_count // single_item.threads_per_item
        candidates += [single_item._replace(items_per_block=count) for count in range(1, max_item_count + 1)]
    if not candidates:
        raise InputError(
            f"device 'cuda' does not support images of {height} x {width} pixels with filter_size={filter_size} in "
            f"{dtype.__name__}: their maps do not fit one thread block; use smaller images or filters, or device 'cpu'"
        )
    return min(candidates, key=_estimate_instruction_count)
