"""Benchmarks of the kernels and their fit. neural-tangents is jitted, in float32, at its best tile size."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.harness import Comparison, Timing, measure_fastest
from interpolab.common.arrays import Array
from interpolab.datasets.named_images import load_mnist_sample

_TILES = {"2d": (8, 16, 32), "rows": (32, 64, 128), "32 x 32 x 3": (8, 16, 32)}
_SWEEP = list(range(2, 21))
_CASES = [  # layout, images per side, depths, and whether to repeat it with AVX2 alone
    ("2d", 1, [20], False),
    ("2d", 16, [20], False),
    ("2d", 192, [20], True),
    ("2d", 512, [20], False),
    ("2d", 192, _SWEEP, True),
    ("rows", 16, [20], False),
    ("rows", 512, [20], True),
    ("rows", 1664, [20], False),
    ("rows", 512, _SWEEP, True),
    ("32 x 32 x 3", 96, [20], True),
]
_DEPTH = 10  # The depth with pooling, and that of the dense network.
_POOLED_PEERS = ("JAX", "JAX, polynomial arccos", "neural-tangents", "one thread")
_DENSE_TILES = (250, 1000)
_PENALTIES = np.logspace(-9, 0, 10).tolist()
_BANDWIDTH = 33.0  # about the median distance in MNIST
_AVX2_ENVIRONMENT = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+sse4.2,+popcnt,+lzcnt,+f16c,+movbe",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}


def _draw_images(layout: str, count: int, rng: np.random.Generator) -> Array:
    if layout == "32 x 32 x 3":
        return rng.standard_normal((count, 32, 32, 3))
    images = (rng.permutation(load_mnist_sample()[0])[:count] / 255 - 0.1307) / 0.3081
    return images.transpose(0, 3, 1, 2) if layout == "rows" else images


def _get_numba_cpu_name() -> str:
    from numba.core.registry import cpu_target

    return str(cpu_target.target_context.codegen().magic_tuple()[1])


def _time_unpooled(layout: str, count: int, depths: list[int], seed: int, avx2: bool, peer: bool) -> Timing:
    if avx2 and _get_numba_cpu_name() != _AVX2_ENVIRONMENT["NUMBA_CPU_NAME"]:
        raise RuntimeError("this process was not started with the limit to AVX2")
    left, right = np.split(_draw_images(layout, 2 * count, np.random.default_rng(seed)).astype(np.float32), 2)
    if not peer:
        from interpolab.kernels.convolutional import cntk

        cntk(left[:2], right[:2], depths, channel_axis=-1)  # This call compiles.
        return measure_fastest(lambda: cntk(left, right, depths, channel_axis=-1)[:, :8, :8])
    from interpolab.kernels.neural_tangents_backend import compute_cntk_with_neural_tangents

    def measure_pair_seconds(tile: int) -> float:
        call = partial(compute_cntk_with_neural_tangents, left[:tile], right[:tile], depths, tile=tile)
        call()  # This call compiles.
        return measure_fastest(call).seconds / tile**2

    tile = min({min(tile, count) for tile in _TILES[layout]}, key=measure_pair_seconds)
    return measure_fastest(lambda: compute_cntk_with_neural_tangents(left, right, depths, tile=tile)[:, :8, :8])


def _build_unpooled_comparison(layout: str, count: int, depths: list[int], seed: int, avx2: bool) -> Comparison:
    feature = f"CNTK {layout}, " + ("depths 2 to 20" if depths == _SWEEP else "depth 20") + (", AVX2" if avx2 else "")
    run = partial(_time_unpooled, layout, count, depths, seed, avx2)
    return Comparison(feature, f"{count} x {count}", "neural-tangents", run, cores=2)


def build_cntk_comparisons(seed: int) -> Iterator[Comparison]:
    """Yield the comparisons without pooling. Measure each before the next, as it inherits this environment."""
    for layout, count, depths, _ in _CASES:
        yield _build_unpooled_comparison(layout, count, depths, seed, avx2=False)
    if "avx512f" in Path("/proc/cpuinfo").read_text():
        with patch.dict(os.environ, _AVX2_ENVIRONMENT):
            for layout, count, depths, is_repeated in _CASES:
                if is_repeated:
                    yield _build_unpooled_comparison(layout, count, depths, seed, avx2=True)


def _time_pair(kernel: Callable[[Array, Array], Array], images: Array, count: int) -> Timing:
    left, right = images[::2][:count], images[1::2][:count]
    kernel(left[:1], right[:1])  # This call compiles.
    timing = measure_fastest(lambda: kernel(left, right).flat[0])
    return replace(timing, seconds=timing.seconds / count**2)


def _time_pooled(layout: str, peer_name: str, seed: int, peer: bool) -> Timing:
    images = _draw_images(layout, 32, np.random.default_rng(seed)).astype(np.float32)
    if not peer or peer_name == "one thread":
        from interpolab.kernels.convolutional import cntk

        return _time_pair(partial(cntk, depths=_DEPTH, pooling="all", threads=1 if peer else 2), images, 16)
    if peer_name == "neural-tangents":
        from interpolab.kernels.neural_tangents_backend import compute_cntk_with_neural_tangents

        return _time_pair(partial(compute_cntk_with_neural_tangents, depths=[_DEPTH], pooling="all", tile=1), images, 1)
    import jax.numpy as jnp

    from benchmarks.kernel_peers import approximate_arccos, compute_pooled_ntk

    arccos = jnp.arccos if peer_name == "JAX" else approximate_arccos
    return _time_pair(partial(compute_pooled_ntk, depth=_DEPTH, arccos=arccos), images, 2)


def build_pooling_comparisons(seed: int) -> Iterator[Comparison]:
    for layout in ("2d", "32 x 32 x 3"):
        for peer in _POOLED_PEERS:
            run = partial(_time_pooled, layout, peer, seed)
            yield Comparison(f"CNTK {layout}, global pooling, depth {_DEPTH}", "one pair", peer, run, cores=2)


def _draw_points(count: int, seed: int) -> Array:
    return _draw_images("2d", count, np.random.default_rng(seed)).reshape(count, -1)


def _time_dense(count: int, seed: int, peer: bool) -> Timing:
    points = _draw_points(count, seed).astype(np.float32)
    if not peer:
        from interpolab.kernels.dense import compute_dense_kernel

        compute_dense_kernel(points[:2], None, _DEPTH)  # This call compiles.
        return measure_fastest(lambda: compute_dense_kernel(points, None, _DEPTH)[0, 0, 1:9].copy())
    import jax
    from neural_tangents import stax

    _, _, network = stax.serial(*[stax.Dense(1), stax.Relu()] * _DEPTH, stax.Dense(1))
    kernel = jax.jit(partial(network, get="ntk"))

    def compute_strips(height: int) -> Array:
        return np.vstack([kernel(points[top : top + height], points) for top in range(0, count, height)])[0, 1:9]

    timings = []
    for height in {min(height, count) for height in _DENSE_TILES}:
        kernel.lower(points[:height], points).compile()
        timings.append(measure_fastest(partial(compute_strips, height)))
    return min(timings, key=lambda timing: timing.seconds)


def _time_fit(count: int, seed: int, peer: bool) -> Timing:
    points = _draw_points(count, seed)
    labels = np.random.default_rng(seed).choice([-1.0, 1.0], (count, 1))
    if not peer:
        from interpolab.kernels.kernel_solve import fit_kernel
        from interpolab.kernels.radial import compute_distances, rbf

        return measure_fastest(
            lambda: fit_kernel(rbf(compute_distances(points, None), _BANDWIDTH), labels, _PENALTIES).weights
        )
    from sklearn.kernel_ridge import KernelRidge

    models = [KernelRidge(count * penalty, kernel="rbf", gamma=0.5 / _BANDWIDTH**2) for penalty in _PENALTIES]
    return measure_fastest(lambda: [model.fit(points, labels).dual_coef_ for model in models])


def build_dense_comparisons(seed: int) -> Iterator[Comparison]:
    for count in (500, 5000):
        size = f"{count} x {count}"
        yield Comparison(f"NTK, depth {_DEPTH}", size, "neural-tangents", partial(_time_dense, count, seed), cores=2)
    for count in (500, 2000, 5000):
        size = f"{count} x {count}"
        yield Comparison("rbf and a fit, 10 penalties", size, "KernelRidge", partial(_time_fit, count, seed), cores=2)
