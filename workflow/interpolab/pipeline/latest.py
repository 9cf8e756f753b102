"""The index files of an experiment's stored trials: its latest run, and the grid points under each cache key."""

import json
from collections.abc import Iterable
from pathlib import Path

from interpolab.common.files import write_bytes

GRID_POINT_INDEX = "cells.txt"  # In the directory of a cache key: the keys of its grid points, one per line.
LATEST_RUN_FILE = "latest.json"  # In the directory of an experiment: the cache key and trial count of its latest run.


def list_key_directories(experiment_directory: Path) -> list[Path]:
    """Return the directory of each cache key in `experiment_directory`, newest first."""
    return sorted(experiment_directory.glob("*/"), key=lambda directory: -directory.stat().st_mtime)


def write_grid_point_index(directory: Path, grid_point_keys: Iterable[str]) -> None:
    """Record that the chunks in `directory` hold the grid points with the keys `grid_point_keys`."""
    write_bytes(directory / GRID_POINT_INDEX, "\n".join(dict.fromkeys(grid_point_keys)).encode())


def find_directories_with_grid_points(experiment_directory: Path, grid_point_keys: Iterable[str]) -> list[Path]:
    """Return the directories in `experiment_directory` that hold any of `grid_point_keys`, newest first."""
    requested_keys = set(grid_point_keys)
    indexes = (directory / GRID_POINT_INDEX for directory in list_key_directories(experiment_directory))
    return [
        index.parent
        for index in indexes
        if index.is_file() and not requested_keys.isdisjoint(index.read_text(errors="replace").split())
    ]


def write_latest_run(directory: Path, trial_count: int) -> None:
    """Record that the latest run of an experiment used the first `trial_count` trials in `directory`."""
    write_bytes(directory.parent / LATEST_RUN_FILE, json.dumps({"key": directory.name, "trials": trial_count}).encode())


def read_latest_run(experiment_directory: Path) -> tuple[str, int] | None:
    """Return the cache key and trial count of the latest run, or None if it has no record, as in formats 1 and 2."""
    path = experiment_directory / LATEST_RUN_FILE
    if not path.is_file():
        return None
    record = json.loads(path.read_bytes())
    return record["key"], record["trials"]
