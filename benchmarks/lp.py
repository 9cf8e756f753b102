"""Each lp-norm problem against the fastest alternative implementation, and against cvxpy."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.io import loadmat
from scipy.signal import lfilter

from benchmarks import lp_references
from benchmarks.harness import Comparison, Timing, measure_fastest
from benchmarks.lp_references import Task
from interpolab.common.arrays import Array
from interpolab.solvers.lp_norm.matrices import DenseOrSparse

_REFERENCES: dict[str, Callable[[Task], Array]] = {
    "cvxpy, Clarabel": lp_references.solve_with_cvxpy,
    "L-BFGS": lp_references.solve_with_lbfgs,
    "lars_path": lp_references.solve_with_lars,
    "HiGHS": lp_references.solve_with_highs,
    "libsvm": lp_references.solve_with_libsvm,
    "Ridge": lp_references.solve_with_ridge,
    "celer": lp_references.solve_with_celer,
}
_CVXPY = "cvxpy, Clarabel"
_PATH = np.linspace(1, 2, 20).tolist()
_SMOOTH_PATH = _PATH[1:]  # L-BFGS does not support p = 1.
_SHORT_PATH = np.linspace(1, 2, 8).tolist()  # For data on which cvxpy takes seconds for each p.
_NEIGHBOUR_CORRELATION = 0.9
_FACTOR_COUNT = 5  # The number of latent factors that all correlated features share.
_ENTRIES_PER_SPARSE_ROW = 100
_WORD_COUNT_ROWS = 1500


@dataclass(frozen=True)
class Data:
    """A design matrix, which is generated if `shape` is given and read from a file otherwise."""

    source: str  # "Gaussian", "correlated", "sparse", or the name of a .mat file.
    shape: tuple[int, int] | None = None

    def __str__(self) -> str:
        return self.source if self.shape is None else "{} x {}".format(*self.shape) + f", {self.source}"

    @property
    def file(self) -> Path:
        return Path(os.environ.get("INTERPOLAB_DATA") or "data", f"{self.source}.mat")

    def load_arrays(self, rng: np.random.Generator) -> tuple[DenseOrSparse, Array]:
        if self.shape is None:
            return self._read_file(rng)
        n, d = self.shape
        if self.source == "sparse":
            density = _ENTRIES_PER_SPARSE_ROW / d
            sparse_X = sparse.random_array(self.shape, density=density, rng=rng, data_sampler=rng.standard_normal)
            return sparse_X.tocsc(), rng.standard_normal(n)
        X: Array = rng.standard_normal(self.shape)
        if self.source == "correlated":
            X = lfilter([np.sqrt(1 - _NEIGHBOUR_CORRELATION**2)], [1, -_NEIGHBOUR_CORRELATION], X)
            X += rng.standard_normal((n, _FACTOR_COUNT)) @ rng.standard_normal((_FACTOR_COUNT, d)) / 2
        return X, X[:, 0] + rng.standard_normal(n)

    def _read_file(self, rng: np.random.Generator) -> tuple[DenseOrSparse, Array]:
        arrays = loadmat(self.file)
        X = np.ascontiguousarray(arrays["X"], dtype=float)
        y = np.where(arrays["Y"].ravel() == 1, 1.0, -1.0)
        if self.source != "BASEHOCK":
            return X / np.linalg.norm(X, axis=0), y
        rows = rng.permutation(len(y))[:_WORD_COUNT_ROWS]
        return sparse.csc_array(X[rows]), y[rows]


@dataclass(frozen=True)
class Case:
    """One benchmarked call of `min_norm_path`, or of `max_margin_path` if `margin` is true."""

    data: Data
    ps: list[float]
    margin: bool = False
    intercept: bool = False
    least_squares: bool = False
    penalty_count: int = 0  # The penalties span two decades below the smallest one that makes the lasso zero.
    target_count: int = 1  # Target k has k tenths of its signs flipped.

    def __str__(self) -> str:
        problem = "max-margin" if self.margin else "least squares" if self.least_squares else "min-norm"
        if self.penalty_count:
            problem = "penalised" if self.penalty_count == 1 else f"{self.penalty_count} penalties"
        parts = [problem]
        parts.append(f"p={self.ps[0]:g}" if len(self.ps) == 1 else f"path of {len(self.ps)}")
        return ", ".join(parts + ([f"{self.target_count} targets"] if self.target_count > 1 else []))

    def make_task(self, seed: int) -> Task:
        X, y = self.data.load_arrays(np.random.default_rng(seed))
        n = len(y)
        y = np.sign(y) if self.margin else y
        if self.target_count > 1:
            y = np.column_stack([np.where(np.arange(n) < k * n / 10, -y, y) for k in range(self.target_count)])
        penalties = None
        if self.penalty_count:
            penalties = (np.abs(y @ X).max() / n * np.geomspace(1, 0.01, self.penalty_count + 1)[1:]).tolist()
        return Task(X, y, self.ps, self.margin, self.intercept, self.least_squares, penalties)


def measure_case(case: Case, seed: int, reference_name: str, use_reference: bool) -> Timing:
    solve = _REFERENCES[reference_name] if use_reference else lp_references.solve_with_interpolab
    solve(replace(case, data=Data("Gaussian", (10, 30)), ps=case.ps[-1:]).make_task(seed))  # A warm-up call.
    timing = measure_fastest(partial(solve, case.make_task(seed)))
    coefs = timing.answer.reshape(len(case.ps), -1, timing.answer.shape[-1])
    return Timing(timing.seconds, [np.linalg.norm(rows, p, axis=1) for rows, p in zip(coefs, case.ps, strict=True)])


def _build_comparisons(cases: list[tuple[Case, str]], seed: int) -> Iterator[Comparison]:
    for case, reference_name in cases:
        if case.data.shape is not None or case.data.file.exists():
            yield Comparison(
                str(case), str(case.data), reference_name, partial(measure_case, case, seed, reference_name)
            )


def _list_path_cases(data: Data) -> list[tuple[Case, str]]:
    """Return a min-norm path on `data` against L-BFGS, and the max-margin path, which has no such reference."""
    return [(Case(data, _SMOOTH_PATH), "L-BFGS"), (Case(data, _SMOOTH_PATH, margin=True), "")]


def build_comparisons(seed: int) -> Iterator[Comparison]:
    small = Data("Gaussian", (15, 150))
    paper = Data("Gaussian", (100, 5000))
    middle = Data("Gaussian", (500, 5000))
    genes = Data("leukemia")
    words = Data("BASEHOCK")
    cases = []
    for data in (paper, replace(paper, source="correlated"), genes, middle, replace(middle, source="correlated")):
        cases += _list_path_cases(data)
    cases += [(Case(paper, _SMOOTH_PATH, target_count=3), "L-BFGS")]
    cases += [(Case(data, _PATH, margin), _CVXPY) for data in (small, paper) for margin in (False, True)]
    cases += [(Case(data, [1]), "lars_path") for data in (paper, genes, middle)]
    cases += [(Case(paper, [1], margin=True), "HiGHS"), (Case(paper, [1]), _CVXPY)]
    cases += [(Case(data, [2], margin=True, intercept=True), "libsvm") for data in (paper, middle)]
    cases += [(Case(paper, [2], margin=True, intercept=True), _CVXPY), (Case(paper, [2]), "Ridge")]
    cases += [(Case(paper, [3]), "L-BFGS")]
    cases += [(Case(paper, [p], margin), _CVXPY) for p in (3, 10, np.inf) for margin in (False, True)]
    cases += [(Case(Data("Gaussian", (2000, 20)), [2], least_squares=True), "Ridge")]
    cases += [(Case(paper, [1], penalty_count=20), "celer")]
    cases += [(Case(paper, [p], penalty_count=1), _CVXPY) for p in (1, 1.5)]
    cases += [(Case(words, [1], margin=True), "HiGHS"), (Case(words, _PATH, margin=True), "")]
    cases += [(Case(words, _SHORT_PATH, margin=True), _CVXPY)]
    return _build_comparisons(cases, seed)


def build_large_comparisons(seed: int) -> Iterator[Comparison]:
    large = Data("Gaussian", (2000, 10_000))
    cases = _list_path_cases(large) + _list_path_cases(replace(large, source="correlated"))
    cases += [(Case(Data("Gaussian", (1000, 10_000)), [1]), "lars_path")]
    cases += [(Case(Data("sparse", (5000, 200_000)), ps, margin=True), "") for ps in (_SMOOTH_PATH, [1.0])]
    cases += [(Case(Data("Gaussian", (100, 10**6)), [1, 1.1]), "")]
    return _build_comparisons(cases, seed)
