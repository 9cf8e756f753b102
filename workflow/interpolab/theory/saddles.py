"""Tables of Chen & El Alaoui's predictions, for the built-in analyses."""

from collections.abc import Callable
from contextlib import suppress
from math import nan

import numpy as np
import pandas as pd

from interpolab.common.errors import NotInterpolableError
from interpolab.theory.algorithms import lp_overlap, max_margin_overlap
from interpolab.theory.capacity import capacity
from interpolab.theory.models import squared_error, zero_one_error
from interpolab.theory.overlaps import posterior_overlap, rate_function, typical_overlap

_OVERLAP_GRID = np.arange(-99, 100) / 100
_INTERPOLATOR_COLUMNS = ("x", "q", "phi", "zero_one_error", "x_max_margin", "x_lp", "typical", "lp_limit")


def _predict_interpolators(model: str, alpha: float, kappa: float, snr: float) -> dict[str, float]:
    typical = typical_overlap(model, alpha, kappa, snr)
    x_lp = lp_overlap(model, alpha, kappa, snr)
    return {
        **vars(typical),
        "zero_one_error": zero_one_error(model, typical.x, snr),
        "x_max_margin": max_margin_overlap(model, alpha, snr)[0],
        "x_lp": x_lp,
        "typical": squared_error(typical.x),
        "lp_limit": squared_error(x_lp),
    }


def tabulate_overlaps(model: str, alpha: float, kappa: float, snr: float) -> pd.DataFrame:
    """Return one row of predictions. If `alpha` exceeds the capacity, those that need an interpolator are NaN."""
    limit = capacity(model, kappa, snr)
    posterior = posterior_overlap(model, alpha, snr)
    row = {
        **dict.fromkeys(_INTERPOLATOR_COLUMNS, nan),
        "stable": True,
        "x_posterior": posterior.x,
        "bayes": 1 - posterior.x,
        "bayes_unit": squared_error(np.sqrt(posterior.x)),
        "capacity": limit.alpha,
        "x_at_capacity": limit.x,
    }
    with suppress(NotInterpolableError):
        row |= _predict_interpolators(model, alpha, kappa, snr)
    return pd.DataFrame([row])


def tabulate_rates(model: str, alpha: float, kappa: float, snr: float, measure: str) -> pd.DataFrame:
    """Return the rate function of `measure` on a grid of overlaps x. It is -inf if `alpha` exceeds the capacity."""
    table = pd.DataFrame({"x": _OVERLAP_GRID, "rate": -np.inf})
    with suppress(NotInterpolableError):
        table["rate"] = rate_function(model, measure, alpha, kappa, snr, _OVERLAP_GRID)
    return table


def interpolate_rate(curve: pd.DataFrame, overlap: float) -> float:
    """Interpolate `curve`, from `tabulate_rates`, linearly at `overlap`. Outside its finite range the rate is -inf."""
    finite = curve[np.isfinite(curve["rate"])]
    return float(np.interp(overlap, finite["x"], finite["rate"], -np.inf, -np.inf)) if len(finite) else -np.inf


TABLES: dict[str, Callable[..., pd.DataFrame]] = {"overlaps": tabulate_overlaps, "rates": tabulate_rates}
