"""The plan of a run: its analyses, their experiments and their datasets, each built when it is first requested.

Planning reads files and never writes one.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path

from interpolab.analyses.catalog import AnalysisCatalog
from interpolab.analyses.inputs import ExperimentInput
from interpolab.common.errors import InputError, UnavailableError
from interpolab.common.file_names import to_file_name
from interpolab.common.files import compute_hash
from interpolab.common.schema import suggest_close_match
from interpolab.pipeline.analysis_tasks import AnalysisTask
from interpolab.pipeline.config import load_settings
from interpolab.pipeline.dataset_sources import DatasetSource, DatasetSources
from interpolab.pipeline.experiment_tasks import ExperimentTask
from interpolab.pipeline.manifest import VERDICT_TABLES, Manifest
from interpolab.pipeline.run_paths import RunPaths

RULES = (
    *("all", "figures", "extensions", "check", "accept", "write_report_pages"),
    *("retrieve_table", "retrieve_mnist", "prepare_table", "prepare_mnist", "generate_data", "compute_kernel"),
    *("fit_interpolators", "fit_cntk", "sample_interpolators", "measure_tails", "solve_theory"),
    *("summarise", "judge", "plot", "gather_verdicts"),
)


class Plan:
    """The plan for the default settings with `overrides` applied.

    `downloads_finished` says that a public dataset which is not on disk by now is unavailable.
    """

    def __init__(
        self,
        overrides: Mapping[str, object],
        working_directory: Path,
        output_directory: Path = Path(),
        downloads_finished: bool = False,
    ) -> None:
        self.overrides = overrides
        self.settings = load_settings(overrides)
        self.paths = RunPaths(self.settings, working_directory, output_directory)
        self.dataset_sources = DatasetSources(self.paths)
        self.catalog = AnalysisCatalog(
            self.settings, working_directory, lambda file: self.dataset_sources.get_source(file).checksum
        )
        self.analysis_names = self.catalog.names
        self.get_task = cache(self._build_analysis_task)
        self._may_download = not (self.settings.offline or downloads_finished)
        self._experiment_tasks: dict[tuple[str, int], ExperimentTask] = {}
        self._check_unique_names()
        figures = self.settings.figures
        self._selected_names = None if figures is None else list(map(self._resolve_name, figures))

    # Names

    def _check_unique_names(self) -> None:
        input_names = self.catalog.further_input_names
        # Some file systems ignore case.
        counts = Counter(name.lower() for name in (*RULES, *VERDICT_TABLES, *self.analysis_names, *input_names))
        name, count = counts.most_common(1)[0]
        if count > 1:
            raise InputError(f"config: the name {name!r} is taken; give the dataset or experiment another `name`")

    def _resolve_name(self, requested_name: str) -> str:
        name = requested_name if requested_name in self.analysis_names else to_file_name(requested_name)
        if name not in self.analysis_names:
            suggestion = suggest_close_match(requested_name, self.analysis_names)
            raise InputError(f"config: figures: there is no figure {requested_name!r}{suggestion}")
        return name

    def list_group(self, verdict_table: str) -> list[str]:
        """Return the analyses in `verdict_table`. The setting `figures` limits them if it names any of them."""
        names = [
            name for name in self.analysis_names if self.catalog.is_extension(name) == VERDICT_TABLES[verdict_table]
        ]
        return [name for name in names if name in (self._selected_names or ())] or names

    @property
    def default_names(self) -> list[str]:
        """The analyses of the default target."""
        if self._selected_names is not None:
            return [name for name in self.analysis_names if name in self._selected_names]
        return [name for name in self.analysis_names if self.settings.extensions or not self.catalog.is_extension(name)]

    @property
    def default_verdict_tables(self) -> list[str]:
        extension_flags = set(map(self.catalog.is_extension, self.default_names))
        return [table for table, is_extension in VERDICT_TABLES.items() if is_extension in extension_flags]

    @property
    def targets(self) -> dict[str, str]:
        """The analysis of each target. A hyphenated name such as double-descent is a target as well."""
        display_names = self.catalog.display_names.items()
        hyphenated = {target: name for name, target in display_names if re.fullmatch(r"\w+(-\w+)+", target)}
        return {name: name for name in self.analysis_names} | hyphenated

    def list_experiment_names(self, rule: str) -> list[str]:
        return [name for name, input_rule in self.catalog.input_rules.items() if input_rule == rule]

    # Tasks

    def _get_input_task(self, table_input: ExperimentInput) -> ExperimentTask:
        """Return the task of `table_input`, which analyses with the same trials share."""
        identifier = (table_input.name, table_input.trials)
        if identifier not in self._experiment_tasks:
            self._experiment_tasks[identifier] = ExperimentTask(table_input, self.dataset_sources)
        return self._experiment_tasks[identifier]

    def _build_analysis_task(self, name: str) -> AnalysisTask:
        return AnalysisTask(self.catalog.build(name), self.paths, self._get_input_task, self.get_unavailable_reason)

    def get_experiment_task(self, name: str) -> ExperimentTask:
        """Return the task of the experiment `name`, at the first stage of its analysis."""
        owner = self.get_task(self.catalog.get_input_owner(name))
        tasks = {task.name: task for task in owner.declared_stages[0].values()}
        if name not in tasks:
            raise InputError(f"{owner.name} has no experiment {name!r}; its experiments: {', '.join(tasks)}")
        return tasks[name]

    @cached_property
    def experiment_tasks(self) -> dict[str, ExperimentTask]:
        """The tasks of all analyses at their last stages, by experiment name. This builds every analysis."""
        return {task.name: task for task in sorted(self.iterate_experiment_tasks(), key=lambda task: task.trial_count)}

    def iterate_experiment_tasks(self) -> Iterator[ExperimentTask]:
        """Yield the tasks that are already built, and then those of all analyses and stages, building them lazily."""
        yield from list(self._experiment_tasks.values())
        for name in self.analysis_names:
            for stage in self.get_task(name).declared_stages:
                yield from stage.values()

    # Datasets

    def find_dataset(self, cache_key: str) -> DatasetSource:
        """Return the dataset that has `cache_key`."""
        datasets = (dataset for task in self.iterate_experiment_tasks() for dataset in task.datasets)
        found = next((dataset for dataset in datasets if dataset.cache_key == cache_key), None)
        if found is None:
            raise InputError(f"no dataset of the current settings has the cache key {cache_key}")
        return found

    def get_unavailable_reason(self, task: ExperimentTask) -> str:
        """Return why a public dataset of `task` cannot be obtained, or "" if all are on disk or may be downloaded."""
        for dataset in task.datasets:
            if dataset.missing_files and (dataset.download_error or not self._may_download):
                return dataset.download_error or dataset.missing_files[0].offline_message
        return ""

    def is_available(self, name: str, is_required: bool = False) -> bool:
        """Return whether the analysis `name` has its datasets. If not, `is_required` makes that an error."""
        for task in self.get_task(name).declared_stages[0].values():
            reason = self.get_unavailable_reason(task)
            if reason and (self.settings.require_data or (is_required and not task.input.optional)):
                raise UnavailableError(f"{name} cannot be run: {reason}")
            if reason and not task.input.optional:
                return False
        return True

    def list_available_tasks(self, names: list[str], is_required: bool = False) -> list[AnalysisTask]:
        return [self.get_task(name) for name in names if self.is_available(name, is_required)]

    @cached_property
    def input_files(self) -> list[Path]:
        """Every data file that the settings name, whether or not this run's targets use it."""
        candidates = {path for name in self.catalog.list_data_paths() for path in self.paths.list_search_paths(name)}
        return [path for path in candidates if path.is_file()]

    # Outputs

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest(self.paths.figures_directory, self.paths.backup_directory)

    def get_verdict_table_path(self, verdict_table: str) -> Path:
        return self.paths.figures_directory / f"{verdict_table}.csv"

    def get_verdict_files(self, verdict_table: str) -> dict[str, Path | None]:
        """Return the verdict file of each analysis in `verdict_table`, or None where its dataset is unavailable."""
        names = self.list_group(verdict_table)
        return dict.fromkeys(names) | {task.name: task.verdicts_path for task in self.list_available_tasks(names)}

    def get_verdict_table_key(self, verdict_table: str) -> str:
        """Return a hash of the names and cache keys of the analyses in `verdict_table`."""
        files = self.get_verdict_files(verdict_table)
        return compute_hash({name: path and path.parent.name for name, path in files.items()})

    # Validation

    def validate_settings(self, name: str) -> None:
        """Raise InputError for any problem of the analysis `name` that can be found without its data."""
        task = self.get_task(name)
        task.analysis.validate()
        if self.settings.style.font:
            from interpolab.plotting.figure_layout import check_font

            check_font(self.settings.style.font)
        self.manifest.check_can_overwrite(name, task.output_paths, self.input_files)

    def validate_verdict_table(self, verdict_table: str) -> None:
        """Raise InputError if writing `verdict_table` would replace a user's file."""
        self.manifest.check_can_overwrite(verdict_table, [self.get_verdict_table_path(verdict_table)], self.input_files)

    def check_verdict_table_unchanged(self, verdict_table: str) -> None:
        """Raise InputError if `verdict_table` has the current cache key and was edited, which Snakemake would miss."""
        path, cache_key = self.get_verdict_table_path(verdict_table), self.get_verdict_table_key(verdict_table)
        has_current_key = path.exists() and self.manifest.read_entry(verdict_table).cache_key == cache_key
        if has_current_key and not self.manifest.is_current(verdict_table, cache_key, [path]):
            raise InputError(f"{path} was changed after it was written; move it, or use `interpolab run`")

    def validate_without_repair(self, name: str) -> None:
        """Validate the analysis `name` for plain Snakemake, and raise InputError for what the command would repair."""
        self.validate_settings(name)
        task = self.get_task(name)
        for experiment_task in task.get_current_stage().values():
            experiment_task.check_resources()
        if corrupt_files := task.list_corrupt_files():
            raise InputError(f"{corrupt_files[0]} does not match its checksum; delete it, or use `interpolab run`")
        is_built = all(path.exists() for path in (*task.summary_paths, task.preview_path, *task.output_paths))
        if is_built and not self.manifest.is_current(name, task.cache_key, task.output_paths):
            raise InputError(
                f"the files of {name} in {self.paths.figures_directory} were changed after they were written; "
                f"to back them up and rebuild them, delete {task.preview_path}, or use `interpolab run`"
            )
