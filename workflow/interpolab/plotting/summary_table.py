"""A summary table as the default plots read it: its panels, its axis values, and the text that names them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from interpolab.plotting import style
from interpolab.plotting.figure_layout import FigureLayout
from interpolab.plotting.plot_config import PlotConfig

_MAX_PANELS = 24
_RANGE_DIGITS = 3  # Significant digits for the values of a {from, to, count} axis.
_SYMBOLS = {name: f"${name}$" for name in "ndp"} | {
    name: rf"$\{name}$" for name in ("sigma", "alpha", "kappa", "gamma", "delta", "rho")
}

Point = dict[str, object]  # Values by column name.


def list_values(column: pd.Series) -> list[object]:
    """Return the distinct values of `column`: sorted if they are numbers, else in order of appearance."""
    values = column.dropna().unique().tolist()
    return sorted(values) if column.dtype.kind in "if" else values


def is_continuous(column: pd.Series) -> bool:
    """Return whether the values of `column` are finite numbers, and so can be coordinates."""
    return column.dtype.kind in "if" and bool(np.isfinite(column.dropna()).all())


def mask_infinite(values: pd.Series) -> pd.Series:
    """Return `values` with NaN instead of infinity."""
    return values.where(np.isfinite(values))


def match_value(column: pd.Series, value: object) -> pd.Series:
    """Return a mask of the entries of `column` that equal `value`, to the 10 digits of a stored summary."""
    if isinstance(value, float) and column.dtype.kind == "f":
        return pd.Series(np.isclose(column, value, rtol=1e-9, atol=0), column.index)
    return column == value


def select_rows(table: pd.DataFrame, point: Mapping[str, object]) -> pd.DataFrame:
    """Return the rows of `table` at `point`. A row with no value on an axis matches all of its values."""
    for axis, value in point.items():
        if axis in table:
            table = table[match_value(table[axis], value) | table[axis].isna()]
    return table


@dataclass(frozen=True)
class SummaryTable:
    """A long-form summary with the settings that say how to name its columns and values."""

    frame: pd.DataFrame
    config: PlotConfig
    estimator_labels: Mapping[str, str]  # Escaped display text by estimator name.
    range_axes: Collection[str]

    def format_axis(self, axis: str) -> str:
        """Return the display name of `axis`."""
        return self.config.names.get(axis) or _SYMBOLS.get(axis, style.escape_mathtext(axis))

    def format_metric(self, metric: str) -> str:
        """Return the display name of `metric`."""
        return self.config.names.get(metric) or style.escape_mathtext(metric.replace("_", " "))

    def _get_custom_label(self, axis: str, value: object) -> str | None:
        if axis == "estimator":
            return style.escape_legend_label(self.config.names.get(str(value)) or self.estimator_labels[str(value)])
        label = self.config.labels.get(axis, {}).get(style.format_value(value))
        return label and style.escape_legend_label(label)

    def _round_range_value(self, axis: str, value: float) -> float:
        """Round `value` to three significant digits, or to as many more as keep the values of `axis` distinct."""
        values = list_values(self.frame[axis])
        digits = _RANGE_DIGITS
        while len({f"{each:.{digits}g}" for each in values}) < len(values):
            digits += 1
        return float(f"{value:.{digits}g}")

    def format_tick(self, axis: str, value: object) -> str:
        """Return the text for `value` where its `axis` is already named."""
        if label := self._get_custom_label(axis, value):
            return label
        is_range_value = axis in self.range_axes and is_continuous(self.frame[axis])
        if is_range_value and isinstance(value, float) and not value.is_integer():
            value = self._round_range_value(axis, value)
        return style.escape_mathtext(style.format_value(value))

    def format_point(self, point: Mapping[str, object]) -> str:
        """Return the text for `point` in a legend or a panel title, such as `n = 100, p = 2`."""
        return ", ".join(
            self._get_custom_label(axis, value) or f"{self.format_axis(axis)} = {self.format_tick(axis, value)}"
            for axis, value in point.items()
        )

    def _list_panel_points(self, panel_axes: Sequence[str]) -> list[Point]:
        """Return the combinations of `panel_axes` that have rows, each without the axes that none of its rows takes."""
        combinations = self.frame[list(panel_axes)].drop_duplicates()
        points: dict[tuple[tuple[str, object], ...], None] = {}
        for values in product(*(list_values(combinations[axis]) for axis in panel_axes)):
            point = dict(zip(panel_axes, values, strict=True))
            rows = select_rows(combinations, point)
            if len(rows):
                points[tuple((axis, value) for axis, value in point.items() if rows[axis].count())] = None
        return list(map(dict, points))

    def create_panels(
        self, layout: FigureLayout, panel_axes: Sequence[str], title: str, subtitle: str
    ) -> list[list[tuple[Axes, Point]]]:
        """Create a titled panel in `layout` for each metric and combination of `panel_axes`.

        Each inner list holds panels that share a value scale, each with its point, which includes `metric`.
        """
        selections = list(product(self.frame["metric"].unique(), self._list_panel_points(panel_axes)))
        if len(selections) > _MAX_PANELS:
            layout.footnotes.append(
                f"These are the first {_MAX_PANELS} of {len(selections):,} panels; the table has them all."
            )
            selections = selections[:_MAX_PANELS]
        panels = layout.create_panels(title, subtitle, len(selections), 2 if len(selections) in (2, 4) else 3, 0.8)
        groups: dict[object, list[tuple[Axes, Point]]] = {}
        for index, (axes, (metric, point)) in enumerate(zip(panels, selections, strict=True)):
            axes.set_title(self.format_point(point))
            groups.setdefault(metric if self.config.sharey else index, []).append((axes, {"metric": metric, **point}))
        return list(groups.values())

    def set_limits(self, axes: Axes) -> None:
        """Apply the config's `xlim` and `ylim` to `axes`."""
        if self.config.xlim:
            axes.set_xlim(*self.config.xlim)
        if self.config.ylim:
            axes.set_ylim(*self.config.ylim)
