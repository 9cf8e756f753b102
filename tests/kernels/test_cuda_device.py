"""The CUDA code on a real GPU. These tests are skipped without one."""

import numpy as np
import pytest

import cuda_cases
from interpolab import InputError, cntk
from interpolab.kernels.devices import use_device, validate_device

pytestmark = pytest.mark.cuda


@pytest.fixture(autouse=True)
def _require_gpu():
    try:
        validate_device("cuda")
    except InputError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("name", cuda_cases.CONVOLUTIONAL_CASES)
def test_convolutional_kernels_match_the_cpu(name):
    assert cuda_cases.measure_convolutional_error(name) < (1e-12 if name == "float64" else 1e-5)


@pytest.mark.parametrize("name", cuda_cases.OTHER_CASES)
def test_other_kernels_match_the_cpu(name):
    assert cuda_cases.measure_other_error(name) < 1e-12


@pytest.mark.parametrize(
    ("shape", "count", "arguments"),
    [
        ((32, 32, 3), 6, {"pooling": ["all", 4]}),
        ((28, 28, 1), 70, {}),
        ((28, 28, 1), 70, {"kind": "nngp", "filter_size": 5}),
        ((1, 28, 28), 70, {}),
        ((64, 64, 3), 6, {"pooling": 2}),
        ((32, 32, 3), 6, {"pooling": 3, "dtype": np.float64}),
    ],
)
def test_each_entry_matches_the_cpu_at_real_sizes_up_to_depth_40(shape, count, arguments):
    images = cuda_cases.draw_images(shape, count)
    expected = cntk(images, None, range(1, 41), channel_axis=-1, **arguments)
    actual = cntk(images, None, range(1, 41), channel_axis=-1, device="cuda", **arguments)
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_too_little_device_memory_is_named():
    with pytest.raises(InputError, match="too little free memory"), use_device("cuda") as xp:
        xp.empty(2**40)


@pytest.mark.parametrize("kernel", ["laplace", "ntk", "cntk"])
@pytest.mark.parametrize("train_count", [300, 8500])  # The larger system is solved by conjugate gradients.
def test_a_classifier_matches_the_one_fitted_on_the_cpu(kernel, train_count):
    assert cuda_cases.measure_classifier_error(kernel, train_count, side=12) < 1e-4
