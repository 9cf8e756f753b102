"""A rectangular grid of typed cells, into which text files, workbooks and Parquet files are all read."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Self

import numpy as np

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError
from interpolab.datasets.guards import MemoryLimit
from interpolab.datasets.labels import MISSING_MARKERS

BLANK, MISSING, TEXT, NUMBER = range(4)  # The cell types. MISSING is a marker such as NA.
_MAX_QUOTED_LENGTH = 60


@dataclass(frozen=True)
class CellGrid:
    """The cells of a file. A *line* is a row of the file, which is a column of a transposed grid."""

    path: Path
    types: Array  # The type of each cell. BLANK is 0, so a nonzero entry is a non-blank cell.
    numbers: Array  # NaN in a cell that is not a NUMBER, and infinite where a numeric string is invalid.
    text_ids: Array  # Indices into `texts`. 0 for a blank cell, and for a number whose text was not kept.
    texts: list[str]
    line_numbers: Array
    line_lengths: Array  # The number of cells in each line, before padding to a rectangle.
    line_noun: str  # What messages call a line: "line" or "row".
    is_transposed: bool = False
    # Maps a line number and a column index to the cell's text, for formats in which a number is written as text.
    read_source_cell: Callable[[int, int], str] | None = None

    def __len__(self) -> int:
        return len(self.types)

    def select_lines(self, rows: slice | Array, width: int | None = None) -> Self:
        """Return the first `width` columns of `rows`. The grid must not be transposed."""
        return replace(
            self,
            types=self.types[rows, :width],
            numbers=self.numbers[rows, :width],
            text_ids=self.text_ids[rows, :width],
            line_numbers=self.line_numbers[rows],
            line_lengths=self.line_lengths[rows],
        )

    def transpose(self) -> Self:
        return replace(self, types=self.types.T, numbers=self.numbers.T, text_ids=self.text_ids.T, is_transposed=True)

    def get_texts(self, rows: int | slice | Array, columns: int | slice = slice(None)) -> list[str]:
        """Return the cells of one row or one column as text, with each number in its shortest form."""
        cells = zip(self.text_ids[rows, columns].tolist(), self.numbers[rows, columns].tolist(), strict=True)
        return [
            self.texts[text_id] if text_id or number != number else repr(number).removesuffix(".0")
            for text_id, number in cells
        ]

    def get_source_texts(self, rows: Array, column: int) -> Array:
        """Return `rows` of `column` as the file spells them, so that the names 2.1 and 2.10 stay distinct."""
        texts = np.array(self.get_texts(rows, column), dtype=object)
        if self.read_source_cell is not None:
            for index in np.flatnonzero((self.types[rows, column] == NUMBER) & (self.text_ids[rows, column] == 0)):
                line, cell = (column, rows[index]) if self.is_transposed else (rows[index], column)
                texts[index] = self.read_source_cell(self.line_numbers[line], cell).strip()
        return texts

    def locate_row(self, row: int) -> str:
        """Return the location of `row` in the file, for messages."""
        return f"column {row + 1}" if self.is_transposed else f"{self.line_noun} {self.line_numbers[row]}"

    def locate_column(self, column: int, names: Sequence[str] = ()) -> str:
        """Return the location of `column` in the file, followed by its entry in `names` if it has one."""
        location = f"{self.line_noun} {self.line_numbers[column]}" if self.is_transposed else f"column {column + 1}"
        return f"{location} ({names[column]!r})" if names and names[column] else location

    def check_line_lengths(self, rows: Array, columns: Array) -> None:
        """Raise InputError if a line ends before one of the cells in `rows` and `columns`.

        Such a line may have lost a cell anywhere, so its padding must not be treated as missing values.
        """
        lines, cells = (columns, rows) if self.is_transposed else (rows, columns)
        expected_length = cells.max(initial=-1) + 1
        short_lines = lines[self.line_lengths[lines] < expected_length]
        if len(short_lines):
            raise InputError(
                f"{self.path}, {self.line_noun} {self.line_numbers[short_lines[0]]}: has too few cells "
                f"({self.line_lengths[short_lines[0]]} of {expected_length}); write NA for a missing value, "
                'or set `delimiter` to " " if any run of spaces and tabs separates the cells'
            )

    def get_targets(self, rows: Array, column: int, names: Sequence[str], task: str) -> Array:
        """Return `rows` of `column` as numbers if `task` is regression, and otherwise as text."""
        if task == "regression":
            return self.get_numbers(rows, [column], names, "check `label`, `task` and `delimiter`")[:, 0]
        return self.get_source_texts(rows, column)

    def get_numbers(self, rows: Array, columns: Sequence[int], names: Sequence[str], advice: str) -> Array:
        """Return the numbers in `rows` and `columns`, with NaN for missing values.

        Any other cell raises InputError, which names its column from `names` and ends with `advice`.
        """
        column_indices = np.array(columns, dtype=int)
        numbers = self.numbers[:, _to_slice(column_indices)][_to_slice(rows)]
        if np.isfinite(numbers).all():
            return numbers
        is_invalid = np.isinf(numbers) | (self.types[np.ix_(rows, column_indices)] == TEXT)
        if not is_invalid.any():
            return numbers
        i, j = divmod(int(is_invalid.argmax()), len(columns))
        row, column = rows[i], columns[j]
        text = self.texts[self.text_ids[row, column]][:_MAX_QUOTED_LENGTH]
        if self.types[row, column] == NUMBER and set(text) & set(".,"):
            problem = f"{text!r} groups thousands or has the wrong decimal mark; set `decimal`"
        else:
            problem = f"{text or 'inf'!r} is not a finite number; {advice}"
        raise InputError(f"{self.path}, {self.locate_row(row)}, {self.locate_column(column, names)}: {problem}")


def _to_slice(indices: Array) -> slice | Array:
    """Return `indices` as a slice if they are consecutive, which avoids a copy."""
    return slice(indices[0], indices[-1] + 1) if len(indices) and (np.diff(indices) == 1).all() else indices


class GridBuilder:
    """Collects the rows of a `CellGrid`. Each distinct text is stored and typed once, under its entry in `text_ids`."""

    def __init__(self, path: Path, limit: MemoryLimit) -> None:
        self.path = path
        self.limit = limit
        self.text_ids: defaultdict[str, int] = defaultdict(count(1).__next__, {"": 0})
        self._blocks: list[tuple[Array, Array]] = []

    def add_block(self, values: Array, is_text: Array) -> None:
        """Append the rows `values`, which hold text ids in the columns `is_text` and numbers in the others."""
        self._blocks.append((values, is_text))

    def add_row(self, cells: Sequence[float | str]) -> None:
        values = [self.text_ids[cell] if isinstance(cell, str) else cell for cell in cells]
        self.add_block(np.array([values], float), np.array([isinstance(cell, str) for cell in cells], bool))

    def build_grid(
        self,
        line_numbers: Sequence[int],
        line_noun: str,
        parse_number: Callable[[str], float],
        restore_text: Callable[[str], str] = str,
    ) -> CellGrid:
        """Return the grid without its blank rows. `restore_text` undoes any change that the reader made to a text."""
        line_lengths = np.array([values.shape[1] for values, _ in self._blocks for _ in range(len(values))], int)
        shape = (len(line_lengths), line_lengths.max(initial=0))
        self.limit.check_size(self.path, cell_count=shape[0] * shape[1])
        numbers = np.zeros(shape)
        is_text = np.ones(shape, bool)
        stop = len(numbers)
        while self._blocks:  # Popping frees each block once it is copied.
            values, is_text_column = self._blocks.pop()
            block = np.s_[stop - len(values) : stop, : values.shape[1]]
            numbers[block] = values
            is_text[block] = is_text_column
            stop -= len(values)

        texts = [restore_text(text).strip() for text in self.text_ids]
        number_by_id = np.array([parse_number(text) for text in texts])
        type_by_id = np.array(
            [(MISSING if text.lower() in MISSING_MARKERS else TEXT) if text else BLANK for text in texts]
        )
        type_by_id[~np.isnan(number_by_id)] = NUMBER
        text_cells = np.flatnonzero(is_text)
        ids = numbers.flat[text_cells].astype(np.int32)
        text_ids = np.zeros(shape, np.int32)
        types = np.full(shape, NUMBER, np.uint8)
        text_ids.flat[text_cells] = ids
        types.flat[text_cells] = type_by_id[ids]
        numbers.flat[text_cells] = number_by_id[ids]

        grid = CellGrid(self.path, types, numbers, text_ids, texts, np.array(line_numbers), line_lengths, line_noun)
        has_content = np.count_nonzero(types, axis=1) > 0
        if not has_content.any():
            raise InputError(f"{self.path} is empty")
        return grid if has_content.all() else grid.select_lines(has_content)


@dataclass(frozen=True)
class Sheet:
    """A grid, with the layout that its file format declares."""

    grid: CellGrid
    messages: tuple[str, ...] = ()
    has_declared_header: bool = False  # The first row is the header, and there are no titles or footers.
    features_in_rows: bool = False
    annotation_row_count: int = 0  # The leading rows that hold no features, including the header.
    annotation_column_count: int = 0
