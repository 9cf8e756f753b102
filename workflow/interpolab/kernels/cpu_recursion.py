"""The convolutional recursion compiled for the CPU. It pairs one left image with a tile of right images at a time.

Each pair has a map of `squared_distance` and a map of `tangent` (see relu.py), in the layout of cpu_layout.py.
Convolution never mixes two shifts between the images, so pooling runs the same recursion once for each offset.

A map holds one number per pixel. A tile holds several images, one per SIMD lane. Its planes are one map per channel,
then one map of standard deviations per layer. The layer gain is a factor that keeps the maps of order one at any depth.
"""

from typing import Literal, NamedTuple

import numpy as np

from interpolab.common.arrays import Array
from interpolab.common.compiled import compile_cached
from interpolab.kernels.convolution_geometry import count_shared_windows
from interpolab.kernels.cpu_layout import CACHE_LINE_ENTRIES, UNROLL_ENTRIES, Layout, PoolingLayout
from interpolab.kernels.cpu_relu import FASTMATH, apply_relu_on_cpu, compile_internal
from interpolab.kernels.relu import Real, ReluSeries, f32

_CACHE_LINE_BYTES = 64
_CHANNEL_GROUP_SIZE = 4

unsigned = np.uintp  # An unsigned index skips numba's wraparound check, which prevents vectorisation.
TrueOrNone = Literal[True] | None  # None means False: numba removes such branches at compile time.
_count_shared_windows = compile_internal(forceinline=True)(count_shared_windows)


class Block(NamedTuple):
    """The rows top:bottom and the columns left:right of a kernel."""

    top: int
    bottom: int
    left: int
    right: int


class Overlap(NamedTuple):
    """Entry i of the left maps is paired with entry i + `offset` of the right maps, for i below `length`."""

    offset: int
    length: int


@compile_internal
def _sum_taps(values: Array, center: int, stride: int, taps: tuple[int, ...]) -> Real:
    """Return the sum of `len(taps)` entries of `values` around `center`, at intervals of `stride`."""
    first = center - len(taps) // 2 * stride
    total = values[unsigned(first)]
    for tap in range(1, len(taps)):
        total += values[unsigned(first + tap * stride)]
    return total


@compile_internal(forceinline=True)
def _sum_vertically(values: Array, entry: int, layout: Layout) -> Real:
    return _sum_taps(values, entry, layout.row_stride, layout.vertical_taps)


@compile_internal(forceinline=True)
def _sum_horizontally(values: Array, entry: int, layout: Layout) -> Real:
    return _sum_taps(values, entry, layout.lane_count, layout.horizontal_taps)


@compile_internal
def _load_tile(images: Array, tile: Array, scratch: Array, layout: Layout) -> None:
    """Fill `tile` with a map per channel of `images`, then a map per layer of the pre-activations' standard deviations.

    Lanes beyond the number of images repeat the first image, so a single image is broadcast to all lanes.
    """
    count, height, width, channel_count = images.shape
    margin = layout.margin
    length = len(layout.gains)
    variance, summed = scratch[0], scratch[1]
    for i in range(length):
        variance[unsigned(margin + i)] = 0
    for channel in range(channel_count):
        pixels = tile[channel]
        for row in range(height):
            for column in range(width):
                entry = margin + row * layout.row_stride + column * layout.lane_count
                first_pixel = images[0, row, column, channel]
                for lane in range(layout.lane_count):
                    pixels[unsigned(entry + lane)] = first_pixel
                for lane in range(1, count):
                    pixels[unsigned(entry + lane)] = images[unsigned(lane), row, column, channel]
        for i in range(length):
            variance[unsigned(margin + i)] += pixels[unsigned(margin + i)] ** 2
    for layer in range(channel_count, len(tile)):
        for i in range(length):
            summed[unsigned(margin + i)] = layout.gains[i] * _sum_vertically(variance, margin + i, layout)
        stds = tile[layer]
        for i in range(length):
            value = _sum_horizontally(summed, margin + i, layout)
            value = value if layout.gains[i] else f32(0)
            variance[unsigned(margin + i)] = value
            stds[unsigned(margin + i)] = np.sqrt(value)


@compile_internal
def _compute_input_distances(
    left_tile: Array, right_tile: Array, channel_count: int, overlap: Overlap, squared_distance: Array, margin: int
) -> None:
    """Fill the map `squared_distance` with the squared differences of the two tiles, summed over the channels."""
    grouped_count = channel_count - channel_count % _CHANNEL_GROUP_SIZE
    for i in range(overlap.length):
        squared_distance[unsigned(margin + i)] = 0
    for channel in range(0, grouped_count, _CHANNEL_GROUP_SIZE):  # Grouping saves loads and stores of the sum.
        for i in range(overlap.length):
            left_entry, right_entry = unsigned(margin + i), unsigned(margin + overlap.offset + i)
            total = f32(0)
            for k in range(_CHANNEL_GROUP_SIZE):
                total += (
                    left_tile[unsigned(channel + k), left_entry] - right_tile[unsigned(channel + k), right_entry]
                ) ** 2
            squared_distance[left_entry] += total
    for channel in range(grouped_count, channel_count):
        for i in range(overlap.length):
            left_entry, right_entry = unsigned(margin + i), unsigned(margin + overlap.offset + i)
            squared_distance[left_entry] += (
                left_tile[unsigned(channel), left_entry] - right_tile[unsigned(channel), right_entry]
            ) ** 2


@compile_internal(forceinline=True)
def _fill_margins(
    left_tile: Array, right_tile: Array, planes: range, overlap: Overlap, maps: tuple[Array, Array], margin: int
) -> None:
    """Reset the margins of `maps` around `overlap`.

    In a margin only one image has pixels, so the squared distance is the sum of its squared values over `planes`.
    """
    after = margin + overlap.length
    for i in range(margin):
        maps[0][unsigned(i)] = maps[0][unsigned(after + i)] = 0
        maps[1][unsigned(i)] = maps[1][unsigned(after + i)] = 0
    for plane in planes:
        for i in range(margin):
            maps[0][unsigned(i)] += right_tile[unsigned(plane), unsigned(overlap.offset + i)] ** 2
            maps[0][unsigned(after + i)] += left_tile[unsigned(plane), unsigned(after + i)] ** 2


@compile_internal
def _convolve_vertically(
    maps: tuple[Array, Array], summed: tuple[Array, Array], length: int, layout: Layout, is_pooled: TrueOrNone
) -> None:
    """Write the vertical half of the separable convolution of `maps`, times the layer gain, to `summed`."""
    horizontal_margin = 0 if is_pooled is None else layout.horizontal_margin
    start = layout.margin - horizontal_margin
    common_gain = layout.gains[0]
    for i in range(length + 2 * horizontal_margin):
        gain = layout.gains[i] if is_pooled is None else common_gain
        squared_distance = gain * _sum_vertically(maps[0], start + i, layout)
        tangent = gain * _sum_vertically(maps[1], start + i, layout)
        summed[0][unsigned(start + i)] = squared_distance
        summed[1][unsigned(start + i)] = tangent


@compile_internal(forceinline=True)
def _finish_layer(
    left_tile: Array,
    right_tile: Array,
    plane: int,
    overlap: Overlap,
    summed: tuple[Array, Array],
    maps: tuple[Array, Array],
    tangent_map: Array,
    layout: Layout,
    is_pooled: TrueOrNone,
    series: ReluSeries,
    is_first_layer: bool,
    is_output: bool,
    is_single_row: bool,
) -> None:
    """Convolve `summed` horizontally, apply the ReLU step, and write the new state to `maps`.

    `plane` is the index of the layer's standard deviations in the tiles. If `is_output`, `tangent_map` receives the
    tangents, multiplied by the layer gain.
    """
    for i in range(overlap.length):
        entry = layout.margin + i
        gain = layout.gains[i]
        left_std, right_std = (
            left_tile[unsigned(plane), unsigned(entry)],
            right_tile[unsigned(plane), unsigned(entry + overlap.offset)],
        )
        squared_distance = _sum_horizontally(summed[0], entry, layout)
        tangent = _sum_horizontally(summed[1], entry, layout)
        squared_distance, tangent = apply_relu_on_cpu(
            left_std, right_std, squared_distance, tangent, series, is_first_layer
        )
        if is_pooled is not None:
            is_inside = left_std * right_std > 0  # Otherwise a pixel is paired with padding.
            squared_distance = squared_distance if is_inside else (left_std - right_std) * (left_std - right_std)
            tangent = tangent if is_inside else f32(0)
        if is_output:
            tangent_map[i] = gain * tangent
        if is_single_row:  # The next vertical convolution would only apply the gain, so it is skipped.
            squared_distance *= gain
            tangent *= gain
        maps[0][unsigned(entry)] = squared_distance
        maps[1][unsigned(entry)] = tangent


@compile_internal
def _sum_pixels(tangent_map: Array, layout: Layout, sums: Array) -> None:
    """Write the sum over the pixels of each lane of the map `tangent_map` to `sums`, overwriting `tangent_map`.

    Pairwise summation keeps the loops long, and its order does not depend on the number of lanes.
    """
    lane_count = layout.lane_count
    remaining_count = layout.padded_pixel_count
    while remaining_count > 1:
        half = remaining_count // 2
        remaining_count -= half
        for i in range(half * lane_count):
            tangent_map[i] += tangent_map[unsigned(remaining_count * lane_count + i)]
    for lane in range(lane_count):
        sums[lane] = tangent_map[lane]


@compile_internal
def _run_recursion(
    left_tile: Array,
    right_tile: Array,
    overlap: Overlap,
    layer_mask: Array,
    scratch: Array,
    layout: Layout,
    is_pooled: TrueOrNone,
    series: ReluSeries,
    results: Array,
) -> None:
    """Run all layers for one `overlap`, and fill the rows of `results` that `layer_mask` selects.

    A row receives the sum of the tangents over the pixels or, if `is_pooled`, their map.
    """
    channel_count = len(left_tile) - len(layer_mask)
    maps = scratch[0], scratch[1]
    summed = scratch[2], scratch[3]
    is_single_row = is_pooled is None and layout.is_single_row
    _compute_input_distances(left_tile, right_tile, channel_count, overlap, maps[0], layout.margin)
    for layer in range(len(layer_mask)):
        plane = channel_count + layer
        if is_pooled is not None:
            _fill_margins(left_tile, right_tile, range(plane - 1 if layer else 0, plane), overlap, maps, layout.margin)
        if is_single_row and layer > 0:
            maps, summed = summed, maps
        else:
            _convolve_vertically(maps, summed, overlap.length, layout, is_pooled)
        tangent_map = scratch[4] if is_pooled is None else results[layer]
        # Constant flags make the compiler generate a specialised loop for each case.
        if layer == 0:
            _finish_layer(
                left_tile,
                right_tile,
                plane,
                overlap,
                summed,
                maps,
                tangent_map,
                layout,
                is_pooled,
                series,
                is_first_layer=True,
                is_output=True,
                is_single_row=is_single_row,
            )
        elif is_pooled is None and is_single_row:
            _finish_layer(
                left_tile,
                right_tile,
                plane,
                overlap,
                summed,
                maps,
                tangent_map,
                layout,
                is_pooled,
                series,
                is_first_layer=False,
                is_output=True,
                is_single_row=True,
            )
        elif layer_mask[layer]:
            _finish_layer(
                left_tile,
                right_tile,
                plane,
                overlap,
                summed,
                maps,
                tangent_map,
                layout,
                is_pooled,
                series,
                is_first_layer=False,
                is_output=True,
                is_single_row=False,
            )
        else:
            _finish_layer(
                left_tile,
                right_tile,
                plane,
                overlap,
                summed,
                maps,
                tangent_map,
                layout,
                is_pooled,
                series,
                is_first_layer=False,
                is_output=False,
                is_single_row=False,
            )
        if is_pooled is None and layer_mask[layer]:
            _sum_pixels(tangent_map, layout, results[layer])


@compile_internal
def _allocate_maps(count: int, length: int, like: Array) -> Array:
    """Return `count` zero maps of at least `length` entries, with the dtype of `like`.

    Each map starts on a cache line, because a vector that spans two lines takes twice as long to load.
    """
    length = -(-length // CACHE_LINE_ENTRIES) * CACHE_LINE_ENTRIES
    padded = np.zeros(count * length + CACHE_LINE_ENTRIES, like.dtype)
    skip = -np.int64(padded.ctypes.data) % _CACHE_LINE_BYTES // like.itemsize
    return padded[skip : skip + count * length].reshape(count, length)


@compile_internal
def _compute_pooling_weights(window_ranges: Array, overlap: Overlap, weights: Array) -> None:
    """Fill `weights` with the number of window positions that contain each pair of pixels in `overlap`."""
    row_ranges, column_ranges = window_ranges[0], window_ranges[1]
    for i in range(overlap.length):
        j = unsigned(i + overlap.offset)
        weights[i] = _count_shared_windows(row_ranges, i, j) * _count_shared_windows(column_ranges, i, j)


@compile_internal
def _run_pooled_recursion(
    left_tile: Array,
    right_tile: Array,
    layer_mask: Array,
    scratch: Array,
    layout: Layout,
    pooling: PoolingLayout,
    series: ReluSeries,
    kernels: Array,
) -> None:
    """Fill `kernels` with the tangents of all pairs of pixels, weighted by the pooling windows and summed.

    `kernels` has a row per window and layer, and a column per lane. Only the layers in `layer_mask` are computed.
    """
    layer_count = len(layer_mask)
    tangents = _allocate_maps(2 * layer_count, len(layout.gains), left_tile)
    forward, backward = tangents[:layer_count], tangents[layer_count:]
    totals = _allocate_maps(len(kernels), len(layout.gains), left_tile)
    weights = scratch[4]
    for step in range(len(pooling.offsets)):
        offset = pooling.offsets[step]
        entry_count = layout.padded_pixel_count * layout.lane_count - offset
        overlap = Overlap(offset, -(-entry_count // UNROLL_ENTRIES) * UNROLL_ENTRIES)  # This rounds the length up.
        _run_recursion(left_tile, right_tile, overlap, layer_mask, scratch, layout, True, series, forward)
        if offset > 0:  # Offset 0 comes first, while `backward` is still zero.
            _run_recursion(right_tile, left_tile, overlap, layer_mask, scratch, layout, True, series, backward)
        for window in range(len(pooling.window_ranges)):
            if pooling.is_offset_used[step, window]:
                _compute_pooling_weights(pooling.window_ranges[window], overlap, weights)
                for layer in range(layer_count):
                    output = unsigned(window * layer_count + layer)
                    for i in range(overlap.length if layer_mask[layer] else 0):
                        totals[output, i] += weights[i] * (forward[layer, i] + backward[layer, i])
    for row in range(len(kernels)):
        _sum_pixels(totals[row], layout, kernels[row])


@compile_cached(fastmath=FASTMATH)
def fill_block(
    images: tuple[Array, Array],
    norms: tuple[Array, Array],
    depths: Array,
    scales: Array,
    is_symmetric: bool,
    layout: Layout,
    pooling: PoolingLayout | None,
    series: ReluSeries,
    result: Array,
    block: Block,
) -> None:
    """Write one `block` of `result`, which has shape (window, depth, left image, right image).

    `images`, `norms`, `depths`, `scales`, `is_symmetric` and `series` are fields of `ConvolutionTask`, with `scales`
    divided by the layer gain. If `is_symmetric`, only the lower triangle is computed, and it is mirrored.
    """
    left_images, right_images = images
    layer_mask = np.zeros(max(depths), f32)
    for depth in depths:
        layer_mask[depth - 1] = 1
    lane_count = layout.lane_count
    full_overlap = Overlap(0, len(layout.gains))
    length = full_overlap.length + 2 * layout.margin
    plane_count = left_images.shape[3] + len(layer_mask)
    load_scratch = _allocate_maps(2, length, left_images)
    scratch = _allocate_maps(5, length, left_images)
    kernels = _allocate_maps(len(result) * len(layer_mask), lane_count, left_images)
    left_tile = _allocate_maps(plane_count, length, left_images)
    starts = range(block.left, block.right, lane_count)
    tiles = _allocate_maps(len(starts) * plane_count, length, left_images)
    for tile, start in enumerate(starts):
        _load_tile(
            right_images[start : start + lane_count],
            tiles[tile * plane_count : (tile + 1) * plane_count],
            load_scratch,
            layout,
        )
    for i in range(block.top, block.bottom):
        _load_tile(left_images[i : i + 1], left_tile, load_scratch, layout)
        left_norm = norms[0][i]
        end = min(block.right, i + 1) if is_symmetric else block.right
        for tile, start in enumerate(range(block.left, end, lane_count)):
            right_tile = tiles[tile * plane_count : (tile + 1) * plane_count]
            if pooling is None:
                _run_recursion(left_tile, right_tile, full_overlap, layer_mask, scratch, layout, None, series, kernels)
            else:
                _run_pooled_recursion(left_tile, right_tile, layer_mask, scratch, layout, pooling, series, kernels)
            used_lane_count = min(lane_count, end - start)
            for window in range(len(result)):
                for k in range(len(depths)):
                    sums = kernels[window * len(layer_mask) + depths[k] - 1]
                    row = result[window, k, i]
                    scale = scales[window, k]
                    for j in range(used_lane_count):
                        row[unsigned(start + j)] = sums[j] * (left_norm * norms[1][unsigned(start + j)] * scale)
                    for j in range(used_lane_count if is_symmetric else 0):
                        result[window, k, unsigned(start + j), i] = row[unsigned(start + j)]
