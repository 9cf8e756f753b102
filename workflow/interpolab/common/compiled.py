"""Compilation with numba, cached on disk wherever a cache directory is writable."""

import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar, cast

import numba

from interpolab.common.files import compute_file_sha256, compute_hash

Function = TypeVar("Function", bound=Callable[..., object])


@cache
def _hash_directory_source(directory: Path) -> str:
    return compute_hash([compute_file_sha256(path) for path in sorted(directory.glob("*.py"))])


def compile_cached(fastmath: set[str] | bool = False) -> Callable[[Function], Function]:
    """Return a decorator that compiles a function with the LLVM flags `fastmath`.

    The compiled function releases the GIL and divides by zero as numpy does. It may call compiled functions of any
    module in its own directory.
    """

    def compile_function(function: Function) -> Function:
        # numba invalidates its cache only when the function's own file changes, although callees are compiled in.
        # It names cache files after the function, so a hash in the name extends that to the whole directory.
        function.__qualname__ += f"_{_hash_directory_source(Path(inspect.getfile(function)).parent)}"
        options = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
        try:
            return cast(Function, numba.njit(cache=True, **options)(function))
        except RuntimeError:  # No cache directory is writable, so each process compiles the function.
            return cast(Function, numba.njit(**options)(function))

    return compile_function
