"""A variant of `gmm` and `logistic` that draws independent data at each point of a sweep, for the built-in analyses."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np

from interpolab.common.schema import Integer, Positive, Size
from interpolab.datasets.synthetic import compute_row_count, draw_signed_rows
from interpolab.experiments.context import DatasetShapes, RunContext
from interpolab.experiments.costs import Shape
from interpolab.experiments.generators.base import DataGenerator
from interpolab.experiments.samples import Sample


class SignedRows(DataGenerator):
    """Draws the rows y_i x_i, all labelled +1, from the trial's child `rng` with the spawn index `branch`."""

    law: Literal["gmm", "logistic"]
    d: Size
    alpha: Positive
    snr: Positive
    branch: Integer
    method_branch: Integer | None = None  # The spawn index of the method's generator; by default, `branch`.

    @property
    def is_classification(self) -> bool:
        return True

    def get_shape(self, get_dataset_shape: DatasetShapes) -> Shape:
        n = compute_row_count(self.alpha, self.d)
        return Shape(n, self.d, n * self.d)

    @classmethod
    def draw_samples(cls, generators: Sequence[Self], rng: np.random.Generator, context: RunContext) -> list[Sample]:
        generator = generators[0]
        method_branch = generator.branch if generator.method_branch is None else generator.method_branch
        branches = rng.spawn(max(generator.branch, method_branch) + 1)
        rows = draw_signed_rows(
            branches[generator.branch],
            generator.law,
            compute_row_count(generator.alpha, generator.d),
            generator.d,
            generator.snr,
        )
        signal = np.eye(1, generator.d)[0]
        return [
            Sample(rows, np.ones(len(rows)), truth=signal, classes=2, rng=branches[method_branch]) for _ in generators
        ]
