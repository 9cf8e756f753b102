from functools import partial

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.svm import SVC

from interpolab import InputError, cntk, compute_kernel


@pytest.mark.parametrize(("kernel", "kind"), [("cntk", "ntk"), ("cnngp", "nngp")])
def test_flattened_images_give_the_kernel_of_the_images(kernel, kind, rng):
    images = rng.normal(size=(5, 6, 7, 1))
    rows = images.reshape(5, -1)
    actual = compute_kernel(rows[:2], rows, kernel, depth=2, image_shape=(6, 7))
    np.testing.assert_array_equal(actual, cntk(images[:2], images, 2, kind=kind)[0])


@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_array, np.ndarray.tolist])
def test_the_default_bandwidth_is_the_median_distance_of_the_training_points(to_matrix, rng):
    train, test = rng.normal(size=(20, 3)), 5 * rng.normal(size=(4, 3))
    expected = np.exp(-cdist(test, train) / np.median(pdist(train)))
    np.testing.assert_allclose(compute_kernel(to_matrix(test), to_matrix(train), "laplace"), expected)


def test_an_svc_matches_the_one_with_the_builtin_rbf_kernel(rng):
    X = rng.normal(size=(60, 4))
    y = X[:40, 0] * X[:40, 1] > 0
    actual = SVC(kernel=partial(compute_kernel, kernel="rbf", bandwidth=2.0)).fit(X[:40], y)
    expected = SVC(gamma=1 / 8).fit(X[:40], y)
    np.testing.assert_allclose(actual.decision_function(X[40:]), expected.decision_function(X[40:]), atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kernel": "gaussian"}, "kernel must be one of cntk, .* not 'gaussian'"),
        ({"kernel": "rbf", "depth": 2}, "no parameter 'depth'; valid parameters: bandwidth"),
        ({"kernel": "rbf", "bandwidth": 0}, "bandwidth must be a positive"),
        ({"kernel": "ntk", "depth": [1, 2]}, "single values"),
        ({"kernel": "ntk", "bias_std": -1}, "bias_std must be"),
        ({"kernel": "ntk", "Y": np.ones((2, 5))}, "12 features, but others has 5"),
        ({"kernel": "cntk"}, "needs four axes, or image_shape"),
        ({"kernel": "cntk", "image_shape": (5, 2)}, "does not match X"),
    ],
)
def test_invalid_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        compute_kernel(np.eye(12), **arguments)
