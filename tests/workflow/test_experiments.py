"""Experiments and plug-ins through the command."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from interpolab import load_trials, run_experiment
from support import (
    BLOCK,
    CHUNKS,
    PLUGIN,
    build_config,
    copy_checkout,
    get_error_line,
    get_mtimes,
    parse_job_counts,
    pop_fit_counts,
    run_interpolab,
)


def write_plugin(directory, body, header=""):
    (directory / "mine.py").write_text(header + PLUGIN.replace("return 0.5", body))


def test_only_what_is_new_is_computed(small_copy, monkeypatch):
    larger = {"sweep": {"d": [12, 16, 20]}, "estimators": ["mine.py:B", "mine.py:A"], "trials": 4}
    run_interpolab(small_copy, "mine", config=build_config(**larger))
    assert pop_fit_counts(small_copy) == {"A 12": 1, "A 16": 4, "A 20": 1, "B 12": 4, "B 16": 4, "B 20": 4}

    monkeypatch.chdir(small_copy)
    table = pd.read_csv("figures/mine.csv")
    assert list(table) == ["estimator", "d", "metric", "mean", "se", "trials"]
    direct = run_experiment(BLOCK | larger).groupby(["estimator", "d"], sort=False)["risk"].mean()
    np.testing.assert_allclose(table["mean"], direct, rtol=1e-9)
    assert load_trials("mine").groupby("estimator").size().to_dict() == {"A": 12, "B": 12}


@pytest.mark.slow
def test_forcerun_reaches_the_figure(tmp_path):
    write_plugin(tmp_path, "return float(os.environ['SCALE'])")  # No cache key covers an environment variable.
    contents = []
    for scale in ("0.5", "0.9"):
        run_interpolab(tmp_path, "mine", "--forcerun", "fit_interpolators", config=build_config(), SCALE=scale)
        contents.append([(tmp_path / "figures" / name).read_bytes() for name in ("mine.csv", "mine.png")])
    assert all(before != after for before, after in zip(*contents, strict=True))


@pytest.mark.slow
def test_trials_double_until_the_claims_are_decided(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    blocks = [
        BLOCK | {"name": name, "estimators": ["mine.py:B"], "data": {"n": 20, "sigma": 0.1}, "sweep": {"d": sizes}}
        for name, sizes in (("clear", [30, 200]), ("close", [200, 201]))
    ]
    changes = {"claims": [{"increases_with": "d"}], "trials": {"until_decided": 50}}
    config = build_config() | {"experiments": [block | changes for block in blocks]}
    run_interpolab(tmp_path, "clear", "close", config=config)
    for name, verdict, trials in (("clear", "holds", 25), ("close", "inconclusive", 50)):
        assert pd.read_csv(tmp_path / "figures" / f"{name}.verdicts.csv")["verdict"].tolist() == [verdict]
        assert set(pd.read_csv(tmp_path / "figures" / f"{name}.csv")["trials"]) == {trials}
        assert load_trials(name, tmp_path)["trial"].nunique() == trials
    assert pop_fit_counts(tmp_path) == {"B 30": 25, "B 200": 75, "B 201": 50}
    assert "Nothing to be done" in run_interpolab(tmp_path, "clear", "close", config=config)


def test_inline_settings_labels_and_samples(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN + "\n    def __init__(self, solver=None, norm=True): pass")
    label = "=HYPERLINK(1)"
    block = f"{{name: odd-names, data: {{n: 8, d: 9}}, estimators: [{{method: 'mine.py:A', label: '{label}'}}, "
    block += "{method: 'mine.py:B', norm: False, label: NA}], sweep: {solver: [a, b]}, trials: 2}"
    samples_file = "results/default/samples/odd_names/1.npz"
    run_interpolab(tmp_path, "odd-names", samples_file, "--config", f"experiments=[{block}]")
    table = pd.read_csv(tmp_path / "figures" / "odd_names.csv", keep_default_na=False)
    assert table[["estimator", "solver"]].to_numpy().tolist() == [[f"'{label}", ""], ["NA", "a"], ["NA", "b"]]
    stored = load_trials("odd-names", tmp_path)
    assert stored["norm"].dropna().tolist() == [False] * 4
    with np.load(tmp_path / samples_file) as samples:
        assert json.loads(samples["points"][0])["d"] == 9
        error = 0.7 * np.linalg.pinv(samples["X_0"]) @ samples["y_0"] - samples["truth_0"]
    assert stored.query("trial == 1 and solver == 'a'")["risk"].item() == pytest.approx(error @ error)


def test_a_plug_in_that_cannot_be_imported_is_one_line_before_anything_is_written(tmp_path):
    (tmp_path / "mine.py").write_text("import absent_package")
    message = get_error_line(run_interpolab(tmp_path, config=build_config(), succeeds=False))
    assert re.search(r"mine.py cannot be imported: ModuleNotFoundError.*\(mine.py, line 1\)", message)
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return {}['missing']", r'trial 0, A, d=12.*\nTraceback.*\n  File ".*mine.py", line 9, in fit(.*\n)+KeyError'),
        ("os.kill(os.getpid(), 9)", "killed|SIGKILL"),
        ("print('#', file=open(__file__, 'a'), flush=True); return 1", "mine.py changed after the run had started"),
    ],
    ids=["raises", "is killed", "is edited"],
)
def test_a_job_that_fails_says_why_and_stores_nothing(body, message, tmp_path):
    write_plugin(tmp_path, body)
    output = run_interpolab(tmp_path, "mine", config=build_config(), succeeds=False)
    assert re.search(message, output)
    assert "engine.py" not in output
    assert not get_mtimes(tmp_path, CHUNKS)


def test_a_plug_in_has_one_thread_its_tmpdir_the_users_caches_and_all_that_it_wrote(tmp_path):
    header = "import tempfile\nfrom threadpoolctl import threadpool_info\nLOG = open('log.txt', 'w')"
    observed = "{pool['num_threads'] for pool in threadpool_info()}, tempfile.gettempdir(), "
    observed += "os.environ['XDG_CACHE_HOME'], os.environ['KERAS_HOME']"
    write_plugin(tmp_path, f"print({observed}, file=LOG); return 0.5", header)
    cache_variables = {name: str(tmp_path / name) for name in ("XDG_CACHE_HOME", "KERAS_HOME")}
    options = ["--until", "fit_interpolators", "--default-resources", f"tmpdir='{tmp_path}/scratch'"]
    run_interpolab(
        tmp_path,
        "mine",
        *options,
        config=build_config(),
        OMP_NUM_THREADS="2",
        OPENBLAS_NUM_THREADS="2",
        **cache_variables,
    )
    assert (tmp_path / "log.txt").read_text() == f"{{1}} {tmp_path}/scratch {' '.join(cache_variables.values())}\n" * 6


def test_an_edit_of_the_source_reruns_only_the_jobs_that_it_affects(small_copy, tmp_path):
    command = copy_checkout(tmp_path / "checkout")  # Every file is new, as after a reinstall.

    def list_rules_after_edit(file):
        with (tmp_path / "checkout" / "workflow" / "interpolab" / file).open("a") as source:
            source.write("# An edit.\n")
        return set(parse_job_counts(run_interpolab(small_copy, "mine", "-n", config=build_config(), command=command)))

    assert not list_rules_after_edit("pipeline/progress.py")
    assert list_rules_after_edit("plotting/style.py") == {"summarise", "plot"}
    assert list_rules_after_edit("experiments/random_streams.py") == {"fit_interpolators", "summarise", "plot"}
