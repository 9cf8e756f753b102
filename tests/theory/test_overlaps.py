"""The saddle point, the rate function and the capacity, against reference values and direct computations."""

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

from interpolab import (
    InputError,
    capacity,
    posterior_overlap,
    potential,
    rate_function,
    typical_overlap,
    zero_one_error,
)
from interpolab.theory.algorithms import lp_overlap, max_margin_overlap
from support import read_reference


def find_saddle(model, measure, alpha, kappa, snr):
    return typical_overlap(model, alpha, kappa, snr) if measure == "uniform" else posterior_overlap(model, alpha, snr)


def test_saddles_match_the_reference():
    for row in read_reference("theory").itertuples():
        actual = find_saddle(row.model, row.measure, row.alpha, row.kappa, row.snr)
        assert (actual.x, actual.q, actual.phi) == pytest.approx((row.x, row.q, row.phi), abs=1e-8), row
        assert actual.stable


def test_rates_capacities_and_algorithms_match_the_reference():
    for row in read_reference("rate").itertuples():
        assert rate_function(row.model, row.measure, row.alpha, row.kappa, row.snr, row.x) == pytest.approx(
            row.rate, abs=1e-8
        )
    for row in read_reference("capacity").itertuples():
        limit = capacity(row.model, row.kappa, row.snr)
        assert (limit.alpha, limit.x) == pytest.approx((row.alpha_c, row.x_c), abs=1e-7)
    for row in read_reference("algorithms").itertuples():
        actual = (
            lp_overlap(row.model, row.alpha, row.kappa, row.snr),
            *max_margin_overlap(row.model, row.alpha, row.snr),
        )
        assert actual == pytest.approx((row.x_lp, row.x_maxmargin, row.margin_maxmargin), abs=1e-8)


@pytest.mark.parametrize("measure", ["uniform", "posterior"])
@pytest.mark.parametrize("model", ["gmm", "logistic"])
def test_the_fixed_point_is_the_sup_inf_of_phi(model, measure):
    def minimize_over_q(x):
        options = {"bounds": (0, 0.999), "options": {"xatol": 1e-9}}
        return optimize.minimize_scalar(lambda q: potential(model, measure, 0.6, 0.2, 2, x, q), **options)

    best = optimize.minimize_scalar(lambda x: -minimize_over_q(x).fun, bounds=(-0.3, 0.8), options={"xatol": 1e-8})
    actual = find_saddle(model, measure, 0.6, 0.2, 2)
    assert (actual.x, actual.q) == pytest.approx((best.x, minimize_over_q(best.x).x), abs=1e-5)
    assert actual.phi == pytest.approx(-best.fun, abs=1e-10)


@pytest.mark.parametrize("capacity_fraction", [None, 0.5, 0.99])
@pytest.mark.parametrize("snr", [0.1, 25])
@pytest.mark.parametrize("kappa", [-1.5, 1])
@pytest.mark.parametrize("model", ["gmm", "logistic"])
def test_extreme_parameters_solve_the_published_equations(model, kappa, snr, capacity_fraction):
    """The integrals use a fine uniform grid over S and Z, independently of the library's quadrature."""
    alpha = capacity_fraction * capacity(model, kappa, snr).alpha if capacity_fraction else 0.001
    actual, sqrt_snr = typical_overlap(model, alpha, kappa, snr), np.sqrt(snr)
    x, q, step = actual.x, actual.q, 0.02
    s, z = np.arange(-10, 15, step)[:, None], np.arange(-10, 10, step)
    density = stats.norm.pdf(s - sqrt_snr) if model == "gmm" else 2 * stats.norm.pdf(s) * special.expit(sqrt_snr * s)
    weights, h = (
        density * stats.norm.pdf(z) * step**2,
        sqrt_snr if model == "gmm" else sqrt_snr * special.expit(-sqrt_snr * s),
    )
    v = (kappa - x * s - np.sqrt((1 - x * x) * q) * z) / np.sqrt((1 - x * x) * (1 - q))
    hazard = np.sqrt(2 / np.pi) / special.erfcx(v / np.sqrt(2))
    assert alpha * np.sqrt(1 - q) * np.sum(weights * h * hazard) == pytest.approx(x / np.sqrt(1 - x * x), rel=1e-6)
    assert alpha * np.sum(weights * hazard**2) == pytest.approx(q / (1 - q), rel=1e-6)
    entropy = q / (2 * (1 - q)) + np.log((1 - x * x) * (1 - q)) / 2
    assert actual.phi == pytest.approx(alpha * np.sum(weights * special.log_ndtr(-v)) + entropy, rel=1e-6)


def test_alpha_above_capacity_raises():
    with pytest.raises(InputError, match=r"capacity 3\.70003"):
        typical_overlap("gmm", 3.8, 0, 1)


def test_instability_is_reported():
    assert not typical_overlap("gmm", 0.9 * capacity("gmm", -1.5, 1).alpha, -1.5, 1).stable
    assert typical_overlap("gmm", 0.99 * capacity("gmm", 0, 1).alpha, 0, 1).stable


@pytest.mark.parametrize("arguments", [("probit", 1, 0, 1), ("gmm", 0, 0, 1), ("gmm", 1, np.nan, 1), ("gmm", 1, 0, -1)])
def test_invalid_arguments_raise(arguments):
    with pytest.raises(InputError):
        typical_overlap(*arguments)


@pytest.mark.parametrize("x", [-0.4, 0, 0.7])
def test_zero_one_error(x):
    def compute_error_density(s):
        return 2 * stats.norm.pdf(s) * special.expit(2 * s) * stats.norm.cdf(-x * s / np.sqrt(1 - x * x))

    assert zero_one_error("logistic", x, 4) == pytest.approx(
        integrate.quad(compute_error_density, -10, 10)[0], abs=1e-9
    )
    assert zero_one_error("gmm", x, 4) == pytest.approx(stats.norm.cdf(-2 * x))
