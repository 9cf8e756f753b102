"""Cross-validated lasso and ridge from scikit-learn, the baselines that Donhauser et al. recommend in practice."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV, LogisticRegression, LogisticRegressionCV, RidgeCV

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError, UncertifiedError
from interpolab.datasets.dataset import Matrix, to_int32_indices
from interpolab.datasets.labels import encode_one_vs_rest, has_sign_labels

_FOLD_COUNT = 5
_MAX_ITERATIONS = 10_000
_HAS_ALPHAS = "alphas" in LogisticRegressionCV().get_params()  # scikit-learn 1.10 replaces `Cs` with `alphas`.
# liblinear penalises the intercept in inverse proportion to this. A one-against-the-rest intercept that is shrunk to
# zero would give even odds to every row, and its class would win.
_INTERCEPT_SCALING = 10.0
_INFINITE_LOG_ODDS = 1000.0  # The intercept if all training rows have the same label.


def fit_cross_validated(
    name: str, task: str, X: Matrix, y: Array, fit_intercept: bool, classes: int | None = None
) -> tuple[Array, Array]:
    """Return the coefficients (d,) and the intercept () of the "lasso" or "ridge" that `name` selects.

    The penalty is chosen by cross-validation. If `task` is "classification", the model is logistic, and `y` holds -1
    and 1 for two classes. For more, it holds class indices or their one-against-the-rest columns, and the results have
    the shapes (classes, d) and (classes,). `classes` also counts the classes that are absent from `y`.
    """
    if len(y) < 2:
        raise InputError(f"the cross-validated {name} needs at least 2 training rows, but n={len(y)}")
    if task == "classification" and y.ndim == 1 and not has_sign_labels(y):
        y = encode_one_vs_rest(y, classes or int(y.max()) + 1)

    # The solvers' stopping criteria and liblinear's intercept penalty depend on the origin and the unit of the
    # features, so the features are centred where possible, and scaled to a mean square of 1.
    offset = X.mean(axis=0) if fit_intercept and isinstance(X, np.ndarray) else np.zeros(X.shape[1])
    X = X - offset if isinstance(X, np.ndarray) else to_int32_indices(X)
    scale = np.sqrt(_compute_mean_square_norm(X, fit_intercept) / X.shape[1])
    X = X / scale
    basis = None
    if name == "ridge" and isinstance(X, np.ndarray):
        # The ridge solution lies in the span of the rows, where the same fit is much cheaper.
        basis = np.linalg.qr(X.T)[0]
        X = X @ basis

    def fit_target(target: Array) -> tuple[Array, float]:
        if task == "regression":
            return _fit_regressor(name, X, target, fit_intercept)
        return _fit_classifier(name, X, target, fit_intercept, is_one_vs_rest=y.ndim == 2)

    with warnings.catch_warnings():
        warnings.simplefilter("error", ConvergenceWarning)
        try:
            models = [fit_target(column) for column in np.atleast_2d(y.T)]
        except ConvergenceWarning as warning:
            raise UncertifiedError(f"the cross-validated {name} did not converge; try scaling: standard") from warning
    coefs = np.array([weights if basis is None else basis @ weights for weights, _ in models]) / scale
    intercepts = np.array([intercept for _, intercept in models]) - coefs @ offset
    return (coefs[0], intercepts[0]) if y.ndim == 1 else (coefs, intercepts)


def _compute_absorbed_means(X: Matrix, fit_intercept: bool) -> Array:
    """Return the column means of `X` that an intercept absorbs, which must not affect the penalties."""
    return X.mean(axis=0) if fit_intercept else np.zeros(X.shape[1])


def _compute_mean_square_norm(X: Matrix, fit_intercept: bool) -> float:
    """Return the mean squared norm of the rows of `X`, after centring if `fit_intercept`, or 1 if it is zero."""
    means = _compute_absorbed_means(X, fit_intercept)
    return max(float((X * X).sum() / X.shape[0] - means @ means), 0.0) or 1.0


def _fit_regressor(name: str, X: Matrix, y: Array, fit_intercept: bool) -> tuple[Array, float]:
    if name == "ridge":
        model = RidgeCV(
            _compute_mean_square_norm(X, fit_intercept) * np.logspace(-4, 3, 15), fit_intercept=fit_intercept
        )
    else:
        folds = min(_FOLD_COUNT, len(y))
        model = LassoCV(eps=1e-2, alphas=20, cv=folds, fit_intercept=fit_intercept, max_iter=200_000, tol=1e-3)
    model.fit(X, y)
    return model.coef_, float(model.intercept_)


def _build_folds(y: Array) -> int | list[tuple[Array, Array]]:
    """Return a number of stratified folds for `y` or, if a class has one row, folds with that row on both sides."""
    rare, common = sorted((np.flatnonzero(y > 0), np.flatnonzero(y < 0)), key=len)
    if len(rare) > 1:
        return min(_FOLD_COUNT, len(rare))
    all_rows = np.arange(len(y))
    if len(common) == 1:
        return [(all_rows, all_rows)]
    parts = np.array_split(common, min(_FOLD_COUNT, len(common)))
    return [(np.setdiff1d(all_rows, part), np.union1d(part, rare)) for part in parts]


def _fit_classifier(name: str, X: Matrix, y: Array, fit_intercept: bool, is_one_vs_rest: bool) -> tuple[Array, float]:
    if np.ptp(y) == 0:
        return np.zeros(X.shape[1]), _INFINITE_LOG_ODDS * float(y[0])
    # The grid runs from where the lasso selects its first feature, or the ridge is near zero, to almost no penalty.
    if name == "lasso":
        correlations = y @ X - y.sum() * _compute_absorbed_means(X, fit_intercept)
        strengths = 2 / (np.abs(correlations).max() or 1.0) * np.logspace(0, 2.5, 8)
    else:
        strengths = np.logspace(-1, 4, 8) / _compute_mean_square_norm(X, fit_intercept)
    if _HAS_ALPHAS:
        model = LogisticRegressionCV(
            alphas=1 / strengths,
            l1_ratios=(float(name == "lasso"),),
            solver="newton-cd" if name == "lasso" else "lbfgs",
            cv=_build_folds(y),
            scoring="neg_log_loss",
            fit_intercept=fit_intercept,
            max_iter=_MAX_ITERATIONS,
        ).fit(X, y)
    else:
        model = _fit_classifier_with_cs(
            name, X, y, strengths, fit_intercept=fit_intercept, is_one_vs_rest=is_one_vs_rest
        )
    return model.coef_[0], float(model.intercept_[0])


def _fit_classifier_with_cs(
    name: str, X: Matrix, y: Array, strengths: Array, *, fit_intercept: bool, is_one_vs_rest: bool
) -> LogisticRegression:
    """Fit with the inverse penalties `strengths` in scikit-learn up to 1.9, whose fast lasso solver is liblinear."""
    options = {
        "solver": "liblinear" if name == "lasso" else "lbfgs",
        "fit_intercept": fit_intercept,
        "intercept_scaling": _INTERCEPT_SCALING if is_one_vs_rest else 1.0,
        "max_iter": _MAX_ITERATIONS,
        "random_state": 0,
    }
    l1_ratio = float(name == "lasso")
    model = LogisticRegressionCV(
        Cs=strengths, l1_ratios=(l1_ratio,), cv=_build_folds(y), scoring="neg_log_loss", **options
    )
    with warnings.catch_warnings():
        # The warning concerns attributes that are not read here, and the option that silences it is deprecated.
        warnings.filterwarnings("ignore", "The fitted attributes of LogisticRegressionCV", FutureWarning)
        model.fit(X, y)
    if is_one_vs_rest and name == "lasso":
        # LogisticRegressionCV ignores `intercept_scaling` in its final refit.
        return LogisticRegression(C=float(np.ravel(model.C_)[0]), l1_ratio=1, **options).fit(X, y)
    return model
