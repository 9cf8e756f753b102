"""Extraction of features and targets from a matrix, which comes from a file or from memory."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np

from interpolab.common.arrays import Array, to_dense
from interpolab.common.errors import InputError
from interpolab.datasets.archives import Archive
from interpolab.datasets.columns import get_column_index, get_text_column_indices, is_column_number
from interpolab.datasets.dataset import Matrix, get_stored_values
from interpolab.datasets.formats import TableFormat
from interpolab.datasets.joins import join_labels
from interpolab.datasets.label_files import LabelFile
from interpolab.datasets.labels import format_label
from interpolab.datasets.messages import format_examples
from interpolab.datasets.raw_dataset import RawDataset, RawTargets
from interpolab.datasets.table_parts import parse_split_column


def _locate_sample(index: int) -> str:
    return f"sample {index + 1}"


def build_targets(source: Path | str, labels: Array, origin: str) -> RawTargets:
    """Wrap `labels`, a vector or a single row or column, which `origin` describes within `source`."""
    return RawTargets(np.atleast_1d(np.squeeze(labels)), source, origin, _locate_sample)


def extract_from_archive(archive: Archive, settings: TableFormat, label_file: LabelFile | None) -> RawDataset:
    """Return the features in `archive`, with labels from `label_file`, from another array or from a column."""
    path = archive.path
    key = archive.get_key(settings.features, "features")
    if len(shape := archive.headers[key].shape) != 2:
        raise InputError(f"{path}, array {settings.features!r}: has shape {shape}, but a table must have two axes")
    label = settings.label or "y"
    labels: LabelFile | RawTargets | None = label_file
    if not label_file and (archive.find_keys(label) or not is_column_number(label)):
        label = archive.get_key(label, "label", " to an array's name or a column's number, or set `label_file`")
        labels = build_targets(path, archive.read_dense(label), f"array {label!r}")
    X = archive.read_array(key)
    if settings.features_in_rows:
        X = X.T if isinstance(X, np.ndarray) else X.T.tocsr()
    return extract_from_matrix(path, X, labels, settings)


def convert_labels(source: Path | str, y: object) -> Array:
    """Return a copy of `y` as an array of numbers or strings, with NaN where a label is missing."""
    import pandas as pd

    try:
        labels = np.array(y)
        return np.array(np.where(pd.isna(labels), np.nan, labels).tolist()) if labels.dtype == object else labels
    except ValueError as error:
        raise InputError(f"{source}: X and y must be rectangular arrays") from error


def extract_from_arrays(source: Path | str, X: object, y: object, settings: TableFormat) -> RawDataset:
    """Return a copy of `X`, an array, a sparse matrix or a data frame with a row per sample, labelled by `y`."""
    import pandas as pd
    from scipy import sparse

    if np.ma.is_masked(X) or np.ma.is_masked(y):
        raise InputError(f"{source}: some values are masked; replace them with NaN and set `missing`")
    targets = build_targets(source, convert_labels(source, y), "y")
    if not isinstance(X, pd.DataFrame):
        try:
            matrix = sparse.csr_array(cast(Matrix, X), copy=True) if sparse.issparse(X) else np.array(X)
        except ValueError as error:
            raise InputError(f"{source}: X and y must be rectangular arrays") from error
        return extract_from_matrix(source, matrix, targets, settings)

    if isinstance(y, pd.Series | pd.DataFrame) and len(y) == len(X) and not y.index.equals(X.index):
        raise InputError(
            f"{source}: X and y have different indexes; "
            "use y.loc[X.index], or y.to_numpy() if they list the same samples in the same order"
        )
    is_text = np.array([dtype.kind not in "biuf" for dtype in X.dtypes], bool)
    matrix = np.zeros(X.shape)
    matrix[:, ~is_text] = X.loc[:, ~is_text].to_numpy(float, na_value=np.nan)
    text_columns = {j: X.iloc[:, j].to_numpy(object, na_value="") for j in np.flatnonzero(is_text).tolist()}
    return extract_from_matrix(source, matrix, targets, settings, [str(name) for name in X.columns], text_columns)


def extract_from_matrix(
    source: Path | str,
    X: Matrix,
    labels: LabelFile | RawTargets | None,
    settings: TableFormat,
    names: list[str] | None = None,
    text_columns: Mapping[int, Array] | None = None,
) -> RawDataset:
    """Assign roles to the columns of `X`. If `labels` is None, they are in the column that `settings.label` numbers.

    A data frame also has column `names`, and `text_columns`: the values of its non-numeric columns, by index.
    """
    if X.ndim != 2 or X.dtype.kind not in "biuf":
        raise InputError(f"{source}: the features must be a matrix of real numbers, not {X.dtype} of shape {X.shape}")
    column_names = names or [""] * X.shape[1]
    text_by_column = text_columns or {}
    excluded = {get_column_index(source, column_names, name, "id_columns") for name in settings.id_columns}
    categorical, split_column = get_text_column_indices(source, column_names, settings)
    samples = np.arange(X.shape[0])
    messages = []
    if isinstance(labels, LabelFile):
        result = join_labels(source, len(samples), [], labels)
        samples, messages, labels = result.sample_indices, result.messages, result.targets
        X = X[samples]
    elif labels is None:
        label = get_column_index(source, column_names, settings.label or "", "label")
        excluded.add(label)
        labels = build_targets(source, to_dense(X[:, [label]]), f"column {label + 1}")
    if labels.values.shape != samples.shape:
        raise InputError(
            f"{source}: features of shape {X.shape} do not match labels of shape {labels.values.shape}; "
            + ("check `features_in_rows`" if labels.origin != "y" else "X needs a row for each label")
        )
    if settings.task == "regression" and labels.values.dtype.kind not in "biuf":
        raise InputError(f"{source}: the targets for regression must be real numbers, not {labels.values.dtype}")

    def get_texts(column: int) -> Array:
        values = text_by_column[column] if column in text_by_column else to_dense(X[:, [column]])[:, 0]
        return np.array([format_label(value) for value in values], dtype=object)

    non_numeric = sorted({*excluded, *categorical} | ({split_column} if split_column is not None else set()))
    if undeclared := [column_names[column] for column in text_by_column if column not in non_numeric]:
        raise InputError(
            f"{source}: column {format_examples(undeclared, 30)} does not hold numbers; "
            "list it in `categorical`, or in `id_columns` if it is not a feature"
        )
    features = np.delete(np.arange(len(column_names)), np.array(non_numeric, dtype=int))
    raw = RawDataset(
        source=source,
        X=(X[:, features] if non_numeric else X).astype(float, copy=False),
        targets=labels,
        column_names=column_names,
        feature_columns=features.tolist(),
        locate_sample=lambda index: _locate_sample(samples[index]),
        locate_column=lambda column: f"feature {column_names[column] or int(column) + 1!r}",
        messages=messages,
        categories={column: get_texts(column) for column in categorical if column not in excluded},
    )
    if np.isinf(get_stored_values(raw.X)).any():
        rows, columns = (cast(Array, abs(raw.X)) == np.inf).nonzero()
        location = f"{raw.locate_sample(rows[0])}, {raw.locate_column(features[columns[0]])}"
        raise InputError(f"{source}, {location}: the value is infinite")
    if split_column is None:
        return raw
    is_test = parse_split_column(source, column_names[split_column], get_texts(split_column), raw.locate_sample)
    return replace(raw, is_test=is_test)
