"""The methods `min_norm`, `max_margin` and `penalised`, which fit all values of p and all noise levels in one call."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, Self

import numpy as np

from interpolab.common.arrays import Array
from interpolab.common.errors import NotInterpolableError
from interpolab.common.schema import Exponent, NonNegative
from interpolab.datasets.dataset import Matrix
from interpolab.experiments import costs
from interpolab.experiments.context import RunContext
from interpolab.experiments.costs import Cost, Shape
from interpolab.experiments.generators.base import DataGenerator
from interpolab.experiments.methods.feature_map_method import FeatureMapCompatibleMethod
from interpolab.experiments.samples import FitResult, FitStatus, Sample, get_target_columns

# The solvers import scipy, which planning a run does not need, so they are imported on use.
if TYPE_CHECKING:
    from interpolab.solvers.lp_norm.paths import FittedPath


class LinearMethod(FeatureMapCompatibleMethod):
    """A linear method with an optional, unpenalised intercept."""

    inherited_parameters = ("fit_intercept",)
    fit_intercept: bool | None = None  # None uses a table's own `fit_intercept`, and False for other data.

    def uses_intercept(self, generator: DataGenerator) -> bool:
        return generator.default_fit_intercept if self.fit_intercept is None else self.fit_intercept

    def supports_sparse(self, sample: Sample) -> bool:
        """Return whether `sample.X` can stay sparse: it needs no centring, or an intercept absorbs the centring."""
        return self.uses_intercept(sample.generator) or not sample.is_centred


class PathMethod(LinearMethod):
    """A method whose solver follows a path over p, for several target vectors at once."""

    batched_parameters = ("p",)
    p: Exponent = 2

    @abstractmethod
    def solve_path(
        self, X: Matrix, targets: Array, ps: list[float], fit_intercept: bool, context: RunContext
    ) -> FittedPath:
        """Fit each column of `targets` to the rows `X`, at each exponent in `ps`."""

    def get_status(self, interpolates: Array) -> FitStatus:
        """Return the status of one sample's fits. `interpolates` holds one boolean per fit."""
        return FitStatus.INTERPOLATES if interpolates.all() else FitStatus.LEAST_SQUARES

    def estimate_cost(self, shape: Shape, fit_count: int, sample_count: int, use_cvxpy: bool) -> Cost:
        return costs.estimate_path_cost(shape, fit_count, sample_count, use_cvxpy)

    @classmethod
    def fit_batch(cls, methods: Sequence[Self], samples: Sequence[Sample], context: RunContext) -> list[FitResult]:
        method, first = methods[0], samples[0]
        column_indices: list[int | slice | EllipsisType]  # They select each sample's columns of `targets`.
        if len(samples) == 1 and first.classes <= 2:  # `classes` is a count, which is 0 for regression.
            targets = first.y
            column_indices = [...]  # `targets` is a vector, so Ellipsis selects all of it.
        else:
            targets = np.hstack([get_target_columns(sample) for sample in samples])
            width = targets.shape[1] // len(samples)
            column_indices = [k if width == 1 else slice(k * width, (k + 1) * width) for k in range(len(samples))]
        ps = [each.p for each in methods]
        try:
            path = method.solve_path(first.X, targets, ps, method.uses_intercept(first.generator), context)
        except NotInterpolableError:
            if len(samples) == 1:
                return [FitResult(FitStatus.NO_INTERPOLATOR)]
            return [cls.fit_batch(methods, [sample], context)[0] for sample in samples]
        return [method._extract_fit(path, column_index) for column_index in column_indices]

    def _extract_fit(self, path: FittedPath, column_index: int | slice | EllipsisType) -> FitResult:
        """Return the fits in `path` for the targets at `column_index`, which is a slice for several classes."""
        index = (slice(None), column_index)
        gaps, violations = path.gaps[index], path.violations[index]
        if isinstance(column_index, slice):
            gaps, violations = np.abs(gaps).max(axis=1), violations.max(axis=1)
        certificate: dict[str, Array | float] = {"gap": gaps, "violation": violations}
        status = self.get_status(path.interpolates[index])
        return FitResult(status, path.coefs[index], path.intercepts[index], columns=certificate)


class MinNorm(PathMethod):
    """Minimises |w|_p subject to Xw = y or, if that is infeasible, among the least-squares solutions.

    Class labels are fitted as the numbers -1 and +1.
    """

    least_squares: bool = True  # If false, an infeasible Xw = y gives the status NO_INTERPOLATOR.

    def solve_path(
        self, X: Matrix, targets: Array, ps: list[float], fit_intercept: bool, context: RunContext
    ) -> FittedPath:
        from interpolab.solvers.lp_norm.paths import min_norm_path

        return min_norm_path(X, targets, ps, fit_intercept, context.cvxpy_solver, least_squares=self.least_squares)


class MaxMargin(PathMethod):
    """Minimises |w|_p subject to y_i <x_i, w> >= 1. Several classes are fitted one against the rest."""

    task = "classification"

    def solve_path(
        self, X: Matrix, targets: Array, ps: list[float], fit_intercept: bool, context: RunContext
    ) -> FittedPath:
        from interpolab.solvers.lp_norm.paths import max_margin_path

        return max_margin_path(X, targets, ps, fit_intercept, context.cvxpy_solver)


class Penalised(PathMethod):
    """Minimises |y - Xw|^2 / 2n + penalty |w|_p^p / p. Class labels are fitted as the numbers -1 and +1.

    At `penalty` 0 it returns the limit of these fits, which is that of `MinNorm`.
    """

    penalty: NonNegative = 0.1

    def get_status(self, interpolates: Array) -> FitStatus:
        return FitStatus.FITTED if self.penalty else super().get_status(interpolates)

    def solve_path(
        self, X: Matrix, targets: Array, ps: list[float], fit_intercept: bool, context: RunContext
    ) -> FittedPath:
        from interpolab.solvers.lp_norm.paths import min_norm_path

        return min_norm_path(X, targets, ps, fit_intercept, context.cvxpy_solver, penalty=self.penalty)
