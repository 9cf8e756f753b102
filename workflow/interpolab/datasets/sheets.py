"""Readers for the formats that consist of cells: delimited text, GCT, Excel workbooks and Parquet."""

import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from interpolab.common.errors import InputError, prefix_errors, require_extra
from interpolab.datasets.arff_files import is_arff, read_arff
from interpolab.datasets.cell_grid import CellGrid, GridBuilder, Sheet
from interpolab.datasets.delimited import Lines, infer_delimiter, read_delimited
from interpolab.datasets.formats import TableFormat
from interpolab.datasets.guards import MemoryLimit, wrap_parse_errors
from interpolab.datasets.labels import normalize_text
from interpolab.datasets.messages import describe_dropped, format_examples
from interpolab.datasets.number_parsing import infer_decimal_mark, make_number_parser

_PARQUET_SUFFIXES = (".parquet", ".pq")
BINARY_SHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", *_PARQUET_SUFFIXES)
_WORKSHEET_HEADER_BYTES = 4096
_WORKSHEET_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]{1,3})(\d+)"')
_GCT_VERSION = re.compile(r"#1\.[23]\s*")
_GEO_PREFIXES = ("!Series_", "^DATABASE", "^SERIES", "^DATASET")


def read_binary_sheet(path: Path, settings: TableFormat, limit: MemoryLimit, sheet_key: str = "sheet") -> Sheet:
    """Read the workbook or Parquet file at `path`. Messages name `sheet_key` as the setting that selects a sheet."""
    is_parquet = path.suffix.lower() in _PARQUET_SUFFIXES
    with prefix_errors(f"{path} cannot be read"):
        require_extra(*(("parquet", "pyarrow") if is_parquet else ("excel", "python_calamine")))
    with wrap_parse_errors(path):
        return _read_parquet(path, settings, limit) if is_parquet else _read_workbook(path, settings, limit, sheet_key)


def read_text_sheet(path: Path, lines: Lines, settings: TableFormat, limit: MemoryLimit) -> Sheet:
    """Parse the `lines` of `path` as ARFF or GCT if they start as such, and otherwise as delimited text."""
    first_line = next((line for line in lines.values() if not line.lstrip().startswith("%")), "")
    if is_arff(first_line):
        return read_arff(path, lines, limit)
    if _GCT_VERSION.fullmatch(first_line):
        return _read_gct(path, lines, settings, limit)
    if first_line.startswith(_GEO_PREFIXES) and settings.skip_rows is None:
        raise InputError(f"{path} is in one of GEO's own formats, which need a `loader`; see docs/own-data.md")
    lines = {number: line for number, line in lines.items() if number > (settings.skip_rows or 0)}
    delimiter = settings.delimiter or infer_delimiter(lines)
    if not (lines and delimiter):
        raise InputError(
            f"{path} has no columns separated by commas, semicolons, tabs or spaces; "
            "check `delimiter` and `skip_rows`, or set `loader` for another format"
        )
    return Sheet(read_delimited(path, lines, delimiter, settings.decimal, limit))


def _read_gct(path: Path, lines: Lines, settings: TableFormat, limit: MemoryLimit) -> Sheet:
    """Parse a GCT file. Its second line counts genes and samples, and in version 1.3 annotation columns and rows."""
    numbered_lines = list(lines.items())
    counts = numbered_lines[1][1].split() if len(numbered_lines) > 2 else []
    if numbered_lines[0][1].startswith("#1.2"):
        counts += ["1", "0"]
    if len(counts) != 4 or not all(count.isdecimal() for count in counts):
        raise InputError(f"{path}: the second line of a GCT file must hold its numbers of rows and columns")
    declared_genes, declared_samples, annotation_columns, annotation_rows = map(int, counts)
    grid = read_delimited(path, dict(numbered_lines[2:]), settings.delimiter or "\t", settings.decimal, limit)
    gene_count = len(grid) - 1 - annotation_rows
    sample_count = np.flatnonzero(grid.types.any(axis=0))[-1] - annotation_columns
    if (gene_count, sample_count) != (declared_genes, declared_samples):
        raise InputError(
            f"{path} declares {declared_genes} genes and {declared_samples} samples, "
            f"but holds {gene_count} and {sample_count}"
        )
    return Sheet(
        grid,
        has_declared_header=True,
        features_in_rows=True,
        annotation_row_count=1 + annotation_rows,
        annotation_column_count=1 + annotation_columns,
    )


def _check_workbook_size(path: Path, limit: MemoryLimit) -> None:
    limit.check_size(path, path.stat().st_size)
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        limit.check_size(path, sum(member.file_size for member in archive.infolist()))
        # The reader allocates the bounding rectangle, so one cell far from the table can exhaust the memory.
        for name in archive.namelist():
            with archive.open(name) as stream:
                dimension = _WORKSHEET_DIMENSION.search(stream.read(_WORKSHEET_HEADER_BYTES))
            if dimension:
                letters = enumerate(reversed(dimension[1]))
                column_count = sum((letter - ord("A") + 1) * 26**power for power, letter in letters)
                limit.check_size(path, cell_count=column_count * int(dimension[2]))


def _read_workbook(path: Path, settings: TableFormat, limit: MemoryLimit, sheet_key: str) -> Sheet:
    """Read the worksheet that `settings` names, or else the visible one with the most cells."""
    from python_calamine import CalamineWorkbook, CellError, SheetVisibleEnum

    _check_workbook_size(path, limit)
    with CalamineWorkbook.from_path(path) as workbook:
        names = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        if settings.sheet:
            names = [name for name in workbook.sheet_names if normalize_text(name) == normalize_text(settings.sheet)]
        if not names:
            choices = format_examples(workbook.sheet_names, 10)
            raise InputError(f"{path} has no sheet {settings.sheet!r}; set `{sheet_key}` to one of {choices}")
        worksheets = [workbook.get_sheet_by_name(name, load_merged_cells=True) for name in names]
    worksheet = max(worksheets, key=lambda sheet: sheet.height * sheet.width)
    rows: list[list[Any]] = worksheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, left), (bottom, right) in worksheet.merged_cell_ranges or []:
        # A merged cell applies to every sample that it spans. A merged title is the only cell in its row.
        spans_samples = right > left if settings.features_in_rows else bottom > top
        if spans_samples and top < len(rows) and sum(cell != "" for cell in rows[top]) > 1:
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = rows[top][left : left + 1] * len(row[left : right + 1])

    def format_cell(cell: object) -> str:
        return cell.value if isinstance(cell, CellError) else str(cell)

    skipped_count = settings.skip_rows or 0
    builder = GridBuilder(path, limit)
    for row in rows[skipped_count:]:
        builder.add_row([cell if type(cell) in (int, float) else format_cell(cell) for cell in row])
    grid = _build_typed_grid(builder, range(skipped_count + 1, len(rows) + 1), settings)
    other_names = [sheet.name for sheet in worksheets if sheet is not worksheet and sheet.height]
    reason = f"smaller than {worksheet.name!r}; `{sheet_key}` chooses another"
    return Sheet(grid, tuple(describe_dropped(other_names, "sheet", reason)))


def _read_parquet(path: Path, settings: TableFormat, limit: MemoryLimit) -> Sheet:
    import pandas as pd
    from pyarrow import parquet

    metadata = parquet.read_metadata(path)
    byte_count = sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
    limit.check_size(path, byte_count, metadata.num_rows * metadata.num_columns, metadata.num_rows)
    # Dictionary encoding stores a text that occurs in many rows only once.
    text_columns = [column.path for column in metadata.schema if column.physical_type == "BYTE_ARRAY"]
    parquet_file = parquet.ParquetFile(path, metadata=metadata, read_dictionary=text_columns)
    frame = parquet_file.read(use_threads=False).to_pandas()

    has_index = any(frame.index.names) or not frame.index.equals(pd.RangeIndex(len(frame)))
    index_names = [name or "" for name in frame.index.names] if has_index else []
    builder = GridBuilder(path, limit)
    builder.add_row([str(name) for name in [*index_names, *frame.columns]])
    frame = frame.reset_index(drop=not has_index, allow_duplicates=True)
    is_text = np.array([dtype.kind not in "iuf" for dtype in frame.dtypes])
    values = np.empty(frame.shape)
    values[:, ~is_text] = frame.loc[:, ~is_text].to_numpy(float, na_value=np.nan)
    is_text[~is_text] = np.isnan(values[:, ~is_text]).any(axis=0)
    for column in np.flatnonzero(is_text):
        cells = frame.iloc[:, column].astype(object).fillna("NA")
        values[:, column] = [
            builder.text_ids[cell.decode() if isinstance(cell, bytes) else str(cell)] for cell in cells
        ]
    builder.add_block(values, is_text)
    grid = _build_typed_grid(builder, range(len(frame) + 1), settings)
    return Sheet(grid, has_declared_header=True, annotation_column_count=len(index_names))


def _build_typed_grid(builder: GridBuilder, row_numbers: range, settings: TableFormat) -> CellGrid:
    """Build the grid of a format with typed cells, whose text cells may still hold numbers."""
    decimal_mark = settings.decimal or infer_decimal_mark([(str(builder.path), builder.text_ids)], grouping_marks=",")
    return builder.build_grid(row_numbers, "row", make_number_parser(decimal_mark, is_explicit=bool(settings.decimal)))
