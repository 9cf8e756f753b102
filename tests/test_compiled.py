"""numba's on-disk cache, as `compile_cached` configures it."""

import os
import subprocess
import sys

CALLER = """
from callee import get_value
from interpolab.common.compiled import compile_cached

@compile_cached()
def call():
    return get_value()

print(call(), len(call.stats.cache_hits), call.stats.cache_path is not None)
"""
CALLEE = "import numba\n\n@numba.njit\ndef get_value():\n    return {}\n"


def run_caller(directory, value, **variables):
    """Return the result of a compiled function whose callee returns `value`, its cache hits, and if it has a cache."""
    if not (directory / "caller.py").exists():
        (directory / "caller.py").write_text(CALLER)
    (directory / "callee.py").write_text(CALLEE.format(value))
    environment = {name: text for name, text in os.environ.items() if name != "NUMBA_CACHE_DIR"} | variables
    command = [sys.executable, "-B", directory / "caller.py"]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout.split()


def test_cache_is_invalidated_by_an_edit_of_a_callee_in_another_file(tmp_path):
    outputs = [run_caller(tmp_path, value) for value in (1, 1, 2)]
    assert outputs == [["1", "0", "True"], ["1", "1", "True"], ["2", "0", "True"]]


def test_compiled_code_runs_without_a_writable_cache_directory(tmp_path):
    """Regular files block the cache directories, because permissions do not stop root."""
    home = tmp_path / "home"
    home.touch()
    (tmp_path / "__pycache__").touch()
    assert run_caller(tmp_path, 1, HOME=str(home), XDG_CACHE_HOME=str(home)) == ["1", "0", "False"]
