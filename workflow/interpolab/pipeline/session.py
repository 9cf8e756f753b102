"""The steps of `interpolab run` around Snakemake: validation, data preparation, file cleanup and the summary."""

import math
import os
import shutil
import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from interpolab.common.csv_io import read_result
from interpolab.common.errors import InputError
from interpolab.datasets.dataset import load_messages
from interpolab.pipeline.analysis_tasks import AnalysisTask
from interpolab.pipeline.chunks import get_chunk_path
from interpolab.pipeline.dataset_sources import DatasetSource
from interpolab.pipeline.experiment_tasks import ExperimentTask
from interpolab.pipeline.manifest import Manifest
from interpolab.pipeline.plan import Plan
from interpolab.pipeline.progress import JobEstimate
from interpolab.stats.verdicts import format_verdict_summary

_MAX_ANALYSES_WITH_ALL_CLAIMS = 3  # With more analyses, the summary lists only the claims that fail.
_MAX_PARALLEL_DOWNLOADS = 8
# If analyses are also given as targets, as in `check leukemia`, these targets apply only to those analyses.
_FILTERED_TARGETS = {"check", "accept", "write_report_pages"}
_VERDICT_TABLE_OF_TARGET = {"figures": "verdicts", "extensions": "extension_verdicts"}
_BASELINE_SUFFIXES = ("csv", "png", "verdicts.csv", "probes.csv")
_BYTES_PER_ROW = 300  # A typical row of a stored table of trials.


def format_bytes(byte_count: float) -> str:
    return f"{byte_count / 1e9:,.1f} GB" if byte_count >= 1e9 else f"{math.ceil(byte_count / 1e6)} MB"


def _reset_future_mtimes(directory: Path) -> None:
    """Reset the mtime of each path under `directory` to the current time if it is in the future.

    Files copied from a host with clock skew have such mtimes. Snakemake fails a job if an input is newer than its
    output.
    """
    for path in directory.rglob("*"):
        with suppress(OSError):
            if path.stat().st_mtime > time.time():
                os.utime(path)


class Session:
    """One `interpolab run` of `targets`, as the user typed them. The output directory of `plan` must be absolute."""

    def __init__(self, plan: Plan, targets: Collection[str]) -> None:
        self.plan = plan
        self.targets = set(targets or ["all"]) | self._list_rules_of_files(targets)
        self._required_names = [name for target, name in plan.targets.items() if target in self.targets]
        self.verdict_tables = [table for target, table in _VERDICT_TABLE_OF_TARGET.items() if target in self.targets]
        names = self._required_names + [name for table in self.verdict_tables for name in plan.list_group(table)]
        self.is_filtered = bool(names and self.targets & _FILTERED_TARGETS and "all" not in self.targets)
        if not self.is_filtered and self.targets & {"all", *_FILTERED_TARGETS}:
            self.targets.add("all")
            names += plan.default_names
            self.verdict_tables = list(dict.fromkeys([*self.verdict_tables, *plan.default_verdict_tables]))
        self.analysis_names = [name for name in plan.analysis_names if name in names]

    def _list_rules_of_files(self, targets: Collection[str]) -> set[str]:
        """Return the target rule of each file of the figures directory in `targets`: `NAME` for `NAME.png`.

        Snakemake rebuilds a missing summary only for a rule without outputs, so these rules are requested as well.
        """
        paths = (self.plan.paths.output_directory / target for target in targets)
        stems = {path.name.partition(".")[0] for path in paths if path.parent == self.plan.paths.figures_directory}
        groups = {target for target, table in _VERDICT_TABLE_OF_TARGET.items() if table in stems}
        return stems & set(self.plan.analysis_names) | groups

    def list_available_tasks(self) -> list[AnalysisTask]:
        plan = self.plan
        return [
            plan.get_task(name) for name in self.analysis_names if plan.is_available(name, name in self._required_names)
        ]

    def list_experiment_tasks(self) -> list[ExperimentTask]:
        """Return the experiments of the requested analyses, at their current stages."""
        stages = (task.get_current_stage() for task in self.list_available_tasks())
        return list(dict.fromkeys(task for stage in stages for task in stage.values()))

    def validate_plan(self) -> None:
        """Raise InputError for any problem that can be found before a file is written."""
        plan = self.plan
        for verdict_table in self.verdict_tables:
            plan.validate_verdict_table(verdict_table)
        for name in self.analysis_names:
            plan.validate_settings(name)
        for analysis_task in self.list_available_tasks():
            for task in analysis_task.declared_stages[0].values():
                _ = task.cache_key  # This reads the task's data files and loads its plug-ins.
        if "accept" in self.targets:
            manifest = Manifest(plan.paths.baselines_directory, plan.paths.backup_directory)
            for name in self.analysis_names:
                paths = [manifest.directory / f"{name}.{suffix}" for suffix in _BASELINE_SUFFIXES]
                manifest.check_can_overwrite(name, paths, plan.input_files)

    def _download_datasets(self) -> None:
        stages = (self.plan.get_task(name).declared_stages[0] for name in self.analysis_names)
        datasets = {dataset for stage in stages for task in stage.values() for dataset in task.datasets}
        with ThreadPoolExecutor(_MAX_PARALLEL_DOWNLOADS) as pool:
            list(pool.map(DatasetSource.download, [dataset for dataset in datasets if dataset.missing_files]))

    def prepare_inputs(self) -> None:
        """Download, store and validate the datasets, and delete the files that must be rebuilt.

        The caller must hold the lock on the output directory.
        """
        paths = self.plan.paths
        self._download_datasets()
        for analysis_task in self.list_available_tasks():
            for path in analysis_task.list_corrupt_files():
                path.unlink(missing_ok=True)
            for dataset in analysis_task.datasets:
                if not dataset.needs_tfds:  # A job prepares a tensorflow-datasets source, in its own environment.
                    dataset.prepare()
        self.check_resources()
        for task in self.list_experiment_tasks():
            if task.missing_chunks:
                task.validate_datasets()
        _reset_future_mtimes(paths.results_directory)
        # Samples and report pages have no cache key, so they are written on every request.
        for path in (paths.output_directory / target for target in self.targets):
            if path.is_relative_to(paths.results_directory / "samples"):
                path.unlink(missing_ok=True)
        if "write_report_pages" in self.targets:
            (paths.results_directory / "report" / "overview.html").unlink(missing_ok=True)

    def list_outdated_outputs(self) -> list[Path]:
        """Return one existing file of each requested analysis or verdict table that does not match the manifest."""
        plan = self.plan
        outputs = [(task.name, task.cache_key, task.output_paths) for task in self.list_available_tasks()]
        outputs += [
            (table, plan.get_verdict_table_key(table), [plan.get_verdict_table_path(table)])
            for table in self.verdict_tables
        ]
        return [
            paths[-1]
            for name, cache_key, paths in outputs
            if paths[-1].exists() and not plan.manifest.is_current(name, cache_key, paths)
        ]

    def estimate_jobs(self, include_stored: bool = False) -> dict[Path, JobEstimate]:
        """Map the path of each missing chunk and kernel block to its estimate. `include_stored` adds stored ones."""
        estimates = {}
        for task in self.list_experiment_tasks():
            chunks = task.chunks if include_stored else task.missing_chunks
            for chunk in chunks:
                disk_bytes = _BYTES_PER_ROW * len(chunk) * len(task.grid_points)
                path = get_chunk_path(task.directory, chunk)
                estimates[path] = JobEstimate(len(chunk), task.estimate_seconds(chunk), disk_bytes)
            list_blocks = task.kernel_plan.list_blocks if include_stored else task.kernel_plan.list_pending_blocks
            for block in list_blocks(chunks):
                estimates[block.path] = JobEstimate(0, block.seconds, block.disk_bytes)
        return estimates

    @property
    def needs_gpu(self) -> bool:
        return any(task.missing_chunks and task.kernel_plan.uses_gpu for task in self.list_experiment_tasks())

    def check_resources(self) -> None:
        """Raise InputError if a job would exceed the memory limit, or the outputs would not fit on the disk."""
        for task in self.list_experiment_tasks():
            task.check_resources()
        results_directory = self.plan.paths.results_directory
        free_bytes = shutil.disk_usage(next(filter(Path.exists, [results_directory, *results_directory.parents]))).free
        required_bytes = sum(job.disk_bytes for job in self.estimate_jobs().values())
        if required_bytes > free_bytes:
            raise InputError(
                f"this run needs about {format_bytes(required_bytes)} in {results_directory}, and "
                f"{format_bytes(free_bytes)} is free; choose another --outdir, "
                "or run `interpolab stored --delete-unused`"
            )

    def finish_run(self) -> str:
        """Write each experiment's `latest.json`, and return a summary: dataset messages, verdicts, skipped analyses.

        The result is empty unless every requested figure is current.
        """
        plan = self.plan
        tasks = self.list_available_tasks()
        is_complete = all(
            task.verdicts_path.exists() and plan.manifest.is_current(task.name, task.cache_key, task.output_paths)
            for task in tasks
        )
        if not (tasks and is_complete):
            return ""
        for experiment_task in self.list_experiment_tasks():
            experiment_task.record_latest_run()
        return "\n".join(
            [*self._format_dataset_messages(tasks), *self._format_verdicts(tasks), *self._format_skipped(), ""]
        )

    def _format_dataset_messages(self, tasks: list[AnalysisTask]) -> list[str]:
        datasets = [dataset for task in tasks for dataset in task.datasets if dataset.prepared_path.exists()]
        lines = (
            f"{dataset.name}: {message}" for dataset in datasets for message in load_messages(dataset.prepared_path)
        )
        return list(dict.fromkeys(lines))

    def _format_verdicts(self, tasks: list[AnalysisTask]) -> list[str]:
        file_names = [f"{table}.csv" for table in self.verdict_tables]
        file_names = file_names or [f"{tasks[0].name if len(tasks) == 1 else '*'}.verdicts.csv"]
        locations = " and ".join(os.path.relpath(self.plan.paths.figures_directory / name) for name in file_names)
        all_claims = len(tasks) <= _MAX_ANALYSES_WITH_ALL_CLAIMS
        summaries = [format_verdict_summary(task.name, read_result(task.verdicts_path), all_claims) for task in tasks]
        return [f"\nVerdicts, in full in {locations}:", *summaries]

    def _format_skipped(self) -> list[str]:
        plan = self.plan
        lines = []
        for name in self.analysis_names:
            subject = f"A part of {name}" if plan.is_available(name) else name.capitalize()
            reasons = map(plan.get_unavailable_reason, plan.get_task(name).declared_stages[0].values())
            lines += [f"\n{subject} was not run: {reason}" for reason in reasons if reason]
        return lines
