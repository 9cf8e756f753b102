"""The time and memory of each experiment in a complete default run, starting from an empty output directory."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from interpolab.pipeline.report import read_run_times


def measure_default_run() -> str:
    with tempfile.TemporaryDirectory() as output_directory:
        command = [str(Path(sys.executable).with_name("interpolab")), "run", "--outdir", output_directory]
        before = os.times()
        started = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        wall_seconds = time.perf_counter() - started
        after = os.times()
        cpu_seconds = after.children_user + after.children_system - before.children_user - before.children_system
        directories = sorted(Path(output_directory, "results", "default", "benchmarks").iterdir())
        times = read_run_times({path.name: path for path in directories})
    cores = len(os.sched_getaffinity(0))
    rows = [f"| {row.experiment} | {row.jobs} | {row.seconds:.1f} | {row.peak_mb:.0f} |" for row in times.itertuples()]
    summary = f"{wall_seconds:.0f} s on {cores} cores, which were {cpu_seconds / (cores * wall_seconds):.0%} busy.\n"
    return "\n".join([summary, "| experiment | jobs | seconds | peak MB |", "|---|--:|--:|--:|", *rows])
