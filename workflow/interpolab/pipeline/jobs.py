"""The set-up of every rule's script: its log, error messages, thread limits, GPU, and termination with its run."""

import gc
import io
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import psutil

from interpolab.common.errors import InterpolabError, PluginError
from interpolab.common.locations import PACKAGE
from interpolab.pipeline.environment import (
    get_cache_directory,
    get_cache_variables,
    get_thread_variables,
    raise_gc_threshold,
)
from interpolab.pipeline.gpus import reserve_gpu

_POLL_INTERVAL_SECONDS = 0.5
_CONTAINER_VARIABLES = {"APPTAINER_CONTAINER", "SINGULARITY_CONTAINER"}


def _is_internal_file(path: Path) -> bool:
    return path.is_relative_to(PACKAGE) or path.name == "contextlib.py"


def format_error(error: BaseException) -> str:
    """Return one line for an expected `error`, with the user's part of the traceback if a plug-in raised it."""
    if isinstance(error, PluginError) and error.__cause__ is not None:
        frames = error.__cause__.__traceback__
        while frames and frames.tb_next and _is_internal_file(Path(frames.tb_frame.f_code.co_filename)):
            frames = frames.tb_next
        return f"{error}\n" + "".join(traceback.format_exception(None, error.__cause__, frames)).rstrip()
    if isinstance(error, InterpolabError | OSError):
        return str(error)
    return "".join(traceback.format_exception(error)).rstrip()


def kill_descendants() -> None:
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()


def _exit_when_orphaned(run_pid: int) -> None:
    """Exit once the process `run_pid` is no longer an ancestor. A run that gets SIGKILL cannot stop its jobs."""
    with suppress(psutil.NoSuchProcess):
        while run_pid in [parent.pid for parent in psutil.Process().parents()]:
            time.sleep(_POLL_INTERVAL_SECONDS)
    kill_descendants()
    os._exit(1)


def _flush_open_files() -> None:
    """Flush every buffered file. Python does not, at exit, for one that an unloaded plug-in module left open."""
    for candidate in gc.get_objects():
        if type(candidate) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with suppress(ValueError, OSError):  # The file may be closed.
                candidate.flush()


def _configure_process(output_directory: Path, thread_count: int, runs_plugins: bool) -> None:
    cache_directory = get_cache_directory(output_directory)
    os.environ |= get_cache_variables(output_directory) | get_thread_variables(thread_count)
    if os.environ.get("XDG_CACHE_HOME") == str(cache_directory):  # The command sets it for Snakemake only.
        del os.environ["XDG_CACHE_HOME"]
    if runs_plugins:
        sys.dont_write_bytecode = True  # Nothing is written beside a user's files.
    else:
        raise_gc_threshold()  # A plug-in's cyclic garbage may hold large arrays.
        os.environ.setdefault("KERAS_HOME", str(cache_directory / "keras"))


@contextmanager
def job_context(snakemake: Any, runs_plugins: bool = False) -> Iterator[Callable[[str], None]]:  # noqa: ANN401
    """Run a block as the job `snakemake`, with its output redirected to the job's log.

    The block receives a function that prints a message to both the log and the terminal. An exception is printed in
    the same way, and exits with status 1. `runs_plugins` says whether the block runs a user's code.
    """
    run_info = snakemake.params.run
    if _CONTAINER_VARIABLES.isdisjoint(os.environ):  # A container may not see the run's process.
        threading.Thread(target=_exit_when_orphaned, args=(run_info["pid"],), daemon=True).start()
    output_directory = Path(run_info["output_directory"])
    _configure_process(output_directory, snakemake.threads, runs_plugins)
    with os.fdopen(os.dup(sys.stderr.fileno()), "w") as terminal, open(snakemake.log[0], "w") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())

        def log_message(message: str) -> None:
            print(message, file=terminal, flush=True)
            print(message, flush=True)

        try:
            with reserve_gpu(output_directory) if snakemake.resources.get("gpu") else nullcontext():
                yield log_message
        except Exception as error:
            subject = snakemake.wildcards.get("experiment") or snakemake.wildcards.get("analysis") or snakemake.rule
            log_message(f"interpolab: {subject}: {format_error(error)}")
            sys.exit(1)
        finally:
            if runs_plugins:
                _flush_open_files()
            gc.freeze()  # The collections at interpreter exit would take a fifth of a short job's time.
