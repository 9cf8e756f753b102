"""Multilevel splitting against probabilities that are known exactly."""

import numpy as np
from scipy import integrate, special, stats

from interpolab.datasets.synthetic import draw_signed_rows
from interpolab.solvers.sampling.measures import build_posterior_measure, build_uniform_measure, draw_population
from interpolab.solvers.sampling.splitting import estimate_log_tails, estimate_log_volume


def assert_unbiased(estimates, exact):
    """Assert that the mean of `estimates` is within four standard errors of `exact`, and that those are small."""
    errors = stats.sem(estimates)
    assert (np.abs(np.mean(estimates, axis=0) - exact) < 4 * errors).all()
    assert (errors < 0.03 * np.abs(exact) + 0.1).all()


def compute_log_cap_fraction(d, x):
    return stats.beta(0.5, (d - 1) / 2).logsf(np.square(x)) - np.log(2)


def test_spherical_caps_down_to_1e_minus_30(rng):
    d, xs = 60, np.array([0.2, 0.6, 0.95])
    axis, sphere = np.eye(d)[0], build_uniform_measure(np.zeros((0, d)), 0, rng)
    assert compute_log_cap_fraction(d, xs[-1]) < np.log(1e-30)
    assert_unbiased([estimate_log_tails(sphere, axis, xs, rng) for _ in range(12)], compute_log_cap_fraction(d, xs))
    assert_unbiased(
        [estimate_log_volume(3 * axis[None], 3 * 0.8, rng) for _ in range(12)], compute_log_cap_fraction(d, 0.8)
    )


def test_an_orthant_and_its_tail(rng):
    d = 30
    assert_unbiased([estimate_log_volume(np.eye(d), 0, rng) for _ in range(12)], -d * np.log(2))
    orthant = build_uniform_measure(np.eye(d), 0, rng)
    tails = [estimate_log_tails(orthant, np.eye(d)[0], [0.8], rng) for _ in range(12)]
    assert_unbiased(tails, compute_log_cap_fraction(d, 0.8) + np.log(2))


def test_the_mixtures_posterior_has_von_mises_fisher_tails(rng):
    d, snr, xs = 40, 2, [0.6, 0.9]
    M = draw_signed_rows(rng, "gmm", 20, d, snr)
    natural_parameter = np.sqrt(snr) * M.sum(axis=0)

    def compute_density(x):
        orthogonal_factor = special.hyp0f1((d - 1) / 2, natural_parameter[1:] @ natural_parameter[1:] * (1 - x * x) / 4)
        return (1 - x * x) ** ((d - 3) / 2) * np.exp(natural_parameter[0] * x) * orthogonal_factor

    masses = np.array([integrate.quad(compute_density, x, 1, epsabs=0)[0] for x in [-1, *xs]])
    measure = build_posterior_measure(M, "gmm", snr)
    assert_unbiased(
        [estimate_log_tails(measure, np.eye(d)[0], xs, rng) for _ in range(12)], np.log(masses[1:] / masses[0])
    )


def test_the_logistic_posterior_agrees_with_importance_sampling(rng):
    M, sphere = draw_signed_rows(rng, "logistic", 12, 4, 4), rng.normal(size=(200_000, 4))
    sphere /= np.linalg.norm(sphere, axis=1, keepdims=True)
    weights = special.expit(2 * sphere @ M.T).prod(axis=1)
    weights /= weights.sum()
    measure = build_posterior_measure(M, "logistic", 4)
    np.testing.assert_allclose(draw_population(measure, 1500, rng).mean(axis=0), weights @ sphere, atol=0.04)
    tails = [estimate_log_tails(measure, -np.eye(4)[0], [0.5], rng)[0] for _ in range(12)]
    assert_unbiased(tails, np.log(weights @ (sphere[:, 0] <= -0.5)))


def test_infeasible_overlap_has_log_probability_minus_infinity(rng):
    wedge = build_uniform_measure(np.array([[-0.6, 0.8, 0]]), 0, rng)  # Its largest overlap is 0.8.
    certain, rare, infeasible, at_pole = estimate_log_tails(wedge, np.eye(3)[0], [-1, 0.79, 0.81, 1], rng)
    assert certain == 0
    assert -15 < rare < -3
    assert infeasible == at_pole == -np.inf
