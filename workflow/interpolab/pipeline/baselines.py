"""The targets `check` and `accept`: comparing an analysis's numbers, verdicts and figure with accepted baselines."""

import io
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from interpolab.analyses.analysis import Analysis
from interpolab.analyses.tolerance import Tolerance
from interpolab.common.arrays import Array
from interpolab.common.csv_io import read_result
from interpolab.common.errors import InputError, InterpolabError
from interpolab.pipeline.analysis_jobs import JobArguments, render_figure
from interpolab.pipeline.manifest import Manifest
from interpolab.plotting.style import Style

_RELATIVE_TOLERANCE = 1e-5
_ABSOLUTE_TOLERANCE = 1e-6
_PIXEL_BLOCK_SIZE = 4  # Images are averaged over blocks of this side, so that anti-aliasing makes no difference.
_COLOR_TOLERANCE = 24  # Out of 255.
_RESULT_COLUMN_PATTERN = r"mean|se|trials|error|band|run_std|rate|exponent|value|tolerance|not_interpolated"
_MAX_LABEL_COLUMNS = 5


def _find_differences(actual: pd.Series, expected: pd.Series, absolute_tolerance: Array | float) -> Array:
    """Return a mask of the entries of `actual` that differ from `expected`."""
    if actual.dtype.kind in "if" and expected.dtype.kind in "if":
        return ~np.isclose(actual, expected, _RELATIVE_TOLERANCE, absolute_tolerance, equal_nan=True)
    return actual.fillna("").astype(str).to_numpy() != expected.fillna("").astype(str).to_numpy()


def _describe_row(frame: pd.DataFrame, row_index: int) -> str:
    """Return the number of the row `row_index` of `frame`, with its values in the columns before the results."""
    is_result = frame.columns.str.fullmatch(_RESULT_COLUMN_PATTERN)
    column_count = max(int(is_result.argmax()), 1) if is_result.any() else min(len(is_result) // 3, _MAX_LABEL_COLUMNS)
    labels = ", ".join(f"{name}={frame[name].iloc[row_index]}" for name in frame.columns[:column_count])
    return f"row {row_index + 1} ({labels})"


def compare_tables(actual: pd.DataFrame, expected: pd.DataFrame, tolerance: Tolerance | None = None) -> str | None:
    """Describe how the table `actual` differs from the baseline `expected` beyond `tolerance`, or return None."""
    columns = actual.columns
    if list(columns) != list(expected.columns):
        return f"its columns are {list(columns)}, where the baseline has {list(expected.columns)}"
    row_count = min(len(actual), len(expected))
    actual_rows, expected_rows = actual.iloc[:row_count], expected.iloc[:row_count]
    tolerances: dict[str, Array | float] = dict.fromkeys(columns, _ABSOLUTE_TOLERANCE)
    if tolerance is not None:
        is_selected = expected_rows.eval(tolerance.rows) if tolerance.rows else True
        amounts = np.where(is_selected, tolerance.amount, _ABSOLUTE_TOLERANCE)
        tolerances |= dict.fromkeys(columns[columns.str.fullmatch(tolerance.columns)], amounts)
        tolerances[tolerance.ignored] = np.inf
    differs = np.column_stack(
        [_find_differences(actual_rows[name], expected_rows[name], tolerances[name]) for name in columns]
    )
    problems = []
    if len(actual) != len(expected):
        problems.append(f"it has {len(actual)} rows, where the baseline has {len(expected)}")
    if differs.any():
        row, column = np.argwhere(differs)[0]
        change = f"from {expected.iat[row, column]} to {actual.iat[row, column]}"
        problems.append(
            f"{columns[column]} moved {change} at {_describe_row(expected, row)}; {differs.sum()} values moved"
        )
    elif problems:
        problems.append(f"the first unmatched one is {_describe_row(max(actual, expected, key=len), row_count)}")
    return "; ".join(problems) or None


def compare_verdicts(actual: pd.DataFrame, expected: pd.DataFrame) -> str | None:
    """Describe the first claim whose verdict in `actual` differs from that in `expected`, or return None."""
    new = dict(zip(actual["check"], actual["verdict"], strict=True))
    old = dict(zip(expected["check"], expected["verdict"], strict=True))
    changed = [claim_name for claim_name in old | new if new.get(claim_name) != old.get(claim_name)]
    if not changed:
        return None
    change = f"from {old.get(changed[0], 'absent')} to {new.get(changed[0], 'absent')}"
    return f"the verdict on {changed[0]!r} changed {change}; {len(changed)} changed"


def compare_diagnostics(actual: pd.DataFrame, expected: pd.DataFrame) -> str | None:
    """Describe the first diagnostic of `actual` that is outside its tolerance around `expected`, or return None.

    Diagnostics are numerically stable quantities from methods whose plotted numbers are not.
    """
    joined = expected.merge(actual, on="probe", how="outer", suffixes=("_before", ""))
    moved = joined[~((joined["value"] - joined["value_before"]).abs() <= joined["tolerance"])]
    if moved.empty:
        return None
    first = moved.iloc[0]
    return f"{first['probe']} moved from {first['value_before']:.6g} to {first['value']:.6g}; {len(moved)} probes moved"


def compare_images(actual: Path | IO[bytes], expected: Path) -> str | None:
    """Describe where the image `actual` visibly differs from `expected`, or return None."""
    from PIL import Image

    with Image.open(actual) as new, Image.open(expected) as old:
        if new.size != old.size:
            return f"its figure is {new.size} pixels, where the baseline is {old.size}"
        first, second = (np.asarray(image.convert("RGB").reduce(_PIXEL_BLOCK_SIZE), int) for image in (new, old))
    difference = np.abs(first - second).max(axis=2)
    if difference.max() <= _COLOR_TOLERANCE:
        return None
    y, x = _PIXEL_BLOCK_SIZE * np.array(np.unravel_index(difference.argmax(), difference.shape))
    return f"its figure changed in {np.sum(difference > _COLOR_TOLERANCE)} blocks, most at pixel x={x}, y={y}"


def _list_current_files(analysis: Analysis, arguments: JobArguments) -> dict[str, Path]:
    """Return the stored file of `analysis` that corresponds to each baseline file, by the baseline's suffix."""
    directory = Path(arguments["summary_directory"])
    files = {
        "csv": directory / "table.csv",
        "png": Path(arguments["preview_path"]),
        "verdicts.csv": directory / "verdicts.csv",
    }
    return files | {"probes.csv": directory / "probes.csv"} if analysis.has_diagnostics else files


def _explain_image_difference(baseline_version: str) -> str:
    """Return a remark if the matplotlib version of a baseline, `baseline_version`, may explain a changed figure."""
    current_version = version("matplotlib")
    if baseline_version == current_version:
        return ""
    if not baseline_version:
        return f" (this run has matplotlib {current_version}; if the baseline was drawn by another, run `accept`)"
    return (
        f" (the baseline was drawn by matplotlib {baseline_version}, and this run has {current_version}; "
        f"install matplotlib=={baseline_version}, or run `accept`)"
    )


def _compare_analysis(analysis: Analysis, arguments: JobArguments, manifest: Manifest) -> Iterator[str | None]:
    """Yield the result of each comparison of `analysis` with its baseline in the directory of `manifest`."""
    current = _list_current_files(analysis, arguments)
    baseline = {suffix: manifest.directory / f"{analysis.name}.{suffix}" for suffix in current}
    if not (baseline["csv"].exists() and baseline["png"].exists()):
        yield f"it has no baseline in {manifest.directory}"
        return
    summary, accepted_summary = read_result(current["csv"]), read_result(baseline["csv"])
    table_problem = compare_tables(summary, accepted_summary, analysis.tolerance)
    yield table_problem
    for suffix, compare in (("verdicts.csv", compare_verdicts), ("probes.csv", compare_diagnostics)):
        if suffix in current and baseline[suffix].exists():
            yield compare(read_result(current[suffix]), read_result(baseline[suffix]))
        elif suffix in current:
            yield f"its baseline has no {baseline[suffix].name}; `accept` adds it"
    image: Path | IO[bytes] = current["png"]
    if analysis.tolerance is not None and table_problem is None and not summary.equals(accepted_summary):
        # The numbers may differ visibly between CPUs, so the drawing code is checked on the baseline's numbers.
        tables = analysis.read_tables(arguments["chunk_paths"] | {"summary": [baseline["csv"]]})
        image = io.BytesIO(render_figure(analysis, Style.model_validate(arguments["style"]), tables)["png"])
    if image_problem := compare_images(image, baseline["png"]):
        yield image_problem + _explain_image_difference(manifest.read_entry(analysis.name).matplotlib_version)


def _open_manifest(analyses: list[JobArguments], directory: Path) -> Manifest:
    if not analyses:
        raise InputError("there is no figure to compare or accept: none is selected, or their datasets are unavailable")
    return Manifest(directory, Path(analyses[0]["backup_directory"]))


def check_baselines(analyses: list[JobArguments], directory: Path) -> str:
    """Compare `analyses` with the baselines in `directory`. Return a message if all match, and raise otherwise."""
    manifest = _open_manifest(analyses, directory)
    problems = []
    for arguments in analyses:
        analysis = Analysis.from_dict(arguments["analysis"])
        problems += [f"{analysis.name}: {text}" for text in _compare_analysis(analysis, arguments, manifest) if text]
    if problems:
        raise InterpolabError("\n  ".join(["figures moved from their baselines", *problems]))
    return f"{len(analyses)} figures match their baselines"


def accept_baselines(analyses: list[JobArguments], directory: Path) -> str:
    """Copy the current files of `analyses` to `directory` as their baselines, and return a message."""
    manifest = _open_manifest(analyses, directory)
    for arguments in analyses:
        analysis = Analysis.from_dict(arguments["analysis"])
        files = _list_current_files(analysis, arguments)
        contents = {f"{analysis.name}.{suffix}": path.read_bytes() for suffix, path in files.items()}
        manifest.write_files(analysis.name, "", contents)
    return f"Accepted the baselines in {directory}"
