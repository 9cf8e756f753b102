"""The summary table of an experiment: the mean and standard error of each metric at each grid point."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from interpolab.stats.paired_samples import PairedSamples
from interpolab.stats.shared_rows import supports_jackknife


def _add_dataset_error(se: pd.Series, trials: pd.DataFrame, point_codes: pd.Series, metric: str) -> pd.Series:
    """Return `se`, which is indexed by `point_codes`, with the dataset's sampling error of `metric` included.

    Only points whose `trials` share rows change. The result is NaN where that error cannot be estimated.
    """
    se = se.copy()
    shared_trials = trials.assign(**{"point code": point_codes.to_numpy()})[trials["test_rows"].notna().to_numpy()]
    # Each split size has its own training fraction. Grouping by it makes a point's error independent of other points.
    split_sizes = shared_trials.groupby("point code")[["train_rows", "test_rows"]].transform("max").to_numpy()
    for _, group in shared_trials.groupby(list(split_sizes.T)):
        samples = PairedSamples.from_trials(group, "point code", metric)
        se[samples.points] = np.nan if samples.undecidable_reason else samples.se
    return se


def summarize_trials(
    trials: pd.DataFrame,
    group_columns: Sequence[str],
    metrics: Sequence[str],
    include_sd: bool = False,
    include_dataset_error: bool = True,
) -> pd.DataFrame:
    """Return a row for each of `metrics` at each distinct value of `group_columns` in `trials`.

    The columns are `group_columns`, `metric`, `mean`, `se`, `trials` and, if `include_sd`, the standard deviation of
    single trials as `sd`. If the trials share the rows of a dataset, the `se` of a test error includes that dataset's
    sampling error, as its verdicts do, unless `include_dataset_error` is false.
    """
    groups = trials.groupby(list(group_columns), dropna=False, sort=False)
    point_codes = groups.ngroup()
    points = trials.loc[~point_codes.duplicated().to_numpy(), list(group_columns)].reset_index(drop=True)
    summaries = []
    for metric in metrics:
        statistics = groups[metric].agg(mean="mean", se="sem", trials="count", sd="std").reset_index(drop=True)
        if include_dataset_error and supports_jackknife(trials, metric):
            statistics["se"] = _add_dataset_error(statistics["se"], trials, point_codes, metric)
        summaries.append(points.assign(metric=metric).join(statistics if include_sd else statistics.drop(columns="sd")))
    return pd.concat(summaries, ignore_index=True)
