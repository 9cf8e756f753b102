from functools import partial

import numpy as np
import pytest

from interpolab import InputError, cntk
from interpolab.datasets.named_images import load_mnist_sample
from interpolab.kernels.cpu_recursion import fill_block
from interpolab.kernels.neural_tangents_backend import compute_cntk_with_neural_tangents

pytestmark = pytest.mark.xdist_group("tensorflow")  # One worker imports TensorFlow and compiles each variant.


def compute_reference_kernel(images, depth, size=3):
    """Return the NTK of the explicit neural-tangents network, in float64."""
    stax = pytest.importorskip("neural_tangents").stax
    pytest.importorskip("jax").config.update("jax_enable_x64", True)
    layers = [stax.Conv(1, (size, size), padding="SAME"), stax.Relu()] * depth
    kernel = np.asarray(stax.serial(*layers, stax.Flatten(), stax.Dense(1))[2](images, images, "ntk"))
    assert kernel.dtype == np.float64
    return kernel


@pytest.fixture(scope="module")
def digits():
    return load_mnist_sample()[0][::700] / 255


@pytest.mark.parametrize("layout", ["2d", "rows", "unnormalised"])
@pytest.mark.slow
def test_mnist_agrees_with_neural_tangents_at_every_depth(layout, digits):
    images = digits if layout == "unnormalised" else (digits - 0.1307) / 0.3081
    images = images.transpose(0, 3, 1, 2) if layout == "rows" else images
    depths = list(range(1, 41))
    explicit_network, actual = compute_reference_kernel(images, 3), cntk(images, images.copy(), depths, channel_axis=-1)
    expected = compute_cntk_with_neural_tangents(images, None, depths, tile=8)
    np.testing.assert_allclose(expected[2], explicit_network, rtol=1e-7)
    np.testing.assert_allclose(actual, expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("shape", "size"),
    [((7, 12, 3), 3), ((9, 4, 3), 5), ((2, 3, 2), 7), ((5, 6, 1), 1), ((1, 9, 7), 5), ((45, 40, 4), 3)],
)
@pytest.mark.slow
def test_other_shapes_agree_with_neural_tangents(shape, size, rng):
    images = rng.normal(0.3, 1, (6, *shape))
    images[1], images[2] = 1e-12 * images[0], 1e12 * images[2]
    np.testing.assert_allclose(
        cntk(images, None, [6, 1, 2], size, channel_axis=-1),
        [compute_reference_kernel(images, k, size) for k in (6, 1, 2)],
        rtol=1e-4,
    )


def test_one_pixel_has_a_closed_form():
    images = np.array([[2.0, 0], [0, 3]]).reshape(2, 1, 1, 2)
    np.testing.assert_allclose(cntk(images, None, [1], 1)[0], [[2, 3 / (2 * np.pi)], [3 / (2 * np.pi), 4.5]], rtol=1e-5)


def test_blank_images_give_zero(digits):
    kernels = cntk(np.concatenate([0 * digits[:1], digits[:2]]), None, [1, 20, 200])
    assert not kernels[:, 0].any()
    assert (kernels[:, 1:, 1:] > 0).all()


@pytest.mark.parametrize("shape", [(5, 6, 2), (1, 28, 5), (41, 43, 1)])
def test_tiling_threads_and_order_give_bitwise_equal_results(shape, rng):
    images = rng.normal(size=(150, *shape))
    compute = partial(cntk, channel_axis=-1)
    full_matrix = compute(images, None, [1, 4], threads=1)
    np.testing.assert_array_equal(full_matrix, full_matrix.transpose(0, 2, 1))
    np.testing.assert_array_equal(compute(images[7:], images[30:33], [1, 4], threads=2), full_matrix[:, 7:, 30:33])
    np.testing.assert_array_equal(compute(images[:9], images[3:], [1, 4], threads=3), full_matrix[:, :9, 3:])
    np.testing.assert_array_equal(compute(images[5:6], images[8:9], [1, 4]), full_matrix[:, 5:6, 8:9])
    assert np.linalg.eigvalsh(full_matrix).min() > 0


@pytest.mark.parametrize(
    ("shape", "depths", "size", "message"),
    [
        ((2, 4, 4), [1], 3, "4 axes"),
        ((2, 4, 5, 1), [1], 3, "others"),
        ((2, 4, 4, 1), [0], 3, "depths"),
        ((2, 4, 4, 1), [1], 2, "odd"),
    ],
)
def test_invalid_arguments_are_named(shape, depths, size, message):
    with pytest.raises(InputError, match=message):
        cntk(np.ones((2, 4, 4, 1)), np.ones(shape), depths, size)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
def test_a_non_finite_pixel_is_named(value):
    others = np.ones((3, 4, 4, 1))
    others[1, 2, 3] = value
    with pytest.raises(InputError, match="others holds NaN"):
        cntk(np.ones((2, 4, 4, 1)), others, [1])


def run_covariance_recursion(images, depth, size):
    """Return the NTK from the covariance recursion in float64, divided per layer by the filter's largest eigenvalue."""
    bands = [np.abs(np.subtract.outer(np.arange(k), np.arange(k))) <= size // 2 for k in images.shape[1:3]]
    vertical_filter, horizontal_filter = (band / np.linalg.eigvalsh(band)[-1] for band in bands)
    covariance, tangent = np.einsum("ihwc,jhwc->ijhw", images, images) / images.shape[3], 0
    for _ in range(depth):
        covariance, tangent = (
            vertical_filter @ covariance @ horizontal_filter,
            vertical_filter @ (tangent + covariance) @ horizontal_filter,
        )
        variances = np.einsum("iihw->ihw", covariance)
        scale = np.sqrt(variances[:, None] * variances)
        angle = np.arccos(np.clip(covariance / scale, -1, 1))
        covariance = (scale * np.sin(angle) + (np.pi - angle) * covariance) / np.pi
        tangent = tangent * (1 - angle / np.pi)
    return (covariance + tangent).mean(axis=(2, 3))


@pytest.mark.parametrize("depth", [50, 1000])
@pytest.mark.parametrize(("shape", "size"), [((8, 8, 1), 3), ((3, 4, 2), 1)])
def test_the_normalised_kernel_is_accurate_at_any_depth(shape, size, depth, rng):
    images = rng.normal(size=(4, *shape))
    actual = cntk(images, None, [depth], size, normalised=True)[0]
    np.testing.assert_allclose(actual, run_covariance_recursion(images, depth, size), rtol=1e-4)


@pytest.mark.parametrize("kernel", [cntk, compute_cntk_with_neural_tangents])
def test_normalising_drops_one_factor_a_layer(kernel, rng):
    if kernel is compute_cntk_with_neural_tangents:
        pytest.importorskip("neural_tangents")
    images = rng.normal(size=(3, 2, 2, 1))  # a 3 x 3 filter sees 4 pixels, and the ReLU halves
    expected = cntk(images, None, [3]) / (4 / 9 / 2) ** 3
    np.testing.assert_allclose(kernel(images, None, [3], normalised=True), expected, rtol=1e-5)


@pytest.mark.parametrize("kernel", [cntk, compute_cntk_with_neural_tangents])
@pytest.mark.parametrize(
    ("scale", "depth", "message"),
    [(1, 1000, "normalised=True"), (1e-70, 500, "underflow"), (1e-170, 1, "too small"), (1e150, 1, "overflow")],
)
def test_a_kernel_beyond_float64_is_an_error(scale, depth, message, kernel, rng):
    with pytest.raises(InputError, match=message):
        kernel(scale * rng.normal(size=(3, 8, 8, 1)), None, [depth])


def test_both_layouts_of_figure_4_share_one_compiled_kernel():
    cntk(np.ones((2, 28, 28, 1)), None, [2])
    signature_count = len(fill_block.signatures)
    cntk(np.ones((2, 1, 28, 28)), None, [2], channel_axis=-1)
    assert len(fill_block.signatures) == signature_count


@pytest.mark.parametrize("width", [2, 7, 33])
@pytest.mark.parametrize("filter_size", [3, 5])
@pytest.mark.slow
def test_one_row_is_the_same_with_and_without_the_code_for_pooling(rng, width, filter_size):
    images = rng.normal(size=(5, 1, width, 2))
    pooled = cntk(images, None, [1, 2, 6], filter_size, pooling=[1, "all"], channel_axis=-1)
    np.testing.assert_allclose(
        cntk(images, None, [1, 2, 6], filter_size, channel_axis=-1), pooled[0], rtol=1e-4, atol=1e-9
    )


@pytest.mark.parametrize("shape", [(3, 32, 32), (1, 28, 28), (3, 8, 10), (16, 8, 8), (3, 4, 4)])
def test_a_shape_that_suggests_channels_first_needs_channel_axis(shape):
    with pytest.raises(InputError, match=r"ambiguous shape .* set channel_axis"):
        cntk(np.ones((2, *shape)), None, [1])


def test_channels_first_gives_the_kernel_of_the_same_images(rng):
    images = rng.normal(size=(4, 8, 9, 3))
    channels_first = images.transpose(0, 3, 1, 2)
    actual = cntk(channels_first, channels_first[:2], [2], channel_axis=1)
    np.testing.assert_allclose(actual, cntk(images, images[:2], [2]), rtol=1e-6)
    with pytest.raises(InputError, match="channel_axis must be 1"):
        cntk(images, None, [2], channel_axis=2)


def test_float64_is_accurate_far_beyond_float32(rng):
    images = rng.normal(size=(4, 8, 8, 1))
    off_diagonal = ~np.eye(4, dtype=bool)  # The reference takes the arccos of 1 on the diagonal, and loses 8 digits.
    actual = cntk(images, None, [5], normalised=True, dtype=np.float64)[0]
    np.testing.assert_allclose(actual[off_diagonal], run_covariance_recursion(images, 5, 3)[off_diagonal], rtol=1e-11)
