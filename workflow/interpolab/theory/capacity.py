"""The capacity: the largest alpha at which interpolators exist. For kappa < 0 the formula is only an upper bound.

Let U be the margin of a new sample under a unit vector with overlap x. Interpolators with that overlap exist up to
alpha = (1 - x^2) / E[max(kappa - U, 0)^2]. The capacity is the maximum of this over x.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from interpolab.common.errors import NotInterpolableError
from interpolab.theory.broadcasting import Floats, apply_elementwise
from interpolab.theory.links import Link
from interpolab.theory.models import LabelModel, check_alpha, check_kappa
from interpolab.theory.roots import find_root

ALMOST_ONE = 1 - 1e-12
_MIN_CAPACITY_GAP = 1e-6  # If alpha is relatively closer to the capacity than this, q rounds to 1.
_MAX_NOISELESS_OVERLAP = 1 - 1e-9  # The largest overlap that is tried if the capacity is infinite.
_TINY = 1e-250


@dataclass(frozen=True)
class Capacity:
    """The point at which the set of interpolators vanishes."""

    alpha: Floats
    x: Floats  # The overlap of the last remaining interpolators.


def _compute_capacity_at_overlap(model: LabelModel, kappa: float, x: float) -> tuple[float, float]:
    """Return the capacity at overlap `x`, and the residual of the stationarity condition for its maximum over x."""
    quadrature = model.build_margin_quadrature(x, kappa)
    violations = np.maximum(kappa - quadrature.nodes, 0)
    alpha = (1 - x * x) / max(quadrature.weights @ violations**2, _TINY)
    return float(alpha), x - alpha * float(quadrature.tilted_weights @ violations)


def _maximize_capacity(model: LabelModel, kappa: float) -> tuple[float, float]:
    """Return the capacity of `model` at margin `kappa`, and the overlap that attains it."""
    check_kappa(kappa)
    _, residual = _compute_capacity_at_overlap(model, kappa, ALMOST_ONE)
    if residual <= 0:
        return np.inf, 1.0  # The labels are effectively noiseless, so the signal itself interpolates.
    x = find_root(lambda x: _compute_capacity_at_overlap(model, kappa, x)[1], 0, ALMOST_ONE)
    return _compute_capacity_at_overlap(model, kappa, x)[0], x


def capacity(model: str | Link, kappa: ArrayLike, snr: ArrayLike) -> Capacity:
    """Return the largest n / d at which some unit vector has every margin at least kappa, as n and d grow.

    For kappa < 0 this is only an upper bound.

    Parameters
    ----------
    model : "gmm", "logistic" or a link function
        As in `typical_overlap`.
    kappa, snr : float or array

    Returns
    -------
    Capacity
        The ratio `alpha` and the overlap `x` of the last interpolators. Noiseless labels can make `alpha` infinite.

    Examples
    --------
    >>> from interpolab import capacity
    >>> capacity("gmm", kappa=0, snr=[1e-9, 1]).alpha.round(2)
    array([2. , 3.7])
    """

    def solve_scalar(kappa: float, snr: float) -> tuple[float, float]:
        return _maximize_capacity(LabelModel(model, snr), kappa)

    return Capacity(*apply_elementwise(solve_scalar, kappa=kappa, snr=snr))


def find_feasible_overlaps(model: LabelModel, alpha: float, kappa: float) -> tuple[float, float]:
    """Return the interval of non-negative overlaps that interpolators have, with both ends moved slightly inwards.

    Raises NotInterpolableError if `alpha` exceeds the capacity of `model` at margin `kappa`.
    """
    check_alpha(alpha)
    max_alpha, peak_x = _maximize_capacity(model, kappa)
    if alpha >= max_alpha * (1 - _MIN_CAPACITY_GAP):
        raise NotInterpolableError(
            f"alpha={alpha:g} exceeds the capacity {max_alpha:.6g} of the {model} "
            f"at kappa={kappa:g}, snr={model.snr:g}: no interpolator exists"
        )

    def compute_slack(x: float) -> float:
        return np.log(_compute_capacity_at_overlap(model, kappa, x)[0] / alpha) - _MIN_CAPACITY_GAP / 2

    max_x = 1 - _MIN_CAPACITY_GAP * (1 - peak_x) if peak_x < 1 else _MAX_NOISELESS_OVERLAP
    low = 0.0 if compute_slack(0.0) > 0 else find_root(compute_slack, 0, min(peak_x, max_x))
    high = max_x if compute_slack(max_x) > 0 else find_root(compute_slack, peak_x, max_x)
    return low, high
