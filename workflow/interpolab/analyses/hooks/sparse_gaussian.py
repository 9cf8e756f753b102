"""Functions that the hooks share for sparse Gaussian problems: regression on `linear`, classification on `signs`."""

import numpy as np
import pandas as pd

from interpolab.stats import claims
from interpolab.stats.paired_samples import PairedSamples
from interpolab.stats.verdicts import ClaimResult, make_not_run_result

TASKS = ("regression", "classification")
CASE_COLUMNS = ["task", "n", "d", "noise"]
SLOPE_TOLERANCE = 0.1
NEEDS_TWO_SIZES = make_not_run_result("needs two simulated sizes")
_PREDICTION_TOLERANCE = 0.05  # Relative.
_SLOPE_POINT_COUNT = 3  # A slope is fitted through this many of the largest simulated sizes.


def add_task_column(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with the column `task`, and with the noise level of both tasks in the column `noise`."""
    is_regression = table["model"] == "linear"
    task = is_regression.map({True: "regression", False: "classification"})
    return table.assign(task=task, noise=table["sigma"].where(is_regression, table["noise"]))


def add_beta_column(table: pd.DataFrame, betas: list[float]) -> pd.DataFrame:
    """Return `table` with the column `beta`: the value in `betas` for which d was rounded from n^beta."""
    table = table.astype({"d": float})  # d can exceed the range of an integer column.
    exponents = (np.log(table["d"]) / np.log(table["n"])).to_numpy()
    return table.assign(beta=np.array(betas)[np.abs(exponents[:, None] - betas).argmin(axis=1)])


def add_bias_and_variance(trials: pd.DataFrame, group_columns: list[str], run_count: int | None = None) -> pd.DataFrame:
    """Return `trials` with columns whose means within `group_columns` estimate the squared bias and the variance.

    By symmetry the mean coefficients are a multiple of the true ones, so `signal` and `off_signal` suffice. With
    `run_count`, variance / run_count counts as bias, as it does for the mean coefficients of that many runs.
    """
    signal = trials.groupby(group_columns)["signal"]
    count = signal.transform("size")
    variance = trials["off_signal"] + (trials["signal"] - signal.transform("mean")) ** 2 * count / (count - 1)
    if run_count:
        variance *= 1 - 1 / run_count
    return trials.assign(variance=variance, bias=trials["risk"] - variance)


def fit_log_log_slope(trials: pd.DataFrame, values: pd.Series) -> PairedSamples:
    """Return each trial's least-squares slope of log(`values`) against log(n), over the largest n in `trials`."""
    is_large = trials["n"].isin(sorted(trials["n"].unique())[-_SLOPE_POINT_COUNT:])
    log_values = trials.assign(log_value=np.log(values))[is_large]
    return PairedSamples.from_trials(log_values, "n", "log_value").fit_log_slope()


def evaluate_prediction(trials: pd.DataFrame, simulated: str, predicted: str) -> ClaimResult:
    """Test that the column `simulated` of `trials` has the mean in the column `predicted`, at every p."""
    trials = trials.assign(relative_error=trials[simulated] / trials[predicted] - 1)
    relative_errors = PairedSamples.from_trials(trials, "p", "relative_error")
    return claims.evaluate_equivalence(relative_errors, "simulated / predicted - 1", _PREDICTION_TOLERANCE)


def evaluate_best_p(samples: PairedSamples, noise: float) -> tuple[str, ClaimResult]:
    """Test on `samples` along p that the best p is 1 if `noise` is 0, and strictly between 1 and 2 otherwise."""
    name = f"best p is interior at noise {noise:g}" if noise else "best p is 1 without noise"
    if samples.points[0] != 1 or samples.points[-1] != 2:
        return name, make_not_run_result("p_values must run from 1 to 2")
    return name, claims.evaluate_interior_minimum(samples) if noise else claims.evaluate_minimum_at(samples)
