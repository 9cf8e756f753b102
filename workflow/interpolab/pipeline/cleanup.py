"""`interpolab stored`: listing the stored results of a preset, and deleting those that the settings do not use."""

import re
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import pandas as pd

from interpolab.analyses.inputs import TheoryInput
from interpolab.common.csv_io import read_result
from interpolab.common.errors import InputError
from interpolab.common.files import KEY_LENGTH, TEMP_FILE_PATTERN
from interpolab.common.schema import suggest_close_match
from interpolab.experiments.engine import tabulate_grid_points
from interpolab.pipeline.checksums import CHECKSUM_SUFFIX, get_checksum_path, has_valid_checksum
from interpolab.pipeline.chunks import get_chunk_path, list_chunks
from interpolab.pipeline.dependency_files import DEPENDENCY_FILE_PATTERN
from interpolab.pipeline.experiment_tasks import ExperimentTask
from interpolab.pipeline.kernel_plan import get_kernels_directory
from interpolab.pipeline.plan import Plan
from interpolab.pipeline.trial_keys import GRID_POINT_KEY_COLUMN

_OBSOLETE_STORES = ("plots", "verdicts")  # Only formats 2 and 3 have them.
_CHUNK_PATTERN = r"\d+-\d+\.(csv|json|npy)"  # A chunk, its log in format 1, or a kernel block.
_DERIVED_FILE_PATTERN = r"verdicts\.csv|picture\.(pdf|png|svg)|(table|images)\.npz|cells\.txt|retrieved"
_RESULT_FILE_PATTERN = rf"({_CHUNK_PATTERN}|{_DERIVED_FILE_PATTERN})({re.escape(CHECKSUM_SUFFIX)})?|{TEMP_FILE_PATTERN}"


class Status(StrEnum):
    """The relation of a directory of results to the current settings."""

    CURRENT = "current"  # A run would use it.
    OUTDATED = "outdated"  # It has the current settings, but other code, library versions or data.
    UNUSED = "unused"  # It has other settings.
    UNDEFINED = "undefined"  # The settings define no experiment of its name.


@dataclass(frozen=True)
class StoredDirectory:
    """The directory of one cache key, and the files in it that interpolab wrote and may delete."""

    path: Path
    status: Status
    files: list[Path]


def _list_key_directories(store_directory: Path, pattern: str = "*/*/") -> list[Path]:
    paths = sorted(store_directory.glob(pattern))
    return [path for path in paths if re.fullmatch(f"[0-9a-f]{{{KEY_LENGTH}}}", path.name) and not path.is_symlink()]


def _inspect_directory(plan: Plan, path: Path, status: Status, keep_dependency_files: bool) -> StoredDirectory:
    pattern = _RESULT_FILE_PATTERN if keep_dependency_files else f"{_RESULT_FILE_PATTERN}|{DEPENDENCY_FILE_PATTERN}"
    files = [file for file in path.iterdir() if re.fullmatch(pattern, file.name) and file.is_file()]
    return StoredDirectory(path, status, [file for file in files if not any(map(file.samefile, plan.input_files))])


def _normalize_setting(value: object) -> str:
    """Return text that is equal for a setting and for its value after a round trip through a CSV file."""
    text = str(value)
    if pd.isna(value) or text.startswith("interpolab."):  # The import paths of built-in classes differ by release.
        return ""
    try:
        return f"{float(text):.10g}"
    except ValueError:
        return text.lower() if text in ("True", "False") else text


def _tabulate_settings(task: ExperimentTask, stored_rows: pd.DataFrame) -> pd.DataFrame:
    """Return the settings of each grid point of `task`, under the column names that they have in `stored_rows`."""
    if isinstance(task.input, TheoryInput):
        return pd.DataFrame(task.input.points)
    point_columns = tabulate_grid_points(task.grid_points)
    if GRID_POINT_KEY_COLUMN not in stored_rows:  # Format 1 has no setting columns.
        return point_columns
    used_names = {*point_columns, *stored_rows.loc[:, :GRID_POINT_KEY_COLUMN], "key"}
    settings = [task.run_settings.build_setting_columns(point, used_names) for point in task.grid_points]
    return pd.concat([point_columns, pd.DataFrame(settings)], axis=1)


def _has_current_settings(directory: Path, task: ExperimentTask) -> bool:
    """Return True if the trials in `directory` have the grid points of `task`.

    The comparison uses the setting columns, not a hash, so that it holds across releases: a setting that only one
    side has is ignored.
    """
    paths = (get_chunk_path(directory, chunk) for chunk in list_chunks(directory))
    path = next((path for path in paths if has_valid_checksum(path) or not get_checksum_path(path).exists()), None)
    if path is None:
        return False
    stored_rows = read_result(path)
    stored_rows = stored_rows[stored_rows["trial"] == stored_rows["trial"].min()]
    current_rows = _tabulate_settings(task, stored_rows)
    shared_columns = current_rows.columns.intersection(stored_rows.columns)
    stored, current = (
        {tuple(map(_normalize_setting, row)) for row in rows[shared_columns].to_numpy(object)}
        for rows in (stored_rows, current_rows)
    )
    return stored == current


def _classify_trials(directory: Path, task: ExperimentTask) -> Status:
    if directory == task.directory:
        return Status.CURRENT
    is_reusable = any(
        path.parent == directory for chunk in task.missing_chunks for path in task.find_reusable_chunks(chunk)
    )
    if is_reusable:
        return Status.CURRENT
    return Status.OUTDATED if _has_current_settings(directory, task) else Status.UNUSED


def _inspect_trials(plan: Plan) -> list[StoredDirectory]:
    directories = []
    for path in _list_key_directories(plan.paths.results_directory / "trials"):
        task = plan.experiment_tasks.get(path.parent.name)
        status = _classify_trials(path, task) if task else Status.UNDEFINED
        leads_to_current_key = task is not None and path.name in task.key_chain
        directories.append(_inspect_directory(plan, path, status, keep_dependency_files=leads_to_current_key))
    return directories


def _inspect_kernels(plan: Plan, has_undefined_trials: bool) -> list[StoredDirectory]:
    """Return the directories of kernel blocks.

    Blocks do not record which experiments need them and may have taken days, so none has the status UNUSED.
    """
    paths = _list_key_directories(plan.paths.results_directory / "data", "*/*/kernels/*/")
    tasks = list(plan.iterate_experiment_tasks()) if paths else []
    parent_paths = {path.parent for path in paths}
    tasks = [task for task in tasks if not parent_paths.isdisjoint(map(get_kernels_directory, task.datasets))]
    current_keys = {key for task in tasks for key in task.kernel_plan.store_tasks}
    # A current store's key may be derived from the dependency files of the others in its dataset.
    used_parent_paths = {path.parent for path in paths if path.name in current_keys}
    other_status = Status.UNDEFINED if has_undefined_trials else Status.OUTDATED
    return [
        _inspect_directory(
            plan, path, Status.CURRENT if path.name in current_keys else other_status, path.parent in used_parent_paths
        )
        for path in paths
    ]


def _inspect_derived_files(plan: Plan, results: list[StoredDirectory]) -> list[StoredDirectory]:
    """Return the directories of prepared datasets and of obsolete plots and verdicts, which are cheap to rebuild.

    A dataset is current if one of the current trials or kernels in `results` uses it.
    """
    current_paths = [directory.path for directory in results if directory.status == Status.CURRENT]
    tasks = [plan.experiment_tasks[path.parent.name] for path in current_paths if path.parent.parent.name == "trials"]
    used_paths = {dataset.prepared_path.parent for task in tasks for dataset in task.datasets}
    used_paths |= {path.parent.parent for path in current_paths}
    stores = [plan.paths.results_directory / name for name in ("data", *_OBSOLETE_STORES)]
    # A dataset's dependency files are kept, because they determine its cache key and so those of its trials.
    return [
        _inspect_directory(plan, path, Status.CURRENT if path in used_paths else Status.UNUSED, True)
        for store in stores
        for path in _list_key_directories(store)
    ]


def _sum_megabytes(files: list[Path]) -> float:
    return sum(path.stat().st_size for path in files) / 1e6


def _format_size(directories: list[StoredDirectory]) -> str:
    files = [file for directory in directories for file in directory.files]
    return f"{len(files):,} files, {_sum_megabytes(files):.1f} MB"


def _format_row(name: str, directory: StoredDirectory, count: int) -> str:
    return f"{name:<28} {directory.path.name} {count:>13,} {_sum_megabytes(directory.files):>9.1f}  {directory.status}"


def list_stored(plan: Plan) -> str:
    """Return a table of the trials and kernels that are stored for the preset of `plan`, with the `Status` of each."""
    trials = [directory for directory in _inspect_trials(plan) if directory.files]
    has_undefined_trials = any(directory.status == Status.UNDEFINED for directory in trials)
    kernels = [directory for directory in _inspect_kernels(plan, has_undefined_trials) if directory.files]
    directories = trials + kernels + _inspect_derived_files(plan, trials + kernels)
    if not any(directory.files for directory in directories):
        return f"Nothing is stored in {plan.paths.results_directory.absolute()}"
    lines = [f"{'experiment':<28} {'key':<{KEY_LENGTH}} {'trials/blocks':>13} {'MB':>9}  status"]
    for directory in trials:
        trial_count = len({trial for chunk in list_chunks(directory.path) for trial in chunk})
        lines.append(_format_row(directory.path.parent.name, directory, trial_count))
    for directory in kernels:
        lines.append(_format_row("(kernel)", directory, sum(file.suffix == ".npy" for file in directory.files)))
    unused = [directory for directory in directories if directory.status == Status.UNUSED]
    lines.append(f"\nUnused, including prepared datasets: {_format_size(unused)}.")
    return "\n".join(lines)


def delete_unused(plan: Plan, dropped_names: list[str], include_outdated: bool = False) -> str:
    """Delete the stored results that the settings of `plan` do not use, and return a summary.

    Outdated results are deleted only if `include_outdated` is set, and those of an undefined experiment only if it is
    in `dropped_names`. Files that interpolab did not write are kept, and so are their directories.
    """
    trials = _inspect_trials(plan)
    undefined_names = {directory.path.parent.name for directory in trials if directory.status == Status.UNDEFINED}
    if unknown_names := sorted(set(dropped_names) - undefined_names - set(plan.experiment_tasks)):
        suggestion = suggest_close_match(unknown_names[0], undefined_names)
        raise InputError(f"--delete-unused: no trials of {unknown_names[0]!r} are stored{suggestion}")
    deleted_statuses = {Status.UNUSED, Status.OUTDATED} if include_outdated else {Status.UNUSED}
    kept_names = sorted(undefined_names - set(dropped_names))
    results = trials + _inspect_kernels(plan, has_undefined_trials=bool(kept_names))
    directories = results + _inspect_derived_files(plan, results)
    deleted = [each for each in trials if each.status == Status.UNDEFINED and each.path.parent.name in dropped_names]
    deleted += [directory for directory in directories if directory.status in deleted_statuses]
    lines = [f"Deleted {_format_size(deleted)}."]
    outdated = [directory for directory in directories if directory.status == Status.OUTDATED and directory.files]
    if outdated and not include_outdated:
        lines.append(f"Kept the outdated results ({_format_size(outdated)}); to delete them too: --include-outdated")
    if kept_names:
        option = " ".join(["--delete-unused", *kept_names])
        lines.append(f"Kept what these settings do not define; to delete it too: {option}")
    for directory in deleted:
        for file in directory.files:
            file.unlink()
        with suppress(OSError):  # The directories are not empty.
            directory.path.rmdir()
            directory.path.parent.rmdir()
    return "\n".join(lines)
