"""Installation, missing datasets and users' own data."""

import hashlib
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.io import loadmat

from interpolab import InputError, load_trials
from interpolab.common.errors import UnavailableError
from interpolab.pipeline.chunk_runner import run_chunk
from support import (
    CHECKOUT,
    QUICK,
    QUICK_FIGURES,
    prepare_run,
    read_quick_tables,
    run_in_process,
    run_interpolab,
    send_response,
    serve_http,
    write_table_file,
)

pytestmark = pytest.mark.xdist_group("quick")  # whose run has compiled the solvers


def test_draws_that_do_not_interpolate_are_counted_and_end_nothing(tmp_path, working_directory):
    settings = {"abundance": {"alphas": [0.5, 2, 3], "d": 100, "trials": 10}, "style": {"formats": ["svg"]}}
    run_in_process("abundance", **settings)
    table = pd.read_csv(tmp_path / "figures" / "abundance.csv").set_index(["model", "alpha", "estimator"]).sort_index()
    assert table.at[("logistic", 3, "lp"), "not_interpolated"] == 10
    assert table.loc["logistic", 3].loc[["lp", "gd", "typical"], "error"].isna().all()
    assert table.loc["gmm", 3].loc[["lp", "typical"], "error"].notna().all()
    assert 0 < table.at[("logistic", 2, "gd"), "not_interpolated"] < 10
    runs = load_trials("abundance", tmp_path).query("model == 'logistic' and alpha == 2 and estimator == 'gd'")
    reached = runs.loc[runs["margin"] >= 0, "estimation_error"]
    assert table.at[("logistic", 2, "gd"), "error"] == pytest.approx(reached.mean())
    assert re.search(
        "had no interpolator.*missed their margin", (tmp_path / "figures" / "abundance.svg").read_text(), re.DOTALL
    )


def test_what_a_table_read_and_left_out_is_said_and_names_and_paths_stay_text(tmp_path, rng):
    genes = pd.DataFrame(rng.normal(size=(40, 18))).rename(index="gene{}".format, columns="s{}".format)
    path = "it's {a} <b> $genes.tsv.gz"
    genes.to_csv(tmp_path / path, sep="\t")
    labels = pd.DataFrame({"sample": [f"s{k}" for k in range(20, 1, -1)], "label": np.resize(list("abc"), 19)})
    labels.to_csv(tmp_path / "labels.csv", index=False)
    name, target = r"=$\frac{a$ <b>x</b> {y} $(touch pwned)", "frac_a_b_x_b_y_touch_pwned"
    config = {"datasets": [{"name": name, "path": path, "label_file": "labels.csv", "features_in_rows": True}]}
    output = run_interpolab(tmp_path, *QUICK, target, "--outdir", "out <b> put", config=config)
    assert re.search(r"genes.tsv.gz: Read 16 samples(.*\n)+.*genes.tsv.gz: Dropped 2 samples", output)
    assert (tmp_path / "out <b> put" / QUICK_FIGURES / f"{target}.csv").exists()
    assert not list(tmp_path.rglob("pwned"))


def test_a_loader_is_in_its_tables_key(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "directory").mkdir()
    source = "import numpy as np\ndef load(path):\n    X = np.loadtxt(path / 'X')\n    return {} * X, X[:, 0] > 0"
    block = {"name": "mine", "data": {"model": "table", "path": "directory", "loader": "mine.py:load"}}
    stored = []
    for factor, seed in ((1, 0), (2, 0), (2, 1)):
        np.savetxt("directory/X", np.random.default_rng(seed).normal(size=(20, 30)))
        Path("mine.py").write_text(source.format(factor))
        task = prepare_run("mine", experiments=[block | {"estimators": ["max_margin"]}]).plan.get_task("mine")
        np.testing.assert_allclose(task.datasets[0].load().X, factor * np.loadtxt("directory/X"))
        stored.append(task.stages[0]["trials"].cache_key)
    assert len(set(stored)) == 3


def test_leukemia_missing_or_corrupt(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("INTERPOLAB_DATA", ".")
    with pytest.raises(UnavailableError, match=r"leukemia cannot be run.*downloads are off"):
        prepare_run("leukemia")
    replay = prepare_run("replay").plan.get_task("replay")
    assert set(replay.analysis.inputs) - set(replay.stages[0]) == {"leukemia"}
    with pytest.raises(UnavailableError, match="replay cannot be run"):
        prepare_run("replay", require_data=True)
    (tmp_path / "leukemia.mat").write_text("something else")
    with pytest.raises(InputError, match="wrong checksum"):
        prepare_run("leukemia")


@pytest.mark.slow
def test_a_public_table_is_skipped_then_tried_again(tmp_path, rng):
    content = write_table_file(tmp_path, rng).read_bytes()
    requests = []

    def respond(handler):
        requests.append(handler.path)
        send_response(handler, content) if len(requests) > 1 else handler.send_error(404)

    with serve_http(respond) as url:
        entry = {"name": "public", "path": "public.npz", "url": url, "sha256": hashlib.sha256(content).hexdigest()}
        config = {"datasets": [entry], "figures": ["public", "rates_regression"]}
        online = {"INTERPOLAB_OFFLINE": "0", "INTERPOLAB_DATA": "given"}
        output = run_interpolab(tmp_path, *QUICK, config=config, **online)
        assert re.search("Public was not run: .*404.*save it as .*given/public.npz", output)
        assert "public,every claim and published curve,not run" in read_quick_tables(tmp_path)["verdicts.csv"]
        assert "was not run" not in run_interpolab(tmp_path, *QUICK, config=config, **online)
    assert len(requests) == 2
    assert "public,best p is 1 without noise" in read_quick_tables(tmp_path)["verdicts.csv"]


def test_the_documented_colon_example(tmp_path, working_directory, real_data):
    colon = loadmat(real_data("colon.mat"))
    frame = (
        pd.DataFrame(colon["X"]).add_prefix("gene ").assign(tissue=np.where(colon["Y"][:, 0] > 0, "normal", "tumor"))
    )
    frame.to_csv(tmp_path / "colon.csv", index=False)
    example = re.search(r"```yaml\n(.*?)```", (CHECKOUT / "docs" / "own-data.md").read_text(), re.DOTALL)[1]
    run_in_process("colon", "colon_csv", preset="quick", **yaml.safe_load(example))
    assert read_quick_tables(tmp_path)["colon.csv"] == read_quick_tables(tmp_path)["colon_csv.csv"]


def test_a_users_image_set_is_learned(tmp_path, working_directory, rng):
    labels = np.arange(150) % 3
    images = rng.uniform(size=(150, 6, 6)) + 3 * np.eye(6)[labels][:, None]
    np.savez(tmp_path / "small.npz", images=images, labels=labels)
    entry = {"name": "small", "path": "small.npz", "negative": [0], "positive": [1, 2], "n": 30, "test_size": 100}
    run_in_process("small", preset="quick", image_sets=[entry])
    assert pd.read_csv(tmp_path / QUICK_FIGURES / "small.csv").query("noise == 0")["error"].max() < 0.1


def test_cvxpy_runs_the_same_experiment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    errors = []
    for solver in ("dedicated", "cvxpy"):
        sizes = {"n": 10, "d": 30, "trials": 2, "p_values": 3}
        (task,) = prepare_run("classification", solver=solver, classification=sizes).list_experiment_tasks()
        run_chunk(task.get_job_arguments(range(2)))
        errors.append(pd.read_csv(task.chunk_paths[0])["error"])
    assert not errors[0].equals(errors[1])
    np.testing.assert_allclose(*errors, atol=1e-3)


def test_all_of_mnist_through_tensorflow_datasets(tmp_path, real_data):
    for name in ("train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1"):
        real_data(f"mnist/{name}-ubyte.gz")  # a failed download leaves the directory without them
    pytest.importorskip("tensorflow_datasets")
    assert "Read 70,000 images" in run_interpolab(
        tmp_path, *QUICK, "cntk_depth", config={"cntk": {"mnist_source": "tfds"}}
    )
    trials = load_trials("cntk_depth", tmp_path, "quick")
    assert trials.query("noise == 0")["error"].mean() < 0.2


@pytest.mark.slow
def test_the_wheel_runs_anywhere_and_writes_only_there(wheel_bin, tmp_path):
    home, work = tmp_path / "home", tmp_path / "a directory"
    home.mkdir()
    work.mkdir()
    shutil.copy(CHECKOUT / "examples" / "mine.py", work)
    data = {"model": "mine.py:SparseWaves"}
    config = {"experiments": [{"name": "mine", "data": data, "estimators": ["mine.py:MirrorDescent"], "trials": 2}]}
    before = set(wheel_bin.parent.rglob("*"))
    command = ["env", "-u", "MPLCONFIGDIR", "-u", "XDG_CACHE_HOME", wheel_bin / "interpolab"]
    run_interpolab(work, *QUICK, "cntk_depth", "mine", config=config, command=command, HOME=str(home))
    assert {"mine.png", "cntk_depth.pdf"} < {path.name for path in (work / QUICK_FIGURES).iterdir()}
    assert set(wheel_bin.parent.rglob("*")) == before
    assert not list(home.iterdir())
    assert not list(work.rglob("__pycache__"))
