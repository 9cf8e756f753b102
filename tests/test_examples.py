"""The files under examples/, run as a user would run them."""

import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import optimize, stats

from interpolab import run
from support import CHECKOUT, replace_in_file, run_interpolab

EXAMPLES = CHECKOUT / "examples"
TOY_SIZES = {"n": 20, "test_size": 20}
# These run from the wheel, and the others run in this process.
WHEEL_EXAMPLES = ["decayed", "implicit_bias", "optimal_ridge", "phase_transition", "random_features", "rate"]
MNIST_EXAMPLE = "mnist_learning_curves"  # It needs a download.


def read_example(name):
    (block,) = yaml.safe_load((EXAMPLES / f"{name}.yaml").read_text())["experiments"]
    return block


def reduce_to_toy_size(block):
    """Return `block` with few samples, two trials, and two values per axis besides those that its claims name."""
    named = [pair for claim in block.get("claims", []) for pair in claim.get("where", {}).items()]

    def reduce_axis(axis, values):
        if isinstance(values, dict):
            return values | {"count": 2}
        return [value for index, value in enumerate(values) if index < 2 or (axis, value) in named]

    sizes = {name: size for name, size in TOY_SIZES.items() if isinstance(block["data"].get(name), int)}
    toy_block = block | {"data": block["data"] | sizes, "trials": 2}
    if "sweep" in block:
        toy_block["sweep"] = {axis: reduce_axis(axis, values) for axis, values in block["sweep"].items()}
    return toy_block


@pytest.mark.parametrize(
    "name", sorted({path.stem for path in EXAMPLES.glob("*.yaml")} - {*WHEEL_EXAMPLES, MNIST_EXAMPLE})
)
def test_example_runs_in_process_at_toy_size(name, monkeypatch):
    monkeypatch.chdir(CHECKOUT)
    block = reduce_to_toy_size(read_example(name))
    result = run(block)
    assert result.summary["mean"].notna().any()
    assert result.verdicts.empty == ("claims" not in block)
    assert result.plot()._repr_png_()


def test_mnist_example_runs_on_generated_images(rng, tmp_path):
    block = read_example(MNIST_EXAMPLE)
    assert block["data"] == {"model": "images", "name": "mnist_full", "split": "official"}
    paths = {key: str(tmp_path / f"{key}.npz") for key in ("path", "test_path")}
    for path in paths.values():
        np.savez(path, images=rng.integers(256, size=(40, 8, 8)), labels=np.arange(40) % 10)
    summary = run(block | {"data": {"model": "images", **paths}, "sweep": {"n": [20, 40]}}).summary
    assert summary["mean"].between(0, 1).sum() == 6


def test_examples_run_from_the_wheel_at_toy_size(wheel_bin, tmp_path):
    blocks = [reduce_to_toy_size(read_example(name)) for name in WHEEL_EXAMPLES]
    config = {"experiments": blocks, "figures": WHEEL_EXAMPLES, "style": {"formats": ["png"]}}
    run_interpolab(tmp_path, "--preset", "quick", config=config, command=[str(wheel_bin / "interpolab")])
    (directory,) = {path.parent for path in tmp_path.rglob("figures/*.png")}
    assert sorted(path.stem for path in directory.glob("*.png")) == WHEEL_EXAMPLES
    summaries = {name: pd.read_csv(directory / f"{name}.csv") for name in WHEEL_EXAMPLES}
    assert summaries.pop("decayed")["error"].between(0, 1).all()  # It has the columns of its parent.
    assert all(summary["mean"].notna().any() for summary in summaries.values())
    assert set(summaries["optimal_ridge"]["best_penalty"].dropna()) <= {1e-3, 10}
    assert set(summaries["implicit_bias"]["metric"]) == {"risk", "distance_to_min_norm"}


def compute_donoho_tanner_rho(delta):
    """Return the critical sparsity / n of basis pursuit for signed coefficients, at n / d = `delta`.

    The transition is where n equals the statistical dimension of the l1 norm's descent cone.
    """

    def compute_statistical_dimension(fraction):
        def evaluate_bound(t):
            tail = 2 * ((1 + t * t) * stats.norm.sf(t) - t * stats.norm.pdf(t))
            return fraction * (1 + t * t) + (1 - fraction) * tail

        return optimize.minimize_scalar(evaluate_bound, bounds=(0, 10)).fun

    return optimize.brentq(lambda rho: compute_statistical_dimension(rho * delta) - delta, 1e-3, 1)


def test_phase_transition_is_within_one_grid_cell_of_the_donoho_tanner_curve():
    assert compute_donoho_tanner_rho(0.5) == pytest.approx(0.385, abs=0.001)
    summary = run(read_example("phase_transition") | {"trials": 8}).summary
    recovery = summary.pivot(index="rho", columns="delta", values="mean")
    assert recovery.shape == (9, 9)
    for delta, column in recovery.items():
        after = np.argmax(column < 0.5)  # The 50% line is interpolated between this row and the previous one.
        assert after > 0
        rho = np.interp(0.5, column.iloc[[after, after - 1]], column.index[[after, after - 1]])
        assert rho == pytest.approx(compute_donoho_tanner_rho(delta), abs=0.1), delta


@pytest.mark.slow
def test_the_papers_repository_builds_from_the_wheel_and_its_check_can_fail(wheel_bin, tmp_path):
    paper = shutil.copytree(EXAMPLES / "paper", tmp_path / "paper")
    # Snakemake cannot start from a path with a space.
    (tmp_path / "env").symlink_to(wheel_bin.parent)
    bin_directory = tmp_path / "env" / "bin"
    has_latex = shutil.which("pdflatex")
    targets = [] if has_latex else ["numbers.tex"]
    environment = os.environ | {"PATH": f"{bin_directory}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(
        [bin_directory / "python", "-m", "snakemake", *targets, "-c1"], cwd=paper, env=environment, check=True
    )
    min_risk = pd.read_csv(paper / "figures" / "spectrum.csv").query("decay == 0 and p > 0")["mean"].min()
    assert f"{{\\bestrisk}}{{{min_risk:.2f}}}" in (paper / "numbers.tex").read_text()
    if has_latex:
        log = (paper / "paper.log").read_text()
        assert "Output written on paper.pdf" in log
        assert "Overfull" not in log

    def run_target(target, succeeds=True):
        command = [str(wheel_bin / "interpolab")]
        return run_interpolab(paper, target, "--configfile", "experiments.yaml", succeeds=succeeds, command=command)

    run_target("accept")
    assert {path.name.partition(".")[0] for path in (paper / "baselines").glob("[!.]*")} == {"spectrum"}
    assert "match their baselines" in run_target("check")
    replace_in_file(paper / "experiments.yaml", "sigma: 1,", "sigma: 1.1,")
    assert re.search("spectrum: mean moved", run_target("check", succeeds=False))
