"""The convolutional NTK written directly in JAX, as the reference implementation for the CPU and the GPU.

It is jitted, in float32, with separable sums and with each image's variances computed separately. On a CPU a scan over
the layers is five times faster than unrolling them, and batching the pairs gains nothing. A GPU needs the batches.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from interpolab.common.arrays import Array

_ARCCOS_DEGREE = 7
Arccos = Callable[[Array], Array]


def approximate_arccos(cosine: Array) -> Array:
    """Return the arccos of `cosine` from a polynomial. XLA's arccos takes half of the recursion's time on a CPU."""
    nodes = (1 + np.polynomial.chebyshev.chebpts1(50)) / 2
    series = np.polyfit(nodes, np.arccos(nodes) / np.sqrt(1 - nodes), _ARCCOS_DEGREE).astype(np.float32)
    angle = jnp.sqrt(1 - abs(cosine)) * jnp.polyval(series, abs(cosine))
    return jnp.where(cosine < 0, np.pi - angle, angle)


def _convolve_map(values: Array) -> Array:
    """Average `values` over a 3 x 3 filter. Its axes are (row, column), or twice that for all pairs of pixels."""
    for direction in (0, 1):
        paddings = [
            [(step, -step, 0) if axis % 2 == direction else (0, 0, 0) for axis in range(values.ndim)]
            for step in (1, -1)
        ]
        values = (values + sum(jax.lax.pad(values, np.float32(0), padding) for padding in paddings)) / 3
    return values


@partial(jax.jit, static_argnames=("depth", "arccos", "is_pooled", "unroll"))
def compute_entry(left: Array, right: Array, depth: int, arccos: Arccos, is_pooled: bool, unroll: bool) -> Array:
    """Return the NTK of the images `left` and `right`, with global average pooling if `is_pooled`."""

    def multiply_pixels(left_map: Array, right_map: Array) -> Array:
        return left_map[:, :, None, None] * right_map if is_pooled else left_map * right_map

    def apply_layer(state: tuple[Array, ...], _: None) -> tuple[tuple[Array, ...], None]:
        covariance, tangent, left_variance, right_variance = map(_convolve_map, state)
        scale = multiply_pixels(jnp.sqrt(left_variance), jnp.sqrt(right_variance))
        cosine = jnp.clip(covariance / (scale + 1e-30), -1, 1)
        slope = (np.pi - arccos(cosine)) / (2 * np.pi)
        covariance = scale * jnp.sqrt(1 - cosine**2) / (2 * np.pi) + slope * covariance
        return (covariance, slope * tangent + covariance, left_variance / 2, right_variance / 2), None

    subscripts = "hwc,ijc->hwij" if is_pooled else "hwc,hwc->hw"
    covariance = jnp.einsum(subscripts, left, right, precision="highest") / left.shape[2]
    initial_state = covariance, covariance, (left**2).mean(axis=2), (right**2).mean(axis=2)
    (_, tangent, _, _), _ = jax.lax.scan(apply_layer, initial_state, length=depth, unroll=unroll)
    return tangent.mean()


def compute_pooled_ntk(images: Array, others: Array, depth: int, arccos: Arccos) -> Array:
    """Return the NTK with global average pooling between `images` and `others`, one pair at a time."""
    return np.array([[compute_entry(left, right, depth, arccos, True, False) for right in others] for left in images])


def build_batched_ntk(depth: int, arccos: Arccos, is_pooled: bool, unroll: bool) -> Callable[[Array, Array], Array]:
    """Return `compute_entry` for all pairs from two batches of images, under `jax.vmap`."""
    entry = partial(compute_entry, depth=depth, arccos=arccos, is_pooled=is_pooled, unroll=unroll)
    return jax.jit(jax.vmap(jax.vmap(entry, (None, 0)), (0, None)))
