"""The validated dataset, and the .npz file that passes it between jobs. Loading that file imports no reader."""

import math
import zipfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeAlias

import numpy as np

from interpolab.common.arrays import Array

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Matrix: TypeAlias = "Array | csr_array"


@dataclass(frozen=True, eq=False)
class Dataset:
    """The features and targets of a table or an image set."""

    X: Matrix  # A table is (rows, features) in float64. Images are (rows, H, W, C) in their source's dtype.
    y: Array  # Real targets, -1.0 and 1.0 for two classes, or the integers 0, 1, 2, ... for more.
    n_classes: int  # 0 for regression.
    duplicate_row_count: int = 0  # The rows that were dropped because they equal an earlier row.
    messages: list[str] = field(default_factory=list)  # A summary of what was read, then each change to the data.
    test_row_count: int = 0  # With an official split, the last rows are the test part. Otherwise this is 0.

    @cached_property
    def has_missing_values(self) -> bool:
        """Whether X contains NaN, which `missing: mean` leaves to be imputed in each split."""
        return bool(np.isnan(get_stored_values(self.X)).any())


def get_stored_values(X: Matrix) -> Array:
    """Return `X` itself if it is dense, and its explicitly stored entries if it is sparse."""
    return X if isinstance(X, np.ndarray) else X.data


def to_int32_indices(X: "csr_array") -> "csr_array":
    """Return `X` with 32-bit indices if they fit, because scikit-learn's solvers accept no others."""
    from scipy.sparse import csr_array, get_index_dtype

    index_type = get_index_dtype(maxval=max(X.nnz, *X.shape))
    return csr_array((X.data, X.indices.astype(index_type), X.indptr.astype(index_type)), shape=X.shape)


def save_dataset(target: IO[bytes] | Path | str, dataset: Dataset) -> None:
    """Write `dataset` to `target` as an uncompressed .npz whose bytes depend only on the dataset."""
    if isinstance(target, Path | str):
        # Given a path, numpy would append a suffix to it.
        with open(target, "wb") as stream:
            return save_dataset(stream, dataset)
    X = dataset.X
    if isinstance(X, np.ndarray):
        arrays = {"X": np.ascontiguousarray(X)}
    else:
        arrays = {"data": X.data, "indices": X.indices, "indptr": X.indptr, "shape": np.array(X.shape)}
    np.savez(
        target,
        allow_pickle=False,
        y=dataset.y,
        n_classes=dataset.n_classes,
        duplicate_row_count=dataset.duplicate_row_count,
        messages=np.array(dataset.messages, dtype=str),
        test_row_count=dataset.test_row_count,
        **arrays,
    )


def load_dataset(path: Path | str) -> Dataset:
    """Load the dataset that `save_dataset` wrote to `path`."""
    with np.load(path, allow_pickle=False) as stored:
        if "X" in stored:
            X = stored["X"]
        else:
            from scipy.sparse import csr_array

            X = csr_array((stored["data"], stored["indices"], stored["indptr"]), shape=tuple(stored["shape"]))
        counts = {name: int(stored[name]) for name in ("n_classes", "duplicate_row_count", "test_row_count")}
        return Dataset(X, stored["y"], messages=stored["messages"].tolist(), **counts)


def load_messages(path: Path | str) -> list[str]:
    """Load only the messages of the dataset that is saved at `path`."""
    with np.load(path, allow_pickle=False) as stored:
        return stored["messages"].tolist()


def read_npz_headers(path: Path | str) -> dict[str, tuple[tuple[int, ...], np.dtype]]:
    """Return the shape and dtype of each array in the .npz file at `path`, without loading any array."""
    headers = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if not member.endswith(".npy"):
                continue
            with archive.open(member) as stream:
                if np.lib.format.read_magic(stream) == (1, 0):
                    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
                else:
                    shape, _, dtype = np.lib.format.read_array_header_2_0(stream)
            headers[member.removesuffix(".npy")] = (shape, dtype)
    return headers


def read_stored_shape(path: Path | str) -> tuple[int, int, int, int]:
    """Return the numbers of rows, features, stored entries and official test rows of the dataset saved at `path`."""
    shapes = {name: shape for name, (shape, _) in read_npz_headers(path).items()}
    with np.load(path, allow_pickle=False) as stored:
        row_count, *feature_shape = shapes["X"] if "X" in shapes else stored["shape"].tolist()
        test_row_count = int(stored["test_row_count"])
    return row_count, math.prod(feature_shape), math.prod(shapes.get("X") or shapes["data"]), test_row_count
