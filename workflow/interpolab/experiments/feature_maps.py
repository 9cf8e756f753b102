"""Random feature maps. A map takes the rows `X` and an `rng` that is in the same state for every block of rows.

The random numbers of each feature are consecutive, so a wider map extends a narrower one.
"""

from collections.abc import Callable

import numpy as np

from interpolab.common.arrays import Array
from interpolab.datasets.dataset import Matrix


def compute_fourier_features(X: Matrix, rng: np.random.Generator, bandwidth: float, width: int = 1000) -> Array:
    """Return `width` random Fourier features of `X`. Their inner products tend to the `rbf` kernel of `bandwidth`."""
    normals = rng.standard_normal((width, X.shape[1] + 2))
    phases = np.arctan2(normals[:, 0], normals[:, 1])  # The phases are uniform on the circle.
    return np.sqrt(2 / width) * np.cos(X @ normals[:, 2:].T / bandwidth + phases)


def compute_relu_features(X: Matrix, rng: np.random.Generator, bandwidth: float, width: int = 1000) -> Array:
    """Return `width` random ReLU features of `X`. Their inner products tend to a multiple of `nngp` at depth 1."""
    weights = rng.standard_normal((width, X.shape[1]))
    return np.sqrt(2 / width) * np.maximum(X @ weights.T / bandwidth, 0)


FEATURE_MAPS: dict[str, Callable[..., Array]] = {"fourier": compute_fourier_features, "relu": compute_relu_features}
