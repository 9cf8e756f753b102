"""The base classes of data generators and methods: validated parameters that a sweep can vary."""

import inspect
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self, Union, get_args, get_origin

from pydantic import ConfigDict

from interpolab.common.errors import InputError
from interpolab.common.schema import ConfigModel, describe_unknown_key, parse_config, suggest_close_match
from interpolab.experiments.experiment_config import Parameters, to_hashable
from interpolab.experiments.plugins import Plugin, Source, get_defaults, list_parameter_names, load_function
from interpolab.experiments.registry import get_short_name

# Regression generators call their noise level `sigma`, and the others call it `noise`.
_SYNONYMS = {"noise": "sigma", "sigma": "noise"}


class ParameterInfo(NamedTuple):
    """The default of a parameter (None if it has none) and its allowed types (`object` if they are unknown)."""

    default: object
    types: frozenset[object] = frozenset({object})


class Component(ConfigModel):
    """A data generator or a method, with a value for each of its parameters.

    `component_builder` creates one with the four class methods below, in their order. Their argument `source` is what
    the config entry names: a built-in class, or a user's class or estimator instance.
    """

    model_config = ConfigDict(validate_default=True)  # A default of 1 must equal a given 1.0.

    # One call serves all values of these parameters: for example, one draw serves all noise levels.
    batched_parameters: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def resolve_class(cls, parameters: Parameters) -> type["Component"]:
        """Return the class to instantiate, for components in which one of `parameters` selects an implementation."""
        return cls

    @classmethod
    def load_plugin(cls, source: Source, parameters: Parameters, working_directory: Path) -> Source:
        """Return the function or class that the component wraps, or None. Paths are relative to `working_directory`."""
        return None

    @classmethod
    def describe_parameters(cls, source: Source, plugin: Source) -> dict[str, ParameterInfo]:
        """Return the default and the types of each parameter, given the `plugin` from `load_plugin`."""
        return {
            name: ParameterInfo(
                None if field.is_required() else field.default, frozenset(_iter_types(field.annotation))
            )
            for name, field in cls.model_fields.items()
        }

    @classmethod
    def from_parameters(cls, source: Source, plugin: Source, parameters: Parameters, name: str) -> Self:
        """Validate `parameters` and return the component. Error messages start with `name`."""
        return parse_config(cls, parameters, name, _SYNONYMS)

    @property
    def parameters(self) -> Parameters:
        return self.model_dump()

    @cached_property
    def parameter_key(self) -> object:
        """A hashable key that is equal for components of the same class and parameters."""
        return type(self), to_hashable(self.parameters)

    @cached_property
    def batch_key(self) -> object:
        """A hashable key that is equal for components that differ only in `batched_parameters`."""
        shared = {name: value for name, value in self.parameters.items() if name not in self.batched_parameters}
        return type(self), to_hashable(shared)

    @property
    def plugin_names(self) -> list[str]:
        """The user's functions that the parameters name, each as `FILE.py:function` or `module:function`."""
        return []

    def list_unused_parameters(self) -> set[str]:
        """Return the parameters that have no effect, given the values of the others."""
        return set()


class PluginComponent(Component):
    """A component that calls a function of two inputs, whose further arguments become parameters of the component."""

    plugin_key: ClassVar[str]  # The parameter that names the function, such as `kernel`.

    plugin: Any
    arguments: Parameters  # The keyword arguments of `plugin`, including its defaults.

    @classmethod
    def load_plugin(cls, source: Source, parameters: Parameters, working_directory: Path) -> Source:
        return load_function(parameters[cls.plugin_key], working_directory)

    @classmethod
    def describe_parameters(cls, source: Source, plugin: Source) -> dict[str, ParameterInfo]:
        fields = super().describe_parameters(source, plugin)
        builtin = {name: info for name, info in fields.items() if name not in PluginComponent.model_fields}
        return builtin | describe_arguments(plugin, builtin)

    @classmethod
    def from_parameters(cls, source: Source, plugin: Source, parameters: Parameters, name: str) -> Self:
        validate_keys(parameters, cls.describe_parameters(source, plugin), name)
        arguments = collect_arguments(plugin, parameters)
        builtin = {key: value for key, value in parameters.items() if key not in arguments}
        return parse_config(cls, builtin | {"plugin": plugin, "arguments": arguments}, name)

    @property
    def parameters(self) -> Parameters:
        return self.model_dump(exclude=set(PluginComponent.model_fields)) | self.arguments

    @property
    def plugin_names(self) -> list[str]:
        name = getattr(self, self.plugin_key)
        return [name] if isinstance(name, str) and ":" in name else []


class ClassPluginComponent(Component):
    """A component that wraps a user's class, whose constructor receives the parameters, or an estimator instance."""

    plugin: Any
    arguments: Parameters  # Only the parameters that are set or swept.

    @classmethod
    def describe_parameters(cls, source: Source, plugin: Source) -> dict[str, ParameterInfo]:
        if isinstance(source, type):
            defaults = dict.fromkeys(list_parameter_names(source)) | get_defaults(source)
        else:
            defaults = source.get_params() if hasattr(source, "get_params") else {}
        return {name: ParameterInfo(default) for name, default in defaults.items()}

    @classmethod
    def from_parameters(cls, source: Source, plugin: Source, parameters: Parameters, name: str) -> Self:
        signature = inspect.signature(source).parameters.values() if isinstance(source, type) else ()
        if all(parameter.kind != parameter.VAR_KEYWORD for parameter in signature):
            validate_keys(parameters, cls.describe_parameters(source, plugin), get_short_name(source))
        if isinstance(source, type):
            collect_arguments(source, parameters, input_count=0)  # This raises if a required argument is missing.
        return cls(plugin=source, arguments=parameters)

    @property
    def parameters(self) -> Parameters:
        return self.arguments


def describe_arguments(function: Plugin, reserved_names: Collection[str] = ()) -> dict[str, ParameterInfo]:
    """Describe the parameters of `function` after its two inputs, none of which may be in `reserved_names`."""
    names = list_parameter_names(function)[2:]
    if conflicts := [name for name in names if name in reserved_names]:
        raise InputError(
            f"parameter {conflicts[0]!r} of {get_short_name(function)} conflicts with a parameter of the method; "
            "rename it"
        )
    defaults = get_defaults(function)
    return {name: ParameterInfo(defaults.get(name)) for name in names}


def collect_arguments(function: Plugin, parameters: Parameters, input_count: int = 2) -> Parameters:
    """Return the arguments of `function` after its `input_count` inputs, from `parameters` or from its defaults."""
    values = get_defaults(function) | parameters
    names = list_parameter_names(function)[input_count:]
    if missing := [name for name in names if name not in values]:
        raise InputError(f"{get_short_name(function)} needs a value for {missing[0]!r}; set it or sweep it")
    return {name: values[name] for name in names}


def suggest_parameter(name: str, valid_names: Collection[str]) -> str:
    """Return a hint that names the entry of `valid_names` that `name` probably means, or an empty string."""
    synonym = _SYNONYMS.get(name)
    return suggest_close_match(synonym if synonym and synonym in valid_names else name, valid_names)


def validate_keys(parameters: Parameters, valid_names: Collection[str], name: str) -> None:
    """Raise an error about the component `name` if `parameters` has a key that is not in `valid_names`."""
    if unknown := [key for key in parameters if key not in valid_names]:
        raise InputError(f"{name}: {describe_unknown_key(unknown[0], valid_names, synonyms=_SYNONYMS)}")


def _iter_types(annotation: object) -> Iterator[object]:
    """Yield each type that `annotation` allows except None, and each value of a `Literal`."""
    if get_origin(annotation) is Annotated:
        yield from _iter_types(get_args(annotation)[0])
    elif get_origin(annotation) in (Union, UnionType, Literal):
        for option in get_args(annotation):
            yield from _iter_types(option)
    elif annotation is not NoneType:
        yield object if annotation is Any else annotation
