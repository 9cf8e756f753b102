"""Estimates and one-sided confidence bounds for each column of a (trial, point) array, in which NaN is missing.

Each lower or upper bound is wrong with probability at most `error_rate`. `sample_size_factor` extrapolates
the bounds to that many times as many trials with the same empirical distribution. scipy is imported on use, because
planning imports this module and needs none of it.
"""

import numpy as np

from interpolab.common.arrays import Array

Bounds = tuple[Array, Array]  # (lower, upper)


def count_values(values: Array) -> Array:
    """Return the number of non-missing `values` at each point."""
    return np.sum(~np.isnan(values), axis=-2)


def compute_mean(values: Array) -> Array:
    """Return the mean of the non-missing `values` at each point."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=-2) / count_values(values)


def compute_variance_of_mean(values: Array) -> Array:
    """Return the squared standard error of the mean of `values` at each point."""
    with np.errstate(invalid="ignore"):
        deviations = values - compute_mean(values)[..., None, :]
    return compute_mean(deviations**2) / np.maximum(count_values(values) - 1, 1)


def compute_skewness_of_mean(values: Array) -> Array:
    """Return the skewness of `values` over the square root of their count, which is the skewness of their mean."""
    with np.errstate(all="ignore"):
        deviations = values - compute_mean(values)
        squares = deviations**2
        return np.nan_to_num(np.nansum(squares * deviations, axis=0) / np.nansum(squares, axis=0) ** 1.5)


def _select_order_statistic(sorted_values: Array, ranks: Array) -> Array:
    return sorted_values[np.maximum(ranks, 0), np.arange(sorted_values.shape[1])]


def compute_median(values: Array) -> Array:
    """Return the median of the non-missing `values` at each point."""
    counts = count_values(values)
    sorted_values = np.sort(values, axis=0)  # NaN sorts last.
    lower = _select_order_statistic(sorted_values, (counts - 1) // 2)
    with np.errstate(invalid="ignore"):
        return (lower + _select_order_statistic(sorted_values, counts // 2)) / 2


def compute_t_quantile(degrees_of_freedom: Array | int, error_rate: float) -> Array:
    """Return the quantile of Student's t distribution with upper tail probability `error_rate`."""
    from scipy.special import stdtrit

    distinct, inverse = np.unique(np.maximum(degrees_of_freedom, 1), return_inverse=True)
    return np.asarray(stdtrit(distinct, 1 - error_rate)[inverse])


def compute_mean_bounds(values: Array, error_rate: float, sample_size_factor: float, skew_factor: float) -> Bounds:
    """Return Student's t bounds on the mean of `values`, corrected for skewness.

    The bound on the side of the longer tail is widened by `skew_factor` times the first Cornish-Fisher term.
    """
    from scipy.special import ndtri

    se = np.sqrt(compute_variance_of_mean(values) / sample_size_factor)
    quantile = compute_t_quantile(sample_size_factor * count_values(values) - 1, error_rate)
    skewness = compute_skewness_of_mean(values) / np.sqrt(sample_size_factor)
    correction = skew_factor * skewness * (2 * ndtri(error_rate) ** 2 + 1) / 6
    mean = compute_mean(values)
    return mean - se * (quantile + np.maximum(-correction, 0)), mean + se * (quantile + np.maximum(correction, 0))


def compute_median_bounds(values: Array, error_rate: float, sample_size_factor: float) -> Bounds:
    """Return distribution-free bounds on the median: the order statistics of `values` at which a sign test rejects."""
    from scipy.special import bdtrik

    counts = count_values(values)
    distinct, inverse = np.unique(counts, return_inverse=True)
    ranks = np.where(0.5**distinct <= error_rate, np.floor(bdtrik(error_rate, distinct, 0.5)), 0).astype(int)[inverse]
    sorted_values = np.sort(values, axis=0)
    lower = _select_order_statistic(sorted_values, ranks)
    upper = _select_order_statistic(sorted_values, counts - 1 - ranks)
    if sample_size_factor != 1:
        weight = 1 / np.sqrt(sample_size_factor)
        median = compute_median(values)
        with np.errstate(invalid="ignore"):
            lower, upper = (weight * bound + (1 - weight) * median for bound in (lower, upper))
    can_reject = 0.5 ** (sample_size_factor * counts) <= error_rate
    return np.where(can_reject, lower, -np.inf), np.where(can_reject, upper, np.inf)


def _compute_binomial_bounds(successes: Array, failures: Array, error_rate: float) -> Bounds:
    """Return the Clopper-Pearson bounds on a success probability."""
    from scipy.special import betaincinv

    lower = np.where(successes > 0, betaincinv(successes, failures + 1, error_rate), 0)
    upper = np.where(failures > 0, betaincinv(successes + 1, failures, 1 - error_rate), 1)
    return lower, upper


def _compute_rate_difference_lower_bound(wins: Array, losses: Array, ties: Array, error_rate: float) -> Array:
    """Return an exact lower bound on P(win) - P(loss).

    That difference is P(no tie) * (2 P(win | no tie) - 1). Each factor gets a Clopper-Pearson bound at half of
    `error_rate`. The result is positive if and only if McNemar's exact test rejects at `error_rate`.
    """
    advantage = 2 * _compute_binomial_bounds(wins, losses, error_rate / 2)[0] - 1
    discordance_lower, discordance_upper = _compute_binomial_bounds(wins + losses, ties, error_rate / 2)
    lower = advantage * np.where(advantage > 0, discordance_lower, discordance_upper)
    mcnemar_advantage = 2 * _compute_binomial_bounds(wins, losses, error_rate)[0] - 1
    return np.where(mcnemar_advantage > 0, np.maximum(lower, np.finfo(float).eps), lower)


def compute_rate_bounds(
    values: Array, support: tuple[float, ...], error_rate: float, sample_size_factor: float
) -> Bounds:
    """Return exact bounds on the mean of `values`, each of which is in `support`.

    `support` is (low, high) for a rate, and (-step, 0, step) for the paired difference of two rates.
    """
    counts = [sample_size_factor * np.sum(values == value, axis=0) for value in support]
    if len(support) == 2:
        lower, upper = _compute_binomial_bounds(counts[1], counts[0], error_rate)
        step = support[1] - support[0]
        return support[0] + step * lower, support[0] + step * upper
    losses, ties, wins = counts
    return (
        support[2] * _compute_rate_difference_lower_bound(wins, losses, ties, error_rate),
        support[0] * _compute_rate_difference_lower_bound(losses, wins, ties, error_rate),
    )


def compute_jackknife_variance(deltas: Array) -> Array:
    """Return the variance of the mean that is due to the dataset's rows, by the delete-a-fold jackknife.

    `deltas` has the shape (fold, trial, point) and holds the change in each value when a fold is left out. The part of
    their variance that is due to the trials is subtracted, because the other bounds already include it.
    """
    fold_count = len(deltas)
    squares = compute_mean(deltas) ** 2 - compute_variance_of_mean(deltas)
    return np.maximum(np.nansum(squares, axis=0), 0) * (fold_count - 1) / fold_count
