"""The hooks of `robustness`: the risk against p under other spectra, true coefficients and feature tails."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from interpolab.analyses.analysis import Analysis, Tables
from interpolab.analyses.hooks.sparse_gaussian import (
    evaluate_prediction,
)
from interpolab.plotting import style
from interpolab.stats import claims
from interpolab.stats.paired_samples import PairedSamples
from interpolab.stats.verdicts import (
    ClaimResults,
)

if TYPE_CHECKING:
    from interpolab.plotting.figure_layout import FigureLayout

_LEGEND_KWARGS: style.PlotKwargs = {  # These put a legend below its panel.
    "loc": "upper center",
    "bbox_to_anchor": (0.45, 0),
    "borderaxespad": 4.2,  # In font sizes, which clears the axis label.
    "columnspacing": 0.4,
    "handletextpad": 0.1,
}
_PANEL_TITLES = {
    "spectrum": r"Variances $j^{-\mathrm{decay}}$",
    "sparsity": "Sparse truths",
    "truth": r"Truths $j^{-\mathrm{decay}}$",
    "tails": "The features' tails",
}


def aggregate_trials(analysis: Analysis, tables: Tables) -> pd.DataFrame:
    """Return the simulated and predicted risk in `tables` for each variant and p, with the variant's panel."""
    keys = ["estimator", "p"]
    summary = tables["trials"].groupby(keys, sort=False)["risk"].agg(simulated="mean", se="sem")
    summary = summary.join(tables["theory"].set_index(keys)["risk"].rename("predicted"))
    summary = summary.rename_axis(["setting", "p"]).reset_index()
    summary.insert(0, "varied", summary["setting"].map(analysis.parameters["panels"]))
    return summary


def draw_plot(analysis: Analysis, tables: Tables, layout: FigureLayout) -> None:
    """Draw the risks in `tables` against p on `layout`, with a ring at each simulated minimum."""
    summary = tables["summary"]
    panels = layout.create_panels(analysis.title, analysis.subtitle, len(_PANEL_TITLES), 2, aspect=0.9)
    for axes, (varied, title) in zip(panels, _PANEL_TITLES.items(), strict=True):
        curves = summary[summary["varied"] == varied].groupby("setting", sort=False)
        for index, (label, curve) in enumerate(curves):
            kwargs = style.get_series_kwargs(index, len(curves))
            axes.plot(curve["p"], curve["predicted"], color=kwargs["color"], linewidth=1)
            style.plot_errorbars(axes, curve["p"], curve["simulated"], curve["se"], label=label, **kwargs)
            best = curve.loc[curve["simulated"].idxmin()]
            axes.plot(best["p"], best["simulated"], "o", color=kwargs["color"], fillstyle="none", markersize=9)
        axes.set(title=title, xlabel=style.P_LABEL, ylabel="risk")
        axes.legend(ncols=2, **_LEGEND_KWARGS)


def evaluate_claims(analysis: Analysis, tables: Tables) -> ClaimResults:
    """Test for each variant in `tables` that the best p is interior, and that the risk is as predicted."""
    predicted = tables["theory"][["estimator", "p", "risk"]].rename(columns={"risk": "predicted"})
    for label, trials in tables["trials"].merge(predicted).groupby("estimator", sort=False):
        samples = PairedSamples.from_trials(trials, "p", "risk")
        yield f"best p is interior: {label}", claims.evaluate_interior_minimum(samples)
        if analysis.parameters["panels"][label] != "tails":  # The prediction assumes Gaussian features.
            yield f"the risk is as predicted: {label}", evaluate_prediction(trials, "risk", "predicted")
