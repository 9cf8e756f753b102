"""`load_trials`, which opens the stored trials of every format from Python."""

import re
from math import inf
from pathlib import Path

import pandas as pd

from interpolab.common.csv_io import read_result
from interpolab.common.errors import InputError
from interpolab.common.file_names import to_file_name
from interpolab.common.schema import suggest_close_match
from interpolab.pipeline.checksums import get_checksum_path, has_valid_checksum
from interpolab.pipeline.chunks import get_chunk_path, list_chunks
from interpolab.pipeline.latest import list_key_directories, read_latest_run
from interpolab.pipeline.trial_keys import GRID_POINT_KEY_COLUMN

_FORMAT_2_METRICS = "risk error train_error estimation_error overlap signal off_signal norm support margin"


def _clear_metrics_of_failed_fits(rows: pd.DataFrame) -> pd.DataFrame:
    """Set the metrics of fits that missed their margin to NaN. Format 2 stored them, although no mean used them."""
    if GRID_POINT_KEY_COLUMN in rows:
        metrics = rows.loc[:, :"outcome"].columns.intersection(_FORMAT_2_METRICS.split())
        rows.loc[rows["outcome"] == "missed margin", metrics] = float("nan")
    return rows


def _read_chunks(directory: Path) -> list[pd.DataFrame]:
    """Return the rows of each chunk in `directory`, with each trial only once and with the column `key`."""
    frames = []
    seen_trials: set[int] = set()  # Chunks overlap if the jobs of a killed run went on to finish.
    for chunk in list_chunks(directory):
        path = get_chunk_path(directory, chunk)
        # Format 1 has no checksum files.
        if get_checksum_path(path).exists() and not has_valid_checksum(path):
            raise InputError(f"{path} does not match its checksum; run its analysis again, or delete the file")
        rows = _clear_metrics_of_failed_fits(read_result(path))
        frames.append(rows[~rows["trial"].isin(seen_trials)].assign(key=directory.name))
        seen_trials.update(chunk)
    return frames


def _concatenate_without_copies(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `frames`, newest first, and keep a row that was reused under several cache keys only in the newest.

    After a plug-in's dependency has changed, a grid point has the same key and other results. Both rows are kept.
    """
    trials = pd.concat(frames, ignore_index=True)
    keyed_frames = [frame for frame in frames if GRID_POINT_KEY_COLUMN in frame]
    if not keyed_frames or trials["key"].nunique() == 1:
        return trials
    shared_columns = set.intersection(*(set(frame.select_dtypes("number")) for frame in keyed_frames))
    # Values are compared in single precision, because format 3 changed the last digit of some reused values.
    identity = trials[list(shared_columns)].astype("float32").join(trials[[GRID_POINT_KEY_COLUMN, "estimator"]])
    newest_key = trials["key"].groupby([identity[name] for name in identity], dropna=False).transform("first")
    return trials[trials[GRID_POINT_KEY_COLUMN].isna() | (trials["key"] == newest_key)].reset_index(drop=True)


def load_trials(name: str, outdir: str | Path = ".", preset: str = "default", key: str | None = None) -> pd.DataFrame:
    """Return the stored trials of an experiment's latest run.

    Parameters
    ----------
    name : str
        The name of an analysis, or of any other experiment that `interpolab stored` lists.
    outdir : str or Path
        The output directory of the run, which holds `results/`.
    preset : str
        The preset of the run.
    key : str, optional
        A cache key that `interpolab stored` lists, or "all" for the trials of every run. The default is the key of
        the latest run, or "all" in directories of formats 1 and 2, which have no record of it.

    Returns
    -------
    pandas.DataFrame
        One row per trial and grid point, with its settings as columns. The column `key` is the row's cache key,
        which changes with the settings, the data and the code. Trials of format 1 have no setting columns.

    Examples
    --------
    After `interpolab run regression --preset quick`:

    >>> from interpolab import load_trials
    >>> trials = load_trials("regression", preset="quick")
    >>> sorted(trials["sigma"].unique().tolist())
    [0.0, 1.0]
    """
    trials_directory = Path(outdir, "results", preset, "trials")
    is_directory_name = re.fullmatch(r"\w+", name) and (trials_directory / name).is_dir()
    experiment_directory = trials_directory / (name if is_directory_name else to_file_name(name))
    key, trial_count = (key, inf) if key else read_latest_run(experiment_directory) or ("all", inf)
    directories = [path for path in list_key_directories(experiment_directory) if key in ("all", path.name)]
    frames = [rows[rows["trial"] < trial_count] for directory in directories for rows in _read_chunks(directory)]
    if frames:
        return _concatenate_without_copies(frames)
    stored_names = [path.name for path in trials_directory.glob("*/")]
    if experiment_directory.name in stored_names and key != "all":
        raise InputError(f"{experiment_directory} has no trials under key={key!r}; key='all' returns those that it has")
    suggestion = suggest_close_match(name, stored_names)
    raise InputError(f"no trials of name={name!r} are stored in {trials_directory}{suggestion}")
