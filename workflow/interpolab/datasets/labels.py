"""Normalization of class labels, and their encoding as numeric targets."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError
from interpolab.datasets.messages import describe_dropped, format_examples
from interpolab.datasets.number_parsing import is_numeric_string

MISSING_MARKERS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "?", "-"})
_INTEGER_LABEL = re.compile(r"([-+−]?(?:0|[1-9][0-9]*))(?:[.,]0)?")
_MAX_LISTED_CLASSES = 20


def normalize_text(text: str) -> str:
    """Return `text` without differences of case, whitespace and Unicode form."""
    if text.isascii() and text.isidentifier():  # This fast path covers most column names of a wide table.
        return text.lower()
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


def format_label(label: object) -> str:
    """Return `label`, which may be a number or bytes, as text. A whole float has no decimal point."""
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace")
    return f"{float(str(label)) + 0:.15g}" if isinstance(label, float | np.floating) else str(label)


def normalize_labels(labels: Iterable[object]) -> Array:
    """Return a class name for each of `labels`.

    Case and whitespace are ignored, and the spellings "1", "+1" and "1.0" of an integer are one class. Any other
    difference separates classes, so "2.1" differs from "2.10", and "01" from "1".
    """
    texts = [format_label(label) for label in labels]
    names = {text: _normalize_label(text) for text in set(texts)}
    return np.array([names[text] for text in texts], dtype=str)


def _normalize_label(text: str) -> str:
    text = normalize_text(text)
    integer = _INTEGER_LABEL.fullmatch(text)
    return str(int(integer[1].replace("−", "-"))) if integer else text


def find_missing_labels(labels: Iterable[object], chosen_classes: Sequence[str] = ()) -> Array:
    """Return a mask of the `labels` that are missing.

    A marker such as NA is a class if it is in `chosen_classes`, and "-" is one if "+" is among the `labels`.
    """
    names = normalize_labels(labels)
    markers = MISSING_MARKERS - set(map(normalize_text, chosen_classes))
    return np.isin(names, list(markers - {"-"} if "+" in names else markers))


@dataclass(frozen=True)
class EncodedClasses:
    """The samples that belong to the chosen classes, and their numeric labels."""

    indices: Array
    y: Array  # -1.0 and 1.0 for two classes, or the integers 0, 1, 2, ... for more.
    n_classes: int
    messages: list[str]


def encode_classes(
    source: object,
    labels: Array,
    negative: Sequence[str] | None,
    positive: Sequence[str] | None,
    locate_sample: Callable[[int], str],
    label_settings: str = "`label` and `task`",
) -> EncodedClasses:
    """Encode `labels` as two groups if `negative` or `positive` is given, and otherwise as one class per name.

    Error messages name `source`, the location that `locate_sample` gives for an index, and the `label_settings`.
    """
    is_missing = find_missing_labels(labels, [*(negative or []), *(positive or [])])
    if is_missing.any():
        raise InputError(f"{source}, {locate_sample(int(is_missing.argmax()))}: the label is missing")
    names = normalize_labels(labels)
    messages = describe_merged_spellings(labels, "class")
    if negative or positive:
        signs = _encode_two_groups(source, names, negative or [], positive or [])
        messages += describe_dropped(names[signs == 0].tolist(), "sample", "in neither `negative` nor `positive`")
        return EncodedClasses(np.flatnonzero(signs), signs[signs != 0], 2, messages)

    distinct, first_indices, inverse, sizes = np.unique(
        names, return_index=True, return_inverse=True, return_counts=True
    )
    if len(distinct) < 2:
        raise InputError(
            f"{source}: classification needs 2 classes but there are {len(distinct)} ({format_examples(distinct)}); "
            f"check {label_settings}"
        )
    # A class with one sample is usually a typo or a regression target, and cannot be both learned and tested.
    if len(distinct) > 2 and (sizes == 1).any():
        index = first_indices[sizes == 1].min()
        raise InputError(
            f"{source}: there are {len(distinct)} classes, and {format_examples([names[index]])} from "
            f"{locate_sample(index)} has one sample only; check {label_settings}, "
            "or choose classes with `negative` and `positive`"
        )
    # Codes follow the order of first appearance, so that renaming the classes changes no result.
    codes = np.argsort(np.argsort(first_indices))[inverse]
    y = 2.0 * codes - 1 if len(distinct) == 2 else codes
    return EncodedClasses(np.arange(len(names)), y, len(distinct), messages)


def describe_merged_spellings(labels: Array, noun: str) -> list[str]:
    """Return a message for each class or category (`noun`) that `labels` spell in several ways, such as "a" and "A"."""
    spellings = defaultdict(set)
    for text in dict.fromkeys(label for label in labels.tolist() if isinstance(label, str)):
        spellings[_normalize_label(text)].add(text.strip())
    groups = [sorted(group) for name, group in spellings.items() if len(group) > 1 and name not in MISSING_MARKERS]
    return [f"Read {format_examples(group)} as one {noun}." for group in groups]


def _encode_two_groups(source: object, names: Array, negative: Sequence[str], positive: Sequence[str]) -> Array:
    """Return -1, 1 or 0 (in neither group) for each of `names`. An empty group takes all the remaining classes."""
    classes = list(dict.fromkeys(names.tolist()))
    negative_classes = {_find_class(source, classes, name) for name in negative}
    positive_classes = {_find_class(source, classes, name) for name in positive}
    if in_both := sorted(negative_classes & positive_classes):
        raise InputError(f"{source}: class {in_both[0]!r} is listed as both `negative` and `positive`")
    remaining = set(classes) - negative_classes - positive_classes
    if not (remaining or (negative and positive)):
        raise InputError(f"{source}: `{'negative' if negative else 'positive'}` lists every class, leaving no other")
    is_positive = np.isin(names, list(positive_classes or remaining))
    return is_positive.astype(float) - np.isin(names, list(negative_classes or remaining))


def _find_class(source: object, classes: list[str], requested_name: str) -> str:
    """Return the entry of `classes` that equals `requested_name` as text, or else the only one equal as a number."""
    name = _normalize_label(requested_name)
    if name in classes:
        return name
    matches = [candidate for candidate in classes if _parse_label(candidate) == _parse_label(name)]
    if len(matches) != 1:
        raise InputError(f"{source} has no class {name!r}; it has {format_examples(classes, _MAX_LISTED_CLASSES)}")
    return matches[0]


def _parse_label(name: str) -> float:
    """Return the number that the class `name` spells, or NaN."""
    try:
        return float(name.replace(",", ".").replace("−", "-")) if is_numeric_string(name) else np.nan
    except ValueError:
        return np.nan


def check_test_classes(source: object, labels: Array, y: Array, test_row_count: int) -> None:
    """Raise InputError if the last `test_row_count` entries of `y` contain a class that the others lack."""
    train_count = len(y) - test_row_count
    is_unseen = ~np.isin(y[train_count:], y[:train_count])
    if is_unseen.any():
        raise InputError(
            f"{source}: class {format_examples(map(format_label, labels[train_count:][is_unseen]), 1)} is in the test "
            "part only; check its spelling, or choose classes with `negative` and `positive`"
        )


def encode_one_vs_rest(codes: Array, classes: int) -> Array:
    """Convert `codes` of shape (..., n) to targets (..., n, classes): 1 in the column of the class, -1 elsewhere."""
    return np.where(np.asarray(codes)[..., None] == np.arange(classes), 1.0, -1.0)


def has_sign_labels(labels: Array) -> bool:
    """Return whether `labels` are -1 and 1 rather than class codes. If all are 1, a float dtype means signs."""
    return bool((labels < 0).any() or (labels.dtype.kind == "f" and (labels == 1).all()))
