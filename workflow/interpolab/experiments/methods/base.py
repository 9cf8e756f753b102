"""The base class of the methods, which fit estimators to samples."""

from collections.abc import Sequence
from typing import ClassVar, Literal, Self

from interpolab.common.errors import InputError, NotInterpolableError
from interpolab.experiments.component import Component
from interpolab.experiments.context import RunContext
from interpolab.experiments.costs import Cost, Shape
from interpolab.experiments.generators.base import DataGenerator
from interpolab.experiments.samples import FitResult, FitStatus, Sample


class Method(Component):
    """A way to fit a sample. A subclass implements `fit` or, if it has `batched_parameters`, `fit_batch`."""

    task: ClassVar[Literal["regression", "classification", "either"]] = "either"
    # If the data generator has one of these parameters too, a sweep over it goes to the generator.
    inherited_parameters: ClassVar[tuple[str, ...]] = ()
    needs_data: ClassVar[bool] = True
    uses_threads: ClassVar[bool] = False  # Otherwise it uses several cores through one process each.
    label_parameter: ClassVar[str | None] = None  # The value of this parameter is the default label.

    @property
    def feature_space_key(self) -> object:
        """A key that is equal for methods whose coefficients refer to the same features."""
        return None

    def check_compatibility(self, generator: DataGenerator, metric_names: Sequence[str]) -> None:
        """Raise an error, before any fit, if the method does not support `generator` or `metric_names`."""
        data_task = "classification" if generator.is_classification else "regression"
        if self.task not in (data_task, "either"):
            raise InputError(f"the method is for {self.task}, but the task of the data is {data_task}")

    def supports_sparse(self, sample: Sample) -> bool:
        """Return True if the method fits the same models to the sparse table in `sample` as to its dense form."""
        return False

    def estimate_cost(self, shape: Shape, fit_count: int, sample_count: int, use_cvxpy: bool) -> Cost:
        """Estimate the cost of one call of `fit_batch` with `fit_count` methods and `sample_count` samples."""
        raise NotImplementedError

    @classmethod
    def estimate_batch_cost(
        cls, methods: Sequence[Self], generator: DataGenerator, shape: Shape, sample_count: int, context: RunContext
    ) -> Cost:
        """Estimate the same cost. A method overrides this if its cost depends on `generator` or on all `methods`."""
        return methods[0].estimate_cost(shape, len(methods), sample_count, context.cvxpy_solver is not None)

    def fit(self, sample: Sample, context: RunContext) -> FitResult:
        """Fit `sample`, or raise `NotInterpolableError`."""
        raise NotImplementedError

    @classmethod
    def fit_batch(cls, methods: Sequence[Self], samples: Sequence[Sample], context: RunContext) -> list[FitResult]:
        """Fit `methods`, which differ only in `batched_parameters`, to each of `samples`, which share X."""
        (method,) = methods
        results = []
        for sample in samples:
            try:
                results.append(method.fit(sample, context))
            except NotInterpolableError:
                results.append(FitResult(FitStatus.NO_INTERPOLATOR))
        return results
