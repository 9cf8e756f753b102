"""The cone program, gradient descent and the typical overlap, against direct implementations."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
from scipy import integrate, optimize, special

from benchmarks.harness import Comparison, Timing, measure_fastest
from interpolab.common.arrays import Array
from interpolab.datasets.synthetic import draw_signed_rows
from interpolab.solvers.cone.descent import gradient_descent
from interpolab.solvers.cone.program import cone_program
from interpolab.theory.overlaps import typical_overlap

_STEP = 1.5  # These three values are the paper's, and the defaults of gradient_descent.
_MAX_STEPS = 500
_TOLERANCE = 1e-8


def _draw_sample(size: tuple[int, int], seed: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    y = rng.choice([-1.0, 1.0], size[0])
    return y[:, None] * draw_signed_rows(rng, "gmm", *size, 1), y


def measure_cone_program(size: tuple[int, int], kappa: float, seed: int, use_reference: bool) -> Timing:
    X, y = _draw_sample(size, seed)
    solver = "CLARABEL" if use_reference else None
    cone_program(np.eye(2), [1, 1], 0, solver)  # This warm-up call triggers the imports.
    timing = measure_fastest(partial(cone_program, X, y, kappa, solver))
    return Timing(timing.seconds, y @ X @ timing.answer)


def _run_reference_descent(X: Array, y: Array, mean_loss: bool) -> Array:
    theta = np.zeros(X.shape[1])
    for _ in range(_MAX_STEPS):
        gradient = -(y * special.expit(-y * (X @ theta))) @ X / (len(y) if mean_loss else 1)
        if np.linalg.norm(gradient) < _TOLERANCE:
            break
        theta -= _STEP * gradient
    return theta / np.linalg.norm(theta)


def measure_descent(size: tuple[int, int], mean_loss: bool, seed: int, use_reference: bool) -> Timing:
    """Return the mean time over several samples of shape `size`, because the step count varies from 1 to 500."""
    solve = _run_reference_descent if use_reference else lambda X, y, mean: gradient_descent(X, y, mean_loss=mean).theta
    timings = [
        measure_fastest(partial(solve, *_draw_sample(size, seed + k), mean_loss)) for k in range(1 if mean_loss else 6)
    ]
    return Timing(float(np.mean([timing.seconds for timing in timings])), timings[0].answer)


def _compute_saddle_residuals(unknowns: Array, model: str, alpha: float) -> list[float]:
    """Return the residuals of equations (3.13-16) at kappa = 0 and snr = 1. `unknowns` is (logit(x), logit(q))."""
    x, q = special.expit(unknowns)

    def evaluate_integrand(points: Array) -> Array:
        s, z = points.T
        v = -(x * s + np.sqrt((1 - x * x) * q) * z) / np.sqrt((1 - x * x) * (1 - q))
        hazard = np.sqrt(2 / np.pi) / special.erfcx(v / np.sqrt(2))
        tilt = np.exp(s - 0.5) if model == "gmm" else 2 * special.expit(s)  # The density of S over a Gaussian's.
        h = 1 if model == "gmm" else special.expit(-s)
        return (tilt * np.exp(-(s * s + z * z) / 2) / (2 * np.pi) * np.array([h * hazard, hazard**2])).T

    first, second = integrate.cubature(evaluate_integrand, [-9, -9], [9, 9], rtol=1e-8).estimate
    return [x / np.sqrt(1 - x * x) - alpha * np.sqrt(1 - q) * first, q / (1 - q) - alpha * second]


def measure_typical_overlap(model: str, alpha: float, use_reference: bool) -> Timing:
    if use_reference:
        return measure_fastest(
            lambda: special.expit(optimize.fsolve(_compute_saddle_residuals, [-1, -1], (model, alpha))[0])
        )
    return measure_fastest(lambda: typical_overlap(model, alpha, 0, 1).x)


def build_comparisons(seed: int) -> Iterator[Comparison]:
    programs = [(20, 50, 0.0), *((500, 1000, kappa) for kappa in (0, 0.3, -0.5)), (600, 300, 0), (1600, 3000, 0)]
    for n, d, kappa in programs:
        yield Comparison(
            f"LP, kappa={kappa:g}", f"{n} x {d}", "cvxpy, Clarabel", partial(measure_cone_program, (n, d), kappa, seed)
        )
    for (n, d), loss in product([(20, 50), (30, 3000), (3000, 30), (500, 1000), (3000, 3000)], ("summed", "mean")):
        run = partial(measure_descent, (n, d), loss == "mean", seed)
        yield Comparison(f"GD, {loss} loss", f"{n} x {d}", "direct numpy", run)
    for model, alpha in product(("gmm", "logistic"), (0.1, 1.0)):
        run = partial(measure_typical_overlap, model, alpha)
        yield Comparison(f"typical overlap, {model}", f"alpha={alpha:g}", "scipy cubature, fsolve", run)
