"""Estimates of the time and memory of each kind of work, fitted to runs on one core."""

from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod

from interpolab.common.errors import InputError
from interpolab.common.validation import check_memory
from interpolab.datasets.dataset import Dataset

TEST_ROW_COUNT = 2000  # The size of the test set of generated data, where no formula gives the risk.
FEATURE_BLOCK_ENTRIES = 2**23  # Rows are mapped and scored in blocks of at most this many features.
_INTERPRETER_MB = 400  # The memory of Python and the libraries.
_MB_PER_NUMBER = 8e-6
_CVXPY_SLOWDOWN = 1500
_DENSE_COPY_COUNT = 5  # An estimator holds about this many copies of a dense array.


@dataclass(frozen=True)
class Cost:
    seconds: float = 0.0  # The time of each trial.
    megabytes: float = 0.0  # Excludes the memory of the Python interpreter.
    setup_seconds: float = 0.0  # The time that each job spends once.

    def __add__(self, other: "Cost") -> "Cost":
        """Return the cost of this work followed by `other`, which reuses its memory."""
        return Cost(
            seconds=self.seconds + other.seconds,
            megabytes=max(self.megabytes, other.megabytes),
            setup_seconds=self.setup_seconds + other.setup_seconds,
        )

    def add_concurrent(self, other: "Cost") -> "Cost":
        """Return the cost of this work and `other`, if both hold their memory at the same time."""
        return replace(self + other, megabytes=self.megabytes + other.megabytes)

    @property
    def job_megabytes(self) -> int:
        return round(_INTERPRETER_MB + self.megabytes)

    def estimate_job_seconds(self, trial_count: int) -> float:
        return 1 + self.setup_seconds + trial_count * self.seconds


@dataclass(frozen=True)
class Shape:
    """The size of a training set. A sparse one stores fewer than n * d `entries`."""

    n: int
    d: int
    entries: int
    test_rows: int = 0  # The number of test rows, if the generator fixes it.
    dataset_rows: int = 0  # The number of rows that samples are drawn from, if they come from a fixed dataset.
    training_rows: int = 0  # The number of leading rows of that dataset that a trial may train on.


def get_dataset_shape(dataset: Dataset) -> Shape:
    """Return the shape of `dataset`. The features of an image are its pixels."""
    return Shape(dataset.X.shape[0], prod(dataset.X.shape[1:]), dataset.X.size, dataset.test_row_count)


def can_allocate_dense(row_count: int, column_count: int) -> bool:
    """Return True if this machine's memory holds an estimator's working copies of a dense array of this shape."""
    with suppress(InputError):
        check_memory(8 * _DENSE_COPY_COUNT * row_count * column_count, "the dense array")
        return True
    return False


def densify_shape(shape: Shape) -> Shape:
    """Return the shape that a method has to process if it receives sparse tables as dense arrays where they fit."""
    dense_entries = shape.n * shape.d
    is_densified = shape.entries < dense_entries and can_allocate_dense(shape.n, shape.d)
    return replace(shape, entries=dense_entries) if is_densified else shape


def _scale_for_cvxpy(cost: Cost, shape: Shape) -> Cost:
    return Cost(cost.seconds * _CVXPY_SLOWDOWN, cost.megabytes + 5e-4 * shape.entries + 0.05 * shape.d)


def estimate_draw_cost(shape: Shape, copy_count: float) -> Cost:
    """Estimate the cost of drawing a sample of `shape` that is held in memory `copy_count` times."""
    return Cost(
        3e-5 + 1e-8 * shape.entries + 1e-9 * shape.test_rows * shape.d,
        _MB_PER_NUMBER * (copy_count * shape.entries + shape.test_rows * shape.d),
    )


def estimate_path_cost(shape: Shape, fit_count: int, path_count: int, use_cvxpy: bool) -> Cost:
    """Estimate the cost of `path_count` lp-norm paths with `fit_count` values of p each."""
    rows = min(shape.n, 3 * shape.d)
    product_seconds = 2e-9 * shape.entries
    factorisation_seconds = 1e-10 * rows**3 * min(shape.d / rows, 2)
    seconds = path_count * (fit_count + 6) * (5e-5 + product_seconds + factorisation_seconds)
    number_count = 2 * shape.entries + (2 * fit_count * path_count + 12) * shape.d + 6 * rows**2
    cost = Cost(seconds, _MB_PER_NUMBER * number_count)
    return _scale_for_cvxpy(cost, shape) if use_cvxpy else cost


def estimate_pass_cost(shape: Shape, pass_count: float, use_cvxpy: bool = False) -> Cost:
    """Estimate the cost of `pass_count` products of the data with a vector."""
    cost = Cost(pass_count * (5e-6 + 1.5e-10 * shape.entries), _MB_PER_NUMBER * _DENSE_COPY_COUNT * shape.entries)
    return _scale_for_cvxpy(cost, shape) if use_cvxpy else cost


def estimate_feature_map_cost(shape: Shape, width: int) -> Cost:
    """Estimate the cost of mapping the training and test rows to `width` random features."""
    test_rows = shape.test_rows or TEST_ROW_COUNT
    seconds = width * (2e-8 * shape.d + (shape.n + test_rows) * (2e-8 + 4e-11 * shape.d))
    feature_count = width * shape.n + min(width * test_rows, FEATURE_BLOCK_ENTRIES)
    return Cost(seconds, _MB_PER_NUMBER * (width * shape.d + 3 * feature_count + 2 * shape.n**2))


def estimate_sampler_cost(n: float, d: int, draw_count: int) -> Cost:
    """Estimate the cost of two billiard chains of `draw_count` draws, with their burn-in, for n rows in dimension d."""
    trajectory_count = 2 * (draw_count + 20)
    number_count = 4 * n * (n + d) + 8 * draw_count * d
    return Cost(trajectory_count * (3e-5 + 1.5e-9 * n * (n + d)), _MB_PER_NUMBER * number_count)


def estimate_theory_cost(point_count: float) -> Cost:
    """Estimate the cost of solving the theory's fixed-point equations at `point_count` points."""
    return Cost(setup_seconds=0.02 * point_count)
