"""The hooks of `measured_tails`: tails and volumes from multilevel splitting, against the rate function."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from interpolab.analyses.analysis import Analysis, Tables
from interpolab.analyses.summaries import add_failure_counts
from interpolab.common.arrays import Array
from interpolab.plotting import style
from interpolab.stats import claims
from interpolab.stats.paired_samples import PairedSamples
from interpolab.stats.verdicts import (
    ClaimResults,
)
from interpolab.theory.saddles import interpolate_rate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from interpolab.plotting.figure_layout import FigureLayout

_KEYS = ["model", "measure", "d", "x"]
_MEASURE_LABELS = {"uniform": "interpolators", "posterior": "posterior", "volume": "volume"}
_RATE_TOLERANCE = 0.01
_INTEGRATION_OVERLAPS = np.linspace(-1, 1, 4001)
_DIAGNOSTIC_DEVIATIONS = 6  # Of one run's mean, which is over 4 standard deviations of the difference of two runs.


def _get_trials(tables: Tables) -> pd.DataFrame:
    """Return the trials with the column `model`, and with `x` missing for the volume."""
    trials = tables["trials"]
    return trials.assign(model=trials["law"], x=trials["x"].mask(trials["measure"] == "volume").astype(float))


def _compute_tail_rates(curve: pd.DataFrame, overlaps: pd.Series) -> list[float]:
    """Return the limit of log(fraction >= x) / d at `overlaps`. It is 0 up to the peak of the rate function `curve`."""
    peak = curve.loc[curve["rate"].idxmax(), "x"]
    return [interpolate_rate(curve, x) if x > peak else 0.0 for x in overlaps]


def compute_finite_tail_rates(curve: pd.DataFrame, overlaps: pd.Series, d: int) -> Array:
    """Return log(fraction >= x) / `d` at `overlaps`, for the density exp(d * rate) of the rate function `curve`."""
    log_density = d * np.interp(_INTEGRATION_OVERLAPS, curve["x"], curve["rate"], -np.inf, -np.inf)
    log_masses = np.logaddexp.accumulate(log_density[::-1])[::-1]
    return (log_masses[np.searchsorted(_INTEGRATION_OVERLAPS, overlaps)] - log_masses[0]) / d


def aggregate_trials(analysis: Analysis, tables: Tables) -> pd.DataFrame:
    """Return each measured log fraction in `tables` with the theory, in the limit and at the simulated d."""
    trials = _get_trials(tables)
    summary = trials.groupby(_KEYS, dropna=False)["measured"].agg(measured="mean", se="sem").reset_index()
    summary["theory"] = summary["model"].map(tables["theory"].set_index("model")["phi"])
    summary["theory_at_d"] = summary["theory"]
    curves = tables["rates"].groupby(["model", "measure"])
    for (model, measure, d), tail in summary.dropna(subset="x").groupby(["model", "measure", "d"]):
        curve = curves.get_group((model, measure))
        summary.loc[tail.index, "theory"] = _compute_tail_rates(curve, tail["x"])
        summary.loc[tail.index, "theory_at_d"] = compute_finite_tail_rates(curve, tail["x"], d)
    return add_failure_counts(summary, trials, _KEYS)


def _draw_tail(axes: Axes, table: pd.DataFrame, curve: pd.DataFrame) -> None:
    overlaps = curve.loc[curve["x"].between(table["x"].min() - 0.05, table["x"].max() + 0.015), "x"]
    axes.plot(overlaps, _compute_tail_rates(curve, overlaps), color="black", linewidth=1, label="the limit")
    for index, (d, points) in enumerate(table.groupby("d")):
        kwargs = style.get_series_kwargs(index)
        finite_rates = compute_finite_tail_rates(curve, overlaps, d)
        axes.plot(overlaps, finite_rates, color=kwargs["color"], linewidth=0.8, linestyle=":")
        style.plot_errorbars(axes, points["x"], points["measured"], points["se"], label=f"$d = {d}$", **kwargs)
    style.add_legend_entry(axes, "the rate function, integrated at each $d$", linewidth=0.8, linestyle=":")
    axes.set(xlabel="overlap $x$", ylabel=r"log(fraction $\geq x$) / $d$")


def _draw_volume(axes: Axes, table: pd.DataFrame) -> None:
    axes.axhline(table["theory"].iloc[0], color="black", linewidth=1)
    for index, point in enumerate(table.itertuples()):
        style.plot_errorbars(axes, index, point.measured, point.se, **style.get_series_kwargs(index))
    axes.set_xticks(range(len(table)), [str(d) for d in table["d"]])
    axes.set(xlim=(-0.5, len(table) - 0.5), xlabel="$d$", ylabel=r"$\phi$ = log(volume) / $d$")


def draw_plot(analysis: Analysis, tables: Tables, layout: FigureLayout) -> None:
    """Draw the summary in `tables` on `layout`, with one row per measure and one column per model."""
    summary = tables["summary"]
    groups = summary.groupby(["measure", "model"])
    panels = layout.create_panels(analysis.title, analysis.subtitle, len(groups), summary["model"].nunique(), 0.6)
    panel_keys = [key for measure in _MEASURE_LABELS for key in groups.groups if key[0] == measure]
    curves = tables["rates"].groupby(["measure", "model"])
    for axes, (measure, model) in zip(panels, panel_keys, strict=True):
        if measure == "volume":
            _draw_volume(axes, groups.get_group((measure, model)))
        else:
            _draw_tail(axes, groups.get_group((measure, model)), curves.get_group((measure, model)))
        axes.set_title(f"{style.MODEL_TITLES[model]}: {_MEASURE_LABELS[measure]}")


def evaluate_claims(analysis: Analysis, tables: Tables) -> ClaimResults:
    """Test that each tail and volume in `tables` agrees with the theory at the largest d."""
    trials = _get_trials(tables)
    d = trials["d"].max()
    trials = trials[trials["d"] == d].merge(tables["summary"][[*_KEYS, "theory_at_d"]])
    trials["residual"] = trials["measured"] - trials["theory_at_d"]
    for (model, measure), table in trials.groupby(["model", "measure"]):
        residuals = PairedSamples.from_trials(table, "d" if measure == "volume" else "x", "residual")
        statement = "the volume is phi" if measure == "volume" else f"the {measure} tail follows the rate function"
        result = claims.evaluate_equivalence(residuals, "measured minus theory", _RATE_TOLERANCE)
        yield f"{statement} at d={d} ({model})", result


def compute_diagnostics(analysis: Analysis, tables: Tables) -> Iterator[tuple[str, float, float]]:
    """Yield the mean log fraction of each measure in `tables`, with a tolerance from the variance of splitting.

    That variance is about -2 log(fraction) / particles.
    """
    trials = _get_trials(tables)
    for measure, rows in trials[np.isfinite(trials["measured"])].groupby("measure"):
        deviations = np.sqrt(-2 * rows["measured"] / rows["d"] / analysis.parameters["particles"])
        # The points of one tail share a run of splitting, so their errors may add up.
        run_deviations = deviations.groupby([rows["trial"], rows["model"], rows["d"]]).sum()
        tolerance = _DIAGNOSTIC_DEVIATIONS * float(np.linalg.norm(run_deviations)) / len(rows)
        yield f"the mean log fraction ({measure})", rows["measured"].mean(), tolerance
