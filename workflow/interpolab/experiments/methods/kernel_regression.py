"""Regression with any kernel, for all the depths, penalties and noise levels of a draw at once."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from interpolab.common.arrays import Array, to_dense
from interpolab.common.errors import InputError
from interpolab.common.files import compute_hash
from interpolab.common.schema import NonNegative
from interpolab.common.validation import check_memory
from interpolab.datasets.dataset import Matrix
from interpolab.experiments.context import RunContext
from interpolab.experiments.costs import TEST_ROW_COUNT, Cost, Shape
from interpolab.experiments.generators.base import DataGenerator
from interpolab.experiments.generators.images import ImageGenerator
from interpolab.experiments.methods.base import Method
from interpolab.experiments.methods.kernel_store import (
    LOOKUP_SECONDS,
    MAX_MAPPED_BYTES,
    KernelStore,
    StoreReader,
    count_pairs,
)
from interpolab.experiments.metrics import TRUTH_METRICS
from interpolab.experiments.samples import FitResult, FitStatus, Sample, get_target_columns
from interpolab.kernels.batched_kernels import BatchedKernel
from interpolab.kernels.devices import Device, validate_device_extra
from interpolab.kernels.kernel_model import COMPUTED_TILE_ENTRIES, KernelModel, Scores
from interpolab.kernels.kernel_training import StoredEntries, estimate_training_bytes, should_iterate

_ITERATIVE_SOLVE_SECONDS = 8e-8  # For each entry of the kernel, with about 60 iterations.
_GPU_SOLVE_SPEEDUP = 20
_GPU_LIBRARY_MEGABYTES = 1500
_COEFFICIENT_METRICS = {*TRUTH_METRICS, "support", "margin"}


class KernelRegression(Method):
    """A subclass gives the kernel, and lists in `batched_parameters` the parameters that vary within a batch."""

    batched_parameters: ClassVar[tuple[str, ...]] = ("penalty",)
    uses_threads = True
    has_intrinsic_scale: ClassVar[bool] = True  # If not, `norm` is that of the kernel divided by its mean diagonal.
    is_storable: ClassVar[bool] = False  # Whether it is much slower to compute than to read from stored blocks.
    has_unknown_cost: ClassVar[bool] = False

    penalty: NonNegative = 0
    device: Device = "cpu"

    @classmethod
    @abstractmethod
    def build_kernel(
        cls, variants: Sequence[Self], generator: DataGenerator, points: Array, context: RunContext
    ) -> BatchedKernel:
        """Return the kernel of `variants`, which differ only in `batched_parameters`, for these training `points`."""

    @classmethod
    def estimate_pair_seconds(cls, variants: Sequence[Self], generator: DataGenerator, shape: Shape) -> float:
        """Estimate the core-seconds for one entry of all `variants`, on a training set of this `shape`."""
        return 1e-8 + 4e-11 * shape.d

    @classmethod
    def should_use_float64(cls, variants: Sequence[Self], generator: DataGenerator, shape: Shape) -> bool:
        """Predict whether a fit to a training set of this `shape` will find float32 too coarse for `variants`.

        The prediction sets the dtype of stored blocks and the cost. Each fit checks its own sensitivity to rounding.
        """
        return False

    @property
    def library_megabytes(self) -> int:
        return _GPU_LIBRARY_MEGABYTES if self.device == "cuda" else 0

    @property
    def may_be_ill_conditioned(self) -> bool:
        """Whether a ridgeless fit is planned as a direct solve, because conjugate gradients often fail on it."""
        return True

    def check_compatibility(self, generator: DataGenerator, metric_names: Sequence[str]) -> None:
        if unsupported := sorted(_COEFFICIENT_METRICS.intersection(metric_names)):
            raise InputError(f"the metric {unsupported[0]} needs coefficients, which a kernel method does not have")
        validate_device_extra(self.device)  # The job checks the device itself, since a cluster's login node has none.

    @cached_property
    def variant_name(self) -> str:
        """The text that tells its kernel from the others of one pass."""
        return ",".join(f"{name}={getattr(self, name)}" for name in self.batched_parameters if name != "penalty")

    def get_kernel_parameters(self) -> list[tuple[str, object]]:
        """Return the parameters that determine the kernel's entries, apart from those in `variant_name`."""
        excluded = (*self.batched_parameters, "block_size")
        return sorted((name, value) for name, value in self.parameters.items() if name not in excluded)

    def compute_family_key(self, generator: ImageGenerator) -> str:
        """Return the `family` of the stores that can hold its kernel on the images of `generator`."""
        return compute_hash(generator.identity, generator.pixel_mean, generator.layout, self.get_kernel_parameters())

    @classmethod
    def list_variants(cls, methods: Sequence[Self]) -> list[Self]:
        """Return one of `methods` for each distinct kernel, in order of `variant_name`."""
        variants = {method.variant_name: method for method in methods}
        return [variants[name] for name in sorted(variants)]

    @classmethod
    def _list_stores(cls, variants: Sequence[Self], generator: DataGenerator, context: RunContext) -> list[KernelStore]:
        if not (context.kernel_stores and cls.is_storable and isinstance(generator, ImageGenerator)):
            return []
        family, names = variants[0].compute_family_key(generator), {variant.variant_name for variant in variants}
        stores = (KernelStore(**fields) for fields in context.kernel_stores if fields["family"] == family)
        return [store for store in stores if names <= set(store.variants)]

    @classmethod
    def _open_store(cls, variants: Sequence[Self], sample: Sample, context: RunContext) -> StoreReader | None:
        """Return the reader of a store that holds the kernel of `sample`. A whole dataset's stays open."""
        names = [variant.variant_name for variant in variants]
        for store in cls._list_stores(variants, sample.generator, context):
            if not store.has_draw(np.asarray(sample.train_rows), np.asarray(sample.test_rows)):
                continue
            if store.is_per_draw:
                return StoreReader(store, names)
            cache_key = ("kernel store", store.directory, *names)
            if cache_key not in context.cache:
                context.cache[cache_key] = StoreReader(store, names)
            reader: StoreReader = context.cache[cache_key]
            return reader
        return None

    @classmethod
    def estimate_batch_cost(
        cls, methods: Sequence[Self], generator: DataGenerator, shape: Shape, sample_count: int, context: RunContext
    ) -> Cost:
        variants, method, n = cls.list_variants(methods), methods[0], shape.n
        test_count = shape.test_rows or TEST_ROW_COUNT
        pair_seconds, mapped_bytes = cls.estimate_pair_seconds(variants, generator, shape), 0
        for store in cls._list_stores(variants, generator, context):
            if not store.is_per_draw or (n <= store.train_count and test_count == store.test_count):
                pair_seconds = LOOKUP_SECONDS * len(variants)
                store_bytes = count_pairs(store.train_count, store.test_count) * store.pair_bytes
                mapped_bytes = min(store_bytes, MAX_MAPPED_BYTES)

        is_iterative = should_iterate(n, method.may_be_ill_conditioned, [each.penalty for each in methods])
        if is_iterative:
            speedup = _GPU_SOLVE_SPEEDUP if method.device == "cuda" else 1
            solve_seconds = _ITERATIVE_SOLVE_SECONDS * n**2 * sample_count**0.5 / speedup
        else:
            solve_seconds = 2e-4 + 1e-8 * n**2 + 1e-11 * n**3
        # The features are dense here, even if the generator's are sparse.
        feature_bytes = 8 * (n + test_count) * shape.d
        tile_bytes = 24 * COMPUTED_TILE_ENTRIES
        precision = np.float64 if cls.should_use_float64(variants, generator, shape) else np.float32
        training_bytes = estimate_training_bytes(n, len(variants), is_iterative, precision)
        total_bytes = training_bytes + feature_bytes + tile_bytes + mapped_bytes
        seconds = len(methods) * solve_seconds + count_pairs(n, test_count) * pair_seconds
        return Cost(seconds, 1e-6 * total_bytes + method.library_megabytes)

    @classmethod
    def fit_batch(cls, methods: Sequence[Self], samples: Sequence[Sample], context: RunContext) -> list[FitResult]:
        variants = cls.list_variants(methods)
        penalties = sorted({method.penalty for method in methods})
        generator = samples[0].generator
        targets = np.hstack([get_target_columns(sample) for sample in samples])
        # A table's targets may lie far from zero, and a kernel has no intercept to follow them.
        is_centred = generator.default_fit_intercept and not generator.is_classification
        offsets = targets.mean(axis=0) if is_centred else np.zeros(targets.shape[1])
        model = cls._fit_model(variants, samples[0], targets - offsets, penalties, context)
        scorer = _CachedScorer(model, samples[0])

        names = [variant.variant_name for variant in variants]
        variant_indices = [names.index(method.variant_name) for method in methods]
        method_indices = variant_indices, [penalties.index(method.penalty) for method in methods]
        is_penalised = np.array([method.penalty > 0 for method in methods])
        norms = model.norms
        if cls.has_intrinsic_scale and norms.any():
            norms = norms / np.sqrt(model.mean_diagonals[:, None, None])

        def build_result(columns: Array) -> FitResult:
            """Return the fits to one sample, whose targets are these `columns`."""
            outputs = columns if len(columns) > 1 else columns[0]

            def predict(X: Matrix) -> Array:
                return scorer.compute_scores(X).values[..., outputs, :][method_indices] + offsets[outputs, None]

            interpolates = model.interpolates[method_indices][:, columns].all(axis=1)
            ridgeless_status = np.where(interpolates, FitStatus.INTERPOLATES, FitStatus.LEAST_SQUARES)
            return FitResult(
                np.where(is_penalised, FitStatus.FITTED, ridgeless_status),
                predict=predict,
                train_scores=predict(samples[0].X),
                tie_tolerance=lambda X: scorer.compute_scores(X).errors[..., outputs, :][method_indices],
                columns={
                    "norm": np.linalg.norm(norms[method_indices][:, columns], axis=1),
                    "residual": model.residuals[method_indices][:, columns].max(axis=1),
                    "similarity": model.similarities[variant_indices],
                },
            )

        return list(map(build_result, np.split(np.arange(targets.shape[1]), len(samples))))

    @classmethod
    def _fit_model(
        cls, variants: Sequence[Self], sample: Sample, targets: Array, penalties: list[float], context: RunContext
    ) -> KernelModel:
        points = _densify_points(sample.X)
        kernel = cls.build_kernel(variants, sample.generator, points, context)
        if not cls.is_storable or sample.train_rows is None:
            return KernelModel(kernel, points, targets, penalties, context.threads)
        # Stored blocks are read in the dataset's order. Using it without them too gives the same rounding.
        order = np.argsort(sample.train_rows)
        stored = None
        if reader := cls._open_store(variants, sample, context):
            stored = StoredEntries(reader.read_entries, sample.train_rows[order])
            kernel = kernel.select_precision(reader.precision)
        return KernelModel(kernel, points[order], targets[order], penalties, context.threads, stored, np.argsort(order))


def _densify_points(X: Matrix) -> Array:
    if not isinstance(X, np.ndarray):
        check_memory(8 * X.shape[0] * X.shape[1], f"the dense copy of {X.shape[0]:,} sparse rows for a kernel")
    return np.asarray(to_dense(X), dtype=float)


class _CachedScorer:
    """Scores points with `model`. Every noise level of `sample` asks for the same points, so the last are cached."""

    def __init__(self, model: KernelModel, sample: Sample) -> None:
        self._model = model
        self._sample = sample
        self._cached: tuple[Array, Scores] | None = None

    def compute_scores(self, X: Matrix) -> Scores:
        if X is self._sample.X:
            return self._model.train_scores
        points, is_test_set = _densify_points(X), X is self._sample.X_test
        if self._cached is None or not (points is self._cached[0] or np.array_equal(points, self._cached[0])):
            scores = self._model.compute_scores(points, self._sample.test_rows if is_test_set else None)
            self._cached = points if is_test_set else points.copy(), scores  # A user's metric may modify its array.
        return self._cached[1]
