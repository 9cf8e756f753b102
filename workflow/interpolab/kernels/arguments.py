"""Validation that the network kernels share: of their arguments, and of the range of float64."""

from typing import get_args

import numba
import numpy as np
from numpy.typing import ArrayLike

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError
from interpolab.common.validation import check_squares, to_finite_array
from interpolab.kernels.relu import Kind

_LOG_RANGE = 290  # float64 holds 1e-308 to 1e308. The margin allows for the spread of the entries around their scale.


def parse_depths(depths: ArrayLike) -> Array:
    """Return `depths`, a positive integer or a list of them, as an integer vector."""
    values = to_finite_array(np.atleast_1d(depths), "depths", 1)
    if values.min() < 1 or (values % 1).any():
        raise InputError(f"depths must be integers of at least 1, not {values.tolist()}")
    return values.astype(int)


def resolve_thread_count(threads: int | None) -> int:
    """Return `threads`, or numba's number of threads if it is None."""
    if threads is not None and threads < 1:
        raise InputError(f"threads must be at least 1, not {threads}")
    return threads or numba.config.NUMBA_NUM_THREADS


def validate_kind(kind: Kind) -> None:
    """Raise an InputError unless `kind` names a network kernel."""
    if kind not in get_args(Kind):
        raise InputError(f"kind must be 'ntk' or 'nngp', not {kind!r}")


def compute_image_norms(images: Array, name: str) -> Array:
    """Return, for each of `images`, the root mean square of its pixels' norms. `name` appears in error messages."""
    _, height, width, _ = images.shape
    # einsum avoids BLAS, whose idle threads would compete with the kernel's threads for a tenth of a second.
    squares = np.einsum("nhwc,nhwc->n", images, images) / (height * width)
    check_squares(squares.max(), name)
    if squares.min() < 10.0**-_LOG_RANGE and images[squares < 10.0**-_LOG_RANGE].any():
        raise InputError(f"{name} holds an image whose values are too small to square; scale the images up")
    return np.sqrt(squares)


def validate_range(norms: tuple[Array, Array], decay: float, depth: int, log_range: float = _LOG_RANGE) -> None:
    """Raise an InputError if a kernel entry's scale, norm * norm * decay^depth, is outside 10^(+-log_range).

    `norms` holds the norms of the left and of the right inputs.
    """
    if sum(np.log10(side.max(initial=1)) for side in norms) > log_range:
        raise InputError(f"the kernel would overflow 1e{log_range:.0f}: scale the images down")
    smallest_log_product = sum(np.log10(side.min(where=side > 0, initial=1)) for side in norms)
    log_scale = smallest_log_product + depth * np.log10(decay)
    if log_scale < -log_range:
        remedy = "scale the images up" if smallest_log_product < -log_range else "pass normalised=True"
        raise InputError(f"the kernel at depth {depth} is of order 1e{log_scale:.0f} and would underflow: {remedy}")
