"""The adapter for a user's estimator: a class or an instance with `fit(X, y)` and `predict(X)`, as in scikit-learn."""

import copy
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from interpolab.common.arrays import Array, to_dense
from interpolab.common.errors import InputError, PluginError
from interpolab.datasets.dataset import Matrix
from interpolab.experiments import costs
from interpolab.experiments.component import ClassPluginComponent
from interpolab.experiments.context import RunContext
from interpolab.experiments.costs import Cost, Shape
from interpolab.experiments.methods.base import Method
from interpolab.experiments.plugins import derive_plugin_seed, wrap_plugin_call
from interpolab.experiments.samples import FitResult, FitStatus, Sample

_ASSUMED_PASS_COUNT = 2000  # The cost estimate assumes this many passes over the data.
_LINEARITY_TOLERANCE = 1e-4  # It is relative, and allows for float32.
_CHECK_ROW_COUNT = 8  # `coef_` must reproduce `predict` on this many rows at each scale.
_CHECK_SCALES = (1, 1e4)  # They are relative to the training rows. A clipped prediction differs only on large rows.
_SMALL_SCORE = 1e-2  # A rounded or thresholded prediction differs at this fraction of a typical score.

Predict = Callable[[Matrix], Array]


class _Estimator(Protocol):
    def predict(self, X: Matrix) -> Array: ...


class PluginMethod(ClassPluginComponent, Method):
    def supports_sparse(self, sample: Sample) -> bool:
        """Return True only for an uncentred table whose dense form does not fit in memory.

        Many estimators reject sparse input, or select another solver for it.
        """
        return not sample.is_centred and not sample.can_densify()

    def estimate_cost(self, shape: Shape, fit_count: int, sample_count: int, use_cvxpy: bool) -> Cost:
        return costs.estimate_pass_cost(costs.densify_shape(shape), _ASSUMED_PASS_COUNT * sample_count)

    def fit(self, sample: Sample, context: RunContext) -> FitResult:
        estimator = self._fit_estimator(sample, sample.y)
        # scikit-learn's semi-supervised classifiers read the label -1 as "unlabelled", so they get 0 and 1.
        needs_zero_one_labels = (
            sample.classes == 2 and -1 in sample.y and np.array_equal(getattr(estimator, "classes_", []), [1])
        )
        if needs_zero_one_labels:
            estimator = self._fit_estimator(sample, (sample.y > 0).astype(int))

        def predict(X: Matrix) -> Array:
            with wrap_plugin_call(self.plugin):
                predictions = np.asarray(estimator.predict(X.copy()), float).ravel()
            return 2 * predictions - 1 if needs_zero_one_labels else predictions

        linear_fit = _extract_linear_fit(estimator, predict, sample)
        return linear_fit or FitResult(FitStatus.FITTED, predict=partial(_predict_scores, estimator, predict, sample))

    @cached_property
    def _seed_parameters(self) -> list[str]:
        """The `random_state` parameters that the trial seeds: those of a class, or the unset ones of an instance."""
        infos = self.describe_parameters(self.plugin, None)
        if isinstance(self.plugin, type):
            return ["random_state"] if "random_state" in infos else []
        return [name for name, info in infos.items() if name.endswith("random_state") and info.default is None]

    def _fit_estimator(self, sample: Sample, y: Array) -> _Estimator:
        """Return a new estimator, fitted to the rows of `sample` and the targets `y`."""
        seed = derive_plugin_seed(sample.rng, "estimator")
        seeds = {name: (seed + index) % 2**32 for index, name in enumerate(self._seed_parameters)}
        arguments = seeds | copy.deepcopy(self.arguments)  # An argument may be an estimator itself.
        with wrap_plugin_call(self.plugin, seed):
            if isinstance(self.plugin, type):
                estimator = self.plugin(**arguments)
            else:
                from sklearn.base import clone

                estimator = clone(self.plugin, safe=False)
                if arguments:
                    estimator.set_params(**arguments)
            estimator.fit(sample.X.copy(), y.copy())  # The other estimators receive the same arrays.
        return estimator


def _extract_linear_fit(estimator: object, predict: Predict, sample: Sample) -> FitResult | None:
    """Return the `coef_` and `intercept_` of `estimator` if they reproduce `predict`, and else None.

    They are checked on random rows outside the span of the training rows, in which a kernel method could be linear.
    """
    # An estimator that fails on these rows is not linear. Any other error recurs on the test rows.
    with suppress(TypeError, ValueError, PluginError), np.errstate(all="ignore"):
        coef = np.asarray(getattr(estimator, "coef_", []), float).ravel()
        intercept = np.asarray(getattr(estimator, "intercept_", 0.0), float).ravel()
        if sample.classes > 2 or coef.size != sample.X.shape[1] or intercept.size != 1:
            return None
        typical_entry = np.abs(to_dense(sample.X[:_CHECK_ROW_COUNT])).mean() or 1.0
        rows = typical_entry * np.random.default_rng(0).standard_normal((_CHECK_ROW_COUNT, len(coef)))
        if all(
            _matches_linear_model(scale * rows, predict, coef, intercept[0], sample.classes > 0)
            for scale in _CHECK_SCALES
        ):
            return FitResult(FitStatus.FITTED, coef[None], intercept)
    return None


def _matches_linear_model(rows: Array, predict: Predict, coef: Array, intercept: float, is_classifier: bool) -> bool:
    """Return True if `predict` agrees with `coef` and `intercept` on `rows` and on their projections near score 0."""
    scores = rows @ coef + intercept
    if not coef.any():
        return not is_classifier and np.allclose(predict(rows), scores, _LINEARITY_TOLERANCE, 0)
    score_scale = np.abs(scores).max()
    # Predicted labels are informative only just on either side of the boundary.
    signs = np.resize([1.0, -1.0], len(rows))
    small_scores = (_LINEARITY_TOLERANCE if is_classifier else _SMALL_SCORE) * score_scale * signs
    projected_rows = rows + np.outer(small_scores - scores, coef / (coef @ coef))
    actual = predict(np.vstack([rows, projected_rows]))
    expected = np.concatenate([scores, small_scores])
    if is_classifier:
        return np.array_equal(np.sign(actual), np.sign(expected))
    return actual.shape == expected.shape and np.allclose(actual, expected, 0, _LINEARITY_TOLERANCE * score_scale)


def _predict_scores(estimator: object, predict: Predict, sample: Sample, X: Matrix) -> Array:
    """Return the validated predictions of `estimator` on the rows `X`, in the layout of `FitResult.compute_scores`."""
    name = f"{type(estimator).__name__}.predict"
    predictions = predict(X)
    if len(predictions) != X.shape[0]:
        raise InputError(f"{name} returned {len(predictions)} values for {X.shape[0]} rows; expected one for each row")
    if not np.isfinite(predictions).all():
        raise InputError(f"{name} returned NaN or infinite values; the fit may have diverged")
    if sample.classes > 2:
        is_class = predictions == np.arange(sample.classes)[:, None]
        if not is_class.any(axis=0).all():
            raise InputError(f"{name} must return the labels 0 to {sample.classes - 1}; use a classifier")
        return np.where(is_class, 1.0, -1.0)[None]
    needs_check = sample.classes == 2 and (predictions >= 0).all() and not _is_regressor(estimator)
    if needs_check and _is_probability_like(np.concatenate([predictions, predict(sample.X)])):
        raise InputError(f"{name} returned 0 and 1, or probabilities; expected -1 and +1, or scores with those signs")
    return predictions[None]


def _is_regressor(estimator: object) -> bool:
    from sklearn.base import BaseEstimator, RegressorMixin, is_regressor

    # `is_regressor` reads tags, which raise AttributeError in a class that has only the mixin.
    return isinstance(estimator, RegressorMixin) or (isinstance(estimator, BaseEstimator) and is_regressor(estimator))


def _is_probability_like(predictions: Array) -> bool:
    return bool(((predictions >= 0) & (predictions <= 1)).all() and predictions.any() and (predictions < 1).any())
