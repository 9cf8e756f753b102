"""The two ways in which `run` computes an analysis's tables without Snakemake: in memory, or in the trial cache."""

import sys
from collections.abc import Mapping
from functools import cached_property, partial
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from interpolab.analyses.inputs import ExperimentInput
from interpolab.common.csv_io import read_result
from interpolab.common.locations import PACKAGE
from interpolab.common.validation import check_memory
from interpolab.datasets.dataset import Dataset, load_messages
from interpolab.experiments.costs import Shape, get_dataset_shape
from interpolab.experiments.plugin_files import is_environment_file
from interpolab.pipeline.checksums import has_valid_checksum
from interpolab.pipeline.chunk_runner import run_chunk
from interpolab.pipeline.dataset_sources import DatasetFile, DatasetSource, DatasetSources, store_dataset
from interpolab.pipeline.experiment_tasks import ExperimentTask
from interpolab.pipeline.kernel_plan import KernelBlock
from interpolab.pipeline.run_paths import RunPaths
from interpolab.pipeline.source_hash import clear_source_caches
from interpolab.pipeline.trial_keys import GRID_POINT_KEY_COLUMN
from interpolab.pipeline.workers import Job, is_modified_since_process_start, run_jobs

_CHUNKS_PER_CORE = 4  # With several, the cores finish together and the progress bar advances.


def _print_messages(source: DatasetSource, messages: list[str]) -> None:
    for message in messages:
        print(f"{source.name}: {message}")


def _has_loaded_code_changed() -> bool:
    """Return True if interpolab's source or an imported package has changed on disk since this process started."""
    packages = [module for name, module in sys.modules.copy().items() if "." not in name]
    package_files = filter(None, (getattr(package, "__dict__", {}).get("__file__") for package in packages))
    return is_modified_since_process_start(
        [*map(str, PACKAGE.rglob("*.py")), *filter(is_environment_file, package_files)]
    )


def _drop_setting_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the stored `rows` without the grid point's key and the settings that follow it."""
    return rows.drop(columns=rows.loc[:, GRID_POINT_KEY_COLUMN:].columns) if GRID_POINT_KEY_COLUMN in rows else rows


def _compute_blocks(blocks: list[KernelBlock], cores: int, isolate: bool = False) -> None:
    """Compute the kernel `blocks`, one at a time on all `cores`."""
    if blocks:
        from interpolab.pipeline.kernel_runner import compute_block  # It imports scipy.

        jobs = [Job(partial(compute_block, block.arguments), size=1) for block in blocks]
        run_jobs(jobs, cores, uses_threads=True, isolate=isolate, unit="kernel blocks")


class InMemoryDatasetSource(DatasetSource):
    """A dataset that is read once and never stored. `arrays`, if given, replace the file that `file.path` names."""

    def __init__(self, file: DatasetFile, paths: RunPaths, arrays: Mapping[str, object]) -> None:
        super().__init__(file, paths)
        self._arrays = arrays

    @cached_property
    def chunk_input(self) -> Dataset:
        """The dataset itself."""
        from interpolab.datasets.sources import build_dataset

        dataset = build_dataset(self.file, **self._arrays) if self._arrays else self.read()
        _print_messages(self, dataset.messages)
        return dataset

    @cached_property
    def shape(self) -> Shape:
        """The size of the dataset."""
        return get_dataset_shape(self.chunk_input)


class InMemoryRunner:
    """A runner that stores nothing, and computes each trial once even if later stages request it again."""

    def __init__(self, paths: RunPaths, cores: int, arrays: Mapping[str, object]) -> None:
        self._cores = cores
        self._dataset_sources = DatasetSources(paths, partial(InMemoryDatasetSource, arrays=arrays))
        self._tables: dict[str, pd.DataFrame] = {}  # By the name of the input.

    def _compute_chunks(self, task: ExperimentTask, trials: range) -> list[pd.DataFrame]:
        process_count = 1 if task.uses_threads else min(self._cores, len(trials))
        check_memory(1e6 * task.cost.megabytes * process_count, "the experiment")
        chunk_size = len(trials) if process_count == 1 else ceil(len(trials) / process_count / _CHUNKS_PER_CORE)
        chunks = [trials[start : start + chunk_size] for start in range(0, len(trials), chunk_size)]
        _compute_blocks(task.kernel_plan.list_blocks([trials]), self._cores)
        shared = {"planned_points": task.grid_points if process_count == 1 else None}
        jobs = [Job(partial(run_chunk, task.get_in_memory_arguments(chunk) | shared), len(chunk)) for chunk in chunks]
        return run_jobs(jobs, self._cores, task.uses_threads)

    def compute_table(self, experiment_input: ExperimentInput) -> pd.DataFrame:
        """Return the trials of `experiment_input`."""
        name = experiment_input.name
        frames = [self._tables[name]] if name in self._tables else []
        new_trials = range(frames[0]["trial"].nunique() if frames else 0, experiment_input.trials)
        if new_trials:
            with TemporaryDirectory() as temp_directory:
                task = ExperimentTask(experiment_input, self._dataset_sources, Path(temp_directory))
                frames += self._compute_chunks(task, new_trials)
        self._tables[name] = pd.concat(frames, ignore_index=True)
        return self._tables[name]


class CachingRunner:
    """A runner that shares stored trials with the command. The caller must hold the output directory's lock.

    User code runs in worker processes, whose only file accesses are its own. So does all code after an edit of
    interpolab or an upgrade of a library, because the cache keys describe the files on disk and not the modules that
    this process has imported.
    """

    def __init__(self, paths: RunPaths, cores: int) -> None:
        clear_source_caches()
        self._cores = cores
        self._dataset_sources = DatasetSources(paths)
        self._reported_sources: set[DatasetSource] = set()
        self._has_code_changed = _has_loaded_code_changed()

    def _prepare_dataset(self, source: DatasetSource) -> None:
        if not has_valid_checksum(source.prepared_path):
            store = partial(store_dataset, source.job_arguments, source.paths, source.prepared_path)
            job = Job(lambda threads, report_progress: store(), size=1)
            run_jobs([job], cores=1, isolate=self._has_code_changed or bool(source.loader), unit="datasets")
        if source not in self._reported_sources:
            self._reported_sources.add(source)
            _print_messages(source, load_messages(source.prepared_path))

    def compute_table(self, experiment_input: ExperimentInput) -> pd.DataFrame:
        """Compute and store the missing chunks of `experiment_input`, and return its trials without setting columns."""
        task = ExperimentTask(experiment_input, self._dataset_sources)
        for path in task.list_corrupt_files():
            path.unlink()
        for source in task.datasets:
            self._prepare_dataset(source)
        if task.missing_chunks:
            task.check_resources()
            task.validate_datasets()
        isolate = self._has_code_changed or bool(task.plugins)
        _compute_blocks(task.kernel_plan.list_pending_blocks(task.missing_chunks), self._cores, isolate)
        jobs = [Job(partial(run_chunk, task.get_job_arguments(chunk)), len(chunk)) for chunk in task.missing_chunks]
        run_jobs(jobs, self._cores, task.uses_threads, isolate)
        task.record_latest_run()
        frames = [_drop_setting_columns(read_result(path)) for path in task.chunk_paths]
        rows = pd.concat(frames, ignore_index=True)
        return rows[rows["trial"] < task.trial_count]
