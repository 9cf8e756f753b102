"""The hooks of the rate functions of Chen & El Alaoui, on which the overlaps of two algorithms are marked."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from interpolab.analyses.analysis import Analysis, Tables
from interpolab.analyses.hooks.abundance import ALGORITHM_KWARGS, UNSTABLE_LABEL
from interpolab.analyses.summaries import add_failure_counts
from interpolab.plotting import style
from interpolab.stats.paired_samples import PairedSamples
from interpolab.stats.verdicts import (
    MEAN,
    ClaimResult,
    ClaimResults,
    make_not_run_result,
    select_verdict,
)
from interpolab.theory.saddles import interpolate_rate

if TYPE_CHECKING:
    from interpolab.plotting.figure_layout import FigureLayout

_MEASURE_STYLES = {"uniform": ("interpolators", "black"), "posterior": ("posterior", style.get_color(1))}
_RARE_LOG10_FRACTION = -6  # Interpolators count as rare below this log10 of their fraction.


def _select_alpha(analysis: Analysis, table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `table` at this figure's alpha. The other rows belong to `abundance`."""
    return table[table["alpha"] == analysis.parameters["alpha"]]


def _get_theory(analysis: Analysis, tables: Tables, model: str) -> pd.Series:
    return _select_alpha(analysis, tables["theory"]).set_index("model").loc[model]


def _compute_log10_fraction(analysis: Analysis, tables: Tables, model: str, overlap: float) -> float:
    """Return log10 of the predicted fraction of interpolators of `model` with at least `overlap`, at the figure's d."""
    if not overlap > _get_theory(analysis, tables, model)["x"]:
        return 0.0
    curve = tables["rates"].query("model == @model and measure == 'uniform'")
    return float(analysis.parameters["d"] * interpolate_rate(curve, overlap) / np.log(10))


def aggregate_trials(analysis: Analysis, tables: Tables) -> pd.DataFrame:
    """Return the rate functions in `tables`, and the rate at the mean overlap of each algorithm."""
    curves = tables["rates"].rename(columns={"measure": "curve"})[["model", "curve", "x", "rate"]]
    trials = _select_alpha(analysis, tables["trials"]).rename(columns={"estimator": "curve"})
    points = trials.groupby(["model", "curve"])["overlap"].mean().reset_index(name="x")
    uniform = curves[curves["curve"] == "uniform"].groupby("model")
    points["rate"] = [interpolate_rate(uniform.get_group(point.model), point.x) for point in points.itertuples()]
    return add_failure_counts(pd.concat([curves, points]), trials, ["model", "curve"])


def draw_plot(analysis: Analysis, tables: Tables, layout: FigureLayout) -> None:
    """Draw the rate functions in `tables` on `layout`, with one panel per model."""
    panels = layout.create_panels(analysis.title, analysis.subtitle, 2, 2, aspect=0.85)
    for axes, (model, table) in zip(panels, tables["summary"].groupby("model"), strict=True):
        curves = dict(list(table.groupby("curve")))
        points = table[table["curve"].isin(ALGORITHM_KWARGS) & np.isfinite(table["rate"])]
        y_min = min(-0.05, 2.5 * points["rate"].min())
        for name, (label, color) in _MEASURE_STYLES.items():
            axes.plot(curves[name]["x"], curves[name]["rate"], color=color, label=label)
        # The annotations go on the side opposite the posterior's curve.
        peaks = {name: curves[name].loc[curves[name]["rate"].idxmax(), "x"] for name in _MEASURE_STYLES}
        direction = 1 if peaks["posterior"] < peaks["uniform"] else -1
        for name, kwargs in ALGORITHM_KWARGS.items():
            x, rate = curves[name].iloc[0][["x", "rate"]]
            if np.isnan(x):
                continue
            exponent = _compute_log10_fraction(analysis, tables, model, x)
            text = f"$10^{{{exponent:.0f}}}$" if -np.inf < exponent < -0.5 else f"about {10**exponent:.0f}"
            point = (x, max(rate, y_min))
            axes.plot(*point, linestyle="", markersize=6, **kwargs)
            offset = (7 * direction, -2 if name == "gd" else -7)
            alignment = "left" if direction > 0 else "right"
            axes.annotate(text, point, offset, textcoords="offset points", ha=alignment, color=kwargs["color"])
        visible_x = table.loc[table["rate"] >= y_min, "x"]
        axes.set(xlim=(visible_x.min() - 0.05, visible_x.max() + 0.05), ylim=(y_min, -y_min / 20))
        axes.set(xlabel="overlap $x$ with the signal", ylabel=r"rate: log(fraction near $x$) / $d$")
        is_stable = _get_theory(analysis, tables, model)["stable"]
        axes.set_title(style.MODEL_TITLES[model] + ("" if is_stable else f" ({UNSTABLE_LABEL})"))


def _evaluate_rarity(analysis: Analysis, tables: Tables, model: str, overlaps: PairedSamples) -> ClaimResult:
    """Test that the rate function of `model` makes interpolators rare at the lower confidence limit of `overlaps`."""
    typical_overlap = _get_theory(analysis, tables, model)["x"]
    if not len(overlaps) or np.isnan(typical_overlap):
        return make_not_run_result("there are no interpolators to compare with")
    half_widths = overlaps.simultaneous_half_widths
    index = int((overlaps.mean - half_widths).argmin())
    estimate = _compute_log10_fraction(analysis, tables, model, overlaps.mean[index])
    upper_limit = _compute_log10_fraction(analysis, tables, model, overlaps.mean[index] - half_widths[index])
    is_common = (overlaps.mean + half_widths < typical_overlap).any()
    evidence = f"log10 of the predicted fraction as good, where it is largest: {overlaps.format_point(index)}"
    method = (
        f"{overlaps.method_description}; "
        f"the rate function at the overlap's lower limit must give below 1e{_RARE_LOG10_FRACTION}"
    )
    verdict = select_verdict(upper_limit < _RARE_LOG10_FRACTION, is_common, overlaps.min_trial_count)
    return ClaimResult(verdict, estimate, upper_limit - estimate, evidence, method, overlaps.min_trial_count, MEAN)


def evaluate_claims(analysis: Analysis, tables: Tables) -> ClaimResults:
    """Test for each model in `tables` that interpolators as good as the algorithms are exponentially rare."""
    for model, fits in _select_alpha(analysis, tables["trials"]).groupby("model"):
        result = _evaluate_rarity(analysis, tables, model, PairedSamples.from_trials(fits, "estimator", "overlap"))
        yield f"interpolators as good as LP or GD are predicted to be exponentially rare ({model})", result
