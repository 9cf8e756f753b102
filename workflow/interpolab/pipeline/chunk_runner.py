"""`run_chunk`, which computes a range of trials for a Snakemake job and for `run`.

The columns of a stored chunk are `trial`, the estimator and axes, the metrics, `outcome`, the other results of the
fit, the grid point's key `cell`, and its settings, in this order.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from interpolab.common.arrays import Array, to_dense
from interpolab.common.csv_io import read_result, to_column_value, write_table
from interpolab.common.files import write_atomically
from interpolab.datasets.dataset import Dataset, load_dataset
from interpolab.experiments.context import RunContext
from interpolab.experiments.engine import draw_samples, run_trials, tabulate_grid_points
from interpolab.experiments.experiment_config import ExperimentConfig, Parameters
from interpolab.experiments.parameter_grid import GridPoint, expand_grid
from interpolab.experiments.random_streams import make_trial_rng
from interpolab.experiments.schedule import group_grid_points
from interpolab.pipeline.checksums import has_valid_checksum, write_with_checksum
from interpolab.pipeline.dependencies import DependencyRecorder, record_dependencies
from interpolab.pipeline.dependency_files import find_changes, read_dependencies
from interpolab.pipeline.kernel_plan import select_intact_stores
from interpolab.pipeline.latest import write_grid_point_index
from interpolab.pipeline.trial_keys import GRID_POINT_KEY_COLUMN, CacheKeyInputs

ProgressCallback = Callable[[float], None]  # It receives the fraction of the work that is complete.

_POINT_INDEX = "grid point index"  # No parameter can have a name with spaces.


@dataclass(frozen=True)
class ChunkJob:
    """The arguments of `run_chunk`, which `ExperimentTask` builds."""

    trials: range
    working_directory: str
    experiments: Sequence[ExperimentConfig | Parameters]
    key_inputs: Parameters  # The fields of `CacheKeyInputs`.
    datasets: Mapping[str, Dataset | str]  # By identity: the dataset itself, or the path of its prepared file.
    theory: Parameters | None  # The `table` and `points` of a `TheoryInput`, which has no experiments.
    kernel_stores: Sequence[Parameters] = ()  # The fields of each `KernelStore` that it reads.
    planned_points: list[GridPoint] | None = None  # A planner in the same process may pass its grid points.
    # The remaining fields are set only if the chunk is stored.
    path: str | None = None
    results_directory: str = ""
    plugins: Sequence[str] = ()
    package_path: Sequence[str] | None = None
    source_checksums: Mapping[str, str] | None = None
    reusable_paths: Sequence[str] = ()  # Chunks under other cache keys that have some of the same grid points.

    @cached_property
    def grid_points(self) -> list[GridPoint]:
        """The grid points of all experiments. Expanding them imports the plug-ins."""
        if self.planned_points is not None:
            return self.planned_points
        configs = map(ExperimentConfig.model_validate, self.experiments)
        return [point for config in configs for point in expand_grid(config, Path(self.working_directory))]

    @cached_property
    def keys(self) -> CacheKeyInputs:
        """The seed, stream and solver, and the hashes that enter the key of a grid point."""
        return CacheKeyInputs(**self.key_inputs)

    @cached_property
    def grid_point_keys(self) -> list[str]:
        """The cache key of each grid point."""
        return list(map(self.keys.compute_key, self.grid_points))

    @property
    def dataset_directories(self) -> list[Path]:
        """The directory of each prepared dataset."""
        return [Path(path).parent for path in self.datasets.values() if isinstance(path, str)]

    def build_context(self, threads: int) -> RunContext:
        """Return the engine's context for `threads` threads, which loads each prepared dataset once."""

        @cache
        def get_dataset(identity: str) -> Dataset:
            dataset = self.datasets[identity]
            return load_dataset(dataset) if isinstance(dataset, str) else dataset

        solver = self.keys.cvxpy_solver
        return RunContext(lambda file: get_dataset(file.identity), solver, threads, kernel_stores=self.kernel_stores)


def _solve_theory(table: str, points: list[Parameters]) -> pd.DataFrame:
    from interpolab.theory.saddles import TABLES

    solutions = pd.concat((TABLES[table](**point).assign(**point) for point in points), ignore_index=True)
    solutions.insert(0, "trial", 0)
    return solutions


def _iterate_reusable_rows(job: ChunkJob, dependencies: DependencyRecorder) -> Iterator[pd.DataFrame]:
    """Yield, for each of `job.reusable_paths`, the result columns of the rows that the job would compute itself."""
    points = pd.DataFrame({GRID_POINT_KEY_COLUMN: job.grid_point_keys}).reset_index(names=_POINT_INDEX)
    has_dataset_dependencies = any(map(read_dependencies, job.dataset_directories))
    has_dependencies = np.array([has_dataset_dependencies or bool(point.plugin_names) for point in job.grid_points])
    metric_names = list({name for point in job.grid_points for name in point.metric_names})

    @cache
    def is_outdated(directory: Path) -> bool:
        return bool(find_changes(read_dependencies(directory), Path(job.working_directory), job.package_path))

    for path in filter(has_valid_checksum, map(Path, job.reusable_paths)):
        stored = read_result(path)
        columns = ["trial", *stored.columns.intersection(metric_names), *stored.loc[:, "outcome":GRID_POINT_KEY_COLUMN]]
        reusable_points = points[~has_dependencies] if is_outdated(path.parent) else points
        rows = stored.loc[stored["trial"].isin(job.trials), columns].merge(reusable_points, on=GRID_POINT_KEY_COLUMN)
        if has_dependencies[rows[_POINT_INDEX]].any():
            dependencies.include(path.parent)
        if len(rows):
            yield rows.drop(columns=GRID_POINT_KEY_COLUMN).dropna(axis=1, how="all")


def _collect_reusable_rows(job: ChunkJob, dependencies: DependencyRecorder) -> pd.DataFrame:
    """Return the stored rows that `job` needs, indexed by grid point. Reading stops once no row is missing."""
    reused = pd.DataFrame({"trial": [], _POINT_INDEX: []}, dtype=int)
    for rows in _iterate_reusable_rows(job, dependencies):
        reused = pd.concat([reused, rows]).drop_duplicates(["trial", _POINT_INDEX])
        if len(reused) == len(job.trials) * len(job.grid_points):
            break
    return reused.set_index(_POINT_INDEX)


def _compute_rows(
    job: ChunkJob,
    threads: int,
    report_progress: ProgressCallback,
    indices_by_trial: Mapping[int, tuple[int, ...]] | None = None,
) -> pd.DataFrame:
    """Compute the rows of `job`. For a trial in `indices_by_trial`, compute only the grid points listed there."""
    if job.theory:
        return _solve_theory(**job.theory)
    context = job.build_context(threads)
    keys = job.keys
    return run_trials(job.grid_points, job.trials, keys.seed, keys.stream, context, indices_by_trial, report_progress)


def _compute_stored_rows(
    job: ChunkJob, threads: int, report_progress: ProgressCallback, dependencies: DependencyRecorder
) -> pd.DataFrame:
    """Return the rows of `job` with their keys and settings, computing only those that no other chunk holds."""
    if job.theory:
        return _compute_rows(job, threads, report_progress)
    reused = _collect_reusable_rows(job, dependencies)
    all_indices = set(range(len(job.grid_points)))
    missing_indices = {trial: tuple(sorted(all_indices - set(rows.index))) for trial, rows in reused.groupby("trial")}
    point_columns = tabulate_grid_points(job.grid_points)
    results = _compute_rows(job, threads, report_progress, missing_indices).drop(columns=point_columns.columns)
    if len(reused):
        results = pd.concat([results, reused])
    results = results.rename_axis(_POINT_INDEX).sort_values(["trial", _POINT_INDEX])

    used_names = {*point_columns, *results, GRID_POINT_KEY_COLUMN, "key"}
    settings = pd.DataFrame([job.keys.build_setting_columns(point, used_names) for point in job.grid_points])
    settings.insert(0, GRID_POINT_KEY_COLUMN, job.grid_point_keys)
    indices = results.index
    parts = [results[["trial"]], point_columns.iloc[indices], results.drop(columns="trial"), settings.iloc[indices]]
    return pd.concat([part.reset_index(drop=True) for part in parts], axis=1)


def run_chunk(
    arguments: Mapping[str, Any], threads: int = 1, report_progress: ProgressCallback = lambda fraction: None
) -> pd.DataFrame:
    """Compute a chunk of trials on `threads` threads, store it if it has a path, and return its rows.

    `arguments` holds the fields of `ChunkJob`. A stored chunk replaces an existing file atomically.
    """
    job = ChunkJob(**arguments)
    if job.path is None:
        return _compute_rows(job, threads, report_progress)
    path = Path(job.path)
    if path.exists():  # The planner verifies only the blocks of missing chunks, and this rerun is forced.
        job = replace(job, kernel_stores=select_intact_stores(job.kernel_stores))
    working_directory, results_directory = Path(job.working_directory), Path(job.results_directory)
    with record_dependencies(working_directory, results_directory, job.plugins, job.package_path) as dependencies:
        rows = _compute_stored_rows(job, threads, report_progress, dependencies)
    for input_directory in [*job.dataset_directories, *(Path(store["directory"]) for store in job.kernel_stores)]:
        dependencies.include(input_directory)
    with write_with_checksum(path, job.source_checksums, dependencies.save(path.parent)) as temp_path:
        write_table(temp_path, rows)
        write_grid_point_index(path.parent, job.grid_point_keys)
    return rows


def write_samples(arguments: Mapping[str, Any], trial: int, path: str | Path) -> None:
    """Write the samples that `trial` of the chunk job `arguments` draws to the .npz file `path`.

    The arrays of the k-th data generator are X_k, y_k and, where they exist, X_test_k, y_test_k and truth_k. The
    array `points` holds the settings of each generator as JSON.
    """
    job = ChunkJob(**arguments)
    context = job.build_context(threads=1)
    arrays: dict[str, Array] = {}
    settings: list[object] = []
    for group in group_grid_points(job.grid_points, range(len(job.grid_points))):
        for sample in draw_samples(group, make_trial_rng(job.keys.seed, job.keys.stream, trial), context):
            for name in ("X", "y", "X_test", "y_test", "truth"):
                if (values := getattr(sample, name)) is not None:
                    arrays[f"{name}_{len(settings)}"] = to_dense(values)
            settings.append(to_column_value({"model": group.generator_name, **sample.generator.parameters}))
    with write_atomically(path) as temp_path, temp_path.open("wb") as stream:
        np.savez(stream, allow_pickle=False, **arrays, points=np.array(settings))
