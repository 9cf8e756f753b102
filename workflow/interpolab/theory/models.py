"""The data models of Chen & El Alaoui, each represented by the distribution of S, and their test errors."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError
from interpolab.theory.broadcasting import Floats, apply_elementwise
from interpolab.theory.links import MIN_SMOOTHING_STD, Likelihood, Link, LogisticLikelihood, build_likelihoods
from interpolab.theory.quadrature import INTEGRATION_BOUND, Breakpoint, build_quadrature_panels, normal_pdf

MODELS = ("gmm", "logistic")
_MAX_BREAKPOINT_DISTANCE = 32.0  # In standard deviations. The density underflows soon after.
_BREAKPOINT_PADDING = 5.0  # The quadrature extends at least this many standard deviations below each breakpoint.
_TINY = 1e-150


@dataclass(frozen=True)
class Quadrature:
    """A quadrature rule for U = x S + noise_std Z, where Z is standard normal.

    E[f(U)] = weights @ f(nodes), and E[h(S) f(U)] = tilted_weights @ f(nodes).
    """

    nodes: Array
    weights_by_label: Array  # One row per label, or a single row if the model is symmetric in the labels.
    tilted_weights_by_label: Array

    @property
    def weights(self) -> Array:
        return self.weights_by_label.sum(axis=0)

    @property
    def tilted_weights(self) -> Array:
        return self.tilted_weights_by_label.sum(axis=0)


@dataclass(frozen=True)
class LabelModel:
    """The Gaussian mixture ("gmm"), or Gaussian features with labels from the "logistic" link or a custom link."""

    name: str | Link
    snr: float

    def __post_init__(self) -> None:
        if not callable(self.name) and self.name not in MODELS:
            raise InputError(f"model must be one of {', '.join(MODELS)} or a link function, not {self.name!r}")
        if not 0 < self.snr < np.inf:
            raise InputError(f"snr must be positive, not {self.snr}")

    def __str__(self) -> str:
        return "model with this link" if callable(self.name) else f"{self.name} model"

    @property
    def signal_strength(self) -> float:
        return float(np.sqrt(self.snr))

    @property
    def is_mixture(self) -> bool:
        return self.name == "gmm"

    @cached_property
    def likelihoods(self) -> tuple[Likelihood, ...]:
        if callable(self.name):
            return build_likelihoods(self.name, self.signal_strength)
        return () if self.is_mixture else (LogisticLikelihood(self.signal_strength),)

    def list_breakpoints(self, std: float) -> list[Breakpoint]:
        """Return the breakpoints of the likelihoods after convolution with a Gaussian of standard deviation `std`."""
        std = max(std, MIN_SMOOTHING_STD)
        breakpoints = [point for likelihood in self.likelihoods for point in likelihood.breakpoints]
        return [(location, max(width, std)) for location, width in breakpoints]

    def build_quadrature(self, x: float, noise_std: float, breakpoints: Iterable[Breakpoint]) -> Quadrature:
        """Return a rule for U = x S + noise_std Z that is accurate for integrands with these `breakpoints` in U."""
        scale = max(np.hypot(x, noise_std), _TINY)
        mean = x * self.signal_strength if self.is_mixture else 0.0
        # The rule is built in the standardised variable t = (U - mean) / scale.
        t_breakpoints = []
        for location, width in breakpoints:
            t_location = float(np.clip((location - mean) / scale, -_MAX_BREAKPOINT_DISTANCE, _MAX_BREAKPOINT_DISTANCE))
            t_breakpoints.append((t_location, min(width / scale, 2 / (1 + abs(t_location)))))
        low = min([-INTEGRATION_BOUND, *(t_location - _BREAKPOINT_PADDING for t_location, _ in t_breakpoints)])
        # In a link model, S given t is N(slope * t, conditional_std^2), reweighted by the likelihood.
        slope, conditional_std = (x / scale, noise_std / scale) if x else (0.0, 1.0)
        if slope:
            link_breakpoints = self.list_breakpoints(conditional_std)
            t_breakpoints += [(location / slope, width / abs(slope)) for location, width in link_breakpoints]
        t, weights = build_quadrature_panels(low, INTEGRATION_BOUND, t_breakpoints)
        weights = weights * normal_pdf(t)
        if self.is_mixture:
            return Quadrature(mean + scale * t, weights[None], self.signal_strength * weights[None])
        averages = [likelihood.compute_gaussian_average(slope * t, conditional_std) for likelihood in self.likelihoods]
        values, derivatives = np.stack(averages, axis=1)
        weights *= 2 / len(self.likelihoods)
        return Quadrature(scale * t, weights * values, weights * derivatives)

    def build_margin_quadrature(self, x: float, kink: float) -> Quadrature:
        """Return a rule for the margin of a new sample under a unit vector of overlap `x`, with an edge at `kink`."""
        return self.build_quadrature(x, np.sqrt(1 - x * x), [(kink, np.inf)])


def check_overlap(x: float) -> None:
    if not -1 <= x <= 1:
        raise InputError(f"an overlap must be in [-1, 1], not {x}")


def check_alpha(alpha: float) -> None:
    if not 0 < alpha < np.inf:
        raise InputError(f"alpha must be positive, not {alpha}")


def check_kappa(kappa: float) -> None:
    if not np.isfinite(kappa):
        raise InputError(f"kappa must be a finite number, not {kappa}")


def squared_error(overlap: Floats) -> Floats:
    """Return the squared distance between a unit vector and the unit signal vector.

    Parameters
    ----------
    overlap : float or array
        Their inner product.

    Returns
    -------
    float or array

    Examples
    --------
    >>> from interpolab import squared_error
    >>> squared_error(0.75)
    0.5
    """
    return 2 * (1 - overlap)


def zero_one_error(model: str | Link, overlap: ArrayLike, snr: ArrayLike) -> Floats:
    """Return the probability that a linear classifier misclassifies a new sample.

    Parameters
    ----------
    model : "gmm", "logistic" or a link function
        As in `typical_overlap`.
    overlap : float or array
        The cosine between the classifier and the signal.
    snr : float or array

    Returns
    -------
    float or array

    Examples
    --------
    >>> from interpolab import zero_one_error
    >>> zero_one_error("gmm", [0, 0.5, 1], snr=1).round(3)
    array([0.5  , 0.309, 0.159])
    """

    def solve_scalar(overlap: float, snr: float) -> tuple[float]:
        label_model = LabelModel(model, snr)
        check_overlap(overlap)
        if label_model.is_mixture:
            return (ndtr(-label_model.signal_strength * overlap),)
        quadrature = label_model.build_margin_quadrature(overlap, 0.0)
        return (float(quadrature.weights @ (quadrature.nodes < 0)),)

    return apply_elementwise(solve_scalar, overlap=overlap, snr=snr)[0]
