"""`KernelPlan`: which kernel matrices of an experiment are stored, and the job for each of their blocks."""

from __future__ import annotations

import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from math import ceil, sqrt
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from interpolab.common.errors import InputError
from interpolab.common.files import compute_hash
from interpolab.experiments.costs import Shape
from interpolab.experiments.experiment_config import Parameters
from interpolab.experiments.generators.images import ImageGenerator
from interpolab.experiments.methods.kernel_store import LOOKUP_SECONDS, KernelStore, count_pairs
from interpolab.pipeline.checksums import has_valid_checksum
from interpolab.pipeline.dependency_files import resolve_cache_key

if TYPE_CHECKING:
    from interpolab.experiments.methods.kernel_regression import KernelRegression
    from interpolab.pipeline.dataset_sources import DatasetSource
    from interpolab.pipeline.experiment_tasks import ExperimentTask

MAX_BLOCK_COUNT = 100_000  # Per store.
_PREFERRED_BLOCK_COUNT = 64
_MIN_BLOCK_SECONDS = 90
_MAX_BLOCK_SECONDS = 2700  # With the allowance for a slow machine, the time limit stays under four hours.
_MAX_BLOCK_BYTES = 2**30
_MAX_BLOCK_SIZE = 4096
_JOB_STARTUP_SECONDS = 3
_STORAGE_SECONDS_PER_BYTE = 3e-9  # This covers writing and the checksum.
_LONG_KERNEL_SECONDS = 600  # If one trial's kernel takes longer, it is stored even if that saves no work.
_MAX_EXTRA_WORK = 1.5  # Such a kernel is stored for the whole dataset, up to this ratio to the entries of the draws.
_JOB_MEGABYTES = 700  # For the interpreter, and for the tile that is being computed.


def get_kernels_directory(dataset: DatasetSource) -> Path:
    """Return the directory that holds a subdirectory of blocks for each stored kernel of `dataset`."""
    return dataset.prepared_path.parent / "kernels"


class _Draw(NamedTuple):
    """A training and test set that each trial draws."""

    point_index: int  # The index of a grid point that uses it.
    shape: Shape
    is_replicate: bool


@dataclass(frozen=True, eq=False)
class StoreTask:
    """The computation of `store` for `task`. A store for one `draw` has a `trial`."""

    task: ExperimentTask
    store: KernelStore
    draw: _Draw
    trial: int | None
    pair_seconds: float

    @cached_property
    def blocks(self) -> dict[tuple[int, int], KernelBlock]:
        """Its blocks, by their row and column strips."""
        return {strips: KernelBlock(self, strips) for strips in self.store.iterate_blocks()}

    @property
    def generator(self) -> ImageGenerator:
        return self.task.grid_points[self.draw.point_index].generator  # type: ignore[return-value]

    @property
    def method(self) -> KernelRegression:
        return self.task.grid_points[self.draw.point_index].method  # type: ignore[return-value]


@dataclass(frozen=True, eq=False)
class KernelBlock:
    """The job that computes the block of `store_task` between these two `strips`."""

    store_task: StoreTask
    strips: tuple[int, int]

    @property
    def task(self) -> ExperimentTask:
        return self.store_task.task

    @property
    def dataset(self) -> DatasetSource:
        return self.task.dataset_sources.get_source(self.store_task.generator)

    @property
    def path(self) -> Path:
        return self.store_task.store.get_block_path(*self.strips)

    @property
    def seconds(self) -> float:
        """The estimated CPU time, or GPU time if it `uses_gpu`."""
        pair_count = self.store_task.store.count_block_pairs(*self.strips)
        return _JOB_STARTUP_SECONDS + pair_count * self.store_task.pair_seconds

    @property
    def minutes(self) -> int:
        """The time limit to request from a cluster."""
        return self.task.compute_time_limit_minutes(self.seconds)

    @property
    def megabytes(self) -> int:
        """The estimated peak memory, which allows for the dataset and for a draw from it in float64."""
        shape = self.store_task.draw.shape
        return round(_JOB_MEGABYTES + self.store_task.method.library_megabytes + 16e-6 * shape.dataset_rows * shape.d)

    @property
    def disk_bytes(self) -> int:
        store = self.store_task.store
        return store.count_block_pairs(*self.strips) * store.pair_bytes

    @property
    def uses_gpu(self) -> bool:
        return self.store_task.method.device == "cuda"

    @property
    def arguments(self) -> Parameters:
        """The arguments of `compute_block`."""
        task, draw, trial = self.task, self.store_task.draw, self.store_task.trial or 0
        get_arguments = task.get_in_memory_arguments if task.kernel_plan.is_temporary else task.get_job_arguments
        return {
            "chunk": get_arguments(range(trial, trial + 1)),
            "store": asdict(self.store_task.store),
            "strips": self.strips,
            "point_index": draw.point_index,
            "is_replicate": draw.is_replicate,
            "plugins": self.store_task.method.plugin_names,
        }


class _KernelFamily:
    """The grid points of `task`, by `point_indices`, whose kernels one pass over one dataset computes."""

    def __init__(self, task: ExperimentTask, key: str, point_indices: list[int], temp_directory: Path | None) -> None:
        self._task = task
        self._key = key
        self._temp_directory = temp_directory
        points = {index: task.grid_points[index] for index in point_indices}
        methods: list[KernelRegression] = [point.method for point in points.values()]  # type: ignore[misc]
        self._variants = methods[0].list_variants(methods)
        # The key can be ambiguous for Python objects, which it knows by their `repr`.
        self._is_one_kernel = len({method.batch_key for method in methods}) == 1
        self._block_size: int | None = getattr(methods[0], "block_size", None)
        draws: dict[object, _Draw] = {}
        for index, point in points.items():
            shape = point.generator.get_shape(lambda file: task.dataset_sources.get_source(file).shape)
            for is_replicate in range(1 + point.needs_replicate):
                draws.setdefault((point.generator.batch_key, is_replicate), _Draw(index, shape, bool(is_replicate)))
        self._draws = list(draws.values())

    def plan_stores(self) -> list[StoreTask]:
        """Return the store of the whole dataset, a store for each draw, or none, depending on the estimated time."""
        if not self._is_one_kernel:
            return []
        largest_draw = max(self._draws, key=lambda draw: draw.shape.n)
        trial_count, shape = self._task.trial_count, largest_draw.shape
        test_count = shape.dataset_rows - shape.training_rows
        dataset_store = self._plan_store(largest_draw, None, shape.training_rows, test_count)
        store = dataset_store.store

        store_pairs = count_pairs(store.train_count, store.test_count)
        draw_pairs = [trial_count * count_pairs(draw.shape.n, draw.shape.test_rows) for draw in self._draws]
        unstored_seconds = sum(
            pairs * self._estimate_pair_seconds(draw) for pairs, draw in zip(draw_pairs, self._draws, strict=True)
        )
        stored_seconds = (
            store_pairs * (dataset_store.pair_seconds + store.pair_bytes * _STORAGE_SECONDS_PER_BYTE)
            + sum(draw_pairs) * len(store.variants) * LOOKUP_SECONDS
            + (0 if self._temp_directory else _JOB_STARTUP_SECONDS * store.block_count)
        )
        # The time of a user's kernel is unknown, so it is stored if that halves the number of entries to compute.
        saves_entries = self._variants[0].has_unknown_cost and 2 * store_pairs <= sum(draw_pairs)
        saves_work = stored_seconds < unstored_seconds or saves_entries
        if self._temp_directory:
            has_space = store_pairs * store.pair_bytes < shutil.disk_usage(self._temp_directory).free / 2
            return [dataset_store] if saves_work and has_space else []
        # An experiment with a larger n may have stored the same kernel in float64.
        full_draw = largest_draw._replace(shape=replace(shape, n=shape.training_rows))
        for candidate in (dataset_store, self._plan_store(full_draw, None, shape.training_rows, test_count)):
            if all(candidate.store.get_block_path(*strips).exists() for strips in candidate.store.iterate_blocks()):
                return [candidate]
        if saves_work:
            return [dataset_store]
        if self._block_size is None and unstored_seconds <= _LONG_KERNEL_SECONDS * trial_count:
            return []
        draws = [draw for draw in self._draws if draw is largest_draw or not _is_nested(draw, largest_draw)]
        per_draw_pairs = trial_count * sum(count_pairs(draw.shape.n, draw.shape.test_rows) for draw in draws)
        if store_pairs <= _MAX_EXTRA_WORK * per_draw_pairs:
            return [dataset_store]
        return [
            self._plan_store(draw, trial, draw.shape.n, draw.shape.test_rows)
            for trial in range(trial_count)
            for draw in draws
        ]

    def _estimate_pair_seconds(self, draw: _Draw) -> float:
        generator = self._task.grid_points[draw.point_index].generator
        return self._variants[0].estimate_pair_seconds(self._variants, generator, draw.shape)

    def _plan_store(self, draw: _Draw, trial: int | None, train_count: int, test_count: int) -> StoreTask:
        """Return the store of `train_count` and `test_count` rows that serves `draw`, in `trial` or in all trials."""
        generator = self._task.grid_points[draw.point_index].generator
        assert isinstance(generator, ImageGenerator)
        store = KernelStore(
            directory="",
            family=self._key,
            variants=[variant.variant_name for variant in self._variants],
            train_count=train_count,
            test_count=test_count,
            block_size=1,
            is_float64=self._variants[0].should_use_float64(self._variants, generator, draw.shape),
            is_per_draw=trial is not None,
        )
        pair_seconds = self._estimate_pair_seconds(draw)
        store = replace(store, block_size=self._block_size or _choose_block_size(store, pair_seconds))
        directory = self._resolve_directory(store, generator, draw, trial)
        return StoreTask(self._task, replace(store, directory=str(directory.absolute())), draw, trial, pair_seconds)

    def _resolve_directory(self, store: KernelStore, generator: ImageGenerator, draw: _Draw, trial: int | None) -> Path:
        """Return the directory of `store`, whose name is a hash of all that its entries and its layout depend on."""
        if self._temp_directory:
            return self._temp_directory / self._key
        method, inputs = self._variants[0], self._task.key_inputs
        base_key = compute_hash(
            (inputs.code_hash, [inputs.input_hashes.get(name) for name in method.plugin_names]),
            (generator.pixel_mean, generator.layout, method.get_kernel_parameters()),
            asdict(replace(store, family="")),
            None if trial is None else (inputs.seed, inputs.stream, trial, draw.is_replicate, generator.test_size),
        )
        source = self._task.dataset_sources.get_source(generator)
        # Snakemake tells stores apart by this name alone, so it includes the key of the parent directory.
        key = compute_hash(source.cache_key, base_key)
        parent = get_kernels_directory(source)
        return parent / resolve_cache_key(parent, key, self._task.paths.working_directory)


def _is_nested(draw: _Draw, larger_draw: _Draw) -> bool:
    """Return whether `draw` has the test rows of `larger_draw`, and the first of its training rows, in every trial."""
    official_test_count = draw.shape.dataset_rows - draw.shape.training_rows
    return not draw.is_replicate and draw.shape.test_rows == larger_draw.shape.test_rows == official_test_count


def _choose_block_size(store: KernelStore, pair_seconds: float) -> int:
    """Return the number of rows in a block of `store`, if each entry takes `pair_seconds`."""
    total_seconds = count_pairs(store.train_count, store.test_count) * pair_seconds
    block_seconds = min(max(total_seconds / _PREFERRED_BLOCK_COUNT, _MIN_BLOCK_SECONDS), _MAX_BLOCK_SECONDS)
    pair_count = min(block_seconds / pair_seconds, _MAX_BLOCK_BYTES / store.pair_bytes)
    return min(ceil(sqrt(pair_count)), _MAX_BLOCK_SIZE)


class KernelPlan:
    """The stored kernels of `task`.

    With `temp_directory` they are written there without checksums, to serve only the current run.
    """

    def __init__(self, task: ExperimentTask, temp_directory: Path | None = None) -> None:
        self._task = task
        self._temp_directory = temp_directory
        self.is_temporary = temp_directory is not None
        self._validity: dict[Path, bool] = {}

    @cached_property
    def store_tasks(self) -> dict[str, StoreTask]:
        """Each store that it uses, by the name of its directory."""
        indices_by_family = defaultdict(list)
        for index, point in enumerate(self._task.grid_points):
            if getattr(point.method, "is_storable", False) and isinstance(point.generator, ImageGenerator):
                method: KernelRegression = point.method  # type: ignore[assignment]
                indices_by_family[method.compute_family_key(point.generator)].append(index)
        families = [_KernelFamily(self._task, *item, self._temp_directory) for item in indices_by_family.items()]
        store_tasks = [store_task for family in families for store_task in family.plan_stores()]
        if oversized := [each.store for each in store_tasks if each.store.block_count > MAX_BLOCK_COUNT]:
            raise InputError(
                f"{self._task.name}: its kernel needs {oversized[0].block_count:,} blocks of block_size="
                f"{oversized[0].block_size}, above the limit of {MAX_BLOCK_COUNT:,}; raise `block_size`"
            )
        return {Path(store_task.store.directory).name: store_task for store_task in store_tasks}

    @property
    def uses_gpu(self) -> bool:
        """Whether the task's fit jobs need a GPU."""
        return any(getattr(point.method, "device", None) == "cuda" for point in self._task.grid_points)

    def _select_store_tasks(self, chunks: Sequence[range]) -> Iterator[StoreTask]:
        for store_task in self.store_tasks.values() if chunks else ():
            if store_task.trial is None or any(store_task.trial in trials for trials in chunks):
                yield store_task

    def describe_stores(self, trials: range) -> list[Parameters]:
        """Return the stores that `trials` read, as the value of `RunContext.kernel_stores`."""
        return [asdict(store_task.store) for store_task in self._select_store_tasks([trials])]

    def list_blocks(self, chunks: Sequence[range]) -> list[KernelBlock]:
        """Return the blocks that the trials of `chunks` read."""
        return [block for store_task in self._select_store_tasks(chunks) for block in store_task.blocks.values()]

    def list_pending_blocks(self, chunks: Sequence[range]) -> list[KernelBlock]:
        """Return those of `list_blocks(chunks)` that were missing or corrupt when they were first examined."""
        blocks = self.list_blocks(chunks)
        self._validity |= {
            each.path: has_valid_checksum(each.path) for each in blocks if each.path not in self._validity
        }
        return [block for block in blocks if not self._validity[block.path]]

    def list_corrupt_files(self) -> list[Path]:
        """Return the blocks that the task's missing chunks read, and that exist but do not match their checksums."""
        if not any(get_kernels_directory(dataset).exists() for dataset in self._task.datasets):
            return []  # Planning would read a dataset that may not be prepared yet.
        return [block.path for block in self.list_pending_blocks(self._task.missing_chunks) if block.path.exists()]


def find_block(tasks: Iterable[ExperimentTask], store_key: str, strips: tuple[int, int]) -> KernelBlock:
    """Return the block between `strips` of the store that one of `tasks` keeps under `store_key`."""
    for task in tasks:
        store_task = task.kernel_plan.store_tasks.get(store_key)
        if store_task and strips in store_task.blocks:
            return store_task.blocks[strips]
    raise InputError(f"no kernel of the current settings has the cache key {store_key} and the block {strips}")


def select_intact_stores(stores: Sequence[Parameters]) -> list[Parameters]:
    """Return those of `stores`, from `describe_stores`, all of whose blocks match their checksums."""

    def is_intact(store: KernelStore) -> bool:
        return all(has_valid_checksum(store.get_block_path(*strips)) for strips in store.iterate_blocks())

    return [fields for fields in stores if is_intact(KernelStore(**fields))]
