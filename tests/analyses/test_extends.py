import numpy as np
import pandas as pd
import pytest

from in_python import build_catalog, compute_table, compute_tables
from interpolab import InputError
from interpolab.plotting.style import Style

PARENT = {
    "name": "my parent",
    "data": {"n": 10, "d": 40, "sigma": 0.5},
    "estimators": ["min_norm"],
    "sweep": {"p": [1.5, 2]},
    "trials": 3,
}


def build_child(parent_name, **changes):
    catalog = build_catalog(preset="quick", experiments=[PARENT, {"name": "child", "extends": parent_name, **changes}])
    analysis = catalog.build("child")
    analysis.validate()
    return analysis


def list_legend_texts(analysis):
    figure = analysis.draw_plot(Style(), compute_tables(analysis)).figure
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_changed_data_uses_the_same_draws_and_computes_the_original():
    parent_trials = compute_table(build_catalog(experiments=[PARENT]).build("my_parent").inputs["trials"])
    tables = compute_tables(build_child("my parent", data={"sigma": 0.5001}))
    pd.testing.assert_series_equal(tables["original"]["risk"], parent_trials["risk"])
    np.testing.assert_allclose(tables["trials"]["risk"], parent_trials["risk"], rtol=1e-3)
    assert (tables["trials"]["risk"] != parent_trials["risk"]).all()


def test_a_changed_paper_figure_keeps_its_columns_and_claims_and_draws_the_original():
    analysis = build_child("classification", data={"covariance": "power_law"}, trials=2)
    tables = compute_tables(analysis)
    assert list(tables["summary"]) == ["noise", "p", "error", "run_std", "se"]
    assert analysis.evaluate_claims(tables)["check"][0] == "best p is 1 without noise"
    assert "original" in list_legend_texts(analysis)


def test_published_curves_are_inherited_only_by_the_same_experiment():
    catalog = build_catalog()
    copy = catalog.build_from_block({"name": "copy", "extends": "cntk_depth", "trials": 60, "data": {"n": 500}})
    assert copy.reference_file
    assert "original" not in copy.inputs
    changed = catalog.build_from_block({"name": "changed", "extends": "cntk_depth", "data": {"n": 100}})
    changed.validate()
    assert not changed.reference_file
    assert [bool(claim.skip) for claim in changed.config.claims] == [False] * 4 + [True] * 3


def test_the_original_follows_other_changes_only_if_they_are_valid_for_its_data():
    data = {"covariance": "power_law"}
    assert build_child("my parent", data=data, sweep={"p": [1.2]}).inputs["original"].experiments[0].sweep == [
        {"p": [1.2]}
    ]
    assert build_child("my parent", data=data, sweep={"decay": [1, 2]}).inputs["original"].experiments[0].axes == ["p"]


def test_a_swept_parameter_in_data_fixes_the_axis():
    analysis = build_child("classification", data={"noise": 0.1}, sweep={"p": [1, 1.5, 2]}, trials=2)
    tables = compute_tables(analysis)
    assert set(tables["trials"]["noise"]) == {0.1}
    verdicts = analysis.evaluate_claims(tables)
    assert verdicts["verdict"].tolist() == ["not run", "inconclusive", "not run"]


def test_a_new_axis_is_a_column_of_the_summary():
    summary = compute_tables(build_child("classification", sweep={"n": [10, 20], "noise": None, "p": [2]}, trials=2))[
        "summary"
    ]
    assert summary[["n", "p"]].to_numpy().tolist() == [[10, 2], [20, 2]]


def test_another_model_replaces_the_data():
    analysis = build_child("classification", data={"model": "gmm", "d": 20, "alpha": 0.5}, sweep={"noise": None})
    assert analysis.experiments[0].data.parameters == {"d": 20, "alpha": 0.5}


@pytest.mark.parametrize("name", ["regression", "abundance", "predicted_risk"])
def test_builtin_hooks_are_replaced_by_the_standard_summary_if_the_data_changes(name):
    analysis = build_child(name, data={"snr": 2} if name == "abundance" else {"sparsity": 2}, trials=2)
    assert list(analysis.inputs) == ["trials", "original"]
    assert {"metric", "mean", "se"} <= set(compute_tables(analysis)["summary"])
    assert "original" in list_legend_texts(analysis)


def test_a_heatmap_does_not_inherit_the_keys_of_lines():
    assert build_child("classification", plot={"kind": "heatmap", "y": "noise"}).config.plot.band is None


def test_the_parent_is_not_modified():
    catalog = build_catalog(preset="quick")
    expected = catalog.format_block("robustness")
    catalog.build_from_block({"name": "child", "extends": "robustness", "data": {"n": 15}, "sweep": {"p": [2]}})
    assert catalog.format_block("robustness") == expected


@pytest.mark.parametrize(
    ("parent_name", "changes", "message"),
    [
        ("clasification", {}, "child: extends: .*did you mean classification"),
        ("child", {}, "child extends child, which is a cycle"),
        ("classification", {"dta": {}}, "unknown key 'dta'.*did you mean data"),
        ("classification", {"data": 3}, "data: should be"),
        ("classification", {"data": {"covariace": "power_law"}}, "did you mean covariance"),
        ("classification", {"plot": {"x": "n"}}, "plot.x: unknown name 'n'"),
        ("classification", {"plot": 3, "sweep": {"p": [2]}}, "plot: should be"),
        ("classification", {"trials": 0}, "trials: should be"),
        ("classification", {"inputs": [1]}, "inputs: should be"),
    ],
)
def test_invalid_blocks_are_rejected(parent_name, changes, message):
    with pytest.raises(InputError, match=message):
        build_child(parent_name, **changes)
