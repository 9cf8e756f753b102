"""Kernel regression by conjugate gradients with a Nystrom preconditioner, which needs only products with the kernel.

The same code runs on numpy and CuPy arrays.
"""

from collections.abc import Callable, Sequence
from math import isqrt, log

import numpy as np

from interpolab.common.arrays import Array
from interpolab.kernels.block_matrix import SymmetricBlockMatrix
from interpolab.kernels.devices import get_array_module, to_host
from interpolab.kernels.kernel_solve import RESIDUAL_TOLERANCE, KernelFit, Solution, collect_solutions

_LANDMARK_JITTER = 1e-4  # Added to the landmarks' unit diagonal, so that float32 rounding leaves it positive definite.
_RESTART_REDUCTION = 1e-4  # Float32 products reduce the residual by this factor before it is recomputed in float64.
_PROBE_TOLERANCE = 1e-5  # A null vector leaves an entry of at least about 1 / sqrt(n) in the probe's residual.
_MIN_ITERATION_LIMIT = 300
_POINTS_PER_ITERATION = 100  # A direct solve costs about as much as n / 100 iterations.
_STARTUP_ITERATIONS = 25  # The residual may grow at first, so the rate of convergence is measured after these.


def count_landmarks(point_count: int) -> int:
    """Return the rank of the preconditioner for `point_count` training points."""
    return min(10 * isqrt(point_count), point_count // 2 + 1)


class _ScaledSystem:
    """The matrix S (K + ridge I) S, where the diagonal matrix S gives it a unit diagonal.

    S is zero for the points that `is_active` excludes, which removes their equations and their weights.
    """

    def __init__(self, kernel: SymmetricBlockMatrix, ridge: float, is_active: Array, threads: int) -> None:
        self.kernel = kernel
        self.ridge = ridge
        self.is_active = is_active
        self.threads = threads
        self.xp = get_array_module(kernel.device)
        variances = np.where(is_active, kernel.get_diagonal() + ridge, np.inf)
        self.scales = self.xp.asarray(variances[:, None] ** -0.5)

    def multiply_vectors(self, vectors: Array) -> Array:
        """Return the product with `vectors`, computed in the dtype of the kernel's blocks."""
        weights = self.scales * vectors
        product = self.kernel.multiply_vectors(weights.astype(self.kernel.dtype), self.threads)
        return self.scales * (product + self.ridge * weights)


def _build_preconditioner(system: _ScaledSystem, rng: np.random.Generator) -> Callable[[Array], Array]:
    """Return the function that applies (F F' + mu I)^-1 by Woodbury's identity.

    With A the matrix of `system` and m random landmarks, F = A[:, m] chol(A[m, m])^-T is its Nystrom approximation,
    and mu is the mean of the diagonal of A - F F'.
    """
    xp, kernel = system.xp, system.kernel
    active = np.flatnonzero(system.is_active)
    landmarks = np.sort(rng.choice(active, count_landmarks(len(active)), replace=False))
    device_landmarks, identity = xp.asarray(landmarks), xp.eye(len(landmarks))
    factor = xp.empty((len(kernel), len(landmarks)))
    for block_row, rows in enumerate(kernel.slices):
        factor[rows] = kernel.get_rows(block_row, landmarks)
    factor[device_landmarks] += system.ridge * identity
    factor *= system.scales
    factor *= system.scales[device_landmarks].T
    whitening = xp.linalg.inv(xp.linalg.cholesky(factor[device_landmarks] + _LANDMARK_JITTER * identity)).T
    for rows in kernel.slices:
        factor[rows] = factor[rows] @ whitening
    gram = factor.T @ factor
    shift = max(1 - float(xp.trace(gram)) / len(active), _LANDMARK_JITTER**2)
    inverse = xp.linalg.inv(gram + shift * identity)

    def apply_preconditioner(vectors: Array) -> Array:
        return (vectors - factor @ (inverse @ (vectors.T @ factor).T)) / shift

    return apply_preconditioner


def _divide_or_zero(numerators: Array, denominators: Array) -> Array:
    """Return the quotients, where a column that is solved exactly has 0 / 0."""
    return numerators / (denominators + (denominators == 0))


def _solve_system(
    system: _ScaledSystem, targets: Array, tolerances: Array, rng: np.random.Generator
) -> tuple[Array, Array] | None:
    """Return the weights a and the product K a, or None if the iteration does not converge.

    On return, no entry of the float64 residual `targets - (K + ridge I) a` exceeds its column's `tolerances`.
    """
    xp, scales = system.xp, system.scales
    try:
        precondition = _build_preconditioner(system, rng)
    except np.linalg.LinAlgError:
        return None
    targets, tolerances = xp.asarray(targets), xp.asarray(tolerances)
    inverse_scales = _divide_or_zero(xp.asarray(system.is_active[:, None], dtype=float), scales)
    iteration_limit = max(_MIN_ITERATION_LIMIT, len(targets) // _POINTS_PER_ITERATION)
    slowest_rate = log(RESIDUAL_TOLERANCE) / (iteration_limit - _STARTUP_ITERATIONS)

    def compute_excess(residuals: Array) -> float:
        """Return the largest ratio of an unscaled residual to its tolerance."""
        return float((xp.abs(residuals * inverse_scales) / tolerances).max())

    solution, fitted = xp.zeros(targets.shape), xp.zeros(targets.shape)
    residuals = scales * targets
    initial_excess = excess = compute_excess(residuals)
    iteration = 0
    while not excess <= 1:
        restart_excess = max(_RESTART_REDUCTION * excess, 0.9)  # Just below 1 leaves room for the products' rounding.
        directions, previous_products = xp.zeros(targets.shape), xp.ones(1)
        while not excess <= restart_excess:
            preconditioned = precondition(residuals)
            products = (residuals * preconditioned).sum(axis=0)
            directions = preconditioned + _divide_or_zero(products, previous_products) * directions
            images = system.multiply_vectors(directions)
            curvatures = (directions * images).sum(axis=0)
            steps = _divide_or_zero(products, curvatures)
            solution += steps * directions
            residuals -= steps * images
            previous_products, excess, iteration = products, compute_excess(residuals), iteration + 1
            allowed_excess = initial_excess * np.exp(slowest_rate * (iteration - _STARTUP_ITERATIONS))
            is_too_slow = iteration > _STARTUP_ITERATIONS and not excess <= allowed_excess
            if is_too_slow or iteration > iteration_limit or not float(curvatures.min()) >= 0:
                return None
        fitted = system.kernel.multiply_vectors(scales * solution, system.threads)
        residuals = scales * (targets - fitted - system.ridge * scales * solution)
        excess = compute_excess(residuals)
    return to_host(scales * solution), to_host(fitted)


def _solve_penalty(
    kernel: SymmetricBlockMatrix, ridge: float, targets: Array, first_copies: Array, threads: int
) -> Solution | None:
    """Solve (K + ridge I) a = targets, or return None if the iteration does not converge."""
    point_count, target_count = targets.shape
    rng = np.random.default_rng(0)  # It chooses the landmarks and the probe, which the solution does not depend on.
    sizes = np.abs(targets).max(axis=0)
    sizes[sizes == 0] = 1
    # Unit columns keep the float32 products in range.
    right_sides, tolerances = targets / sizes, np.full(target_count, RESIDUAL_TOLERANCE)
    is_active = kernel.get_diagonal() + ridge > 0
    if ridge == 0:
        # The least-squares fit to copies of a point is the fit to one of them with their mean target.
        is_active &= first_copies == np.arange(point_count)
        sums = np.zeros(targets.shape)
        np.add.at(sums, first_copies, right_sides)
        means = sums / np.maximum(np.bincount(first_copies, minlength=point_count), 1)[:, None]
        # Conjugate gradients can solve a singular system for some targets, but not for this random probe.
        right_sides = np.column_stack([means, rng.uniform(-1, 1, point_count)])
        tolerances = np.append(tolerances, _PROBE_TOLERANCE)
    if not is_active.any():
        return None
    solved = _solve_system(_ScaledSystem(kernel, ridge, is_active, threads), right_sides, tolerances, rng)
    if solved is None:
        return None
    weights, fitted = (columns[:, :target_count] for columns in solved)
    residuals = np.abs(right_sides[:, :target_count] - fitted - ridge * weights)[is_active].max(axis=0)
    return Solution(weights * sizes, fitted * sizes, residuals, rank=int(is_active.sum()), is_singular=False)


def fit_kernel_iteratively(
    kernel: SymmetricBlockMatrix, targets: Array, penalties: Sequence[float], first_copies: Array, threads: int = 1
) -> KernelFit | None:
    """Solve the problem of `fit_kernel` by preconditioned conjugate gradients, or return None if they do not converge.

    The products use the dtype of the blocks of `kernel`. The iteration restarts from the float64 residual, which is
    also the certificate. `first_copies` gives, for each training point, the index of the first point that equals it.
    """
    diagonal = kernel.get_diagonal()
    ridges = np.multiply(penalties, diagonal.sum())
    solutions = []
    for ridge in ridges:
        solution = _solve_penalty(kernel, float(ridge), targets, first_copies, threads)
        if solution is None:
            return None
        solutions.append(solution)
    return collect_solutions(solutions, diagonal, ridges, targets)
