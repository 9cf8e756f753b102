"""The data generator `images`: training and test images drawn from an image set."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError
from interpolab.common.schema import Count, NoiseFraction, Number, Size, validate_flip_fraction
from interpolab.datasets.dataset import Dataset
from interpolab.datasets.formats import ImageFile
from interpolab.datasets.noise import flip_labels
from interpolab.datasets.splits import draw_official_rows, draw_replicate_rows
from interpolab.experiments.context import DatasetShapes, RunContext
from interpolab.experiments.costs import Shape
from interpolab.experiments.experiment_config import Parameters
from interpolab.experiments.generators.base import DataGenerator
from interpolab.experiments.samples import Sample


class ImageGenerator(ImageFile, DataGenerator):
    """Draws disjoint training and test images at random from the entire set in each trial."""

    batched_parameters = ("noise",)

    n: Size | None = 500  # The number of training images. None means all that are not tested on.
    test_size: Count | None = None  # The number of test images. None means all that are available.
    noise: NoiseFraction = 0  # The fraction of training labels that are flipped.
    pixel_mean: Number = 0  # It is subtracted from every pixel.
    # `rows` treats channel-first arrays as channel-last, as the code for Figure 4 of Donhauser et al. does.
    layout: Literal["2d", "rows"] = "2d"

    @classmethod
    def resolve_class(cls, parameters: Parameters) -> type["ImageGenerator"]:
        split = parameters.get("split") or ("official" if parameters.get("test_path") else "random")
        return OfficialSplitImageGenerator if split == "official" else cls

    @property
    def is_classification(self) -> bool:
        return True

    @property
    def file(self) -> Self:
        return self

    def _count_images(self, image_count: int, official_test_count: int) -> tuple[int, int]:
        """Return the numbers of training and test images per trial, for a set of `image_count` images."""
        train_count = self.n or max(image_count - (self.test_size or 0), 2)
        return train_count, self.test_size or max(image_count - train_count, 1)

    def _draw_rows(self, dataset: Dataset, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return the indices in `dataset` of one trial's training and test images."""
        train_count, test_count = self._count_images(len(dataset.y), 0)
        if train_count + test_count > len(dataset.y):
            advice = "; `name: mnist_full` is all of MNIST" if self.name == "mnist" else ""
            raise InputError(
                f"the chosen classes have {len(dataset.y):,} images, too few for `n` and `test_size`, "
                f"which need {train_count + test_count:,}{advice}"
            )
        train_rows, remaining_rows = np.split(rng.permutation(len(dataset.y)), [train_count])
        return train_rows, remaining_rows[:test_count]

    def get_shape(self, get_dataset_shape: DatasetShapes) -> Shape:
        shape = get_dataset_shape(self)
        train_count, test_count = self._count_images(shape.n, shape.test_rows)
        return Shape(
            train_count,
            shape.d,
            train_count * shape.d,
            test_rows=test_count,
            dataset_rows=shape.n,
            training_rows=shape.n - shape.test_rows,
        )

    def get_metadata(self, sample: Sample, context: RunContext) -> dict[str, float]:
        return {"pool_rows": len(context.load_dataset(self).y)}

    def validate_dataset(self, dataset: Dataset) -> None:
        """Raise InputError if `dataset` has too few images for `n` and `test_size`, or too few classes for `noise`."""
        validate_flip_fraction(self.noise, dataset.n_classes)
        self._draw_rows(dataset, np.random.default_rng(0))

    def get_images(self, context: RunContext) -> Array:
        """Return all images of the set in its own dtype, with the shape (N, H, W, C) that a convolution receives."""
        images = np.asarray(context.load_dataset(self).X)
        return images.transpose(0, 3, 1, 2) if self.layout == "rows" else images

    def build_features(self, rows: Array, context: RunContext) -> Array:
        """Return the images `rows` as float64 vectors of pixels, minus `pixel_mean`."""
        return np.subtract(self.get_images(context)[rows].reshape(len(rows), -1), self.pixel_mean, dtype=float)

    @classmethod
    def draw_samples(cls, generators: Sequence[Self], rng: np.random.Generator, context: RunContext) -> list[Sample]:
        first = generators[0]
        dataset = context.load_dataset(first)
        validate_flip_fraction(max(generator.noise for generator in generators), dataset.n_classes)
        train_rows, test_rows = first._draw_rows(dataset, rng)
        return _build_samples(generators, train_rows, test_rows, first.build_features(test_rows, context), rng, context)

    @classmethod
    def draw_replicates(
        cls, generators: Sequence[Self], samples: Sequence[Sample], rng: np.random.Generator, context: RunContext
    ) -> list[Sample]:
        first, sample = generators[0], samples[0]
        if first.test_size is None and not first.uses_official_split:
            raise InputError("bias and variance need a `test_size`, which leaves images for a second training set")
        test_rows = np.asarray(sample.test_rows)
        train_rows = draw_replicate_rows(context.load_dataset(first), np.asarray(sample.train_rows), test_rows, rng)
        return _build_samples(generators, train_rows, test_rows, np.asarray(sample.X_test), rng, context)


class OfficialSplitImageGenerator(ImageGenerator):
    """Draws training images from the set's own training part, and tests on its own test part."""

    n: Size | None = None

    def _count_images(self, image_count: int, official_test_count: int) -> tuple[int, int]:
        return self.n or image_count - official_test_count, self.test_size or official_test_count

    def _draw_rows(self, dataset: Dataset, rng: np.random.Generator) -> tuple[Array, Array]:
        train_rows, test_rows = draw_official_rows(dataset, rng, self.n)
        if self.test_size is None:
            return train_rows, test_rows
        if self.test_size > len(test_rows):
            raise InputError(f"test_size={self.test_size:,} exceeds the {len(test_rows):,} images of the test part")
        return train_rows, rng.permutation(test_rows)[: self.test_size]

    def get_metadata(self, sample: Sample, context: RunContext) -> dict[str, float]:
        return super().get_metadata(sample, context) | {"fixed_test_set": 1}


def _build_samples(
    generators: Sequence[ImageGenerator],
    train_rows: Array,
    test_rows: Array,
    X_test: Array,
    rng: np.random.Generator,
    context: RunContext,
) -> list[Sample]:
    """Return a sample of `train_rows` and `test_rows` for each of `generators`, which differ only in `noise`."""
    dataset = context.load_dataset(generators[0])
    X = generators[0].build_features(train_rows, context)
    noise_levels = [generator.noise for generator in generators]
    return [
        Sample(
            X, y, X_test, dataset.y[test_rows], classes=dataset.n_classes, train_rows=train_rows, test_rows=test_rows
        )
        for y in flip_labels(rng, dataset.y[train_rows], noise_levels, dataset.n_classes)
    ]
