"""A worker process in which numba simulates CUDA, and a mock stands in for CuPy."""

import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest


class CUDARuntimeError(RuntimeError):
    pass


def unwrap_arrays(value, allows_host=False):
    """Return `value` with each DeviceArray replaced by its data. Like CuPy, reject a host array."""
    if isinstance(value, tuple | list):
        return type(value)(unwrap_arrays(item, allows_host) for item in value)
    if isinstance(value, np.ndarray) and not allows_host:
        raise TypeError("a host array was passed where CuPy needs a device array")
    return value.host_data if isinstance(value, DeviceArray) else value


def wrap_arrays(value):
    if isinstance(value, tuple):
        return tuple(map(wrap_arrays, value))
    return DeviceArray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def wrap_function(function, allows_host=False):
    """Return the numpy `function` as one that takes and returns device arrays."""

    def call_function(*arguments, **keywords):
        keywords = {name: unwrap_arrays(value) for name, value in keywords.items()}
        return wrap_arrays(function(*unwrap_arrays(arguments, allows_host), **keywords))

    return call_function


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    """A mock of CuPy's array, which neither converts to a numpy array implicitly nor mixes with one."""

    def __init__(self, host_data):
        self.host_data = host_data

    def get(self):
        return self.host_data.copy()

    def __array__(self, *_, **__):
        raise TypeError("a device array was converted to a host array implicitly")

    def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
        return wrap_function(getattr(ufunc, method))(*inputs, **keywords)

    def __array_function__(self, function, types, arguments, keywords):
        return wrap_function(function)(*arguments, **keywords)

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        value = getattr(self.host_data, name)
        return wrap_function(value) if callable(value) else wrap_arrays(value)

    def __getitem__(self, index):
        return wrap_arrays(self.host_data[unwrap_arrays(index, allows_host=True)])

    def __setitem__(self, index, value):
        self.host_data[unwrap_arrays(index, allows_host=True)] = unwrap_arrays(value)

    def __len__(self):
        return len(self.host_data)

    def __float__(self):
        return float(self.host_data)

    def __int__(self):
        return int(self.host_data)

    def __bool__(self):
        return bool(self.host_data)


def build_mock_modules(get_device_count=lambda: 1):
    """Return the modules of the extra `cuda`, by name."""
    modules = {name: ModuleType(name) for name in ("cupy", "numba_cuda")}
    for name, module in modules.items():
        module.__spec__ = ModuleSpec(name, None)
    modules["cupy"].__getattr__ = lambda name: wrap_function(getattr(np, name), allows_host=name == "asarray")
    modules["cupy"].__file__ = __file__
    modules["cupy"].linalg = SimpleNamespace(
        inv=wrap_function(np.linalg.inv), cholesky=wrap_function(np.linalg.cholesky)
    )
    modules["cupy"].cuda = SimpleNamespace(
        runtime=SimpleNamespace(getDeviceCount=get_device_count, CUDARuntimeError=CUDARuntimeError),
        memory=SimpleNamespace(OutOfMemoryError=MemoryError),
    )
    return modules


def start_simulator():
    """Initialise a new process. numba reads the variable once, on import."""
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
    from numba import cuda

    kernel_class = type(cuda.jit(lambda: None))
    call_kernel = kernel_class.__call__
    kernel_class.__call__ = lambda kernel, *arguments: call_kernel(
        kernel, *(argument.host_data if isinstance(argument, DeviceArray) else argument for argument in arguments)
    )

    sys.modules.update(build_mock_modules())
    from interpolab.kernels import cuda_tiling

    cuda_tiling._MAX_BLOCK_THREAD_COUNT = 12  # Each simulated thread is a Python thread.
    cuda_tiling._MAX_TILE_HEIGHT = {np.float32: 3, np.float64: 3}  # Small images then have several rows of tiles.


def call_with_patch(target, value, function, *arguments):
    """Return `function(*arguments)` while the attribute named `target` has this `value`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("interpolab.kernels.devices._verified_configurations", set())
        patch.setattr(target, value)
        return function(*arguments)


def compute_wrong_gain(height, width, filter_size):
    from interpolab.kernels.convolution_geometry import compute_layer_gain

    return 1.001 * compute_layer_gain(height, width, filter_size)
