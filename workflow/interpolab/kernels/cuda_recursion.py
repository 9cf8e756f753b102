"""The convolutional recursion as a CUDA kernel, for the tiles of cuda_tiling.py.

A thread keeps the maps of `squared_distance` and `tangent` (see relu.py) of its tile in registers, and exchanges the
tile's border with its neighbours through shared memory. The compiler keeps an array in registers only if it unrolls
every loop over it, so all loop bounds are constants of the closures below. After a change, check that
`ptxas -v` reports "0 bytes stack frame".
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numba import cuda

from interpolab.common.arrays import Array
from interpolab.kernels.cuda_relu import CudaKernel, apply_relu_on_cuda, compile_device_function
from interpolab.kernels.cuda_tiling import AxisTiling, Tiling
from interpolab.kernels.relu import Real, ReluSeries, f32

DISTANCE, TANGENT = 0, 1  # The indices of the two maps.
unsigned = np.uint64  # An unsigned index skips numba's wraparound check.
DeviceFunction = Callable[..., None]


def _build_axis_convolution(
    axis: AxisTiling, line_count: int, is_vertical: bool, gain: Real, dtype: type[Real]
) -> DeviceFunction:
    """Return a device function that sums a tile's maps over the filter along `axis`, and multiplies them by `gain`.

    The tile has `line_count` lines along that axis: its columns if `is_vertical`, and otherwise its rows.
    """
    length, radius = axis.tile_length, axis.radius
    pixel_stride, line_stride = (line_count, 1) if is_vertical else (1, length)
    padded_length = length + 2 * radius

    @compile_device_function
    def convolve_axis(maps: Array, borders: Array, previous_thread: int, thread: int, next_thread: int) -> None:
        # `borders` has the axes (line, first or last pixels, pixel, thread, map).
        for line in range(line_count):
            for k in range(radius):
                for m in range(2):
                    borders[line, 0, k, thread, m] = maps[m, line * line_stride + k * pixel_stride]
                for m in range(2):
                    borders[line, 1, k, thread, m] = maps[m, line * line_stride + (length - radius + k) * pixel_stride]
        cuda.syncthreads()
        padded = cuda.local.array(padded_length, dtype)
        for line in range(line_count):
            for m in range(2):
                for k in range(radius):
                    padded[k] = borders[line, 1, k, previous_thread, m]
                    padded[radius + length + k] = borders[line, 0, k, next_thread, m]
                for k in range(length):
                    padded[radius + k] = maps[m, line * line_stride + k * pixel_stride]
                # Two adjacent outputs share all but one of their terms.
                for pair in range((length + 1) // 2):
                    k = 2 * pair
                    shared_sum = padded[k + 1] if radius > 0 else f32(0)
                    for tap in range(1, 2 * radius):
                        shared_sum += padded[k + 1 + tap]
                    shared_sum *= gain
                    maps[m, line * line_stride + k * pixel_stride] = shared_sum + gain * padded[k]
                    if k + 1 < length:
                        last_term = padded[k + 1 + 2 * radius]
                        maps[m, line * line_stride + (k + 1) * pixel_stride] = shared_sum + gain * last_term

    return convolve_axis


def _build_activation(tiling: Tiling, series: ReluSeries, is_first_layer: bool) -> DeviceFunction:
    """Return a device function that applies the ReLU step with `series` to the maps of a tile."""
    tile_height, tile_width = tiling.rows.tile_length, tiling.columns.tile_length
    row_stride, column_stride = tiling.plane_strides

    @compile_device_function
    def activate_column(
        maps: Array, left_stds: Array, left_start: int, right_stds: Array, right_start: int, column: int
    ) -> None:
        for row in range(tile_height):
            pixel, entry = row * tile_width + column, unsigned(row * row_stride + column * column_stride)
            left_std, right_std = left_stds[left_start + entry], right_stds[right_start + entry]
            squared_distance, tangent = apply_relu_on_cuda(
                left_std, right_std, maps[DISTANCE, pixel], maps[TANGENT, pixel], series, is_first_layer
            )
            is_inside = left_std * right_std > f32(0)  # Otherwise a pixel is paired with padding.
            maps[DISTANCE, pixel] = squared_distance if is_inside else (left_std - right_std) * (left_std - right_std)
            maps[TANGENT, pixel] = tangent if is_inside else f32(0)

    @compile_device_function
    def activate_tile(maps: Array, left_stds: Array, left_start: int, right_stds: Array, right_start: int) -> None:
        # The compiler would not unroll a loop of this size over the at most three columns.
        activate_column(maps, left_stds, left_start, right_stds, right_start, 0)
        if tile_width > 1:
            activate_column(maps, left_stds, left_start, right_stds, right_start, 1)
        if tile_width > 2:
            activate_column(maps, left_stds, left_start, right_stds, right_start, 2)

    return activate_tile


@cache
def build_recursion_kernel(tiling: Tiling, gain: Real, series: ReluSeries, dtype: type[Real]) -> CudaKernel:
    """Return the kernel for `tiling`, with the layer `gain` and the ReLU `series` as constants of type `dtype`."""
    tile_height, tile_width = tiling.rows.tile_length, tiling.columns.tile_length
    column_tile_count = tiling.columns.tile_count
    tile_size = tile_height * tile_width
    threads_per_item, threads_per_block = tiling.threads_per_item, tiling.threads_per_block
    items_per_block = tiling.items_per_block
    row_stride, column_stride = tiling.plane_strides
    row_border_shape = (tile_width, 2, tiling.rows.border_length, threads_per_block, 2)
    column_border_shape = (tile_height, 2, tiling.columns.border_length, threads_per_block, 2)

    convolve_vertically = _build_axis_convolution(tiling.rows, tile_width, True, gain, dtype)
    convolve_horizontally = _build_axis_convolution(tiling.columns, tile_height, False, dtype(1), dtype)
    activate_first_layer = _build_activation(tiling, series, is_first_layer=True)
    activate_later_layer = _build_activation(tiling, series, is_first_layer=False)

    @compile_device_function
    def add_channel_distances(
        maps: Array, left_pixels: Array, left_start: int, right_pixels: Array, right_start: int
    ) -> None:
        for row in range(tile_height):
            for column in range(tile_width):
                entry = unsigned(row * row_stride + column * column_stride)
                difference = left_pixels[left_start + entry] - right_pixels[right_start + entry]
                maps[DISTANCE, row * tile_width + column] += difference * difference

    @compile_device_function
    def sum_weighted_tangents(maps: Array, row_weights: Array, column_weights: Array) -> Real:
        total = f32(0)
        for column in range(tile_width):
            column_total = f32(0)
            for row in range(tile_height):
                column_total += row_weights[row] * maps[TANGENT, row * tile_width + column]
            total += column_weights[column] * column_total
        return total

    @cuda.jit(fastmath=True)
    def accumulate_tangents(
        left_planes: Array,
        right_planes: Array,
        channel_count: int,
        pairs: Array,
        shifts: Array,
        shifted_tile_starts: Array,
        neighbor_threads: Array,
        row_weights: Array,
        column_weights: Array,
        layer_outputs: Array,
        sums: Array,
    ) -> None:
        """Add each work item's pooled tangents to `sums`, which has shape (window, output, pair).

        The planes have shape (image, plane, entry). A row of `pairs` holds the indices of a left and a right image,
        and a row of `shifts` holds a row shift and a column shift. `Tiling` describes the next two arrays. The weights
        have shape (window, shift, tile, pixel). `layer_outputs` maps a layer to its output index, or to -1.
        """
        row_borders = cuda.shared.array(row_border_shape, dtype)
        column_borders = cuda.shared.array(column_border_shape, dtype)
        partial_sums = cuda.shared.array(threads_per_block, dtype)
        maps = cuda.local.array((2, tile_size), dtype)

        thread = unsigned(cuda.threadIdx.x)
        item_in_block, tile = thread // unsigned(threads_per_item), thread % unsigned(threads_per_item)
        above, below = neighbor_threads[0, thread], neighbor_threads[1, thread]
        before, after = neighbor_threads[2, thread], neighbor_threads[3, thread]

        # Threads beyond the last item repeat it without storing anything, since all must reach every barrier.
        item = unsigned(cuda.blockIdx.x * items_per_block) + item_in_block
        last_item = unsigned(len(pairs) * len(shifts) - 1)
        is_storing = tile == unsigned(0) and item <= last_item
        pair, shift = min(item, last_item) // unsigned(len(shifts)), min(item, last_item) % unsigned(len(shifts))
        left, right = left_planes[unsigned(pairs[pair, 0])], right_planes[unsigned(pairs[pair, 1])]
        left_start, right_start = tile, unsigned(shifted_tile_starts[shift, tile])

        for pixel in range(tile_size):
            maps[DISTANCE, pixel] = maps[TANGENT, pixel] = 0
        for channel in range(channel_count):
            add_channel_distances(maps, left[unsigned(channel)], left_start, right[unsigned(channel)], right_start)

        for layer in range(len(layer_outputs)):
            # Each exchange buffer is rewritten only after the barrier of the other convolution.
            convolve_vertically(maps, row_borders, above, thread, below)
            convolve_horizontally(maps, column_borders, before, thread, after)
            plane = unsigned(channel_count + layer)
            if layer == 0:
                activate_first_layer(maps, left[plane], left_start, right[plane], right_start)
            else:
                activate_later_layer(maps, left[plane], left_start, right[plane], right_start)

            output = layer_outputs[layer]
            for window in range(len(sums) if output >= 0 else 0):
                partial_sums[thread] = sum_weighted_tangents(
                    maps,
                    row_weights[unsigned(window), shifts[shift, 0], tile // unsigned(column_tile_count)],
                    column_weights[unsigned(window), shifts[shift, 1], tile % unsigned(column_tile_count)],
                )
                cuda.syncthreads()
                if is_storing:
                    total = f32(0)
                    for other_tile in range(threads_per_item):
                        total += partial_sums[thread + unsigned(other_tile)]
                    cuda.atomic.add(sums, (window, output, pair), np.float64(total))
                cuda.syncthreads()

    return accumulate_tangents
