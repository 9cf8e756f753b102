"""Detection of columns that are probably not features: row indices, IDs and train/test indicators.

A detected column is never dropped. It raises an error that asks the user to state its role.
"""

import re
from collections.abc import Sequence

import numpy as np

from interpolab.common.arrays import Array, to_dense
from interpolab.datasets.dataset import Matrix

_IDENTIFIER_NAME = re.compile(
    r"(?i:#|id|idx|index|level_0|row|no\.?|nr\.?|(sample|patient|subject|case|record|row)([ _.-]?(id|no\.?|number))?)"
    r"|(?i:.*[ _.-]id)|.*[a-z]I[Dd]"
)
_PLACEHOLDER_NAME = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.1")
_INDICATOR_PATTERN = r"((is|in)[ _.-]?)?({})([ _.-]?(set|flag|split|rows?))?"
_TRAIN_INDICATOR_NAME = re.compile(_INDICATOR_PATTERN.format("train|training"), re.IGNORECASE)
_TEST_INDICATOR_NAME = re.compile(_INDICATOR_PATTERN.format("test|testing|val|validation|hold[ _-]?out"), re.IGNORECASE)
_PARTITION_NAME = re.compile(
    r"split|partition|subset|(k|cv)?[ _.-]?fold|train[ _./-]?test([ _.-]?split)?", re.IGNORECASE
)
_MAX_PARTITION_COUNT = 10
_MIN_ROWS_FOR_ORDER_TEST = 14  # With fewer rows, one of many integer columns is sorted by chance.
_RARE_COLUMN_RATIO = 100  # Distinct integers are suspicious if at most one column in this many has them.


def is_placeholder_name(name: str) -> bool:
    """Return whether `name` is what pandas, R or a spreadsheet writes above row names."""
    return _PLACEHOLDER_NAME.fullmatch(name) is not None


def is_identifier_name(name: str) -> bool:
    return _IDENTIFIER_NAME.fullmatch(name.strip()) is not None


def is_test_indicator_name(name: str) -> bool:
    """Return whether a column called `name` suggests that 1 marks a held-out row, as `is_test` does."""
    return _TEST_INDICATOR_NAME.fullmatch(name.strip()) is not None


def is_row_counter(name: str, cells: Sequence[str]) -> bool:
    """Return whether the column `name` with `cells` is the unnamed count from 0 or 1 that pandas and R write."""
    counters = ([str(start + index) for index in range(len(cells))] for start in (0, 1))
    return is_placeholder_name(name) and list(cells) in counters


def find_split_indicators(X: Matrix, names: Sequence[str]) -> list[int]:
    """Return the indices of the columns of `X` whose `names` and values suggest that they assign rows to splits."""
    indices = []
    for index, name in enumerate(names):
        is_flag = _TRAIN_INDICATOR_NAME.fullmatch(name) or is_test_indicator_name(name)
        if is_flag or _PARTITION_NAME.fullmatch(name):
            values = np.unique(to_dense(X[:, [index]]))
            if len(values) > 1 and np.isin(values, range(2 if is_flag else _MAX_PARTITION_COUNT + 1)).all():
                indices.append(index)
    return indices


def find_identifier_columns(X: Matrix, names: Sequence[str]) -> list[int]:
    """Return the indices of the columns of `X` whose `names` suggest an ID, or whose values count the rows."""
    row_count, column_count = X.shape
    is_identifier = np.array([is_identifier_name(name) for name in names], dtype=bool)
    if isinstance(X, np.ndarray):
        candidates = np.flatnonzero(X[0] % 1 == 0)
    else:
        # The values of an ID are distinct, so at most one is zero.
        candidates = np.flatnonzero(np.bincount(X.indices, minlength=column_count) >= row_count - 1)
    values: Array = to_dense(X[:, candidates])
    is_integer = (values == np.round(values)).all(axis=0)
    integer_columns = candidates[is_integer]
    values = values[:, is_integer]

    steps = np.diff(values, axis=0)
    sorted_steps = np.diff(np.sort(values, axis=0), axis=0)
    is_identifier[integer_columns] |= (steps == 1).all(axis=0)
    if row_count >= _MIN_ROWS_FOR_ORDER_TEST:
        is_monotonic = (steps > 0).all(axis=0) | (steps < 0).all(axis=0)
        is_identifier[integer_columns] |= is_monotonic | (sorted_steps == 1).all(axis=0)
    is_distinct = (sorted_steps > 0).all(axis=0)
    if is_distinct.sum() <= max(column_count // _RARE_COLUMN_RATIO, 1):
        # Distinct integers in the first or last column are suspicious if the other columns are not like that.
        is_identifier[integer_columns] |= is_distinct & np.isin(integer_columns, [0, column_count - 1])
    return np.flatnonzero(is_identifier).tolist()
