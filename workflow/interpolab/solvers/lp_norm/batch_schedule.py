"""The order in which batched L-BFGS solves a path of p values, and the warm start of each solve.

The path is solved from coarse to fine. A subgrid of p is solved first. Each later round halves the spacing, and starts
from a polynomial in 1 / p through the nearest solutions.
"""

from dataclasses import dataclass
from math import ceil, log

import numpy as np
from scipy.linalg import LinAlgError

from interpolab.common.arrays import vector_max
from interpolab.solvers.lp_norm.batched_lbfgs import BatchedLBFGS, BatchItem
from interpolab.solvers.lp_norm.hessian import Gram
from interpolab.solvers.lp_norm.newton import COARSE_TOLERANCE, NewtonContinuation, compute_lagrange_weights
from interpolab.solvers.lp_norm.problem import Problem, compute_dual_exponent

_MIN_BATCH_SIZE = 8
_MAX_BATCH_ENTRIES = 2**21  # The limit on batch size times d, unless the batch would be below _MIN_BATCH_SIZE.
_CONTINUATION_Q_RATIO = 1.5  # The ratio of q between consecutive warm-start solves.
_WARM_START_TOLERANCE = 0.1
_FIRST_ROUND_NODES = 3  # The number of interpolation nodes for an initial point in the first round.
_REFINEMENT_NODES = 8  # The number in later rounds.
_FIRST_ROUND_SIZE = 25  # The approximate maximum number of p values in the first round.


@dataclass(frozen=True)
class BatchPlan:
    """The values of p that batched L-BFGS solves, and its options."""

    tolerances: dict[float, float]  # The tolerance for each p, by increasing p.
    use_continuation: bool  # Whether coarse solves from p = 2 give the warm starts. It helps if Hessians are expensive.
    max_unconverged: int  # The number of items per batch that may be left to other algorithms.


def solve_in_batches(problems: list[Problem], plan: BatchPlan, gram: Gram) -> list[dict[float, BatchItem]]:
    """Run `plan` and return the items of each of `problems`, keyed by p. The dicts are empty if a warm start fails."""
    tolerances = plan.tolerances
    no_items: list[dict[float, BatchItem]] = [{} for _ in problems]
    try:
        warm_starts = [[_make_l2_item(problem, gram, plan)] for problem in problems]
    except LinAlgError:
        return no_items
    ps = list(tolerances)
    if plan.use_continuation and ps[0] < 2:
        _extend_warm_starts(warm_starts, compute_dual_exponent(ps[0]), gram)
        if any(items[0].violation > _WARM_START_TOLERANCE for items in warm_starts):
            return no_items

    stride = 2 ** max(ceil(log(len(ps) / _FIRST_ROUND_SIZE, 2)), 0)
    first_round_ps = sorted({*ps[:stride], *ps[::stride], ps[-1], *(p for p in ps if p >= 2)})
    solved = [
        [_interpolate_item(items, p, tolerances[p], _FIRST_ROUND_NODES if p < 2 else 1) for p in first_round_ps]
        for items in warm_starts
    ]
    _solve_items(solved, gram, max_unconverged=plan.max_unconverged, float64_only=False)
    while stride > 1:
        stride //= 2
        new_ps = [p for p in ps[::stride] if p not in {item.p for item in solved[0]}]
        added = [[_interpolate_item(items, p, tolerances[p], _REFINEMENT_NODES) for p in new_ps] for items in solved]
        _solve_items(added, gram, max_unconverged=plan.max_unconverged, float64_only=True)
        solved = [items + new_items for items, new_items in zip(solved, added, strict=True)]
    return [{item.p: item for item in items} for items in solved]


def _make_l2_item(problem: Problem, gram: Gram, plan: BatchPlan) -> BatchItem:
    """Return a coarse item for `problem` at p = 2, initialised with inv(XX') y."""
    preconditioner = gram.default_preconditioner
    if plan.use_continuation and problem.max_margin and gram.low_rank_preconditioner is not None:
        # On strongly correlated rows, L-BFGS can stall if its initial point is inv(XX') y clipped to y * mu >= 0.
        point = NewtonContinuation(problem, gram).solve_dual(2.0, COARSE_TOLERANCE)
        if point is not None:
            return BatchItem(problem, 2.0, point.multipliers, preconditioner, _WARM_START_TOLERANCE)
    targets = problem.make_dual_feasible(problem.y) / vector_max(np.abs(problem.y))
    initial_point = preconditioner.inverse.dot(targets.astype(preconditioner.inverse.dtype)).astype(float)
    return BatchItem(problem, 2.0, initial_point, preconditioner, _WARM_START_TOLERANCE)


def _extend_warm_starts(warm_starts: list[list[BatchItem]], max_q: float, gram: Gram) -> None:
    """Append coarse solutions at geometrically increasing q, up to `max_q`, to each problem's list in `warm_starts`.

    These iterations are cheap, because each batch has only one item per problem.
    """
    step_count = ceil(log(max_q / 2, _CONTINUATION_Q_RATIO))
    _solve_items(warm_starts, gram, max_unconverged=0, float64_only=False)
    for q in np.geomspace(2, max_q, step_count + 1)[1:].tolist():
        if any(items[-1].violation > _WARM_START_TOLERANCE for items in warm_starts):
            return
        for items in warm_starts:
            items.append(_interpolate_item(items, compute_dual_exponent(q), _WARM_START_TOLERANCE, node_count=2))
        _solve_items([items[-1:] for items in warm_starts], gram, max_unconverged=0, float64_only=False)


def _interpolate_item(solved: list[BatchItem], p: float, tolerance: float, node_count: int) -> BatchItem:
    """Return an item at `p` that starts on the polynomial through the `node_count` nearest items of `solved`.

    It inherits the preconditioner of the nearest one.
    """
    nearest = sorted(solved, key=lambda item: abs(item.p - p))[:node_count]
    weights = compute_lagrange_weights([1 / item.p for item in nearest], 1 / p)
    initial_point = np.dot(weights, [item.multipliers for item in nearest])
    return BatchItem(nearest[0].problem, p, initial_point, nearest[0].preconditioner, tolerance)


def _solve_items(groups: list[list[BatchItem]], gram: Gram, *, max_unconverged: int, float64_only: bool) -> None:
    """Solve all items of `groups` in place, in equal batches of bounded memory."""
    items = [item for group in groups for item in group]
    batch_count = ceil(len(items) / max(_MAX_BATCH_ENTRIES // gram.problem.X.shape[1], _MIN_BATCH_SIZE))
    for batch_index in range(batch_count):
        start, stop = (boundary * len(items) // batch_count for boundary in (batch_index, batch_index + 1))
        BatchedLBFGS(gram, items[start:stop], float64_only=float64_only).solve_batch(max_unconverged)
