"""The billiard-walk sampler and its diagnostics."""

import tracemalloc

import numpy as np
import pytest
from scipy import stats

from interpolab import InputError, NotInterpolableError, sample_chains, sample_interpolators
from interpolab.datasets.synthetic import draw_signed_rows
from interpolab.solvers.sampling import billiard, connected_components, sampler
from interpolab.solvers.sampling.mixing import compute_split_rhat, estimate_effective_size
from support import read_reference


def get_squared_coordinate_cdf(d):
    return stats.beta(0.5, (d - 1) / 2).cdf


def test_no_constraints_gives_the_uniform_sphere():
    draws = sample_interpolators(np.zeros((0, 6)), [], 0, 12_000, seed=1)[::4]
    assert stats.kstest(draws[:, 2] ** 2, get_squared_coordinate_cdf(6)).pvalue > 1e-3
    assert np.abs(draws.mean(axis=0)).max() < 0.03


def test_an_orthant_gives_the_folded_sphere():
    signs = np.array([1, -1, 1, -1, 1])
    draws = sample_interpolators(np.eye(5), signs, 0, 12_000, seed=2)[::4]
    assert (draws * signs >= 0).all()
    assert stats.kstest(draws[:, 1] ** 2, get_squared_coordinate_cdf(5)).pvalue > 1e-3


@pytest.mark.parametrize(("n", "kappa"), [(3, -0.5), (5, -0.5), (5, 0), (5, 0.3), (400, -1.2)])
def test_agrees_with_rejection_sampling(n, kappa, rng):
    M, sphere = draw_signed_rows(rng, "gmm", n, 4, 4), rng.normal(size=(300_000, 4))
    sphere /= np.linalg.norm(sphere, axis=1, keepdims=True)
    accepted = sphere[(sphere @ M.T).min(axis=1) >= kappa]
    draws = sample_interpolators(M, np.ones(n), kappa, 15_000, seed=3)[::5]
    assert len(accepted) > 1000
    np.testing.assert_allclose(np.linalg.norm(draws, axis=1), 1)
    for statistic in (*np.eye(4), M[0]):
        assert stats.ks_2samp(draws @ statistic, accepted @ statistic).pvalue > 1e-4


@pytest.mark.parametrize("kappa", [-0.5, 0, 0.3])
@pytest.mark.parametrize("model", ["gmm", "logistic"])
@pytest.mark.slow
def test_overlaps_match_the_reference(model, kappa, rng):
    query = "model == @model and kappa == @kappa and measure == 'uniform' and alpha == 0.5 and snr == 1"
    measured = []
    for _ in range(300):
        draws = sample_chains(draw_signed_rows(rng, model, 125, 250, 1), np.ones(125), kappa, 10, rng).draws
        orthogonal_parts = draws[..., 1:] / np.linalg.norm(draws[..., 1:], axis=-1, keepdims=True)
        measured.append((draws[..., 0].mean(), np.mean(orthogonal_parts[0] @ orthogonal_parts[1].T)))
    np.testing.assert_allclose(
        np.mean(measured, axis=0), read_reference("theory").query(query)[["x", "q"]].iloc[0], atol=0.01
    )


def test_the_seed_fixes_the_draws(rng):
    X, y = rng.normal(size=(5, 9)), np.ones(5)
    first = sample_interpolators(X, y, 0, 7, 1)
    assert first.shape == (7, 9)
    np.testing.assert_array_equal(first, sample_interpolators(X, y, 0, 7, 1))
    assert not np.allclose(first, sample_interpolators(X, y, 0, 7, 2))


def test_an_empty_set_is_an_error(rng):
    with pytest.raises(NotInterpolableError, match="kappa=5"):
        sample_interpolators(rng.normal(size=(10, 8)), np.ones(10), 5, 10, 0)


def test_slowly_mixing_chain_warns(rng, monkeypatch):
    simulate_trajectory = sampler.simulate_trajectory
    monkeypatch.setattr(sampler, "simulate_trajectory", lambda *state: simulate_trajectory(*state[:-1], 1e-3))
    with pytest.warns(sampler.MixingWarning, match="R-hat"):
        sample_interpolators(rng.normal(size=(10, 20)), np.ones(10), 0, 200, 0)


def test_diagnostics_of_an_autoregression(rng):
    chains = rng.normal(size=(4, 20_000, 1))
    for k in range(1, 20_000):
        chains[:, k] += 0.8 * chains[:, k - 1]
    assert estimate_effective_size(chains)[0] == pytest.approx(80_000 * 0.2 / 1.8, rel=0.1)
    assert compute_split_rhat(chains)[0] < 1.01
    chains[0] += 5
    assert compute_split_rhat(chains)[0] > 1.3


def find_feasible_angles(M, kappa):
    angles = np.linspace(-np.pi, np.pi, 20_000, endpoint=False)
    return angles[(M @ [np.cos(angles), np.sin(angles)]).min(axis=0) >= kappa]


@pytest.mark.parametrize("use_rejection", [True, False])
def test_draws_on_arcs_of_a_circle_are_uniform_or_reported_as_unmixed(use_rejection, rng, monkeypatch):
    if not use_rejection:  # This is the code path for components that are too small for rejection sampling.
        monkeypatch.setattr(connected_components, "draw_by_rejection", lambda *_: None)
    results = []
    for _ in range(25):
        M = rng.normal(size=(8, 2))
        feasible = find_feasible_angles(M, -1)
        if len(feasible) < 200:
            continue
        is_connected = np.sum(np.diff(feasible, append=feasible[0] + 2 * np.pi) > 1e-3) <= 1
        chains = sample_chains(M, np.ones(8), -1, 400, rng)
        angles = np.arctan2(chains.draws[..., 1], chains.draws[..., 0]).ravel()
        results.append((is_connected, chains.mixed, stats.ks_2samp(angles, feasible).statistic < 0.1))
    is_connected, is_mixed, is_uniform = np.transpose(results)
    assert np.count_nonzero(~is_connected) >= 5
    assert is_uniform[is_mixed].all()
    assert is_uniform[is_connected].all()
    if use_rejection:
        assert is_mixed.all()
    else:
        assert not is_mixed[~is_connected].any()


@pytest.mark.parametrize("kappa", [-0.3, -0.6, -0.9])
def test_billiard_walk_mixes_on_a_single_arc(kappa, rng, monkeypatch):
    """Two equal rows leave one feasible arc, and the local search has no infeasible local minimum."""
    monkeypatch.setattr(connected_components, "draw_by_rejection", lambda *_: None)
    M = np.array([[1.0, 0.0], [1.0, 0.0]])
    chains = sample_chains(M, np.ones(2), kappa, 1000, rng)
    angles = np.arctan2(chains.draws[..., 1], chains.draws[..., 0]).ravel()
    assert chains.mixed
    assert stats.ks_2samp(angles, find_feasible_angles(M, kappa)).statistic < 0.1


def test_disconnected_set_warns():
    slabs = np.vstack([np.eye(6)[1:], -np.eye(6)[1:]])  # Only two caps, around e_1 and -e_1, are feasible.
    with pytest.warns(sampler.MixingWarning, match="disconnected"):
        sample_interpolators(slabs, np.ones(10), -0.05, 200, seed=0)


@pytest.mark.parametrize("n", [60, 150])
def test_a_connected_set_with_a_negative_margin_mixes(n, rng):
    assert sample_chains(draw_signed_rows(rng, "logistic", n, 60, 1), np.ones(n), -0.5, 200, rng).mixed


def test_memory_is_bounded_for_many_rows(rng):
    X = rng.normal(size=(20_000, 20))
    X[:, 0] = 3 + np.abs(X[:, 0])
    tracemalloc.start()
    draws = sample_chains(X, np.ones(len(X)), 0, 4, rng).draws
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6
    assert (draws @ X.T).min() >= 0


def test_cache_size_does_not_change_the_trajectory(rng, monkeypatch):
    M = draw_signed_rows(rng, "gmm", 40, 3, 25)
    final_positions = []
    for cache_bytes in (10**6, 0):
        monkeypatch.setattr(billiard, "_CACHE_BYTES", cache_bytes)
        position, velocity = np.hstack([M.T, np.eye(3)])[:2]
        assert billiard.simulate_trajectory(billiard.build_constraints(M), np.zeros(40), position, velocity, 3.0)
        final_positions.append(position)
    np.testing.assert_allclose(*final_positions, atol=1e-10)


@pytest.mark.parametrize(("model", "snr"), [("probit", 1), ("GMM", 1), ("gmm", -1), ("logistic", 0)])
def test_invalid_data_model_raises(model, snr, rng):
    with pytest.raises(InputError, match="must be"):
        draw_signed_rows(rng, model, 3, 4, snr)
