"""The array type alias, and reductions that accept a vector or a matrix of row vectors."""

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csc_array, csr_array

Array = NDArray[Any]
Numbers: TypeAlias = Any  # A numpy scalar for a vector, or a column with one entry per row of a matrix.


def to_dense(X: "Array | csc_array | csr_array") -> Array:
    return X if isinstance(X, np.ndarray) else X.toarray()


def vector_max(values: Array) -> float:
    """Return the maximum of `values`, or NaN if it contains one. This is faster than `max` on short vectors."""
    return values[values.argmax()]


def row_max(values: Array) -> Numbers:
    return values[values.argmax()] if values.ndim == 1 else values.max(axis=1, keepdims=True)


def row_sum(values: Array) -> Numbers:
    return np.add.reduce(values) if values.ndim == 1 else np.add.reduce(values, axis=1, keepdims=True)


def row_dot(left: Array, right: Array) -> Numbers:
    return left.dot(right) if left.ndim == 1 else np.vecdot(left, right)[:, None]


def find_top_k(values: Array, count: int) -> Array:
    """Return the indices of the `count` largest entries of `values`, in ascending index order."""
    if count >= len(values):
        return np.arange(len(values))
    return np.sort(np.argpartition(values, -count)[-count:])


def find_top_k_positive(values: Array, count: int) -> Array:
    """Return the indices of the at most `count` largest positive entries of `values`, in ascending index order."""
    indices = find_top_k(values, count)
    return indices[values[indices] > 0]
