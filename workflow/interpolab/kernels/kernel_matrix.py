"""`compute_kernel`: any of the six built-in kernels as a matrix."""

from collections.abc import Sequence
from math import inf, prod

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError
from interpolab.kernels import radial
from interpolab.kernels.convolution_geometry import WindowSize
from interpolab.kernels.convolutional import cntk
from interpolab.kernels.dense import compute_dense_kernel
from interpolab.kernels.devices import Device, to_host
from interpolab.kernels.relu import Kind

_CONVOLUTIONAL_PARAMETERS = ("depth", "filter_size", "pooling", "image_shape", "channel_axis", "normalised")
_KERNEL_PARAMETERS = {
    "cntk": _CONVOLUTIONAL_PARAMETERS,
    "cnngp": _CONVOLUTIONAL_PARAMETERS,
    "ntk": ("depth", "bias_std", "normalised"),
    "nngp": ("depth", "bias_std", "normalised"),
    "rbf": ("bandwidth",),
    "laplace": ("bandwidth",),
}


def compute_kernel(
    X: ArrayLike,
    Y: ArrayLike | None = None,
    kernel: str = "ntk",
    *,
    depth: int | None = None,
    bandwidth: float | None = None,
    bias_std: float | None = None,
    filter_size: int | None = None,
    pooling: WindowSize | None = None,
    image_shape: Sequence[int] | None = None,
    channel_axis: int | None = None,
    normalised: bool | None = None,
    device: Device = "cpu",
    threads: int | None = None,
) -> Array:
    """Compute the matrix of a built-in kernel between two sets of points.

    Setting a parameter that the chosen kernel does not have is an error.

    Parameters
    ----------
    X : array of shape (count, features)
        The points. `cntk` and `cnngp` take four-dimensional images, or flat rows with `image_shape`.
    Y : array of shape (other count, features), optional
        Defaults to `X`.
    kernel : "ntk", "nngp", "cntk", "cnngp", "rbf" or "laplace"
    depth : int, default 3
        The number of hidden layers of a network kernel.
    bandwidth : float, optional
        The length scale of `rbf` and `laplace`. Defaults to the median distance among the rows of `Y`, which is where
        scikit-learn passes the training points.
    bias_std : float, default 0
        The standard deviation of the biases of `ntk` and `nngp`: neural-tangents' `b_std`, with `W_std=1`.
    filter_size, pooling, channel_axis, normalised
        These are as for `cntk`.
    image_shape : (height, width) or three lengths, optional
        The shape of one image, if `X` and `Y` hold flattened images.
    device : "cpu" or "cuda"
    threads : int, optional
        The number of CPU threads for a network kernel. Defaults to numba's number of threads.

    Returns
    -------
    array of shape (count, other count)

    Examples
    --------
    >>> from functools import partial
    >>> import numpy as np
    >>> from sklearn.svm import SVC
    >>> from interpolab import compute_kernel
    >>> X = np.random.default_rng(0).normal(size=(40, 5))
    >>> compute_kernel(X[:10], X, kernel="laplace").shape
    (10, 40)
    >>> classifier = SVC(kernel=partial(compute_kernel, kernel="ntk", depth=2), C=1000)
    >>> classifier.fit(X, X[:, 0] > 0).score(X, X[:, 0] > 0)
    1.0
    """
    _validate_parameter_names(
        kernel,
        depth=depth,
        bandwidth=bandwidth,
        bias_std=bias_std,
        filter_size=filter_size,
        pooling=pooling,
        image_shape=image_shape,
        channel_axis=channel_axis,
        normalised=normalised,
    )
    left = _densify_points(X)
    right = None if Y is None or Y is X else _densify_points(Y)
    if kernel in ("rbf", "laplace"):
        return _compute_radial_kernel(left, right, kernel, bandwidth, device)

    if not all(value is None or np.isscalar(value) for value in (depth, pooling)):
        raise InputError(f"depth and pooling must be single values, not {depth!r} and {pooling!r}; `cntk` takes lists")
    depths = [3 if depth is None else depth]
    kind: Kind = "ntk" if kernel.endswith("ntk") else "nngp"
    if kernel in ("ntk", "nngp"):
        matrices = compute_dense_kernel(left, right, depths, kind, threads, bool(normalised), bias_std or 0.0, device)
        return to_host(matrices)[0]
    if image_shape is not None and len(image_shape) == 2:
        image_shape, channel_axis = (*image_shape, 1), -1
    return cntk(
        _reshape_to_images(left, image_shape, "X"),
        None if right is None else _reshape_to_images(right, image_shape, "Y"),
        depths,
        filter_size=3 if filter_size is None else filter_size,
        threads=threads,
        normalised=bool(normalised),
        pooling=1 if pooling is None else pooling,
        kind=kind,
        channel_axis=channel_axis,
        device=device,
    )[0]


def _densify_points(points: ArrayLike) -> Array:
    return points.toarray() if sparse.issparse(points) else np.asarray(points)


def _validate_parameter_names(kernel: str, **parameters: object) -> None:
    """Raise an InputError if `kernel` is unknown, or if it lacks one of the `parameters` that are not None."""
    if kernel not in _KERNEL_PARAMETERS:
        raise InputError(f"kernel must be one of {', '.join(_KERNEL_PARAMETERS)}, not {kernel!r}")
    valid_names = _KERNEL_PARAMETERS[kernel]
    invalid_names = [name for name, value in parameters.items() if value is not None and name not in valid_names]
    if invalid_names:
        raise InputError(
            f"kernel {kernel!r} has no parameter {invalid_names[0]!r}; valid parameters: {', '.join(valid_names)}"
        )


def _compute_radial_kernel(
    left: Array, right: Array | None, kernel: str, bandwidth: float | None, device: Device
) -> Array:
    """Return the `rbf` or `laplace` matrix. The default `bandwidth` comes from `right`, or from `left` without it."""
    if bandwidth is not None and not 0 < bandwidth < inf:
        raise InputError(f"bandwidth must be a positive finite number, not {bandwidth}")
    distances = radial.compute_distances(left, right, device)
    if bandwidth is None:
        right_distances = distances if right is None else radial.compute_distances(right, None, device)
        bandwidth = radial.compute_median_distance(right_distances)
    profile = radial.rbf if kernel == "rbf" else radial.laplace
    return to_host(profile(distances, bandwidth))


def _reshape_to_images(points: Array, image_shape: Sequence[int] | None, name: str) -> Array:
    """Return `points` with four axes, using `image_shape` if it is given. `name` appears in error messages."""
    shape = np.shape(points)
    if image_shape is None:
        if len(shape) != 4:
            raise InputError(f"{name} has the shape {shape}: a convolutional kernel needs four axes, or image_shape")
        return points
    if len(image_shape) != 3 or min(image_shape) < 1 or prod(shape[1:]) != prod(image_shape):
        raise InputError(f"image_shape {tuple(image_shape)} does not match {name}, whose shape is {shape}")
    return np.reshape(points, (shape[0], *image_shape))
