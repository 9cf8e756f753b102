"""Kernel regression and classification as scikit-learn estimators."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from interpolab.common.arrays import Array, to_dense
from interpolab.common.errors import InputError
from interpolab.common.image_axes import move_channels_last
from interpolab.common.schema import ConfigModel, Count, NonNegative, Positive, parse_config
from interpolab.common.validation import to_finite_array
from interpolab.kernels.arguments import resolve_thread_count
from interpolab.kernels.batched_kernels import (
    Backend,
    BatchedKernel,
    CallableKernel,
    ConvolutionalKernel,
    DenseKernel,
    RadialKernel,
    compute_magnitude,
    get_network_kind,
)
from interpolab.kernels.convolution_geometry import WindowSize
from interpolab.kernels.devices import Device
from interpolab.kernels.kernel_model import KernelModel

KernelFunction = Callable[[Array, Array], ArrayLike]
_CONVOLUTIONAL_KERNELS = ("cntk", "cnngp")
_validate_input = partial(validate_data, accept_sparse="csr", dtype=np.float64, order="C")


class _ValidParameters(ConfigModel):
    """The allowed values of the estimators' parameters."""

    kernel: Literal["ntk", "nngp", "cntk", "cnngp", "rbf", "laplace"] = "ntk"
    penalty: NonNegative
    depth: Count
    bandwidth: Positive | None
    bias_std: NonNegative
    filter_size: Count
    pooling: Count | Literal["all"]
    image_shape: Annotated[tuple[Count, ...], Field(min_length=2, max_length=3)] | None
    backend: Backend
    device: Device
    threads: Count | None


def _call_kernel_function(function: KernelFunction, X: Array, Y: Array) -> Array:
    """Return `function(X, Y)` as a finite matrix. A float32 result keeps its dtype, which tells its accuracy."""
    result = np.asarray(function(X, Y))
    validated = to_finite_array(result, "the result of `kernel`", 2)
    return result if result.dtype == np.float32 else validated


class _KernelEstimator(BaseEstimator):
    def __init__(
        self,
        kernel: str | KernelFunction = "ntk",
        *,
        penalty: float = 0.0,
        depth: int = 3,
        bandwidth: float | None = None,
        bias_std: float = 0.0,
        filter_size: int = 3,
        pooling: WindowSize = 1,
        image_shape: tuple[int, ...] | None = None,
        channel_axis: int | None = None,
        backend: Backend = "numba",
        device: Device = "cpu",
        threads: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.penalty = penalty
        self.depth = depth
        self.bandwidth = bandwidth
        self.bias_std = bias_std
        self.filter_size = filter_size
        self.pooling = pooling
        self.image_shape = image_shape
        self.channel_axis = channel_axis
        self.backend = backend
        self.device = device
        self.threads = threads

    def _to_images(self, X: Array) -> Array:
        """Return the rows of `X` as images of shape (height, width, channels)."""
        if self.image_shape is None or prod(self.image_shape) != X.shape[1]:
            raise InputError(
                f"kernel={self.kernel!r} needs an image_shape whose product is the {X.shape[1]} features of X, "
                f"such as (height, width, channels); got image_shape={self.image_shape}"
            )
        images = X.reshape(len(X), *self.image_shape)
        return images[..., None] if images.ndim == 3 else move_channels_last(images, self.channel_axis, "X")

    def _to_points(self, X: Array) -> Array:
        """Return `X` as the dense rows that the kernel takes."""
        points = to_dense(X)
        return self._to_images(points).reshape(points.shape) if self.kernel in _CONVOLUTIONAL_KERNELS else points

    def _build_kernel(self, X: Array, parameters: _ValidParameters) -> BatchedKernel:
        name, device = parameters.kernel, parameters.device
        if callable(self.kernel):
            function = partial(_call_kernel_function, self.kernel)
            return CallableKernel(function=function, name=getattr(self.kernel, "__name__", "function"), device=device)
        if name == "rbf" or name == "laplace":
            return RadialKernel(name=name, bandwidth=parameters.bandwidth, device=device)
        if name in _CONVOLUTIONAL_KERNELS:
            return ConvolutionalKernel(
                kind=get_network_kind(name),
                variants=[(parameters.pooling, parameters.depth)],
                image_shape=self._to_images(X).shape[1:],
                filter_size=parameters.filter_size,
                backend=parameters.backend,
                magnitude=compute_magnitude(X),
                device=device,
            )
        return DenseKernel(
            kind=get_network_kind(name),
            depths=[parameters.depth],
            bias_std=parameters.bias_std,
            magnitude=compute_magnitude(X, parameters.bias_std),
            device=device,
        )

    def _fit_columns(self, X: Array, targets: Array) -> Self:
        """Fit the validated `X` to each column of `targets`."""
        values = {name: getattr(self, name) for name in _ValidParameters.model_fields}
        if callable(self.kernel):
            del values["kernel"]
        parameters = parse_config(_ValidParameters, values, type(self).__name__)
        X = to_dense(X)
        kernel, threads = self._build_kernel(X, parameters), resolve_thread_count(parameters.threads)
        self._model = KernelModel(kernel, self._to_points(X), targets, [parameters.penalty], threads)
        self.dual_coef_ = self._model.weights[0, 0] * self._model.mean_diagonals[0]
        self.residual_ = float(self._model.residuals.max())
        self.interpolates_ = bool(self._model.interpolates.all())
        self.bandwidth_ = kernel.bandwidth if isinstance(kernel, RadialKernel) else None
        return self

    def _compute_scores(self, X: ArrayLike) -> Array:
        """Return the scores of `X`, with a column for each target."""
        check_is_fitted(self, "dual_coef_")
        points = self._to_points(_validate_input(self, X, reset=False))
        return self._model.compute_scores(points).values[0, 0].T

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class KernelRegressor(RegressorMixin, _KernelEstimator):
    """Kernel regression, ridgeless by default, as `method: kernel` fits it.

    With k the mean of the diagonal of the training kernel K, it solves (K / k + n penalty I) a = y, and certifies the
    solution by its residual. If nothing interpolates, the ridgeless fit is least squares. There is no intercept:
    `TransformedTargetRegressor` can centre the targets. A parameter that the chosen kernel lacks is ignored.

    Parameters
    ----------
    kernel : "ntk", "nngp", "cntk", "cnngp", "rbf", "laplace" or a function of two matrices
    penalty : float, default 0
    depth : int, default 3
        The number of hidden layers of a network kernel.
    bandwidth : float, optional
        The length scale of `rbf` and `laplace`. Defaults to the median distance between training points.
    bias_std : float, default 0
        The standard deviation of the biases of `ntk` and `nngp`.
    filter_size, pooling, channel_axis
        These are as for `cntk`.
    image_shape : (height, width) or three lengths
        The shape of the image in each row of X, which `cntk` and `cnngp` require.
    backend : "numba" or "neural-tangents"
        The library that computes `cntk` and `cnngp`.
    device : "cpu" or "cuda"
    threads : int, optional
        The number of CPU threads. Defaults to numba's number of threads.

    Attributes
    ----------
    dual_coef_ : array of shape (outputs, n)
        The solution a for each output.
    residual_ : float
        The certificate: the largest residual of the linear system, relative to the largest target.
    interpolates_ : bool
        Whether the fit goes through every training target.
    bandwidth_ : float or None
        The bandwidth of `rbf` or `laplace`.

    Examples
    --------
    >>> import numpy as np
    >>> from interpolab import KernelRegressor
    >>> X = np.linspace(-3, 3, 30)[:, None]
    >>> model = KernelRegressor("ntk", bias_std=1).fit(X, np.sin(X[:, 0]))
    >>> model.interpolates_, model.predict([[1.5]]).round(1).tolist()
    (True, [1.0])
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the rows of `X` to `y`, which may have a column for each of several outputs."""
        points, targets = _validate_input(self, X, y=y, y_numeric=True, multi_output=True, copy=True)
        self._output_shape = targets.shape[1:]
        return self._fit_columns(points, to_dense(targets).reshape(targets.shape[0], -1).astype(float))

    def predict(self, X: ArrayLike) -> Array:
        """Return the predictions for the rows of `X`."""
        return self._compute_scores(X).reshape(-1, *self._output_shape)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class KernelClassifier(ClassifierMixin, _KernelEstimator):
    """Kernel regression on the labels -1 and +1, ridgeless by default, as `method: kernel` fits it.

    With more than two classes, each is fitted against the rest and the highest score wins.

    Parameters
    ----------
    kernel, penalty, depth, bandwidth, bias_std, backend, device, threads
        These are as for `KernelRegressor`.
    filter_size, pooling, channel_axis, image_shape
        These are as for `KernelRegressor`, and apply to the convolutional kernels.

    Attributes
    ----------
    classes_ : array
        The labels. The other attributes are those of `KernelRegressor`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from interpolab import KernelClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = KernelClassifier("cntk", image_shape=(8, 8)).fit(X[:300], y[:300])
    >>> model.score(X[:300], y[:300])
    1.0
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the rows of `X` to the labels `y`."""
        points, labels = _validate_input(self, X, y=y, copy=True)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) == 1:
            raise InputError("y has only 1 class, and a classifier needs at least 2")
        scored_codes = np.arange(len(self.classes_)) if len(self.classes_) > 2 else [1]
        return self._fit_columns(points, np.where(codes[:, None] == scored_codes, 1.0, -1.0))

    def decision_function(self, X: ArrayLike) -> Array:
        """Return the score of `classes_[1]` for each row of `X`, or with more classes a column for each class."""
        scores = self._compute_scores(X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> Array:
        """Return the class of each row of `X`."""
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)]
