"""Vectorisation of scalar solvers over broadcast arrays of arguments."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError

Floats = float | Array  # A result is a float if every argument was a scalar.


def apply_elementwise(solve: Callable[..., tuple[float, ...]], **arguments: ArrayLike) -> list[Floats]:
    """Broadcast `arguments`, call `solve` with one float from each in order, and return one array per output."""
    arrays = {name: np.asarray(values) for name, values in arguments.items()}
    invalid_names = [name for name, array in arrays.items() if array.dtype.kind not in "biuf" or array.size == 0]
    if invalid_names:
        name = invalid_names[0]
        raise InputError(f"{name} must be a real number or a non-empty array of them, not {arguments[name]!r:.60}")
    try:
        points = np.broadcast(*arrays.values())
    except ValueError as error:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError(f"these shapes do not broadcast together: {shapes}") from error
    outputs_by_point = [solve(*map(float, point)) for point in points]
    results = [np.reshape(column, points.shape) for column in zip(*outputs_by_point, strict=True)]
    return [result if result.ndim else result.item() for result in results]
