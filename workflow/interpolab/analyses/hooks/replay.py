"""The hooks of `replay`, which compares our solvers on the authors' draws with Figure 3 of Donhauser et al."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from interpolab.analyses.analysis import PUBLISHED_DIRECTORY, Analysis, Tables
from interpolab.plotting import style
from interpolab.stats.verdicts import (
    ClaimResults,
    make_exact_result,
    make_not_run_result,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from interpolab.plotting.figure_layout import FigureLayout

_PUBLISHED_NAMES = {"3a": "regression", "3b": "classification", "3c": "leukemia"}
_PREDICTION_COUNT = 100 * 8  # Figure 3c has 100 splits of 8 test rows.
_PUBLISHED_DECIMALS = 4
_TOLERANCE = 0.001
_KINK_QUERY = "figure == '3a' and curve == 'noiseless_risk' and p == 1.404"  # The published curve jumps at this point.
_MAX_MARKERS = 20  # On one curve.


def _compute_regression_curves(trials: pd.DataFrame) -> pd.DataFrame:
    """Return the curves of Figure 3a. The runs' components off the signal are taken as mutually orthogonal."""
    noiseless, noisy = (runs.groupby("p") for _, runs in trials.groupby("sigma"))
    variance = noisy["signal"].var(ddof=0) + noisy["off_signal"].mean() * (1 - 1 / trials["trial"].nunique())
    risk = noisy["risk"].mean()
    curves = {"noiseless_risk": noiseless["risk"].mean(), "noisy_risk": risk, "bias": risk - variance}
    return pd.DataFrame(curves | {"variance": variance}).reset_index()


def _melt_curves(table: pd.DataFrame, value_column: str) -> pd.DataFrame:
    """Convert `table` from the layout of a published file to the columns `curve`, `p` and `value_column`."""
    table = table.round({"p": _PUBLISHED_DECIMALS})
    if "noise" not in table:
        return table.melt("p", var_name="curve", value_name=value_column)[["curve", "p", value_column]]
    curve_names = table["noise"].map("noise {:g}".format)
    return pd.DataFrame({"curve": curve_names, "p": table["p"], value_column: table["error"]})


def _format_curve_label(curve: str) -> str:
    if not curve.startswith("noise "):
        return curve.replace("_", " ")
    fraction = float(curve.removeprefix("noise "))
    return f"{fraction:.0%} flipped" if fraction else "no noise"


def aggregate_trials(analysis: Analysis, tables: Tables) -> pd.DataFrame:
    """Return each point of the curves from `tables` beside its published value."""
    by_estimator = tables["trials"].groupby("estimator")
    curves = {"3a": _compute_regression_curves(by_estimator.get_group("min_norm"))}
    for figure, trials in (("3b", by_estimator.get_group("max_margin")), ("3c", tables.get("leukemia"))):
        if trials is not None:
            curves[figure] = trials.groupby(["noise", "p"])["error"].mean(skipna=False).reset_index()
    comparisons = {}
    for figure, table in curves.items():
        published = pd.read_csv(PUBLISHED_DIRECTORY / f"{_PUBLISHED_NAMES[figure]}.csv")
        comparisons[figure] = _melt_curves(table, "ours").merge(_melt_curves(published, "published"))
    return pd.concat(comparisons, names=["figure"]).reset_index("figure").reset_index(drop=True)


def _draw_curves(axes: Axes, table: pd.DataFrame, font_size: float) -> None:
    for index, (name, curve) in enumerate(table.groupby("curve", sort=False)):
        axes.plot(curve["p"], curve["published"], color=style.get_color(index), alpha=0.35, linewidth=4)
        kwargs: style.PlotKwargs = {"linestyle": "", "markersize": 2.6, "markevery": max(len(curve) // _MAX_MARKERS, 1)}
        axes.plot(
            curve["p"], curve["ours"], label=_format_curve_label(name), **kwargs, **style.get_series_kwargs(index)
        )
    y_max = axes.get_ylim()[1]
    axes.set_ylim(-0.03 * y_max, 1.2 * y_max)  # Leaves room for the legend.
    axes.legend(loc="upper left", ncols=2, fontsize=font_size, handlelength=0.6, columnspacing=0.7, borderpad=0)


def _draw_residuals(axes: Axes, table: pd.DataFrame, font_size: float) -> None:
    table = table.assign(residual=(table["ours"] - table["published"]) * 1000)
    axes.axhspan(-1000 * _TOLERANCE, 1000 * _TOLERANCE, color="0.93", linewidth=0)
    for index, (_, curve) in enumerate(table.groupby("curve", sort=False)):
        axes.plot(curve["p"], curve["residual"], linestyle="", markersize=1.8, **style.get_series_kwargs(index))
    for kink in table.query(_KINK_QUERY).itertuples():
        axes.text(kink.p + 0.04, kink.residual, "a kink in theirs", fontsize=font_size, color=style.GRAY, va="center")
    axes.set(xlabel=style.P_LABEL, ylabel="thousandths", title="Ours $-$ published", ymargin=0.12)


def draw_plot(analysis: Analysis, tables: Tables, layout: FigureLayout) -> None:
    """Draw each replayed figure in `tables` on `layout`, above its residuals."""
    figures = tables["summary"].groupby("figure")
    count = len(figures)
    panels = layout.create_panels(analysis.title, analysis.subtitle, 2 * count, count, 0.29 * count)
    grid = panels[0].get_gridspec()
    if grid is not None and grid.nrows == 2:
        grid.set_height_ratios([3, 1])
    for curve_axes, residual_axes, (figure, table) in zip(panels[:count], panels[count:], figures, strict=True):
        _draw_curves(curve_axes, table, layout.small_font_size - 1)
        _draw_residuals(residual_axes, table, layout.small_font_size - 1)
        ylabel = "squared error" if figure == "3a" else "test error"
        curve_axes.set(title=_PUBLISHED_NAMES[figure].capitalize(), ylabel=ylabel)
        if figure != "3a":
            style.format_y_as_percent(curve_axes)


def evaluate_claims(analysis: Analysis, tables: Tables) -> ClaimResults:
    """Test that the summary in `tables` agrees with the published curves at every point."""
    summary = tables["summary"]
    summary = summary.assign(distance=(summary["ours"] - summary["published"]).abs().fillna(np.inf))
    method = "the same draws, so no sampling error"
    is_kink = summary.eval(_KINK_QUERY)
    for figure in ("3a", "3b"):
        points = summary[(summary["figure"] == figure) & ~is_kink]
        worst = points.loc[points["distance"].idxmax()]
        location = f"{_format_curve_label(worst['curve'])}, p={worst['p']:g}"
        evidence = f"the largest difference among {len(points)} points: {location}"
        for kink in summary[(summary["figure"] == figure) & is_kink].itertuples():
            evidence += f"; leaves out the published curve's kink at p={kink.p:g}, which is {kink.distance:.4f} away"
        result = make_exact_result(worst["distance"] <= _TOLERANCE, worst["distance"], evidence, method)
        yield f"is within {_TOLERANCE:g} of Figure {figure}", result
    counts = summary.loc[summary["figure"] == "3c", ["ours", "published"]] * _PREDICTION_COUNT
    result = make_not_run_result("needs the Leukemia data")
    if len(counts):
        mismatch_count = (~np.isclose(counts["ours"], counts["published"].round())).sum()
        evidence = f"how many of {len(counts)} counts differ"
        result = make_exact_result(mismatch_count == 0, mismatch_count, evidence, method)
    yield "has every error count of Figure 3c", result
