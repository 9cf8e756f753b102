"""Hypothesis tests of claims about `PairedSamples`. Lower values are better.

A claim holds only if the data reject its negation, and fails only if they reject the claim. A condition that is
required at every point is tested at the full error rate at each (an intersection-union test). A condition for which
one point suffices divides the error rate among the points (Bonferroni).
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from interpolab.common.arrays import Array
from interpolab.stats import intervals
from interpolab.stats.claim_rules import apply_verdict_rules
from interpolab.stats.paired_samples import PairedSamples
from interpolab.stats.verdicts import (
    EXACT,
    FAILS,
    HOLDS,
    INCONCLUSIVE,
    MEAN,
    MIN_TRIALS,
    ClaimResult,
    make_not_run_result,
)

# No sample can show that two values are equal, so "no worse" allows this fraction of the smaller one.
DEFAULT_RELATIVE_TOLERANCE = 0.05
_TOO_FEW_POINTS = make_not_run_result("needs at least 2 points")


def _build_result(
    holds: object, fails: object, effect: PairedSamples, evidence: str, criterion: str = "", comparison_count: int = 1
) -> ClaimResult:
    """Return the result whose effect size is the single point of `effect`."""
    return ClaimResult(
        verdict=FAILS if fails else HOLDS if holds else INCONCLUSIVE,
        effect=effect.estimate[0],
        uncertainty=effect.compute_half_widths(comparison_count)[0],
        evidence=evidence,
        method="; ".join(filter(None, [effect.method_description, criterion])),
        trials=None if effect.statistic == EXACT else len(effect.values),
        statistic=effect.statistic,
    )


def _find_argmax(scores: Array) -> int:
    """Return the index of the largest of `scores`, ignoring NaN."""
    return int(np.nan_to_num(scores, nan=-np.inf).argmax())


def _compute_margins(first: Array, second: Array, relative_tolerance: float) -> Array:
    """Return `relative_tolerance` times the smaller magnitude of `first` and `second`."""
    return relative_tolerance * np.nan_to_num(np.minimum(np.abs(first), np.abs(second)), posinf=0)


def _describe_tolerance(relative_tolerance: float) -> str:
    return f"ties within {100 * relative_tolerance:g}% of the values compared" if relative_tolerance else ""


def _describe_endpoints(samples: PairedSamples) -> str:
    return f"change from {samples.format_point(0)} to {samples.format_point(-1)}"


@apply_verdict_rules()
def evaluate_interior_minimum(samples: PairedSamples, relative_tolerance: float = 0.0) -> ClaimResult:
    """Test that some interior point of `samples` is below both endpoints by more than `relative_tolerance`."""
    if len(samples) < 3:
        return make_not_run_result("needs at least 3 points")
    interior = samples.select_points(slice(1, -1))
    endpoints = (0, -1)  # Also valid as indices of the lists below.
    gains = [interior.subtract_samples(samples.select_points([end])).negate_values() for end in endpoints]
    margins = [_compute_margins(interior.estimate, samples.estimate[end], relative_tolerance) for end in endpoints]
    beats_first, beats_last = (gains[end].is_significantly_greater(margins[end], len(interior)) for end in endpoints)
    beats_both = beats_first & beats_last
    is_ruled_out = np.any([gains[end].is_significantly_at_most(margins[end], 2) for end in endpoints], axis=0)

    min_gains = np.fmin(gains[0].estimate, gains[-1].estimate)
    best = _find_argmax(np.where(beats_both, min_gains, np.nan) if beats_both.any() else min_gains)
    better_end = endpoints[_find_argmax(-np.array([gain.estimate[best] for gain in gains]))]
    evidence = (
        f"gain of {interior.format_point(best)} over the better end, {samples.format_point(better_end)}; "
        f"best at {samples.format_point(_find_argmax(-samples.estimate))}"
    )
    if beats_first.any() != beats_last.any():
        evidence += f"; only {samples.format_point(0 if beats_first.any() else -1)} is significantly worse"
    effect = gains[better_end].select_points([best])
    criterion = _describe_tolerance(relative_tolerance)
    return _build_result(beats_both.any(), is_ruled_out.all(), effect, evidence, criterion, len(interior))


@apply_verdict_rules()
def evaluate_minimum_at(
    samples: PairedSamples, index: int = 0, relative_tolerance: float = DEFAULT_RELATIVE_TOLERANCE
) -> ClaimResult:
    """Test that no point of `samples` is below that at `index` by more than `relative_tolerance`, and one is above."""
    if len(samples) < 2:
        return _TOO_FEW_POINTS
    candidate = samples.select_points([index])
    others = samples.select_points(np.delete(np.arange(len(samples)), index))
    gain = others.subtract_samples(candidate)
    excess = gain.negate_values()
    margins = _compute_margins(others.estimate, candidate.estimate, relative_tolerance) + samples.absolute_tolerance
    is_no_worse = excess.is_significantly_at_most(margins)
    if not (samples.values < 0).any():  # The excess of a nonnegative candidate is at most its own value.
        is_no_worse |= candidate.is_significantly_at_most(margins) & (excess.counts >= MIN_TRIALS)
    holds = is_no_worse.all() and gain.is_significantly_greater(0, len(others)).any()
    fails = excess.is_significantly_greater(margins, len(others)).any() or gain.is_significantly_at_most(0).all()

    closest = _find_argmax(excess.estimate)
    evidence = f"excess of {samples.format_point(index)} over the best other point, {others.format_point(closest)}"
    tied = np.flatnonzero(~gain.is_significantly_greater(margins))
    if holds and len(tied):
        prefix = f"{len(tied)} others, up to " if len(tied) > 1 else ""
        evidence += f"; tied for best with {prefix}{others.format_point(tied[-1])}"
    effect = excess.select_points([closest])
    return _build_result(holds, fails, effect, evidence, _describe_tolerance(relative_tolerance))


def _find_running_argmax(scores: Array) -> Array:
    """Return, for each k, the index of the largest of `scores[: k + 1]`, ignoring NaN."""
    scores = np.where(np.isnan(scores), -np.inf, scores)
    return np.maximum.accumulate(np.where(scores == np.maximum.accumulate(scores), np.arange(len(scores)), 0))


def _select_reversal_pairs(samples: PairedSamples) -> tuple[Array, Array]:
    """Return the index pairs (start, end), start < end, over which `samples` are most likely to decrease.

    Each point is paired with its neighbour, with the preceding points of largest estimate and of largest upper bound,
    and with the following point of smallest lower bound. That gives at most 4 pairs per point. The bounds are computed
    after subtracting each trial's median, because noise that is common to a trial cancels in a paired test.
    """
    trial_medians = np.nan_to_num(intervals.compute_median(samples.values.T), posinf=0, neginf=0)
    lower, upper = samples.map_values(lambda values: values - trial_medians[:, None]).compute_bounds()
    last = len(samples) - 1
    starts, ends = np.arange(last), np.arange(last) + 1
    pairs = [
        (starts, ends),
        (_find_running_argmax(samples.estimate)[:-1], ends),
        (_find_running_argmax(upper)[:-1], ends),
        (starts, last - _find_running_argmax(-lower[::-1])[::-1][1:]),
    ]
    distinct_pairs = np.unique(np.concatenate(pairs, axis=1), axis=1)
    return distinct_pairs[0], distinct_pairs[1]


@apply_verdict_rules()
def evaluate_monotonicity(
    samples: PairedSamples, sign: int, relative_tolerance: float = DEFAULT_RELATIVE_TOLERANCE
) -> ClaimResult:
    """Test that `samples` increase (`sign` +1) or decrease (-1), and never reverse by more than `relative_tolerance`.

    The cost is linear in the number of points, because only the pairs of `_select_reversal_pairs` are tested. They are
    selected on the same data, so the Bonferroni correction for a failure counts all pairs.
    """
    if len(samples) < 2:
        return _TOO_FEW_POINTS
    increasing = samples if sign > 0 else samples.negate_values()
    comparison_count = len(samples) * (len(samples) - 1) // 2 + 1
    increase = increasing.subtract_point(0).select_points([-1])
    starts, ends = _select_reversal_pairs(increasing)
    reversals = increasing.select_points(starts).subtract_samples(increasing.select_points(ends))
    margins = _compute_margins(samples.estimate[starts], samples.estimate[ends], relative_tolerance)
    margins += samples.absolute_tolerance
    holds = increase.is_significantly_greater(0).all() and reversals.is_significantly_at_most(margins).all()
    fails = (
        increase.is_significantly_at_most(0, comparison_count).all()
        or reversals.is_significantly_greater(margins, comparison_count).any()
    )

    evidence = _describe_endpoints(samples)
    largest = _find_argmax(reversals.estimate)
    if reversals.estimate[largest] > 0:
        span = f"from {samples.format_point(starts[largest])} to {samples.format_point(ends[largest])}"
        evidence += f"; largest reversal {reversals.estimate[largest]:.2g}, {span}"
    effect = increase if sign > 0 else increase.negate_values()
    return _build_result(holds, fails, effect, evidence, _describe_tolerance(relative_tolerance))


@apply_verdict_rules()
def evaluate_endpoint_change(samples: PairedSamples, sign: int) -> ClaimResult:
    """Test that the last point of `samples` is above (`sign` +1) or below (-1) the first."""
    if len(samples) < 2:
        return _TOO_FEW_POINTS
    change = samples.subtract_point(0).select_points([-1])
    increase = change if sign > 0 else change.negate_values()
    holds, fails = increase.is_significantly_greater(0).all(), increase.is_significantly_at_most(0).all()
    return _build_result(holds, fails, change, _describe_endpoints(samples))


def _run_lower_limit_test(samples: PairedSamples, description: str, limit: Array | float) -> ClaimResult:
    holds = samples.is_significantly_greater(limit).all()
    fails = samples.is_significantly_at_most(limit, len(samples)).any()
    lower, upper = samples.compute_bounds()
    weakest = _find_argmax(np.where(samples.counts > 0, limit - (upper if fails else lower), np.nan))
    evidence = f"{description}, where it is weakest: {samples.format_point(weakest)}"
    weakest_limit = np.broadcast_to(limit, len(samples))[weakest]
    criterion = f"must be above {weakest_limit:g}" if weakest_limit else ""
    return _build_result(holds, fails, samples.select_points([weakest]), evidence, criterion)


@apply_verdict_rules()
def evaluate_lower_limit(samples: PairedSamples, description: str, limit: Array | float = 0.0) -> ClaimResult:
    """Test that `samples` exceed `limit` at every point. `description` names the quantity in the evidence."""
    return _run_lower_limit_test(samples, description, limit)


@apply_verdict_rules()
def evaluate_superiority(
    samples: PairedSamples, reference: PairedSamples, description: str, relative_tolerance: float = 0.0
) -> ClaimResult:
    """Test that `samples` are below `reference` by more than `relative_tolerance` at every point.

    `description` names the difference in the evidence.
    """
    margins = _compute_margins(samples.estimate, reference.estimate, relative_tolerance)
    return _run_lower_limit_test(reference.subtract_samples(samples), description, margins)


def _run_equivalence_test(
    samples: PairedSamples,
    description: str,
    tolerance: float,
    target: float,
    compute_bounds: Callable[[int], intervals.Bounds] | None = None,
) -> ClaimResult:
    """Run two one-sided tests at each point. `compute_bounds` replaces the method of that name for exact bounds."""
    lower, upper = (compute_bounds or samples.compute_bounds)(1)
    max_distances = np.maximum(upper - target, target - lower)
    simultaneous_lower, simultaneous_upper = (compute_bounds or samples.compute_bounds)(len(samples))
    min_distances = np.maximum(simultaneous_lower - target, target - simultaneous_upper)
    holds, fails = (max_distances <= tolerance).all(), (min_distances > tolerance).any()

    worst = _find_argmax(np.where(samples.counts > 0, min_distances if fails else max_distances, np.nan))
    evidence = f"{description}, where it is nearest its limit: {samples.format_point(worst)}"
    criterion = f"must be within {tolerance:g} of {target:.3g}"
    result = _build_result(holds, fails, samples.select_points([worst]), evidence, criterion)
    if compute_bounds is None:
        return result
    uncertainty = max(upper[worst] - result.effect, result.effect - lower[worst])
    return replace(result, uncertainty=uncertainty)


@apply_verdict_rules()
def evaluate_equivalence(
    samples: PairedSamples, description: str, tolerance: float, target: float = 0.0
) -> ClaimResult:
    """Test that `samples` are within `tolerance` of `target` at every point. Noise alone cannot make this hold.

    `description` names the quantity in the evidence.
    """
    return _run_equivalence_test(samples, description, tolerance, target)


def _compute_relative_difference(samples: PairedSamples, reference: PairedSamples) -> PairedSamples:
    """Return `samples / reference - 1`. A ratio of means is linearized by the delta method."""

    def compute_values(values: Array, reference_values: Array) -> Array:
        if samples.statistic != MEAN:
            return np.where(samples.subtract_values(values, reference_values) == 0, 0, values / reference_values - 1)
        ratio = samples.estimate / reference.estimate
        return ratio - 1 + (values - ratio * reference_values) / reference.estimate

    return samples.combine_with(reference, compute_values)


@apply_verdict_rules(mean_only=True)
def evaluate_agreement(
    samples: PairedSamples, reference: PairedSamples, description: str, relative_tolerance: float
) -> ClaimResult:
    """Test that the mean of `samples` is within `relative_tolerance` of that of `reference` at every point.

    `description` names the relative difference in the evidence.
    """
    relative_difference = _compute_relative_difference(samples, reference)
    if not (samples.support and reference.support):
        return _run_equivalence_test(relative_difference, description, relative_tolerance, 0)

    def compute_bounds(comparison_count: int) -> intervals.Bounds:
        """Divide the exact bounds on the difference of two rates by those on the reference rate."""
        differences = samples.subtract_samples(reference).compute_bounds(2 * comparison_count)
        lower, upper = reference.compute_bounds(2 * comparison_count)
        with np.errstate(invalid="ignore", divide="ignore"):
            ratios = np.array([difference / rate for difference in differences for rate in (lower, upper)])
        is_defined = (lower >= 0) | (upper < 0)
        return np.where(is_defined, ratios.min(axis=0), -np.inf), np.where(is_defined, ratios.max(axis=0), np.inf)

    rates = replace(relative_difference, support=samples.support)
    return _run_equivalence_test(rates, description, relative_tolerance, 0, compute_bounds)


@apply_verdict_rules(mean_only=True)
def evaluate_log_log_slope(samples: PairedSamples, metric: str, tolerance: float, target: float) -> ClaimResult:
    """Test that the least-squares slope of the log mean against the log points is within `tolerance` of `target`.

    `metric` names the quantity of `samples` in the evidence.
    """
    arguments = samples.estimate if samples.statistic == MEAN else samples.values
    if len(samples) < 2 or ((arguments <= 0) | np.isinf(arguments)).any():
        return make_not_run_result(f"needs at least 2 points, with every {metric} positive and finite")
    slope = samples.to_log_scale().fit_log_slope()
    if not slope.counts.any():
        return make_not_run_result("no trial has a fit at every point")
    description = f"slope of the log {metric}"
    if not samples.support:
        return _run_equivalence_test(slope, description, tolerance, target)

    def compute_bounds(comparison_count: int) -> intervals.Bounds:
        """Return the range of slopes through the simultaneous exact bounds on the rates."""
        rate_bounds = np.array(samples.compute_bounds(comparison_count * len(samples)))
        with np.errstate(invalid="ignore", divide="ignore"):
            terms = samples.log_slope_weights * np.log(np.maximum(rate_bounds, 0))
        return np.nansum(terms.min(axis=0), keepdims=True), np.nansum(terms.max(axis=0), keepdims=True)

    return _run_equivalence_test(
        replace(slope, support=samples.support), description, tolerance, target, compute_bounds
    )
