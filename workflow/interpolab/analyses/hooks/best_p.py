"""The hooks of `best_p`: the predicted best p over n, d and noise, with simulated spot checks."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from interpolab.analyses.analysis import Analysis, Tables
from interpolab.analyses.hooks.sparse_gaussian import (
    CASE_COLUMNS,
    TASKS,
    add_task_column,
)
from interpolab.stats import claims
from interpolab.stats.paired_samples import PairedSamples
from interpolab.stats.verdicts import (
    ClaimResults,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from interpolab.plotting.figure_layout import FigureLayout

_COLOR_BOUNDARIES = [1, 1.03, 1.07, 1.11, 1.15, 1.21, 1.3, 1.45, 1.7, 2]  # Finest where most values lie.
_MAX_DARK_P = 1.15  # Cells with a smaller p are dark, and get white text.


def _find_best_p(table: pd.DataFrame) -> pd.DataFrame:
    """Return the p with the least mean risk in `table`, and that risk, for each case."""
    curves = add_task_column(table).groupby([*CASE_COLUMNS, "p"])["risk"].mean().round(12).reset_index(name="error")
    minima = curves.loc[curves.groupby(CASE_COLUMNS)["error"].idxmin()]
    return minima.set_index(CASE_COLUMNS).rename(columns={"p": "best_p"})


def aggregate_trials(analysis: Analysis, tables: Tables) -> pd.DataFrame:
    """Return the predicted best p of each case in `tables`, and the simulated one where there is a spot check."""
    return _find_best_p(tables["theory"]).join(_find_best_p(tables["trials"]).add_prefix("simulated_")).reset_index()


def _draw_heatmap(axes: Axes, table: pd.DataFrame, ratios: list[float], font_size: float) -> None:
    from matplotlib.colors import BoundaryNorm

    table = table.sort_values(["n", "d"])
    ns = table["n"].unique()
    predicted = table["best_p"].to_numpy().reshape(len(ns), len(ratios))
    simulated = table["simulated_best_p"].to_numpy().reshape(predicted.shape)
    axes.imshow(predicted, cmap="viridis", norm=BoundaryNorm(_COLOR_BOUNDARIES, 256), origin="lower", aspect="auto")
    for (row, column), p in np.ndenumerate(predicted):
        text = f"{p:g}" if np.isnan(simulated[row, column]) else f"{p:g}\n({simulated[row, column]:g})"
        color = "white" if p < _MAX_DARK_P else "black"
        axes.text(column, row, text, ha="center", va="center", fontsize=font_size, color=color, linespacing=1)
    axes.set_xticks(range(len(ratios)), [f"{ratio:g}" for ratio in ratios])
    axes.set_yticks(range(len(ns)), [f"{n}" for n in ns])
    axes.set(xlabel="$d / n$", ylabel="$n$")


def draw_plot(analysis: Analysis, tables: Tables, layout: FigureLayout) -> None:
    """Draw the best p in `tables` on `layout`, with one column per task and one row per noise level."""
    summary = tables["summary"]
    row_count = summary.groupby("task")["noise"].nunique().max()
    panels = layout.create_panels(analysis.title, analysis.subtitle, 2 * row_count, 2, aspect=0.72)
    font_size = max(layout.small_font_size - 1, min(layout.small_font_size, 7))
    for column, task in enumerate(TASKS):
        noise_groups = summary[summary["task"] == task].groupby("noise")
        for axes, (noise, table) in zip(panels[column::2], noise_groups, strict=False):
            _draw_heatmap(axes, table, analysis.parameters["ratios"], font_size)
            noise_label = rf"$\sigma = {noise:g}$" if task == "regression" else f"{100 * noise:g}% flipped"
            axes.set_title(f"{task.capitalize()}, {noise_label}")
        for unused_axes in panels[column::2][len(noise_groups) :]:
            unused_axes.set_axis_off()


def evaluate_claims(analysis: Analysis, tables: Tables) -> ClaimResults:
    """Test at each spot check in `tables` that the predicted best p is also best in the simulation."""
    best_p = tables["summary"].set_index(CASE_COLUMNS)["best_p"]
    for case, table in add_task_column(tables["trials"]).groupby(CASE_COLUMNS):
        samples = PairedSamples.from_trials(table, "p", "risk")
        name = "the predicted p is best in simulated {} at n={}, d={}, noise {:g}".format(*case)
        yield name, claims.evaluate_minimum_at(samples, samples.points.get_loc(best_p[case]))
