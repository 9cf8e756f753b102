"""Probability measures on the sphere that the billiard walk can sample, and populations of particles from them.

A posterior is sampled by slice sampling, with one auxiliary lower bound per row. Write each row's likelihood as the
probability that a random lower bound lies below its margin. Given the bounds, theta is uniform on the set that they
define; given theta, the bounds are independent. A chain therefore draws new bounds before each trajectory.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError, UncertifiedError
from interpolab.solvers.sampling.billiard import Constraints, build_constraints, simulate_trajectory
from interpolab.solvers.sampling.sampler import find_interpolator

BoundSampler = Callable[[Array, np.random.Generator], Array]  # Maps margins of shape (particles, n) to lower bounds.
ScoreFunction = Callable[[Array], Array]  # Maps particles of shape (particles, d) to one score each.

_QUARTER_TURN = np.pi / 2
_MAX_CORRELATION = 0.3  # Particles are decorrelated when their correlation with their initial values is at most this.
_SCORE_SAFETY_FACTOR = 3
_MAX_TRAJECTORIES = 1000  # The limit per call of `decorrelate_particles`.
_BURN_IN_ROUNDS = 10  # The number of such calls for a new population.
_MARGIN_TOLERANCE = 1e-9  # The rounding error allowed in a margin, relative to the largest one.


@dataclass(frozen=True)
class Measure:
    """A distribution on the unit sphere whose density depends only on the margins rows @ theta."""

    rows: Array
    draw_bounds: BoundSampler
    initial_point: Array  # A point in the support.
    kappa: float = -np.inf  # The density is zero where any margin is below this.


def make_constant_bounds(lower_bound: float) -> BoundSampler:
    """Return a bound sampler that gives `lower_bound` for every constraint, which defines a uniform measure."""
    return lambda margins, _: np.full(margins.shape, lower_bound)


def build_uniform_measure(M: Array, kappa: float, rng: np.random.Generator) -> Measure:
    """Return the uniform measure on the unit vectors with M theta >= `kappa`, or raise NotInterpolableError."""
    return Measure(M, make_constant_bounds(kappa), find_interpolator(M, kappa, rng), kappa)


def build_posterior_measure(M: Array, model: str, snr: float) -> Measure:
    """Return the posterior of the signal given the signed rows `M`, under a uniform prior on the sphere.

    `model` is "gmm" (whose posterior is a von Mises-Fisher distribution) or "logistic", with signal-to-noise `snr`.
    """
    if model not in ("gmm", "logistic") or not 0 < snr < np.inf:
        raise InputError(f"a posterior needs model 'gmm' or 'logistic' and snr > 0, not model={model!r} and snr={snr}")
    signal_strength = np.sqrt(snr)

    def draw_bounds(margins: Array, rng: np.random.Generator) -> Array:
        """Return the margins at which the likelihood is a uniform random fraction of its value at `margins`."""
        log_fraction = -rng.standard_exponential(margins.shape)
        if model == "gmm":
            return margins + log_fraction / signal_strength
        log_likelihood = log_expit(signal_strength * margins) + log_fraction
        return (log_likelihood - np.log(-np.expm1(log_likelihood))) / signal_strength

    row_total = M.sum(axis=0)
    initial_point = row_total / np.linalg.norm(row_total) if row_total.any() else np.eye(1, M.shape[1])[0]
    return Measure(M, draw_bounds, initial_point)


def _move_particles(
    constraints: Constraints, draw_bounds: BoundSampler, particles: Array, duration: float, rng: np.random.Generator
) -> Array:
    """Move each of `particles` along one billiard trajectory in a random direction, with mean angle `duration`."""
    n = len(constraints.rows)
    tangents = rng.standard_normal(particles.shape)
    tangents -= np.vecdot(tangents, particles)[:, None] * particles
    tangents /= np.linalg.norm(tangents, axis=1, keepdims=True)
    positions = np.hstack([particles @ constraints.rows.T, particles])
    velocities = np.hstack([tangents @ constraints.rows.T, tangents])
    lower_bounds = draw_bounds(positions[:, :n], rng)
    durations = duration * rng.uniform(0.5, 1.5, len(particles))
    for arguments in zip(lower_bounds, positions, velocities, durations, strict=True):
        if not simulate_trajectory(constraints, *arguments):
            raise UncertifiedError("a trajectory exceeded the limit on reflections: the feasible set is nearly empty")
    margins, moved = positions[:, :n], positions[:, n:]
    if not (margins >= lower_bounds - _MARGIN_TOLERANCE * np.abs(margins).max(initial=1)).all():
        raise UncertifiedError("a trajectory ended outside the feasible set")
    return moved / np.linalg.norm(moved, axis=1, keepdims=True)


def _compute_total_variance(values: Array) -> float:
    return float(values.var(axis=0, ddof=1).sum())


def _is_decorrelated(before: Array, after: Array) -> bool:
    covariance = np.sum((before - before.mean(axis=0)) * after) / (len(after) - 1)
    return covariance <= _MAX_CORRELATION * np.sqrt(_compute_total_variance(before) * _compute_total_variance(after))


def decorrelate_particles(
    constraints: Constraints,
    draw_bounds: BoundSampler,
    particles: Array,
    rng: np.random.Generator,
    score: ScoreFunction | None = None,
) -> Array:
    """Run the billiard walk until `particles`, and their `score` if given, are decorrelated from their initial values.

    Stopping as soon as the scores appear decorrelated would bias them, so the walk runs for a multiple of that time.
    """
    duration = _QUARTER_TURN * np.sqrt(_compute_total_variance(particles))  # About the diameter of the population.
    min_trajectories = np.inf if score else 0
    moved = particles
    for trajectory_count in range(1, _MAX_TRAJECTORIES + 1):
        moved = _move_particles(constraints, draw_bounds, moved, duration, rng)
        if score and min_trajectories == np.inf and _is_decorrelated(score(particles), score(moved)):
            min_trajectories = _SCORE_SAFETY_FACTOR * trajectory_count
        if trajectory_count >= min_trajectories and _is_decorrelated(particles, moved):
            return moved
    raise UncertifiedError(f"the particles are still correlated after {_MAX_TRAJECTORIES} trajectories")


def draw_population(measure: Measure, particle_count: int, rng: np.random.Generator) -> Array:
    """Return `particle_count` draws from `measure` as rows, each from its own chain.

    If the support is disconnected, all draws lie in the component of the measure's initial point.
    """
    constraints = build_constraints(measure.rows)
    particles = np.tile(measure.initial_point, (particle_count, 1))
    particles = _move_particles(constraints, measure.draw_bounds, particles, _QUARTER_TURN, rng)
    for _ in range(_BURN_IN_ROUNDS):
        particles = decorrelate_particles(constraints, measure.draw_bounds, particles, rng)
    return particles
