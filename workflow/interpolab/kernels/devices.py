"""The devices that compute kernels: the CPU through numpy, and a CUDA GPU through CuPy and numba-cuda."""

import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Literal, get_args

import numpy as np

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError, UncertifiedError, require_extra

Device = Literal["cpu", "cuda"]
ArrayModule = ModuleType  # numpy or cupy, conventionally called `xp`

_CPU_AGREEMENT_TOLERANCE = 1e-4  # Relative to the largest entry of a matrix. Rounding stays below 1e-5.
_verified_configurations: set[Hashable] = set()


def validate_device_extra(device: Device) -> None:
    """Raise an InputError unless `device` is a known name whose packages are installed.

    This needs no GPU, so a cluster's login node can call it before it submits jobs.
    """
    if device not in get_args(Device):
        raise InputError(f"device must be 'cpu' or 'cuda', not {device!r}")
    if device == "cuda":
        require_extra("cuda", "cupy")
        require_extra("cuda", "numba_cuda")


def validate_device(device: Device) -> None:
    """Raise an InputError unless this process can compute on `device`."""
    validate_device_extra(device)
    if device == "cuda":
        import cupy

        try:
            device_count, reason = cupy.cuda.runtime.getDeviceCount(), "CUDA reports 0 devices"
        except cupy.cuda.runtime.CUDARuntimeError as error:
            device_count, reason = 0, str(error)
        if device_count == 0:
            raise InputError(f"device is 'cuda', but no GPU is available ({reason}); use a GPU or set device to 'cpu'")


def get_array_module(device: Device) -> ArrayModule:
    """Return numpy or cupy, whichever holds the arrays of `device`."""
    if device == "cpu":
        return np
    validate_device(device)
    import cupy

    return cupy


def to_host(array: Array) -> Array:
    """Return the numpy or CuPy `array` as a numpy array."""
    return array if isinstance(array, np.ndarray) else array.get()


@contextmanager
def use_device(device: Device) -> Iterator[ArrayModule]:
    """Yield the array module of `device`, and report a lack of GPU memory as an InputError."""
    xp = get_array_module(device)
    if device == "cpu":
        yield xp
        return
    with warnings.catch_warnings():
        # Small launches are expected here: the check against the CPU makes one.
        warnings.filterwarnings("ignore", message=".*low occupancy")
        try:
            yield xp
        except xp.cuda.memory.OutOfMemoryError as error:
            raise InputError(
                f"device is 'cuda', but the GPU has too little free memory ({error}); use fewer points or another GPU"
            ) from None


def verify_against_cpu(configuration: Hashable, compute_matrices: Callable[[Device], Array]) -> None:
    """Raise an UncertifiedError if `compute_matrices("cuda")` differs from `compute_matrices("cpu")`.

    The comparison runs once per process for each `configuration`, which identifies the code that the GPU runs.
    """
    if configuration in _verified_configurations:
        return
    actual, expected = to_host(compute_matrices("cuda")), compute_matrices("cpu")
    matrix_axes = (-2, -1)
    error = np.max(np.abs(actual - expected).max(axis=matrix_axes) / np.abs(expected).max(axis=matrix_axes))
    if not error <= _CPU_AGREEMENT_TOLERANCE:
        raise UncertifiedError(
            f"the GPU's kernel entries differ from the CPU's by {error:.1e}, above the tolerance of "
            f"{_CPU_AGREEMENT_TOLERANCE:.0e}; check the CUDA installation, or set device to 'cpu'"
        )
    _verified_configurations.add(configuration)
