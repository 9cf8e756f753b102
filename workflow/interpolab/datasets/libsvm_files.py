"""Reading of libsvm (svmlight) text files with scikit-learn."""

import io
import re
from itertools import islice
from pathlib import Path

import numpy as np

from interpolab.common.arrays import Array, to_dense
from interpolab.common.errors import InputError
from interpolab.datasets.dataset import Matrix
from interpolab.datasets.delimited import Lines
from interpolab.datasets.guards import MemoryLimit, wrap_parse_errors

_SAMPLED_LINE_COUNT = 100
_SAMPLED_LINE_LENGTH = 200
_LINE_PREFIX = re.compile(r"\s*[-+.,\deE]*(\s+(qid|\d+):\S*)*(\s+\d*)?")  # The last pair may be truncated.
_MULTIPLE_LABELS = re.compile(r"\s*[-+.\d]+,")


def is_libsvm(lines: Lines) -> bool:
    """Return whether the first `lines` look like `+1 3:0.5 17:2`. The format has no suffix of its own."""
    prefixes = (line[:_SAMPLED_LINE_LENGTH].partition("#")[0] for line in lines.values())
    sample = list(islice(filter(str.strip, prefixes), _SAMPLED_LINE_COUNT))
    return any(":" in prefix for prefix in sample) and all(map(_LINE_PREFIX.fullmatch, sample))


def read_libsvm(files: list[tuple[Path, Lines]], limit: MemoryLimit) -> list[tuple[Matrix, Array]]:
    """Return X and y for each path and its lines in `files`, with the same width and index base for all of them."""
    from scipy.sparse import csr_array
    from sklearn.datasets import load_svmlight_files

    streams = []
    for path, lines in files:
        if multilabel_lines := [number for number, line in lines.items() if _MULTIPLE_LABELS.match(line)]:
            raise InputError(
                f"{path}, line {multilabel_lines[0]}: a sample has several labels; choose one with a `loader`"
            )
        content = "\n".join(lines.values()).encode()
        limit.check_size(path, len(content), content.count(b":"), len(lines))
        streams.append(io.BytesIO(content))
    with wrap_parse_errors(Path(" or ".join(str(path) for path, _ in files)), "libsvm"):
        arrays = load_svmlight_files(streams)
    for (path, _), X in zip(files, arrays[::2], strict=True):
        limit.check_size(path, cell_count=X.nnz, line_count=sum(X.shape))
    return [(csr_array(X), y) for X, y in zip(arrays[::2], arrays[1::2], strict=True)]


def is_precomputed_kernel(X: Matrix) -> bool:
    """Return whether `X` has libsvm's layout for a Gram matrix: the serial numbers 1 to n, followed by n columns."""
    row_count, column_count = X.shape
    if column_count != row_count + 1:
        return False
    return np.array_equal(np.sort(to_dense(X[:, [0]])[:, 0]), np.arange(1, row_count + 1))
