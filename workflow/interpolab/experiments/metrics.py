"""The built-in metrics. Each returns one number for each model of an `Evaluation`."""

from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError
from interpolab.common.schema import suggest_close_match
from interpolab.experiments.evaluation import Evaluation
from interpolab.experiments.experiment_config import ExperimentConfig
from interpolab.experiments.generators.base import DataGenerator
from interpolab.experiments.point_metrics import CustomMetric, DistanceMetric, PointMetric
from interpolab.experiments.samples import RESERVED_COLUMNS, encode_score_targets, get_target_columns

Metric = Callable[[Evaluation], Array] | PointMetric

RECOVERY_TOLERANCE = 1e-6  # The largest relative l2 error that counts as exact recovery.


def compute_risk(evaluation: Evaluation) -> Array:
    """Return the test error minus the Bayes error: from a formula if there is one, and else from the test set."""
    generator = evaluation.sample.generator
    if evaluation.fit.is_linear:
        exact = generator.compute_exact_risk(evaluation.sample, evaluation.coefs, evaluation.intercepts)
        if exact is not None:
            return exact
    return evaluation.test_losses.mean(axis=-1) / evaluation.error_scale - generator.test_bayes_error


def compute_error(evaluation: Evaluation) -> Array:
    return compute_risk(evaluation) + evaluation.sample.generator.bayes_error


def compute_train_error(evaluation: Evaluation) -> Array:
    return evaluation.train_losses.mean(axis=-1) / evaluation.error_scale


def _compute_mean_square(differences: Array) -> Array:
    """Return the mean square of `differences` for each model, over the rows and the classes."""
    return (differences**2).reshape(len(differences), -1).mean(axis=1)


def compute_variance(evaluation: Evaluation) -> Array:
    """Return half the mean squared difference of two independent fits, an unbiased estimate of the variance."""
    sample, replicate = evaluation.sample, evaluation.replicate
    assert replicate is not None
    if evaluation.fit.has_infinite_scores or replicate.fit.has_infinite_scores:
        raise InputError(
            f"bias and variance are undefined: a class is absent from the n={len(sample.y)} training rows, so the "
            "logistic model gives it infinite log-odds; increase `n`"
        )
    if not sample.classes and sample.truth is not None and evaluation.fit.is_linear and replicate.fit.is_linear:
        # The risk of a model that differs from the truth by as much as the two fits differ from each other.
        coefs = sample.truth + evaluation.coefs - replicate.coefs
        exact = sample.generator.compute_exact_risk(sample, coefs, evaluation.intercepts - replicate.intercepts)
        if exact is not None:
            return exact / 2
    return _compute_mean_square(evaluation.test_scores - replicate.test_scores) / evaluation.error_scale / 2


def compute_bias(evaluation: Evaluation) -> Array:
    """Return the squared loss minus the variance. Its mean over trials is the squared loss of the mean predictor."""
    n_classes = evaluation.sample.classes
    if not n_classes:
        return compute_risk(evaluation) - compute_variance(evaluation)
    targets = encode_score_targets(evaluation.test_targets, n_classes)
    return _compute_mean_square(evaluation.test_scores - targets) - compute_variance(evaluation)


def compute_norm(evaluation: Evaluation) -> Array:
    coefs = evaluation.coefs
    return np.linalg.norm(coefs.reshape(len(coefs), -1), axis=1)


def count_support(evaluation: Evaluation) -> Array:
    """Return the number of features that have a non-zero coefficient for any class."""
    coefs = evaluation.coefs
    return (coefs != 0).reshape(len(coefs), -1, coefs.shape[-1]).any(axis=1).sum(axis=1)


def compute_margin(evaluation: Evaluation) -> Array:
    """Return the least distance of a training row from the boundary, which is negative if one is misclassified."""
    coefs = evaluation.coefs
    signed_scores = evaluation.train_scores * get_target_columns(evaluation.sample).T
    norms = np.linalg.norm(coefs, axis=-1)
    margins = signed_scores.min(axis=-1) / np.where(norms > 0, norms, np.inf)  # A model of zeros has margin 0.
    return margins.reshape(len(coefs), -1).min(axis=1)


def compute_signal(evaluation: Evaluation) -> Array:
    """Return the component of the coefficients along the truth."""
    truth = evaluation.truth
    return evaluation.coefs @ truth / np.linalg.norm(truth)


def compute_off_signal(evaluation: Evaluation) -> Array:
    """Return the squared norm of the component of the coefficients that is orthogonal to the truth."""
    truth = evaluation.truth
    direction = truth / np.linalg.norm(truth)
    residuals = (coef - (coef @ direction) * direction for coef in evaluation.coefs)  # One row fits in the CPU cache.
    return np.array([residual @ residual for residual in residuals])


def _compute_angle(evaluation: Evaluation) -> Array:
    """Return the angle between the coefficients and the truth, which is a right angle for a model of zeros."""
    return np.arctan2(np.maximum(np.sqrt(compute_off_signal(evaluation)), 1e-300), compute_signal(evaluation))


def compute_overlap(evaluation: Evaluation) -> Array:
    return np.cos(_compute_angle(evaluation))


def compute_estimation_error(evaluation: Evaluation) -> Array:
    """Return the squared distance from the truth. For a classifier, both vectors are scaled to unit norm."""
    if evaluation.sample.classes:
        return 4 * np.sin(_compute_angle(evaluation) / 2) ** 2
    errors = evaluation.coefs - evaluation.truth
    return np.vecdot(errors, errors)


def compute_recovery(evaluation: Evaluation) -> Array:
    """Return 1 if the relative distance from the truth is at most `RECOVERY_TOLERANCE`, and else 0."""
    truth_norm = 1.0 if evaluation.sample.classes else np.linalg.norm(evaluation.truth)
    return np.heaviside(RECOVERY_TOLERANCE * truth_norm - np.sqrt(compute_estimation_error(evaluation)), 1)


METRICS: dict[str, Callable[[Evaluation], Array]] = {
    "risk": compute_risk,
    "error": compute_error,
    "train_error": compute_train_error,
    "bias": compute_bias,
    "variance": compute_variance,
    "estimation_error": compute_estimation_error,
    "recovery": compute_recovery,
    "overlap": compute_overlap,
    "signal": compute_signal,
    "off_signal": compute_off_signal,
    "norm": compute_norm,
    "support": count_support,
    "margin": compute_margin,
}
TRUTH_METRICS = {"estimation_error", "recovery", "overlap", "signal", "off_signal"}
REPLICATE_METRICS = {"bias", "variance"}


def load_metrics(config: ExperimentConfig, working_directory: Path) -> dict[str, Metric]:
    """Return the metrics of `config` by column name. Paths of plug-ins are relative to `working_directory`."""
    labels = [entry.name for entry in config.estimators]
    metrics: dict[str, Metric] = {}
    for entry in config.metric_configs:
        name = entry.name
        if entry.distance_to is not None:
            if entry.distance_to not in labels:
                raise InputError(f"distance_to={entry.distance_to!r} is not an estimator; labels: {', '.join(labels)}")
            metrics[name] = DistanceMetric(entry.distance_to)
        elif entry.is_builtin:
            if name not in METRICS:
                raise InputError(
                    f"unknown metric {name!r}; expected {', '.join(METRICS)}, {{distance_to: LABEL}} or "
                    f"FILE.py:function{suggest_close_match(name, METRICS)}"
                )
            metrics[name] = METRICS[name]
        elif name in METRICS or name in RESERVED_COLUMNS:
            raise InputError(f"the metric {name!r} conflicts with the result column {name!r}; rename its function")
        else:
            metrics[name] = CustomMetric.from_config(entry, working_directory)
    return metrics


def validate_metrics(names: Collection[str], generator: DataGenerator) -> None:
    """Raise an error if one of the metrics `names` is undefined for the data of `generator`."""
    for name in names:
        if name in TRUTH_METRICS and not generator.has_truth:
            raise InputError(f"the metric {name} needs the true coefficients, which only generated data has")
        if name == "margin" and not generator.is_classification:
            raise InputError("the metric margin needs classification data, but the task is regression")
