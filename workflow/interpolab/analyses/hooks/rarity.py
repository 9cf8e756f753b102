"""The hooks of `rarity`: the predicted fraction of interpolators that do as well as the max-lp-margin classifier."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from interpolab.analyses.analysis import Analysis, Tables
from interpolab.analyses.summaries import add_failure_counts
from interpolab.plotting import style
from interpolab.stats import claims
from interpolab.stats.paired_samples import PairedSamples
from interpolab.stats.verdicts import (
    ClaimResults,
    make_not_run_result,
)
from interpolab.theory.saddles import interpolate_rate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from interpolab.plotting.figure_layout import FigureLayout

_KEYS = ["model", "alpha", "p"]


def aggregate_trials(analysis: Analysis, tables: Tables) -> pd.DataFrame:
    """Return the mean overlap of each max-margin classifier in `tables`, and the rate function at that overlap."""
    fits = tables["trials"].dropna(subset="p")
    summary = fits.groupby(_KEYS)["overlap"].agg(overlap="mean", se="sem").reset_index()
    theory = tables["theory"][["model", "alpha", "x", "x_max_margin"]]
    summary = summary.merge(theory.rename(columns={"x": "typical", "x_max_margin": "l2_limit"}))
    curves = tables["rates"].groupby(["model", "alpha"])
    rates = pd.Series(
        [interpolate_rate(curves.get_group((row.model, row.alpha)), row.overlap) for row in summary.itertuples()]
    )
    # At or below the typical overlap, almost every interpolator does as well.
    rates = rates.mask(summary["overlap"] <= summary["typical"], 0.0).where(summary["typical"].notna())
    return add_failure_counts(summary.assign(log_fraction=rates), fits, _KEYS)


def _draw_model(overlap_axes: Axes, fraction_axes: Axes, table: pd.DataFrame) -> None:
    finite_fractions = table.loc[np.isfinite(table["log_fraction"]), "log_fraction"]
    y_min = 1.1 * min(-0.01, finite_fractions.min())
    for index, (p, curve) in enumerate(table.groupby("p")):
        kwargs = style.get_series_kwargs(index)
        overlap_axes.errorbar(curve["alpha"], curve["overlap"], curve["se"], label=f"$p = {p:g}$", **kwargs)
        fraction_axes.plot(curve["alpha"], curve["log_fraction"], **kwargs)
        infinite = curve[np.isinf(curve["log_fraction"])]
        if len(infinite):
            fraction_axes.plot(infinite["alpha"], np.full(len(infinite), y_min), "x", color=kwargs["color"])
            style.add_legend_entry(fraction_axes, "past the edge of the limit's support", marker="x", linestyle="")
    theory = table.drop_duplicates("alpha")
    overlap_axes.plot(theory["alpha"], theory["typical"], "k--", label="typical interpolator")
    fraction_axes.axhline(0, color="black", linestyle="--", linewidth=0.8)
    gaps = (theory["typical"] - theory["l2_limit"]).to_numpy()
    for index in np.flatnonzero((gaps[:-1] < 0) & (gaps[1:] >= 0)).tolist():
        crossing = np.interp(0, gaps[index : index + 2], theory["alpha"].iloc[index : index + 2])
        for axes in (overlap_axes, fraction_axes):
            axes.axvline(crossing, color=style.GRAY, linestyle=":", label="$p = 2$ falls behind it, as $d$ grows")
    overlap_axes.set(xlabel=style.ALPHA_LABEL, ylabel="overlap with the signal")
    fraction_axes.set(xlabel=style.ALPHA_LABEL, ylabel="predicted\nlog(fraction as good) / $d$")


def draw_plot(analysis: Analysis, tables: Tables, layout: FigureLayout) -> None:
    """Draw the overlaps and log fractions in `tables` on `layout`, with one row per model."""
    models = tables["summary"].groupby("model")
    panels = layout.create_panels(analysis.title, analysis.subtitle, 2 * len(models), 2)
    for overlap_axes, fraction_axes, (model, table) in zip(panels[::2], panels[1::2], models, strict=True):
        _draw_model(overlap_axes, fraction_axes, table)
        overlap_axes.set_title(style.MODEL_TITLES[model])
        fraction_axes.set_title(style.MODEL_TITLES[model])


def evaluate_claims(analysis: Analysis, tables: Tables) -> ClaimResults:
    """Compare the max-margin classifiers in `tables` with sampled interpolators, at the smallest and largest alpha."""
    trials = tables["trials"]
    typical = trials.loc[trials["estimator"] == "typical", ["trial", "model", "alpha", "overlap"]]
    pairs = trials.dropna(subset="p").merge(typical.rename(columns={"overlap": "typical"}))
    pairs["gain"] = pairs["overlap"] - pairs["typical"]
    for model, table in pairs.groupby("model"):
        gains = PairedSamples.from_trials(table[table["alpha"] == table["alpha"].min()], ["alpha", "p"], "gain")
        result = claims.evaluate_lower_limit(gains, "overlap above the sampled interpolators'")
        yield f"max-margin beats a typical interpolator at the smallest alpha ({model})", result

        l2_fits = table[(table["alpha"] == table["alpha"].max()) & (table["p"] == 2)]
        result = make_not_run_result("p_values must include 2")
        if len(l2_fits):
            losses = PairedSamples.from_trials(l2_fits, ["alpha", "p"], "gain").negate_values()
            result = claims.evaluate_lower_limit(losses, "overlap below the sampled interpolators'")
        yield f"max-l2-margin falls behind it at the largest alpha ({model})", result
