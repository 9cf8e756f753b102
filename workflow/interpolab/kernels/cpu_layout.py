"""The memory layout of images for the convolutional recursion on a CPU.

A map holds one number per pixel. A tile holds the maps of several images, one per SIMD lane, as a flat array in the
order (row, column, lane). Zeros pad a map for the filter: a few columns between its rows, and a margin at both ends.

Pooling pairs each pixel of one image with a shifted pixel of the other. In a flat map a shift is an offset. Pixels
that it moves past the right edge reappear in the next row, beyond the padding, so one offset computes two shifts.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from interpolab.common.arrays import Array
from interpolab.kernels.convolution_geometry import Window, compute_layer_gain, compute_window_ranges

CACHE_LINE_ENTRIES = 16  # in float32
UNROLL_ENTRIES = 32  # Entries per iteration of a vectorised loop. A remainder would be processed one at a time.
_MAX_MAP_ENTRIES = 1700  # The working maps of a tile stay in the L1 cache.
_MAX_PIXEL_ENTRIES = 2**15  # All channels of a tile stay in the L2 cache.


class Layout(NamedTuple):
    """The geometry of a tile. Lengths are numbers of array entries."""

    # Only the lengths of these two tuples matter: they make the filter size a compile-time constant.
    vertical_taps: tuple[int, ...]
    horizontal_taps: tuple[int, ...]
    is_single_row: bool
    lane_count: int
    row_stride: int
    padded_pixel_count: int  # pixels, and the padding between their rows
    horizontal_margin: int  # at least the radius of the filter along a row
    margin: int  # at least the radius of the filter in the flat map, and at least UNROLL_ENTRIES
    gains: Array  # for each entry, the layer gain, or zero on the padding


class PoolingLayout(NamedTuple):
    """The offsets between two flat maps that the pooling windows need."""

    offsets: Array  # non-negative; swapping the two images gives the negative offsets
    is_offset_used: Array  # (offset, window): whether the window contains a pair of pixels at that offset
    window_ranges: Array  # (window, axis, 2, entry): see `compute_window_ranges`


def round_up(count: int, multiple: int) -> int:
    """Return the smallest multiple of `multiple` that is at least `count`."""
    return -(-count // multiple) * multiple


@cache
def build_layout(
    image_count: int, height: int, width: int, channel_count: int, filter_size: int, is_pooled: bool
) -> Layout:
    """Return the layout with the most lanes that fits the caches, for up to `image_count` images per tile."""
    map_entries = 2 * _MAX_MAP_ENTRIES if is_pooled else _MAX_MAP_ENTRIES  # Shifted maps overlap by half on average.
    max_lane_count = min(map_entries, _MAX_PIXEL_ENTRIES // channel_count) // (height * width)
    lane_count = 2 ** (max(min(max_lane_count, image_count), 1).bit_length() - 1)
    horizontal_taps = (0,) * min(filter_size, 2 * width - 1)
    # Extra vertical taps only add zeros to a single row, and let it share the compiled code of other images.
    vertical_taps = horizontal_taps if height == 1 and not is_pooled else (0,) * min(filter_size, 2 * height - 1)

    grid = np.zeros((height, width + len(horizontal_taps) // 2 * (height > 1), lane_count), np.float32)
    grid[:, :width] = compute_layer_gain(height, width, filter_size)
    row_stride = grid[0].size
    horizontal_margin = round_up(len(horizontal_taps) // 2 * lane_count, CACHE_LINE_ENTRIES)
    return Layout(
        vertical_taps=vertical_taps,
        horizontal_taps=horizontal_taps,
        is_single_row=height == 1,
        lane_count=lane_count,
        row_stride=row_stride,
        padded_pixel_count=grid.size // lane_count,
        horizontal_margin=horizontal_margin,
        margin=round_up(len(vertical_taps) // 2 * row_stride + max(horizontal_margin, 1), UNROLL_ENTRIES),
        gains=np.pad(grid.ravel(), (0, round_up(grid.size, UNROLL_ENTRIES) - grid.size)),
    )


def build_pooling_layout(layout: Layout, height: int, width: int, windows: list[Window]) -> PoolingLayout:
    """Return the offsets and the window ranges of `windows`, for images of `height` by `width` pixels in `layout`."""
    entries = np.arange(len(layout.gains) + UNROLL_ENTRIES)
    rows, columns = entries // layout.row_stride, entries % layout.row_stride // layout.lane_count
    window_ranges, window_offsets = [], []
    for window_height, window_width in windows:
        window_ranges.append(
            [compute_window_ranges(rows, height, window_height), compute_window_ranges(columns, width, window_width)]
        )
        row_offsets = np.arange(window_height)[:, None] * layout.row_stride
        window_offsets.append(row_offsets + np.arange(1 - window_width, window_width) * layout.lane_count)
    offsets = np.unique(np.abs(np.concatenate(window_offsets, axis=None)))
    is_offset_used = np.column_stack([np.isin(offsets, used) for used in window_offsets])
    return PoolingLayout(offsets, is_offset_used, np.array(window_ranges, np.float32))
