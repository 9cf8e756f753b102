"""The memory limit and the error translation that every reader applies."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from interpolab.common.errors import InputError

DEFAULT_MEMORY_LIMIT_GB = 12.0  # For data from Python. config.yaml sets the limit of a run.
_CONTENT_COPIES = 3  # The copies of a file's content that exist at once while it is read.
_BYTES_PER_CELL = 32  # Four float64 copies.
_BYTES_PER_LINE = 200  # The Python objects that name and number a row or column.
_MAX_REASON_LENGTH = 200


@dataclass(frozen=True)
class MemoryLimit:
    """The setting `memory_limit_gb`, applied to a file's decompressed bytes, cells, and lines (rows and columns)."""

    gigabytes: float = float("inf")

    @property
    def max_read_bytes(self) -> int:
        """A byte count that exceeds the limit, so that a reader never needs to read more."""
        return int(min(1e9 * self.gigabytes / _CONTENT_COPIES + 1, sys.maxsize // 2))

    def is_within_limit(self, byte_count: int = 0, cell_count: int = 0, line_count: int = 0) -> bool:
        return _estimate_gigabytes(byte_count, cell_count, line_count) <= self.gigabytes

    def check_size(self, path: Path, byte_count: int = 0, cell_count: int = 0, line_count: int = 0) -> None:
        """Raise InputError if reading `path`, with these counts after decompression, would exceed the limit."""
        if self.is_within_limit(byte_count, cell_count, line_count):
            return
        problem = "expands to more than can be read" if byte_count > path.stat().st_size else "is too large to read"
        raise InputError(
            f"{path} {problem} within memory_limit_gb={self.gigabytes:g}: "
            f"it would need about {_estimate_gigabytes(byte_count, cell_count, line_count):.3g} GB or more"
        )


def _estimate_gigabytes(byte_count: int, cell_count: int, line_count: int) -> float:
    return (_CONTENT_COPIES * byte_count + _BYTES_PER_CELL * cell_count + _BYTES_PER_LINE * line_count) / 1e9


@contextmanager
def wrap_parse_errors(path: Path, file_format: str = "") -> Iterator[None]:
    """Convert an exception from a library's parser to InputError. On a corrupt `path` they raise nearly every type."""
    try:
        yield
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:_MAX_REASON_LENGTH]
        raise InputError(f"{path} is not a readable {file_format or path.suffix or 'text'} file: {reason}") from error
