"""The join of a label file to the samples of a table, by sample name or by position."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError
from interpolab.datasets.identifiers import is_row_counter
from interpolab.datasets.label_files import LabelFile
from interpolab.datasets.labels import MISSING_MARKERS, find_missing_labels, normalize_text
from interpolab.datasets.messages import describe_dropped, format_examples
from interpolab.datasets.number_parsing import is_numeric_string
from interpolab.datasets.raw_dataset import RawTargets


def normalize_sample_name(name: str) -> str:
    """Return a join key that is equal for the ways in which a spreadsheet rewrites `name`, such as 007, 7 and 7.0."""
    name = normalize_text(name)
    digits = name.removesuffix(".0")
    return (digits.lstrip("0") or "0") if digits.isdecimal() else name


@dataclass(frozen=True)
class KeyColumn:
    """A column that may hold the sample names."""

    index: int
    name: str
    cells: list[str]

    @cached_property
    def keys(self) -> list[str]:
        return [normalize_sample_name(cell) for cell in self.cells]

    @cached_property
    def distinct_keys(self) -> set[str]:
        return set(self.keys) - MISSING_MARKERS

    @property
    def is_mostly_distinct(self) -> bool:
        """Whether the distinct keys exceed half of the non-missing keys. `_validate_key_pair` reports duplicates."""
        return 2 * len(self.distinct_keys) > sum(key not in MISSING_MARKERS for key in self.keys)


@dataclass(frozen=True)
class KeyPair:
    """A column of the table and a column of the label file, on which the two could be joined."""

    table: KeyColumn
    labels: KeyColumn

    @cached_property
    def common_keys(self) -> set[str]:
        return self.table.distinct_keys & self.labels.distinct_keys

    @property
    def covers_table(self) -> bool:
        return self.table.distinct_keys <= self.labels.distinct_keys

    def match_rows(self) -> dict[int, int]:
        """Return the row of the label file for each sample of the table that has one."""
        row_by_key = {key: row for row, key in enumerate(self.labels.keys) if key not in MISSING_MARKERS}
        return {sample: row_by_key[key] for sample, key in enumerate(self.table.keys) if key in row_by_key}


@dataclass(frozen=True)
class JoinResult:
    sample_indices: Array  # The table's samples that have a label.
    targets: RawTargets
    messages: list[str]
    key_column: int | None  # The table's column of sample names, or None for a join by position.


def join_labels(
    source: Path | str,
    sample_count: int,
    table_columns: list[KeyColumn],
    label_file: LabelFile,
    keys_in_header: bool = False,
) -> JoinResult:
    """Join `label_file` to the `sample_count` samples of the table `source`, on one of its `table_columns`.

    `keys_in_header` means that each sample is a column of `source`, so the sample names are in its header.
    """
    settings = label_file.settings
    label_columns = [KeyColumn(j, label_file.column_names[j], cells) for j, cells in label_file.name_candidates.items()]
    if not (settings.sample_column or keys_in_header):
        table_columns = [column for column in table_columns if not is_row_counter(column.name, column.cells)]
    if settings.join_by == "position" or label_file.is_cls or not (table_columns or label_columns):
        return _join_by_position(source, sample_count, label_file)
    if not (table_columns and label_columns):
        unnamed_file = Path(label_file.path if table_columns else source).name
        raise InputError(
            f"{label_file.path} cannot be joined to {source}: {unnamed_file} "
            "has no sample names. If both list the same samples in the same order, set `join_by: position`; "
            "if the names are numbers, set `sample_column`"
        )
    pair = _select_key_pair(source, table_columns, label_columns, label_file, keys_in_header)
    _validate_key_pair(source, pair, label_file)
    cells_and_keys = zip(pair.labels.cells, pair.labels.keys, strict=True)
    unmatched = [cell for cell, key in cells_and_keys if key not in pair.table.distinct_keys]
    messages = describe_dropped(unmatched, "label", "whose sample is not in the table")
    return _build_result(label_file, pair.match_rows(), pair.table.cells, messages, pair.table.index)


def _join_by_position(source: Path | str, sample_count: int, label_file: LabelFile) -> JoinResult:
    if label_file.settings.test_path:
        raise InputError(
            f"{label_file.path} does not name its samples, so it cannot label both `path` and `test_path`; "
            "add sample names, put the labels in the tables, or set `loader`"
        )
    if len(label_file.labels) != sample_count:
        raise InputError(
            f"{label_file.path} has {len(label_file.labels)} labels and {source} has {sample_count} samples, "
            "so they cannot be paired in order; check `header` and `label_header`"
        )
    sample_names = [f"number {index + 1}" for index in range(sample_count)]
    messages = [f"The {sample_count} labels were paired with the samples in order, and not by name."]
    return _build_result(label_file, {index: index for index in range(sample_count)}, sample_names, messages, None)


def _select_key_pair(
    source: Path | str,
    table_columns: list[KeyColumn],
    label_columns: list[KeyColumn],
    label_file: LabelFile,
    keys_in_header: bool,
) -> KeyPair:
    """Return the pair of `table_columns` and `label_columns` that name the same samples, if it is unambiguous."""
    pairs = [KeyPair(left, right) for left in table_columns for right in label_columns]
    pairs = [pair for pair in pairs if pair.table.is_mostly_distinct and pair.labels.is_mostly_distinct]
    pairs = [pair for pair in pairs if len(pair.common_keys) > 1]
    if not pairs:
        raise InputError(
            f"{label_file.path} cannot be joined to {source}: they do not name the same samples "
            f"({format_examples(label_columns[0].cells)} against {format_examples(table_columns[0].cells)}); "
            "check `features_in_rows` and `sample_column`"
        )
    suggested_column = pairs[0].labels.name or pairs[0].labels.index + 1
    text_pairs = [pair for pair in pairs if not all(map(is_numeric_string, pair.common_keys))]
    # Numeric keys can match by accident, as any two row counters do, so they need further evidence.
    if label_file.settings.sample_column:
        same_name = [
            pair for pair in pairs if normalize_text(pair.table.name) == normalize_text(pair.labels.name) != ""
        ]
        numeric_pairs = [pair for pair in pairs if pair.covers_table or not is_row_counter("", pair.table.cells)]
        pairs = same_name or text_pairs or numeric_pairs
    else:
        is_only_candidate = keys_in_header and len(label_columns) == 1 and label_columns[0].name
        pairs = text_pairs or [pair for pair in pairs if is_only_candidate and pair.covers_table]
    if not pairs:
        raise InputError(
            f"{label_file.path} and {source} have only numbers in common, which may be row numbers; if column "
            f"{suggested_column!r} does name the samples, set `sample_column` to it, and use that name in both files"
        )
    if any(pair.match_rows() != pairs[0].match_rows() for pair in pairs[1:]):
        raise InputError(
            f"{label_file.path} can be joined to {source} in {len(pairs)} ways; "
            "set `sample_column` to the name that the column of sample names has in both files"
        )
    return pairs[0]


def _validate_key_pair(source: Path | str, pair: KeyPair, label_file: LabelFile) -> None:
    """Raise InputError if the header of `label_file` is a sample name, or a common key is duplicated."""
    header_key = normalize_sample_name(pair.labels.name)
    if header_key in pair.table.distinct_keys - pair.labels.distinct_keys and label_file.settings.label_header is None:
        raise InputError(
            f"{label_file.path}: the first line was read as a header, but {pair.labels.name!r} is a sample name; "
            "set `label_header`"
        )
    for path, column in ((source, pair.table), (label_file.path, pair.labels)):
        duplicates = [
            (key, count) for key, count in Counter(column.keys).items() if count > 1 and key in pair.common_keys
        ]
        if duplicates:
            key, count = duplicates[0]
            raise InputError(f"{path}: sample {column.cells[column.keys.index(key)]!r} is named {count} times")


def _build_result(
    label_file: LabelFile,
    row_by_sample: dict[int, int],
    sample_names: list[str],
    messages: list[str],
    key_column: int | None,
) -> JoinResult:
    """Return the join given by `row_by_sample`, without the samples whose label is missing."""
    is_missing = find_missing_labels(label_file.labels, label_file.settings.chosen_classes)
    row_by_sample = {sample: row for sample, row in row_by_sample.items() if not is_missing[row]}
    if len(row_by_sample) < 2:
        raise InputError(
            f"{label_file.path} has a label for {len(row_by_sample)} of the table's samples; check `label`"
        )
    unlabelled = [name for sample, name in enumerate(sample_names) if sample not in row_by_sample]
    messages = label_file.messages + describe_dropped(unlabelled, "sample", "without a label") + messages
    targets = label_file.get_targets(np.array(list(row_by_sample.values())))
    return JoinResult(np.array(list(row_by_sample)), targets, messages, key_column)
