"""The default plot of an analysis, drawn from its summary table."""

from collections.abc import Collection, Mapping, Sequence

import pandas as pd

from interpolab.plotting.figure_layout import FigureLayout
from interpolab.plotting.heatmap import Heatmap
from interpolab.plotting.line_plot import LinePlot
from interpolab.plotting.plot_config import PlotConfig
from interpolab.plotting.summary_table import SummaryTable


def draw_summary(
    layout: FigureLayout,
    summary: pd.DataFrame,
    config: PlotConfig,
    *,
    x: str,
    other_axes: Sequence[str],
    estimator_labels: Mapping[str, str],
    predictions: Sequence[str] = (),
    prediction_lines: pd.DataFrame | None = None,
    references: Mapping[str, pd.DataFrame] | None = None,
    original: pd.DataFrame | None = None,
    range_axes: Collection[str] = (),
    title: str,
    subtitle: str,
) -> None:
    """Draw `summary` in `layout` as the kind of plot that `config` names.

    Parameters
    ----------
    summary
        A row for each estimator, grid point and metric, as `stats.summary.summarize_trials` returns it.
    x, other_axes
        The column along x, and the axes that distinguish curves and panels.
    estimator_labels
        The escaped display text of each estimator.
    predictions, prediction_lines
        The estimators that are theoretical predictions, and their summary on a finer grid along `x`.
    references
        Curves to overlay in black, by legend label. Each has the columns `metric` and `mean`, and some of the axes.
    original
        The summary of the analysis that this one extends, to overlay in the colours of the matching curves.
    range_axes
        The axes whose values are shown to three significant digits.
    title, subtitle
        The headings.
    """
    table = SummaryTable(summary, config, estimator_labels, range_axes)
    if config.y is not None:
        Heatmap(table, x, config.y, other_axes).draw_panels(layout, title, subtitle)
    else:
        plot = LinePlot(table, x, other_axes, predictions, prediction_lines, references or {}, original)
        plot.draw_panels(layout, title, subtitle)
