"""The engine through `run_experiment`, against closed forms and large test samples."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.stats import kurtosis
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB

from interpolab import InputError, Sample, min_norm_path, run_experiment
from interpolab.analyses.hooks.sparse_gaussian import add_bias_and_variance
from interpolab.common.errors import PluginError
from interpolab.experiments.experiment_config import ExperimentConfig
from interpolab.experiments.generators.linear import Linear
from interpolab.experiments.methods.predicted import describe_prediction, validate_prediction_pair
from interpolab.experiments.parameter_grid import expand_grid
from interpolab.experiments.random_streams import make_trial_rng
from interpolab.experiments.registry import KERNEL_NAMES

SMALL = {"model": "linear", "n": 10, "d": 30}


def run_small_experiment(**changes):
    return run_experiment({"data": SMALL, "estimators": ["min_norm"], "trials": 3} | changes)


class HiddenCoefs:
    """A linear model that hides its coefficients, so that the engine must use a test sample."""

    def __init__(self, inner):
        self.inner = inner

    def fit(self, X, y):
        self.model = self.inner().fit(X, y)

    def predict(self, X):
        return self.model.predict(X)


def test_streams_depend_on_seed_name_and_trial():
    keys = [(0, "a", 0), (1, "a", 0), (0, "b", 0), (0, "a", 1), (0, "a", 0)]
    draws = [make_trial_rng(*key).random() for key in keys]
    assert len(set(draws)) == 4
    assert draws[0] == draws[-1]


def test_min_norm_risk_has_its_closed_form_on_both_sides_of_the_peak():
    n, sigma = 40, 0.5
    trials = run_small_experiment(data={"n": n, "sigma": sigma}, sweep={"d": [10, 25, 60, 200]}, trials=800)
    for d, rows in trials.groupby("d"):
        exact = sigma**2 * d / (n - d - 1) if d < n else 1 - n / d + sigma**2 * n / (d - n - 1)
        assert abs(rows["risk"].mean() - exact) < 4 * rows["risk"].sem() < 0.1 * exact
        assert set(rows["outcome"]) == {"least squares" if d < n else "interpolates"}


def test_a_point_does_not_depend_on_the_rest_of_its_experiment():
    sweep = {"n": [5, 10], "sigma": [0, 1], "p": [1, 1.5, 3]}
    full = run_small_experiment(sweep=sweep, estimators=["ridge", "min_norm"]).query(
        "n == 10 and sigma == 1 and p == 1.5"
    )
    np.testing.assert_allclose(full["risk"], run_small_experiment(sweep={"p": [1.5]})["risk"], rtol=1e-7)


def test_an_estimator_without_an_axis_runs_once():
    estimators = ["min_norm", {"method": Ridge}, {"method": "min_norm", "p": 2, "label": "fixed"}]
    trials = run_small_experiment(estimators=estimators, sweep={"p": [1, 2], "d": [20, 30]})
    assert list(trials)[:5] == ["trial", "estimator", "p", "d", "risk"]
    assert trials.groupby("estimator").size().to_dict() == {"min_norm": 12, "Ridge": 6, "fixed": 6}
    np.testing.assert_allclose(trials.query("estimator == 'fixed'")["risk"], trials.query("p == 2")["risk"])


@pytest.mark.parametrize(
    "data",
    [
        {"model": "linear", "covariance": "ar1", "decay": 0.8, "sparsity": 3},
        {"model": "linear", "covariance": "power_law", "truth_decay": 1, "features": "rademacher"},
        {"model": "linear", "covariance": "spiked", "features": "student_t", "freedom": 9},
        {"model": "signs", "covariance": "ar1", "noise": 0.1, "sparsity": 2},
        {"model": "gmm", "snr": 2},
        {"model": "logistic", "snr": 4},
    ],
    ids=str,
)
def test_exact_risks_agree_with_test_samples(data):
    inner = LinearRegression if data["model"] == "linear" else LogisticRegression
    estimators = [{"method": inner, "label": "exact"}, {"method": HiddenCoefs, "inner": inner, "label": "sampled"}]
    trials = run_small_experiment(data=data | {"n": 20, "d": 8}, estimators=estimators, trials=80)
    risks = trials.pivot(index="trial", columns="estimator", values="risk")
    differences = risks["sampled"] - risks["exact"]
    assert 0 < abs(differences.mean()) < 4 * differences.sem() < 0.1 * risks["exact"].mean()


def test_features_have_the_stated_covariance_and_tails(rng):
    lags = np.abs(np.subtract.outer(range(4), range(4)))
    for settings, covariance in (
        ({"covariance": "ar1", "decay": 0.6}, 0.6**lags),
        ({"covariance": "power_law", "decay": 2}, np.diag([1, 1 / 4, 1 / 9, 1 / 16])),
        ({"covariance": "spiked", "spikes": 2, "decay": 0.2}, np.diag([1, 1, 0.2, 0.2])),
    ):
        np.testing.assert_allclose(np.cov(Linear(d=4, **settings).draw_features(50_000, rng).T), covariance, atol=0.02)
    heavy = Linear(d=4, features="student_t", freedom=10).draw_features(100_000, rng).ravel()
    assert (heavy.var(), kurtosis(heavy)) == pytest.approx((1, 1), rel=0.1)


def test_the_penalised_fit_at_p_2_is_ridge():
    estimators = [{"method": "penalised", "penalty": 0.3}, {"method": Ridge, "alpha": 3.0, "fit_intercept": False}]
    risks = run_small_experiment(estimators=estimators).pivot(index="trial", columns="estimator", values="risk")
    np.testing.assert_allclose(risks["penalised"], risks["Ridge"], rtol=1e-6)


@pytest.mark.parametrize(
    ("data", "method", "metric"),
    [
        ({"model": "linear", "n": 60, "d": 400, "covariance": "power_law", "decay": 0.5}, "min_norm", "risk"),
        ({"model": "signs", "n": 60, "d": 600, "noise": 0.1}, "max_margin", "risk"),
        ({"model": "gmm", "d": 60, "alpha": 1}, "typical", "overlap"),
    ],
)
def test_predicted_is_near_the_simulation(data, method, metric):
    means = run_small_experiment(data=data, estimators=[method, "predicted"], metrics=[metric], trials=80)
    simulated, predicted = means.groupby("estimator")[metric].mean()[[method, "predicted"]]
    assert simulated == pytest.approx(predicted, rel=0.07)


def test_draws_with_no_interpolator_are_outcomes():
    estimators = ["max_margin", "lp", "gd", "typical"]
    trials = run_small_experiment(data={"model": "logistic", "d": 10}, estimators=estimators, sweep={"alpha": [0.3, 9]})
    assert set(trials.query("alpha < 1")["outcome"]) <= {"interpolates", "unmixed"}
    outcomes = trials.query("alpha > 1").groupby("estimator")["outcome"].agg(set).to_dict()
    assert outcomes == dict.fromkeys(estimators, {"no interpolator"}) | {"gd": {"missed margin"}}  # noqa: RUF024
    assert trials.loc[trials["outcome"] == "no interpolator", "risk"].isna().all()


@pytest.mark.slow
def test_a_table_gives_a_learning_curve_for_several_classes(tmp_path, rng):
    classes = np.arange(90) % 3
    np.savez(tmp_path / "table.npz", X=rng.normal(size=(90, 100)) + 3 * np.eye(100)[classes], y=classes)
    data = {"model": "table", "path": str(tmp_path / "table.npz")}
    trials = run_small_experiment(
        data=data,
        estimators=["max_margin", {"method": "typical", "draws": 10}, "ridge", RidgeClassifier],
        sweep={"n": [9, 70]},
        trials=4,
    )
    errors = trials.groupby(["estimator", "n"])["risk"].mean()
    for estimator in ("max_margin", "ridge", "RidgeClassifier"):
        assert errors[estimator, 70] < min(errors[estimator, 9], 0.3)
    assert errors["typical", 70] < 0.6
    assert set(trials["train_rows"]) == {9, 70}


def test_bias_and_variance_equal_those_from_complete_models():
    data = {"n": 30, "d": 400, "sparsity": 4}
    trials = run_small_experiment(data=data, sweep={"p": [1.2]}, metrics=["risk", "signal", "off_signal"], trials=40)
    parts = add_bias_and_variance(trials, ["p"], run_count=40)
    samples = [
        Linear.draw_samples([Linear(**data)], make_trial_rng(0, "experiment", trial), None)[0] for trial in range(40)
    ]
    coefs = np.array([min_norm_path(sample.X, sample.y, [1.2]).coefs[0] for sample in samples])
    assert parts["variance"].mean() == pytest.approx(coefs.var(axis=0).sum(), rel=0.01)
    assert parts["bias"].mean() == pytest.approx(np.sum((coefs.mean(axis=0) - samples[0].truth) ** 2), rel=0.01)


def test_errors_stay_above_the_lower_bounds_of_the_paper():
    """Theorem 2.1's sigma^2 n / d, and for Proposition 3.2 the weight that undoing the flipped labels takes."""
    sweep = {"p": [1, 1.2, 2]}
    sizes = {"n": 40, "d": 160}
    assert run_small_experiment(data=sizes, sweep=sweep, trials=10).groupby("p")["risk"].mean().min() > 40 / 160
    signs = sizes | {"model": "signs", "noise": 0.2}
    trials = run_small_experiment(data=signs, estimators=["max_margin"], sweep=sweep, metrics=["overlap"], trials=10)
    assert (trials["overlap"] ** -2 - 1).min() > 0.2 * 40 / 160


class Mutating:
    """Overwrites its input, and draws from the global generator."""

    def fit(self, X, y):
        X[:] = 0
        self.coef_ = np.random.normal(size=X.shape[1])

    def predict(self, X):
        return X @ self.coef_


def test_plugin_is_repeatable_and_cannot_modify_shared_arrays():
    first, second = (run_small_experiment(estimators=[Mutating, "min_norm"]) for _ in range(2))
    pd.testing.assert_frame_equal(first, second)
    np.testing.assert_array_equal(first.query("estimator == 'min_norm'")["risk"], run_small_experiment()["risk"])
    assert first.query("estimator == 'Mutating'")["risk"].nunique() == 3


class Broken:
    def __init__(self, value=None):
        self.value = value

    def fit(self, X, y):
        self.level = 1 / 0 if self.value is None else self.value

    def predict(self, X):
        return np.full(len(X), self.level)


class ZeroOne(Broken):
    def fit(self, X, y):
        pass

    def predict(self, X):
        return X[:, 0] > 0


class Standardising:
    """Its `coef_` is in other units than the features."""

    def fit(self, X, y):
        self.scale = X.std(axis=0)
        self.coef_ = y @ (X / self.scale)

    def predict(self, X):
        return np.sign(X / self.scale @ self.coef_)


class GlobalTruth:
    def __init__(self, width=30, task="regression"):
        self.width = width

    def sample(self, rng):
        truth = np.random.normal(size=30)
        X = np.random.normal(size=(20, 30))
        return X[:10], X[:10] @ truth, X[10:, : self.width], X[10:] @ truth


def test_an_estimator_cannot_draw_the_numbers_that_made_the_data():
    np.random.seed(5)
    expected = np.random.random()
    np.random.seed(5)
    trials = run_small_experiment(
        data={"model": GlobalTruth}, estimators=[Mutating, "min_norm"], sweep=[{"p": 1}, {"p": 2}]
    )
    assert len(trials) == 9
    assert trials["risk"].min() > 1
    assert np.random.random() == expected


def test_coefficients_that_a_classifier_does_not_predict_with_are_ignored():
    data = {"model": "signs", "n": 60, "d": 10, "covariance": "power_law", "decay": 0.2}
    for seed in range(10):
        with pytest.raises(InputError, match="needs a linear estimator"):
            run_small_experiment(data=data, estimators=[Standardising], metrics=["norm"], trials=1, seed=seed)


def test_a_union_of_sweeps_gives_every_point_all_its_axes():
    points = run_small_experiment(sweep=[{"n": [5, 10]}, {"d": [30, 40]}], trials=1)[["n", "d"]]
    assert points.to_numpy().tolist() == [[5, 30], [10, 30], [10, 40]]
    sweep = {"model": ["linear", "signs"], "sigma": [0, 1], "noise": [0.1]}
    assert len(run_small_experiment(estimators=["ridge"], sweep=sweep, trials=1)) == 3


def test_plug_ins_in_two_directories_never_share_a_helper(tmp_path, monkeypatch):
    for version in ("v1", "v2"):
        (tmp_path / version).mkdir()
        (tmp_path / version / "mine.py").write_text("from shared_helper import Ridge")
        (tmp_path / version / "shared_helper.py").write_text("from sklearn.linear_model import Ridge")
    with pytest.raises(InputError, match="have a module shared_helper"):
        run_small_experiment(
            estimators=[{"method": f"{tmp_path / name}/mine.py:Ridge", "label": name} for name in ("v1", "v2")]
        )


class NoTestSet:
    def sample(self, rng):
        return Sample(np.eye(3), np.ones(3))


def test_a_plug_in_that_raises_keeps_its_cause():
    with pytest.raises(PluginError, match="trial 0, Broken, d=20: Broken raised") as caught:
        run_small_experiment(estimators=[Broken], sweep={"d": [20]})
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"swep": {}}, "unknown key 'swep'; .*did you mean sweep"),
        ({"data": {"sigam": 1}}, "linear: unknown key 'sigam'; valid keys: n, d, .*did you mean sigma"),
        ({"data": {"model": "liner"}}, "did you mean linear"),
        ({"data": {"n": 0}}, "linear: n: .*got 0"),
        ({"data": {"decay": 1}}, "`decay` has no effect"),
        (
            {"sweep": {"sigmas": [1]}},
            "unknown sweep axis 'sigmas'; .*did you mean sigma",
        ),
        ({"sweep": {"p": [1, 1]}}, "should not repeat"),
        ({"sweep": {"p": [0.5]}}, "min_norm: p: .*0.5"),
        ({"sweep": {"n": list(range(1, 400)), "d": list(range(1, 400))}}, "above the limit of 100,000"),
        ({"sweep": {"n": list(range(1, 400))}, "trials": 10**6}, "above the limit of 20,000,000"),
        ({"data": {"n": 10**6, "d": 10**7}}, "would need about .* GB"),
        ({"metrics": ["rsk"]}, "did you mean risk"),
        ({"estimators": ["max_margin"]}, "max_margin: the method is for classification"),
        ({"estimators": ["min_norm", "min_norm"]}, "give one a `label`"),
        ({"estimators": [{"method": Ridge, "alpah": 1}]}, "Ridge: .*did you mean alpha"),
        (
            {"estimators": [Ridge], "data": {"model": "gmm"}, "sweep": {"alpha": [1]}},
            "both the data generator and Ridge",
        ),
        ({"estimators": ["absent.py:Thing"]}, "absent.py cannot be imported"),
        ({"estimators": ["sklearn.linear_model:Rdge"]}, "has no class Rdge; did you mean Ridge"),
        ({"estimators": ["pathlib:Path"]}, "has no method `fit`"),
        ({"estimators": ["predicted"], "data": {"covariance": "ar1"}}, "needs a diagonal covariance"),
        ({"estimators": [{"method": Broken, "value": np.nan}]}, "trial 0, Broken: .*NaN or infinite"),
        ({"estimators": [{"method": Broken, "value": np.nan}], "data": {"model": "gmm"}}, "NaN or infinite"),
        ({"estimators": [ZeroOne], "data": {"model": "gmm"}}, "returned 0 and 1"),
        ({"estimators": ["sklearn.linear_model.Ridge"]}, "did you mean sklearn.linear_model:Ridge"),
        ({"estimators": [3]}, "should be the name of a method"),
        ({"estimators": ["ntk"]}, "write {method: kernel, kernel: ntk}"),
        ({"data": {"noise": 0.1}}, "unknown key 'noise'; .*did you mean sigma"),
        ({"sweep": {"noise": [0.1]}}, "unknown sweep axis 'noise'; .*did you mean sigma"),
        ({"data": {"model": GlobalTruth, "width": 3}}, "X_test has 3 columns"),
        ({"data": {"model": "signs", "features": "rademacher", "sparsity": 2}}, "has no sign"),
        ({"estimators": [{"method": Broken, "value": 1}], "metrics": ["norm"]}, "needs a linear estimator"),
        ({"data": {"model": NoTestSet}}, "need X_test and y_test"),
    ],
)
def test_invalid_config_raises_one_line_error(changes, message, monkeypatch, tmp_path):
    monkeypatch.chdir(Path(tmp_path))
    with pytest.raises(InputError, match=message) as caught:
        run_small_experiment(**changes)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("name", KERNEL_NAMES)
def test_suggested_kernel_exists(name):
    config = {"data": {"model": "images", "name": "mnist"}, "estimators": [{"method": "kernel", "kernel": name}]}
    assert [point.label for point in expand_grid(ExperimentConfig.model_validate(config), Path())] == [name]


def test_zero_penalty_is_the_minimum_norm_fit():
    trials = run_small_experiment(estimators=["min_norm", {"method": "penalised", "penalty": 0}], sweep={"d": [5, 30]})
    expected, actual = (rows[["risk", "outcome"]].reset_index(drop=True) for _, rows in trials.groupby("estimator"))
    pd.testing.assert_frame_equal(actual, expected)


def get_test_row_count(model, sample):
    return len(sample.y_test)


def test_test_set_does_not_depend_on_its_block_size(monkeypatch):
    """Wide data is drawn in blocks, which must give the same 2,000 rows as one block."""
    block = {"estimators": [{"method": HiddenCoefs, "inner": Ridge}], "metrics": ["risk", "bias", get_test_row_count]}
    expected = run_small_experiment(**block)
    monkeypatch.setattr("interpolab.experiments.generators.base.TEST_BLOCK_ENTRIES", 30 * 300)
    pd.testing.assert_frame_equal(run_small_experiment(**block), expected)
    assert set(expected["get_test_row_count"]) == {2000}


def test_special_case_of_the_theory_equals_the_general_one():
    """`decay` 0 gives the identity covariance through the general equations."""
    block = {"estimators": ["predicted"], "sweep": {"p": [1.3, 2]}, "trials": 1}
    general = run_small_experiment(data={"n": 50, "d": 400, "covariance": "power_law", "decay": 0}, **block)
    np.testing.assert_allclose(
        general["risk"], run_small_experiment(data={"n": 50, "d": 400}, **block)["risk"], rtol=1e-6
    )


def expand_with_prediction(estimator, prediction=None, **changes):
    estimators = [{"label": "fitted", **estimator}, {"method": "predicted", **(prediction or {})}]
    return expand_grid(ExperimentConfig.model_validate({"data": {}, "estimators": estimators} | changes), Path())


@pytest.mark.parametrize(
    ("estimator", "prediction", "changes", "description"),
    [
        ({"method": "min_norm"}, {}, {}, "min_norm, p = 2"),
        ({"method": "min_norm"}, {}, {"sweep": {"p": [1.2, 2], "n": [10, 20]}}, "min_norm"),
        ({"method": "penalised", "penalty": 0.5}, {"penalty": 0.5}, {}, "penalised, p = 2, penalty = 0.5"),
        ({"method": "penalised"}, {}, {"sweep": {"penalty": [0, 1]}}, "min_norm / penalised, p = 2"),
        ({"method": "max_margin", "p": 1.5}, {"p": 1.5}, {"data": {"model": "signs"}}, "max_margin, p = 1.5"),
        ({"method": "typical"}, {}, {"data": {"model": "gmm"}}, "typical, kappa = 0"),
        ({"method": LinearRegression}, {}, {}, "min_norm, p = 2"),
    ],
    ids=str,
)
def test_matching_prediction_is_accepted_and_described(estimator, prediction, changes, description):
    points = expand_with_prediction(estimator, prediction, **changes)
    validate_prediction_pair(points, "fitted", "predicted")
    assert describe_prediction(points, "predicted") == description


@pytest.mark.parametrize(
    ("estimator", "changes"),
    [
        ({"method": "min_norm", "p": 1.2}, {}),
        ({"method": "min_norm", "p": 1.2}, {"sweep": {"p": [1.2, 2]}}),
        ({"method": "min_norm", "feature_map": "relu"}, {}),
        ({"method": "penalised"}, {}),
        ({"method": "kernel", "kernel": "rbf"}, {}),
        ({"method": "min_norm"}, {"data": {"model": "signs"}}),
        ({"method": "lp"}, {"data": {"model": "gmm"}}),
    ],
    ids=str,
)
def test_prediction_for_another_estimator_raises(estimator, changes):
    points = expand_with_prediction(estimator, **changes)
    for labels in (("fitted", "predicted"), ("predicted", "fitted")):
        with pytest.raises(InputError, match="'predicted' predicts the estimator"):
            validate_prediction_pair(points, *labels)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_sparse_table_gives_the_results_of_the_dense_one(fit_intercept, rng, monkeypatch):
    y = np.arange(60) % 2
    X = rng.poisson(0.05 + 0.06 * y[:, None], (60, 120)).astype(float)
    estimators = [
        *("min_norm", "max_margin", "mirror_descent", "lp", "lasso", "ridge", GaussianNB),
        {"method": "min_norm", "fit_intercept": False, "label": "no intercept"},
        {"method": "min_norm", "feature_map": "relu", "width": 80, "label": "mapped"},
        {"method": "kernel", "kernel": "ntk"},
    ]
    block = {"estimators": estimators, "metrics": ["error", "train_error"], "trials": 1}
    block["data"] = {"X": X, "y": y, "fit_intercept": fit_intercept, "test_size": 30}
    expected = run_experiment(block)
    monkeypatch.setattr("interpolab.datasets.table_preparation._MIN_SPARSE_CELLS", 0)
    actual = run_experiment(block)
    pd.testing.assert_frame_equal(
        actual[["error", "train_error", "outcome"]], expected[["error", "train_error", "outcome"]]
    )


def test_sparse_table_that_cannot_be_densified_raises_only_where_sparse_differs(monkeypatch, rng):
    monkeypatch.setattr("interpolab.experiments.samples.can_allocate_dense", lambda *shape: False)
    data = {"X": csr_array(rng.poisson(0.05, (30, 4000)).astype(float)), "y": np.arange(30) % 2}
    assert len(run_small_experiment(data=data, estimators=["max_margin"])) == 3
    assert len(run_small_experiment(data=data | {"fit_intercept": False}, estimators=[RidgeClassifier])) == 3
    with pytest.raises(InputError, match="needs the sparse table as a dense array, and 30 x 4,000 does not fit"):
        run_small_experiment(data=data, estimators=[RidgeClassifier])
