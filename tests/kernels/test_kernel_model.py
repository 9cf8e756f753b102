"""The iterative solve, and the choice between solvers and precisions."""

from itertools import count

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits

from interpolab import InputError, cntk
from interpolab.kernels import block_matrix, kernel_model, kernel_solve, kernel_training
from interpolab.kernels.batched_kernels import (
    CallableKernel,
    ConvolutionalKernel,
    DenseKernel,
    RadialKernel,
    compute_magnitude,
)
from interpolab.kernels.block_matrix import SymmetricBlockMatrix
from interpolab.kernels.kernel_model import KernelModel

TRAIN_COUNT = 300


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    return X[:TRAIN_COUNT], np.where(y[:TRAIN_COUNT, None] == [3, 8], 1.0, -1.0), X[TRAIN_COUNT:400]


@pytest.fixture
def fit_iteratively(monkeypatch):
    """A function that fits with the iterative solve on small blocks, and also returns the number of direct solves."""

    def fit(*arguments):
        direct_solves = []

        def record_direct_solve(*solve_arguments):
            direct_solves.append(solve_arguments)
            return kernel_solve.fit_kernel(*solve_arguments)

        with monkeypatch.context() as patch:
            patch.setattr(kernel_training, "MIN_ITERATIVE_SIZE", 0)
            patch.setattr(kernel_training, "BLOCK_SIZE", 64)
            patch.setattr(kernel_training, "fit_kernel", record_direct_solve)
            return KernelModel(*arguments), len(direct_solves)

    return fit


def build_kernel(name, points):
    magnitude = compute_magnitude(points)
    return {
        "laplace": RadialKernel(name="laplace"),
        "ntk": DenseKernel(kind="ntk", depths=[2, 4], magnitude=magnitude),
        "cntk": ConvolutionalKernel(kind="ntk", variants=[(1, 3)], image_shape=(8, 8, 1), magnitude=magnitude),
    }[name]


def assert_same_fits(actual, expected, test_points):
    scores = [model.compute_scores(test_points).values for model in (actual, expected)]
    np.testing.assert_allclose(*scores, atol=1e-4 * np.abs(scores[1]).max())
    np.testing.assert_allclose(actual.norms, expected.norms, rtol=1e-4)
    np.testing.assert_allclose(actual.similarities, expected.similarities, rtol=1e-5)
    np.testing.assert_array_equal(actual.interpolates, expected.interpolates)


@pytest.mark.parametrize("scale", [1e-45, 1, 1e45])
@pytest.mark.parametrize("name", ["laplace", "ntk", "cntk"])
def test_iterative_and_direct_solves_agree(name, scale, digits, fit_iteratively):
    points, targets, test_points = (scale * array for array in digits)
    actual, direct_solve_count = fit_iteratively(build_kernel(name, points), points, targets, [0, 1e-3], 2)
    assert direct_solve_count == 0
    assert actual.residuals.max() <= 1e-6
    assert_same_fits(actual, KernelModel(build_kernel(name, points), points, targets, [0, 1e-3], 1), test_points)


def test_iterative_solve_matches_numpy_for_any_thread_count(digits, fit_iteratively, monkeypatch):
    points, targets, test_points = digits
    monkeypatch.setattr(kernel_model, "BLOCK_SIZE", 128)
    bandwidth = np.median(pdist(points))
    weights = np.linalg.solve(np.exp(-cdist(points, points) / bandwidth), targets)
    serial, threaded = (fit_iteratively(RadialKernel(name="laplace"), points, targets, [0], n)[0] for n in (1, 2))
    expected = np.exp(-cdist(test_points, points) / bandwidth) @ weights
    np.testing.assert_allclose(serial.compute_scores(test_points).values[0, 0].T, expected, atol=1e-5)
    np.testing.assert_array_equal(serial.weights, threaded.weights)


@pytest.mark.parametrize("name", ["laplace", "ntk", "cntk"])
def test_iterative_solve_handles_duplicates_and_blank_points(name, digits, fit_iteratively):
    points, labels, test_points = digits
    points = np.vstack([points, points[:5], np.zeros((1, 64))])
    labels = np.vstack([labels, labels[:5] * [1, -1], [0, 0]])
    actual, direct_solve_count = fit_iteratively(build_kernel(name, points), points, labels, [0], 1)
    assert direct_solve_count == 0
    assert actual.interpolates[0].tolist() == [[True, False]]
    assert_same_fits(actual, KernelModel(build_kernel(name, points), points, labels, [0], 1), test_points)


def test_singular_kernel_falls_back_to_least_squares(rng, fit_iteratively):
    """Conjugate gradients could meet these targets, which are in the kernel's range."""
    points = rng.normal(size=(200, 150))
    kernel = CallableKernel(function=lambda X, Y: X @ Y.T, name="linear")
    actual, direct_solve_count = fit_iteratively(kernel, points, points[:, :1], [0], 1)
    assert direct_solve_count == 1
    assert_same_fits(actual, KernelModel(kernel, points, points[:, :1], [0], 1), rng.normal(size=(9, 150)))


def test_ill_conditioned_kernel_is_refitted_in_float64(rng, fit_iteratively):
    points, targets = rng.uniform(size=(300, 1)), rng.normal(size=(300, 1))
    actual, _ = fit_iteratively(RadialKernel(name="laplace", bandwidth=1), points, targets, [0], 1)
    np.testing.assert_allclose(actual.compute_scores(points).values[0, 0].T, targets, atol=1e-5)


def test_inaccurate_products_are_not_certified(digits, fit_iteratively, monkeypatch):
    multiply, seeds = SymmetricBlockMatrix.multiply_vectors, count()

    def multiply_with_noise(self, vectors, threads):
        return multiply(self, vectors, threads) * np.random.default_rng(next(seeds)).normal(1, 1e-4, vectors.shape)

    monkeypatch.setattr(SymmetricBlockMatrix, "multiply_vectors", multiply_with_noise)
    _, direct_solve_count = fit_iteratively(RadialKernel(name="laplace"), *digits[:2], [0], 1)
    assert direct_solve_count == 1


@pytest.mark.parametrize(("offset", "pooling", "depth"), [(0, "all", 1), (33.3, 1, 3)])
def test_nearly_singular_convolutional_kernel_is_computed_in_float64(offset, pooling, depth, digits):
    points, targets, test_points = digits[0][:150] / 16 - offset, digits[1][:150], digits[2] / 16 - offset
    kernel = ConvolutionalKernel(kind="nngp", variants=[(1, 9), (pooling, depth)], image_shape=(8, 8, 1))
    model = KernelModel(kernel, points, targets, [0], 1)
    images = np.vstack([points, test_points]).reshape(-1, 8, 8, 1)
    (matrix,) = cntk(images, images[:150], [depth], pooling=pooling, kind="nngp", dtype=np.float64)
    expected = matrix[150:] @ np.linalg.solve(matrix[:150], targets)
    assert model.interpolates.all()
    np.testing.assert_allclose(model.compute_scores(test_points).values[1, 0].T, expected, atol=1e-4)


def test_nearly_singular_float32_custom_kernel_raises(rng):
    kernel = CallableKernel(function=lambda X, Y: np.exp(-cdist(X, Y, "sqeuclidean")).astype(np.float32), name="rbf")
    with pytest.raises(InputError, match="returns float32"):
        KernelModel(kernel, rng.uniform(size=(40, 2)), rng.normal(size=(40, 1)), [0], 1)


@pytest.mark.parametrize("is_iterative", [False, True])
def test_score_errors_cover_exact_ties_but_not_small_scores(is_iterative, rng, fit_iteratively):
    half = rng.normal(size=(100, 20))
    points, labels = np.vstack([half, -half]), np.repeat([[1.0], [-1.0]], 100, axis=0)
    arguments = RadialKernel(name="laplace"), points, labels, [0], 1
    model = fit_iteratively(*arguments)[0] if is_iterative else KernelModel(*arguments)
    scores = model.compute_scores(np.vstack([np.zeros(20), 500 * half[0]]))
    assert 0 < abs(scores.values[0, 0, 0, 1]) < 1e-100
    assert (np.abs(scores.values) <= scores.errors).ravel().tolist() == [True, False]


@pytest.mark.parametrize("sample_size", [4, 2**16])
@pytest.mark.parametrize("point_count", [2, 3, 50, 51])
@pytest.mark.parametrize("decimals", [0, 9])
def test_off_diagonal_median_is_exact(point_count, decimals, sample_size, rng, monkeypatch):
    monkeypatch.setattr(block_matrix, "_MEDIAN_SAMPLE_SIZE", sample_size)
    points = rng.normal(size=(point_count, 2)).round(decimals)
    (matrix,) = CallableKernel(function=cdist, name="distance").compute_gram(points, 16, np.float64, 1)
    np.testing.assert_array_equal(matrix.to_dense(), cdist(points, points))
    assert matrix.compute_off_diagonal_median() == np.median(pdist(points))
