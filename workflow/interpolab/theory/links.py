"""The likelihood of a label as a function of its margin y <X, theta>, and its convolution with a Gaussian."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike
from scipy.special import expit

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError
from interpolab.theory.quadrature import (
    INTEGRATION_BOUND,
    MAX_PANEL_WIDTH,
    Breakpoint,
    build_composite_rule,
    normal_pdf,
)

Link = Callable[[Array], ArrayLike]  # Maps scores to P(y = +1 | score).

MIN_SMOOTHING_STD = 1e-7  # With less smoothing, the derivative of a jump cannot be integrated in float64.
_CHEBYSHEV_DEGREE = 16
_CHEBYSHEV_POINTS = chebyshev.chebpts2(_CHEBYSHEV_DEGREE + 1)
# This matrix maps the values at those points to the last three Chebyshev coefficients.
_TRAILING_COEFFICIENT_MAP = np.linalg.inv(chebyshev.chebvander(_CHEBYSHEV_POINTS, _CHEBYSHEV_DEGREE))[-3:]
_SMOOTHNESS_TOLERANCE = 1e-7  # A function is smooth on an interval if those coefficients are below this.
_MAX_INTERVAL_LENGTH = 3.0
_BISECTION_STEPS = 45
_JUMP_OFFSET = 1e-11  # The search resumes this far after a breakpoint.
_SINGULARITY_RADIUS = 1e-3  # A breakpoint is a jump or a kink if the link is not smooth within this distance of it.
_MAX_BREAKPOINTS = 40
_BREAKPOINT_DECIMALS = 9  # Breakpoints of the two labels are merged if they agree to this many decimals.
_SYMMETRY_TOLERANCE = 1e-12
_CENTRAL_EDGES = np.linspace(-INTEGRATION_BOUND, INTEGRATION_BOUND, 7)
_TAIL_EDGES = np.array([12.0, 16, 21, 28, 37])  # The Gaussian density underflows after the last one.


@dataclass(frozen=True)
class LogisticLikelihood:
    """The likelihood sigmoid(signal_strength * margin), which is the same for both labels."""

    signal_strength: float

    @property
    def breakpoints(self) -> list[Breakpoint]:
        return [(0.0, 1 / self.signal_strength)]

    def compute_gaussian_average(self, means: Array, std: float, include_tails: bool = False) -> tuple[Array, Array]:
        """Return the expected likelihood under N(mean, std^2) for each of `means`, and its derivative in the mean.

        The trapezoid rule used here always covers the tails that matter, so `include_tails` has no effect.
        """
        score_std = self.signal_strength * std
        step = 0.7 / max(score_std, 1)  # This resolves the sigmoid, whose poles are at +-i pi.
        step_count = np.ceil((7.5 + min(score_std, 6)) / step)
        z = step * np.arange(-step_count, step_count + 1)
        values = expit(self.signal_strength * means[:, None] + score_std * z)
        weights = step * normal_pdf(z)
        return values @ weights, self.signal_strength * (values - values * values) @ weights


@dataclass(frozen=True)
class LinkLikelihood:
    """The likelihood of one `label` under a custom `link`, which may have jumps and kinks at unknown locations."""

    link: Link
    signal_strength: float
    label: int

    def __call__(self, margins: Array) -> Array:
        scores = (self.label * self.signal_strength * margins).ravel()
        try:
            with np.errstate(over="ignore"):  # A link such as 1 / (1 + exp(-score)) overflows harmlessly.
                probabilities = np.broadcast_to(np.asarray(self.link(scores), float), scores.shape)
        except (TypeError, ValueError) as error:
            raise InputError(f"a link must map an array of scores to their probabilities: {error}") from error
        low, high = probabilities.min(), probabilities.max()
        if not (low >= 0 and high <= 1):
            raise InputError(f"a link must return probabilities, not values from {low:g} to {high:g}")
        return (probabilities if self.label > 0 else 1 - probabilities).reshape(margins.shape)

    def _is_smooth(self, low: float, high: float) -> bool:
        """Return True if a Chebyshev interpolant approximates the likelihood well from `low` to `high`."""
        values = self(low + (high - low) * (1 + _CHEBYSHEV_POINTS) / 2)
        return bool(np.abs(_TRAILING_COEFFICIENT_MAP @ values).max() < _SMOOTHNESS_TOLERANCE)

    def _find_smooth_end(self, start: float, limit: float) -> float:
        """Return the end of the longest smooth interval from `start`, by bisection up to `limit`."""
        end = start
        for _ in range(_BISECTION_STEPS):
            middle = (end + limit) / 2
            if self._is_smooth(start, middle):
                end = middle
            else:
                limit = middle
        return end

    @cached_property
    def breakpoints(self) -> list[Breakpoint]:
        """The points between which the likelihood is nearly polynomial. A jump or a kink has width zero."""
        locations: list[float] = []
        start = -INTEGRATION_BOUND
        while start < INTEGRATION_BOUND:
            if self._is_smooth(start, start + _MAX_INTERVAL_LENGTH):
                start += _MAX_INTERVAL_LENGTH / 2  # The intervals overlap, so a breakpoint at an end is not missed.
                continue
            locations.append(self._find_smooth_end(start, start + _MAX_INTERVAL_LENGTH))
            start = locations[-1] + _JUMP_OFFSET
            if len(locations) > _MAX_BREAKPOINTS:
                raise InputError(f"the link is too irregular to integrate: it has over {_MAX_BREAKPOINTS} breakpoints")
        gaps = [high - low for low, high in pairwise([-np.inf, *locations, np.inf])]
        breakpoints = []
        for location, adjacent_gaps in zip(locations, pairwise(gaps), strict=True):
            is_smooth = self._is_smooth(location - _SINGULARITY_RADIUS, location + _SINGULARITY_RADIUS)
            breakpoints.append((location, min(*adjacent_gaps, MAX_PANEL_WIDTH) if is_smooth else 0.0))
        return breakpoints

    def compute_gaussian_average(self, means: Array, std: float, include_tails: bool = False) -> tuple[Array, Array]:
        """Return the expected likelihood under N(mean, std^2) for each of `means`, and its derivative in the mean.

        `include_tails` extends the quadrature, so that very small averages have an accurate logarithm.
        """
        std = max(std, MIN_SMOOTHING_STD)
        fixed_edges = _CENTRAL_EDGES
        if include_tails:
            fixed_edges = np.concatenate([-_TAIL_EDGES[::-1], _CENTRAL_EDGES, _TAIL_EDGES])
        breakpoint_edges = (np.array([location for location, _ in self.breakpoints]) - means[:, None]) / std
        breakpoint_edges = np.clip(breakpoint_edges, fixed_edges[0], fixed_edges[-1])
        z, weights = build_composite_rule(np.sort(np.hstack([np.tile(fixed_edges, (len(means), 1)), breakpoint_edges])))
        weights *= normal_pdf(z)
        values = self(means[:, None] + std * z)
        averages = np.sum(weights * values, axis=1) / weights.sum(axis=1)
        return averages, np.sum(weights * z * (values - averages[:, None]), axis=1) / std


Likelihood = LogisticLikelihood | LinkLikelihood


def build_likelihoods(link: Link, signal_strength: float) -> tuple[LinkLikelihood, ...]:
    """Return the likelihoods of the labels +1 and -1 under `link`, or only the first if the two are equal."""
    positive = LinkLikelihood(link, signal_strength, 1)
    negative = LinkLikelihood(link, signal_strength, -1)
    locations = sorted(location for location, _ in positive.breakpoints + negative.breakpoints)
    edges = np.round([-INTEGRATION_BOUND, *locations, INTEGRATION_BOUND], _BREAKPOINT_DECIMALS)
    s, weights = build_composite_rule(np.union1d(edges, _CENTRAL_EDGES))
    if (weights * normal_pdf(s)) @ (s * (positive(s) + negative(s))) < _SMOOTHNESS_TOLERANCE:
        raise InputError("a link must make the label positively correlated with the score, and this one does not")
    return (positive,) if np.abs(positive(s) - negative(s)).max() < _SYMMETRY_TOLERANCE else (positive, negative)
