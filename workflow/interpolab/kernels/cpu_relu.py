"""The ReLU step compiled for the CPU, and the numba options that the CPU kernels share."""

from functools import partial

import numba

from interpolab.common.arrays import Array
from interpolab.common.compiled import compile_cached
from interpolab.kernels.relu import ReluSeries, apply_relu

FASTMATH = {"contract", "nnan", "nsz"}
# A decorator for functions that only compiled code calls. They compile faster without wrappers.
compile_internal = partial(
    numba.njit, no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy", fastmath=FASTMATH
)

# Callers pass the series as an argument, because LLVM would reload constants in every iteration of a loop.
apply_relu_on_cpu = compile_internal(forceinline=True)(apply_relu)


@compile_cached(fastmath=FASTMATH)
def apply_relu_elementwise(squared_distances: Array, tangents: Array, series: ReluSeries, is_first_layer: bool) -> None:
    """Apply the ReLU step in place to the vectors `squared_distances` and `tangents`, at unit variance."""
    # A constant flag in each loop lets the compiler remove the other branch.
    if is_first_layer:
        for i in range(len(tangents)):
            squared_distances[i], tangents[i] = apply_relu_on_cpu(1.0, 1.0, squared_distances[i], 0.0, series, True)
    else:
        for i in range(len(tangents)):
            squared_distances[i], tangents[i] = apply_relu_on_cpu(
                1.0, 1.0, squared_distances[i], tangents[i], series, False
            )
