"""Collect the metrics of each fit into the table of trials."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError, InterpolabError, PluginError
from interpolab.common.result_names import FOLD_COLUMNS
from interpolab.experiments.distribution_checks import MAX_SHIFT_Z_SCORE, compute_shift_z_scores
from interpolab.experiments.evaluation import Evaluation
from interpolab.experiments.metrics import METRICS
from interpolab.experiments.parameter_grid import GridPoint
from interpolab.experiments.point_metrics import DistanceMetric, PointMetric
from interpolab.experiments.samples import FitStatus
from interpolab.experiments.scoring import compute_fold_errors

_SHIFT_COLUMN = "shift z-score"  # It is validated and then dropped.


class ResultTable:
    """The results of `trials` at `grid_points`, as one array of shape (trial, grid point) for each column."""

    def __init__(self, grid_points: Sequence[GridPoint], trials: range) -> None:
        self._points = grid_points
        self._trials = trials
        self._metric_names = list(dict.fromkeys(name for point in grid_points for name in point.metric_functions))
        self._columns: dict[str, Array] = defaultdict(partial(np.full, (len(trials), len(grid_points)), np.nan))

    def record_evaluation(
        self, trial: int, point_indices: list[int], method_indices: list[int], evaluation: Evaluation
    ) -> None:
        """Record `evaluation` for the points at `point_indices`, whose models are its rows at `method_indices`."""
        row = self._trials.index(trial)
        first_point = self._points[point_indices[0]]
        columns = _describe_fit(first_point, evaluation)
        is_scored = evaluation.fit.has_models and not evaluation.is_excluded
        if is_scored:
            columns |= _compute_builtin_metrics(first_point, evaluation)
        # Assigning to a slice is several times faster than to a list of indices, which are in increasing order.
        is_contiguous = point_indices[-1] - point_indices[0] == len(point_indices) - 1
        target = slice(point_indices[0], point_indices[-1] + 1) if is_contiguous else point_indices
        shares_fits = max(method_indices) + 1 < len(method_indices)
        for name, values in columns.items():
            self._columns[name][row, target] = (
                np.take(values, method_indices) if shares_fits and np.ndim(values) else values
            )
        if is_scored and first_point.point_metrics:
            for point_index, method_index in zip(point_indices, method_indices, strict=True):
                self._record_point_metrics(row, point_index, method_index, evaluation)

    def _record_point_metrics(self, row: int, point_index: int, method_index: int, evaluation: Evaluation) -> None:
        metrics = self._points[point_index].point_metrics
        model_indices = range(evaluation.model_count) if evaluation.fit.is_averaged else [method_index]
        for name, metric in metrics.items():
            if isinstance(metric, DistanceMetric) and (reference := metric.fit_reference(evaluation)[0]).is_excluded:
                # The distance does not exist, so the row is counted and excluded like the reference.
                self._columns["outcome"][row, point_index] = reference.status
                for column in self._columns.keys() & {*self._metric_names, *FOLD_COLUMNS}:
                    self._columns[column][row, point_index] = np.nan
                return
            self._columns[name][row, point_index] = metric.compute_values(evaluation, model_indices).mean()

    def to_frame(self) -> pd.DataFrame:
        """Validate the recorded rows and return them, indexed by the index of their grid point."""
        self._reject_nan_metrics()
        self._reject_distribution_shift()
        rows, point_indices = np.nonzero(~np.isnan(self._columns["outcome"]))
        parameters = tabulate_grid_points(self._points).iloc[point_indices]
        if conflicts := self._columns.keys() & set(parameters):
            name = min(conflicts)
            raise InputError(f"sweep axis {name!r} conflicts with the result column {name!r}; rename the parameter")
        diagnostics = sorted(self._columns.keys() - {"outcome", _SHIFT_COLUMN, *self._metric_names})
        names = (*self._metric_names, "outcome", *diagnostics)
        columns = {name: self._columns[name][rows, point_indices] for name in names}
        status_labels = np.array([status.label for status in FitStatus], dtype=object)
        columns["outcome"] = status_labels[columns["outcome"].astype(int)]
        table = pd.concat([parameters, pd.DataFrame(columns, parameters.index)], axis=1)
        table.insert(0, "trial", np.array(self._trials)[rows])
        return table

    def _reject_nan_metrics(self) -> None:
        """Raise an error if a metric of a successful fit is NaN, which a mean would silently skip."""
        has_model = self._columns["outcome"] < FitStatus.NO_INTERPOLATOR
        for name in self._columns.keys() & self._metric_names:
            is_requested = np.array([name in point.metric_functions for point in self._points])
            rows, point_indices = np.nonzero(np.isnan(self._columns[name]) & has_model & is_requested)
            if len(rows):
                error = InputError(f"the metric {name} is NaN; the fit may have diverged, or the data may contain NaN")
                raise locate_error(error, self._trials[rows[0]], self._points[point_indices[0]])

    def _reject_distribution_shift(self) -> None:
        """Raise an error if, over all trials, the two samples of a trial come from different distributions."""
        if _SHIFT_COLUMN not in self._columns:
            return
        z_scores = self._columns[_SHIFT_COLUMN]
        counts = np.count_nonzero(~np.isnan(z_scores), axis=0)
        combined = np.abs(np.nansum(z_scores, axis=0)) / np.sqrt(np.maximum(counts, 1))  # Stouffer's method.
        if combined.max() > MAX_SHIFT_Z_SCORE:
            point = self._points[int(combined.argmax())]
            raise InputError(
                f"{point.description}: bias and variance need independent samples from one distribution, but two calls "
                f"of {point.generator_name}.sample differ in distribution (rank-sum z = {combined.max():.0f}); "
                "draw the truth once, from a fixed seed, and new rows in each call"
            )


def _describe_fit(point: GridPoint, evaluation: Evaluation) -> dict[str, Array | float]:
    """Return the columns that need no metric: the status, the sample's metadata and the method's diagnostics."""
    sample = evaluation.sample
    columns: dict[str, Array | float] = {"outcome": evaluation.status}
    if point.method.needs_data:
        columns["classes"] = sample.classes
    if sample.test_rows is not None:
        columns["train_rows"] = len(sample.y)
        columns["test_rows"] = len(sample.test_rows)
    for name, values in (evaluation.fit.columns | sample.generator.get_metadata(sample, evaluation.context)).items():
        if name in point.metric_functions and name not in METRICS:
            raise InputError(f"the metric {name!r} conflicts with the result column {name!r}; rename its function")
        if name in point.metric_functions or name not in METRICS:
            columns[name] = values
    return columns


def _compute_builtin_metrics(point: GridPoint, evaluation: Evaluation) -> dict[str, Array | float]:
    """Return the built-in metrics of `point` that the method did not report itself, with one value for each model."""
    columns = {
        name: metric(evaluation)
        for name, metric in point.metric_functions.items()
        if name not in evaluation.fit.columns and not isinstance(metric, PointMetric)
    }
    test_rows = evaluation.sample.test_rows
    if test_rows is not None and ("risk" in columns or "error" in columns):
        fold_errors = compute_fold_errors(evaluation.test_losses, test_rows) / evaluation.error_scale
        columns |= zip(FOLD_COLUMNS, fold_errors.T, strict=True)
    if evaluation.replicate is not None and evaluation.replicate.sample.independent_test_set is not None:
        columns[_SHIFT_COLUMN] = compute_shift_z_scores(evaluation)
    return {name: values.mean() if evaluation.fit.is_averaged else values for name, values in columns.items()}


def tabulate_grid_points(grid_points: Sequence[GridPoint]) -> pd.DataFrame:
    """Return the label, axes and derived parameters of each of `grid_points`. Inapplicable axes are NaN."""
    return pd.DataFrame([{"estimator": point.label, **point.axes, **point.derived} for point in grid_points])


def locate_error(error: InterpolabError | PluginError, trial: int, point: GridPoint) -> Exception:
    """Return a copy of `error` whose message starts with `trial` and `point`."""
    located = type(error)(f"trial {trial}, {point.description}: {error}")
    located.__cause__ = error.__cause__ if isinstance(error, PluginError) else None
    located.__suppress_context__ = True
    return located
