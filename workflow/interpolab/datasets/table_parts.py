"""A table's own training and test parts, given by a split column or by two files."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError
from interpolab.datasets.dataset import Matrix
from interpolab.datasets.identifiers import is_test_indicator_name
from interpolab.datasets.labels import format_label, normalize_labels, normalize_text
from interpolab.datasets.messages import format_examples
from interpolab.datasets.raw_dataset import RawDataset, RawTargets

_TRAIN_WORDS, _TEST_WORDS = ["train", "training"], ["test", "testing"]
_TRUE_WORDS, _FALSE_WORDS = ["1", "true", "t", "yes", "y"], ["0", "false", "f", "no", "n"]


def parse_split_column(source: Path | str, name: str, markers: Array, locate_sample: Callable[[int], str]) -> Array:
    """Return the mask of the test rows, from the `markers` in the split column `name` of `source`."""
    words = normalize_labels(markers)
    is_test = np.isin(words, _TEST_WORDS + _FALSE_WORDS)
    is_invalid = ~(is_test | np.isin(words, _TRAIN_WORDS + _TRUE_WORDS))
    if is_invalid.any():
        index = int(is_invalid.argmax())
        raise InputError(
            f"{source}, {locate_sample(index)}: `split_column` holds {format_label(markers[index])!r}; "
            "expected train, 1 or true for a training row, and test, 0 or false for a test row"
        )
    if is_test_indicator_name(name) and not np.isin(words, _TRAIN_WORDS + _TEST_WORDS).all():
        raise InputError(
            f"{source}: in a `split_column`, 1 or true marks a training row, but the name {name!r} suggests the "
            "opposite; fill the column with the words train and test"
        )
    return is_test


def concatenate_parts(train: RawDataset, test: RawDataset) -> RawDataset:
    """Return the rows of `train` followed by those of `test`, whose columns are matched by name if they have names."""
    train_count, test_count = train.X.shape[0], test.X.shape[0]
    train_name, test_name = Path(train.source).name, Path(test.source).name
    if train_name == test_name:
        train_name, test_name = str(train.source), str(test.source)
    feature_order = _match_columns(train, test, train.feature_columns, test.feature_columns)
    category_order = _match_columns(train, test, list(train.categories), list(test.categories))
    test_categories = list(test.categories.values())

    def combine_locators(locate_train: Callable[[int], str], locate_test: Callable[[int], str]) -> Callable[[int], str]:
        return lambda index: (
            f"{locate_train(index)} of {train_name}"
            if index < train_count
            else f"{locate_test(index - train_count)} of {test_name}"
        )

    source = f"{train.source} and {test.source}"
    locate_sample = combine_locators(train.locate_sample, test.locate_sample)
    target_parts = [train.targets.values, test.targets.values]
    if not all(part.dtype.kind in "biuf" for part in target_parts):
        target_parts = [part.astype(object) for part in target_parts]
    return replace(
        train,
        source=source,
        X=_stack_rows(train.X, test.X[:, feature_order]),
        targets=RawTargets(np.concatenate(target_parts), source, train.targets.origin, locate_sample),
        locate_sample=locate_sample,
        messages=train.messages + [f"In {test_name}: {message}" for message in test.messages],
        categories={
            column: np.concatenate([values, test_categories[index]])
            for (column, values), index in zip(train.categories.items(), category_order, strict=True)
        },
        is_test=np.repeat([False, True], [train_count, test_count]),
    )


def _match_columns(train: RawDataset, test: RawDataset, train_columns: list[int], test_columns: list[int]) -> list[int]:
    """Return, for each of `train_columns`, the index in `test_columns` of the column with the same name."""
    train_names = [normalize_text(train.column_names[column]) for column in train_columns]
    test_names = [normalize_text(test.column_names[column]) for column in test_columns]
    has_names = any(train_names) and any(test_names)
    if len(train_names) == len(test_names) and (train_names == test_names or not has_names):
        return list(range(len(test_names)))
    index_by_name = {name: index for index, name in enumerate(test_names)}
    if len(index_by_name) == len(test_names) and sorted(train_names) == sorted(test_names):
        return [index_by_name[name] for name in train_names]
    unmatched = sorted(set(train_names) ^ set(test_names)) if has_names else []
    raise InputError(
        f"the features of {train.source} ({len(train_names):,}) do not match those of {test.source} "
        f"({len(test_names):,})" + (f": only one has {format_examples(unmatched)}" if unmatched else "")
    )


def _stack_rows(top: Matrix, bottom: Matrix) -> Matrix:
    if isinstance(top, np.ndarray) and isinstance(bottom, np.ndarray):
        return np.concatenate([top, bottom])
    from scipy.sparse import csr_array, vstack

    return vstack([csr_array(top), csr_array(bottom)], format="csr")
