"""The kernels as regression uses them: functions of flat rows, with several variants computed in one pass.

The compiled kernels are imported on use, because planning a run needs none of them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import frexp, ldexp
from typing import Any, ClassVar, Literal, Self

import numpy as np

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError, require_extra
from interpolab.kernels import radial
from interpolab.kernels.block_matrix import SymmetricBlockMatrix, map_in_threads, split_range
from interpolab.kernels.convolution_geometry import WindowSize
from interpolab.kernels.devices import Device, get_array_module
from interpolab.kernels.kernel_solve import Precision

Backend = Literal["numba", "neural-tangents"]
# Takes the rows, the columns (the same slice on the diagonal) and a thread count. Returns (variant, row, column).
BlockFunction = Callable[[slice, slice, int], Array]

_TILE_ALIGNMENT = 64  # The compiled kernels process this many points at a time.
_CUSTOM_KERNEL_TOLERANCE = 1e-3  # This allows for distances that were computed in float32.


def align_tile_size(point_count: int) -> int:
    """Round `point_count` down to a positive number of points that the compiled kernels process efficiently."""
    return max(point_count // _TILE_ALIGNMENT, 1) * _TILE_ALIGNMENT


def get_network_kind(name: str) -> Literal["ntk", "nngp"]:
    """Return the `kind` of the network kernel that has this `name`, such as "cnngp"."""
    return "ntk" if name.endswith("ntk") else "nngp"


def validate_backend(backend: Backend, device: Device) -> None:
    """Raise an InputError unless `backend` is installed and can compute on `device`."""
    if backend == "neural-tangents":
        if device != "cpu":
            raise InputError(f"device={device!r} needs backend='numba', not {backend!r}")
        require_extra("neural-tangents", "neural_tangents")


def compute_magnitude(values: Array, minimum: float = 0.0) -> float:
    """Return a power of two near the largest absolute entry of `values`, or near `minimum` if that is larger.

    Dividing by it brings a kernel into the range of float32 with no rounding error.
    """
    return ldexp(1.0, frexp(max(float(values.max()), -float(values.min()), minimum))[1])


@dataclass(kw_only=True)
class BatchedKernel(ABC):
    """One or more kernels on `device`, such as all the depths of a network."""

    is_thread_safe: ClassVar[bool] = True

    device: Device = "cpu"

    @property
    def variant_count(self) -> int:
        return 1

    @property
    def precision(self) -> Precision:
        """The floating-point type whose accuracy the entries have."""
        return np.float64

    @property
    def is_ill_conditioned(self) -> bool:
        """Whether its eigenvalues decay too fast for conjugate gradients to converge without a penalty."""
        return False

    @abstractmethod
    def compute_entries(self, points: Array, others: Array | None, threads: int) -> Array:
        """Return the array (variant, point, other). If `others` is None, it stands for `points`."""

    def select_precision(self, precision: Precision) -> Self:
        """Return this kernel as it is when its entries are computed, or were stored, in `precision`."""
        return self

    def select_float64(self, variant: int) -> "BatchedKernel | None":
        """Return the kernel that computes only this `variant` in float64, or None if there is none."""
        return self

    def compute_gram(
        self, points: Array, block_size: int, precision: Precision, threads: int
    ) -> list[SymmetricBlockMatrix]:
        """Return each variant's matrix among the training `points`, in blocks of `block_size` rows and `precision`."""
        return self._compute_gram_with(self.compute_entries, points, block_size, precision, threads)

    def _compute_gram_with(
        self,
        compute: Callable[[Array, Array | None, int], Array],
        points: Array,
        block_size: int,
        precision: Precision,
        threads: int,
    ) -> list[SymmetricBlockMatrix]:
        def compute_block(rows: slice, columns: slice, block_threads: int) -> Array:
            return compute(points[rows], None if rows == columns else points[columns], block_threads)

        return self.assemble_gram(compute_block, len(points), block_size, precision, threads)

    def assemble_gram(
        self, compute_block: BlockFunction, point_count: int, block_size: int, precision: Precision, threads: int
    ) -> list[SymmetricBlockMatrix]:
        """Return each variant's matrix of `point_count` rows, from `compute_block` on its lower triangle."""
        xp = get_array_module(self.device)
        slices = split_range(point_count, block_size)
        indices = [(row, column) for row in range(len(slices)) for column in range(row + 1)]

        def build_block(index: tuple[int, int], block_threads: int) -> Array:
            block = xp.asarray(compute_block(slices[index[0]], slices[index[1]], block_threads))
            return xp.ascontiguousarray(block, np.result_type(precision) if block.itemsize > 4 else None)

        blocks = self.map_blocks(build_block, indices, threads)
        return [
            SymmetricBlockMatrix(slices, dict(zip(indices, variant, strict=True)), self.device)
            for variant in zip(*blocks, strict=True)
        ]

    def map_blocks(self, function: Callable[..., Array], items: list, threads: int) -> list[Array]:
        """Return `function(item, threads)` for `items`, where the `threads` take an item each if there are enough."""
        if self.is_thread_safe and self.device == "cpu" and len(items) >= 2 * threads:
            return map_in_threads(lambda item: function(item, 1), items, threads)
        return [function(item, threads) for item in items]


@dataclass(kw_only=True)
class RadialKernel(BatchedKernel):
    """`rbf` or `laplace`. If `bandwidth` is None, `compute_gram` sets it to the median distance between its points."""

    name: Literal["rbf", "laplace"]
    bandwidth: float | None = None

    @property
    def is_ill_conditioned(self) -> bool:
        return self.name == "rbf"

    def _apply_profile(self, distances: Array, bandwidth: float) -> Array:
        return {"rbf": radial.rbf, "laplace": radial.laplace}[self.name](distances, bandwidth)

    def compute_entries(self, points: Array, others: Array | None, threads: int) -> Array:
        assert self.bandwidth is not None
        return self._apply_profile(radial.compute_distances(points, others, self.device), self.bandwidth)[None]

    def compute_gram(
        self, points: Array, block_size: int, precision: Precision, threads: int
    ) -> list[SymmetricBlockMatrix]:
        if self.bandwidth is not None:
            return super().compute_gram(points, block_size, precision, threads)
        unit = compute_magnitude(points)

        def compute_scaled_distances(rows: Array, columns: Array | None, block_threads: int) -> Array:
            distances = radial.compute_distances(rows, columns, self.device)
            distances /= unit
            return distances[None]

        (matrix,) = self._compute_gram_with(compute_scaled_distances, points, block_size, precision, threads)
        median = matrix.compute_off_diagonal_median() if len(points) > 1 else 0.0
        if median == 0:
            raise InputError(
                f"the median distance between the training points (n_samples={len(points)}) is zero; set `bandwidth`"
            )
        self.bandwidth = median * unit

        def overwrite_block(block: Array, block_threads: int) -> Array:
            block[...] = self._apply_profile(block, median)
            return block

        self.map_blocks(overwrite_block, list(matrix.blocks.values()), threads)
        return [matrix]


@dataclass(kw_only=True)
class DenseKernel(BatchedKernel):
    """`ntk` or `nngp` at each of `depths`, divided by the square of `magnitude`, which is that of the features."""

    kind: Literal["ntk", "nngp"]
    depths: list[int]
    bias_std: float = 0.0
    magnitude: float = 1.0

    @property
    def variant_count(self) -> int:
        return len(self.depths)

    def compute_entries(self, points: Array, others: Array | None, threads: int) -> Array:
        from interpolab.kernels.dense import compute_dense_kernel

        kernels = compute_dense_kernel(
            points, others, self.depths, self.kind, threads, normalised=True, bias_std=self.bias_std, device=self.device
        )
        kernels /= self.magnitude**2
        return kernels

    def select_float64(self, variant: int) -> Self:
        return replace(self, depths=[self.depths[variant]])


@dataclass(kw_only=True)
class ConvolutionalKernel(BatchedKernel):
    """`cntk` or `cnngp` for each (pooling, depth) of `variants`, divided by the square of the pixels' `magnitude`.

    The rows are images of `image_shape`, which is (height, width, channels).
    """

    is_thread_safe = False  # It uses all the threads for each block.

    kind: Literal["ntk", "nngp"]
    variants: list[tuple[WindowSize, int]]
    image_shape: tuple[int, ...]
    filter_size: int = 3
    backend: Backend = "numba"
    magnitude: float = 1.0
    use_float64: bool = False

    def __post_init__(self) -> None:
        validate_backend(self.backend, self.device)

    @property
    def variant_count(self) -> int:
        return len(self.variants)

    @property
    def precision(self) -> Precision:
        return np.float64 if self.use_float64 else np.float32

    def compute_entries(self, points: Array, others: Array | None, threads: int) -> Array:
        windows = list(dict.fromkeys(pooling for pooling, _ in self.variants))
        depths = sorted({depth for _, depth in self.variants})
        images = points.reshape(-1, *self.image_shape)
        other_images = None if others is None else others.reshape(-1, *self.image_shape)
        options: dict[str, Any] = {
            "filter_size": self.filter_size,
            "pooling": windows,
            "kind": self.kind,
            "normalised": True,
        }
        if self.backend == "neural-tangents":
            from interpolab.kernels.neural_tangents_backend import compute_cntk_with_neural_tangents

            computed = compute_cntk_with_neural_tangents(images, other_images, depths, **options)
        else:
            from interpolab.kernels.convolutional import cntk

            options |= {"threads": threads, "channel_axis": -1, "device": self.device}
            computed = cntk(images, other_images, depths, dtype=np.float64 if self.use_float64 else None, **options)
        kernels = np.empty((self.variant_count, *computed.shape[2:]), self.precision)
        for (pooling, depth), kernel in zip(self.variants, kernels, strict=True):
            values = computed[windows.index(pooling), depths.index(depth)]
            np.multiply(values, self.magnitude**-2, out=kernel, casting="same_kind")
        return kernels

    def select_precision(self, precision: Precision) -> Self:
        return replace(self, use_float64=precision is np.float64)

    def select_float64(self, variant: int) -> Self:
        return replace(self, variants=[self.variants[variant]], use_float64=True)


@dataclass(kw_only=True)
class CallableKernel(BatchedKernel):
    """A user's `function(X, Y)`, which returns a float32 or float64 array. Errors refer to it by `name`."""

    is_thread_safe = False

    function: Callable[[Array, Array], Array]
    name: str
    returns_float32: bool = False  # This is known after the first call.

    @property
    def precision(self) -> Precision:
        return np.float32 if self.returns_float32 else np.float64

    def _call_function(self, points: Array, others: Array) -> Array:
        kernel = self.function(points.copy(), others.copy())
        if kernel.shape != (len(points), len(others)):
            raise InputError(
                f"the kernel {self.name} returned the shape {kernel.shape}; expected {(len(points), len(others))}"
            )
        self.returns_float32 |= kernel.dtype == np.float32
        return kernel

    def compute_entries(self, points: Array, others: Array | None, threads: int) -> Array:
        if others is not None:
            return self._call_function(points, others)[None].copy()  # The caller may overwrite it.
        kernel = self._call_function(points, points)
        corner = kernel[:4, :4]
        tolerance = _CUSTOM_KERNEL_TOLERANCE * np.abs(corner).max()
        if len(points) >= 4 and np.abs(self._call_function(points[:2], points[2:4]) - corner[:2, 2:]).max() > tolerance:
            raise InputError(
                f"the kernel {self.name} returned two values for one pair of points; "
                "it must not be random, or depend on which other points it is given"
            )
        if np.abs(corner - corner.T).max() > tolerance:
            raise InputError(f"the kernel {self.name} is not symmetric; it must give k(x, y) = k(y, x)")
        return kernel[None]

    def select_precision(self, precision: Precision) -> Self:
        return replace(self, returns_float32=precision is np.float32)

    def select_float64(self, variant: int) -> Self | None:
        return None if self.returns_float32 else self
