"""Reading of the named arrays in .npz and .mat files. Nothing is ever unpickled."""

import io
import math
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np

from interpolab.common.arrays import Array, to_dense
from interpolab.common.errors import InputError
from interpolab.datasets.dataset import Matrix, read_npz_headers
from interpolab.datasets.guards import MemoryLimit, wrap_parse_errors

ARCHIVE_SUFFIXES = (".npz", ".mat")
_SPARSE_ARRAY_NAMES = {"format", "shape", "data"}  # The arrays that scipy.sparse.save_npz always writes.
_MAT_HEADER_BYTES = 128
_MAT_COMPRESSED = 15  # The type tag of a zlib-compressed data element.
_MIN_BYTES_PER_SPARSE_ENTRY = 5


@dataclass(frozen=True)
class ArrayHeader:
    """The shape and size of an array, which are known before it is loaded."""

    shape: tuple[int, ...]
    byte_count: int  # After decompression.
    max_entries: int


class Archive:
    """The named arrays of an .npz or .mat file. A matrix written by `scipy.sparse.save_npz` is named X."""

    def __init__(self, path: Path, limit: MemoryLimit | None = None) -> None:
        self.path = path
        self.limit = limit or MemoryLimit()
        self._is_mat = path.suffix.lower() == ".mat"
        self._is_sparse_npz = False
        with wrap_parse_errors(path):
            self.headers = self._read_mat_headers() if self._is_mat else self._read_npz_headers()

    def find_keys(self, name: str) -> list[str]:
        """Return `name` if an array has it, and otherwise the array names that equal it ignoring case."""
        return [name] if name in self.headers else [key for key in self.headers if key.casefold() == name.casefold()]

    def get_key(self, name: str, setting: str, advice: str = "") -> str:
        """Return the key of the array `name`, or raise InputError that names `setting` and ends with `advice`."""
        if len(self.find_keys(name)) == 1:
            return self.find_keys(name)[0]
        if "None" in self.headers and self._is_mat:
            advice += "; MATLAB's string, categorical and table types cannot be read, so save those with cellstr"
        names = [key for key in self.headers if not (self._is_mat and key in ("None", "__function_workspace__"))]
        raise InputError(f"{self.path} has no readable array {name!r} among {names}; set `{setting}`{advice}")

    def read_array(self, key: str) -> Matrix:
        """Return the array `key`, as a CSR array if it is stored sparse."""
        header = self.headers[key]
        self.limit.check_size(self.path, header.byte_count, header.max_entries, sum(header.shape))
        with wrap_parse_errors(self.path):
            if self._is_mat:
                from scipy.io import loadmat

                array = loadmat(self.path, variable_names=[key], simplify_cells=True)[key]
                return _to_validated_csr(array) if hasattr(array, "toarray") else np.asarray(array)
            if self._is_sparse_npz and key == "X":
                from scipy.sparse import load_npz

                return _to_validated_csr(cast(Matrix, load_npz(self.path)))
            with np.load(self.path, allow_pickle=False) as arrays:
                try:
                    return arrays[key]
                except ValueError as error:
                    if "pickle" not in str(error):
                        raise
                    raise InputError(
                        f"{self.path}, array {key!r}: holds pickled objects, which are never loaded; "
                        "save it as numbers or with .astype(str)"
                    ) from error

    def read_dense(self, key: str) -> Array:
        array = self.read_array(key)
        self.limit.check_size(self.path, cell_count=math.prod(array.shape))
        return to_dense(array)

    def _read_npz_headers(self) -> dict[str, ArrayHeader]:
        headers = {
            name: ArrayHeader(shape, math.prod(shape) * dtype.itemsize, math.prod(shape))
            for name, (shape, dtype) in read_npz_headers(self.path).items()
        }
        if "X" in headers or not set(headers) >= _SPARSE_ARRAY_NAMES:
            return headers
        self._is_sparse_npz = True
        byte_count = sum(header.byte_count for header in headers.values())
        self.limit.check_size(self.path, byte_count)
        with np.load(self.path, allow_pickle=False) as arrays:
            shape = tuple(arrays["shape"].tolist())
        sparse_names = _SPARSE_ARRAY_NAMES | {"indices", "indptr", "row", "col", "coords", "offsets", "_is_array"}
        others = {name: header for name, header in headers.items() if name not in sparse_names}
        return {"X": ArrayHeader(shape, byte_count, headers["data"].max_entries), **others}

    def _read_mat_headers(self) -> dict[str, ArrayHeader]:
        from scipy.io import matlab

        size = self.path.stat().st_size
        version = matlab.matfile_version(self.path)[0]
        if version == 2:
            raise InputError(f"{self.path}: MATLAB's v7.3 format is not read; save it with -v7")
        if version == 0:  # This is MATLAB v4, which is never compressed.
            return {
                name: _build_mat_header(shape, matlab_class, size)
                for name, shape, matlab_class in matlab.whosmat(self.path)
            }
        # whosmat fails on a file that holds one of MATLAB's newer types, so each variable is listed separately.
        self.limit.check_size(self.path, size)
        headers = {}
        with self.path.open("rb") as stream:
            for name, variable in matlab.varmats_from_mat(stream):
                try:
                    _, shape, matlab_class = matlab.whosmat(variable)[0]  # type: ignore[arg-type]
                except TypeError:
                    headers["None"] = ArrayHeader((), 0, 0)
                else:
                    headers[name or "__function_workspace__"] = _build_mat_header(
                        shape, matlab_class, _read_decompressed_size(variable)
                    )
        return headers


def _build_mat_header(shape: tuple[int, ...], matlab_class: str, byte_count: int) -> ArrayHeader:
    max_entries = byte_count // _MIN_BYTES_PER_SPARSE_ENTRY if matlab_class == "sparse" else byte_count
    return ArrayHeader(shape, byte_count, min(math.prod(shape), max_entries))


def _read_decompressed_size(variable: io.BytesIO) -> int:
    """Return the decompressed size of `variable`, a one-variable file. A sparse or cell array's shape omits it."""
    variable.seek(0)
    tag = struct.Struct("<II" if variable.read(_MAT_HEADER_BYTES).endswith(b"IM") else ">II")
    element_type, size = tag.unpack(variable.read(tag.size))
    if element_type == _MAT_COMPRESSED:
        _, size = tag.unpack(zlib.decompressobj().decompress(variable.read(io.DEFAULT_BUFFER_SIZE), tag.size))
    return size


def _to_validated_csr(matrix: Matrix) -> Matrix:
    from scipy.sparse import csr_array

    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)  # An index out of range would crash the conversion.
    return csr_array(matrix)
