"""Lookup of the columns that settings name, by name or by number."""

from collections.abc import Sequence
from pathlib import Path

from interpolab.common.errors import InputError
from interpolab.datasets.formats import TableFormat
from interpolab.datasets.labels import normalize_text


def is_column_number(reference: str) -> bool:
    return reference.removeprefix("-").isdecimal()


def find_columns(names: Sequence[str], requested_name: str) -> list[int]:
    """Return the indices of the `names` that equal `requested_name`, ignoring case and whitespace."""
    requested_name = normalize_text(requested_name)
    return [index for index, name in enumerate(names) if normalize_text(name) == requested_name]


def has_column(names: Sequence[str], reference: str) -> bool:
    """Return whether `reference` is one of `names` or the number of one."""
    is_valid_number = is_column_number(reference) and 0 < abs(int(reference)) <= len(names)
    return is_valid_number or bool(find_columns(names, reference))


def get_column_index(
    source: Path | str, names: Sequence[str], reference: str, key: str, advice: str = "", axis_name: str = "column"
) -> int:
    """Return the index in `names` of `reference`: a name, or a number that counts from 1, or from -1 at the end.

    An error message names `source` and the setting `key`, calls a column `axis_name`, and ends with `advice`.
    """
    matches = [index for index, name in enumerate(names) if name == reference] or find_columns(names, reference)
    if is_column_number(reference) and 0 < abs(number := int(reference)) <= len(names):
        matches = sorted({*matches, number - 1 if number > 0 else len(names) + number})
    if len(matches) == 1:
        return matches[0]
    if matches:
        choices = " or ".join(f"{index - len(names)} for {axis_name} {index + 1}" for index in matches[:3])
        raise InputError(f"{source}: {reference!r} could mean {len(matches)} {axis_name}s; write {choices} in `{key}`")
    examples = [name[:30] for name in (names if len(names) <= 6 else [*names[:3], "...", *names[-2:]])]
    among = f"among {examples}" if any(names) else f"among {len(names)} that have no names"
    raise InputError(f"{source} has no {axis_name} {reference!r} {among}; check `{key}`{advice}")


def get_kept_column_indices(source: Path | str, names: Sequence[str], keep_columns: list[str]) -> set[int]:
    """Return the indices of the `keep_columns` that are in `names`. Several tables may share that setting."""
    return {get_column_index(source, names, name, "keep_columns") for name in keep_columns if has_column(names, name)}


def get_text_column_indices(
    source: Path | str, names: Sequence[str], settings: TableFormat, axis_name: str = "column"
) -> tuple[list[int], int | None]:
    """Return the indices in `names` of the `categorical` columns of `settings`, and that of its `split_column`."""
    categorical = {get_column_index(source, names, name, "categorical", "", axis_name) for name in settings.categorical}
    if settings.split_column is None:
        return sorted(categorical), None
    split_column = get_column_index(source, names, settings.split_column, "split_column", "", axis_name)
    if split_column in categorical:
        raise InputError(f"{source}: the `split_column` {settings.split_column!r} cannot also be in `categorical`")
    return sorted(categorical), split_column
