"""`plot.kind: heatmap`: the mean of a metric as a colour over two axes. Estimators and other axes are panels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import LogNorm, Normalize, SymLogNorm

from interpolab.common.arrays import Array
from interpolab.plotting import style
from interpolab.plotting.figure_layout import FigureLayout
from interpolab.plotting.summary_table import (
    Point,
    SummaryTable,
    is_continuous,
    list_values,
    mask_infinite,
    select_rows,
)
from interpolab.plotting.ticks import find_linear_threshold

_MISSING_COLOR = "#dddddd"
_CHARACTER_WIDTH = 0.65  # In multiples of the font size.
_PANEL_FILL = 0.6  # The fraction of its grid cell that a panel keeps after labels and the colour bar.


@dataclass(frozen=True)
class _CellAxis:
    """The cells of a heatmap along one of its two directions."""

    values: list[object]
    centers: Array
    is_log: bool

    @property
    def _scaled_centers(self) -> Array:
        return np.log(self.centers) if self.is_log else self.centers

    @property
    def edges(self) -> Array:
        """The cell boundaries, midway between the centers on the axis's scale."""
        centers = self._scaled_centers
        half_steps = np.diff(centers) / 2 if len(centers) > 1 else np.array([0.5])
        edges = np.array([centers[0] - half_steps[0], *(centers[:-1] + half_steps), centers[-1] + half_steps[-1]])
        return np.exp(edges) if self.is_log else edges

    def select_tick_indices(self, min_spacing: float) -> list[int]:
        """Return the indices of cells whose centers are at least the fraction `min_spacing` of their range apart."""
        centers = self._scaled_centers
        min_distance = min_spacing * (centers[-1] - centers[0])
        indices = [0]
        for index in range(1, len(centers)):
            if centers[index] - centers[indices[-1]] >= min_distance:
                indices.append(index)
        return indices


@dataclass(frozen=True)
class Heatmap:
    """The heatmaps of a summary table over the axes `x` and `y`, with a panel for each value of `other_axes`."""

    table: SummaryTable
    x: str
    y: str
    other_axes: Sequence[str]

    def _build_cell_axis(self, layout: FigureLayout, axis: str, direction: str) -> _CellAxis:
        """Position the values of `axis` at their coordinates, or evenly if the scale of `direction` cannot show all."""
        column = self.table.frame[axis]
        values = list_values(column)
        is_log = direction in self.table.config.log
        if is_continuous(column) and not (is_log and find_linear_threshold(column)):
            return _CellAxis(values, np.array(values, float), is_log)
        if is_log:
            name = self.table.format_axis(axis)
            layout.footnotes.append(f"The values of {name} are evenly spaced, because not all are positive and finite.")
        return _CellAxis(values, np.arange(len(values), dtype=float), False)

    def _tabulate_means(self, point: Point, columns: _CellAxis, rows: _CellAxis) -> Array:
        """Return the (y, x) grid of means at `point`. An estimator that lacks an axis is constant along it."""
        cells = select_rows(self.table.frame, point)[[self.x, self.y, "mean"]]
        for axis, cell_axis in ((self.x, columns), (self.y, rows)):
            if cells[axis].isna().all():
                cells = cells.drop(columns=axis).merge(pd.DataFrame({axis: cell_axis.values}), how="cross")
        cells = cells.dropna(subset=[self.x, self.y])
        means = np.full((len(rows.values), len(columns.values)), np.nan)
        row_indices = pd.Index(rows.values).get_indexer(cells[self.y])
        means[row_indices, pd.Index(columns.values).get_indexer(cells[self.x])] = mask_infinite(cells["mean"])
        return means

    def _build_norm(self, means: Array) -> Normalize:
        """Return the colour scale that spans `means`."""
        finite = means[np.isfinite(means)]
        lower, upper = (finite.min(), finite.max()) if finite.size else (0, 1)
        if "colour" not in self.table.config.log:
            return Normalize(lower, upper)
        threshold = find_linear_threshold(finite)
        return LogNorm(lower, upper) if threshold is None else SymLogNorm(threshold, vmin=lower, vmax=upper)

    def _set_ticks(self, layout: FigureLayout, axes: Axes, columns: _CellAxis, rows: _CellAxis) -> None:
        """Label as many cells of `axes` as fit without overlapping."""
        row_count, column_count = axes.get_subplotspec().get_geometry()[:2]  # type: ignore[union-attr]
        width, height = _PANEL_FILL * 72 * layout.figure.get_size_inches() / [column_count, row_count]
        for axis, name, cell_axis in ((axes.xaxis, self.x, columns), (axes.yaxis, self.y, rows)):
            labels = [self.table.format_tick(name, value) for value in cell_axis.values]
            label_size = _CHARACTER_WIDTH * (max(map(len, labels)) + 2) / width if name == self.x else 1.4 / height
            indices = cell_axis.select_tick_indices(label_size * layout.small_font_size)
            if not is_continuous(self.table.frame[name]):  # An unlabelled category could not be inferred.
                indices = list(range(len(labels)))
            axis.set_ticks(cell_axis.centers[indices], [labels[index] for index in indices])
            axis.set_ticks([], minor=True)

    def _draw_panel(self, axes: Axes, means: Array, columns: _CellAxis, rows: _CellAxis, norm: Normalize) -> QuadMesh:
        config = self.table.config
        axes.set(xscale="log" if columns.is_log else "linear", yscale="log" if rows.is_log else "linear")
        colormap = colormaps["viridis"].with_extremes(bad=_MISSING_COLOR)
        # Rasterizing avoids seams between the cells in PDF viewers.
        mesh = axes.pcolormesh(columns.edges, rows.edges, means, cmap=colormap, norm=norm, rasterized=True)
        if np.isnan(means).any():
            style.add_legend_entry(
                axes, "no finite value", color=_MISSING_COLOR, marker="s", markersize=8, linestyle=""
            )
        axes.set_xlabel(config.xlabel or self.table.format_axis(self.x))
        axes.set_ylabel(config.ylabel or self.table.format_axis(self.y))
        return mesh

    def draw_panels(self, layout: FigureLayout, title: str, subtitle: str) -> None:
        """Draw every panel in `layout`, under the headings `title` and `subtitle`."""
        panel_axes = [axis for axis in self.other_axes if axis != self.y]
        if self.table.frame["estimator"].nunique() > 1:
            panel_axes.insert(0, "estimator")
        columns, rows = self._build_cell_axis(layout, self.x, "x"), self._build_cell_axis(layout, self.y, "y")
        for panels in self.table.create_panels(layout, panel_axes, title, subtitle):
            grids = [self._tabulate_means(point, columns, rows) for _, point in panels]
            norm = self._build_norm(np.array(grids))
            label = self.table.format_metric(str(panels[0][1]["metric"]))
            for (axes, _), means in zip(panels, grids, strict=True):
                mesh = self._draw_panel(axes, means, columns, rows, norm)
                self._set_ticks(layout, axes, columns, rows)
                self.table.set_limits(axes)
                if axes is panels[-1][0] or axes.get_subplotspec().is_last_col():  # type: ignore[union-attr]
                    colorbar = layout.figure.colorbar(mesh, ax=axes, label=label)
                    if self.table.config.percent:
                        style.format_y_as_percent(colorbar.ax)
