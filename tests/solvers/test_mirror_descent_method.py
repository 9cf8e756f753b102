"""The method `mirror_descent` in experiments."""

import numpy as np
import pytest

from interpolab import InputError, run_experiment
from interpolab.experiments.methods import mirror_descent_method


def make_experiment(data, estimator=None, **changes):
    estimators = [{"method": "mirror_descent"} | (estimator or {})]
    return {"data": data, "estimators": estimators, "sweep": {"steps": [1, 30]}, "trials": 1} | changes


def test_one_run_serves_all_steps_and_noise_levels(monkeypatch):
    calls = []
    run_mirror_descent = mirror_descent_method.run_mirror_descent

    def record_call(*arguments):
        calls.append(arguments)
        return run_mirror_descent(*arguments)

    monkeypatch.setattr(mirror_descent_method, "run_mirror_descent", record_call)
    data = {"model": "linear", "n": 10, "d": 40}
    trials = run_experiment(make_experiment(data, {"p": 1.5}, sweep={"steps": [30, 1, 7], "sigma": [0, 1]}))
    assert len(calls) == 1
    assert trials["outcome"].tolist() == ["fitted"] * 6
    for row in trials.itertuples():
        sweep = {"steps": [row.steps], "sigma": [row.sigma]}
        assert run_experiment(make_experiment(data, {"p": 1.5}, sweep=sweep))["risk"].item() == pytest.approx(row.risk)


@pytest.mark.parametrize(
    ("model", "loss", "limit", "max_distance"),
    [("linear", None, "min_norm", 1e-6), ("signs", "squared", "min_norm", 1e-6), ("signs", None, "max_margin", 0.15)],
)
def test_distance_to_the_limit_decreases(model, loss, limit, max_distance):
    experiment = {
        "data": {"model": model, "n": 20, "d": 200},
        "estimators": [limit, {"method": "mirror_descent", "loss": loss}],
        "sweep": {"p": [1.5], "steps": [10, 100, 2000]},
        "metrics": [{"distance_to": limit}],
        "trials": 1,
    }
    distances = run_experiment(experiment).query("estimator == 'mirror_descent'")[f"distance_to_{limit}"]
    assert distances.is_monotonic_decreasing
    assert distances.iloc[-1] < max_distance < distances.iloc[0]


def test_several_classes_are_fitted_one_against_the_rest(rng, tmp_path):
    labels = np.arange(60) % 3
    np.savez(
        tmp_path / "table.npz", X=rng.normal(size=(60, 80)) + np.eye(3)[labels] @ rng.normal(size=(3, 80)), y=labels
    )
    data = {"model": "table", "path": str(tmp_path / "table.npz")}
    sweep = {"steps": [5000], "noise": [0, 0.2]}
    estimators = ["min_norm", {"method": "mirror_descent", "loss": "squared"}]
    trials = run_experiment(make_experiment(data, estimators=estimators, sweep=sweep, metrics=["error", "norm"]))
    min_norm, descent = (trials.query("estimator == @label") for label in ("min_norm", "mirror_descent"))
    np.testing.assert_array_equal(descent["error"], min_norm["error"])
    np.testing.assert_allclose(descent["norm"], min_norm["norm"], rtol=1e-6)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"p": 1}, "greater than 1"), ({"p": np.inf}, "finite"), ({"loss": "logistic"}, "needs class labels")],
)
def test_invalid_parameters_raise(parameters, message):
    with pytest.raises(InputError, match=message):
        run_experiment(make_experiment({"model": "linear", "n": 5, "d": 9}, parameters))
