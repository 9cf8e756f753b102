"""The saddle point sup_x inf_q Phi(x, q) of the potential, and the large-deviation rate function of the overlap."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from interpolab.theory.broadcasting import Floats, apply_elementwise
from interpolab.theory.capacity import find_feasible_overlaps
from interpolab.theory.links import Link
from interpolab.theory.models import LabelModel, check_overlap
from interpolab.theory.potential import Ensemble
from interpolab.theory.roots import find_bracket, find_root


@dataclass(frozen=True)
class Saddle:
    """The saddle point of the potential, which describes a typical draw from a measure on the sphere."""

    x: Floats  # The overlap with the signal.
    q: Floats  # The cosine between two draws, orthogonally to the signal.
    phi: Floats  # The log of the measure's total mass, per dimension.
    stable: Floats  # False where replica symmetry breaks, so that the other values are only approximate.


def _find_uniform_saddle(ensemble: Ensemble) -> tuple[float, float]:
    """Return x and logit(q) for the uniform measure of `ensemble`, by nested root finding."""
    bounds = find_feasible_overlaps(ensemble.model, ensemble.alpha, ensemble.kappa)
    x = find_root(lambda x: ensemble.compute_residuals(x, ensemble.find_logit_q(x))[0], *bounds)
    return x, ensemble.find_logit_q(x)


def _find_posterior_saddle(ensemble: Ensemble) -> tuple[float, float]:
    """Return x and logit(q) for the posterior of `ensemble`, by a search along the Nishimori line q / (1 - q) = x."""

    def compute_residual(logit_x: float) -> float:
        return ensemble.compute_residuals(expit(logit_x), np.log(expit(logit_x)))[1]

    logit_x = np.log(ensemble.alpha * ensemble.model.snr)  # This is exact for the Gaussian mixture.
    if not ensemble.model.is_mixture:
        logit_x = find_root(compute_residual, *find_bracket(compute_residual, min(logit_x, 0.0)))
    return expit(logit_x), np.log(expit(logit_x))


def _find_saddle(ensemble: Ensemble) -> tuple[float, float, float, bool]:
    """Return the fields of the `Saddle` of `ensemble`."""
    x, logit_q = _find_uniform_saddle(ensemble) if ensemble.measure == "uniform" else _find_posterior_saddle(ensemble)
    return x, expit(logit_q), ensemble.compute_potential(x, logit_q), ensemble.is_stable(x, logit_q)


def typical_overlap(model: str | Link, alpha: ArrayLike, kappa: ArrayLike, snr: ArrayLike) -> Saddle:
    """Return the overlap of a uniformly drawn interpolator with the signal, as n and d grow (Chen & El Alaoui).

    Parameters
    ----------
    model : "gmm", "logistic" or a link function
        A link maps an array of scores sqrt(snr) <X, theta*> to P(y = +1 | score), for standard Gaussian X.
        It may have jumps.
    alpha : float or array
        n / d, below the `capacity`.
    kappa : float or array
        The lower bound on an interpolator's margins.
    snr : float or array
        The signal-to-noise ratio.

    Returns
    -------
    Saddle
        The overlap `x`; the cosine `q` between two draws, orthogonally to the signal; `phi`, such that a fraction
        exp(d phi) of the sphere interpolates; and whether the replica-symmetric solution is `stable`.
        Array arguments broadcast against each other.

    Examples
    --------
    >>> import numpy as np
    >>> from interpolab import typical_overlap
    >>> typical_overlap("gmm", alpha=[0.5, 1], kappa=0, snr=1).x.round(2)
    array([0.28, 0.42])
    >>> def flips(score):
    ...     return np.where(score > 0, 0.9, 0.1)
    >>> round(typical_overlap(flips, alpha=1, kappa=0, snr=1).x, 2)
    0.39
    """

    def solve_scalar(alpha: float, kappa: float, snr: float) -> tuple[float, ...]:
        return _find_saddle(Ensemble(LabelModel(model, snr), "uniform", alpha, kappa))

    return Saddle(*apply_elementwise(solve_scalar, alpha=alpha, kappa=kappa, snr=snr))


def posterior_overlap(model: str | Link, alpha: ArrayLike, snr: ArrayLike) -> Saddle:
    """Return the overlap of a posterior draw with the signal, under a uniform prior on the sphere.

    Parameters
    ----------
    model, alpha, snr
        As in `typical_overlap`; alpha has no upper limit.

    Returns
    -------
    Saddle
        As in `typical_overlap`. The normalised posterior mean, which is the best unit estimator, has overlap sqrt(x).

    Examples
    --------
    >>> from interpolab import posterior_overlap
    >>> posterior_overlap("gmm", alpha=[1, 3], snr=1).x.round(3)
    array([0.5 , 0.75])
    """

    def solve_scalar(alpha: float, snr: float) -> tuple[float, ...]:
        return _find_saddle(Ensemble(LabelModel(model, snr), "posterior", alpha))

    return Saddle(*apply_elementwise(solve_scalar, alpha=alpha, snr=snr))


def rate_function(
    model: str | Link, measure: str, alpha: ArrayLike, kappa: ArrayLike, snr: ArrayLike, overlaps: ArrayLike
) -> Floats:
    """Return the large-deviation rate of each overlap: a fraction exp(d * rate) of the measure lies near it.

    Parameters
    ----------
    model, alpha, kappa, snr
        As in `typical_overlap`.
    measure : "uniform" or "posterior"
        The uniform measure on interpolators, or the posterior, which ignores kappa.
    overlaps : float or array

    Returns
    -------
    float or array
        The rates: zero at the typical overlap, and -inf where the measure has no mass.

    Examples
    --------
    >>> from interpolab import rate_function
    >>> rate_function("gmm", "uniform", alpha=0.5, kappa=0, snr=1, overlaps=[0.4, 0.6, 1]).round(3)
    array([-0.014, -0.112,   -inf])
    """

    @cache
    def solve_ensemble(alpha: float, kappa: float, snr: float) -> tuple[Ensemble, float]:
        ensemble = Ensemble(LabelModel(model, snr), measure, alpha, kappa)
        _, _, phi, _ = _find_saddle(ensemble)
        return ensemble, phi

    def solve_scalar(alpha: float, kappa: float, snr: float, x: float) -> tuple[float]:
        ensemble, max_phi = solve_ensemble(alpha, kappa, snr)
        check_overlap(x)
        logit_q = ensemble.find_logit_q(x) if abs(x) < 1 else np.inf
        return (-np.inf if logit_q == np.inf else ensemble.compute_potential(x, logit_q) - max_phi,)

    return apply_elementwise(solve_scalar, alpha=alpha, kappa=kappa, snr=snr, overlaps=overlaps)[0]
