"""Seconds per effective sample of the overlap, against exact HMC and elliptical slice sampling, at kappa = 0."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.harness import Comparison, Timing
from interpolab.common.arrays import Array
from interpolab.datasets.synthetic import draw_signed_rows
from interpolab.solvers.cone.program import find_max_margin_direction
from interpolab.solvers.sampling.mixing import estimate_effective_size
from interpolab.solvers.sampling.sampler import sample_chains


def _run_billiard(M: Array, _: Array, draws: int, rng: np.random.Generator) -> Array:
    return sample_chains(M, np.ones(len(M)), 0, draws, rng, n_chains=1).draws[0, :, 0]


def _run_tmg_hmc(M: Array, initial_point: Array, draws: int, _: np.random.Generator) -> Array:
    from tmg_hmc import TMGSampler

    sampler = TMGSampler(np.zeros((len(initial_point), 1)), Sigma_half=np.eye(len(initial_point)))
    for row in M:
        sampler.add_constraint(f=row[:, None], sparse=False)
    points = sampler.sample(initial_point[:, None], draws, burn_in=5)
    return points[:, 0] / np.linalg.norm(points, axis=1)


def _run_elliptical_slice(M: Array, point: Array, draws: int, rng: np.random.Generator) -> Array:
    """Run elliptical slice sampling from `point`. For a cone, the feasible arc has a closed form."""
    overlaps = np.empty(draws)
    for k in range(draws):
        other = rng.standard_normal(len(point))
        phases = np.arctan2(M @ other, M @ point)
        angle = rng.uniform(phases.max() - np.pi / 2, phases.min() + np.pi / 2)
        point = point * np.cos(angle) + other * np.sin(angle)
        overlaps[k] = point[0] / np.linalg.norm(point)
    return overlaps


_BILLIARD_DRAW_COUNTS = {30: 20_000, 250: 10_000, 800: 2000}  # The number of draws for each dimension.
_REFERENCES = {
    "tmg-hmc": (_run_tmg_hmc, {30: 2000, 250: 150, 800: 20}),
    "elliptical slice": (_run_elliptical_slice, {30: 200_000, 250: 600_000}),
}


def measure_sampler(d: int, seed: int, name: str, use_reference: bool) -> Timing:
    """Time the reference sampler `name`, or the billiard walk, per effective sample in `d` dimensions."""
    rng = np.random.default_rng(seed)
    M = draw_signed_rows(rng, "gmm", d // 2, d, 1)
    initial_point = np.sqrt(d) * np.asarray(find_max_margin_direction(M))
    sampler, draws = _REFERENCES[name] if use_reference else (_run_billiard, _BILLIARD_DRAW_COUNTS)
    sampler(M, initial_point, 4, rng)  # This warm-up call imports and compiles.
    start_time = time.perf_counter()
    overlaps = sampler(M, initial_point, draws[d], rng)
    return Timing((time.perf_counter() - start_time) / estimate_effective_size(overlaps[None, :, None])[0], None)


def build_comparisons(seed: int) -> Iterator[Comparison]:
    for name, (_, draws) in _REFERENCES.items():
        for d in draws:
            yield Comparison("one effective sample", f"{d // 2} x {d}", name, partial(measure_sampler, d, seed, name))
