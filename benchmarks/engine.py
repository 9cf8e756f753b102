"""`run_experiment` against a direct loop that draws, fits and scores."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from benchmarks.harness import Comparison, Timing, measure_fastest
from interpolab import run_experiment
from interpolab.common.schema import make_p_grid
from interpolab.experiments.random_streams import make_trial_rng
from interpolab.solvers.lp_norm.paths import min_norm_path

Sweep = dict[str, list[float]]
_SWEEPS: dict[str, tuple[Sweep, int]] = {
    "1,000 small sizes, one p": ({"n": [*range(5, 25)], "d": [*range(30, 80)], "sigma": [1], "p": [1.5]}, 10),
    "1,000 small sizes, p = 2": ({"n": [*range(5, 25)], "d": [*range(30, 80)], "sigma": [1], "p": [2]}, 10),
    "100 small sizes, 10 p": ({"n": [*range(10, 20)], "d": [*range(50, 60)], "sigma": [1], "p": make_p_grid(10)}, 10),
    "100 x 5000, 100 p, 2 noises": ({"n": [100], "d": [5000], "sigma": [0, 1], "p": make_p_grid(100)}, 10),
}


def _run_direct_loop(sweep: Sweep, trials: int, seed: int) -> float:
    risks = []
    for trial, n, d in product(range(trials), map(int, sweep["n"]), map(int, sweep["d"])):
        rng = make_trial_rng(seed, "experiment", trial)
        X = rng.standard_normal((n, d))
        noise = rng.standard_normal(n)
        targets = np.column_stack([X[:, 0] + sigma * noise for sigma in sweep["sigma"]])
        errors = min_norm_path(X, targets.squeeze(), sweep["p"]).coefs
        errors[..., 0] -= 1
        risks.append(np.vecdot(errors, errors))
    return float(np.mean(risks))


def _run_engine(sweep: Sweep, trials: int, seed: int) -> float:
    experiment = {"data": {"model": "linear"}, "estimators": ["min_norm"], "sweep": sweep, "trials": trials}
    return float(run_experiment(experiment, seed)["risk"].mean())


def measure_experiment(sweep: Sweep, trials: int, seed: int, use_reference: bool) -> Timing:
    return measure_fastest(partial(_run_direct_loop if use_reference else _run_engine, sweep, trials, seed))


def build_comparisons(seed: int) -> Iterator[Comparison]:
    for size, (sweep, trials) in _SWEEPS.items():
        yield Comparison(
            f"experiment of {trials} trials", size, "a direct loop", partial(measure_experiment, sweep, trials, seed)
        )
