"""The cvxpy backend against the built-in solvers, at any scale of the data."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

from interpolab import InputError, NotInterpolableError, UncertifiedError, cone_program, max_margin_path, min_norm_path
from interpolab.solvers import cvxpy_backend
from lp_cases import make_problem

SCALES = [1e-9, 1e-4, 1e9]


def assert_same_path(actual, expected):
    for actual_coef, expected_coef in zip(actual.coefs, expected.coefs, strict=True):
        np.testing.assert_allclose(actual_coef, expected_coef, rtol=0, atol=5e-3 * np.abs(expected_coef).max())


@pytest.mark.parametrize("solver", ["CLARABEL", "SCS"])
@pytest.mark.parametrize("margin", [False, True])
def test_each_solver_agrees_with_the_builtin_solvers(solver, margin, rng):
    X, y = make_problem("gaussian", margin, rng, 10, 25)
    solve = max_margin_path if margin else min_norm_path
    ps = [1, 1.0004, 1.5, 2, 3]
    np.testing.assert_allclose(solve(X, y, ps, True, solver).coefs, solve(X, y, ps, True).coefs, atol=2e-3)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("margin", [False, True])
@pytest.mark.parametrize(
    ("design", "to_storage", "intercept"),
    [
        ("gaussian", np.asarray, False),
        ("gaussian", sparse.csr_array, True),
        ("large offset", np.asarray, True),
        ("low rank", np.asarray, False),
    ],
)
def test_interpolators_do_not_depend_on_the_scale(design, to_storage, intercept, margin, scale, rng):
    X, y = make_problem(design, margin, rng)
    X, y = to_storage(scale * X), y if margin else y / scale
    solve = max_margin_path if margin else min_norm_path
    ps = [1, 1.5, np.inf]
    assert_same_path(solve(X, y, ps, intercept, "CLARABEL"), solve(X, y, ps, intercept))


@pytest.mark.parametrize("feature_scale", SCALES)
@pytest.mark.parametrize("target_scale", [1e-9, 1, 1e9])
def test_penalised_fits_do_not_depend_on_the_scale(target_scale, feature_scale, rng):
    X, y = make_problem("gaussian", False, rng, 10, 25)
    arguments = feature_scale * X, target_scale * y, [1, 1.5, 2], True
    assert_same_path(min_norm_path(*arguments, "CLARABEL", penalty=0.1), min_norm_path(*arguments, penalty=0.1))


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize(("n", "d", "kappa"), [(20, 60, 0), (20, 60, 1), (20, 60, -1e9), (400, 10, -0.2)])
def test_cone_program_does_not_depend_on_the_scale(n, d, kappa, scale, solver, rng):
    X, y = rng.normal(size=(n, d)), rng.choice([-1.0, 1.0], n)
    np.testing.assert_allclose(cone_program(scale * X, y, scale * kappa, solver), cone_program(X, y, kappa), atol=1e-3)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize(("n", "kappa"), [(10, 50), (100, 0), (100, 0.1)])
def test_infeasible_cone_program_raises_at_any_scale(n, kappa, scale, rng):
    with pytest.raises(NotInterpolableError, match="no unit vector"):
        cone_program(scale * rng.normal(size=(n, 12)), np.ones(n), scale * kappa, "CLARABEL")


@pytest.mark.parametrize("solve", [min_norm_path, max_margin_path, cone_program])
def test_false_infeasible_status_is_a_solver_failure(solve, rng, monkeypatch):
    monkeypatch.setattr(cp.Problem, "status", cp.INFEASIBLE)
    X, y = make_problem("gaussian", True, rng)
    with pytest.raises(UncertifiedError, match="status 'infeasible'"):
        solve(X, y, 0.1 if solve is cone_program else [2], cvxpy_solver="CLARABEL")


@pytest.mark.parametrize(("solver", "message"), [("HIGHS", "cones"), ("OSQP", "cones"), ("nothing", "no solver")])
def test_unsupported_solver_raises(solver, message):
    with pytest.raises(InputError, match=f"{message}.*choose from CLARABEL"):
        cvxpy_backend.check_solver(solver)
