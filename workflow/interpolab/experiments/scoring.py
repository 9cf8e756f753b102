"""The 0-1 loss with ties, and its split into folds of a dataset's rows."""

from collections.abc import Callable
from typing import cast

import numpy as np

from interpolab.common.arrays import Array
from interpolab.common.result_names import FOLD_COUNT
from interpolab.datasets.dataset import Matrix
from interpolab.experiments.samples import FitResult, multiply_coefs

_COEF_RELATIVE_ERROR = 1e-6  # This bounds the error of coefficients that are certified to a duality gap of 1e-8.
_EPSILON = float(np.finfo(float).eps)


def compute_scores_and_tolerances(
    fit: FitResult, X: Matrix, get_train_scores: Callable[[], Array]
) -> tuple[Array, Array]:
    """Return the scores of `fit` on the rows `X`, and the numerical error within which each score is a tie.

    Discrete features can put a row exactly on the boundary, where rounding would decide its class. A linear score is
    the sum of the terms x_j w_j and the intercept. With S the sum of their magnitudes and s the model's largest
    training score, its tolerance is sqrt(d) eps S, the error of the summation, plus 1e-6 min(S, s), the error of the
    coefficients. The cap s keeps an ill-conditioned model, whose terms are huge and cancel, from tying everywhere.
    A model that is not linear supplies its own `tie_tolerance`, or else ties only at exactly zero.
    """
    if fit.predict is not None:
        return fit.predict(X), fit.tie_tolerance(X) if fit.tie_tolerance else np.zeros(1)
    assert fit.coefs is not None
    assert fit.intercepts is not None
    summation_error = np.sqrt(fit.coefs.shape[-1]) * _EPSILON
    coef_magnitudes = np.abs(fit.coefs)
    # A coefficient that is zero in exact arithmetic keeps a rounding error in proportion to the largest one.
    coef_magnitudes += summation_error / _COEF_RELATIVE_ERROR * coef_magnitudes.max(axis=-1, keepdims=True)
    score_blocks, magnitude_blocks = [], []
    for features in fit.iter_feature_blocks(X):
        score_blocks.append(multiply_coefs(features, fit.coefs))
        magnitude_blocks.append(multiply_coefs(cast(Matrix, abs(features)), coef_magnitudes))
    intercepts = fit.intercepts[..., None]
    train_scale = np.abs(get_train_scores()).max(axis=-1, keepdims=True)
    # An intercept is itself a sum over the training rows, so its error is in proportion to their scores.
    magnitudes = np.concatenate(magnitude_blocks, axis=-1) + np.abs(intercepts) + (intercepts != 0) * train_scale
    tolerances = summation_error * magnitudes + _COEF_RELATIVE_ERROR * np.minimum(magnitudes, train_scale)
    return np.concatenate(score_blocks, axis=-1) + intercepts, tolerances


def compute_zero_one_loss(scores: Array, y_true: Array, n_classes: int, tolerance: Array | float = 0.0) -> Array:
    """Return the loss of each of n predictions, from 0 to 1, with the shape (..., n).

    With two classes, `scores` has the shape (..., n), `y_true` holds -1 and 1, and a score within `tolerance` of zero
    is half an error. With more, `scores` has the shape (..., n_classes, n), `y_true` holds class indices, and the
    classes whose scores may be the highest, given `tolerance`, share the credit.
    """
    if n_classes == 2:
        # Unlike a comparison, `heaviside` propagates NaN.
        return np.where(np.abs(scores) <= tolerance, 0.5, np.heaviside(-scores * y_true, 0.5))
    is_top = scores + tolerance >= (scores - tolerance).max(axis=-2, keepdims=True)
    with np.errstate(invalid="ignore"):  # A NaN score gives 0 / 0, which the result table reports.
        return 1 - is_top[..., y_true.astype(int), np.arange(len(y_true))] / is_top.sum(axis=-2)


def compute_fold_errors(losses: Array, rows: Array) -> Array:
    """Split `losses` of shape (..., n), measured on the dataset's `rows`, into errors of shape (..., FOLD_COUNT).

    A row belongs to the fold `row % FOLD_COUNT`. The fold errors are scaled so that their mean is the mean loss.
    """
    is_in_fold = np.eye(FOLD_COUNT)[rows % FOLD_COUNT]
    error = losses.mean(axis=-1, keepdims=True)
    # `einsum` avoids BLAS, whose idle threads would compete with those of a kernel.
    sums = np.einsum("...n,nf->...f", losses, is_in_fold)
    return error + (sums - error * is_in_fold.sum(axis=0)) * FOLD_COUNT / len(rows)
