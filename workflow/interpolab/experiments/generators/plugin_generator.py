"""The adapter for a user's data generator: a class with a method `sample(rng)`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array, issparse

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError, prefix_errors
from interpolab.common.result_names import ROW_HASH_COLUMN
from interpolab.common.validation import to_finite_array, to_real_array
from interpolab.datasets.dataset import Matrix
from interpolab.experiments.component import ClassPluginComponent, ParameterInfo
from interpolab.experiments.context import DatasetShapes, RunContext
from interpolab.experiments.costs import Shape
from interpolab.experiments.distribution_checks import (
    compute_min_hash,
    compute_row_ids,
    has_shared_rows,
    hash_rows,
    project_rows,
)
from interpolab.experiments.generators.base import DataGenerator
from interpolab.experiments.plugins import Source, derive_plugin_seed, get_defaults, wrap_plugin_call
from interpolab.experiments.random_streams import get_seed_sequence, make_trial_rng
from interpolab.experiments.samples import Sample

_DEFAULT_SIZES = {"n": 100, "d": 1000}  # The cost estimate assumes these if the class has no such parameters.


class PluginGenerator(ClassPluginComponent, DataGenerator):
    @classmethod
    def describe_parameters(cls, source: Source, plugin: Source) -> dict[str, ParameterInfo]:
        """Describe the constructor's parameters, of which `n` and `d` are sizes as in the built-in generators."""
        infos = super().describe_parameters(source, plugin)
        sizes = [name for name in infos.keys() & _DEFAULT_SIZES if not isinstance(infos[name].default, float)]
        return infos | {name: ParameterInfo(infos[name].default, frozenset({object, int})) for name in sizes}

    @property
    def task(self) -> object:
        default = get_defaults(self.plugin).get("task") or getattr(self.plugin, "task", "regression")
        return self.arguments.get("task", default)

    @property
    def is_classification(self) -> bool:
        task = self.task
        if task not in ("regression", "classification"):
            raise InputError(f"{self.plugin.__name__}: `task` must be regression or classification, not {task!r}")
        return task == "classification"

    def get_shape(self, get_dataset_shape: DatasetShapes) -> Shape:
        sizes = _DEFAULT_SIZES | {key: value for key, value in self.arguments.items() if isinstance(value, int)}
        return Shape(max(sizes["n"], 1), max(sizes["d"], 1), sizes["n"] * sizes["d"])

    @classmethod
    def draw_samples(cls, generators: Sequence[Self], rng: np.random.Generator, context: RunContext) -> list[Sample]:
        (generator,) = generators  # A plug-in has no batched parameters.
        sample = generator._call_plugin(rng)
        if sample.X_test is not None and generator._has_shared_test_rows(context):
            sample.test_rows = compute_row_ids(sample.X_test)
        return [sample]

    @classmethod
    def draw_replicates(
        cls, generators: Sequence[Self], samples: Sequence[Sample], rng: np.random.Generator, context: RunContext
    ) -> list[Sample]:
        (generator,), (sample,) = generators, samples
        # A truth that the constructor draws from numpy's global generator must be the same for both training sets.
        constructor_seed = derive_plugin_seed(np.random.default_rng(get_seed_sequence(sample.rng)), "data")
        replicate = generator._call_plugin(rng, constructor_seed)
        name = generator.plugin.__name__
        if not np.array_equal(sample.truth, replicate.truth):  # type: ignore[arg-type]
            raise InputError(f"bias and variance need a `truth` that is the same in every call of {name}.sample")
        if np.array_equal(sample.y, replicate.y) and hash_rows(sample.X) == hash_rows(replicate.X):
            raise InputError(f"bias and variance need independent training sets, but {name}.sample repeats its rows")
        if replicate.truth is None and replicate.X_test is not None and replicate.y_test is not None:
            replicate.independent_test_set = replicate.X_test, replicate.y_test
        return [replace(replicate, X_test=sample.X_test, y_test=sample.y_test)]

    def get_metadata(self, sample: Sample, context: RunContext) -> dict[str, float]:
        """Return a MinHash of the rows of `sample`, by which the claims recognise trials that share rows.

        This covers samples without a test set, and overlaps that are too rare for `_has_shared_test_rows`.
        """
        if sample.X_test is None or sample.y_test is None:
            return {ROW_HASH_COLUMN: compute_min_hash(sample.X, sample.y, project_rows(sample.X))}
        projections = project_rows(sample.X_test)
        is_discrete = len(np.unique(projections)) < len(projections)  # Independent draws then repeat rows too.
        if sample.test_rows is not None or is_discrete:
            return {}
        return {ROW_HASH_COLUMN: compute_min_hash(sample.X_test, sample.y_test, projections)}

    def _has_shared_test_rows(self, context: RunContext) -> bool:
        """Return True if the class draws its test rows from a fixed set, so that trials are not independent.

        Two extra draws with fixed seeds decide this, so that the answer is the same in every chunk of trials.
        """
        key = "has_shared_test_rows", self.plugin, self.parameter_key
        if key not in context.cache:
            first, second = (self._call_plugin(make_trial_rng(0, "test rows", index)).X_test for index in range(2))
            context.cache[key] = first is not None and second is not None and has_shared_rows(first, second)
        return bool(context.cache[key])

    def _call_plugin(self, rng: np.random.Generator, constructor_seed: int | None = None) -> Sample:
        """Construct the user's class, draw one sample from `rng`, and validate it."""
        seed = derive_plugin_seed(rng, "data")
        with wrap_plugin_call(self.plugin, seed if constructor_seed is None else constructor_seed):
            instance = self.plugin(**self.arguments)
            if constructor_seed is not None:
                np.random.seed(seed)
            result = instance.sample(rng)
        is_classification = self.is_classification
        if hasattr(instance, "task") and (instance.task == "classification") != is_classification:
            raise InputError(f"{self.plugin.__name__} must set `task` on the class, or take it as an argument")
        with prefix_errors(f"{self.plugin.__name__}.sample"):
            sample = _validate_sample(result)
            return _encode_labels(sample) if is_classification else sample


def _validate_sample(result: object) -> Sample:
    """Return the `result` of a user's `sample` method as a `Sample` of float arrays with consistent shapes."""
    if isinstance(result, tuple) and len(result) in (2, 4, 5):
        result = Sample(*result)
    if not isinstance(result, Sample):
        raise InputError(
            f"must return an interpolab.Sample or a tuple (X, y, X_test, y_test), not {type(result).__name__}"
        )
    sample = Sample(*_validate_rows(result.X, result.y, ""))
    d = sample.X.shape[1]
    if result.X_test is not None and result.y_test is not None:
        sample.X_test, sample.y_test = _validate_rows(result.X_test, result.y_test, "_test")
        if sample.X_test.shape[1] != d:
            raise InputError(f"X_test has {sample.X_test.shape[1]} columns, but X has {d}")
    if result.truth is not None:
        sample.truth = np.asarray(result.truth, float)
        if sample.truth.shape != (d,):
            raise InputError(f"truth has the shape {sample.truth.shape}, but X has {d} columns")
    return sample


def _validate_rows(features: Matrix, targets: Array, suffix: str) -> tuple[Matrix, Array]:
    """Convert `features` and `targets` to float arrays. The features may contain NaN, which some estimators accept."""
    X = csr_array(features).astype(float) if issparse(features) else to_real_array(features, f"X{suffix}", 2)
    y = to_finite_array(targets, f"y{suffix}", 1)
    if len(y) != X.shape[0]:
        raise InputError(f"X{suffix} has {X.shape[0]} rows, but y{suffix} has {len(y)} entries")
    return X, y


def _encode_labels(sample: Sample) -> Sample:
    """Return `sample` with its number of classes, and with the labels -1 and +1 for two classes or indices for more."""
    labels = sample.y if sample.y_test is None else np.concatenate([sample.y, sample.y_test])
    if (np.abs(labels) == 1).all():
        return replace(sample, classes=2)
    is_index = (labels >= 0) & (labels < len(labels)) & (labels % 1 == 0)
    if not is_index.all():
        raise InputError(f"labels must be -1 and +1, or 0, 1, 2, ..., but one is {labels[~is_index][0]:g}")
    n_classes = max(int(labels.max()) + 1, 2)
    absent = np.setdiff1d(range(n_classes), labels)
    # The labels 1 and 2 would be fitted as three classes, and the empty one could have the highest score.
    if len(absent) and n_classes > 2 and sample.y_test is not None:
        raise InputError(
            f"y and y_test have no label {absent[0]}; number the classes 0, 1, 2, ..., "
            "and draw enough test rows to include each"
        )

    def encode_labels(y: Array) -> Array:
        return 2 * y - 1 if n_classes == 2 else y.astype(int)

    y_test = None if sample.y_test is None else encode_labels(sample.y_test)
    return replace(sample, y=encode_labels(sample.y), y_test=y_test, classes=n_classes)
