"""`run`: its agreement with the command, its inputs, and user code that changes within one process."""

import io
import sys
from pathlib import Path

import matplotlib as mpl
import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from interpolab import InputError, load_trials, run
from interpolab.pipeline.baselines import compare_images
from support import CHECKOUT, CHUNKS, copy_checkout, get_mtimes, run_command, run_interpolab

BLOCK = {"data": {"d": 60, "n": 15}, "estimators": ["min_norm"], "sweep": {"p": [1, 1.5, 2]}, "trials": 6}


@pytest.mark.slow
def test_example_notebook_runs_and_displays_its_results(tmp_path):
    notebook = nbformat.read(CHECKOUT / "examples" / "notebook.ipynb", as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    first, table, figure, arrays = (cell.outputs[-1]["data"] for cell in notebook.cells if cell.cell_type == "code")
    for output in (first, arrays):
        assert "<img" in output["text/html"]
        assert "<td>holds</td>" in output["text/html"]
    assert "TopFeatures" in table["text/html"]
    assert "image/png" in figure
    assert not list(tmp_path.iterdir())


def test_cores_do_not_change_the_numbers():
    class Noisy:
        def fit(self, X, y):
            self.offset = np.random.normal()

        def predict(self, X):
            return np.full(len(X), self.offset)

    block = BLOCK | {"estimators": ["min_norm", Noisy], "trials": 21}
    pd.testing.assert_frame_equal(run(block, cores=2).trials, run(block).trials, check_exact=True)


def test_arrays_and_their_file_give_equal_trials(tmp_path, rng):
    X = rng.normal(size=(30, 80))
    y = np.where(X[:, 0] > 0, "sick", "well")
    np.savez(tmp_path / "table.npz", X=X, y=y)
    block = BLOCK | {"estimators": ["max_margin"]}
    from_file = run(block | {"data": {"model": "table", "path": str(tmp_path / "table.npz"), "noise": 0.1}})
    from_arrays = run(block | {"data": {"X": pd.DataFrame(X), "y": pd.Series(y), "noise": 0.1}})
    pd.testing.assert_frame_equal(from_arrays.trials, from_file.trials)


def test_trials_stop_at_the_first_stage_that_decides_the_claims():
    block = BLOCK | {"data": {"n": 5, "d": 50}, "sweep": {"sigma": [0.1, 5]}, "claims": [{"increases_with": "sigma"}]}
    result = run(block | {"trials": {"until_decided": 800}})
    assert result.verdicts["verdict"].tolist() == ["holds"]
    pd.testing.assert_frame_equal(result.trials, run(block | {"trials": 25}).trials)
    undecidable = block | {"metrics": ["variance"], "trials": {"until_decided": 60}}  # This verdict needs 100 trials.
    pd.testing.assert_frame_equal(run(undecidable).trials, run(undecidable | {"trials": 60}).trials)


def test_plot_does_not_change_the_callers_style():
    with mpl.rc_context({"font.size": 31}):
        figure = run(BLOCK).plot(width=3.25)
        assert mpl.rcParams["font.size"] == 31
    assert figure.get_figwidth() == 3.25
    assert figure.axes[0].xaxis.label.get_fontsize() == 9


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"cores": 0}, "cores: should be greater"),
        ({"data": {"X": np.eye(3)}}, {}, "both X and y"),
        ({"trials": 0}, {}, "trials: should be greater"),
        ({"trials": {"until_decided": 100}}, {}, "needs `claims`"),
        ({"trials": {"until": 100}}, {}, "unknown key 'until' in trials"),
    ],
)
def test_invalid_input_is_named_in_the_error(changes, options, message):
    with pytest.raises(InputError, match=message):
        run(BLOCK | changes, **options)


def test_command_reuses_the_trials_stored_from_python(tmp_path):
    block = BLOCK | {"name": "shared", "estimators": ["min_norm", "predicted"], "claims": [{"best_is_last": "p"}]}
    block |= {"trials": {"until_decided": 30}}
    result = run(block, outdir=tmp_path, seed=3)
    pd.testing.assert_frame_equal(result.trials, run(block, seed=3).trials, check_dtype=False)
    chunk_mtimes = get_mtimes(tmp_path, CHUNKS)
    run_interpolab(tmp_path, "shared", config={"seed": 3, "experiments": [block]})
    assert get_mtimes(tmp_path, CHUNKS) == chunk_mtimes != {}
    figures = tmp_path / "figures"
    pd.testing.assert_frame_equal(pd.read_csv(figures / "shared.csv"), result.summary, check_dtype=False)
    columns = ["check", "verdict"]
    pd.testing.assert_frame_equal(pd.read_csv(figures / "shared.verdicts.csv")[columns], result.verdicts[columns])
    assert compare_images(figures / "shared.png", io.BytesIO(result.plot()._repr_png_())) is None


def test_outdir_accepts_numpy_values_and_stores_them_under_the_same_key(tmp_path):
    expected = run(BLOCK | {"sweep": {"p": [1.0, 2.0], "d": [30, 60]}}, outdir=tmp_path).trials
    chunk_mtimes = get_mtimes(tmp_path, CHUNKS)
    sweep = {"p": np.linspace(1, 2, 2), "d": list(np.array([30, 60]))}
    block = BLOCK | {"data": {"d": 60, "n": np.int64(15)}, "sweep": sweep, "trials": np.int64(6)}
    pd.testing.assert_frame_equal(run(block, np.int64(1), tmp_path, np.int64(0)).trials, expected)
    assert get_mtimes(tmp_path, CHUNKS) == chunk_mtimes


def test_estimator_instance_gives_the_numbers_of_its_class():
    block = BLOCK | {"sweep": {"d": [20]}, "metrics": ["train_error"]}
    pipeline = make_pipeline(StandardScaler(with_mean=False, with_std=False), Ridge(alpha=3))
    expected = run(block | {"estimators": [{"method": Ridge, "alpha": 3}]}).trials["train_error"]
    np.testing.assert_allclose(run(block | {"estimators": [pipeline]}).trials["train_error"], expected)


@pytest.mark.parametrize("estimator", [Ridge, Ridge()], ids=["class", "instance"])
def test_outdir_rejects_objects(estimator, tmp_path):
    with pytest.raises(InputError, match=r"experiment\.estimators\[1\].*Ridge.*FILE\.py:name"):
        run(BLOCK | {"estimators": ["min_norm", estimator]}, outdir=tmp_path)
    assert not list(tmp_path.iterdir())


SCALED_PLUGIN = """
import numpy as np
from scale_helper import SCALE

class Scaled:
    def __init__(self, version="1"):
        self.version = version

    def fit(self, X, y):
        self.coef_ = SCALE * len(self.version) * np.eye(X.shape[1])[0]

    def predict(self, X):
        return X @ self.coef_
"""
SCALED_BLOCK = {"data": BLOCK["data"], "estimators": ["scaled.py:Scaled"], "metrics": ["norm"], "trials": 2}


@pytest.fixture
def plugin_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("scaled.py").write_text(SCALED_PLUGIN)
    Path("scale_helper.py").write_text("SCALE = 1")
    yield tmp_path
    for name in ("scaled", "scale_helper"):
        sys.modules.pop(name, None)


def test_text_axis_values_stay_distinct_in_stored_trials(plugin_directory):
    block = SCALED_BLOCK | {"sweep": {"version": ["1.1", "1.10"]}}
    summary = run(block, outdir=".").summary
    assert summary[["version", "mean"]].to_numpy().tolist() == [["1.1", 3], ["1.10", 4]]
    assert set(load_trials("experiment")["version"]) == {"1.1", "1.10"}


@pytest.mark.parametrize("is_helper_imported", [False, True])
def test_edited_helper_module_takes_effect_in_the_same_process(is_helper_imported, plugin_directory, monkeypatch):
    if is_helper_imported:
        monkeypatch.syspath_prepend(plugin_directory)
        __import__("scale_helper")
    helper_module = sys.modules.get("scale_helper")
    for scale in (1, 2):
        Path("scale_helper.py").write_text(f"SCALE = {scale}")
        assert set(run(SCALED_BLOCK).trials["norm"]) == {scale}
    assert sys.modules.get("scale_helper") is helper_module


def test_workers_get_a_class_as_it_is_in_memory(plugin_directory, monkeypatch):
    monkeypatch.syspath_prepend(plugin_directory)
    estimator_class = __import__("scaled").Scaled
    Path("scale_helper.py").write_text("SCALE = 2")
    assert set(run(SCALED_BLOCK | {"estimators": [estimator_class]}, cores=2).trials["norm"]) == {1}


def test_default_argument_that_autoreload_replaces_takes_effect():
    def gaussian(X, Y, width=1.0):
        return np.exp(-((X[:, None] - Y[None]) ** 2).mean(axis=2) / width)

    def compute_risk(**parameters):
        estimator = {"method": "kernel", "kernel": gaussian, **parameters}
        return run({"data": {"n": 10, "d": 3}, "estimators": [estimator], "trials": 1}).trials["risk"].item()

    before, expected = compute_risk(), compute_risk(width=0.2)
    gaussian.__defaults__ = (0.2,)  # %autoreload updates a function in place.
    assert compute_risk() == expected != before


EDIT_SCRIPT = """
import sys
from interpolab import run

block = {"data": {"n": 5, "d": 9}, "estimators": ["min_norm"], "metrics": ["norm"], "trials": 1}
before = run(block).trials["norm"].item()
with open(sys.modules["interpolab.experiments.metrics"].__file__, "a") as source:
    print("METRICS['norm'] = METRICS['train_error']", file=source)
print(before > 0.1, run(block, outdir=".").trials["norm"].item() < 1e-9)
"""


def test_stored_trials_come_from_the_source_that_their_key_describes(tmp_path):
    copy_checkout(tmp_path / "checkout")
    python_path = str(tmp_path / "checkout" / "workflow")
    assert run_command([sys.executable, "-c", EDIT_SCRIPT], tmp_path, PYTHONPATH=python_path).split() == ["True"] * 2


@pytest.mark.parametrize("model", ["table", "images"])
def test_test_arrays_give_the_trials_of_a_test_path(model, tmp_path, rng):
    X = rng.uniform(size=(50, 4, 5) if model == "images" else (50, 20))
    y = np.arange(50) % 2
    names = ("images", "labels") if model == "images" else ("X", "y")
    for name, rows in {"train": slice(36), "test": slice(36, None)}.items():
        np.savez(tmp_path / f"{name}.npz", **dict(zip(names, (X[rows], y[rows]), strict=True)))
    block = {"estimators": ["min_norm"], "sweep": {"n": [12]}, "trials": 3}
    arrays = {"model": model, "X": X[:36], "y": y[:36], "X_test": X[36:], "y_test": y[36:]}
    files = {"model": model, "path": tmp_path / "train.npz", "test_path": tmp_path / "test.npz"}
    actual = run(block | {"data": arrays}).trials
    assert set(actual["test_rows"]) == {14}
    pd.testing.assert_frame_equal(actual, run(block | {"data": files}, outdir=tmp_path).trials, check_dtype=False)


HOOKS = """
def aggregate_trials(analysis, tables):
    from scale_helper import SCALE

    return tables["trials"].groupby("p")[["risk"]].mean() * SCALE

def draw_plot(analysis, tables, layout):
    layout.figure.subplots().plot(tables["summary"]["risk"])
"""


def test_hooks_import_their_current_helper_after_run_has_returned(plugin_directory):
    Path("hooks.py").write_text(HOOKS)
    for scale in (1, 2):
        Path("scale_helper.py").write_text(f"SCALE = {scale}")
        result = run(BLOCK | {"hooks": "hooks.py"})
        expected = scale * result.trials.groupby("p")["risk"].mean()
        np.testing.assert_allclose(result.plot().axes[0].lines[0].get_ydata(), expected)


def test_extension_of_a_builtin_analysis_gives_the_same_summary_with_and_without_outdir(tmp_path):
    block = {"extends": "classification", "data": {"covariance": "power_law"}, "trials": 2}
    block |= {"sweep": {"p": [2], "noise": [0]}}
    result = run(block)
    pd.testing.assert_frame_equal(run(block, outdir=tmp_path).summary, result.summary, check_dtype=False)
    assert result.trials["trial"].nunique() == 2
    assert len(load_trials("experiment_original", tmp_path)) > 0
    assert result.plot().axes


def test_analysis_without_trials_has_a_summary():
    result = run({"extends": "rates_regression"})
    assert result.trials.empty
    assert len(result.summary) > 0
