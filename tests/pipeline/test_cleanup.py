"""`interpolab stored`: the status of each cache key, and what `--delete-unused` deletes."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from interpolab import InputError, load_trials, run
from interpolab.common.yaml_files import read_yaml
from interpolab.pipeline import experiment_tasks
from interpolab.pipeline.cleanup import delete_unused, list_stored
from interpolab.pipeline.plan import Plan
from support import CHECKOUT, PLUGIN

BLOCK = {"name": "mine", "data": {"n": 4}, "estimators": ["min_norm"], "sweep": {"d": [6, 8]}, "trials": 2}


def build_plan(*blocks, **overrides):
    return Plan({"experiments": list(blocks)} | overrides, Path.cwd(), Path.cwd())


def parse_statuses(plan):
    return dict(re.findall(r"^\w+ +([0-9a-f]{12}) .* (\w+)$", list_stored(plan), re.MULTILINE))


def test_only_trials_with_other_settings_are_deleted_by_default(store_trials, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(experiment_tasks, "get_library_versions", lambda *names: {"numpy": "1.0"})
        expected = {store_trials(BLOCK).cache_key: "outdated"}
    expected[store_trials(BLOCK, seed=1).cache_key] = "unused"
    expected[store_trials(BLOCK | {"data": {"n": 5}}).cache_key] = "unused"
    expected[store_trials(BLOCK | {"sweep": {"d": [6]}}).cache_key] = "unused"
    expected[store_trials(BLOCK | {"name": "other"}).cache_key] = "undefined"
    expected[store_trials(BLOCK).cache_key] = "current"
    assert parse_statuses(build_plan(BLOCK)) == expected

    assert "--include-outdated" in delete_unused(build_plan(BLOCK), [])
    assert sorted(parse_statuses(build_plan(BLOCK)).values()) == ["current", "outdated", "undefined"]
    assert "--delete-unused other" in delete_unused(build_plan(BLOCK), [], include_outdated=True)
    assert sorted(parse_statuses(build_plan(BLOCK)).values()) == ["current", "undefined"]
    with pytest.raises(InputError, match=r"no trials of 'othr' are stored.*did you mean other"):
        delete_unused(build_plan(BLOCK), ["othr"])
    delete_unused(build_plan(BLOCK), ["other"])
    assert [path.parent.name for path in Path().glob("results/default/trials/*/*/")] == ["mine"]


def test_trials_that_the_next_run_would_reuse_are_kept(store_trials):
    store_trials(BLOCK)
    delete_unused(build_plan(BLOCK | {"sweep": {"d": [6, 10]}}), [], include_outdated=True)
    assert len(load_trials("mine")) == 4


def test_users_file_in_an_unused_directory_is_kept(store_trials):
    directory = store_trials(BLOCK).directory
    (directory / "notes.txt").write_text("mine")
    delete_unused(build_plan(BLOCK, seed=1), [])
    assert [path.name for path in directory.iterdir()] == ["notes.txt"]


def test_deleting_outdated_trials_does_not_change_the_current_key(store_trials, plan_task):
    block = BLOCK | {"estimators": ["mine.py:A"]}
    Path("mine.py").write_text(PLUGIN.replace("0.5", "np.loadtxt('scale.txt')"))
    for scale in "12":
        Path("scale.txt").write_text(scale)
        store_trials(block)
    assert sorted(parse_statuses(build_plan(block)).values()) == ["current", "outdated"]
    delete_unused(build_plan(block), [], include_outdated=True)
    assert len(load_trials("mine", key="all")) == 4
    assert not plan_task(block).missing_chunks


@pytest.mark.parametrize("format_number", [1, 2, 3])
def test_trials_of_earlier_releases_are_kept_while_their_settings_are_current(format_number, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(CHECKOUT / "tests" / f"format{format_number}", tmp_path / "copy"))
    overrides = read_yaml(Path("settings.yaml")) if format_number == 3 else {"preset": "quick"}
    chunk_paths = set(Path().glob("results/*/trials/*/*/*.csv"))
    assert set(parse_statuses(build_plan(**overrides)).values()) == {"outdated"}
    delete_unused(build_plan(**overrides), [])
    assert set(Path().glob("results/*/trials/*/*/*.csv")) == chunk_paths != set()
    delete_unused(build_plan(**overrides), [], include_outdated=True)
    assert not list(Path().glob("results/*/trials/*/*/*.csv"))


@pytest.mark.slow
def test_kernel_blocks_are_listed_and_deleted_only_on_request(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    np.savez("images.npz", images=rng.uniform(size=(40, 4, 4)), labels=np.arange(40) % 2)
    data = {"model": "images", "path": "images.npz", "n": 20, "test_size": 10}
    shallow, deep = (
        {
            "name": "mine",
            "data": data,
            "estimators": [{"method": "kernel", "kernel": "cntk", "depth": depth, "block_size": 15}],
            "trials": 4,
        }
        for depth in (1, 2)
    )

    def count_blocks():
        return len(list(Path().glob("results/default/data/tables/*/kernels/*/*.npy")))

    for block in (shallow, deep):
        run(block, outdir=".")
    assert count_blocks() == 12
    rows = re.findall(r"^\(kernel\) .* (\w+)$", list_stored(build_plan(deep)), re.MULTILINE)
    assert sorted(rows) == ["current", "outdated"]
    delete_unused(build_plan(deep), [])
    delete_unused(build_plan(), [], include_outdated=True)  # The undefined experiment may need any of the blocks.
    assert count_blocks() == 12
    shutil.rmtree("results/default/trials")  # This is the state after a run was killed before its first trial.
    delete_unused(build_plan(deep), [], include_outdated=True)
    assert count_blocks() == 6
    delete_unused(build_plan(), [], include_outdated=True)
    assert not list(Path().glob("results/default/data/*/*"))
