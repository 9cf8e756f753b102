"""The CUDA code in numba's simulator, and the errors of `device="cuda"`. These tests need no GPU."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import cuda_cases
import cuda_simulator
from interpolab import InputError, UncertifiedError, cntk
from interpolab.kernels.cuda_tiling import select_tiling
from interpolab.kernels.devices import use_device

pytestmark = pytest.mark.xdist_group("tensorflow")  # It shares the compiled CPU kernels with those tests.


@pytest.fixture(scope="module")
def simulate():
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, cuda_simulator.start_simulator) as executor:
        yield lambda *call: executor.submit(*call).result()


@pytest.fixture
def install_mocks(monkeypatch):
    def install_modules(**options):
        for name, module in cuda_simulator.build_mock_modules(**options).items():
            monkeypatch.setitem(sys.modules, name, module)

    return install_modules


@pytest.mark.parametrize("name", cuda_cases.CONVOLUTIONAL_CASES)
def test_convolutional_kernels_match_the_cpu(name, simulate):
    assert simulate(cuda_cases.measure_convolutional_error, name) < (1e-12 if name == "float64" else 1e-5)


@pytest.mark.parametrize("name", cuda_cases.OTHER_CASES)
def test_other_kernels_match_the_cpu(name, simulate):
    assert simulate(cuda_cases.measure_other_error, name) < 1e-12


@pytest.mark.parametrize("min_iterative_size", [4, 8000])
@pytest.mark.parametrize(("kernel", "train_count"), [("laplace", 60), ("ntk", 6), ("cntk", 6)])
def test_a_classifier_matches_the_one_fitted_on_the_cpu(kernel, train_count, min_iterative_size, simulate):
    patch = ("interpolab.kernels.kernel_training.MIN_ITERATIVE_SIZE", min_iterative_size)
    assert (
        simulate(cuda_simulator.call_with_patch, *patch, cuda_cases.measure_classifier_error, kernel, train_count, 3)
        < 1e-4
    )


def test_a_matrix_of_several_launches_matches_the_cpu(simulate):
    patch = ("interpolab.kernels.cuda_convolution._MAX_LAUNCH_ITEM_COUNT", 4)
    assert simulate(cuda_simulator.call_with_patch, *patch, cuda_cases.measure_convolutional_error, "filter 1") < 1e-5


def test_a_device_that_disagrees_with_the_cpu_is_an_error(simulate):
    patch = ("interpolab.kernels.cuda_convolution.compute_layer_gain", cuda_simulator.compute_wrong_gain)
    with pytest.raises(UncertifiedError, match="differ from the CPU's by"):
        simulate(cuda_simulator.call_with_patch, *patch, cuda_cases.measure_convolutional_error, "filter 1")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(InputError, match=r"cupy is not installed.*\[cuda\]"):
        cntk(np.ones((1, 5, 5, 1)), None, 1, device="cuda")


def raise_driver_error():
    raise cuda_simulator.CUDARuntimeError("driver too old")


@pytest.mark.parametrize(("get_device_count", "reason"), [(int, "0 devices"), (raise_driver_error, "driver too old")])
def test_a_missing_gpu_is_named(get_device_count, reason, install_mocks):
    install_mocks(get_device_count=get_device_count)
    with pytest.raises(InputError, match=f"no GPU is available.*{reason}"):
        cntk(np.ones((1, 5, 5, 1)), None, 1, device="cuda")


def test_too_little_device_memory_is_named(install_mocks):
    install_mocks()
    with pytest.raises(InputError, match="too little free memory"), use_device("cuda"):
        raise MemoryError


def test_an_unknown_device_is_named():
    with pytest.raises(InputError, match="device must be 'cpu' or 'cuda', not 'gpu'"):
        cntk(np.ones((1, 5, 5, 1)), None, 1, device="gpu")


@pytest.mark.parametrize(("height", "width", "filter_size"), [(224, 224, 3), (28, 28, 9)])
def test_an_unsupported_shape_is_named(height, width, filter_size):
    with pytest.raises(InputError, match=f"does not support images of {height} x {width}"):
        select_tiling(height, width, filter_size, False, np.float32)
