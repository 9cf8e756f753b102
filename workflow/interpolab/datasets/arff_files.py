"""Reading of Weka's ARFF files with liac-arff.

liac-arff parses and validates the values. It does not accept trailing comments, tabs between values, dates or some
attribute names, and it truncates the values of an `integer` attribute, so each line is normalized first.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from interpolab.common.errors import InputError
from interpolab.datasets.cell_grid import GridBuilder, Sheet
from interpolab.datasets.delimited import Lines
from interpolab.datasets.guards import MemoryLimit
from interpolab.datasets.number_parsing import make_number_parser

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_QUOTED_OR_COMMENT = re.compile(rf"({_QUOTED})|%.*")
_QUOTED_OR_SEPARATOR = re.compile(rf"({_QUOTED})|\s*[,\t]\s*")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_INSTANCE_WEIGHT = re.compile(r"[^{].*\{\s*[\d.]+\s*\}|\{.*\}\s*,\s*\{.*\}")
_SUPPORTED_TYPES = {"integer": "numeric", "date": "string"}


def is_arff(first_line: str) -> bool:
    """Return whether `first_line`, the first line of a file that is not a comment, starts an ARFF header."""
    return first_line.lstrip().lower().startswith("@relation")


def read_arff(path: Path, lines: Lines, limit: MemoryLimit) -> Sheet:
    """Parse the `lines` of the dense or sparse ARFF file at `path`."""
    import arff

    stripped = {number: _strip_comment(line) for number, line in lines.items()}
    lines = {number: line for number, line in stripped.items() if line}
    data_start = next((number for number, line in lines.items() if line.lower() == "@data"), max(lines))
    matches = {number: _ATTRIBUTE.fullmatch(line) for number, line in lines.items() if number < data_start}
    attributes = {number: match for number, match in matches.items() if match}
    data_lines = {number: line for number, line in lines.items() if number > data_start}
    if not (attributes and data_lines):
        raise InputError(f"{path} is not a complete ARFF file: it needs @attribute lines, and rows below @data")
    limit.check_size(path, sum(map(len, lines.values())), len(data_lines) * len(attributes), len(lines))

    line_number = data_start

    def iter_normalized_lines() -> Iterator[str]:
        nonlocal line_number
        yield "@relation dataset"
        for line_number, match in attributes.items():
            yield f"@attribute a{line_number} {_normalize_type(match[2])}"
        yield "@data"
        for line_number, line in data_lines.items():
            if _INSTANCE_WEIGHT.fullmatch(line):
                raise InputError(f"{path}, line {line_number}: instance weights are not supported; remove them")
            yield _normalize_separators(line)

    builder = GridBuilder(path, limit)
    builder.add_row([_unquote_name(match[1]) for match in attributes.values()])
    try:
        for row in arff.load(iter_normalized_lines(), return_type=arff.DENSE_GEN)["data"]:
            builder.add_row(["?" if value is None or value != value else value for value in row])
    except InputError:
        raise
    except (arff.ArffException, ValueError) as error:
        problems = {
            arff.BadDataFormat: f"the row does not have one value for each of the {len(attributes)} attributes",
            arff.BadNominalValue: "a value is not among those that its attribute declares",
            arff.BadNumericalValue: "a numeric attribute has a value that is not a number",
            arff.BadAttributeType: "the attribute's type is not numeric, string, date or a list of values",
        }
        problem = problems.get(type(error), "the ARFF syntax is invalid; put quotes around values with spaces")
        raise InputError(f"{path}, line {line_number}: {problem} ({lines[line_number][:60]!r})") from error
    grid = builder.build_grid([data_start, *data_lines], "line", make_number_parser(".", is_explicit=False))
    return Sheet(grid, has_declared_header=True)


def _strip_comment(line: str) -> str:
    return (_QUOTED_OR_COMMENT.sub(lambda match: match[1] or "", line) if "%" in line else line).strip()


def _normalize_separators(line: str) -> str:
    """Replace each comma or tab outside quotes in `line`, with the whitespace around it, by one comma."""
    has_whitespace = " " in line or "\t" in line
    return _QUOTED_OR_SEPARATOR.sub(lambda match: match[1] or ",", line) if has_whitespace else line


def _normalize_type(declaration: str) -> str:
    if declaration.startswith("{"):
        return "{" + _normalize_separators(declaration.strip("{} \t")) + "}"
    keyword = "".join(declaration.lower().split()[:1])  # A date's format or a number's range may follow it.
    return _SUPPORTED_TYPES.get(keyword, keyword or "undeclared")


def _unquote_name(name: str) -> str:
    return re.sub(r"\\(.)", r"\1", name[1:-1]) if name[0] in "'\"" else name
