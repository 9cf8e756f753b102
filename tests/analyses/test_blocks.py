"""The keys that an analysis adds to an experiment: hooks, references, variants, inputs and `best_over`."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import support
from in_python import compute_tables
from interpolab import InputError, run
from interpolab.analyses.analysis import Analysis, build_analysis
from interpolab.common.csv_io import read_result, write_table
from interpolab.common.errors import PluginError
from interpolab.common.yaml_files import parse_yaml
from interpolab.plotting.style import Style

BLOCK = {"name": "mine", "data": {"n": 8, "d": 30}, "estimators": ["min_norm"], "sweep": {"p": [1.5, 2]}, "trials": 3}


@pytest.fixture(autouse=True)
def _working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_with_hooks(source, **changes):
    Path("hooks.py").write_text(source)
    return run(BLOCK | {"hooks": "hooks.py"} | changes)


def test_the_hooks_in_the_manual_run_from_a_wheel(wheel_bin, tmp_path):
    page = (support.CHECKOUT / "docs" / "analyses.md").read_text().partition("## Hooks")[2]
    config, source = (re.search(rf"```{language}\n(.*?)```", page, re.DOTALL)[1] for language in ("yaml", "python"))
    Path("noise_floor.py").write_text(source)
    config = parse_yaml(config, "the manual")
    config["experiments"].append({"name": "copy", "extends": "rates_regression"})
    command = [wheel_bin / "interpolab"]
    support.run_interpolab(tmp_path, "noise_floor", "copy", config=config, command=command, PYTHONPATH="")
    assert list(pd.read_csv("figures/noise_floor.csv")) == ["sigma", "risk"]
    assert pd.read_csv("figures/noise_floor.verdicts.csv")["verdict"].tolist() == ["holds"]
    assert Path("figures/noise_floor.png").exists()
    assert len(pd.read_csv("figures/copy.csv")) == 4 * 301


def test_a_summary_hook_alone_keeps_its_group_keys_and_the_standard_plot():
    result = run_with_hooks("def aggregate_trials(a, tables): return tables['trials'].groupby('p')[['risk']].max()")
    assert result.summary.to_dict("list") == {"p": [1.5, 2], "risk": result.trials.groupby("p")["risk"].max().tolist()}
    assert result.plot().axes[0].get_ylabel() == "risk"


def test_hook_claims_follow_the_claims_of_the_block_and_cannot_modify_the_trials():
    source = """
from interpolab.stats.verdicts import make_exact_result

def evaluate_claims(analysis, tables):
    tables["trials"]["risk"] = -1
    yield "custom", make_exact_result(len(tables["summary"]) == 2, 0, "", "")
"""
    result = run_with_hooks(source, claims=[{"increases_with": "p", "name": "declared"}])
    assert result.verdicts[["check", "verdict"]].to_numpy().tolist() == [
        ["declared", "inconclusive"],
        ["custom", "holds"],
    ]
    assert (result.trials["risk"] > 0).all()


@pytest.mark.parametrize(
    ("source", "error_type", "message"),
    [
        ("def summarise(tables): pass", InputError, "at least one of the functions aggregate_trials"),
        ("def draw_plot(tables): pass", InputError, r"draw_plot .*\(analysis, tables, layout\)"),
        ("import absent", InputError, "hooks.py cannot be imported"),
        ("def aggregate_trials(analysis, tables): pass", InputError, "should return a DataFrame, not NoneType"),
        ("def evaluate_claims(analysis, tables): yield True", InputError, "should yield pairs"),
        ("def evaluate_claims(analysis, tables): yield 1 / 0", PluginError, "evaluate_claims raised ZeroDivisionError"),
        ("def draw_plot(analysis, tables, layout): pass", InputError, "should call layout.create_panels"),
    ],
)
def test_invalid_hooks_are_reported(source, error_type, message):
    with pytest.raises(error_type, match=message):
        run_with_hooks(source)._repr_html_()


def test_hook_claims_are_not_tested_sequentially():
    keys = {"trials": {"until_decided": 60}, "claims": [{"increases_with": "p"}]}
    with pytest.raises(InputError, match="set `trials` to a number"):
        run_with_hooks("def evaluate_claims(analysis, tables): return []", **keys)


def test_a_reference_file_is_drawn_and_is_a_source_file():
    Path("earlier.csv").write_text("p,risk\n1.5,7\n2,9\n")
    block = BLOCK | {"plot": {"reference": "earlier.csv"}}
    assert [7, 9] in [list(line.get_ydata()) for line in run(block).plot().axes[0].lines]
    assert build_analysis(block, Path.cwd()).source_files == [Path.cwd() / "earlier.csv"]


def test_variants_share_one_table_and_a_predicted_input_follows_them():
    variants = [{"data": {"sigma": sigma}, "estimators": [{"method": "min_norm", "label": sigma}]} for sigma in (1, 9)]
    block = BLOCK | {"variants": variants, "inputs": {"theory": {"predicted": True}}}
    analysis = build_analysis(block | {"claims": [{"increases_with": "p", "estimator": "9"}]}, Path.cwd())
    analysis.validate()
    tables = compute_tables(analysis)
    for table in ("trials", "theory"):
        risks = tables[table].groupby("estimator")["risk"].mean()
        assert risks["9"] > 5 * risks["1"]
    assert analysis.evaluate_claims(tables)["check"].tolist() == ["the risk of 9 increases with p"]


def test_stored_text_settings_are_not_taken_for_derived_parameters(tmp_path):
    block = BLOCK | {"data": {"n": 8, "d": "20 * p", "covariance": "power_law"}}
    assert list(run(block, outdir=tmp_path).summary) == ["estimator", "p", "d", "metric", "mean", "se", "trials"]


@pytest.mark.parametrize("summary", [{}, {"risk": "mean", "se": "se"}])
def test_a_job_draws_the_same_plot_from_a_rounded_summary_file(summary):
    """Jobs get the analysis as JSON, and the summary with ten digits, which 1 + 1 / 19 and 1 / 3 exceed."""
    keys = {
        "sweep": {"p": [1 + 1 / 19, 1.5, 2], "sigma": [0.0, 1 / 3]},
        "plot": {"labels": {"sigma": {0.0: "no noise"}}},
        "summary": summary,
        "inputs": {"original": {"data": {"n": 9, "d": 30}}},
    }
    analysis = build_analysis(BLOCK | keys, Path.cwd())
    tables = compute_tables(analysis)
    expected = analysis.draw_plot(Style(), tables).figure
    write_table("summary.csv", tables["summary"], "%.10g")
    job_analysis = Analysis.from_dict(json.loads(json.dumps(analysis.to_dict())))
    actual = job_analysis.draw_plot(Style(), tables | {"summary": read_result("summary.csv")}).figure
    assert "no noise" in [text.get_text() for text in actual.legends[0].get_texts()]
    for line, expected_line in zip(actual.axes[0].lines, expected.axes[0].lines, strict=True):
        np.testing.assert_allclose(line.get_xydata(), expected_line.get_xydata(), rtol=1e-9)
        assert np.isfinite(line.get_xydata()).all()
        assert line.get_color() == expected_line.get_color()


def test_a_wide_summary_includes_the_sampling_error_of_the_dataset(rng):
    data = {"X": rng.normal(size=(60, 80)), "y": np.arange(60) % 2}
    block = {"data": data, "estimators": ["max_margin"], "metrics": ["error"], "trials": 200}
    summary = {"se": "se", "trial_se": {"statistic": "se", "dataset_error": False}}
    wide = run(block | {"summary": summary})
    assert wide.summary["trial_se"].item() == pytest.approx(wide.trials["error"].sem())
    assert wide.summary["se"].item() == pytest.approx(run(block).summary["se"].item())
    assert wide.summary["se"].item() > 2 * wide.summary["trial_se"].item()


def test_a_job_rebuilds_the_same_stage():
    block = BLOCK | {"trials": {"until_decided": 60}, "claims": [{"increases_with": "p"}]}
    stages = [Analysis.from_dict(stage.to_dict()) for stage in build_analysis(block, Path.cwd()).stages]
    assert [(stage.inputs["trials"].trials, len(stage.stages)) for stage in stages] == [(25, 3), (50, 3), (60, 3)]


def test_best_over_finds_the_optimal_ridge_penalty():
    """The Bayes-optimal penalty is sigma^2 d / n for isotropic features and true coefficients of unit norm."""
    result = run(
        {
            "data": {"d": 40, "sigma": 0.5},
            "estimators": ["min_norm", {"method": "penalised", "best_over": "penalty"}],
            "sweep": {"penalty": [0.0625, 0.125, 0.25, 0.5, 1, 2], "n": [20, 80]},
            "claims": [{"estimator": "penalised", "beats": "min_norm", "where": {"n": 20}}],
            "trials": 200,
        }
    )
    assert list(result.summary)[:4] == ["estimator", "n", "best_penalty", "metric"]
    np.testing.assert_allclose(result.summary["best_penalty"], [np.nan, np.nan, 0.25 * 40 / 20, 0.25 * 40 / 80])
    assert result.verdicts["verdict"].tolist() == ["holds"]
    assert result.plot().axes[0].get_xlabel() == "$n$"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"hooks": "os"}, "hooks='os' should be the path of a Python file"),
        ({"hooks": "absent.py"}, "hooks: absent.py cannot be imported"),
        ({"hooks": "interpolab.analyses.hooks.absent"}, "hooks: unknown name .*valid built-in hooks"),
        ({"plot": {"reference": "absent.csv"}}, "plot.reference: 'absent.csv' should be an existing .csv file"),
        ({"plot": {"reference": "cntk_depth"}}, "should have the column p and one of risk"),
        ({"plot": {"metrics": ["error"]}}, "plot.metrics: unknown name 'error'"),
        ({"claims": [{"matches_reference": "p", "reference_trials": 5}]}, "plot.reference: is missing"),
        ({"summary": {"risk": "median"}}, "summary.risk.statistic"),
        ({"summary": {"p": "mean"}}, "has the name of an axis"),
        ({"variants": [{}, {"data": {"n": 9}}]}, "two estimators are called 'min_norm'"),
        ({"inputs": {"trials": {}}}, "'trials' is reserved"),
        ({"inputs": {"theory": {"solve": "overlaps", "sweep": {"model": "gmm"}}}}, "inputs.theory: missing .*alpha"),
        ({"must_interpolate": True}, "needs `model: table`"),
        ({"diagnostics": [{"name": "a", "column": "risk", "along": "q", "tolerance": 1}]}, "diagnostics: unknown name"),
    ],
)
def test_invalid_keys_are_rejected_before_any_fit(changes, message):
    with pytest.raises(InputError, match=message):
        build_analysis(BLOCK | changes, Path.cwd()).validate()
