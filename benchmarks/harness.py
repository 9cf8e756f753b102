"""Times an implementation in a fresh process that is pinned to a fixed number of cores."""

import multiprocessing
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_MIN_TOTAL_SECONDS = 1.0  # Calls repeat for at least this long, and the fastest one is reported.
_MIN_CALL_COUNT = 3
_MAX_TOTAL_SECONDS = 3.0  # No call starts after this, so a slow implementation runs only once.


@dataclass(frozen=True)
class Timing:
    """The time and peak memory of a call. If `answer` is not None, the two implementations' values are compared."""

    seconds: float
    answer: Any
    peak_mb: float = 0.0


@dataclass(frozen=True)
class Comparison:
    """One row of a benchmark table. `run(use_reference)` times either implementation, and must be picklable."""

    feature: str
    size: str
    reference: str  # The name of the reference implementation, or "" if none can run at this size.
    run: Callable[[bool], Timing]
    cores: int = 1


def measure_fastest(call: Callable[[], Any]) -> Timing:
    """Repeat `call`, and return its shortest time and its last result."""
    times: list[float] = []
    while sum(times) < _MIN_TOTAL_SECONDS or (len(times) < _MIN_CALL_COUNT and sum(times) < _MAX_TOTAL_SECONDS):
        start = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - start)
    return Timing(min(times), answer)


def _run_with_peak_memory(run: Callable[[bool], Timing], use_reference: bool) -> Timing:
    timing = run(use_reference)
    # getrusage would include the parent's memory.
    kilobytes = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return Timing(timing.seconds, timing.answer, int(kilobytes) / 1024)


def measure_in_subprocess(comparison: Comparison, use_reference: bool) -> Timing:
    """Time the reference implementation of `comparison` if `use_reference` is true, and otherwise interpolab's."""
    available_cores = os.sched_getaffinity(0)
    cores = comparison.cores
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), str(cores)))
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0")  # These silence TensorFlow's import.
    os.sched_setaffinity(0, sorted(available_cores)[:cores])
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(_run_with_peak_memory, comparison.run, use_reference).result()
    finally:
        os.sched_setaffinity(0, available_cores)
