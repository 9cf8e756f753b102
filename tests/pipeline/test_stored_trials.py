"""Storing chunks, reusing the rows of other settings, and opening the trials of every format."""

import numpy as np
import pandas as pd
import pytest

from interpolab import InputError, load_trials
from interpolab.common.csv_io import read_result, write_table
from interpolab.pipeline.checksums import has_valid_checksum, write_with_checksum
from interpolab.pipeline.chunk_runner import run_chunk, write_samples
from support import CHECKOUT

BLOCK = {
    "name": "mine",
    "data": {"model": "gmm", "d": 20},
    "estimators": ["gd", "min_norm"],
    "metrics": ["risk", "variance"],
    "trials": 3,
}


def build_block(**sweep):
    return BLOCK | {"sweep": sweep}


def test_chunk_with_reused_rows_equals_a_fresh_one(store_trials):
    store_trials(build_block(n=[5], snr=[1]))
    task = store_trials(build_block(n=[5, 8]))
    (path,) = task.chunk_paths
    with_reused_rows = path.read_text()
    run_chunk(task.get_job_arguments(range(3)) | {"reusable_paths": []})
    assert path.read_text() == with_reused_rows


def test_larger_sweep_computes_only_the_new_grid_points(store_trials):
    (path,) = store_trials(build_block(n=[5])).chunk_paths
    marked_rows = read_result(path).assign(risk=-1)
    with write_with_checksum(path) as temp_path:
        write_table(temp_path, marked_rows)
    store_trials(build_block(n=[5, 8]))
    trials = load_trials("mine")
    assert ((trials["risk"] == -1) == (trials["n"] == 5)).all()


def test_corrupt_chunk_is_not_reused(store_trials):
    (path,) = store_trials(build_block(n=[5])).chunk_paths
    write_table(path, read_result(path).assign(risk=-1))
    store_trials(build_block(n=[5, 8]))
    assert (load_trials("mine")["risk"] >= 0).all()
    with pytest.raises(InputError, match="does not match its checksum"):
        load_trials("mine", key="all")


def test_only_chunks_with_a_shared_grid_point_are_reusable(store_trials, plan_task):
    expected = store_trials(build_block(n=[5])).chunk_paths
    store_trials(build_block(n=[5]), seed=1)
    store_trials(build_block(n=[6]))
    assert plan_task(build_block(n=[5, 8])).find_reusable_chunks(range(3)) == expected


def test_stored_chunk_stays_valid_while_it_is_recomputed(store_trials):
    task = store_trials(build_block(n=[5]))
    (path,) = task.chunk_paths
    observations = []
    run_chunk(task.get_job_arguments(range(3)), 1, lambda fraction: observations.append(has_valid_checksum(path)))
    assert set(observations) == {True}
    assert has_valid_checksum(path)


def test_load_trials_returns_the_latest_run_by_default(store_trials):
    store_trials(build_block(n=[5]))
    other_key = store_trials(build_block(n=[5, 6])).cache_key
    store_trials(build_block(n=[5]) | {"trials": 2})
    assert load_trials("mine")[["n", "trial"]].to_numpy().tolist() == [[5, 0], [5, 0], [5, 1], [5, 1]]
    assert len(load_trials("mine", key=other_key)) == 12
    assert len(load_trials("mine", key="all")) == 12  # Reused rows count once.
    with pytest.raises(InputError, match="no trials under key='z'"):
        load_trials("mine", key="z")


def test_format_2_fit_that_missed_its_margin_has_no_metrics(tmp_path):
    directory = tmp_path / "results/default/trials/mine/a"
    directory.mkdir(parents=True)
    rows = "trial,estimator,risk,outcome,cell\n0,gd,0.1,interpolates,x\n1,gd,0.3,missed margin,x\n"
    (directory / "0-1.csv").write_text(rows)
    assert load_trials("mine", tmp_path)["risk"].mean() == 0.1


@pytest.mark.parametrize(("format_number", "experiment_count"), [(1, 3), (2, 4), (3, 2)])
def test_trials_of_earlier_formats_open_whole(format_number, experiment_count):
    output_directory = CHECKOUT / "tests" / f"format{format_number}"
    directories = list(output_directory.glob("results/*/trials/*/"))
    assert len(directories) == experiment_count
    for directory in directories:
        expected = pd.concat(map(pd.read_csv, sorted(directory.glob("*/*.csv"))), ignore_index=True)
        actual = load_trials(directory.name, output_directory, directory.parent.parent.name).drop(columns="key")
        pd.testing.assert_frame_equal(actual, expected, check_dtype=False)


def test_format_3_verdicts_open_with_their_statistic():
    verdicts = read_result(CHECKOUT / "tests" / "format3" / "figures" / "norms.verdicts.csv")
    assert set(verdicts["statistic"]) <= {"mean", "median"}
    assert verdicts["verdict"].tolist() == ["holds", "holds"]


def test_distance_is_recomputed_when_its_reference_changes(store_trials):
    def compute_distance(p):
        estimators = ["min_norm", {"method": "min_norm", "p": p, "label": "reference"}]
        store_trials(
            BLOCK | {"data": {"n": 5, "d": 20}, "estimators": estimators, "metrics": [{"distance_to": "reference"}]}
        )
        return load_trials("mine").query("estimator == 'min_norm'")["distance_to_reference"].mean()

    assert compute_distance(p=2) < 1e-9 < 0.1 < compute_distance(p=1)


def test_written_samples_are_those_that_the_trial_fits(store_trials):
    task = store_trials(BLOCK | {"data": {"n": 5, "d": 20}, "estimators": ["min_norm"], "metrics": ["norm"]})
    write_samples(task.get_job_arguments(range(1)), 2, "samples.npz")
    arrays = np.load("samples.npz")
    expected = np.linalg.norm(np.linalg.pinv(arrays["X_0"]) @ arrays["y_0"])
    assert load_trials("mine")["norm"].iloc[2] == pytest.approx(expected)
