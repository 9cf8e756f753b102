"""The kernels of `depth` convolutional ReLU layers, pooling and a dense output layer, for all depths in one pass.

The recursion is that of Arora et al. (2019). This module validates and scales its inputs for either device.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError
from interpolab.common.image_axes import move_channels_last
from interpolab.common.validation import to_real_array
from interpolab.kernels.arguments import (
    compute_image_norms,
    parse_depths,
    resolve_thread_count,
    validate_kind,
    validate_range,
)
from interpolab.kernels.convolution_geometry import (
    ConvolutionTask,
    Window,
    WindowSize,
    compute_layer_decay,
    compute_output_scales,
    parse_windows,
)
from interpolab.kernels.devices import Device, use_device, validate_device, verify_against_cpu
from interpolab.kernels.relu import Kind, Real, fit_relu_series

_MAX_FLOAT32_DEPTH = 50  # Deeper networks have angles that are too small for float32.
_SERIES_DEGREES = {np.float32: 4, np.float64: 14}  # The truncation errors are 2e-6 and 2e-14.


def cntk(
    images: ArrayLike,
    others: ArrayLike | None,
    depths: ArrayLike,
    filter_size: int = 3,
    threads: int | None = None,
    normalised: bool = False,
    pooling: WindowSize | Sequence[WindowSize] = 1,
    kind: Kind = "ntk",
    channel_axis: int | None = None,
    device: Device = "cpu",
    dtype: DTypeLike | None = None,
) -> Array:
    """Compute the convolutional neural tangent kernel (CNTK) at several depths.

    The network is [convolution with same padding, ReLU] x depth, average pooling, flatten, dense, without biases.

    Parameters
    ----------
    images : array of shape (count, height, width, channels)
        See `channel_axis` for the other order of the axes.
    others : array of shape (other count, height, width, channels), or None
        None gives the symmetric kernel of `images`, for half the work.
    depths : int or list of int
        Numbers of convolutional layers. All come from one pass.
    filter_size : int
        The side of the square filter, which must be odd.
    threads : int, optional
        The number of CPU threads. Defaults to numba's number of threads.
    normalised : bool
        By default the kernel has the scale of neural-tangents, which at least halves with each layer, and a depth
        at which it would underflow is an error. True leaves that factor out. The factor is the same for all images
        of one shape, so ridgeless predictions do not change.
    pooling : int, "all" or a list of these
        The side of the pooling window, which moves in steps of one pixel and stays inside the image. 1 is no pooling,
        and "all" is global average pooling. A side w takes up to (2w - 1)^2 times as long as 1, and at most as many
        times as there are pixels. All of a list come from one pass.
    kind : "ntk" or "nngp"
        "nngp" gives the covariance of the untrained network's output.
    channel_axis : 1 or -1, optional
        1 for images of shape (count, channels, height, width), and -1 for channels last. The default is channels
        last. A shape that suggests channels first, such as (count, 3, 32, 32), is an error without this parameter.
    device : "cpu" or "cuda"
        "cuda" computes on a GPU, and needs the extra `cuda`. The result is a numpy array on either device.
    dtype : numpy.float32 or numpy.float64, optional
        The precision of the recursion. The default is float32, which is accurate to about 1e-5, and float64 if a
        depth exceeds 50. The result is a float64 array in either case.

    Returns
    -------
    array of shape (len(depths), count, other count)
        A list for `pooling` adds a first axis.

    Examples
    --------
    >>> import numpy as np
    >>> from interpolab import cntk
    >>> images = np.random.default_rng(0).normal(size=(4, 8, 8, 3))
    >>> cntk(images, images[:2], depths=[2, 20]).shape
    (2, 4, 2)
    >>> cntk(images, None, depths=[2, 20], pooling=[1, 3, "all"], kind="nngp").shape
    (3, 2, 4, 4)
    >>> cntk(np.ones((1, 1, 1, 1)), None, depths=[1, 1000], normalised=True).ravel().round(2)
    array([   2., 1001.])
    """
    left = right = move_channels_last(to_real_array(images, "images", 4), channel_axis, "images")
    if others is not None and others is not images:
        right = move_channels_last(to_real_array(others, "others", 4), channel_axis, "others")
    image_shape = left.shape[1:]
    if right.shape[1:] != image_shape:
        raise InputError(f"images have the shape {image_shape}, but others have the shape {right.shape[1:]}")
    if filter_size < 1 or filter_size % 2 != 1:
        raise InputError(f"filter_size must be odd and positive, not {filter_size}")
    validate_kind(kind)
    validate_device(device)
    depth_array = parse_depths(depths)
    windows = parse_windows(pooling, *image_shape[:2])
    precision = _select_precision(dtype, depth_array)
    thread_count = resolve_thread_count(threads)

    build_task = partial(
        _build_task, depths=depth_array, filter_size=int(filter_size), windows=windows, kind=kind, dtype=precision
    )
    task = build_task(left, right, normalised=normalised)
    if device == "cuda":
        sample = np.random.default_rng(0).normal(0.3, 1, (2, *image_shape))
        verify_against_cpu(
            ("convolutional", image_shape, filter_size, tuple(windows), kind, precision.__name__),
            lambda device: _run_task(build_task(sample, sample, normalised=True), device, thread_count),
        )
    result = _run_task(task, device, thread_count)
    return result if np.ndim(pooling) else result[0]


def _select_precision(dtype: DTypeLike | None, depths: Array) -> type[Real]:
    """Return the requested `dtype`, or by default the faster one that is accurate at all `depths`."""
    if dtype is None:
        return np.float32 if depths.max() <= _MAX_FLOAT32_DEPTH else np.float64
    if dtype not in (np.float32, np.float64, float, "float32", "float64"):
        raise InputError(f"dtype must be numpy.float32 or numpy.float64, not {dtype!r}")
    return np.dtype(dtype).type


def _normalize_images(images: Array, norms: Array, dtype: type[Real]) -> Array:
    """Divide `images` by their `norms`. The kernel is homogeneous in each image, and float32 then never overflows."""
    divisors = np.where(norms, norms, 1)[:, None, None, None]
    return np.divide(images, divisors, out=np.empty(images.shape, dtype))


def _build_task(
    left: Array,
    right: Array,
    depths: Array,
    filter_size: int,
    windows: list[Window],
    kind: Kind,
    dtype: type[Real],
    normalised: bool,
) -> ConvolutionTask:
    """Scale the validated images `left` and `right` for the recursion. They are one object for a symmetric kernel."""
    is_symmetric = right is left
    _, height, width, _ = left.shape
    left_norms = compute_image_norms(left, "images")
    right_norms = left_norms if is_symmetric else compute_image_norms(right, "others")
    decay = 1.0 if normalised else compute_layer_decay(height, width, filter_size)
    validate_range((left_norms, right_norms), decay, int(depths.max()))

    left = _normalize_images(left, left_norms, dtype)
    right = left if is_symmetric else _normalize_images(right, right_norms, dtype)
    if width == 1:  # A single row needs no padding and half of the convolution, so a single column is transposed.
        left, right = (pixels.reshape(len(pixels), 1, height, -1) for pixels in (left, right))
        windows = [(columns, rows) for rows, columns in windows]
    return ConvolutionTask(
        images=(left, right),
        norms=(left_norms, right_norms),
        is_symmetric=is_symmetric,
        depths=depths,
        filter_size=filter_size,
        windows=windows,
        scales=compute_output_scales(left.shape[1:], depths, filter_size, windows, decay),
        series=fit_relu_series(dtype, _SERIES_DEGREES[dtype], kind),  # type: ignore[arg-type]
    )


def _run_task(task: ConvolutionTask, device: Device, thread_count: int) -> Array:
    """Return the kernels of `task`, computed on `device`, with shape (window, depth, left image, right image)."""
    with use_device(device) as xp:
        if device == "cuda":
            from interpolab.kernels.cuda_convolution import compute_on_cuda

            return compute_on_cuda(task, xp)
        from interpolab.kernels.cpu_convolution import compute_on_cpu

        return compute_on_cpu(task, thread_count)
