"""Running jobs from Python, in this process or in worker processes, under one progress bar."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

import cloudpickle
import numpy as np
import psutil
from loky import ProcessPoolExecutor
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from interpolab.experiments.plugin_files import find_user_modules
from interpolab.pipeline.chunk_runner import ProgressCallback
from interpolab.pipeline.environment import get_allocator_settings

T = TypeVar("T")

_PROGRESS_DELAY_SECONDS = 1  # A shorter run shows no progress bar.


@dataclass(frozen=True)
class Job(Generic[T]):
    """A function of a thread count and a progress callback, and its length on the progress bar."""

    function: Callable[[int, ProgressCallback], T]
    size: int


def is_modified_since_process_start(paths: Iterable[str]) -> bool:
    """Return True if one of `paths` may differ from the version that this process has imported."""
    start_time = psutil.Process().create_time()
    # An installer or a copy may preserve the modification time, but not the status change time.
    return any(os.path.exists(path) and os.path.getctime(path) > start_time for path in paths)


@contextmanager
def _pickle_edited_modules_by_value() -> Iterator[None]:
    """Send workers the caller's classes and functions as they are in memory, even if their files have been edited."""
    edited_names = {name for name, file in find_user_modules().items() if is_modified_since_process_start([file])}
    modules = [sys.modules[name] for name in edited_names - cloudpickle.list_registry_pickle_by_value()]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _run_job(job: Job[T], threads: int, report_progress: ProgressCallback = lambda fraction: None) -> T:
    random_state = np.random.get_state()  # The engine reseeds the global generator for plug-ins.
    try:
        with threadpool_limits(threads):
            return job.function(threads, report_progress)
    finally:
        np.random.set_state(random_state)


def _build_progress_callback(bar: tqdm, size: int) -> ProgressCallback:
    offset = bar.n
    return lambda fraction: bar.update(offset + int(fraction * size) - bar.n)


def _run_in_workers(jobs: Sequence[Job[T]], process_count: int, threads: int, bar: tqdm) -> list[T]:
    thread_variables = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
    executor = ProcessPoolExecutor(process_count, env=thread_variables | get_allocator_settings())
    try:
        with _pickle_edited_modules_by_value():
            futures = [executor.submit(_run_job, job, threads) for job in jobs]
            for job, future in zip(jobs, futures, strict=True):
                future.result()
                bar.update(job.size)
        return [future.result() for future in futures]
    finally:
        executor.shutdown(kill_workers=True)


def run_jobs(
    jobs: Sequence[Job[T]], cores: int, uses_threads: bool = False, isolate: bool = False, unit: str = "trials"
) -> list[T]:
    """Run `jobs` on `cores` cores and return their results in order.

    With `uses_threads`, one job at a time gets all cores; otherwise each core gets a process. A single process is the
    calling one, unless `isolate` is set. `unit` labels the progress bar.
    """
    threads = cores if uses_threads else 1
    process_count = min(cores // threads, len(jobs))
    is_interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
    total = sum(job.size for job in jobs)
    with tqdm(
        total=total, unit=f" {unit}", delay=_PROGRESS_DELAY_SECONDS, leave=False, disable=not is_interactive
    ) as bar:
        if process_count > 1 or (isolate and jobs):
            return _run_in_workers(jobs, process_count, threads, bar)
        return [_run_job(job, threads, _build_progress_callback(bar, job.size)) for job in jobs]
