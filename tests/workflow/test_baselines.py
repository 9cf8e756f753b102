"""The comparisons of `check`."""

import json

import pandas as pd
import pytest
from PIL import Image

from interpolab.common.csv_io import read_result
from interpolab.common.errors import InputError, InterpolabError
from interpolab.pipeline.baselines import accept_baselines, check_baselines, compare_tables, compare_verdicts
from interpolab.stats.verdicts import ClaimResult, build_verdict_table, format_verdict_summary
from support import CHECKOUT, build_config, plan_analysis


@pytest.mark.parametrize(
    ("estimator", "shift", "is_detected"),
    [("gd", 2e-3, False), ("gd", 2e-2, True), ("lp", 1e-4, True), ("bayes", 1e-4, True)],
)
def test_only_gradient_descent_has_a_wider_tolerance(estimator, shift, is_detected):
    baseline = pd.read_csv(CHECKOUT / "tests" / "baselines" / "abundance.csv")
    actual = baseline.assign(error=baseline["error"] + shift * (baseline["estimator"] == estimator))
    moved = compare_tables(actual, baseline, plan_analysis("abundance").analysis.tolerance)
    assert (f"estimator={estimator}" in (moved or "")) == is_detected


def test_verdicts_of_format_2_are_compared_and_shown():
    stored = read_result(CHECKOUT / "tests" / "format2" / "baselines" / "cntk_depth.verdicts.csv")
    results = [(row.check, ClaimResult(row.verdict, statistic="mean", note="new")) for row in stored.itertuples()]
    actual = build_verdict_table("cntk_depth", results, False)
    assert compare_verdicts(actual, stored) is None
    assert "to fails" in compare_verdicts(actual.assign(verdict="fails"), stored)
    assert stored["check"][0] in format_verdict_summary("cntk_depth", stored, every_claim=True)


def test_check_of_no_figure_is_an_error(tmp_path):
    with pytest.raises(InputError, match="no figure to compare"):
        check_baselines([], tmp_path)


def test_a_changed_figure_names_another_matplotlib_version_as_the_cause(small_copy, monkeypatch):
    monkeypatch.chdir(small_copy)
    analyses = [plan_analysis("mine", **build_config()).get_job_arguments(0)]
    baselines = small_copy / "baselines"
    accept_baselines(analyses, baselines)
    assert check_baselines(analyses, baselines) == "1 figures match their baselines"
    Image.new("RGB", (9, 9)).save(baselines / "mine.png")
    with pytest.raises(InterpolabError, match=r"the baseline is \(9, 9\)$"):
        check_baselines(analyses, baselines)
    entry = baselines / ".manifest" / "mine.json"
    entry.write_text(json.dumps(json.loads(entry.read_text()) | {"matplotlib_version": "3.0.0"}))
    with pytest.raises(InterpolabError, match=r"drawn by matplotlib 3\.0\.0, and this run has"):
        check_baselines(analyses, baselines)
