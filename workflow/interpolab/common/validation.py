"""Argument validation shared by the public functions."""

import os
from math import inf, isfinite
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError


def to_real_array(values: ArrayLike, name: str, ndim: int | tuple[int, ...]) -> Array:
    """Return `values` as a float64 array with `ndim` axes, copying only if needed. Error messages use `name`."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} is not an array: {error}") from None
    if array.dtype == object:  # A DataFrame with boolean or nullable columns converts to this.
        array = _convert_object_array(array, name)
    check_real(array.dtype, name)
    allowed = ndim if isinstance(ndim, tuple) else (ndim,)
    if array.ndim not in allowed or array.size == 0:
        axes = " or ".join(map(str, allowed))
        raise InputError(f"{name} must be a non-empty array with {axes} axes, not of shape {array.shape}")
    return array.astype(np.float64, "K" if array.flags.forc else "C", copy=False)  # BLAS needs contiguous data.


def _convert_object_array(array: Array, name: str) -> Array:
    invalid_types = {cls for cls in set(map(type, array.flat)) if not issubclass(cls, Real | np.bool_)}
    if invalid_types:
        first = next(value for value in array.flat if type(value) in invalid_types)
        raise InputError(f"{name} must hold real numbers, but it holds {first!r:.60}")
    return array.astype(np.float64)


def check_real(dtype: np.dtype[np.generic], name: str) -> None:
    if dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {dtype}")


def check_squares(total: float, name: str) -> None:
    """Raise InputError unless `total`, the sum of squares of the array `name`, is finite."""
    if not isfinite(total):
        raise InputError(f"{name} holds NaN or infinite values, or ones too large to square")


def to_finite_array(values: ArrayLike, name: str, ndim: int | tuple[int, ...]) -> Array:
    """Convert `values` as `to_real_array` does, and reject NaN and infinity without a temporary array."""
    array = to_real_array(values, name, ndim)
    flat = array.ravel("K")
    check_squares(float(np.vdot(flat, flat)), name)
    return array


def check_memory(needed_bytes: float, subject: str) -> None:
    """Raise InputError if `needed_bytes` exceeds the physical memory. The message starts with `subject`."""
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else inf
    if needed_bytes > installed:
        raise InputError(
            f"{subject} would need about {needed_bytes / 1e9:,.0f} GB, and this machine has {installed / 1e9:,.0f} GB"
        )


def check_targets(targets: Array, rows: int, *, labels: bool) -> None:
    """Raise InputError unless `targets` has `rows` entries, which must be -1 or +1 if `labels` is true."""
    if rows != len(targets):
        raise InputError(f"X has {rows} rows but y has {len(targets)} {'entries' if targets.ndim == 1 else 'rows'}")
    if labels and np.count_nonzero(np.abs(targets) != 1):
        raise InputError("y must hold only the labels -1 and +1")


def validate_targets(features: Array, y: ArrayLike, *, labels: bool) -> Array:
    """Return `y` as a finite vector with one entry per row of `features`, each -1 or +1 if `labels` is true."""
    targets = to_finite_array(y, "y", 1)
    check_targets(targets, len(features), labels=labels)
    return targets
