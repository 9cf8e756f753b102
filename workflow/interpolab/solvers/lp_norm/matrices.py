"""The operations on the design matrix X that differ between dense and sparse storage."""

from typing import TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csc_array, hstack, issparse, sparray, spmatrix

from interpolab.common.arrays import Array, to_dense
from interpolab.common.errors import InputError
from interpolab.common.validation import check_real, check_squares, to_finite_array

DenseOrSparse: TypeAlias = Array | csc_array
MatrixLike: TypeAlias = ArrayLike | sparray | spmatrix

MAX_GEMV_COUNT = 4  # Up to this many matrix-vector products are faster than one matrix product, which must repack X.
_BLOCK_ENTRIES = 2**17  # The size of a block of columns that is copied at once.
_DENSE_COLUMN_FRACTION = 0.04  # A sparse column with a larger fraction of non-zeros is faster in dense storage.


def to_finite_matrix(X: MatrixLike, *, allow_vector: bool = False) -> DenseOrSparse:
    """Validate `X` and convert it to float64. Sparse input becomes a CSC array. `allow_vector` accepts 1-D input."""
    if not issparse(X):
        return to_finite_array(cast(ArrayLike, X), "X", (1, 2) if allow_vector else 2)
    if allow_vector and X.ndim == 1:
        return to_finite_array(X.toarray(), "X", 1)
    check_real(X.dtype, "X")
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"X must be a non-empty array with 2 axes, not of shape {X.shape}")
    matrix = csc_array(X, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    check_squares(float(np.vdot(matrix.data, matrix.data)), "X")
    return matrix


def reshape_for_matmul(rows: Array) -> Array:
    """Return a view of `rows` for which matmul uses matrix-vector products if the rows are few."""
    return rows[:, None] if len(rows) <= MAX_GEMV_COUNT else rows


def compute_scores(X: DenseOrSparse, multipliers: Array, out: Array | None) -> Array:
    """Return X'mu. `multipliers` is one vector if `out` is None; otherwise both have one row per batch item."""
    if out is None:
        return X.T.dot(multipliers)
    if isinstance(X, np.ndarray):
        np.matmul(reshape_for_matmul(multipliers), X, out=reshape_for_matmul(out))
    else:
        out[:] = multipliers @ X
    return out


def compute_fitted_values(X: DenseOrSparse, coef: Array) -> Array:
    """Return Xw in float64, where `coef` is one vector or has one row per batch item."""
    if coef.ndim == 1:
        return X.dot(coef).astype(np.float64, copy=False)
    use_gemv = isinstance(X, np.ndarray) and len(coef) <= MAX_GEMV_COUNT
    fitted = (reshape_for_matmul(coef) @ X.T)[:, 0] if use_gemv else (X @ coef.T).T
    return fitted.astype(np.float64, order="C")


def _copy_columns(X: DenseOrSparse, columns: Array) -> DenseOrSparse:
    # `take` is faster than indexing only in row-major storage.
    return X.take(columns, axis=1) if isinstance(X, np.ndarray) and X.flags.c_contiguous else X[:, columns]


def select_submatrix(X: DenseOrSparse, rows: Array, columns: Array) -> DenseOrSparse:
    """Return the given `rows` and `columns` of `X`, both as increasing indices. Selecting everything copies nothing."""
    if len(columns) < X.shape[1]:
        X = _copy_columns(X, columns)
    return X[rows] if len(rows) < X.shape[0] else X


def compute_column_scales(X: DenseOrSparse) -> Array:
    """Return the largest absolute entry of each column of `X`."""
    if isinstance(X, np.ndarray):
        return np.maximum(X.max(axis=0), -X.min(axis=0))
    return abs(X).max(axis=0).toarray()


def compute_squared_column_norms(X: DenseOrSparse) -> Array:
    """Return the squared Euclidean norm of each column of `X`."""
    return np.einsum("ij,ij->j", X, X) if isinstance(X, np.ndarray) else X.power(2).sum(axis=0)


def append_column(X: DenseOrSparse, column: Array) -> DenseOrSparse:
    """Return the matrix [X, column]."""
    if isinstance(X, np.ndarray):
        return np.column_stack([X, column])
    return hstack([X, csc_array(column[:, None])], format="csc")


def scale_columns(X: DenseOrSparse, factors: Array) -> DenseOrSparse:
    """Return X diag(factors)."""
    if isinstance(X, np.ndarray):
        return X * factors
    return csc_array((X.data * np.repeat(factors, np.diff(X.indptr)), X.indices, X.indptr), shape=X.shape)


def center_gram(gram: Array) -> None:
    """Convert `gram` = XX' in place to the Gram matrix of X with centred columns."""
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)


def compute_weighted_gram(
    X: DenseOrSparse, columns: Array, weights: Array, *, center: bool, use_float32: bool = False
) -> Array:
    """Return A diag(weights) A', where A is X[:, columns], centred if `center` is true.

    `use_float32` multiplies dense blocks in single precision. The result is float64.
    """
    if isinstance(X, np.ndarray):
        return _accumulate_gram_blocks(X, columns, weights, center=center, use_float32=use_float32)
    is_dense = np.diff(X.indptr)[columns] > _DENSE_COLUMN_FRACTION * X.shape[0]
    sparse_part = scale_columns(X[:, columns[~is_dense]], np.sqrt(weights[~is_dense]))
    gram = to_dense(sparse_part @ sparse_part.T).T
    if center:
        center_gram(gram)
    if is_dense.any():
        gram += _accumulate_gram_blocks(X, columns[is_dense], weights[is_dense], center=center, use_float32=use_float32)
    return np.ascontiguousarray(gram)


def _accumulate_gram_blocks(
    X: DenseOrSparse, columns: Array, weights: Array, *, center: bool, use_float32: bool
) -> Array:
    """Compute the weighted Gram matrix from dense blocks of `columns`, so that all of `X` is never copied at once."""
    n = X.shape[0]
    dtype = np.float32 if use_float32 else np.float64
    block_width = max(_BLOCK_ENTRIES // n, n)
    sqrt_weights = np.sqrt(weights).astype(dtype)
    gram = np.zeros((n, n))
    for start in range(0, len(columns), block_width):
        block = to_dense(_copy_columns(X, columns[start : start + block_width]))
        if center:
            block -= block.mean(axis=0)
        block = block.astype(dtype, copy=False)
        block *= sqrt_weights[start : start + block_width]
        gram += block @ block.T
    return gram
