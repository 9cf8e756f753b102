"""The jobs that turn trials into a summary, verdicts and figures.

`arguments` always comes from `AnalysisTask.get_job_arguments`.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from interpolab.analyses.analysis import Analysis
from interpolab.common.csv_io import read_result, write_table
from interpolab.common.files import write_bytes
from interpolab.pipeline.checksums import check_sources_unchanged, write_with_checksum
from interpolab.pipeline.dependencies import DependencyRecorder, record_dependencies
from interpolab.pipeline.latest import write_latest_run
from interpolab.pipeline.manifest import Manifest
from interpolab.plotting.style import Style

JobArguments = Mapping[str, Any]

_FLOAT_FORMATS = {"table.csv": "%.10g", "verdicts.csv": "%.4g", "probes.csv": "%.8g"}
_SUMMARY_FILE_PATTERN = r"(table|probes|verdicts(-\d+)?)\.csv(\.seal)?"


@contextmanager
def _record_hook_dependencies(arguments: JobArguments) -> Iterator[DependencyRecorder]:
    """Record the dependencies of the user's hooks in `arguments`, and add those of the trials."""
    directories = Path(arguments["working_directory"]), Path(arguments["results_directory"])
    with record_dependencies(*directories, arguments["plugins"], arguments["package_path"]) as dependencies:
        yield dependencies
    for trial_directory in arguments["trial_counts"]:
        dependencies.include(Path(trial_directory))


def _compute_summary(arguments: JobArguments) -> dict[str, pd.DataFrame]:
    """Return the summary table, the verdicts and the diagnostics of the analysis in `arguments`, by file name."""
    analysis = Analysis.from_dict(arguments["analysis"])
    with TemporaryDirectory() as temp_directory:
        tables = analysis.read_tables(arguments["chunk_paths"])
        summary = analysis.aggregate_trials(tables)
        # The claims are evaluated on the numbers as they are stored, after rounding.
        temp_path = Path(temp_directory, "table.csv")
        write_table(temp_path, summary, _FLOAT_FORMATS["table.csv"])
        tables = {**tables, "summary": read_result(temp_path)}
        return {
            "table.csv": summary,
            "verdicts.csv": analysis.evaluate_claims(tables),
            "probes.csv": analysis.compute_diagnostics(tables),
        }


def _delete_other_summaries(summary_directory: Path) -> None:
    """Delete the tables of every cache key but that of `summary_directory`.

    A return to earlier settings then finds no summary, so Snakemake rebuilds it and the figures. Dependency files
    stay, because the current cache key may be derived from them.
    """
    for directory in summary_directory.parent.glob("*/"):
        if directory != summary_directory:
            for path in directory.iterdir():
                if re.fullmatch(_SUMMARY_FILE_PATTERN, path.name):
                    path.unlink(missing_ok=True)
            with suppress(OSError):
                directory.rmdir()


def write_interim_verdicts(arguments: JobArguments, path: Path) -> None:
    """Write to `path` the verdicts on the trials so far, which decide whether `until_decided` needs more."""
    with _record_hook_dependencies(arguments) as dependencies:
        verdicts = _compute_summary(arguments)["verdicts.csv"]
    with write_with_checksum(path, arguments["source_checksums"], dependencies.save(path.parent)) as temp_path:
        write_table(temp_path, verdicts, _FLOAT_FORMATS["verdicts.csv"])


def write_summary(arguments: JobArguments) -> None:
    """Write the summary table, verdicts and diagnostics of the analysis in `arguments`, in place of earlier ones."""
    with _record_hook_dependencies(arguments) as dependencies:
        frames = _compute_summary(arguments)
    summary_directory = Path(arguments["summary_directory"])
    dependency_file = dependencies.save(summary_directory)
    Path(arguments["preview_path"]).unlink(missing_ok=True)  # It shows the previous summary.
    _delete_other_summaries(summary_directory)
    for file_name, frame in frames.items():
        with write_with_checksum(
            summary_directory / file_name, arguments["source_checksums"], dependency_file
        ) as temp_path:
            write_table(temp_path, frame, _FLOAT_FORMATS[file_name])


def render_figure(analysis: Analysis, style: Style, tables: Mapping[str, pd.DataFrame]) -> dict[str, bytes]:
    """Return the figure of `analysis`, drawn from `tables`, as PNG and in each format of `style`."""
    layout = analysis.draw_plot(style, tables)
    images = {}
    with TemporaryDirectory() as temp_directory:
        for file_format in style.drawn_formats:
            temp_path = Path(temp_directory, f"figure.{file_format}")
            layout.save_figure(temp_path, file_format)
            images[file_format] = temp_path.read_bytes()
    return images


def write_figures(arguments: JobArguments) -> list[Path]:
    """Write the figures and tables of the analysis in `arguments` for users, and return the backups made."""
    style = Style.model_validate(arguments["style"])
    summary_path = Path(arguments["summary_directory"], "table.csv")
    with _record_hook_dependencies(arguments) as dependencies:
        analysis = Analysis.from_dict(arguments["analysis"])
        tables = analysis.read_tables(arguments["chunk_paths"] | {"summary": [summary_path]})
        images = render_figure(analysis, style, tables)
    dependencies.save(summary_path.parent)
    check_sources_unchanged(arguments["source_checksums"])
    contents: dict[str, bytes] = {file_format: images[file_format] for file_format in style.formats}
    contents |= {"csv": summary_path.read_bytes(), "verdicts.csv": summary_path.with_name("verdicts.csv").read_bytes()}
    manifest = Manifest(Path(arguments["figures_directory"]), Path(arguments["backup_directory"]))
    backups = manifest.write_files(
        analysis.name,
        arguments["cache_key"],
        {f"{analysis.name}.{suffix}": content for suffix, content in contents.items()},
    )
    for trial_directory, trial_count in arguments["trial_counts"].items():
        write_latest_run(Path(trial_directory), trial_count)
    write_bytes(arguments["preview_path"], images["png"])  # Last, so that it exists only after a complete job.
    return backups
