"""The exception classes of interpolab."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec


class InterpolabError(Exception):
    """An expected failure, which the command reports as one line without a traceback."""


class InputError(InterpolabError, ValueError):
    """A setting, file or argument is invalid."""


class NotInterpolableError(InputError):
    """No model of the requested kind fits the data."""


class UncertifiedError(InterpolabError, RuntimeError):
    """A solver's answer failed its certificate."""


class UnavailableError(InterpolabError):
    """A public dataset is not on disk and cannot be downloaded."""


class PluginError(RuntimeError):
    """A user's code raised an exception, which `__cause__` holds with its traceback."""


@contextmanager
def prefix_errors(subject: object) -> Iterator[None]:
    """Prefix `subject` to the message of any InputError that the block raises."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None


def require_extra(extra: str, module: str) -> None:
    """Raise InputError with the command that installs `extra` if `module` cannot be imported."""
    if find_spec(module) is None:
        raise InputError(f"{module} is not installed; in the interpolab checkout run: pip install '.[{extra}]'")
