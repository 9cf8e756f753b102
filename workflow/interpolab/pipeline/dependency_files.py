"""Dependency files, which list what user code read to compute the results in a directory.

The dependencies are known only after a job has run, so they cannot be part of the cache key that names its output.
Instead the job stores them beside its output, and `resolve_cache_key` skips a directory whose dependencies changed.
"""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from interpolab.common.files import KEY_LENGTH, compute_file_sha256, compute_hash, write_bytes
from interpolab.pipeline.source_hash import find_package_version

DEPENDENCY_FILE_PATTERN = rf"dependencies-[0-9a-f]{{{KEY_LENGTH}}}\.json"
_OUTPUT_DIRECTORY_NAMES = {"results", "figures", "__pycache__"}

DependencyType = Literal["file", "directory", "package"]


class Dependency(NamedTuple):
    """A file, directory listing or package, in the state in which a job used it."""

    type: DependencyType
    name: str  # A distribution's name, or a path, which is relative if it is inside the working directory.
    state: str | None  # The checksum or version, or None if it did not exist.


def read_state(
    dependency_type: DependencyType, name: str, working_directory: Path, package_path: Sequence[str] | None = None
) -> str | None:
    """Return the current checksum or version of the dependency `name`, or None if it cannot be read."""
    if dependency_type == "package":
        return find_package_version(name, package_path)
    try:
        if dependency_type == "file":
            return compute_file_sha256(working_directory / name)
        entries = set(os.listdir(working_directory / name)) - _OUTPUT_DIRECTORY_NAMES
        return compute_hash(sorted(entry for entry in entries if not entry.startswith(".")))
    except OSError:
        return None


def find_changes(
    dependencies: set[Dependency], working_directory: Path, package_path: Sequence[str] | None = None
) -> list[Dependency]:
    """Return the current state of each of `dependencies` that has changed, sorted by type and name."""
    changes = set()
    for dependency in dependencies:
        state = read_state(dependency.type, dependency.name, working_directory, package_path)
        if state != dependency.state:
            changes.add(dependency._replace(state=state))
    return sorted(changes, key=str)


def _get_file_name(content: bytes) -> str:
    return f"dependencies-{hashlib.sha256(content).hexdigest()[:KEY_LENGTH]}.json"


def is_valid_dependency_file(path: Path) -> bool:
    """Return True if `path` exists and its content matches the checksum in its name."""
    return path.is_file() and path.name == _get_file_name(path.read_bytes())


def write_dependency_file(directory: Path, dependencies: set[Dependency]) -> Path:
    """Write `dependencies` to `directory` and return the file. Jobs with equal dependencies share one file."""
    lines = sorted(json.dumps(dependency._asdict()) for dependency in dependencies)
    content = ("[\n" + ",\n".join(lines) + "\n]\n").encode()
    path = directory / _get_file_name(content)
    write_bytes(path, content)
    return path


def read_dependencies(directory: Path) -> set[Dependency]:
    """Return the union of the valid dependency files in `directory`. A corrupt one invalidates its results instead."""
    paths = filter(is_valid_dependency_file, directory.glob("dependencies-*.json"))
    return {Dependency(**entry) for path in paths for entry in json.loads(path.read_bytes())}


def list_key_chain(parent_directory: Path, base_key: str, working_directory: Path) -> list[str]:
    """Return the cache keys that lead from `base_key` to the first one whose dependencies are current.

    Each key names a subdirectory of `parent_directory`. If its dependencies have changed, the next key is a hash of
    the key and of their current state, so reverting an edit leads back to the earlier results.
    """
    keys = [base_key]
    while changes := find_changes(read_dependencies(parent_directory / keys[-1]), working_directory):
        keys.append(compute_hash(keys[-1], changes))
    return keys


def resolve_cache_key(parent_directory: Path, base_key: str, working_directory: Path) -> str:
    """Return the last key of `list_key_chain`, whose directory is either current or not yet computed."""
    return list_key_chain(parent_directory, base_key, working_directory)[-1]
