"""The limiting overlaps of the cone program and of the max-l2-margin classifier, by Gordon's comparison theorem.

Let U be the margin of a new sample. Fitting a sample increases its margin by D(U) = max(target - U, min_increase).
Each algorithm fixes one of those two parameters. The other one and the overlap x solve

    x = alpha E[h D]    and    1 - x^2 = alpha E[D^2].
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from interpolab.theory.broadcasting import Floats, apply_elementwise
from interpolab.theory.capacity import ALMOST_ONE, find_feasible_overlaps
from interpolab.theory.links import Link
from interpolab.theory.models import LabelModel, check_alpha
from interpolab.theory.roots import find_root

_Parametrisation = Callable[[float], tuple[float, float]]  # Maps the unknown parameter to (target, min_increase).
_Bracket = tuple[float, float]


def _solve_fixed_point(
    model: LabelModel, alpha: float, parametrise: _Parametrisation, parameter_bracket: _Bracket, x_bracket: _Bracket
) -> tuple[float, float]:
    """Solve the two equations by nested root finding in the given brackets. Return x and the unknown parameter."""

    def compute_residuals(x: float, parameter: float) -> tuple[float, float]:
        target, min_increase = parametrise(parameter)
        quadrature = model.build_margin_quadrature(x, target - min_increase)
        increases = np.maximum(target - quadrature.nodes, min_increase)
        # The divisor keeps this residual of order one at any alpha.
        overlap_residual = (x - alpha * float(quadrature.tilted_weights @ increases)) / (1 + np.sqrt(alpha))
        return overlap_residual, 1 - x * x - alpha * quadrature.weights @ increases**2

    def find_parameter(x: float) -> float:
        return find_root(lambda parameter: compute_residuals(x, parameter)[1], *parameter_bracket)

    def compute_overlap_residual(x: float) -> float:
        return compute_residuals(x, find_parameter(x))[0]

    # At very large alpha, the cone program's overlap is the largest feasible one, which the bracket just excludes.
    x = x_bracket[1] if compute_overlap_residual(x_bracket[1]) <= 0 else find_root(compute_overlap_residual, *x_bracket)
    return x, find_parameter(x)


def lp_overlap(model: str | Link, alpha: ArrayLike, kappa: ArrayLike, snr: ArrayLike) -> Floats:
    """Return the limiting overlap of `cone_program`'s solution with the signal, assuming that the solution has norm 1.

    Parameters
    ----------
    model, alpha, kappa, snr
        As in `typical_overlap`.

    Returns
    -------
    float or array

    Examples
    --------
    >>> from interpolab.theory.algorithms import lp_overlap
    >>> lp_overlap("gmm", alpha=[0.1, 1], kappa=0, snr=1).round(2)
    array([0.3, 0.7])
    """

    def solve_scalar(alpha: float, kappa: float, snr: float) -> tuple[float, float]:
        label_model = LabelModel(model, snr)
        x_bracket = find_feasible_overlaps(label_model, alpha, kappa)
        return _solve_fixed_point(
            label_model, alpha, lambda increase: (kappa, increase), (0, 2 / np.sqrt(alpha)), x_bracket
        )

    return apply_elementwise(solve_scalar, alpha=alpha, kappa=kappa, snr=snr)[0]


def max_margin_overlap(model: str | Link, alpha: ArrayLike, snr: ArrayLike) -> tuple[Floats, Floats]:
    """Return the limits of the max-l2-margin classifier's overlap with the signal and of its margin.

    Parameters
    ----------
    model, alpha, snr
        As in `typical_overlap`.

    Returns
    -------
    overlap, margin : float or array
        Above the capacity, the margin is negative and is only an upper bound.

    Examples
    --------
    >>> from interpolab.theory.algorithms import max_margin_overlap
    >>> [round(value, 2) for value in max_margin_overlap("gmm", alpha=1, snr=1)]
    [0.53, 0.77]
    """

    def solve_scalar(alpha: float, snr: float) -> tuple[float, float]:
        label_model = LabelModel(model, snr)
        check_alpha(alpha)
        bound = 10 + label_model.signal_strength + 2 / np.sqrt(alpha)  # This exceeds any possible margin.
        return _solve_fixed_point(label_model, alpha, lambda margin: (margin, 0.0), (-bound, bound), (0, ALMOST_ONE))

    overlap, margin = apply_elementwise(solve_scalar, alpha=alpha, snr=snr)
    return overlap, margin
