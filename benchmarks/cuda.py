"""The convolutional kernel on a GPU, beside the same recursion in JAX on the same GPU.

This needs the extra `cuda` and a build of JAX for CUDA. Our times include validation and the copies to and from the
GPU. JAX's inputs and outputs stay on the GPU, and it runs with the fastest of its batch shapes and arccos functions.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from math import prod

import numpy as np

from benchmarks.harness import Comparison, Timing, measure_fastest
from interpolab.common.arrays import Array

_JAX_BATCH_COUNT = 20  # Calls are queued without waiting, which hides their dispatch time.


@dataclass(frozen=True)
class _Case:
    """A kernel matrix of `image_count` by `image_count` entries, and the batch shapes that JAX tries for it."""

    image_shape: tuple[int, int, int]
    depth: int
    is_pooled: bool
    image_count: int
    jax_batch_shapes: tuple[tuple[int, int], ...]


_CASES = [
    _Case((32, 32, 3), depth=20, is_pooled=True, image_count=128, jax_batch_shapes=((1, 1), (4, 4))),
    _Case((32, 32, 3), depth=20, is_pooled=False, image_count=4096, jax_batch_shapes=((32, 32), (256, 256))),
    _Case((28, 28, 1), depth=5, is_pooled=False, image_count=4096, jax_batch_shapes=((32, 32), (256, 256))),
]


def _time_jax_batch(case: _Case, images: Array, batch_shape: tuple[int, int], use_polynomial: bool) -> Timing:
    """Return JAX's time per pair for batches of `batch_shape` from the two sets of `images`."""
    import jax

    from benchmarks.kernel_peers import approximate_arccos, build_batched_ntk

    if jax.default_backend() != "gpu":
        raise RuntimeError(f"JAX runs on {jax.default_backend()!r}; install its CUDA build to compare on a GPU")
    arccos = approximate_arccos if use_polynomial else jax.numpy.arccos
    compute_batch = build_batched_ntk(case.depth, arccos, case.is_pooled, unroll=False)
    left, right = (jax.numpy.asarray(side[:count]) for side, count in zip(images, batch_shape, strict=True))
    first_entry = float(compute_batch(left, right)[0, 0])  # This call compiles.
    timing = measure_fastest(
        lambda: jax.block_until_ready([compute_batch(left, right) for _ in range(_JAX_BATCH_COUNT)])
    )
    return Timing(timing.seconds / (_JAX_BATCH_COUNT * prod(batch_shape)), first_entry)


def _time_case(case: _Case, seed: int, peer: bool) -> Timing:
    """Return the time for the matrix of `case`, of JAX if `peer` and otherwise of `cntk`."""
    images = np.random.default_rng(seed).standard_normal((2, case.image_count, *case.image_shape), np.float32)
    if peer:
        timings = [_time_jax_batch(case, images, *option) for option in product(case.jax_batch_shapes, (False, True))]
        best = min(timings, key=lambda timing: timing.seconds)
        return replace(best, seconds=best.seconds * case.image_count**2)
    from interpolab import cntk

    compute_matrix = partial(cntk, depths=case.depth, pooling="all" if case.is_pooled else 1, device="cuda")
    compute_matrix(*images[:, :2])  # This call compiles.
    return measure_fastest(lambda: compute_matrix(*images)[0, 0, 0])


def _time_mnist(seed: int, use_reference: bool) -> Timing:
    """Return the time to fit the unpooled CNTK to all of MNIST and score its test set. There is no reference."""
    from benchmarks.kernel_scaling import load_mnist
    from interpolab import KernelClassifier

    X, labels, X_test = load_mnist(60_000, seed)
    classifier = KernelClassifier("cntk", depth=5, image_shape=(28, 28), device="cuda")
    classifier.fit(X[:100], labels[:100])  # This call compiles.
    return measure_fastest(lambda: classifier.fit(X, labels).predict(X_test))


def build_comparisons(seed: int) -> Iterator[Comparison]:
    """Yield a comparison for each case, on Gaussian images drawn from `seed`, and then one for MNIST."""
    for case in _CASES:
        shape = " x ".join(map(str, case.image_shape))
        feature = f"CNTK on a GPU, {shape}, depth {case.depth}, {'global' if case.is_pooled else 'no'} pooling"
        size = f"{case.image_count} x {case.image_count}"
        yield Comparison(feature, size, "JAX", partial(_time_case, case, seed), cores=2)
    yield Comparison("CNTK on a GPU, depth 5, fit and test", "all of MNIST", "", partial(_time_mnist, seed), cores=2)
