"""The verdicts of the extensions, on synthetic trials whose true means are known."""

import numpy as np
import pandas as pd
import pytest

from in_python import build_named_analysis, compute_tables, list_verdicts
from interpolab.theory.rates import EXPONENTS
from interpolab.theory.saddles import tabulate_overlaps


def repeat_trials(table, trial_count=20):
    trials = pd.DataFrame({"trial": range(trial_count)})
    return table.drop(columns="trial", errors="ignore").merge(trials, how="cross")


def test_closing_gap_detects_a_gap_that_differs_from_the_theory_or_stays_open(rng):
    analysis = build_named_analysis("closing_gap")
    points = pd.DataFrame(analysis.inputs["theory"].points).query("snr == 1 and kappa == 0")
    points = points.sort_values("alpha").groupby("model").nth([8, -1])
    theory = pd.concat(tabulate_overlaps(**point).assign(**point) for point in points.to_dict("records"))
    limits = theory[[*points]].assign(lp=theory["x_lp"], typical=theory["x"])
    trials = repeat_trials(limits.melt([*points], var_name="estimator", value_name="overlap"))
    trials["overlap"] += rng.normal(0, 0.01, len(trials))
    assert list_verdicts(analysis, trials=trials, theory=theory) == ["holds"] * 4
    shifted = trials.assign(overlap=trials["overlap"] + 0.05 * (trials["estimator"] == "lp"))
    assert list_verdicts(analysis, trials=shifted, theory=theory) == ["fails", "holds"] * 2
    shifted_theory = theory.assign(x_lp=theory["x_lp"] + 0.05)
    assert list_verdicts(analysis, trials=shifted, theory=shifted_theory) == ["holds", "fails"] * 2


@pytest.mark.parametrize(
    ("slope", "regression", "classification"),
    [
        (-0.2, "holds", "holds"),
        (-0.6, "inconclusive", "holds"),
        (-0.05, "inconclusive", "inconclusive"),
        (0.3, "fails", "fails"),
    ],
)
def test_rates_are_tested_only_where_the_theorems_apply(slope, regression, classification, rng):
    """The exponent is -0.2 for regression and -0.3 for classification, given beta = 1.5 and p = 1.4."""
    analysis = build_named_analysis("measured_rates", measured_rates={"betas": [1.5, 2], "p_values": [1.4]})
    sizes = pd.DataFrame({"n": n, "d": round(n**beta)} for n in (32, 64, 128) for beta in (1.5, 2))
    theory = pd.concat(
        sizes.assign(trial=0, model=model, p=1.4, sigma=1, noise=0.1, estimation_error=sizes["n"] ** exponent)
        for model, exponent in (("linear", slope), ("signs", slope - 0.05))
    ).reset_index(drop=True)
    trials = repeat_trials(theory)
    trials["estimation_error"] *= rng.lognormal(0, 0.03, len(trials))
    verdicts = analysis.evaluate_claims({"trials": trials, "theory": theory})
    assert verdicts["verdict"].tolist() == [classification, regression]
    assert verdicts["note"].str.contains("no number of trials").tolist() == list(verdicts["verdict"] == "inconclusive")


@pytest.mark.parametrize("p", [1.01, 1.1, 1.4])
def test_exponents_equal_those_of_the_printed_bounds(p):
    """The expected values are the logarithms of the terms of (4), (10) and (5), with constants 1 and a huge n."""
    beta = np.linspace(1, 6, 51)
    n = 1e8  # n and d stand for their logarithms.
    d = n * beta
    q = p / (p - 1)
    log_q = np.log(q)
    noise = n - d - log_q
    terms = {
        "regression": [p * log_q + (2 * p - 2) * d - p * n, noise],
        "classification": [1.5 * (p * log_q + (2 * p - 2) * d + np.log(d) - p * n), noise, np.log(d) - n],
        "uniform_convergence": [np.log(d / q) / 2 - d / q, (np.log(d) - n) / 2, noise, d / q - n / 2, 2 * d / q - n],
    }
    for bound, logs in terms.items():
        np.testing.assert_allclose(EXPONENTS[bound](beta, p), np.minimum(np.max(logs, axis=0) / n, 0), atol=1e-5)


@pytest.mark.parametrize(("penalties", "at_edge"), [([0.5, 1], 1), ([1, 2, 100], 0)])
def test_a_best_penalty_at_the_edge_of_its_grid_is_flagged(penalties, at_edge):
    section = {"cases": [[2, 1.1]], "ns": [15, 25], "penalties": penalties, "trials": 2}
    analysis = build_named_analysis("regularised", regularised=section)
    tables = compute_tables(analysis)
    assert tables["summary"].groupby("estimator")["at_edge"].max().to_dict() == {
        "interpolator": 0,
        "penalised": at_edge,
    }
    assert ("larger" in analysis.evaluate_claims(tables)["note"][0]) == at_edge


@pytest.mark.parametrize(("best_p", "expected"), [(1, ["holds", "fails"]), (1.3, ["fails", "holds"])])
def test_tables_from_one_source_count_as_one_observation(best_p, expected, rng):
    analysis = build_named_analysis("real_tables")
    axes = {"estimator": list(analysis.parameters["sources"]), **analysis.block["sweep"]}
    trials = repeat_trials(pd.MultiIndex.from_product(axes.values(), names=axes).to_frame(index=False))
    trials = trials.assign(outcome="interpolates", error=rng.normal(0.1 + 0.1 * abs(trials["p"] - best_p), 0.01))
    verdicts = analysis.evaluate_claims({"summary": analysis.aggregate_trials({"trials": trials})})
    assert verdicts["verdict"].tolist() == expected
    assert verdicts["trials"].tolist() == [17, 17]
