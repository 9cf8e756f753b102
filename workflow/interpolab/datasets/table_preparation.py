"""The steps from a `RawDataset` to a `Dataset`: missing values, classes, one-hot encoding and duplicate rows."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError
from interpolab.datasets.columns import get_kept_column_indices
from interpolab.datasets.dataset import Dataset, Matrix, get_stored_values, to_int32_indices
from interpolab.datasets.duplicates import find_first_copies, select_samples_to_keep
from interpolab.datasets.formats import TableFormat
from interpolab.datasets.guards import MemoryLimit
from interpolab.datasets.identifiers import find_identifier_columns, find_split_indicators
from interpolab.datasets.labels import (
    check_test_classes,
    describe_merged_spellings,
    encode_classes,
    find_missing_labels,
    format_label,
    normalize_labels,
)
from interpolab.datasets.messages import describe_dropped, describe_split, format_count, format_examples
from interpolab.datasets.raw_dataset import RawDataset
from interpolab.datasets.table_parts import concatenate_parts

# A table is stored sparse if it has at least this many cells, and at most this fraction of them is nonzero.
_MIN_SPARSE_CELLS = 100_000
_MAX_SPARSE_DENSITY = 0.1
_TOTALS_RELATIVE_TOLERANCE = 1e-4
_MAX_LISTED_CLASSES = 20


def prepare_table(parts: list[RawDataset], settings: TableFormat, limit: MemoryLimit) -> Dataset:
    """Validate and encode `parts`, which is one table, or a training part and a test part."""
    if parts[0].X.shape[0] < 2:
        raise InputError(f"{parts[0].source} holds too few rows to be a table")
    for part in parts:
        _reject_totals_row(part)
    if len(parts) == 2 and settings.split_column:
        raise InputError(f"{parts[0].source} comes with its own test part, so it takes no `split_column`")
    raw = concatenate_parts(*parts) if len(parts) == 2 else parts[0]
    if settings.uses_official_split:
        if raw.is_test is None:
            raise InputError(f"{raw.source} has no test part for `split: official`; set `test_path` or `split_column`")
        raw = _select_rows(raw, np.argsort(raw.is_test, kind="stable"))
    raw = _handle_missing_values(_drop_empty_columns(raw), settings)

    if settings.task == "classification":
        targets = raw.targets
        classes = encode_classes(
            targets.source, targets.values, settings.negative, settings.positive, targets.locate_sample
        )
        raw = _select_rows(raw, classes.indices, classes.messages)
        y, n_classes = classes.y, classes.n_classes
    else:
        y, n_classes = _validate_regression_targets(raw), 0
    _reject_non_features(parts[0], settings)

    X, messages = _encode_categories(raw)
    messages = raw.messages + messages
    X = _select_storage(X, limit)
    is_kept, duplicate_messages = _find_rows_to_keep(raw, X, y, settings.uses_official_split)
    if not is_kept.all():
        X, y = _select_storage(X[is_kept], limit), y[is_kept]
    labels = raw.targets.values[is_kept]
    messages += duplicate_messages

    test_row_count = 0
    if raw.is_test is not None:
        test_count = int(raw.is_test[is_kept].sum())
        messages.append(describe_split(len(y) - test_count, test_count, "row", settings.uses_official_split))
        if settings.uses_official_split:
            test_row_count = test_count
            _check_official_split(raw, y, n_classes, test_row_count)
    contents = _describe_classes(labels, y) if n_classes else f"values from {y.min():g} to {y.max():g}"
    summary = f"Read {X.shape[0]:,} samples and {X.shape[1]:,} features, labelled by {raw.targets.origin}: {contents}."
    return Dataset(X, y, n_classes, int((~is_kept).sum()), [summary, *messages], test_row_count)


def _select_rows(raw: RawDataset, rows: Array, messages: list[str] | None = None) -> RawDataset:
    """Return the `rows` of `raw`, in that order, with `messages` appended."""
    raw = replace(raw, messages=raw.messages + (messages or []))
    if np.array_equal(rows, np.arange(raw.X.shape[0])):
        return raw
    targets = raw.targets
    return replace(
        raw,
        X=raw.X[rows],
        targets=replace(targets, values=targets.values[rows], locate_sample=lambda i: targets.locate_sample(rows[i])),
        locate_sample=lambda i: raw.locate_sample(rows[i]),
        categories={column: values[rows] for column, values in raw.categories.items()},
        is_test=None if raw.is_test is None else raw.is_test[rows],
    )


def _find_missing_cells(X: Matrix) -> tuple[Array, Array]:
    """Return the row and column indices of the NaNs in `X`, in row-major order."""
    is_missing = np.isnan(get_stored_values(X))
    if isinstance(X, np.ndarray):
        return np.divmod(np.flatnonzero(is_missing), max(X.shape[1], 1))
    entries = np.flatnonzero(is_missing)
    return np.searchsorted(X.indptr, entries, side="right") - 1, X.indices[entries]


def _drop_empty_columns(raw: RawDataset) -> RawDataset:
    """Return `raw` without the feature columns in which every value is missing."""
    row_count, feature_count = raw.X.shape
    is_empty = np.bincount(_find_missing_cells(raw.X)[1], minlength=feature_count) == row_count
    categories = {column: values for column, values in raw.categories.items() if not find_missing_labels(values).all()}
    if is_empty.all() and not categories:
        raise InputError(f"{raw.source} has no feature columns")
    columns = np.array(raw.feature_columns, dtype=int)
    empty_columns = [*columns[is_empty].tolist(), *(raw.categories.keys() - categories.keys())]
    if not empty_columns:
        return raw
    names = [raw.column_names[column] or column + 1 for column in sorted(empty_columns)]
    return replace(
        raw,
        X=raw.X[:, np.flatnonzero(~is_empty)],
        feature_columns=columns[~is_empty].tolist(),
        categories=categories,
        messages=raw.messages + describe_dropped(names, "feature", "with no values"),
    )


def _handle_missing_values(raw: RawDataset, settings: TableFormat) -> RawDataset:
    """Apply `settings.missing`. A row without a target cannot be imputed, so `mean` drops it too."""
    rows, features = _find_missing_cells(raw.X)
    columns = np.array(raw.feature_columns, dtype=int)[features]
    for column, values in raw.categories.items():
        missing_rows = np.flatnonzero(find_missing_labels(values))
        rows, columns = np.append(rows, missing_rows), np.append(columns, np.full(len(missing_rows), column))
    targets = raw.targets
    if settings.task == "regression":
        is_dropped = np.isnan(targets.values.astype(float))
    else:
        is_dropped = find_missing_labels(targets.values, settings.chosen_classes)

    messages = []
    if settings.missing == "error":
        if len(rows):
            raise InputError(
                f"{raw.source}, {raw.locate_sample(rows[0])}, {raw.locate_column(columns[0])}: the value is missing "
                f"({format_count(len(rows), 'cell')} in {format_count(len(set(rows)), 'row')} in all); "
                "set `missing` to drop_rows or mean"
            )
        if is_dropped.any():
            noun = "target" if settings.task == "regression" else "label"
            location = targets.locate_sample(int(is_dropped.argmax()))
            raise InputError(f"{targets.source}, {location}: the {noun} is missing; set `missing` to drop_rows")
    elif settings.missing == "drop_rows":
        is_dropped[rows] = True
    elif imputed_count := int((~is_dropped[rows]).sum()):
        messages.append(f"Each split fills {format_count(imputed_count, 'missing value')} with training means.")
    if (~is_dropped).sum() < 2:
        raise InputError(
            f"{raw.source}: missing: {settings.missing} leaves {(~is_dropped).sum()} of {len(is_dropped)} rows; "
            "list the columns that are mostly missing in `id_columns`, or set `missing` to mean"
        )
    reason = "with a missing value" if settings.missing == "drop_rows" else "with a missing target"
    messages += describe_dropped([raw.locate_sample(row) for row in np.flatnonzero(is_dropped).tolist()], "row", reason)
    return _select_rows(raw, np.flatnonzero(~is_dropped), messages)


def _encode_categories(raw: RawDataset) -> tuple[Matrix, list[str]]:
    """Return `raw.X` followed by the one-hot encoding of `raw.categories`, and messages that describe it.

    Categories are normalized as class labels are, and ordered by first appearance. A missing one gives NaNs.
    """
    if not raw.categories:
        return raw.X, []
    import pandas as pd
    from scipy.sparse import csr_array, hstack
    from sklearn.preprocessing import OneHotEncoder

    blocks = [csr_array(raw.X)]
    messages = []
    for values in raw.categories.values():
        is_missing = find_missing_labels(values)
        messages += describe_merged_spellings(values, "category")
        codes = pd.factorize(pd.Series(normalize_labels(values)).mask(is_missing))[0][:, None]
        category_count = max(codes.max() + 1, 1)
        indicators = OneHotEncoder(categories=[range(category_count)], handle_unknown="ignore").fit_transform(codes)
        missing_rows = csr_array(np.where(is_missing, np.nan, 0)[:, None]) @ csr_array(np.ones((1, category_count)))
        blocks.append(csr_array(indicators) + missing_rows)
    names = format_examples(raw.column_names[column] or column + 1 for column in raw.categories)
    X = hstack(blocks, format="csr")
    feature_count = format_count(X.shape[1] - raw.X.shape[1], "feature")
    return X, [
        *messages,
        f"One-hot encoded {format_count(len(raw.categories), 'column')} ({names}) as {feature_count}.",
    ]


def _select_storage(X: Matrix, limit: MemoryLimit) -> Matrix:
    """Return `X` as a CSR array if it is large and mostly zero, or if dense storage would exceed `limit`."""
    cell_count = X.shape[0] * X.shape[1]
    nonzero_count = np.count_nonzero(get_stored_values(X))
    is_mostly_zero = cell_count >= _MIN_SPARSE_CELLS and nonzero_count <= _MAX_SPARSE_DENSITY * cell_count
    if not is_mostly_zero and isinstance(X, np.ndarray):
        return np.ascontiguousarray(X)
    from scipy.sparse import csr_array

    X = csr_array(X)
    if not is_mostly_zero and limit.is_within_limit(cell_count=cell_count):
        return X.toarray()
    X.sum_duplicates()
    X.eliminate_zeros()
    return to_int32_indices(X)


def _iter_row_digests(X: Matrix) -> Iterator[bytes]:
    for row in range(X.shape[0]):
        if isinstance(X, np.ndarray):
            content = (X[row] + 0.0).tobytes()  # Adding zero turns -0.0 into 0.0.
        else:
            entries = slice(X.indptr[row], X.indptr[row + 1])
            content = X.indices[entries].tobytes() + X.data[entries].tobytes()
        yield hashlib.sha256(content).digest()


def _find_rows_to_keep(raw: RawDataset, X: Matrix, y: Array, is_official: bool) -> tuple[Array, list[str]]:
    """Return a mask of the rows of `X` to keep, and messages about its duplicate rows."""
    first_rows = find_first_copies(_iter_row_digests(X))
    is_first = first_rows == np.arange(len(y))
    conflicts = np.flatnonzero(y[first_rows] != y)
    if np.array_equal(select_samples_to_keep(first_rows, y, is_official), is_first):
        duplicates = [raw.locate_sample(row) for row in np.flatnonzero(~is_first).tolist()]
        return is_first, describe_dropped(duplicates, "row", "identical to an earlier one")
    message = f"Kept {format_count(int((~is_first).sum()), 'row')} with the same features as an earlier one."
    if len(conflicts):
        locations = f"{raw.locate_sample(first_rows[conflicts[0]])} and {raw.locate_sample(conflicts[0])}"
        message += f" Some differ in their target ({locations}), and no model interpolates both."
    return np.ones(len(y), dtype=bool), [message]


def _describe_classes(labels: Array, y: Array) -> str:
    """Return the first spelling in `labels` and the size of each class of `y`. A chosen group lists its members."""
    codes = np.unique(y)
    descriptions = []
    for code in codes[:_MAX_LISTED_CLASSES]:
        members = labels[y == code]
        first_indices = np.unique(normalize_labels(members), return_index=True)[1]
        names = format_examples(map(format_label, members[first_indices]), separator=" + ")
        descriptions.append(f"{names} ({len(members):,})")
    unlisted_count = len(codes) - len(descriptions)
    return ", ".join(descriptions) + (f" and {unlisted_count} more classes" if unlisted_count else "")


def _validate_regression_targets(raw: RawDataset) -> Array:
    targets = raw.targets
    y = targets.values.astype(float)
    if np.isinf(y).any():
        raise InputError(
            f"{targets.source}, {targets.locate_sample(int(np.isinf(y).argmax()))}: the target is infinite"
        )
    if np.ptp(y) == 0:
        raise InputError(f"{targets.source}: the target is {y[0]:g} in every row; check `label` and `task`")
    return y


def _check_official_split(raw: RawDataset, y: Array, n_classes: int, test_row_count: int) -> None:
    if test_row_count < 1 or len(y) - test_row_count < 2:
        raise InputError(
            f"{raw.source}: the official split has {len(y) - test_row_count} training and {test_row_count} test rows, "
            "and needs at least 2 and 1"
        )
    if n_classes:
        check_test_classes(raw.source, raw.targets.values, y, test_row_count)


def _reject_totals_row(raw: RawDataset) -> None:
    """Raise InputError if the last row of `raw` is the sum of the others."""
    if raw.X.shape[0] <= 3 or raw.X.shape[1] == 0:
        return
    last_row = raw.X[-1:].sum(axis=0)
    if np.abs(raw.X[:-1].sum(axis=0) - last_row).max() < _TOTALS_RELATIVE_TOLERANCE * np.abs(last_row).max():
        location = raw.locate_sample(raw.X.shape[0] - 1)
        raise InputError(f"{raw.source}, {location}: holds the totals of the other rows; remove it")


def _reject_non_features(raw: RawDataset, settings: TableFormat) -> None:
    """Raise InputError if a feature of `raw` that is not in `keep_columns` looks like an ID or a split indicator."""
    kept = get_kept_column_indices(raw.source, raw.column_names, settings.keep_columns)
    names = [raw.column_names[column] for column in raw.feature_columns]
    checks = [
        (find_identifier_columns, "an index or ID; list it in"),
        (find_split_indicators, "a train/test indicator; set `split_column` to it, or list it in"),
    ]
    for find_suspects, problem in checks:
        suspects = [raw.feature_columns[feature] for feature in find_suspects(raw.X, names)]
        if suspects := [column for column in suspects if column not in kept]:
            raise InputError(
                f"{raw.source}: column {raw.column_names[suspects[0]] or suspects[0] + 1!r} looks like {problem} "
                "`id_columns`, or in `keep_columns` if it is a feature"
            )
