"""Imputation, scaling and centering of a table's columns, with the same result for dense and sparse storage."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from interpolab.common.arrays import Array, to_dense
from interpolab.datasets.dataset import Matrix, to_int32_indices

Scaling = Literal["standard", "unit_norm", "none"]


def impute_means(train: Matrix, X: Matrix) -> Matrix:
    """Return `X` with each NaN replaced by its column's mean in `train`, or by 0 if `train` has no value there."""
    from sklearn.impute import SimpleImputer

    imputed = SimpleImputer(keep_empty_features=True).fit(train).transform(X)
    if isinstance(imputed, np.ndarray):
        return imputed
    from scipy.sparse import csr_array

    return csr_array(imputed)


@dataclass(frozen=True)
class ColumnScaler:
    """The map x -> (x - center) / scale of each column, fitted by `fit_scaler`."""

    center: Array  # Zero if the columns are not centered.
    scale: Array
    is_constant: Array  # Whether the column is centered and its fitted rows are equal up to rounding.
    is_mostly_nonzero: Array  # Whether the column is centered and its mean exceeds its standard deviation.

    @property
    def sparse_offset(self) -> Array:
        """The vector to subtract from each row of a sparse result of `transform` to obtain the dense result."""
        return np.where(self.is_mostly_nonzero, 0, self.center / self.scale)

    def transform(self, X: Matrix, is_fitted_data: bool = False) -> Matrix:
        """Return `X` scaled and centered, overwriting it. A sparse result still lacks `sparse_offset`.

        If `is_fitted_data` is true, the constant columns become exactly zero, so that no model fits their rounding.
        """
        if isinstance(X, np.ndarray):
            X -= self.center
            X /= self.scale
            if is_fitted_data:
                X[:, self.is_constant] = 0
            return X
        from scipy.sparse import csr_array

        # Centering a mostly nonzero column costs little memory, and spares the solvers a cancellation.
        if self.is_mostly_nonzero.any():
            centers = csr_array(np.where(self.is_mostly_nonzero, self.center, 0)[None])
            X = X - csr_array(np.ones((X.shape[0], 1))) @ centers
        X.data /= self.scale[X.indices]
        if is_fitted_data:
            X.data[self.is_constant[X.indices]] = 0
        X.eliminate_zeros()
        return to_int32_indices(X)


def fit_scaler(X: Matrix, scaling: Scaling, center: bool) -> ColumnScaler:
    """Return the scaler that applies `scaling` to the columns of `X`, and subtracts their means if `center` is true.

    "standard" divides by the standard deviation and "unit_norm" by the Euclidean norm before centering. A column for
    which that divisor is zero, up to rounding, is not scaled.
    """
    means, scale = np.zeros(X.shape[1]), np.ones(X.shape[1])
    is_constant = is_mostly_nonzero = np.zeros(X.shape[1], dtype=bool)
    if center or scaling == "standard":
        from sklearn.preprocessing import StandardScaler

        standard = StandardScaler(with_mean=False).fit(X)
        if scaling == "standard":
            scale = standard.scale_
        if center:
            means, deviations = standard.mean_, np.sqrt(standard.var_)
            is_constant = standard.scale_ != deviations  # scikit-learn gives a constant column the scale 1.
            is_mostly_nonzero = np.abs(means) > deviations
    if scaling == "unit_norm":
        squares = np.einsum("ij,ij->j", X, X) if isinstance(X, np.ndarray) else (X * X).sum(axis=0)
        scale = np.sqrt(np.where(squares > 0, squares, 1))
    return ColumnScaler(means, scale, is_constant, is_mostly_nonzero)


def remove_rounding_noise(scaled: Matrix, original: Matrix) -> None:
    """Make each column of `scaled` exactly constant, in place, if that column of `original` is constant up to rounding.

    This is needed when the scaler was fitted on other rows too, since it may then have amplified the rounding.
    """
    is_constant = fit_scaler(original, "none", center=True).is_constant
    first_row = to_dense(scaled[:1])[0]
    if isinstance(scaled, np.ndarray):
        scaled[:, is_constant] = first_row[is_constant]
    else:
        scaled.data = np.where(is_constant[scaled.indices], first_row[scaled.indices], scaled.data)
