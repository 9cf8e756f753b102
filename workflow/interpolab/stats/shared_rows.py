"""Dependence between trials that reuse the rows of one dataset, and the jackknife that estimates its effect."""

import numpy as np
import pandas as pd

from interpolab.common.arrays import Array
from interpolab.common.result_names import FOLD_COLUMNS, ROW_HASH_COLUMN

TEST_ERROR_METRICS = ("error", "risk")  # The metrics that the fold columns decompose.


def find_shared_rows(trials: pd.DataFrame) -> Array:
    """Return a mask of the rows of `trials` whose data is also used by other trials.

    The column `test_rows` marks splits of one dataset. Other samples share rows if any row hash occurs in two trials.
    """
    is_shared = trials["test_rows"].notna().to_numpy() if "test_rows" in trials else np.zeros(len(trials), bool)
    if ROW_HASH_COLUMN in trials and trials.groupby(ROW_HASH_COLUMN)["trial"].nunique().max() > 1:
        return is_shared | trials[ROW_HASH_COLUMN].notna().to_numpy()
    return is_shared


def supports_jackknife(trials: pd.DataFrame, metric: str) -> bool:
    """Return whether `trials` has the fold columns that give the dataset's sampling error of `metric`."""
    return metric in TEST_ERROR_METRICS and FOLD_COLUMNS[0] in trials and bool(trials[FOLD_COLUMNS[0]].notna().any())


def select_jackknife_inputs(trials: pd.DataFrame) -> pd.DataFrame:
    """Return the arguments of `compute_jackknife_deltas` as columns, for each row of `trials`.

    Its training fraction is 0 if the test set is fixed, because a test row then never trains another trial's model.
    """
    train_fractions = trials["train_rows"] / (trials["train_rows"] + trials["test_rows"])
    if "fixed_test_set" in trials:
        train_fractions = train_fractions.mask(trials["fixed_test_set"] == 1, 0)
    return pd.concat([train_fractions.rename("train fraction"), trials[["test_rows", *FOLD_COLUMNS]]], axis=1)


def compute_jackknife_deltas(train_fractions: Array, test_row_counts: Array, fold_errors: Array) -> Array:
    """Return the change in each test error when a fold of the dataset is left out, or 0 where there are no folds.

    `train_fractions` and `test_row_counts` have the shape (trial, point). `fold_errors` and the result have the shape
    (fold, trial, point).
    """
    deltas = (fold_errors.mean(axis=0) - fold_errors) / (len(fold_errors) - 1)
    # Bessel's correction: a fold's error is measured from the mean of the same test set.
    deltas *= test_row_counts / np.maximum(test_row_counts - 1, 1)
    # A fold's rows also train the models of other trials, which the test errors do not show. A difficult row is
    # assumed to raise the error of those models in proportion to the fraction of rows used for training.
    return np.nan_to_num((1 + np.nan_to_num(train_fractions).max()) * deltas)
