"""The NTK and the NNGP kernel of `depth` dense ReLU layers and a dense output layer, for all depths in one pass.

The recursion runs in float64 on activations that are scaled to unit variance. Their standard deviations are restored
in the result.
"""

from concurrent.futures import ThreadPoolExecutor
from math import isfinite
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError
from interpolab.kernels.arguments import (
    compute_image_norms,
    parse_depths,
    resolve_thread_count,
    validate_kind,
    validate_range,
)
from interpolab.kernels.devices import Device, use_device, verify_against_cpu
from interpolab.kernels.radial import compute_squared_distances, parse_point_sets
from interpolab.kernels.relu import Kind, fit_relu_series

_SERIES_DEGREE = 14  # Accurate to 2e-14. Low-dimensional data needs this: its kernel's eigenvalues decay fast.
_CPU_STRIP_ENTRIES = 2**17  # The number of kernel entries in one task for a thread.


class _LayerStatistics(NamedTuple):
    """The output of each dense layer for each point, as arrays of shape (layer, point).

    The squares of `weight_fractions` and `bias_fractions` are the weights' and the biases' parts of the variance.
    """

    stds: Array
    weight_fractions: Array
    bias_fractions: Array


def compute_dense_kernel(
    points: ArrayLike,
    others: ArrayLike | None,
    depths: ArrayLike,
    kind: Kind = "ntk",
    threads: int | None = None,
    normalised: bool = False,
    bias_std: float = 0.0,
    device: Device = "cpu",
) -> Array:
    """Return the kernel between the rows of `points` and of `others`, with shape (depth, point, other), on `device`.

    Each dense layer is neural-tangents' `Dense(width, b_std=bias_std)`. The other parameters are those of `cntk`.
    `normalised` has no effect if `bias_std` is positive, because the kernel then does not decay with depth.
    """
    left, right = parse_point_sets(points, others)
    depth_array = parse_depths(depths)
    validate_kind(kind)
    if not (isfinite(bias_std) and bias_std >= 0):
        raise InputError(f"bias_std must be a finite number of at least 0, not {bias_std}")
    decay = 1.0 if normalised and bias_std == 0 else 0.5
    thread_count = resolve_thread_count(threads)
    if device != "cpu":
        sample = np.random.default_rng(0).normal(size=(3, 5))
        verify_against_cpu(
            ("dense", kind),
            lambda device: _compute_matrices(
                sample, sample, np.array([3]), kind, decay=0.5, bias_std=0.1, threads=1, device=device
            ),
        )
    return _compute_matrices(left, right, depth_array, kind, decay, bias_std, thread_count, device)


def _normalize_rows(points: Array, name: str) -> tuple[Array, Array]:
    """Return the norms of the rows of `points`, and the rows divided by them."""
    norms = compute_image_norms(points[:, None, None], name)
    return norms, points / np.where(norms, norms, 1)[:, None]


def _compute_layer_statistics(input_stds: Array, max_depth: int, decay: float, bias_std: float) -> _LayerStatistics:
    """Propagate `input_stds` through layers that multiply the variance by `decay` and add `bias_std` squared."""
    weight_stds = np.empty((max_depth + 1, len(input_stds)))
    weight_stds[0] = input_stds
    for layer in range(max_depth):
        weight_stds[layer + 1] = np.sqrt(decay) * np.hypot(weight_stds[layer], bias_std)
    stds = np.hypot(weight_stds, bias_std)
    divisors = np.where(stds, stds, 1)
    return _LayerStatistics(stds, weight_stds / divisors, bias_std / divisors)


def _add_bias(
    squared_distances: Array, tangents: Array, left: _LayerStatistics, right: _LayerStatistics, layer: int, rows: slice
) -> None:
    """Add the bias of `layer` to the state of the pairs in `rows`, as one more coordinate of the unit vectors."""
    left_weight, right_weight = left.weight_fractions[layer, rows, None], right.weight_fractions[layer]
    left_bias, right_bias = left.bias_fractions[layer, rows, None], right.bias_fractions[layer]
    weight_products = left_weight * right_weight
    squared_distances *= weight_products
    squared_distances += (left_weight - right_weight) ** 2 + (left_bias - right_bias) ** 2
    tangents *= weight_products
    tangents += 2 * left_bias * right_bias  # `tangents` is twice the kernel; see relu.py.


def _compute_matrices(
    left: Array, right: Array, depths: Array, kind: Kind, decay: float, bias_std: float, threads: int, device: Device
) -> Array:
    """Run the recursion for validated arguments. Each hidden layer multiplies the variance by `decay`."""
    max_depth = int(depths.max())
    left_norms, left_units = _normalize_rows(left, "points")
    right_norms, right_units = (left_norms, left_units) if right is left else _normalize_rows(right, "others")
    validate_range((left_norms, right_norms), 1.0 if bias_std else decay, max_depth)
    series = fit_relu_series(np.float64, _SERIES_DEGREE, kind)

    with use_device(device) as xp:
        if device == "cuda":
            from interpolab.kernels.cuda_relu import apply_relu_elementwise
        else:
            from interpolab.kernels.cpu_relu import apply_relu_elementwise

        def get_statistics(norms: Array) -> _LayerStatistics:
            statistics = _compute_layer_statistics(norms / np.sqrt(left.shape[1]), max_depth, decay, bias_std)
            return _LayerStatistics(*map(xp.asarray, statistics))

        left_statistics, right_statistics = get_statistics(left_norms), get_statistics(right_norms)
        input_distances = compute_squared_distances(left_units, right_units, xp)
        result = xp.empty((len(depths), len(left), len(right)))

        def fill_rows(rows: slice) -> None:
            squared_distances = input_distances[rows]
            tangents = xp.zeros_like(squared_distances)
            for layer in range(max_depth + 1):
                if layer > 0:
                    apply_relu_elementwise(squared_distances.ravel(), tangents.ravel(), series, layer == 1)
                if bias_std:
                    _add_bias(squared_distances, tangents, left_statistics, right_statistics, layer, rows)
                for index in np.flatnonzero(depths == layer).tolist():
                    output = result[index, rows]
                    xp.multiply(left_statistics.stds[layer, rows, None] / 2, right_statistics.stds[layer], out=output)
                    output *= tangents

        if device == "cuda":
            fill_rows(slice(None))
        else:
            height = max(_CPU_STRIP_ENTRIES // len(right), 1)
            with ThreadPoolExecutor(threads) as executor:
                list(executor.map(fill_rows, [slice(top, top + height) for top in range(0, len(left), height)]))
    return result
