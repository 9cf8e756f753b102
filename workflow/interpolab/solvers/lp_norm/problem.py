"""The three lp-norm problems, and the certificate that the output of any solver must pass.

    min-norm     minimise |w|_p   subject to   Xw + b = y
    max-margin   minimise |w|_p   subject to   y * (Xw + b) >= 1
    penalised    minimise |y - Xw - b|^2 / (2 scaled_penalty) + |w|_p^p / p

Multipliers mu are dual feasible if sum(mu) = 0 (with an intercept) and y * mu >= 0 (max-margin). By weak duality,
any such mu proves that |w|_p >= <y, mu> / |X'mu|_q.

A penalised solution is the min-norm interpolator of y - r, where the residual r is a known multiple of mu. The same
bound therefore certifies it. It must also satisfy the KKT condition that w is proportional to sign(z) |z|^(q-1).
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from math import exp, inf, isfinite, log

import numpy as np

from interpolab.common.arrays import Array, Numbers, row_dot, row_sum, vector_max
from interpolab.solvers.lp_norm.matrices import DenseOrSparse, compute_column_scales, compute_squared_column_norms

TOLERANCE = 1e-8  # The certificate's limit on the relative constraint violation and the relative duality gap.
KKT_TOLERANCE = 1e-7  # Its limit on `Solution.kkt_residual`.
SOLVER_TOLERANCE = TOLERANCE / 10  # The solvers' stopping criterion, which leaves a safety margin.
EPSILON = float(np.finfo(np.float64).eps)

_MIN_POWER_BY_ITEMSIZE = {4: 1e-17, 8: 1e-100}  # Powers are clipped to this, because subnormal arithmetic is slow.
_COLUMN_ROUNDING_ERROR = 16 * EPSILON  # The backward error allowed in a column of X, relative to its largest entry.
_ZERO_NORM = 1e-200  # A smaller norm is treated as zero.
# The error allowed in z, relative to max |z|. At p > 2, w is a root of z, whose slope is infinite at zero.
_SCORE_TOLERANCE = 1e-12
_MIN_LENGTH_FOR_EXP_LOG = 1000  # From this vector length on, exp(exponent * log(x)) is up to twice as fast as a power.
_MAX_NEWTON_ITERATIONS = 100


def compute_dual_exponent(p: float) -> float:
    """Return the q with 1/p + 1/q = 1."""
    if p == inf:
        return 1.0
    return inf if p == 1 else p / (p - 1)


def compute_lp_norm(vector: Array, p: float) -> float:
    """Return the lp norm of `vector`, without overflow at large `p`."""
    magnitudes = np.abs(vector)
    if p == 1:
        return magnitudes.sum()
    max_magnitude = vector_max(magnitudes)
    if max_magnitude == 0 or p == inf:
        return max_magnitude
    magnitudes /= max_magnitude
    return max_magnitude * apply_clipped_power(magnitudes, p).sum() ** (1 / p)


def apply_clipped_power(fractions: Array, exponent: Numbers) -> Array:
    """Raise `fractions`, which lie in [0, 1], to `exponent` in place, clipping tiny results to avoid underflow."""
    min_power = _MIN_POWER_BY_ITEMSIZE[fractions.itemsize]
    if fractions.ndim == 1 and (len(fractions) < _MIN_LENGTH_FOR_EXP_LOG or exponent in (0, 1, 2)):
        np.maximum(fractions, min_power ** (1 / max(exponent, 1)), out=fractions)
        fractions **= exponent
        return fractions
    fractions += np.finfo(fractions.dtype).tiny
    logs = np.log(fractions, out=fractions)
    logs *= np.asarray(exponent, fractions.dtype)
    return np.exp(logs.clip(log(min_power), inf, out=logs), out=logs)


def solve_multiplier_scale(linear_term: float, quadratic_term: float, q: float) -> tuple[float, float]:
    """Maximise the penalised dual along a ray c * mu, where |X'mu|_q = 1. Return log(c) and |w|_p = c^(q-1).

    `linear_term` is <y, mu> and `quadratic_term` is scaled_penalty * |mu|^2. Newton's method solves the optimality
    condition linear_term = c * quadratic_term + c^(q-1) for log(c).
    """
    if not (0 < linear_term < inf and 0 < quadratic_term < inf):
        return np.nan, np.nan
    max_log_scale = log(linear_term) - log(quadratic_term)
    if q == inf:
        return min(max_log_scale, 0.0), max(linear_term - quadratic_term, 0.0)
    log_scale = min(max_log_scale, log(linear_term) / (q - 1))
    for _ in range(_MAX_NEWTON_ITERATIONS):  # The equation is convex in log(c), so the iterates decrease monotonically.
        residual_term = linear_term * exp(log_scale - max_log_scale)
        norm = exp((q - 1) * log_scale)
        excess = residual_term + norm - linear_term
        if excess <= 8 * EPSILON * linear_term:
            break
        log_scale -= excess / (residual_term + (q - 1) * norm)
    return log_scale, norm


@dataclass(frozen=True)
class Solution:
    """A primal-dual pair and the residuals of its certificate."""

    coef: Array
    intercept: float
    multipliers: Array  # Normalised so that |X'mu|_q = 1.
    gap: float  # The duality gap, relative to |w|_p.
    violation: float  # The largest constraint violation, relative to max |y|.
    interpolates: bool = True
    kkt_residual: float = 0.0  # See `Problem._compute_kkt_residual`. It is zero where that check does not apply.

    @property
    def certificate_error(self) -> float:
        """The largest residual of the certificate, scaled so that its limit is TOLERANCE."""
        residuals = abs(self.gap), self.violation, self.kkt_residual * (TOLERANCE / KKT_TOLERANCE)
        return max(residuals) if isfinite(sum(residuals)) else inf


def select_best_solution(solutions: Sequence[Solution]) -> Solution:
    """Return the first of `solutions` with the smallest certificate error."""
    return min(solutions, key=lambda solution: solution.certificate_error)


@dataclass(frozen=True)
class Problem:
    """The data and options of one problem. The exponent p is passed to each method that needs it."""

    X: DenseOrSparse
    y: Array
    _: KW_ONLY
    max_margin: bool = False
    fit_intercept: bool = False
    scaled_penalty: float = 0.0  # n times the penalty.
    # Whether to check the KKT residual of an unpenalised solution at p > 2, where the gap constrains w only weakly.
    check_kkt: bool = False

    @property
    def is_trivial(self) -> bool:
        """Whether w = 0 interpolates the data."""
        return not np.count_nonzero(self.y - self.y[0] if self.fit_intercept else self.y)

    def make_trivial_solution(self) -> Solution:
        """Return the solution w = 0 of a trivial problem."""
        n, d = self.X.shape
        return Solution(np.zeros(d), float(self.y[0]), np.zeros(n), gap=0.0, violation=0.0)

    def make_failed_solution(self) -> Solution:
        """Return a solution with infinite certificate error, by which an algorithm reports failure."""
        return replace(self.make_trivial_solution(), gap=inf, violation=inf)

    def make_dual_feasible(self, multipliers: Array, targets: Array | None = None) -> Array:
        """Map `multipliers` to the dual feasible set.

        For a batch of problems that differ only in y, pass `multipliers` and `targets` with one row per problem.
        """
        if not self.max_margin:
            return multipliers - row_sum(multipliers) / len(self.y) if self.fit_intercept else multipliers
        y = self.y if targets is None else targets
        magnitudes = np.maximum(y * multipliers, 0)
        if self.fit_intercept:
            # Scaling each class by the other class's total makes the two totals equal, so that sum(mu) = 0.
            positive_total = row_dot(magnitudes, y > 0)
            negative_total = row_dot(magnitudes, y < 0)
            mean_total = (positive_total + negative_total) / 2 + _ZERO_NORM
            magnitudes *= np.where(y > 0, negative_total, positive_total) / mean_total
        return y * magnitudes

    def compute_violations(self, residual: Array) -> Array:
        """Return the violation of each constraint, given `residual` = y - Xw - b. A slack margin gives a negative."""
        return self.y * residual if self.max_margin else np.abs(residual)

    def certify(self, p: float, coef: Array, intercept: float, multipliers: Array) -> Solution:
        """Compute the certificate of `coef`, `intercept` and `multipliers` from X and y, without solver state."""
        multipliers = self.make_dual_feasible(multipliers)
        return self._build_solution(p, coef, intercept, multipliers, self.X.dot(coef), self.X.T.dot(multipliers))

    def _build_solution(
        self, p: float, coef: Array, intercept: float, multipliers: Array, fitted: Array, scores: Array
    ) -> Solution:
        """Compute the certificate from feasible `multipliers` and the products `fitted` = Xw and `scores` = X'mu."""
        dual_norm = compute_lp_norm(scores, compute_dual_exponent(p))
        multipliers = multipliers / dual_norm
        residual = self.y - fitted - intercept
        if self.scaled_penalty:
            return self._build_penalised_solution(p, coef, intercept, multipliers, residual, scores / dual_norm)
        norm = compute_lp_norm(coef, p)
        gap = 1 - self.y.dot(multipliers) / norm
        violation = max(vector_max(self.compute_violations(residual)), 0) / vector_max(np.abs(self.y))
        kkt_residual = 0.0
        if self.check_kkt and 2 < p < inf:
            kkt_residual = self._compute_kkt_residual(p, coef / norm, multipliers, scores / dual_norm)
        return Solution(coef, intercept, multipliers, float(gap), float(violation), kkt_residual=kkt_residual)

    def _build_penalised_solution(
        self, p: float, coef: Array, intercept: float, multipliers: Array, residual: Array, scores: Array
    ) -> Solution:
        """Certify `coef` as the interpolator of its own fitted values, so that a large `residual` cannot mask an error.

        The violation measures the condition residual = residual_scale * multipliers.
        """
        norm = compute_lp_norm(coef, p)
        if norm > _ZERO_NORM:
            residual_scale = self.scaled_penalty * norm ** (p - 1)
            gap = 1 - coef.dot(scores) / norm
            kkt_residual = self._compute_kkt_residual(p, coef / norm, multipliers, scores) if p > 1 else 0.0
        else:  # w = 0 is optimal for any residual scale up to that of a solution with norm _ZERO_NORM.
            best_residual_scale = abs(residual.dot(multipliers)) / multipliers.dot(multipliers)
            residual_scale = min(self.scaled_penalty * _ZERO_NORM ** (p - 1), best_residual_scale)
            gap = kkt_residual = 0.0
        target_scale = vector_max(np.abs(self.y))
        violation = vector_max(np.abs(residual - residual_scale * multipliers)) / target_scale
        interpolates = vector_max(np.abs(residual)) <= TOLERANCE * target_scale
        return Solution(coef, intercept, multipliers, float(gap), float(violation), interpolates, kkt_residual)

    def _compute_kkt_residual(self, p: float, coef: Array, multipliers: Array, scores: Array) -> float:
        """Return max |w - sign(z) |z|^(q-1)| / max |w|, for `coef` w and `scores` z of unit norm.

        The duality gap is only about the square of this residual. On dependent rows, large `multipliers` cancel in
        z; the resulting rounding error is subtracted from the tolerance on z.
        """
        median_norm, relative_norms = self._column_norm_summary
        cancellation_error = EPSILON * median_norm * np.linalg.norm(multipliers)
        score_tolerance = (_SCORE_TOLERANCE * vector_max(np.abs(scores)) - cancellation_error) * relative_norms
        score_bounds = scores - score_tolerance, scores + score_tolerance
        lower, upper = (np.sign(bound) * apply_clipped_power(np.abs(bound), 1 / (p - 1)) for bound in score_bounds)
        return float(vector_max(np.maximum(lower - coef, coef - upper)) / vector_max(np.abs(coef)))

    @cached_property
    def _column_norm_summary(self) -> tuple[float, Array]:
        """The median column norm, and each column's ratio to it (at least 1), which scales its rounding error."""
        norms = np.sqrt(compute_squared_column_norms(self.X))
        median_norm = np.median(norms[norms > 0])
        return median_norm, np.maximum(norms / median_norm, 1)

    def subtract_rounding_error(self, p: float, solution: Solution, truncation_error: float = 0.0) -> Solution:
        """Reduce the gap and violation of `solution` by what a rounding-level perturbation of X explains.

        The result is a backward error. It matters for ill-conditioned X, where w and mu are large, and Xw and X'mu
        suffer cancellation. `truncation_error` is the largest singular value of the column-scaled X that was set to 0.
        """
        column_errors = (_COLUMN_ROUNDING_ERROR + truncation_error) * compute_column_scales(self.X)
        fitted_error = column_errors.dot(np.abs(solution.coef))
        dual_objective = abs(self.y.dot(solution.multipliers))
        gap_error = np.abs(solution.multipliers).sum() * (
            compute_lp_norm(column_errors, compute_dual_exponent(p)) + fitted_error / dual_objective
        )
        gap = np.sign(solution.gap) * max(abs(solution.gap) - gap_error, 0)
        violation = max(solution.violation - fitted_error / vector_max(np.abs(self.y)), 0)
        return replace(solution, gap=float(gap), violation=float(violation))


def certify_batch(
    problems: list[Problem], ps: list[float], coefs: Array, intercepts: Sequence[float], multipliers: Array
) -> list[Solution]:
    """Apply `Problem.certify` to `problems` that share X, with two matrix products in total.

    Each of the other arguments has one entry or row per problem.
    """
    X = problems[0].X
    feasible = problems[0].make_dual_feasible(multipliers, np.array([problem.y for problem in problems]))
    argument_rows = zip(problems, ps, coefs, intercepts, feasible, coefs @ X.T, feasible @ X, strict=True)
    return [Problem._build_solution(*arguments) for arguments in argument_rows]
