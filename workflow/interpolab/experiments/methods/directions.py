"""The methods `lp`, `gd` and `typical`: Chen & El Alaoui's classifiers, which are unit vectors with no intercept."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from interpolab.common.arrays import Array, to_dense
from interpolab.common.schema import ConfigModel, Count, NonNegative, Number, Positive
from interpolab.experiments import costs
from interpolab.experiments.context import RunContext
from interpolab.experiments.costs import Cost, Shape
from interpolab.experiments.methods.feature_map_method import FeatureMapCompatibleMethod
from interpolab.experiments.samples import FitResult, FitStatus, Sample, get_target_columns

_CONE_PASS_COUNT = 15  # The cost estimate assumes this many passes over the data.
_DENSE_STEP_COUNT = 10  # Descent on the summed loss takes about this many steps before few rows remain active.
_SCORED_DRAWS_PER_CHAIN = 20


@dataclass(frozen=True)
class UnitClassifier:
    """The solution for one binary problem."""

    thetas: Array  # One unit vector as a row, or one row for each random draw.
    status: FitStatus = FitStatus.INTERPOLATES
    columns: dict[str, Array | float] = field(default_factory=dict)


class DirectionMethod(FeatureMapCompatibleMethod):
    """A method that finds a unit vector theta with y_i <x_i, theta> >= kappa for all training rows."""

    task = "classification"
    kappa: Number = 0

    @abstractmethod
    def fit_binary(self, X: Array, y: Array, sample: Sample, context: RunContext) -> UnitClassifier:
        """Fit the rows `X` and the labels `y`, which are -1 and +1. `sample` supplies the random generator."""

    def fit(self, sample: Sample, context: RunContext) -> FitResult:
        if sample.signed_rows is not None:
            classifiers = [self.fit_binary(sample.signed_rows, np.ones(len(sample.y)), sample, context)]
        else:
            X = to_dense(sample.X)
            classifiers = [self.fit_binary(X, y, sample, context) for y in get_target_columns(sample).T]
        worst = max(classifiers, key=lambda classifier: classifier.status)
        coefs = np.stack([each.thetas for each in classifiers], axis=1) if sample.classes > 2 else worst.thetas
        return FitResult(worst.status, coefs, np.zeros(coefs.shape[:-1]), columns=worst.columns, is_averaged=True)


class ConeProgram(DirectionMethod):
    """The paper's "LP" (3.32): maximises the mean margin subject to every margin being at least `kappa`."""

    def estimate_cost(self, shape: Shape, fit_count: int, sample_count: int, use_cvxpy: bool) -> Cost:
        return costs.estimate_pass_cost(costs.densify_shape(shape), _CONE_PASS_COUNT * sample_count, use_cvxpy)

    def fit_binary(self, X: Array, y: Array, sample: Sample, context: RunContext) -> UnitClassifier:
        from interpolab.solvers.cone.program import cone_program

        return UnitClassifier(cone_program(X, y, self.kappa, context.cvxpy_solver)[None])


class DescentSettings(ConfigModel):
    loss: Literal["sum", "mean"] = "sum"
    start: Literal["zero", "normal", "sphere"] = "zero"
    step: Positive = 1.5
    max_steps: Count = 500
    tolerance: NonNegative = 1e-8


class DescentMethod(DescentSettings, DirectionMethod):
    """Gradient descent on the logistic loss, equation (3.34) of the paper."""

    def estimate_cost(self, shape: Shape, fit_count: int, sample_count: int, use_cvxpy: bool) -> Cost:
        step_count = self.max_steps if self.loss == "mean" or shape.n > shape.d else _DENSE_STEP_COUNT
        return costs.estimate_pass_cost(costs.densify_shape(shape), sample_count * step_count)

    def _draw_initial_point(self, sample: Sample) -> Array | None:
        if self.start == "zero":
            return None
        normal: Array = sample.copy_rng().standard_normal((sample.X.shape[1],))
        return normal if self.start == "normal" else normal / np.linalg.norm(normal)

    def fit_binary(self, X: Array, y: Array, sample: Sample, context: RunContext) -> UnitClassifier:
        from interpolab.solvers.cone.descent import gradient_descent

        start = self._draw_initial_point(sample)
        run = gradient_descent(X, y, self.kappa, self.step, self.max_steps, self.tolerance, self.loss == "mean", start)
        status = FitStatus.INTERPOLATES if run.margin >= self.kappa else FitStatus.MISSED_MARGIN
        return UnitClassifier(run.theta[None], status, {"steps_taken": run.steps})


class Typical(DirectionMethod):
    """Uniformly drawn interpolators. Each metric is the mean over a subsample of two chains of length `draws`."""

    draws: Annotated[Count, Field(ge=10)] = 100

    def estimate_cost(self, shape: Shape, fit_count: int, sample_count: int, use_cvxpy: bool) -> Cost:
        return costs.estimate_sampler_cost(shape.n, shape.d, self.draws * sample_count) + Cost(setup_seconds=3)

    def fit_binary(self, X: Array, y: Array, sample: Sample, context: RunContext) -> UnitClassifier:
        from interpolab.solvers.sampling.sampler import sample_chains

        chains = sample_chains(X, y, self.kappa, self.draws, sample.copy_rng())
        status = FitStatus.INTERPOLATES if chains.mixed else FitStatus.UNMIXED
        scored_draws = chains.draws[:, :: max(self.draws // _SCORED_DRAWS_PER_CHAIN, 1)]
        return UnitClassifier(scored_draws.reshape(-1, X.shape[1]), status, {"rhat": chains.rhat})
