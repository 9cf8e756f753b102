"""The hooks of `sampled_interpolators`: uniformly sampled interpolators against the theory of the typical one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from interpolab.analyses.analysis import Analysis, Tables
from interpolab.analyses.summaries import add_failure_counts
from interpolab.experiments.samples import FitStatus
from interpolab.plotting import style
from interpolab.stats import claims
from interpolab.stats.paired_samples import CONFIDENCE_LEVEL, PairedSamples
from interpolab.stats.verdicts import (
    HOLDS,
    INCONCLUSIVE,
    MEAN,
    ClaimResult,
    ClaimResults,
    select_verdict,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from interpolab.plotting.figure_layout import FigureLayout

_KEYS = ["panel", "model", "kappa", "alpha", "d"]
_BIN_EDGES = np.linspace(-1, 1, 101)
_OVERLAP_LABELS = {"x": "signal overlap $x$", "q": "replica overlap $q$"}
_OVERLAP_TOLERANCE = 0.02  # About twice the half-width of the default run's confidence intervals.
_MAX_UNMIXED_FRACTION = 0.01  # R-hat is itself noisy, and flags a few chains that have mixed.
_CLEARANCE_TOLERANCE = 0.02


def _get_trials(tables: Tables) -> pd.DataFrame:
    """Return the trials with the columns `panel`, `model` and `x`, as the summary names them."""
    trials = tables["trials"]
    return trials.assign(panel=trials["estimator"], model=trials["law"], x=trials["overlap"])


def _compute_histogram(key_values: tuple[object, ...], runs: pd.DataFrame) -> pd.DataFrame:
    """Return the summary rows of the histogram of the single draws in `runs`, whose `_KEYS` are `key_values`."""
    overlaps = runs.filter(like="draw_").to_numpy()
    counts = np.histogram(overlaps[np.isfinite(overlaps)], _BIN_EDGES)[0]
    bins = {"panel": "bin", "x": (_BIN_EDGES[1:] + _BIN_EDGES[:-1]) / 2, "share": counts / max(counts.sum(), 1)}
    return pd.DataFrame(dict(zip(_KEYS, key_values, strict=True)) | bins)


def aggregate_trials(analysis: Analysis, tables: Tables) -> pd.DataFrame:
    """Return the sampled and predicted overlaps at each point in `tables`, followed by the bins of the histograms."""
    trials = _get_trials(tables)
    groups = trials.assign(unmixed=trials["outcome"] == FitStatus.UNMIXED.label).groupby(_KEYS)
    points = groups.agg(
        x=("x", "mean"),
        x_se=("x", "sem"),
        q=("q", "mean"),
        q_se=("q", "sem"),
        spread=("spread", "mean"),
        unmixed=("unmixed", "sum"),
    )
    theory = tables["theory"].set_index(["model", "kappa", "alpha"])[["x", "q"]].add_prefix("theory_")
    histograms = [_compute_histogram(key, runs) for key, runs in groups if key[0] == "histogram"]
    summary = pd.concat([points.reset_index().join(theory, on=["model", "kappa", "alpha"]), *histograms])
    return add_failure_counts(summary, trials, _KEYS)


def _draw_overlaps(panels: list[Axes], sampled: pd.DataFrame, theory: pd.DataFrame) -> None:
    """Draw `sampled` and `theory` on the three `panels`: x, q and their residuals."""
    residual_axes = panels[-1]
    residual_axes.axhline(0, color=style.GRAY, linewidth=0.8)
    offset = 0.008 * np.ptp(sampled["alpha"])  # Keeps the error bars from covering each other.
    curves = sampled.groupby("kappa")
    for curve_index, (kappa, curve) in enumerate(curves):
        limit = theory[(theory["kappa"] == kappa) & theory["alpha"].between(*curve["alpha"].agg(["min", "max"]))]
        kwargs = style.get_series_kwargs(curve_index)
        for panel_index, (name, ylabel) in enumerate(_OVERLAP_LABELS.items()):
            axes = panels[panel_index]
            se = curve[f"{name}_se"]
            axes.plot(limit["alpha"], limit[name], color=kwargs["color"], linewidth=1)
            style.plot_errorbars(
                axes, curve["alpha"], curve[name], se, label=rf"sampled, $\kappa = {kappa:g}$", **kwargs
            )
            axes.set(xlabel=style.ALPHA_LABEL, ylabel=ylabel)
            shifted_alphas = curve["alpha"] + offset * (2 * curve_index + panel_index - len(curves))
            residuals = curve[name] - curve[f"theory_{name}"]
            fillstyle = "full" if name == "x" else "none"
            style.plot_errorbars(residual_axes, shifted_alphas, residuals, se, fillstyle=fillstyle, **kwargs)
    residual_axes.set(xlabel=style.ALPHA_LABEL, ylabel="sampled $-$ theory", title="residuals: $x$ filled, $q$ hollow")


def _draw_histograms(axes: Axes, table: pd.DataFrame) -> None:
    first_color_index = table.loc[table["panel"] == "curve", "kappa"].nunique()
    for index, (d, bins) in enumerate(table[table["panel"] == "bin"].groupby("d"), first_color_index):
        axes.step(bins["x"], bins["share"], where="mid", color=style.get_color(index), label=f"$d = {d}$")
    point = table[table["panel"] == "histogram"].iloc[0]
    predicted = np.nan_to_num(point["theory_x"])
    axes.axvline(predicted, color=style.GRAY, linewidth=1, label="theory (lines)")
    axes.set(xlim=(predicted - 0.5, predicted + 0.5), xlabel="overlap $x$ of single draws", ylabel="share of draws")
    axes.set_title(rf"$\alpha = {point['alpha']:g}$, $\kappa = {point['kappa']:g}$")


def draw_plot(analysis: Analysis, tables: Tables, layout: FigureLayout) -> None:
    """Draw the overlaps, residuals and histograms in `tables` on `layout`, with one column per model."""
    panels = layout.create_panels(analysis.title, analysis.subtitle, 8, 2, aspect=0.52)
    for column, (model, table) in enumerate(tables["summary"].groupby("model")):
        *curve_panels, histogram_axes = panels[column::2]
        theory = tables["theory"][tables["theory"]["model"] == model].sort_values("alpha")
        _draw_overlaps(curve_panels, table[table["panel"] == "curve"], theory)
        _draw_histograms(histogram_axes, table)
        for axes in curve_panels[:2]:
            axes.set_title(style.MODEL_TITLES[model])


def _evaluate_mixing(trials: pd.DataFrame, trial_count: int) -> ClaimResult:
    """Test with a binomial test that few runs in `trials` are flagged as unmixed."""
    run_count = trials["rhat"].count()
    unmixed_count = (trials["outcome"] == FitStatus.UNMIXED.label).sum()
    p_value = bdtrc(unmixed_count - 1, run_count, _MAX_UNMIXED_FRACTION) if unmixed_count else 1
    evidence = (
        f"share of runs flagged; worst R-hat {trials['rhat'].max():.3f}, "
        f"least effective size {trials['effective_size'].min():.0f}"
    )
    holds = unmixed_count < _MAX_UNMIXED_FRACTION * run_count
    verdict = select_verdict(holds, p_value < 1 - CONFIDENCE_LEVEL, trial_count)
    method = f"split R-hat and effective size; under {_MAX_UNMIXED_FRACTION:.0%} may be flagged"
    fraction = unmixed_count / max(run_count, 1)
    return ClaimResult(verdict, fraction, evidence=evidence, method=method, trials=trial_count, statistic=MEAN)


def _evaluate_overlaps(trials: pd.DataFrame) -> ClaimResults:
    for model, table in trials.groupby("model"):
        curves = table[table["panel"] == "curve"]
        for name in _OVERLAP_LABELS:
            curves = curves.assign(residual=curves[name] - curves[f"{name}_theory"])
            residuals = PairedSamples.from_trials(curves, ["kappa", "alpha"], "residual")
            result = claims.evaluate_equivalence(residuals, "sampled minus theory", _OVERLAP_TOLERANCE)
            yield f"sampled {name} lies on the theory ({model})", result
        spreads = PairedSamples.from_trials(table[table["panel"] == "histogram"], "d", "spread")
        yield f"the overlap concentrates as d grows ({model})", claims.evaluate_monotonicity(spreads, -1)


def evaluate_claims(analysis: Analysis, tables: Tables) -> ClaimResults:
    """Test the overlaps in `tables` against the theory. They are inconclusive unless the chains have mixed."""
    trials = _get_trials(tables).merge(tables["theory"], on=["model", "kappa", "alpha"], suffixes=("", "_theory"))
    mixing = _evaluate_mixing(trials, analysis.trial_count)
    yield "the chains have mixed", mixing
    for name, result in _evaluate_overlaps(trials):
        yield name, result if mixing.verdict == HOLDS else replace(result, verdict=INCONCLUSIVE)


def compute_diagnostics(analysis: Analysis, tables: Tables) -> Iterator[tuple[str, float, float]]:
    """Yield, for each kappa in `tables`, how far the smallest sampled margin is above it."""
    for kappa, clearance in tables["trials"].groupby("kappa")["clearance"].min().dropna().items():
        yield f"the least margin above kappa={kappa:g}", clearance, _CLEARANCE_TOLERANCE
