"""The entry points that build a `Dataset`: from the files that its settings name, or from arrays in memory."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from interpolab.common.errors import InputError
from interpolab.datasets.dataset import Dataset
from interpolab.datasets.formats import ImageFile, TableFile
from interpolab.datasets.guards import DEFAULT_MEMORY_LIMIT_GB
from interpolab.datasets.image_files import ImagePart, build_image_dataset, read_image_parts
from interpolab.datasets.matrix_files import convert_labels
from interpolab.datasets.named_images import read_named_images
from interpolab.datasets.table_files import build_table, read_table

Part = tuple[Path | str, Any, Any]  # A source for messages, X and y.


def read_dataset(
    file: TableFile | ImageFile,
    find_path: Callable[[str], Path] = Path,
    loader: Callable[[Path], object] | None = None,
    memory_limit_gb: float = DEFAULT_MEMORY_LIMIT_GB,
    offline: bool = False,
) -> Dataset:
    """Read the table or image set that `file` describes.

    Parameters
    ----------
    file
        The settings of the dataset.
    find_path
        Maps each path in `file`, and each of `MNIST_FILES`, to a file or directory on disk.
    loader
        The function that `file.loader` names, if it names one.
    memory_limit_gb
        The memory that the built-in readers may use.
    offline
        Whether to forbid tensorflow-datasets to download.
    """
    if isinstance(file, ImageFile) and file.name:
        return read_named_images(file, find_path, offline)
    path = find_path(str(file.path))
    test_path = find_path(file.test_path) if file.test_path else None
    if test_path == path and not path.is_dir():
        raise InputError(f"`path` and `test_path` are both {path}; the test rows must be in another file")
    if isinstance(file, TableFile) and loader is None:
        label_path = find_path(file.label_file) if file.label_file else None
        return read_table(path, file, label_path, memory_limit_gb, test_path)

    def read_parts(source: Path) -> list[Part]:
        if loader is not None:
            return _split_loader_result(source, loader(source))
        assert isinstance(file, ImageFile)
        return list(read_image_parts(source, file, memory_limit_gb))

    parts = read_parts(path)
    if test_path is None:
        return _build_from_parts(file, parts, memory_limit_gb)
    test_parts = read_parts(test_path)
    dataset = _build_from_parts(file, [parts[0], test_parts[-1]], memory_limit_gb)
    if len(parts) > 1:
        dataset.messages.append("Dropped the test part of `path`, which `test_path` replaces.")
    if len(test_parts) > 1:
        dataset.messages.append("Dropped the training part of `test_path`.")
    return dataset


def build_dataset(
    file: TableFile | ImageFile, X: object, y: object, X_test: object = None, y_test: object = None
) -> Dataset:
    """Validate `X` and `y` as the dataset that `file` describes, with `X_test` and `y_test` as its test part."""
    if (X_test is None) != (y_test is None):
        raise InputError("give both X_test and y_test, or neither")
    parts: list[Part] = [(str(file.path), X, y)]
    return _build_from_parts(file, parts if X_test is None else [*parts, ("X_test and y_test", X_test, y_test)])


def _split_loader_result(path: Path, result: object) -> list[Part]:
    """Return the one or two parts in `result`, which a loader returned for `path`."""
    if not (isinstance(result, tuple | list) and len(result) in (2, 4)):
        found = f"{len(result)} values" if isinstance(result, tuple | list) else f"a {type(result).__name__}"
        raise InputError(f"{path}: the loader must return X and y, or X, y, X_test and y_test, and returned {found}")
    parts: list[Part] = [(path, result[0], result[1])]
    return parts if len(result) == 2 else [*parts, (f"the test part of {path.name}", result[2], result[3])]


def _build_from_parts(
    file: TableFile | ImageFile, parts: list[Part], memory_limit_gb: float = DEFAULT_MEMORY_LIMIT_GB
) -> Dataset:
    if isinstance(file, TableFile):
        return build_table(parts, file, memory_limit_gb)
    return build_image_dataset([_convert_image_part(*part) for part in parts], file)


def _convert_image_part(source: Path | str, X: object, y: object) -> ImagePart:
    if np.ma.is_masked(X):
        raise InputError(f"{source}: some pixels are masked; fill them in")
    try:
        images = np.asarray(X)
    except ValueError as error:
        raise InputError(f"{source}: the images differ in shape; resize them to one shape") from error
    return ImagePart(source, images, convert_labels(source, y))
