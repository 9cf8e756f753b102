"""The pooling weights and the scaling of the convolutional kernels, which the CPU and CUDA code share."""

from collections.abc import Sequence
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError
from interpolab.kernels.relu import Real, ReluSeries, f32

WindowSize = int | Literal["all"]
Window = tuple[int, int]  # height and width


class ConvolutionTask(NamedTuple):
    """The inputs of the recursion on either device.

    The kernel entry of (window, depth, i, j) is `scales[window, depth] * norms[0][i] * norms[1][j]` times the sum of
    `tangent` over pairs of pixels, each counted once for every position of the window that contains both.
    """

    images: tuple[Array, Array]  # left and right, each (count, height, width, channels) and divided by its norm
    norms: tuple[Array, Array]
    is_symmetric: bool
    depths: Array
    filter_size: int
    windows: list[Window]
    scales: Array
    series: ReluSeries


def parse_windows(pooling: WindowSize | Sequence[WindowSize], height: int, width: int) -> list[Window]:
    """Return the window of each value of `pooling`, for images of `height` by `width` pixels."""
    sizes = np.array(pooling, object, ndmin=1)
    max_size = min(height, width)
    valid_sizes = ["all", *range(1, max_size + 1)]
    if sizes.ndim > 1 or not len(sizes) or any(size is True or size not in valid_sizes for size in sizes):
        raise InputError(
            f"pooling must be 'all' or an integer from 1 to {max_size} for images of {height} x {width}, "
            f"not {', '.join(map(repr, sizes.tolist())) or pooling}"
        )
    return [(height, width) if size == "all" else (int(size), int(size)) for size in sizes]


def compute_window_ranges(indices: Array, axis_length: int, window_length: int) -> Array:
    """Return the start and the stop of the window positions that contain each of `indices`, with shape (2, index).

    The range is empty for an index of `axis_length` or more, which is padding.
    """
    starts = np.maximum(indices - window_length + 1, 0)
    stops = np.minimum(indices, axis_length - window_length) + 1
    return np.array([starts, stops]) * (indices < axis_length)


def count_shared_windows(ranges: Array, index: int, other_index: int) -> Real:
    """Return the number of window positions that contain two pixels, from the `ranges` of `compute_window_ranges`.

    This is plain Python, which numba can compile.
    """
    count = min(ranges[1, index], ranges[1, other_index]) - max(ranges[0, index], ranges[0, other_index])
    return max(count, f32(0))


@cache
def compute_filter_growth(height: int, width: int, filter_size: int) -> float:
    """Return the largest eigenvalue of the zero-padded sum over a filter, for a map of `height` by `width` pixels."""
    growth = 1.0
    for length in (height, width):
        indices = np.arange(length)
        growth *= np.linalg.eigvalsh(np.abs(indices - indices[:, None]) <= filter_size // 2)[-1]
    return float(growth)


def compute_layer_gain(height: int, width: int, filter_size: int) -> np.float32:
    """Return the factor on each sum over the filter that keeps the maps of order one at any depth."""
    return np.float32(1 / compute_filter_growth(height, width, filter_size))


def compute_layer_decay(height: int, width: int, filter_size: int) -> float:
    """Return the asymptotic factor by which a layer shrinks the kernel, on the scale of neural-tangents."""
    return compute_filter_growth(height, width, filter_size) / (2 * filter_size**2)


def compute_output_scales(
    image_shape: tuple[int, ...], depths: Array, filter_size: int, windows: list[Window], decay: float
) -> Array:
    """Return `ConvolutionTask.scales` for a kernel that shrinks by `decay` per layer, with shape (window, depth)."""
    height, width, channel_count = image_shape
    gain = float(compute_layer_gain(height, width, filter_size))
    layer_factor = decay / (gain * compute_filter_growth(height, width, filter_size))
    # Each position of a window averages over all pairs of its pixels.
    term_counts = [(height - rows + 1) * (width - columns + 1) * (rows * columns) ** 2 for rows, columns in windows]
    return layer_factor**depths / (2 * channel_count * np.array(term_counts, float)[:, None])
