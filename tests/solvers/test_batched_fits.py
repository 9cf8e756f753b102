"""Several targets, long paths and sparse data: the cases in which fits share computation."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from interpolab import NotInterpolableError, max_margin_path, min_norm_path
from interpolab.solvers.lp_norm import batch_schedule, dispatch, interior_point
from interpolab.solvers.lp_norm.batched_lbfgs import FINAL_TOLERANCE
from interpolab.solvers.lp_norm.hessian import Gram
from interpolab.solvers.lp_norm.problem import Problem
from lp_cases import DESIGNS, EXTREME, assert_interpolates, make_problem, solve_reference_norm


def compute_norms(path):
    return [np.linalg.norm(coefs, p, axis=-1) for p, coefs in zip(path.ps, path.coefs, strict=True)]


def make_word_counts(rng, n, d):
    """Return `n` x `d` counts with a few dense columns, many sparse or empty ones and a repeated row, and labels."""
    X = rng.poisson(2 / np.arange(1, d + 1) ** 0.7, (n, d)).astype(float)
    X[np.arange(n), rng.permutation(d)[:n]] += 1
    y = np.sign(X[:, 1] - X[:, 2] + rng.normal(size=n))
    X[1], y[1] = X[0], y[0]
    return X, y


def test_the_axes_are_p_then_penalty_then_target(rng):
    X = rng.normal(size=(8, 20))
    Y = np.column_stack([rng.normal(size=(8, 3)) + 4, np.full(8, 2.0)])
    path = min_norm_path(X, Y, [2, 1, 1.5], True, penalty=[0.1, 0.01])
    assert path.coefs.shape == (3, 2, 4, 20)
    assert path.duals.shape == path.support_vectors.shape == path.predict(X).shape == (3, 2, 4, 8)
    assert {field.shape for field in (path.intercepts, path.gaps, path.violations, path.interpolates)} == {(3, 2, 4)}
    for k in range(4):
        single_fit = min_norm_path(X, Y[:, k], [2, 1, 1.5], True, penalty=0.01)
        np.testing.assert_allclose(path.predict(X + 1)[:, 1, k], single_fit.predict(X + 1), atol=1e-7)
        np.testing.assert_allclose(path.duals[:, 1, k], single_fit.duals, atol=1e-6)


@pytest.mark.parametrize("solve", [min_norm_path, max_margin_path])
def test_one_target_that_cannot_be_interpolated_is_an_error(solve, rng):
    X = rng.normal(size=(40, 3))
    X[:, 0] = np.sign(X[:, 0])
    Y = np.column_stack([X[:, 0], rng.choice([-1.0, 1.0], 40)])
    with pytest.raises(NotInterpolableError):
        solve(X, Y, [1.5])
    assert min_norm_path(X, Y, [1.5], least_squares=True).interpolates.tolist() == [[True, False]]


@pytest.mark.parametrize("design", [*DESIGNS, *EXTREME])
def test_batched_lbfgs_agrees_with_single_fits(design, rng, monkeypatch):
    index = [*DESIGNS, *EXTREME].index(design)
    ps = [*np.linspace(1, 2, 24), 2.5, np.inf]
    for margin in (False, True):
        intercept = (index + margin) % 2
        X, y = make_problem(design, margin, rng, 24, 400 if design != "tall" else 30)
        solve = max_margin_path if margin else min_norm_path
        with monkeypatch.context() as patch:
            patch.setattr(dispatch, "_SMALL_MATRIX_ENTRIES", 0)
            patch.setattr(dispatch, "_EXPENSIVE_HESSIAN_COST", 0 if index % 3 == 0 else np.inf)
            path = solve(X, y, ps, intercept)
        assert_interpolates(path, X, y, margin)
        np.testing.assert_allclose(compute_norms(path)[::5], compute_norms(solve(X, y, ps[::5], intercept)), rtol=1e-6)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("margin", [False, True])
@pytest.mark.parametrize("factor_strength", [0, 1])
def test_batched_lbfgs_certifies_nearly_all_items_without_fallback(factor_strength, margin, intercept, rng):
    X = rng.normal(size=(60, 1500)) + factor_strength * rng.normal(size=(60, 2)) @ rng.normal(size=(2, 1500))
    problem = Problem(X, np.sign(X[:, 0] + rng.normal(size=60)), max_margin=margin, fit_intercept=intercept)
    plan = batch_schedule.BatchPlan(
        dict.fromkeys(np.linspace(1.1, 2, 19).tolist(), FINAL_TOLERANCE), use_continuation=False, max_unconverged=2
    )
    with np.errstate(all="ignore"):
        (items,) = batch_schedule.solve_in_batches([problem], plan, Gram(problem))
    assert sum(item.solution is not None and item.solution.certificate_error <= 1e-8 for item in items.values()) >= 17


def test_many_targets_are_deterministic_and_equal_to_single_ones(rng):
    X = rng.normal(size=(40, 800))
    Y = np.sign(X[:, :3] + rng.normal(size=(40, 3)))
    ps = np.linspace(1, 2, 8)
    path = max_margin_path(X, Y, ps)
    np.testing.assert_array_equal(path.coefs, max_margin_path(X, Y, ps).coefs)
    np.testing.assert_allclose(path.coefs[:, 2], max_margin_path(X, Y[:, 2], ps).coefs, atol=1e-7)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("margin", [False, True])
def test_sparse_data_agrees_with_cvxpy(margin, intercept, rng, monkeypatch):
    monkeypatch.setattr(interior_point, "_MAX_DENSIFIED_ENTRIES", 0)
    X, y = make_word_counts(rng, 50, 150)
    path = (max_margin_path if margin else min_norm_path)(sparse.csr_matrix(X), y, [1, 1.2, 2, 4, np.inf], intercept)
    assert_interpolates(path, X, y, margin)
    np.testing.assert_allclose(
        compute_norms(path), [solve_reference_norm(X, y, p, margin, intercept) for p in path.ps], rtol=1e-6
    )


@pytest.mark.parametrize("intercept", [False, True])
def test_the_simplex_method_agrees_with_the_interior_point(intercept, rng, monkeypatch):
    X, y = make_word_counts(rng, 50, 150)
    expected = max_margin_path(X, y, [1, 2], intercept)
    monkeypatch.setattr(dispatch, "_SIMPLEX_ROW_RANGE", (1, 100))
    np.testing.assert_allclose(
        compute_norms(max_margin_path(sparse.csr_array(X), y, [1, 2], intercept)), compute_norms(expected)
    )
    monkeypatch.delattr(dispatch, "Gram")  # This disables every other algorithm.
    assert_interpolates(max_margin_path(sparse.csr_array(X), y, [1], intercept), X, y, True)


@pytest.mark.parametrize("solve", [min_norm_path, max_margin_path])
@pytest.mark.parametrize("shape", [(50, 150), (320, 700)])
def test_contradictory_sparse_rows_raise(shape, solve, rng):
    X, y = make_word_counts(rng, *shape)
    y[1] = -y[0]
    with pytest.raises(NotInterpolableError):
        solve(sparse.csr_array(X), y, [1, 1.5], True)


@pytest.mark.parametrize("solve", [min_norm_path, max_margin_path])
def test_sparse_data_stays_sparse_and_unchanged(solve, rng):
    X = sparse.random_array((300, 50_000), density=0.001, rng=rng, format="csc")
    before = X.copy()
    y = rng.choice([-1.0, 1.0], 300)
    tracemalloc.start()
    path = solve(X, y, [1, 1.5], fit_intercept=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.2 * 8 * 300 * 50_000
    assert (before != X).nnz == 0
    assert_interpolates(path, X, y, solve is max_margin_path)
