"""The hooks of `regularised`: the interpolator against the best penalised estimator, at d = n^beta."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from interpolab.analyses.analysis import Analysis, Tables
from interpolab.analyses.hooks.sparse_gaussian import (
    NEEDS_TWO_SIZES,
    SLOPE_TOLERANCE,
    add_beta_column,
    fit_log_log_slope,
)
from interpolab.plotting import style
from interpolab.stats import claims
from interpolab.stats.verdicts import (
    ClaimResults,
)

if TYPE_CHECKING:
    from interpolab.plotting.figure_layout import FigureLayout

_POINT_COLUMNS = ["beta", "p", "n"]
_ESTIMATOR_LABELS = {"interpolator": "interpolator", "penalised": "best penalty"}


def _is_bias_dominant(beta: float, p: float) -> bool:
    """Return whether the bias term of Theorem 2.1 dominates at `beta` and `p`, and the error vanishes."""
    return 1 - beta < beta * (2 * p - 2) - p < 0


def _select_penalties(analysis: Analysis, tables: Tables) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the predictions and the trials in `tables` with no penalty and with the best one.

    The prediction selects the best penalty, so the simulated risk has no selection bias.
    """
    theory, trials = (
        add_beta_column(tables[name], analysis.parameters["betas"]).fillna({"penalty": 0.0})
        for name in ("theory", "trials")
    )
    theory["at_edge"] = (theory["penalty"] == theory.groupby(_POINT_COLUMNS)["penalty"].transform("max")).astype(int)
    best = theory.loc[theory[theory["penalty"] > 0].groupby(_POINT_COLUMNS)["risk"].idxmin()]
    unpenalised = theory[theory["penalty"] == 0]
    selected = pd.concat([unpenalised.assign(estimator="interpolator"), best.assign(estimator="penalised")])
    selected = selected[[*_POINT_COLUMNS, "estimator", "penalty", "risk", "at_edge"]].rename(
        columns={"risk": "predicted"}
    )
    return selected, trials[["trial", *_POINT_COLUMNS, "penalty", "risk"]].merge(selected)


def aggregate_trials(analysis: Analysis, tables: Tables) -> pd.DataFrame:
    """Return the predicted and simulated risks in `tables`. `at_edge` is 1 where the largest penalty is best."""
    keys = [*_POINT_COLUMNS, "estimator"]
    predicted, trials = _select_penalties(analysis, tables)
    simulated = trials.groupby(keys)["risk"].agg(simulated="mean", se="sem")
    summary = predicted.join(simulated, on=keys).sort_values(keys)
    return summary[[*keys, "penalty", "predicted", "simulated", "se", "at_edge"]]


def draw_plot(analysis: Analysis, tables: Tables, layout: FigureLayout) -> None:
    """Draw the risks in `tables` against n on `layout`, with one panel per beta and p."""
    cases = tables["summary"].groupby(["beta", "p"])
    panels = layout.create_panels(analysis.title, analysis.subtitle, len(cases), 2, aspect=0.68)
    for axes, ((beta, p), table) in zip(panels, cases, strict=True):
        for index, (name, label) in enumerate(_ESTIMATOR_LABELS.items()):
            curve = table[table["estimator"] == name]
            kwargs = style.get_series_kwargs(index)
            axes.plot(
                curve["n"], curve["predicted"], color=kwargs["color"], linewidth=1, linestyle=style.LINE_STYLES[index]
            )
            kwargs |= {"label": label, "fillstyle": "none" if index else "full", "markersize": 4 + index}
            style.plot_errorbars(axes, curve["n"], curve["simulated"], curve["se"], **kwargs)
        at_edge = table[table["at_edge"] == 1]
        if len(at_edge):
            axes.plot(at_edge["n"], at_edge["predicted"], "v", color="black", label="the largest penalty tried")
        regime = "bias dominates" if _is_bias_dominant(beta, p) else "outside the hypothesis"
        axes.set(xscale="log", yscale="log", xlabel="$n$", ylabel="risk")
        axes.set_title(f"$d = n^{{{beta:g}}}$, $p = {p:g}$: {regime}")
    style.add_prediction_legend(panels[-1])


def evaluate_claims(analysis: Analysis, tables: Tables) -> ClaimResults:
    """Test that the two risks in `tables` have the same slope in n, wherever the bias term dominates."""
    _, trials = _select_penalties(analysis, tables)
    for (beta, p), table in trials.groupby(["beta", "p"]):
        if not _is_bias_dominant(beta, p):
            continue
        risks = table.pivot(index=["trial", "n"], columns="estimator", values="risk").reset_index()
        result = NEEDS_TWO_SIZES
        if risks["n"].nunique() > 1:
            slope = fit_log_log_slope(risks, risks["interpolator"] / risks["penalised"])
            description = "the interpolator's slope minus the best penalty's"
            result = claims.evaluate_equivalence(slope, description, SLOPE_TOLERANCE)
        if table["at_edge"].any():
            result = result.append_note("a penalty larger than any in `penalties` may be better")
        yield f"the best penalty has the interpolator's rate at beta={beta:g}, p={p:g}", result
