"""An analysis in one run: its stages, its cache key, and the paths of its summary and figures."""

import sys
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from interpolab.analyses.analysis import Analysis
from interpolab.analyses.inputs import ExperimentInput
from interpolab.common.files import compute_hash
from interpolab.pipeline.checksums import has_valid_checksum
from interpolab.pipeline.dataset_sources import DatasetSource
from interpolab.pipeline.dependency_files import resolve_cache_key
from interpolab.pipeline.experiment_tasks import ExperimentTask
from interpolab.pipeline.run_paths import RunPaths
from interpolab.pipeline.source_hash import SourceHash, get_library_versions, get_script_path, hash_source

Stage = dict[str, ExperimentTask]  # The tasks that compute an analysis's input tables, by table name.

# The source that aggregates trials, evaluates claims and draws figures.
_HASHED_MODULES = ("analyses", "stats", "plotting", "experiments", "theory", "common", "pipeline.analysis_jobs")
_HASHED_SCRIPTS = [get_script_path(name) for name in ("summarise", "judge", "plot")]


class AnalysisTask:
    """The files and jobs of `analysis`.

    An analysis with `until_decided` has one stage per trial count at which its claims are evaluated. Any other has
    one stage. `get_experiment_task` returns the task of an input, and `get_unavailable_reason` says why a task's
    public dataset cannot be obtained, or returns "".
    """

    def __init__(
        self,
        analysis: Analysis,
        paths: RunPaths,
        get_experiment_task: Callable[[ExperimentInput], ExperimentTask],
        get_unavailable_reason: Callable[[ExperimentTask], str],
    ) -> None:
        self.analysis = analysis
        self.name = analysis.name
        self.paths = paths
        self._get_unavailable_reason = get_unavailable_reason
        self.declared_stages: list[Stage] = [
            {table_name: get_experiment_task(table_input) for table_name, table_input in stage.inputs.items()}
            for stage in analysis.stages
        ]

    @cached_property
    def stages(self) -> list[Stage]:
        """The stages without optional inputs whose dataset is unavailable. Read this only after the downloads."""
        return [
            {
                table_name: task
                for table_name, task in stage.items()
                if not (task.input.optional and self._get_unavailable_reason(task))
            }
            for stage in self.declared_stages
        ]

    @property
    def has_all_inputs(self) -> bool:
        return len(self.stages[0]) == len(self.declared_stages[0])

    @property
    def datasets(self) -> list[DatasetSource]:
        return list(dict.fromkeys(dataset for task in self.stages[0].values() for dataset in task.datasets))

    @cached_property
    def _source_hash(self) -> SourceHash:
        return hash_source(*_HASHED_MODULES, *_HASHED_SCRIPTS, *self.analysis.source_files)

    @property
    def _summary_root(self) -> Path:
        return self.paths.results_directory / "summaries" / self.name

    @cached_property
    def cache_key(self) -> str:
        """A hash of all that the summary and the figures depend on: settings, trials, style, source and versions."""
        base_key = compute_hash(
            self.analysis.to_dict() | {"working_directory": None},
            {table_name: (task.cache_key, task.trial_count) for table_name, task in self.stages[-1].items()},
            self.paths.settings.style.model_dump(),
            self._source_hash.digest,
            get_library_versions("matplotlib", "numpy", "pandas", "scipy"),
        )
        return resolve_cache_key(self._summary_root, base_key, self.paths.working_directory)

    @property
    def summary_path(self) -> Path:
        return self._summary_root / self.cache_key / "table.csv"

    @property
    def verdicts_path(self) -> Path:
        return self.summary_path.with_name("verdicts.csv")

    @property
    def diagnostics_path(self) -> Path:
        return self.summary_path.with_name("probes.csv")

    @property
    def summary_paths(self) -> list[Path]:
        return [self.summary_path, self.verdicts_path, self.diagnostics_path]

    @property
    def preview_path(self) -> Path:
        """The figure as a PNG file, whatever `style.formats` says. `check`, `accept` and the report read it."""
        return self.paths.results_directory / "previews" / f"{self.name}.png"

    @property
    def output_paths(self) -> list[Path]:
        """The files that users see: the figure in each format, the summary table and the verdicts."""
        suffixes = (*self.paths.settings.style.formats, "csv", "verdicts.csv")
        return [self.paths.figures_directory / f"{self.name}.{suffix}" for suffix in suffixes]

    def get_interim_verdicts_path(self, stage_index: int) -> Path:
        return self.summary_path.with_name(f"verdicts-{stage_index}.csv")

    def needs_more_trials(self, stage_index: int) -> bool:
        """Return whether the stage `stage_index` has been evaluated, and has left a claim inconclusive."""
        from interpolab.common.csv_io import read_result
        from interpolab.stats.verdicts import is_fully_decided

        path = self.get_interim_verdicts_path(stage_index)
        return has_valid_checksum(path) and not is_fully_decided(read_result(path))

    def get_current_stage_index(self) -> int:
        """Return the first stage that is not yet evaluated or has no inconclusive claim, else the last."""
        last_index = len(self.stages) - 1
        return next((index for index in range(last_index) if not self.needs_more_trials(index)), last_index)

    def get_current_stage(self) -> Stage:
        return self.stages[self.get_current_stage_index()]

    def get_chunk_paths(self, stage_index: int) -> dict[str, list[Path]]:
        """Return the files of each input table at the stage `stage_index`, by table name."""
        return {table_name: task.chunk_paths for table_name, task in self.stages[stage_index].items()}

    def list_corrupt_files(self) -> list[Path]:
        """Return the stored datasets, chunks and summaries that do not match their checksums."""
        summaries = [*self.summary_paths, *map(self.get_interim_verdicts_path, range(len(self.stages) - 1))]
        corrupt_files = [path for path in summaries if path.exists() and not has_valid_checksum(path)]
        return corrupt_files + [path for task in self.stages[0].values() for path in task.list_corrupt_files()]

    def get_job_arguments(self, stage_index: int) -> dict[str, Any]:
        """Return the arguments of the functions in `analysis_jobs` for the stage `stage_index`, as JSON values."""
        hooks_file = self.analysis.user_hooks
        return {
            "analysis": self.analysis.stages[stage_index].to_dict(),
            "cache_key": self.cache_key,
            "style": self.paths.settings.style.model_dump(),
            "plugins": [f"{hooks_file}:"] if hooks_file else [],
            "package_path": list(sys.path),
            "source_checksums": self._source_hash.checksums,
            "chunk_paths": {name: list(map(str, paths)) for name, paths in self.get_chunk_paths(stage_index).items()},
            "trial_counts": {str(task.directory): task.trial_count for task in self.stages[stage_index].values()},
            "summary_directory": str(self.summary_path.parent),
            "preview_path": str(self.preview_path),
            "working_directory": str(self.paths.working_directory),
            "results_directory": str(self.paths.results_directory),
            "figures_directory": str(self.paths.figures_directory),
            "backup_directory": str(self.paths.backup_directory),
        }
