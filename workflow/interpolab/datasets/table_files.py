"""Reading of a table from its files or from arrays: selection of the reader by format."""

from collections.abc import Sequence
from pathlib import Path

from interpolab.common.errors import InputError
from interpolab.datasets.archives import ARCHIVE_SUFFIXES, Archive
from interpolab.datasets.column_roles import extract_raw_dataset
from interpolab.datasets.dataset import Dataset
from interpolab.datasets.delimited import Lines, get_content_suffix, read_lines
from interpolab.datasets.formats import TableFormat
from interpolab.datasets.guards import DEFAULT_MEMORY_LIMIT_GB, MemoryLimit
from interpolab.datasets.label_files import LabelFile
from interpolab.datasets.libsvm_files import is_libsvm, is_precomputed_kernel, read_libsvm
from interpolab.datasets.matrix_files import (
    build_targets,
    extract_from_archive,
    extract_from_arrays,
    extract_from_matrix,
)
from interpolab.datasets.raw_dataset import RawDataset
from interpolab.datasets.sheets import BINARY_SHEET_SUFFIXES, read_binary_sheet, read_text_sheet
from interpolab.datasets.table_preparation import prepare_table

_LOADER_SUFFIXES = (".rdata", ".rda", ".rds", ".h5", ".hdf5", ".h5ad", ".pkl", ".json", ".mtx", ".npy", ".zip", ".tar")


def read_table(
    path: Path,
    settings: TableFormat,
    label_path: Path | None = None,
    memory_limit_gb: float = DEFAULT_MEMORY_LIMIT_GB,
    test_path: Path | None = None,
) -> Dataset:
    """Read and validate the table at `path`.

    `label_path` and `test_path` are the resolved locations of `settings.label_file` and `settings.test_path`.
    """
    limit = MemoryLimit(memory_limit_gb)
    label_path = label_path or (Path(settings.label_file) if settings.label_file else None)
    test_path = test_path or (Path(settings.test_path) if settings.test_path else None)
    label_file = LabelFile(label_path, settings, limit) if label_path else None
    paths = [path, test_path] if test_path else [path]
    return prepare_table(_read_parts(paths, settings, label_file, limit), settings, limit)


def build_table(
    parts: Sequence[tuple[Path | str, object, object]],
    settings: TableFormat,
    memory_limit_gb: float = DEFAULT_MEMORY_LIMIT_GB,
) -> Dataset:
    """Validate a table in memory. `parts` holds its (source, X, y), followed by that of a test part if it has one."""
    raw_parts = [extract_from_arrays(source, X, y, settings) for source, X, y in parts]
    return prepare_table(raw_parts, settings, MemoryLimit(memory_limit_gb))


def _read_parts(
    paths: list[Path], settings: TableFormat, label_file: LabelFile | None, limit: MemoryLimit
) -> list[RawDataset]:
    """Read each of `paths`. libsvm files are read together, because none of them declares its number of columns."""
    parts = {}
    libsvm_lines: dict[Path, Lines] = {}
    for path in paths:
        if path.is_dir():
            raise InputError(f"{path} is a directory; name the table's file, set `loader`, or use `model: images`")
        if (suffix := get_content_suffix(path)) in _LOADER_SUFFIXES:
            raise InputError(f"{path}: {suffix} files are not read as tables; set `loader` to read it")
        if path.suffix.lower() in ARCHIVE_SUFFIXES:
            parts[path] = extract_from_archive(Archive(path, limit), settings, label_file)
        elif path.suffix.lower() in BINARY_SHEET_SUFFIXES:
            parts[path] = extract_raw_dataset(read_binary_sheet(path, settings, limit), settings, label_file)
        else:
            lines = read_lines(path, settings.encoding, limit)
            if not settings.delimiter and is_libsvm(lines):
                libsvm_lines[path] = lines
            else:
                parts[path] = extract_raw_dataset(read_text_sheet(path, lines, settings, limit), settings, label_file)
    matrices = read_libsvm(list(libsvm_lines.items()), limit) if libsvm_lines else []
    for path, (X, y) in zip(libsvm_lines, matrices, strict=True):
        if is_precomputed_kernel(X) and not (settings.id_columns or settings.keep_columns):
            raise InputError(
                f"{path} holds a precomputed kernel (Gram) matrix, and experiments need features; give the file of "
                "features, or set `id_columns: [1]` to use the kernel's values as features"
            )
        targets = label_file or build_targets(path, y, "the start of each line")
        parts[path] = extract_from_matrix(path, X, targets, settings)
    return [parts[path] for path in paths]
