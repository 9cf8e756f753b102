"""Run the benchmarks and print Markdown tables. Use an otherwise idle Linux machine."""

import argparse
import secrets
from pkgutil import resolve_name

import numpy as np

from benchmarks.harness import Comparison, measure_in_subprocess

# These are imported on demand, so that each benchmark needs only its own dependencies.
# A comparison group maps a seed to the rows of one table.
_COMPARISON_GROUPS = {
    "lp": "benchmarks.lp:build_comparisons",
    "lp-large": "benchmarks.lp:build_large_comparisons",
    "cntk": "benchmarks.kernel:build_cntk_comparisons",
    "pooling": "benchmarks.kernel:build_pooling_comparisons",
    "kernels": "benchmarks.kernel:build_dense_comparisons",
    "kernel-scaling": "benchmarks.kernel_scaling:build_comparisons",
    "mirror-descent": "benchmarks.mirror_descent:build_comparisons",
    "abundance": "benchmarks.abundance:build_comparisons",
    "sampler": "benchmarks.sampler:build_comparisons",
    "engine": "benchmarks.engine:build_comparisons",
    "tables": "benchmarks.tables:build_comparisons",
    "cuda": "benchmarks.cuda:build_comparisons",
}
# A report takes no arguments and returns its own Markdown.
_REPORTS = {"interfaces": "benchmarks.interfaces:measure_interfaces", "run": "benchmarks.whole_run:measure_default_run"}
_NEEDS_GPU = {"cuda"}  # These run only if --only names them.
_TABLE_HEADER = """\
| feature | size | reference | interpolab, ms | reference, ms | speed-up | interpolab, MB | reference, MB | difference |
|---|---|---|--:|--:|--:|--:|--:|--:|"""


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _measure_row(comparison: Comparison) -> str:
    """Time both implementations of `comparison`, and return its Markdown row."""
    timing = measure_in_subprocess(comparison, use_reference=False)
    reference_time = speedup = reference_memory = difference = ""
    if comparison.reference:
        reference = measure_in_subprocess(comparison, use_reference=True)
        reference_time = _format_number(1000 * reference.seconds)
        speedup = _format_number(reference.seconds / timing.seconds)
        reference_memory = f"{reference.peak_mb:.0f}"
        if timing.answer is not None:
            max_difference = np.max(np.abs(np.subtract(timing.answer, reference.answer)))
            difference = f"{max_difference / np.max(np.abs(reference.answer)):.0e}"
    labels = [comparison.feature, comparison.size, comparison.reference]
    times = [_format_number(1000 * timing.seconds), reference_time, speedup]
    return "| " + " | ".join([*labels, *times, f"{timing.peak_mb:.0f}", reference_memory, difference]) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks", description=__doc__)
    names = [*_COMPARISON_GROUPS, *_REPORTS]
    parser.add_argument("--only", nargs="+", choices=names, default=[name for name in names if name not in _NEEDS_GPU])
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="random unless given")
    options = parser.parse_args()
    print(f"Seed {options.seed}.")
    for name in options.only:
        print(f"\n## {name}\n", flush=True)
        if name in _REPORTS:
            print(resolve_name(_REPORTS[name])())
            continue
        print(_TABLE_HEADER)
        for comparison in resolve_name(_COMPARISON_GROUPS[name])(options.seed):
            print(_measure_row(comparison), flush=True)


if __name__ == "__main__":
    main()
