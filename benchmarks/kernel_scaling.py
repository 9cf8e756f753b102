"""Ridgeless kernel classification of MNIST's official split, from 6,000 to all 60,000 training images.

Each time includes the kernel, the fit to ten classes, and the scores of the 10,000 test images.
"""

from collections.abc import Callable, Iterator
from functools import partial
from math import isqrt
from pathlib import Path

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import pdist

from benchmarks.harness import Comparison, Timing, measure_fastest
from interpolab.common.arrays import Array
from interpolab.datasets.formats import ImageFile
from interpolab.pipeline.config import load_settings
from interpolab.pipeline.dataset_sources import DatasetSource
from interpolab.pipeline.run_paths import RunPaths

_GROWTH_SIZES = (6000, 12_000, 30_000)
_BANDWIDTH_SAMPLE_SIZE = 1000
_REFERENCE_BLOCK_SIZE = 2500
_RESIDUAL_TOLERANCE = 1e-6
_RESTART_REDUCTION = 1e-4

# Takes the training images, their labels, the test images and the bandwidth. Returns the test scores.
Classifier = Callable[[Array, Array, Array, float], Array]


def load_mnist(train_count: int, seed: int) -> tuple[Array, Array, Array]:
    """Return `train_count` random training images, their labels, and the test images."""
    paths = RunPaths(load_settings({}), Path.cwd(), Path.cwd())
    dataset = DatasetSource(ImageFile(name="mnist_full", split="official"), paths).read()
    images, training_rows = np.asarray(dataset.X).reshape(len(dataset.y), -1), len(dataset.y) - dataset.test_row_count
    rows = np.random.default_rng(seed).permutation(training_rows)[:train_count]
    return images[rows], dataset.y[rows], images[training_rows:]


def _encode_labels(labels: Array) -> Array:
    return 2 * np.eye(10)[labels.astype(int)] - 1


def _classify_with_interpolab(
    X: Array, labels: Array, X_test: Array, bandwidth: float | None, kernel: str = "laplace"
) -> Array:
    from interpolab.estimators.kernel_estimators import KernelClassifier

    return KernelClassifier(kernel, bandwidth=bandwidth).fit(X, labels).decision_function(X_test)


def _classify_with_kernel_ridge(X: Array, labels: Array, X_test: Array, bandwidth: float) -> Array:
    """scikit-learn has no Laplace kernel of the Euclidean distance, so it receives a precomputed one."""
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.metrics.pairwise import euclidean_distances

    def compute_laplace(points: Array, others: Array) -> Array:
        distances = euclidean_distances(points, others)
        distances /= -bandwidth
        return np.exp(distances, out=distances)

    X = X.astype(float)
    ridge = KernelRidge(alpha=0, kernel="precomputed").fit(compute_laplace(X, X), _encode_labels(labels))
    return ridge.predict(compute_laplace(X_test.astype(float), X))


def _classify_with_numpy(X: Array, labels: Array, X_test: Array, bandwidth: float) -> Array:
    """Solve by conjugate gradients with a Nystrom preconditioner, in plain numpy on float32 blocks."""
    mean = X.mean(axis=0)
    X, X_test = (((images - mean) / bandwidth).astype(np.float32) for images in (X, X_test))
    targets = _encode_labels(labels)

    def compute_laplace(points: Array, others: Array) -> Array:
        kernel = points @ (-2 * others.T)
        kernel += np.square(points).sum(axis=1)[:, None]
        kernel += np.square(others).sum(axis=1)
        np.sqrt(np.maximum(kernel, 0, out=kernel), out=kernel)
        return np.exp(np.negative(kernel, out=kernel), out=kernel)

    strips = [slice(start, start + _REFERENCE_BLOCK_SIZE) for start in range(0, len(X), _REFERENCE_BLOCK_SIZE)]
    blocks = [
        (rows, columns, compute_laplace(X[rows], X[columns]))
        for index, rows in enumerate(strips)
        for columns in strips[: index + 1]
    ]
    for rows, columns, block in blocks:
        if rows == columns:
            np.fill_diagonal(block, 1)

    def multiply_vectors(vectors: Array) -> Array:
        product = np.zeros_like(vectors)
        for rows, columns, block in blocks:
            entries = block.astype(vectors.dtype, copy=False)
            product[rows] += entries @ vectors[columns]
            if rows != columns:
                product[columns] += entries.T @ vectors[rows]
        return product

    rank = min(_REFERENCE_BLOCK_SIZE, 10 * isqrt(len(X)), len(X) // 2)
    landmark_columns = np.vstack([block[:, :rank] for _, columns, block in blocks if columns == strips[0]])
    cholesky = np.linalg.cholesky(landmark_columns[:rank])
    factor = solve_triangular(cholesky, landmark_columns.T, lower=True, overwrite_b=True).T
    gram = (factor.T @ factor).astype(float)
    shift = float(1 - np.trace(gram) / len(X))
    inverse = np.linalg.inv(gram + shift * np.eye(rank))

    weights, residuals = np.zeros(targets.shape), targets
    tolerances = _RESIDUAL_TOLERANCE * np.linalg.norm(targets, axis=0)
    while ((norms := np.linalg.norm(residuals, axis=0)) > tolerances).any():
        residuals, restart_norms = residuals.astype(np.float32), np.maximum(_RESTART_REDUCTION * norms, tolerances / 2)
        directions, previous_products = np.zeros_like(residuals), 1.0
        while (np.linalg.norm(residuals, axis=0) > restart_norms).any():
            preconditioned = (residuals - factor @ (inverse @ (factor.T @ residuals)).astype(np.float32)) / shift
            products = (residuals * preconditioned).sum(axis=0)
            directions = preconditioned + products / previous_products * directions
            images = multiply_vectors(directions)
            steps = products / (directions * images).sum(axis=0)
            weights += steps * directions
            residuals -= steps * images
            previous_products = products
        residuals = targets - multiply_vectors(weights)
    return np.sum([compute_laplace(X_test, X[rows]) @ weights[rows] for rows in strips], axis=0)


def _measure_classifier(
    actual: Classifier, reference: Classifier | None, train_count: int, seed: int, use_reference: bool
) -> Timing:
    X, labels, X_test = load_mnist(train_count, seed)
    bandwidth = float(np.median(pdist(X[:_BANDWIDTH_SAMPLE_SIZE])))
    classify = reference if reference and use_reference else actual
    return measure_fastest(partial(classify, X, labels, X_test, bandwidth))


def _classify_with_default_bandwidth(X: Array, labels: Array, X_test: Array, bandwidth: float) -> Array:
    return _classify_with_interpolab(X, labels, X_test, None)


def build_comparisons(seed: int) -> Iterator[Comparison]:
    """Yield the comparisons on MNIST, whose training images are drawn with `seed`. They need 14 GB of memory."""
    laplace, ntk = _classify_with_interpolab, partial(_classify_with_interpolab, kernel="ntk")
    cases: list[tuple[str, int, Classifier, str, Classifier | None]] = [
        *(("laplace", train_count, laplace, "", None) for train_count in _GROWTH_SIZES),
        ("laplace", 20_000, laplace, "KernelRidge", _classify_with_kernel_ridge),
        ("laplace", 60_000, laplace, "plain numpy", _classify_with_numpy),
        ("laplace, exact median bandwidth", 60_000, _classify_with_default_bandwidth, "", None),
        ("ntk, depth 3", 60_000, ntk, "", None),
    ]
    for feature, train_count, actual, reference_name, reference in cases:
        run = partial(_measure_classifier, actual, reference, train_count, seed)
        yield Comparison(feature, f"{train_count:,} images", reference_name, run, cores=2)
