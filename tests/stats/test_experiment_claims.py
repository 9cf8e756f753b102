"""The claims of an analysis's config, from validation to the verdict table."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from interpolab import run_experiment
from interpolab.analyses.claim_evaluation import evaluate_config_claims, validate_claims
from interpolab.common.errors import InputError
from interpolab.common.schema import parse_config
from interpolab.experiments.experiment_config import ExperimentConfig
from interpolab.experiments.parameter_grid import expand_grid
from interpolab.stats.claim_config import Claim, UntilDecided
from interpolab.stats.selection import select_best_over
from interpolab.stats.verdicts import build_verdict_table, format_verdict_summary, is_fully_decided
from support import write_table_file

LEAST_SQUARES = {
    "data": {"d": 5, "sigma": 1},
    "estimators": ["min_norm", "predicted"],
    "sweep": {"n": [50, 100, 200]},
}
TWO_ESTIMATORS = {"data": {"n": 20, "d": 30}, "estimators": ["min_norm", "ridge"]}


def evaluate_block(block, *claim_dicts, trials=None, **options):
    experiment = ExperimentConfig.model_validate(block)
    claims = [parse_config(Claim, claim, "claim") for claim in claim_dicts]
    validate_claims(claims, experiment, expand_grid(experiment, Path()))
    trials = run_experiment(block) if trials is None else trials
    return build_verdict_table("mine", evaluate_config_claims(claims, experiment, trials, **options), False)


def build_paired_trials(min_norm_risks, ridge_risks):
    """Return trials of `TWO_ESTIMATORS` with these risks."""
    risks = pd.DataFrame({"min_norm": min_norm_risks, "ridge": ridge_risks}, dtype=float).rename_axis("trial")
    return risks.reset_index().melt("trial", var_name="estimator", value_name="risk").assign(outcome="fitted")


@pytest.fixture(scope="module")
def least_squares_trials():
    return run_experiment(LEAST_SQUARES | {"trials": 300})


def test_an_infinite_value_counts():
    block = {"data": {"n": 20, "sigma": 0.5}, "estimators": ["predicted"], "sweep": {"d": [5, 10, 20, 200]}}
    verdicts = evaluate_block(block | {"trials": 1}, {"increases_with": "d"}, {"best_is_first": "d"})
    assert verdicts["verdict"].tolist() == ["fails", "holds"]
    assert verdicts["statistic"].tolist() == ["", ""]
    assert "reversal inf, from d=20 to d=200" in verdicts["evidence"][0]


def test_a_point_with_no_fit_is_named_and_prevents_a_claim_from_holding():
    estimators = ["max_margin", {"method": "penalised", "penalty": 1}]
    block = {"data": {"model": "gmm", "d": 30}, "estimators": estimators, "sweep": {"alpha": [1, 12]}}
    trials = run_experiment(block)
    trials.loc[trials["estimator"] == "penalised", "risk"] += 0.2
    claim = {"beats": "penalised"}
    verdicts = evaluate_block(block, claim, claim | {"where": {"alpha": 1}}, trials=trials)
    assert verdicts["verdict"].tolist() == ["inconclusive", "holds"]
    assert verdicts["note"][0] == "no fit at alpha=12; no number of trials would decide it"
    assert "no fit at alpha=12" in format_verdict_summary("mine", verdicts, every_claim=True)
    assert not is_fully_decided(verdicts)
    assert is_fully_decided(verdicts[1:])


def test_a_point_that_the_reference_lacks_is_not_dropped(least_squares_trials):
    trials = least_squares_trials.query("estimator == 'min_norm' or n < 200")
    (row,) = evaluate_block(LEAST_SQUARES, {"agrees_with": "predicted", "within": 5}, trials=trials).itertuples()
    assert row.verdict == "inconclusive"
    assert row.note.startswith("no fit at n=200")


SLOPE_AND_AGREEMENT = [
    {"slope": "n", "equals": -1.05, "within": 0.4},
    {"slope": "n", "equals": -0.5, "within": 0.1},
    {"agrees_with": "predicted", "within": 0.5},
]


@pytest.mark.parametrize(("options", "statistic"), [({}, "mean"), ({"statistic": "median"}, "median")])
def test_slope_and_agreement(options, statistic, least_squares_trials):
    """The mean risk of least squares is d / (n - d - 1)."""
    claims = [claim | options for claim in SLOPE_AND_AGREEMENT]
    verdicts = evaluate_block(LEAST_SQUARES, *claims, trials=least_squares_trials)
    assert verdicts["verdict"].tolist() == ["holds", "holds", "fails", "fails", "holds"]
    assert verdicts["statistic"].tolist() == [statistic, "", statistic, "", statistic]
    assert verdicts["effect"][1] == pytest.approx(np.log(44 / 194) / np.log(4))
    assert verdicts["effect"][0] == pytest.approx(verdicts["effect"][1], abs=verdicts["uncertainty"][0])


def test_claims_about_means_never_fall_back_to_the_median(least_squares_trials):
    claims = [claim | {"estimator": "min_norm"} for claim in (*SLOPE_AND_AGREEMENT, {"beats": "predicted"})]
    trials = least_squares_trials.query("trial < 60")
    verdicts = evaluate_block(LEAST_SQUARES, *claims, trials=trials)
    assert set(zip(verdicts["verdict"], verdicts["statistic"], strict=True)) == {("inconclusive", "mean")}
    assert verdicts["note"].str.contains("at least 100 trials").all()
    explicit = evaluate_block(LEAST_SQUARES, claims[2] | {"statistic": "mean"}, trials=trials)
    assert explicit["verdict"].tolist() == ["holds"]


def test_a_prediction_that_is_half_too_high_does_not_agree(least_squares_trials):
    trials = least_squares_trials.copy()
    trials.loc[trials["estimator"] == "predicted", "risk"] *= 1.5
    verdicts = evaluate_block(LEAST_SQUARES, {"agrees_with": "predicted", "within": 0.1}, trials=trials)
    assert verdicts["verdict"].tolist() == ["fails"]


def test_a_median_verdict_that_contradicts_the_means_is_inconclusive(rng):
    trials = build_paired_trials([*rng.uniform(1, 2, 19), 500], rng.uniform(3, 4, 20))
    claim = {"beats": "ridge"}
    verdicts = evaluate_block(TWO_ESTIMATORS, claim, claim | {"statistic": "median"}, trials=trials)
    assert verdicts["verdict"].tolist() == ["inconclusive", "holds"]
    assert verdicts["note"][0].startswith("the median and the plotted means disagree")
    assert verdicts["check"].is_unique


def test_a_metric_with_two_values_is_tested_as_a_rate():
    trials = build_paired_trials(np.arange(400) < 13, np.arange(400) < 155)
    claims = [{"beats": "ridge"}, {"agrees_with": "ridge", "within": 0.05}, {"beats": "min_norm"}]
    verdicts = evaluate_block(TWO_ESTIMATORS, *claims, trials=trials)
    assert verdicts["verdict"].tolist() == ["holds", "fails", "fails"]
    assert verdicts["method"].str.startswith("exact paired binomial tests").all()
    assert verdicts["effect"][0] == pytest.approx(142 / 400)


@pytest.mark.parametrize(("trial_count", "expected"), [(20, "inconclusive"), (200, "holds")])
def test_tied_rates_agree_only_if_the_trials_bound_their_difference(trial_count, expected):
    trials = build_paired_trials(np.ones(trial_count), np.ones(trial_count))
    verdicts = evaluate_block(
        TWO_ESTIMATORS, {"agrees_with": "ridge", "within": 0.05}, {"beats": "ridge"}, trials=trials
    )
    assert verdicts["verdict"].tolist() == [expected, "inconclusive"]


@pytest.mark.parametrize("trial_count", [20, 200])
def test_a_verdict_does_not_depend_on_the_scale_of_the_metric(trial_count, rng):
    risks = rng.uniform(1, 2, trial_count), rng.uniform(2, 3, trial_count)
    for scale in (1e-14, 1e-12, 1, 1e12):
        trials = build_paired_trials(scale * risks[0], scale * risks[1])
        verdicts = evaluate_block(TWO_ESTIMATORS, {"beats": "ridge"}, {"beats": "min_norm"}, trials=trials)
        assert verdicts["verdict"].tolist() == ["holds", "fails"]


def test_tie_is_the_required_margin_or_the_tolerated_reversal(least_squares_trials):
    fitted = least_squares_trials.query("estimator == 'min_norm' and trial < 20")
    fitted = fitted.assign(risk=fitted["n"].map({50: 1, 100: 1.1, 200: 0.5}) + 1e-3 * fitted["risk"])
    trials = pd.concat([fitted, fitted.assign(estimator="ridge", risk=1.1 * fitted["risk"])])
    decreases, beats = {"decreases_with": "n", "estimator": "min_norm"}, {"beats": "ridge"}
    claims = [decreases, decreases | {"tie": 0.2}, beats, beats | {"tie": 0.2}]
    verdicts = evaluate_block(LEAST_SQUARES | {"estimators": ["min_norm", "ridge"]}, *claims, trials=trials)
    assert verdicts["verdict"].tolist() == ["fails", "holds", "holds", "fails"]
    assert verdicts["check"].is_unique


def score_first_coefficient(model, sample):
    return -abs(model.coef_[0] - 1)


@pytest.mark.parametrize("metric", ["overlap", {"metric": score_first_coefficient, "better": "higher"}])
def test_claims_follow_a_metric_for_which_higher_is_better(metric):
    estimators = ["min_norm", {"method": "penalised", "penalty": 30}]
    block = {"data": {"d": 8, "sigma": 1}, "estimators": estimators, "sweep": {"n": [12, 400]}, "metrics": [metric]}
    claims = [{"best_is_last": "n"}, {"best_is_first": "n"}, {"beats": "penalised", "where": {"n": 400}}]
    verdicts = evaluate_block(block, *(claim | {"estimator": "min_norm"} for claim in claims))
    assert verdicts["verdict"].tolist() == ["holds", "fails", "holds"]


def test_pooling_takes_each_value_of_the_axis_as_one_observation():
    block = {"data": {"d": 5}, "estimators": ["min_norm"], "trials": 10}
    claim = {"decreases_with": "n", "pooled_over": "sigma"}
    many, few = (
        evaluate_block(block | {"sweep": {"n": [20, 80], "sigma": list(range(1, count + 1))}}, claim)
        for count in (12, 3)
    )
    assert many[["check", "verdict", "trials"]].to_numpy().tolist() == [
        ["the risk of min_norm decreases with n, pooled over sigma", "holds", 12]
    ]
    assert few["note"].tolist() == ["needs at least 10 values of sigma"]


def test_an_axis_that_a_generator_lacks_is_not_in_the_claim_name():
    sweep = {"model": ["linear", "signs"], "sigma": [1], "n": [20, 40]}
    verdicts = evaluate_block({"data": {"d": 100}, "estimators": ["min_norm"], "sweep": sweep}, {"decreases_with": "n"})
    assert verdicts["check"].str.partition("with n, ")[2].tolist() == ["model=linear, sigma=1", "model=signs"]
    assert verdicts["statistic"].tolist() == ["median", "mean"]


def test_name_replaces_the_statement_and_skip_reports_its_reason(least_squares_trials):
    claims = [
        {"last_exceeds_first": "n", "name": "more data hurts"},
        {"decreases_with": "n", "estimator": "min_norm", "name": "more data helps"},
        {"decreases_with": "absent", "name": "untested", "skip": "the axis is not swept"},
    ]
    verdicts = evaluate_block(LEAST_SQUARES, *claims, trials=least_squares_trials)
    assert dict(zip(verdicts["check"], verdicts["verdict"], strict=True)) == {
        "more data hurts, min_norm": "fails",
        "more data hurts, predicted": "fails",
        "more data helps": "holds",
        "untested": "not run",
    }
    assert verdicts["evidence"].iloc[-1] == "the axis is not swept"


@pytest.mark.parametrize("scale", [1, 1e-6])
@pytest.mark.parametrize(("factor", "expected"), [(1, "holds"), (1.5, "fails")])
def test_a_curve_is_compared_with_the_reference_curve(factor, expected, scale, least_squares_trials):
    trials = least_squares_trials.assign(risk=scale * least_squares_trials["risk"])
    sizes = np.array([200, 100, 50])
    reference = pd.DataFrame({"n": sizes, "risk": scale * factor * 5 / (sizes - 6)})
    claim = {"matches_reference": "n", "reference_trials": 100, "estimator": "min_norm"}
    verdicts = evaluate_block(LEAST_SQUARES, claim, trials=trials, reference=reference)
    assert verdicts["verdict"].tolist() == [expected]


def test_a_point_that_leaves_the_axis_unset_is_named(tmp_path, rng):
    data = {"model": "table", "path": str(write_table_file(tmp_path, rng, rows=40))}
    block = {"data": data, "estimators": ["max_margin"], "sweep": [{"n": [10, 20]}, {"noise": [0, 0.1]}]}
    verdicts = evaluate_block(block | {"metrics": ["norm"]}, {"increases_with": "n"})
    assert verdicts[["check", "verdict"]].to_numpy().tolist() == [
        ["the norm of max_margin increases with n, noise=0", "holds"]
    ]
    assert verdicts["note"][0] == "excludes the point that does not set n; about this dataset's rows, not new ones"


class SplitGenerator:
    """A regression problem in which the parts named by `fixed` are the same in every trial."""

    def __init__(self, n=10, fixed="nothing"):
        self.n, self.fixed = n, fixed

    def sample(self, rng):
        fixed_rng = np.random.default_rng(0)
        X_test = (rng if self.fixed == "nothing" else fixed_rng).normal(size=(200, 30))
        X = (fixed_rng if self.fixed == "everything" else rng).normal(size=(self.n, 30))
        return X, X[:, 0], X_test, X_test[:, 0]


def compute_absolute_error(model, sample):
    return np.abs(model.predict(sample.X_test) - sample.y_test).mean()


@pytest.mark.parametrize(
    ("fixed", "expected_verdicts"),
    [
        ("nothing", ["holds", "holds", "holds", "holds"]),
        ("test rows", ["holds", "inconclusive", "holds", "holds"]),
        ("everything", ["holds", "inconclusive", "inconclusive", "inconclusive"]),
    ],
)
def test_shared_test_rows_are_detected_in_a_custom_generator(fixed, expected_verdicts):
    block = {"data": {"model": SplitGenerator, "fixed": fixed}, "estimators": ["min_norm"], "sweep": {"n": [3, 28]}}
    custom = {"decreases_with": "n", "metric": "compute_absolute_error"}
    claims = [
        {"decreases_with": "n"},
        custom,
        custom | {"statistic": "mean"},
        {"increases_with": "n", "metric": "norm"},
    ]
    verdicts = evaluate_block(block | {"metrics": ["risk", compute_absolute_error, "norm"]}, *claims)
    assert verdicts["verdict"].tolist() == expected_verdicts
    assert ("the dataset's sampling error" in verdicts["method"][0]) == (fixed != "nothing")
    assert (verdicts["uncertainty"] > 0).all()


class SparseOverlapGenerator:
    """Draws 4 test rows from a fixed set of 300, so that two trials rarely share one."""

    def __init__(self, n=10):
        self.n = n

    def sample(self, rng):
        X_test = rng.choice(np.random.default_rng(0).normal(size=(300, 30)), 4, replace=False)
        X = rng.normal(size=(self.n, 30))
        return X, X[:, 0], X_test, X_test[:, 0]


def test_a_small_overlap_between_test_sets_is_detected():
    block = {"data": {"model": SparseOverlapGenerator}, "estimators": ["min_norm"], "sweep": {"n": [3, 28]}}
    (row,) = evaluate_block(block | {"trials": 50}, {"decreases_with": "n"}).itertuples()
    assert row.verdict == "inconclusive"
    assert row.note.startswith("the trials share their rows")


def test_derived_and_qualified_axes():
    block = {"data": {"d": "gamma * n", "sigma": 1}, "estimators": ["predicted"], "trials": 1}
    block["sweep"] = {"gamma": [0.1, 0.5], "data.n": [40, 80]}
    claims = [{"increases_with": "d", "where": {"data.n": 80}}, {"decreases_with": "data.n", "tie": 0}]
    verdicts = evaluate_block(block, *claims)
    assert verdicts["verdict"].tolist() == ["holds"] * 3
    assert verdicts["evidence"][0] == "change from d=8 to d=40"
    with pytest.raises(InputError, match=r"d changes with gamma and data\.n"):
        evaluate_block(block, {"increases_with": "d"})


@pytest.mark.parametrize(
    ("claim", "excluded"),
    [({"beats": "strong"}, "strong"), ({"beats": "weak", "estimator": "strong"}, "strong"), ({"beats": "weak"}, "any")],
)
def test_where_that_excludes_a_compared_estimator_is_rejected_before_any_fit(claim, excluded):
    estimators = [
        {"method": "penalised", "penalty": "1 / k", "label": "weak"},
        {"method": "penalised", "penalty": "k", "label": "strong"},
    ]
    block = {"data": {"n": 10, "d": 20}, "estimators": estimators, "sweep": {"k": [2, 4]}}
    with pytest.raises(InputError, match=f"`where: {{penalty: 0.5}}` selects no point of {excluded}"):
        evaluate_block(block, claim | {"where": {"penalty": 0.5}}, trials="not needed")


@pytest.mark.parametrize(
    "estimator", [{"method": "min_norm", "p": 1.2}, {"method": "kernel", "kernel": "rbf"}, "ridge"]
)
@pytest.mark.parametrize("claim", [{"agrees_with": "predicted", "within": 0.1}, {"beats": "predicted"}])
def test_a_comparison_with_the_prediction_for_another_estimator_is_rejected(estimator, claim):
    with pytest.raises(InputError, match=r"claims\[0\].*predict"):
        evaluate_block({"data": {"n": 10, "d": 50}, "estimators": [estimator, "predicted"]}, claim, trials="not needed")


TUNED = {
    "data": {"d": 20, "sigma": 1},
    "estimators": ["min_norm", {"method": "penalised", "best_over": "penalty"}],
    "sweep": {"n": [18, 22], "penalty": [0.001, 1]},
}


def test_claims_on_a_tuned_estimator_allow_for_the_dependence_between_the_halves():
    trials = select_best_over(run_experiment(TUNED), "penalised", "penalty", ["n", "penalty"], "risk")
    claim = {"beats": "min_norm", "statistic": "mean"}
    untuned_block = TUNED | {"estimators": ["min_norm", "penalised"]}
    tuned, untuned = (evaluate_block(block, claim, trials=trials) for block in (TUNED, untuned_block))
    assert tuned["uncertainty"][0] > np.sqrt(2) * untuned["uncertainty"][0]
    assert evaluate_block(TUNED, {"beats": "min_norm"}, trials=trials)["verdict"].tolist() == ["holds"]


@pytest.mark.parametrize("claim", [{"best_is_last": "penalty"}, {"beats": "min_norm", "where": {"penalty": 1}}])
def test_a_claim_cannot_use_a_tuned_axis(claim):
    with pytest.raises(InputError, match="best_over"):
        evaluate_block(TUNED, claim, trials="not needed")


def test_a_comparison_crosses_the_axes_that_only_one_estimator_takes():
    block = TUNED | {"estimators": ["min_norm", "penalised"], "sweep": {"n": [19], "p": [2], "penalty": [0.1, 1]}}
    trials = run_experiment(block)
    verdicts = evaluate_block(block, {"beats": "penalised"}, {"beats": "min_norm"}, trials=trials)
    assert verdicts["verdict"].tolist() == ["fails", "holds"]
    assert verdicts["evidence"].str.contains("n=19, p=2, penalty=").all()


def test_a_variance_is_tested_only_as_a_mean():
    block = {"data": {"d": 30, "sigma": 1}, "estimators": ["min_norm"], "sweep": {"n": [100, 200]}}
    block |= {"metrics": ["variance"], "trials": 300}
    trials = run_experiment(block)
    few, many = (evaluate_block(block, {"decreases_with": "n"}, trials=rows) for rows in (trials[:40], trials))
    assert (few["verdict"][0], many["verdict"][0]) == ("inconclusive", "holds")
    assert "at least 100 trials" in few["note"][0]


def test_the_error_rate_is_divided_among_the_stages(least_squares_trials):
    assert UntilDecided(until_decided=300).stage_trial_counts == [25, 50, 100, 200, 300]
    assert UntilDecided(until_decided=100).stage_trial_counts == [25, 50, 100]
    assert UntilDecided(until_decided=12).stage_trial_counts == [12]
    one_stage, ten_stages = (
        evaluate_block(LEAST_SQUARES, {"decreases_with": "n"}, trials=least_squares_trials, stage_count=count)
        for count in (1, 10)
    )
    assert ten_stages["uncertainty"][0] > one_stage["uncertainty"][0]
    assert "at 0.1%" in ten_stages["method"][0]


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        ({"slope": "n", "within": 0.1}, "`slope` needs `equals`"),
        ({"agrees_with": "predicted"}, "`agrees_with` needs `within`"),
        ({"matches_reference": "n"}, "`matches_reference` needs `reference_trials`"),
        ({"beats": "predicted", "within": 0.1}, "`within` has no effect on `beats`"),
        ({"agrees_with": "predicted", "within": 0.1, "tie": 0.1}, "`tie` has no effect .* takes `within`"),
        ({"beats": "predicted", "slope": "n"}, "exactly one of .* got slope, beats"),
        ({"beats": "predicted", "statistic": "mode"}, "'mean' or 'median'"),
        ({"agrees_with": "predictd", "within": 0.1}, "did you mean predicted"),
        ({"decreases_with": "n", "pooled_over": "n"}, "pool over another axis"),
        ({"decreases_with": "n", "pooled_over": "path"}, "'path'; valid axes: n, sigma"),
        ({"decreases_with": "n", "where": {"n": 50}}, "remove it from `where`"),
        ({"decreases_with": "n", "where": {"sigma": 2}}, "no sigma=2; its values include 0"),
        ({"decreases_with": "n", "population_size": 100}, "needs `model: images`"),
        ({"slope": "sigma", "equals": 2, "within": 0.1}, "every sigma must be positive"),
    ],
)
def test_an_invalid_claim_is_rejected(claim, message):
    with pytest.raises(InputError, match=message):
        evaluate_block(LEAST_SQUARES | {"data": {"d": 5}, "sweep": {"n": [50, 100], "sigma": [0, 1]}}, claim)
