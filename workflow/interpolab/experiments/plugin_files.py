"""Importing users' Python files, and distinguishing them from the files of the installed environment.

FILE.py becomes a module whose name encodes its path, so that a worker process can unpickle the objects that it defines.
"""

import importlib
import os
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

from interpolab.common.files import compute_file_sha256
from interpolab.common.locations import PACKAGE, WORKFLOW

__path__: list[str] = []  # This makes the module the parent package of the users' files.

_SYSTEM_DIRECTORIES = ("/proc", "/sys", "/etc", "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/share", "/System")
_PACKAGE_DIRECTORY_NAMES = {"site-packages", "dist-packages"}
_plugin_directories: list[Path] = []


class _SourceOnlyLoader(SourceFileLoader):
    """A loader that ignores cached bytecode, whose timestamp misses an edit within the same second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class _PluginFileFinder(MetaPathFinder):
    """A finder for the module names that `import_file` creates."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not name.startswith(f"{__name__}."):
            return None
        file = os.fsdecode(bytes.fromhex(name.rpartition("_")[2]))
        allow_imports_from(Path(file).parent)
        return spec_from_file_location(name, file, loader=_SourceOnlyLoader(name, file))


sys.meta_path.append(_PluginFileFinder())


def allow_imports_from(directory: Path) -> None:
    """Append `directory` to `sys.path`, so that a plug-in can import the modules in it."""
    if directory not in _plugin_directories:
        _plugin_directories.append(directory)
    if str(directory) not in sys.path:
        sys.path.append(str(directory))


def list_plugin_directories() -> list[Path]:
    """Return the directories passed to `allow_imports_from` since the innermost `reload_user_modules` began."""
    return list(_plugin_directories)


def import_file(file: Path) -> ModuleType:
    """Import `file` under a name that includes its checksum, so that an edited file is a new module."""
    return importlib.import_module(f"{__name__}.version{compute_file_sha256(file)[:12]}_{os.fsencode(file).hex()}")


@cache
def _list_environment_prefixes() -> tuple[str, ...]:
    interpreter = [Path(prefix, name) for prefix in (sys.prefix, sys.base_prefix) for name in ("bin", "lib", "share")]
    # `pip install --target` creates a directory of packages under any name.
    installed = [entry for entry in sys.path if any(Path(entry).glob("numpy-*.dist-info"))]
    directories = [sysconfig.get_path("stdlib"), *interpreter, *installed, *_SYSTEM_DIRECTORIES, PACKAGE, WORKFLOW]
    return tuple(os.path.join(os.path.abspath(str(directory)), "") for directory in directories)


@cache
def is_environment_file(path: str) -> bool:
    """Return True if the absolute `path` belongs to the system, Python, an installed package or interpolab."""
    return path.startswith(_list_environment_prefixes()) or not _PACKAGE_DIRECTORY_NAMES.isdisjoint(path.split(os.sep))


def find_user_modules() -> dict[str, str]:
    """Return the file of each imported module outside the environment by module name, except the main script."""
    # Reading __dict__ does not trigger the import of a lazy module, as getattr would.
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in sys.modules.copy().items()}
    return {
        name: file
        for name, file in files.items()
        if isinstance(file, str) and os.path.isabs(file) and not (name.endswith("_main__") or is_environment_file(file))
    }


def list_loaded_packages() -> set[str]:
    """Return the top-level names in `sys.modules`."""
    return {name.partition(".")[0] for name in sys.modules.copy()}


def _unload_user_modules(retained_packages: set[str]) -> dict[str, ModuleType]:
    """Remove the plug-in files and the users' packages, except `retained_packages`, from `sys.modules`; return them.

    A package with an extension module is retained too, because Python cannot import an extension module twice.
    """
    files = find_user_modules()
    compiled_packages = {name.partition(".")[0] for name, file in files.items() if not file.endswith(".py")}
    packages = {name.partition(".")[0] for name in files} - compiled_packages - retained_packages - {PACKAGE.name}
    names = [
        name for name in sys.modules.copy() if name.partition(".")[0] in packages or name.startswith(f"{__name__}.")
    ]
    return {name: sys.modules.pop(name) for name in names}


@contextmanager
def reload_user_modules(include_preloaded: bool = True) -> Iterator[None]:
    """Import plug-in files and their helper modules from disk within the block, and write no bytecode.

    Helper modules that the caller has already imported are imported again only if `include_preloaded` is set.
    Afterwards the users' modules in `sys.modules`, and the plug-ins' directories in `sys.path`, are as they were.
    """
    outer_modules = _unload_user_modules(set() if include_preloaded else list_loaded_packages())
    outer_packages, outer_directories = list_loaded_packages(), list_plugin_directories()
    outer_path, outer_bytecode_setting = list(sys.path), sys.dont_write_bytecode
    _plugin_directories.clear()
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        yield
    finally:
        _unload_user_modules(outer_packages)
        sys.modules.update(outer_modules)
        added_entries = set(map(str, _plugin_directories)) - set(outer_path)
        sys.path[:] = [entry for entry in sys.path if entry not in added_entries]
        _plugin_directories[:] = outer_directories
        sys.dont_write_bytecode = outer_bytecode_setting
