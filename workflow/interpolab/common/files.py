"""Atomic file writes, checksums and cache key hashes."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

TEMP_FILE_PATTERN = r"\.[0-9a-f]{32}\.partial"
KEY_LENGTH = 12


@contextmanager
def write_atomically(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block exits without an exception."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temp_path = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield temp_path
        with temp_path.open("rb") as stream:
            os.fsync(stream.fileno())
        temp_path.replace(path)
    finally:
        temp_path.unlink(missing_ok=True)


def write_bytes(path: str | Path, content: bytes) -> None:
    with write_atomically(path) as temp_path:
        temp_path.write_bytes(content)


def copy_file(source: str | Path, target: str | Path) -> None:
    write_bytes(target, Path(source).read_bytes())


def compute_file_sha256(path: str | Path) -> str:
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def compute_hash(*parts: object) -> str:
    """Return a truncated SHA-256 of the JSON encoding of `parts`. Other objects are encoded by their `repr`."""
    return hashlib.sha256(json.dumps(parts, default=repr).encode()).hexdigest()[:KEY_LENGTH]
