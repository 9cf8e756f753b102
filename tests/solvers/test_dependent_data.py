"""The accuracy of the coefficients on data whose rows or columns are linearly dependent, or nearly so."""

import numpy as np
import pytest
from scipy import sparse

from interpolab import InputError, UncertifiedError, min_norm_path
from interpolab.solvers.lp_norm import reduction
from interpolab.solvers.lp_norm.problem import TOLERANCE, Problem

PENALTIES = [1e-10, 1e-6, 0.01, 100]


def make_low_rank(rng, n, d):
    """Return an `n` x `d` matrix of rank 8. Its factors are multiples of 1/64, so that their product is exact."""
    left, right = (np.round(64 * rng.normal(size=shape)) / 64 for shape in [(n, 8), (8, d)])
    return left @ right


def make_duplicated(rng, n, d):
    X = rng.normal(size=(n, d))
    X[1] = X[0]
    X[:, 1] = X[:, 0]
    return X


def make_scaled_low_rank(rng, n, d):
    return make_low_rank(rng, n, d) * 2.0 ** rng.integers(-7, 8, d)


def plant_solution(X, p, penalty, intercept, rng):
    """Return targets for `X` and their exact coefficients, constructed from the KKT conditions without a solver."""
    left, values, _ = np.linalg.svd(X - intercept * X.mean(axis=0), full_matrices=False)
    basis = left[:, values > 2e-14 * values[0]]
    multipliers = basis @ rng.normal(size=basis.shape[1])
    multipliers -= intercept * multipliers.mean()
    multipliers /= np.abs(multipliers @ X).max()
    scores = multipliers @ X
    coef = np.sign(scores) * (np.abs(scores) > 1 - 1e-12 if p == 1 else np.abs(scores) ** (1 / (p - 1)))
    orthogonal_residual = rng.normal(size=len(X))
    orthogonal_residual -= intercept * orthogonal_residual.mean()
    orthogonal_residual -= basis @ (orthogonal_residual @ basis)
    return X @ coef + len(X) * penalty * multipliers + orthogonal_residual + 3 * intercept, coef


def compute_relative_error(coef, exact):
    return np.abs(coef - exact).max() / np.abs(exact).max()


def solve_ridge_by_svd(X, y, penalty):
    left, values, right = np.linalg.svd(X, full_matrices=False)
    return (y @ left * values / (values**2 + len(y) * penalty)) @ right


@pytest.fixture(params=["dense", "large sparse"])
def to_storage(request, monkeypatch):
    monkeypatch.setattr(reduction, "_MAX_DENSIFIED_ENTRIES", 0)
    return np.asarray if request.param == "dense" else sparse.csr_array


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("shape", [(30, 80), (60, 20)])
@pytest.mark.parametrize("design", [make_low_rank, make_duplicated, make_scaled_low_rank])
def test_dependent_data_gives_the_planted_coefficients(design, shape, intercept, to_storage, rng):
    X = design(rng, *shape)
    for p in [1, 1.2, 2, 5]:
        for penalty in [0, *PENALTIES]:
            y, exact = plant_solution(X, p, penalty, intercept, rng)
            path = min_norm_path(to_storage(X), y, [p], intercept, least_squares=True, penalty=penalty or None)
            coef = path.coefs[0]
            if p == 1 and design is make_duplicated:  # Any split of the weight between equal columns is optimal.
                coef[:2] = coef[:2].mean()
            assert compute_relative_error(coef, exact) < 1e-6, (p, penalty)


@pytest.mark.parametrize(("p", "penalty"), [(5, 0.01), (1.2, 1e-8), (2, 1e-6), (2, 1e-10)])
def test_targets_outside_the_range_do_not_change_the_coefficients(p, penalty):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 8)) @ rng.normal(size=(8, 80))
    y = rng.normal(size=30)
    basis = np.linalg.svd(X)[0][:, :8]
    on_independent_rows = min_norm_path(basis.T @ X, y @ basis, [p], penalty=penalty * 30 / 8).coefs[0]
    assert compute_relative_error(min_norm_path(X, y, [p], penalty=penalty).coefs[0], on_independent_rows) < 1e-6


@pytest.mark.parametrize("shape", [(30, 80), (60, 20)])
@pytest.mark.parametrize("perturbation", [1e-4, 1e-7, 1e-10])
def test_nearly_dependent_data_gives_the_ridge_solution_or_raises(perturbation, shape, to_storage, rng):
    X = make_low_rank(rng, *shape) + perturbation * rng.normal(size=shape)
    y = rng.normal(size=len(X))
    for penalty in PENALTIES:
        try:
            coef = min_norm_path(to_storage(X), y, [2], penalty=penalty).coefs[0]
        except UncertifiedError:
            assert penalty < 0.01, "a well-conditioned ridge problem must be solved"
        else:
            assert compute_relative_error(coef, solve_ridge_by_svd(X, y, penalty)) < 1e-6


@pytest.mark.parametrize("shape", [(30, 80), (60, 20)])
def test_large_sparse_least_squares_keeps_small_singular_values(shape, rng, monkeypatch):
    monkeypatch.setattr(reduction, "_MAX_DENSIFIED_ENTRIES", 0)
    X = make_low_rank(rng, *shape) + 1e-7 * rng.normal(size=shape)
    y = rng.normal(size=len(X))
    coef = min_norm_path(sparse.csr_array(X), y, [2], least_squares=True).coefs[0]
    assert compute_relative_error(coef, np.linalg.lstsq(X, y)[0]) < 1e-5
    monkeypatch.setattr(reduction, "_SVD_COPY_COUNT", 10**12)
    with pytest.raises(InputError, match=r"dense SVD.*GB"):
        min_norm_path(sparse.csr_array(X), y, [2], least_squares=True)


@pytest.mark.parametrize("error", [0.3, 1e-5])
@pytest.mark.parametrize("p", [1.2, 2, 5])
def test_certificate_detects_an_error_in_the_null_space(p, error, rng):
    X = make_low_rank(rng, 30, 80)
    y, exact = plant_solution(X, p, 1e-6, False, rng)
    multipliers = (y - X @ exact) / 30e-6
    range_component = X @ np.linalg.lstsq(X, multipliers, rcond=1e-10)[0]
    null_vector = np.linalg.svd(X)[2][-1]
    perturbed = exact + error * null_vector / np.abs(null_vector).max()
    original_problem = Problem(X, y, scaled_penalty=30e-6)
    assert original_problem.certify(p, perturbed, 0, multipliers).certificate_error > TOLERANCE

    multipliers = np.linalg.lstsq(X.T, np.sign(exact) * np.abs(exact) ** (p - 1), rcond=1e-10)[0]
    np.testing.assert_allclose(multipliers, range_component, atol=1e-6)
    consistent_problem = Problem(X, X @ exact + 30e-6 * multipliers, scaled_penalty=30e-6)
    assert consistent_problem.certify(p, exact, 0, multipliers).certificate_error <= TOLERANCE
    assert consistent_problem.certify(p, perturbed, 0, multipliers).certificate_error > TOLERANCE


@pytest.mark.parametrize("p", [1, 1.001, 1.2, 3])
def test_strong_penalty_keeps_the_relative_accuracy_of_tiny_coefficients(p, rng):
    X = rng.normal(size=(20, 60))
    y = rng.normal(size=20)
    scores = y @ X / (20 * 1e20)
    exact = np.sign(scores) * np.abs(scores) ** (1 / (p - 1)) if p > 1 else 0
    np.testing.assert_allclose(min_norm_path(X, y, [p], penalty=1e20).coefs[0], exact, rtol=1e-5)
