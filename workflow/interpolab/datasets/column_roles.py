"""Assignment of a role to each column of a sheet: feature, label, sample name or annotation.

A table with its features in rows is transposed first, so in this module a row is always a sample.
"""

import re
from collections import Counter

import numpy as np

from interpolab.common.errors import InputError
from interpolab.datasets.cell_grid import NUMBER, TEXT, Sheet
from interpolab.datasets.columns import (
    find_columns,
    get_column_index,
    get_kept_column_indices,
    get_text_column_indices,
    has_column,
    is_column_number,
)
from interpolab.datasets.formats import TableFormat
from interpolab.datasets.headers import strip_non_data_rows
from interpolab.datasets.identifiers import is_identifier_name, is_placeholder_name, is_row_counter
from interpolab.datasets.joins import KeyColumn, join_labels, normalize_sample_name
from interpolab.datasets.label_files import LabelFile
from interpolab.datasets.labels import MISSING_MARKERS, normalize_text
from interpolab.datasets.messages import describe_dropped, format_examples
from interpolab.datasets.number_parsing import is_numeric_string
from interpolab.datasets.raw_dataset import RawDataset, RawTargets
from interpolab.datasets.table_parts import parse_split_column

_MAX_LISTED_COLUMNS = 30
_HEADER_ALIGNMENT_HINT = "check that each name in the header is above its own column"


def extract_raw_dataset(sheet: Sheet, settings: TableFormat, label_file: LabelFile | None) -> RawDataset:
    """Return the features in `sheet`, with the labels from `label_file` if it is given, and else from the sheet."""
    reference = settings.label or "label"
    label_name = None if label_file or settings.features_in_rows or is_column_number(reference) else reference
    sheet = strip_non_data_rows(sheet, settings.header, detect_titles=settings.skip_rows is None, label_name=label_name)
    return _ColumnResolver(sheet, settings, label_file).build_raw_dataset()


class _ColumnResolver:
    """Narrows `samples`, the grid's rows of data, and collects `excluded`, the columns that are not features."""

    def __init__(self, sheet: Sheet, settings: TableFormat, label_file: LabelFile | None) -> None:
        self.settings = settings
        self.label_file = label_file
        self.path = sheet.grid.path
        self.messages = list(sheet.messages)
        self.is_transposed = settings.features_in_rows or sheet.features_in_rows
        self.grid = sheet.grid.transpose() if self.is_transposed else sheet.grid
        self.axis_name = "row" if self.is_transposed else "column"  # What a column of the grid is in the file.
        self.label_reference = settings.label or "label"

        self.samples = np.flatnonzero(self.grid.types.any(axis=1))
        self.names = self.grid.get_texts(self.samples[0])
        self.first_line_classes = self._find_first_line_classes()
        has_declared_names = sheet.features_in_rows or (sheet.has_declared_header and not self.is_transposed)
        self.has_header = has_declared_names or self._infer_header()
        if not self.has_header:
            self.names = [""] * len(self.names)
        declared_counts = (sheet.annotation_row_count, sheet.annotation_column_count)
        annotation_rows, annotation_columns = reversed(declared_counts) if self.is_transposed else declared_counts
        self.samples = self.samples[max(int(self.has_header), annotation_rows) :]
        if len(self.samples) < 2:
            raise InputError(f"{self.path} holds too few samples to be a table")
        self.excluded = set(range(annotation_columns))
        self._exclude_id_columns()
        self.categorical, self.split_column = get_text_column_indices(self.path, self.names, settings, self.axis_name)
        self.text_columns = {*self.categorical, self.split_column} - {None}
        # The user has stated the role of these columns, so no heuristic applies to them.
        self.declared = get_kept_column_indices(self.path, self.names, settings.keep_columns) | self.text_columns

    def build_raw_dataset(self) -> RawDataset:
        label = None if self.label_file else self._find_label_column()
        if label in self.text_columns:
            raise InputError(f"{self.path}: the label cannot also be in `categorical` or be the `split_column`")
        if self.is_transposed:
            self._exclude_annotation_samples(label)
        self._exclude_row_names()
        targets = self._read_targets(label) if label is not None else self._join_targets()
        resolved = self.excluded | self.declared | {label}
        self._check_unnamed_columns(resolved)
        self._exclude_uninformative_text(resolved)

        grid, samples, names = self.grid, self.samples, self.names
        non_numeric = self.excluded | self.text_columns | {label}
        features = [j for j in range(len(names)) if j not in non_numeric]
        grid.check_line_lengths(samples, np.delete(np.arange(len(names)), list(self.excluded)))
        is_test = None
        if self.split_column is not None:
            markers = grid.get_source_texts(samples, self.split_column)
            is_test = parse_split_column(self.path, names[self.split_column], markers, self._locate_sample)
        return RawDataset(
            source=self.path,
            X=grid.get_numbers(samples, features, names, self._advise_on_text(features)),
            targets=targets,
            column_names=names,
            feature_columns=features,
            locate_sample=self._locate_sample,
            locate_column=lambda column: grid.locate_column(column, names),
            messages=self.messages,
            categories={j: grid.get_source_texts(samples, j) for j in self.categorical if j not in self.excluded},
            is_test=is_test,
        )

    def _locate_sample(self, index: int) -> str:
        return self.grid.locate_row(self.samples[index])

    def _get_cells(self, column: int) -> list[str]:
        return self.grid.get_texts(self.samples, column)

    def _advise_on_text(self, features: list[int]) -> str:
        """Return the remedies for a text cell among the columns `features`, naming all of them that hold text."""
        has_text = (self.grid.types[self.samples] == TEXT).any(axis=0)
        text_columns = [self.names[j] or j + 1 for j in features if has_text[j]]
        advice = (
            "correct it, or list a column of categories in `categorical`, a train/test column as `split_column`, "
            "and any other non-feature in `id_columns`, or check `skip_rows` and `delimiter`"
        )
        if len(text_columns) > 1:
            advice += f". The {self.axis_name}s with text are {format_examples(text_columns, _MAX_LISTED_COLUMNS)}"
        return advice

    def _find_first_line_classes(self) -> set[str]:
        """Return the classes if the file's first line reads like ALL, ALL, AML and no line is named as the label."""
        if not self.is_transposed or self.label_file or self.settings.task == "regression":
            return set()
        if find_columns(self.names, "label"):
            return set()
        text_rows = self.samples[self.grid.types[self.samples, 0] == TEXT]
        repeated = {name: count for name, count in Counter(self.grid.get_texts(text_rows, 0)).items() if count > 1}
        holds_classes = len(repeated) > 1 and 2 * sum(repeated.values()) > len(self.samples)
        return set(repeated) if holds_classes and self.settings.label in (None, "1") else set()

    def _infer_header(self) -> bool:
        """Return whether the first row names the columns. Raise InputError if it could equally be a sample."""
        if self.settings.header is not None:
            return self.settings.header
        if not (self.label_file or self.first_line_classes or is_column_number(self.label_reference)):
            return True  # The label is given by name, which needs a header.
        first_row, other_rows = self.samples[0], self.samples[1:]
        types_above_numbers = self.grid.types[first_row, (self.grid.types[other_rows] == NUMBER).any(axis=0)]
        if np.sum(types_above_numbers == TEXT) > np.sum(types_above_numbers == NUMBER):
            return True
        first_cell = self.names[0]
        has_row_names = TEXT in self.grid.types[other_rows, 0] or is_row_counter("", self.grid.get_texts(other_rows, 0))
        if is_identifier_name(first_cell) or (is_placeholder_name(first_cell) and has_row_names):
            return True
        if first_cell in self.first_line_classes:
            return False
        noun = "column" if self.is_transposed else "line"
        raise InputError(
            f"{self.path}: the first {noun} could hold names or data; set `header` to true or false to say which"
        )

    def _find_label_column(self) -> int:
        if self.first_line_classes:
            return 0
        advice = ", `skip_rows` and `features_in_rows`, or set `label_file` or `loader`"
        return get_column_index(self.path, self.names, self.label_reference, "label", advice, self.axis_name)

    def _exclude_id_columns(self) -> None:
        """Exclude the `id_columns`. In a transposed table, one may also name a column of the file, that is a sample."""
        for name in self.settings.id_columns:
            may_be_sample = self.is_transposed and not has_column(self.names, name)
            if sample_indices := find_columns(self._get_cells(0), name) if may_be_sample else []:
                self.samples = np.delete(self.samples, sample_indices)
            else:
                self.excluded.add(get_column_index(self.path, self.names, name, "id_columns", "", self.axis_name))

    def _exclude_annotation_samples(self, label: int | None) -> None:
        """Drop the text columns of a transposed file, such as gene descriptions and detection calls, from `samples`."""
        sample_names = self._get_cells(0)
        types = self.grid.types[self.samples, 1:]
        if label != 0 and any(sample_names):
            first_named = next(i for i, name in enumerate(sample_names) if name)
            unnamed = [i for i, name in enumerate(sample_names) if not name and (i > first_named or NUMBER in types[i])]
            if unnamed:
                location = self._locate_sample(unnamed[0])
                raise InputError(f"{self.path}, {location}: has no name; {_HEADER_ALIGNMENT_HINT}")
        if not types[-1].any():
            location = self._locate_sample(-1)
            raise InputError(f"{self.path}, {location}: has a name and no values; {_HEADER_ALIGNMENT_HINT}")

        # A column that has a label is a sample even if it holds text, which is then reported as an error.
        if self.label_file:
            keys = {normalize_sample_name(name) for cells in self.label_file.name_candidates.values() for name in cells}
            has_label = [bool(name) and normalize_sample_name(name) in keys for name in sample_names]
        elif self.first_line_classes:
            has_label = [name in self.first_line_classes for name in sample_names]
        else:
            has_label = [normalize_text(cell) not in MISSING_MARKERS for cell in self._get_cells(label or 0)]
        is_annotation = (np.sum(types == TEXT, axis=1) > np.sum(types == NUMBER, axis=1)) & ~np.array(has_label)
        annotation_names = [sample_names[i] for i in np.flatnonzero(is_annotation)]
        self.messages += describe_dropped(annotation_names, "column", "of annotation")
        self.samples = self.samples[~is_annotation]

    def _exclude_row_names(self) -> None:
        """Exclude the columns with neither a name nor a value, and the leading unnamed columns of sample names."""
        has_values = self.grid.types[self.samples].any(axis=0)
        self.blank_columns = {j for j in np.flatnonzero(~has_values).tolist() if not self.names[j]}
        self.excluded |= self.blank_columns
        columns = (j for j in range(len(self.names)) if j not in self.blank_columns)
        for rank, j in enumerate(columns if self.has_header else []):
            # After the first column, accept only the names that pandas and R give to an index that they read back.
            if not is_placeholder_name(self.names[j]) or (rank and not self.names[j]):
                break
            if j not in self.declared and not (self.grid.numbers[self.samples, j] % 1 > 0).any():
                self.excluded.add(j)
        if self.is_transposed and TEXT in self.grid.types[self.samples, 0] and 0 not in self.text_columns:
            self.excluded.add(0)

    def _reject_label_copies(self, label_name: str, label: int | None) -> None:
        """Raise InputError if a feature is called `label_name`, with or without the suffix of a duplicate name."""
        if not label_name or is_numeric_string(label_name):
            return
        pattern = re.compile(rf"{re.escape(normalize_text(label_name))}(\.1|\.\.\.\d+)?")
        resolved = self.excluded | self.declared | {label}
        copies = [
            j for j, name in enumerate(self.names) if pattern.fullmatch(normalize_text(name)) and j not in resolved
        ]
        if copies:
            raise InputError(
                f"{self.path}, {self.grid.locate_column(copies[0], self.names)}: is named like the label; "
                f"list {copies[0] + 1} in `id_columns`, or in `keep_columns` if it is a feature"
            )

    def _read_targets(self, label: int) -> RawTargets:
        label_name = "" if self.first_line_classes else self.names[label]
        self._reject_label_copies(label_name, label)
        values = self.grid.get_targets(self.samples, label, self.names, self.settings.task)
        return RawTargets(values, self.path, f"{self.axis_name} {label_name or label + 1!r}", self._locate_sample)

    def _join_targets(self) -> RawTargets:
        """Join the label file, and drop the samples that it does not label."""
        label_file = self.label_file
        assert label_file
        candidates = [0]
        if not self.is_transposed:
            with_text = np.flatnonzero((self.grid.types[self.samples] == TEXT).any(axis=0))
            key_names = {normalize_text(label_file.column_names[j]) for j in label_file.name_candidates} - {""}
            same_name = [j for j, name in enumerate(self.names) if normalize_text(name) in key_names]
            candidates = sorted({*with_text.tolist(), *same_name, *self.excluded} - self.blank_columns)
        columns = [
            KeyColumn(j, self.names[j], self.grid.get_source_texts(self.samples, j).tolist()) for j in candidates
        ]
        result = join_labels(self.path, len(self.samples), columns, label_file, keys_in_header=self.is_transposed)
        self.samples = self.samples[result.sample_indices]
        if result.key_column is not None:
            self.excluded.add(result.key_column)
        self._reject_label_copies(label_file.column_names[label_file.label_column], None)
        self.messages += result.messages
        return result.targets

    def _check_unnamed_columns(self, resolved: set[int | None]) -> None:
        """Raise InputError for a column outside `resolved` that has no name, or that may number transposed samples."""
        if not self.has_header:
            return
        if self.is_transposed:
            first_line = self.grid.numbers[self.samples, 0]
            if 0 not in resolved and len(set(first_line)) == len(first_line) and (first_line % 1 == 0).all():
                raise InputError(
                    f"{self.path}: the first line could number the samples; "
                    "list 1 in `id_columns`, or in `keep_columns` if it is a feature"
                )
        elif unnamed := [j for j, name in enumerate(self.names) if is_placeholder_name(name) and j not in resolved]:
            location = self._locate_sample(int(np.argmax(self.grid.types[self.samples, unnamed[0]] > 0)))
            raise InputError(
                f"{self.path}, {location}, column {unnamed[0] + 1}: has no name; {_HEADER_ALIGNMENT_HINT}, "
                f"then list {unnamed[0] + 1} in `id_columns` or `keep_columns`"
            )

    def _exclude_uninformative_text(self, resolved: set[int | None]) -> None:
        """Exclude the text columns outside `resolved` whose values are all distinct or all equal."""
        dropped = []
        for j in np.flatnonzero((self.grid.types[self.samples] == TEXT).all(axis=0)).tolist():
            if j not in resolved:
                cells = self._get_cells(j)
                # A number with a unit, or a date, does not start with a letter.
                if len(set(cells)) in (1, len(cells)) and all(cell[0].isalpha() for cell in cells):
                    dropped.append(j)
        self.excluded.update(dropped)
        reason = "of text whose values are all distinct or all equal"
        self.messages += describe_dropped([self.names[j] or j + 1 for j in dropped], self.axis_name, reason)
