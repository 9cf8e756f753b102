"""The chunk files, FIRST-LAST.csv, that hold an experiment's trials in the directory of their cache key."""

import re
from pathlib import Path

from interpolab.pipeline.checksums import has_valid_checksum

_CHUNK_NAME_PATTERN = r"(0|[1-9]\d*)-(0|[1-9]\d*)\.csv"


def get_chunk_path(directory: Path, trials: range) -> Path:
    """Return the path of the chunk in `directory` that holds `trials`."""
    return directory / f"{trials[0]}-{trials[-1]}.csv"


def list_chunks(directory: Path) -> list[range]:
    """Return the trials of each file in `directory` that is named like a chunk, in ascending order."""
    matches = (re.fullmatch(_CHUNK_NAME_PATTERN, path.name) for path in directory.glob("*.csv"))
    chunks = [range(int(match[1]), int(match[2]) + 1) for match in matches if match]
    return sorted(filter(None, chunks), key=lambda chunk: (chunk.start, chunk.stop))


def list_valid_chunks(directory: Path) -> list[range]:
    """Return the trials of each chunk in `directory` that matches its checksum."""
    return [chunk for chunk in list_chunks(directory) if has_valid_checksum(get_chunk_path(directory, chunk))]


def partition_trials(stored_chunks: list[range], trial_count: int, chunk_size: int) -> list[range]:
    """Partition `range(trial_count)` into `stored_chunks` and new chunks of at most `chunk_size` trials.

    The last chunk extends beyond `trial_count` if a stored one does.
    """
    stop_by_start = {chunk.start: chunk.stop for chunk in stored_chunks}
    chunks = []
    start = 0
    while start < trial_count:
        if start in stop_by_start:
            stop = stop_by_start[start]
        else:
            stop = min(start + chunk_size, trial_count)
            stop = next((trial for trial in range(start, stop) if trial in stop_by_start), stop)
        chunks.append(range(start, stop))
        start = stop
    return chunks
