"""The schema of one block under `experiments:`, without its plot and claims."""

from collections.abc import Hashable, Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from interpolab.common.schema import MAX_TRIALS, ConfigModel, Count, Integer, Number, Size, Text, as_list, parse_config
from interpolab.experiments.registry import METHODS, get_short_name, import_class

DATA = "data"  # The prefix `data.` assigns an axis to the data generator.
MAX_GRID_POINTS = 100_000
Parameters = dict[str, Any]  # The values are as YAML gives them; the class that receives them validates their types.
SweepGrid = Mapping[str, list[Any]]

_HIGHER_IS_BETTER = {"overlap", "signal", "margin", "recovery"}
_RANGE_DIGITS = 12  # Rounding to this many significant digits turns 0.30000000000000004 into 0.3.


def _to_python_value(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else value


def to_hashable(value: object) -> object:
    """Return a key that is equal only for equal values of one type, since a plug-in may distinguish 1 from 1.0."""
    if value is None or isinstance(value, (str, int, float)):  # This is the common case, and the tests below are slow.
        return type(value), value
    if isinstance(value, dict):
        return frozenset((key, to_hashable(inner)) for key, inner in value.items())
    if isinstance(value, list | tuple):
        return type(value), *map(to_hashable, value)
    if isinstance(value, Hashable):
        return type(value), value
    import joblib

    return str(joblib.hash(value))  # For example, an array.


def _validate_distinct(values: list[object]) -> list[object]:
    if len(set(map(to_hashable, values))) < len(values):
        raise ValueError("should not repeat a value")
    return values


class RangeConfig(ConfigModel):
    """The axis `{from, to, count, log}`: `count` values, equally spaced on a linear or a logarithmic scale."""

    start: Annotated[Number, Field(alias="from")]
    stop: Annotated[Number, Field(alias="to")]
    count: Annotated[Size, Field(le=MAX_GRID_POINTS)]
    log: bool = False

    @model_validator(mode="after")
    def _validate_endpoints(self) -> Self:
        if self.start == self.stop:
            raise ValueError(f"`from` and `to` must differ, but both are {self.start:g}")
        if self.log and min(self.start, self.stop) <= 0:
            raise ValueError(
                f"with `log: true`, `from` and `to` must be positive, got {self.start:g} and {self.stop:g}"
            )
        return self


class AxisRange(list[float]):
    """The values of a range. Unlike listed values, they are rounded for a parameter that is a size."""

    def __init__(self, config: RangeConfig) -> None:
        if config.log:
            values = np.geomspace(config.start, config.stop, config.count)
        else:
            values = np.linspace(config.start, config.stop, config.count)
            values[np.abs(values) < 10.0**-_RANGE_DIGITS * abs(values[1] - values[0])] = 0  # Rounding error of a zero.
        super().__init__(float(f"{value:.{_RANGE_DIGITS}g}") for value in values)
        self.config = config


def _parse_axis(value: object, validate_list: ValidatorFunctionWrapHandler) -> object:
    if isinstance(value, dict) and not {"from", "to"}.isdisjoint(value):
        return AxisRange(parse_config(RangeConfig, value, "range"))
    return value if isinstance(value, AxisRange) else validate_list(value)


def _serialize_axis(values: list[object]) -> object:
    return values.config.model_dump(by_alias=True) if isinstance(values, AxisRange) else values


Value = Annotated[Any, BeforeValidator(_to_python_value)]
Axis = Annotated[
    list[Value],
    BeforeValidator(as_list),
    Field(min_length=1),
    AfterValidator(_validate_distinct),
    WrapValidator(_parse_axis),
    PlainSerializer(_serialize_axis),
]


class _EntryConfig(ConfigModel):
    """A config entry whose undeclared keys are the parameters of the class or function that it names."""

    model_config = ConfigDict(extra="allow")

    @property
    def parameters(self) -> Parameters:
        return {key: _to_python_value(value) for key, value in (self.model_extra or {}).items()}


class DataConfig(_EntryConfig):
    model: str | type = "linear"


def _validate_method(method: object) -> object:
    if not isinstance(method, str | type) and not hasattr(method, "fit"):
        raise ValueError("should be the name of a method, an estimator class or an estimator instance")
    return method


class EstimatorConfig(_EntryConfig):
    method: Annotated[Any, AfterValidator(_validate_method)]
    label: Text | None = None
    best_over: Text | None = None  # The axis along which the summary selects the best value.

    @property
    def name(self) -> str:
        """The `label`, or else the name of the method or its kernel."""
        if self.label:
            return self.label
        is_builtin = isinstance(self.method, str) and self.method in METHODS
        label_parameter = import_class(METHODS[self.method]).label_parameter if is_builtin else None
        return get_short_name(self.parameters.get(label_parameter or "", self.method))


class MetricConfig(_EntryConfig):
    """An entry of `metrics`. A bare name or function is short for `{metric: ...}`."""

    metric: Any = None
    distance_to: Text | None = None  # The label of the reference estimator.
    better: Literal["lower", "higher"] | None = None

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if (self.metric is None) == (self.distance_to is None):
            raise ValueError("a metric entry needs exactly one of the keys `metric` and `distance_to`")
        if self.parameters and self.is_builtin:
            raise ValueError(f"unknown key {min(self.parameters)!r}; valid keys: metric, distance_to, better")
        return self

    @property
    def is_builtin(self) -> bool:
        return self.metric is None or (isinstance(self.metric, str) and ":" not in self.metric)

    @property
    def name(self) -> str:
        """The name of the metric's column."""
        return get_short_name(self.metric) if self.distance_to is None else f"distance_to_{self.distance_to}"


def _to_estimator_entry(entry: object) -> object:
    return entry if isinstance(entry, dict | EstimatorConfig) else {"method": entry}


def _parse_metric(entry: object) -> MetricConfig:
    return parse_config(MetricConfig, entry if isinstance(entry, dict) else {"metric": entry}, "metric")


def _validate_metrics(entries: list[object]) -> list[object]:
    names = [_parse_metric(entry).name for entry in entries]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"two metrics have the column name {repeated[0]!r}; remove or rename one")
    return entries


Metrics = Annotated[list[Any], BeforeValidator(as_list), AfterValidator(_validate_metrics)]


class ExperimentConfig(ConfigModel):
    name: Text = "experiment"
    data: DataConfig
    estimators: Annotated[list[Annotated[EstimatorConfig, BeforeValidator(_to_estimator_entry)]], Field(min_length=1)]
    # A list of grids stands for their union.
    sweep: Annotated[list[dict[str, Axis]], BeforeValidator(as_list), Field(min_length=1)] = Field(
        default_factory=lambda: [dict[str, list[object]]()]
    )
    metrics: Metrics = Field(default_factory=lambda: ["risk"])
    trials: Annotated[Count, Field(le=MAX_TRIALS)] = 20
    chunk: Count | None = None
    seed: Annotated[Integer, Field(ge=0)] | None = None

    @property
    def error_prefix(self) -> str:
        return "experiment" if self.name == "experiment" else f"experiment {self.name}"

    @property
    def axes(self) -> list[str]:
        return list(dict.fromkeys(axis for grid in self.sweep for axis in grid))

    @property
    def range_axes(self) -> set[str]:
        """The axes that are given as `{from, to, count, log}`."""
        return {axis for grid in self.sweep for axis, values in grid.items() if isinstance(values, AxisRange)}

    @property
    def metric_configs(self) -> list[MetricConfig]:
        return list(map(_parse_metric, self.metrics))

    @property
    def metric_names(self) -> list[str]:
        """The column names of the metrics."""
        return [metric.name for metric in self.metric_configs]

    @property
    def higher_is_better_metrics(self) -> set[str]:
        """The column names of the metrics that are not losses."""
        return {
            metric.name
            for metric in self.metric_configs
            if metric.better == "higher" or (metric.better is None and metric.name in _HIGHER_IS_BETTER)
        }

    @property
    def stream_name(self) -> str:
        """The string that seeds the trials. A dataset has a fixed one, so that any experiment gets the same splits."""
        return {"table": "dataset", "images": "images"}.get(str(self.data.model), self.name)

    @model_validator(mode="after")
    def _validate_labels(self) -> Self:
        labels = [entry.name for entry in self.estimators]
        if repeated := [label for label in labels if labels.count(label) > 1]:
            raise ValueError(f"two estimators are called {repeated[0]!r}; give one a `label`")
        if DATA in labels and any(axis.startswith(f"{DATA}.") for axis in self.axes):
            raise ValueError("the estimator label 'data' conflicts with the axis prefix `data.`; choose another label")
        return self

    @model_validator(mode="after")
    def _require_metric(self) -> Self:
        """Allow an empty `metrics` only for the internal methods, which report their own columns."""
        if not self.metrics and not all(str(entry.method).startswith("interpolab.") for entry in self.estimators):
            raise ValueError("metrics is empty; expected at least one metric, such as risk")
        return self
