"""Ill-conditioned inputs for the lp-norm solvers, and reference solutions from cvxpy."""

import warnings

import cvxpy as cp
import numpy as np

DESIGNS = {
    "gaussian": lambda X, rng: X,
    "scaled columns": lambda X, rng: X * 10 ** rng.uniform(-3, 3, X.shape[1]),
    "scaled rows": lambda X, rng: X * 10 ** rng.uniform(-2, 2, (len(X), 1)),
    "correlated": lambda X, rng: 0.05 * X + rng.normal(size=(len(X), 1)),
    "discrete": lambda X, rng: 2.0 * rng.integers(-1, 2, X.shape),
    "low rank": lambda X, rng: X[:, :8] @ rng.normal(size=(8, X.shape[1])),
    "repeated rows": lambda X, rng: X[np.arange(len(X)) % (len(X) - 3)],
    "tall": lambda X, rng: X.reshape(-1, 10),
}
DEPENDENT = ("low rank", "repeated rows", "tall")
EXTREME = {
    "extremely scaled columns": lambda X, rng: X * 10 ** rng.uniform(-5, 5, X.shape[1]),
    "one huge column": lambda X, rng: X * np.where(np.arange(X.shape[1]) == 3, 1e6, 1),
    "tiny": lambda X, rng: 1e-9 * X,
    "large offset": lambda X, rng: X + 1000,
    "heavy tails": lambda X, rng: np.exp(2 * X),
}


def make_problem(design, margin, rng, n=20, d=60):
    """Return X from `design` and targets that can be interpolated, as labels if `margin` is true."""
    X = (DESIGNS | EXTREME)[design](rng.normal(size=(n, d)), rng)
    y = X[:, :2].sum(axis=1)
    if design not in DEPENDENT:
        y = y + y.std() * rng.normal(size=len(y))
    return X, np.where(y > 0, 1.0, -1.0) if margin else y


def solve_reference_norm(X, y, p, margin, intercept):
    """Return the minimum lp norm of an interpolator, from a cvxpy formulation that shares no code with the solvers."""
    if not margin:  # Clarabel fails on redundant equations.
        left, singular_values, _ = np.linalg.svd(X - intercept * X.mean(axis=0), full_matrices=False)
        basis = left[:, singular_values > 1e-10 * singular_values[0]]
        X, y = basis.T @ X, basis.T @ y
        intercept = False
    w = cp.Variable(X.shape[1])
    b = cp.Variable() if intercept else 0
    constraint = cp.multiply(y, X @ w + b) >= 1 if margin else X @ w + b == y
    program = cp.Problem(cp.Minimize(cp.pnorm(w, p)), [constraint])
    norms = []
    # Clarabel can stall 1e-6 short of the optimum, so the best feasible result of two settings is used.
    for options in ({"tol_gap_abs": 1e-12, "tol_gap_rel": 1e-10, "tol_feas": 1e-11}, {"max_step_fraction": 0.8}):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            program.solve("CLARABEL", warm_start=False, **options)
        if np.max(constraint.residual) < 1e-7 * np.abs(y).max():
            norms.append(np.linalg.norm(w.value, p))
    return min(norms)


def assert_interpolates(path, X, y, margin):
    fitted = path.predict(X)
    assert (1 - y * fitted).max() <= 1e-8 if margin else np.abs(fitted - y).max() <= 2e-8 * np.abs(y).max()
    assert np.abs(path.gaps).max() <= 1e-8
