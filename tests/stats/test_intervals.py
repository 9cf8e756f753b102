"""Confidence bounds, against scipy and by exact enumeration."""

import numpy as np
import pytest
from scipy import stats

from interpolab.stats import intervals

DIFFERENCE_SUPPORT = (-1.0, 0.0, 1.0)


def enumerate_paired_outcomes(trial_count):
    """Return every (losses, ties, wins) with this total, and a (trial, outcome) array of such differences."""
    counts = np.array(
        [
            (losses, trial_count - losses - wins, wins)
            for wins in range(trial_count + 1)
            for losses in range(trial_count + 1 - wins)
        ]
    )
    return counts, np.array([np.repeat(DIFFERENCE_SUPPORT, row) for row in counts]).T


def test_median_bounds_are_those_of_the_sign_test(rng):
    values = rng.standard_cauchy((37, 1))
    lower, upper = intervals.compute_median_bounds(values, 0.01, 1)
    assert (lower[0], upper[0]) == tuple(stats.quantile_test(values[:, 0]).confidence_interval(0.98))


def test_mean_bounds_of_symmetric_values_are_those_of_the_t_test(rng):
    half = rng.gamma(2, size=(20, 3))
    values = np.concatenate([half, 2 - half])
    expected = stats.ttest_1samp(values, 0).confidence_interval(0.98)
    np.testing.assert_allclose(intervals.compute_mean_bounds(values, 0.01, 1, 1), expected)


@pytest.mark.parametrize("success_count", [0, 3, 20])
def test_rate_bounds_are_those_of_the_binomial_test(success_count):
    values = np.where(np.arange(20) < success_count, 5.0, 3.0)[:, None]
    expected = stats.binomtest(success_count, 20).proportion_ci(0.98)
    np.testing.assert_allclose(
        np.ravel(intervals.compute_rate_bounds(values, (3, 5), 0.01, 1)), 3 + 2 * np.array(expected)
    )


def test_a_rate_difference_is_positive_exactly_when_mcnemars_test_rejects():
    counts, values = enumerate_paired_outcomes(25)
    lower, upper = intervals.compute_rate_bounds(values, DIFFERENCE_SUPPORT, 0.01, 1)
    losses, _, wins = counts.T
    np.testing.assert_array_equal(lower > 0, stats.binom.sf(wins - 1, wins + losses, 0.5) <= 0.01)
    np.testing.assert_array_equal(upper < 0, stats.binom.sf(losses - 1, wins + losses, 0.5) <= 0.01)


@pytest.mark.parametrize("trial_count", [10, 25, 60])
def test_rate_difference_bounds_have_their_nominal_coverage(trial_count):
    counts, values = enumerate_paired_outcomes(trial_count)
    lower, _ = intervals.compute_rate_bounds(values, DIFFERENCE_SUPPORT, 0.01, 1)
    for discordance in (0.02, 0.1, 0.3, 0.6, 0.999):
        for win_fraction in (0.001, 0.1, 0.3, 0.45, 0.49, 0.5, 0.51, 0.7, 0.9, 0.999):
            loss, win = discordance * (1 - win_fraction), discordance * win_fraction
            probabilities = stats.multinomial.pmf(counts, trial_count, [loss, 1 - discordance, win])
            assert probabilities[lower > win - loss].sum() <= 0.01
