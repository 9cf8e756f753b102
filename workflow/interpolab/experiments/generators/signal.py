"""The generators `gmm` and `logistic`: the two models of Chen & El Alaoui, with the signal along the first axis.

scipy and the theory are imported on use, because planning a run does not need them.
"""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from pydantic import model_validator

from interpolab.common.arrays import Array
from interpolab.common.schema import Count, Positive, Size
from interpolab.datasets.synthetic import compute_row_count, draw_signed_rows
from interpolab.experiments.context import DatasetShapes, RunContext
from interpolab.experiments.costs import Shape
from interpolab.experiments.generators.base import DataGenerator
from interpolab.experiments.samples import Sample

_DEFAULT_ALPHA = 0.5
_INTEGRATION_BOUND = 9.0  # The normal mass beyond this many standard deviations is 1e-19.


class SignalGenerator(DataGenerator):
    name: ClassVar[str]
    batched_parameters = ("alpha", "n")
    feature_parameters = batched_parameters
    copies_in_memory = 2

    d: Size = 300
    alpha: Positive | None = None
    n: Count | None = None
    snr: Positive = 1

    @model_validator(mode="after")
    def _validate_size(self) -> Self:
        if self.n and self.alpha:
            raise ValueError(f"both n={self.n} and alpha={self.alpha:g} are set; set only one, since alpha = n / d")
        return self

    @property
    def is_classification(self) -> bool:
        return True

    @property
    def row_count(self) -> int:
        return self.n or compute_row_count(self.alpha or _DEFAULT_ALPHA, self.d)

    @property
    def bayes_error(self) -> float:
        from interpolab.theory.models import zero_one_error

        return float(zero_one_error(self.name, 1.0, self.snr))

    def get_shape(self, get_dataset_shape: DatasetShapes) -> Shape:
        return Shape(self.row_count, self.d, self.row_count * self.d)

    def _draw_labelled_rows(self, row_count: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """Return X, y and the rows y_i x_i. In both models y is uniform on -1 and +1, and independent of y x."""
        from interpolab.theory.models import MODELS

        # Each model has its own part of a trial's stream, so that the two are independent.
        model_index = MODELS.index(self.name)
        rng.spawn(2 * model_index)
        signed_rows = draw_signed_rows(rng, self.name, row_count, self.d, self.snr)
        rng.standard_normal((model_index, self.d))
        label_rng = rng.spawn(2 * len(MODELS))[-1]
        y = np.where(label_rng.random(row_count) < 0.5, -1.0, 1.0)
        return y[:, None] * signed_rows, y, signed_rows

    @classmethod
    def draw_samples(cls, generators: Sequence[Self], rng: np.random.Generator, context: RunContext) -> list[Sample]:
        """Draw the largest sample. The smaller samples are its leading rows."""
        sizes = [generator.row_count for generator in generators]
        X, y, signed_rows = generators[0]._draw_labelled_rows(max(sizes), rng)
        truth = np.eye(1, generators[0].d)[0]
        return [Sample(X[:n], y[:n], truth=truth, classes=2, signed_rows=signed_rows[:n]) for n in sizes]

    def draw_test_rows(self, row_count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        X, y, _ = self._draw_labelled_rows(row_count, rng)
        return X, y

    @property
    def test_bayes_error(self) -> float:
        return self.bayes_error


class Mixture(SignalGenerator):
    """The Gaussian mixture x = y sqrt(snr) e_1 + N(0, I)."""

    name = "gmm"

    def compute_exact_risk(self, sample: Sample, coefs: Array, intercepts: Array) -> Array:
        from scipy.special import ndtr

        score_std = np.maximum(np.linalg.norm(coefs, axis=1), 1e-150)
        shift = np.sqrt(self.snr) * coefs[:, 0]
        errors = ndtr(-(shift + intercepts) / score_std) + ndtr(-(shift - intercepts) / score_std)
        return errors / 2 - self.bayes_error


class Logistic(SignalGenerator):
    """The logistic model: x ~ N(0, I), and y = +1 with probability sigmoid(sqrt(snr) x_1)."""

    name = "logistic"

    def _compute_error(self, coef: Array, intercept: float) -> float:
        """Return the 0-1 error of `coef` and `intercept` by quadrature over x_1, given which the score is Gaussian."""
        from scipy.special import expit, ndtr

        from interpolab.theory.quadrature import build_quadrature_panels, normal_pdf

        strength = np.sqrt(self.snr)
        parallel = coef[0]
        orthogonal = max(np.linalg.norm(coef[1:]), 1e-12 * abs(parallel), 1e-150)
        transitions = [(0.0, 1 / strength)]
        if parallel:
            transitions.append(
                (np.clip(-intercept / parallel, -_INTEGRATION_BOUND, _INTEGRATION_BOUND), orthogonal / abs(parallel))
            )
        s, weights = build_quadrature_panels(-_INTEGRATION_BOUND, _INTEGRATION_BOUND, transitions)
        predicted_positive = ndtr((parallel * s + intercept) / orthogonal)
        positive = expit(strength * s)
        error_probability = positive * (1 - predicted_positive) + (1 - positive) * predicted_positive
        return float((weights * normal_pdf(s)) @ error_probability)

    def compute_exact_risk(self, sample: Sample, coefs: Array, intercepts: Array) -> Array:
        return np.array(list(map(self._compute_error, coefs, intercepts))) - self.bayes_error
