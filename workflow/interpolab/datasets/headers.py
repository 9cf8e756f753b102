"""Detection of the titles and footers around a table, and alignment of its header."""

from dataclasses import replace

import numpy as np

from interpolab.common.errors import InputError
from interpolab.datasets.cell_grid import NUMBER, CellGrid, Sheet
from interpolab.datasets.columns import find_columns
from interpolab.datasets.identifiers import is_identifier_name
from interpolab.datasets.messages import describe_dropped


def strip_non_data_rows(sheet: Sheet, header: bool | None, detect_titles: bool, label_name: str | None = None) -> Sheet:
    """Return `sheet` without its titles and footers, and with each column name above its column.

    `header` is the user's setting. A row that contains `label_name` is known to be the header. Titles are removed
    only if `detect_titles` is true.
    """
    if sheet.has_declared_header:
        return sheet
    grid = sheet.grid
    cell_counts = np.count_nonzero(grid.types, axis=1)
    table_width = np.quantile(cell_counts, 0.5, method="higher")
    is_narrow = 2 * cell_counts <= table_width
    first_column = np.argmax(grid.types[~is_narrow].any(axis=0))

    def join_cells(row: int) -> str:
        return " ".join(filter(None, grid.get_texts(row)))

    def is_comment_row(row: int) -> bool:
        """Return whether `row` is a sentence or a # comment, as opposed to a data row that is mostly empty."""
        is_sentence = cell_counts[row] == 1 and " " in join_cells(row) and grid.types[row, : first_column + 1].any()
        return bool(is_narrow[row] and (is_sentence or join_cells(row).startswith("#")))

    def can_be_data(row: int) -> bool:
        if header is False:
            return True
        return NUMBER in grid.types[row] and not (label_name and find_columns(grid.get_texts(row), label_name))

    start = int(is_narrow.argmin()) if detect_titles else 0
    # In these cases the narrow rows above `start` may be data, so only leading comment rows are dropped.
    if table_width <= 2 or can_be_data(start):
        start = next(row for row in range(start + 1) if row == start or not is_comment_row(row))
    has_header = header or not can_be_data(start)
    stop = len(grid)
    while is_comment_row(stop - 1):
        stop -= 1
    messages = describe_dropped([join_cells(row) for row in range(start)], "line", "of text above the table")
    messages += describe_dropped([join_cells(row) for row in range(stop, len(grid))], "line", "of text below the table")
    grid = grid.select_lines(slice(start, stop), np.flatnonzero(grid.types[start:stop].any(axis=0))[-1] + 1)
    if len(grid) < 2:
        raise InputError(f"{grid.path} holds too few rows to be a table")
    if has_header and _has_implicit_index(grid):
        grid = _shift_header_right(grid)
    return replace(sheet, grid=grid, messages=(*sheet.messages, *messages))


def _has_implicit_index(grid: CellGrid) -> bool:
    """Return whether the header of `grid` lacks a cell for the column of row names, as in R's write.table."""
    is_short = (grid.line_lengths[1:] == grid.line_lengths[0] + 1).all()
    if not is_short or grid.types[0, -1] or not grid.types[1:, -1].all() or is_identifier_name(grid.get_texts(0)[0]):
        return False
    has_distinct_names = len(set(grid.get_texts(slice(1, None), 0))) == len(grid) - 1
    return has_distinct_names and not (grid.numbers[1:, 0] % 1 > 0).any()


def _shift_header_right(grid: CellGrid) -> CellGrid:
    """Shift the first row of `grid` one cell to the right, in place.

    Return a grid whose `read_source_cell` applies the same shift to the header line of the file.
    """
    for cells in (grid.types, grid.numbers, grid.text_ids):
        cells[0] = np.roll(cells[0], 1)
    grid.line_lengths[0] += 1
    read_cell, header_line = grid.read_source_cell, grid.line_numbers[0]
    assert read_cell is not None  # Only delimited files have lines of different lengths.
    return replace(grid, read_source_cell=lambda line, column: read_cell(line, column - (line == header_line)))
