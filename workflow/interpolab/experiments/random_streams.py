"""The random generators of the trials, which depend only on the seed, the stream name and the trial number."""

import zlib
from collections.abc import Iterator

import numpy as np


def make_trial_rng(seed: int, stream_name: str, trial: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(zlib.crc32(stream_name.encode()), trial)))


def get_seed_sequence(rng: np.random.Generator) -> np.random.SeedSequence:
    seed_sequence = rng.bit_generator.seed_seq
    assert isinstance(seed_sequence, np.random.SeedSequence)
    return seed_sequence


def iter_trial_rngs(seed: int, stream_name: str, trial: int) -> Iterator[np.random.Generator]:
    """Yield the generator of `trial` in its initial state, indefinitely. Each is valid until the next is requested."""
    while True:
        rng = make_trial_rng(seed, stream_name, trial)
        initial_state = rng.bit_generator.state
        seed_sequence = get_seed_sequence(rng)
        # Restoring the state is ten times faster than seeding, but cannot undo `spawn`.
        while seed_sequence.n_children_spawned == 0:
            rng.bit_generator.state = initial_state
            yield rng


def spawn_named_rng(rng: np.random.Generator, name: str) -> np.random.Generator:
    """Return the child generator `name` of `rng`, which is independent of `rng` and of its current state."""
    seed_sequence = get_seed_sequence(rng)
    spawn_key = (*seed_sequence.spawn_key, zlib.crc32(name.encode()))
    return np.random.default_rng(np.random.SeedSequence(seed_sequence.entropy, spawn_key=spawn_key))
