"""The hooks of `measured_rates`: the error against n at d = n^beta, and its slope against the theory."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from interpolab.analyses.analysis import Analysis, Tables
from interpolab.analyses.hooks.sparse_gaussian import (
    NEEDS_TWO_SIZES,
    SLOPE_TOLERANCE,
    TASKS,
    add_beta_column,
    add_task_column,
    fit_log_log_slope,
)
from interpolab.plotting import style
from interpolab.stats import claims
from interpolab.stats.paired_samples import PairedSamples
from interpolab.stats.verdicts import (
    HOLDS,
    INCONCLUSIVE,
    ClaimResult,
    ClaimResults,
)
from interpolab.theory.rates import EXPONENTS, conjectured_classification_exponent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from interpolab.plotting.figure_layout import FigureLayout

_CONJECTURE_KWARGS: style.PlotKwargs = {
    "marker": "o",
    "markersize": 8,
    "fillstyle": "none",
    "markeredgewidth": 0.7,
    "linestyle": "",
}
_RATE_TEXTS = {"regression": "at the rate of Theorem 2.1", "classification": "as fast as Theorem 3.1 bounds it"}
_CURVE_COLUMNS = ["task", "beta", "p"]


def _has_known_rate(beta: float, p: float) -> bool:
    """Return whether p is 1, or Theorems 2.1 and 3.1 apply: they assume p in (1, 2) and beta below q / 2."""
    return p == 1 or (1 < p < 2 and beta < round(p / (p - 1) / 2, 9))


def _add_curve_columns(analysis: Analysis, table: pd.DataFrame) -> pd.DataFrame:
    return add_beta_column(add_task_column(table), analysis.parameters["betas"])


def aggregate_trials(analysis: Analysis, tables: Tables) -> pd.DataFrame:
    """Return the predicted and simulated errors in `tables`, the local log-log slope and its asymptotic limits."""
    keys = [*_CURVE_COLUMNS, "n", "d"]
    simulated = _add_curve_columns(analysis, tables["trials"]).groupby(keys)["estimation_error"]
    predicted = _add_curve_columns(analysis, tables["theory"]).groupby(keys)["estimation_error"]
    table = predicted.mean().to_frame("predicted").join(simulated.agg(simulated="mean", se="sem")).reset_index()
    log_steps = np.log(table[["n", "predicted"]]).groupby([table[name] for name in _CURVE_COLUMNS]).diff()
    rows = list(table.itertuples())
    exponents = pd.Series([float(EXPONENTS[row.task](row.beta, row.p)) for row in rows])
    conjectured = pd.Series([float(conjectured_classification_exponent(row.beta, row.p)) for row in rows])
    is_regression = table["task"] == "regression"
    log_law = analysis.parameters["sigma"] ** 2 / np.log(table["d"] / table["n"])
    return table.assign(
        slope=log_steps["predicted"] / log_steps["n"],
        exponent=exponents.where(table["p"] > 1, 0).round(12) + 0,  # Adding 0 turns -0.0 into 0.0.
        conjectured_exponent=conjectured.where(~is_regression).round(12) + 0,
        log_law=log_law.where(is_regression & (table["p"] == 1)),
    )


def _draw_errors(axes: Axes, table: pd.DataFrame) -> None:
    for index, (p, curve) in enumerate(table.groupby("p")):
        axes.plot(curve["n"], curve["predicted"], color=style.get_color(index), linewidth=1)
        kwargs = style.get_series_kwargs(index) | {"label": f"$p = {p:g}$"}
        style.plot_errorbars(axes, curve["n"], curve["simulated"], curve["se"], **kwargs)
        if curve["log_law"].count():
            label = r"$\sigma^2 / \log(d/n)$"
            axes.plot(curve["n"], curve["log_law"], color="black", linestyle="-.", linewidth=0.8, label=label)
    axes.set(xscale="log", yscale="log")


def _draw_slopes(axes: Axes, table: pd.DataFrame) -> None:
    """Draw the slopes in `table`. Their limits are markers side by side at the right, because they often coincide."""
    for index, (p, curve) in enumerate(table.groupby("p")):
        color = style.get_color(index)
        axes.plot(np.sqrt(curve["n"] * curve["n"].shift()), curve["slope"], color=color, linewidth=1)
        marker_x = curve["n"].max() * 3.5 ** (index + 0.5)
        if _has_known_rate(curve["beta"].iloc[0], p):
            axes.plot(marker_x, curve["exponent"].iloc[0], "<", color=color, markersize=4.5)
        axes.plot(marker_x, curve["conjectured_exponent"].iloc[0], color=color, **_CONJECTURE_KWARGS)
    axes.set(xscale="log", xlabel="$n$", ymargin=0.1)


def draw_plot(analysis: Analysis, tables: Tables, layout: FigureLayout) -> None:
    """Draw the summary in `tables` on `layout`: for each task, a row of errors above a row of slopes."""
    betas = analysis.parameters["betas"]
    column_count = len(betas)
    panels = layout.create_panels(
        analysis.title, analysis.subtitle, 4 * column_count, column_count, aspect=0.25 * column_count
    )
    for (task, beta), table in tables["summary"].groupby(["task", "beta"]):
        index = 2 * column_count * TASKS.index(task) + betas.index(beta)
        error_axes, slope_axes = panels[index], panels[index + column_count]
        _draw_errors(error_axes, table)
        _draw_slopes(slope_axes, table)
        error_axes.set_title(f"{task.capitalize()}, $d = n^{{{beta:g}}}$")
        slope_axes.set_title("its predicted slope")
        if beta == betas[0]:
            error_axes.set_ylabel("squared error")
            slope_axes.set_ylabel("log-log slope")
    style.add_prediction_legend(panels[-1])
    style.add_legend_entry(panels[-1], "the paper's exponent (for classes, a bound)", marker="<", linestyle="")
    style.add_legend_entry(panels[-1], "our conjecture for classes", **_CONJECTURE_KWARGS)


def _evaluate_rate(task: str, beta: float, p: float, trials: pd.DataFrame, predictions: pd.DataFrame) -> ClaimResult:
    """Test the slope of the error in `trials` against the asymptotic rate of `task` at `beta` and `p`.

    The rate holds for large n. Finite sizes can confirm it, but refute it only if the error grows with n.
    `predictions` at the same sizes tell whether more trials could decide.
    """
    exponent = float(EXPONENTS[task](np.asarray(beta), p))

    def fit_excess_slope(table: pd.DataFrame) -> PairedSamples:
        asymptote = 1 / np.log(table["d"] / table["n"]) if p == 1 else table["n"] ** exponent
        return fit_log_log_slope(table, table["estimation_error"] / asymptote)

    simulated = fit_excess_slope(trials)
    is_upper_bound = p > 1 and task == "classification"
    if is_upper_bound:
        result = claims.evaluate_lower_limit(simulated.negate_values(), "the bound minus the slope", -SLOPE_TOLERANCE)
    else:
        result = claims.evaluate_equivalence(simulated, "the slope minus the law's", SLOPE_TOLERANCE)
    if (
        result.verdict == HOLDS
        or fit_log_log_slope(trials, trials["estimation_error"]).is_significantly_greater(0).all()
    ):
        return result
    slopes = (simulated.mean[0], fit_excess_slope(predictions).mean[0])
    simulated_excess, predicted_excess = (slope if is_upper_bound else abs(slope) for slope in slopes)
    note = result.note
    if predicted_excess > SLOPE_TOLERANCE:
        note = f"no number of trials would decide it: at these sizes the prediction misses by {predicted_excess:.2f}"
    elif simulated_excess > SLOPE_TOLERANCE:
        note = "more trials may confirm it, since the prediction is within the tolerance"
    return replace(result, verdict=INCONCLUSIVE, note=note)


def evaluate_claims(analysis: Analysis, tables: Tables) -> ClaimResults:
    """Test the slope of each simulated curve in `tables` for which a rate is known."""
    theory = _add_curve_columns(analysis, tables["theory"])
    for (task, beta, p), trials in _add_curve_columns(analysis, tables["trials"]).groupby(_CURVE_COLUMNS):
        if _has_known_rate(beta, p):
            rate_text = "as 1 / log(d/n)" if p == 1 else _RATE_TEXTS[task]
            predictions = theory.merge(trials[[*_CURVE_COLUMNS, "n"]].drop_duplicates())
            result = _evaluate_rate(task, beta, p, trials, predictions) if len(predictions) > 1 else NEEDS_TWO_SIZES
            yield f"the {task} error falls {rate_text} at beta={beta:g}, p={p:g}", result
