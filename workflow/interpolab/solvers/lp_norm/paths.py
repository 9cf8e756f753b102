"""The public functions that fit min-norm, max-margin and penalised linear models along a path of p values."""

from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError, UncertifiedError
from interpolab.common.validation import check_memory, check_targets, to_finite_array, to_real_array
from interpolab.solvers.lp_norm.dispatch import solve_max_margin_paths
from interpolab.solvers.lp_norm.hessian import Gram
from interpolab.solvers.lp_norm.matrices import DenseOrSparse, MatrixLike, to_finite_matrix
from interpolab.solvers.lp_norm.max_margin import find_separating_margins
from interpolab.solvers.lp_norm.min_norm import solve_min_norm_paths, solve_with_reduction
from interpolab.solvers.lp_norm.problem import KKT_TOLERANCE, TOLERANCE, Problem, Solution
from interpolab.solvers.lp_norm.reduction import reduce_to_full_rank
from interpolab.solvers.threads import limit_scipy_threads

_SQUARE_MATRIX_COUNT = 6  # A solver holds up to this many matrices of side min(n, d) at once.
_MEMORY_CHECK_BYTES = 2**28  # A smaller requirement is not compared with the installed memory.


@dataclass(frozen=True)
class FittedPath:
    """Certified linear models, one for each p, penalty and target.

    All arrays except `ps` have the same leading axes: p, in the order given; the penalty, if a list of penalties was
    given; and the target, if y had two axes.

    Attributes
    ----------
    ps : array of shape (number of p,)
    coefs : array of shape (..., d)
    intercepts : array of shape (...)
    gaps : array of shape (...)
        The duality gap, relative to the norm.
    violations : array of shape (...)
        The largest violation of a constraint, relative to the largest target.
    interpolates : boolean array of shape (...)
        False for a least-squares or penalised fit with a non-zero residual.
    duals : array of shape (..., n)
        One Lagrange multiplier per row. Without a penalty, `duals @ X` is a subgradient of |w|_p, and `duals @ y`
        equals |w|_p. With a penalty t > 0, they are the residuals divided by n t.

    Examples
    --------
    >>> from interpolab import max_margin_path
    >>> path = max_margin_path([[1, 0], [-1, 0], [3, 1]], [1, -1, 1], ps=[2], fit_intercept=True)
    >>> path.support_vectors.tolist()
    [[True, True, False]]
    >>> path.predict([2, 5]).round(6).tolist()
    [2.0]
    """

    ps: Array
    coefs: Array
    intercepts: Array
    gaps: Array
    violations: Array
    interpolates: Array
    duals: Array

    @property
    def support_vectors(self) -> Array:
        """A mask of shape (..., n): the training rows whose multiplier is not zero."""
        return self.duals != 0

    def predict(self, X: MatrixLike) -> Array:
        """Return Xw + b for every model, with shape (..., m) if `X` has m rows, or (...) if `X` is one vector."""
        d = self.coefs.shape[-1]
        rows = to_finite_matrix(X, allow_vector=True)
        if rows.shape[-1] != d:
            raise InputError(f"X has {rows.shape[-1]} features, but the models were fitted on {d}")
        return self._predict_rows(rows)

    def _predict_rows(self, rows: DenseOrSparse) -> Array:
        d = rows.shape[-1]
        predictions = self.coefs.reshape(-1, d) @ rows.reshape((-1, d)).T + self.intercepts.reshape(-1, 1)
        return predictions.reshape(self.intercepts.shape + rows.shape[:-1])


def min_norm_path(
    X: MatrixLike,
    y: ArrayLike,
    ps: ArrayLike,
    fit_intercept: bool = False,
    cvxpy_solver: str | None = None,
    *,
    least_squares: bool = False,
    penalty: ArrayLike | None = None,
) -> FittedPath:
    """Minimise |w|_p subject to Xw + b = y, for each p.

    Parameters
    ----------
    X : array or scipy.sparse matrix of shape (n, d)
    y : array of shape (n,), or (n, k) for k targets
    ps : numbers from 1 to infinity
    fit_intercept : bool
        Whether to fit the intercept b. Otherwise b is zero.
    cvxpy_solver : str, optional
        The name of a cvxpy solver to use instead, such as "CLARABEL". It is slower, and certified only to 1e-5.
    least_squares : bool
        Whether to return the least-squares fit of minimum norm if no model interpolates.
    penalty : non-negative number or list of them, optional
        Minimise |y - Xw - b|^2 / 2n + penalty * |w|_p^p / p instead. A positive penalty needs a finite p.
        A penalty of 0 gives the limit of small penalties, which is the least-squares fit of minimum norm.

    Returns
    -------
    FittedPath
        Its `coefs` have the axes (p, penalty if a list, target if y has two axes, d).

    Raises
    ------
    NotInterpolableError
        If no model interpolates some target, and neither `least_squares` nor `penalty` is given.
    UncertifiedError
        If a fit's duality gap or constraint violation is above 1e-8, or a penalised fit's coefficients violate their
        optimality condition by more than 1e-7.

    Examples
    --------
    >>> from interpolab import min_norm_path
    >>> min_norm_path([[1, 2]], [10], ps=[1, 2, float("inf")]).coefs.round(3).tolist()
    [[0.0, 5.0], [2.0, 4.0], [3.333, 3.333]]
    >>> min_norm_path([[1, 2]], [10], ps=[1], penalty=[4, 20]).coefs.round(3).tolist()
    [[[0.0, 4.0], [0.0, 0.0]]]
    """
    return _fit_path(X, y, ps, fit_intercept, cvxpy_solver, least_squares=least_squares, penalty=penalty)


def max_margin_path(
    X: MatrixLike, y: ArrayLike, ps: ArrayLike, fit_intercept: bool = False, cvxpy_solver: str | None = None
) -> FittedPath:
    """Minimise |w|_p subject to y * (Xw + b) >= 1, for each p.

    Parameters
    ----------
    X, ps, fit_intercept, cvxpy_solver
        As in `min_norm_path`.
    y : labels -1 and +1, of shape (n,), or (n, k) for k targets

    Returns
    -------
    FittedPath
        Its `coefs` have the axes (p, target if y has two axes, d).

    Raises
    ------
    NotInterpolableError
        If no hyperplane separates the classes of some target.
    UncertifiedError
        If a fit's duality gap or constraint violation is above 1e-8.

    Examples
    --------
    >>> from interpolab import max_margin_path
    >>> max_margin_path([[1, 2], [-3, -4]], [1, -1], ps=[1, 2]).coefs.round(3).tolist()
    [[0.0, 0.5], [0.2, 0.4]]
    """
    return _fit_path(X, y, ps, fit_intercept, cvxpy_solver, max_margin=True)


def _fit_path(
    X: MatrixLike,
    y: ArrayLike,
    ps: ArrayLike,
    fit_intercept: bool,
    cvxpy_solver: str | None,
    *,
    max_margin: bool = False,
    least_squares: bool = False,
    penalty: ArrayLike | None = None,
) -> FittedPath:
    """Validate the arguments of `min_norm_path` or `max_margin_path`, and solve every problem that they define."""
    features = to_finite_matrix(X)
    n, d = features.shape
    targets = to_finite_array(y, "y", (1, 2))
    check_targets(targets, n, labels=max_margin)
    penalties = np.zeros(()) if penalty is None else _validate_penalties(penalty)
    is_penalised = bool(np.count_nonzero(penalties))
    exponents = _validate_exponents(ps, is_penalised)
    shape = (len(exponents), *penalties.shape, *targets.shape[1:])
    _check_required_memory(features, prod(shape))

    target_vectors = targets.reshape(n, -1).T
    # The tolerance is relative to max |y|, so a large common offset is removed first.
    offsets = np.median(target_vectors, axis=1) if fit_intercept and not max_margin else np.zeros(len(target_vectors))
    problems = [
        Problem(
            features, target - offset, max_margin=max_margin, fit_intercept=bool(fit_intercept), scaled_penalty=n * t
        )
        for t in penalties.ravel().tolist()
        for target, offset in zip(target_vectors, offsets, strict=True)
    ]
    sorted_ps = sorted(set(exponents.tolist()))
    with limit_scipy_threads(), np.errstate(all="ignore"):  # An overflow makes the certificate fail.
        paths = _solve_problems(problems, sorted_ps, least_squares or penalty is not None, cvxpy_solver)
    index_by_p = {p: index for index, p in enumerate(sorted_ps)}
    solutions = [path[index_by_p[p]] for p in exponents.tolist() for path in paths]

    def stack_field(name: str, *last_axis: int) -> Array:
        return np.array([getattr(solution, name) for solution in solutions]).reshape(*shape, *last_axis)

    path = FittedPath(
        ps=exponents,
        coefs=stack_field("coef", d),
        intercepts=stack_field("intercept") + offsets.reshape(targets.shape[1:]),
        gaps=stack_field("gap"),
        violations=stack_field("violation"),
        interpolates=stack_field("interpolates"),
        duals=stack_field("multipliers", n),
    )
    if is_penalised:
        scaled_penalties = n * penalties.reshape(penalties.shape + (1,) * targets.ndim)
        residuals = targets.T - path._predict_rows(features)
        np.divide(residuals, scaled_penalties, out=path.duals, where=scaled_penalties > 0)
    return path


def _validate_exponents(ps: ArrayLike, is_penalised: bool) -> Array:
    exponents = to_real_array(ps, "ps", (0, 1)).flatten()
    smallest = exponents[exponents.argmin()]  # It is NaN if any exponent is.
    if not smallest >= 1:
        raise InputError(f"every p must be at least 1, not {smallest:g}")
    if is_penalised and exponents.max() == np.inf:
        raise InputError("a positive penalty needs a finite p, not p=inf, because it multiplies |w|_p^p / p")
    return exponents


def _validate_penalties(penalty: ArrayLike) -> Array:
    penalties = to_finite_array(penalty, "penalty", (0, 1))
    if penalties.min() < 0:
        raise InputError(f"every penalty must be non-negative, not {penalties.min():g}")
    return penalties


def _check_required_memory(X: DenseOrSparse, model_count: int) -> None:
    """Raise InputError if fitting `model_count` models to `X` needs more memory than the machine has."""
    n, d = X.shape
    required_bytes = 8 * (_SQUARE_MATRIX_COUNT * min(n, d) ** 2 + 2 * model_count * (n + d))
    if required_bytes > _MEMORY_CHECK_BYTES:
        check_memory(required_bytes, f"fitting {model_count:,} model(s) to {n:,} x {d:,} data")


def _solve_problems(
    problems: list[Problem], ps: list[float], least_squares: bool, cvxpy_solver: str | None
) -> list[list[Solution]]:
    """Return a certified solution for each of `problems` and each of the increasing `ps`."""
    paths: dict[int, list[Solution]] = {}
    # The problems of one solver call must be all penalised or all unpenalised.
    indices_by_penalised: dict[bool, list[int]] = {}
    for index, problem in enumerate(problems):
        if problem.is_trivial:
            paths[index] = [problem.make_trivial_solution()] * len(ps)
        else:
            indices_by_penalised.setdefault(problem.scaled_penalty > 0, []).append(index)
    for indices in indices_by_penalised.values():
        group = [problems[index] for index in indices]
        tolerance = TOLERANCE
        if cvxpy_solver is not None:
            group_paths, tolerance = _solve_with_cvxpy(group, ps, least_squares, cvxpy_solver)
        elif group[0].max_margin:
            group_paths = solve_max_margin_paths(group, ps)
        else:
            group_paths = solve_min_norm_paths(group, ps, least_squares)
        for index, path in zip(indices, group_paths, strict=True):
            for p, solution in zip(ps, path, strict=True):
                _check_certificate(problems[index], p, solution, tolerance)
            paths[index] = path
    return [paths[index] for index in range(len(problems))]


def _check_certificate(problem: Problem, p: float, solution: Solution, tolerance: float) -> None:
    """Raise UncertifiedError if the certificate error of `solution` exceeds `tolerance`."""
    if solution.certificate_error <= tolerance:
        return
    if max(abs(solution.gap), solution.violation) <= tolerance:
        reason = f"its coefficients have a KKT residual of {solution.kkt_residual:.0e} (tolerance {KKT_TOLERANCE:.0e})"
    else:
        reason = (
            f"its duality gap is {solution.gap:.1e} and its constraint violation is {solution.violation:.1e} "
            f"(tolerance {tolerance:.0e})"
        )
    if isinstance(problem.X, np.ndarray):
        reason += f"; the condition number of X is {np.linalg.cond(problem.X):.0e}"
    raise UncertifiedError(f"the fit at p={p:g} is not certified: {reason}")


def _solve_with_cvxpy(
    problems: list[Problem], ps: list[float], least_squares: bool, solver: str
) -> tuple[list[list[Solution]], float]:
    """Solve `problems` at each of `ps` with the cvxpy `solver`. Return the solutions and their tolerance."""
    from interpolab.solvers import cvxpy_backend

    def solve_each(problems: list[Problem], ps: list[float]) -> list[list[Solution]]:
        return [[cvxpy_backend.solve_lp_norm(problem, p, solver) for p in ps] for problem in problems]

    cvxpy_backend.check_solver(solver)
    tolerance = cvxpy_backend.CVXPY_TOLERANCE
    first = problems[0]
    # Feasibility is decided here, because cvxpy's solvers are unreliable on infeasible or redundant constraints.
    if not Gram(first).has_independent_rows:
        if not first.max_margin:
            return solve_with_reduction(problems, ps, least_squares, reduce_to_full_rank(first), solve_each), tolerance
        for problem in problems:
            find_separating_margins(problem)
    return solve_each(problems, ps), tolerance
