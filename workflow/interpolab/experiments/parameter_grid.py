"""Expand an experiment into its grid points: one for each estimator at each combination of the swept values."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from pathlib import Path

from interpolab.common.csv_io import to_column_value
from interpolab.common.errors import InputError, prefix_errors
from interpolab.experiments.component import collect_arguments, describe_arguments, suggest_parameter
from interpolab.experiments.component_builder import BuiltComponent, ComponentBuilder, convert_value
from interpolab.experiments.experiment_config import MAX_GRID_POINTS, ExperimentConfig, Parameters, SweepGrid
from interpolab.experiments.generators.base import DataGenerator
from interpolab.experiments.methods.base import Method
from interpolab.experiments.metrics import REPLICATE_METRICS, Metric, load_metrics, validate_metrics
from interpolab.experiments.point_metrics import CustomMetric, DistanceMetric, PointMetric
from interpolab.experiments.samples import RESERVED_COLUMNS

MAX_ROWS = 20_000_000  # The limit on grid points times trials.


@dataclass(frozen=True, eq=False, slots=True)
class GridPoint:
    """One estimator at one combination of parameter values. It gives one row of the results in each trial."""

    label: str
    axes: Parameters  # The values of the axes that its generator, method or metrics take.
    derived: Parameters  # The values of the parameters that are expressions, by column name.
    generator_name: str
    generator: DataGenerator
    method_name: str
    method: Method
    metric_functions: dict[str, Metric]  # The keys are column names.

    @property
    def metric_names(self) -> list[str]:
        return list(self.metric_functions)

    @property
    def point_metrics(self) -> dict[str, PointMetric]:
        """The metrics that have settings of their own at this point."""
        return {name: metric for name, metric in self.metric_functions.items() if isinstance(metric, PointMetric)}

    @property
    def metric_settings(self) -> dict[str, object]:
        """The settings that determine the values of `point_metrics`, for a cache key."""
        return {name: metric.settings for name, metric in self.point_metrics.items()}

    @property
    def needs_replicate(self) -> bool:
        """True if a metric needs a second fit, on an independent training set."""
        return self.method.needs_data and not REPLICATE_METRICS.isdisjoint(self.metric_functions)

    @property
    def plugin_names(self) -> list[str]:
        """The user's code that it runs, each as `FILE.py:name` or `module:name`."""
        metric_plugins = [name for metric in self.point_metrics.values() for name in metric.plugin_names]
        names = (self.generator_name, self.method_name, *metric_plugins)
        names += (*self.generator.plugin_names, *self.method.plugin_names)
        return [name for name in names if ":" in name and not name.startswith("interpolab.experiments.")]

    @property
    def description(self) -> str:
        """The label and the axis values, for error messages."""
        return ", ".join([self.label, *(f"{axis}={value}" for axis, value in self.axes.items())])


def expand_grid(config: ExperimentConfig, working_directory: Path) -> list[GridPoint]:
    """Validate the experiment `config` and return its grid points, without drawing or fitting anything.

    Paths of plug-ins are relative to `working_directory`.
    """
    with prefix_errors(config.error_prefix):
        _validate_size(config)
        axes = config.axes
        metrics = load_metrics(config, working_directory)
        estimators = [
            ComponentBuilder(entry.name, entry.method, entry.parameters, axes, working_directory)
            for entry in config.estimators
        ]
        builders = list(estimators)
        distinct_points: dict[object, GridPoint] = {}  # The grids of a sweep may overlap.
        for grid in config.sweep:
            for model in grid.get("model", [config.data.model]):
                data = ComponentBuilder(None, model, config.data.parameters, axes, working_directory)
                builders.append(data)
                for point in _iter_grid_points(grid, axes, data, estimators, metrics):
                    key = point.label, *point.axes.items(), point.generator.parameter_key, point.method.parameter_key
                    distinct_points.setdefault(key, point)
        points = list(distinct_points.values())
        _validate_axes(config, points, builders)
        _validate_best_over(config, points)
    return _disambiguate_axis_values(points)


def list_derived_columns(points: Iterable[GridPoint]) -> list[str]:
    return list(dict.fromkeys(name for point in points for name in point.derived))


def list_point_columns(points: Iterable[GridPoint]) -> list[str]:
    """Return the columns that identify `points` in the results: `estimator`, the axes and the derived parameters."""
    return list(dict.fromkeys(name for point in points for name in ("estimator", *point.axes, *point.derived)))


def _iter_grid_points(
    grid: SweepGrid,
    axes: list[str],
    data: ComponentBuilder,
    estimators: list[ComponentBuilder],
    metrics: dict[str, Metric],
) -> Iterator[GridPoint]:
    """Yield the points of one `grid` for one generator. An estimator that lacks an axis yields duplicates along it."""
    order = [axis for axis in dict.fromkeys([*data.list_axes(), *axes]) if axis in grid and axis != "model"]
    combinations = [dict(zip(order, values, strict=True)) for values in product(*(grid[axis] for axis in order))]
    generators = [data.build_component(combination, grid) for combination in combinations]
    data.reject_unused_parameters(grid, generators)
    for generator in generators:
        validate_metrics(metrics, generator.component)

    methods: dict[str, list[BuiltComponent]] = {}
    for estimator in estimators:
        built = [estimator.build_component(values, grid, generators[k]) for k, values in enumerate(combinations)]
        estimator.reject_unused_parameters(grid, built)
        methods[estimator.label] = built
    method_names = {estimator.label: estimator.name for estimator in estimators}

    for label, built in methods.items():
        with prefix_errors(label):
            for index, (generator, method) in enumerate(zip(generators, built, strict=True)):
                method.component.check_compatibility(generator.component, list(metrics))
                values = {"model": data.name} | generator.axes | method.axes
                point_metrics = dict(metrics)
                for name, metric in metrics.items():
                    if isinstance(metric, CustomMetric):
                        point_metrics[name], metric_axes = _bind_axes(
                            metric, combinations[index], grid, generator, method
                        )
                        values = metric_axes | values
                    elif isinstance(metric, DistanceMetric):
                        reference = methods[metric.label][index]
                        point_metrics[name] = metric.bind_reference(
                            method_names[metric.label], reference.component, method.component
                        )
                        values = reference.axes | values
                yield GridPoint(
                    label=label,
                    axes={axis: to_column_value(values[axis]) for axis in axes if axis in values},
                    derived=_collect_derived_columns(generator, method, label, {*RESERVED_COLUMNS, *metrics, *axes}),
                    generator_name=data.name,
                    generator=generator.component,
                    method_name=method_names[label],
                    method=method.component,
                    metric_functions=point_metrics,
                )


def _bind_axes(
    metric: CustomMetric, combination: Parameters, grid: SweepGrid, generator: BuiltComponent, method: BuiltComponent
) -> tuple[CustomMetric, Parameters]:
    """Return `metric` with the axes that it names as arguments, and those of them that only the metric takes.

    `combination` has one value for each axis of `grid`. If `generator` or `method` takes an axis too, the metric
    receives the same value as that component.
    """
    shared = {name: part.values[name] for part in (generator, method) for name in part.axis_by_parameter}
    infos = describe_arguments(metric.function)
    metric_axes = {
        name: convert_value(combination[name], infos[name], grid[name])
        for name in (infos.keys() & combination.keys()) - shared.keys() - metric.arguments.keys()
    }
    fixed = {name: convert_value(value, infos[name], None) for name, value in metric.arguments.items()}
    arguments = collect_arguments(metric.function, shared | metric_axes | fixed)
    return replace(metric, arguments=arguments), metric_axes


def _collect_derived_columns(
    generator: BuiltComponent, method: BuiltComponent, label: str, used_names: set[str]
) -> Parameters:
    """Return the derived parameters by column name. A name in `used_names` is prefixed with `data.` or `label`."""
    columns: Parameters = {}
    for prefix, part in (("data", generator), (label, method)):
        for name, value in part.derived.items():
            if name not in part.axis_by_parameter:
                is_used = name in used_names or (part is method and name in generator.values)
                columns[f"{prefix}.{name}" if is_used else name] = value
    return columns


def _validate_size(config: ExperimentConfig) -> None:
    point_count = sum(prod(map(len, grid.values())) for grid in config.sweep) * len(config.estimators)
    if point_count > MAX_GRID_POINTS:
        raise InputError(f"sweep points times estimators is {point_count:,}, above the limit of {MAX_GRID_POINTS:,}")
    row_count = point_count * config.trials
    if row_count > MAX_ROWS:
        raise InputError(
            f"sweep points times estimators times trials is {row_count:,}, above the limit of {MAX_ROWS:,}"
        )


def _validate_axes(config: ExperimentConfig, points: list[GridPoint], builders: list[ComponentBuilder]) -> None:
    """Raise an error if an axis has the name of a result column, or if none of `points` takes it."""
    used_axes = {axis for point in points for axis in point.axes}
    result_columns = {*RESERVED_COLUMNS, *config.metric_names}
    for axis in config.axes:
        if axis in result_columns:
            raise InputError(f"sweep axis {axis!r} conflicts with the result column {axis!r}; rename the parameter")
        if axis not in used_axes:
            names = {name for builder in builders for name in builder.parameter_names}
            qualified = {f"{builder.label}.{name}" for builder in builders for name in builder.parameter_names}
            if axis in names | qualified:
                raise InputError(f"sweep axis {axis!r} has no effect: every estimator with this parameter sets it")
            raise InputError(
                f"unknown sweep axis {axis!r}; the data generator and the estimators have the parameters "
                + ", ".join(sorted(names))
                + suggest_parameter(axis, names | qualified)
            )


def _validate_best_over(config: ExperimentConfig, points: Sequence[GridPoint]) -> None:
    for entry in config.estimators:
        if entry.best_over is not None:
            label = entry.name
            axes = list(dict.fromkeys(axis for point in points if point.label == label for axis in point.axes))
            if entry.best_over not in axes:
                raise InputError(
                    f"{label}: best_over={entry.best_over!r} is not a sweep axis that this estimator takes; "
                    f"its axes: {', '.join(axes) or 'none'}"
                )


def _parse_number_text(value: object) -> object:
    """Return the number that a table stores as the same text as `value`, or else `value`."""
    if isinstance(value, str):
        for number_type in (int, float):
            with suppress(ValueError):
                if str(number := number_type(value)) == value:
                    return number
    return value


def _disambiguate_axis_values(points: list[GridPoint]) -> list[GridPoint]:
    """Append the type to axis values such as 1, 1.0 and "1", which a plug-in may distinguish and a table cannot."""
    types: dict[tuple[str, str, object], set[type]] = defaultdict(set)
    keys = [(point.label, *point.axes, *map(_parse_number_text, point.axes.values())) for point in points]
    counts = Counter(keys)
    for point, key in zip(points, keys, strict=True):
        if counts[key] > 1:
            for axis, value in point.axes.items():
                types[point.label, axis, _parse_number_text(value)].add(type(value))
    if not types:
        return points

    def format_value(point: GridPoint, axis: str) -> object:
        value = point.axes[axis]
        is_ambiguous = len(types[point.label, axis, _parse_number_text(value)]) > 1
        return f"{value} ({type(value).__name__})" if is_ambiguous else value

    return [replace(point, axes={axis: format_value(point, axis) for axis in point.axes}) for point in points]
