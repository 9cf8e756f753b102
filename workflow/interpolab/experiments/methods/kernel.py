"""`method: kernel`: a class for each family of kernels, with the parameters that it takes."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError
from interpolab.common.schema import Count, NonNegative, Positive, suggest_close_match
from interpolab.experiments.component import ParameterInfo, PluginComponent, describe_arguments
from interpolab.experiments.context import RunContext
from interpolab.experiments.costs import Shape
from interpolab.experiments.experiment_config import Parameters
from interpolab.experiments.generators.base import DataGenerator
from interpolab.experiments.generators.images import ImageGenerator
from interpolab.experiments.methods.kernel_regression import KernelRegression
from interpolab.experiments.plugins import Source, validate_returned_matrix, wrap_plugin_call
from interpolab.experiments.registry import get_short_name
from interpolab.kernels.batched_kernels import (
    Backend,
    BatchedKernel,
    CallableKernel,
    ConvolutionalKernel,
    DenseKernel,
    RadialKernel,
    compute_magnitude,
    get_network_kind,
    validate_backend,
)

_GPU_KERNEL_SPEEDUP = 500  # Of one GPU over one core, for the convolutional recursion.
_GPU_TRANSFER_SECONDS = 1e-8  # For each entry that is copied to the host and scaled there.
_FLOAT64_SLOWDOWN = 3
# On MNIST with 20% label noise, float32 becomes too coarse where n times the pooling window's area is about this.
_FLOAT64_THRESHOLDS = {"cntk": 100_000, "cnngp": 2000}


def _estimate_pixel_count(generator: DataGenerator, shape: Shape) -> float:
    """Estimate the spatial size of an image of `shape.d` features, as the `layout` of `generator` convolves it."""
    return shape.d**0.5 if isinstance(generator, ImageGenerator) and generator.layout == "rows" else shape.d


def _validate_odd(size: int) -> int:
    if size % 2 == 0:
        raise ValueError("must be odd")
    return size


Layers = Annotated[Count, Field(le=1000)]
FilterSize = Annotated[Count, AfterValidator(_validate_odd)]


class KernelMethod(KernelRegression):
    """The method as a config names it. Its parameter `kernel` selects the subclass."""

    label_parameter = "kernel"

    kernel: Any  # A name, FILE.py:function or, from Python, a function.

    @classmethod
    def resolve_class(cls, parameters: Parameters) -> type["KernelMethod"]:
        kernel = parameters.get("kernel")
        if callable(kernel) or ":" in str(kernel):
            return CustomKernelMethod
        if str(kernel) not in KERNELS:
            raise InputError(
                f"`kernel` must be one of {', '.join(KERNELS)} or FILE.py:function, not {kernel!r}"
                + suggest_close_match(str(kernel), KERNELS)
            )
        return KERNELS[str(kernel)]

    @property
    def may_be_ill_conditioned(self) -> bool:
        return self.kernel not in ("cntk", "ntk", "laplace")


class RadialKernelMethod(KernelMethod):
    """`rbf` and `laplace`."""

    bandwidth: Positive | None = None  # The default is the median distance between training points.

    @classmethod
    def build_kernel(
        cls, variants: Sequence[Self], generator: DataGenerator, points: Array, context: RunContext
    ) -> BatchedKernel:
        (method,) = variants
        return RadialKernel(name=method.kernel, bandwidth=method.bandwidth, device=method.device)


class DenseKernelMethod(KernelMethod):
    """`ntk` and `nngp`: the kernels of an infinitely wide, fully connected ReLU network."""

    batched_parameters = ("penalty", "depth")
    has_intrinsic_scale = False  # The scale depends on the variance of the weights.

    depth: Layers = 3
    bias_std: NonNegative = 0

    @classmethod
    def build_kernel(
        cls, variants: Sequence[Self], generator: DataGenerator, points: Array, context: RunContext
    ) -> BatchedKernel:
        method = variants[0]
        return DenseKernel(
            kind=get_network_kind(method.kernel),
            depths=[variant.depth for variant in variants],
            bias_std=method.bias_std,
            magnitude=compute_magnitude(points, method.bias_std),
            device=method.device,
        )

    @classmethod
    def estimate_pair_seconds(cls, variants: Sequence[Self], generator: DataGenerator, shape: Shape) -> float:
        return super().estimate_pair_seconds(variants, generator, shape) + 1e-9 * max(
            variant.depth for variant in variants
        )


class ConvolutionalKernelMethod(KernelMethod):
    """`cntk` and `cnngp`: the kernels of an infinitely wide, convolutional ReLU network."""

    batched_parameters = ("penalty", "depth", "pooling")
    has_intrinsic_scale = False
    is_storable = True

    depth: Layers = 3
    filter_size: FilterSize = 3
    pooling: Count | Literal["all"] = 1
    backend: Backend = "numba"
    block_size: Count | None = None  # Rows per stored block. The default depends on the estimated time.

    def check_compatibility(self, generator: DataGenerator, metric_names: Sequence[str]) -> None:
        if not isinstance(generator, ImageGenerator):
            raise InputError(f"kernel={self.kernel} needs `model: images`; for other data use ntk or nngp")
        validate_backend(self.backend, self.device)
        super().check_compatibility(generator, metric_names)

    @property
    def library_megabytes(self) -> int:
        return super().library_megabytes + (1500 if self.backend == "neural-tangents" else 200)

    @classmethod
    def build_kernel(
        cls, variants: Sequence[Self], generator: DataGenerator, points: Array, context: RunContext
    ) -> BatchedKernel:
        assert isinstance(generator, ImageGenerator)
        method, images = variants[0], generator.get_images(context)
        # The magnitude is that of the whole dataset, so that stored entries serve every draw.
        cache_key = ("pixel magnitude", generator.identity, generator.pixel_mean)
        if cache_key not in context.cache:
            context.cache[cache_key] = compute_magnitude(images, abs(generator.pixel_mean))
        return ConvolutionalKernel(
            kind=get_network_kind(method.kernel),
            variants=[(variant.pooling, variant.depth) for variant in variants],
            image_shape=images.shape[1:],
            filter_size=method.filter_size,
            backend=method.backend,
            magnitude=context.cache[cache_key],
            device=method.device,
        )

    @classmethod
    def should_use_float64(cls, variants: Sequence[Self], generator: DataGenerator, shape: Shape) -> bool:
        pixels = _estimate_pixel_count(generator, shape)
        window_area = max(pixels if each.pooling == "all" else each.pooling**2 for each in variants)
        return shape.n * window_area >= _FLOAT64_THRESHOLDS[variants[0].kernel]

    @classmethod
    def estimate_pair_seconds(cls, variants: Sequence[Self], generator: DataGenerator, shape: Shape) -> float:
        pixels = _estimate_pixel_count(generator, shape)
        shifts = max(pixels if each.pooling == "all" else min((2 * each.pooling - 1) ** 2, pixels) for each in variants)
        pixel_layers = pixels * max(variant.depth for variant in variants)
        if variants[0].backend == "neural-tangents":
            return pixel_layers * (pixels if shifts > 1 else 1) / 6e7
        seconds = 1e-9 * pixel_layers * shifts
        if cls.should_use_float64(variants, generator, shape):
            seconds *= _FLOAT64_SLOWDOWN
        if variants[0].device == "cuda":
            return seconds / _GPU_KERNEL_SPEEDUP + _GPU_TRANSFER_SECONDS * len(variants)
        return seconds


class CustomKernelMethod(PluginComponent, KernelMethod):
    """A user's `function(X, Y, **parameters)`, which returns the kernel between the rows of two matrices."""

    plugin_key = "kernel"
    is_storable = True
    has_unknown_cost = True

    block_size: Count | None = None

    @classmethod
    def describe_parameters(cls, source: Source, plugin: Source) -> dict[str, ParameterInfo]:
        """Describe the method's parameters and those of `plugin`, whose own `device` or `block_size` has priority."""
        builtin = KernelMethod.describe_parameters(source, plugin)
        builtin["block_size"] = ParameterInfo(None, frozenset({int}))
        return builtin | describe_arguments(plugin, reserved_names=("kernel", "penalty"))

    def get_kernel_parameters(self) -> list[tuple[str, object]]:
        return [("kernel", self.kernel), *sorted(self.arguments.items())]

    @classmethod
    def should_use_float64(cls, variants: Sequence[Self], generator: DataGenerator, shape: Shape) -> bool:
        return True

    @classmethod
    def build_kernel(
        cls, variants: Sequence[Self], generator: DataGenerator, points: Array, context: RunContext
    ) -> BatchedKernel:
        (method,) = variants

        def call_plugin(X: Array, Y: Array) -> Array:
            with wrap_plugin_call(method.plugin):
                result = method.plugin(X, Y, **method.arguments)
            return validate_returned_matrix(method.plugin, result)

        return CallableKernel(function=call_plugin, name=get_short_name(method.plugin), device=method.device)


KERNELS: dict[str, type[KernelMethod]] = {
    "cntk": ConvolutionalKernelMethod,
    "cnngp": ConvolutionalKernelMethod,
    "ntk": DenseKernelMethod,
    "nngp": DenseKernelMethod,
    "rbf": RadialKernelMethod,
    "laplace": RadialKernelMethod,
}
