"""The hooks of `closing_gap`: the gap between the algorithms and a typical interpolator closes as alpha grows."""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING

import pandas as pd

from interpolab.analyses.analysis import Analysis, Tables
from interpolab.analyses.hooks.abundance import ALGORITHM_KWARGS
from interpolab.analyses.summaries import add_failure_counts
from interpolab.plotting import style
from interpolab.stats import claims
from interpolab.stats.paired_samples import PairedSamples
from interpolab.stats.verdicts import (
    ClaimResults,
    make_exact_result,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from interpolab.plotting.figure_layout import FigureLayout

_POINT_COLUMNS = ["model", "alpha", "kappa", "snr"]
_AXIS_LABELS = {"alpha": style.ALPHA_LABEL, "snr": "snr", "kappa": r"margin $\kappa$"}
_ESTIMATOR_KWARGS = ALGORITHM_KWARGS | {"typical": {"label": "sampled interpolators", "color": "black", "marker": "^"}}
_THEORY_COLUMNS = {"lp": "x_lp", "typical": "x"}  # Gradient descent has no theory.
_GAP_TOLERANCE = 0.03  # On a difference of overlaps.


def _select_theory_along_alpha(analysis: Analysis, tables: Tables, model: str) -> pd.DataFrame:
    """Return the theory of `model` at the fixed kappa and snr, sorted by alpha."""
    theory = tables["theory"]
    fixed_values = [model, analysis.parameters["kappa"], analysis.parameters["snr"]]
    is_selected = (theory[["model", "kappa", "snr"]] == fixed_values).all(axis=1)
    return theory[is_selected].dropna(subset="x").sort_values("alpha")


def aggregate_trials(analysis: Analysis, tables: Tables) -> pd.DataFrame:
    """Return the simulated and predicted overlap of each estimator in `tables`, at each point of each panel."""
    keys = [*_POINT_COLUMNS, "estimator"]
    points = pd.concat(pd.DataFrame(panel) for panel in analysis.parameters["panels"])
    simulated = tables["trials"].groupby(keys)["overlap"].agg(overlap="mean", se="sem").reset_index()
    theory = tables["theory"].assign(**{name: tables["theory"][column] for name, column in _THEORY_COLUMNS.items()})
    predicted = theory.melt(_POINT_COLUMNS, list(_THEORY_COLUMNS), "estimator", "theory")
    return add_failure_counts(points.merge(simulated).merge(predicted, how="left"), tables["trials"], keys)


def _draw_panel(axes: Axes, table: pd.DataFrame, theory: pd.DataFrame, x: str) -> None:
    for name, kwargs in _ESTIMATOR_KWARGS.items():
        curve = table[table["estimator"] == name]
        if name in _THEORY_COLUMNS:
            axes.plot(theory[x], theory[_THEORY_COLUMNS[name]], color=kwargs["color"], linewidth=1)
        style.plot_errorbars(axes, curve[x], curve["overlap"], curve["se"], fillstyle="none", markersize=4.5, **kwargs)
    axes.set(xlabel=_AXIS_LABELS[x], ylabel="overlap with the signal", xscale="log" if x == "snr" else "linear")


def draw_plot(analysis: Analysis, tables: Tables, layout: FigureLayout) -> None:
    """Draw the overlaps in `tables` on `layout`, with one row per varied parameter and one column per model."""
    capacities = analysis.parameters["capacities"]
    panels = layout.create_panels(analysis.title, analysis.subtitle, 6, 2, aspect=0.6)
    groups = tables["summary"].groupby(["against", "model"])
    for axes, (x, model) in zip(panels, product(_AXIS_LABELS, capacities), strict=True):
        table = groups.get_group((x, model))
        theory = table[_POINT_COLUMNS].drop_duplicates().merge(tables["theory"])
        if x == "alpha":
            theory = _select_theory_along_alpha(analysis, tables, model)
            axes.axvline(capacities[model], color=style.GRAY, linestyle=":", label="capacity")
        _draw_panel(axes, table, theory, x)
        axes.set_title(style.MODEL_TITLES[model])
    style.add_legend_entry(panels[-1], "theory", linewidth=1)


def evaluate_claims(analysis: Analysis, tables: Tables) -> ClaimResults:
    """Test the gap in `tables` against the theory. At the capacity few draws are separable, so it is only predicted."""
    overlaps = tables["trials"].pivot(index=["trial", *_POINT_COLUMNS], columns="estimator", values="overlap")
    for model in analysis.parameters["capacities"]:
        theory = _select_theory_along_alpha(analysis, tables, model)
        theory = theory.assign(gap=theory["x_lp"] - theory["x"])
        trials = overlaps.reset_index().merge(theory[[*_POINT_COLUMNS, "gap"]])
        trials["residual"] = trials["lp"] - trials["typical"] - trials["gap"]
        residuals = PairedSamples.from_trials(trials, "alpha", "residual")
        result = claims.evaluate_equivalence(residuals, "simulated minus predicted gap", _GAP_TOLERANCE)
        yield f"the gap between the LP and a typical interpolator follows the theory along alpha ({model})", result

        last_gap = theory["gap"].iloc[-1]
        fraction = analysis.parameters["max_capacity_fraction"]
        evidence = f"the gap at {fraction:.1%} of the capacity; the widest is {theory['gap'].max():.2f}"
        method = f"the theory; must be within {_GAP_TOLERANCE:g} of 0"
        result = make_exact_result(abs(last_gap) <= _GAP_TOLERANCE, last_gap, evidence, method)
        yield f"that gap is predicted to vanish at the capacity ({model})", result
