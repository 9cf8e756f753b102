"""Gradient descent on the logistic loss of <z_i, theta> - kappa |theta|: equation (3.34) of Chen & El Alaoui.

Here z_i = y_i x_i, and <z_i, theta> is the margin of row i. The gradient is

    decay_rate * theta - sum_i weight_i z_i,   with   weight_i = sigmoid(kappa |theta| - <z_i, theta>)

and decay_rate = kappa sum(weights) / |theta|. The iterate therefore stays in the span of the initial point and the
z_i. Unless n is much larger than d, a long run is cheaper in that dual representation, where a step needs only the
Gram matrix rows of the active samples: those whose weights are not negligible.
"""

from dataclasses import dataclass
from functools import cached_property
from math import isfinite, sqrt

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg.blas import dsymv

from interpolab.common.arrays import Array
from interpolab.common.errors import InputError, UncertifiedError
from interpolab.common.validation import to_finite_array, to_real_array, validate_targets
from interpolab.solvers.threads import limit_scipy_threads

_INITIAL_PRIMAL_STEPS = 2  # If d is much larger than n, many runs converge within this many steps.
_MAX_DUAL_ROWS_PER_COLUMN = 2  # With more rows, the Gram matrix costs more than it saves.
_MAX_MARGIN_DRIFT = 1e-8  # The rounding error allowed in the incrementally updated margins, relative to the largest.
_NEGLIGIBLE_WEIGHT = 1e-18  # A smaller weight, relative to the largest, is below the rounding error of their sum.
_SMALL_ROW_COUNT = 250  # Up to this many rows, a full product is faster than tracking the active rows.
_SPARSE_ACTIVE_FRACTION = 0.25  # If a smaller fraction of the rows is active, only those rows are multiplied.
_MAX_NEW_GRAM_ROWS = 12  # Cache up to this many Gram rows at once, if the active set has not changed.
_GRAM_CACHE_THRESHOLD = 10  # Precompute the Gram matrix after this many dense products.


@dataclass(frozen=True)
class Descent:
    """The result of gradient descent."""

    theta: Array  # The last iterate, normalised to a unit vector.
    norm: float  # The norm of the last iterate.
    margin: float  # The minimum of <z_i, theta>.
    steps: int
    interpolates: bool  # Whether `margin` is at least kappa.


class _LazyGram:
    """The Gram matrix of the rows y_i x_i, of which only the frequently used part is computed and cached."""

    def __init__(self, X: Array, y: Array) -> None:
        self.X = X
        self.y = y
        self.dense_product_count = 0
        self.cached_rows: dict[int, Array] = {}
        self.previous_active_rows: list[int] = []

    @cached_property
    def matrix(self) -> Array:
        matrix = self.X @ self.X.T
        matrix *= self.y
        matrix *= self.y[:, None]
        return matrix

    def multiply_vector(self, weights: Array) -> Array:
        """Return the product of the Gram matrix and the non-negative `weights`."""
        X, y = self.X, self.y
        if len(X) <= _SMALL_ROW_COUNT:
            return self.matrix.dot(weights)
        use_matrix = self.dense_product_count > _GRAM_CACHE_THRESHOLD
        (active_rows,) = (weights > _NEGLIGIBLE_WEIGHT * weights[weights.argmax()]).nonzero()
        if len(active_rows) < _SPARSE_ACTIVE_FRACTION * len(X):
            if use_matrix:
                return weights[active_rows].dot(self.matrix[active_rows])
            return self._multiply_sparse_vector(active_rows.tolist(), weights[active_rows])
        self.dense_product_count += 1
        return dsymv(1.0, self.matrix.T, weights) if use_matrix else y * X.dot((y * weights).dot(X))

    def _multiply_sparse_vector(self, active_rows: list[int], weights: Array) -> Array:
        """Multiply by the vector that has `weights` at `active_rows`, and cache the Gram rows of a stable active set.

        With the summed loss, the same few rows often stay active for hundreds of steps.
        """
        X, y = self.X, self.y
        is_stable = active_rows == self.previous_active_rows
        self.previous_active_rows = active_rows
        uncached_rows = [row for row in active_rows if row not in self.cached_rows]
        if len(uncached_rows) > (_MAX_NEW_GRAM_ROWS if is_stable else 1):
            return y * X.dot((y[active_rows] * weights).dot(X[active_rows]))
        self.cached_rows.update({row: y[row] * y * (X @ X[row]) for row in uncached_rows})
        return weights.dot(np.array([self.cached_rows[row] for row in active_rows]).reshape(-1, len(X)))


class _DescentState:
    """The iterate `theta` of one run, its `margins` and its `step_count`."""

    def __init__(
        self, X: Array, y: Array, kappa: float, step_size: float, tolerance: float, initial_point: Array | None
    ) -> None:
        self.X = X
        self.y = y
        self.kappa = kappa
        self.step_size = step_size
        self.tolerance = tolerance
        self.step_count = 0
        self.theta = np.zeros(X.shape[1]) if initial_point is None else initial_point
        self.margins = np.zeros(len(y)) if initial_point is None else y * X.dot(initial_point)

    def _compute_gradient_terms(self, margins: Array, norm: float) -> tuple[Array, float]:
        """Return the weights and the decay rate of the gradient at an iterate with these `margins` and this `norm`."""
        weights = 1 / (1 + np.exp(margins - self.kappa * norm if self.kappa else margins))  # This is faster than expit.
        decay_rate = self.kappa * weights.sum() / norm if self.kappa and norm else 0.0
        return weights, decay_rate

    def run_primal(self, max_steps: int) -> bool:
        """Update theta directly until `max_steps` in total. Return True if the gradient vanished before that."""
        X, y = self.X, self.y
        while self.step_count < max_steps:
            norm = sqrt(self.theta.dot(self.theta)) if self.kappa else 0.0
            weights, decay_rate = self._compute_gradient_terms(self.margins, norm)
            negative_gradient = (y * weights).dot(X)
            if decay_rate:
                negative_gradient -= decay_rate * self.theta
            if not negative_gradient.dot(negative_gradient) >= self.tolerance**2:
                return True
            self.theta = self.theta + self.step_size * negative_gradient
            self.margins = y * X.dot(self.theta)
            self.step_count += 1
        return False

    @limit_scipy_threads()
    def try_dual(self, max_steps: int) -> bool:
        """Run in the dual representation until `max_steps` in total, or until the gradient vanishes.

        Returns False, and leaves the state unchanged, if too much rounding error accumulated in the margins.
        """
        gram = _LazyGram(self.X, self.y)
        initial_squared_norm = self.theta.dot(self.theta)
        # The iterate is initial_weight * self.theta + step_size * sum_i dual_coef_i z_i.
        initial_weight = 1.0
        dual_coef = np.zeros(len(self.y))
        margins = self.margins.copy()
        norm = sqrt(initial_squared_norm)
        step_count = self.step_count
        while step_count < max_steps:
            weights, decay_rate = self._compute_gradient_terms(margins, norm)
            margin_direction = gram.multiply_vector(weights)
            squared_gradient_norm = weights.dot(margin_direction)
            if decay_rate:
                squared_gradient_norm += (decay_rate * norm) ** 2 - 2 * decay_rate * weights.dot(margins)
            if squared_gradient_norm < self.tolerance**2:
                break
            if decay_rate:
                decay = 1 - self.step_size * decay_rate
                initial_weight *= decay
                dual_coef *= decay
                margins *= decay
            dual_coef += weights
            margins += self.step_size * margin_direction
            if self.kappa:
                dual_term = self.step_size * dual_coef.dot(initial_weight * self.margins + margins)
                norm = np.sqrt(initial_weight**2 * initial_squared_norm + dual_term)
            step_count += 1
        theta = initial_weight * self.theta + (self.step_size * self.y * dual_coef).dot(self.X)
        exact_margins = self.y * self.X.dot(theta)
        if not np.abs(exact_margins - margins).max() <= _MAX_MARGIN_DRIFT * np.abs(exact_margins).max():
            return False
        self.theta = theta
        self.margins = exact_margins
        self.step_count = step_count
        return True

    def run_steps(self, max_steps: int) -> None:
        """Run up to `max_steps` steps in the cheaper representation."""
        n, d = self.X.shape
        if n <= _MAX_DUAL_ROWS_PER_COLUMN * d and max_steps > _INITIAL_PRIMAL_STEPS:
            has_converged = self.run_primal(_INITIAL_PRIMAL_STEPS)
            if has_converged or self.try_dual(max_steps):
                return
        self.run_primal(max_steps)


def gradient_descent(
    X: ArrayLike,
    y: ArrayLike,
    kappa: float = 0.0,
    step: float = 1.5,
    max_steps: int = 500,
    tolerance: float = 1e-8,
    mean_loss: bool = False,
    start: ArrayLike | None = None,
) -> Descent:
    """Run gradient descent on sum_i log(1 + exp(kappa |theta| - y_i <x_i, theta>)), with Chen & El Alaoui's defaults.

    Parameters
    ----------
    X : array of shape (n, d)
    y : array of n labels, each -1 or +1
    kappa : float
        The target margin.
    step : float
        The step size.
    max_steps : int
    tolerance : float
        The run stops when the gradient's norm is below this.
    mean_loss : bool
        Whether to divide the loss by n.
    start : array of length d, optional
        The initial point, which is zero by default.

    Returns
    -------
    Descent
        The unit vector `theta`, the last iterate's `norm`, the minimum `margin` of theta and the number of `steps`.
        A run need not reach the margin kappa, even where some vector does: `interpolates` is true if it did.

    Examples
    --------
    >>> from interpolab import gradient_descent
    >>> descent = gradient_descent([[2, 0], [0, 2]], [1, -1])
    >>> descent.theta.round(3), round(descent.margin, 3), descent.interpolates
    (array([ 0.707, -0.707]), 1.414, True)
    """
    X = to_real_array(X, "X", 2)
    y = validate_targets(X, y, labels=True)
    n, d = X.shape
    start = None if start is None else to_finite_array(start, "start", 1)
    if start is not None and len(start) != d:
        raise InputError(f"start has {len(start)} entries but X has {d} columns")
    if not (step > 0 and max_steps >= 1 and isfinite(kappa)):
        raise InputError(
            "gradient descent needs a finite kappa, step > 0 and max_steps >= 1, "
            f"not kappa={kappa}, step={step} and max_steps={max_steps}"
        )
    divisor = n if mean_loss else 1
    with np.errstate(all="ignore"):
        state = _DescentState(X, y, kappa, step / divisor, tolerance * divisor, start)
        state.run_steps(max_steps)
        norm = sqrt(state.theta.dot(state.theta))
        if not (norm > 0 and isfinite(norm + state.margins.dot(state.margins))):
            to_finite_array(X, "X", 2)  # This check is deferred, because it would dominate the time of a short run.
            if norm == 0 and state.step_count == 0:
                raise InputError(
                    f"the gradient at zero is below tolerance={tolerance:g}, so the iterate has no direction; "
                    "lower the tolerance or pass a non-zero start"
                )
            raise UncertifiedError(f"gradient descent ended at norm {norm:.1e}, so the iterate has no direction")
    margin = float(state.margins[state.margins.argmin()] / norm)
    return Descent(state.theta / norm, norm, margin, state.step_count, bool(margin >= kappa))
