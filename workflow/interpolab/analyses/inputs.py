"""The tables that an analysis reads. The pipeline derives a cache key, files and jobs from each."""

from dataclasses import dataclass, field

from interpolab.experiments import costs
from interpolab.experiments.costs import Cost
from interpolab.experiments.experiment_config import ExperimentConfig, Parameters

_FIXED_POINTS_PER_ROW = {"overlaps": 3, "rates": 50}


@dataclass(frozen=True, kw_only=True)
class ExperimentInput:
    """One or more experiments whose rows form one table, which is computed in chunks of trials."""

    name: str  # Names the directory of the stored trials.
    experiments: list[ExperimentConfig] = field(default_factory=list)
    trials: int = 1
    chunk: int | None = 1  # Trials per job; None derives it from the estimated cost.
    stream: str = ""  # Inputs with the same stream draw the same data. It is empty if nothing is random.
    seed: int | None = None  # None uses the seed of the run.
    must_interpolate: bool = False  # Reject a dataset on which no trial has an interpolator.
    dedicated_solver: bool = False  # Ignore the setting `solver`.
    optional: bool = False  # Build the analysis without this table if its public dataset is unavailable.
    plot_only: bool = False  # Neither the summary nor the claims read this table.


@dataclass(frozen=True, kw_only=True)
class TheoryInput(ExperimentInput):
    """The fixed-point equations of Chen & El Alaoui, solved at each of `points`."""

    table: str  # A key of `theory.saddles.TABLES`: overlaps or rates.
    points: list[Parameters]

    @property
    def cost(self) -> Cost:
        """The estimated time and memory of the job that solves all points."""
        return costs.estimate_theory_cost(_FIXED_POINTS_PER_ROW[self.table] * len(self.points))
