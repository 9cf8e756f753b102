"""The hooks of `predicted_risk`: finite-size predictions of risk, bias, variance and 0-1 error."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from interpolab.analyses.analysis import Analysis, Tables
from interpolab.analyses.hooks.sparse_gaussian import (
    CASE_COLUMNS,
    add_bias_and_variance,
    add_task_column,
    evaluate_prediction,
)
from interpolab.plotting import style
from interpolab.stats.verdicts import (
    ClaimResults,
)

if TYPE_CHECKING:
    from interpolab.plotting.figure_layout import FigureLayout

_QUANTITY_LABELS = {
    "risk": "regression risk",
    "bias": "regression bias",
    "variance": "regression variance",
    "error": "classification error",
}


def _melt_quantities(table: pd.DataFrame) -> pd.DataFrame:
    """Convert the simulations or predictions in `table` to one row per trial, case, p and quantity."""
    table = add_task_column(table).rename(columns={"predicted_bias": "bias", "predicted_variance": "variance"})
    keys = ["trial", *CASE_COLUMNS, "p"]
    regression = table[table["task"] == "regression"]
    if "signal" in table:
        regression = add_bias_and_variance(regression, [*CASE_COLUMNS, "p"])
    classification = table[table["task"] == "classification"].rename(columns={"risk": "error"})
    return pd.concat(
        [
            regression.melt(keys, ["risk", "bias", "variance"], "quantity"),
            classification.melt(keys, ["error"], "quantity"),
        ]
    )


def aggregate_trials(analysis: Analysis, tables: Tables) -> pd.DataFrame:
    """Return each prediction in `tables` with the simulated mean and standard error, where there is one."""
    keys = [*CASE_COLUMNS, "quantity", "p"]
    simulated = _melt_quantities(tables["trials"]).groupby(keys)["value"].agg(simulated="mean", se="sem")
    predicted = _melt_quantities(tables["theory"]).groupby(keys)["value"].mean()
    return predicted.to_frame("predicted").join(simulated).reset_index()


def draw_plot(analysis: Analysis, tables: Tables, layout: FigureLayout) -> None:
    """Draw the summary in `tables` on `layout`, with one panel per quantity and one colour per size."""
    panels = layout.create_panels(analysis.title, analysis.subtitle, 4, 2, aspect=0.68)
    quantities = tables["summary"].groupby("quantity")
    for axes, (quantity, label) in zip(panels, _QUANTITY_LABELS.items(), strict=True):
        for index, ((n, d), curve) in enumerate(quantities.get_group(quantity).groupby(["n", "d"])):
            axes.plot(curve["p"], curve["predicted"], color=style.get_color(index), linewidth=1)
            kwargs = style.get_series_kwargs(index) | {"label": f"$n = {n}$, $d = {d}$"}
            style.plot_errorbars(axes, curve["p"], curve["simulated"], curve["se"], **kwargs)
        axes.set(xlabel=style.P_LABEL, ylabel=label)
    style.add_prediction_legend(panels[-1])


def evaluate_claims(analysis: Analysis, tables: Tables) -> ClaimResults:
    """Test that the simulated risk and 0-1 error in `tables` agree with the prediction, at each size."""
    keys = [*CASE_COLUMNS, "p", "quantity"]
    pairs = _melt_quantities(tables["trials"]).merge(
        _melt_quantities(tables["theory"]), on=keys, suffixes=("", "_theory")
    )
    for (task, n, d), table in pairs[pairs["quantity"].isin(["risk", "error"])].groupby(["task", "n", "d"]):
        yield f"{task} is as predicted at n={n}, d={d}", evaluate_prediction(table, "value", "value_theory")
