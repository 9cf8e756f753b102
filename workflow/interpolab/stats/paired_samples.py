"""Observations of one quantity in every trial at every point, with confidence bounds on its mean or median."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import Self

import numpy as np
import pandas as pd

from interpolab.common.arrays import Array
from interpolab.stats import intervals
from interpolab.stats.shared_rows import (
    compute_jackknife_deltas,
    select_jackknife_inputs,
    supports_jackknife,
)
from interpolab.stats.verdicts import EXACT, MEAN, MEDIAN, MIN_TRIALS

CONFIDENCE_LEVEL = 0.99
MIN_TRIALS_FOR_MEAN = 100  # For an unbounded quantity. Fewer trials can hide a heavy tail.
_MAX_SKEWNESS = 0.1  # Limit on the skewness of the mean of an unbounded quantity.
_MAX_ROBUST_SKEWNESS = 0.5  # Limit for a bounded quantity or a widened bound. Such a mean depends on about 4 trials.
# Skewed samples that lack their largest values understate both mean and skewness. In simulations, this multiple of the
# skewness correction keeps the error rate near 1% even for the risk at d = n + 3, whose variance is infinite.
_ROBUST_SKEW_FACTOR = 6.0
_RELATIVE_ROUNDING_ERROR = 1e-8
_ZERO_TOLERANCE = 1e-12  # Relative to the largest value; see `compute_absolute_tolerance`.

PointIndices = slice | list[int] | Array


def compute_absolute_tolerance(values: Array) -> float:
    """Return the difference below which two of `values` are equal: 1e-12 of their scale, capped at a scale of 1.

    The cap keeps one diverged fit from hiding all other differences. The floor, machine epsilon, covers a quantity
    that is rounding error everywhere, such as the training error of an interpolator, and so has no scale of its own.
    """
    scale = np.abs(values[np.isfinite(values)]).max(initial=0)
    return float(max(_ZERO_TOLERANCE * min(scale, 1), np.finfo(float).eps))


def format_assignments(names: Sequence[object], values: Sequence[object]) -> list[str]:
    """Return `name=value` for each of `names` whose entry in `values` is not missing."""
    return [
        f"{name}={value:.10g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in zip(names, values, strict=True)
        if not pd.isna(np.asarray(value, object))
    ]


def _average_by_cell(values: Array, cell_codes: Array, shape: tuple[int, int]) -> Array:
    """Return an array of `shape` with the mean of the non-missing `values` at each flat index in `cell_codes`."""
    is_present = ~np.isnan(values)
    cell_codes, size = cell_codes[is_present], shape[0] * shape[1]
    with np.errstate(invalid="ignore"):
        means = np.bincount(cell_codes, values[is_present], size) / np.bincount(cell_codes, minlength=size)
    return means.reshape(shape)


@dataclass(frozen=True)
class PairedSamples:
    """A (trial, point) array of observations. The trials are independent, and the points of a trial are paired.

    Build one with `from_trials`, optionally call `select_statistic`, and pass it to a function of `stats.claims`.
    """

    points: pd.Index
    values: Array  # (trial, point); NaN where a trial has no fit.
    jackknife_values: Array  # (fold, trial, point): the values with a fold of the dataset left out. May have 0 folds.
    statistic: str = MEAN
    unit: str = "trials"  # What the first axis of `values` counts.
    finite_population_factor: float = 1.0  # The fraction of the population that is not in the dataset.
    error_rate: float = 1 - CONFIDENCE_LEVEL
    sample_size_factor: float = 1.0  # Extrapolates the bounds to this many times as many trials.
    design_effect: float = 1.0  # Dependence between trials multiplies the estimate's variance by at most this.
    skew_factor: float = 1.0  # Multiplies the skewness correction of a t test.
    absolute_tolerance: float = 0.0  # Smaller differences are rounding error.
    support: tuple[float, ...] = ()  # The possible values, ascending, of a rate or of a difference of two rates.
    fallback_reason: str = ""  # Why the median replaces the mean, if it does.
    undecidable_reason: str = ""  # Why no valid bounds exist, if none do.

    @classmethod
    def from_trials(
        cls,
        trials: pd.DataFrame,
        along: str | list[str],
        column: str,
        unit: str = "trial",
        finite_population_factor: float = 1.0,
    ) -> Self:
        """Collect `column` of `trials` at each distinct value of the columns `along`.

        Each value of the column `unit` is one independent observation: the mean of its rows at each point. The
        dataset's sampling variance, if the trials share rows, is multiplied by `finite_population_factor`.
        """
        has_folds = unit == "trial" and supports_jackknife(trials, column)
        by_point = trials.groupby(along, dropna=False)
        points = by_point.size().index
        unit_codes, units = pd.factorize(trials[unit])
        cell_codes = unit_codes * len(points) + by_point.ngroup().to_numpy()
        columns = [trials[column].to_numpy(float)]
        if has_folds:
            columns += list(select_jackknife_inputs(trials).to_numpy(float).T)
        layers = np.array([_average_by_cell(each, cell_codes, (len(units), len(points))) for each in columns])
        values = layers[0]
        deltas, undecidable_reason = layers[1:], ""
        if has_folds:
            deltas = compute_jackknife_deltas(layers[1], layers[2], layers[3:])
            if finite_population_factor > 0 and (layers[2] == 1).any():
                undecidable_reason = "no number of trials would decide it: each must test on at least 2 rows"
        return cls(
            points,
            values,
            values + deltas,
            statistic=MEDIAN if np.isinf(values).any() else MEAN,
            unit="trials" if unit == "trial" else f"values of {unit}",
            finite_population_factor=finite_population_factor,
            absolute_tolerance=compute_absolute_tolerance(values),
            fallback_reason="some values are infinite" if np.isinf(values).any() else "",
            undecidable_reason=undecidable_reason,
        )

    def __len__(self) -> int:
        return len(self.points)

    # Choice of statistic

    def _find_rate_support(self) -> tuple[float, ...]:
        """Return the two possible values if the quantity is a rate, else an empty tuple.

        Values that are all 0 or 1 are a rate, even if they are constant. Any other two values must each occur twice at
        one point: a single nonzero value among zeros may come from a continuous distribution.
        """
        observed = self.values[~np.isnan(self.values)]
        if not observed.size or np.isinf(observed).any():
            return ()
        for low, high in ((0.0, 1.0), (float(observed.min()), float(observed.max()))):
            is_low, is_high = (self.subtract_values(self.values, np.array(value)) == 0 for value in (low, high))
            has_both_twice = ((is_low & ~is_high).sum(axis=0) > 1) & (is_high.sum(axis=0) > 1)
            if (is_low | is_high).sum() == observed.size and ((low, high) == (0, 1) or has_both_twice.any()):
                return low, high
        return ()

    def select_mean(self) -> Self:
        """Return samples whose mean is tested: by an exact test if they are a rate, else by a t test."""
        samples = replace(self, statistic=MEAN, fallback_reason="")
        if np.isinf(self.values).any():
            return replace(samples, undecidable_reason="the mean cannot be tested: some values are infinite")
        support = self._find_rate_support()
        if not support:
            return samples
        rounded = np.where(self.values > np.mean(support), support[1], support[0])
        return replace(samples, values=np.where(np.isnan(self.values), np.nan, rounded), support=support)

    def _diagnose_t_test(self, bounded: bool, widened: bool = False) -> str:
        """Return why a t test of the mean is unreliable at some point, or "" if it is reliable at all of them.

        More skewness is allowed if the quantity is `bounded`, or if its bounds will be `widened`.
        """
        values = self.values[:, self.counts >= min(MIN_TRIALS, len(self.values))]
        if np.isinf(values).any():
            return "some values are infinite"
        is_constant = ~np.nan_to_num(self.subtract_values(values, intervals.compute_median(values))).any(axis=0)
        # A constant may hide rare values, unless it is a bounded error on one fixed split, which the jackknife covers.
        if is_constant.any() and not (bounded and self.has_dataset_error):
            return "the values at some point never vary"
        if not bounded and (intervals.count_values(values) < MIN_TRIALS_FOR_MEAN).any():
            return f"at least {MIN_TRIALS_FOR_MEAN} {self.unit} are needed to detect a heavy tail"
        skewness = np.abs(intervals.compute_skewness_of_mean(values[:, ~is_constant])).max(initial=0)
        excess = skewness / (_MAX_ROBUST_SKEWNESS if bounded or widened else _MAX_SKEWNESS)
        if excess > 1:
            return f"the values are too skewed for fewer than {ceil(len(values) * excess**2):,} {self.unit}"
        return ""

    def select_statistic(self, bounded: bool = False) -> Self:
        """Return samples whose mean is tested if that is reliable, and otherwise whose median is.

        `bounded` says that the quantity has a finite range, as a classification error has.
        """
        samples = self.select_mean()
        reason = "" if samples.support else self._diagnose_t_test(bounded)
        return replace(self, statistic=MEDIAN, fallback_reason=reason) if reason else samples

    def select_robust_mean(self, bounded: bool = False, random_points: PointIndices = slice(None)) -> Self:
        """Return samples for a claim that only the mean can answer, with wider bounds if the values are skewed.

        The result is undecidable if even those bounds are unreliable. `bounded` is as in `select_statistic`.
        Points outside `random_points` are exact predictions, which need not vary.
        """
        samples, observed = self.select_mean(), self.select_points(random_points)
        if samples.support or samples.undecidable_reason or not observed._diagnose_t_test(bounded):
            return samples
        reason = observed._diagnose_t_test(bounded, widened=True)
        return replace(samples, skew_factor=_ROBUST_SKEW_FACTOR, fallback_reason=reason).require_mean()

    def require_mean(self) -> Self:
        """Undo a fallback to the median, for a claim that is defined only for means. The claim is then undecidable."""
        if not self.fallback_reason:
            return self
        reason = self.undecidable_reason or f"the claim is about the mean, which is not tested: {self.fallback_reason}"
        return replace(self, statistic=MEAN, fallback_reason="", undecidable_reason=reason)

    def to_exact_means(self) -> Self:
        """Return the means that a plot shows, as values with no sampling error."""
        return replace(
            self,
            values=self.mean[None],
            jackknife_values=np.empty((0, 1, len(self))),
            statistic=EXACT,
            support=(),
            fallback_reason="",
        )

    # Estimates and bounds, each with one entry per point

    @cached_property
    def counts(self) -> Array:
        """The number of trials that have a value."""
        return intervals.count_values(self.values)

    @property
    def min_trial_count(self) -> int:
        """The smallest of `counts`."""
        return int(self.counts.min()) if len(self) else 0

    @property
    def mean(self) -> Array:
        """The mean over the trials."""
        return intervals.compute_mean(self.values)

    @property
    def se(self) -> Array:
        """The standard error of the mean, including the dataset's sampling error."""
        return np.sqrt(intervals.compute_variance_of_mean(self.values) + self._dataset_variance)

    @cached_property
    def estimate(self) -> Array:
        """The point estimate of `statistic`."""
        return self.mean if self.statistic == MEAN else intervals.compute_median(self.values)

    @property
    def has_dataset_error(self) -> bool:
        """Whether the trials share the rows of a dataset, whose sampling error more trials do not reduce."""
        return len(self.jackknife_values) > 0 and self.finite_population_factor > 0

    @cached_property
    def _dataset_variance(self) -> Array:
        if not self.has_dataset_error:
            return np.zeros(len(self))
        deltas = self.subtract_values(self.jackknife_values, self.values)
        if self.statistic == MEDIAN:  # The median moves with the central half of the trials.
            distances = np.abs(self.subtract_values(self.values, self.estimate))
            deltas = np.where(distances <= intervals.compute_median(distances), deltas, np.nan)
        return self.finite_population_factor * intervals.compute_jackknife_variance(deltas)

    def compute_bounds(self, comparison_count: int = 1) -> intervals.Bounds:
        """Return one-sided confidence bounds, with `error_rate` divided by `comparison_count` (Bonferroni).

        The bounds are infinite at a point with fewer than `MIN_TRIALS` values.
        """
        if self.statistic == EXACT:
            return self.estimate, self.estimate
        error_rate = self.error_rate / comparison_count
        size_factor = self.sample_size_factor / self.design_effect
        if self.statistic == MEDIAN:
            lower, upper = intervals.compute_median_bounds(self.values, error_rate, size_factor)
        elif self.support:
            lower, upper = intervals.compute_rate_bounds(self.values, self.support, error_rate, size_factor)
        else:
            lower, upper = intervals.compute_mean_bounds(self.values, error_rate, size_factor, self.skew_factor)
        if self.has_dataset_error:
            quantile = intervals.compute_t_quantile(len(self.jackknife_values) - 1, error_rate)
            half_width = quantile * np.sqrt(self._dataset_variance)
            lower = self.estimate - np.hypot(self.subtract_values(self.estimate, lower), half_width)
            upper = self.estimate + np.hypot(self.subtract_values(upper, self.estimate), half_width)
        has_enough_trials = (self.counts > 1) & (self.sample_size_factor * self.counts >= MIN_TRIALS)
        is_valid = has_enough_trials & (not self.undecidable_reason)
        return np.where(is_valid, lower, -np.inf), np.where(is_valid, upper, np.inf)

    def compute_half_widths(self, comparison_count: int = 1) -> Array:
        """Return the distance from `estimate` to the further of its bounds for `comparison_count` comparisons."""
        lower, upper = self.compute_bounds(comparison_count)
        return np.maximum(self.subtract_values(upper, self.estimate), self.subtract_values(self.estimate, lower))

    @property
    def simultaneous_half_widths(self) -> Array:
        """The half-widths that are valid at all points simultaneously."""
        return self.compute_half_widths(len(self))

    def is_significantly_greater(self, limit: Array | float, comparison_count: int = 1) -> Array:
        """Return where the lower bound for `comparison_count` comparisons exceeds `limit`."""
        return self.compute_bounds(comparison_count)[0] > limit

    def is_significantly_at_most(self, limit: Array | float, comparison_count: int = 1) -> Array:
        """Return where the upper bound for `comparison_count` comparisons is at most `limit`."""
        upper = self.compute_bounds(comparison_count)[1]
        # If all trials equal the limit, the median is determined, but rare values could still move the mean.
        return upper < limit if self.statistic == MEAN else upper <= limit

    # Descriptions

    @property
    def method_description(self) -> str:
        """The test, as the column `method` of a verdict names it."""
        if self.statistic == EXACT:
            return "exact values"
        mean_test = "exact paired binomial tests" if self.support else "paired one-sided t tests"
        test = mean_test if self.statistic == MEAN else "paired sign tests"
        if self.skew_factor > 1:
            test += ", widened for skewness,"
        suffix = ", with the dataset's sampling error" if self.has_dataset_error else ""
        if self.design_effect > 1:
            suffix += f", with the variance multiplied by {self.design_effect:g}"
        return f"{test} over {self.unit} at {100 * self.error_rate:.2g}%{suffix}"

    def format_point(self, index: int) -> str:
        """Return the axis values of the point at `index`, such as `n=100, p=1.5`."""
        if self.points.name is None and self.points.nlevels == 1:
            return str(self.points[index])
        values = self.points[index] if self.points.nlevels > 1 else [self.points[index]]
        rounded = [float(f"{value:.4g}") if isinstance(value, float) else value for value in values]
        return ", ".join(format_assignments(self.points.names, rounded))

    # Transformations

    def subtract_values(self, first: Array, second: Array) -> Array:
        """Return `first - second`, with 0 where they differ only by rounding error or are the same infinity."""
        with np.errstate(invalid="ignore"):
            is_equal = np.isclose(first, second, _RELATIVE_ROUNDING_ERROR, self.absolute_tolerance)
            return np.where(is_equal, 0, first - second)

    def map_values(self, function: Callable[[Array], Array], point_name: str = "") -> Self:
        """Apply `function` to the values, whose last axis is the points.

        If `function` reduces the points to one, `point_name` names it. The result is no longer treated as a rate.
        """
        points = pd.Index([point_name]) if point_name else self.points
        with np.errstate(invalid="ignore", divide="ignore"):
            values, jackknife_values = function(self.values), function(self.jackknife_values)
        return replace(self, points=points, values=values, jackknife_values=jackknife_values, support=())

    def combine_with(self, other: Self, function: Callable[[Array, Array], Array]) -> Self:
        """Apply `function` to these values and those of `other`, which has the same trials and points."""
        with np.errstate(invalid="ignore", divide="ignore"):
            values = function(self.values, other.values)
            jackknife_values = function(self.jackknife_values, other.jackknife_values)
        return replace(self, values=values, jackknife_values=jackknife_values, support=())

    def select_points(self, indices: PointIndices) -> Self:
        """Return the samples at the points with these `indices`."""
        selected = self.map_values(lambda values: values[..., indices])
        return replace(selected, points=self.points[indices], support=self.support)

    def negate_values(self) -> Self:
        """Return the samples with the opposite sign."""
        return replace(self.map_values(np.negative), support=tuple(-value for value in reversed(self.support)))

    def subtract_samples(self, other: Self) -> Self:
        """Return the paired differences from `other`, which has the same trials, and as many points or just one."""
        differences = self.combine_with(other, self.subtract_values)
        if len(self.support) != 2 or self.support != other.support:
            return differences
        step = self.support[1] - self.support[0]
        return replace(differences, support=(-step, 0.0, step))

    def subtract_point(self, index: int) -> Self:
        """Return the paired difference of each point from the point at `index`."""
        return self.subtract_samples(self.select_points([index]))

    def to_log_scale(self) -> Self:
        """Return samples whose estimate is the logarithm of `estimate`. A mean is linearized by the delta method."""
        if self.statistic != MEAN:
            return self.map_values(np.log)
        return self.map_values(lambda values: np.log(self.estimate) + values / self.estimate - 1)

    @property
    def log_slope_weights(self) -> Array:
        """The linear weights that give the least-squares slope of the values against the logarithm of the points."""
        logarithms = np.log(self.points.to_numpy(float))
        centered = logarithms - logarithms.mean()
        return centered / (centered @ centered)

    def fit_log_slope(self) -> Self:
        """Return each trial's least-squares slope against the logarithm of the points, as samples at one point."""
        weights = self.log_slope_weights
        point_name = f"{self.points.name} from {self.points[0]:g} to {self.points[-1]:g}"
        return self.map_values(lambda values: values @ weights[:, None], point_name)
