"""The hooks of Figure 1 of Chen & El Alaoui: a typical interpolator against the LP, gradient descent and Bayes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from interpolab.analyses.analysis import Analysis, Tables
from interpolab.analyses.summaries import add_failure_counts
from interpolab.experiments.samples import FitStatus
from interpolab.plotting import style
from interpolab.stats import claims
from interpolab.stats.paired_samples import PairedSamples
from interpolab.stats.verdicts import (
    ClaimResults,
    make_exact_result,
    make_not_run_result,
)

if TYPE_CHECKING:
    from interpolab.plotting.figure_layout import FigureLayout

ALGORITHM_KWARGS: dict[str, style.PlotKwargs] = {
    "gd": {"label": "gradient descent", "color": style.get_color(0), "marker": "o"},
    "lp": {"label": "LP", "color": style.get_color(4), "marker": "s"},
}
UNSTABLE_LABEL = "replica symmetry unstable"
_THEORY_KWARGS: dict[str, style.PlotKwargs] = {
    "typical": {"label": "typical interpolator", "color": "black"},
    "bayes": {"label": "Bayes (posterior mean)", "color": style.get_color(1)},
    "bayes_unit": {"label": "Bayes, scaled to unit norm", "color": style.get_color(2), "linestyle": "--"},
}
_NORM_TOLERANCE = 1e-2  # As in the paper.
_NOT_SEPARABLE = make_not_run_result("no draw is separable")


def _select_alphas(analysis: Analysis, table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` without the alpha that only `rate_function` uses."""
    return table[table["alpha"].isin(analysis.parameters["alphas"])]


def aggregate_trials(analysis: Analysis, tables: Tables) -> pd.DataFrame:
    """Return the error of each simulated and each predicted estimator in `tables`, by model and alpha."""
    keys = ["model", "alpha", "estimator"]
    trials = _select_alphas(analysis, tables["trials"])
    theory = _select_alphas(analysis, tables["theory"])
    predicted = theory.melt(["model", "alpha"], list(_THEORY_KWARGS), "estimator", "error").assign(band=0.0)
    simulated = trials.groupby(keys)["estimation_error"].agg(error="mean", band="std").reset_index()
    summary = pd.concat([predicted, simulated]).merge(theory[["model", "alpha", "stable"]])
    return add_failure_counts(summary.sort_values(["model", "estimator", "alpha"]), trials, keys)


def draw_plot(analysis: Analysis, tables: Tables, layout: FigureLayout) -> None:
    """Draw the errors in `tables` against alpha on `layout`, with one panel per model."""
    panels = layout.create_panels(analysis.title, analysis.subtitle, 2, 2, aspect=0.85)
    for axes, (model, table) in zip(panels, tables["summary"].groupby("model"), strict=True):
        curves = dict(list(table.groupby("estimator")))
        for name, kwargs in _THEORY_KWARGS.items():
            axes.plot(curves[name]["alpha"], curves[name]["error"], linewidth=1.2, zorder=4, **kwargs)
        # The markers are hollow and have no line, so that the Bayes curve shows through the LP's.
        for name, kwargs in ALGORITHM_KWARGS.items():
            curve = curves[name]
            style.plot_errorbars(
                axes, curve["alpha"], curve["error"], curve["band"], markersize=5, fillstyle="none", **kwargs
            )
        unstable = curves["typical"][~curves["typical"]["stable"]]
        if len(unstable):
            axes.plot(unstable["alpha"], unstable["error"], "kx", markersize=7, label=UNSTABLE_LABEL)
        axes.set(xlabel=style.ALPHA_LABEL, ylabel=r"squared error $\|\theta - \theta^*\|^2$")
        axes.set_title(style.MODEL_TITLES[model])


def _build_samples(fits: pd.DataFrame, values: pd.Series) -> PairedSamples:
    return PairedSamples.from_trials(fits.assign(value=values), ["estimator", "alpha"], "value")


def _evaluate_model(model: str, trials: pd.DataFrame) -> ClaimResults:
    """Test the claims about `model` on its `trials`, which include the theory's columns."""
    tolerance = claims.DEFAULT_RELATIVE_TOLERANCE
    error = trials["estimation_error"]
    lp = trials[trials["estimator"] == "lp"]
    descent = trials[trials["estimator"] == "gd"]
    for name, fits in (("LP", lp), ("GD", descent)):
        gain = _build_samples(fits, trials["typical"] - error)
        yield f"{name} beats the typical interpolator ({model})", claims.evaluate_lower_limit(gain, "gain in error")

    # The LP comes very near this bound, so the claim is that nothing beats it by more than the tolerance.
    excess = _build_samples(trials, error / trials["bayes_unit"] - 1)
    result = claims.evaluate_lower_limit(excess, "error over that of Bayes at unit norm, minus 1", -tolerance)
    yield f"neither beats Bayes at unit norm by more than {tolerance:.0%} ({model})", result

    relative_error = _build_samples(lp, error / trials["lp_limit"] - 1)
    result = claims.evaluate_equivalence(relative_error, "error over its limit, minus 1", tolerance)
    yield f"LP follows its limit as we derive it ({model})", result

    norm_error = (1 - lp["norm"]).abs().max()
    result = make_exact_result(norm_error <= _NORM_TOLERANCE, norm_error, "largest |1 - norm|", "every fit")
    yield f"the LP's norm saturates ({model})", result if lp["norm"].count() else _NOT_SEPARABLE

    has_interpolator = (lp["outcome"] == FitStatus.INTERPOLATES.label).to_numpy()
    is_failure = (descent["outcome"] == FitStatus.MISSED_MARGIN.label).to_numpy()[has_interpolator]
    evidence = f"runs that missed it, of {len(is_failure)} on data that has an interpolator"
    result = make_exact_result(not is_failure.any(), is_failure.sum(), evidence, "every fit")
    yield f"GD reaches its margin ({model})", result if len(is_failure) else _NOT_SEPARABLE


def evaluate_claims(analysis: Analysis, tables: Tables) -> ClaimResults:
    """Compare the LP and gradient descent in `tables` with the theory, for each model."""
    theory = tables["theory"].drop(columns=["trial", "kappa", "snr"])
    trials = _select_alphas(analysis, tables["trials"]).merge(theory, on=["model", "alpha"])
    for model, table in trials.groupby("model"):
        yield from _evaluate_model(model, table)
    result = make_not_run_result("its numbers are not public; the theory is checked instead")
    yield "matches the published Figure 1", result
