"""How far the target `check` lets a summary differ from its baseline."""

from dataclasses import dataclass

DESCENT_TOLERANCE = 5e-3  # Rounding errors can move a mean of gradient descent this far.
SAMPLING_TOLERANCE = 0.15  # Rounding errors change the trajectories of the sampler's chains.
DIAGNOSTIC_COLUMNS = ["probe", "value", "tolerance"]


@dataclass(frozen=True)
class Tolerance:
    """An absolute tolerance for the results of methods that amplify rounding errors, which differ between CPUs."""

    amount: float  # The largest absolute difference allowed.
    rows: str = ""  # A pandas query that selects the rows; empty selects all.
    columns: str = ".*"  # A regular expression that selects the columns.
    ignored: str = ""  # A column that is not compared.
