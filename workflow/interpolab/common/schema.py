"""Field types and the base model of the config schema, and one-line messages for validation errors."""

import difflib
from collections.abc import Iterable, Mapping
from datetime import date
from pathlib import PurePath
from typing import Annotated, TypeVar, get_args

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from interpolab.common.errors import InputError

T = TypeVar("T")
ModelType = TypeVar("ModelType", bound=BaseModel)
Location = tuple[int | str, ...]  # The keys and list indices that lead to a nested value.
MAX_TRIALS = 1_000_000
_MAX_GRID_SIZE = 10_000


class ConfigModel(BaseModel):
    """An immutable config section that rejects unknown keys and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def _validate_number(value: object) -> object:
    """Convert a numpy scalar `value` to Python's type, and reject a boolean, which pydantic would read as 0 or 1."""
    if isinstance(value, bool | np.bool_):
        raise ValueError("should be a number, not true or false")
    return value.item() if isinstance(value, np.generic) else value


def _sort_unique(values: list[float]) -> list[float]:
    if len(set(values)) < len(values):
        raise ValueError("should not repeat a value")
    return sorted(values)


def validate_flip_fraction(noise: float, n_classes: int = 2) -> float:
    """Return `noise`, the fraction of flipped labels, if the true class stays the likeliest of `n_classes` labels."""
    limit = (n_classes - 1) / n_classes
    if not 0 <= noise < limit:
        raise InputError(f"noise must be a fraction below {limit:.3g} for {n_classes} classes, not {noise:g}")
    return noise


def make_p_grid(count: int) -> list[float]:
    """Return `count` evenly spaced values of p from 1 to 2."""
    return [round(1 + k / (count - 1), 12) for k in range(count)]


def _expand_p_grid(value: object) -> object:
    if isinstance(value, list):
        return value
    text = str(value)
    if not (text.isdecimal() and 2 <= int(text) <= _MAX_GRID_SIZE):
        raise ValueError(f"should be a list, or a count from 2 to {_MAX_GRID_SIZE}")
    return make_p_grid(int(text))


def as_list(value: object) -> object:
    """Return `value` as a list, wrapping it in one if it is not a sequence."""
    return list(value) if isinstance(value, list | tuple | range | np.ndarray) else [value]


def _convert_to_text(value: object) -> object:
    """Convert `value` to a string if it is a path, or a name such as 2024 that YAML read as a number or a date."""
    return str(value) if isinstance(value, int | float | np.number | date | PurePath) else value


Number = Annotated[float, BeforeValidator(_validate_number)]
Integer = Annotated[int, BeforeValidator(_validate_number)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Fraction = Annotated[Number, AfterValidator(validate_flip_fraction)]  # Label noise, two classes.
NoiseFraction = Annotated[Number, Field(ge=0, lt=1)]  # Label noise, before the number of classes is known.
Count = Annotated[Integer, Field(ge=1)]
Size = Annotated[Integer, Field(ge=2)]
Text = Annotated[str, BeforeValidator(_convert_to_text), Field(min_length=1)]
SortedUniqueList = Annotated[list[T], Field(min_length=1), AfterValidator(_sort_unique)]
Trials = Annotated[Size, Field(le=MAX_TRIALS)]
Exponent = Annotated[float, Field(ge=1, allow_inf_nan=True), BeforeValidator(_validate_number)]
PValues = Annotated[SortedUniqueList[Annotated[Number, Field(ge=1)]], BeforeValidator(_expand_p_grid)]
PValueToTwo = Annotated[Number, Field(ge=1, le=2)]  # The range that the theory covers.
PValuesToTwo = Annotated[SortedUniqueList[PValueToTwo], BeforeValidator(_expand_p_grid)]


class TrialsConfig(ConfigModel):
    """A config section with a number of `trials`, of which each job runs `chunk`."""

    trials: Trials
    chunk: Count


def suggest_close_match(name: str, valid_names: Iterable[str]) -> str:
    """Return a "did you mean" suffix with the entry of `valid_names` that is closest to `name`, or "" if none is."""
    matches = difflib.get_close_matches(name, list(valid_names), n=1)
    return f"; did you mean {matches[0]}?" if matches else ""


def require_known(category: str, name: str | None, valid_names: list[str]) -> None:
    """Raise InputError unless `name` is None or in `valid_names`. `category` is a plural noun, such as "axes"."""
    if name is not None and name not in valid_names:
        choices = ", ".join(valid_names) or "none"
        raise InputError(f"unknown name {name!r}; valid {category}: {choices}" + suggest_close_match(name, valid_names))


def describe_unknown_key(
    key: str, valid_keys: Iterable[str], location: str = "", synonyms: Mapping[str, str] | None = None
) -> str:
    """Return the error message for an unknown `key` in the mapping at `location`, such as "experiments[0].data".

    The message suggests `synonyms[key]` if that is one of `valid_keys`, and otherwise the closest valid key.
    """
    valid_keys = list(valid_keys)
    synonym = (synonyms or {}).get(key, key)
    suggestion = suggest_close_match(synonym if synonym in valid_keys else key, valid_keys)
    suffix = f" in {location}" if location else ""
    return f"unknown key {key!r}{suffix}; valid keys: {', '.join(valid_keys) or 'none'}{suggestion}"


def _find_model_class(annotation: object) -> type[BaseModel] | None:
    """Return the pydantic model inside a type `annotation` such as `list[Model] | None`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_find_model_class, get_args(annotation))), None)


def _get_fields_by_key(schema: type[BaseModel]) -> dict[str, FieldInfo]:
    return {field.alias or name: field for name, field in schema.model_fields.items()}


def _list_valid_keys(schema: type[BaseModel], location: Location) -> list[str]:
    """Return the keys of the model that is nested at `location` in `schema`."""
    for part in location:
        if field := _get_fields_by_key(schema).get(str(part)):
            schema = _find_model_class(field.annotation) or schema
    return list(_get_fields_by_key(schema))


def _format_location(location: Location) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")


def _describe_error(schema: type[BaseModel], error: ValidationError, synonyms: Mapping[str, str] | None) -> str:
    # A misspelled key also makes a required key missing, so unknown keys are reported first.
    first = min(error.errors(), key=lambda entry: entry["type"] != "extra_forbidden")
    location = tuple(part for part in first["loc"] if "[" not in str(part))  # Such a part names a member of a union.
    parent = _format_location(location[:-1])
    if first["type"] == "extra_forbidden":
        return describe_unknown_key(str(first["loc"][-1]), _list_valid_keys(schema, location[:-1]), parent, synonyms)
    if first["type"] == "missing":
        return f"missing required key {location[-1]!r}" + (f" in {parent}" if parent else "")
    reason = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if not isinstance(first["input"], dict):
        reason += f" (got {first['input']!r})"
    return f"{_format_location(location)}: {reason}" if location else reason


def parse_config(
    schema: type[ModelType], values: Mapping[str, object], subject: str, synonyms: Mapping[str, str] | None = None
) -> ModelType:
    """Validate `values` against `schema`, or raise a one-line InputError that starts with `subject`.

    `synonyms` maps keys that users are likely to try to the keys to suggest instead.
    """
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{subject}: {_describe_error(schema, error, synonyms)}") from None
