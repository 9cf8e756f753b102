"""The method `predicted`: the theoretical value of each metric, computed from the generator's parameters alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from interpolab.common.errors import InputError
from interpolab.common.schema import NonNegative, Number, PValueToTwo
from interpolab.experiments import costs
from interpolab.experiments.context import RunContext
from interpolab.experiments.costs import Cost, Shape
from interpolab.experiments.experiment_config import Parameters
from interpolab.experiments.generators.base import DataGenerator
from interpolab.experiments.generators.linear import Design, Linear, Signs
from interpolab.experiments.generators.signal import SignalGenerator
from interpolab.experiments.methods.base import Method
from interpolab.experiments.methods.plugin_method import PluginMethod
from interpolab.experiments.samples import FitResult, FitStatus, Sample

if TYPE_CHECKING:
    from interpolab.experiments.parameter_grid import GridPoint

_CLASSIFICATION_METRICS = {"risk", "error", "estimation_error", "overlap"}
_REGRESSION_METRICS = {"risk", "error", "bias", "variance"}


class Predicted(Method):
    """Predicts the lp-norm fit for `linear` and `signs`, and a typical interpolator for `gmm` and `logistic`."""

    needs_data = False
    p: PValueToTwo = 2
    penalty: NonNegative = 0
    kappa: Number = 0

    def check_compatibility(self, generator: DataGenerator, metric_names: Sequence[str]) -> None:
        supported = _CLASSIFICATION_METRICS
        if isinstance(generator, Linear):
            if generator.covariance == "ar1":
                raise InputError("the theory needs a diagonal covariance, but `covariance` is ar1")
            supported = _REGRESSION_METRICS | ({"estimation_error"} if generator.covariance == "identity" else set())
            unused = {"kappa"}
        elif isinstance(generator, Signs):
            if not (_is_paper_design(generator) and generator.noise_model.endswith("flips")):
                raise InputError("the theory of `signs` needs covariance identity, sparsity 1, flips and d > n + 1")
            unused = {"penalty", "kappa"}
        elif isinstance(generator, SignalGenerator):
            unused = {"p", "penalty"}
        else:
            raise InputError("the theory covers only the models linear, signs, gmm and logistic")
        if unsupported := [name for name in metric_names if name not in supported]:
            raise InputError(
                f"the theory does not give the metric {unsupported[0]}; it gives {', '.join(sorted(supported))}"
            )
        if given := unused & self.model_fields_set:
            raise InputError(
                f"the theory of this model has no parameter `{min(given)}`; run `predicted` in a separate experiment"
            )

    def get_predicted_estimator(self, generator: DataGenerator) -> Parameters:
        """Return the `method` and the parameters of the estimator that is predicted for the data of `generator`."""
        if isinstance(generator, SignalGenerator):
            return {"method": "typical", "kappa": self.kappa}
        if isinstance(generator, Signs):
            return {"method": "max_margin", "p": self.p}
        if self.penalty:
            return {"method": "penalised", "p": self.p, "penalty": self.penalty}
        return {"method": "min_norm", "p": self.p}

    def estimate_cost(self, shape: Shape, fit_count: int, sample_count: int, use_cvxpy: bool) -> Cost:
        return costs.estimate_theory_cost(sample_count)

    def fit(self, sample: Sample, context: RunContext) -> FitResult:
        return FitResult(FitStatus.PREDICTED, columns=dict(_predict_metrics(self, sample.generator)))


def _is_paper_design(design: Design) -> bool:
    """Return True if `design` is isotropic and overparametrised, with a 1-sparse truth."""
    is_one_sparse = design.sparsity == 1 and design.truth_decay is None
    return design.covariance == "identity" and is_one_sparse and 2 <= design.n < design.d - 1


@cache
def _predict_metrics(method: Predicted, generator: DataGenerator) -> dict[str, float]:
    if isinstance(generator, Linear):
        return _predict_linear(method, generator)
    if isinstance(generator, Signs):
        return _predict_signs(method, generator)
    assert isinstance(generator, SignalGenerator)
    return _predict_typical(method, generator)


def _predict_linear(method: Predicted, generator: Linear) -> dict[str, float]:
    from interpolab.theory.risk import predict_regression, predict_risk

    if _is_paper_design(generator):  # This special case needs no array of length d.
        prediction = predict_regression(generator.n, generator.d, method.p, generator.sigma, method.penalty)
    else:
        variances, truth = generator.compute_variances(), generator.compute_truth()
        prediction = predict_risk(generator.n, variances, truth, method.p, generator.sigma, method.penalty)
    return {
        "risk": prediction.risk,
        "error": prediction.risk + generator.bayes_error,
        "estimation_error": prediction.risk,
        "bias": prediction.bias,
        "variance": prediction.variance,
        "predicted_bias": prediction.bias,
        "predicted_variance": prediction.variance,
    }


def _predict_signs(method: Predicted, generator: Signs) -> dict[str, float]:
    from interpolab.theory.risk import predict_classification

    prediction = predict_classification(generator.n, generator.d, method.p, generator.noise)
    return {
        "risk": prediction.error,
        "error": prediction.error,
        "estimation_error": prediction.risk,
        "overlap": 1 - prediction.risk / 2,
    }


def _predict_typical(method: Predicted, generator: SignalGenerator) -> dict[str, float]:
    from interpolab.theory.models import squared_error, zero_one_error
    from interpolab.theory.overlaps import typical_overlap

    overlap = float(typical_overlap(generator.name, generator.row_count / generator.d, method.kappa, generator.snr).x)
    error = float(zero_one_error(generator.name, overlap, generator.snr))
    return {
        "risk": error - generator.bayes_error,
        "error": error,
        "estimation_error": float(squared_error(overlap)),
        "overlap": overlap,
    }


def _list_predictions(points: Sequence[GridPoint], label: str) -> list[tuple[GridPoint, Parameters]]:
    """Return each of `points` with `label` whose method is `predicted`, and the estimator that it predicts."""
    return [
        (point, point.method.get_predicted_estimator(point.generator))
        for point in points
        if point.label == label and isinstance(point.method, Predicted)
    ]


def _format_estimator(estimator: Parameters) -> str:
    return ", ".join(
        value if name == "method" else f"{name} = {format(value, 'g' if isinstance(value, float) else '')}"
        for name, value in estimator.items()
    )


def describe_prediction(points: Sequence[GridPoint], label: str) -> str:
    """Return what the `predicted` entry `label` predicts, such as "min_norm, p = 2", without swept parameters."""
    estimators = [estimator for _, estimator in _list_predictions(points, label)]
    methods = list(dict.fromkeys(estimator["method"] for estimator in estimators))
    constant = {
        name: value
        for name, value in estimators[0].items()
        if all(estimator.get(name) == value for estimator in estimators)
    }
    return _format_estimator({"method": " / ".join(methods)} | constant)


def _describe_estimator(point: GridPoint) -> Parameters:
    """Return the method of `point` and those of its parameters that decide whether a prediction applies to it."""
    parameters = point.method.parameters
    estimator = {"method": point.method_name} | {
        name: parameters[name] for name in ("p", "kappa") if name in parameters
    }
    estimator |= {
        name: parameters[name] for name in ("penalty", "feature_map", "fit_intercept") if parameters.get(name)
    }
    if estimator["method"] == "penalised" and "penalty" not in estimator:
        estimator["method"] = "min_norm"
    return estimator


def _is_estimator(point: GridPoint, estimator: Parameters) -> bool:
    """Return True if the method of `point` is `estimator`, or is a plug-in, whose algorithm is unknown."""
    if isinstance(point.method, PluginMethod):
        return True
    return _describe_estimator(point) == estimator


def validate_prediction_pair(points: Sequence[GridPoint], label: str, other_label: str) -> None:
    """Raise an error if one of the estimators `label` and `other_label` is the prediction for a third estimator.

    The two are compared at each pair of `points` that agree on the axes that both take.
    """
    for predicted_label, fitted_label in ((label, other_label), (other_label, label)):
        predictions = _list_predictions(points, predicted_label)
        fitted = [point for point in points if point.label == fitted_label and point.method.needs_data]
        shared_axes = {axis for point, _ in predictions for axis in point.axes}
        shared_axes &= {axis for point in fitted for axis in point.axes}
        estimators_by_values = defaultdict(list)
        for point, estimator in predictions:
            estimators_by_values[tuple(map(point.axes.get, shared_axes))].append(estimator)
        for point in fitted:
            for estimator in estimators_by_values[tuple(map(point.axes.get, shared_axes))]:
                if not _is_estimator(point, estimator):
                    raise InputError(
                        f"{predicted_label!r} predicts the estimator ({_format_estimator(estimator)}), but "
                        f"{fitted_label!r} is ({_format_estimator(_describe_estimator(point))}); give `predicted` the "
                        "same parameters, or restrict the claim with `estimator` or `where`"
                    )
