"""Stored kernel blocks: their plan, their reuse, and that they change no result."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from interpolab import InputError, run, run_experiment
from interpolab.experiments.costs import Shape
from interpolab.kernels import convolutional, kernel_training
from interpolab.pipeline import kernel_plan, kernel_runner, python_runners
from interpolab.pipeline.dataset_sources import DatasetSource
from support import plan_analysis

pytestmark = pytest.mark.usefixtures("working_directory", "image_files")

IMAGE_COUNT, OFFICIAL_TEST_COUNT = 90, 25
OFFICIAL_SPLIT = {"test_path": "test.npz"}
CNTK = {"method": "kernel", "kernel": "cntk"}


@pytest.fixture
def image_files(working_directory, monkeypatch):
    # Jobs stay in this process even if a source file is newer than it, so that the tests can observe them.
    monkeypatch.setattr(python_runners, "is_modified_since_process_start", lambda paths: False)
    rng = np.random.default_rng(7)
    for name, count in (("images.npz", IMAGE_COUNT), ("test.npz", OFFICIAL_TEST_COUNT)):
        labels = np.arange(count) % 3
        np.savez(name, images=rng.normal(size=(count, 4, 5, 1)) + labels[:, None, None, None] / 2, labels=labels)


@pytest.fixture
def pair_counts(monkeypatch):
    """The number of image pairs in each call of `cntk`."""
    counts, cntk = [], convolutional.cntk

    def count_and_compute(images, others, *args, **kwargs):
        counts.append(len(images) * (len(images) + 1) // 2 if others is None else len(images) * len(others))
        return cntk(images, others, *args, **kwargs)

    monkeypatch.setattr(convolutional, "cntk", count_and_compute)
    return counts


def build_config(estimator, data=None, trials=4, **changes):
    data = {"model": "images", "path": "images.npz", "n": 40} | (data or {})
    config = {"name": "blocks", "data": data, "estimators": [estimator], "metrics": ["error", "norm"]}
    return config | {"trials": trials} | changes


def run_stored(config):
    return run(config, outdir="out").trials


def list_blocks():
    return sorted(Path("out").rglob("*-*.npy"))


def run_without_blocks(config, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(kernel_plan.KernelPlan, "store_tasks", {})
        return run_experiment(config)


def plan_mnist(estimator, monkeypatch, test_rows=10_000, **changes):
    """Return the task of an experiment on a dataset of MNIST's size, which is never read."""
    monkeypatch.setattr(DatasetSource, "shape", Shape(70_000, 784, 70_000 * 784, test_rows))
    config = build_config(estimator, **changes)
    return plan_analysis("blocks", experiments=[config]).stages[0]["trials"]


@pytest.mark.parametrize(
    ("data", "trials", "store_count"),
    [({}, 4, 1), (OFFICIAL_SPLIT, 4, 1), ({"n": 20, "test_size": 15}, 2, 4), (OFFICIAL_SPLIT | {"n": 20}, 1, 2)],
    ids=["dataset", "official", "per draw", "official per draw"],
)
def test_stored_blocks_change_no_result(data, trials, store_count, monkeypatch, pair_counts):
    metrics = ["error", "train_error", "norm", *(["variance"] if store_count > 1 else [])]
    sweep = {"depth": [4, 2], "pooling": [1, 2], "noise": [0, 0.1], "penalty": [0, 0.01]}
    config = build_config(CNTK | {"block_size": 16}, data, trials, sweep=sweep, metrics=metrics)
    stored = run_stored(config)
    assert len({path.parent for path in list_blocks()}) == store_count
    assert sum(pair_counts) == sum(len(np.load(path)) for path in list_blocks())  # The fits computed no entry.
    pd.testing.assert_frame_equal(stored, run_without_blocks(config, monkeypatch), rtol=1e-9, check_dtype=False)


def test_iterative_solve_reads_stored_blocks(monkeypatch, pair_counts):
    config = build_config(CNTK | {"block_size": 25}, sweep={"depth": [2, 3]})
    expected = run_without_blocks(config, monkeypatch)
    monkeypatch.setattr(kernel_training, "MIN_ITERATIVE_SIZE", 0)
    monkeypatch.setattr(kernel_training, "BLOCK_SIZE", 16)
    pair_counts.clear()
    actual = run_stored(config)
    assert sum(pair_counts) == IMAGE_COUNT * (IMAGE_COUNT + 1) // 2
    np.testing.assert_allclose(actual[["error", "norm"]], expected[["error", "norm"]], rtol=1e-5)


def test_official_split_has_no_test_by_test_block(pair_counts):
    run_stored(build_config(CNTK | {"block_size": 32}, OFFICIAL_SPLIT))
    assert sum(pair_counts) == IMAGE_COUNT * (IMAGE_COUNT + 1) // 2 + IMAGE_COUNT * OFFICIAL_TEST_COUNT


def test_learning_curve_computes_only_its_largest_draw(monkeypatch, pair_counts):
    config = build_config(CNTK | {"block_size": 16}, OFFICIAL_SPLIT, trials=2, sweep={"n": [10, 20, 30]})
    del config["data"]["n"]
    stored = run_stored(config)
    assert sum(pair_counts) == 2 * (30 * 31 // 2 + 30 * OFFICIAL_TEST_COUNT)
    np.testing.assert_allclose(stored["norm"], run_without_blocks(config, monkeypatch)["norm"], rtol=1e-9)


def test_second_experiment_computes_no_entry(pair_counts):
    run_stored(build_config(CNTK | {"block_size": 32}, sweep={"depth": [2, 3]}))
    pair_counts.clear()
    sweep = {"depth": [3, 2], "n": [10, 20], "noise": [0.2], "penalty": [0.1]}
    second = build_config(CNTK | {"block_size": 32}, trials=1, name="second", seed=5, sweep=sweep)
    del second["data"]["n"]
    assert len(run_stored(second)) == 4
    assert pair_counts == []


@pytest.mark.parametrize("change", [{"pixel_mean": 1}, {"layout": "rows"}, {"negative": [0], "positive": [1]}])
def test_other_features_get_other_blocks(change, monkeypatch):
    run_stored(build_config(CNTK | {"block_size": 64}))
    config = build_config(CNTK | {"block_size": 64}, change)
    np.testing.assert_allclose(run_stored(config)["norm"], run_without_blocks(config, monkeypatch)["norm"])


def test_interrupted_run_recomputes_only_missing_and_corrupt_blocks(monkeypatch):
    config, written, write_block = build_config(CNTK | {"block_size": 30}), [], kernel_runner.write_block

    def write_until_interrupted(path, *arguments):
        write_block(path, *arguments)
        written.append(path)
        if len(written) == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(kernel_runner, "write_block", write_until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        run_stored(config)
    corrupt, *intact = list_blocks()
    assert len(intact) == 2
    content = bytearray(corrupt.read_bytes())
    content[200] ^= 0x40
    corrupt.write_bytes(content)
    modification_times = [path.stat().st_mtime_ns for path in intact]

    resumed = run_stored(config)
    assert len(written) == 4 + (6 - 2)
    assert [path.stat().st_mtime_ns for path in intact] == modification_times
    np.testing.assert_allclose(resumed["norm"], run_without_blocks(config, monkeypatch)["norm"], rtol=1e-9)


def test_run_without_outdir_computes_each_entry_once(pair_counts):
    config = build_config(CNTK | {"depth": 20}, sweep={"n": [20, 40, 60]})
    del config["data"]["n"]
    run_experiment(config)
    assert sum(pair_counts) == IMAGE_COUNT * (IMAGE_COUNT + 1) // 2


def test_nearly_singular_kernel_is_stored_in_float64(monkeypatch, pair_counts):
    estimator = {"method": "kernel", "kernel": "cnngp", "pooling": "all", "depth": 1, "block_size": 64}
    config = build_config(estimator, OFFICIAL_SPLIT | {"n": 90}, trials=1)
    monkeypatch.setattr("interpolab.experiments.methods.kernel._FLOAT64_THRESHOLDS", {"cnngp": 1000})
    stored = run_stored(config)
    assert {np.load(path).dtype for path in list_blocks()} == {np.dtype(np.float64)}
    assert sum(pair_counts) == sum(len(np.load(path)) for path in list_blocks())
    np.testing.assert_allclose(stored["norm"], run_without_blocks(config, monkeypatch)["norm"], rtol=1e-6)


def test_custom_kernel_blocks_depend_on_the_files_that_it_reads():
    Path("mine.py").write_text(
        "import numpy\ndef scaled(X, Y):\n    return numpy.loadtxt('scale.txt') * (1 + X @ Y.T) ** 3\n"
    )
    config = build_config({"method": "kernel", "kernel": "mine.py:scaled"}, trials=6)
    norms = []
    for scale in ("1", "4"):
        Path("scale.txt").write_text(scale)
        norms.append(run_stored(config)["norm"])
    assert len(list_blocks()) == 2
    np.testing.assert_allclose(norms[0], 2 * norms[1])


@pytest.mark.parametrize(
    ("estimator", "n", "trials"),
    [({"pooling": "all", "depth": 10}, 60_000, 1), ({"pooling": "all"}, 2000, 3), ({"depth": 5}, 60_000, 1)],
)
def test_no_job_on_mnist_is_planned_at_over_four_hours(estimator, n, trials, monkeypatch):
    task = plan_mnist(CNTK | estimator, monkeypatch, data=OFFICIAL_SPLIT | {"n": n}, trials=trials)
    blocks = task.kernel_plan.list_blocks(task.chunks)
    assert len(blocks) >= 8
    assert max(block.minutes for block in blocks) <= 240
    assert max(map(task.estimate_time_limit_minutes, task.chunks)) <= 240
    pair_count = sum(block.store_task.store.count_block_pairs(*block.strips) for block in blocks)
    assert pair_count == trials * (n * (n + 1) // 2 + n * 10_000)


@pytest.mark.parametrize("estimator", [CNTK, {"method": "kernel", "kernel": "ntk"}])
def test_cheap_draws_from_a_large_dataset_store_nothing(estimator, monkeypatch):
    task = plan_mnist(estimator, monkeypatch, test_rows=0, data={"n": 500, "test_size": 2000}, trials=50)
    assert task.kernel_plan.list_blocks(task.chunks) == []


def test_too_many_blocks_raise(monkeypatch):
    task = plan_mnist(CNTK | {"block_size": 10}, monkeypatch, data=OFFICIAL_SPLIT | {"n": 60_000})
    with pytest.raises(InputError, match="block_size=10, above the limit"):
        task.kernel_plan.list_blocks([range(1)])
