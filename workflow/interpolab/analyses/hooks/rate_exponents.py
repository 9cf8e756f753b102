"""The hooks of Figures 1, 2 and 5 of Donhauser et al., which plot the exponents of their theorems."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from interpolab.analyses.analysis import Analysis, Tables
from interpolab.plotting import style
from interpolab.theory.rates import EXPONENTS

if TYPE_CHECKING:
    from interpolab.plotting.figure_layout import FigureLayout

_BETA_COUNT = 301
_MAX_LINE_WIDTH = 4.6  # In points.
_MIN_LINE_WIDTH = 1.0
_UNIFORM_CONVERGENCE = "uniform_convergence"


def aggregate_trials(analysis: Analysis, tables: Tables) -> pd.DataFrame:
    """Tabulate the exponent of each bound in the parameters of `analysis` against beta. `tables` is empty."""
    parameters = analysis.parameters
    beta = np.linspace(1, parameters["beta_max"], _BETA_COUNT)
    return pd.concat(
        pd.DataFrame({"bound": bound, "p": p, "beta": beta, "exponent": EXPONENTS[bound](beta, p) + 0.0})
        for bound in parameters["bounds"]
        for p in parameters["p_values"]
    )


def draw_plot(analysis: Analysis, tables: Tables, layout: FigureLayout) -> None:
    """Draw the exponents in `tables` on `layout`, with one colour per p."""
    (axes,) = layout.create_panels(analysis.title, analysis.subtitle)
    by_p = tables["summary"].groupby("p")
    # The curves overlap in part, so each is thinner than the one beneath it.
    widths = np.linspace(_MAX_LINE_WIDTH, _MIN_LINE_WIDTH, len(by_p)) if len(by_p) > 1 else [2 * _MIN_LINE_WIDTH]
    for index, (p, curves) in enumerate(by_p):
        for bound, curve in curves.groupby("bound"):
            if bound == _UNIFORM_CONVERGENCE:
                kwargs: style.PlotKwargs = {"linestyle": (2 * index, (2, 1.2)), "linewidth": 1.1, "zorder": 3}
            else:
                kwargs = {"label": f"$p = {p:g}$", "linewidth": widths[index], "solid_capstyle": "butt"}
            axes.plot(curve["beta"], curve["exponent"], color=style.get_color(index, len(by_p)), **kwargs)
    if _UNIFORM_CONVERGENCE in analysis.parameters["bounds"]:
        style.add_legend_entry(axes, "earlier bound (Theorem 2.2)", linestyle=(0, (2, 1.2)), linewidth=1.1)
    axes.axhline(0, color="black", linestyle="-.", linewidth=0.6, label="$p = 1$ and $p = 2$")
    axes.axhline(-1, color="black", linestyle=":", linewidth=0.8, label="minimax rate")
    axes.set(xlabel=r"$\beta = \log d \,/\, \log n$", ylabel=r"exponent $\alpha$")
