"""Random features against their kernels, and linear methods on them."""

import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.metrics.pairwise import rbf_kernel

from interpolab import InputError, run_experiment
from interpolab.experiments.feature_maps import FEATURE_MAPS, compute_fourier_features, compute_relu_features


def run_small_experiment(**changes):
    return run_experiment({"data": {"n": 12, "d": 4}, "trials": 2} | changes)


def test_the_features_tend_to_their_kernels(rng):
    X = rng.normal(size=(6, 3))
    fourier_features = compute_fourier_features(X, rng, bandwidth=2, width=200_000)
    np.testing.assert_allclose(fourier_features @ fourier_features.T, rbf_kernel(X, gamma=1 / 8), atol=0.01)
    lengths = np.outer(*2 * [np.linalg.norm(X, axis=1)])
    angles = np.arccos(np.clip(X @ X.T / lengths, -1, 1))
    relu_features = compute_relu_features(X, rng, bandwidth=2, width=200_000)
    arc_cosine = lengths * (np.sin(angles) + (np.pi - angles) * np.cos(angles)) / np.pi
    np.testing.assert_allclose(relu_features @ relu_features.T, arc_cosine / 4, atol=0.05)


@pytest.mark.parametrize("name", FEATURE_MAPS)
def test_a_wider_map_extends_a_narrower_one(name, rng):
    X = rng.normal(size=(6, 3))
    narrow, wide = (FEATURE_MAPS[name](X, np.random.default_rng(1), 1, width) * width**0.5 for width in (5, 50))
    np.testing.assert_allclose(narrow, wide[:, :5], atol=1e-12)


def compute_rbf_risk(model, sample):
    gamma = 0.5 / np.median(pdist(sample.X)) ** 2
    weights = np.linalg.solve(rbf_kernel(sample.X, gamma=gamma), sample.y)
    return np.mean((rbf_kernel(sample.X_test, sample.X, gamma=gamma) @ weights - sample.y_test) ** 2)


def test_a_wide_fourier_fit_is_the_rbf_interpolator_at_the_median_distance():
    wide = {"method": "min_norm", "feature_map": "fourier", "width": 5000}
    trials = run_small_experiment(estimators=[wide], metrics=["risk", compute_rbf_risk])
    np.testing.assert_allclose(trials["risk"], trials["compute_rbf_risk"], rtol=0.15)


def test_the_risk_and_the_norm_peak_where_the_width_is_n():
    estimators = [{"method": "min_norm", "feature_map": "relu", "label": "mapped"}, "min_norm"]
    trials = run_small_experiment(
        estimators=estimators, sweep={"width": [3, 12, 100]}, metrics=["risk", "norm"], trials=15
    )
    assert len(trials.query("estimator == 'min_norm'")) == 15
    assert trials.groupby("width")[["risk", "norm"]].median().idxmax().tolist() == [12, 12]


def scale_rows(X, rng, factor=1):
    return factor * X


@pytest.mark.parametrize("method", ["min_norm", "max_margin", "penalised", "ridge", "lp", "gd"])
def test_every_linear_method_takes_a_users_map(method):
    data = {"model": "signs", "n": 20, "d": 30, "features": "student_t"}
    sweep = {"feature_map": [None, scale_rows], "noise": [0, 0.1]}
    trials = run_small_experiment(data=data, estimators=[method], sweep=sweep, metrics=["error", "norm"], trials=1)
    unmapped, mapped = (rows[["error", "norm"]] for _, rows in trials.groupby("feature_map", sort=False))
    np.testing.assert_allclose(unmapped, mapped)


def test_the_parameters_of_a_map_can_be_swept_and_derived():
    estimator = {"method": "min_norm", "feature_map": scale_rows, "factor": "k * d"}
    norms = run_small_experiment(estimators=[estimator], sweep={"k": [1, 2]}, metrics=["norm"], trials=1)["norm"]
    assert norms[0] == pytest.approx(2 * norms[1])


@pytest.mark.parametrize(
    ("entry", "metric", "message"),
    [
        ({"feature_map": "fourer"}, "risk", "did you mean fourier"),
        ({"feature_map": "relu", "width": 0}, "risk", "width: .*got 0"),
        ({"width": 10}, "risk", "unknown key 'width'"),
        ({"feature_map": "relu"}, "overlap", "the metric overlap is undefined"),
        ({"feature_map": "relu", "width": 10**10}, "risk", "would need about"),
        ({"feature_map": lambda X, rng: X[:1]}, "risk", "returned 1 rows for 12 input rows"),
        ({"feature_map": lambda X, rng, p: X}, "risk", "parameter 'p' of <lambda> conflicts"),
    ],
)
def test_invalid_feature_map_raises(entry, metric, message):
    with pytest.raises(InputError, match=message):
        run_small_experiment(estimators=[{"method": "min_norm", **entry}], metrics=[metric])


@pytest.mark.parametrize(
    "feature_map",
    [
        lambda X, rng: X @ np.random.default_rng().normal(size=(4, 20)),
        lambda X, rng: (X + 1e-9 * rng.normal(size=X.shape)) @ rng.normal(size=(4, 20)),
        lambda X, rng: X - X.mean(axis=0),
    ],
    ids=["its own generator", "a draw for each row", "centred on its rows"],
)
def test_a_map_that_would_give_the_test_rows_other_features_raises(feature_map):
    with pytest.raises(InputError, match="two different results for one row"):
        run_small_experiment(estimators=[{"method": "min_norm", "feature_map": feature_map}])


class LargeTestSet:
    task = "classification"

    def __init__(self, test_size):
        self.test_size = test_size

    def sample(self, rng):
        X = rng.normal(size=(10 + self.test_size, 2))
        return X[:10], np.sign(X[:10, 0]), X[10:], np.sign(X[10:, 0])


def test_blocks_bound_the_memory_and_do_not_change_the_result(monkeypatch):
    block = {"estimators": [{"method": "min_norm", "feature_map": "relu", "width": 1000}], "trials": 1}
    data = {"model": LargeTestSet, "test_size": 4000}
    expected = run_small_experiment(data=data, **block)
    monkeypatch.setattr("interpolab.experiments.samples.FEATURE_BLOCK_ENTRIES", 50_000)
    tracemalloc.start()
    actual = run_small_experiment(data=data, **block)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert actual["risk"][0] == expected["risk"][0]
    assert peak_bytes < 8 * 4000 * 1000 / 5
