"""Uniform sampling of interpolators, with convergence diagnostics."""

import copy
import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError, NotInterpolableError, UncertifiedError
from interpolab.solvers.cone.program import build_signed_rows, cone_program, find_max_margin_direction
from interpolab.solvers.sampling import connected_components
from interpolab.solvers.sampling.billiard import Constraints, build_constraints, simulate_trajectory
from interpolab.solvers.sampling.mixing import MAX_RHAT, MIN_EFFECTIVE_SIZE, compute_split_rhat, estimate_effective_size

Seed = int | np.random.Generator | None

_BURN_IN_DRAWS = 20
_CHAIN_COUNT = 2
_MIN_DRAWS_PER_CHAIN = 100  # With fewer draws, R-hat is dominated by sampling noise.
_RANDOM_DIRECTION_COUNT = 4  # The diagnostics use the projections on these directions and on the sum of the rows.
_EXPLORATORY_CHAIN_COUNT = 16  # Short chains from random points, which search for other connected components.
_EXPLORATORY_CHAIN_LENGTH = 16
_MAX_LOCAL_SEARCHES = 64  # The attempts to find an initial point if the cone program gives none.
_KAPPA_FRACTIONS = (0.9, 0.99, 1 - 1e-6)  # Solving at these fractions of a negative kappa gives an interior point.
_MARGIN_TOLERANCE = 1e-9  # The rounding error allowed in a margin, relative to the largest entry of X.


class MixingWarning(RuntimeWarning):
    """The draws are interpolators, but may not be uniformly distributed."""


@dataclass(frozen=True)
class Chains:
    """Draws of interpolators, with their convergence diagnostics."""

    draws: Array  # The shape is (chains, draws, d).
    rhat: float  # The largest split R-hat over the monitored directions.
    effective_size: float  # The smallest effective sample size over those directions.
    missed_pieces: bool = False  # Whether the set may have connected components that the chains did not visit.

    @property
    def mixed(self) -> bool:
        """Whether every diagnostic passes."""
        return self.rhat <= MAX_RHAT and self.effective_size >= MIN_EFFECTIVE_SIZE and not self.missed_pieces


def find_interpolator(M: Array, kappa: float, rng: np.random.Generator) -> Array:
    """Return a unit vector with M theta > `kappa`, or raise NotInterpolableError.

    The candidates are the max-margin direction, solutions of the cone program, and local searches from random points.
    """
    if len(M) == 0 or kappa <= -np.linalg.norm(M, axis=1).max():  # Every unit vector is feasible.
        point = rng.standard_normal(M.shape[1])
        return point / np.linalg.norm(point)
    direction = find_max_margin_direction(M)
    if direction is not None and (M @ direction).min() > kappa:
        return direction
    if kappa >= 0:
        target_margins = [kappa]  # The cone program raises an error that explains why kappa is infeasible.
    elif M.sum(axis=0).any():
        target_margins = [fraction * kappa for fraction in _KAPPA_FRACTIONS]
    else:
        target_margins = []  # The cone program's objective would be constant.
    for target_margin in target_margins:
        theta = cone_program(M, np.ones(len(M)), target_margin)
        norm = np.linalg.norm(theta)
        if norm > 0 and (M @ theta).min() > kappa * norm:
            return theta / norm
    if kappa < 0:
        for point in connected_components.draw_unit_vectors(rng, _MAX_LOCAL_SEARCHES, M.shape[1]):
            interpolator = connected_components.search_for_interpolator(point, M, kappa)
            if interpolator is not None:
                return interpolator
    raise NotInterpolableError(f"found no unit vector with all margins above kappa={kappa:g} to initialise the sampler")


def _run_chain(constraints: Constraints, kappa: float, theta: Array, length: int, rng: np.random.Generator) -> Array:
    """Run the billiard walk from `theta`, and return `length` draws after the burn-in, one per trajectory."""
    M = constraints.rows
    n, d = M.shape
    lower_bounds = np.full(n, float(kappa))
    draws = np.empty((_BURN_IN_DRAWS + length, d))
    for index in range(len(draws)):
        tangent = rng.standard_normal(len(theta))
        tangent -= (tangent @ theta) * theta
        tangent /= np.linalg.norm(tangent)
        # The margins are recomputed for each trajectory, so that rounding error does not accumulate.
        position = np.concatenate([M @ theta, theta])
        velocity = np.concatenate([M @ tangent, tangent])
        if not simulate_trajectory(constraints, lower_bounds, position, velocity, np.pi / 2 * rng.uniform(0.5, 1.5)):
            raise UncertifiedError(
                f"a trajectory exceeded the limit on reflections: at kappa={kappa:g} the feasible set is nearly empty"
            )
        theta = position[n:] / np.linalg.norm(position[n:])
        draws[index] = theta
    min_margin = kappa - _MARGIN_TOLERANCE * np.abs(M).max(initial=0)
    if len(connected_components.filter_interpolators(draws, M, min_margin)) < len(draws):
        raise UncertifiedError(f"a draw has a margin below kappa={kappa:g}")
    return draws[_BURN_IN_DRAWS:]


def _detect_missed_component(constraints: Constraints, kappa: float, draws: Array, rng: np.random.Generator) -> bool:
    """Return True if an exploratory chain finds no feasible start or reaches a component that `draws` does not cover.

    A failed search counts, because local minima that trap the search can also hide a component from every chain.
    """
    for point in connected_components.draw_unit_vectors(rng, _EXPLORATORY_CHAIN_COUNT, draws.shape[1]):
        initial_point = connected_components.search_for_interpolator(point, constraints.rows, kappa)
        if initial_point is None:
            return True
        chain = _run_chain(constraints, kappa, initial_point, _EXPLORATORY_CHAIN_LENGTH, rng)
        if connected_components.is_separated_from_draws(chain, draws):
            return True
    return False


def _compute_diagnostics(draws: Array, directions: Array, missed_component: bool = False) -> Chains:
    """Return `draws` with the worst diagnostics of their projections on the rows of `directions`."""
    traces = draws @ directions.T
    rhat = float(compute_split_rhat(traces).max())
    return Chains(draws, rhat, float(estimate_effective_size(traces).min()), missed_component)


def sample_chains(
    X: ArrayLike, y: ArrayLike, kappa: float, n_draws: int, seed: Seed = None, n_chains: int = _CHAIN_COUNT
) -> Chains:
    """Run billiard-walk Markov chains on the unit vectors theta with y_i <x_i, theta> >= kappa, with diagnostics.

    With kappa < 0 and n >= d that set can be disconnected. The draws then come from rejection sampling if at least
    0.1% of the sphere interpolates. Otherwise short chains from random points search for components without draws.

    Parameters
    ----------
    X : array of shape (n, d)
        It may have no rows.
    y : array of n labels, each -1 or +1
    kappa : float
        The lower bound on each margin.
    n_draws : int
        The number of draws per chain, at least 4.
    seed : int or numpy.random.Generator, optional
    n_chains : int

    Returns
    -------
    Chains
        `draws` has shape (n_chains, n_draws, d). `mixed` is true if `rhat` is at most 1.1, `effective_size` is at
        least 20, and `missed_pieces`, which reports a possible component without draws, is false.

    Examples
    --------
    >>> import numpy as np
    >>> from interpolab import sample_chains
    >>> chains = sample_chains(np.eye(3), [1, 1, -1], kappa=0, n_draws=500, seed=0)
    >>> chains.draws.shape, chains.mixed
    ((2, 500, 3), True)
    """
    has_no_rows = np.ndim(X) == 2 and np.shape(X)[0] == 0
    M = np.zeros(np.shape(X)) if has_no_rows else build_signed_rows(X, y, kappa)
    d = M.shape[1]
    if d < 2 or n_draws < 4 or n_chains < 1:
        raise InputError(
            "sampling needs at least 2 features, n_draws >= 4 and n_chains >= 1, "
            f"not {d} features, n_draws={n_draws} and n_chains={n_chains}"
        )
    rng = np.random.default_rng(seed)
    may_be_disconnected = connected_components.can_be_disconnected(M, kappa)
    if may_be_disconnected:
        # A separate generator keeps the search for components from changing the chains.
        search_rng = np.random.default_rng(copy.deepcopy(rng).integers(2**63))
        exact_draws = connected_components.draw_by_rejection(M, kappa, n_chains * n_draws, search_rng)
        if exact_draws is not None:
            directions = rng.standard_normal((_RANDOM_DIRECTION_COUNT, d))
            return _compute_diagnostics(exact_draws.reshape(n_chains, n_draws, d), directions)

    initial_point = find_interpolator(M, kappa, rng)
    directions = np.vstack([rng.standard_normal((_RANDOM_DIRECTION_COUNT, d)), initial_point + M.sum(axis=0)])
    constraints = build_constraints(M)
    draws = np.array([_run_chain(constraints, kappa, initial_point, n_draws, rng) for _ in range(n_chains)])
    missed = may_be_disconnected and _detect_missed_component(constraints, kappa, draws.reshape(-1, d), search_rng)
    return _compute_diagnostics(draws, directions, missed)


def sample_interpolators(X: ArrayLike, y: ArrayLike, kappa: float, n_samples: int, seed: Seed = None) -> Array:
    """Draw uniformly from the unit vectors theta with y_i <x_i, theta> >= kappa for every row.

    Parameters
    ----------
    X, y, kappa, seed
        As in `sample_chains`.
    n_samples : int

    Returns
    -------
    array of shape (n_samples, d)

    Warns
    -----
    MixingWarning
        If the draws may not be uniform. `sample_chains` returns the diagnostics.

    Examples
    --------
    >>> import numpy as np
    >>> from interpolab import sample_interpolators
    >>> draws = sample_interpolators(np.eye(3), [1, 1, -1], kappa=0, n_samples=4000, seed=0)
    >>> draws.mean(axis=0).round(1)
    array([ 0.5,  0.5, -0.5])
    """
    if n_samples < 1:
        raise InputError(f"n_samples must be at least 1, not {n_samples}")
    chains = sample_chains(X, y, kappa, max(-(-n_samples // _CHAIN_COUNT), _MIN_DRAWS_PER_CHAIN), seed)
    if not chains.mixed:
        diagnostics = f"R-hat {chains.rhat:.2f}, effective size {chains.effective_size:.0f}"
        reason = "the set of interpolators appears to be disconnected" if chains.missed_pieces else diagnostics
        warnings.warn(f"the chains have not mixed: {reason}", MixingWarning, stacklevel=2)
    pooled = chains.draws.reshape(-1, chains.draws.shape[-1])
    return pooled[np.arange(n_samples) * len(pooled) // n_samples]
