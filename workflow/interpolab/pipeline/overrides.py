"""The user's changes to the default settings, from config files and from `--config`.

Snakemake parses config files as YAML 1.1, and passes `--config` values to cluster jobs through a shell. The command
therefore gives Snakemake only the unparsed text, inside a JSON file, and each process parses that text here.
"""

import json
import os
import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from interpolab.analyses.analysis_config import merge_config
from interpolab.common.errors import InputError
from interpolab.common.locations import PREPARED_VARIABLE
from interpolab.common.yaml_files import parse_yaml, read_yaml, restore_snakemake_config
from interpolab.pipeline.plan import Plan

COMMAND_LINE_KEY = "interpolab_command_line"  # The key of Snakemake's config that holds the unparsed text.


def _parse_assignment(assignment: str) -> dict[str, Any]:
    key, _, text = assignment.partition("=")
    if not re.fullmatch(r"[a-zA-Z_]\w*", key):
        raise InputError(f"--config {assignment}: expected KEY=VALUE; write a nested key as 'KEY={{INNER: VALUE}}'")
    return {key: parse_yaml(text, f"--config {key}")}


def serialize_overrides(config_files: Iterable[Path], assignments: Iterable[str]) -> str:
    """Return the text of `config_files` and the KEY=VALUE `assignments` as one JSON string."""
    # `read_yaml` raises for an unreadable or invalid file, and returns {} for a file of comments.
    texts = [(str(path), path.read_text(encoding="utf-8-sig")) for path in config_files if read_yaml(path)]
    return json.dumps({"files": texts, "assignments": list(assignments)})


def parse_overrides(serialized: str) -> dict[str, Any]:
    """Return the overrides in the result of `serialize_overrides`. Later files win, and assignments win over files."""
    sources = json.loads(serialized)
    layers: list[Any] = [parse_yaml(text, path) for path, text in sources["files"]]
    overrides: dict[str, Any] = {}
    for layer in [*layers, *map(_parse_assignment, sources["assignments"])]:
        overrides = merge_config(overrides, layer)
    return overrides


@cache
def load_command_plan(serialized: str, working_directory: Path, output_directory: Path) -> Plan:
    """Return the plan for the `serialized` overrides. The command and the Snakefile in its process share this plan."""
    return Plan(parse_overrides(serialized), working_directory, output_directory, PREPARED_VARIABLE in os.environ)


def _list_sections(snakemake_values: object, values: object) -> list[tuple[object, object]]:
    """Return each value and nested section of `snakemake_values`, paired with the same one of `values`."""
    if not (isinstance(snakemake_values, dict) and isinstance(values, dict)):
        return []
    pairs = [(key, snakemake_values[key], values[key]) for key in snakemake_values if key in values]
    nested = [pair for _, old, new in pairs for pair in _list_sections(old, new)]
    return [({key: old}, new) for key, old, new in pairs] + nested


def reparse_config(config: Mapping[str, Any], config_files: Iterable[str | Path]) -> dict[str, Any]:
    """Return Snakemake's `config`, with each setting that came from one of `config_files` parsed as YAML 1.2."""
    snakemake_values: dict[str, Any] = {}
    values: dict[str, Any] = {}
    for path in map(Path, config_files):
        if path.suffix != ".json":
            values = merge_config(values, read_yaml(path))
            snakemake_values = merge_config(snakemake_values, yaml.safe_load(path.read_bytes()) or {})
    sections = _list_sections(snakemake_values, values)  # A module's config may be a section of its parent's.
    restored = restore_snakemake_config(config)
    return {key: next((new for old, new in sections if old == {key: config[key]}), restored[key]) for key in config}


def load_workflow_plan(
    config: Mapping[str, Any], config_files: Iterable[str | Path], working_directory: Path, output_directory: Path
) -> Plan:
    """Return the plan for Snakemake's `config`, which it read from `config_files` and its command line."""
    if COMMAND_LINE_KEY in config:
        return load_command_plan(config[COMMAND_LINE_KEY], working_directory, output_directory)
    return Plan(reparse_config(config, config_files), working_directory, output_directory)
