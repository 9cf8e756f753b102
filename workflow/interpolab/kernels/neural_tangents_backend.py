"""The convolutional kernels through neural-tangents, as a selectable backend and as a reference implementation."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from interpolab.common.arrays import Array
from interpolab.common.errors import require_extra
from interpolab.kernels.arguments import compute_image_norms, validate_kind, validate_range
from interpolab.kernels.convolution_geometry import Window, WindowSize, compute_layer_decay, parse_windows
from interpolab.kernels.relu import Kind

_TILE_ENTRIES = 2**21  # The size of the covariance tensor of one call.
_MAX_TILE = 32  # The number of images per side of a tile.


@cache
def _build_kernel_function(
    depths: tuple[int, ...], filter_size: int, windows: tuple[Window, ...], kind: Kind, weight_variance: float
) -> Callable[[Array, Array], Array]:
    """Return a jitted function from two batches of images to kernels of shape (window, depth, left, right)."""
    require_extra("neural-tangents", "neural_tangents")
    import jax
    from neural_tangents import stax

    jax.config.update("jax_enable_x64", True)  # The dtype of the inputs then selects the precision.
    convolution = stax.Conv(1, (filter_size, filter_size), padding="SAME", W_std=weight_variance**0.5)
    _, _, layer = stax.serial(convolution, stax.Relu())

    def build_readout(window: Window, shape: tuple[int, ...]) -> Callable[[Any], Any]:
        if window == (1, 1):
            head = [stax.Flatten()]
        elif window == shape:
            head = [stax.GlobalAvgPool()]
        else:
            head = [stax.AvgPool(window, (1, 1), "VALID"), stax.Flatten()]
        return stax.serial(*head, stax.Dense(1))[2]

    def compute_kernels(left: Array, right: Array) -> Array:
        readouts = [build_readout(window, left.shape[1:3]) for window in windows]
        state = layer(left, right, diagonal_spatial=set(windows) == {(1, 1)})
        kernels_by_depth = {}
        for depth in range(1, max(depths) + 1):
            state = layer(state) if depth > 1 else state
            if depth in depths:
                kernels_by_depth[depth] = jax.numpy.stack([getattr(readout(state), kind) for readout in readouts])
        return jax.numpy.stack([kernels_by_depth[depth] for depth in depths], axis=1)

    return jax.jit(compute_kernels)


def compute_cntk_with_neural_tangents(
    images: Array,
    others: Array | None,
    depths: list[int],
    filter_size: int = 3,
    tile: int | None = None,
    normalised: bool = False,
    pooling: WindowSize | Sequence[WindowSize] = 1,
    kind: Kind = "ntk",
) -> Array:
    """Return what `cntk` does for channel-last `images`, in their precision and in square tiles of `tile` images."""
    others = images if others is None else others
    _, height, width, _ = images.shape
    validate_kind(kind)
    windows = parse_windows(pooling, height, width)
    decay = compute_layer_decay(height, width, filter_size)
    norms = compute_image_norms(images.astype(float), "images"), compute_image_norms(others.astype(float), "others")
    # neural-tangents multiplies two variances, which halves the range.
    log_range = -np.log10(np.finfo(np.result_type(images, np.float32)).tiny) / 2
    validate_range(norms, 1.0 if normalised else decay, max(depths), log_range)
    if tile is None:
        entries_per_pair = height * width if set(windows) == {(1, 1)} else (height * width) ** 2
        tile = int(np.clip(np.sqrt(_TILE_ENTRIES / entries_per_pair), 1, _MAX_TILE))
    compute_kernels = _build_kernel_function(
        tuple(depths), filter_size, tuple(windows), kind, 1 / decay if normalised else 1.0
    )
    result = np.empty((len(windows), len(depths), len(images), len(others)))
    # Cyclic indices give every tile the same shape, so JAX compiles once.
    for i in range(0, len(images), tile):
        rows = np.arange(i, i + tile) % len(images)
        for j in range(0, len(others), tile):
            columns = np.arange(j, j + tile) % len(others)
            result[..., rows[:, None], columns] = compute_kernels(images[rows], others[columns])
    return result if np.ndim(pooling) else result[0]
