"""The cone program (3.32) of Chen & El Alaoui: maximise <v, theta> subject to |theta| <= 1 and M theta >= kappa.

M has the signed rows y_i x_i, and v is their mean. By weak duality, any multipliers mu >= 0 prove that the optimum is
at most |v + M'mu| - kappa sum(mu).

For a scale s > 0, let w(s) be the projection of v onto the polyhedron Mw >= kappa s, which is a least distance
problem. The solution is theta = w(s) / s at the scale where |w(s)| = s. A safeguarded root search finds that scale.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import LinAlgError
from scipy.optimize import linprog

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError, NotInterpolableError, UncertifiedError
from interpolab.common.validation import to_finite_array, validate_targets
from interpolab.solvers.least_distance import solve_least_distance
from interpolab.solvers.positive_definite import compute_cholesky, solve_cholesky
from interpolab.solvers.threads import limit_scipy_threads

_TOLERANCE = 1e-8  # The certificate's limit on the relative duality gap and the relative constraint violation.
_MAX_ITERATIONS = 200
_SCALE_TOLERANCE = 1e-12  # The search stops when |w(s)| equals s to this relative tolerance.
_ZERO_PROJECTION = 1e-10  # A smaller |w(s)| / |v| is treated as zero.
_MIN_SCALE = 1e-6  # A smaller s / |v| means that the norm constraint is inactive.
_INFEASIBILITY_TOLERANCE = 1e-9
_GROWTH_FACTOR = 4  # The scale grows by this factor per step while it has no upper bound.
_MAX_SHRINK_FACTOR = 100  # The scale decreases by at most this factor per step.


@limit_scipy_threads()
def cone_program(X: ArrayLike, y: ArrayLike, kappa: float = 0.0, cvxpy_solver: str | None = None) -> Array:
    """Maximise the mean margin subject to |theta| <= 1 and every margin at least kappa: Chen & El Alaoui's "LP".

    The solution is certified by weak duality. If no unit vector has such margins, `NotInterpolableError` is raised.

    Parameters
    ----------
    X : array of shape (n, d)
    y : array of n labels, each -1 or +1
    kappa : float
        The lower bound on each margin y_i <x_i, theta>.
    cvxpy_solver : str, optional
        The name of a cvxpy solver to use instead, which is much slower.

    Returns
    -------
    array of length d
        A unit vector, unless kappa < 0 and so many constraints are active that the optimum lies inside the ball.

    Examples
    --------
    >>> from interpolab import cone_program
    >>> cone_program([[9, 0], [0, 1]], [1, -1], kappa=0.6).round(3)
    array([ 0.8, -0.6])
    """
    M = build_signed_rows(X, y, kappa)
    if cvxpy_solver is None:
        theta, multipliers = _solve_by_projection(M, kappa)
        tolerance = _TOLERANCE
    else:
        theta, multipliers, tolerance = _solve_with_cvxpy(M, kappa, cvxpy_solver)
    _check_certificate(M, kappa, theta, np.maximum(multipliers, 0), tolerance)
    return theta


def _check_certificate(M: Array, kappa: float, theta: Array, multipliers: Array, tolerance: float) -> None:
    """Raise UncertifiedError unless `theta` is feasible and `multipliers` prove it optimal, both to `tolerance`."""
    margins = M @ theta
    upper_bound = np.linalg.norm((multipliers + 1 / len(M)) @ M) - kappa * multipliers.sum()
    margin_scale = np.abs(margins).max()
    gap = (upper_bound - margins.mean()) / margin_scale
    violation = max((kappa - margins.min()) / margin_scale, np.linalg.norm(theta) - 1)
    if not (abs(gap) <= tolerance and violation <= tolerance):
        raise UncertifiedError(
            f"the cone program is not certified: its duality gap is {gap:.1e} and its constraint violation is "
            f"{violation:.1e} (tolerance {tolerance:.0e})"
        )


def build_signed_rows(X: ArrayLike, y: ArrayLike, kappa: float) -> Array:
    """Validate `X`, `y` and `kappa`, and return the matrix M with rows y_i x_i."""
    features = to_finite_array(X, "X", 2)
    labels = validate_targets(features, y, labels=True)
    if not np.isfinite(kappa):
        raise InputError(f"kappa must be a finite number, not {kappa}")
    return features if labels.min() > 0 else labels[:, None] * features


def find_max_margin_direction(M: Array) -> Array | None:
    """Return the unit vector theta that maximises min(M theta), or None if that margin is not positive."""
    multipliers = solve_least_distance(M, np.ones(len(M)))
    if multipliers is None:
        return None
    direction = multipliers @ M
    return direction / np.linalg.norm(direction)


def _make_infeasibility_error(M: Array, kappa: float) -> NotInterpolableError:
    direction = find_max_margin_direction(M)
    reason = "they are not separable" if direction is None else f"the maximum margin is {(M @ direction).min():.6g}"
    return NotInterpolableError(f"no unit vector reaches margin kappa={kappa:g} on these {len(M)} rows: {reason}")


def _check_objective(v: Array, kappa: float) -> None:
    """Raise InputError if the mean row `v` is zero and `kappa` is negative, so that every feasible point is optimal."""
    if kappa < 0 and not v.any():
        raise InputError("the rows y_i x_i sum to zero, so the cone program's objective is constant")


def _solve_with_cvxpy(M: Array, kappa: float, solver: str) -> tuple[Array, Array, float]:
    """Return theta and the multipliers from the cvxpy `solver`, and their tolerance.

    Infeasibility is always established by the maximum margin of `M`, never by the solver's status.
    """
    from interpolab.solvers import cvxpy_backend

    _check_objective(M.sum(axis=0), kappa)
    if kappa > 0:
        direction = find_max_margin_direction(M)
        if direction is None or (M @ direction).min() < kappa * (1 - _INFEASIBILITY_TOLERANCE):
            raise _make_infeasibility_error(M, kappa)
    theta, multipliers = cvxpy_backend.solve_cone_program(M, kappa, solver)
    # At kappa = 0 the optimum has norm 1, or norm 0 if the rows are not separable.
    if kappa == 0 and np.linalg.norm(theta) < 0.5 and find_max_margin_direction(M) is None:
        raise _make_infeasibility_error(M, kappa)
    return theta, multipliers, cvxpy_backend.CVXPY_TOLERANCE


def _predict_scale(M: Array, v: Array, kappa: float, is_active: Array) -> float:
    """Return the s with |w(s)| = s if the constraints in the mask `is_active` stay active, or NaN if there is none."""
    active_rows = M[is_active]
    if not len(active_rows):
        return float(np.linalg.norm(v))
    try:
        factor = compute_cholesky(active_rows @ active_rows.T)
    except LinAlgError:
        return np.nan
    # |w(s)|^2 = |v|^2 - projected_term + margin_term * s^2, where projected_term is the squared norm of the
    # projection of v onto the span of the active rows.
    mean_row_margins = active_rows @ v
    lower_bounds = np.full(len(active_rows), float(kappa))
    projected_term = mean_row_margins @ solve_cholesky(factor, mean_row_margins)
    margin_term = lower_bounds @ solve_cholesky(factor, lower_bounds)
    return np.sqrt(max(v @ v - projected_term, 0) / (1 - margin_term)) if margin_term < 1 else np.nan


def _choose_next_scale(proposal: float, low: float, high: float) -> float:
    """Return `proposal` if it lies inside the bracket (`low`, `high`), or else a bisection or expansion step."""
    if high == np.inf:
        return proposal if proposal > low else _GROWTH_FACTOR * low
    if max(low, high / _MAX_SHRINK_FACTOR) < proposal < high:
        return proposal
    return (low + high) / 2 if low else high / _MAX_SHRINK_FACTOR


def _solve_by_projection(M: Array, kappa: float) -> tuple[Array, Array]:
    """Search for the scale s with |w(s)| = s, and return theta and the multipliers."""
    v = np.full(len(M), 1 / len(M)) @ M
    _check_objective(v, kappa)
    mean_row_margins = M @ v
    v_norm = float(np.linalg.norm(v))
    scale = v_norm
    low, high = 0.0, np.inf
    is_active = None
    for _ in range(_MAX_ITERATIONS):
        multipliers = solve_least_distance(M, kappa * scale - mean_row_margins, is_active)
        if multipliers is None:
            raise _make_infeasibility_error(M, kappa)
        w = v + multipliers @ M
        w_norm = float(np.linalg.norm(w))
        if kappa >= 0 and w_norm <= _ZERO_PROJECTION * v_norm:
            raise _make_infeasibility_error(M, kappa)
        if kappa == 0 or abs(w_norm - scale) <= _SCALE_TOLERANCE * scale:
            return w / w_norm, multipliers
        # Every feasible theta has <v, theta> >= kappa, so a dual bound below kappa proves infeasibility.
        if kappa > 0 and w_norm - kappa * multipliers.sum() < kappa * (1 - _INFEASIBILITY_TOLERANCE):
            raise _make_infeasibility_error(M, kappa)
        low, high = (scale, high) if w_norm > scale else (low, scale)
        if kappa < 0 and high < _MIN_SCALE * v_norm:
            return _solve_linear_program(M, v, kappa)
        is_active = multipliers > 0
        scale = _choose_next_scale(_predict_scale(M, v, kappa, is_active), low, high)
    raise UncertifiedError(f"the cone program did not converge in {_MAX_ITERATIONS} iterations")


def _solve_linear_program(M: Array, v: Array, kappa: float) -> tuple[Array, Array]:
    """Maximise <v, theta> subject to M theta >= `kappa` < 0, for the case in which the norm constraint is inactive."""
    # HiGHS has absolute tolerances, so M and kappa are scaled to order one. The multipliers do not change.
    scale = np.abs(M).max()
    result = linprog(-v / scale, A_ub=-M / scale, b_ub=np.ones(len(M)), bounds=(None, None), method="highs-ds")
    if not result.success:
        raise UncertifiedError(f"the cone program's linear relaxation failed: {result.message}")
    return np.asarray(result.x) * (-kappa / scale), -result.ineqlin.marginals
