"""`KernelRegressor` and `KernelClassifier`."""

import pickle

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from interpolab import InputError, compute_kernel
from interpolab.estimators.kernel_estimators import KernelClassifier, KernelRegressor


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    return X[:150], y[:150]


@pytest.mark.parametrize("estimator", [KernelRegressor(), KernelClassifier(), KernelClassifier("laplace")], ids=repr)
def test_estimator_passes_scikit_learn_checks(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize(
    "parameters",
    [
        {"kernel": "ntk", "depth": 2, "bias_std": 3.0},
        {"kernel": "nngp"},
        {"kernel": "rbf", "bandwidth": 30},
        {"kernel": "laplace"},
        {"kernel": "cntk", "image_shape": (8, 8), "pooling": 2},
        {"kernel": "cnngp", "image_shape": (2, 4, 8), "channel_axis": 1},
    ],
    ids=lambda parameters: parameters["kernel"],
)
def test_predictions_match_kernel_ridge(parameters, digits):
    X, y = digits
    kernel = compute_kernel(X, X[:100], **parameters)
    kernel /= np.diag(kernel).mean()
    ridge = KernelRidge(alpha=100 * 1e-4, kernel="precomputed").fit(kernel[:100], 2 * np.eye(10)[y[:100]] - 1)
    expected = ridge.predict(kernel[100:])
    classifier = KernelClassifier(penalty=1e-4, **parameters).fit(X[:100], y[:100].astype(str))
    np.testing.assert_allclose(classifier.dual_coef_.T, ridge.dual_coef_, atol=1e-2)
    np.testing.assert_allclose(classifier.decision_function(X[100:]), expected, atol=1e-4)
    assert classifier.predict(X[100:]).tolist() == expected.argmax(axis=1).astype(str).tolist()


def test_custom_kernel_survives_pickling(digits):
    X, y = digits
    regressor = pickle.loads(pickle.dumps(KernelRegressor(laplacian_kernel).fit(X[:100], y[:100])))
    expected = KernelRidge(alpha=0, kernel="laplacian").fit(X[:100], y[:100]).predict(X[100:])
    assert regressor.interpolates_
    np.testing.assert_allclose(regressor.predict(X[100:]), expected)


def test_grid_search_over_a_pipeline_selects_the_bias():
    X = np.random.default_rng(0).uniform(-3, 3, (60, 1))
    pipeline = make_pipeline(StandardScaler(), KernelRegressor())
    grid = {"kernelregressor__bias_std": np.array([0.0, 1.0]), "kernelregressor__depth": np.arange(1, 3)}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X, np.cos(X[:, 0]))
    assert search.best_params_["kernelregressor__bias_std"] == 1
    assert search.best_score_ > 0.99


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"kernel": "lapalce"}, "kernel: .*laplace"),
        ({"penalty": -1}, "penalty: .*-1"),
        ({"depth": [1, 2]}, "depth"),
        ({"device": "gpu"}, "device"),
        ({"kernel": "cntk"}, "image_shape=None"),
        ({"kernel": "cntk", "image_shape": (7, 8)}, "64 features"),
        ({"kernel": "cntk", "image_shape": (1, 8, 8)}, "channel_axis"),
        ({"kernel": lambda X, Y: X}, "returned the shape"),
    ],
)
def test_invalid_parameters_raise(parameters, message, digits):
    with pytest.raises(InputError, match=message):
        KernelRegressor(**parameters).fit(*digits)
