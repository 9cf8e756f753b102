"""Composite Gauss-Legendre quadrature for Gaussian integrals, with panels refined near breakpoints."""

from collections.abc import Iterable

import numpy as np
from numpy.polynomial.legendre import leggauss

from interpolab.common.arrays import Array

INTEGRATION_BOUND = 9.0  # Beyond this many standard deviations, a Gaussian's mass is below float64 precision.
MAX_PANEL_WIDTH = 1.5
_GRADING_RATIO = 2.5  # The ratio between the distances of consecutive panel edges from a breakpoint.
_NODES, _WEIGHTS = leggauss(10)

Breakpoint = tuple[float, float]  # The location and the width of a rapid change in an integrand.


def normal_pdf(t: Array) -> Array:
    """Return the standard normal density at `t`."""
    return np.exp(-t * t / 2) / np.sqrt(2 * np.pi)


def build_composite_rule(edges: Array) -> tuple[Array, Array]:
    """Return nodes and weights for the panels between sorted `edges`. Each row of `edges` gives a row of both."""
    half_widths = np.diff(edges)[..., None] / 2
    nodes = edges[..., :-1, None] + half_widths * (1 + _NODES)
    shape = (*edges.shape[:-1], -1)
    return nodes.reshape(shape), (half_widths * _WEIGHTS).reshape(shape)


def make_graded_offsets(width: float) -> Array:
    """Return panel edges around a breakpoint at zero, whose distances grow geometrically from `width`."""
    offsets = width * _GRADING_RATIO ** np.arange(max(np.log(MAX_PANEL_WIDTH / width) / np.log(_GRADING_RATIO), 0))
    return np.concatenate([-offsets, [0.0], offsets])


def build_quadrature_panels(low: float, high: float, breakpoints: Iterable[Breakpoint] = ()) -> tuple[Array, Array]:
    """Return nodes and weights for the interval from `low` to `high`, refined around each of `breakpoints`."""
    edges = [np.arange(low, high, MAX_PANEL_WIDTH), np.array([high])]
    edges += [location + make_graded_offsets(width) for location, width in breakpoints]
    return build_composite_rule(np.unique(np.clip(np.concatenate(edges), low, high)))
