"""Writes a block as YAML, for `interpolab show`."""

import io
import re
from collections.abc import Mapping

from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter
from ruamel.yaml.scalarstring import SingleQuotedScalarString

from interpolab.analyses.analysis_config import Block

_HEADER = "# To run a copy, change `name`. With the same `stream`, the copy has the same random draws.\n"
_UNQUOTED_TEXT = re.compile(r"(?!(?:inf|nan)$)[a-z][\w ./-]*", re.IGNORECASE)  # Other text may be misread unquoted.


def _prepare_value(value: object) -> object:
    """Return a copy of `value` with ambiguous text quoted, and with no shared node, which YAML would alias."""
    if isinstance(value, Mapping):
        return {_prepare_value(key): _prepare_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_prepare_value, value))
    return SingleQuotedScalarString(value) if isinstance(value, str) and not _UNQUOTED_TEXT.fullmatch(value) else value


def format_config(block: Block) -> str:
    """Return the text of a config file that has `block` as its only entry of `experiments`."""
    writer = YAML()
    writer.default_flow_style = None  # Collections of scalars are written inline.
    writer.representer.add_representer(type(None), SafeRepresenter.represent_none)  # Writes `null`, not a blank.
    writer.width = 120
    writer.indent(mapping=2, sequence=4, offset=2)
    text = io.StringIO()
    writer.dump({"experiments": [_prepare_value(block)]}, text)
    return _HEADER + text.getvalue()
