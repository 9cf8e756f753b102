"""A sweep of mirror descent over `steps`, against its longest run alone.

One run serves the entire sweep, so the sweep should take at most 1.2 times as long: a speed-up of at least 0.83.
"""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Comparison, Timing, measure_fastest
from interpolab import run_experiment

_TRIAL_COUNT = 3
_STEP_SWEEPS = [[10, 100, 1000, 10_000], list(range(250, 10_001, 250))]
_DATA_CONFIGS = [{"model": "linear", "n": 30, "d": 300}, {"model": "signs", "n": 100, "d": 1000}]


def measure_sweep(data: dict[str, object], step_counts: list[int], seed: int, use_reference: bool) -> Timing:
    """Time an experiment on `data` over `step_counts` or, if `use_reference` is true, at only the largest one."""
    sweep = {"steps": step_counts[-1:] if use_reference else step_counts}
    estimator = {"method": "mirror_descent", "p": 1.5}
    experiment = {"data": data, "estimators": [estimator], "sweep": sweep, "metrics": ["norm"], "trials": _TRIAL_COUNT}
    timing = measure_fastest(partial(run_experiment, experiment, seed))
    trials = timing.answer
    return Timing(timing.seconds, trials.loc[trials["steps"] == step_counts[-1], "norm"].to_numpy())


def build_comparisons(seed: int) -> Iterator[Comparison]:
    for data in _DATA_CONFIGS:
        for step_counts in _STEP_SWEEPS:
            feature = f"mirror descent, {len(step_counts)} values of steps"
            size = "{n} x {d}, {model}".format(**data)
            yield Comparison(feature, size, "its longest run", partial(measure_sweep, data, step_counts, seed))
