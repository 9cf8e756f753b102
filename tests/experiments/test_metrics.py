"""Bias and variance against closed forms, ties, folds, and a user's metrics."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.neighbors import KNeighborsRegressor

from interpolab import InputError, Sample, min_norm_path, run_experiment
from interpolab.common.errors import PluginError
from interpolab.common.result_names import FOLD_COLUMNS
from interpolab.experiments.context import RunContext
from interpolab.experiments.engine import run_trials
from interpolab.experiments.experiment_config import ExperimentConfig
from interpolab.experiments.parameter_grid import expand_grid
from interpolab.experiments.samples import FitResult, FitStatus
from interpolab.experiments.scoring import compute_fold_errors, compute_scores_and_tolerances, compute_zero_one_loss

DECOMPOSITION = ["risk", "bias", "variance"]


def run_small_experiment(**changes):
    return run_experiment({"data": {"n": 10, "d": 30}, "estimators": ["min_norm"], "trials": 3} | changes)


def assert_mean(values, exact, precision):
    assert abs(values.mean() - exact) < 4 * values.sem() < precision


def write_table_data(directory, X, y, **settings):
    np.savez(directory / "table.npz", X=X, y=y)
    return {"model": "table", "path": str(directory / "table.npz"), **settings}


def test_bias_and_variance_at_p_2_have_their_closed_forms():
    n, sigma = 20, 0.5
    trials = run_small_experiment(
        data={"n": n, "sigma": sigma}, sweep={"d": [5, 60]}, metrics=DECOMPOSITION, trials=500
    )
    np.testing.assert_allclose(trials["bias"] + trials["variance"], trials["risk"])
    for d, rows in trials.groupby("d"):
        seen = min(n / d, 1)  # the mean fit is this multiple of the truth
        noise = sigma**2 * min(n, d) / (abs(n - d) - 1)
        assert_mean(rows["bias"], (1 - seen) ** 2, 0.03)
        assert_mean(rows["variance"], seen * (1 - seen) + noise, 0.03)


def test_the_linear_kernel_has_the_bias_variance_and_norm_of_p_2():
    estimators = ["min_norm", {"method": "kernel", "kernel": "sklearn.metrics.pairwise:linear_kernel"}]
    trials = run_small_experiment(estimators=estimators, metrics=[*DECOMPOSITION, "norm"], trials=10)
    exact, sampled = trials.groupby("estimator", sort=False)[[*DECOMPOSITION, "norm"]].mean().to_numpy()
    np.testing.assert_allclose(sampled, exact, atol=0.06)


def test_bias_and_variance_of_a_plug_in():
    """The mean of n targets of variance 2, against a truth of variance 1."""
    trials = run_small_experiment(
        data={"n": 10, "d": 2}, estimators=[DummyRegressor], metrics=DECOMPOSITION, trials=400
    )
    assert_mean(trials["bias"], 1, 0.08)
    assert_mean(trials["variance"], 0.2, 0.08)


def test_a_table_has_the_variance_of_its_population(tmp_path, rng):
    """Two training sets of 100 rows from the same 200 would give half of it, if they could overlap."""
    data = write_table_data(
        tmp_path, rng.normal(size=(220, 2)), rng.normal(size=220), task="regression", test_size=20, n=100
    )
    trials = run_small_experiment(data=data, estimators=[DummyRegressor], metrics=DECOMPOSITION, trials=600)
    assert_mean(trials["variance"], 1 / 100, 0.003)
    with pytest.raises(InputError, match=r"bias and variance need two .*100"):
        run_small_experiment(data=data | {"n": 101}, metrics=DECOMPOSITION)


def test_bias_and_variance_of_a_guess_among_three_classes(tmp_path, rng):
    """Each score is +1 a third of the time, and -1 otherwise."""
    data = write_table_data(tmp_path, rng.normal(size=(300, 2)), np.arange(300) % 3, n=60)
    guess = {"method": DummyClassifier, "strategy": "uniform"}
    trials = run_small_experiment(data=data, estimators=[guess], metrics=DECOMPOSITION, trials=100)
    assert_mean(trials["variance"], 8 / 9, 0.05)
    assert_mean(trials["bias"], 8 / 9, 0.1)


def test_asking_for_bias_changes_no_other_number():
    settings = {"data": {"model": "signs", "n": 10, "d": 5}, "estimators": ["min_norm", KNeighborsRegressor]}
    pd.testing.assert_series_equal(
        run_small_experiment(**settings)["risk"], run_small_experiment(**settings, metrics=DECOMPOSITION)["risk"]
    )


class RandomTruth:
    def sample(self, rng):
        X, truth = rng.normal(size=(9, 4)), rng.normal(size=4)
        return Sample(X[:3], X[:3] @ truth, X[3:], X[3:] @ truth, truth)


def test_bias_needs_one_truth():
    with pytest.raises(InputError, match="`truth` that is the same in every call"):
        run_small_experiment(data={"model": RandomTruth}, metrics=["bias"])


def test_a_trial_whose_replicate_has_no_interpolator_is_counted():
    settings = {"data": {"model": "logistic", "d": 6, "alpha": 2.5}, "estimators": ["lp"], "trials": 30}
    alone, paired = (run_small_experiment(**settings, metrics=metrics) for metrics in (["risk"], DECOMPOSITION))
    assert 0 < paired["bias"].count() < alone["risk"].count()
    assert (paired["bias"].isna() == (paired["outcome"] == "no interpolator")).all()


def test_a_fit_that_missed_its_margin_has_no_metrics():
    trials = run_small_experiment(data={"model": "logistic", "d": 20, "alpha": 2.1}, estimators=["gd"], trials=10)
    assert (trials["risk"].isna() == (trials["outcome"] == "missed margin")).all()
    assert 0 < trials["risk"].count() < 10


def test_small_scores_are_not_ties():
    data = {"model": "signs", "n": 60, "d": 100, "features": "rademacher"}
    trials = run_small_experiment(
        data=data, estimators=[{"method": "penalised", "p": 1.1, "penalty": 10}], metrics=["error"]
    )
    assert trials["error"].tolist() == [0, 0, 0]


def compute_linear_losses(coefs, X_test, intercept=0.0):
    """Return the 0-1 loss of `coefs` on the rows `X_test` with label +1, if its training scores are about 1."""
    fit = FitResult(FitStatus.FITTED, np.array([coefs]), np.array([intercept]))
    scores, tolerances = compute_scores_and_tolerances(fit, np.array(X_test), lambda: np.array([[1.0, -1.0]]))
    return compute_zero_one_loss(scores, np.ones(len(X_test)), 2, tolerances)[0].tolist()


@pytest.mark.parametrize("scale", [1e12, 1, 1e-3, 1e-12])
def test_tie_is_relative_to_the_terms_of_its_score(scale):
    rows = scale * np.array([[1, -1, 0], [0.1 + 0.2, -0.3, 0], [0, 0, 1], [1, -0.999, 0], [1, -1.001, 0]])
    assert compute_linear_losses([1, 1, 1e-17], rows[[0, 1, 3, 4]]) == [0.5, 0.5, 0, 1]
    assert compute_linear_losses([1 / scale, 1 / scale, 1e-17 / scale], rows) == [0.5, 0.5, 0.5, 0, 1]


def test_intercept_at_rounding_level_is_a_tie():
    assert compute_linear_losses([1.0], [[0], [1e-3]], intercept=1e-17) == [0.5, 0]


def test_large_cancelling_terms_are_not_a_tie():
    assert compute_linear_losses([1e9, -1e9], [[1 + 1e-10, 1], [1, 1 + 1e-10]]) == [0, 1]


def test_tied_classes_share_the_credit():
    scores = np.array([[0, 1, 1, 1], [0, 1 + 1e-9, 1 + 1e-3, 0], [0, 0, 0, 0]])
    assert compute_zero_one_loss(scores, np.zeros(4), 3, 1e-8).tolist() == pytest.approx([2 / 3, 0.5, 1, 0])


def compute_sign_error(model, sample):
    return np.mean(np.sign(model.predict(sample.X_test)) != sample.y_test)


@pytest.mark.parametrize(
    "estimator",
    [{"method": KernelRidge, "kernel": "rbf", "gamma": 12}, {"method": "kernel", "kernel": "rbf", "bandwidth": 0.2}],
    ids=["plug-in", "kernel"],
)
def test_narrow_kernel_is_scored_by_the_signs_of_its_scores(estimator):
    data = {"model": "gmm", "n": 30, "d": 6, "snr": 4}
    trials = run_small_experiment(data=data, estimators=[estimator], metrics=["error", compute_sign_error])
    np.testing.assert_allclose(trials["error"], trials["compute_sign_error"])


def test_folds_average_to_the_error_and_isolate_their_rows(tmp_path, rng):
    rows = np.arange(40)
    assert compute_fold_errors((rows % 20 == 3) * 1.0, rows).tolist() == pytest.approx(np.eye(20)[3])
    data = write_table_data(tmp_path, rng.normal(size=(70, 5)), rng.normal(size=70), task="regression")
    trials = run_small_experiment(data=data, sweep={"p": [1, 2]})
    np.testing.assert_allclose(trials[list(FOLD_COLUMNS)].mean(axis=1), trials["risk"])


def compute_length(model, sample):
    return np.linalg.norm(model.coef_)


def compute_argmax_error(model, sample):
    return np.mean(model.predict(sample.X_test).argmax(axis=1) != sample.y_test)


def test_a_users_metric_gets_each_model_and_its_sample(tmp_path, rng):
    data = write_table_data(tmp_path, rng.normal(size=(60, 70)), np.arange(60) % 3)
    trials = run_small_experiment(
        data=data, sweep={"p": [1, 2]}, metrics=["norm", "error", compute_length, compute_argmax_error]
    )
    assert set(trials["outcome"]) == {"interpolates"}
    np.testing.assert_allclose(trials[["compute_length", "compute_argmax_error"]], trials[["norm", "error"]])


def test_a_metric_in_a_file_gets_test_points_of_generated_data(tmp_path):
    source = "def sampled(model, sample):\n    return ((model.predict(sample.X_test) - sample.y_test) ** 2).mean()"
    (tmp_path / "measures.py").write_text(source)
    trials = run_small_experiment(metrics=["risk", f"{tmp_path}/measures.py:sampled"])
    np.testing.assert_allclose(trials["sampled"], trials["risk"], rtol=0.15)


def make_metric(name):
    metric = partial(compute_length)
    metric.__name__ = name
    return metric


@pytest.mark.parametrize(
    ("metric", "error_type", "message"),
    [
        (lambda model, sample: sample.y, InputError, "must return one number"),
        (lambda model, sample: None, InputError, "must return one number, not None"),
        (lambda model, sample: np.nan, InputError, "trial 0, min_norm: the metric <lambda> is NaN"),
        (lambda model, sample: sample.y.fill(0), PluginError, "read-only"),
        (lambda model: 1, InputError, "must take the two arguments"),
        (make_metric("norm"), InputError, "conflicts with the result column 'norm'"),
        (make_metric("outcome"), InputError, "conflicts with the result column 'outcome'"),
    ],
)
def test_invalid_metric_raises(metric, error_type, message):
    with pytest.raises(error_type, match=message):
        run_small_experiment(metrics=[metric])


class UndeclaredTruth:
    """Draws its truth in each call, in the constructor or from a fixed seed, and does not return it."""

    def __init__(self, source, test_size=10):
        self.source, self.test_size = source, test_size
        self.truth = np.random.normal(size=4) if source == "constructor" else np.ones(4)

    def sample(self, rng):
        truth = rng.normal(size=4) if self.source == "call" else self.truth
        X = (np.random.default_rng(0) if self.source == "fixed rows" else rng).normal(size=(8 + self.test_size, 4))
        return X[:8], X[:8] @ truth, X[8:], X[8:] @ truth


@pytest.mark.parametrize(("test_size", "trials"), [(10, 20), (200, 1)])
def test_bias_raises_if_each_call_draws_a_new_truth(test_size, trials):
    data = {"model": UndeclaredTruth, "source": "call", "test_size": test_size}
    with pytest.raises(InputError, match=r"two calls of UndeclaredTruth\.sample differ in distribution"):
        run_small_experiment(data=data, metrics=["bias"], trials=trials)


@pytest.mark.parametrize("source", ["constructor", "constant"])
def test_bias_of_exact_recovery_is_zero(source):
    data = {"model": UndeclaredTruth, "source": source}
    trials = run_small_experiment(data=data, estimators=["min_norm", "penalised"], metrics=["bias"], trials=100)
    assert trials.query("estimator == 'min_norm'")["bias"].abs().max() < 1e-20


def test_variance_raises_if_the_training_set_is_fixed():
    with pytest.raises(InputError, match="need independent training sets"):
        run_small_experiment(data={"model": UndeclaredTruth, "source": "fixed rows"}, metrics=["variance"])


def test_bias_of_logistic_model_raises_if_a_class_is_absent(tmp_path, rng):
    data = write_table_data(tmp_path, rng.normal(size=(40, 3)), np.arange(40) % 4, n=3)
    assert run_small_experiment(data=data, estimators=["ridge"], trials=1)["risk"].notna().all()
    with pytest.raises(InputError, match="a class is absent from the n=3 training rows"):
        run_small_experiment(data=data, estimators=["ridge"], metrics=["bias"], trials=1)


def compute_lp_norm(model, sample, p=1.5, factor=1):
    return factor * np.linalg.norm(model.coef_, p)


def compute_expected_lp_norm(model, sample, p):
    return np.linalg.norm(min_norm_path(sample.X, sample.y, [p]).coefs[0], p)


def test_metric_receives_the_axes_that_it_names():
    trials = run_small_experiment(sweep={"p": [1, 2]}, metrics=["norm", compute_lp_norm, compute_expected_lp_norm])
    np.testing.assert_allclose(trials["compute_lp_norm"], trials["compute_expected_lp_norm"], rtol=1e-6)
    np.testing.assert_allclose(*trials.query("p == 2")[["norm", "compute_lp_norm"]].to_numpy().T)


class CountingRegressor(DummyRegressor):
    fit_count = 0

    def fit(self, X, y):
        CountingRegressor.fit_count += 1
        return super().fit(X, y)


def get_threshold(model, sample, threshold):
    assert isinstance(threshold, int)
    return threshold


def test_axis_of_a_metric_alone_shares_one_fit():
    block = {"estimators": [CountingRegressor], "sweep": {"threshold": {"from": 1, "to": 3, "count": 3}}, "trials": 1}
    trials = run_small_experiment(metrics=["risk", get_threshold], **block)
    assert trials["get_threshold"].tolist() == trials["threshold"].tolist() == [1, 2, 3]
    assert (trials["risk"].nunique(), CountingRegressor.fit_count) == (1, 1)


def test_metric_entry_sets_arguments_and_direction():
    metrics = ["norm", "recovery", {"metric": compute_lp_norm, "better": "higher", "p": 2, "factor": 3}]
    trials = run_small_experiment(sweep={"p": [1]}, metrics=metrics)
    np.testing.assert_allclose(trials["compute_lp_norm"], 3 * trials["norm"])
    config = ExperimentConfig.model_validate({"data": {}, "estimators": ["min_norm"], "metrics": metrics})
    assert config.higher_is_better_metrics == {"recovery", "compute_lp_norm"}


def test_recovery_separates_exact_from_inexact_fits():
    data = {"n": 30, "d": 60, "sparsity": 2}
    trials = run_small_experiment(data=data, sweep={"sigma": [0, 1e-4], "p": [1, 2]}, metrics=["recovery"])
    assert trials.groupby(["sigma", "p"])["recovery"].mean().tolist() == [1, 0, 0, 0]


def compute_expected_distance(model, sample, p):
    reference, coef = min_norm_path(sample.X, sample.y, [p]).coefs[0], model.coef_
    if sample.classes:
        reference, coef = reference / np.linalg.norm(reference), coef / np.linalg.norm(coef)
    return np.linalg.norm(coef - reference) / np.linalg.norm(reference)


@pytest.mark.parametrize("model", ["linear", "signs"])
def test_distance_to_uses_the_reference_at_the_same_point(model):
    trials = run_small_experiment(
        data={"model": model, "n": 10, "d": 30},
        estimators=["penalised", {"method": "penalised", "p": 2, "label": "fixed"}, "min_norm"],
        sweep={"p": [1.2, 2]},
        metrics=[{"distance_to": "min_norm"}, compute_expected_distance],
    )
    np.testing.assert_allclose(trials["distance_to_min_norm"], trials["compute_expected_distance"], atol=1e-6)
    assert (trials["distance_to_min_norm"] == 0).tolist() == (trials["estimator"] == "min_norm").tolist()


def test_distance_to_fits_a_reference_that_was_not_requested():
    block = {
        "data": {"n": 10, "d": 30},
        "estimators": ["penalised", "min_norm"],
        "metrics": {"distance_to": "min_norm"},
    }
    points = expand_grid(ExperimentConfig.model_validate(block), Path())
    expected = run_trials(points, range(1), 0, "a", RunContext(None))
    pd.testing.assert_frame_equal(run_trials(points, range(1), 0, "a", RunContext(None), {0: (0,)}), expected[:1])


def test_trial_without_a_reference_fit_is_counted_and_excluded():
    data = {"model": "logistic", "d": 6, "alpha": 2.5}
    metrics = ["risk", {"distance_to": "max_margin"}]
    trials = run_small_experiment(data=data, estimators=["min_norm", "max_margin"], metrics=metrics, trials=10)
    is_excluded = trials.pivot(index="trial", columns="estimator", values="outcome") == "no interpolator"
    assert 0 < is_excluded["max_margin"].sum() < 10
    assert is_excluded["min_norm"].equals(is_excluded["max_margin"])
    assert trials["risk"].isna().equals(trials["outcome"] == "no interpolator")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"metrics": [{"distance_to": "lasso"}]}, "distance_to='lasso' is not an estimator; labels: min_norm"),
        ({"metrics": [{"better": "higher"}]}, "exactly one of the keys"),
        ({"metrics": [{"metric": "risk", "beter": "higher"}]}, "unknown key 'beter'"),
        ({"metrics": [{"metric": compute_lp_norm, "better": "more"}]}, "better: should be 'lower' or 'higher'"),
        ({"metrics": [{"metric": compute_lp_norm, "q": 1}]}, "unknown key 'q'; valid keys: p, factor"),
        ({"metrics": [get_threshold]}, "needs a value for 'threshold'"),
        (
            {
                "estimators": ["min_norm", {"method": "penalised", "feature_map": "relu", "width": 30}],
                "metrics": [{"distance_to": "min_norm"}],
            },
            "the same `feature_map`",
        ),
    ],
)
def test_invalid_metric_entry_raises(changes, message):
    with pytest.raises(InputError, match=message):
        run_small_experiment(**changes)
