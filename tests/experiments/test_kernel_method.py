"""`method: kernel`, through the engine."""

import pickle
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn.gaussian_process.kernels import RBF
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel

from interpolab import InputError, cntk, run_experiment
from interpolab.experiments.costs import Shape
from interpolab.experiments.engine import estimate_cost
from interpolab.experiments.experiment_config import ExperimentConfig
from interpolab.experiments.parameter_grid import expand_grid
from interpolab.experiments.random_streams import make_trial_rng
from interpolab.kernels import kernel_training
from interpolab.kernels.dense import compute_dense_kernel


def save_images(path, classes=2, size=300, shape=(4, 5, 1), copies=1):
    rng = np.random.default_rng(7)
    labels = np.arange(size) % classes
    images = rng.normal(size=(size, *shape)) + 0.5 * rng.normal(size=(classes, *shape))[labels]
    np.savez(path, images=np.repeat(images, copies, axis=0), labels=np.repeat(labels, copies))
    return {"model": "images", "path": str(path), "n": 40}


@pytest.fixture
def data(tmp_path):
    return save_images(tmp_path / "images.npz")


def build_config(data, estimator, trials=1, metrics=("error",), **sweep):
    estimators = [{"method": "kernel", **estimator}]
    return {"data": data, "estimators": estimators, "sweep": sweep, "metrics": list(metrics), "trials": trials}


def run_kernel(*args, **kwargs):
    return run_experiment(build_config(*args, **kwargs))


def load_first_draw(data):
    """Return the images, the class codes, and the training and test rows of trial 0."""
    with np.load(data["path"]) as arrays:
        images, labels = arrays["images"], arrays["labels"]
    train, test = np.split(make_trial_rng(0, "images", 0).permutation(len(labels)), [data["n"]])
    return images, labels, train, test


def compute_reference_kernel(name, images, train):
    points = images.reshape(len(images), -1)
    median = np.median(pdist(points[train]))
    return {
        "cntk": lambda: cntk(images, None, [3])[0],
        "cnngp": lambda: cntk(images, None, [3], kind="nngp")[0],
        "ntk": lambda: compute_dense_kernel(points, None, [3])[0],
        "nngp": lambda: compute_dense_kernel(points, None, [3], kind="nngp")[0],
        "rbf": lambda: rbf_kernel(points, gamma=0.5 / median**2),
        "laplace": lambda: np.exp(-euclidean_distances(points) / median),
    }[name]()


def compute_polynomial(X, Y, degree=1, offset=0):
    return (X @ Y.T + offset) ** degree


@pytest.mark.parametrize("name", ["cntk", "cnngp", "ntk", "nngp", "rbf", "laplace"])
@pytest.mark.parametrize(("classes", "is_iterative"), [(2, False), (3, False), (3, True)])
def test_each_kernel_matches_kernel_ridge(tmp_path, name, classes, is_iterative, monkeypatch):
    if is_iterative:
        monkeypatch.setattr(kernel_training, "MIN_ITERATIVE_SIZE", 0)
        monkeypatch.setattr(kernel_training, "BLOCK_SIZE", 16)
    data = save_images(tmp_path / "images.npz", classes)
    images, labels, train, test = load_first_draw(data)
    kernel = compute_reference_kernel(name, images, train)
    kernel /= np.diag(kernel)[train].mean()
    gram = kernel[np.ix_(train, train)]
    targets = 2 * labels[train] - 1 if classes == 2 else 2 * np.eye(3)[labels[train]] - 1
    table = run_kernel(data, {"kernel": name}, metrics=["error", "train_error", "norm"], penalty=[0, 0.01])
    assert table["estimator"].tolist() == [name, name]
    assert table["outcome"].tolist() == ["interpolates", "fitted"]
    assert (table["residual"] < (1e-6 if is_iterative else 1e-8)).all()
    for _, row in table.iterrows():
        ridge = KernelRidge(alpha=40 * row["penalty"], kernel="precomputed").fit(gram, targets)
        scores = ridge.predict(kernel[:, train])
        is_wrong = (scores > 0 if classes == 2 else scores.argmax(axis=1)) != labels
        assert 0 < row["error"] == pytest.approx(is_wrong[test].mean())
        assert row["train_error"] == pytest.approx(is_wrong[train].mean())
        assert row["norm"] ** 2 == pytest.approx(np.sum(ridge.dual_coef_ * (gram @ ridge.dual_coef_)), rel=1e-4)
        correlations = (gram / np.sqrt(np.outer(np.diag(gram), np.diag(gram))))[:20, :20]
        assert row["similarity"] == pytest.approx((correlations.sum() - 20) / 380, rel=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_tiny_scores_keep_their_signs(tmp_path, classes):
    data = save_images(tmp_path / "images.npz", classes)
    images, labels, train, test = load_first_draw(data)
    points, targets = images.reshape(300, -1), 2 * np.eye(classes)[labels[train]] - 1
    scores = KernelRidge(alpha=0, kernel="rbf", gamma=2).fit(points[train], targets).predict(points[test])
    assert np.abs(scores).max() < 1e-6
    expected = np.mean(scores.argmax(axis=1) != labels[test])
    assert run_kernel(data, {"kernel": "rbf", "bandwidth": 0.5})["error"].item() == pytest.approx(expected)


def test_bias_std_reaches_the_kernel(data):
    images, labels, train, _ = load_first_draw(data)
    (gram,) = compute_dense_kernel(images[train].reshape(40, -1), None, [3], bias_std=2)
    signs = 2 * labels[train] - 1
    table = run_kernel(data, {"kernel": "ntk", "bias_std": 2}, metrics=["norm"])
    assert table["norm"].item() ** 2 == pytest.approx(signs @ np.linalg.solve(gram / np.diag(gram).mean(), signs))


def test_linear_kernel_is_the_minimum_norm_interpolator(data):
    kernel = {"method": "kernel", "kernel": compute_polynomial}
    for source, metric in ((data | {"n": 15}, "error"), ({"model": "linear", "n": 10, "d": 30}, "train_error")):
        experiment = {"data": source, "estimators": [kernel, "min_norm"], "metrics": [metric, "norm"], "trials": 2}
        table = run_experiment(experiment).set_index("estimator")[[metric, "norm"]]
        np.testing.assert_allclose(table.loc["compute_polynomial"], table.loc["min_norm"], atol=1e-9)


@pytest.mark.parametrize("trials", [1, 20])  # With 20, the kernel is read from stored blocks.
def test_float32_custom_kernel_is_not_fitted_to_its_rounding_errors(data, trials):
    def compute_rounded(X, Y):
        return compute_polynomial(X, Y).astype(np.float32)

    estimators = [{"method": "kernel", "kernel": compute_rounded}, "min_norm"]
    table = run_experiment({"data": data, "estimators": estimators, "metrics": ["norm"], "trials": trials})
    norms = table.pivot(index="trial", columns="estimator", values="norm")
    np.testing.assert_allclose(norms["compute_rounded"], norms["min_norm"], rtol=1e-3)


@pytest.mark.parametrize(
    "kernel", [RBF(5.0), lambda X, Y: pd.DataFrame(rbf_kernel(X, Y, 0.02))], ids=["object", "frame"]
)
def test_custom_kernel_may_be_an_object_and_return_any_array_type(data, kernel):
    expected = run_kernel(data, {"kernel": "rbf", "bandwidth": 5}, metrics=["error", "norm"], penalty=[0, 0.1])
    actual = run_kernel(data, {"kernel": kernel}, metrics=["error", "norm"], penalty=[0, 0.1])
    np.testing.assert_allclose(actual[["error", "norm"]], expected[["error", "norm"]])


def test_custom_kernel_receives_its_own_device_parameter(data):
    received = set()

    def compute_linear(X, Y, device="cpu", block_size=1):
        received.add((device, block_size))
        return X @ Y.T

    run_kernel(data, {"kernel": compute_linear, "device": "mps"}, trials=20, block_size=[2, 3])
    assert received == {("mps", 2), ("mps", 3)}


def test_regression_targets_of_a_table_are_centred(rng):
    X = rng.normal(size=(30, 60))
    estimators = [{"method": "kernel", "kernel": kernel} for kernel in (compute_polynomial, "rbf")] + ["min_norm"]

    def compute_errors(offset, **settings):
        data = {"X": X, "y": X[:, 0] + offset, "task": "regression", **settings}
        config = {"data": data, "estimators": estimators, "metrics": ["error", "train_error"], "trials": 2}
        return run_experiment(config | {"sweep": {"noise": [0, 0.5]}}).set_index("estimator")[config["metrics"]]

    shifted = compute_errors(1000)
    np.testing.assert_allclose(shifted, compute_errors(0), atol=1e-9)
    np.testing.assert_allclose(shifted.loc["compute_polynomial"], shifted.loc["min_norm"], atol=1e-9)
    assert (compute_errors(1000, fit_intercept=False)["error"] > 100).all()


def test_metric_that_modifies_its_points_gets_new_scores():
    def compute_change(model, sample):
        points = sample.X_test[:5].copy()
        before = model.predict(points)
        points *= 3
        return np.abs(model.predict(points) - 3 * before).max()

    table = run_kernel({"model": "linear", "n": 10, "d": 30}, {"kernel": compute_polynomial}, metrics=[compute_change])
    assert table["compute_change"].max() < 1e-9


def test_pooling_can_be_derived(data):
    derived = run_kernel(data, {"kernel": "cntk", "pooling": "2 * depth"}, metrics=["norm"], depth=[1, 2])
    explicit = run_kernel(data, {"kernel": "cntk", "pooling": 4, "depth": 2}, metrics=["norm"])
    assert derived["pooling"].tolist() == [2, 4]
    assert derived["norm"][1] == explicit["norm"][0]


def test_axis_applies_only_to_the_kernels_that_take_it(data):
    estimators = [{"method": "kernel", "kernel": kernel} for kernel in ("cntk", "ntk", "laplace", compute_polynomial)]
    sweep = {"depth": [1, 2, 3], "pooling": [1, "all"], "degree": [2, 3]}
    table = run_experiment({"data": data, "estimators": estimators, "sweep": sweep, "metrics": ["error"], "trials": 1})
    assert table["estimator"].value_counts().to_dict() == {"cntk": 6, "ntk": 3, "compute_polynomial": 2, "laplace": 1}


def test_grid_point_is_the_same_alone_as_in_a_sweep(data):
    metrics = ["error", "norm"]
    sweep = {"depth": [4, 2], "pooling": ["all", 1, 2], "penalty": [0.1, 0], "noise": [0, 0.2]}
    table = run_kernel(data | {"test_size": 50}, {"kernel": "cntk"}, metrics=metrics, **sweep)
    for _, row in table.sample(6, random_state=0).iterrows():
        pooling = row["pooling"] if row["pooling"] == "all" else int(row["pooling"])
        estimator = {"kernel": "cntk", "pooling": pooling, "depth": int(row["depth"]), "penalty": row["penalty"]}
        alone = run_kernel(data | {"test_size": 50, "noise": row["noise"]}, estimator, metrics=metrics)
        np.testing.assert_allclose(alone[metrics].iloc[0], row[metrics].astype(float), rtol=1e-3)


def test_noise_levels_share_the_test_kernel_of_generated_data():
    column_counts = []

    def compute_linear(X, Y):
        column_counts.append(len(Y))
        return X @ Y.T

    data = {"model": "linear", "n": 10, "d": 30}
    table = run_kernel(data, {"kernel": compute_linear}, metrics=["risk"], sigma=[0, 1, 2])
    assert column_counts == [10, 2, 1024, 976]  # The second call checks that the kernel is a function of pairs.
    assert table["risk"].is_monotonic_increasing


@pytest.mark.parametrize("trials", [1, 12])
def test_duplicates_with_different_labels_give_least_squares(tmp_path, trials):
    data = save_images(tmp_path / "images.npz", size=10, copies=30)
    data["test_path"] = save_images(tmp_path / "test.npz", size=10)["path"]  # An official split keeps the duplicates.
    table = run_kernel(data, {"kernel": "cntk"}, trials, noise=[0, 0.2])
    assert table["outcome"].tolist() == ["interpolates", "least squares"] * trials


def test_singular_kernel_gives_least_squares(data):
    table = run_kernel(data, {"kernel": "rbf"}, bandwidth=[5, 1e7])
    assert table["outcome"].tolist() == ["interpolates", "least squares"]


def test_thousand_layers_do_not_underflow(tmp_path):
    table = run_kernel(
        save_images(tmp_path / "images.npz", size=44, shape=(8, 8, 1)), {"kernel": "cntk", "depth": 1000}
    )
    assert table["outcome"].item() == "interpolates"
    # In a deep ReLU network the correlation of any two different inputs tends to a quarter.
    assert table["similarity"].item() == pytest.approx(0.25, abs=0.02)


def test_label_noise_raises_the_variance(data):
    table = run_kernel(data | {"test_size": 100}, {"kernel": "ntk"}, 20, ["bias", "variance"], noise=[0, 0.3])
    means = table.groupby("noise")[["bias", "variance"]].mean()
    assert means.loc[0.3, "variance"] > 2 * means.loc[0, "variance"] > 0
    with pytest.raises(InputError, match="test_size"):
        run_kernel(data, {"kernel": "ntk"}, 2, ["variance"])


@pytest.mark.xdist_group("tensorflow")
@pytest.mark.slow
def test_neural_tangents_backend_gives_the_same_errors(data):
    pytest.importorskip("neural_tangents")
    sweep = {"backend": ["numba", "neural-tangents"], "pooling": [1, "all"]}
    table = run_kernel(data | {"test_size": 60}, {"kernel": "cntk"}, **sweep)
    errors = table.pivot(index="pooling", columns="backend", values="error")
    assert errors["numba"].tolist() == errors["neural-tangents"].tolist()
    assert errors["numba"].is_unique


@pytest.mark.parametrize(
    ("kernel", "n", "low", "high"),
    [("rbf", 10_000, 2.4, 4), ("rbf", 60_000, 80, 120), ("laplace", 60_000, 8.4, 12), ("ntk", 60_000, 8.4, 12)],
)
def test_memory_is_estimated_before_any_fit(kernel, n, low, high):
    """A direct solve holds three float64 matrices, and an iterative one a float32 triangle and its preconditioner."""
    config = build_config({"model": "images", "name": "mnist", "n": n, "test_size": 10_000}, {"kernel": kernel})
    grid_points = expand_grid(ExperimentConfig.model_validate(config), Path())
    cost = estimate_cost(grid_points, lambda file: Shape(70_000, 784, 0), use_cvxpy=False)
    assert low < cost.job_megabytes / 1000 < high


@pytest.mark.parametrize(
    ("changes", "estimator", "message"),
    [
        ({}, {}, "`kernel` must be one of cntk"),
        ({}, {"kernel": "lapalce"}, "did you mean laplace"),
        ({}, {"kernel": "rbf", "depth": 3}, "unknown key 'depth'"),
        ({}, {"kernel": "cntk", "bias_std": 1}, "unknown key 'bias_std'"),
        ({}, {"kernel": "cntk", "filter_size": 2}, "filter_size: must be odd"),
        ({}, {"kernel": "cntk", "pooling": 9}, "pooling"),
        ({}, {"kernel": "cntk", "pooling": 0}, "pooling: should be greater than or equal to 1"),
        ({}, {"kernel": "cntk", "backend": "neural-tangents", "device": "cuda"}, "needs backend='numba'"),
        ({}, {"kernel": "ntk", "device": "gpu"}, "device: .*cuda"),
        ({}, {"kernel": lambda X, Y: X}, r"returned the shape \(40, 20\)"),
        ({}, {"kernel": lambda X, Y: X @ Y.T * np.nan}, "NaN or infinite"),
        ({}, {"kernel": RBF}, "function"),
        ({}, {"kernel": lambda X, Y: X @ Y.T / np.abs(X @ Y.T).max()}, "two values for one pair"),
        ({}, {"kernel": lambda X, Y: X @ Y.T * np.random.uniform(1, 1e3)}, "two values for one pair"),
        ({}, {"kernel": lambda X, Y: X @ np.abs(Y).T}, "not symmetric"),
        ({}, {"kernel": lambda X, Y, penalty: X @ Y.T}, "parameter 'penalty' .* conflicts"),
    ],
)
def test_invalid_settings_raise(data, changes, estimator, message):
    with pytest.raises(InputError, match=message):
        run_kernel(data | changes, estimator)


@pytest.mark.parametrize("kernel", ["laplace", "ntk", "cntk"])
def test_missing_gpu_is_an_error(data, kernel, monkeypatch):
    monkeypatch.setattr("interpolab.common.errors.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"\[cuda\]"):
        run_kernel(data, {"kernel": kernel, "device": "cuda"})


def test_convolution_needs_images():
    with pytest.raises(InputError, match="needs `model: images`"):
        run_kernel({"model": "linear", "n": 5, "d": 9}, {"kernel": "cntk"})


def test_kernel_from_a_file_is_a_plugin_and_can_be_pickled(data, tmp_path):
    (tmp_path / "mine.py").write_text("def power(X, Y, degree=2):\n    return (1 + X @ Y.T) ** degree\n")
    config = ExperimentConfig.model_validate(build_config(data, {"kernel": "mine.py:power", "degree": 3}))
    (point,) = expand_grid(config, tmp_path)
    assert (point.label, point.plugin_names) == ("power", ["mine.py:power"])
    method, points = pickle.loads(cloudpickle.dumps(point.method)), np.ones((1, 1))
    assert method.build_kernel([method], None, points, None).compute_entries(points, None, 1).item() == 8
