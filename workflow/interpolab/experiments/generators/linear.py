"""The generators `linear` and `signs`: the models of Donhauser et al., with several covariances, truths and tails."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from interpolab.common.arrays import Array
from interpolab.common.schema import Count, NonNegative, Number, validate_flip_fraction
from interpolab.datasets.noise import draw_noisy_labels
from interpolab.experiments.context import DatasetShapes, RunContext
from interpolab.experiments.costs import Shape
from interpolab.experiments.generators.base import DataGenerator
from interpolab.experiments.samples import Sample

NoiseModel = Literal["flips", "random_flips", "logistic", "quantization"]
_DEFAULT_DECAY = {"identity": 0.0, "ar1": 0.5, "power_law": 1.0, "spiked": 0.1}


class Design(DataGenerator):
    """The distribution of the features, and the true coefficients, which have unit norm."""

    n: Count = 100
    d: Count = 1000
    sparsity: Count = 1
    truth_decay: NonNegative | None = None
    covariance: Literal["identity", "ar1", "power_law", "spiked"] = "identity"
    decay: NonNegative | None = None
    spikes: Count = 1
    features: Literal["gaussian", "rademacher", "student_t"] = "gaussian"
    freedom: Annotated[Number, Field(gt=2)] = 5

    @model_validator(mode="after")
    def _validate_design(self) -> Self:
        if self.sparsity > self.d:
            raise ValueError(f"sparsity={self.sparsity} exceeds d={self.d}")
        if self.covariance == "ar1" and self._decay >= 1:
            raise ValueError(f"with covariance ar1, decay is a correlation and must be below 1, not {self._decay:g}")
        if self.covariance == "spiked" and self._decay == 0:
            raise ValueError("with covariance spiked, decay is the variance outside the spikes and must be positive")
        return self

    def list_unused_parameters(self) -> set[str]:
        unused = {
            "decay": self.covariance == "identity",
            "spikes": self.covariance != "spiked",
            "freedom": self.features != "student_t",
            "sparsity": self.truth_decay is not None,
        }
        return {name for name, is_unused in unused.items() if is_unused}

    def get_shape(self, get_dataset_shape: DatasetShapes) -> Shape:
        return Shape(self.n, self.d, self.n * self.d)

    @property
    def _decay(self) -> float:
        return _DEFAULT_DECAY[self.covariance] if self.decay is None else self.decay

    def compute_truth(self) -> Array:
        if self.truth_decay is not None:
            truth = np.arange(1.0, self.d + 1) ** -self.truth_decay
            return truth / np.linalg.norm(truth)
        truth = np.zeros(self.d)
        truth[: self.sparsity] = self.sparsity**-0.5
        return truth

    def compute_variances(self) -> Array:
        rank = np.arange(1.0, self.d + 1)
        if self.covariance == "power_law":
            return rank**-self._decay
        if self.covariance == "spiked":
            return np.where(rank <= self.spikes, 1.0, self._decay)
        return np.ones(self.d)

    def _apply_ar1_filter(self, rows: Array) -> Array:
        """Return z with z_j = x_j + decay * z_(j-1), for each row x of `rows`."""
        from scipy.signal import lfilter

        return lfilter([1.0], [1.0, -self._decay], rows, axis=-1)

    def multiply_by_covariance(self, rows: Array) -> Array:
        if self.covariance == "identity":
            return rows
        if self.covariance == "ar1":
            return self._apply_ar1_filter(rows) + self._apply_ar1_filter(rows[..., ::-1])[..., ::-1] - rows
        return rows * self.compute_variances()

    def _draw_standardized_entries(self, row_count: int, rng: np.random.Generator) -> Array:
        size = (row_count, self.d)
        if self.features == "gaussian":
            return rng.standard_normal(size)
        if self.features == "rademacher":
            return rng.choice([-1.0, 1.0], size)
        return rng.standard_t(self.freedom, size) * np.sqrt(1 - 2 / self.freedom)

    def draw_features(self, row_count: int, rng: np.random.Generator) -> Array:
        X = self._draw_standardized_entries(row_count, rng)
        if self.covariance == "ar1":
            X[:, 1:] *= np.sqrt(1 - self._decay**2)
            return self._apply_ar1_filter(X)
        if self.covariance != "identity":
            X *= np.sqrt(self.compute_variances())
        return X


class Linear(Design):
    """Regression data with y = <x, truth> + sigma N(0, 1)."""

    batched_parameters = ("sigma",)
    sigma: NonNegative = 1

    @property
    def is_classification(self) -> bool:
        return False

    @property
    def bayes_error(self) -> float:
        return self.sigma**2

    @classmethod
    def draw_samples(cls, generators: Sequence[Self], rng: np.random.Generator, context: RunContext) -> list[Sample]:
        design = generators[0]
        X = design.draw_features(design.n, rng)
        truth = design.compute_truth()
        signal = X.dot(truth)
        noise = rng.standard_normal(design.n)
        return [Sample(X, signal + generator.sigma * noise, truth=truth) for generator in generators]

    def compute_exact_risk(self, sample: Sample, coefs: Array, intercepts: Array) -> Array:
        errors = coefs - sample.truth
        return np.vecdot(errors, self.multiply_by_covariance(errors)) + intercepts * intercepts

    def draw_test_rows(self, row_count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        X = self.draw_features(row_count, rng)
        return X, X @ self.compute_truth()


class Signs(Design):
    """Classification data with y = sign <x, truth> and label noise. Errors are measured against the clean labels."""

    batched_parameters = ("noise",)
    noise: NonNegative = 0
    noise_model: NoiseModel = "flips"

    @model_validator(mode="after")
    def _validate_noise(self) -> Self:
        if self.noise_model.endswith("flips"):
            validate_flip_fraction(self.noise)
        return self

    @model_validator(mode="after")
    def _reject_zero_scores(self) -> Self:
        if self.features == "rademacher" and self.covariance != "ar1":
            weights = self.compute_truth() * np.sqrt(self.compute_variances())
            weights = weights[weights > 0]
            if len(weights) % 2 == 0 and np.ptp(weights) == 0:
                raise ValueError(
                    f"with features: rademacher, a truth of {len(weights)} equal weights often gives the score 0, "
                    "which has no sign; use an odd `sparsity`"
                )
        return self

    @property
    def is_classification(self) -> bool:
        return True

    @classmethod
    def draw_samples(cls, generators: Sequence[Self], rng: np.random.Generator, context: RunContext) -> list[Sample]:
        design = generators[0]
        X = design.draw_features(design.n, rng)
        truth = design.compute_truth()
        labels = draw_noisy_labels(rng, X.dot(truth), design.noise_model, [generator.noise for generator in generators])
        return [Sample(X, y, truth=truth, classes=2) for y in labels]

    def compute_exact_risk(self, sample: Sample, coefs: Array, intercepts: Array) -> Array | None:
        """Return the probability that the jointly Gaussian scores of each model and of the truth differ in sign."""
        if self.features != "gaussian":
            return None
        truth = self.compute_truth()
        truth = truth / np.sqrt(truth @ self.multiply_by_covariance(truth))
        parallel = coefs @ self.multiply_by_covariance(truth)
        residuals = coefs - parallel[:, None] * truth
        orthogonal = np.sqrt(np.vecdot(residuals, self.multiply_by_covariance(residuals)))
        if not intercepts.any() and (orthogonal > 0).all():
            return np.arctan2(orthogonal, parallel) / np.pi
        from scipy.special import owens_t

        orthogonal = np.maximum(orthogonal, 1e-150)
        return 0.5 - 2 * owens_t(intercepts / np.hypot(parallel, orthogonal), parallel / orthogonal)

    def draw_test_rows(self, row_count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        X = self.draw_features(row_count, rng)
        return X, np.where(X @ self.compute_truth() < 0, -1.0, 1.0)
