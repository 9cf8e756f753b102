"""`plot.kind: lines`: one axis runs along x, another is the colour, and the others are panels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from interpolab.plotting import style
from interpolab.plotting.figure_layout import FigureLayout
from interpolab.plotting.line_styles import LineStyles
from interpolab.plotting.summary_table import (
    Point,
    SummaryTable,
    is_continuous,
    list_values,
    mask_infinite,
    match_value,
    select_rows,
)
from interpolab.plotting.ticks import find_linear_threshold

_MAX_MARKERS = 20  # On one curve.
_MIN_SD_BAR_STRIDE = 3  # Standard deviations overlap, so successive curves draw them at different points.
_CONSTANT_BAR_SPACING = 0.025  # A fraction of the panel's width.
_NOT_INTERPOLATED_KWARGS: style.PlotKwargs = {
    "label": "some fits do not interpolate",
    "color": style.GRAY,
    "marker": "o",
    "markersize": 7,
    "fillstyle": "none",
    "markeredgewidth": 0.6,
    "linestyle": "",
}
_ORIGINAL_KWARGS: style.PlotKwargs = {"linestyle": (0, (3, 2)), "linewidth": 0.8}

TickPositions = dict[object, int]  # The x coordinate of each value of a categorical axis. Empty if it is continuous.


@dataclass(frozen=True)
class LinePlot:
    """The curves of a summary table. `summary_plot.draw_summary` describes the fields."""

    table: SummaryTable
    x: str
    other_axes: Sequence[str]
    predictions: Sequence[str]
    prediction_lines: pd.DataFrame | None
    references: Mapping[str, pd.DataFrame]
    original: pd.DataFrame | None

    @cached_property
    def _color_axis(self) -> str:
        """The configured axis, or preferably one that only some estimators take, so that every panel shows them all."""
        axes = [axis for axis in self.other_axes if axis != "model"]
        partial_axes = [axis for axis in axes if self.table.frame[axis].isna().any()]
        return self.table.config.colour or next(iter(partial_axes or axes), "")

    @cached_property
    def _styles(self) -> LineStyles:
        summary = self.table.frame
        takes_axis = summary.notna().groupby(summary["estimator"], sort=False).any()
        axis = self._color_axis
        return LineStyles(
            estimators=takes_axis.index.tolist(),
            colored_estimators=takes_axis.index[takes_axis[axis]].tolist() if axis else [],
            predictions=list(self.predictions),
            constant_estimators=takes_axis.index[~takes_axis[self.x]].tolist(),
            color_values=list_values(summary[axis]) if axis else [],
        )

    def _iter_curves(self, rows: pd.DataFrame) -> Iterator[tuple[str, object, pd.DataFrame]]:
        """Yield the estimator, the value of the colour axis and the rows of each curve in `rows`."""
        for estimator, estimator_rows in rows.groupby("estimator", sort=False):
            if self._color_axis in rows:
                for value, curve in estimator_rows.groupby(self._color_axis, dropna=False):
                    yield str(estimator), value, curve
            else:
                yield str(estimator), None, estimator_rows

    def _sort_by_position(self, curve: pd.DataFrame, ticks: TickPositions) -> tuple[pd.Series, pd.DataFrame]:
        """Return the ascending x coordinates of `curve` under `ticks`, and its rows in that order."""
        curve = curve.reset_index(drop=True)
        positions = (curve[self.x].map(ticks) if ticks else curve[self.x]).sort_values()
        return positions, curve.loc[positions.index]

    def _draw_constant(self, axes: Axes, row: pd.Series, kwargs: style.PlotKwargs, index: int) -> None:
        """Draw the mean in `row` as a horizontal line, with its error bar at position `index` from the right."""
        config = self.table.config
        mean, spread = row["mean"], row[config.band or config.bars or "se"]
        if np.isfinite(mean):
            axes.axhline(mean, **kwargs)
        if np.isfinite(mean + spread) and spread > 0:
            position = 1 - (index + 0.5) * _CONSTANT_BAR_SPACING % 1
            bar_kwargs: style.PlotKwargs = {"color": kwargs["color"], "linewidth": 0.8, "marker": "_"}
            axes.plot(
                [position] * 2, [mean - spread, mean + spread], transform=axes.get_yaxis_transform(), **bar_kwargs
            )

    def _draw_prediction_line(self, axes: Axes, curve: pd.DataFrame, kwargs: style.PlotKwargs) -> None:
        assert self.prediction_lines is not None
        point = curve.iloc[0][["estimator", "metric", *self.other_axes]].dropna().to_dict()
        line = select_rows(self.prediction_lines, point).sort_values(self.x)
        # `add_artist` leaves the limits unchanged, so a prediction that diverges between points does not set them.
        axes.add_artist(Line2D(line[self.x], mask_infinite(line["mean"]), **kwargs))

    def _draw_curve(
        self, axes: Axes, curve: pd.DataFrame, ticks: TickPositions, kwargs: style.PlotKwargs, index: int, count: int
    ) -> None:
        """Draw `curve`, which is number `index` of `count` on `axes`, with its error bars or band."""
        config = self.table.config
        if len(curve) == 1 or curve[self.x].dtype.kind not in "if":  # Text values have no order for a line to follow.
            kwargs = kwargs | {"linestyle": "", "marker": kwargs["marker"] or "_"}
        elif self.prediction_lines is not None and not ticks and curve["estimator"].iloc[0] in self.predictions:
            self._draw_prediction_line(axes, curve, kwargs)
            kwargs = kwargs | {"linestyle": ""}
        positions, curve = self._sort_by_position(curve, ticks)
        means = mask_infinite(curve["mean"])
        is_connected = bool(kwargs["linestyle"])
        stride = ceil(len(curve) / _MAX_MARKERS) if is_connected else 1
        bars = config.bars or (None if config.band and is_connected else config.band or "se")
        bar_kwargs: style.PlotKwargs = {"errorevery": stride}
        if bars == "sd" and is_connected:
            bar_stride = max(stride, count, _MIN_SD_BAR_STRIDE)
            bar_kwargs = {"errorevery": (index % len(curve), bar_stride), "capsize": 1.5}
        errors = curve[bars] if bars else None
        axes.errorbar(positions, means, errors, elinewidth=0.8, markevery=stride, **bar_kwargs, **kwargs)
        if config.band and is_connected:
            spread = curve[config.band]
            style.plot_error_band(axes, positions, means - spread, means + spread, kwargs["color"])
        if "not_interpolated" in curve and (is_marked := (curve["not_interpolated"] > 0) & means.notna()).any():
            axes.plot(positions[is_marked], means[is_marked], **_NOT_INTERPOLATED_KWARGS)

    def _draw_overlay(self, axes: Axes, rows: pd.DataFrame, ticks: TickPositions, kwargs: style.PlotKwargs) -> None:
        """Draw the means in `rows` as plain lines. Rows that repeat an x value belong to different lines."""
        if self.x not in rows or rows[self.x].isna().all():
            for mean in mask_infinite(rows["mean"]).dropna():
                axes.axhline(mean, **kwargs)
            return
        for _, line in rows.groupby(rows.groupby(self.x).cumcount().to_numpy()):
            positions, line = self._sort_by_position(line, ticks)
            is_connected = len(line) > 1 and line[self.x].dtype.kind in "if"
            marker_kwargs: style.PlotKwargs = {} if is_connected else {"linestyle": "", "marker": "_", "markersize": 10}
            axes.plot(positions, mask_infinite(line["mean"]), **kwargs | marker_kwargs)

    def _draw_overlays(self, axes: Axes, point: Point, ticks: TickPositions) -> None:
        """Draw the reference curves and the original analysis at `point`."""
        for label, frame in self.references.items():
            rows = select_rows(frame, point)
            for _, _, curve in self._iter_curves(rows if "estimator" in rows else rows.assign(estimator="")):
                self._draw_overlay(axes, curve, ticks, style.REFERENCE_KWARGS | {"label": label})
        if self.original is not None:
            for estimator, value, curve in self._iter_curves(select_rows(self.original, point)):
                is_plotted = estimator in self._styles.estimators
                color_values = pd.Series(self._styles.color_values)
                value = next(iter(color_values[match_value(color_values, value)]), None)
                color = self._styles.get_plot_kwargs(estimator, value)["color"] if is_plotted else style.GRAY
                self._draw_overlay(axes, curve, ticks, _ORIGINAL_KWARGS | {"color": color})

    def _set_x_scale(self, axes: Axes, values: pd.Series, ticks: TickPositions) -> None:
        if ticks:
            axes.set_xticks(range(len(ticks)), [self.table.format_tick(self.x, value) for value in ticks])
            axes.set_xlim(-0.5, len(ticks) - 0.5)
        elif "x" in self.table.config.log:
            threshold = find_linear_threshold(values)
            if threshold is None:
                axes.set_xscale("log")
            else:
                axes.set_xscale("symlog", linthresh=threshold)
        elif (values.dropna() % 1 == 0).all():
            axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))

    def _draw_panel(self, axes: Axes, point: Point) -> None:
        config = self.table.config
        rows = select_rows(self.table.frame, point)
        x_values = rows[self.x]
        ticks = {} if is_continuous(x_values) else {value: index for index, value in enumerate(list_values(x_values))}
        self._set_x_scale(axes, x_values, ticks)
        curves = list(self._iter_curves(rows))
        constant_count = 0
        for index, (estimator, value, curve) in enumerate(curves):
            kwargs = self._styles.get_plot_kwargs(estimator, value)
            if curve[self.x].isna().all():
                self._draw_constant(axes, curve.iloc[0], kwargs | {"marker": ""}, constant_count)
                constant_count += 1
            else:
                self._draw_curve(axes, curve, ticks, kwargs, index, len(curves))
        self._draw_overlays(axes, point, ticks)
        axes.set_xlabel(config.xlabel or self.table.format_axis(self.x))
        axes.set_ylabel(config.ylabel or self.table.format_metric(str(point["metric"])))

    def _set_y_scale(self, layout: FigureLayout, panels: list[tuple[Axes, Point]]) -> None:
        """Give `panels` one y axis. A log scale becomes symlog, with a footnote, if a mean is not positive."""
        first_axes = panels[0][0]
        for axes, _ in panels[1:]:
            axes.sharey(first_axes)
        if "y" in self.table.config.log:
            means = pd.concat([select_rows(self.table.frame, point)["mean"] for _, point in panels])
            threshold = find_linear_threshold(means)
            if threshold is None:
                first_axes.set_yscale("log")
            else:
                first_axes.set_yscale("symlog", linthresh=threshold)
                metric = self.table.format_metric(str(panels[0][1]["metric"]))
                footnote = f"The scale of {metric} is linear below {threshold:g}, to show means that are not positive."
                if footnote not in layout.footnotes:
                    layout.footnotes.append(footnote)
        if self.table.config.percent:
            style.format_y_as_percent(first_axes)

    def _add_legend_entries(self, axes: Axes) -> None:
        for value, kwargs in self._styles.list_legend_colors():
            style.add_legend_entry(axes, self.table.format_point({self._color_axis: value}), **kwargs)
        if len(self._styles.estimators) > 1:
            for estimator in self._styles.estimators:
                label = self.table.format_tick("estimator", estimator)
                style.add_legend_entry(axes, label, **self._styles.get_plot_kwargs(estimator))
        if self.original is not None:
            style.add_legend_entry(axes, "original", **_ORIGINAL_KWARGS)

    def draw_panels(self, layout: FigureLayout, title: str, subtitle: str) -> None:
        """Draw every panel in `layout`, under the headings `title` and `subtitle`."""
        panel_axes = [axis for axis in self.other_axes if axis != self._color_axis]
        groups = self.table.create_panels(layout, panel_axes, title, subtitle)
        self._add_legend_entries(groups[0][0][0])
        if "x" in self.table.config.log and not is_continuous(self.table.frame[self.x]):
            name = self.table.format_axis(self.x)
            layout.footnotes.append(f"The values of {name} are evenly spaced, because not all are finite numbers.")
        for panels in groups:
            self._set_y_scale(layout, panels)
            for axes, point in panels:
                self._draw_panel(axes, point)
            for axes, _ in panels:
                self.table.set_limits(axes)
