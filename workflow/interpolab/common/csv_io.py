"""Reading and writing of result tables as CSV files.

Text that a spreadsheet would evaluate as a formula, or that pandas would parse as a number, is written with a leading
apostrophe. `read_result` removes that apostrophe.
"""

import json
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

_ALWAYS_TEXT_COLUMNS = ("estimator", "cell", "check", "evidence")
_ESCAPE = "'"
_ESCAPED_PREFIXES = ("=", "+", "-", "@", "\t", "\r", _ESCAPE)
_JSON_BOOLEANS = {"true", "false"}


def to_column_value(value: object) -> object:
    """Return `value` as a table stores it: unchanged if it is a number or a string, and otherwise as JSON."""
    is_scalar = isinstance(value, str | int | float) and not isinstance(value, bool)
    return value if is_scalar else json.dumps(value, default=repr)


def read_result(path: str | Path) -> pd.DataFrame:
    """Read the table that `write_table` wrote to `path`. A column that mixes numbers and text is read as text."""
    table = pd.read_csv(
        path,
        dtype=dict.fromkeys(_ALWAYS_TEXT_COLUMNS, "str"),
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
    )
    table.columns = table.columns.str.removeprefix(_ESCAPE)
    for name, dtype in table.dtypes.items():
        if dtype == "str":
            table[name] = table[name].str.removeprefix(_ESCAPE)
    return table


def read_results(paths: Iterable[str | Path]) -> pd.DataFrame:
    """Read the tables at `paths` and concatenate their rows."""
    return pd.concat(map(read_result, paths), ignore_index=True)


def write_table(path: str | Path, table: pd.DataFrame, float_format: str | None = None) -> None:
    """Write `table` to `path` without its index, escaping text in its header and its cells."""
    table = table.copy(deep=False)
    for name, dtype in table.dtypes.items():
        if dtype.kind == "O":
            table[name] = _escape_column(table[name])
    table.to_csv(path, index=False, header=[_escape_formula(str(name)) for name in table], float_format=float_format)


def _escape_formula(text: str) -> str:
    return _ESCAPE + text if text.startswith(_ESCAPED_PREFIXES) else text


def _escape_column(column: pd.Series) -> pd.Series:
    """Escape the strings of `column`: all of them if pandas would not read it back as text, else only formulas."""
    values = column.dropna().unique()
    escape_all = column.name not in _ALWAYS_TEXT_COLUMNS and _is_parsed_as_non_text({str(value) for value in values})
    texts = [value for value in values if isinstance(value, str) and value]
    escaped = {text: _ESCAPE + text if escape_all else _escape_formula(text) for text in texts}
    if all(text == escaped[text] for text in texts):
        return column
    return pd.Series([escaped.get(value, value) for value in column], column.index, dtype=object)


def _is_parsed_as_non_text(cells: set[str]) -> bool:
    """Return whether pandas would read `cells` as numbers or booleans. JSON's booleans are meant to be read so."""
    cells = cells - {""}
    if {cell.lower() for cell in cells} <= _JSON_BOOLEANS:
        return not cells <= _JSON_BOOLEANS
    return bool(pd.to_numeric(pd.Series(list(cells)), errors="coerce").notna().all())
