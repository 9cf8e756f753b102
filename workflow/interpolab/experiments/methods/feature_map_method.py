"""The wrapper that fits a linear method to random features when its parameter `feature_map` is set."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from interpolab.common.arrays import Array, to_dense
from interpolab.common.errors import InputError
from interpolab.common.schema import ConfigModel, Count, Positive, parse_config, suggest_close_match
from interpolab.datasets.dataset import Matrix
from interpolab.experiments import costs
from interpolab.experiments.component import (
    Component,
    ParameterInfo,
    PluginComponent,
    collect_arguments,
    describe_arguments,
    validate_keys,
)
from interpolab.experiments.context import RunContext
from interpolab.experiments.costs import Cost, Shape
from interpolab.experiments.experiment_config import Parameters, to_hashable
from interpolab.experiments.feature_maps import FEATURE_MAPS
from interpolab.experiments.generators.base import DataGenerator
from interpolab.experiments.methods.base import Method
from interpolab.experiments.metrics import TRUTH_METRICS
from interpolab.experiments.plugins import (
    Source,
    derive_plugin_seed,
    list_parameter_names,
    validate_returned_matrix,
    wrap_plugin_call,
)
from interpolab.experiments.random_streams import spawn_named_rng
from interpolab.experiments.registry import get_short_name
from interpolab.experiments.samples import FitResult, Sample

_CHECK_ROW_COUNT = 3  # The number of rows that are mapped twice to check that a user's map is deterministic.
_CHECK_RELATIVE_TOLERANCE = 0.05  # Rounding can flip a few features that are thresholded.
_MAP_PARAMETER_TYPES: dict[str, type] = {"width": int, "bandwidth": float}


class FeatureMapCompatibleMethod(Method):
    """A method that is linear in its input features, and therefore accepts a `feature_map`."""

    feature_map: Any = None  # A built-in name, `FILE.py:function` or, from Python, a function.

    @classmethod
    def resolve_class(cls, parameters: Parameters) -> type[Component]:
        return cls if parameters.get("feature_map") is None else FeatureMapMethod


class _MapParameters(ConfigModel):
    """The schema of `width` and `bandwidth`, for any feature map that has a parameter of either name."""

    width: Count = 1
    bandwidth: Positive | None = None  # None stands for the median distance between training rows.


class FeatureMapMethod(PluginComponent, Method):
    """Fits `estimator` to `plugin(X, rng, **arguments)`. All samples of a trial use the same random map."""

    plugin_key = "feature_map"

    feature_map: Any
    estimator: Method

    @classmethod
    def load_plugin(cls, source: Source, parameters: Parameters, working_directory: Path) -> Source:
        name = parameters["feature_map"]
        if callable(name) or ":" in str(name):
            return super().load_plugin(source, parameters, working_directory)
        if str(name) not in FEATURE_MAPS:
            raise InputError(
                f"unknown feature_map {name!r}; expected {', '.join(FEATURE_MAPS)} or FILE.py:function"
                + suggest_close_match(str(name), FEATURE_MAPS)
            )
        return FEATURE_MAPS[name]

    @classmethod
    def describe_parameters(cls, source: Source, plugin: Source) -> dict[str, ParameterInfo]:
        """Describe the parameters of the wrapped method class `source`, and those of the map `plugin`."""
        estimator_infos: dict[str, ParameterInfo] = source.describe_parameters(source, None)
        map_infos = describe_arguments(plugin, estimator_infos)
        for name in map_infos.keys() & _MAP_PARAMETER_TYPES:
            map_infos[name] = ParameterInfo(map_infos[name].default, frozenset({_MAP_PARAMETER_TYPES[name]}))
        return estimator_infos | map_infos

    @classmethod
    def from_parameters(cls, source: Source, plugin: Source, parameters: Parameters, name: str) -> Self:
        infos = cls.describe_parameters(source, plugin)
        validate_keys(parameters, infos, name)
        bandwidth_default = {"bandwidth": infos["bandwidth"].default} if "bandwidth" in infos else {}
        arguments = collect_arguments(plugin, bandwidth_default | parameters)
        schema_arguments = {key: value for key, value in arguments.items() if key in _MAP_PARAMETER_TYPES}
        arguments |= parse_config(_MapParameters, schema_arguments, name).model_dump(include=set(schema_arguments))
        map_keys = {"feature_map", *list_parameter_names(plugin)[2:]}  # The first two parameters are X and rng.
        estimator = parse_config(source, {key: value for key, value in parameters.items() if key not in map_keys}, name)
        return cls(feature_map=parameters["feature_map"], plugin=plugin, arguments=arguments, estimator=estimator)

    @property
    def parameters(self) -> Parameters:
        return self.estimator.parameters | {"feature_map": self.feature_map} | self.arguments

    @cached_property
    def feature_space_key(self) -> object:
        return to_hashable((self.feature_map, self.arguments))

    @cached_property
    def batch_key(self) -> object:
        return self.estimator.batch_key, self.feature_space_key

    def list_unused_parameters(self) -> set[str]:
        return self.estimator.list_unused_parameters()

    def check_compatibility(self, generator: DataGenerator, metric_names: Sequence[str]) -> None:
        self.estimator.check_compatibility(generator, metric_names)
        if invalid := TRUTH_METRICS.intersection(metric_names):
            raise InputError(
                f"the metric {min(invalid)} is undefined with a `feature_map`, which replaces the features"
            )

    @classmethod
    def estimate_batch_cost(
        cls, methods: Sequence[Self], generator: DataGenerator, shape: Shape, sample_count: int, context: RunContext
    ) -> Cost:
        estimators = [method.estimator for method in methods]
        width = methods[0].arguments.get("width", shape.d)
        mapped_shape = replace(shape, d=width, entries=shape.n * width)
        fit_cost = estimators[0].estimate_batch_cost(estimators, generator, mapped_shape, sample_count, context)
        return fit_cost.add_concurrent(costs.estimate_feature_map_cost(shape, width))

    @classmethod
    def fit_batch(cls, methods: Sequence[Self], samples: Sequence[Sample], context: RunContext) -> list[FitResult]:
        method, first = methods[0], samples[0]  # All `methods` share the feature map, and all `samples` share X.
        arguments = dict(method.arguments)
        if "bandwidth" in arguments and arguments["bandwidth"] is None:
            from interpolab.kernels.radial import compute_distances, compute_median_distance

            arguments["bandwidth"] = compute_median_distance(compute_distances(to_dense(first.X), None))
        transform = partial(method._apply_map, trial_rng=first.rng, arguments=arguments)
        X = transform(first.X)
        if not method._is_builtin:
            method._check_deterministic(X[:_CHECK_ROW_COUNT], transform(first.X[:_CHECK_ROW_COUNT]))

        estimators = [method.estimator for method in methods]
        mapped_samples = [replace(sample, X=X, signed_rows=None) for sample in samples]
        return [
            replace(fit, transform=transform, train_scores=fit.compute_scores(X)) if fit.has_models else fit
            for fit in estimators[0].fit_batch(estimators, mapped_samples, context)
        ]

    @property
    def _is_builtin(self) -> bool:
        return self.plugin in FEATURE_MAPS.values()

    def _apply_map(self, X: Matrix, trial_rng: np.random.Generator, arguments: Parameters) -> Array:
        """Return the features of the rows `X`. Each call restarts the same child stream of `trial_rng`."""
        rng = spawn_named_rng(trial_rng, "features")
        if self._is_builtin:
            return np.asarray(self.plugin(X, rng, **arguments))
        with wrap_plugin_call(self.plugin, derive_plugin_seed(rng, "features")):
            result = self.plugin(X.copy(), rng, **arguments)
        features = validate_returned_matrix(self.plugin, result)
        if len(features) != X.shape[0]:
            raise InputError(f"{get_short_name(self.plugin)} returned {len(features)} rows for {X.shape[0]} input rows")
        return features.astype(float, copy=False)

    def _check_deterministic(self, features: Array, recomputed: Array) -> None:
        """Raise an error if `recomputed` differs from `features`: the test rows would then get a different map."""
        tolerance = _CHECK_RELATIVE_TOLERANCE * np.linalg.norm(features)
        if recomputed.shape != features.shape or np.linalg.norm(recomputed - features) > tolerance:
            raise InputError(
                f"{get_short_name(self.plugin)} returned two different results for one row; "
                "a feature map must draw only from its `rng`, and must not depend on the other rows"
            )
