"""Check two assumptions about a user's data generator: each call draws new test rows, from one distribution."""

import hashlib
from collections import Counter
from math import sqrt

import numpy as np

from interpolab.common.arrays import Array
from interpolab.datasets.dataset import Matrix
from interpolab.experiments.evaluation import Evaluation
from interpolab.experiments.samples import encode_score_targets

MAX_SHIFT_Z_SCORE = 6  # Samples from one distribution exceed this with probability 2e-9.
_MAX_MATCH_Z_SCORE = 5


def hash_rows(X: Matrix) -> list[int]:
    """Return a 56-bit hash of each row of `X`, which is dense or in CSR format."""
    if isinstance(X, np.ndarray):
        contents = (row.tobytes() for row in X)
    else:
        spans = map(slice, X.indptr[:-1], X.indptr[1:])
        contents = (X.indices[span].tobytes() + X.data[span].tobytes() for span in spans)
    return [int.from_bytes(hashlib.blake2b(content, digest_size=7).digest()) for content in contents]


def project_rows(X: Matrix) -> Array:
    """Return a fixed random projection of each row of `X`, which orders rows in the same way in every draw."""
    return X @ np.random.default_rng(0).standard_normal((X.shape[1],))


def compute_min_hash(X: Matrix, y: Array, projections: Array) -> float:
    """Return a MinHash, exact in float64: the hash of the row of `X` and `y` with the smallest of `projections`."""
    index = [int(projections.argmin())]
    return float((hash_rows(X[index])[0] ^ hash_rows(y[index, None])[0]) >> 4)


def compute_row_ids(X: Matrix) -> Array:
    """Return an integer for each row of `X` that is the same in every draw. Copies of a row get consecutive ones."""
    copy_counts: Counter[int] = Counter()
    row_ids = []
    for row_hash in hash_rows(X):
        row_ids.append(row_hash + copy_counts[row_hash])
        copy_counts[row_hash] += 1
    return np.array(row_ids)


def has_shared_rows(first: Matrix, second: Matrix) -> bool:
    """Return True if the test sets `first` and `second` have more rows in common than independent draws would.

    Independent draws of discrete features also repeat rows, but as often within a set as between the two sets.
    """
    first_counts, second_counts = Counter(hash_rows(first)), Counter(hash_rows(second))
    matches_between = sum(count * second_counts[row_hash] for row_hash, count in first_counts.items())
    matches_within = sum(count * (count - 1) // 2 for count in (*first_counts.values(), *second_counts.values()))
    return first_counts == second_counts or matches_between > matches_within + _MAX_MATCH_Z_SCORE * sqrt(matches_within)


def compute_shift_z_scores(evaluation: Evaluation) -> Array:
    """Return, for each model, the Wilcoxon rank-sum z-score of the test sets of `evaluation` and its replicate.

    The ranked quantity is the replicate's squared loss minus the first fit's. If the generator has one distribution,
    that quantity has the same distribution on both test sets. If it draws a new truth in each call, each fit is
    better on the test set that was drawn with it.
    """
    from scipy.stats import rankdata

    replicate = evaluation.replicate
    assert replicate is not None
    assert replicate.sample.independent_test_set is not None
    X, y = replicate.sample.independent_test_set

    def compute_loss_differences(scores: Array, replicate_scores: Array, labels: Array) -> Array:
        targets = encode_score_targets(labels, evaluation.sample.classes)
        differences = (replicate_scores - targets) ** 2 - (scores - targets) ** 2
        return differences.reshape(len(scores), -1, len(labels)).sum(axis=1)

    first = compute_loss_differences(evaluation.test_scores, replicate.test_scores, evaluation.test_targets)
    second = compute_loss_differences(evaluation.fit.compute_scores(X), replicate.fit.compute_scores(X), y)
    ranks = rankdata(np.hstack([first, second]), axis=1)
    ranks -= ranks.mean(axis=1, keepdims=True)
    first_count, total_count = first.shape[1], ranks.shape[1]
    variance = first_count * len(y) / (total_count * (total_count - 1)) * (ranks**2).sum(axis=1)
    return ranks[:, :first_count].sum(axis=1) / np.sqrt(np.where(variance > 0, variance, 1))
