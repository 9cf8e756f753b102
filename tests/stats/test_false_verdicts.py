"""The rate of false verdicts on users' claims, in experiments that mislead a plain t test or a plain sign test.

Each case runs its experiment once for a large population of trials. Simulated runs resample that population, whose
mean and median are the ground truth. With 150 runs and at most 7 false verdicts, a true rate of 2% passes with
probability 0.99, and a rate of 10% fails with probability 0.98. To measure every case under every design:

    VERDICT_RUNS=400 pytest -s tests/stats/test_false_verdicts.py
"""

import os
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from interpolab import run_experiment
from interpolab.analyses.claim_evaluation import evaluate_config_claims
from interpolab.experiments.experiment_config import ExperimentConfig
from interpolab.stats import claim_rules, paired_samples
from interpolab.stats.claim_config import Claim, UntilDecided
from interpolab.stats.paired_samples import PairedSamples
from interpolab.stats.selection import select_best_over

IS_MEASURING = "VERDICT_RUNS" in os.environ
RUN_COUNT = int(os.environ.get("VERDICT_RUNS", "150"))
POPULATION_SIZE = 10_000 if IS_MEASURING else 750
DESIGNS = {
    "20 trials": [20],
    "200 trials": [200],
    "until decided": UntilDecided(until_decided=200).stage_trial_counts,
}
BEATS = {"beats": "reference"}
pytestmark = pytest.mark.xdist_group("false verdicts")


@pytest.fixture(autouse=True)
def _disabled_forecast(monkeypatch):
    """The forecast affects only the note, and would take a third of the time."""
    monkeypatch.setattr(claim_rules, "_estimate_required_trials", lambda *_: "")


def build_block(metric="risk", estimators=("min_norm",), sweep=None, **data):
    return {"data": {"n": 20, **data}, "estimators": list(estimators), "metrics": [metric], "sweep": sweep or {}}


BASIS_PURSUIT = [{"method": "min_norm", "p": 1}]
BLOCKS = {
    "infinite mean": build_block(
        d=21, sigma=0.05, estimators=["min_norm", {"method": "penalised", "penalty": 0.3, "label": "reference"}]
    ),
    "rare failures": build_block(d=100, sparsity=3, sigma=0, estimators=BASIS_PURSUIT),
    "d = n + 5": build_block(d=25, sigma=1),
    "d = n + 3": build_block(d=23, sigma=1),
    "light tails": build_block(d=60, sigma=1),
    "skewed": build_block(n=50, d=2, sigma=1),
    "rounding": build_block(
        "train_error",
        d=40,
        sigma=1,
        estimators=["min_norm", {"method": "penalised", "penalty": 1e-10, "label": "reference"}],
    ),
    "peak": build_block(sigma=0.5, sweep={"d": [10, 20]}),
    "mostly tied": build_block("estimation_error", BASIS_PURSUIT, {"sparsity": [1, 4]}, d=60, sigma=0),
}


@dataclass
class Case:
    """A claim on a population of trials, and whether it is true of the mean and of the median."""

    block: dict
    population: pd.DataFrame
    claim: dict
    is_true: dict


@cache
def run_population(name):
    return run_experiment(BLOCKS[name] | {"trials": POPULATION_SIZE}, seed=7)


def compare_with_constant(name, outcome, factor=1.0, claim=BEATS, is_mean_claim_true=False):
    """The reference is `factor` times the population mean, as a prediction or as a fitted estimator."""
    trials = run_population(name)
    constant = factor * trials["risk"].mean()
    population = pd.concat([trials, trials.assign(estimator="reference", outcome=outcome, risk=constant)])
    is_true = {"mean": is_mean_claim_true}
    if outcome != "predicted":  # Against a prediction, any verdict from the median is false.
        is_true["median"] = trials["risk"].median() < constant
    return Case(BLOCKS[name], population, claim, is_true)


def compare_rates(failure_rate, reference_failure_rate, claim, is_true):
    """Two independent 0/1 metrics with exactly these rates, which must be multiples of 1%."""
    trial = np.arange(10_000)
    trials = pd.DataFrame({"trial": trial, "outcome": "fitted"})
    first = trials.assign(estimator="min_norm", risk=1.0 * (trial % 100 < round(100 * failure_rate)))
    second = trials.assign(estimator="reference", risk=1.0 * (trial // 100 < round(100 * reference_failure_rate)))
    return Case(BLOCKS["light tails"], pd.concat([first, second]), claim, {"mean": is_true})


def build_infinite_mean_case():
    trials = run_population("infinite mean")
    risks = trials.pivot(index="trial", columns="estimator", values="risk")
    is_true = {"mean": False, "median": (risks["reference"] - risks["min_norm"]).median() > 0}
    return Case(BLOCKS["infinite mean"], trials, BEATS, is_true)


def build_mostly_tied_case():
    """Recovery is exact in most trials at both sparsities, so the median is flat while the mean increases."""
    trials = run_population("mostly tied")
    errors = trials.groupby("sparsity")["estimation_error"]
    assert errors.median().max() < 1e-12 < errors.mean().diff().iloc[-1]
    return Case(BLOCKS["mostly tied"], trials, {"increases_with": "sparsity"}, {"mean": True, "median": True})


def build_slope_case():
    """The first point has an infinite variance, and the true slope is at the edge of the claimed interval."""
    first, last = run_population("d = n + 3").assign(d=23), run_population("light tails").assign(d=60)
    slope = np.log(last["risk"].mean() / first["risk"].mean()) / np.log(60 / 23)
    claim = {"slope": "d", "equals": slope - 0.5, "within": 0.5001}
    return Case(build_block(sweep={"d": [23, 60]}), pd.concat([first, last]), claim, {"mean": True})


AGREES = {"agrees_with": "reference", "within": 0.05}
# Each case, with the design under which the test suite runs it. Those with None run only when measuring.
CASES = {
    "infinite mean": (build_infinite_mean_case, "until decided"),
    "rare failures, fitted": (lambda: compare_with_constant("rare failures", "fitted", 0.55), None),
    "rare failures, predicted": (lambda: compare_with_constant("rare failures", "predicted", 0.55), "until decided"),
    "d = n + 3, fitted": (lambda: compare_with_constant("d = n + 3", "fitted"), None),
    "d = n + 3, predicted": (lambda: compare_with_constant("d = n + 3", "predicted"), "200 trials"),
    "d = n + 5, fitted": (lambda: compare_with_constant("d = n + 5", "fitted"), None),
    "d = n + 5, predicted": (lambda: compare_with_constant("d = n + 5", "predicted"), None),
    "d = n + 3, slope": (build_slope_case, None),
    "light tails": (lambda: compare_with_constant("light tails", "predicted"), None),
    "rounding": (lambda: Case(BLOCKS["rounding"], run_population("rounding"), BEATS, {}), None),
    "exact prediction": (lambda: compare_with_constant("skewed", "predicted", 1, AGREES, True), "200 trials"),
    "mostly tied": (build_mostly_tied_case, "200 trials"),
    "rates 3% and 39% agree": (lambda: compare_rates(0.03, 0.39, AGREES, False), "200 trials"),
    "rate 3% beats 39%": (lambda: compare_rates(0.03, 0.39, BEATS, True), None),
    "rates 100% and 94% agree": (lambda: compare_rates(1, 0.94, AGREES, False), "20 trials"),
    "rate 30% beats 30%": (lambda: compare_rates(0.3, 0.3, BEATS, False), None),
}


def simulate_runs(case, stage_trial_counts, run_count=RUN_COUNT, transform=lambda trials: trials):
    """Return the final verdict and statistic of each simulated run."""
    rng = np.random.default_rng(0)
    experiment = ExperimentConfig.model_validate(case.block)
    claims = [Claim(**case.claim)]
    population = case.population.sort_values("trial", kind="stable")
    row_indices = np.arange(len(population)).reshape(population["trial"].nunique(), -1)
    results = []
    for _ in range(run_count):
        drawn = row_indices[rng.integers(len(row_indices), size=stage_trial_counts[-1])]
        for count in stage_trial_counts:
            trials = population.iloc[drawn[:count].ravel()].assign(trial=np.repeat(range(count), drawn.shape[1]))
            ((_, result),) = evaluate_config_claims(claims, experiment, transform(trials), len(stage_trial_counts))
            if result.verdict != "inconclusive":
                break
        results.append((result.verdict, result.statistic))
    return pd.DataFrame(results, columns=["verdict", "statistic"])


def find_false_verdicts(name, case, results):
    """A decided verdict is false unless `case.is_true` has that answer for its statistic."""
    expected = results["statistic"].map(case.is_true).map({True: "holds", False: "fails"})
    is_false = (results["verdict"] != "inconclusive") & (results["verdict"] != expected)
    print(f"\n{name}: {is_false.sum()} of {len(results)} false; {results.value_counts().to_dict()}")
    return is_false


def is_consistent_with_rate(events, rate):
    """Return whether the count of `events` is within the 98th percentile for that `rate`."""
    return events.sum() <= binom.ppf(0.98, len(events), rate)


def test_the_run_count_detects_a_false_verdict_rate_of_ten_percent():
    max_false_verdicts = binom.ppf(0.98, RUN_COUNT, 0.02)
    assert binom.sf(max_false_verdicts, RUN_COUNT, 0.1) > 0.98


@pytest.mark.parametrize(
    ("name", "design"),
    [(name, design) for name, (_, default) in CASES.items() for design in DESIGNS if IS_MEASURING or design == default],
)
def test_at_most_two_percent_of_verdicts_are_false(name, design):
    case = CASES[name][0]()
    is_false = find_false_verdicts(f"{name}, {design}", case, simulate_runs(case, DESIGNS[design]))
    assert is_consistent_with_rate(is_false, 0.02)


@pytest.mark.parametrize(
    ("name", "statistic", "design"),
    [
        ("infinite mean", "mean", "20 trials"),
        ("exact prediction", "median", "200 trials"),
        ("rates 3% and 39% agree", "median", "200 trials"),
    ],
)
def test_false_verdicts_are_frequent_with_the_wrong_statistic(name, statistic, design):
    case = CASES[name][0]()
    case.claim = case.claim | {"statistic": statistic}
    assert find_false_verdicts(name, case, simulate_runs(case, DESIGNS[design], 20)).sum() >= 5


@pytest.mark.parametrize(
    ("name", "design", "target", "attribute", "replacement"),
    [
        ("rounding", "20 trials", paired_samples, "compute_absolute_tolerance", lambda values: 0.0),
        ("mostly tied", "200 trials", PairedSamples, "to_exact_means", lambda samples: samples),
        ("rates 100% and 94% agree", "20 trials", PairedSamples, "select_robust_mean", lambda samples, *_: samples),
    ],
)
def test_false_verdicts_are_frequent_without_a_safeguard(name, design, target, attribute, replacement, monkeypatch):
    monkeypatch.setattr(target, attribute, replacement)
    case = CASES[name][0]()
    assert find_false_verdicts(name, case, simulate_runs(case, DESIGNS[design], 30)).sum() >= 5


def test_the_double_descent_peak_is_detected_in_20_trials():
    case = Case(BLOCKS["peak"], run_population("peak"), {"increases_with": "d"}, {})
    verdicts = simulate_runs(case, [20])["verdict"]
    print(f"\npeak: {verdicts.value_counts().to_dict()}")
    assert is_consistent_with_rate(verdicts != "holds", 0.05)


@pytest.mark.parametrize("design", DESIGNS if IS_MEASURING else ["200 trials"])
def test_selecting_the_best_of_equal_estimators_gives_no_advantage(design, rng):
    """All 8 penalties and the reference have the same mean, so `beats` is false."""
    noise = rng.normal(size=(POPULATION_SIZE, 9))
    population = pd.DataFrame(
        {
            "trial": np.repeat(range(POPULATION_SIZE), 9),
            "estimator": np.tile(["penalised"] * 8 + ["reference"], POPULATION_SIZE),
            "penalty": np.tile([*range(1, 9), np.nan], POPULATION_SIZE),
            "risk": (10 + (noise - noise.mean(axis=0)) * ([1] * 8 + [0.1])).ravel(),
            "outcome": "fitted",
        }
    )
    block = build_block(
        estimators=[{"method": "penalised", "best_over": "penalty"}], sweep={"penalty": list(range(1, 9))}
    )
    case = Case(block, population, BEATS, {"mean": False, "median": False})

    def select_by_cross_fitting(trials):
        return select_best_over(trials, "penalised", "penalty", ["penalty"], "risk")

    results = simulate_runs(case, DESIGNS[design], transform=select_by_cross_fitting)
    assert is_consistent_with_rate(find_false_verdicts(f"best_over, {design}", case, results), 0.02)


class NoiseDataset:
    """Labels that are independent of the features, in one fixed dataset that `split` divides in each trial."""

    task = "classification"

    def __init__(self, dataset=0, split="fixed"):
        self.dataset, self.split = dataset, split

    def sample(self, rng):
        dataset_rng = np.random.default_rng(self.dataset)
        X, y = dataset_rng.normal(size=(70, 25)), dataset_rng.choice([-1, 1], 70)
        rows = rng.permutation(70) if self.split == "random" else np.arange(70)
        return X[rows[:20]], y[rows[:20]], X[rows[20:]], y[rows[20:]]


@pytest.mark.parametrize("split", ["fixed", "random"] if IS_MEASURING else ["fixed"])
def test_trials_that_share_test_rows_give_no_false_certainty(split):
    """Every classifier has the error 0.5 on new rows, so `beats` is false."""
    estimators = ["min_norm", {"method": "penalised", "penalty": 10, "label": "reference"}]
    block = {"data": {"model": NoiseDataset, "split": split}, "estimators": estimators, "metrics": ["error"]}
    trial_count = 10 if split == "fixed" else 50
    trials = run_experiment(block | {"sweep": {"dataset": list(range(RUN_COUNT))}, "trials": trial_count})
    experiment = ExperimentConfig.model_validate(block)

    def find_holds(run):
        ((_, result),) = evaluate_config_claims([Claim(**BEATS)], experiment, run.drop(columns="dataset"))
        return result.verdict == "holds"

    runs = [run for _, run in trials.groupby("dataset")]
    holds = np.array([find_holds(run) for run in runs])
    print(f"\n{split} split of noise: {holds.sum()} of {len(holds)} false")
    assert is_consistent_with_rate(holds, 0.02)
    assert sum(find_holds(run[["trial", "estimator", "dataset", "error", "outcome"]]) for run in runs[:30]) >= 3


def test_the_standard_error_of_splits_covers_the_spread_between_datasets(tmp_path, rng):
    """The datasets come from one population, and have the row count and test size of Leukemia."""
    data = {"model": "table", "path": str(tmp_path / "table.npz"), "test_size": 8}
    block = {"data": data, "estimators": ["max_margin"], "metrics": ["error"], "trials": 50}
    gains = []
    for seed in range(RUN_COUNT // 30):
        y = np.where(rng.random(72) < 0.4, 1, -1)
        X = rng.normal(size=(72, 200))
        X[:, :3] += np.outer(y, [1.2, 0.8, 0.6])
        np.savez(data["path"], X=X, y=y)
        trials = run_experiment(block | {"sweep": {"noise": [0, 0.1], "p": [1, 1.25, 2]}}, seed)
        errors = PairedSamples.from_trials(trials, ["noise", "p"], "error")
        gains.append(errors.select_points([0, 2, 3, 5]).subtract_samples(errors.select_points([1, 1, 4, 4])))
    means = np.array([gain.mean for gain in gains])
    lower, upper = np.array([gain.compute_bounds() for gain in gains]).transpose(1, 0, 2)
    is_wrong = np.array([lower > means.mean(axis=0), upper < means.mean(axis=0)])
    ratios = np.sqrt(np.mean([gain.se**2 for gain in gains], axis=0)) / means.std(axis=0, ddof=1)
    print(f"\n{len(gains)} datasets: se over spread {ratios.round(2)}; wrong bounds {is_wrong.mean(axis=1).round(3)}")
    assert is_consistent_with_rate(is_wrong.ravel(), 0.02)


def test_a_learning_curve_is_detected_in_20_splits(real_data):
    data = {"model": "table", "path": str(real_data("BASEHOCK.mat")), "label": "Y"}
    block = {"data": data, "estimators": ["max_margin"], "sweep": {"n": [20, 400]}, "metrics": ["error"], "trials": 20}
    claims, experiment = [Claim(decreases_with="n")], ExperimentConfig.model_validate(block)
    ((_, result),) = evaluate_config_claims(claims, experiment, run_experiment(block))
    assert result.verdict == "holds"
