"""Conversion of user-supplied names to file and target names."""

import hashlib
import re

_MAX_LENGTH = 60


def to_file_name(name: str) -> str:
    """Return a form of `name` that is safe in a path, a shell command, a rule name and a spreadsheet cell."""
    safe = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:_MAX_LENGTH]
    if not name.isascii():
        digest = hashlib.sha256(repr((name,)).encode()).hexdigest()[:6]
        safe = f"{safe}_{digest}".strip("_")
    return safe if safe[:1].isalpha() else f"data_{safe}".strip("_")
