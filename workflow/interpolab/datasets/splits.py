"""Splits of a dataset into training and test rows, and their preprocessing for a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
from pydantic import field_validator

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError
from interpolab.common.schema import ConfigModel, Positive
from interpolab.datasets.dataset import Dataset, Matrix
from interpolab.datasets.noise import convert_fraction_to_count, flip_labels
from interpolab.datasets.scaling import ColumnScaler, Scaling, fit_scaler, impute_means, remove_rounding_noise


class SplitSettings(ConfigModel):
    """The settings for splitting and scaling a table."""

    test_size: Positive = 0.2  # A fraction of the rows, or their number.
    scaling: Scaling = "standard"
    scale_on: Literal["train", "all"] = "train"
    fit_intercept: bool = True

    @field_validator("test_size")
    @classmethod
    def _validate_test_size(cls, size: float) -> float:
        if size > 1 and size % 1:
            raise ValueError("should be a fraction below 1 or an integer number of rows")
        return size

    def count_test_rows(self, row_count: int) -> int:
        """Return the number of test rows in a random split of `row_count` rows."""
        return convert_fraction_to_count(self.test_size, row_count) if self.test_size < 1 else int(self.test_size)


@dataclass(frozen=True)
class Split:
    """The preprocessed training and test rows of one trial."""

    X_train: Matrix
    noisy_targets: Array  # The training targets, with one row per noise level.
    X_test: Matrix
    y_test: Array
    feature_offset: Array | None  # For sparse storage, the vector to subtract from each row to complete the centering.


def draw_table_rows(
    dataset: Dataset, settings: SplitSettings, rng: np.random.Generator, train_size: int | None = None
) -> tuple[Array, Array]:
    """Return the indices of the training rows and of the test rows of one split of `dataset`.

    `train_size` keeps only the first training rows, so that the points of a learning curve share their test rows.
    """
    if dataset.test_row_count:
        return draw_official_rows(dataset, rng, train_size)
    row_count = len(dataset.y)
    test_count = settings.count_test_rows(row_count)
    available = row_count - test_count
    if available < 2:
        raise InputError(f"test_size={settings.test_size:g} leaves fewer than 2 of the {row_count} rows to train on")
    if train_size is not None and not 2 <= train_size <= available:
        raise InputError(
            f"n={train_size} must be between 2 and {available}: "
            f"test_size={settings.test_size:g} leaves {available} of the {row_count} rows to train on"
        )
    order = rng.permutation(row_count)
    return order[test_count:][:train_size], order[:test_count]


def draw_official_rows(dataset: Dataset, rng: np.random.Generator, train_size: int | None) -> tuple[Array, Array]:
    """Return `train_size` random rows (by default all) of the training part of `dataset`, and its entire test part."""
    available = len(dataset.y) - dataset.test_row_count
    if train_size is not None and train_size > available:
        raise InputError(f"n={train_size:,} exceeds the {available:,} rows of the official training part")
    return rng.permutation(available)[:train_size], np.arange(available, len(dataset.y))


def draw_replicate_rows(dataset: Dataset, train_rows: Array, test_rows: Array, rng: np.random.Generator) -> Array:
    """Return a second training set that is disjoint from `train_rows` and `test_rows`, for bias and variance."""
    candidates = np.arange(len(dataset.y) - dataset.test_row_count)
    unused = np.setdiff1d(candidates, np.concatenate([train_rows, test_rows]))
    if len(unused) < len(train_rows):
        available = len(unused) + len(train_rows)
        raise InputError(
            f"bias and variance need two disjoint training sets: n={len(train_rows)} exceeds half of the {available} "
            f"rows that are available for training; `n` can be {available // 2}"
        )
    return rng.permutation(unused)[: len(train_rows)]


def build_split(
    dataset: Dataset,
    settings: SplitSettings,
    train_rows: Array,
    test_rows: Array,
    rng: np.random.Generator,
    noise_levels: Sequence[float],
) -> Split:
    """Impute and scale the `train_rows` and `test_rows` of `dataset`, and add noise to the training targets.

    Each of `noise_levels` is the fraction of flipped labels, or for regression the standard deviation of the added
    noise relative to that of the training targets. Columns are centered only if `settings.fit_intercept` is true,
    because centering would give a model without an intercept an implicit one.
    """
    X = impute_means(dataset.X[train_rows], dataset.X) if dataset.has_missing_values else dataset.X
    if settings.scale_on == "train":
        X_train = X[train_rows].astype(float, copy=False)
        scaler = fit_scaler(X_train, settings.scaling, settings.fit_intercept)
        X_train = scaler.transform(X_train, is_fitted_data=True)
        X_test = scaler.transform(X[test_rows].astype(float, copy=False))
    else:
        if dataset.has_missing_values:
            scaled, scaler = _scale_all_rows(X, settings.scaling, settings.fit_intercept)
        else:
            scaled, scaler = _scale_dataset(dataset, settings.scaling, settings.fit_intercept)
        X_train, X_test = scaled[train_rows], scaled[test_rows]
        if settings.fit_intercept:
            remove_rounding_noise(X_train, X[train_rows])

    y = dataset.y[train_rows]
    if dataset.n_classes:
        noisy_targets = flip_labels(rng, y, noise_levels, dataset.n_classes)
    else:
        noisy_targets = y + np.outer(noise_levels, y.std() * rng.standard_normal(len(y)))
    feature_offset = None if isinstance(X, np.ndarray) else scaler.sparse_offset
    return Split(X_train, noisy_targets, X_test, dataset.y[test_rows], feature_offset)


def _scale_all_rows(X: Matrix, scaling: Scaling, center: bool) -> tuple[Matrix, ColumnScaler]:
    X = X.astype(float)
    scaler = fit_scaler(X, scaling, center)
    return scaler.transform(X, is_fitted_data=True), scaler


@lru_cache(maxsize=1)
def _scale_dataset(dataset: Dataset, scaling: Scaling, center: bool) -> tuple[Matrix, ColumnScaler]:
    """Scale all rows of `dataset`. The result is the same for every split, so it is cached."""
    return _scale_all_rows(dataset.X, scaling, center)
