"""The parts of a cache key that identify code: hashes of source files, and versions of installed packages."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

from interpolab.common.files import compute_file_sha256, compute_hash
from interpolab.common.locations import PACKAGE, WORKFLOW
from interpolab.experiments.plugins import get_plugin_path

NUMERICAL_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "numba", "llvmlite")


@dataclass(frozen=True)
class SourceHash:
    """A hash of the bytes of some source files, which does not depend on where they are installed."""

    digest: str
    checksums: dict[str, str]  # The SHA-256 of each file by path, with which a job detects an edit during the run.


@cache
def _compute_module_checksums(dotted_name: str) -> dict[str, str]:
    location = PACKAGE.joinpath(*dotted_name.split("."))
    paths = sorted(location.rglob("*.py")) if location.is_dir() else [location.with_suffix(".py")]
    # Editors and Jupyter keep copies under names that cannot be imported.
    importable = (path for path in paths if all(map(str.isidentifier, path.relative_to(PACKAGE).with_suffix("").parts)))
    return {str(path): compute_file_sha256(path) for path in importable}


def hash_source(*sources: str | Path) -> SourceHash:
    """Hash `sources`: each is a file, or the dotted name of a package or module within interpolab."""
    checksums: dict[str, str] = {}
    for source in sources:
        if isinstance(source, Path):
            checksums[str(source)] = compute_file_sha256(source)
        else:
            checksums |= _compute_module_checksums(source)
    return SourceHash(compute_hash(list(checksums.values())), checksums)


def hash_plugin_file(name: str, working_directory: Path) -> SourceHash:
    """Hash the file of the plug-in `name`, if it has the form `FILE.py:name`. Its dependency file covers the rest."""
    path = get_plugin_path(name, working_directory)
    return hash_source(path) if path else hash_source()


def get_script_path(name: str) -> Path:
    """Return the path of the rule script `name`."""
    return WORKFLOW / "scripts" / f"{name}.py"


def find_package_version(name: str, package_path: Iterable[str] | None = None) -> str | None:
    """Return the version of the distribution `name` on `package_path` (default: `sys.path`), or None if absent."""
    distributions = metadata.distributions(name=name, path=list(sys.path if package_path is None else package_path))
    return next((distribution.version for distribution in distributions), None)


_find_library_version = cache(find_package_version)


def get_library_versions(*names: str) -> dict[str, str | None]:
    """Return the installed version of each distribution in `names`, or None for one that is not installed."""
    return {name: _find_library_version(name) for name in names}


def clear_source_caches() -> None:
    """Make the next hashes and versions reflect the files on disk. A long-lived process calls this for each run."""
    _compute_module_checksums.cache_clear()
    _find_library_version.cache_clear()
