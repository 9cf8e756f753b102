"""The built-in aggregation of trials: the long summary, and the wide one that the key `summary` describes."""

from collections.abc import Mapping, Sequence

import pandas as pd

from interpolab.analyses.analysis_config import SummaryColumn
from interpolab.experiments.experiment_config import DATA, ExperimentConfig
from interpolab.experiments.expressions import find_variables
from interpolab.experiments.samples import NOT_INTERPOLATED, RESERVED_COLUMNS
from interpolab.stats.selection import select_best_over
from interpolab.stats.summary import summarize_trials


def list_axes(experiments: Sequence[ExperimentConfig]) -> list[str]:
    """Return the axes of `experiments`, each once, in the order of their first appearance."""
    return list(dict.fromkeys(axis for experiment in experiments for axis in experiment.axes))


def list_metrics(experiments: Sequence[ExperimentConfig]) -> list[str]:
    """Return the metric columns of `experiments`, each once, in the order of their first appearance."""
    return list(dict.fromkeys(metric for experiment in experiments for metric in experiment.metric_names))


def list_tuned_axes(experiments: Sequence[ExperimentConfig]) -> list[str]:
    """Return the axes that an estimator of `experiments` names in `best_over`."""
    return [entry.best_over for experiment in experiments for entry in experiment.estimators if entry.best_over]


def list_group_columns(experiments: Sequence[ExperimentConfig], trials: pd.DataFrame) -> list[str]:
    """Return the columns of `trials` that identify a grid point: `estimator`, the axes and the derived parameters.

    The grid is not expanded, because that would import the experiments' plug-ins into every job that aggregates.
    """
    tuned_axes = list_tuned_axes(experiments)
    names = {"estimator", *list_axes(experiments), *(f"best_{axis}" for axis in tuned_axes)}
    # Stored trials also record every setting, after `outcome`. Text such as "rbf" would pass for an expression.
    excluded_columns = {*RESERVED_COLUMNS, *list_metrics(experiments), *trials.loc[:, "outcome":]}
    for experiment in experiments:
        for owner, entry in [(DATA, experiment.data), *((entry.name, entry) for entry in experiment.estimators)]:
            for name, value in entry.parameters.items():
                if isinstance(value, str) and find_variables(value) is not None:
                    names |= {name, f"{owner}.{name}"} - excluded_columns
    return [column for column in trials if column in names and (column not in tuned_axes or trials[column].count())]


def apply_best_over(experiments: Sequence[ExperimentConfig], trials: pd.DataFrame) -> pd.DataFrame:
    """Return `trials` with each estimator that has `best_over` reduced to its best value for the first metric."""
    for experiment in experiments:
        for entry in experiment.estimators:
            if entry.best_over:
                metric = experiment.metric_names[0]
                other_columns = ["estimator", *list_axes(experiments), *(f"best_{axis}" for axis in experiment.axes)]
                derived_columns = [
                    name for name in list_group_columns([experiment], trials) if name not in other_columns
                ]
                is_gain = metric in experiment.higher_is_better_metrics
                trials = select_best_over(
                    trials, entry.name, entry.best_over, experiment.axes, metric, is_gain, derived_columns
                )
    return trials


def add_failure_counts(summary: pd.DataFrame, trials: pd.DataFrame, group_columns: list[str]) -> pd.DataFrame:
    """Add to `summary` the column `not_interpolated`, which counts such rows of `trials`, if there are any."""
    failures = trials[trials["outcome"].isin(NOT_INTERPOLATED)]
    if failures.empty:
        return summary
    counts = failures.groupby(group_columns, dropna=False).size().reset_index(name="not_interpolated")
    return summary.merge(counts, how="left").fillna({"not_interpolated": 0}).astype({"not_interpolated": int})


def build_long_summary(
    experiments: Sequence[ExperimentConfig], trials: pd.DataFrame, include_sd: bool = False
) -> pd.DataFrame:
    """Return one row per grid point and metric of `trials`, with `mean`, `se`, `trials` and optionally `sd`."""
    group_columns = list_group_columns(experiments, trials)
    summary = summarize_trials(trials, group_columns, list_metrics(experiments), include_sd=include_sd)
    return add_failure_counts(summary, trials, group_columns)


def build_wide_summary(
    trials: pd.DataFrame, group_columns: list[str], metric: str, columns: Mapping[str, SummaryColumn]
) -> pd.DataFrame:
    """Return one row per grid point of `trials`, sorted by `group_columns`, with the `columns` of `metric`.

    An estimator that one of `columns` names has no rows: its statistic is repeated along the axes that it lacks.
    The column `estimator` is omitted if only one estimator has rows.
    """
    named_estimators = {column.estimator for column in columns.values()}
    rows = trials[~trials["estimator"].isin(named_estimators)]
    keys = [key for key in group_columns if key != "estimator" or rows[key].nunique() > 1] or ["estimator"]
    summary = rows.groupby(keys, dropna=False).size().index.to_frame(index=False)
    for name, column in columns.items():
        source = trials[trials["estimator"] == column.estimator] if column.estimator else rows
        source_keys = [key for key in keys if not column.estimator or (key != "estimator" and source[key].count())]
        include_dataset_error = column.statistic == "se" and column.dataset_error
        statistics = summarize_trials(source, source_keys or ["estimator"], [metric], True, include_dataset_error)
        values = statistics[source_keys].assign(**{name: statistics[column.statistic]})
        summary = summary.merge(values, how="left" if source_keys else "cross")
    return add_failure_counts(summary, rows, keys)


def round_to_stored_precision(summary: pd.DataFrame) -> pd.DataFrame:
    """Return `summary` with its floats rounded to the ten significant digits of a summary file.

    Grid points from a summary file and from trials compare equal only if both are rounded.
    """
    summary = summary.copy()
    for column in summary.select_dtypes("float"):
        summary[column] = summary[column].map(lambda value: float(f"{value:.10g}"))
    return summary


def convert_to_long_summary(
    wide: pd.DataFrame, long: pd.DataFrame, metric: str, columns: Mapping[str, SummaryColumn]
) -> pd.DataFrame:
    """Return the long summary `long` with each statistic of `metric` that `wide` has taken from `wide`.

    The plot then shows the numbers of the summary file, which `check` may replace by those of the baseline.
    """
    wide = round_to_stored_precision(wide)
    long = round_to_stored_precision(long).reset_index(drop=True)
    keys = [key for key in wide if key in long and key not in (*columns, "not_interpolated")]
    named_estimators = {column.estimator for column in columns.values()}
    for name, column in columns.items():
        has_estimator = long["estimator"] == column.estimator
        is_selected = has_estimator if column.estimator else ~long["estimator"].isin(named_estimators)
        rows = long.loc[is_selected & (long["metric"] == metric), keys]
        row_keys = [key for key in keys if not column.estimator or (key != "estimator" and rows[key].count())]
        values = wide.drop_duplicates(row_keys)[[*row_keys, name]] if row_keys else wide[[name]].head(1)
        matched = rows[row_keys].merge(values, how="left" if row_keys else "cross")
        long.loc[rows.index, column.statistic] = matched[name].to_numpy()
    return long
