"""The rule for duplicate samples, which tables and images share."""

from collections.abc import Iterable

import numpy as np

from interpolab.common.arrays import Array


def find_first_copies(digests: Iterable[bytes]) -> Array:
    """Return, for the sample of each of `digests`, the index of the first sample with the same digest."""
    first_index_by_digest: dict[bytes, int] = {}
    return np.array([first_index_by_digest.setdefault(digest, index) for index, digest in enumerate(digests)])


def select_samples_to_keep(first_copies: Array, y: Array, is_official: bool) -> Array:
    """Return a mask of the samples to keep, from their `first_copies` and their targets `y`.

    An exact duplicate is dropped, because a random split would test on it after training on it. But if equal samples
    differ in `y`, their frequencies are the data, and an official split must stay as published. In both cases every
    sample is kept.
    """
    if is_official or (y[first_copies] != y).any():
        return np.ones(len(y), dtype=bool)
    return first_copies == np.arange(len(y))
