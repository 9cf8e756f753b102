"""The methods `lasso` and `ridge`: cross-validated baselines from scikit-learn."""

from typing import ClassVar

import numpy as np

from interpolab.experiments import costs
from interpolab.experiments.context import RunContext
from interpolab.experiments.costs import Cost, Shape
from interpolab.experiments.methods.lp_norm import LinearMethod
from interpolab.experiments.samples import FitResult, FitStatus, Sample, get_target_columns

_PASS_COUNT = 10_000  # The number of passes over the data, summed over all folds and penalties.


class CrossValidated(LinearMethod):
    name: ClassVar[str]

    def supports_sparse(self, sample: Sample) -> bool:
        """Return True for regression, and for the logistic models only if the dense form does not fit in memory.

        The logistic solvers stop at a tolerance that depends on the centring, and the lasso's also penalises the
        intercept, so it never accepts an uncentred table in place of a centred one.
        """
        if not sample.classes:
            return super().supports_sparse(sample)
        is_equivalent = not sample.is_centred if self.name == "lasso" else super().supports_sparse(sample)
        return is_equivalent and not sample.can_densify()

    def estimate_cost(self, shape: Shape, fit_count: int, sample_count: int, use_cvxpy: bool) -> Cost:
        return costs.estimate_pass_cost(costs.densify_shape(shape), _PASS_COUNT * sample_count)

    def fit(self, sample: Sample, context: RunContext) -> FitResult:
        from interpolab.estimators.cross_validated import fit_cross_validated

        task = "classification" if sample.classes else "regression"
        fit_intercept = self.uses_intercept(sample.generator)
        coefs, intercepts = fit_cross_validated(self.name, task, sample.X, sample.y, fit_intercept, sample.classes)
        lacks_class = bool(sample.classes) and not np.ptp(get_target_columns(sample), axis=0).all()
        intercepts = np.asarray(intercepts, float)
        return FitResult(FitStatus.FITTED, coefs[None], intercepts[None], has_infinite_scores=lacks_class)


class Lasso(CrossValidated):
    name = "lasso"


class Ridge(CrossValidated):
    name = "ridge"
