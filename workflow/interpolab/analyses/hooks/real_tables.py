"""The hooks of `real_tables`: the protocol of Figure 3c of Donhauser et al. on other wide tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from interpolab.analyses.analysis import Analysis, Tables
from interpolab.analyses.hooks.sparse_gaussian import (
    evaluate_best_p,
)
from interpolab.analyses.summaries import add_failure_counts
from interpolab.plotting import style
from interpolab.stats.paired_samples import PairedSamples
from interpolab.stats.verdicts import (
    ClaimResults,
)

if TYPE_CHECKING:
    from interpolab.plotting.figure_layout import FigureLayout

_KEYS = ["source", "table", "noise", "p"]


def aggregate_trials(analysis: Analysis, tables: Tables) -> pd.DataFrame:
    """Return the test error in `tables` for each dataset, noise level and p, with the dataset's source."""
    names = tables["trials"]["estimator"]
    trials = tables["trials"].assign(table=names, source=names.map(analysis.parameters["sources"]))
    summary = trials.groupby(_KEYS)["error"].agg(error="mean", se="sem").reset_index()
    return add_failure_counts(summary, trials, _KEYS)


def draw_plot(analysis: Analysis, tables: Tables, layout: FigureLayout) -> None:
    """Draw each error in `tables`, minus its value at the largest p, on `layout`, with one panel per noise level."""
    noise_groups = tables["summary"].groupby("noise")
    panels = layout.create_panels(analysis.title, analysis.subtitle, len(noise_groups), 2, aspect=0.85)
    for axes, (noise, summary) in zip(panels, noise_groups, strict=True):
        summary = summary.assign(excess=summary["error"] - summary.groupby("table")["error"].transform("last"))
        for name, curve in summary.groupby("table"):
            kwargs: style.PlotKwargs = {"color": style.GRAY, "alpha": 0.5, "linewidth": 0.7, "label": "one table"}
            if name == "leukemia":
                kwargs = {"color": style.get_color(1), "label": "Leukemia", "zorder": 3}
            axes.plot(curve["p"], curve["excess"], **kwargs)
        pooled = PairedSamples.from_trials(summary, "p", "excess", unit="source")
        label = f"mean and standard error of {pooled.min_trial_count} sources"
        axes.errorbar(pooled.points, pooled.mean, pooled.se, label=label, zorder=4, **style.get_series_kwargs(0))
        axes.set(xlabel=style.P_LABEL, ylabel="excess test error")
        axes.set_title(f"{100 * noise:g}% flipped" if noise else "No noise")
        style.format_y_as_percent(axes)


def evaluate_claims(analysis: Analysis, tables: Tables) -> ClaimResults:
    """Test where the best p lies at each noise level in `tables`, with each source as one observation."""
    for noise, summary in tables["summary"].groupby("noise"):
        samples = PairedSamples.from_trials(summary, "p", "error", unit="source").select_statistic(bounded=True)
        name, result = evaluate_best_p(samples, noise)
        yield f"{name}, on average over the tables", result
