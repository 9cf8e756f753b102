"""The power and the error rate of each hypothesis test, by simulation.

A test may give a wrong verdict on 1% of samples. More than 5 wrong verdicts in 100 samples then has probability 0.001.
"""

import re
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

from interpolab.common.result_names import FOLD_COLUMNS
from interpolab.stats import claims, intervals
from interpolab.stats.paired_samples import PairedSamples
from interpolab.stats.published_curves import compare_with_published
from support import read_published

P = np.linspace(1, 2, 12)
INCREASING = P
DECREASING = 3 - P
FLAT = np.ones(len(P))
U_SHAPED = 1 + 3 * (P - 1.4) ** 2
SAMPLE_COUNT = 100
MAX_WRONG_VERDICTS = 5


def build_samples(values, points=None, statistic="mean"):
    index = pd.Index(np.arange(1, values.shape[1] + 1) if points is None else points, name="p")
    return PairedSamples(index, values, np.empty((0, *values.shape)), statistic)


def simulate_samples(rng, curve, trial_count=50, noise=0.05, shared_noise=0.1, points=P, statistic="mean"):
    """Add independent noise, skewed for the mean and Cauchy for the median, and noise shared within each trial."""
    size = (trial_count, len(points))
    independent = rng.gamma(4, 0.5, size) - 2 if statistic == "mean" else 0.5 * rng.standard_cauchy(size)
    values = curve + noise * independent + shared_noise * rng.normal(size=(trial_count, 1))
    return build_samples(values, points, statistic)


def count_verdicts(test, rng, curve, sample_count=SAMPLE_COUNT, **options):
    return Counter(test(simulate_samples(rng, curve, **options)).verdict for _ in range(sample_count))


def scale_point(curve, index, factor):
    return np.where(np.arange(len(P)) == index, factor, 1) * curve


evaluate_increase = partial(claims.evaluate_monotonicity, sign=+1)
evaluate_endpoint_increase = partial(claims.evaluate_endpoint_change, sign=+1)
# Each test, with curves for which its claim is true, barely true, false (a list) and barely false.
TESTS = {
    "interior minimum": (
        claims.evaluate_interior_minimum,
        U_SHAPED,
        scale_point(FLAT, 5, 0.999),
        [INCREASING, DECREASING],
        FLAT,
    ),
    "minimum at the first point": (
        claims.evaluate_minimum_at,
        INCREASING,
        scale_point(INCREASING, 1, 0.874),
        [DECREASING, U_SHAPED],
        scale_point(INCREASING, 1, 0.872),
    ),
    "monotonicity": (evaluate_increase, INCREASING, scale_point(INCREASING, 1, 0.874), [DECREASING, U_SHAPED], FLAT),
    "endpoint change": (evaluate_endpoint_increase, INCREASING, 1e-6 * INCREASING, [DECREASING], FLAT),
    "lower limit": (
        partial(claims.evaluate_lower_limit, description="x", limit=0.9),
        INCREASING,
        0.9001 * FLAT,
        [INCREASING - 0.3],
        scale_point(INCREASING, 0, 0.9),
    ),
    "equivalence": (
        partial(claims.evaluate_equivalence, description="x", tolerance=0.1, target=1),
        FLAT,
        1.099 * FLAT,
        [1.2 * FLAT, INCREASING],
        scale_point(FLAT, 3, 1.101),
    ),
}


@pytest.mark.parametrize("statistic", ["mean", "median"])
@pytest.mark.parametrize("name", TESTS)
@pytest.mark.slow
def test_each_test_has_power_and_few_wrong_verdicts(name, statistic, rng):
    test, true_curve, barely_true_curve, false_curves, barely_false_curve = TESTS[name]
    count = partial(count_verdicts, test, rng, statistic=statistic)
    assert count(true_curve, 10, trial_count=100)["holds"] >= 9
    assert count(barely_true_curve)["fails"] <= MAX_WRONG_VERDICTS
    for curve in false_curves:
        assert count(curve, 5) == {"fails": 5}
    assert count(barely_false_curve)["holds"] <= MAX_WRONG_VERDICTS
    result = test(simulate_samples(rng, true_curve, trial_count=5, statistic=statistic))
    assert (result.verdict, result.note) == ("inconclusive", "needs at least 10 trials")


def test_a_small_interior_gain_holds_unless_it_is_within_the_tolerance(rng):
    samples = simulate_samples(rng, scale_point(FLAT, 5, 0.97), noise=0.002)
    assert claims.evaluate_interior_minimum(samples).verdict == "holds"
    assert claims.evaluate_interior_minimum(samples, relative_tolerance=0.05).verdict == "fails"


def test_the_effect_of_an_interior_minimum_is_its_gain_over_the_better_endpoint(rng):
    for curve, gain in ((INCREASING, -1 / 11), (DECREASING, -1 / 11), (U_SHAPED, U_SHAPED[0] - U_SHAPED.min())):
        result = claims.evaluate_interior_minimum(simulate_samples(rng, curve, noise=0.001))
        assert result.effect == pytest.approx(gain, abs=2e-3)


def test_monotonicity_of_exact_values_equals_a_comparison_of_all_pairs(rng):
    verdicts = Counter()
    for _ in range(100):
        curve = 1 + np.cumsum(rng.normal(0.01, 0.02, 40))
        starts, ends = np.triu_indices(len(curve), 1)
        expected = curve[-1] > curve[0] and (curve[starts] <= 1.05 * curve[ends]).all()
        verdict = evaluate_increase(build_samples(curve[None], statistic="")).verdict
        assert verdict == ("holds" if expected else "fails")
        verdicts[verdict] += 1
    assert min(verdicts["holds"], verdicts["fails"]) > 20


@pytest.mark.parametrize("statistic", ["mean", "median"])
@pytest.mark.parametrize("noisy_index", [5, 20], ids=["start", "end"])
@pytest.mark.slow
def test_a_gradual_reversal_with_one_noisy_end_rarely_holds(noisy_index, statistic, rng):
    """Only the pair (5, 20) exceeds the tolerance, and its noisy end is often not the extreme estimate."""
    curve = np.interp(
        np.arange(30), [0, 4, 5, 6, 10, 15, 19, 20, 21, 29], [0.5, 1.03, 1.051, 1.03, 1.025, 1.025, 1.02, 1, 1.02, 2]
    )
    noise = np.where(np.arange(30) == noisy_index, 0.1, 0.001)
    options = {"noise": noise, "shared_noise": 0.01, "points": np.arange(30), "statistic": statistic}
    assert count_verdicts(evaluate_increase, rng, curve, **options)["holds"] <= MAX_WRONG_VERDICTS


def test_the_work_of_the_monotonicity_test_is_linear_in_the_points(rng, monkeypatch):
    compute_mean_bounds = intervals.compute_mean_bounds
    bound_counts = []

    def count_bounds(values, *arguments):
        bound_counts.append(values.shape[1])
        return compute_mean_bounds(values, *arguments)

    monkeypatch.setattr(intervals, "compute_mean_bounds", count_bounds)
    points = np.linspace(1, 2, 10_000)
    assert evaluate_increase(simulate_samples(rng, points, 20, noise=0.005, points=points)).verdict == "holds"
    assert sum(bound_counts) <= 10 * len(points)


@pytest.mark.parametrize("statistic", ["mean", "median"])
def test_the_forecast_of_required_trials_has_the_right_magnitude(statistic, rng):
    def evaluate_run(trial_count):
        return evaluate_endpoint_increase(simulate_samples(rng, 0.01 * INCREASING, trial_count, statistic=statistic))

    notes = [result.note for result in map(evaluate_run, [100] * 40) if result.verdict == "inconclusive"]
    forecast = int(np.median([int(re.sub(r"\D", "", note) or 10**7) for note in notes]))
    assert Counter(evaluate_run(forecast // 5).verdict for _ in range(20))["holds"] <= 8
    assert Counter(evaluate_run(forecast * 3).verdict for _ in range(20))["holds"] >= 17


def test_only_points_near_the_minimum_are_best(rng):
    steep_curve = 0.05 + 2 * (P - 1.18) ** 2  # A tolerance of 5% of its range would make half of the points best.
    samples = simulate_samples(rng, steep_curve, noise=0.001, shared_noise=0.001)
    assert [index for index in range(len(P)) if claims.evaluate_minimum_at(samples, index).verdict == "holds"] == [2]


def test_means_that_are_zero_up_to_rounding_are_tied(rng):
    """Exact recovery gives such means: at p = 1 and slightly above it, the noiseless risk is rounding error."""
    risks = np.array([0, 1e-30, 1e-13, 0.1, 1]) * rng.lognormal(size=(50, 5))
    samples = replace(build_samples(risks), absolute_tolerance=1e-12)
    assert claims.evaluate_minimum_at(samples).verdict == evaluate_increase(samples).verdict == "holds"


def test_the_evidence_names_a_tied_point(rng):
    result = claims.evaluate_minimum_at(simulate_samples(rng, scale_point(INCREASING, 1, 0.92), noise=0.01))
    assert result.verdict == "holds"
    assert "tied for best with p=1.091" in result.evidence


def test_pairing_cancels_noise_that_is_shared_within_a_trial(rng):
    samples = simulate_samples(rng, INCREASING, noise=0.01, shared_noise=100)
    assert evaluate_endpoint_increase(samples).verdict == "holds"


@pytest.mark.parametrize(
    ("first_point", "second_point", "expected_support"),
    [
        ([0, 0, 0, 0], [0, 1e-30, 0, 0], (0, 1)),
        ([0, 0, 0, 0], [1, 1, 1, np.nan], (0, 1)),
        ([-5, -5, 100, 100], [100, 100, 100, 100], (-5, 100)),
        ([0, 0, 0, 0.3], [0, 0, 0, 0], ()),
        ([0.2, 0.2, 0.2, 0.2], [0.3, 0.3, 0.3, 0.3], ()),
        ([0, 0, 1, 1], [0, 0.5, 1, 1], ()),
    ],
)
def test_only_a_metric_with_two_values_is_a_rate(first_point, second_point, expected_support):
    samples = replace(build_samples(np.array([first_point, second_point], float).T), absolute_tolerance=1e-12)
    assert samples.select_mean().support == expected_support


def test_the_slope_of_a_rate_has_exact_bounds(rng):
    sizes = np.array([1, 2, 4, 8])
    rates = build_samples(1.0 * (rng.random((4000, 4)) < 0.8 / sizes), sizes).select_statistic()
    assert claims.evaluate_log_log_slope(rates, "rate", 0.2, -1).verdict == "holds"
    assert claims.evaluate_log_log_slope(rates, "rate", 0.2, -0.5).verdict == "fails"
    all_ones = build_samples(np.ones((10, 4)), sizes).select_statistic()
    assert claims.evaluate_log_log_slope(all_ones, "rate", 0.05, 0).verdict == "inconclusive"


def simulate_splits(rng, gain, trial_count=60, row_count=80, test_row_count=10, train_row_count=0, **columns):
    """Simulate two estimators on splits of one dataset, whose losses differ by `gain` in the population."""
    row_gains = gain + rng.normal(size=row_count)
    test_rows = np.argsort(rng.random((trial_count, row_count)))[:, :test_row_count]
    losses = row_gains[test_rows] + rng.normal(size=test_rows.shape)
    error = losses.mean(axis=1, keepdims=True)
    in_fold = test_rows[..., None] % 20 == np.arange(20)
    fold_errors = error + np.einsum("tr,trf->tf", losses - error, in_fold) * 20 / test_row_count
    worse = pd.DataFrame(fold_errors, columns=FOLD_COLUMNS).assign(error=error, p=2).rename_axis("trial")
    trials = pd.concat([worse, 0 * worse]).assign(train_rows=train_row_count, test_rows=test_row_count, **columns)
    return PairedSamples.from_trials(trials.reset_index(), "p", "error")


@pytest.mark.parametrize("statistic", ["mean", "median"])
def test_more_splits_of_one_dataset_do_not_reduce_its_sampling_error(statistic, rng):
    datasets = [replace(simulate_splits(rng, 0, 400), statistic=statistic) for _ in range(SAMPLE_COUNT)]
    results = [evaluate_endpoint_increase(samples) for samples in datasets]
    assert sum(result.verdict == "holds" for result in results) <= MAX_WRONG_VERDICTS
    assert sum(result.note.endswith("the dataset has too few rows") for result in results) > 0.8 * SAMPLE_COUNT
    assert np.mean([samples.se[1] ** 2 for samples in datasets]) == pytest.approx(1 / 80, rel=0.15)
    naive_results = [evaluate_endpoint_increase(replace(each, finite_population_factor=0)) for each in datasets]
    assert sum(result.verdict == "holds" for result in naive_results) > 2 * MAX_WRONG_VERDICTS
    assert evaluate_endpoint_increase(replace(simulate_splits(rng, 0.8), statistic=statistic)).verdict == "holds"


def test_the_dataset_error_is_larger_if_test_rows_also_train():
    def compute_se(**options):
        return simulate_splits(np.random.default_rng(0), 0, 4000, **options).se[1]

    assert compute_se(train_row_count=70) / compute_se() == pytest.approx(1 + 70 / 80, rel=0.01)
    assert compute_se(train_row_count=70, fixed_test_set=1) == compute_se()


def test_test_sets_of_one_row_decide_nothing(rng):
    result = evaluate_endpoint_increase(simulate_splits(rng, 0, 2000, test_row_count=1))
    assert result.verdict == "inconclusive"
    assert "at least 2 rows" in result.note


def test_the_interval_of_a_slope_has_its_nominal_coverage(rng):
    sizes = np.array([100.0, 200, 400])
    slopes = [simulate_samples(rng, -0.5 * np.log(sizes), points=sizes).fit_log_slope() for _ in range(SAMPLE_COUNT)]
    half_widths = np.array([slope.simultaneous_half_widths[0] for slope in slopes])
    assert np.sum(np.abs([slope.mean[0] + 0.5 for slope in slopes]) > half_widths) <= MAX_WRONG_VERDICTS
    assert half_widths.max() < 0.05


def test_a_trial_with_a_missing_value_counts_at_the_other_points(rng):
    trials = pd.DataFrame({"trial": np.repeat(range(40), 3), "p": np.tile([1, 2, 3], 40)})
    is_missing = trials["trial"] < trials["p"].map({1: 0, 2: 15, 3: 35})
    trials["error"] = np.where(is_missing, np.nan, rng.normal(size=120))
    samples = PairedSamples.from_trials(trials, "p", "error")
    np.testing.assert_allclose(samples.se, trials.groupby("p")["error"].sem())
    result = claims.evaluate_lower_limit(samples, "error", -10)
    assert result.verdict == "inconclusive"
    assert result.note.startswith("excludes the trials with no fit: 35 of 40 at p=3, and 15 elsewhere; about 100 ")


PUBLISHED = read_published("cntk_depth").query("noise == 0.1").set_index("depth")["error"]
CURVE = PUBLISHED.to_numpy()


def compare_simulated_curves(rng, published_means, trial_count=50):
    """The simulated points are paired by trial, whereas each published point has its own trials."""
    samples = simulate_samples(rng, CURVE, trial_count, noise=0.002, shared_noise=0.01, points=PUBLISHED.index)
    published = pd.Series(published_means + rng.normal(0, 0.0102 / np.sqrt(50), len(CURVE)), PUBLISHED.index)
    return compare_with_published(samples, published, 50).verdict


def test_a_published_curve_from_the_same_protocol_matches(rng):
    verdicts = Counter(compare_simulated_curves(rng, CURVE) for _ in range(20))
    assert verdicts["fails"] <= 2
    assert verdicts["holds"] >= 16
    assert compare_simulated_curves(rng, CURVE, trial_count=30) != "holds"


@pytest.mark.parametrize(
    "wrong_curve",
    [np.full(len(CURVE), CURVE.mean()), CURVE[::-1], CURVE + 0.01, np.roll(CURVE, 8)],
    ids=["flat", "reversed", "shifted", "wrong best depth"],
)
def test_a_wrong_published_curve_does_not_match(wrong_curve, rng):
    verdicts = Counter(compare_simulated_curves(rng, wrong_curve) for _ in range(4))
    assert verdicts["holds"] == 0
    assert verdicts["fails"] >= 3
