"""Reading of a separate file that holds the labels, and optionally the sample names."""

from pathlib import Path

import numpy as np

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError
from interpolab.datasets.cell_grid import NUMBER, TEXT, GridBuilder, Sheet
from interpolab.datasets.columns import find_columns, get_column_index, is_column_number
from interpolab.datasets.delimited import Lines, get_content_suffix, infer_delimiter, read_lines
from interpolab.datasets.formats import TableFormat
from interpolab.datasets.guards import MemoryLimit, wrap_parse_errors
from interpolab.datasets.headers import strip_non_data_rows
from interpolab.datasets.identifiers import is_placeholder_name, is_row_counter
from interpolab.datasets.labels import normalize_labels, normalize_text
from interpolab.datasets.number_parsing import make_number_parser
from interpolab.datasets.raw_dataset import RawTargets
from interpolab.datasets.sheets import BINARY_SHEET_SUFFIXES, read_binary_sheet, read_text_sheet

_HEADER_ADVICE = " and `label_header`"


class LabelFile:
    """The parsed label file at `path`: its `labels`, and the `name_candidates`, the columns that may name samples."""

    def __init__(self, path: Path, settings: TableFormat, limit: MemoryLimit) -> None:
        self.path = path
        self.settings = settings
        self.is_cls = get_content_suffix(path) == ".cls"
        reference = settings.label or "label"
        label_name = None if is_column_number(reference) else reference
        sheet = strip_non_data_rows(
            self._read_sheet(limit), settings.label_header, detect_titles=True, label_name=label_name
        )
        self.grid = grid = sheet.grid
        self.messages = list(sheet.messages)

        first_row = grid.get_texts(0)
        columns = np.flatnonzero(grid.types.any(axis=0)).tolist()
        has_header = sheet.has_declared_header or settings.label_header
        if has_header is None:
            names = [name for name in (reference, settings.sample_column) if name and not is_column_number(name)]
            has_unnamed_index = len(columns) > 1 and is_placeholder_name(first_row[columns[0]])
            if has_unnamed_index or any(find_columns(first_row, name) for name in names):
                has_header = True
        if has_header is not False:
            # A join on a row counter would be a join by position.
            counters = [j for j in columns if is_row_counter(first_row[j], grid.get_texts(slice(1, None), j))]
            columns = [j for j in columns if j not in counters] or columns
        if len(columns) == 1 or (len(columns) == 2 and not settings.label and not find_columns(first_row, reference)):
            self.label_column = self._infer_label_column(columns)
        else:
            names = [""] * len(first_row) if has_header is False else first_row
            self.label_column = get_column_index(path, names, reference, "label", _HEADER_ADVICE)
        if has_header is None:
            first_label, *other_labels = normalize_labels(grid.get_texts(slice(None), self.label_column))
            has_header = grid.types[0, self.label_column] == TEXT and first_label not in other_labels
        if has_header and not first_row[columns[-1]]:
            raise InputError(f"{path}, column {columns[-1] + 1}: has no name; give it one, or check `label_header`")

        self.rows = np.arange(int(has_header), len(grid))
        self.column_names = first_row if has_header else [""] * len(first_row)
        self.labels = grid.get_texts(self.rows, self.label_column)
        candidates = [j for j in columns if j != self.label_column]
        if settings.sample_column:
            candidates = [
                get_column_index(path, self.column_names, settings.sample_column, "sample_column", _HEADER_ADVICE)
            ]
        if self.label_column in candidates:
            raise InputError(f"{path}: `label` and `sample_column` are both column {self.label_column + 1}")
        self.name_candidates = {j: grid.get_source_texts(self.rows, j).tolist() for j in candidates}

    def get_targets(self, indices: Array) -> RawTargets:
        """Return the targets for the entries `indices` of `labels`."""
        rows = self.rows[indices]
        values = self.grid.get_targets(rows, self.label_column, self.column_names, self.settings.task)
        origin = self.path.name
        if self.name_candidates:
            origin = f"column {self.column_names[self.label_column] or self.label_column + 1!r} of {origin}"
        return RawTargets(values, self.path, origin, lambda index: self.grid.locate_row(rows[index]))

    def _infer_label_column(self, columns: list[int]) -> int:
        """Return which of one or two `columns` holds the labels: classes repeat, and regression targets are numbers."""
        if len(columns) > 1 and self.settings.task == "regression":
            columns = [j for j in columns if (self.grid.types[1:, j] == NUMBER).any()]
        elif len(columns) > 1:
            cells = {j: [normalize_text(cell) for cell in self.grid.get_texts(slice(None), j) if cell] for j in columns}
            columns = [j for j in columns if len(set(cells[j])) < len(cells[j])]
        if len(columns) != 1:
            raise InputError(f"{self.path}: either of its two columns could hold the labels; set `label`")
        return columns[0]

    def _read_sheet(self, limit: MemoryLimit) -> Sheet:
        path = self.path
        # The table's delimiter, titles and header do not apply to the label file.
        settings = TableFormat(
            encoding=self.settings.encoding, decimal=self.settings.decimal, sheet=self.settings.label_sheet
        )
        if path.suffix.lower() in BINARY_SHEET_SUFFIXES:
            return read_binary_sheet(path, settings, limit, "label_sheet")
        if path.suffix.lower() == ".npy":
            with wrap_parse_errors(path):
                labels = np.squeeze(np.load(path, mmap_mode="r", allow_pickle=False))
            limit.check_size(path, line_count=labels.size)
            if labels.ndim != 1:
                raise InputError(f"{path}: has shape {labels.shape}, but labels must have one axis")
            return self._build_single_column(labels.astype(str).tolist(), limit)
        lines = read_lines(path, settings.encoding, limit)
        if self.is_cls:
            return self._build_single_column(self._parse_cls(lines), limit)
        delimiter = infer_delimiter(lines)
        # Lines with sample names are distinct, so repeated lines are a single column of labels that contain spaces.
        if delimiter is None or (delimiter == " " and len(set(lines.values())) < len(lines)):
            settings = settings.model_copy(update={"delimiter": "\t"})
        return read_text_sheet(path, lines, settings, limit)

    def _build_single_column(self, labels: list[str], limit: MemoryLimit) -> Sheet:
        builder = GridBuilder(self.path, limit)
        for label in ["label", *labels]:
            builder.add_row([label or "NA"])
        grid = builder.build_grid(range(len(labels) + 1), "label", make_number_parser(".", is_explicit=False))
        return Sheet(grid, has_declared_header=True)

    def _parse_cls(self, numbered_lines: Lines) -> list[str]:
        """Return the labels of a .cls file, whose three lines hold the counts, the class names and the labels."""
        lines = list(numbered_lines.values())
        if len(lines) != 3 or not lines[1].startswith("#"):
            raise InputError(f"{self.path} is not a .cls file of classes: three lines, the second starting with #")
        declared_samples, *other_counts = lines[0].split()
        names = lines[1].removeprefix("#").split()
        labels = lines[2].split()
        codes = list(dict.fromkeys(labels))
        if declared_samples != str(len(labels)):
            raise InputError(f"{self.path} declares {declared_samples} samples, but holds {len(labels)} labels")
        declared_classes = int(other_counts[0]) if other_counts and other_counts[0].isdecimal() else len(names)
        class_count = len(set(normalize_labels(codes)))
        if class_count > declared_classes:
            raise InputError(f"{self.path} declares {declared_classes} classes, but holds {class_count}")
        if set(codes) <= set(names) or len(codes) != len(names):
            return labels
        ascending_codes = [str(code) for code in range(len(names))]
        if set(codes) != set(ascending_codes) or codes == ascending_codes:
            return [names[codes.index(label)] for label in labels]
        if set(normalize_labels(self.settings.chosen_classes)) & set(normalize_labels(names)):
            raise InputError(
                f"{self.path}: GenePattern takes {names[0]!r} for code 0, and GSEA for {codes[0]}, the first one used; "
                "give `negative` and `positive` as codes"
            )
        return labels
