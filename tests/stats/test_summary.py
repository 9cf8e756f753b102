"""The summary table, and the selection of `best_over` that precedes it."""

import numpy as np
import pandas as pd
import pytest

from interpolab import run_experiment
from interpolab.stats.selection import select_best_over
from interpolab.stats.summary import summarize_trials


def test_the_summary_of_independent_trials_equals_a_group_by():
    block = {"data": {"n": 10}, "estimators": ["min_norm", "ridge"], "sweep": {"d": [30, 20], "p": [1.5, 2]}}
    trials = run_experiment(block | {"metrics": ["risk", "norm"], "trials": 3})
    columns = ["estimator", "d", "p"]
    groups = trials.melt(columns, ["risk", "norm"], "metric").groupby([*columns, "metric"], dropna=False, sort=False)
    expected = groups["value"].agg(mean="mean", se="sem", trials="count", sd="std").reset_index()
    pd.testing.assert_frame_equal(summarize_trials(trials, columns, ["risk", "norm"], include_sd=True), expected)


def run_noise_dataset(path, rng, **block):
    np.savez(path, X=rng.normal(size=(100, 120)), y=np.arange(100) % 2)
    data = {"model": "table", "path": str(path), "test_size": 50} | block.pop("data", {})
    return run_experiment({"data": data, "estimators": ["min_norm"], "metrics": ["error"], "trials": 40} | block)


def test_the_standard_error_includes_the_sampling_error_of_the_dataset(tmp_path, rng):
    runs = [run_noise_dataset(tmp_path / f"{index}.npz", rng) for index in range(15)]
    summaries = pd.concat(summarize_trials(run, ["estimator"], ["error"]) for run in runs)
    naive = pd.concat(summarize_trials(run, ["estimator"], ["error"], include_dataset_error=False) for run in runs)
    spread = summaries["mean"].std()
    assert 0.7 < summaries["se"].mean() / spread < 2
    assert naive["se"].mean() / spread < 0.5


def test_a_standard_error_does_not_depend_on_the_other_points(tmp_path, rng):
    trials = run_noise_dataset(tmp_path / "table.npz", rng, sweep={"n": [10, 50]})
    both, alone = (summarize_trials(rows, ["n"], ["error"]) for rows in (trials, trials[trials["n"] == 10]))
    assert both["se"][0] == pytest.approx(alone["se"][0])


def test_the_standard_error_is_missing_if_each_trial_tests_on_one_row(tmp_path, rng):
    trials = run_noise_dataset(tmp_path / "table.npz", rng, data={"test_size": 1}, trials=5)
    assert summarize_trials(trials, ["estimator"], ["error"])["se"].isna().all()


def build_tuned_trials(scores):
    """`scores` has a row for each trial, and a column for each k in 1, 2, ..."""
    frame = pd.DataFrame(scores, columns=range(1, len(scores[0]) + 1)).rename_axis(index="trial", columns="k")
    trials = frame.stack().reset_index(name="score").assign(estimator="tuned")
    return trials.assign(penalty=trials["k"] / 10, d=7)


def test_each_half_is_scored_at_the_value_that_the_other_half_selects():
    trials = build_tuned_trials([[0, 5, 1], [6, 0, 1], [0, 7, 1], [8, 0, 1]])
    trials = pd.concat([trials, trials.assign(estimator="other")])
    selected = select_best_over(trials, "tuned", "k", ["k"], "score", derived_columns=["penalty", "d"])
    tuned = selected[selected["estimator"] == "tuned"]
    assert tuned["score"].tolist() == [5, 6, 7, 8]
    assert tuned["best_k"].tolist() == [3] * 4
    assert tuned[["k", "penalty", "d"]].count().tolist() == [0, 0, 4]
    assert selected.loc[selected["estimator"] == "other", ["k", "best_k"]].count().tolist() == [12, 0]


@pytest.mark.parametrize(
    ("scores", "higher_is_better", "expected_k"),
    [([[1, 2], [1, 2]], True, 2), ([[2, 1]], False, 2), ([[1, 0], [1, np.nan], [1, np.nan], [1, 0]], False, 1)],
    ids=["higher is better", "one trial", "missing fits"],
)
def test_the_best_value_is_selected(scores, higher_is_better, expected_k):
    selected = select_best_over(build_tuned_trials(scores), "tuned", "k", ["k"], "score", higher_is_better)
    assert selected["best_k"].tolist() == [expected_k] * len(scores)


def test_the_best_ridge_penalty_is_the_bayes_optimal_one():
    """The best lambda in |Xw - y|^2 / n + lambda |w|^2 is sigma^2 d / n for a unit-norm truth."""
    sweep = {"n": [20, 80], "penalty": (0.5 * 2.0 ** np.arange(-5, 4)).tolist()}
    block = {"data": {"d": 40, "sigma": 0.5}, "estimators": ["penalised"], "sweep": sweep, "trials": 60}
    selected = select_best_over(run_experiment(block), "penalised", "penalty", list(sweep), "risk")
    summary = summarize_trials(selected, ["n", "best_penalty"], ["risk"])
    assert summary["best_penalty"].tolist() == [0.5**2 * 40 / n for n in sweep["n"]]
    assert summary["trials"].tolist() == [60, 60]
