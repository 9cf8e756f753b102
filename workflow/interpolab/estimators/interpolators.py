"""The minimum-norm regressor and the maximum-margin classifier as scikit-learn estimators."""

from collections.abc import Sized
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError
from interpolab.solvers.lp_norm.matrices import MatrixLike
from interpolab.solvers.lp_norm.paths import FittedPath, max_margin_path, min_norm_path

_SPARSE_FORMATS = ("csr", "csc", "coo")  # Other formats are converted.


class _Interpolator(BaseEstimator):
    def _store_fit(self, path: FittedPath) -> Self:
        self.coef_ = path.coefs[0]
        self.intercept_ = path.intercepts[0]
        self.gap_ = path.gaps[0]
        self.dual_coef_ = path.duals[0]
        return self

    def _compute_scores(self, X: MatrixLike) -> Array:
        check_is_fitted(self, "coef_")
        return validate_data(self, X, accept_sparse=_SPARSE_FORMATS, reset=False) @ self.coef_.T + self.intercept_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class MinNormRegressor(RegressorMixin, _Interpolator):
    """The linear model of least lp norm that fits the training data exactly.

    X may be sparse, and y may have a column for each of several outputs.

    Parameters
    ----------
    p : float from 1 to infinity
        The exponent of the norm.
    fit_intercept : bool
        Whether to fit an unpenalised intercept. Centred features, as from `StandardScaler`, need one.
    least_squares : bool
        If no model interpolates, return the least-squares fit of minimum norm instead of raising an error.
    penalty : non-negative float, optional
        Minimise |y - Xw - b|^2 / 2n + penalty * |w|_p^p / p instead.

    Attributes
    ----------
    coef_ : array of shape (d,), or (k, d) for k outputs
    intercept_, gap_, interpolates_ : a value, or one for each output
        The intercept, the certified relative duality gap, and whether the fit interpolates.
    dual_coef_ : array of shape (n,) or (k, n)
        The multiplier of each training row.

    Examples
    --------
    >>> from interpolab import MinNormRegressor
    >>> MinNormRegressor(p=1).fit([[1, 2]], [10]).coef_.round(3).tolist()
    [0.0, 5.0]
    """

    def __init__(
        self, p: float = 1.5, fit_intercept: bool = False, least_squares: bool = False, penalty: float | None = None
    ) -> None:
        self.p = p
        self.fit_intercept = fit_intercept
        self.least_squares = least_squares
        self.penalty = penalty

    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        if isinstance(self.penalty, Sized):
            raise InputError(f"penalty must be one number, not {self.penalty!r}; for a list, use min_norm_path")
        X, y = validate_data(  # The solver checks for NaN.
            self, X, y, accept_sparse=_SPARSE_FORMATS, y_numeric=True, multi_output=True, ensure_all_finite=False
        )
        path = min_norm_path(X, y, [self.p], self.fit_intercept, least_squares=self.least_squares, penalty=self.penalty)
        self.interpolates_ = path.interpolates[0]
        return self._store_fit(path)

    def predict(self, X: MatrixLike) -> Array:
        return self._compute_scores(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class MaxMarginClassifier(ClassifierMixin, _Interpolator):
    """The hard-margin support vector machine of least lp norm.

    X may be sparse. With more than two classes, each is separated from the rest and the highest score wins.

    Parameters
    ----------
    p : float from 1 to infinity
        The exponent of the norm.
    fit_intercept : bool
        Whether to fit an unpenalised intercept. Centred features, as from `StandardScaler`, need one.

    Attributes
    ----------
    classes_ : array of shape (k,)
    coef_ : array of shape (d,) for two classes, and else (k, d)
    intercept_, gap_ : a value for two classes, and else one for each
        The intercept, and the certified relative duality gap.
    dual_coef_ : array of shape (n,) or (k, n)
        The multiplier of each training row.
    support_ : array of integers
        The training rows that are support vectors, for any class.

    Examples
    --------
    >>> from interpolab import MaxMarginClassifier
    >>> model = MaxMarginClassifier(p=1.2).fit([[1, 0, 0], [0, 1, 0], [0, 0, 1]], ["a", "b", "c"])
    >>> model.predict([[0, 2, 1]]).tolist()
    ['b']
    """

    def __init__(self, p: float = 1.5, fit_intercept: bool = False) -> None:
        self.p = p
        self.fit_intercept = fit_intercept

    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        X, y = validate_data(self, X, y, accept_sparse=_SPARSE_FORMATS, ensure_all_finite=False)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) == 1:
            raise InputError("y has only 1 class, but a classifier needs at least 2")
        is_positive = codes == 1 if len(self.classes_) == 2 else codes[:, None] == np.arange(len(self.classes_))
        path = max_margin_path(X, np.where(is_positive, 1.0, -1.0), [self.p], self.fit_intercept)
        self.support_ = np.flatnonzero(path.support_vectors.reshape(-1, len(codes)).any(axis=0))
        return self._store_fit(path)

    def decision_function(self, X: MatrixLike) -> Array:
        return self._compute_scores(X)

    def predict(self, X: MatrixLike) -> Array:
        scores = self._compute_scores(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)]
