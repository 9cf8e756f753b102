"""Prepares the tables and headings of an analysis that has no `draw_plot` hook, and passes them to `plotting`."""

import pandas as pd

from interpolab.analyses.analysis import Analysis, Tables
from interpolab.analyses.analysis_config import ORIGINAL_TABLE, THEORY_LINES_TABLE
from interpolab.analyses.summaries import (
    build_long_summary,
    convert_to_long_summary,
    list_axes,
    round_to_stored_precision,
)
from interpolab.experiments.methods.predicted import describe_prediction
from interpolab.experiments.parameter_grid import expand_grid
from interpolab.experiments.registry import get_short_name
from interpolab.experiments.samples import FitStatus
from interpolab.plotting.figure_layout import FigureLayout
from interpolab.plotting.style import escape_legend_label, escape_mathtext
from interpolab.plotting.summary_plot import draw_summary

_STATUS_FOOTNOTES = {
    FitStatus.NO_INTERPOLATOR: "had no interpolator and are left out",
    FitStatus.MISSED_MARGIN: "of gradient descent missed their margin and are left out",
    FitStatus.LEAST_SQUARES: "are least squares, as expected below the interpolation threshold",
    FitStatus.UNMIXED: "come from chains that had not mixed",
}


def list_status_footnotes(trials: pd.DataFrame) -> list[str]:
    """Return a sentence for each fit status in `trials` that a reader of the figure should know of."""
    counts = trials["outcome"].value_counts()
    fit_count = len(trials) - counts.get(FitStatus.PREDICTED.label, 0)
    return [
        f"{counts[status.label]:,} of {fit_count:,} fits {text}."
        for status, text in _STATUS_FOOTNOTES.items()
        if status.label in counts
    ]


def _format_default_subtitle(analysis: Analysis) -> str:
    """Return the fixed parameters of the data, and what the marks and bands show."""
    first, *others = analysis.experiments
    axes = list_axes(analysis.experiments)
    has_one_model = "model" not in axes and all(other.data.model == first.data.model for other in others)
    parts = [get_short_name(first.data.model)] if has_one_model else []
    parts += [
        f"{name} = {value}"
        for name, value in first.data.parameters.items()
        if name not in (*axes, "url", "sha256") and all(other.data.parameters.get(name) == value for other in others)
    ]
    plot = analysis.config.plot
    spread = "standard deviation" if "sd" in (plot.band, plot.bars) else "standard error"
    statistics = "mean" if plot.kind == "heatmap" else f"mean and {spread}"
    statistics = f"{statistics} of {analysis.trial_count:,} trials" if analysis.trial_count > 1 else "one trial"
    return f"{escape_mathtext(', '.join(parts))}; {statistics}" if parts else statistics


def _format_subtitle(analysis: Analysis, trials: pd.DataFrame) -> str:
    """Return `plot.subtitle` with the sizes of a dataset's splits filled in, or else the default subtitle."""
    subtitle = analysis.subtitle or _format_default_subtitle(analysis)
    for column in ("train_rows", "test_rows"):
        if column in trials:
            subtitle = subtitle.replace(f"{{{column}}}", f"{trials[column].max():,.0f}")
    if "repeated_rows" in trials and trials["repeated_rows"].max() > 0:
        subtitle += f"; {trials['repeated_rows'].max():,.0f} repeated rows counted once"
    return subtitle


def _list_other_axes(analysis: Analysis, summary: pd.DataFrame) -> list[str]:
    """Return the axes that the curves do not run along. For a derived x, they run along the first that varies it."""
    axes = [axis for axis in list_axes(analysis.experiments) if axis in summary and summary[axis].count()]
    x = analysis.x_axis
    if x in ("estimator", *axes):
        return [axis for axis in axes if axis != x]
    for candidate in axes:
        other_axes = [axis for axis in axes if axis != candidate]
        varies_x = summary.groupby(["estimator", *other_axes], dropna=False)[x].nunique().max() > 1
        if varies_x and candidate not in (analysis.config.plot.colour, analysis.config.plot.y):
            return other_axes
    return axes


def _get_estimator_labels(analysis: Analysis) -> dict[str, str]:
    """Return the legend text of each estimator. That of an unlabelled prediction says what it predicts."""
    labels = {}
    for experiment in analysis.experiments:
        for entry in experiment.estimators:
            text = entry.label or escape_mathtext(entry.name)
            if entry.method == "predicted" and not entry.label:
                grid_points = expand_grid(experiment, analysis.working_directory)
                text += f": {escape_mathtext(describe_prediction(grid_points, entry.name))}"
            labels[entry.name] = escape_legend_label(text)
    return labels


def _get_plotted_summary(analysis: Analysis, tables: Tables) -> pd.DataFrame:
    """Return the summary in the long format, with the plotted metrics only."""
    summary = tables["summary"]
    if analysis.config.summary or "aggregate_trials" in analysis.hooks:
        summary = build_long_summary(analysis.experiments, tables["trials"], include_sd=True)
        if "aggregate_trials" not in analysis.hooks:
            metric = analysis.plotted_metrics[0]
            summary = convert_to_long_summary(tables["summary"], summary, metric, analysis.config.summary)
    return pd.concat(summary[summary["metric"] == metric] for metric in analysis.plotted_metrics)


def _read_references(analysis: Analysis, summary: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the curves of `plot.reference` in the long format, by their legend text."""
    reference = analysis.read_reference()
    if reference is None or analysis.reference_file is None:
        return {}
    metrics = [metric for metric in analysis.plotted_metrics if metric in reference]
    point_columns = ["estimator", analysis.x_axis, *list_axes(analysis.experiments)]
    keys = [column for column in reference if column in point_columns and column in summary]
    is_published = analysis.reference_file.stem == analysis.config.plot.reference
    label = "published" if is_published else escape_mathtext(analysis.reference_file.stem)
    return {label: round_to_stored_precision(reference.melt(keys, metrics, "metric", "mean"))}


def draw_default_plot(analysis: Analysis, tables: Tables, layout: FigureLayout) -> None:
    """Draw the summary in `tables` on `layout`, as the key `plot` of `analysis` describes."""
    summary = round_to_stored_precision(_get_plotted_summary(analysis, tables))
    further_summaries = {
        table: round_to_stored_precision(build_long_summary(analysis.inputs[table].experiments, tables[table]))
        for table in (THEORY_LINES_TABLE, ORIGINAL_TABLE)
        if table in tables
    }
    prediction_lines = further_summaries.get(THEORY_LINES_TABLE)
    estimators = [entry for experiment in analysis.experiments for entry in experiment.estimators]
    draw_summary(
        layout,
        summary,
        analysis.config.plot,
        x=analysis.x_axis,
        other_axes=_list_other_axes(analysis, summary),
        estimator_labels=_get_estimator_labels(analysis),
        predictions=[entry.name for entry in estimators if entry.method == "predicted"],
        prediction_lines=None if prediction_lines is None else prediction_lines.reindex(columns=summary.columns),
        references=_read_references(analysis, summary),
        original=further_summaries.get(ORIGINAL_TABLE),
        range_axes=[axis for experiment in analysis.experiments for axis in experiment.range_axes],
        title=analysis.title,
        subtitle=_format_subtitle(analysis, tables["trials"]),
    )
