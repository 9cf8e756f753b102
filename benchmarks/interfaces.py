"""The time of each kind of experiment through the command and through Python, at a small and a large size.

Each time is that of a new process in an empty directory, so it includes the imports, any compilation and the plot.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

Block = dict[str, object]

_PYTHON_PROGRAM = """\
import json, interpolab
(block,) = json.load(open("config.json"))["experiments"]
interpolab.run(block, cores=2).plot().savefig("plot.png")
"""
_COMMANDS = [
    [str(Path(sys.executable).with_name("interpolab")), "run", "mine", "--configfile", "config.json", "--cores", "2"],
    [sys.executable, "-c", _PYTHON_PROGRAM],
]


def _build_variant(scale: int) -> Block:
    return {"extends": "classification", "data": {"covariance": "power_law", "d": 400 * scale}, "trials": 20}


def _build_phase_diagram(scale: int) -> Block:
    axis = {"from": 0.15, "to": 0.85, "count": 6}
    return {
        "data": {"model": "linear", "d": 30 * scale, "n": "delta * d", "sparsity": "max(1, rho * n)", "sigma": 0},
        "estimators": [{"method": "min_norm", "p": 1}],
        "sweep": {"delta": axis, "rho": axis},
        "metrics": ["recovery"],
        "plot": {"kind": "heatmap", "x": "delta", "y": "rho"},
        "trials": 10,
    }


def _build_tuned_ridge(scale: int) -> Block:
    return {
        "data": {"model": "linear", "d": 70 * scale, "sigma": 0.7},
        "estimators": ["min_norm", {"method": "penalised", "best_over": "penalty"}],
        "sweep": {"n": [20 * scale, 50 * scale], "penalty": {"from": 1e-3, "to": 10, "count": 17, "log": True}},
    }


def _build_implicit_bias(scale: int) -> Block:
    return {
        "data": {"model": "linear", "n": 10 * scale, "d": 80 * scale},
        "estimators": ["min_norm", "mirror_descent"],
        "sweep": {"p": [1.3, 1.8], "steps": [10, 100, 3000]},
        "metrics": [{"distance_to": "min_norm"}],
        "trials": 10,
    }


def _build_mixed_table(scale: int) -> Block:
    data = {"model": "table", "path": "table.csv", "missing": "mean", "categorical": ["group"], "n": 20 * scale**2}
    return {"data": data | {"split_column": "train"}, "estimators": [{"method": "kernel", "kernel": "laplace"}]}


def _build_stored_kernel(scale: int) -> Block:
    return {
        "data": {"model": "images", "name": "mnist", "negative": [4], "positive": [9], "n": 10 * scale**2},
        "estimators": [{"method": "kernel", "kernel": "cntk"}],
        "sweep": {"depth": [2, 3 * scale]},
        "trials": 5 * scale,
    }


_EXPERIMENTS: dict[str, Callable[[int], Block]] = {
    "`extends`": _build_variant,
    "heatmap of `recovery`": _build_phase_diagram,
    "`best_over`": _build_tuned_ridge,
    "`mirror_descent` with `distance_to`": _build_implicit_bias,
    "`missing`, `categorical` and `split_column`": _build_mixed_table,
    "`cntk`, with stored blocks if large": _build_stored_kernel,
}
_SCALES = (1, 8)


def _write_table(path: Path) -> None:
    """Write a classification table with missing values, a categorical column and a split column."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(2000, 30))).add_prefix("x")
    labels = np.where(table["x0"] > 0, "a", "b")
    table = table.mask(rng.random(table.shape) < 0.02)
    table.assign(group=rng.choice(list("uvw"), 2000), train=np.arange(2000) % 4 > 0, label=labels).to_csv(
        path, index=False
    )


def _measure_command(command: list[str], block: Block) -> float:
    """Return the wall-clock seconds of `command` in a new directory whose config holds `block`."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "config.json").write_text(json.dumps({"experiments": [{"name": "mine"} | block]}))
        _write_table(Path(directory, "table.csv"))
        started = time.perf_counter()
        subprocess.run(command, cwd=directory, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - started


def measure_interfaces() -> str:
    """Return a Markdown table of the seconds of each experiment, by size and interface."""
    rows = ["| feature | small, command | small, Python | large, command | large, Python |", "|---|--:|--:|--:|--:|"]
    for feature, build_block in _EXPERIMENTS.items():
        seconds = [_measure_command(command, build_block(scale)) for scale in _SCALES for command in _COMMANDS]
        rows.append(f"| {feature} | " + " | ".join(f"{value:.1f}" for value in seconds) + " |")
    return "\n".join(rows)
