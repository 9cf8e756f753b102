"""The built-in analyses as blocks: their listing, `interpolab show`, and `extends` without changes."""

import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from in_python import BASELINES, build_catalog, build_named_analysis, compute_tables, list_verdicts
from interpolab import InputError
from interpolab.analyses.inputs import TheoryInput
from interpolab.common.csv_io import read_result
from interpolab.common.yaml_files import parse_yaml
from interpolab.pipeline.baselines import compare_tables
from support import read_published

NAMES = sorted(path.stem for path in BASELINES.glob("*.png"))
NAMES_WITHOUT_HOOKS = ["classification", "cntk_depth", "cntk_depth_as_written", "kernel_bias", "leukemia"]


@cache
def get_catalog(preset):
    return build_catalog(preset=preset)


def paste_block(catalog, name):
    (block,) = parse_yaml(catalog.format_block(name), name)["experiments"]
    return catalog.build_from_block(block | {"name": "copy"})


def describe_analysis(analysis):
    """Return everything but names that determines the numbers, verdicts and plot of `analysis`."""
    inputs = {
        table: replace(entry, name="", experiments=[each.model_dump(exclude={"name"}) for each in entry.experiments])
        for table, entry in analysis.inputs.items()
    }
    return inputs, analysis.config.model_dump(exclude={"name", "stream"})


def test_every_builtin_analysis_has_a_baseline_and_five_need_no_hooks():
    catalog = get_catalog("quick")
    assert sorted(catalog.names) == NAMES
    assert [name for name in NAMES if not catalog.build(name).config.hooks] == NAMES_WITHOUT_HOOKS


@pytest.mark.parametrize("preset", ["quick", "default"])
def test_pasted_and_extended_copies_define_the_same_analysis(preset):
    catalog = get_catalog(preset)
    for name in NAMES:
        expected = describe_analysis(catalog.build(name))
        assert describe_analysis(paste_block(catalog, name)) == expected, name
        assert describe_analysis(catalog.build_from_block({"name": "copy", "extends": name})) == expected, name


@pytest.mark.parametrize("name", NAMES_WITHOUT_HOOKS)
def test_a_pasted_block_reproduces_the_baseline(name, real_data):
    if name == "leukemia":
        real_data("leukemia.mat")
    analysis = paste_block(get_catalog("quick"), name)
    analysis.validate()
    tables = compute_tables(analysis)
    assert compare_tables(tables["summary"], read_result(BASELINES / f"{name}.csv"), analysis.tolerance) is None
    expected = read_result(BASELINES / f"{name}.verdicts.csv")
    pd.testing.assert_frame_equal(
        analysis.evaluate_claims(tables)[["check", "verdict"]], expected[["check", "verdict"]]
    )


def test_the_listed_rules_cover_the_inputs_of_builtin_and_extended_analyses():
    blocks = [{"name": f"my_{name}", "extends": name} for name in NAMES]
    blocks.append({"name": "varied", "extends": "my_cntk_depth", "data": {"n": 30}})
    catalog = build_catalog(preset="quick", experiments=blocks)
    for name in catalog.names:
        for entry in catalog.build(name).inputs.values():
            assert (catalog.input_rules[entry.name] == "solve_theory") == isinstance(entry, TheoryInput)
            owner = catalog.build(catalog.get_input_owner(entry.name))
            assert entry.name in [other.name for other in owner.inputs.values()]
    assert catalog.input_rules["varied"] == catalog.input_rules["varied_original"] == "fit_cntk"


def test_only_the_depth_figures_deviate_from_the_papers_by_default():
    for preset, expected in (("default", {"cntk_depth", "cntk_depth_as_written"}), ("paper", set())):
        catalog = get_catalog(preset)
        paper_names = [name for name in catalog.names if not catalog.is_extension(name)]
        assert {name for name in paper_names if not catalog.build(name).paper_settings} == expected
        references = {name for name in paper_names if catalog.build(name).reference_file}
        assert references == {"regression", "classification", "leukemia", "cntk_depth"}
    assert not any(get_catalog("quick").build(name).reference_file for name in NAMES)
    assert not paste_block(get_catalog("default"), "classification").paper_settings


def test_leukemia_has_1000_splits_unless_they_are_set():
    assert build_named_analysis("leukemia").trial_count == 1000
    assert build_named_analysis("leukemia", dataset_defaults={"trials": 7}).trial_count == 7


@pytest.mark.parametrize(("offset", "expected"), [(0, "holds"), (0.02, "fails")])
def test_the_depth_curves_are_compared_with_the_published_ones(offset, expected, rng):
    trials = read_published("cntk_depth").merge(pd.DataFrame({"trial": range(50)}), how="cross")
    errors = trials["error"] + offset + rng.normal(0, 0.003, len(trials))
    trials = trials.assign(error=errors, estimator="cntk", outcome="interpolates", pool_rows=3000)
    assert (
        list_verdicts(get_catalog("default").build("cntk_depth"), trials=trials)[2:] == ["holds"] * 2 + [expected] * 3
    )


def test_reference_estimators_of_a_dataset_become_columns(rng, tmp_path):
    X = rng.normal(size=(20, 60))
    np.savez(tmp_path / "table.npz", X=X, y=X[:, 0])
    entry = {
        "name": "mine",
        "path": str(tmp_path / "table.npz"),
        "task": "regression",
        "references": ["ridge", "lasso"],
    }
    tables = compute_tables(build_named_analysis("mine", datasets=[entry | {"p_values": [1.5, 2], "trials": 2}]))
    summary = tables["summary"]
    assert list(summary) == ["noise", "p", "error", "band", "ridge", "lasso", "ridge_se", "lasso_se"]
    ridge = tables["trials"].query("estimator == 'ridge'").groupby("noise")["error"]
    np.testing.assert_allclose(summary["ridge"], ridge.mean().loc[summary["noise"]])
    assert (summary["ridge_se"].to_numpy() > ridge.sem().loc[summary["noise"]]).all()  # It adds the dataset's error.


@pytest.mark.parametrize("name", ["?1 / 0", "$a$ {trials}"])
def test_a_dataset_name_is_not_evaluated(name):
    catalog = build_catalog(datasets=[{"name": name, "path": "?absent.csv"}])
    analysis = paste_block(catalog, name)
    assert analysis.title.endswith(name.replace("$", r"\$"))
    assert analysis.experiments[0].data.parameters["path"] == "?absent.csv"


def test_show_suggests_a_close_name():
    with pytest.raises(InputError, match="did you mean classification"):
        get_catalog("quick").format_block("clasification")


def test_planning_imports_no_hooks_and_no_plotting_library():
    code = """
import sys
from pathlib import Path
from interpolab.analyses.catalog import AnalysisCatalog
from interpolab.pipeline.config import load_settings

catalog = AnalysisCatalog(load_settings({}), Path())
catalog.input_rules, catalog.build("abundance").inputs, catalog.build("robustness").to_dict()
print(*{"interpolab.analyses.hooks", "matplotlib", "sklearn", "numba", "cvxpy", "scipy.linalg"} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split() == []
