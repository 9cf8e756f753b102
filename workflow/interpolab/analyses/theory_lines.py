"""An experiment's predictions on a finer grid along x, so that the plot can draw them as smooth lines."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from interpolab.common.errors import InputError
from interpolab.experiments.experiment_config import DATA, ExperimentConfig
from interpolab.experiments.expressions import find_variables
from interpolab.experiments.parameter_grid import expand_grid
from interpolab.experiments.registry import DATA_GENERATORS, METHODS, import_class

_POINT_COUNT = 60  # Along x.
_MAX_PREDICTIONS = 1000


def _find_expression_variables(values: list[object]) -> set[str]:
    """Return the variables of those `values` that are arithmetic expressions."""
    return {name for value in values if isinstance(value, str) for name in find_variables(value) or ()}


def _select_predictions(experiment: ExperimentConfig) -> ExperimentConfig:
    """Return `experiment` without its other estimators, and without the axes that only those take."""
    predictions = [entry for entry in experiment.estimators if entry.method == "predicted"]
    models = {name for grid in experiment.sweep for name in grid.get("model", [experiment.data.model])}
    used_axes = {"model"}
    for owner, entry, import_paths in [
        (DATA, experiment.data, [DATA_GENERATORS[name] for name in models if name in DATA_GENERATORS]),
        *((entry.name, entry, [METHODS["predicted"]]) for entry in predictions),
    ]:
        fields = {field for path in import_paths for field in import_class(path).model_fields}
        if owner != DATA:
            fields -= set(entry.parameters)
        used_axes |= fields | {f"{owner}.{field}" for field in fields}
        used_axes |= _find_expression_variables(list(entry.parameters.values()))
    sweep = [{axis: values for axis, values in grid.items() if axis in used_axes} for grid in experiment.sweep]
    return experiment.model_copy(update={"estimators": predictions, "sweep": sweep, "trials": 1, "chunk": None})


def _refine_axis(values: list[object], is_log_scale: bool, is_integer: bool) -> list[object]:
    """Return `values` with evenly spaced points added between them, unless one is not a finite number."""
    if not all(isinstance(value, int | float) and np.isfinite(value) for value in values):
        return values
    original = np.array(values, float)
    make_grid = np.geomspace if is_log_scale and original.min() > 0 else np.linspace
    points = np.union1d(original, make_grid(original.min(), original.max(), _POINT_COUNT).round(12))
    return np.unique(points.round().astype(int)).tolist() if is_integer else points.tolist()


def build_theory_line_experiment(experiment: ExperimentConfig, x: str, is_log_scale: bool) -> ExperimentConfig | None:
    """Return the predictions of `experiment` on a finer grid along `x`, or None if none exist between its points."""
    if not any(entry.method == "predicted" for entry in experiment.estimators):
        return None
    predictions = _select_predictions(experiment)
    x_variables = {x} | _find_expression_variables([experiment.data.parameters.get(x)])
    refined_axis = next((axis for axis in predictions.axes if axis in x_variables), None)
    if refined_axis is None:
        return None
    for is_integer in (False, True):  # A size such as n rejects fractional values.
        sweep = [
            grid | {refined_axis: _refine_axis(grid[refined_axis], is_log_scale, is_integer)}
            if refined_axis in grid
            else grid
            for grid in predictions.sweep
        ]
        refined = predictions.model_copy(update={"sweep": sweep})
        with suppress(InputError):
            return refined if len(expand_grid(refined, Path())) <= _MAX_PREDICTIONS else None
    return None
