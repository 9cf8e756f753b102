"""Parsing of config files and command-line values as YAML 1.2."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, SafeConstructor, ScalarNode, SequenceNode, YAMLError
from ruamel.yaml.constructor import DuplicateKeyError

from interpolab.common.errors import InputError

_STRING_TAG = "tag:yaml.org,2002:str"
_NUMBER_TAGS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float")
_CANONICAL_INTEGER = re.compile(r"0|-?[1-9]\d*")
_BOOLEAN_WORDS = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}
_FLOAT_UNKNOWN_TO_YAML_1_1 = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)[eE][-+]?\d+|inf)")
_SINGLE_TOKEN = re.compile(r"[-+]?[\w.]+([eE][-+]\d+)?|~")
# The keys of a dataset whose values name classes or columns, and are therefore never converted.
_NAME_KEYS = ("negative", "positive", "label", "id_columns", "keep_columns", "categorical", "split_column")


class _ConfigConstructor(SafeConstructor):
    """The safe constructor, with two extensions for config files."""

    def construct_mapping(self, node: MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Construct `node`. If it describes a dataset, class and column names such as 2.10 keep their spelling."""
        if any(key.value == "path" for key, _ in node.value):
            node.value = [(key, _retag_as_text(item) if key.value in _NAME_KEYS else item) for key, item in node.value]
        return super().construct_mapping(node, deep)

    def construct_string(self, node: ScalarNode) -> str | float:
        """Construct the string `node`, or infinity if it is an unquoted `inf`, which YAML spells `.inf`."""
        text = self.construct_scalar(node)
        return float(text) if not node.style and text in ("inf", "+inf", "-inf") else text


_ConfigConstructor.add_constructor(_STRING_TAG, _ConfigConstructor.construct_string)


def _retag_as_text(node: Node) -> Node:
    """Return `node` with each number as a string, except for integers that keep their spelling when printed."""
    if isinstance(node, SequenceNode):
        return SequenceNode(node.tag, [_retag_as_text(item) for item in node.value])
    if node.tag in _NUMBER_TAGS and not _CANONICAL_INTEGER.fullmatch(node.value):
        return ScalarNode(_STRING_TAG, node.value)
    return node


def parse_yaml(text: str | bytes, source: str | Path) -> object:
    """Parse `text` as YAML 1.2 and reject duplicate keys. Error messages name `source`."""
    parser = YAML(typ="safe", pure=True)
    parser.Constructor = _ConfigConstructor
    try:
        return parser.load(text)
    except DuplicateKeyError as error:
        problem = str(error.problem).partition(" with value ")[0].removeprefix("found ")
        raise InputError(f"{source}, line {error.problem_mark.line + 1}: {problem}; give each key once") from None
    except (YAMLError, ValueError) as error:  # ValueError comes from an impossible date, such as 2024-13-01.
        reason = re.sub(r'in "<\w+ string>", (line \d+, column \d+):\n.*\n.*', r"at \1", str(error))
        raise InputError(f"cannot read {source}: {' '.join(reason.split())}") from error


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the top-level mapping of the YAML file at `path`. An empty file gives an empty mapping."""
    try:
        content = parse_yaml(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if not isinstance(content, dict | None):
        raise InputError(f"{path} should hold `key: value` settings, not a {type(content).__name__}")
    return content or {}


def parse_boolean(value: object) -> object:
    """Convert the words yes, no, on and off, which YAML 1.2 reads as text, to booleans. Return any other `value`."""
    return _BOOLEAN_WORDS.get(value.lower(), value) if isinstance(value, str) else value


def restore_snakemake_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Restore the value types of a `config` that Snakemake parsed, as opposed to `parse_yaml`.

    Snakemake reads files as YAML 1.1, in which 1e-8 is text, and leaves every nested value of `--config` as text.
    The schema converts text for the keys that it declares, so only nulls and the values of `experiments` need it here.
    """
    return {key: _convert_strings(value, _select_converter(key, value)) for key, value in config.items()}


def _select_converter(key: str, value: object) -> Callable[[str], object]:
    if key != "experiments":
        return _convert_null
    return _convert_scalar if _has_only_strings(value) else _convert_float


def _has_only_strings(value: object) -> bool:
    if isinstance(value, Mapping | list):
        return all(map(_has_only_strings, value.values() if isinstance(value, Mapping) else value))
    return value is None or isinstance(value, str)


def _convert_strings(value: object, convert: Callable[[str], object]) -> object:
    """Apply `convert` to each string nested in `value`, except to a dataset's class and column names."""
    if isinstance(value, Mapping):
        name_keys = _NAME_KEYS if "path" in value else ()
        return {key: item if key in name_keys else _convert_strings(item, convert) for key, item in value.items()}
    if isinstance(value, list):
        return [_convert_strings(item, convert) for item in value]
    return convert(value) if isinstance(value, str) else value


def _convert_null(text: str) -> object:
    return None if text in ("null", "~") else text


def _convert_float(text: str) -> object:
    return float(text) if _FLOAT_UNKNOWN_TO_YAML_1_1.fullmatch(text) else text


def _convert_scalar(text: str) -> object:
    value = parse_yaml(text, "--config") if _SINGLE_TOKEN.fullmatch(text) else text
    return value if isinstance(value, int | float | None) else text
