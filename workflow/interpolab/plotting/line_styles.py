"""The colour, line style and marker of each curve in a line plot."""

from dataclasses import dataclass

import numpy as np

from interpolab.plotting import style

_MAX_LEGEND_COLORS = 10
_DASHED_STYLES = style.LINE_STYLES[1:]


@dataclass(frozen=True)
class LineStyles:
    """Colour encodes the colour axis, or else the estimator. Line styles and markers encode the estimator."""

    estimators: list[str]
    colored_estimators: list[str]  # Those that take the colour axis.
    predictions: list[str]
    constant_estimators: list[str]  # Those that lack the x axis, and are drawn as horizontal lines.
    color_values: list[object]  # The values of the colour axis.

    def _get_color(self, estimator: str, value: object) -> str:
        value_count = len(self.color_values)
        if estimator in self.colored_estimators:
            is_known = value in self.color_values
            return style.get_color(self.color_values.index(value), value_count) if is_known else style.GRAY
        uncolored = [name for name in self.estimators if name not in self.colored_estimators]
        if value_count and value_count + len(uncolored) > len(style.COLORS):
            return "black"
        return style.get_color(value_count + uncolored.index(estimator), value_count + len(uncolored))

    def _get_line_style(self, estimator: str) -> str:
        """Return a solid line for the first fitted curve, and for every fitted curve if colour identifies it."""
        if estimator in self.constant_estimators:  # Dotted first, to differ from dashed reference curves.
            return _DASHED_STYLES[::-1][self.constant_estimators.index(estimator) % len(_DASHED_STYLES)]
        fitted = [name for name in self.estimators if name not in (*self.predictions, *self.constant_estimators)]
        if estimator in fitted and not self.color_values:
            return "-"
        solid_candidates = sorted(fitted, key=lambda name: name not in self.colored_estimators)
        if solid_candidates[:1] == [estimator]:
            return "-"
        dashed = solid_candidates[1:] if self.color_values else []
        dashed += self.predictions
        return _DASHED_STYLES[dashed.index(estimator) % len(_DASHED_STYLES)]

    def get_plot_kwargs(self, estimator: str, value: object = None) -> style.PlotKwargs:
        """Return the style of the curve of `estimator` at `value` of the colour axis, or of its legend entry."""
        kwargs = {"color": self._get_color(estimator, value), "linestyle": self._get_line_style(estimator)}
        if estimator in (*self.predictions, *self.constant_estimators):
            linestyle = "-" if len(self.estimators) == 1 else kwargs["linestyle"]
            return kwargs | {"linestyle": linestyle, "linewidth": 1, "marker": ""}
        marker_index = self.estimators.index(estimator)
        if len(self.estimators) == 1 and value in self.color_values:  # Markers then repeat the colours, for print.
            marker_index = self.color_values.index(value)
        return kwargs | {"marker": style.MARKERS[marker_index % len(style.MARKERS)]}

    def list_legend_colors(self) -> list[tuple[object, style.PlotKwargs]]:
        """Return up to ten evenly spaced values of the colour axis, each with the style of its legend entry."""
        count = len(self.color_values)
        indices = np.unique(np.linspace(0, count - 1, min(count, _MAX_LEGEND_COLORS)).round().astype(int))
        values = [self.color_values[index] for index in indices]
        if len(self.estimators) == 1:
            return [(value, self.get_plot_kwargs(self.estimators[0], value)) for value in values]
        return [(self.color_values[index], {"color": style.get_color(index, count)}) for index in indices]
