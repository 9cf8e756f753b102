"""Adaptive multilevel splitting, which estimates probabilities that are far too small for direct sampling.

At each level, the top fifth of the particles by some score survive, and the next score becomes a new constraint.
The survivors are resampled to the full population and decorrelated under that constraint. The probability of
exceeding the last level is the product of the survival fractions.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import digamma

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError, UncertifiedError
from interpolab.common.validation import to_finite_array
from interpolab.solvers.least_distance import solve_least_distance
from interpolab.solvers.sampling.billiard import build_constraints
from interpolab.solvers.sampling.connected_components import draw_unit_vectors
from interpolab.solvers.sampling.measures import (
    Measure,
    ScoreFunction,
    decorrelate_particles,
    draw_population,
    make_constant_bounds,
)

_DEFAULT_PARTICLE_COUNT = 50
_MIN_PARTICLE_COUNT = 20
_SURVIVAL_FRACTION = 0.2
_MIN_LOG_PROBABILITY_PER_DIMENSION = -20.0  # The width of a smaller set approaches the rounding error of the margins.


def _run_splitting(
    particles: Array,
    score: ScoreFunction,
    move_above_level: Callable[[Array, float], Array],
    thresholds: Array,
    rng: np.random.Generator,
) -> Array:
    """Estimate log P(score >= threshold) for each of `thresholds`, under the distribution of `particles`.

    `move_above_level(particles, level)` must decorrelate the particles, conditional on score >= level.
    """
    particle_count, d = particles.shape
    survivor_count = round(_SURVIVAL_FRACTION * particle_count)
    # The probability above an order statistic has a beta distribution. Using its mean logarithm avoids a bias that
    # would accumulate over the levels.
    log_survival = digamma(survivor_count + 1) - digamma(particle_count + 1)
    estimates = np.full(len(thresholds), np.nan)
    log_probability = 0.0
    while log_probability > _MIN_LOG_PROBABILITY_PER_DIMENSION * d:
        scores = score(particles)
        ranking = np.argsort(-scores)
        level = scores[ranking[survivor_count]]
        is_reached = np.isnan(estimates) & (thresholds <= level)
        estimates[is_reached] = log_probability + np.log(np.mean(scores >= thresholds[is_reached, None], axis=1))
        if not np.isnan(estimates).any():
            return estimates
        log_probability += log_survival
        parents = np.resize(rng.permutation(ranking[:survivor_count]), particle_count)
        particles = move_above_level(particles[parents], level)
    raise UncertifiedError(
        f"multilevel splitting did not reach {thresholds.max():g}: the set above {level:g} is nearly empty"
    )


def _check_sizes(particle_count: int, d: int) -> None:
    if particle_count < _MIN_PARTICLE_COUNT or d < 2:
        raise InputError(
            f"multilevel splitting needs at least {_MIN_PARTICLE_COUNT} particles and 2 dimensions, "
            f"not particles={particle_count} and d={d}"
        )


def estimate_log_volume(
    M: Array, kappa: float, rng: np.random.Generator, particle_count: int = _DEFAULT_PARTICLE_COUNT
) -> float:
    """Estimate the log of the fraction of the sphere with M theta >= `kappa`. That set must not be empty.

    The score is the minimum margin. The variance of the estimate L is about 2 |L| / `particle_count`.
    """
    _check_sizes(particle_count, M.shape[1])
    constraints = build_constraints(M)

    def compute_min_margins(particles: Array) -> Array:
        return (particles @ M.T).min(axis=1, initial=np.inf)

    def move_above_level(particles: Array, level: float) -> Array:
        return decorrelate_particles(constraints, make_constant_bounds(level), particles, rng, compute_min_margins)

    particles = draw_unit_vectors(rng, particle_count, M.shape[1])
    return float(_run_splitting(particles, compute_min_margins, move_above_level, np.array([kappa]), rng)[0])


def _can_reach_overlap(measure: Measure, direction: Array, overlap: float) -> bool:
    """Return False if no point of the open unit ball has <direction, theta> >= `overlap` and the measure's margins."""
    if overlap >= 1 or measure.kappa == -np.inf:
        return overlap < 1
    rows = np.vstack([measure.rows, direction])
    multipliers = solve_least_distance(rows, np.append(np.full(len(measure.rows), measure.kappa), overlap))
    return multipliers is not None and bool(np.linalg.norm(multipliers @ rows) < 1)


def estimate_log_tails(
    measure: Measure,
    direction: Array,
    overlaps: ArrayLike,
    rng: np.random.Generator,
    particle_count: int = _DEFAULT_PARTICLE_COUNT,
) -> Array:
    """Estimate log P(<direction, theta> >= x) under `measure`, for each x in `overlaps`; -inf if that set is empty.

    `direction` is a unit vector. The variance of each estimate L is about 2 |L| / `particle_count`.
    """
    _check_sizes(particle_count, len(direction))
    overlaps = to_finite_array(overlaps, "overlaps", 1)
    constraints = build_constraints(np.vstack([measure.rows, direction]))

    def compute_overlaps(particles: Array) -> Array:
        return particles @ direction

    def move_above_level(particles: Array, level: float) -> Array:
        def draw_bounds(margins: Array, rng: np.random.Generator) -> Array:
            return np.column_stack([measure.draw_bounds(margins[:, :-1], rng), np.full(len(margins), level)])

        return decorrelate_particles(constraints, draw_bounds, particles, rng, compute_overlaps)

    is_reachable = np.array([_can_reach_overlap(measure, direction, overlap) for overlap in overlaps])
    particles = draw_population(measure, particle_count, rng)
    log_tails = np.full(len(overlaps), -np.inf)
    log_tails[is_reachable] = _run_splitting(particles, compute_overlaps, move_above_level, overlaps[is_reachable], rng)
    return log_tails
