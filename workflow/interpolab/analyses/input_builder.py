"""Derives the input tables of an analysis from its config."""

from dataclasses import replace
from itertools import product
from typing import Literal

from interpolab.analyses.analysis_config import ORIGINAL_TABLE, AnalysisConfig, InputConfig
from interpolab.analyses.inputs import ExperimentInput, TheoryInput
from interpolab.common.errors import InputError
from interpolab.common.schema import ConfigModel, Number, Positive, as_list, parse_config
from interpolab.experiments.experiment_config import EstimatorConfig, ExperimentConfig, Parameters


class _OverlapPoint(ConfigModel):
    model: Literal["gmm", "logistic"]
    alpha: Positive
    kappa: Number
    snr: Positive


class _RatePoint(_OverlapPoint):
    measure: Literal["uniform", "posterior"]


def _build_theory_input(name: str, entry: InputConfig, error_prefix: str) -> TheoryInput:
    schema = _RatePoint if entry.solve == "rates" else _OverlapPoint
    grids: list[Parameters] = [{axis: as_list(values) for axis, values in grid.items()} for grid in entry.sweep or []]
    points = [
        parse_config(schema, dict(zip(grid, values, strict=True)), error_prefix)
        for grid in grids
        for values in product(*grid.values())
    ]
    return TheoryInput(name=name, table=str(entry.solve), points=[dict(point) for point in dict.fromkeys(points)])


def _replace_with_prediction(experiment: ExperimentConfig, error_prefix: str) -> ExperimentConfig:
    """Return `experiment` with the method `predicted` in place of its estimator, under the same label."""
    if len(experiment.estimators) != 1:
        count = len(experiment.estimators)
        raise InputError(f"{error_prefix}: `predicted: true` needs one estimator in each experiment, not {count}")
    prediction = EstimatorConfig(method="predicted", label=experiment.estimators[0].label)
    return experiment.model_copy(update={"estimators": [prediction], "trials": 1})


def build_main_input(name: str, config: AnalysisConfig, experiments: list[ExperimentConfig]) -> ExperimentInput:
    """Return the input `trials` of the analysis `config`, which is stored as `name` and holds `experiments`."""
    return ExperimentInput(
        name=name,
        experiments=experiments,
        trials=experiments[0].trials,
        chunk=config.chunk,
        stream=config.stream or experiments[0].stream_name,
        seed=config.seed,
        must_interpolate=config.must_interpolate,
        dedicated_solver=config.dedicated_solver,
    )


def build_further_input(name: str, config: AnalysisConfig, table: str, trial_count: int) -> ExperimentInput:
    """Return the entry `table` of `config.inputs`, stored as `name`, with `trial_count` trials unless it sets them."""
    entry = config.inputs[table]
    error_prefix = f"experiment {config.name}: inputs.{table}"
    if entry.solve:
        return _build_theory_input(name, entry, error_prefix)
    experiments = config.build_experiments(config.get_table_config(table), entry.trials or trial_count, error_prefix)
    if not experiments:
        raise InputError(f"{error_prefix}: needs `data` and `estimators`, or `solve`")
    if entry.predicted:
        predictions = [_replace_with_prediction(experiment, error_prefix) for experiment in experiments]
        return ExperimentInput(name=name, experiments=predictions)
    main_input = build_main_input(name, config, experiments)
    return replace(
        main_input,
        stream=entry.stream or main_input.stream,
        must_interpolate=False,
        optional=entry.optional,
        plot_only=table == ORIGINAL_TABLE and not config.hooks,
    )
