"""Load the class or function that `FILE.py:Name` or `module:Name` names, and call its code."""

import importlib
import inspect
import pkgutil
import re
import sys
import traceback
import zlib
from collections.abc import Callable, Hashable, Iterator
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError, NotInterpolableError, PluginError
from interpolab.common.schema import suggest_close_match
from interpolab.common.validation import to_finite_array
from interpolab.experiments.plugin_files import allow_imports_from, import_file, list_plugin_directories
from interpolab.experiments.registry import get_short_name

Plugin = Callable[..., Any]  # A user's class or function.
Source: TypeAlias = Any  # What a config entry names: a built-in class, a user's class or an estimator instance.


def get_plugin_path(name: str, working_directory: Path) -> Path | None:
    """Return the file that `name`, of the form `FILE.py:Name`, refers to, or None if it refers to a module."""
    return _get_source_path(name.rpartition(":")[0], working_directory)


def _get_source_path(source: str, working_directory: Path) -> Path | None:
    return (working_directory / Path(source).expanduser()).absolute() if source.endswith(".py") else None


def _list_modules(directory: Path) -> set[str]:
    return {module.name for module in pkgutil.iter_modules([str(directory)])}


def _add_plugin_directory(directory: Path) -> None:
    """Make the modules in `directory` importable, unless it imports one whose name another such directory has too."""
    for other in set(list_plugin_directories()) - {directory}:
        for name in _list_modules(directory) & _list_modules(other):
            statement = re.compile(rf"\b(import|from) +{re.escape(name)}\b".encode())
            if any(statement.search(path.read_bytes()) for path in directory.glob("*.py")):
                raise InputError(f"both {directory} and {other} have a module {name}; rename one")
    allow_imports_from(directory)


def _describe_exception(error: BaseException) -> str:
    """Return the type and message of `error` on one line, with its location if it was raised during an import."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    location = f" ({Path(frames[0].filename).name}, line {frames[0].lineno})" if frames else ""
    return f"{type(error).__name__}: {' '.join(str(error).split())}{location}"


def import_plugin_module(source: str, working_directory: Path) -> ModuleType:
    """Import `source`, which is the name of a module or a `FILE.py` relative to `working_directory`."""
    path = _get_source_path(source, working_directory)
    previous_setting = sys.dont_write_bytecode
    sys.dont_write_bytecode = True  # A run must not write into the user's directories.
    try:
        _add_plugin_directory(path.parent if path else working_directory.absolute())
        with chdir("."):  # This restores the working directory if the module changes it.
            return import_file(path) if path else importlib.import_module(source)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{source} cannot be imported: {_describe_exception(error)}") from None
    finally:
        sys.dont_write_bytecode = previous_setting


def _load_attribute(name: str, working_directory: Path, description: str) -> object:
    """Return the object that `name` refers to. `description` is "class" or "function", for error messages."""
    source, _, attribute = name.rpartition(":")
    if not source:
        raise InputError(f"{name!r} should name a {description}, as FILE.py:name or module:name")
    module = import_plugin_module(source, working_directory)
    if not hasattr(module, attribute):
        raise InputError(f"{source} has no {description} {attribute}" + suggest_close_match(attribute, dir(module)))
    return getattr(module, attribute)


def load_function(name: str | Plugin, working_directory: Path) -> Plugin:
    """Return the function that `name` refers to, or `name` itself if it is a function already."""
    function = _load_attribute(name, working_directory, "function") if isinstance(name, str) else name
    if not callable(function) or isinstance(function, type):
        raise InputError(f"{name} is not a function")
    if isinstance(function, Hashable):
        return function
    # Functions serve as dictionary keys, and a callable such as scikit-learn's `Matern()` is not hashable.
    wrapper: Plugin = partial(function)
    wrapper.__name__ = get_short_name(function)
    return wrapper


def load_class(
    name: object, working_directory: Path, required_methods: tuple[str, ...], allow_instance: bool = False
) -> Source:
    """Return the class (or, with `allow_instance`, instance) that `name` refers to, if it has `required_methods`."""
    loaded = _load_attribute(name, working_directory, "class") if isinstance(name, str) else name
    display_name = name if isinstance(name, str) else get_short_name(name)
    if not isinstance(loaded, type) and not allow_instance:
        raise InputError(f"{display_name} is not a class")
    if missing := [method for method in required_methods if not hasattr(loaded, method)]:
        raise InputError(f"{display_name} has no method `{missing[0]}`")
    return loaded


def list_parameter_names(plugin: Plugin) -> list[str]:
    """Return the names of the parameters that `plugin` accepts as keywords."""
    kinds = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    return [name for name, parameter in inspect.signature(plugin).parameters.items() if parameter.kind in kinds]


def get_defaults(plugin: Plugin) -> dict[str, Any]:
    """Return the default of each parameter of `plugin` that has one."""
    parameters = inspect.signature(plugin).parameters.values()
    return {parameter.name: parameter.default for parameter in parameters if parameter.default is not parameter.empty}


def derive_plugin_seed(rng: np.random.Generator, stream_name: str) -> int:
    """Return a seed that depends on `stream_name` and on the state of `rng`, without advancing `rng`."""
    return zlib.crc32(f"{stream_name} {rng.bit_generator.state}".encode())


@contextmanager
def wrap_plugin_call(plugin: object, seed: int | None = None) -> Iterator[None]:
    """Attribute any exception to `plugin`. If `seed` is given, also seed numpy's global generator with it."""
    if seed is not None:
        np.random.seed(seed)
    try:
        with chdir("."):  # This restores the working directory if the plug-in changes it.
            yield
    except NotInterpolableError:
        raise
    except (Exception, SystemExit) as error:
        raise PluginError(f"{get_short_name(plugin)} raised {_describe_exception(error)}") from error


def validate_returned_matrix(function: Plugin, result: object) -> Array:
    """Return the `result` of `function` as a finite matrix. float32 is preserved, since it indicates the accuracy."""
    array = np.asarray(result.toarray() if hasattr(result, "toarray") else result)
    validated = to_finite_array(array, f"the result of {get_short_name(function)}", 2)
    return array if array.dtype == np.float32 else validated
