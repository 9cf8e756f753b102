"""Scalar root finding for the fixed-point equations."""

from collections.abc import Callable

from scipy.optimize import brentq

from interpolab.common.errors import UncertifiedError

RESIDUAL_TOLERANCE = 1e-8
_MAX_DOUBLINGS = 20


def find_root(function: Callable[[float], float], low: float, high: float) -> float:
    """Return a root of `function` between `low` and `high` by Brent's method, and verify its residual.

    The tolerance is absolute, so `function` must be scaled to order one.
    """
    try:
        root = brentq(function, low, high, xtol=1e-15, rtol=1e-14, maxiter=200)
    except (ValueError, RuntimeError) as error:
        raise UncertifiedError(f"a fixed point was not found between {low:g} and {high:g}: {error}") from error
    residual = function(root)
    if not abs(residual) <= RESIDUAL_TOLERANCE:
        raise UncertifiedError(f"a fixed point has residual {residual:.1e} (tolerance {RESIDUAL_TOLERANCE:.0e})")
    return float(root)


def find_bracket(increasing_function: Callable[[float], float], start: float) -> tuple[float, float]:
    """Return an interval that contains the root of `increasing_function`, by doubling steps from `start`."""
    step = -1.0 if increasing_function(start) > 0 else 1.0
    for _ in range(_MAX_DOUBLINGS):
        end = start + step
        if increasing_function(end) * step >= 0:
            return min(start, end), max(start, end)
        start = end
        step *= 2
    raise UncertifiedError(f"a fixed point could not be bracketed; the search ended at {start:g}")
