"""The direct solve of kernel regression."""

import numpy as np
import pytest
from scipy import linalg
from sklearn.kernel_ridge import KernelRidge

from interpolab import InputError, UncertifiedError
from interpolab.kernels.kernel_solve import fit_kernel
from interpolab.kernels.radial import compute_distances, laplace, rbf


@pytest.mark.parametrize(("n", "bandwidth", "target_count"), [(40, 1, 2), (1100, 1, 1), (1100, 3000, 2)])
def test_weights_match_kernel_ridge(n, bandwidth, target_count, rng):
    """The second case is refined from a float32 factor, and the third is too ill-conditioned for that."""
    kernel = 7 * laplace(compute_distances(rng.normal(size=(n, 3)), None), bandwidth)
    targets, penalties = rng.normal(size=(n, target_count)), [1e-3, 0]
    fit = fit_kernel(kernel, targets, penalties)
    for weights, penalty in zip(fit.weights, penalties, strict=True):
        expected = KernelRidge(alpha=n * penalty, kernel="precomputed").fit(kernel / 7, targets).dual_coef_
        np.testing.assert_allclose(7 * weights, expected, atol=1e-6 * np.abs(expected).max())
    assert fit.interpolates.tolist() == [[False] * target_count, [True] * target_count]
    assert not fit.is_singular.any()
    assert fit.residuals.max() < 1e-6


@pytest.mark.parametrize("penalty", [1e-9, 1e-11, 1e-13])
def test_tiny_penalty_solves_the_penalised_system(penalty, rng):
    points = rng.uniform(0, 10, (250, 1))
    kernel = rbf(compute_distances(points[:50], points), 0.707)
    targets = np.sin(points[:50]) + 0.1 * rng.normal(size=(50, 1))
    expected = KernelRidge(alpha=50 * penalty, kernel="precomputed").fit(kernel[:, :50], targets).predict(kernel.T)
    actual = kernel.T @ fit_kernel(kernel[:, :50], targets, [penalty]).weights[0]
    np.testing.assert_allclose(actual, expected, atol=1e-3 * np.abs(expected).max())


def test_penalty_below_rounding_error_raises(rng):
    kernel = rbf(compute_distances(rng.uniform(0, 10, (50, 1)), None), 2)
    with pytest.raises(InputError, match=r"penalty=1e-19 is too small"):
        fit_kernel(kernel, rng.normal(size=(50, 1)), [1e-19])


def test_linear_kernel_norm_equals_coefficient_norm(rng):
    X, y = rng.normal(size=(10, 30)), rng.normal(size=(10, 2))
    X /= np.sqrt(np.mean(np.sum(X**2, axis=1)))
    np.testing.assert_allclose(fit_kernel(1e-40 * X @ X.T, y).norms[0], np.linalg.norm(np.linalg.pinv(X) @ y, axis=0))


def test_low_rank_kernel_gives_least_squares(rng):
    X, y = rng.normal(size=(30, 4)) * np.logspace(-6, 0, 30)[:, None], rng.normal(size=(30, 1))
    y = np.hstack([y, X[:, :1]])
    fit = fit_kernel(X @ X.T, y, [0, 1e-3])
    np.testing.assert_allclose(X.T @ fit.weights[0], np.linalg.lstsq(X, y)[0], atol=1e-8)
    assert fit.is_singular.tolist() == [True, False]
    assert not fit.interpolates.any()


def test_numerically_singular_kernel_does_not_interpolate(rng):
    points = rng.uniform(-1, 1, (200, 1))
    kernel, targets = rbf(compute_distances(points, None), 1), np.sin(points)
    fit = fit_kernel(kernel, targets)
    np.testing.assert_allclose(kernel @ fit.weights[0], targets, atol=1e-5)
    assert fit.is_singular.all()
    assert not fit.interpolates.any()


@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_duplicates_count_once_with_their_mean_label(precision, rng):
    X = np.vstack([rng.normal(size=(4, 9)), np.zeros(9)])[[0, 1, 2, 3, 0, 1, 1, 4]]
    kernel = (X @ X.T).astype(precision)
    labels = np.array([[1, 1, -1, 1, 1, -1, -1, 1], [1, -1, -1, 1, 1, -1, -1, 0]]).T
    fit = fit_kernel(kernel, labels)
    np.testing.assert_allclose(kernel @ fit.weights[0, :, 0], [1, -1 / 3, -1, 1, 1, -1 / 3, -1 / 3, 0], atol=1e-8)
    assert fit.interpolates.tolist() == [[False, True]]
    assert not fit.is_singular.any()


def test_zero_kernel_predicts_zero():
    fit = fit_kernel(np.zeros((3, 3)), np.ones((3, 1)), [0, 1])
    assert not fit.weights.any()
    assert not fit.interpolates.any()


def test_inaccurate_solves_are_not_certified(monkeypatch, rng):
    solve, dgels = linalg.solve_triangular, linalg.lapack.dgels
    monkeypatch.setattr(linalg, "solve_triangular", lambda *args, **kwargs: 1.01 * solve(*args, **kwargs))
    monkeypatch.setattr(linalg.lapack, "dgels", lambda A, b, **kwargs: dgels(A, 1.01 * b, **kwargs))
    with pytest.raises(UncertifiedError):
        fit_kernel(np.eye(5) + 1, rng.normal(size=(5, 1)))


@pytest.mark.parametrize("penalty", [0, 1e-3])
@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ([[0, 1], [1, 0]], "not positive"),
        ([[1, 2], [2, 1]], "not positive"),
        ([[1, 0.5], [0, 1]], "not symmetric"),
        ([[1, np.nan], [np.nan, 1]], "NaN"),
    ],
)
def test_invalid_kernel_matrix_raises(kernel, message, penalty):
    with pytest.raises(InputError, match=message):
        fit_kernel(np.array(kernel), np.ones((2, 1)), [penalty])
