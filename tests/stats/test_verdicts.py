"""The verdicts of built-in analyses near the papers' sizes, on a non-default seed and with injected faults."""

import pytest

from in_python import build_named_analysis, compute_tables

SEED = 1
pytestmark = pytest.mark.xdist_group("verdicts")


def evaluate_verdicts(analysis, tables, **replaced_tables):
    """Return the verdict table of `analysis`, indexed by claim, after replacing some of its `tables`."""
    tables = tables | replaced_tables
    return analysis.evaluate_claims(tables | {"summary": analysis.aggregate_trials(tables)}).set_index("check")


def test_the_best_p_of_classification_is_interior_only_with_noise():
    analysis = build_named_analysis("classification", classification={"trials": 60, "p_values": [1, 1.1, 1.5, 2]})
    tables = compute_tables(analysis, SEED)
    assert evaluate_verdicts(analysis, tables)["verdict"].tolist() == ["holds"] * 3
    swapped_noise = tables["trials"].replace({"noise": {0: 0.1, 0.1: 0}})
    verdicts = evaluate_verdicts(analysis, tables, trials=swapped_noise)["verdict"]
    assert verdicts["best p is 1 without noise"] == "fails"
    assert verdicts["best p is interior at noise 0.1"] != "holds"


def test_the_claims_of_regression_hold_and_fail_on_a_reversed_curve():
    analysis = build_named_analysis("regression", regression={"trials": 50, "p_values": 11})
    tables = compute_tables(analysis, SEED)
    assert evaluate_verdicts(analysis, tables)["verdict"].tolist() == ["holds"] * 4
    reversed_trials = tables["trials"].assign(p=3 - tables["trials"]["p"])
    verdicts = evaluate_verdicts(analysis, tables, trials=reversed_trials)["verdict"]
    assert verdicts.tolist() == ["fails", "holds", "fails", "fails"]


def test_regression_gives_no_verdict_on_infinite_means():
    settings = {"n": 20, "d": 21, "trials": 200, "p_values": 3}
    analysis = build_named_analysis("regression_as_written", regression=settings)
    verdicts = evaluate_verdicts(analysis, compute_tables(analysis, SEED))
    assert verdicts.loc["best p is interior at noise 1", "statistic"] == "median"
    assert verdicts.loc["variance falls with p", "verdict"] == "inconclusive"


def test_the_claims_of_abundance_hold_and_fail_with_injected_faults():
    settings = {"d": 1000, "alphas": [0.1, 0.5, 1]}
    abundance, rate_function = (
        build_named_analysis(name, abundance=settings) for name in ("abundance", "rate_function")
    )
    tables = compute_tables(rate_function, SEED)
    trials = tables["trials"]

    def collect_verdicts(pattern, **replaced_tables):
        return set(evaluate_verdicts(abundance, tables, **replaced_tables)["verdict"].filter(regex=pattern))

    assert collect_verdicts("^(LP beats|GD|the LP)") == {"holds"}
    worse_trials = trials.assign(estimation_error=4 - trials["estimation_error"], norm=0.9)
    worse_trials["outcome"] = worse_trials["outcome"].mask(worse_trials["estimator"] == "gd", "missed margin")
    assert collect_verdicts("^(LP|GD|the LP)", trials=worse_trials) == {"fails"}
    assert collect_verdicts("Bayes", trials=trials.assign(estimation_error=0.8 * trials["estimation_error"])) == {
        "fails"
    }

    tables = {name: table[table["alpha"] == 0.5] for name, table in tables.items() if name != "summary"}
    assert evaluate_verdicts(rate_function, tables)["verdict"].iloc[0] == "holds"
    typical_overlaps = tables["trials"]["model"].map(tables["theory"].set_index("model")["x"])
    barely_better = tables["trials"].assign(overlap=typical_overlaps + 0.01 + 1e-3 * tables["trials"]["overlap"])
    assert "holds" not in evaluate_verdicts(rate_function, tables, trials=barely_better)["verdict"].to_numpy()
