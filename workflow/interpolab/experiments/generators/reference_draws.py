"""Generators that reproduce the random draws of Donhauser et al.'s code for Figure 3, in its order of runs."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from interpolab.common.arrays import Array, to_dense
from interpolab.datasets.noise import convert_fraction_to_count
from interpolab.experiments.context import RunContext
from interpolab.experiments.generators.linear import Design, Linear, Signs
from interpolab.experiments.generators.table import TableGenerator
from interpolab.experiments.random_streams import get_seed_sequence
from interpolab.experiments.samples import Sample

# The authors' code adds these to a run's seed.
_FEATURE_OFFSET = 12
_NOISE_OFFSET = 34


def _get_seed_and_trial(rng: np.random.Generator) -> tuple[int, int]:
    """Return the seed and the trial number from which `rng` was created."""
    seeds = get_seed_sequence(rng)
    assert isinstance(seeds.entropy, int)
    return seeds.entropy, seeds.spawn_key[-1]


def _draw_features(design: Design, rng: np.random.Generator) -> tuple[Array, int]:
    """Return the authors' X for `design` in the trial of `rng`, and the seed of its noise."""
    run = sum(_get_seed_and_trial(rng))
    return design.draw_features(design.n, np.random.default_rng(run + _FEATURE_OFFSET)), run + _NOISE_OFFSET


def _flip_labels(labels: Array, fraction: float, seed: int) -> Array:
    rows = np.random.default_rng(seed).choice(
        len(labels), convert_fraction_to_count(fraction, len(labels)), replace=False
    )
    flipped = labels.copy()
    flipped[rows] *= -1
    return flipped


class ReferenceLinearGenerator(Linear):
    @classmethod
    def draw_samples(cls, generators: Sequence[Self], rng: np.random.Generator, context: RunContext) -> list[Sample]:
        design = generators[0]
        X, noise_seed = _draw_features(design, rng)
        noise = np.random.default_rng(noise_seed).standard_normal(design.n)
        truth = design.compute_truth()
        return [Sample(X, X @ truth + generator.sigma * noise, truth=truth) for generator in generators]


class ReferenceSignsGenerator(Signs):
    @classmethod
    def draw_samples(cls, generators: Sequence[Self], rng: np.random.Generator, context: RunContext) -> list[Sample]:
        design = generators[0]
        X, noise_seed = _draw_features(design, rng)
        truth = design.compute_truth()
        labels = [_flip_labels(np.sign(X @ truth), generator.noise, noise_seed) for generator in generators]
        return [Sample(X, y, truth=truth, classes=2) for y in labels]


class ReferenceTableGenerator(TableGenerator):
    """Draws the splits of scikit-learn's ShuffleSplit, with columns of unit norm over all the rows."""

    @classmethod
    def draw_samples(cls, generators: Sequence[Self], rng: np.random.Generator, context: RunContext) -> list[Sample]:
        seed, trial = _get_seed_and_trial(rng)
        dataset = context.load_dataset(generators[0])
        X = to_dense(dataset.X).astype(float)
        X /= np.linalg.norm(X, axis=0)
        shuffler = np.random.RandomState(seed)
        orders = [shuffler.permutation(len(X)) for _ in range(trial + 1)]
        test, train = np.split(orders[-1], [generators[0].count_test_rows(len(X))])
        X_train = X[train]
        labels = [_flip_labels(dataset.y[train], generator.noise, seed + trial) for generator in generators]
        return [Sample(X_train, y, X[test], dataset.y[test], classes=2) for y in labels]
