"""The hooks of Figure 3a of Donhauser et al.: risk, bias and variance of min-lp-norm regression against p."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from interpolab.analyses.analysis import Analysis, Tables
from interpolab.analyses.hooks.sparse_gaussian import (
    add_bias_and_variance,
    evaluate_best_p,
)
from interpolab.plotting import style
from interpolab.stats import claims
from interpolab.stats.paired_samples import PairedSamples
from interpolab.stats.verdicts import (
    ClaimResults,
)

if TYPE_CHECKING:
    from interpolab.plotting.figure_layout import FigureLayout

_PAPER_DATA = {"n": 100, "d": 5000, "sparsity": 1}
_CURVE_LABELS = {
    "noiseless_risk": "risk, no noise",
    "noisy_risk": "risk, noisy",
    "bias": "bias, noisy",
    "variance": "variance, noisy",
}


def _tabulate_curves(analysis: Analysis, trials: pd.DataFrame) -> pd.DataFrame:
    """Return one row per trial and p, with one column per curve."""
    run_count = analysis.trial_count if analysis.parameters["as_published"] else None
    noisy = add_bias_and_variance(trials[trials["sigma"] > 0], ["p"], run_count)
    noiseless = trials.loc[trials["sigma"] == 0, ["trial", "p", "risk"]].rename(columns={"risk": "noiseless_risk"})
    return noiseless.merge(noisy.rename(columns={"risk": "noisy_risk"}), on=["trial", "p"])


def aggregate_trials(analysis: Analysis, tables: Tables) -> pd.DataFrame:
    """Return the mean and standard error of each curve at each p of the trials in `tables`."""
    curves = _tabulate_curves(analysis, tables["trials"]).groupby("p")[list(_CURVE_LABELS)]
    return curves.mean().join(curves.sem().add_suffix("_se")).reset_index()


def draw_plot(analysis: Analysis, tables: Tables, layout: FigureLayout) -> None:
    """Draw the four curves in `tables` on `layout`, with the published curves if `analysis` has a reference."""
    (axes,) = layout.create_panels(analysis.title, analysis.subtitle)
    summary = tables["summary"]
    for index, (column, label) in enumerate(_CURVE_LABELS.items()):
        mean = summary[column]
        se = summary[f"{column}_se"]
        axes.plot(summary["p"], mean, label=label, markevery=(0.03 * index, 0.12), **style.get_series_kwargs(index))
        style.plot_error_band(axes, summary["p"], mean - se, mean + se, style.get_color(index))
    reference = analysis.read_reference()
    if reference is not None:
        for column in _CURVE_LABELS:
            axes.plot(reference["p"], reference[column], label="published", **style.REFERENCE_KWARGS)
    axes.set(xlabel=style.P_LABEL, ylabel="squared estimation error")


def evaluate_claims(analysis: Analysis, tables: Tables) -> ClaimResults:
    """Test on the trials in `tables` where the best p lies, and that p trades variance for bias."""
    curves = _tabulate_curves(analysis, tables["trials"])
    samples = {name: PairedSamples.from_trials(curves, "p", name) for name in _CURVE_LABELS}
    # In the paper d is 50 times n, far from the heavy tails near d = n, so the mean can always be tested.
    if analysis.experiments[0].data.parameters != _PAPER_DATA:
        samples = {name: values.select_statistic() for name, values in samples.items()}
    yield evaluate_best_p(samples["noiseless_risk"], 0)
    yield evaluate_best_p(samples["noisy_risk"], tables["trials"]["sigma"].max())
    yield "bias rises with p", claims.evaluate_monotonicity(samples["bias"].require_mean(), +1)
    yield "variance falls with p", claims.evaluate_monotonicity(samples["variance"].require_mean(), -1)
