"""Internal methods that measure the whole set of interpolators, for comparison with Chen & El Alaoui's theory."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np

from interpolab.common.arrays import Array, to_dense
from interpolab.common.errors import NotInterpolableError
from interpolab.common.schema import Count, Number
from interpolab.experiments.context import RunContext
from interpolab.experiments.costs import Cost, Shape
from interpolab.experiments.generators.branches import SignedRows
from interpolab.experiments.methods.base import Method
from interpolab.experiments.methods.directions import Typical, UnitClassifier
from interpolab.experiments.samples import FitResult, FitStatus, Sample

_HISTOGRAM_DRAW_COUNT = 10  # This many single draws of each chain are reported.
_PARTICLE_SECONDS = 0.008  # The time of one splitting run at d = 400. It grows as about d^2.5.


class TwoChainSampler(Typical):
    """Scores all draws of `typical`, and reports their spread and the overlap q of its chains. The signal is e_1."""

    def fit_binary(self, X: Array, y: Array, sample: Sample, context: RunContext) -> UnitClassifier:
        from interpolab.solvers.sampling.sampler import sample_chains

        chains = sample_chains(X, y, self.kappa, self.draws, sample.copy_rng())
        overlaps = chains.draws[..., 0]
        orthogonal = chains.draws[..., 1:]
        first, second = (orthogonal / np.linalg.norm(orthogonal, axis=-1, keepdims=True)).mean(axis=1)
        histogram_draws = overlaps[:, np.arange(_HISTOGRAM_DRAW_COUNT) * self.draws // _HISTOGRAM_DRAW_COUNT].ravel()
        columns = {
            "q": first @ second,
            "spread": overlaps.std(ddof=1),
            "clearance": (chains.draws @ X.T * y).min() - self.kappa,  # Uniform draws approach some constraint.
            "rhat": chains.rhat,
            "effective_size": chains.effective_size,
            **{f"draw_{k}": overlap for k, overlap in enumerate(histogram_draws)},
        }
        status = FitStatus.INTERPOLATES if chains.mixed else FitStatus.UNMIXED
        return UnitClassifier(chains.draws.reshape(-1, X.shape[1]), status, columns)


class LogFraction(Method):
    """Reports the column `measured`: log(fraction) / d, estimated by multilevel splitting on `SignedRows`.

    For `volume` it is the fraction of the sphere that interpolates. For `uniform` and `posterior` it is the fraction
    of that measure with an overlap of at least x, and gives -inf if there is none.
    """

    batched_parameters = ("x",)

    measure: Literal["volume", "uniform", "posterior"]
    x: Number | None = None
    kappa: Number
    particles: Count

    def estimate_cost(self, shape: Shape, fit_count: int, sample_count: int, use_cvxpy: bool) -> Cost:
        seconds = _PARTICLE_SECONDS * self.particles * sample_count * (shape.d / 400) ** 2.5
        return Cost(seconds, 1e-4 * (shape.n + shape.d) ** 2)

    def _estimate_log_fractions(self, sample: Sample, overlaps: Array) -> Array | float:
        from interpolab.solvers.sampling.measures import build_posterior_measure, build_uniform_measure
        from interpolab.solvers.sampling.splitting import estimate_log_tails, estimate_log_volume

        generator = sample.generator
        assert isinstance(generator, SignedRows)
        rows = to_dense(sample.X)
        signal = np.eye(1, generator.d)[0]
        start_rng, volume_rng, uniform_rng, posterior_rng = sample.copy_rng().spawn(4)
        if self.measure == "posterior":
            posterior = build_posterior_measure(rows, generator.law, generator.snr)
            return estimate_log_tails(posterior, signal, overlaps, posterior_rng, self.particles)
        uniform = build_uniform_measure(rows, self.kappa, start_rng)  # It raises if nothing interpolates.
        if self.measure == "volume":
            return estimate_log_volume(rows, self.kappa, volume_rng, self.particles)
        return estimate_log_tails(uniform, signal, overlaps, uniform_rng, self.particles)

    @classmethod
    def fit_batch(cls, methods: Sequence[Self], samples: Sequence[Sample], context: RunContext) -> list[FitResult]:
        (sample,) = samples  # `SignedRows` has no batched parameters.
        try:
            log_fractions = methods[0]._estimate_log_fractions(
                sample, np.array([method.x for method in methods], float)
            )
        except NotInterpolableError:
            return [FitResult(FitStatus.NO_INTERPOLATOR, columns={"measured": np.nan})]
        return [FitResult(FitStatus.FITTED, columns={"measured": log_fractions / sample.X.shape[1]})]
