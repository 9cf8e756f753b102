"""Mirror descent against a direct implementation and against the limits of its iterates."""

import numpy as np
import pytest
from scipy import optimize, sparse, special

from interpolab import UncertifiedError, max_margin_path, min_norm_path
from interpolab.solvers.mirror_descent import run_mirror_descent


def draw_regression(rng, n=30, d=300):
    X = rng.normal(size=(n, d))
    return X, X[:, 0] + rng.normal(size=n)


def compute_relative_distance(actual, expected):
    return np.linalg.norm(actual - expected, axis=-1) / np.linalg.norm(expected)


def normalize_rows(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def run_reference(X, y, p, step_count, loss, fit_intercept):
    """Return w and b after `step_count` steps, from the definition and with a root finder for the intercept."""
    q = p / (p - 1)
    step_size = (p - 1) / np.linalg.norm(X - fit_intercept * X.mean(axis=0), 2) ** 2 * (4 if loss == "logistic" else 1)

    def compute_residuals(fitted):
        return y * special.expit(-y * fitted) if loss == "logistic" else y - fitted

    def find_intercept(w):
        return optimize.brentq(lambda b: compute_residuals(X @ w + b).sum(), -99, 99) if fit_intercept else 0

    z = w = np.zeros(X.shape[1])
    for _ in range(step_count):
        z = z + step_size * compute_residuals(X @ w + find_intercept(w)) @ X
        w = np.linalg.norm(z, q) ** (2 - q) * np.sign(z) * np.abs(z) ** (q - 1)
    return w, find_intercept(w)


@pytest.mark.parametrize("to_storage", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize(("n", "d", "p"), [(12, 40, 1.3), (40, 12, 2)])
def test_iterates_match_the_reference(n, d, p, loss, fit_intercept, to_storage, rng):
    X, targets = rng.normal(size=(n, d)) + 1, np.sign(rng.normal(size=(2, n)))
    step_counts = [20, 1, 5]
    coefs, intercepts = run_mirror_descent(to_storage(X), targets, p, step_counts, loss, fit_intercept)
    for step_index, target_index in np.ndindex(3, 2):
        coef, intercept = run_reference(X, targets[target_index], p, step_counts[step_index], loss, fit_intercept)
        np.testing.assert_allclose(coefs[step_index, target_index], coef, atol=1e-9)
        assert intercepts[step_index, target_index] == pytest.approx(intercept, abs=1e-9)


@pytest.mark.parametrize(("p", "step_count"), [(1.2, 10_000), (1.5, 1000), (2, 100)])
def test_regression_converges_to_min_norm(p, step_count, rng):
    X, y = draw_regression(rng)
    coefs, _ = run_mirror_descent(X, y[None], p, [5, step_count], "squared")
    early, final = compute_relative_distance(coefs[:, 0], min_norm_path(X, y, [p]).coefs[0])
    assert final < 1e-6 < early


@pytest.mark.parametrize(("p", "tolerance"), [(3, 1e-6), (5, 0.02)])
def test_regression_does_not_oscillate_above_p_2(p, tolerance, rng):
    """Convergence is slow at p = 5, but a constant step size would leave a residual of about 0.08."""
    X, y = draw_regression(rng)
    coef = run_mirror_descent(X, y[None], p, [2000], "squared")[0][0, 0]
    np.testing.assert_allclose(X @ coef, y, atol=tolerance)
    min_norm = np.linalg.norm(min_norm_path(X, y, [p]).coefs[0], p)
    assert np.linalg.norm(coef, p) == pytest.approx(min_norm, rel=tolerance)


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_direction_approaches_the_max_margin_classifier_of_the_same_p(fit_intercept, rng):
    X, y = draw_regression(rng)
    labels = np.sign(y)
    coefs, _ = run_mirror_descent(X, labels[None], 1.5, [10, 100, 1000, 5000], "logistic", fit_intercept)
    directions = normalize_rows(coefs[:, 0])
    limit, *other_limits = normalize_rows(max_margin_path(X, labels, [1.5, 1.2, 2], fit_intercept).coefs)
    distances = compute_relative_distance(directions, limit)
    assert (np.diff(distances) < 0).all()
    assert distances[-1] < 0.5 * min(compute_relative_distance(directions[-1], other) for other in other_limits)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
@pytest.mark.parametrize("p", [1.01, 1.5, 4])
def test_iterates_do_not_depend_on_the_scale_of_the_features(p, scale, rng):
    X, y = draw_regression(rng, 10, 30)
    expected, _ = run_mirror_descent(X, y[None], p, [10], "squared")
    np.testing.assert_allclose(
        scale * run_mirror_descent(scale * X, y[None], p, [10], "squared")[0], expected, atol=1e-9
    )


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_constant_targets_are_fitted_by_the_intercept(loss, rng):
    X, y = draw_regression(rng, 10, 30)
    coefs, intercepts = run_mirror_descent(X, np.array([np.sign(y), -np.ones(10)]), 1.5, [5], loss, True)
    assert coefs[0, 0].any()
    assert not coefs[0, 1].any()
    assert intercepts[0, 1] == -1


def test_zero_features_give_zero_coefficients():
    assert not run_mirror_descent(np.zeros((3, 4)), np.ones((1, 3)), 1.5, [5], "squared")[0].any()


def test_divergence_raises(rng):
    X, y = draw_regression(rng, 10, 30)
    with pytest.raises(UncertifiedError, match=r"diverged.*step_scale=100"):
        run_mirror_descent(X, y[None], 2, [500], "squared", step_scale=100)
