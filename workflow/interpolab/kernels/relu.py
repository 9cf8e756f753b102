"""The effect of an infinitely wide ReLU layer on a pair of inputs: the arc-cosine kernel of Cho and Saul (2009).

The state of a pair is two numbers. `squared_distance` is the mean squared difference of the two activations, and
`tangent` is twice the kernel of the layers so far. Tracking the distance instead of the covariance keeps the angle
between similar inputs accurate, where the arccos of a cosine near 1 would lose half of the digits.

`apply_relu` is plain Python, which numba compiles both for the CPU and for CUDA.
"""

import math
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, polynomial

_MIN_STD_PRODUCT = 1e-30  # Keeps the angle between all-zero inputs finite.

f32 = np.float32  # A float32 constant never promotes the type of an expression.
Real = np.floating
Kind = Literal["ntk", "nngp"]


class ReluSeries(NamedTuple):
    """Polynomial coefficients in u = 1 - cos(angle) on [0, 1], with the highest degree first."""

    angle: tuple[Real, ...]  # angle / (pi sqrt(u))
    correction: tuple[Real, ...]  # the ReLU's increase of the cosine, divided by u^1.5
    tangent_weight: Real  # the weight of the previous layers' kernel: 1 for the NTK, 0 for the NNGP


@cache
def fit_relu_series(dtype: type[Real], degree: int, kind: Kind) -> ReluSeries:
    """Fit the polynomials of `degree` by weighted least squares at Chebyshev nodes, with coefficients of `dtype`.

    Degree 4 approximates the angle and the cosine to 2e-6. Each further degree gains a factor of about 6.
    """
    u = (1 + chebyshev.chebpts1(100)) / 2
    angle = np.arccos(1 - u)
    correction = (np.sin(angle) - angle * np.cos(angle)) / np.pi

    def fit_polynomial(values: np.ndarray, degree: int) -> tuple[Real, ...]:
        return tuple(map(dtype, polynomial.polyfit(u, values, degree, w=np.sqrt(u))[::-1]))

    return ReluSeries(
        angle=fit_polynomial(angle / np.pi / np.sqrt(u), degree),
        correction=fit_polynomial(correction / u**1.5, degree - 1),
        tangent_weight=dtype(kind == "ntk"),
    )


def apply_relu(
    left_std: Real, right_std: Real, squared_distance: Real, tangent: Real, series: ReluSeries, is_first_layer: bool
) -> tuple[Real, Real]:
    """Return `squared_distance` and `tangent` after a ReLU that is scaled to preserve the variance.

    `left_std` and `right_std` are the standard deviations of the two pre-activations. If `is_first_layer`, the given
    `tangent` is ignored, because the kernel of the first layer is its covariance.
    """

    def evaluate_polynomial(coefficients: tuple[Real, ...], u: Real) -> Real:
        value = coefficients[0]
        for k in range(1, len(coefficients)):
            value = value * u + coefficients[k]
        return value

    scale = left_std * right_std + f32(_MIN_STD_PRODUCT)
    scale += scale
    scaled_u = squared_distance - (left_std - right_std) * (left_std - right_std)
    # Only raw inputs can be anti-correlated. An obtuse angle is reflected into the range of the series.
    is_obtuse = is_first_layer and scaled_u > scale
    scaled_u = min(max(scale + scale - scaled_u if is_obtuse else scaled_u, f32(0)), scale)
    u = scaled_u / scale
    sqrt_u = math.sqrt(u)
    angle = evaluate_polynomial(series.angle, u)
    correction = scaled_u * evaluate_polynomial(series.correction, u)
    covariance = scale - scaled_u
    tangent = series.tangent_weight * (covariance if is_first_layer else tangent)
    if is_obtuse:
        return squared_distance - covariance - sqrt_u * correction, sqrt_u * (correction - tangent * angle)
    return squared_distance - sqrt_u * correction, (tangent + covariance) + sqrt_u * (correction - tangent * angle)
