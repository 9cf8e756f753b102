"""The replica-symmetric potential Phi(x, q), equation (3.1) of Chen & El Alaoui, and its stationarity conditions.

A sample's margin under a random draw of theta is U + std W. All draws share U, while the standard normal W is
independent between draws, and std^2 = (1 - x^2)(1 - q). With L(margin) the factor that one sample contributes to the
measure's density,

    Phi(x, q) = alpha E[log E_W L(U + std W)] + q / (2 (1 - q)) + log(std).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import erfcx, expit, log_ndtr, logit

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError
from interpolab.theory.broadcasting import Floats, apply_elementwise
from interpolab.theory.links import Link
from interpolab.theory.models import LabelModel, Quadrature, check_alpha, check_kappa
from interpolab.theory.roots import find_bracket, find_root

MEASURES = ("uniform", "posterior")
_MIN_LOGIT = -600.0
_MAX_LOGIT = 36.0  # Above this, q rounds to 1.
_MIN_LIKELIHOOD = 1e-300
_TINY = 1e-250  # Its logarithm is above _MIN_LOGIT, so the bracket for logit(q) always has a sign change.


def _compute_normal_hazard(v: Array) -> Array:
    """Return pdf(v) / (1 - cdf(v)) for the standard normal distribution."""
    return np.sqrt(2 / np.pi) / erfcx(v / np.sqrt(2))


@dataclass(frozen=True)
class Ensemble:
    """The "uniform" measure on interpolators or the "posterior", for data from `model` at n / d = `alpha`.

    The methods take logit(q), which represents both q and 1 - q accurately.
    """

    model: LabelModel
    measure: str
    alpha: float
    kappa: float = 0.0

    def __post_init__(self) -> None:
        if self.measure not in MEASURES:
            raise InputError(f"measure must be one of {', '.join(MEASURES)}, not {self.measure!r}")
        check_alpha(self.alpha)
        check_kappa(self.kappa)

    def _build_quadrature(self, x: float, logit_q: float) -> tuple[Quadrature, float]:
        """Return a quadrature rule for the shared part U of the margin, and the standard deviation of the rest."""
        std, noise_std = np.sqrt((1 - x * x) * expit([-logit_q, logit_q]))
        breakpoints = [(self.kappa, std)] if self.measure == "uniform" else self.model.list_breakpoints(std)
        return self.model.build_quadrature(x, noise_std, breakpoints), std

    def _compute_log_partition(self, u: Array, std: float) -> tuple[Array, Array]:
        """Return log E_W L(u + std W) and its derivative in `u`, with one row per label if the labels differ."""
        if self.measure == "uniform":
            v = (self.kappa - u) / std
            return log_ndtr(-v), _compute_normal_hazard(v) / std
        if self.model.is_mixture:
            strength = self.model.signal_strength
            return strength * u + (strength * std) ** 2 / 2, np.full(len(u), strength)
        averages = [each.compute_gaussian_average(u, std, include_tails=True) for each in self.model.likelihoods]
        values, derivatives = np.stack(averages, axis=1)
        values = np.maximum(values, _MIN_LIKELIHOOD)
        return np.log(values), derivatives / values

    def compute_potential(self, x: float, logit_q: float) -> float:
        """Return Phi(x, q)."""
        quadrature, std = self._build_quadrature(x, logit_q)
        per_sample = np.sum(quadrature.weights_by_label * self._compute_log_partition(quadrature.nodes, std)[0])
        return float(self.alpha * per_sample + np.exp(logit_q) / 2 + np.log(std))

    def compute_residuals(self, x: float, logit_q: float) -> tuple[float, float]:
        """Return the residuals of the stationarity conditions in x and in q.

        Where the second is zero, the first is a negative multiple of the derivative of Phi in x.
        """
        quadrature, std = self._build_quadrature(x, logit_q)
        derivative = self._compute_log_partition(quadrature.nodes, std)[1]
        prefactor = self.alpha * std * std
        tilted_mean = float(np.sum(quadrature.tilted_weights_by_label * derivative))
        second_moment = float(np.sum(quadrature.weights_by_label * derivative**2))
        return x - prefactor * tilted_mean, logit_q - np.log(prefactor * second_moment + _TINY)

    def find_logit_q(self, x: float) -> float:
        """Return the logit of the q that minimises Phi(x, q), or infinity if no interpolator has overlap `x`."""
        if self.measure == "posterior":  # A root always exists, and a link cannot be integrated at q very close to 1.
            bounds = find_bracket(lambda logit_q: self.compute_residuals(x, logit_q)[1], 0.0)
        elif self.compute_residuals(x, _MAX_LOGIT)[1] <= 0:
            return np.inf
        else:
            bounds = _MIN_LOGIT, _MAX_LOGIT
        return find_root(lambda logit_q: self.compute_residuals(x, logit_q)[1], *bounds)

    def is_stable(self, x: float, logit_q: float) -> bool:
        """Return whether the de Almeida-Thouless condition holds. It always does for a posterior at its saddle."""
        if self.measure == "posterior":
            return True
        quadrature, std = self._build_quadrature(x, logit_q)
        v = (self.kappa - quadrature.nodes) / std
        hazard = _compute_normal_hazard(v)
        curvature = np.clip(hazard * (hazard - v), 0, 1)
        return bool(self.alpha * quadrature.weights @ curvature**2 < 1)


def potential(
    model: str | Link, measure: str, alpha: ArrayLike, kappa: ArrayLike, snr: ArrayLike, x: ArrayLike, q: ArrayLike
) -> Floats:
    """Return Chen & El Alaoui's Phi(x, q). Its sup over x of the inf over q is a measure's log mass per dimension.

    Parameters
    ----------
    model, alpha, kappa, snr
        As in `typical_overlap`.
    measure : "uniform" or "posterior"
        The uniform measure on interpolators, or the posterior, which ignores kappa.
    x : float or array
        The overlap with the signal, in (-1, 1).
    q : float or array
        The cosine between two draws after removing their components along the signal, in [0, 1).

    Returns
    -------
    float or array

    Examples
    --------
    >>> from interpolab import potential
    >>> round(potential("gmm", "uniform", alpha=1, kappa=0, snr=1, x=0, q=0), 4)  # log(1/2)
    -0.6931
    """

    def solve_scalar(alpha: float, kappa: float, snr: float, x: float, q: float) -> tuple[float]:
        if not (-1 < x < 1 and 0 <= q < 1):
            raise InputError(f"x must be in (-1, 1) and q in [0, 1), not x={x} and q={q}")
        ensemble = Ensemble(LabelModel(model, snr), measure, alpha, kappa)
        return (ensemble.compute_potential(x, max(logit(q), _MIN_LOGIT)),)

    return apply_elementwise(solve_scalar, alpha=alpha, kappa=kappa, snr=snr, x=x, q=q)[0]
