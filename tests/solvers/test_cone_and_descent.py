"""The cone program and gradient descent."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import expit

from interpolab import InputError, NotInterpolableError, cone_program, gradient_descent
from interpolab.datasets.synthetic import draw_signed_rows
from support import read_reference


def draw_sample(rng, n, d):
    y = rng.choice([-1.0, 1.0], n)
    return y[:, None] * draw_signed_rows(rng, "gmm", n, d, 1), y


@pytest.mark.parametrize(
    ("n", "d", "kappa"),
    [(n, 40, kappa) for n in (1, 20, 70) for kappa in (-1.5, -0.3, 0, 0.2)] + [(250, 40, -0.3), (400, 10, -0.2)],
)
def test_cone_program_agrees_with_cvxpy(n, d, kappa, rng):
    X, y = draw_sample(rng, n, d)
    M, theta = y[:, None] * X, cp.Variable(d)
    optimum = cp.Problem(cp.Maximize(M.mean(axis=0) @ theta), [cp.norm(theta) <= 1, M @ theta >= kappa]).solve(
        "CLARABEL"
    )
    actual = cone_program(X, y, kappa)
    assert (M @ actual).mean() == pytest.approx(optimum, rel=1e-6)
    assert (M @ actual).min() >= kappa - 1e-9
    np.testing.assert_allclose(actual, theta.value, atol=1e-4)
    np.testing.assert_allclose(cone_program(X, y, kappa, "CLARABEL"), actual, atol=1e-4)
    assert (np.linalg.norm(actual) == pytest.approx(1)) == (n != 400)


def test_cone_program_is_invariant_to_repeated_rows(rng):
    X, y = draw_sample(rng, 60, 40)
    np.testing.assert_allclose(cone_program(np.vstack([X, X]), np.tile(y, 2), 0.1), cone_program(X, y, 0.1), atol=1e-8)


@pytest.mark.parametrize(
    ("n", "kappa", "reason"), [(30, 3, "the maximum margin is"), (400, 0, "not separable"), (400, 0.1, "not separable")]
)
def test_infeasible_kappa_raises(n, kappa, reason, rng):
    with pytest.raises(NotInterpolableError, match=f"kappa={kappa}.*{reason}"):
        cone_program(*draw_sample(rng, n, 40), kappa)


@pytest.mark.parametrize("model", ["gmm", "logistic"])
def test_simulated_lp_matches_the_reference(model, rng):
    rows, d, trials = read_reference("algorithms").query("model == @model"), 1000, 20
    samples = (draw_signed_rows(rng, model, d, d, 1) for _ in range(trials))
    overlaps = np.array(
        [[cone_program(M[:n], np.ones(n))[0] for n in np.round(d * rows["alpha"]).astype(int)] for M in samples]
    )
    assert (np.abs(overlaps.mean(axis=0) - rows["x_lp"]) < 3.5 * overlaps.std(axis=0, ddof=1) / np.sqrt(trials)).all()


def run_reference_descent(X, y, kappa, theta, mean_loss):
    for step in range(500):
        norm = np.linalg.norm(theta)
        loss_derivatives = -expit(-(y * (X @ theta) - kappa * norm))
        gradient = (
            loss_derivatives @ (y[:, None] * X - (kappa * theta / norm if norm else 0)) / (len(y) if mean_loss else 1)
        )
        if np.linalg.norm(gradient) < 1e-8:
            return theta, step
        theta = theta - 1.5 * gradient
    return theta, 500


@pytest.mark.parametrize("kappa", [-0.5, 0, 0.3])
@pytest.mark.parametrize("mean_loss", [False, True])
@pytest.mark.parametrize("from_zero", [True, False])
@pytest.mark.parametrize(("n", "d"), [(15, 150), (100, 150), (200, 150), (280, 500), (120, 20)])
def test_descent_matches_the_reference_iteration(n, d, from_zero, mean_loss, kappa, rng):
    X, y = draw_sample(rng, n, d)
    start = np.zeros(d) if from_zero else rng.normal(size=d)
    theta, steps = run_reference_descent(X, y, kappa, start, mean_loss)
    actual = gradient_descent(X, y, kappa, mean_loss=mean_loss, start=None if from_zero else start)
    # Some runs amplify rounding, so that the reference iteration itself depends on the order of the rows.
    rounding = np.abs(theta - run_reference_descent(X[::-1], y[::-1], kappa, start, mean_loss)[0]).max()
    np.testing.assert_allclose(actual.theta * actual.norm, theta, atol=1e-10 * actual.norm + 30 * rounding)
    assert actual.steps == steps
    assert actual.margin == pytest.approx((y * (X @ actual.theta)).min())


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
@pytest.mark.parametrize("start", [None, np.ones(30)])
def test_descent_rejects_non_finite_features(start, value, rng):
    X, y = draw_sample(rng, 20, 30)
    X[3, 4] = value
    with pytest.raises(InputError, match="X holds NaN"):
        gradient_descent(X, y, start=start)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("kappa", "message"), [(-0.5, "sum to zero"), (0, "not separable"), (0.5, "not separable")])
@pytest.mark.parametrize("value", [0, 1])
def test_cone_program_raises_if_rows_sum_to_zero(value, kappa, message):
    with pytest.raises(InputError, match=message):
        cone_program(np.full((4, 2), value), [1, -1, 1, -1], kappa)


@pytest.mark.parametrize("kappa", [-0.2, 0, 0.5])
@pytest.mark.parametrize("n", [15, 150])
def test_descent_reports_an_unreached_margin(n, kappa, rng):
    X = rng.normal(size=(n, 20))
    opposed_rows = np.vstack([X, -0.5 * X])  # No direction has a positive margin on both halves.
    descent = gradient_descent(opposed_rows, np.ones(2 * n), kappa)
    assert descent.margin == pytest.approx((opposed_rows @ descent.theta).min())
    assert descent.margin < 0
    assert descent.interpolates == (descent.margin >= kappa)
    assert gradient_descent(X[:5], np.ones(5), kappa).interpolates


def test_descent_raises_if_the_initial_gradient_is_zero():
    with pytest.raises(InputError, match="gradient at zero"):
        gradient_descent([[1, 2], [1, 2]], [1, -1])
