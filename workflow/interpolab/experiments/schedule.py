"""Group grid points by the draw and by the fit that they share."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from interpolab.experiments.generators.base import DataGenerator
from interpolab.experiments.methods.base import Method
from interpolab.experiments.parameter_grid import GridPoint
from interpolab.experiments.point_metrics import DistanceMetric


@dataclass(frozen=True, slots=True)
class FitBatch:
    """One call of `Method.fit_batch`: for example, all values of p for all noise levels of one X."""

    first_point: GridPoint
    methods: list[Method]
    method_indices: list[int]  # The index in `methods` of each point. Points with equal parameters share a fit.
    point_indices: dict[int, list[int]]  # The grid points of each sample, by its index in `DataGroup.generators`.
    is_reference: bool  # True if a `distance_to` metric refers to this estimator.


@dataclass(frozen=True, slots=True)
class DataGroup:
    """One call of `DataGenerator.draw_samples`, and the batches that are fitted to its samples."""

    generator_name: str
    generators: list[DataGenerator]
    batches: list[FitBatch]
    needs_data: bool
    needs_replicate: bool


def group_grid_points(points: Sequence[GridPoint], indices: Iterable[int]) -> list[DataGroup]:
    """Group the entries of `points` at `indices` into as few draws and fits as possible."""
    groups = defaultdict(list)
    for index in indices:
        point = points[index]
        groups[point.generator_name, point.generator.batch_key, *point.metric_functions].append(index)
    return [_build_data_group(points, group) for group in groups.values()]


def _build_data_group(points: Sequence[GridPoint], indices: list[int]) -> DataGroup:
    """Return the group of the entries of `points` at `indices`, which share one draw."""
    generators = {points[index].generator.parameter_key: points[index].generator for index in indices}
    sample_indices = {key: index for index, key in enumerate(generators)}
    metrics = points[indices[0]].metric_functions.values()
    reference_labels = {metric.label for metric in metrics if isinstance(metric, DistanceMetric)}

    # First group the points that differ only in the batched parameters of their method.
    paths = defaultdict(list)
    for index in indices:
        point = points[index]
        paths[point.label, point.method.batch_key, point.generator.parameter_key].append(index)

    # Then merge the groups that fit the same methods to the same X.
    batches: dict[object, FitBatch] = {}
    for (label, _, generator_key), path in paths.items():
        first = points[path[0]]
        method_keys = tuple(points[index].method.parameter_key for index in path)
        key = label, method_keys, *(getattr(first.generator, name) for name in first.generator.feature_parameters)
        if key not in batches:
            methods = {points[index].method.parameter_key: points[index].method for index in path}
            index_by_key = {method_key: index for index, method_key in enumerate(methods)}
            method_indices = [index_by_key[method_key] for method_key in method_keys]
            batches[key] = FitBatch(first, list(methods.values()), method_indices, {}, label in reference_labels)
        batches[key].point_indices[sample_indices[generator_key]] = path

    return DataGroup(
        generator_name=points[indices[0]].generator_name,
        generators=list(generators.values()),
        batches=sorted(batches.values(), key=lambda batch: not batch.is_reference),
        needs_data=any(batch.first_point.method.needs_data for batch in batches.values()),
        needs_replicate=any(batch.first_point.needs_replicate for batch in batches.values()),
    )
