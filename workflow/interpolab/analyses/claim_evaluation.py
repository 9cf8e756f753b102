"""The claims of an analysis's config: validation before any fit, and evaluation on the trials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from interpolab.common.csv_io import to_column_value
from interpolab.common.errors import InputError, prefix_errors
from interpolab.common.schema import require_known
from interpolab.experiments.engine import tabulate_grid_points
from interpolab.experiments.experiment_config import ExperimentConfig
from interpolab.experiments.methods.predicted import validate_prediction_pair
from interpolab.experiments.metrics import METRICS
from interpolab.experiments.parameter_grid import GridPoint
from interpolab.stats import claims as tests
from interpolab.stats.claim_config import Claim
from interpolab.stats.paired_samples import CONFIDENCE_LEVEL, PairedSamples, format_assignments
from interpolab.stats.published_curves import compare_with_published
from interpolab.stats.selection import CROSS_FITTING_DESIGN_EFFECT
from interpolab.stats.shared_rows import find_shared_rows
from interpolab.stats.verdicts import EXACT, MEAN, MEDIAN, NOT_RUN, ClaimResult, ClaimResults, make_not_run_result

_UNSET = to_column_value(None)  # The value of an axis that only other grids of the sweep set.
_BOUNDED_METRICS = {"overlap", "support"}
_BOUNDED_CLASSIFICATION_METRICS = {"error", "risk", "train_error", "estimation_error", "bias", "variance"}
_MEAN_ONLY_METRICS = {"bias", "variance"}  # These are expectations over trials by definition.
_TEST_SET_METRICS = {"error", "risk", "bias", "variance"}  # The other built-in metrics use no test rows.
_SIDE = "is reference"  # A temporary column. The space keeps it distinct from any axis.
_STATEMENTS = {
    "best_is_interior": "is best at an interior {claim.target}",
    "best_is_first": "is best at the least {claim.target}",
    "best_is_last": "is best at the greatest {claim.target}",
    "increases_with": "increases with {claim.target}",
    "decreases_with": "decreases with {claim.target}",
    "last_exceeds_first": "is higher at the greatest {claim.target} than at the least",
    "slope": "has the slope {claim.equals:g} in {claim.target}, within {claim.within:g}",
    "matches_reference": "matches the reference curve along {claim.target}",
}


def _match_value(column: pd.Series, value: object) -> pd.Series:
    """Return a mask of the entries of `column` that equal the config's `value`.

    Floats match up to rounding, since computed grids are inexact. A stored table holds an axis of mixed types as text,
    and may hold `true` as a boolean.
    """
    expected = to_column_value(value)
    if isinstance(expected, float) and column.dtype.kind == "f":
        return pd.Series(np.isclose(column, expected, rtol=1e-12, atol=0), column.index)
    text = column.astype(str)
    return (column == expected) | ((text.str.lower() if isinstance(value, bool) else text) == str(expected))


def _filter_rows(table: pd.DataFrame, where: Mapping[str, object]) -> pd.DataFrame:
    """Return the rows of `table` that match `where`. An axis that an estimator ignores matches every value."""
    for axis, value in where.items():
        table = table[_match_value(table[axis], value) | table[axis].isna()]
    return table


def _find_source_axes(table: pd.DataFrame, column: str, axes: list[str]) -> list[str]:
    """Return those `axes` along which `column` of `table` varies: itself, or the inputs of a derived parameter."""
    if column in axes:
        return [column]

    def is_source(axis: str) -> bool:
        fixed_columns = ["estimator", *(other for other in axes if other != axis)]
        return bool((table.groupby(fixed_columns, dropna=False)[column].nunique() > 1).any())

    return list(filter(is_source, axes))


def _validate_axis(claim: Claim, points: pd.DataFrame, axes: list[str]) -> None:
    axis = claim.target
    prefix = f"`{claim.claim_type}: {axis}`"
    values = points[axis].dropna()
    values = values[values != _UNSET]
    if axis in claim.where:
        raise InputError(f"{prefix} needs {axis} to vary; remove it from `where`")
    if values.empty:
        raise InputError(
            f"{prefix} needs an estimator that takes {axis}, without `best_over`; change `estimator` or the axis"
        )
    if text_values := [value for value in values if isinstance(value, str)]:
        raise InputError(f"{prefix} needs an axis of numbers, but {axis} has the value {text_values[0]!r}")
    if claim.slope and (invalid_values := [value for value in values if not 0 < value < np.inf]):
        raise InputError(
            f"{prefix} takes logarithms, so every {axis} must be positive and finite; got {invalid_values[0]}"
        )
    source_axes = _find_source_axes(points, axis, axes)
    if len(source_axes) > 1:
        raise InputError(f"{axis} changes with {' and '.join(source_axes)}; name one, or fix the others in `where`")
    if claim.pooled_over in source_axes:
        raise InputError(f"`pooled_over: {claim.pooled_over}` is the axis of {prefix}; pool over another axis")


def _validate_comparison(claim: Claim, experiment: ExperimentConfig, grid_points: Sequence[GridPoint]) -> None:
    """Check the estimators that `claim` compares. `grid_points` are those that its `where` selects."""
    entries = {entry.name: entry for entry in experiment.estimators}
    labels = list(entries)
    require_known("estimators", claim.target, labels)
    if claim.estimator == claim.target or len(labels) < 2:
        raise InputError(f"`{claim.claim_type}: {claim.target}` needs a second, different estimator to compare")
    selected_labels = {point.label for point in grid_points}
    where = ", ".join(f"{axis}: {value}" for axis, value in claim.where.items())
    if claim.target not in selected_labels or len(selected_labels) < 2:
        excluded = claim.estimator or "any other estimator" if claim.target in selected_labels else claim.target
        raise InputError(f"`where: {{{where}}}` selects no point of {excluded}; use values that both estimators have")
    for label in (label for label in labels if label in selected_labels - {claim.target}):
        validate_prediction_pair(grid_points, label, claim.target)
        first, second = entries[label], entries[claim.target]
        if (first.method == "predicted") != (second.method == "predicted") and first.best_over != second.best_over:
            raise InputError(
                f"{first.name} has best_over={first.best_over} but {second.name} has best_over={second.best_over}, "
                "so the prediction is for another estimator; give both the same `best_over`"
            )


def _validate_claim(claim: Claim, experiment: ExperimentConfig, grid_points: Sequence[GridPoint]) -> None:
    points = tabulate_grid_points(grid_points)
    for entry in experiment.estimators:
        if entry.best_over:  # Its results no longer depend on that axis.
            points[entry.best_over] = points[entry.best_over].mask(points["estimator"] == entry.name)
    labels = [entry.name for entry in experiment.estimators]
    parameters = list(dict.fromkeys([*experiment.axes, *points.columns.drop("estimator")]))
    require_known("metrics", claim.metric, experiment.metric_names)
    require_known("estimators", claim.estimator, labels)
    for axis, value in claim.where.items():
        require_known("axes", axis, parameters)
        if points[axis].isna().all():
            raise InputError(f"where: {axis} is selected by `best_over`, and cannot be fixed; remove it from `where`")
        if not _match_value(points[axis], value).any():
            valid_values = ", ".join(map(str, points[axis].dropna().unique()[:20]))
            raise InputError(f"where: the sweep has no {axis}={value}; its values include {valid_values}")
    points = _filter_rows(points, claim.where)
    if claim.estimator is not None:
        points = points[points["estimator"].isin([claim.estimator, claim.beats, claim.agrees_with])]
    if points.empty:
        raise InputError(f"no point of {claim.estimator or 'the sweep'} has all the values of `where`: {claim.where}")
    if claim.pooled_over is not None:
        require_known("axes", claim.pooled_over, experiment.axes)
        if claim.pooled_over in claim.where or points[claim.pooled_over].isna().any():
            raise InputError(
                f"`pooled_over: {claim.pooled_over}` needs an axis that all of the claim's estimators take "
                "and that is not in `where`"
            )
    if claim.population_size and experiment.data.model != "images":
        raise InputError(f"`population_size` needs `model: images`; got {experiment.data.model}")
    if claim.compares_estimators:
        _validate_comparison(claim, experiment, [grid_points[index] for index in points.index])
    else:
        require_known("axes", claim.target, parameters)
        _validate_axis(claim, points, experiment.axes)


def validate_claims(claims: Sequence[Claim], experiment: ExperimentConfig, grid_points: Sequence[GridPoint]) -> None:
    """Raise `InputError` if any of `claims` could not be evaluated on the `grid_points` of `experiment`."""
    for index, claim in enumerate(claims):
        if not claim.skip:
            with prefix_errors(f"claims[{index}]"):
                _validate_claim(claim, experiment, grid_points)


@dataclass(frozen=True)
class _ClaimEvaluator:
    """Turns one claim into paired samples, and runs the matching test of `stats.claims`."""

    claim: Claim
    metric: str
    higher_is_better: bool
    axes: list[str]  # The experiment's axes, without `pooled_over`.
    best_columns: list[str]  # The columns that `best_over` adds.
    stage_count: int
    reference_curves: pd.DataFrame | None

    @property
    def _tolerance_kwargs(self) -> dict[str, float]:
        return {} if self.claim.tie is None else {"relative_tolerance": self.claim.tie}

    def _is_bounded(self, trials: pd.DataFrame) -> bool:
        is_classification = "classes" in trials and trials["classes"].min() > 0
        return self.metric in _BOUNDED_METRICS or (is_classification and self.metric in _BOUNDED_CLASSIFICATION_METRICS)

    def _compute_population_factor(self, trials: pd.DataFrame) -> float:
        if self.claim.population_size is None:
            return 1.0
        row_count = int(trials["pool_rows"].max())
        if row_count > self.claim.population_size:
            raise InputError(f"population_size={self.claim.population_size} is below the dataset's {row_count} rows")
        return 1 - row_count / self.claim.population_size

    def _ignores_dataset_error(self, trials: pd.DataFrame, samples: PairedSamples) -> bool:
        """Return whether `trials` share rows whose sampling error `samples` have no jackknife for."""
        return not self.claim.pooled_over and not len(samples.jackknife_values) and bool(find_shared_rows(trials).any())

    def _diagnose_dependence(self, trials: pd.DataFrame, samples: PairedSamples) -> str:
        """Return why the dependence between `trials` makes `samples` undecidable, or "" if it does not."""
        if not self._ignores_dataset_error(trials, samples):
            return ""
        if len(samples.values) > 1 and not np.nan_to_num(samples.subtract_values(samples.values, samples.mean)).any():
            return "no number of trials would decide it: the trials share their rows and all have the same result"
        is_builtin = self.metric in METRICS or self.metric.startswith("distance_to_")
        uses_test_rows = self.metric in _TEST_SET_METRICS or not is_builtin
        if uses_test_rows and self.claim.statistic is None:
            return (
                f"the trials share their rows, whose sampling error cannot be estimated for {self.metric}; "
                "set `statistic` for a verdict about these rows only"
            )
        return ""

    def _select_statistic(self, trials: pd.DataFrame, samples: PairedSamples) -> PairedSamples:
        """Return `samples` with the statistic that the claim sets, or else the one that the data permit."""
        is_predicted = trials["outcome"] == "predicted"
        if not self.claim.pooled_over and (is_predicted | trials["outcome"].isna()).all():
            return replace(samples, statistic=EXACT, fallback_reason="")
        if self.claim.statistic == MEDIAN:
            return replace(samples, statistic=MEDIAN, fallback_reason="")
        if self.claim.statistic == MEAN:
            return samples.select_mean()
        bounded = self._is_bounded(trials)
        if self.claim.compares_estimators and is_predicted.any():
            if self.claim.pooled_over:  # The predictions then vary, as the fitted values do.
                return samples.select_robust_mean(bounded)
            is_fitted = samples.points.get_level_values(_SIDE) != trials.loc[is_predicted, _SIDE].iloc[0]
            return samples.select_robust_mean(bounded, is_fitted)
        if self.claim.agrees_with or self.claim.slope or self.claim.matches_reference:
            return samples.select_robust_mean(bounded)
        samples = samples.select_statistic(bounded)
        is_mean_only = self.metric in _MEAN_ONLY_METRICS and not self.claim.pooled_over
        return samples.require_mean() if is_mean_only else samples

    def _build_samples(self, trials: pd.DataFrame, along: list[str]) -> PairedSamples:
        unit = self.claim.pooled_over or "trial"
        samples = PairedSamples.from_trials(trials, along, self.metric, unit, self._compute_population_factor(trials))
        is_cross_fitted = any(trials[column].notna().any() for column in self.best_columns)
        samples = replace(
            samples,
            design_effect=CROSS_FITTING_DESIGN_EFFECT if is_cross_fitted and unit == "trial" else 1.0,
            error_rate=(1 - CONFIDENCE_LEVEL) / self.stage_count,
            undecidable_reason=samples.undecidable_reason or self._diagnose_dependence(trials, samples),
        )
        return self._select_statistic(trials, samples)

    def _add_scope_note(self, result: ClaimResult, trials: pd.DataFrame, samples: PairedSamples) -> ClaimResult:
        if result.verdict == NOT_RUN or samples.undecidable_reason or not self._ignores_dataset_error(trials, samples):
            return result
        return result.append_note("about this dataset's rows, not new ones")

    def _format_claim_name(self, statement: str, label: str, free_values: Mapping[str, object]) -> str:
        """Return the text of the column `check`. `label` is the estimator, or "" if the claim covers only one."""
        claim = self.claim
        if claim.name:
            values = {axis: value for axis, value in free_values.items() if axis not in claim.where}
            return ", ".join(filter(None, [claim.name, label, *format_assignments([*values], [*values.values()])]))
        options = [] if claim.tie is None else [f"tie {claim.tie:g}"]
        if claim.pooled_over:
            options.append(f"pooled over {claim.pooled_over}")
        if claim.statistic:
            options.append(f"by the {claim.statistic}")
        return ", ".join([statement, *format_assignments([*free_values], [*free_values.values()]), *options])

    def _compare_with_reference_curve(self, samples: PairedSamples, point: Mapping[str, object]) -> ClaimResult:
        """Compare `samples` with the rows of the reference curves at `point`, the values of the other axes."""
        assert self.claim.reference_trials is not None
        axis, curves = self.claim.target, self.reference_curves
        if curves is None or axis not in curves or self.metric not in curves:
            raise InputError(f"`matches_reference` needs a `plot.reference` with the columns {axis} and {self.metric}")
        where = {name: value for name, value in point.items() if name in curves and not pd.isna(np.asarray(value))}
        curve = _filter_rows(curves, where).set_index(axis)[self.metric].sort_index()
        if curve.empty:
            return make_not_run_result("the reference has no curve at this point")
        if samples.undecidable_reason:
            return make_not_run_result(samples.undecidable_reason)
        return compare_with_published(samples, curve, self.claim.reference_trials)

    def _test_along_axis(self, samples: PairedSamples, point: Mapping[str, object]) -> ClaimResult:
        claim = self.claim
        losses = samples.negate_values() if self.higher_is_better else samples
        match claim.claim_type:
            case "best_is_interior":
                return tests.evaluate_interior_minimum(losses, **self._tolerance_kwargs)
            case "best_is_first" | "best_is_last":
                return tests.evaluate_minimum_at(losses, 0 if claim.best_is_first else -1, **self._tolerance_kwargs)
            case "increases_with" | "decreases_with":
                return tests.evaluate_monotonicity(samples, 1 if claim.increases_with else -1, **self._tolerance_kwargs)
            case "last_exceeds_first":
                return tests.evaluate_endpoint_change(samples, +1)
            case "matches_reference":
                return self._compare_with_reference_curve(samples, point)
        assert claim.within is not None
        assert claim.equals is not None
        return tests.evaluate_log_log_slope(samples, self.metric, claim.within, claim.equals)

    def _evaluate_along_axis(self, label: str, name_suffix: str, trials: pd.DataFrame) -> ClaimResults:
        """Yield a result for the estimator `label` at each value of the other axes in its `trials`."""
        axis = self.claim.target
        statement = f"the {self.metric} of {label} " + _STATEMENTS[self.claim.claim_type].format(claim=self.claim)
        source_axes = _find_source_axes(trials, axis, self.axes)
        group_columns = ["estimator", *(other for other in self.axes if other not in source_axes)]
        for values, group in trials.groupby(group_columns, sort=False, dropna=False):
            coordinates = pd.to_numeric(group[axis], errors="coerce")
            if coordinates.isna().all():
                continue
            point = dict(zip(group_columns, values, strict=True))
            samples = self._build_samples(group.assign(**{axis: coordinates})[coordinates.notna()], [axis])
            result = self._test_along_axis(samples, point)
            if coordinates.isna().any():
                result = result.append_note(f"excludes the point that does not set {axis}")
            del point["estimator"]
            yield self._format_claim_name(statement, name_suffix, point), self._add_scope_note(result, group, samples)

    def _align_estimators(self, trials: pd.DataFrame, reference_trials: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        """Return both tables on the same points, distinguished by the column `_SIDE`, and the columns of the points.

        The points are those of `trials`, crossed with the axes that only `reference_trials` takes.
        """
        axes, reference_axes = (
            [axis for axis in self.axes if side[axis].notna().any()] for side in (trials, reference_trials)
        )
        keys = ["trial", *filter(None, [self.claim.pooled_over])]
        aligned = trials
        if extra_axes := [axis for axis in reference_axes if axis not in axes]:
            aligned = trials.drop(columns=extra_axes).merge(reference_trials[[*keys, *reference_axes]], how="left")
        result_columns = reference_trials.columns.difference(["estimator", *keys, *self.axes], sort=False)
        aligned_reference = aligned[["estimator", *keys, *self.axes]].merge(
            reference_trials[[*keys, *reference_axes, *result_columns]], how="left", on=[*keys, *reference_axes]
        )
        both = pd.concat([aligned, aligned_reference], ignore_index=True)
        both[_SIDE] = np.repeat([0, 1], [len(aligned), len(aligned_reference)])
        point_columns = list(dict.fromkeys([*axes, *reference_axes])) or ["estimator"]
        return both, point_columns

    def _evaluate_comparison(
        self, label: str, name_suffix: str, trials: pd.DataFrame, reference_trials: pd.DataFrame
    ) -> tuple[str, ClaimResult]:
        """Return the result of comparing the `trials` of the estimator `label` with `reference_trials`."""
        claim = self.claim
        aligned, point_columns = self._align_estimators(trials, reference_trials)
        both = self._build_samples(aligned, [_SIDE, *point_columns])  # One statistic is selected for both sides.
        both = replace(both, points=both.points.droplevel(_SIDE))
        point_count = len(both) // 2
        samples, reference = both.select_points(slice(point_count)), both.select_points(slice(point_count, None))
        statement = f"{label} {claim.claim_type.replace('_', ' ')} {claim.target} in {self.metric}"
        if claim.within is not None:
            statement += f", within {100 * claim.within:g}%"
            description = f"{self.metric} over that of {claim.target}, minus 1"
            result = tests.evaluate_agreement(samples, reference, description, claim.within)
        else:
            lower, higher = (reference, samples) if self.higher_is_better else (samples, reference)
            result = tests.evaluate_superiority(lower, higher, f"gain in {self.metric}", **self._tolerance_kwargs)
        where = {axis: str(value) for axis, value in claim.where.items()}
        return self._format_claim_name(statement, name_suffix, where), self._add_scope_note(result, aligned, both)

    def evaluate_trials(self, trials: pd.DataFrame) -> ClaimResults:
        """Yield the named results of the claim for each estimator in `trials` that it covers."""
        claim = self.claim
        groups = _filter_rows(trials, claim.where).groupby("estimator", sort=False)
        trials_by_label = {str(label): group for label, group in groups}
        labels = [label for label in trials_by_label if claim.estimator in (None, label)]
        if claim.compares_estimators:
            labels = [label for label in labels if label != claim.target]
        for label in labels:
            name_suffix = label if len(labels) > 1 else ""
            if claim.compares_estimators:
                yield self._evaluate_comparison(
                    label, name_suffix, trials_by_label[label], trials_by_label[claim.target]
                )
            else:
                yield from self._evaluate_along_axis(label, name_suffix, trials_by_label[label])


def evaluate_config_claims(
    claims: Sequence[Claim],
    experiment: ExperimentConfig,
    trials: pd.DataFrame,
    stage_count: int = 1,
    reference: pd.DataFrame | None = None,
) -> ClaimResults:
    """Yield the named results of `claims` on the `trials` of `experiment`.

    The error rate is divided by `stage_count`, the number of interim analyses at which the claims may be evaluated.
    `trials` must have passed through `select_best_over` for each estimator that has `best_over`.
    `reference` holds the curves for `matches_reference`, with a column for each axis and metric.
    """
    best_columns = [f"best_{entry.best_over}" for entry in experiment.estimators if entry.best_over]
    for claim in claims:
        if claim.skip:
            yield claim.name or f"{claim.claim_type}: {claim.target}", make_not_run_result(claim.skip)
            continue
        metric = claim.metric or experiment.metric_names[0]
        axes = [axis for axis in experiment.axes if axis != claim.pooled_over]
        higher_is_better = metric in experiment.higher_is_better_metrics
        evaluator = _ClaimEvaluator(claim, metric, higher_is_better, axes, best_columns, stage_count, reference)
        yield from evaluator.evaluate_trials(trials)
