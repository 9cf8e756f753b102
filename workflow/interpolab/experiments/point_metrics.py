"""The metrics that have settings at each grid point: a user's function, and the distance to another estimator."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeVar

import numpy as np

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError
from interpolab.datasets.dataset import Matrix
from interpolab.experiments.component import validate_keys
from interpolab.experiments.evaluation import Evaluation, evaluate_methods
from interpolab.experiments.experiment_config import MetricConfig, Parameters
from interpolab.experiments.methods.base import Method
from interpolab.experiments.plugins import derive_plugin_seed, list_parameter_names, load_function, wrap_plugin_call
from interpolab.experiments.samples import FitResult, Sample

T = TypeVar("T")


class PointMetric(ABC):
    """A metric that is computed for one grid point at a time, because its settings can differ within a batch."""

    @property
    @abstractmethod
    def settings(self) -> object:
        """Everything besides the fit and the source code that determines the metric's value."""

    @property
    @abstractmethod
    def plugin_names(self) -> list[str]:
        """The names of the user's code that the metric runs."""

    @abstractmethod
    def compute_values(self, evaluation: Evaluation, model_indices: Sequence[int]) -> Array:
        """Return the metric for the models of `evaluation` at `model_indices`."""


@dataclass(frozen=True)
class CustomMetric(PointMetric):
    """A user's `function(model, sample, **arguments)`, which returns one number."""

    function: Callable[..., object]
    source: str  # `FILE.py:function`, or the name of a function that was passed as an object.
    arguments: Parameters

    @classmethod
    def from_config(cls, config: MetricConfig, working_directory: Path) -> Self:
        function = load_function(config.metric, working_directory)
        source = config.metric if isinstance(config.metric, str) else config.name
        try:
            inspect.signature(function).bind_partial("model", "sample")
        except TypeError:
            raise InputError(f"the metric {source} must take the two arguments (model, sample)") from None
        validate_keys(config.parameters, list_parameter_names(function)[2:], f"metric {source}")
        return cls(function, source, config.parameters)

    @property
    def settings(self) -> object:
        return self.source, sorted(self.arguments.items())

    @property
    def plugin_names(self) -> list[str]:
        return [self.source]

    def compute_values(self, evaluation: Evaluation, model_indices: Sequence[int]) -> Array:
        original = evaluation.sample
        with suppress(InputError):  # The generator may have no test set, and the metric may not need one.
            original.generator.get_test_set(original)
        arrays = map(_make_read_only, (original.X, original.y, original.X_test, original.y_test, original.truth))
        sample = Sample(*arrays, classes=original.classes)  # type: ignore[arg-type]
        models = [_FittedModel(evaluation, index, sample) for index in model_indices]
        with wrap_plugin_call(self.function, derive_plugin_seed(original.rng, "metric")):
            values = [np.asarray(self.function(model, sample, **self.arguments)) for model in models]
        if invalid := [value for value in values if value.size != 1 or value.dtype.kind not in "biuf"]:
            raise InputError(f"the metric {self.source} must return one number, not {invalid[0]!s:.60}")
        return np.array([value.item() for value in values], float)


@dataclass(frozen=True)
class _FittedModel:
    """The model at `index` of `evaluation`, with the attribute names of scikit-learn."""

    evaluation: Evaluation
    index: int
    sample: Sample  # The read-only sample that the metric receives.

    def predict(self, X: Matrix) -> Array:
        """Return the scores on the rows `X`, with one column for each class if there are more than two."""
        if X is self.sample.X_test:
            scores = self.evaluation.test_scores
        else:
            scores = self.evaluation.train_scores if X is self.sample.X else self.evaluation.fit.compute_scores(X)
        return np.array(scores[self.index].T)

    @property
    def coef_(self) -> Array:
        return np.array(self.evaluation.coefs[self.index])

    @property
    def intercept_(self) -> Array:
        return np.array(self.evaluation.intercepts[self.index])


def _make_read_only(values: T) -> T:
    """Return a read-only view of the array `values`, which other metrics and estimators share."""
    if not isinstance(values, np.ndarray):
        return values
    view = values.view()
    view.flags.writeable = False
    return view


@dataclass(frozen=True)
class DistanceMetric(PointMetric):
    """The relative l2 distance to the coefficients of the estimator `label` on the same sample.

    The coefficients of classifiers are first scaled to unit norm.
    """

    label: str
    method_name: str = ""
    method: Method | None = None  # The reference estimator at the same point of the sweep.

    def bind_reference(self, method_name: str, reference: Method, method: Method) -> Self:
        """Return the metric that compares `method` with `reference`, whose config entry names `method_name`."""
        if reference.feature_space_key != method.feature_space_key:
            raise InputError(f"distance_to={self.label!r} needs both estimators to have the same `feature_map`")
        return replace(self, method_name=method_name, method=reference)

    @property
    def settings(self) -> object:
        assert self.method is not None
        return self.method_name, sorted(self.method.parameters.items())

    @property
    def plugin_names(self) -> list[str]:
        assert self.method is not None
        return [self.method_name, *self.method.plugin_names]

    def fit_reference(self, evaluation: Evaluation) -> tuple[FitResult, int]:
        """Return the reference's fit to the sample of `evaluation`, and the index of its model.

        The fit is normally available already. It is computed here if the reference's own rows come from the cache.
        """
        assert self.method is not None
        key = self.label, self.method.parameter_key
        if key not in evaluation.reference_fits:
            (reference,) = evaluate_methods([self.method], [evaluation.sample], evaluation.context)
            evaluation.reference_fits[key] = reference.fit, 0
        return evaluation.reference_fits[key]

    def compute_values(self, evaluation: Evaluation, model_indices: Sequence[int]) -> Array:
        reference_fit, reference_index = self.fit_reference(evaluation)
        if reference_fit.is_averaged and len(reference_fit.require_coefs()) > 1:
            raise InputError(f"distance_to={self.label!r} needs an estimator that gives one model, not random draws")
        reference = reference_fit.require_coefs()[reference_index].reshape(1, -1)
        coefs = evaluation.coefs[list(model_indices)].reshape(len(model_indices), -1)
        if evaluation.sample.classes:
            reference, coefs = _normalize_rows(reference), _normalize_rows(coefs)
        distances = np.linalg.norm(coefs - reference, axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):  # The distance to a model of zeros is 0 or infinite.
            return np.where(distances == 0, 0, distances / np.linalg.norm(reference))


def _normalize_rows(rows: Array) -> Array:
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(norms > 0, norms, 1)
