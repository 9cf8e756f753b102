"""Tools for a set of interpolators that may be disconnected. The billiard walk cannot leave its connected component."""

import numpy as np
from scipy.optimize import minimize

from interpolab.common.arrays import Array

_PROPOSALS_PER_BATCH = 4000
_MIN_ACCEPTANCE_RATE = 1e-3
_ROWS_PER_BLOCK = 64
_INTERIOR_OFFSETS = (1e-2, 1e-6)  # The local search targets margins above kappa by these fractions of |kappa|, in turn.


def can_be_disconnected(M: Array, kappa: float) -> bool:
    """Return False if the unit vectors with M theta >= `kappa` are known to form a connected set.

    With kappa >= 0 the set is spherically convex. With n < d, each of its points has a path to the null space of M.
    """
    n, d = M.shape
    return kappa < 0 and n >= d


def draw_unit_vectors(rng: np.random.Generator, count: int, d: int) -> Array:
    """Return `count` uniform draws from the unit sphere in `d` dimensions, as rows."""
    points = rng.standard_normal((count, d))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def filter_interpolators(points: Array, M: Array, kappa: float) -> Array:
    """Return the rows of `points` with M theta >= `kappa`. `M` is processed in blocks, to bound the memory."""
    for start in range(0, len(M), _ROWS_PER_BLOCK):
        points = points[(points @ M[start : start + _ROWS_PER_BLOCK].T).min(axis=1) >= kappa]
    return points


def draw_by_rejection(M: Array, kappa: float, count: int, rng: np.random.Generator) -> Array | None:
    """Return `count` independent uniform interpolators by rejection sampling, or None if too few are accepted."""
    batches: list[Array] = []
    accepted_count = 0
    while accepted_count < count:
        batches.append(filter_interpolators(draw_unit_vectors(rng, _PROPOSALS_PER_BATCH, M.shape[1]), M, kappa))
        accepted_count += len(batches[-1])
        if accepted_count < _MIN_ACCEPTANCE_RATE * _PROPOSALS_PER_BATCH * len(batches):
            return None
    return np.concatenate(batches)[:count]


def search_for_interpolator(point: Array, M: Array, kappa: float) -> Array | None:
    """Minimise the squared hinge loss of the margins on the sphere with L-BFGS, starting from `point`.

    Returns a unit vector with M theta > `kappa`, or None if the search ends in an infeasible local minimum.
    """

    def compute_loss_and_gradient(vector: Array, target_margin: float) -> tuple[float, Array]:
        norm = np.linalg.norm(vector)
        theta = vector / norm
        violations = np.maximum(target_margin - M @ theta, 0) / abs(kappa)
        gradient = -(violations @ M) / abs(kappa)
        return violations @ violations / 2, (gradient - (gradient @ theta) * theta) / norm

    for offset in _INTERIOR_OFFSETS:
        target_margin = kappa + offset * abs(kappa)
        point = minimize(
            compute_loss_and_gradient,
            point,
            (target_margin,),
            "L-BFGS-B",
            jac=True,
            options={"ftol": 1e-15, "gtol": 1e-10},
        ).x
        point /= np.linalg.norm(point)
        if (M @ point).min() > kappa:
            return point
    return None


def is_separated_from_draws(chain: Array, draws: Array) -> bool:
    """Return True if a short `chain` appears to lie in a component that `draws` does not cover.

    The first half of the chain defines a direction away from the draws. The test is whether the median of the second
    half exceeds every draw along that direction.
    """
    first_half, second_half = np.array_split(chain, 2)
    direction = first_half.mean(axis=0) - draws.mean(axis=0)
    return bool(np.median(second_half @ direction) > (draws @ direction).max())
