"""Kernels of the Euclidean distance. They take a matrix of distances, which several bandwidths can share."""

import numpy as np
from numpy.typing import ArrayLike

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError
from interpolab.common.validation import to_finite_array
from interpolab.kernels.devices import ArrayModule, Device, to_host, use_device, verify_against_cpu

_CPU_STRIP_ENTRIES = 2**16  # A strip of rows stays in the cache during the passes over it.
_GPU_STRIP_ENTRIES = 2**25
_CANCELLATION_RATIO = 1e-4  # A squared distance below this fraction of the squared norms has lost four digits.


def parse_point_sets(points: ArrayLike, others: ArrayLike | None) -> tuple[Array, Array]:
    """Return `points` and `others` as finite float64 matrices, which are the same object if `others` is None."""
    left = to_finite_array(points, "points", 2)
    right = left if others is None or others is points else to_finite_array(others, "others", 2)
    if left.shape[1] != right.shape[1]:
        raise InputError(f"points has {left.shape[1]} features, but others has {right.shape[1]}")
    return left, right


def compute_squared_distances(left: Array, right: Array, xp: ArrayModule = np) -> Array:
    """Return the squared distances between the rows of `left` and of `right`, as an array of the module `xp`.

    They come from one matrix product. Close pairs are then subtracted directly, because cancellation would leave
    duplicates at a distance of 1e-8.
    """
    is_symmetric = right is left
    left = xp.asarray(left)
    right = left if is_symmetric else xp.asarray(right)
    center = left.mean(axis=0)
    centered_left = left - center
    centered_right = centered_left if is_symmetric else right - center
    left_squares = xp.einsum("nd,nd->n", centered_left, centered_left)
    right_squares = xp.einsum("nd,nd->n", centered_right, centered_right)
    result = centered_left @ centered_right.T

    strip_entries = _CPU_STRIP_ENTRIES if xp is np else _GPU_STRIP_ENTRIES
    strip_height = max(strip_entries // len(right), 1)
    pair_batch_size = max(strip_entries // left.shape[1], 1)
    for top in range(0, len(left), strip_height):
        strip = result[top : top + strip_height]
        squared_norms = left_squares[top : top + strip_height, None] + right_squares
        strip *= -2
        strip += squared_norms
        squared_norms *= _CANCELLATION_RATIO
        close_pairs = xp.flatnonzero(strip < squared_norms)
        for start in range(0, len(close_pairs), pair_batch_size):
            rows, columns = xp.divmod(close_pairs[start : start + pair_batch_size], len(right))
            strip[rows, columns] = xp.square(left[top + rows] - right[columns]).sum(axis=1)
    return result


def _compute_distances(left: Array, right: Array, device: Device) -> Array:
    with use_device(device) as xp:
        squares = compute_squared_distances(left, right, xp)
        return xp.sqrt(squares, out=squares)


def compute_distances(points: ArrayLike, others: ArrayLike | None, device: Device = "cpu") -> Array:
    """Return the distances between the rows of `points` and of `others`, as an array on `device`.

    `others=None` stands for `points`.
    """
    left, right = parse_point_sets(points, others)
    if device != "cpu":
        sample = np.random.default_rng(0).normal(size=(3, 5))
        verify_against_cpu("distances", lambda device: _compute_distances(sample, sample, device))
    return _compute_distances(left, right, device)


def compute_median_distance(distances: Array) -> float:
    """Return the default bandwidth: the median of the square matrix `distances` over distinct pairs of points."""
    pair_distances = to_host(distances)[np.tri(len(distances), k=-1, dtype=bool)]
    median = float(np.median(pair_distances, overwrite_input=True)) if len(pair_distances) else 0.0
    if median == 0:
        raise InputError("the median distance between training points is zero: set `bandwidth`")
    return median


def rbf(distances: Array, bandwidth: float) -> Array:
    """Return exp(-distances^2 / (2 bandwidth^2)), on the device that holds `distances`."""
    exponent = distances / bandwidth
    exponent *= exponent
    exponent *= -0.5
    return np.exp(exponent, out=exponent)


def laplace(distances: Array, bandwidth: float) -> Array:
    """Return exp(-distances / bandwidth), on the device that holds `distances`."""
    exponent = distances / -bandwidth
    return np.exp(exponent, out=exponent)
