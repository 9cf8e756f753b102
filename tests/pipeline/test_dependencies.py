"""Dependency files: stored trials are recomputed exactly when something that user code used has changed."""

import shutil
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from interpolab import InputError, load_trials
from interpolab.datasets.dataset import Dataset
from interpolab.pipeline.chunk_runner import run_chunk
from interpolab.pipeline.dependencies import record_dependencies
from interpolab.pipeline.dependency_files import read_dependencies, resolve_cache_key

PLUGIN = """
import ctypes, glob, importlib, os, runpy, subprocess, tempfile
import numpy as np
{header}

class Constant:
    def fit(self, X, y):
        with open("fits.log", "a") as log:
            print(X.shape[1], file=log)
        {body}
        self.coef_ = np.eye(X.shape[1])[0] * scale

    def predict(self, X):
        return X @ self.coef_
"""
BLOCK = {"name": "mine", "data": {"n": 4, "d": 6}, "estimators": ["mine.py:Constant"], "metrics": ["norm"], "trials": 1}


def write_plugin(body, header=""):
    Path("mine.py").write_text(PLUGIN.format(header=header, body=body))


def read_norm():
    (norm,) = load_trials("mine").query("estimator == 'Constant'")["norm"].unique()
    return norm


def count_fits():
    return len(Path("fits.log").read_text().split())


@pytest.mark.parametrize(
    ("header", "body", "file", "content"),
    [
        ("import helper", "scale = helper.SCALE", "helper.py", "SCALE = {}"),
        ("from package.inner import SCALE", "scale = SCALE", "package/inner.py", "SCALE = {}"),
        ("", "scale = importlib.import_module('hel' + 'per').SCALE", "helper.py", "SCALE = {}"),
        ("", "scale = runpy.run_path('script.py')['SCALE']", "script.py", "SCALE = {}"),
        ("SCALE = float(open('scale.txt').read())", "scale = SCALE", "scale.txt", "{}"),
        ("", "scale = np.loadtxt('package/scale.txt')", "package/scale.txt", "{}"),
        ("", "scale = float(open('scale.txt', 'r+').read())", "scale.txt", "{}"),
    ],
    ids=["import", "package", "dynamic import", "runpy", "read on import", "read by numpy", "opened for update"],
)
def test_edited_dependency_refits_and_reverting_it_does_not(header, body, file, content, store_trials):
    Path("package").mkdir()
    write_plugin(body, header)
    for scale, expected_fit_count in ((2, 1), (2, 1), (3, 2), (5, 3), (2, 3), (3, 3)):
        Path(file).write_text(content.format(scale))
        store_trials(BLOCK)
        assert (read_norm(), count_fits()) == (scale, expected_fit_count)
    assert sorted(load_trials("mine", key="all")["norm"]) == [2, 3, 5]
    assert not list(Path().rglob("__pycache__"))


@pytest.mark.parametrize(
    ("header", "body", "file"),
    [
        ("", "scale = 1 + len(glob.glob('package/*.txt'))", "package/new.txt"),
        ("try: open('new.txt'); SCALE = 2\nexcept OSError: SCALE = 1", "scale = SCALE", "new.txt"),
        ("try: import optional; SCALE = 2\nexcept ImportError: SCALE = 1", "scale = SCALE", "optional.py"),
    ],
    ids=["listed directory", "failed open", "failed import"],
)
def test_new_file_refits_if_it_was_looked_for(header, body, file, store_trials):
    Path("package").mkdir()
    write_plugin(body, header)
    store_trials(BLOCK)
    Path("unrelated.py").touch()
    store_trials(BLOCK)
    assert (read_norm(), count_fits()) == (1, 1)
    Path(file).touch()
    store_trials(BLOCK)
    assert read_norm() == 2


def test_dependency_of_a_dependency_is_found_after_an_edit(store_trials):
    write_plugin("scale = helper.SCALE", "import helper")
    Path("helper.py").write_text("SCALE = 1")
    store_trials(BLOCK)
    Path("helper.py").write_text("SCALE = float(open('scale.txt').read())")
    for scale in (2, 3):
        Path("scale.txt").write_text(str(scale))
        store_trials(BLOCK)
        assert read_norm() == scale


@pytest.mark.parametrize(
    "body",
    [
        "np.savetxt('scratch.txt', y); scale = np.loadtxt('scratch.txt')[0]",
        "subprocess.run(f'echo {y[0]} > scratch.txt', shell=True); scale = np.loadtxt('scratch.txt')",
        "scale = len(open('fits.log').read()) > 0",
    ],
    ids=["written", "written by a subprocess", "appended"],
)
def test_files_that_a_plugin_writes_are_not_dependencies(body, store_trials):
    write_plugin(body)
    task = store_trials(BLOCK | {"trials": 4, "chunk": 2})
    assert {dependency.name for dependency in read_dependencies(task.directory) if dependency.type == "file"} == {
        "mine.py"
    }


def install_package(directory, name, version, requirement=""):
    (directory / f"{name}.py").touch()
    metadata_directory = directory / f"{name}-1.dist-info"
    metadata_directory.mkdir(exist_ok=True)
    (metadata_directory / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n{requirement}")
    (metadata_directory / "top_level.txt").write_text(name)


def test_upgrade_of_an_imported_package_or_its_requirement_refits(store_trials, plan_task, tmp_path, monkeypatch):
    site_packages = tmp_path / "site-packages"
    site_packages.mkdir()
    packages = {"outer_package": "Requires-Dist: inner_package", "inner_package": "", "unrelated_package": ""}
    for name, requirement in packages.items():
        install_package(site_packages, name, 1, requirement)
    monkeypatch.syspath_prepend(site_packages)
    write_plugin("scale = 1", "import outer_package")
    store_trials(BLOCK)
    for name, requirement in packages.items():
        install_package(site_packages, name, 2, requirement)
        assert bool(plan_task(BLOCK).missing_chunks) == (name != "unrelated_package")
        install_package(site_packages, name, 1, requirement)


def test_shared_library_is_a_dependency(store_trials, plan_task):
    library = Path(f"library{sysconfig.get_config_var('EXT_SUFFIX')}")
    shutil.copy(sys.modules[np.random.MT19937.__module__].__file__, library)
    write_plugin(f"scale = 1; ctypes.CDLL(os.path.abspath('{library}'))")
    store_trials(BLOCK)
    assert not plan_task(BLOCK).missing_chunks
    with library.open("ab") as stream:
        stream.write(b"\0")
    assert plan_task(BLOCK).missing_chunks


def test_reused_rows_keep_their_dependencies(store_trials):
    write_plugin("scale = np.loadtxt('scale.txt')")
    Path("scale.txt").write_text("2")
    store_trials(BLOCK)
    extended_block = BLOCK | {"estimators": ["mine.py:Constant", "min_norm"]}
    store_trials(extended_block)
    assert count_fits() == 1
    Path("scale.txt").write_text("3")
    store_trials(extended_block)
    assert (read_norm(), count_fits()) == (3, 2)


def test_edit_between_two_jobs_is_an_error(plan_task):
    write_plugin("scale = np.loadtxt('scale.txt')")
    Path("scale.txt").write_text("2")
    task = plan_task(BLOCK | {"trials": 2, "chunk": 1})
    run_chunk(task.get_job_arguments(range(1)))
    Path("scale.txt").write_text("3")
    with pytest.raises(InputError, match=r"the file scale\.txt changed after the run had started"):
        run_chunk(task.get_job_arguments(range(1, 2)))
    assert [path.exists() for path in task.chunk_paths] == [True, False]


@pytest.mark.parametrize("corrupt", [Path.unlink, lambda path: path.write_text("[]")], ids=["deleted", "emptied"])
def test_chunk_is_corrupt_without_its_dependency_file(corrupt, store_trials, plan_task):
    write_plugin("scale = 1")
    task = store_trials(BLOCK)
    (dependency_file,) = task.directory.glob("dependencies-*.json")
    corrupt(dependency_file)
    assert plan_task(BLOCK).list_corrupt_files() == task.chunk_paths


@pytest.mark.parametrize("delete_prepared_datasets", [False, True])
def test_trials_depend_on_what_their_loader_read(delete_prepared_datasets, store_trials, rng):
    np.save("X.npy", rng.normal(size=(20, 30)))
    Path("mine.py").write_text(
        "import numpy as np\ndef load(path):\n    X = np.load(path)\n    return X, np.loadtxt('scale.txt') * X[:, 0]"
    )
    data = {"model": "table", "path": "X.npy", "loader": "mine.py:load", "task": "regression"}
    norms = []
    for scale in (1, 3):
        Path("scale.txt").write_text(str(scale))
        store_trials(BLOCK | {"data": data, "estimators": ["min_norm"]})
        norms.append(load_trials("mine")["norm"].item())
        if delete_prepared_datasets:
            shutil.rmtree("results/default/data")
    assert norms[1] == pytest.approx(3 * norms[0])


@pytest.mark.skipif(not find_spec("tensorflow_datasets"), reason="the extra tfds is not installed")
def test_new_version_of_a_tfds_image_set_changes_its_key(plan_task, tmp_path, monkeypatch, rng):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    images = Dataset(rng.integers(0, 255, (20, 4, 4, 1), np.uint8), np.resize([-1.0, 1.0], 20), 2)
    monkeypatch.setattr("interpolab.pipeline.dataset_sources.DatasetSource.read", lambda self: images)
    block = {"name": "mine", "data": {"model": "images", "name": "kmnist"}, "estimators": ["min_norm"]}
    keys = []
    for version in ("3.0.1", "3.0.1", "3.1.0"):
        (tmp_path / "tfds" / "kmnist" / version).mkdir(parents=True, exist_ok=True)
        (tmp_path / "tfds" / "kmnist" / version / "dataset_info.json").write_text("{}")
        task = plan_task(block)
        task.datasets[0].prepare()
        keys.append(task.cache_key)
    assert keys[0] == keys[1] != keys[2]


def test_dependencies_are_relative_to_the_working_directory(tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    (project / "input.txt").write_text("1")
    with record_dependencies(project, project / "results", ["hooks.py:"]) as dependencies:
        (project / "input.txt").read_text()
    dependencies.save(project / "results" / "key")
    copy = shutil.copytree(project, tmp_path / "copy")
    (project / "input.txt").write_text("2")
    assert resolve_cache_key(copy / "results", "key", copy) == "key"
    assert resolve_cache_key(project / "results", "key", project) != "key"
