"""Finite-size predictions of the risk of lp-norm estimators on Gaussian features, from Gordon's comparison theorem.

The predictions are not proved. In regression, each whitened coefficient behaves like the proximal operator of
t |w|^p / p applied to its true value plus tau g, where g is standard normal. Two equations fix the effective noise
level tau and the effective penalty t, given the degrees of freedom df:

    df / n + penalty / t = 1    and    n tau^2 = sigma^2 + risk.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import fsolve
from scipy.special import ndtr

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError
from interpolab.common.validation import to_finite_array
from interpolab.theory.quadrature import INTEGRATION_BOUND, build_quadrature_panels, normal_pdf
from interpolab.theory.roots import RESIDUAL_TOLERANCE, find_bracket, find_root
from interpolab.theory.shrinkage import compute_prox_moments, solve_null_coordinate

_MAX_ASPECT_RATIO = 1e18  # The limit on d / n.
_MIN_RELATIVE_NOISE = 1e-6  # A smaller tau, relative to the signal's norm, counts as exact recovery.
_LOG_VARIANCE_BIN_WIDTH = 0.08
_LOG_SIGNAL_BIN_WIDTH = 0.25
_WEAK_SIGNAL_FRACTION = 0.05  # Below this times tau^2, the risk is linear in the signal power, so one bin suffices.
_MAX_BINS = 200
_MAX_JOINT_EVALUATIONS = 40
_MARGIN_SCAN_FACTOR = 0.8  # The feasible margins form an interval, whose upper end is bracketed in steps of this ratio.
_MIN_MARGIN = 1e-2
_MIN_SIGNAL_RATIO = 1e-12


@dataclass(frozen=True)
class RegressionRisk:
    """The excess prediction risk, which is the sum of the squared bias and the variance."""

    risk: float
    bias: float
    variance: float


@dataclass(frozen=True)
class ClassificationRisk:
    """The error of a linear classifier relative to the true direction."""

    error: float  # The 0-1 error on clean labels.
    risk: float  # The squared distance between the two unit vectors.


class _Bins(NamedTuple):
    """Groups of coordinates with similar variance and signal power."""

    counts: Array
    log_variances: Array
    signal_powers: Array  # variance * truth^2


def _bin_coordinates(variances: Array, signal_powers: Array, min_tau: float) -> _Bins:
    """Group coordinates on a logarithmic grid of `variances` and `signal_powers`, given a lower bound on tau.

    Each bin takes the mean of its members, so binning is exact if they are equal.
    """
    log_variances = np.log(variances)
    weak_power = max(_WEAK_SIGNAL_FRACTION * min_tau**2, np.finfo(float).tiny)
    rows = (log_variances.max() - log_variances) / _LOG_VARIANCE_BIN_WIDTH
    columns = (np.log(np.maximum(signal_powers, weak_power)) - np.log(weak_power)) / _LOG_SIGNAL_BIN_WIDTH
    while True:
        bin_indices = rows.astype(int) * (int(columns.max()) + 2) + np.ceil(columns).astype(int)
        counts = np.bincount(bin_indices)
        occupied = np.flatnonzero(counts)
        if len(occupied) <= _MAX_BINS:
            totals = (np.bincount(bin_indices, values)[occupied] for values in (log_variances, signal_powers))
            return _Bins(counts[occupied].astype(float), *(total / counts[occupied] for total in totals))
        coarsening = max(np.sqrt(len(occupied) / _MAX_BINS), 1.2)
        rows /= coarsening
        columns /= coarsening


def _compute_min_tau(n: float, sigma: float, total_signal_power: float) -> float:
    """Return the lower end of the search range for tau."""
    return float(max(sigma / np.sqrt(n), _MIN_RELATIVE_NOISE * np.sqrt(total_signal_power)))


@dataclass(frozen=True)
class _RegressionEquations:
    """The two equations for regression. The unknowns are `log_tau`, and `log_t` in units in which tau is 1."""

    n: float
    bins: _Bins
    p: float
    sigma: float
    penalty: float

    def compute_residuals(self, log_t: float, log_tau: float) -> tuple[float, float, RegressionRisk]:
        """Return the log residuals of the two equations, which increase with `log_t` and `log_tau`, and the risk."""
        counts, log_variances, signal_powers = self.bins
        tau = np.exp(log_tau)
        moments = compute_prox_moments(np.sqrt(signal_powers) / tau, log_t - self.p / 2 * log_variances, self.p)
        risk = float(tau**2 * counts @ moments.risk)
        bias = float(tau**2 * counts @ moments.squared_bias)
        log_left_side = np.log(max(counts @ moments.degrees_of_freedom / self.n, np.finfo(float).tiny))
        if self.penalty:
            log_left_side = np.logaddexp(log_left_side, np.log(self.penalty) - log_t - (2 - self.p) * log_tau)
        noise_residual = np.log(self.n * tau**2 / max(self.sigma**2 + risk, np.finfo(float).tiny))
        return -log_left_side, noise_residual, RegressionRisk(risk, bias, max(risk - bias, 0.0))

    def find_log_t_bracket(self, log_tau: float) -> tuple[float, float]:
        """Bracket the log_t that solves the first equation at `log_tau`."""
        initial_log_t = self.p / 2 * np.average(self.bins.log_variances, weights=self.bins.counts)
        return find_bracket(lambda log_t: self.compute_residuals(log_t, log_tau)[0], initial_log_t)

    def solve_first_equation(self, log_tau: float) -> tuple[float, float, RegressionRisk]:
        """Return `compute_residuals` at `log_tau` and the log_t that solves the first equation."""
        log_t = find_root(lambda log_t: self.compute_residuals(log_t, log_tau)[0], *self.find_log_t_bracket(log_tau))
        return self.compute_residuals(log_t, log_tau)

    def solve_for_risk(self) -> RegressionRisk:
        """Solve both equations by Powell's hybrid method or, if that fails, by ten times slower nested root finding."""
        total_signal_power = float(self.bins.counts @ self.bins.signal_powers)
        min_log_tau = np.log(_compute_min_tau(self.n, self.sigma, total_signal_power))
        initial_log_tau = np.log((self.sigma**2 + total_signal_power) / self.n) / 2
        max_log_tau = initial_log_tau + np.log(_MAX_ASPECT_RATIO) / 2

        def compute_joint_residuals(unknowns: Array) -> Array:
            return np.array(self.compute_residuals(unknowns[0], np.clip(unknowns[1], min_log_tau, max_log_tau))[:2])

        initial_point = np.array([np.mean(self.find_log_t_bracket(initial_log_tau)), initial_log_tau])
        (log_t, log_tau), *_ = fsolve(
            compute_joint_residuals,
            initial_point,
            xtol=1e-10,
            maxfev=_MAX_JOINT_EVALUATIONS,
            factor=1,
            full_output=True,
        )
        *residuals, prediction = self.compute_residuals(log_t, np.clip(log_tau, min_log_tau, max_log_tau))
        if np.abs(residuals).max() <= RESIDUAL_TOLERANCE:
            return prediction

        _, noise_residual, prediction = self.solve_first_equation(min_log_tau)
        if noise_residual >= 0:
            return prediction if self.sigma else RegressionRisk(0.0, 0.0, 0.0)

        def compute_noise_residual(log_tau: float) -> float:
            return self.solve_first_equation(max(log_tau, min_log_tau))[1]

        root = find_root(compute_noise_residual, *find_bracket(compute_noise_residual, initial_log_tau))
        return self.solve_first_equation(root)[2]


def _check_regression_arguments(n: float, p: float, sigma: float, penalty: float) -> None:
    if not 2 <= n < np.inf:
        raise InputError(f"a prediction needs n of at least 2, not {n}")
    if not 1 <= p < np.inf:
        raise InputError(f"a prediction needs a finite p of at least 1, not {p}")
    if not 0 <= sigma < np.inf:
        raise InputError(f"sigma must be finite and non-negative, not {sigma}")
    if not 0 <= penalty < np.inf:
        raise InputError(f"penalty must be finite and non-negative, not {penalty}")


def _predict_binned_risk(n: float, bins: _Bins, p: float, sigma: float, penalty: float) -> RegressionRisk:
    """Return the risk in closed form for exact recovery and for least squares, and from the equations otherwise."""
    d = bins.counts.sum()
    if sigma == 0 and (not bins.signal_powers.any() or (penalty == 0 and d <= n)):
        return RegressionRisk(0.0, 0.0, 0.0)
    if penalty == 0 and d < n - 1:
        least_squares_risk = float(sigma**2 * d / (n - d - 1))
        return RegressionRisk(least_squares_risk, 0.0, least_squares_risk)
    if penalty == 0 and sigma > 0 and d <= n + 1:
        return RegressionRisk(np.inf, 0.0 if d <= n else np.nan, np.inf)
    return _RegressionEquations(n, bins, p, sigma, penalty).solve_for_risk()


def predict_risk(
    n: float, variances: ArrayLike, truth: ArrayLike, p: float, sigma: float, penalty: float = 0.0
) -> RegressionRisk:
    """Predict the risk of lp-norm regression on independent Gaussian features, for any true coefficients.

    The estimator minimises |y - Xw|^2 / 2n + penalty |w|_p^p / p. With no penalty it is the least-squares fit of
    minimum lp norm. The risk is sum_j variances_j E (w_j - truth_j)^2.

    Parameters
    ----------
    n : float
        The number of samples.
    variances : array of length d
        The diagonal of the features' covariance.
    truth : array of length d
        The true coefficients.
    p : float
        At least 1, and finite.
    sigma : float
        The standard deviation of the noise.
    penalty : float

    Returns
    -------
    RegressionRisk
        `risk`, `bias` and `variance`. With noise, no penalty and d within one of n, the risk is infinite.

    Examples
    --------
    >>> import numpy as np
    >>> from interpolab import predict_risk
    >>> variances = 1 / np.arange(1, 1001)
    >>> truth = np.eye(1000)[0]
    >>> [round(predict_risk(100, variances, truth, p, sigma=1).risk, 2) for p in (1, 1.5, 2)]
    [1.0, 0.48, 0.36]
    """
    _check_regression_arguments(n, p, sigma, penalty)
    variances = to_finite_array(variances, "variances", 1)
    truth = to_finite_array(truth, "truth", 1)
    if len(variances) != len(truth):
        raise InputError(f"variances has {len(variances)} entries but truth has {len(truth)}")
    if variances.min() < 0 or variances.max() == 0:
        raise InputError(
            f"variances must be non-negative and not all zero, not from {variances.min():g} to {variances.max():g}"
        )
    is_varying = variances > 0
    signal_powers = (variances * truth**2)[is_varying]
    bins = _bin_coordinates(variances[is_varying], signal_powers, _compute_min_tau(n, sigma, signal_powers.sum()))
    return _predict_binned_risk(n, bins, p, sigma, penalty)


def predict_regression(n: float, d: float, p: float, sigma: float, penalty: float = 0.0) -> RegressionRisk:
    """Predict the risk for standard Gaussian features and true coefficients e_1, without any array of length d.

    Parameters
    ----------
    n, d : float
        The numbers of samples and of features; d is at most 1e18 n.
    p, sigma, penalty
        As in `predict_risk`.

    Returns
    -------
    RegressionRisk
        `risk`, `bias` and `variance`.

    Examples
    --------
    >>> from interpolab import predict_regression
    >>> [round(predict_regression(100, 5000, p, sigma=1).risk, 3) for p in (1, 1.1, 2)]
    [0.376, 0.289, 1.0]
    """
    _check_regression_arguments(n, p, sigma, penalty)
    if not 1 <= d <= _MAX_ASPECT_RATIO * n:
        raise InputError(f"a prediction needs d between 1 and 1e18 n, not {d}")
    bins = _Bins(counts=np.array([1.0, d - 1]), log_variances=np.zeros(2), signal_powers=np.array([1.0, 0.0]))
    return _predict_binned_risk(n, bins, p, sigma, penalty)


@dataclass(frozen=True)
class _ClassificationEquations:
    """The auxiliary problem (66) of Donhauser et al., with its loss replaced by the expectation (136).

    The unknowns are measured in units of the classifier's norm orthogonal to the signal: `signal_ratio` is its
    coefficient on the signal, and `margin` is its minimum margin.
    """

    n: float
    d: float
    p: float
    flip_fraction: float

    def compute_residuals(self, signal_ratio: float, margin: float) -> tuple[float, float]:
        """Return the residuals of the margin constraint and of the optimality condition of the signal coefficient."""
        kink = np.clip(margin / signal_ratio, -INTEGRATION_BOUND, INTEGRATION_BOUND)
        s, weights = build_quadrature_panels(
            -INTEGRATION_BOUND, INTEGRATION_BOUND, [(0.0, 1.0), (kink, 1 / signal_ratio)]
        )
        # The expected number of samples at each node s, where s is the label times the signal feature.
        counts = 2 * self.n * weights * normal_pdf(s) * np.where(s > 0, 1 - self.flip_fraction, self.flip_fraction)
        violation = margin - signal_ratio * s
        support_probability = ndtr(violation)
        density = normal_pdf(violation)
        support_vector_count = counts @ support_probability
        loss = counts @ ((violation**2 + 1) * support_probability + violation * density)
        signal_gradient = counts @ (s * (violation * support_probability + density)) / np.sqrt(loss)
        t, second_moment = solve_null_coordinate(float(support_vector_count) / (self.d - 1), self.p)
        orthogonal_norm = np.sqrt((self.d - 1) * second_moment)
        constraint_residual = np.log(loss * (orthogonal_norm / support_vector_count) ** 2)
        return constraint_residual, 1 - signal_gradient / (t * (signal_ratio * orthogonal_norm) ** (self.p - 1))

    def compute_signal_residual(self, log_signal_ratio: float) -> float:
        """Return tanh of the optimality residual, at the largest feasible margin for this `log_signal_ratio`."""
        signal_ratio = np.exp(log_signal_ratio)

        def compute_constraint_residual(margin: float) -> float:
            return self.compute_residuals(signal_ratio, margin)[0]

        margin = 1.0
        while compute_constraint_residual(margin) < 0 or margin < 2 * signal_ratio:
            margin *= 2
        while compute_constraint_residual(_MARGIN_SCAN_FACTOR * margin) > 0:
            margin *= _MARGIN_SCAN_FACTOR
            if margin < _MIN_MARGIN:
                return 1.0  # With so large a signal coefficient, the flipped labels cannot be fitted.
        margin = find_root(compute_constraint_residual, _MARGIN_SCAN_FACTOR * margin, margin)
        return np.tanh(self.compute_residuals(signal_ratio, margin)[1])

    def solve_for_angle(self) -> float:
        """Return the angle between the classifier and the true direction."""
        low, high = np.log(_MIN_SIGNAL_RATIO), 0.0
        while self.compute_signal_residual(high) < 0:
            low, high = high, high + 1
        if self.compute_signal_residual(low) >= 0:  # At p = 1, a weak signal gets a coefficient of exactly zero.
            return np.pi / 2
        return np.arctan(np.exp(-find_root(self.compute_signal_residual, low, high)))


def predict_classification(n: float, d: float, p: float, flipped: float) -> ClassificationRisk:
    """Predict the error of the max-lp-margin classifier, for standard Gaussian features and labels sign(x_1).

    Parameters
    ----------
    n, d : float
        The numbers of samples and of features, with n + 1 < d <= 1e18 n.
    p : float
        Between 1 and 2.
    flipped : float
        The fraction of training labels that are flipped, below one half.

    Returns
    -------
    ClassificationRisk
        The 0-1 `error` against clean labels, and the `risk`: the squared distance of the direction from e_1.

    Examples
    --------
    >>> from interpolab import predict_classification
    >>> [round(predict_classification(100, 5000, p, flipped=0.1).error, 2) for p in (1, 2)]
    [0.23, 0.47]
    """
    if not (2 <= n < d - 1 and d <= _MAX_ASPECT_RATIO * n and 1 <= p <= 2):
        raise InputError(f"a prediction needs 2 <= n < d - 1, d <= 1e18 n and p in [1, 2], not n={n}, d={d}, p={p}")
    if not 0 <= flipped < 0.5:
        raise InputError(f"flipped must be a fraction in [0, 0.5), not {flipped}")
    angle = _ClassificationEquations(n, d, p, flipped).solve_for_angle()
    return ClassificationRisk(float(angle / np.pi), float(4 * np.sin(angle / 2) ** 2))
