import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics.pairwise import rbf_kernel

from interpolab import InputError
from interpolab.kernels.dense import compute_dense_kernel
from interpolab.kernels.radial import compute_distances, compute_median_distance, laplace, rbf


@pytest.mark.xdist_group("tensorflow")
@pytest.mark.parametrize("kind", ["ntk", "nngp"])
def test_dense_kernels_agree_with_neural_tangents(kind, rng):
    stax = pytest.importorskip("neural_tangents").stax
    pytest.importorskip("jax").config.update("jax_enable_x64", True)
    points = rng.normal(size=(12, 3))
    points[1:5] = np.outer([0, 1, -2, 1e-9], points[0])
    depths = [10, 1, 2]
    networks = [stax.serial(*[stax.Dense(1), stax.Relu()] * depth, stax.Dense(1)) for depth in depths]
    expected = np.array([network[2](points, points, kind) for network in networks])
    # neural-tangents takes an angle of zero for about 1e-8, and so one of pi.
    assert (
        np.abs(compute_dense_kernel(points, None, depths, kind) - expected) <= 1e-6 * compute_entry_scales(expected)
    ).all()
    actual = compute_dense_kernel(points[:5], points[5:], depths, kind, normalised=True)
    np.testing.assert_allclose(actual, expected[:, :5, 5:] * 2.0 ** np.reshape(depths, (-1, 1, 1)), rtol=1e-9)


def compute_entry_scales(kernels):
    lengths = np.sqrt(np.einsum("dii->di", kernels))
    return lengths[:, :, None] * lengths[:, None]


def test_the_dense_ntk_of_a_point_with_itself_counts_the_layers(rng):
    points = rng.normal(size=(700, 20))
    kernels = compute_dense_kernel(points, points.copy(), [1, 1000], threads=2, normalised=True)
    np.testing.assert_allclose(np.einsum("dii->di", kernels), np.outer([2, 1001], (points**2).mean(axis=1)))


def test_radial_kernels_agree_with_scikit_learn(rng):
    points, others = rng.normal(size=(300, 4)), rng.normal(size=(250, 4))
    bandwidth = compute_median_distance(compute_distances(points, None))
    assert bandwidth == pytest.approx(np.median(pdist(points)))
    distances = compute_distances(points, others)
    np.testing.assert_allclose(rbf(distances, bandwidth), rbf_kernel(points, others, gamma=0.5 / bandwidth**2))
    np.testing.assert_allclose(laplace(distances, bandwidth), Matern(bandwidth, nu=0.5)(points, others))


@pytest.mark.parametrize("features", [1, 300])
def test_distances_are_accurate_for_close_points_far_from_the_origin(features, rng):
    points = 1e6 + rng.normal(size=(400, features))
    points[100:200] = points[0] + 1e-7 * rng.normal(size=(100, features))
    points[-1] = points[3]
    np.testing.assert_allclose(compute_distances(points, None), cdist(points, points), rtol=1e-10)
    np.testing.assert_allclose(compute_distances(points[:7], points), cdist(points[:7], points), rtol=1e-10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: compute_median_distance(np.zeros((3, 3))), "set `bandwidth`"),
        (lambda: compute_distances([[np.nan]], None), "NaN"),
        (lambda: compute_dense_kernel(np.ones((2, 3)), None, [1000]), "normalised=True"),
    ],
)
def test_invalid_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.xdist_group("tensorflow")
@pytest.mark.parametrize("kind", ["ntk", "nngp"])
@pytest.mark.parametrize(("feature_count", "bias_std"), [(1, 1.0), (6, 0.05)])
def test_biases_agree_with_neural_tangents(feature_count, bias_std, kind, rng):
    stax = pytest.importorskip("neural_tangents").stax
    pytest.importorskip("jax").config.update("jax_enable_x64", True)
    points, others = rng.normal(size=(5, feature_count)), 3 * rng.normal(size=(7, feature_count))
    points[0] = 0
    dense = stax.Dense(1, b_std=bias_std)
    expected = [stax.serial(*[dense, stax.Relu()] * depth, dense)[2](points, others, kind) for depth in (1, 4)]
    for normalised in (False, True):
        actual = compute_dense_kernel(points, others, [1, 4], kind, normalised=normalised, bias_std=bias_std)
        np.testing.assert_allclose(actual, expected, rtol=1e-9)
