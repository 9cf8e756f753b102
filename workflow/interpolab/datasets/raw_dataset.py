"""The unvalidated dataset that every table reader returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from interpolab.common.arrays import Array
from interpolab.datasets.dataset import Matrix


@dataclass(frozen=True)
class RawTargets:
    """The labels or regression targets as they were read, with their origin for messages."""

    values: Array  # For regression, numbers with NaN where one is missing.
    source: Path | str
    origin: str  # For example "column 'tissue'".
    locate_sample: Callable[[int], str]  # Maps an index to its location in `source`, such as "line 4".


@dataclass(frozen=True)
class RawDataset:
    """A table whose columns have been assigned their roles, before any row is dropped or any column encoded."""

    source: Path | str
    X: Matrix  # The numeric features, with NaN where a value is missing.
    targets: RawTargets
    column_names: list[str]  # The names of all columns of `source`, or "" where there is none.
    feature_columns: list[int]  # The index in `column_names` of each column of X.
    locate_sample: Callable[[int], str]  # Maps a row of X to its location in `source`.
    locate_column: Callable[[int], str]  # Maps an index in `column_names` to its location in `source`.
    messages: list[str]
    categories: dict[int, Array] = field(default_factory=dict)  # The text of each categorical column, by its index.
    is_test: Array | None = None  # The mask of the rows in the dataset's own test part, if it has one.
