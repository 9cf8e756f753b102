"""The ReLU step compiled for CUDA devices."""

from collections.abc import Callable
from functools import cache, partial
from typing import Protocol

from numba import cuda

from interpolab.common.arrays import Array
from interpolab.kernels.relu import ReluSeries, apply_relu

_BLOCK_THREAD_COUNT = 256


class CudaKernel(Protocol):
    """A compiled kernel, which is launched as `kernel[block_count, threads_per_block](*arguments)`."""

    def __getitem__(self, launch_shape: tuple[int, int]) -> Callable[..., None]: ...


compile_device_function = partial(cuda.jit, device=True, fastmath=True)
apply_relu_on_cuda = compile_device_function(apply_relu)


@cache
def _build_elementwise_kernel(series: ReluSeries) -> CudaKernel:
    """Return a CUDA kernel with one thread per entry, and with `series` as compile-time constants."""

    @cuda.jit
    def update_entry(squared_distances: Array, tangents: Array, is_first_layer: bool) -> None:
        i = cuda.grid(1)
        if i < len(tangents):
            squared_distances[i], tangents[i] = apply_relu_on_cuda(
                1.0, 1.0, squared_distances[i], tangents[i], series, is_first_layer
            )

    return update_entry


def apply_relu_elementwise(squared_distances: Array, tangents: Array, series: ReluSeries, is_first_layer: bool) -> None:
    """Apply the ReLU step in place to the CuPy vectors `squared_distances` and `tangents`, at unit variance."""
    thread_count = min(len(tangents), _BLOCK_THREAD_COUNT)
    block_count = -(-len(tangents) // thread_count)
    _build_elementwise_kernel(series)[block_count, thread_count](squared_distances, tangents, is_first_layer)
