"""The rules that apply to the result of every test: the fallback to the median, and the explanatory notes."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import ParamSpec

import numpy as np

from interpolab.common.schema import MAX_TRIALS
from interpolab.stats.paired_samples import PairedSamples
from interpolab.stats.verdicts import (
    EXACT,
    FAILS,
    HOLDS,
    INCONCLUSIVE,
    MIN_TRIALS,
    NOT_RUN,
    ClaimResult,
    make_not_run_result,
)

_FORECAST_COUNTS = [digits * 10**power for power in range(5) for digits in (10, 15, 20, 30, 50, 70)] + [MAX_TRIALS]
_MAX_POINTS_IN_NOTE = 3

Arguments = ParamSpec("Arguments")
Transform = Callable[[PairedSamples], PairedSamples]
TestRunner = Callable[[Transform], ClaimResult]  # Runs a test after transforming each of its samples.


def _describe_missing_fits(samples: PairedSamples) -> str:
    """Name the points of `samples` that have no value, and count the missing values at the other points."""
    remarks = []
    empty_indices = np.flatnonzero(samples.counts == 0)
    if len(empty_indices):
        names = " and ".join(map(samples.format_point, empty_indices[:_MAX_POINTS_IN_NOTE]))
        remaining_count = len(empty_indices) - _MAX_POINTS_IN_NOTE
        remarks.append(f"no fit at {names}" + (f" and {remaining_count} more" if remaining_count > 0 else ""))
    missing_counts = np.where(samples.counts > 0, len(samples.values) - samples.counts, 0)
    if missing_counts.any():
        worst = int(missing_counts.argmax())
        remaining_count = missing_counts.sum() - missing_counts[worst]
        remarks.append(
            f"excludes the trials with no fit: {missing_counts[worst]} of {len(samples.values)} "
            f"at {samples.format_point(worst)}" + (f", and {remaining_count} elsewhere" if remaining_count else "")
        )
    return "; ".join(remarks)


def _estimate_required_trials(samples: PairedSamples, run_test: TestRunner) -> str:
    """Describe how many trials would decide an inconclusive test if the estimates of `samples` stayed the same."""
    trial_count = len(samples.values)
    if samples.undecidable_reason:
        return samples.undecidable_reason
    if samples.statistic != EXACT and trial_count < MIN_TRIALS:
        return f"needs at least {MIN_TRIALS} {samples.unit}"

    def is_decided(count: int, population_factor: float = samples.finite_population_factor) -> bool:
        result = run_test(
            lambda paired: replace(
                paired, sample_size_factor=count / trial_count, finite_population_factor=population_factor
            )
        )
        return result.verdict != INCONCLUSIVE

    counts = [count for count in _FORECAST_COUNTS if count > trial_count]
    index = bisect_left(counts, True, key=is_decided)
    if index < len(counts):
        return f"about {counts[index]:,} {samples.unit} would decide it"
    needs_more_rows = samples.has_dataset_error and is_decided(MAX_TRIALS, 0)
    suffix = ": the dataset has too few rows" if needs_more_rows else ""
    return f"no number of {samples.unit} would decide it{suffix}"


def _run_with_rules(samples: PairedSamples, run_test: TestRunner) -> ClaimResult:
    """Return the result of `run_test`, checked against the means and annotated from `samples`."""
    if not samples.counts.any():
        return make_not_run_result("no trial has a fit")
    result = run_test(lambda paired: paired).append_note(_describe_missing_fits(samples))
    if result.verdict == NOT_RUN:
        return result
    if result.verdict == INCONCLUSIVE:
        return result.append_note(_estimate_required_trials(samples, run_test))
    if samples.fallback_reason and run_test(PairedSamples.to_exact_means).verdict != result.verdict:
        median_answer = {HOLDS: "supports", FAILS: "contradicts"}[result.verdict]
        return replace(result, verdict=INCONCLUSIVE).append_note(
            f"the median and the plotted means disagree: only the median {median_answer} the claim; "
            f"the mean is not tested because {samples.fallback_reason}; set `statistic` to choose one"
        )
    return result


def apply_verdict_rules(
    mean_only: bool = False,
) -> Callable[[Callable[Arguments, ClaimResult]], Callable[Arguments, ClaimResult]]:
    """Return a decorator for a test whose `PairedSamples` arguments have the same trials, points and statistic.

    The decorated test reports a verdict from a fallback median only if the means give the same verdict, or never if
    `mean_only` is true. Its note lists the missing fits and forecasts the trials that an inconclusive claim needs.
    """

    def decorator(test: Callable[Arguments, ClaimResult]) -> Callable[Arguments, ClaimResult]:
        @wraps(test)
        def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> ClaimResult:
            def prepare_samples(samples: PairedSamples) -> PairedSamples:
                return samples.require_mean() if mean_only else samples

            def run_test(transform: Transform) -> ClaimResult:
                def transform_argument(value: object) -> object:
                    return transform(prepare_samples(value)) if isinstance(value, PairedSamples) else value

                new_kwargs = {name: transform_argument(value) for name, value in kwargs.items()}
                return test(*map(transform_argument, args), **new_kwargs)  # type: ignore[arg-type]

            samples, *others = (value for value in (*args, *kwargs.values()) if isinstance(value, PairedSamples))
            for other in others:  # A pair is missing if either of its values is.
                samples = samples.subtract_samples(other)
            return _run_with_rules(prepare_samples(samples), run_test)

        return wrapper

    return decorator
