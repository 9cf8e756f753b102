"""Recording the files, directories and packages that user code depends on, through Python's audit events."""

import dis
import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from interpolab.common.errors import InputError
from interpolab.common.locations import PACKAGE
from interpolab.experiments.plugin_files import (
    find_user_modules,
    is_environment_file,
    list_loaded_packages,
    list_plugin_directories,
    reload_user_modules,
)
from interpolab.pipeline.dependency_files import (
    Dependency,
    DependencyType,
    find_changes,
    read_dependencies,
    read_state,
    resolve_cache_key,
    write_dependency_file,
)

__all__ = ["DependencyRecorder", "record_dependencies", "resolve_cache_key"]

_WRITE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_CACHE_DIRECTORY_NAMES = {"__pycache__", ".snakemake", ".state"}
_CACHE_VARIABLES = ("NUMBA_CACHE_DIR", "MPLCONFIGDIR")
_active_recorders: list["DependencyRecorder"] = []


def _list_imported_names(code: CodeType) -> Iterator[str]:
    """Yield the top-level name of each import statement in `code`, including those in its functions."""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            yield instruction.argval.partition(".")[0]
        elif isinstance(instruction.argval, CodeType):
            yield from _list_imported_names(instruction.argval)


def _add_requirements(distributions: Iterable[str]) -> set[str]:
    """Return the normalised names of `distributions` and of all that they require, directly or indirectly."""
    from packaging.requirements import Requirement
    from packaging.utils import canonicalize_name

    names: set[str] = set()
    pending = list(distributions)
    while pending:
        name = canonicalize_name(pending.pop())
        if name not in names and name != PACKAGE.name:
            names.add(name)
            with suppress(metadata.PackageNotFoundError):
                requirements = map(Requirement, metadata.requires(name) or [])
                pending += [each.name for each in requirements if not each.marker or each.marker.evaluate()]
    return names


def _is_called_by_user_code() -> bool:
    """Return True if the innermost caller outside the standard library is user code that is not importing."""
    frame: FrameType | None = sys._getframe()
    while frame:
        module = frame.f_globals.get("__name__", "")
        if module.startswith(("importlib", "_frozen_importlib")):
            return False
        if module != __name__ and module.partition(".")[0] not in sys.stdlib_module_names:
            return not is_environment_file(frame.f_code.co_filename)
        frame = frame.f_back
    return False


class DependencyRecorder:
    """The dependencies of one job, which `record_dependencies` collects and `save` stores.

    A file that the job writes is an output, and is not a dependency even if the job also reads it.
    """

    def __init__(self, working_directory: Path, results_directory: Path, package_path: Sequence[str] | None) -> None:
        self._working_directory = Path(os.path.abspath(working_directory))
        self._package_path = package_path
        cache_directories = filter(None, map(os.environ.get, _CACHE_VARIABLES))
        excluded_directories = (str(results_directory), *cache_directories)
        self._excluded_prefixes = tuple(os.path.join(os.path.abspath(path), "") for path in excluded_directories)
        self._states: dict[tuple[DependencyType, str], str | None] = {}  # By absolute path, as first read.
        self._ignored_paths: set[str] = set()
        self._imported_names: set[str] = set()
        self._dependencies: set[Dependency] = set()
        self._subprocess_start_time = float("inf")
        self._thread_state = threading.local()

    def add_path(self, dependency_type: DependencyType, location: object) -> None:
        """Record the current state of the file or directory `location`, unless it is part of the environment."""
        if not isinstance(location, str | bytes | os.PathLike):
            return  # It is a file descriptor.
        path = os.path.abspath(os.fsdecode(location))
        if (dependency_type, path) in self._states or path in self._ignored_paths or self._is_excluded(path):
            return
        if dependency_type == "file" and os.path.exists(path):
            # A device or pipe cannot be read twice, and a file newer than a subprocess is the output of that.
            is_input = os.path.isfile(path) and os.path.getmtime(path) < self._subprocess_start_time
            if not is_input:
                return
        self._states[dependency_type, path] = read_state(dependency_type, path, self._working_directory)

    def _is_excluded(self, path: str) -> bool:
        is_cache = path.startswith(self._excluded_prefixes) or not _CACHE_DIRECTORY_NAMES.isdisjoint(path.split(os.sep))
        return is_cache or is_environment_file(path)

    def _add_output(self, location: object) -> None:
        if isinstance(location, str | bytes | os.PathLike):
            path = os.path.abspath(os.fsdecode(location))
            self._ignored_paths |= {path, os.path.dirname(path)}

    def _add_code(self, code: object) -> None:
        if isinstance(code, CodeType) and os.path.isfile(code.co_filename):
            self.add_path("file", code.co_filename)
            if not is_environment_file(os.path.abspath(code.co_filename)):
                self._imported_names.update(_list_imported_names(code))

    def handle_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Record the audit event `event`, unless this recorder caused it by computing a checksum."""
        if getattr(self._thread_state, "is_busy", False):
            return
        self._thread_state.is_busy = True
        try:
            match event:
                case "open" if arguments[2] & _WRITE_FLAGS:
                    self._add_output(arguments[0])
                case "open":
                    self.add_path("file", arguments[0])
                case "ctypes.dlopen" if os.sep in str(arguments[0]):
                    self.add_path("file", arguments[0])
                case "exec":
                    self._add_code(arguments[0])
                case "os.rename":
                    self._add_output(arguments[1])
                case "os.listdir" | "os.scandir" if _is_called_by_user_code():
                    self.add_path("directory", arguments[0] or ".")
                case "subprocess.Popen" | "os.system":
                    # File times come from a clock that lags by up to one kernel tick.
                    self._subprocess_start_time = min(self._subprocess_start_time, time.time() - 0.01)
        finally:
            self._thread_state.is_busy = False

    def add_imports(self, package_names: set[str]) -> None:
        """Record the loaded user modules, and the versions of `package_names` and of all that user code imports."""
        for file in find_user_modules().values():
            self.add_path("file", file)
        names = (package_names | self._imported_names) - sys.stdlib_module_names - {""}
        # A failed optional import is recorded as an absent package and an absent file.
        absent_names = names - list_loaded_packages()
        for directory in list_plugin_directories():
            for name in absent_names:
                self.add_path("file", directory / f"{name}.py")
        providers = metadata.packages_distributions()
        distributions = [distribution for name in names for distribution in providers.get(name, [])]
        for name in _add_requirements([*distributions, *(absent_names - providers.keys())]):
            version = read_state("package", name, self._working_directory, self._package_path)
            self._dependencies.add(Dependency("package", name, version))

    def exclude(self, paths: Iterable[str | Path]) -> None:
        """Do not record the files `paths`, because their checksums are part of the cache key already."""
        self._ignored_paths.update(map(os.path.abspath, paths))

    def include(self, directory: Path) -> None:
        """Add the dependencies of the stored results in `directory`, which the job has used as an input."""
        self._dependencies |= read_dependencies(directory)

    def _list_path_dependencies(self) -> Iterator[Dependency]:
        for (dependency_type, name), state in self._states.items():
            path = Path(name)
            is_temporary = state is not None and not path.exists()
            if name not in self._ignored_paths and not is_temporary:
                is_inside = path.is_relative_to(self._working_directory)
                yield Dependency(
                    dependency_type, str(path.relative_to(self._working_directory)) if is_inside else name, state
                )

    def save(self, directory: Path) -> Path | None:
        """Write the dependency file to `directory` and return it, or return None if there are no dependencies.

        Raises InputError if a dependency of this job, or of the other results in `directory`, has changed.
        """
        dependencies = self._dependencies.union(self._list_path_dependencies())
        required = dependencies | read_dependencies(directory)
        if changes := find_changes(required, self._working_directory, self._package_path):
            raise InputError(f"the {changes[0].type} {changes[0].name} changed after the run had started; run again")
        return write_dependency_file(directory, dependencies) if dependencies else None


_RECORDED_EVENTS = frozenset(
    ("open", "exec", "ctypes.dlopen", "os.rename", "os.listdir", "os.scandir", "subprocess.Popen", "os.system")
)


def _dispatch_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _RECORDED_EVENTS and _active_recorders:
        _active_recorders[-1].handle_event(event, arguments)


@cache
def _install_audit_hook() -> None:
    """Install the hook once, because Python cannot remove one."""
    sys.addaudithook(_dispatch_event)


@contextmanager
def record_dependencies(
    working_directory: Path, results_directory: Path, plugins: Sequence[str], package_path: Sequence[str] | None = None
) -> Iterator[DependencyRecorder]:
    """Record what user code depends on within the block, which must both load and call it.

    Parameters
    ----------
    working_directory : Path
        Paths inside this directory are stored as relative paths, so that a project can be moved.
    results_directory : Path
        Files in this directory are not recorded, because they have cache keys of their own.
    plugins : sequence of str
        The user code, each as `FILE.py:name` or `module:name`. If there is none, no event is recorded.
    package_path : sequence of str, optional
        The `sys.path` of the planning process, on which versions are looked up. It differs from that of a job that
        runs in its own conda environment.
    """
    recorder = DependencyRecorder(working_directory, results_directory, package_path)
    if not plugins:
        yield recorder
        return
    _install_audit_hook()
    modules = [name.rpartition(":")[0] for name in plugins]
    named_packages = {module.partition(".")[0] for module in modules if not module.endswith(".py")}
    with reload_user_modules():
        preloaded_packages = list_loaded_packages()
        _active_recorders.append(recorder)
        try:
            yield recorder
        finally:
            _active_recorders.pop()
        recorder.add_imports(named_packages | (list_loaded_packages() - preloaded_packages))
