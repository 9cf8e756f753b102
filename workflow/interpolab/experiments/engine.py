"""The loop of every experiment: for each trial, draw the samples, fit the methods and compute the metrics."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, Never

import numpy as np
import pandas as pd

from interpolab.common.errors import InterpolabError, PluginError
from interpolab.experiments import costs
from interpolab.experiments.context import DatasetShapes, RunContext
from interpolab.experiments.costs import Cost
from interpolab.experiments.evaluation import Evaluation, ReferenceFits, evaluate_methods
from interpolab.experiments.parameter_grid import GridPoint
from interpolab.experiments.point_metrics import CustomMetric
from interpolab.experiments.random_streams import iter_trial_rngs, spawn_named_rng
from interpolab.experiments.result_table import ResultTable, locate_error, tabulate_grid_points
from interpolab.experiments.samples import Sample
from interpolab.experiments.schedule import DataGroup, FitBatch, group_grid_points

__all__ = ["draw_replicates", "draw_samples", "estimate_cost", "run_trials", "tabulate_grid_points"]


def run_trials(
    grid_points: Sequence[GridPoint],
    trials: range,
    seed: int,
    stream_name: str,
    context: RunContext,
    requested_indices: Mapping[int, tuple[int, ...]] | None = None,
    progress: Callable[[float], None] = lambda fraction: None,
) -> pd.DataFrame:
    """Return one row for each of `trials` and `grid_points`, indexed by the index of its grid point.

    The random numbers of a trial depend only on `seed`, `stream_name` and its number. `requested_indices` restricts
    some trials to the grid points at those indices. `progress` receives the completed fraction of the work.
    """
    all_indices = tuple(range(len(grid_points)))
    context = replace(context, cache={})
    results = ResultTable(grid_points, trials)
    get_groups = cache(partial(group_grid_points, grid_points))
    for trial_index, trial in enumerate(trials):
        groups = get_groups((requested_indices or {}).get(trial, all_indices))
        rngs = iter_trial_rngs(seed, stream_name, trial)
        for group_count, (group, rng) in enumerate(zip(groups, rngs, strict=False), start=1):
            _run_group(group, rng, trial, results, context)
            progress((trial_index + group_count / len(groups)) / len(trials))
    return results.to_frame()


def _run_group(
    group: DataGroup, rng: np.random.Generator, trial: int, results: ResultTable, context: RunContext
) -> None:
    """Draw the samples of `group` from `rng`, fit each of its batches, and record the metrics in `results`."""
    batch = group.batches[0]
    try:
        if group.needs_data:
            samples = draw_samples(group, rng, context)
        else:
            samples = [Sample(np.empty((0, 0)), np.empty(0), generator=generator) for generator in group.generators]
        replicates = draw_replicates(group, samples, context) if group.needs_replicate else []
        reference_fits: dict[int, ReferenceFits] = defaultdict(dict)
        for batch in group.batches:
            evaluations = _fit_batch(batch, samples, context)
            if batch.first_point.needs_replicate:
                for evaluation, replicate in zip(evaluations, _fit_batch(batch, replicates, context), strict=True):
                    evaluation.set_replicate(replicate)
            for (sample_index, point_indices), evaluation in zip(batch.point_indices.items(), evaluations, strict=True):
                evaluation.reference_fits = reference_fits[sample_index]
                if batch.is_reference:
                    evaluation.register_reference(batch.first_point.label, batch.methods)
                results.record_evaluation(trial, point_indices, batch.method_indices, evaluation)
    except (InterpolabError, PluginError) as error:
        raise locate_error(error, trial, batch.first_point) from error.__cause__


def draw_samples(group: DataGroup, rng: np.random.Generator, context: RunContext) -> list[Sample]:
    """Draw one sample from `rng` for each generator of `group`."""
    return _set_origin(group, group.generators[0].draw_samples(group.generators, rng, context), rng)


def draw_replicates(group: DataGroup, samples: list[Sample], context: RunContext) -> list[Sample]:
    """Draw an independent training set for each of `samples`."""
    rng = spawn_named_rng(samples[0].rng, "twin")  # The string seeds the stream, so it must not change.
    return _set_origin(group, group.generators[0].draw_replicates(group.generators, samples, rng, context), rng)


def _set_origin(group: DataGroup, samples: list[Sample], rng: np.random.Generator) -> list[Sample]:
    for generator, sample in zip(group.generators, samples, strict=True):
        sample.generator = generator
        sample.rng = sample.rng or rng
    return samples


def _fit_batch(batch: FitBatch, samples: list[Sample], context: RunContext) -> list[Evaluation]:
    """Fit the methods of `batch` to its entries of `samples`."""
    has_custom_metric = any(isinstance(metric, CustomMetric) for metric in batch.first_point.metric_functions.values())
    selected = [samples[index] for index in batch.point_indices]
    return evaluate_methods(batch.methods, selected, context, prefer_dense=has_custom_metric)


def estimate_cost(
    grid_points: Sequence[GridPoint],
    get_dataset_shape: DatasetShapes,
    use_cvxpy: bool,
    kernel_stores: Sequence[Mapping[str, Any]] = (),
) -> Cost:
    """Estimate the time and memory that `run_trials` needs for one trial of `grid_points`, without loading data."""
    solver = "any" if use_cvxpy else None
    context = RunContext(_reject_dataset_load, solver, kernel_stores=kernel_stores)
    groups = group_grid_points(grid_points, range(len(grid_points)))
    return sum((_estimate_group_cost(group, get_dataset_shape, context) for group in groups), Cost())


def _reject_dataset_load(file: object) -> Never:
    raise AssertionError("a cost estimate must use the shape of a dataset, and not load it")


def _estimate_group_cost(group: DataGroup, get_dataset_shape: DatasetShapes, context: RunContext) -> Cost:
    shapes = [generator.get_shape(get_dataset_shape) for generator in group.generators]
    fit_cost = Cost()
    for batch in group.batches:
        index = next(iter(batch.point_indices))
        fit_cost += batch.methods[0].estimate_batch_cost(
            batch.methods, group.generators[index], shapes[index], len(batch.point_indices), context
        )
    if not group.needs_data:
        return fit_cost
    largest = max(shapes, key=lambda shape: shape.entries)
    draw_cost = costs.estimate_draw_cost(largest, group.generators[0].copies_in_memory)
    cost = fit_cost.add_concurrent(draw_cost)
    return cost.add_concurrent(Cost(cost.seconds, draw_cost.megabytes)) if group.needs_replicate else cost
