"""The progress of a run. Each job writes its completed fraction to a small file, and the command shows the total."""

import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from interpolab.common.files import compute_hash
from interpolab.common.locations import STATE_DIRECTORY

_PROGRESS_DIRECTORY = STATE_DIRECTORY / "progress"
_UPDATE_INTERVAL_SECONDS = 0.5
# Without a terminal, the interval between lines doubles from the first value to the second.
_MIN_LOG_INTERVAL_SECONDS = 10
_MAX_LOG_INTERVAL_SECONDS = 120
_MIN_FRACTION_FOR_FORECAST = 0.002


class JobEstimate(NamedTuple):
    """The size of one job."""

    trial_count: int
    seconds: float  # On one core.
    disk_bytes: float


def _get_progress_path(output_path: Path, output_directory: Path) -> Path:
    return output_directory / _PROGRESS_DIRECTORY / compute_hash(*output_path.parts[-3:])


class ProgressWriter:
    """A callback that records the completed fraction of the job that writes `output_path`."""

    def __init__(self, output_path: str, output_directory: str) -> None:
        self._path = _get_progress_path(Path(output_path), Path(output_directory)).absolute()
        self._last_write_time = time.monotonic()

    def __call__(self, fraction: float) -> None:
        if time.monotonic() - self._last_write_time > _UPDATE_INTERVAL_SECONDS:
            self._last_write_time = time.monotonic()
            with suppress(OSError):  # A failure to record progress must not fail the job.
                self._path.write_text(f"{fraction:.4f}")


def _format_duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


class _ProgressTracker:
    def __init__(self, estimate_jobs: Callable[[], Mapping[Path, JobEstimate]], output_directory: Path) -> None:
        self._estimate_jobs = estimate_jobs
        self._output_directory = output_directory
        self._start_time = time.monotonic()
        self._jobs: dict[Path, JobEstimate] = {}
        self._fractions: dict[Path, float] = {}

    def read_progress(self) -> tuple[float, str]:
        """Return the completed fraction of the estimated time, and a status line."""
        self._jobs.update(self._estimate_jobs())  # Each stage of `until_decided` adds jobs.
        for path in self._jobs:
            if self._fractions.setdefault(path, 0) < 1:
                progress_path = _get_progress_path(path, self._output_directory)
                with suppress(OSError, ValueError):  # The file may be absent or partly written.
                    self._fractions[path] = 1 if path.exists() else float(progress_path.read_text())
        completed_count = sum(int(self._fractions[path] * job.trial_count) for path, job in self._jobs.items())
        trial_count = sum(job.trial_count for job in self._jobs.values())
        if completed_count == trial_count:
            return 1, "writing tables and figures"
        total_seconds = sum(job.seconds for job in self._jobs.values())
        fraction = sum(self._fractions[path] * job.seconds for path, job in self._jobs.items()) / total_seconds
        forecast = "estimating the time left"
        if fraction > _MIN_FRACTION_FOR_FORECAST:
            elapsed_seconds = time.monotonic() - self._start_time
            forecast = f"about {_format_duration(elapsed_seconds * (1 - fraction) / fraction)} left"
        return fraction, f"{completed_count:,} of {trial_count:,} trials, {forecast}"


def _show_progress_bar(tracker: _ProgressTracker, stopped: threading.Event) -> None:
    from tqdm import tqdm  # Every fit job imports this module, and shows no bar.

    columns, rows = shutil.get_terminal_size()  # By default tqdm shows nothing on a terminal that reports no size.
    with tqdm(total=1, bar_format="{elapsed} |{bar:25}| {desc}", leave=False, ncols=columns, nrows=rows) as bar:
        while not stopped.wait(_UPDATE_INTERVAL_SECONDS):
            bar.n, status_line = tracker.read_progress()
            bar.set_description_str(status_line)


def _log_progress(tracker: _ProgressTracker, stopped: threading.Event) -> None:
    interval = _MIN_LOG_INTERVAL_SECONDS
    while not stopped.wait(interval):
        print(f"interpolab: {tracker.read_progress()[1]}", file=sys.stderr, flush=True)
        interval = min(2 * interval, _MAX_LOG_INTERVAL_SECONDS)


@contextmanager
def show_progress(estimate_jobs: Callable[[], Mapping[Path, JobEstimate]], output_directory: Path) -> Iterator[None]:
    """Show the progress of the jobs that `estimate_jobs` returns: a bar on a terminal, and otherwise log lines.

    `output_directory` must be absolute.
    """
    shutil.rmtree(output_directory / _PROGRESS_DIRECTORY, ignore_errors=True)
    (output_directory / _PROGRESS_DIRECTORY).mkdir(exist_ok=True)
    stopped = threading.Event()
    target = _show_progress_bar if sys.stderr.isatty() else _log_progress
    tracker = _ProgressTracker(estimate_jobs, output_directory)
    thread = threading.Thread(target=target, args=(tracker, stopped), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
