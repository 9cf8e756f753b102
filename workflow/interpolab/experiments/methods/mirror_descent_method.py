"""The method `mirror_descent`, which serves all values of `steps` and all noise levels with one run."""

from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from interpolab.common.errors import InputError
from interpolab.common.schema import Count, Number, Positive
from interpolab.experiments import costs
from interpolab.experiments.context import RunContext
from interpolab.experiments.costs import Cost, Shape
from interpolab.experiments.generators.base import DataGenerator
from interpolab.experiments.methods.lp_norm import LinearMethod
from interpolab.experiments.samples import FitResult, FitStatus, Sample, get_target_columns
from interpolab.solvers.lp_norm.matrices import to_finite_matrix
from interpolab.solvers.mirror_descent import Loss, run_mirror_descent

_PASSES_PER_STEP = 6  # A step takes two products with X, and its mirror map takes about as long as four.


class MirrorDescent(LinearMethod):
    """Runs `steps` steps of mirror descent with the potential |w|_p^2 / 2, and scores the iterate, converged or not.

    Several classes are fitted one against the rest.
    """

    batched_parameters = ("steps",)
    p: Annotated[Number, Field(gt=1)] = 2
    steps: Count = 1000
    loss: Loss | None = None  # None selects the logistic loss for classification, and otherwise the squared loss.
    step_scale: Positive = 1  # This multiplies the default step size.

    def check_compatibility(self, generator: DataGenerator, metric_names: Sequence[str]) -> None:
        if self.loss == "logistic" and not generator.is_classification:
            raise InputError("`loss: logistic` needs class labels, but the data is for regression; use `loss: squared`")

    @classmethod
    def estimate_batch_cost(
        cls, methods: Sequence[Self], generator: DataGenerator, shape: Shape, sample_count: int, context: RunContext
    ) -> Cost:
        max_steps = max(method.steps for method in methods)
        return costs.estimate_pass_cost(shape, _PASSES_PER_STEP * max_steps * sample_count)

    @classmethod
    def fit_batch(cls, methods: Sequence[Self], samples: Sequence[Sample], context: RunContext) -> list[FitResult]:
        method, first = methods[0], samples[0]
        coefs, intercepts = run_mirror_descent(
            to_finite_matrix(first.X),
            np.vstack([get_target_columns(sample).T for sample in samples]),
            method.p,
            [each.steps for each in methods],
            method.loss or ("logistic" if first.generator.is_classification else "squared"),
            method.uses_intercept(first.generator),
            method.step_scale,
        )
        # The second axis holds each sample's targets: one per class if there are more than two classes, or else one.
        shape = (len(methods), len(samples), *([first.classes] if first.classes > 2 else []))
        coefs, intercepts = coefs.reshape(*shape, -1), intercepts.reshape(shape)
        return [FitResult(FitStatus.FITTED, coefs[:, index], intercepts[:, index]) for index in range(len(samples))]
