import re

import numpy as np
import pytest

from interpolab import InputError
from interpolab.common.file_names import to_file_name
from interpolab.common.yaml_files import restore_snakemake_config
from interpolab.pipeline.chunks import partition_trials
from interpolab.pipeline.config import load_settings
from interpolab.pipeline.session import Session
from support import build_plan, plan_analysis, prepare_run

EXPERIMENT = {"name": "mine", "data": {}, "estimators": ["min_norm"], "sweep": {"p": [1, 2]}}
LARGE_KERNEL = {
    "name": "mine",
    "data": {"model": "images", "name": "mnist", "n": 4000},
    "estimators": [{"method": "kernel", "kernel": "rbf"}],
}


@pytest.fixture(autouse=True)
def _working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"sed": 1}, "unknown key 'sed'; valid keys: .*did you mean seed"),
        ({"regression": {"trails": 5}}, "unknown key 'trails' in regression; .*did you mean trials"),
        ({"regression": {"n": "many"}}, "regression.n: .*integer.*'many'"),
        ({"regression": {"n": True}}, "regression.n: should be a number"),
        ({"regression": {"n": 6000}}, "regression: n=6000"),
        ({"regression": {"p_values": [1, 0.5]}}, r"regression.p_values\[1\]: .*0.5"),
        ({"regression": {"sigma": float("nan")}}, "regression.sigma"),
        ({"regression": {"trials": 10**9}}, "regression.trials: .*1000000"),
        ({"regression": {"trials": 20_000, "chunk": 1}}, "more than 10,000 jobs"),
        ({"regression": 3}, "regression: "),
        ({"regression": {"d": 10**8}}, r"regression would need about \d+\.\d GB"),
        ({"classification": {"noise": [0, 10]}}, "below 0.5"),
        ({"figures": ["regresion"]}, "no figure 'regresion'; did you mean regression"),
        ({"experiments": [LARGE_KERNEL], "memory_limit_gb": 0.5}, r"mine would need about \d+\.\d GB"),
        ({"cntk": {"n": 3000}}, "3,?000 images"),
        ({"cntk": {"filter_size": 4}}, "filter_size=4 should be odd"),
        ({"cntk": {"min_depth": 30}}, "min_depth"),
        ({"datasets": [{"name": "a", "pth": "a.csv"}]}, r"'pth' in datasets\[0\]; .*did you mean path"),
        ({"datasets": [{"name": "a", "path": "a.csv", "n": 3}]}, r"unknown key 'n' in datasets\[0\]; [^?]*$"),
        ({"datasets": [{"name": "mine", "path": "absent.csv"}]}, "absent.csv was not found"),
        ({"experiments": [EXPERIMENT | {"sweeep": {}}]}, r"experiments\[0\]: unknown key 'sweeep'.*did you mean sweep"),
        ({"experiments": [{"name": "mine", "data": {}}]}, r"experiments\[0\]: missing required key 'estimators'"),
        ({"experiments": [{"data": {}, "estimators": ["min_norm"]}]}, "missing required key 'name'"),
        ({"kernel_bias": {"trials": 0}}, "kernel_bias: trials"),
        ({"image_sets": [{"name": "a", "path": "a.npz", "max_depth": 1}]}, "max_depth=1, below cntk.min_depth=2"),
        ({"preset": "fast"}, "preset should be one of"),
        ({"solver": "cvxpy", "cvxpy_solver": "magic"}, "no solver 'MAGIC'"),
        ({"solver": "cvxpy", "cvxpy_solver": "highs"}, "HIGHS does not support"),
        ({"style": {"font": "DejaVu Snas"}}, "no font .*did you mean DejaVu Sans"),
        ({"style": {"formats": ["gif"]}}, r"style.formats\[0\]"),
        ({"experiments": [EXPERIMENT | {"plot": {"x": "d"}}]}, "plot.x: unknown name 'd'; valid axes: p"),
        ({"experiments": [EXPERIMENT | {"claims": [{"best_is_inferior": "p"}]}]}, "did you mean best_is_interior"),
        ({"experiments": [EXPERIMENT | {"claims": [{"beats": "lasso"}]}]}, "unknown name 'lasso'; valid estimators"),
        ({"experiments": [EXPERIMENT | {"claims": [{"best_is_last": "p", "where": {"p": 3}}]}]}, "no p=3"),
    ],
)
def test_invalid_settings_get_a_one_line_error(overrides, message):
    match = re.search("mine|cntk", repr(overrides))
    with pytest.raises(InputError, match=message) as error:
        prepare_run(match[0].replace("cntk", "cntk_depth") if match else "regression", **overrides)
    assert "\n" not in str(error.value)


def test_values_that_snakemake_passes_as_strings():
    experiment = EXPERIMENT | {
        "data": {"n": "5", "sigma": "1e-3", "flag": "False", "word": "a-1"},
        "sweep": {"p": ["1", ".inf"]},
    }
    snakemake_config = {
        "abundance": {"gd": {"tolerance": "1e-6"}},
        "regression": {"p_values": "3", "n": "50"},
        "cntk": {"as_written": {"test_size": "null"}},
        "experiments": [experiment],
    }
    settings = load_settings(restore_snakemake_config(snakemake_config))
    assert settings.abundance.gd.tolerance == 1e-6
    assert (settings.regression.p_values, settings.regression.n) == ([1, 1.5, 2], 50)
    assert settings.cntk.as_written.test_size is None
    assert settings.experiments[0]["data"] == {"n": 5, "sigma": 1e-3, "flag": False, "word": "a-1"}
    assert settings.experiments[0]["sweep"] == {"p": [1, np.inf]}


def test_quoted_class_names_stay_text():
    data = {"path": "table.csv", "negative": "null", "positive": ["no"]}
    experiment = {"name": "mine", "data": {"model": "table", **data}, "estimators": ["max_margin"]}
    settings = load_settings({"datasets": [{"name": "table", **data}], "experiments": [experiment]})
    assert settings.datasets[0].chosen_classes == ["null", "no"]
    assert settings.experiments[0]["data"] == experiment["data"]


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_table_that_no_split_can_interpolate_is_rejected_before_any_job(task, rng):
    np.savez("tall.npz", X=rng.normal(size=(200, 4)), y=rng.integers(0, 2, 200))
    with pytest.raises(InputError, match=r"tall\.npz: .*cannot be interpolated in any"):
        prepare_run("tall", datasets=[{"name": "tall", "path": "tall.npz", "task": task}])


@pytest.mark.parametrize("names", [["Regression"], ["a b", "a-b"], ["verdicts"], ["abundance_theory"], ["plot"]])
def test_names_that_would_share_a_file_are_rejected(names):
    with pytest.raises(InputError, match="is taken"):
        build_plan(datasets=[{"name": name, "path": "table.npz"} for name in names])


@pytest.mark.parametrize("name", ["../../up", "=1+1", "$(touch x) {a}", "2024", "基因", "-rf", "x" * 500])
def test_file_names_are_short_ascii_identifiers(name):
    file_name = to_file_name(name)
    assert file_name.isidentifier()
    assert file_name.isascii()
    assert len(file_name) < 80


def test_trials_are_partitioned_around_finished_chunks():
    assert partition_trials([], 25, 10) == [range(10), range(10, 20), range(20, 25)]
    finished = [range(7), range(12, 14)]
    assert partition_trials(finished, 25, 10) == [range(7), range(7, 12), range(12, 14), range(14, 24), range(24, 25)]
    assert partition_trials(finished, 3, 1) == [range(7)]


def test_a_sweep_of_a_thousand_small_problems_is_a_few_jobs():
    sweep = {"n": list(range(5, 15)), "d": list(range(20, 30)), "sigma": list(range(10))}
    assert len(plan_analysis("mine", experiments=[EXPERIMENT | {"sweep": sweep}]).stages[0]["trials"].chunks) <= 4


def test_the_jobs_of_an_image_set_share_one_kernel():
    sweep = {"n": [100, 500], "noise": [0, 0.1]}
    estimators = [{"method": "kernel", "kernel": "cntk", "depth": 10}]
    block = {"name": "mine", "data": {"model": "images", "name": "mnist"}, "estimators": estimators, "sweep": sweep}
    task = plan_analysis("mine", experiments=[block | {"trials": 200}]).stages[0]["trials"]
    block_paths = [{block.path for block in task.kernel_plan.list_blocks([chunk])} for chunk in task.chunks]
    assert block_paths[0]
    assert all(paths == block_paths[0] for paths in block_paths)
    assert task.threads == 2


@pytest.mark.parametrize(
    ("targets", "changes", "names", "is_filtered"),
    [
        ([], {"figures": ["mine", "rarity"]}, ["rarity", "mine"], False),
        (["check"], {"figures": ["mine"]}, ["mine"], False),
        (["accept", "mine"], {}, ["mine"], True),
        (["figures/mine.png"], {}, ["mine"], False),
    ],
)
def test_targets_select_their_analyses(targets, changes, names, is_filtered):
    session = Session(build_plan(experiments=[EXPERIMENT], **changes), targets)
    assert (set(session.analysis_names), session.is_filtered) == (set(names), is_filtered)
