"""`RunContext`, and the settings that identify a dataset's file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from interpolab.datasets.dataset import Dataset
from interpolab.experiments.costs import Shape

LOCATION_SETTINGS = ("path", "url", "sha256", "label_file", "test_path")  # They affect no result.


class DataFile(Protocol):
    """The settings that select a table or an image set."""

    @property
    def identity(self) -> str: ...


@dataclass(frozen=True)
class RunContext:
    """The resources and options of a run, which the generators and methods receive."""

    load_dataset: Callable[[Any], Dataset]  # Its argument is a `DataFile`.
    cvxpy_solver: str | None = None  # None selects the built-in solvers.
    threads: int = 1
    kernel_stores: Sequence[Mapping[str, Any]] = ()  # Descriptions of the kernel matrices that are stored in blocks.
    # It holds results that the trials and grid points of one call of `run_trials` share.
    cache: dict[Any, Any] = field(default_factory=dict)


DatasetShapes = Callable[[Any], Shape]  # It returns the shape of the dataset in a `DataFile`.
