"""Build the data generator or the method of a config entry at each point of a sweep."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from interpolab.common.errors import InputError, prefix_errors
from interpolab.common.schema import suggest_close_match
from interpolab.common.yaml_files import parse_boolean
from interpolab.experiments.component import Component, ParameterInfo
from interpolab.experiments.experiment_config import DATA, AxisRange, Parameters, SweepGrid, to_hashable
from interpolab.experiments.expressions import convert_number, derive_parameters
from interpolab.experiments.plugins import load_class
from interpolab.experiments.registry import (
    DATA_GENERATORS,
    KERNEL_NAMES,
    METHODS,
    PLUGIN_GENERATOR,
    PLUGIN_METHOD,
    get_short_name,
    import_class,
)


@dataclass(frozen=True, slots=True)
class BuiltComponent:
    """A component at one point of a sweep, and the origin of its parameter values."""

    component: Any
    axis_by_parameter: dict[str, str]  # The axis that sets each swept parameter.
    axes: Parameters  # The values of those axes, and of the axes that its expressions use.
    derived: Parameters  # The values of the parameters that are expressions.
    values: Parameters  # The values of all parameters, including defaults.


class ComponentBuilder:
    """Builds the components of one config entry: the experiment's `data`, or one of its `estimators`.

    `label` is the estimator's label, or None for `data`. `name` is the entry's `model` or `method`, `fixed` holds its
    other keys, and `axes` lists all axes of the experiment. Paths of plug-ins are relative to `working_directory`.
    """

    def __init__(
        self, label: str | None, name: object, fixed: Parameters, axes: list[str], working_directory: Path
    ) -> None:
        self.label = label or DATA
        self.name = name if isinstance(name, str) else get_short_name(name)
        self.parameter_names: set[str] = set()  # These accumulate over the points, for error messages.
        self._fixed = fixed
        self._axes = axes
        self._working_directory = working_directory
        self._class, self._source = _load_source(name, label is None, working_directory)
        self._parameter_infos: dict[object, dict[str, ParameterInfo]] = {}
        self._components: dict[object, Component] = {}
        with prefix_errors(self.name):
            self._base_infos = self._class.describe_parameters(self._source, None)

    def list_axes(self) -> list[str]:
        """Return the axes that the entry takes whatever the values of its parameters."""
        return list(self._match_axes(self._base_infos, None).values())

    def build_component(self, point: Parameters, grid: SweepGrid, data: BuiltComponent | None = None) -> BuiltComponent:
        """Return the component at `point`, which has one value for each axis of `grid`.

        An estimator also receives `data`, the generator at the same point, whose parameters its expressions may use.
        """
        axis_by_parameter = self._match_axes(self._base_infos, data)
        given = self._collect_values(axis_by_parameter, point)
        cls, plugin, infos = self._resolve_class(given)
        if cls is not self._class:  # The selected class has further parameters, which may take further axes.
            axis_by_parameter = self._match_axes(infos, data)
            given = self._collect_values(axis_by_parameter, point)
        for name in given.keys() & infos.keys():
            given[name] = convert_value(given[name], infos[name], grid.get(axis_by_parameter.get(name, "")))

        data_axes = {} if data is None else data.axis_by_parameter
        free_axes = {axis: value for axis, value in point.items() if data_axes.get(axis) != axis}
        with prefix_errors(self.name):
            derived, used_names = derive_parameters(given, infos, ({} if data is None else data.values) | free_axes)
        parameters = given | derived
        values = {name: info.default for name, info in infos.items()} | parameters

        key = cls, to_hashable(parameters)
        if key not in self._components:
            self._components[key] = cls.from_parameters(self._source, plugin, parameters, self.name)
        # An axis that only other grids of the sweep vary has its fixed or default value here.
        axes = {axis: given[name] if axis in point else values[name] for name, axis in axis_by_parameter.items()}
        axes = {axis: free_axes[axis] for axis in used_names & free_axes.keys()} | axes
        return BuiltComponent(self._components[key], axis_by_parameter, axes, derived, values)

    def reject_unused_parameters(self, grid: SweepGrid, built: list[BuiltComponent]) -> None:
        """Raise an error if a fixed or swept parameter has no effect on any of `built`, the components of `grid`."""
        swept = {name for each in built for name, axis in each.axis_by_parameter.items() if axis in grid}
        unused = {*self._fixed, *swept}.intersection(*(each.component.list_unused_parameters() for each in built))
        if unused:
            raise InputError(f"{self.name}: `{min(unused)}` has no effect with the other parameters; remove it")

    def _resolve_class(self, given: Parameters) -> tuple[type[Component], Any, dict[str, ParameterInfo]]:
        """Return the class, the plug-in and the parameters that the values in `given` select, such as a kernel's."""
        with prefix_errors(self.name):
            cls = self._class.resolve_class(given)
            plugin = cls.load_plugin(self._source, given, self._working_directory)
            if (cls, plugin) not in self._parameter_infos:
                self._parameter_infos[cls, plugin] = cls.describe_parameters(self._source, plugin)
                self.parameter_names.update(self._parameter_infos[cls, plugin])
        return cls, plugin, self._parameter_infos[cls, plugin]

    def _match_axes(self, infos: Mapping[str, ParameterInfo], data: BuiltComponent | None) -> dict[str, str]:
        """Return the axis of each parameter in `infos` that has one. `LABEL.name` takes precedence over `name`."""
        axis_by_parameter = {}
        for axis in self._axes:
            name = axis.removeprefix(f"{self.label}.")
            if name not in infos or (name == axis and f"{self.label}.{name}" in self._axes):
                continue
            if data is None or (name not in self._fixed and data.axis_by_parameter.get(name) != axis):
                axis_by_parameter[name] = axis
            elif name not in (*self._fixed, *getattr(self._class, "inherited_parameters", ())):
                raise InputError(
                    f"both the data generator and {self.label} have the parameter {axis!r}; "
                    f"name the axis {DATA}.{axis} or {self.label}.{axis}"
                )
        return axis_by_parameter

    def _collect_values(self, axis_by_parameter: dict[str, str], point: Parameters) -> Parameters:
        return self._fixed | {name: point[axis] for name, axis in axis_by_parameter.items() if axis in point}


def convert_value(value: object, info: ParameterInfo, axis_values: object) -> object:
    """Return `value`, which is fixed or one of `axis_values`, as the type that the parameter `info` expects."""
    if isinstance(axis_values, AxisRange):
        return convert_number(cast(float, value), info)
    return parse_boolean(value) if isinstance(info.default, bool) else value


def _load_source(name: object, is_generator: bool, working_directory: Path) -> tuple[type[Component], Any]:
    """Return the component class for `name`, and the built-in class or the user's object that `name` refers to."""
    builtin = DATA_GENERATORS if is_generator else METHODS
    if isinstance(name, str) and (name in builtin or _is_builtin_class_path(name)):
        cls = import_class(builtin.get(name, name))
        return cls, cls
    key = "model" if is_generator else "method"
    if isinstance(name, str) and ":" not in name:
        hint = suggest_close_match(name, {*builtin, ":".join(name.rsplit(".", 1))} - {name})
        if name in KERNEL_NAMES and not is_generator:
            hint = f"; for this kernel, write {{method: kernel, kernel: {name}}}"
        raise InputError(f"unknown {key} {name!r}; expected {', '.join(builtin)}, FILE.py:Name or module:Name{hint}")
    if is_generator:
        return import_class(PLUGIN_GENERATOR), load_class(name, working_directory, ("sample",))
    return import_class(PLUGIN_METHOD), load_class(name, working_directory, ("fit", "predict"), allow_instance=True)


def _is_builtin_class_path(name: str) -> bool:
    """Return True if `name` is `interpolab.MODULE:Class` for a component that has no short name in the registry."""
    with suppress(ImportError, AttributeError, TypeError, ValueError):  # `load_class` then reports the error.
        return name.startswith("interpolab.") and issubclass(import_class(name), Component)
    return False
