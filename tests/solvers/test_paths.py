"""`min_norm_path` and `max_margin_path` on data that can be interpolated."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

from interpolab import InputError, NotInterpolableError, UncertifiedError, max_margin_path, min_norm_path
from interpolab.solvers.lp_norm import interior_point, newton
from interpolab.solvers.lp_norm.problem import Problem
from interpolab.solvers.threads import limit_scipy_threads
from lp_cases import DESIGNS, EXTREME, assert_interpolates, make_problem, solve_reference_norm

PS = [1.5, 1, 2, 1.001, 1.1, 4, np.inf]


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("margin", [False, True])
@pytest.mark.parametrize("design", DESIGNS)
def test_agrees_with_cvxpy(design, margin, intercept, rng):
    X, y = make_problem(design, margin, rng)
    path = (max_margin_path if margin else min_norm_path)(X, y, PS, intercept)
    assert_interpolates(path, X, y, margin)
    for p, coef in zip(PS, path.coefs, strict=True):
        assert np.linalg.norm(coef, p) == pytest.approx(solve_reference_norm(X, y, p, margin, intercept), rel=1e-6)


@pytest.mark.parametrize("design", [*DESIGNS, *EXTREME])
def test_path_and_single_fits_are_certified_and_equal(design):
    ps = [1, 1 + 1e-7, 1.01, 1.3, 2, 7]
    for seed in range(8):
        rng = np.random.default_rng(seed)
        margin = seed % 2
        intercept = seed % 4 > 1
        X, y = make_problem(design, margin, rng, n=int(rng.integers(12, 40)), d=10 * int(rng.integers(5, 20)))
        solve = max_margin_path if margin else min_norm_path
        path = solve(X, y, ps, intercept)
        assert_interpolates(path, X, y, margin)
        for p, coef in zip(ps, path.coefs, strict=True):
            single_fit = solve(X, y, [p], intercept).coefs[0]
            assert np.linalg.norm(single_fit, p) == pytest.approx(np.linalg.norm(coef, p), rel=1e-6)


@pytest.mark.parametrize("margin", [False, True])
@pytest.mark.parametrize("scale", [1e-22, 1, 1e25])
def test_many_rows_at_scales_that_float32_cannot_square(scale, margin, rng):
    X, y = make_problem("gaussian", margin, rng, 210, 400)
    solve = max_margin_path if margin else min_norm_path
    path = solve(scale * X, y, [1.05, 2])
    assert_interpolates(path, scale * X, y, margin)
    np.testing.assert_allclose(scale * path.coefs[1], solve(X, y, [2], False, "CLARABEL").coefs[0], atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_one_dependent_row_among_many_is_found(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(210, 260))
    X[-1] = rng.normal(size=209) @ X[:-1]
    with pytest.raises(NotInterpolableError, match="rank 209"):
        min_norm_path(X, rng.normal(size=210), [2])


@pytest.mark.parametrize("intercept", [False, True])
def test_overdetermined_equations_give_the_unique_solution_at_any_column_scale(intercept, rng):
    column_scales = 10 ** rng.uniform(-4, 4, 30)
    X = column_scales * rng.normal(size=(400, 30))
    truth = np.r_[1, -2, np.zeros(28)] / column_scales
    path = min_norm_path(X, X @ truth + 3 * intercept, PS, intercept)
    np.testing.assert_allclose(path.coefs * column_scales, np.tile(truth * column_scales, (len(PS), 1)), atol=1e-10)


def test_max_margin_with_few_active_rows_agrees_with_cvxpy(rng):
    X = rng.normal(size=(1500, 8))
    y = np.sign(X[:, 0] + X[:, 1])
    for p, coef in zip([1, 2], max_margin_path(X, y, [1, 2]).coefs, strict=True):
        assert np.linalg.norm(coef, p) == pytest.approx(solve_reference_norm(X, y, p, True, False), rel=1e-6)
    y[-1] *= -1
    with pytest.raises(NotInterpolableError):
        max_margin_path(X, y, [2])


def test_thousands_of_rows_may_tie_on_the_margin(rng):
    column_scales = rng.uniform(0.1, 3, 7)
    signs = rng.choice([-1.0, 1.0], (20_000, 7))
    path = max_margin_path(signs * column_scales, np.sign(signs[:, :3].sum(axis=1)), [1, 2])
    np.testing.assert_allclose(path.coefs * column_scales, [[1, 1, 1, 0, 0, 0, 0]] * 2, atol=1e-7)


def test_closed_forms(rng):
    X, y = rng.normal(size=(100, 5000)), rng.normal(size=100)
    np.testing.assert_allclose(min_norm_path(X, y, [2]).coefs[0], np.linalg.pinv(X) @ y, atol=1e-10)
    np.testing.assert_allclose(min_norm_path(X, X[:, 7], [1]).coefs[0], np.eye(1, 5000, 7)[0], atol=1e-8)
    assert not min_norm_path(X, 0 * y, [1, 2]).coefs.any()
    assert min_norm_path(X, np.full(100, 3.0), [1.5], fit_intercept=True).intercepts == [3]


def test_inputs_are_not_modified_and_duplicate_ps_are_kept(rng):
    X, y = make_problem("gaussian", True, rng)
    X = np.asfortranarray(X)
    X.flags.writeable = y.flags.writeable = False
    path = max_margin_path(X, y, [1.2, 2, 1.2], fit_intercept=True)
    np.testing.assert_array_equal(path.coefs[0], path.coefs[2])


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
@pytest.mark.parametrize("solve", [min_norm_path, max_margin_path])
@pytest.mark.parametrize("shape", [(60, 3), (6, 30)])
def test_infeasible_data_raises(solve, shape, solver, rng):
    X, y = rng.normal(size=shape), np.resize([1.0, -1.0], shape[0])
    X[1] = X[0]
    with pytest.raises(NotInterpolableError, match="cannot be interpolated"):
        solve(X, y, [1.5], True, solver)


@pytest.mark.parametrize(
    ("X", "y", "ps", "message"),
    [
        ([[1, 2]], [1], [0.9], "at least 1"),
        ([[1, 2]], [1], [np.nan], "at least 1"),
        ([[1, 2], [3]], [1, 1], [1], "not an array"),
        ([[1, None]], [1], [1], "holds None"),
        ([[1, np.nan]], [1], [1], "NaN"),
        ([[1, 2]], [1, 1], [1], "1 rows"),
        ([[1, 2]], [0], [1], "labels"),
        ([1, 2], [1], [1], "2 axes"),
        ([["a"]], [1], [1], "real numbers"),
    ],
)
def test_invalid_arguments_raise(X, y, ps, message):
    with pytest.raises(InputError, match=message):
        max_margin_path(X, y, ps)


def test_certificate_rejects_suboptimal_and_infeasible_solutions(rng):
    X, y = make_problem("gaussian", False, rng)
    problem = Problem(X, y)
    multipliers = np.linalg.solve(X @ X.T, y)
    assert problem.certify(2, multipliers @ X, 0, multipliers).certificate_error < 1e-12
    assert problem.certify(1.2, multipliers @ X, 0, multipliers).gap > 0.01
    assert problem.certify(2, 0.99 * multipliers @ X, 0, multipliers).violation == pytest.approx(0.01)


def test_a_solver_that_stops_early_is_an_error(rng, monkeypatch):
    monkeypatch.setattr(newton, "_MAX_ITERATIONS", 1)
    monkeypatch.setattr(interior_point, "_MAX_ITERATIONS", 2)
    with pytest.raises(UncertifiedError, match=r"p=1\.3"):
        min_norm_path(*make_problem("gaussian", False, rng), [1.3])


@pytest.mark.parametrize("solve", [min_norm_path, max_margin_path])
def test_a_wide_solve_never_copies_its_data(solve, rng):
    X = rng.normal(size=(100, 150_000))
    y = np.sign(X[:, 0] + rng.normal(size=100))
    tracemalloc.start()
    solve(X, y, [1, 1.1, 2], fit_intercept=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.6 * X.nbytes


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("shape", [(40, 300), (12, 30), (300, 40)])
def test_p_1_is_exactly_zero_off_its_support(shape, intercept, rng):
    X = rng.normal(size=shape)
    for storage in (np.asarray, sparse.csr_array):
        assert np.flatnonzero(min_norm_path(storage(X), X[:, 0], [1], intercept).coefs).tolist() == [0]
    if shape[0] < shape[1]:
        noisy = X[:, 0] + rng.normal(size=len(X))
        assert np.count_nonzero(min_norm_path(X, noisy, [1], intercept).coefs) == len(X) - intercept
    path = max_margin_path(X, np.sign(X[:, 0]), [1], intercept)
    assert np.count_nonzero(path.coefs) == path.support_vectors.sum() - intercept  # This holds at any vertex.


def test_p_1_shares_the_weight_among_equal_columns(rng):
    X = rng.normal(size=(40, 300))
    X[:, 1] = X[:, 0]
    np.testing.assert_allclose(min_norm_path(X, X[:, 0], [1]).coefs[0], np.r_[0.5, 0.5, np.zeros(298)], rtol=1e-7)


def test_predict_takes_one_row_a_list_or_a_sparse_matrix(rng):
    X, y = make_problem("gaussian", False, rng)
    path = min_norm_path(X, y + 5, [1, 1.5, 2], fit_intercept=True)
    for row in (X[0], X[0].tolist(), sparse.coo_array(X[0])):
        assert path.predict(row).tolist() == pytest.approx([y[0] + 5] * 3)
    np.testing.assert_allclose(path.predict(sparse.csr_matrix(X)), path.predict(X.tolist()))
    with pytest.raises(InputError, match="X has 20 features, but the models were fitted on 60"):
        path.predict(X.T)


@pytest.mark.parametrize("margin", [False, True])
def test_duals_are_the_gradient_of_the_norm(margin, rng):
    X, y = make_problem("gaussian", margin, rng, 30, 40)
    ps = [1, 1.3, 2, 6, np.inf]
    path = (max_margin_path if margin else min_norm_path)(X, y, ps, fit_intercept=True)
    for p, coef, duals in zip(ps, path.coefs, path.duals, strict=True):
        norm = np.linalg.norm(coef, p)
        assert duals @ y == pytest.approx(norm)
        if 1 < p < np.inf:
            np.testing.assert_allclose(duals @ X, np.sign(coef) * np.abs(coef / norm) ** (p - 1), atol=1e-5)
    if margin:
        np.testing.assert_array_equal(path.support_vectors, y * path.predict(X) < 1 + 1e-6)
        assert not path.support_vectors.all(axis=1).any()


def test_data_frames_with_boolean_and_nullable_columns():
    frame = pd.DataFrame({"a": [True, False], "b": pd.array([1, 3], "Int64"), "c": pd.array([0.5, 2], "Float64")})
    labels = pd.Series([1, -1], dtype="Int64")
    expected = max_margin_path([[1, 1, 0.5], [0, 3, 2]], [1, -1], [1.5]).coefs
    np.testing.assert_allclose(max_margin_path(frame, labels, [1.5]).coefs, expected)
    with pytest.raises(InputError, match="holds <NA>"):
        max_margin_path(frame.assign(b=pd.array([1, None], "Int64")), labels, [1.5])
    with pytest.raises(InputError, match="holds '7'"):
        max_margin_path(frame.assign(b=["7", "8"]), labels, [1.5])


def test_problem_larger_than_memory_raises_before_solving():
    with pytest.raises(InputError, match="GB, and this machine has"):
        min_norm_path(sparse.eye_array(10**6), np.ones(10**6), [1.5])


def test_overlapping_contexts_restore_the_blas_thread_counts():
    with threadpool_limits(2):
        before = threadpool_info()
        first = limit_scipy_threads()
        second = limit_scipy_threads()
        first.__enter__()
        second.__enter__()
        inside = threadpool_info()
        first.__exit__(None, None, None)
        assert threadpool_info() == inside
        second.__exit__(None, None, None)
        assert threadpool_info() == before
