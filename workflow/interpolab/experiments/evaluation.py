"""The input of the metrics: the models that one method fitted to one sample, with their cached scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError
from interpolab.experiments.context import RunContext
from interpolab.experiments.methods.base import Method
from interpolab.experiments.samples import FitResult, FitStatus, Sample
from interpolab.experiments.scoring import compute_scores_and_tolerances, compute_zero_one_loss

# The fit of a reference estimator and the index of its model, by the estimator's label and `parameter_key`.
ReferenceFits = dict[tuple[str, object], tuple[FitResult, int]]


@dataclass(eq=False)
class Evaluation:
    """The models in `fit`, which were fitted to `sample`. Each array has one row for each model."""

    sample: Sample
    fit: FitResult
    context: RunContext
    replicate: "Evaluation | None" = None  # The same method on an independent training set, for bias and variance.
    test_sample: Sample | None = None  # The sample whose test set is used, if it is not `sample`.
    reference_fits: ReferenceFits = field(default_factory=dict)  # The evaluations of one sample share it.

    def set_replicate(self, replicate: "Evaluation") -> None:
        """Attach `replicate`. If its sample has no test set, it is scored on the test set of this one."""
        self.replicate = replicate
        if replicate.sample.X_test is None:
            replicate.test_sample = self.sample

    def register_reference(self, label: str, methods: Sequence[Method]) -> None:
        """Make the models, which `methods` fitted, available to the metric `{distance_to: label}`."""
        for index, method in enumerate(methods):
            self.reference_fits[label, method.parameter_key] = self.fit, index

    @property
    def status(self) -> FitStatus | Array:
        """The status of the fit, or that of the replicate if only the replicate is excluded."""
        if self.replicate is not None and self.replicate.fit.is_excluded and not self.fit.is_excluded:
            return self.replicate.fit.status
        return self.fit.status

    @property
    def is_excluded(self) -> bool:
        return self.fit.is_excluded or (self.replicate is not None and self.replicate.fit.is_excluded)

    @property
    def model_count(self) -> int:
        return len(self.train_scores if self.fit.coefs is None else self.fit.coefs)

    @property
    def coefs(self) -> Array:
        return self.fit.require_coefs()

    @property
    def intercepts(self) -> Array:
        self.fit.require_coefs()
        assert self.fit.intercepts is not None
        return self.fit.intercepts

    @property
    def truth(self) -> Array:
        if self.sample.truth is None:
            raise InputError("a metric that compares with the truth needs `truth` in the data generator's Sample")
        return self.sample.truth

    @property
    def error_scale(self) -> float:
        return self.sample.generator.get_error_scale(self.context)

    @cached_property
    def train_scores(self) -> Array:
        return self.fit.compute_scores(self.sample.X) if self.fit.train_scores is None else self.fit.train_scores

    @cached_property
    def train_losses(self) -> Array:
        """The squared error or the 0-1 loss at each training row."""
        sample = self.sample
        if not sample.classes:
            return (self.train_scores - sample.y) ** 2
        if self.fit.predict is None:
            tolerances = compute_scores_and_tolerances(self.fit, sample.X, lambda: self.train_scores)[1]
        else:
            tolerances = self.fit.tie_tolerance(sample.X) if self.fit.tie_tolerance else np.zeros(1)
        return compute_zero_one_loss(self.train_scores, sample.y, sample.classes, tolerances)

    @cached_property
    def _test_results(self) -> tuple[Array, ...]:
        """The scores, targets and losses on the test set, which is processed in blocks of rows."""
        blocks = []
        for X, y in self.sample.generator.iter_test_blocks(self.test_sample or self.sample):
            if self.sample.classes:
                scores, tolerances = compute_scores_and_tolerances(self.fit, X, lambda: self.train_scores)
                blocks.append((scores, y, compute_zero_one_loss(scores, y, self.sample.classes, tolerances)))
            else:
                scores = self.fit.compute_scores(X)
                blocks.append((scores, y, (scores - y) ** 2))
        if len(blocks) == 1:
            return blocks[0]
        return tuple(np.concatenate(arrays, axis=-1) for arrays in zip(*blocks, strict=True))

    @property
    def test_scores(self) -> Array:
        return self._test_results[0]

    @property
    def test_targets(self) -> Array:
        return self._test_results[1]

    @property
    def test_losses(self) -> Array:
        """The squared error or the 0-1 loss at each test row."""
        return self._test_results[2]


def evaluate_methods(
    methods: Sequence[Method], samples: Sequence[Sample], context: RunContext, prefer_dense: bool = False
) -> list[Evaluation]:
    """Fit `methods`, which form one batch, to `samples`, which share X, and return one evaluation for each sample.

    A sparse table is converted to its dense form unless the method gives the same models on both forms. With
    `prefer_dense` it is converted whenever it fits in memory.
    """
    first = samples[0]
    if first.feature_offset is not None and (
        not methods[0].supports_sparse(first) or (prefer_dense and first.can_densify())
    ):
        dense = first.to_dense()
        samples = [replace(sample, X=dense.X, X_test=dense.X_test, feature_offset=None) for sample in samples]
    fits = methods[0].fit_batch(methods, samples, context)
    return [Evaluation(sample, fit, context) for sample, fit in zip(samples, fits, strict=True)]
