"""`compute_block`, which computes one block of a stored kernel for a Snakemake job and for `run`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError
from interpolab.experiments.context import RunContext
from interpolab.experiments.engine import draw_replicates, draw_samples
from interpolab.experiments.generators.images import ImageGenerator
from interpolab.experiments.methods.kernel_regression import KernelRegression
from interpolab.experiments.methods.kernel_store import KernelStore, list_draw_rows, write_block
from interpolab.experiments.random_streams import make_trial_rng
from interpolab.experiments.schedule import group_grid_points
from interpolab.pipeline.checksums import write_with_checksum
from interpolab.pipeline.chunk_runner import ChunkJob, ProgressCallback
from interpolab.pipeline.dependencies import record_dependencies


@dataclass(frozen=True)
class BlockJob:
    """The arguments of `compute_block`, which `KernelBlock` builds."""

    chunk: ChunkJob  # A chunk that reads the block. It holds the one trial of a store that is per draw.
    store: KernelStore
    strips: tuple[int, int]
    point_index: int  # The index of a grid point that reads the block.
    is_replicate: bool
    plugins: Sequence[str]  # The user's kernel, if it is one.

    def _list_store_rows(self, generator: ImageGenerator, context: RunContext) -> Array:
        """Return the dataset row at each index of the store."""
        if not self.store.is_per_draw:
            return np.arange(len(generator.get_images(context)))
        (group,) = group_grid_points(self.chunk.grid_points, [self.point_index])
        rng = make_trial_rng(self.chunk.keys.seed, self.chunk.keys.stream, self.chunk.trials[0])
        samples = draw_samples(group, rng, context)
        (sample,) = draw_replicates(group, samples, context) if self.is_replicate else samples
        return list_draw_rows(np.asarray(sample.train_rows), np.asarray(sample.test_rows))

    def _list_variants(self) -> list[KernelRegression]:
        points = self.chunk.grid_points
        batch_key = points[self.point_index].method.batch_key
        methods = {
            point.method.variant_name: point.method
            for point in points
            if isinstance(point.method, KernelRegression) and point.method.batch_key == batch_key
        }
        return [methods[name] for name in self.store.variants]

    def write_file(self, path: Path, threads: int) -> None:
        """Compute the block on `threads` threads, and write it to `path`."""
        context = self.chunk.build_context(threads)
        generator = self.chunk.grid_points[self.point_index].generator
        assert isinstance(generator, ImageGenerator)
        store_rows = self._list_store_rows(generator, context)
        planned_count = self.store.train_count + self.store.test_count
        if len(store_rows) != planned_count:
            raise InputError(
                f"the kernel was planned for {planned_count:,} images before the dataset had been read, and needs "
                f"{len(store_rows):,}; run again"
            )
        row_strip, column_strip = self.strips
        points = generator.build_features(store_rows[self.store.get_strip(row_strip)], context)
        others = None
        if column_strip != row_strip:
            others = generator.build_features(store_rows[self.store.get_strip(column_strip)], context)
        variants = self._list_variants()
        kernel = variants[0].build_kernel(variants, generator, points, context)
        kernel = kernel.select_precision(np.float64 if self.store.is_float64 else np.float32)
        write_block(path, kernel, points, others, store_rows, threads)


def compute_block(
    arguments: Mapping[str, Any], threads: int = 1, report_progress: ProgressCallback = lambda fraction: None
) -> None:
    """Compute the block that `arguments` describes on `threads` threads, and store it atomically with its checksum."""
    chunk = ChunkJob(**arguments["chunk"])
    job = BlockJob(**{**arguments, "chunk": chunk, "store": KernelStore(**arguments["store"])})
    path = job.store.get_block_path(*job.strips)
    path.parent.mkdir(parents=True, exist_ok=True)
    if chunk.path is None:  # The block serves only a run that stores nothing.
        job.write_file(path, threads)
    else:
        # The checksum names the dependency file, which is known only after the kernel has run.
        unverified_path = path.with_name(f".{uuid4().hex}.partial")
        try:
            directories = Path(chunk.working_directory), Path(chunk.results_directory)
            with record_dependencies(*directories, job.plugins, chunk.package_path) as dependencies:
                job.write_file(unverified_path, threads)
            with write_with_checksum(path, chunk.source_checksums, dependencies.save(path.parent)) as temp_path:
                unverified_path.replace(temp_path)
        finally:
            unverified_path.unlink(missing_ok=True)
    report_progress(1)
