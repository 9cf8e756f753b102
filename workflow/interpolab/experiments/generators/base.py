"""The base class of the data generators."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar, Self

import numpy as np

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError
from interpolab.common.validation import check_memory
from interpolab.datasets.dataset import Matrix
from interpolab.experiments.component import Component
from interpolab.experiments.context import DataFile, DatasetShapes, RunContext
from interpolab.experiments.costs import TEST_ROW_COUNT, Shape
from interpolab.experiments.samples import Sample

TEST_BLOCK_ENTRIES = 20_000_000  # A larger generated test set is drawn in blocks, and not stored.


class DataGenerator(Component):
    """A source of samples: a distribution, a dataset or a user's class."""

    feature_parameters: ClassVar[tuple[str, ...]] = ()  # Those of `batched_parameters` that change X, such as n.
    copies_in_memory: ClassVar[float] = 1

    @property
    @abstractmethod
    def is_classification(self) -> bool: ...

    @property
    def file(self) -> DataFile | None:
        """The settings of the dataset that it reads, or None if it generates its data."""
        return None

    @property
    def has_truth(self) -> bool:
        return self.file is None

    @property
    def bayes_error(self) -> float:
        """The test error of the best possible predictor. The risk is the test error minus this."""
        return 0.0

    @property
    def test_bayes_error(self) -> float:
        """The error of the best possible predictor on the test set, whose targets may be free of noise."""
        return 0.0

    @property
    def default_fit_intercept(self) -> bool:
        return False

    @abstractmethod
    def get_shape(self, get_dataset_shape: DatasetShapes) -> Shape:
        """Return the size of a training set. `get_dataset_shape` returns that of the dataset in `file`."""

    @classmethod
    @abstractmethod
    def draw_samples(cls, generators: Sequence[Self], rng: np.random.Generator, context: RunContext) -> list[Sample]:
        """Draw one sample for each of `generators`, which differ only in `batched_parameters`.

        A sample must not depend on which other generators are in the batch.
        """

    @classmethod
    def draw_replicates(
        cls, generators: Sequence[Self], samples: Sequence[Sample], rng: np.random.Generator, context: RunContext
    ) -> list[Sample]:
        """Draw an independent training set for each of `samples`, for bias and variance.

        A replicate has the test rows of its sample, or has none and is then scored on those of its sample.
        """
        return cls.draw_samples(generators, rng, context)

    def compute_exact_risk(self, sample: Sample, coefs: Array, intercepts: Array) -> Array | None:
        """Return the risk of each linear model in `coefs` and `intercepts`, or None if no formula gives it."""
        return None

    def draw_test_rows(self, row_count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw `row_count` test rows and their targets, for a generator whose samples have no test set."""
        raise InputError("the metrics `risk` and `error` need X_test and y_test in the data generator's Sample")

    def iter_test_blocks(self, sample: Sample) -> Iterator[tuple[Matrix, Array]]:
        """Yield the test set of `sample` as blocks (X, y). If it has none, draw the same rows in each call."""
        if sample.X_test is not None and sample.y_test is not None:
            yield sample.X_test, sample.y_test
            return
        rng = np.random.default_rng(sample.copy_rng().integers(2**63))
        block_size = max(TEST_BLOCK_ENTRIES // sample.X.shape[1], 1)
        for start in range(0, TEST_ROW_COUNT, block_size):
            X, y = self.draw_test_rows(min(block_size, TEST_ROW_COUNT - start), rng)
            if len(y) == TEST_ROW_COUNT:
                sample.X_test, sample.y_test = X, y
            yield X, y

    def get_test_set(self, sample: Sample) -> tuple[Matrix, Array]:
        """Return the whole test set of `sample`, and store it there if it had to be drawn."""
        if sample.X_test is None or sample.y_test is None:
            check_memory(16 * TEST_ROW_COUNT * sample.X.shape[1], f"a test set of {TEST_ROW_COUNT:,} rows")
            sample.X_test, sample.y_test = map(np.concatenate, zip(*self.iter_test_blocks(sample), strict=True))
        return sample.X_test, sample.y_test

    def get_error_scale(self, context: RunContext) -> float:
        """Return the number by which a measured error is divided."""
        return 1.0

    def get_metadata(self, sample: Sample, context: RunContext) -> dict[str, float]:
        """Return result columns that describe `sample`, where the parameters do not."""
        return {}
