"""A bootstrap test of whether a published curve could have come from the same protocol as a set of trials."""

import numpy as np
import pandas as pd

from interpolab.common.arrays import Array
from interpolab.stats.intervals import compute_mean
from interpolab.stats.paired_samples import CONFIDENCE_LEVEL, PairedSamples
from interpolab.stats.verdicts import MEAN, ClaimResult, make_not_run_result, select_verdict

_POINT_TOLERANCE = 1e-3  # Relative. Published axis values are rounded.
_RESAMPLE_COUNT = 4000
_SIGNIFICANCE_LEVEL = (1 - CONFIDENCE_LEVEL) / 2  # For each of the two tests, of offset and of shape.


def _find_resolution(curve: Array) -> float:
    """Return the unit of the last decimal place to which the values of `curve` are given."""
    return 10.0 ** -max(len(np.format_float_positional(float(value)).partition(".")[2]) for value in curve)


def _resample_means(deviations: Array, trial_count: int, rng: np.random.Generator) -> Array:
    """Return (resample, point) means of `trial_count` rows drawn with replacement from `deviations`."""
    probabilities = np.full(len(deviations), 1 / len(deviations))
    return rng.multinomial(trial_count, probabilities, _RESAMPLE_COUNT) @ deviations / trial_count


def _simulate_null_differences(samples: PairedSamples, published_trial_count: int, resolution: float) -> Array:
    """Return (resample, point) draws of the published curve minus the mean of `samples`, under a common protocol.

    The curve is a mean of `published_trial_count` trials, and has a reading error of the size `resolution`.
    """
    rng = np.random.default_rng(0)
    deviations = np.nan_to_num(samples.values - samples.mean)
    published_deviations = rng.permuted(_resample_means(deviations, published_trial_count, rng), axis=0)
    differences = published_deviations - _resample_means(deviations, len(deviations), rng)
    if samples.has_dataset_error:
        deltas = compute_mean(samples.jackknife_values - samples.values)
        fold_count = len(deltas)
        scale = np.sqrt(samples.finite_population_factor * (fold_count - 1) / fold_count)
        differences += rng.normal(0, scale, (_RESAMPLE_COUNT, fold_count)) @ deltas
    return differences + resolution * rng.standard_normal(differences.shape)


def _compute_p_values(difference: Array, null_differences: Array) -> tuple[float, float]:
    """Return the fractions of `null_differences` that are at least as large as `difference` in offset and in shape."""
    scores = np.vstack([difference, null_differences]) / null_differences.std(axis=0)
    offsets = np.abs(scores.mean(axis=1))
    shapes = scores.std(axis=1)
    return float(np.mean(offsets >= offsets[0])), float(np.mean(shapes >= shapes[0]))


def compare_with_published(samples: PairedSamples, published: pd.Series, published_trial_count: int) -> ClaimResult:
    """Test that the curve `published`, indexed by the points of `samples`, is consistent with `samples`.

    Each published point is taken to be the mean of its own `published_trial_count` trials.
    """
    if len(samples) != len(published) or not np.allclose(samples.points, published.index, _POINT_TOLERANCE, 0):
        return make_not_run_result(f"the sweep's {len(samples)} points differ from the reference's {len(published)}")
    curve = published.to_numpy()
    null_differences = _simulate_null_differences(samples, published_trial_count, _find_resolution(curve))

    def is_rejected(candidate: Array) -> bool:
        return min(_compute_p_values(candidate - samples.mean, null_differences)) < _SIGNIFICANCE_LEVEL

    offset_p_value, shape_p_value = _compute_p_values(curve - samples.mean, null_differences)
    evidence = (
        f"mean of ours minus published; {offset_p_value:.1%} of resampled curves are further in offset, "
        f"{shape_p_value:.1%} in shape"
    )
    # A test that is not rejected is evidence only if it has the power to reject wrong curves.
    has_power = is_rejected(np.full(len(samples), curve.mean())) and is_rejected(curve[::-1])
    if not has_power:
        evidence += "; a flat or reversed curve would pass too"
    trial_count = samples.min_trial_count
    if trial_count < published_trial_count:
        evidence += f"; a match needs {published_trial_count} trials"
    return ClaimResult(
        verdict=select_verdict(has_power and trial_count >= published_trial_count, is_rejected(curve), trial_count),
        effect=float(np.mean(samples.mean - curve)),
        uncertainty=float(np.quantile(np.abs(null_differences.mean(axis=1)), CONFIDENCE_LEVEL)),
        evidence=evidence,
        method=f"rank among {_RESAMPLE_COUNT} curves of {published_trial_count} trials, resampled from ours",
        trials=trial_count,
        statistic=MEAN,
    )
