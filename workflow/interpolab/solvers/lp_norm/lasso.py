"""An active-set method for the lasso (the penalised problem at p = 1), for supports well below n."""

import numpy as np
from scipy.linalg import LinAlgError

from interpolab.common.arrays import Array, find_top_k_positive, to_dense
from interpolab.solvers.lp_norm.matrices import select_submatrix
from interpolab.solvers.lp_norm.problem import SOLVER_TOLERANCE, Problem, Solution
from interpolab.solvers.positive_definite import compute_cholesky, solve_cholesky, solve_nonnegative_qp

_MAX_ITERATIONS = 30
_BASE_BATCH_SIZE = 10  # An iteration adds at most this many columns, plus the current size of the support.


def solve_lasso(problem: Problem) -> Solution:
    """Minimise |y - Xw - b|^2 / 2 + scaled_penalty * |w|_1 for `problem`, or return a failed solution.

    Each iteration adds the columns that most violate the KKT condition |X'r| <= scaled_penalty, where r is the
    residual. It then fixes the signs of the active coefficients and solves for their magnitudes exactly.
    """
    X, y = problem.X, problem.y
    n, d = X.shape
    centered_y = y - y.mean() if problem.fit_intercept else y
    residual = centered_y
    coef = np.zeros(d)
    for _ in range(_MAX_ITERATIONS):
        scores = X.T.dot(residual)
        kkt_violations = np.where(coef == 0, np.abs(scores) - problem.scaled_penalty * (1 + SOLVER_TOLERANCE), 0)
        (support,) = coef.nonzero()
        remaining_rank = n - problem.fit_intercept - len(support)
        entering = find_top_k_positive(kkt_violations, max(min(_BASE_BATCH_SIZE + len(support), remaining_rank), 1))
        if len(entering) == 0:
            intercept = (y - X.dot(coef)).mean() if problem.fit_intercept else 0.0
            return problem.certify(1, coef, intercept, residual)
        if remaining_rank == 0:
            break
        columns = np.union1d(support, entering)
        signs = np.sign(scores[columns])
        signed_columns = to_dense(select_submatrix(X, np.arange(n), columns)) * signs
        if problem.fit_intercept:
            signed_columns -= signed_columns.mean(axis=0)
        rhs = centered_y.dot(signed_columns) - problem.scaled_penalty
        try:
            magnitudes = _solve_magnitudes(signed_columns.T @ signed_columns, rhs)
        except LinAlgError:
            break
        coef[columns] = signs * magnitudes + 0.0  # Adding 0.0 turns -0.0 into 0.0.
        residual = centered_y - signed_columns.dot(magnitudes)
    return problem.make_failed_solution()


def _solve_magnitudes(hessian: Array, rhs: Array) -> Array:
    """Minimise x' hessian x / 2 - <rhs, x> subject to x >= 0."""

    def solve_block(indices: Array, block_rhs: Array) -> Array:
        return solve_cholesky(compute_cholesky(hessian.take(indices, 0).take(indices, 1)), block_rhs)

    return solve_nonnegative_qp(solve_block, hessian.dot, rhs, np.ones(len(rhs), bool))
