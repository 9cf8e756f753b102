import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from in_python import build_named_analysis, compute_table, has_changed_diagnostics
from interpolab import rate_function, typical_overlap
from interpolab.analyses.analysis import build_analysis
from interpolab.analyses.hooks.measured_tails import compute_finite_tail_rates
from interpolab.solvers.sampling import sampler, splitting


def measure_logistic_tails(overlap, trial_count, **section):
    overlaps = {"logistic": {"uniform": [overlap], "posterior": [overlap]}}
    template = build_named_analysis("measured_tails", measured_tails=section | {"overlaps": overlaps})
    # Sections merge key by key, so the grids of the mixture are removed from the block instead.
    grids = [grid | {"branch": 0, "method_branch": 1} for grid in template.block["sweep"] if grid["law"] == "logistic"]
    analysis = build_analysis(template.block | {"sweep": grids, "trials": trial_count}, template.working_directory)
    return compute_table(analysis.inputs["trials"])


def test_tails_approach_the_theory():
    measured = measure_logistic_tails(0.6, 12, dimensions=[100]).groupby("measure", sort=False)["measured"].mean()
    rates = [rate_function("logistic", measure, 0.5, 0, 1, 0.6) for measure in ("uniform", "posterior")]
    # A tail's prefactor lowers it by about log(d) / 2d, which is 0.023 here.
    expected = [typical_overlap("logistic", 0.5, 0, 1).phi, *(np.array(rates) - np.log(100) / 200)]
    np.testing.assert_allclose(measured, expected, atol=0.03)


def test_data_without_an_interpolator_still_has_a_posterior():
    trials = measure_logistic_tails(0.9, 1, dimensions=[10], alpha=8)
    assert list(trials["outcome"]) == ["no interpolator", "no interpolator", "fitted"]
    assert list(trials["measured"].isna()) == [True, True, False]


def test_a_quadratic_rate_function_has_gaussian_tails():
    x = np.arange(-99, 100) / 100
    overlaps = pd.Series([-0.1, 0.2, 0.3, 0.6])
    tails = compute_finite_tail_rates(pd.DataFrame({"x": x, "rate": -((x - 0.2) ** 2) / 2}), overlaps, 400)
    np.testing.assert_allclose(tails, norm.logsf(20 * (overlaps - 0.2)) / 400, atol=2e-4)


@pytest.mark.parametrize("factor", [1, 0.5, 1.7])
def test_diagnostics_detect_scaled_tails_and_accept_other_chains(factor, monkeypatch, rng):
    estimate_log_tails = splitting.estimate_log_tails

    def estimate_scaled_log_tails(measure, signal, overlaps, _, particles):
        return factor * estimate_log_tails(measure, signal, overlaps, rng, particles)

    monkeypatch.setattr(splitting, "estimate_log_tails", estimate_scaled_log_tails)
    assert has_changed_diagnostics(build_named_analysis("measured_tails", preset="quick")) == (factor != 1)


@pytest.mark.parametrize("factor", [1, 0.5])
def test_diagnostics_detect_a_sampler_with_half_the_margin(factor, monkeypatch):
    sample_chains = sampler.sample_chains
    monkeypatch.setattr(sampler, "sample_chains", lambda X, y, kappa, *rest: sample_chains(X, y, factor * kappa, *rest))
    analysis = build_named_analysis("sampled_interpolators", preset="quick", sampled_interpolators={"trials": 2})
    assert has_changed_diagnostics(analysis, seed=7) == (factor != 1)
