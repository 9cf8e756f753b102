"""Reading of text files, which may be compressed, and parsing of delimited ones."""

import bz2
import csv
import gzip
import io
import lzma
import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, cast

import numpy as np

from interpolab.common.errors import InputError
from interpolab.datasets.cell_grid import CellGrid, GridBuilder
from interpolab.datasets.guards import MemoryLimit, wrap_parse_errors
from interpolab.datasets.number_parsing import infer_decimal_mark, is_numeric_string, make_number_parser

Lines = dict[int, str]  # The non-blank lines of a file, by line number.

_DECOMPRESSORS = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DELIMITERS = "\t;|,"  # The comma comes last, because it is also a decimal mark.
_QUOTE = '"'
_SAMPLED_LINE_COUNT = 9
_SAMPLED_LINE_LENGTH = 4000
_SWAP_POINT_AND_COMMA = str.maketrans(".,", ",.")


def open_decompressed(path: Path) -> IO[bytes]:
    """Open `path` for reading bytes, decompressing it if its suffix is .gz, .bz2 or .xz."""
    return cast(IO[bytes], _DECOMPRESSORS.get(path.suffix.lower(), open)(path, "rb"))  # type: ignore[operator]


def get_content_suffix(path: Path) -> str:
    """Return the lowercase suffix of `path` without that of its compression: .cls for both a.cls and a.CLS.gz."""
    return (path.with_suffix("") if path.suffix.lower() in _DECOMPRESSORS else path).suffix.lower()


def read_lines(path: Path, encoding: str, limit: MemoryLimit) -> Lines:
    """Return the non-blank lines of `path`, stopping with an error as soon as they exceed `limit`."""
    lines = {}
    byte_count = 0
    with wrap_parse_errors(path), io.TextIOWrapper(open_decompressed(path), encoding) as stream:
        limit.check_size(path, path.stat().st_size)
        try:
            for number, line in enumerate(iter(partial(stream.readline, limit.max_read_bytes), ""), start=1):
                byte_count += len(line)
                limit.check_size(path, byte_count, line_count=number)
                if not line.isspace():
                    lines[number] = line.removesuffix("\n")
        except UnicodeError as error:
            raise InputError(
                f"{path} is not {encoding} text; set `encoding`, such as cp1252 or utf-16, "
                "or `loader` if it is not text at all"
            ) from error
    if not lines:
        raise InputError(f"{path} is empty")
    return lines


def infer_delimiter(lines: Lines) -> str | None:
    """Return the delimiter that splits most of the last `lines`. Of several, the one that yields most numbers wins."""
    sample = [line[:_SAMPLED_LINE_LENGTH] for line in islice(reversed(lines.values()), _SAMPLED_LINE_COUNT)]
    rows = {delimiter: [_split_record(line, delimiter) for line in sample] for delimiter in _DELIMITERS + " "}
    candidates = [delimiter for delimiter in rows if 2 * sum(len(row) > 1 for row in rows[delimiter]) > len(sample)]
    # Text cells contain spaces too, so a space is the delimiter only if there is no other candidate.
    candidates = [delimiter for delimiter in candidates if delimiter != " "] or candidates
    return max(candidates, key=lambda delimiter: sum(map(is_numeric_string, chain(*rows[delimiter]))), default=None)


def read_delimited(path: Path, lines: Lines, delimiter: str, decimal: str | None, limit: MemoryLimit) -> CellGrid:
    """Parse the `lines` of `path` into cells. If `decimal` is None, the decimal mark is inferred."""
    csv.field_size_limit(max(sum(map(len, lines.values())), csv.field_size_limit()))
    if delimiter == " ":  # It stands for any run of spaces and tabs.
        lines = {number: line.replace("\t", " ") for number, line in lines.items()}
    records = _join_multiline_records(path, lines, delimiter)
    decimal_mark = decimal or _infer_decimal_mark(path, records, delimiter)

    def swap_marks(text: str) -> str:
        """Exchange points and commas in `text` if the decimal mark is a comma, which numpy cannot parse."""
        return text.translate(_SWAP_POINT_AND_COMMA) if decimal_mark == "," else text

    builder = GridBuilder(path, limit)
    with wrap_parse_errors(path):
        _add_records(builder, [swap_marks(record) for record in records.values()], swap_marks(delimiter))
    parse_number = make_number_parser(decimal_mark, is_explicit=bool(decimal))
    grid = builder.build_grid(list(records), "line", parse_number, restore_text=swap_marks)
    return replace(grid, read_source_cell=_make_cell_reader(records, delimiter))


def _split_record(record: str, delimiter: str) -> list[str]:
    return next(csv.reader([record.strip(" ")], delimiter=delimiter, quotechar=_QUOTE, skipinitialspace=True))


def _make_cell_reader(records: Lines, delimiter: str) -> Callable[[int, int], str]:
    """Return a function that gives the text of one cell of `records`, by line number and column index."""
    split_cached = lru_cache(maxsize=1)(partial(_split_record, delimiter=delimiter))

    def read_cell(line_number: int, column: int) -> str:
        record = records[line_number]
        # Labels and names are usually in the first or last column, which need no split of a wide record.
        if delimiter != " " and _QUOTE not in record:
            if column == 0:
                return record.partition(delimiter)[0]
            if column == record.count(delimiter):
                return record.rpartition(delimiter)[2]
        return split_cached(record)[column]

    return read_cell


def _join_multiline_records(path: Path, lines: Lines, delimiter: str) -> Lines:
    """Return one record per entry, joining the `lines` over which a quoted cell continues."""
    records = {}
    line_numbers = list(lines)
    texts = list(lines.values())
    start = 0
    while start < len(texts):
        line_count = 1
        if _QUOTE in texts[start] and texts[start].count(_QUOTE) % 2:
            remaining = (texts[index] for index in range(start, len(texts)))
            reader = csv.reader(remaining, delimiter=delimiter, quotechar=_QUOTE, skipinitialspace=True, strict=True)
            try:
                next(reader)
            except csv.Error as error:
                raise InputError(f"{path}, line {line_numbers[start]}: a quotation mark is not closed") from error
            line_count = reader.line_num
        records[line_numbers[start]] = " ".join(texts[start : start + line_count])
        start += line_count
    return records


def _infer_decimal_mark(path: Path, records: Lines, delimiter: str) -> str:
    has_mark = re.compile(r'\.\d|"[^",]*\d,\d' if delimiter == "," else r"[.,]\d")
    # The search starts at the end, where there are no titles.
    line_numbers = (number for number in reversed(records) if has_mark.search(records[number]))
    rows = ((f"{path}, line {number}", _split_record(records[number], delimiter)) for number in line_numbers)
    # Locales that delimit with semicolons also group thousands with points.
    return infer_decimal_mark(rows, grouping_marks=".," if delimiter == ";" else ",")


def _parse_cell(cell: str) -> float | str:
    """Return `cell` as a finite float if it is one, and otherwise unchanged."""
    try:
        number = float(cell)
    except ValueError:
        return cell
    return number if math.isfinite(number) and "_" not in cell else cell  # Python reads 1_2 as 12.


def _add_records(builder: GridBuilder, records: list[str], delimiter: str) -> None:
    """Parse `records` into `builder`.

    `numpy.loadtxt` parses each range of records that has numbers in the same columns as the middle record. A range
    that it rejects is bisected, down to single records, which are parsed cell by cell.
    """

    def parse_record(record: str) -> list[float | str]:
        return [_parse_cell(cell) for cell in _split_record(record, delimiter)]

    def get_text_id(cell: str) -> int:
        if cell.lstrip().startswith(_QUOTE):
            raise ValueError("numpy does not recognize a quotation mark that follows a space")
        return builder.text_ids[cell]

    is_text = np.array([isinstance(cell, str) for cell in parse_record(records[len(records) // 2])])
    builder.limit.check_size(builder.path, sum(map(len, records)), len(records) * len(is_text), len(records))
    converters: dict[int | str, Callable] = dict.fromkeys(np.flatnonzero(is_text).tolist(), get_text_id)
    separator = None if delimiter == " " else delimiter

    def add_range(batch: list[str]) -> None:
        with suppress(ValueError):
            values = np.loadtxt(
                batch, delimiter=separator, quotechar=_QUOTE, comments=None, converters=converters, ndmin=2
            )
            if values.shape == (len(batch), len(is_text)) and np.isfinite(values).all():
                return builder.add_block(values, is_text)
        if len(batch) == 1:
            return builder.add_row(parse_record(batch[0]))
        add_range(batch[: len(batch) // 2])
        add_range(batch[len(batch) // 2 :])

    add_range(records)
