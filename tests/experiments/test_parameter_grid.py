"""Derived parameters, ranges, qualified axes and unions of sweeps."""

import json
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from interpolab import InputError, run, run_experiment
from interpolab.common.csv_io import read_result, write_table
from interpolab.experiments.context import RunContext
from interpolab.experiments.engine import run_trials
from interpolab.experiments.experiment_config import ExperimentConfig
from interpolab.experiments.parameter_grid import expand_grid


def run_small_experiment(**changes):
    return run_experiment({"data": {"n": 10, "d": 30}, "estimators": ["min_norm"], "trials": 2} | changes)


def expand_block(**block):
    return expand_grid(ExperimentConfig.model_validate({"data": {}, "estimators": ["min_norm"]} | block), Path())


class TypeReporter:
    """Predicts 1 if `size` is an int, and 2 otherwise."""

    def __init__(self, size=3, rate=None, mode="auto", fraction=1.0, center=True):
        self.level = 1.0 if isinstance(size, int) else 2.0

    def fit(self, X, y):
        pass

    def predict(self, X):
        return np.full(len(X), self.level)


def test_a_derived_size_is_rounded_and_gives_the_trials_of_that_size():
    derived = run_small_experiment(data={"d": "n ** 1.5"}, sweep={"n": [10, 20]})
    assert list(derived)[:5] == ["trial", "estimator", "n", "d", "risk"]
    written_out = run_small_experiment(sweep=[{"n": 10, "d": 32}, {"n": 20, "d": 89}])
    pd.testing.assert_frame_equal(derived, written_out)


def test_an_axis_may_exist_only_for_arithmetic():
    estimators = ["min_norm", {"method": "penalised", "penalty": "strength * sigma**2 / d"}]
    data = {"sparsity": "d // 10", "d": "gamma * n", "n": 10, "sigma": 2}
    trials = run_small_experiment(
        data=data, estimators=estimators, sweep={"gamma": [2, 4], "strength": [1, 5]}, trials=1
    )
    assert trials["d"].tolist() == [20, 40, 20, 20, 40, 40]
    assert trials["sparsity"].tolist() == [2, 4, 2, 2, 4, 4]
    np.testing.assert_allclose(trials["strength"], [np.nan, np.nan, 1, 5, 1, 5])
    np.testing.assert_allclose(trials["penalty"], [np.nan, np.nan, 0.2, 1, 0.1, 0.5])


def test_points_that_round_to_one_size_keep_their_rows():
    data = {"n": 10, "d": "gamma * n"}
    trials = run_small_experiment(
        data=data, estimators=["min_norm", "predicted"], sweep={"gamma": [3, 3.01], "p": [1.5, 2]}
    )
    first, second = (rows["risk"].tolist() for _, rows in trials.groupby("gamma"))
    assert len(first) == 8
    assert first == second


def test_the_values_of_an_axis_may_be_arithmetic():
    points = expand_block(sweep={"n": [4, 9], "d": ["2 * n", "n ** 1.5"]})
    assert [(point.axes["d"], point.generator.d) for point in points] == [
        ("2 * n", 8),
        ("n ** 1.5", 8),
        ("2 * n", 18),
        ("n ** 1.5", 27),
    ]


@pytest.mark.parametrize(
    ("given", "received"),
    [
        ({"size": "n / 8"}, 12.5),
        ({"size": "n / 4"}, 25),
        ({"size": "n * 0.07"}, 7),
        ({"rate": "n / 4"}, 25),
        ({"fraction": "n / 100"}, 1.0),
        ({"size": "10 ** -3"}, 0.001),
        ({"mode": "1/2"}, "1/2"),
        ({"rate": "1.10"}, "1.10"),
        ({"center": "no"}, False),
        ({"rate": "no"}, "no"),
        ({"rate": "1 / d"}, 0.001),
        ({"rate": "n"}, 100),
        ({"mode": "n"}, "n"),
        ({"rate": "features"}, "features"),
        ({"rate": "sqrt"}, "sqrt"),
        ({"rate": "l-bfgs"}, "l-bfgs"),
        ({"rate": "2024-11"}, "2024-11"),
    ],
    ids=str,
)
def test_plugin_argument_has_expected_value_and_type(given, received):
    (point,) = expand_block(estimators=[{"method": TypeReporter, **given}])
    (value,) = point.method.parameters.values()
    assert (value, type(value)) == (received, type(received))


def test_qualified_axes_go_to_one_component_each():
    estimators = [Ridge, {"method": Ridge, "label": "a.b"}]
    points = expand_block(data={"model": "gmm"}, estimators=estimators, sweep={"data.alpha": [1, 2], "a.b.alpha": [5]})
    assert [(point.generator.alpha, point.method.parameters) for point in points] == [
        (1, {}),
        (2, {}),
        (1, {"alpha": 5}),
        (2, {"alpha": 5}),
    ]
    (point,) = expand_block(data={"model": "gmm"}, estimators=[Ridge], sweep={"data.alpha": [1], "alpha": [7]})
    assert (point.generator.alpha, point.method.parameters) == (1, {"alpha": 7})


@pytest.mark.parametrize("sweep", [{"size": [1, 1.0]}, [{"size": [1]}, {"size": [1.0]}]], ids=str)
def test_plugin_receives_both_int_and_float(sweep, tmp_path):
    write_table(tmp_path / "trials.csv", run_small_experiment(estimators=[TypeReporter], sweep=sweep))
    risks = read_result(tmp_path / "trials.csv").groupby("size")["risk"].mean()
    assert risks.to_dict() == pytest.approx({"1 (int)": 2, "1.0 (float)": 5}, rel=0.1)


def test_builtin_methods_treat_int_and_float_as_equal():
    assert run_small_experiment(sweep=[{"p": [1]}, {"p": [1.0]}], trials=1)["p"].tolist() == [1]
    assert len(run_small_experiment(sweep=[{"sigma": [1.0]}, {"n": [10]}], trials=1)) == 1


def test_an_axis_that_one_sweep_leaves_unset_is_null_there():
    points = expand_block(data={"model": "gmm"}, estimators=["lp"], sweep=[{"n": [5]}, {"d": [20]}])
    assert [point.axes for point in points] == [{"n": 5, "d": 300}, {"n": "null", "d": 20}]


def test_verdicts_on_a_union_name_only_the_axes_of_their_points():
    sweep = [{"model": "linear", "d": [20, 30], "sigma": 0, "n": 5}, {"model": "gmm", "d": [20, 30]}]
    block = {"data": {}, "estimators": ["min_norm"], "sweep": sweep, "trials": 2}
    checks = run(block | {"claims": [{"increases_with": "d"}]}).verdicts["check"]
    assert [check.partition(" with d, ")[2] for check in checks] == ["model=linear, sigma=0, n=5", "model=gmm, n=null"]


def test_arrays_with_equal_repr_have_distinct_keys():
    rates = np.zeros((2, 5000))
    rates[1, 2500] = 1
    points = expand_block(
        estimators=[{"method": TypeReporter, "rate": rate, "label": k} for k, rate in enumerate(rates)]
    )
    assert points[0].method.batch_key != points[1].method.batch_key


def test_grid_points_can_be_sent_to_another_process():
    estimators = [
        {"method": "min_norm", "feature_map": name, "label": k} for k, name in enumerate(["relu", lambda X, rng: X**2])
    ]
    points = expand_block(data={"n": 5, "d": 9}, estimators=estimators, metrics=["bias", lambda model, sample: 1])
    local, unpickled = (
        run_trials(each, range(2), 0, "a", RunContext(None))
        for each in (points, cloudpickle.loads(cloudpickle.dumps(points)))
    )
    pd.testing.assert_frame_equal(local, unpickled)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"d": "2 * nn"}, "d: '2 \\* nn': nn is not an axis or a parameter; did you mean n"),
        ({"d": "2 * n", "n": "d / 2"}, "d and n are derived from each other"),
        ({"d": "n ^ 2"}, "expected a number, or an expression with"),
        ({"d": "n.real"}, "expected a number, or an expression with"),
        ({"d": "open('made', 'w')"}, "expected a number, or an expression with"),
        ({"d": "print(n)"}, "cannot be evaluated at n=100"),
        ({"d": "n ** n ** n"}, "cannot be evaluated at n=100"),
        ({"d": "1 / (n - 100)"}, "cannot be evaluated at n=100: division by zero"),
        ({"d": "n - 200"}, "linear: d: .*got -100"),
        ({"d": "2 * covariance"}, "covariance is 'identity', which is not a number"),
    ],
    ids=str,
)
def test_invalid_expression_raises(data, message):
    with pytest.raises(InputError, match=message):
        expand_block(data=data)


def test_misspelled_axis_prefix_raises():
    with pytest.raises(InputError, match=r"unknown sweep axis 'min_nrom\.p'; .*did you mean min_norm\.p"):
        expand_block(sweep={"min_nrom.p": [1]})


def test_a_claim_finds_its_point_in_a_grid_from_numpy():
    sweep = {"p": [1, 2], "sigma": np.linspace(0, 1, 11)}
    claims = [{"increases_with": "p", "where": {"sigma": 0.3}}]
    block = {"data": {"n": 5, "d": 20}, "estimators": ["min_norm"], "sweep": sweep, "claims": claims, "trials": 2}
    assert run(block).verdicts["check"].tolist() == ["the risk of min_norm increases with p, sigma=0.3"]


class ScaledNoise:
    def __init__(self, n=10, d=5, sigma=1):
        pass

    def sample(self, rng):
        raise NotImplementedError


def test_plugin_generator_rounds_only_its_sizes():
    points = expand_block(data={"model": ScaledNoise, "sigma": "1 / sqrt(snr)", "d": "snr / 3"}, sweep={"snr": [4, 16]})
    assert [point.generator.parameters for point in points] == [{"sigma": 0.5, "d": 1}, {"sigma": 0.25, "d": 5}]


def test_expressions_have_max_and_min():
    data = {"d": 200, "n": "min(delta * d, 150)", "sparsity": "max(1, rho * delta * d)"}
    points = expand_block(data=data, sweep={"delta": [0.01, 0.9], "rho": [0.1]})
    assert [(point.generator.n, point.generator.sparsity) for point in points] == [(2, 1), (150, 18)]


def test_number_and_equal_text_are_distinguished():
    points = expand_block(estimators=[TypeReporter], sweep={"mode": [1, "1", "1.10", "1.1"]})
    assert [point.axes["mode"] for point in points] == ["1 (int)", "1 (str)", "1.10", "1.1"]


@pytest.mark.parametrize(
    ("axis", "settings", "expected"),
    [
        ("sigma", {"from": 0.1, "to": 0.5, "count": 5}, [0.1, 0.2, 0.3, 0.4, 0.5]),
        ("sigma", {"from": 1e-3, "to": 10, "count": 5, "log": True}, [1e-3, 1e-2, 0.1, 1, 10]),
        ("p", {"from": 2, "to": 1, "count": 3}, [2, 1.5, 1]),
        ("n", {"from": 10, "to": 100, "count": 4, "log": True}, [10, 22, 46, 100]),
        ("n", {"from": 1, "to": 3, "count": 9}, [1, 2, 3]),
    ],
    ids=str,
)
def test_range_gives_expected_values_also_after_serialization(axis, settings, expected):
    config = ExperimentConfig.model_validate({"data": {}, "estimators": ["min_norm"], "sweep": {axis: settings}})
    restored = ExperimentConfig.model_validate(json.loads(json.dumps(config.model_dump())))
    for each in (config, restored):
        assert each.range_axes == {axis}
        assert [point.axes[axis] for point in expand_grid(each, Path())] == expected


def test_range_through_zero_contains_zero():
    points = expand_block(
        data={"model": "gmm"}, estimators=["lp"], sweep={"kappa": {"from": -0.3, "to": 0.1, "count": 5}}
    )
    assert [point.method.kappa for point in points] == [-0.3, -0.2, -0.1, 0, 0.1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sweep": {"n": [21.5]}}, "n: .*got 21.5"),
        ({"sweep": {"n": {"from": 1, "to": 5}}}, "missing required key 'count'"),
        ({"sweep": {"n": {"from": 1, "to": 5, "num": 3}}}, "unknown key 'num'; valid keys: from, to, count, log"),
        ({"sweep": {"n": {"from": 5, "to": 5, "count": 3}}}, "must differ, but both are 5"),
        ({"sweep": {"n": {"from": 0, "to": 5, "count": 3, "log": True}}}, "must be positive, got 0 and 5"),
        (
            {"sweep": {"p": [1, 2]}, "estimators": [{"method": "penalised", "best_over": "penalty"}]},
            "best_over='penalty' is not a sweep axis that this estimator takes; its axes: p",
        ),
    ],
    ids=str,
)
def test_invalid_range_or_best_over_raises(changes, message):
    with pytest.raises(InputError, match=message):
        run_small_experiment(**changes)
