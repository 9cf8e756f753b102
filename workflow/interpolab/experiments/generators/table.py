"""The data generator `table`: training and test rows of a table from a file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import model_validator

from interpolab.common.arrays import Array
from interpolab.common.schema import NonNegative, Size, validate_flip_fraction
from interpolab.datasets.dataset import Dataset
from interpolab.datasets.formats import TableFile
from interpolab.datasets.splits import SplitSettings, build_split, draw_replicate_rows, draw_table_rows
from interpolab.experiments.context import DatasetShapes, RunContext
from interpolab.experiments.costs import Shape
from interpolab.experiments.generators.base import DataGenerator
from interpolab.experiments.samples import Sample


class TableGenerator(TableFile, SplitSettings, DataGenerator):
    """Draws a random split of a table in each trial, or training rows from the training part of its official split."""

    batched_parameters = ("noise",)
    copies_in_memory = 4

    noise: NonNegative = 0  # The fraction of flipped labels, or added noise in standard deviations of the target.
    n: Size | None = None  # The number of training rows to use. None means all.

    @model_validator(mode="after")
    def _validate_noise(self) -> Self:
        if self.is_classification and self.noise >= 1:
            raise ValueError(f"noise is the fraction of flipped labels and must be below 1, not {self.noise:g}")
        return self

    @property
    def is_classification(self) -> bool:
        return self.task == "classification"

    @property
    def file(self) -> TableFile:
        return self

    @property
    def default_fit_intercept(self) -> bool:
        return self.fit_intercept

    def list_unused_parameters(self) -> set[str]:
        # The entries of `datasets` always pass `test_size`, so its default value is not an error.
        is_changed = self.test_size != SplitSettings.model_fields["test_size"].default
        return {"test_size"} if self.uses_official_split and is_changed else set()

    def get_shape(self, get_dataset_shape: DatasetShapes) -> Shape:
        shape = get_dataset_shape(self)  # `entries` stays, because the entire table is in memory whatever `n` is.
        available = shape.n - shape.test_rows
        return replace(shape, n=min(self.n or available, available))

    def get_error_scale(self, context: RunContext) -> float:
        return 1.0 if self.is_classification else float(context.load_dataset(self).y.var())

    def get_metadata(self, sample: Sample, context: RunContext) -> dict[str, float]:
        metadata: dict[str, float] = {"repeated_rows": context.load_dataset(self).duplicate_row_count}
        return metadata | {"fixed_test_set": 1} if self.uses_official_split else metadata

    def validate_dataset(self, dataset: Dataset) -> None:
        """Raise InputError if `dataset` has too few rows for `n` and `test_size`, or too few classes for `noise`."""
        self._check_noise_limit(dataset)
        draw_table_rows(dataset, self, np.random.default_rng(0), self.n)

    def _check_noise_limit(self, dataset: Dataset) -> None:
        if dataset.n_classes:
            validate_flip_fraction(self.noise, dataset.n_classes)

    @classmethod
    def draw_samples(cls, generators: Sequence[Self], rng: np.random.Generator, context: RunContext) -> list[Sample]:
        dataset = context.load_dataset(generators[0])
        for generator in generators:
            generator._check_noise_limit(dataset)
        train_rows, test_rows = draw_table_rows(dataset, generators[0], rng, generators[0].n)
        return _build_samples(generators, dataset, train_rows, test_rows, rng)

    @classmethod
    def draw_replicates(
        cls, generators: Sequence[Self], samples: Sequence[Sample], rng: np.random.Generator, context: RunContext
    ) -> list[Sample]:
        dataset = context.load_dataset(generators[0])
        test_rows = np.asarray(samples[0].test_rows)
        train_rows = draw_replicate_rows(dataset, np.asarray(samples[0].train_rows), test_rows, rng)
        return _build_samples(generators, dataset, train_rows, test_rows, rng)


def _build_samples(
    generators: Sequence[TableGenerator],
    dataset: Dataset,
    train_rows: Array,
    test_rows: Array,
    rng: np.random.Generator,
) -> list[Sample]:
    """Return a sample of `train_rows` and `test_rows` for each of `generators`, which differ only in `noise`."""
    noise_levels = [generator.noise for generator in generators]
    split = build_split(dataset, generators[0], train_rows, test_rows, rng, noise_levels)
    return [
        Sample(
            split.X_train,
            y,
            split.X_test,
            split.y_test,
            classes=dataset.n_classes,
            train_rows=train_rows,
            test_rows=test_rows,
            feature_offset=split.feature_offset,
        )
        for y in split.noisy_targets
    ]
