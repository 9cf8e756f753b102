"""Formatting of the messages that tell the user what a reader did to a dataset."""

from collections.abc import Iterable, Sequence

_MAX_EXAMPLE_LENGTH = 40


def format_examples(names: Iterable[object], max_count: int = 3, separator: str = ", ") -> str:
    """Return the first `max_count` distinct `names` in quotes, followed by "..." if there are more."""
    distinct = list(dict.fromkeys(str(name).strip()[:_MAX_EXAMPLE_LENGTH] for name in names))
    return separator.join([*map(repr, distinct[:max_count]), *["..."] * (len(distinct) > max_count)])


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, in the plural unless `count` is 1."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def describe_dropped(names: Sequence[object], noun: str, reason: str) -> list[str]:
    """Return a list with the message that the items `names` were dropped for `reason`, or [] if there are none."""
    return [f"Dropped {format_count(len(names), noun)} {reason} ({format_examples(names)})."] if names else []


def describe_split(train_count: int, test_count: int, noun: str, is_official: bool) -> str:
    """Return the message that says whether a dataset's own training and test parts are kept or merged."""
    parts = f"{train_count:,} training and {format_count(test_count, f'test {noun}')}"
    if is_official:
        return f"Using the official split: {parts}."
    return f"Merged its {parts}, which each trial splits at random; `split: official` keeps them separate."
