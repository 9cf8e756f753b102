"""Parsing of numbers written with either decimal mark, and with thousands separators."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable

from interpolab.common.errors import InputError

_BOOLEAN_VALUES = {"true": 1.0, "false": 0.0}
_MAX_SAMPLED_NUMBERS = 100  # Enough to outnumber the names in a row, such as 1.2, that look like numbers.
_GROUP_SEPARATORS = "\u00a0\u202f\u2009'’"  # The thousands separators of French and Swiss spreadsheets.
_NUMERIC_STRING = re.compile(
    rf"[-+−]?([.,]?\d[\d.,{_GROUP_SEPARATORS}]*(e[-+−]?\d+)?|inf(inity)?)", flags=re.IGNORECASE
)
_HAS_DECIMALS = re.compile(rf"[-+−]?(?:\d[\d.,{_GROUP_SEPARATORS}]*)?([.,])\d+(?:[eE][-+−]?\d+)?")
_GROUPED_INTEGER = re.compile(r"[-+−]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*")


def is_numeric_string(text: str) -> bool:
    """Return whether `text` looks like a number, with either decimal mark and any grouping of thousands."""
    return _NUMERIC_STRING.fullmatch(text.strip()) is not None


def make_number_parser(decimal_mark: str, is_explicit: bool) -> Callable[[str], float]:
    """Return a parser that gives NaN for text, and infinity for a number that is invalid with `decimal_mark`.

    The comma in 1,234 could be a mistyped point, so it groups thousands only if the mark `is_explicit` in the config.
    """
    other_mark = "," if decimal_mark == "." else "."
    separators = other_mark + _GROUP_SEPARATORS
    valid_number = re.compile(
        rf"[-+−]?([1-9]\d{{0,2}}([{separators}]\d{{3}})+|\d*)([{decimal_mark}]\d*)?([eE][-+−]?\d+)?"
    )
    to_python_syntax = str.maketrans(f"{decimal_mark}−", ".-", separators)

    def parse_number(text: str) -> float:
        if not _NUMERIC_STRING.fullmatch(text):
            return _BOOLEAN_VALUES.get(text.lower(), math.nan)
        is_ambiguous = other_mark in text and decimal_mark not in text and not is_explicit
        is_valid = valid_number.fullmatch(text) and not is_ambiguous
        return float(text.translate(to_python_syntax)) if is_valid else math.inf

    return parse_number


def infer_decimal_mark(rows: Iterable[tuple[str, Iterable[str]]], grouping_marks: str) -> str:
    """Return the decimal mark of the first of `rows` that has one. Each row is a location and its cells.

    A number such as 1,234 is ambiguous if its mark is in `grouping_marks`. If all are ambiguous, raise InputError.
    """
    ambiguity = None
    for location, cells in rows:
        mark_counts: Counter[str] = Counter()
        for number in filter(None, map(_HAS_DECIMALS.fullmatch, map(str.strip, cells))):
            if mark_counts.total() == _MAX_SAMPLED_NUMBERS:
                break
            if number[1] in grouping_marks and _GROUPED_INTEGER.fullmatch(number[0]):
                ambiguity = f"{location}: in {number[0]!r} the {number[1]!r} may mark decimals or thousands"
            else:
                mark_counts[number[1]] += 1
        if mark_counts:
            return mark_counts.most_common(1)[0][0]
    if ambiguity:
        raise InputError(f"{ambiguity}; set `decimal`")
    return "."
