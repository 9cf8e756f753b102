"""`best_over`: an estimator at the best value of one axis, selected by two-fold cross-fitting."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

# Each half selects the value at which the other is scored, so the two half means are positively correlated. The
# variance of their average is at most that of one half, which is twice what independent trials would give.
CROSS_FITTING_DESIGN_EFFECT = 2.0


def _find_best_value(trials: pd.DataFrame, axis: str, losses: pd.Series) -> object:
    """Return the value of `axis` in `trials` with the smallest mean of `losses`, the first of any that tie.

    Values with the fewest missing fits are preferred, since a mean over only the easy trials would be too low.
    """
    statistics = losses.groupby(trials[axis].to_numpy(), sort=False).agg(["count", "mean"])
    candidates = statistics.loc[statistics["count"] == statistics["count"].max(), "mean"]
    return candidates.fillna(np.inf).idxmin()


def _cross_fit_point(trials: pd.DataFrame, axis: str, losses: pd.Series) -> pd.Series:
    """Return a mask that keeps the even `trials` at the best value of the odd ones, and the reverse."""
    is_even = trials["trial"] % 2 == 0
    is_selected = pd.Series(False, trials.index)
    for is_scored in (is_even, ~is_even):
        is_selecting = ~is_scored if not is_scored.all() else is_scored
        best_value = _find_best_value(trials[is_selecting], axis, losses[is_selecting])
        is_selected |= is_scored & (trials[axis] == best_value)
    return is_selected


def select_best_over(
    trials: pd.DataFrame,
    estimator: str,
    axis: str,
    axes: Sequence[str],
    metric: str,
    higher_is_better: bool = False,
    derived_columns: Sequence[str] = (),
) -> pd.DataFrame:
    """Return `trials` with one row of `estimator` per trial and point of the other `axes`, at its best value of `axis`.

    The best value optimizes the mean of `metric`, which is a loss unless `higher_is_better`. Each half of the trials
    is scored at the value that the other half selects, so that the selection does not bias the scores. A single trial
    selects its own value. In the rows of `estimator`, the new column `best_AXIS` holds the value that all trials
    together select. `axis` is missing in those rows, as if the estimator did not take it, and so are the
    `derived_columns` that vary with it.
    """
    trials = trials.reset_index(drop=True)
    is_tuned = (trials["estimator"] == estimator) & trials[axis].notna()
    losses = -trials[metric] if higher_is_better else trials[metric]
    best_column = f"best_{axis}"
    is_kept = ~is_tuned
    best_values = (
        trials[best_column].astype(object) if best_column in trials else pd.Series(np.nan, trials.index, object)
    )
    point_columns = ["estimator", *(other for other in axes if other != axis)]
    points = trials[is_tuned].groupby(point_columns, dropna=False, sort=False)
    for _, point_trials in points:
        point_losses = losses[point_trials.index]
        is_kept[point_trials.index] = _cross_fit_point(point_trials, axis, point_losses)
        best_values[point_trials.index] = _find_best_value(point_trials, axis, point_losses)
    tuned_columns = [axis, *(column for column in derived_columns if points[column].nunique().max() > 1)]
    trials = trials.assign(**{column: trials[column].mask(is_tuned) for column in tuned_columns})
    return trials.assign(**{best_column: best_values.infer_objects()})[is_kept].reset_index(drop=True)
