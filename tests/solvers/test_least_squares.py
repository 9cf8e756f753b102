"""Equations that are dependent, ill-conditioned, inconsistent or penalised."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Lasso, Ridge

from interpolab import InputError, NotInterpolableError, max_margin_path, min_norm_path
from interpolab.solvers.lp_norm import reduction
from interpolab.solvers.lp_norm.problem import Problem
from lp_cases import DESIGNS, make_problem, solve_reference_norm

PS = [1, 1.2, 2, 5, np.inf]


def compute_least_squares_fit(X, y, intercept):
    design = np.column_stack([X, np.full(len(X), float(intercept))])
    return design @ np.linalg.lstsq(design, y)[0]


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("n", [1, 2, 3, 12])
def test_least_squares_at_every_width(n, intercept, rng):
    for d in range(1, n + 3):
        X = rng.normal(size=(n, d))
        y = rng.normal(size=n)
        path = min_norm_path(X, y, PS, intercept, least_squares=True)
        np.testing.assert_allclose(path.predict(X), [compute_least_squares_fit(X, y, intercept)] * len(PS), atol=1e-7)
        assert path.interpolates.tolist() == [d + intercept >= n] * len(PS)


@pytest.mark.parametrize("backend", ["dense", "sparse", "cvxpy"])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("shape", [(20, 60), (60, 20)])
def test_low_rank_least_squares_has_the_minimum_norm(shape, intercept, backend, rng, monkeypatch):
    monkeypatch.setattr(reduction, "_MAX_DENSIFIED_ENTRIES", 0)
    X, _ = make_problem("low rank", False, rng, *shape)
    y = rng.normal(size=len(X))
    data = sparse.csr_array(X) if backend == "sparse" else X
    path = min_norm_path(data, y, [1, 1.5], intercept, "CLARABEL" if backend == "cvxpy" else None, least_squares=True)
    fitted = compute_least_squares_fit(X, y, intercept)
    np.testing.assert_allclose(path.predict(X), [fitted] * 2, atol=1e-6)
    for p, coef in zip(path.ps, path.coefs, strict=True):
        assert np.linalg.norm(coef, p) == pytest.approx(solve_reference_norm(X, fitted, p, False, intercept), rel=1e-5)
    with pytest.raises(NotInterpolableError, match=f"rank {8 + intercept} to within rounding"):
        min_norm_path(data, y, [2], intercept)


@pytest.mark.parametrize("options", [{"least_squares": True}, {"penalty": 0.1}])
@pytest.mark.parametrize("X", [[[1.0], [1.0]], np.zeros((2, 3)), [[1.0, 2, 3], [1, 2, 3]]])
def test_targets_orthogonal_to_all_columns_give_zero_coefficients(X, options):
    path = min_norm_path(X, [1, -1], [1, 1.5, 3], **options)
    assert not path.coefs.any()
    assert not path.interpolates.any()


def make_ill_conditioned_problem(seed, features):
    rng = np.random.default_rng(seed)
    if features == "legendre":
        x = rng.uniform(-1, 1, 20)
        return np.polynomial.legendre.legvander(x, 19 + (seed % 3 == 0)), x + 0.3 * rng.normal(size=20)
    points = rng.normal(size=(60, 2))
    X = np.cos(points @ rng.normal(size=(2, 60 + seed % 3)) + rng.uniform(0, 2 * np.pi, 60 + seed % 3))
    return X, points[:, 0] + 0.3 * rng.normal(size=60)


@pytest.mark.parametrize("features", ["legendre", "fourier"])
def test_ill_conditioned_equations_are_solved_to_rounding(features):
    condition_numbers = []
    for seed in range(1, 7):
        X, y = make_ill_conditioned_problem(seed, features)
        if np.linalg.cond(X) > 1e13:
            continue
        condition_numbers.append(np.linalg.cond(X))
        path = min_norm_path(X, y, PS)
        rounding = 1e-14 * np.abs(path.coefs).sum(axis=1, keepdims=True)
        assert (np.abs(path.predict(X) - y) <= np.maximum(rounding, 1e-8 * np.abs(y).max())).all()
        min_norm = np.linalg.norm(np.linalg.lstsq(X, y)[0])
        assert np.linalg.norm(path.coefs[2]) == pytest.approx(min_norm, rel=1e-6 + 1e-15 * condition_numbers[-1])
    assert max(condition_numbers) > 1e9


def test_numerically_singular_error_reports_the_condition_number(rng):
    X = np.vander(np.linspace(0, 1, 40))
    y = rng.normal(size=40)
    with pytest.raises(NotInterpolableError, match=r"to within rounding \(condition number \de\+1[5-9]\)"):
        min_norm_path(X, y, [2])
    assert not min_norm_path(X, y, PS, least_squares=True).interpolates.any()


def test_ill_conditioned_rows_can_be_separated():
    X, y = make_ill_conditioned_problem(1, "legendre")
    labels = np.resize([1.0, -1.0], len(y))
    assert (labels * max_margin_path(X, labels, [1, 2]).predict(X)).min() > 1 - 1e-6


def compute_objective(X, y, p, penalty, coef, intercept):
    return np.mean((y - X @ coef - intercept) ** 2) / 2 + penalty * np.sum(np.abs(coef) ** p) / p


@pytest.mark.parametrize("design", DESIGNS)
def test_penalised_fits_agree_with_cvxpy(design, rng):
    X, y = make_problem(design, False, rng)
    y = (y + y.std() * rng.normal(size=len(y))) / y.std()
    intercept = list(DESIGNS).index(design) % 2 == 1
    path = min_norm_path(X, y, [1, 1.25, 3], intercept, penalty=[0.3, 0.001])
    for i, p in enumerate(path.ps):
        for j, penalty in enumerate([0.3, 0.001]):
            w = cp.Variable(X.shape[1])
            b = cp.Variable() if intercept else cp.Constant(0)
            loss = cp.sum_squares(y - X @ w - b) / (2 * len(y)) + penalty * cp.sum(cp.abs(w) ** p) / p
            with warnings.catch_warnings(action="ignore"):
                cp.Problem(cp.Minimize(loss)).solve("CLARABEL")
            actual = compute_objective(X, y, p, penalty, path.coefs[i, j], path.intercepts[i, j])
            assert actual == pytest.approx(compute_objective(X, y, p, penalty, w.value, b.value), rel=1e-4)
            assert actual <= compute_objective(X, y, p, penalty, w.value, b.value) * (1 + 1e-8)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(30, 400), (30, 30), (200, 10)])
def test_penalties_give_scikit_learns_lasso_and_ridge(shape, storage, rng):
    X = rng.normal(size=shape) + 1
    y = X[:, 0] + rng.normal(size=len(X))
    penalties = [5, 0.2, 0.01]
    path = min_norm_path(storage(X), y, [1, 2], True, penalty=penalties)
    for j, penalty in enumerate(penalties):
        lasso = Lasso(penalty, tol=1e-12, max_iter=10**5).fit(X, y)
        np.testing.assert_allclose(path.coefs[0, j], lasso.coef_, atol=1e-6)
        np.testing.assert_array_equal(path.coefs[0, j] != 0, lasso.coef_ != 0)
        np.testing.assert_allclose(path.predict(X)[1, j], Ridge(len(y) * penalty).fit(X, y).predict(X), atol=1e-7)
        np.testing.assert_allclose(path.duals[1, j] @ X, path.coefs[1, j], atol=1e-6)
    assert not path.interpolates.any()


def test_a_vanishing_penalty_gives_the_interpolator(rng):
    X, y = make_problem("gaussian", False, rng)
    path = min_norm_path(X, y, PS[:-1], penalty=1e-12)
    np.testing.assert_allclose(path.coefs, min_norm_path(X, y, PS[:-1]).coefs, atol=1e-5)
    assert path.interpolates.all()


@pytest.mark.parametrize("shape", [(10, 25), (25, 10)])
def test_zero_penalty_gives_the_minimum_norm_least_squares_fit(shape, rng):
    X, Y = rng.normal(size=shape), rng.normal(size=(shape[0], 2))
    unpenalised = min_norm_path(X, Y, [1, 2, np.inf], least_squares=True)
    np.testing.assert_array_equal(min_norm_path(X, Y, [1, 2, np.inf], penalty=0).coefs, unpenalised.coefs)
    path = min_norm_path(X, Y, [2], penalty=[0.1, 0])
    np.testing.assert_allclose(path.coefs[0, 0], Ridge(0.1 * len(X), fit_intercept=False).fit(X, Y).coef_, atol=1e-8)
    np.testing.assert_allclose(path.coefs[0, 1], np.linalg.lstsq(X, Y)[0].T, atol=1e-8)
    np.testing.assert_allclose(path.duals[0, 1], unpenalised.duals[1], atol=1e-7)


def test_rank_error_suggests_fit_intercept_only_if_that_interpolates(rng):
    X, y = rng.normal(size=(10, 25)), rng.normal(size=10)
    X -= X.mean(axis=0)
    with pytest.raises(NotInterpolableError, match=r"rank 9.*fit_intercept=True.*least_squares=True"):
        min_norm_path(X, y, [1.5])
    assert min_norm_path(X, y, [1.5], fit_intercept=True).interpolates.all()
    with pytest.raises(NotInterpolableError, match="least_squares=True") as error:
        min_norm_path(X[:, :5], y, [1.5])
    assert "fit_intercept" not in str(error.value)


def test_cvxpy_backend_supports_a_penalty(rng):
    X, y = make_problem("gaussian", False, rng, 10, 25)
    actual = min_norm_path(X, y, [1, 1.5, 2], True, penalty=0.1)
    from_cvxpy = min_norm_path(X, y, [1, 1.5, 2], True, "CLARABEL", penalty=0.1)
    np.testing.assert_allclose(from_cvxpy.coefs, actual.coefs, atol=1e-3)


@pytest.mark.parametrize("p", [1, 1.5, 3])
def test_the_certificate_rejects_the_fit_of_another_penalty(p, rng):
    X, y = make_problem("gaussian", False, rng)
    path = min_norm_path(X, y, [p], penalty=0.1)
    assert (
        Problem(X, y, scaled_penalty=0.1 * len(y)).certify(p, path.coefs[0], 0, path.duals[0]).certificate_error < 1e-7
    )
    assert (
        Problem(X, y, scaled_penalty=0.101 * len(y)).certify(p, path.coefs[0], 0, path.duals[0]).certificate_error
        > 1e-6
    )


@pytest.mark.parametrize(
    ("p", "penalty", "message"),
    [(2, [1, -1], "non-negative"), (2, np.nan, "NaN"), (2, [], "non-empty"), (np.inf, 1, "finite p")],
)
def test_invalid_penalties_raise(p, penalty, message):
    with pytest.raises(InputError, match=message):
        min_norm_path([[1, 2]], [1], [p], penalty=penalty)
