"""The checksum file beside each stored result, which shows that it is complete and has its original name and key."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from interpolab.common.errors import InputError
from interpolab.common.files import compute_file_sha256, compute_hash, write_atomically, write_bytes
from interpolab.pipeline.dependency_files import is_valid_dependency_file

CHECKSUM_SUFFIX = ".seal"


def get_checksum_path(path: Path) -> Path:
    """Return the path of the checksum file of the stored file `path`."""
    return path.with_name(path.name + CHECKSUM_SUFFIX)


def _compute_checksum(path: Path, content_path: Path, dependency_names: list[str]) -> str:
    return compute_hash(path.parent.name, path.name, compute_file_sha256(content_path), *dependency_names)


def check_sources_unchanged(source_checksums: Mapping[str, str]) -> None:
    """Raise InputError if a file in `source_checksums` no longer has the SHA-256 that it had during planning."""
    changed = [
        path
        for path, checksum in source_checksums.items()
        if not Path(path).is_file() or compute_file_sha256(path) != checksum
    ]
    if changed:
        raise InputError(f"the file {changed[0]} changed after the run had started; run again")


@contextmanager
def write_with_checksum(
    path: str | Path, source_checksums: Mapping[str, str] | None = None, dependency_file: Path | None = None
) -> Iterator[Path]:
    """Yield a temporary path that atomically replaces `path`, after its checksum file has been written.

    Nothing is stored if a file in `source_checksums`, the code and data in the cache key, has changed. The result is
    valid only together with `dependency_file`, which must be in the same directory.
    """
    path = Path(path)
    dependency_names = [dependency_file.name] if dependency_file else []
    with write_atomically(path) as temp_path:
        yield temp_path
        check_sources_unchanged(source_checksums or {})
        checksum = _compute_checksum(path, temp_path, dependency_names)
        write_bytes(get_checksum_path(path), " ".join([checksum, *dependency_names]).encode())


def has_valid_checksum(path: Path) -> bool:
    """Return True if `path` exists and matches its checksum file, and its dependency file, if any, is intact."""
    try:
        checksum, *dependency_names = get_checksum_path(path).read_text(errors="replace").split(" ")
        is_intact = checksum == _compute_checksum(path, path, dependency_names)
    except FileNotFoundError:
        return False
    return is_intact and all(is_valid_dependency_file(path.parent / name) for name in dependency_names)
