"""The manifest of a directory of figures or baselines, which lists the checksum of each file that interpolab wrote.

A listed file may be replaced, after a backup if its checksum differs. An unlisted file is never replaced. The
manifest has one entry per analysis, `.manifest/NAME.json`, so that concurrent jobs never write the same file.
"""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path

from interpolab.common.errors import InputError
from interpolab.common.files import compute_file_sha256, copy_file, write_bytes
from interpolab.common.result_names import CREATOR

MANIFEST_DIRECTORY = ".manifest"
VERDICT_TABLES = {"verdicts": False, "extension_verdicts": True}  # Whether each table covers the extensions.
_CREATOR_TAGS = {
    ".png": f"Software\0{CREATOR}".encode(),
    ".pdf": f"/Creator ({CREATOR})".encode(),
    ".svg": f"<dc:title>{CREATOR}</dc:title>".encode(),
}
_REPORT_TAG = b"The figures of two papers on interpolating models, recomputed"  # From workflow/report/workflow.rst.
_TABLE_SUFFIXES = ("csv", "verdicts.csv", "probes.csv")
_README = b"The checksums of the files that interpolab wrote in the parent directory. Commit them with those files.\n"


@dataclass(frozen=True)
class ManifestEntry:
    """The files of one analysis. A file that was written before the manifest existed has an empty checksum."""

    checksums: dict[str, str] = field(default_factory=dict)  # SHA-256 by file name.
    cache_key: str = ""
    matplotlib_version: str = ""

    def to_bytes(self) -> bytes:
        return json.dumps(asdict(self), indent=1, sort_keys=True).encode() + b"\n"


def _is_regular_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _has_creator_tag(path: Path) -> bool:
    return path.suffix in _CREATOR_TAGS and _is_regular_file(path) and _CREATOR_TAGS[path.suffix] in path.read_bytes()


def _list_legacy_entries(directory: Path) -> dict[str, ManifestEntry]:
    """Return entries for a `directory` without a manifest: its tagged figures, and the tables beside them."""
    file_names: dict[str, set[str]] = {}
    for figure in filter(_has_creator_tag, directory.glob("*")):
        tables = (f"{figure.stem}.{suffix}" for suffix in _TABLE_SUFFIXES)
        file_names.setdefault(figure.stem, set(tables)).add(figure.name)
    if file_names:
        file_names |= {table: {f"{table}.csv"} for table in VERDICT_TABLES if (directory / f"{table}.csv").exists()}
    return {
        name: ManifestEntry({file_name: "" for file_name in names if _is_regular_file(directory / file_name)})
        for name, names in file_names.items()
    }


def check_not_input(path: Path, input_files: Iterable[Path]) -> None:
    """Raise InputError if `path`, which the run would write, is one of `input_files`."""
    if path.exists() and any(map(path.samefile, input_files)):
        raise InputError(f"{path} is an input, and this run would replace it; move it, or change the output's name")


def check_can_overwrite_report(path: Path, input_files: Iterable[Path]) -> None:
    """Raise InputError unless `path` is absent, or is a report of interpolab that is not one of `input_files`."""
    check_not_input(path, input_files)
    if (path.exists() or path.is_symlink()) and not (_is_regular_file(path) and _REPORT_TAG in path.read_bytes()):
        raise InputError(f"--report: {path} is not a report that interpolab wrote; move it, or choose another file")


def describe_backups(backups: list[Path]) -> str:
    return "\n".join(f"Replaced a file that did not match the manifest; its backup is {path}" for path in backups)


class Manifest:
    """The manifest of `directory`. Edited files are copied to `backup_directory` before they are replaced."""

    def __init__(self, directory: Path, backup_directory: Path) -> None:
        self.directory = directory
        self.backup_directory = backup_directory
        self._entry_directory = directory / MANIFEST_DIRECTORY
        self._legacy_entries = {} if self._entry_directory.exists() else _list_legacy_entries(directory)

    def read_entry(self, name: str) -> ManifestEntry:
        """Return the entry of the analysis `name`, which is empty if none of its files is listed."""
        path = self._entry_directory / f"{name}.json"
        if not path.exists():
            return self._legacy_entries.get(name, ManifestEntry())
        try:
            return ManifestEntry(**json.loads(path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise InputError(
                f"{path} is not a valid manifest entry ({error}); restore it, or delete it and the files of {name}"
            ) from None

    def is_current(self, name: str, cache_key: str, paths: Iterable[Path]) -> bool:
        """Return whether `paths` were written for `cache_key` by the analysis `name`, and are unchanged."""
        entry = self.read_entry(name)
        return entry.cache_key == cache_key and all(
            path.is_file() and compute_file_sha256(path) == entry.checksums.get(path.name) for path in paths
        )

    def check_can_overwrite(self, name: str, paths: Iterable[Path], input_files: Iterable[Path] = ()) -> None:
        """Raise InputError unless each of `paths` is absent, or is listed under `name` and not in `input_files`."""
        listed_names = self.read_entry(name).checksums
        for path in paths:
            check_not_input(path, input_files)
            is_listed = path.name in listed_names and _is_regular_file(path)
            if (path.exists() or path.is_symlink()) and not is_listed:
                raise InputError(
                    f"{path} is not a file that interpolab wrote, and this run would replace it; "
                    "move it, or change the analysis's name or the output directory"
                )

    def write_files(self, name: str, cache_key: str, contents: Mapping[str, bytes]) -> list[Path]:
        """Replace the files of the analysis `name` by `contents`, keyed by file name, and return the backups made.

        Listed files that are not in `contents`, such as a format that is no longer requested, are deleted. The entry
        is written before the files, so an interrupted call leaves no unlisted file, and is not current.
        """
        self.check_can_overwrite(name, [self.directory / file_name for file_name in contents])
        self._create_entry_directory()
        checksums = {file_name: hashlib.sha256(content).hexdigest() for file_name, content in contents.items()}
        old_checksums = self.read_entry(name).checksums
        backups = []
        for path in filter(_is_regular_file, self.directory.glob(f"{name}.*")):
            if path.name not in old_checksums:
                continue
            checksum = compute_file_sha256(path)
            if checksum not in (old_checksums[path.name], checksums.get(path.name)):
                backups.append(self.backup_directory / f"{checksum[:12]}_{path.name}")
                copy_file(path, backups[-1])
            if path.name not in contents:
                path.unlink()
        entry = ManifestEntry(checksums, cache_key, version("matplotlib"))
        write_bytes(self._entry_directory / f"{name}.json", entry.to_bytes())
        for file_name, content in contents.items():
            write_bytes(self.directory / file_name, content)
        return backups

    def _create_entry_directory(self) -> None:
        """Create the manifest with its legacy entries in one rename, unless another job has created it."""
        if self._entry_directory.exists():
            return
        temp_directory = self.directory / f".{uuid.uuid4().hex}.partial"
        try:
            write_bytes(temp_directory / "README", _README)  # A rename would replace an empty directory.
            for name, entry in self._legacy_entries.items():
                write_bytes(temp_directory / f"{name}.json", entry.to_bytes())
            temp_directory.rename(self._entry_directory)
        except OSError:
            if not self._entry_directory.exists():
                raise
        finally:
            shutil.rmtree(temp_directory, ignore_errors=True)
