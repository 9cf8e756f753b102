"""`Sample`, which a data generator passes to the methods, and `FitResult`, which a method passes to the metrics."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import IntEnum
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from interpolab.common.arrays import Array, to_dense
from interpolab.common.errors import InputError
from interpolab.datasets.dataset import Matrix
from interpolab.datasets.labels import encode_one_vs_rest
from interpolab.experiments.costs import FEATURE_BLOCK_ENTRIES, can_allocate_dense

if TYPE_CHECKING:
    from interpolab.experiments.generators.base import DataGenerator

_SET_BY_ENGINE = cast(Any, None)


@dataclass(eq=False)
class Sample:
    """One draw from a data generator: what the `sample` method of your own generator returns.

    Parameters
    ----------
    X : array of shape (n, d)
        The training features, dense or sparse.
    y : array of shape (n,)
        The training targets: real numbers, the labels -1 and +1, or 0, 1, 2, ... for more classes.
    X_test, y_test : arrays, optional
        The test rows, on which `risk` and `error` are measured. For the excess risk, leave the noise out of `y_test`.
    truth : array of shape (d,), optional
        The true coefficients, for the metrics that compare with them.

    Examples
    --------
    >>> import numpy as np
    >>> from interpolab import Sample
    >>> X = np.random.default_rng(0).normal(size=(30, 50))
    >>> Sample(X[:10], X[:10, 0], X_test=X[10:], y_test=X[10:, 0]).X.shape
    (10, 50)
    """

    X: Matrix
    y: Array
    X_test: "Matrix | None" = None
    y_test: Array | None = None
    truth: Array | None = None
    _: KW_ONLY
    # The number of classes, or 0 for regression. Above 2, `y` holds class indices.
    classes: int = field(default=0, repr=False)
    # The rows y_i x_i, if the generator has computed them anyway.
    signed_rows: Array | None = field(default=None, repr=False)
    # The indices of the rows in a fixed dataset, if they come from one.
    train_rows: Array | None = field(default=None, repr=False)
    test_rows: Array | None = field(default=None, repr=False)
    # A sparse table is not centred. Its dense form is `X - feature_offset`.
    feature_offset: Array | None = field(default=None, repr=False)
    # The (X_test, y_test) that a user's generator drew with a replicate, which is scored on the original's test set.
    independent_test_set: "tuple[Matrix, Array] | None" = field(default=None, repr=False)
    generator: "DataGenerator" = field(default=_SET_BY_ENGINE, repr=False)
    # The trial's random generator, in its state after the draw.
    rng: np.random.Generator = field(default=_SET_BY_ENGINE, repr=False)

    def copy_rng(self) -> np.random.Generator:
        """Return a copy of `rng`, so that the random numbers of one method do not depend on the other methods."""
        return copy.deepcopy(self.rng)

    @property
    def _row_count(self) -> int:
        return self.X.shape[0] + (0 if self.X_test is None else self.X_test.shape[0])

    @property
    def is_centred(self) -> bool:
        """True if the dense form of this sparse table differs from `X` by an offset."""
        return self.feature_offset is not None and bool(self.feature_offset.any())

    def can_densify(self) -> bool:
        """Return True if the dense form of the training and test rows fits in memory."""
        return can_allocate_dense(self._row_count, self.X.shape[1])

    def to_dense(self) -> Self:
        """Return this sample of a sparse table as it would be if the table were stored dense."""
        assert self.feature_offset is not None
        assert self.X_test is not None
        if not self.can_densify():
            raise InputError(
                f"this estimator needs the sparse table as a dense array, and {self._row_count:,} x "
                f"{self.X.shape[1]:,} does not fit in memory; reduce `n` and `test_size`, or use min_norm, max_margin "
                "or penalised. With `fit_intercept: false`, a plug-in receives such a table as a sparse array"
            )
        X, X_test = to_dense(self.X) - self.feature_offset, to_dense(self.X_test) - self.feature_offset
        return replace(self, X=X, X_test=X_test, feature_offset=None)


def get_target_columns(sample: Sample) -> Array:
    """Return the targets of `sample` as one column or, with more than two classes, one column of signs for each."""
    return encode_one_vs_rest(sample.y, sample.classes) if sample.classes > 2 else sample.y[:, None]


def encode_score_targets(y: Array, n_classes: int) -> Array:
    """Return the targets `y` in the layout of one model's scores: (n,), or (n_classes, n) for more than two classes."""
    return encode_one_vs_rest(y, n_classes).T if n_classes > 2 else y


class FitStatus(IntEnum):
    """The result of a fit. Its `label` is the value of the column `outcome`."""

    INTERPOLATES = 0
    FITTED = 1  # The method does not try to interpolate.
    PREDICTED = 2
    LEAST_SQUARES = 3  # No model interpolates this sample.
    UNMIXED = 4  # The model interpolates, but the sampler's chains have not mixed.
    NO_INTERPOLATOR = 5
    MISSED_MARGIN = 6

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


# Fits with these statuses are counted, but excluded from the means.
EXCLUDED_STATUSES = [FitStatus.NO_INTERPOLATOR.label, FitStatus.MISSED_MARGIN.label]
NOT_INTERPOLATED = [FitStatus.LEAST_SQUARES.label, *EXCLUDED_STATUSES]
# The trials and their summary have these columns, so no axis or metric may have these names.
RESERVED_COLUMNS = {"trial", "estimator", "outcome", "classes", "cell", "key", "metric", "mean", "se", "trials"}


@dataclass(eq=False, slots=True)
class FitResult:
    """The models that a batch of methods fitted to one sample.

    Each array has one row for each method and, with more than two classes, a second axis for the class. A result
    with neither `coefs` nor `predict` has no models, and only reports its `columns`.
    """

    status: FitStatus | Array
    coefs: Array | None = None
    intercepts: Array | None = None
    predict: Callable[[Matrix], Array] | None = None  # It returns the scores of models that are not linear.
    transform: Callable[[Matrix], Array] | None = None  # The feature map to whose output `coefs` apply, if any.
    train_scores: Array | None = None  # The method sets them if it has computed them anyway.
    # Certificates and other diagnostics. A column with the name of a metric is that metric, such as a kernel's `norm`.
    columns: dict[str, Array | float] = field(default_factory=dict)
    # It returns the rounding error of each score of `predict`, within which the score is a tie.
    tie_tolerance: Callable[[Matrix], Array] | None = None
    is_averaged: bool = False  # The rows are random draws of one method, and each metric is their mean.
    has_infinite_scores: bool = False  # A large finite score stands for infinite log-odds.

    @property
    def is_excluded(self) -> bool:
        return isinstance(self.status, FitStatus) and self.status >= FitStatus.NO_INTERPOLATOR

    @property
    def is_linear(self) -> bool:
        """True if the models are linear in the sample's own features."""
        return self.coefs is not None and self.transform is None

    @property
    def has_models(self) -> bool:
        return self.coefs is not None or self.predict is not None

    def require_coefs(self) -> Array:
        """Return `coefs`, or raise an error if the models are not linear."""
        if self.coefs is None:
            raise InputError(
                "a metric of the coefficients needs a linear estimator, for regression or two classes, "
                "whose `coef_` and `intercept_` reproduce its predictions"
            )
        return self.coefs

    def iter_feature_blocks(self, X: Matrix) -> Iterator[Matrix]:
        """Yield the features to which `coefs` apply, for blocks of the rows `X`, so that memory use is bounded."""
        row_count = X.shape[0]
        entry_count = X.size if self.transform is None else row_count * self.require_coefs().shape[-1]
        block_size = max(row_count * FEATURE_BLOCK_ENTRIES // max(entry_count, 1), 1)
        for start in range(0, row_count, block_size):
            block = X if block_size >= row_count else X[start : start + block_size]
            yield block if self.transform is None else self.transform(block)

    def compute_scores(self, X: Matrix) -> Array:
        """Return the scores of each model on the rows `X`, which are along the last axis."""
        if self.predict is not None:
            return self.predict(X)
        assert self.intercepts is not None
        blocks = [multiply_coefs(features, self.require_coefs()) for features in self.iter_feature_blocks(X)]
        return np.concatenate(blocks, axis=-1) + self.intercepts[..., None]


def multiply_coefs(X: Matrix, coefs: Array) -> Array:
    """Return the products of the n rows of `X` with `coefs` of shape (..., d), with the shape (..., n)."""
    return (X @ coefs.reshape(-1, coefs.shape[-1]).T).T.reshape(*coefs.shape[:-1], -1)
