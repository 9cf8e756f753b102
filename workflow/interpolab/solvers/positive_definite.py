"""Positive definite linear systems, and quadratic programs with non-negativity constraints.

The Cholesky routines call BLAS and LAPACK directly, because at n = 100 the argument checks in scipy's wrappers take
longer than the factorisation.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import LinAlgError
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpocon, dpotrf

from interpolab.common.arrays import Array, vector_max

_MAX_PIVOTS = 40
_GRADIENT_TOLERANCE = 1e-13  # A variable leaves its bound only if its gradient exceeds this times max |rhs|.


def compute_cholesky(matrix: Array) -> Array:
    """Return an array whose lower triangle is the Cholesky factor of `matrix`, or raise LinAlgError."""
    factor, info = dpotrf(matrix.T, lower=True, clean=False)
    if info:
        raise LinAlgError("the matrix is not positive definite")
    return factor


def solve_cholesky(factor: Array, rhs: Array) -> Array:
    """Solve L L' x = `rhs`, where L is the lower triangle of `factor`."""
    return dtrsv(factor, dtrsv(factor, rhs, lower=True), lower=True, trans=True, overwrite_x=True)


def estimate_min_eigenvalue(factor: Array, diagonal: Array) -> float:
    """Estimate the smallest eigenvalue of a matrix after scaling it to a unit diagonal.

    The matrix is given by its Cholesky `factor` and its `diagonal`. LAPACK's condition estimator does the work.
    """
    return float(dpocon(factor / np.sqrt(diagonal)[:, None], 1.0, uplo="L")[0])


def solve_nonnegative_qp(
    solve_block: Callable[[Array, Array], Array], apply_hessian: Callable[[Array], Array], rhs: Array, is_free: Array
) -> Array:
    """Minimise x'Hx / 2 - <rhs, x> subject to x >= 0, by block principal pivoting.

    H need not be formed: `solve_block(indices, b)` solves a system with a principal submatrix of H, and
    `apply_hessian(x)` returns Hx. The mask `is_free` is the initial guess of the support of x.
    Raises LinAlgError if a block is singular or the pivoting cycles.
    """
    tolerance = _GRADIENT_TOLERANCE * vector_max(np.abs(rhs))
    previous_violation_count = len(rhs) + 1
    safeguarded = False
    for _ in range(_MAX_PIVOTS):
        x = np.zeros(len(rhs))
        (support,) = is_free.nonzero()
        if len(support):
            x[support] = solve_block(support, rhs[support])
        violates_kkt = np.where(is_free, x < 0, rhs - apply_hessian(x) > tolerance)
        violation_count = int(np.count_nonzero(violates_kkt))
        if violation_count == 0:
            return x
        # Adding and removing variables in one pivot can cycle. Once the violation count stops decreasing, variables
        # are added only when x is feasible.
        safeguarded = safeguarded or violation_count >= previous_violation_count
        previous_violation_count = violation_count
        is_free = is_free & ~violates_kkt if safeguarded and x.min() < 0 else is_free ^ violates_kkt
    raise LinAlgError(f"block principal pivoting did not converge in {_MAX_PIVOTS} pivots")
