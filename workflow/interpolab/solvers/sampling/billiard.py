"""The billiard walk on the unit sphere, compiled with numba.

A trajectory follows a great circle and reflects at the boundary of each constraint <z_i, theta> >= lower_bound_i.
These dynamics preserve the uniform measure on the feasible set.

Positions and velocities are augmented vectors (M theta, theta) of length n + d, so that one update also moves the
margins. Angles t are represented by tan(t / 2), which avoids trigonometric functions.
"""

from typing import NamedTuple

import numpy as np

from interpolab.common.arrays import Array
from interpolab.common.compiled import compile_cached

_MAX_REFLECTIONS = 10_000_000
_CACHE_BYTES = 2**26
_TINY = 1e-300  # Prevents division by zero at a point that rounding has put exactly on a boundary.


class Constraints(NamedTuple):
    """The constraint normals z_i, with a direct-mapped cache of their augmented vectors (M z_i, z_i)."""

    rows: Array
    cache: Array  # Constraint i uses slot i % len(cache). Unless n is large, there is a slot for every constraint.
    cached_indices: Array  # The constraint that each slot holds.


def build_constraints(rows: Array) -> Constraints:
    """Return the constraints with normals `rows`, with the cache filled from the first rows."""
    n, d = rows.shape
    slot_count = min(n, max(_CACHE_BYTES // (8 * (n + d)), 2 * d))
    cache = np.hstack([rows[:slot_count] @ rows.T, rows[:slot_count]])
    return Constraints(np.ascontiguousarray(rows), cache, np.arange(slot_count))


@compile_cached(fastmath={"contract", "reassoc"})
def _get_augmented_normal(constraints: Constraints, index: int) -> Array:
    """Return the augmented normal of constraint `index`, computing it on a cache miss."""
    n, d = constraints.rows.shape
    slot = index % len(constraints.cache)
    entry = constraints.cache[slot]
    if constraints.cached_indices[slot] != index:
        constraints.cached_indices[slot] = index
        for i in range(n):
            product = 0.0
            for j in range(d):
                product += constraints.rows[i, j] * constraints.rows[index, j]
            entry[i] = product
        for j in range(d):
            entry[n + j] = constraints.rows[index, j]
    return entry


@compile_cached(fastmath={"contract", "nsz"})
def _find_next_collision(margins: Array, margin_rates: Array, lower_bounds: Array, cotangents: Array) -> int:
    """Return the index of the first of `margins` to reach its lower bound, given their derivatives `margin_rates`.

    `cotangents` receives cot(t / 2) for the collision time t of each constraint, or 0 if there is no collision.
    """
    for i in range(len(margins)):
        rate = margin_rates[i]
        slack = max(margins[i] - lower_bounds[i], _TINY)
        margin_plus_bound = margins[i] + lower_bounds[i]
        discriminant = rate * rate + slack * margin_plus_bound
        sqrt_discriminant = np.sqrt(max(discriminant, 0.0))
        # These are two forms of one root of a quadratic. Each avoids cancellation for one sign of the rate.
        numerator, denominator = (
            (sqrt_discriminant - rate, slack) if rate < 0 else (margin_plus_bound, sqrt_discriminant + rate + _TINY)
        )
        cotangents[i] = max(numerator / denominator, 0.0) if discriminant > 0 else 0.0
    # Non-negative floats have the same order as their bit patterns, and an integer argmax can be vectorised.
    bits = cotangents.view(np.int64)
    max_bits = 0
    for i in range(len(bits)):
        max_bits = max(max_bits, bits[i])
    index = len(bits)
    for i in range(len(bits)):
        index = min(index, i if bits[i] == max_bits else len(bits))
    return index


@compile_cached(fastmath={"contract"})
def _move_and_reflect(
    position: Array, velocity: Array, cos: float, sin: float, normal: Array, normal_coef: float, position_coef: float
) -> None:
    """Rotate `position` and `velocity` in place along their great circle, by the angle with this `cos` and `sin`.

    Then add normal_coef * normal + position_coef * position to `velocity`.
    """
    for i in range(len(position)):
        moved = cos * position[i] + sin * velocity[i]
        velocity[i] = cos * velocity[i] - sin * position[i] + normal_coef * normal[i] + position_coef * moved
        position[i] = moved


@compile_cached()
def compute_rotation(half_tangent: float) -> tuple[float, float]:
    """Return cos(t) and sin(t), given `half_tangent` = tan(t / 2)."""
    square = half_tangent * half_tangent
    return (1 - square) / (1 + square), 2 * half_tangent / (1 + square)


@compile_cached()
def simulate_trajectory(
    constraints: Constraints, lower_bounds: Array, position: Array, velocity: Array, duration: float
) -> bool:
    """Advance the augmented `position` and `velocity` in place by the angle `duration`, which is below pi.

    Returns False if the trajectory exceeds the limit on reflections, as it does in a nearly empty set.
    """
    n = len(lower_bounds)
    margins, margin_rates = position[:n], velocity[:n]
    cotangents = np.empty(n)
    remaining_half_tangent = np.tan(duration / 2)
    for _ in range(_MAX_REFLECTIONS):
        index = _find_next_collision(margins, margin_rates, lower_bounds, cotangents) if n else 0
        if n == 0 or cotangents[index] * remaining_half_tangent <= 1:
            break
        half_tangent = 1 / cotangents[index]
        cos, sin = compute_rotation(half_tangent)
        normal = _get_augmented_normal(constraints, index)
        bound = lower_bounds[index]
        # Reflect the velocity in the tangential part of the normal, which is normal - bound * position.
        normal_coef = -2 * (cos * margin_rates[index] - sin * margins[index]) / (normal[index] - bound * bound)
        _move_and_reflect(position, velocity, cos, sin, normal, normal_coef, -normal_coef * bound)
        remaining_half_tangent = (remaining_half_tangent - half_tangent) / (1 + remaining_half_tangent * half_tangent)
    else:
        return False
    cos, sin = compute_rotation(remaining_half_tangent)
    _move_and_reflect(position, velocity, cos, sin, np.zeros(len(position)), 0.0, 0.0)
    return True
