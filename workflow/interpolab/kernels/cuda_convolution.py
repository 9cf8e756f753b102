"""The convolutional kernel matrix on a CUDA device: the inputs of the recursion kernel, and its launches."""

from itertools import product
from math import isqrt

import numpy as np

from interpolab.common.arrays import Array
from interpolab.kernels.convolution_geometry import (
    ConvolutionTask,
    compute_layer_gain,
    compute_window_ranges,
    count_shared_windows,
)
from interpolab.kernels.cuda_recursion import build_recursion_kernel
from interpolab.kernels.cuda_tiling import AxisTiling, Tiling, select_tiling
from interpolab.kernels.devices import ArrayModule, to_host
from interpolab.kernels.relu import Real

_MAX_ARRAY_BYTES = 2**30  # The size of the largest array of one launch.
_MAX_LAUNCH_ITEM_COUNT = 2**25  # A launch then takes about a second, after which Ctrl-C takes effect.
_CACHED_IMAGE_COUNT = 32  # Consecutive pairs cycle through this many right images, which stay in the L2 cache.


def _sum_over_filter(maps: Array, axis: int, radius: int, xp: ArrayModule) -> Array:
    """Return the cyclic moving sum of `maps` along `axis`, over `radius` pixels on each side."""
    total = maps.copy()
    for distance in range(1, radius + 1):
        total += xp.roll(maps, distance, axis) + xp.roll(maps, -distance, axis)
    return total


def _build_planes(images: Array, layer_count: int, gain: Real, tiling: Tiling, xp: ArrayModule) -> Array:
    """Return the planes of `images` in the layout of `tiling`: the channels, then each layer's standard deviations."""
    image_count, height, width, channel_count = images.shape
    maps = xp.zeros((image_count, channel_count + layer_count, tiling.rows.length, tiling.columns.length), images.dtype)
    maps[:, :channel_count, :height, :width] = xp.asarray(images).transpose(0, 3, 1, 2)
    variances = xp.square(maps[:, :channel_count]).sum(axis=1)
    for plane in range(channel_count, channel_count + layer_count):
        variances = gain * _sum_over_filter(variances, 1, tiling.rows.radius, xp)
        variances = _sum_over_filter(variances, 2, tiling.columns.radius, xp)
        variances[:, height:] = variances[:, :, width:] = 0
        maps[:, plane] = xp.sqrt(variances)
    flat_maps = maps.reshape(image_count, channel_count + layer_count, -1)
    return flat_maps.take(xp.asarray(tiling.list_plane_pixels()), axis=2)


def _compute_axis_weights(axis: AxisTiling, image_length: int, window_lengths: list[int]) -> Array:
    """Return the pooling weight of each pixel and its cyclically shifted partner, by (window, shift, tile, pixel)."""
    pixels = np.arange(axis.length)
    partners = (pixels + pixels[:, None]) % axis.length
    count_for_pairs = np.vectorize(count_shared_windows, otypes=[float], excluded={0})
    weights = [
        count_for_pairs(compute_window_ranges(pixels, image_length, window_length), pixels, partners)
        for window_length in window_lengths
    ]
    return np.reshape(weights, (len(window_lengths), axis.length, axis.tile_count, axis.tile_length))


def _list_pairs(row_count: int, column_count: int, is_triangular: bool, xp: ArrayModule) -> Array:
    """Return the (row, column) indices of a block's entries, or of its lower triangle, in a cache-friendly order."""
    group_count = -(-column_count // _CACHED_IMAGE_COUNT)
    columns = xp.arange(group_count * _CACHED_IMAGE_COUNT).reshape(group_count, 1, _CACHED_IMAGE_COUNT)
    rows = xp.arange(row_count)[:, None]
    column_stops = rows + 1 if is_triangular else xp.full_like(rows, column_count)
    groups, pair_rows, offsets = xp.nonzero(columns < column_stops)
    return xp.stack([pair_rows, groups * _CACHED_IMAGE_COUNT + offsets], axis=1)


def compute_on_cuda(task: ConvolutionTask, xp: ArrayModule) -> Array:
    """Return the kernels of `task` as a numpy array of shape (window, depth, left image, right image).

    `xp` is CuPy, or numpy under numba's CUDA simulator.
    """
    left, right = task.images
    _, height, width, channel_count = left.shape
    dtype = left.dtype.type
    tiling = select_tiling(height, width, task.filter_size, task.windows != [(1, 1)], dtype)  # type: ignore[arg-type]
    gain = dtype(compute_layer_gain(height, width, task.filter_size))
    kernel = build_recursion_kernel(tiling, gain, task.series, dtype)  # type: ignore[arg-type]

    row_weights = _compute_axis_weights(tiling.rows, height, [rows for rows, _ in task.windows])
    column_weights = _compute_axis_weights(tiling.columns, width, [columns for _, columns in task.windows])
    shifts = np.argwhere(np.outer(row_weights.any(axis=(0, 2, 3)), column_weights.any(axis=(0, 2, 3))))
    distinct_depths, output_of_depth = np.unique(task.depths, return_inverse=True)
    layer_count = int(distinct_depths[-1])
    layer_outputs = np.full(layer_count, -1)
    layer_outputs[distinct_depths - 1] = range(len(distinct_depths))
    index_tables = (shifts, tiling.locate_shifted_tiles(shifts), tiling.list_neighbor_threads())
    constants = [
        *(xp.asarray(table.astype(np.uint32, order="C")) for table in index_tables),
        *(xp.asarray(weights.astype(dtype)) for weights in (row_weights, column_weights)),
        xp.asarray(layer_outputs),
    ]

    def compute_block(rows: slice, columns: slice) -> Array:
        is_triangular = task.is_symmetric and rows == columns
        left_planes = _build_planes(left[rows], layer_count, gain, tiling, xp)
        right_planes = left_planes if is_triangular else _build_planes(right[columns], layer_count, gain, tiling, xp)
        pairs = _list_pairs(len(left_planes), len(right_planes), is_triangular, xp)
        sums = xp.zeros((len(task.windows), len(distinct_depths), len(pairs)))
        block_count = -(-len(pairs) * len(shifts) // tiling.items_per_block)
        kernel[block_count, tiling.threads_per_block](left_planes, right_planes, channel_count, pairs, *constants, sums)

        block = xp.empty((*sums.shape[:2], len(left_planes), len(right_planes)))
        block[..., pairs[:, 0], pairs[:, 1]] = sums
        if is_triangular:
            block[..., pairs[:, 1], pairs[:, 0]] = sums
        block = block[:, xp.asarray(output_of_depth)]
        block *= xp.outer(xp.asarray(task.norms[0][rows]), xp.asarray(task.norms[1][columns]))
        block *= xp.asarray(task.scales)[..., None, None]
        return block

    image_bytes = (channel_count + layer_count) * tiling.plane_size * left.itemsize
    pair_bytes = 8 * max(task.scales.size, 2)
    max_pair_count = min(_MAX_ARRAY_BYTES // pair_bytes, _MAX_LAUNCH_ITEM_COUNT // len(shifts))
    block_length = max(min(isqrt(max_pair_count), _MAX_ARRAY_BYTES // image_bytes), 1)
    result = np.empty((*task.scales.shape, len(left), len(right)))
    for top, start in product(range(0, len(left), block_length), range(0, len(right), block_length)):
        if task.is_symmetric and start > top:
            continue
        rows, columns = slice(top, top + block_length), slice(start, start + block_length)
        block = compute_block(rows, columns)
        result[..., rows, columns] = to_host(block)
        if task.is_symmetric and start < top:
            result[..., columns, rows] = to_host(block.swapaxes(-1, -2))
    return result
