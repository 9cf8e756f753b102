"""Which changes of settings, source files and library versions change the cache key of stored trials."""

import hashlib
from pathlib import Path

import numpy as np
import pytest

from interpolab.analyses.catalog import AnalysisCatalog
from interpolab.common.files import compute_file_sha256
from interpolab.common.locations import WORKFLOW
from interpolab.pipeline import source_hash
from interpolab.pipeline.config import load_settings
from interpolab.pipeline.dataset_sources import DatasetSources
from interpolab.pipeline.dependency_files import read_dependencies
from interpolab.pipeline.experiment_tasks import ExperimentTask
from interpolab.pipeline.run_paths import RunPaths


def plan_tasks(name, **overrides):
    source_hash.clear_source_caches()
    paths = RunPaths(load_settings(overrides), Path.cwd(), Path.cwd())
    inputs = AnalysisCatalog(paths.settings, Path.cwd()).build(name).inputs
    return {table: ExperimentTask(each, DatasetSources(paths)) for table, each in inputs.items()}


def compute_key(name="regression", table="trials", **overrides):
    return plan_tasks(name, preset="quick", **overrides)[table].cache_key


@pytest.fixture(autouse=True)
def _clear_source_caches():
    yield
    source_hash.clear_source_caches()


def test_key_depends_on_the_settings_that_determine_results():
    unrelated = {"regression": {"trials": 7, "chunk": 2}, "classification": {"n": 5}, "style": {"width": 3}}
    assert compute_key() == compute_key(**unrelated)
    changes = [{}, {"seed": 1}, {"solver": "cvxpy"}, {"regression": {"d": 999}}]
    assert len({compute_key(**change) for change in changes}) == 4


def test_replay_ignores_the_solver_setting():
    default, with_cvxpy = (plan_tasks("replay", solver=solver) for solver in ("dedicated", "cvxpy"))
    assert [task.cache_key for task in default.values()] == [task.cache_key for task in with_cvxpy.values()]


@pytest.mark.parametrize(
    ("pattern", "changes_trials", "changes_theory"),
    [
        ("interpolab/kernels/relu.py", True, False),
        ("interpolab/solvers/**/*.py", True, False),
        ("interpolab/theory/saddles.py", True, True),
        ("interpolab/pipeline/chunk_runner.py", True, True),
        ("scripts/fit_interpolators.py", True, True),
        ("scripts/plot.py", False, False),
        ("interpolab/analyses/*.py", False, False),
        ("interpolab/plotting/*.py", False, False),
        ("interpolab/stats/*.py", False, False),
    ],
)
def test_only_an_edit_of_computing_code_changes_keys(pattern, changes_trials, changes_theory, monkeypatch):
    edited_paths = set(WORKFLOW.glob(pattern))
    assert edited_paths
    before = [compute_key("abundance", table) for table in ("trials", "theory")]
    monkeypatch.setattr(
        source_hash, "compute_file_sha256", lambda path: "edited" if path in edited_paths else compute_file_sha256(path)
    )
    after = [compute_key("abundance", table) for table in ("trials", "theory")]
    assert (after[0] != before[0], after[1] != before[1]) == (changes_trials, changes_theory)


@pytest.mark.parametrize(
    ("library", "solver", "changes_key"),
    [
        ("scikit-learn", "dedicated", True),
        ("numpy", "dedicated", True),
        ("matplotlib", "dedicated", False),
        ("cvxpy", "dedicated", False),
        ("cvxpy", "cvxpy", True),
        ("clarabel", "cvxpy", True),
    ],
)
def test_key_depends_on_the_numerical_libraries(library, solver, changes_key, tmp_path, monkeypatch):
    before = compute_key(solver=solver, cvxpy_solver="clarabel")
    metadata_directory = tmp_path / f"{library.replace('-', '_')}-99.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text(f"Name: {library}\nVersion: 99\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert (compute_key(solver=solver, cvxpy_solver="clarabel") != before) == changes_key


def test_source_hash_is_a_function_of_bytes_alone(tmp_path):
    """The expected digest is fixed, so it is the same under every version of Python and in every directory."""
    path = tmp_path / "module.py"
    path.write_bytes(b"def f[T](x: T): ...\n")
    checksum = compute_file_sha256(path)
    assert source_hash.hash_source(path).digest == hashlib.sha256(f'[["{checksum}"]]'.encode()).hexdigest()[:12]


def test_key_depends_on_the_content_of_a_dataset_and_not_on_its_path(plan_task, rng):
    def compute_dataset_key(path, X):
        np.savez(path, X=X, y=X[:, 0] > 0)
        block = {"name": "mine", "data": {"model": "table", "path": path}, "estimators": ["max_margin"]}
        return plan_task(block).cache_key

    X = rng.normal(size=(20, 30))
    assert compute_dataset_key("a.npz", X) == compute_dataset_key("b.npz", X) != compute_dataset_key("a.npz", 2 * X)


def test_key_depends_on_the_content_of_the_test_path(plan_task, rng):
    def compute_dataset_key(**paths):
        return plan_task({"name": "mine", "data": {"model": "table", **paths}, "estimators": ["min_norm"]}).cache_key

    keys = set()
    for path in ("a.npz", "b.npz", "b.npz"):
        np.savez(path, X=rng.normal(size=(20, 30)), y=np.arange(20) % 2)
        keys.add(compute_dataset_key(path="a.npz", test_path=None if path == "a.npz" else path))
    assert len(keys | {compute_dataset_key(path="b.npz", test_path="a.npz")}) == 4


def test_key_depends_on_each_file_in_the_directory_of_an_image_loader(store_trials, rng):
    Path("images").mkdir()
    Path("mine.py").write_text(
        "import numpy as np\ndef load(path):\n"
        "    return [np.load(file) for file in sorted(path.iterdir())], np.arange(12) % 2"
    )
    data = {"model": "images", "path": "images", "loader": "mine.py:load", "n": 6, "test_size": 4}
    keys = set()
    for indices in (range(12), [7]):
        for index in indices:
            np.save(f"images/{index:02}.npy", rng.uniform(size=(4, 4)))
        task = store_trials({"name": "mine", "data": data, "estimators": ["min_norm"], "trials": 1})
        keys.add(task.cache_key)
        np.testing.assert_array_equal(task.datasets[0].load().X[7, :, :, 0], np.load("images/07.npy"))
    assert len(keys) == 2
    assert not [dependency for dependency in read_dependencies(task.directory) if dependency.type == "file"]
