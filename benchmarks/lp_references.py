"""Reference implementations of the lp-norm problems. Each returns one row of coefficients per model."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import linprog, minimize

from interpolab.common.arrays import Array, to_dense
from interpolab.solvers.lp_norm.matrices import DenseOrSparse
from interpolab.solvers.lp_norm.paths import max_margin_path, min_norm_path

_HARD_MARGIN_C = 1e6  # This value of C makes a soft-margin SVM equivalent to a hard-margin one.
_MAX_ITERATIONS = 10**5


@dataclass(frozen=True)
class Task:
    """The arguments of one call of `min_norm_path`, or of `max_margin_path` if `margin` is true."""

    X: DenseOrSparse
    y: Array
    ps: list[float]
    margin: bool
    intercept: bool
    least_squares: bool
    penalties: list[float] | None


def solve_with_interpolab(task: Task, cvxpy_solver: str | None = None) -> Array:
    if task.margin:
        return max_margin_path(task.X, task.y, task.ps, task.intercept, cvxpy_solver).coefs
    return min_norm_path(
        task.X, task.y, task.ps, task.intercept, cvxpy_solver, least_squares=task.least_squares, penalty=task.penalties
    ).coefs


def solve_with_cvxpy(task: Task) -> Array:
    return solve_with_interpolab(task, "CLARABEL")


def solve_with_lbfgs(task: Task) -> Array:
    """Minimise the dual |A'm|_q^2 / 2 - <b, m> of `task` on whitened rows, with warm starts outwards from p = 2."""
    X = to_dense(task.X)
    factor = cholesky(X @ X.T, lower=True, check_finite=False)
    A = solve_triangular(factor, X, lower=True, check_finite=False)
    targets = solve_triangular(factor, task.y.reshape(len(A), -1), lower=True)
    return np.stack([_solve_lbfgs_path(A, b, task.ps) for b in targets.T], axis=1)


def _solve_lbfgs_path(A: Array, b: Array, ps: list[float]) -> Array:
    def compute_primal(m: Array, q: float) -> tuple[float, Array]:
        z = m @ A
        max_score = np.abs(z).max()
        fractions = np.abs(z) / max_score
        powers = fractions ** (q - 1)
        total = powers @ fractions
        norm = max_score * total ** (1 / q)
        return norm, np.copysign(powers, z) * (norm * total ** (1 / q - 1))

    def compute_objective(m: Array, q: float) -> tuple[float, Array]:
        norm, coef = compute_primal(m, q)
        return norm**2 / 2 - b @ m, A @ coef - b

    m = b
    coefs = {}
    options = {"maxcor": 30, "gtol": 1e-9, "ftol": 0, "maxiter": _MAX_ITERATIONS}
    for p in sorted(ps, key=lambda p: abs(p - 2)):
        q = p / (p - 1)
        m = minimize(compute_objective, m, args=(q,), jac=True, method="L-BFGS-B", options=options).x  # type: ignore[call-overload]
        coefs[p] = compute_primal(m, q)[1]
    return np.array([coefs[p] for p in ps])


def solve_with_lars(task: Task) -> Array:
    from sklearn.linear_model import lars_path

    # lars_path stops at a fixed absolute penalty. Scaling up the targets makes that penalty negligible.
    return lars_path(task.X, 1e3 * task.y, method="lasso", max_iter=_MAX_ITERATIONS, return_path=False)[2][None] / 1e3


def solve_with_highs(task: Task) -> Array:
    """Solve `task` at p = 1 as a linear program in the positive and negative parts of w."""
    X = sparse.csc_array(task.X)
    split_X = sparse.hstack([X, -X])
    ones = np.ones(split_X.shape[1])
    if task.margin:
        constraints = {"A_ub": sparse.diags_array(-task.y) @ split_X, "b_ub": -np.ones(len(task.y))}
    else:
        constraints = {"A_eq": split_X, "b_eq": task.y}
    # HiGHS is faster on this data without presolve.
    result = linprog(ones, **constraints, options={"presolve": False})
    positive, negative = np.split(np.asarray(result.x), 2)
    return (positive - negative)[None]


def solve_with_libsvm(task: Task) -> Array:
    """Solve the max-margin `task` at p = 2 on a precomputed kernel. libsvm always fits an intercept."""
    from sklearn.svm import SVC

    model = SVC(C=_HARD_MARGIN_C, kernel="precomputed", tol=1e-8).fit(task.X @ task.X.T, task.y)
    return model.dual_coef_ @ task.X[model.support_]


def solve_with_ridge(task: Task) -> Array:
    from sklearn.linear_model import Ridge

    return Ridge(1e-12, fit_intercept=False).fit(task.X, task.y).coef_[None]


def solve_with_celer(task: Task) -> Array:
    from celer import celer_path

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The table's last column shows whether it converged.
        return celer_path(task.X, task.y, "lasso", alphas=np.array(task.penalties), tol=1e-8, max_iter=200)[1].T
