"""The theory with custom link functions."""

import numpy as np
import pytest
from scipy import special, stats

from interpolab import (
    InputError,
    capacity,
    cone_program,
    posterior_overlap,
    potential,
    rate_function,
    sample_chains,
    typical_overlap,
    zero_one_error,
)
from interpolab.solvers.cone.program import find_max_margin_direction
from interpolab.theory.algorithms import lp_overlap, max_margin_overlap


def flip_link(score):
    return np.where(score > 0, 0.9, 0.1)


def asymmetric_link(score):
    return np.where(score > 0.7, 0.95, 0.2)


def compute_all_predictions(model, alpha, kappa, snr):
    return np.array(
        [
            *vars(typical_overlap(model, alpha, kappa, snr)).values(),
            *vars(posterior_overlap(model, alpha, snr)).values(),
            *vars(capacity(model, kappa, snr)).values(),
            rate_function(model, "posterior", alpha, kappa, snr, -0.3),
            potential(model, "uniform", alpha, kappa, snr, 0.3, 0.4),
            zero_one_error(model, 0.6, snr),
            lp_overlap(model, alpha, kappa, snr),
            *max_margin_overlap(model, alpha, snr),
        ]
    )


@pytest.mark.parametrize(("capacity_fraction", "kappa", "snr"), [(0.3, -0.4, 0.1), (0.99, 0.2, 30)])
def test_a_users_logistic_link_agrees_with_the_built_in(capacity_fraction, kappa, snr):
    alpha = capacity_fraction * capacity("logistic", kappa, snr).alpha
    custom = compute_all_predictions(lambda score: 1 / (1 + np.exp(-score)), alpha, kappa, snr)
    np.testing.assert_allclose(custom, compute_all_predictions("logistic", alpha, kappa, snr), rtol=1e-6)


@pytest.mark.parametrize("link", [special.ndtr, flip_link, asymmetric_link])
def test_links_match_simulation(link, rng):
    n, d, snr, measured = 120, 150, 3, []
    for _ in range(120):
        X = rng.normal(size=(n, d))
        y = np.where(rng.random(n) < link(np.sqrt(snr) * X[:, 0]), 1, -1)
        typical = sample_chains(X, y, 0, 10, rng, n_chains=1).draws[..., 0].mean()
        measured.append((typical, cone_program(X, y)[0], find_max_margin_direction(y[:, None] * X)[0]))
    alpha = n / d
    theory = (
        typical_overlap(link, alpha, 0, snr).x,
        lp_overlap(link, alpha, 0, snr),
        max_margin_overlap(link, alpha, snr)[0],
    )
    np.testing.assert_array_less(np.abs(np.mean(measured, axis=0) - theory), 4 * stats.sem(measured))


def test_asymmetric_posterior_solves_the_bayes_optimal_equation():
    """The equation is x / (1 - x) = alpha E sum_y Z_y'^2 / Z_y, where Z_y is the probability of label y."""
    x = posterior_overlap(asymmetric_link, 2, 4).x
    g = np.arange(-9, 9, 0.001)
    above = (np.sqrt(x) * g - 0.35) / np.sqrt(1 - x)
    probability, slope = 0.2 + 0.75 * stats.norm.cdf(above), 0.75 * stats.norm.pdf(above) / np.sqrt(1 - x)
    information = 0.001 * stats.norm.pdf(g) @ (slope**2 / (probability * (1 - probability)))
    assert x / (1 - x) == pytest.approx(2 * information, rel=1e-6)
    assert (rate_function(asymmetric_link, "posterior", 2, 0, 4, [x - 0.01, x + 0.01]) < 0).all()


def test_zero_one_errors_have_closed_forms():
    x = np.array([-1, -0.3, 0, 0.8, 1])
    np.testing.assert_allclose(zero_one_error(flip_link, x, 2), 0.1 + 0.8 * np.arccos(x) / np.pi, atol=1e-7)
    np.testing.assert_allclose(zero_one_error(special.ndtr, x, 3), np.arccos(x * np.sqrt(3 / 4)) / np.pi, atol=1e-7)


@pytest.mark.parametrize("snr", [0.1, 30])
@pytest.mark.parametrize("model", ["gmm", special.ndtr, flip_link])
def test_all_overlaps_converge_near_capacity(model, snr):
    limit = capacity(model, 0, snr)
    alpha = 0.99 * limit.alpha
    typical, lp = typical_overlap(model, alpha, 0, snr).x, lp_overlap(model, alpha, 0, snr)
    max_margin, margin = max_margin_overlap(model, alpha, snr)
    assert (typical, max_margin) == pytest.approx((limit.x, limit.x), abs=0.005)
    assert typical < lp < limit.x + 0.05  # This gap scales as sqrt(capacity - alpha).
    assert 0 < margin < 0.01


def test_noiseless_labels_have_infinite_capacity():
    assert capacity(lambda score: score > 0, 0, 1).alpha == np.inf
    # The uniform measure on interpolators is then the posterior.
    typical, posterior = typical_overlap(lambda s: s > 0, 2, 0, 1), posterior_overlap(lambda s: s > 0, 2, 1)
    assert (typical.x, typical.phi) == pytest.approx((posterior.x, posterior.phi), abs=1e-6)


@pytest.mark.parametrize(
    ("link", "message"),
    [
        (lambda score: score, "return probabilities"),
        (lambda score: np.nan * score, "return probabilities"),
        (lambda score: 0.9 if score > 0 else 0.1, "array of scores"),
        (lambda score: special.expit(-score), "positively correlated"),
        (lambda score: 0.5, "positively correlated"),
        (lambda score: 20 * score % 1, "too irregular"),
    ],
)
def test_invalid_links_raise(link, message):
    with pytest.raises(InputError, match=message):
        typical_overlap(link, 0.5, 0, 1)


@pytest.mark.parametrize(
    "quantity",
    [
        lambda a, snr: typical_overlap("gmm", a, 0.1, snr).q,
        lambda a, snr: posterior_overlap("logistic", a, snr).phi,
        lambda a, snr: capacity("gmm", a, snr).alpha,
        lambda a, snr: rate_function("gmm", "uniform", a, 0, snr, a),
        lambda a, snr: potential("gmm", "uniform", 1, 0, snr, a, a),
        lambda a, snr: zero_one_error("logistic", a, snr),
        lambda a, snr: lp_overlap("gmm", a, 0, snr),
        lambda a, snr: max_margin_overlap("gmm", a, snr)[1],
    ],
)
def test_arguments_broadcast(quantity):
    elementwise = [[quantity(a, snr) for snr in (1, 2, 3)] for a in (0.2, 0.5)]
    assert type(elementwise[0][0]) is float
    np.testing.assert_array_equal(quantity([[0.2], [0.5]], [1, 2, 3]), elementwise)
    with pytest.raises(InputError, match="broadcast"):
        quantity([0.2, 0.5], [1, 2, 3])
