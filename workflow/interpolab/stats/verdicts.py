"""The result of testing one claim, and the verdict table that collects such results."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from math import nan
from pathlib import Path
from typing import Self

import pandas as pd

HOLDS, FAILS, INCONCLUSIVE, NOT_RUN = VERDICTS = ("holds", "fails", "inconclusive", "not run")
MEAN, MEDIAN, EXACT = "mean", "median", ""  # The values of the column `statistic`.
MIN_TRIALS = 10  # With fewer trials, every verdict is inconclusive.


@dataclass(frozen=True)
class ClaimResult:
    """One row of a verdict table, without the names of the figure and the claim."""

    verdict: str
    effect: float = nan
    uncertainty: float = nan  # The distance from the effect to the further of its 99% bounds.
    evidence: str = ""  # What the effect measures.
    method: str = ""
    trials: int | None = None
    statistic: str = EXACT
    note: str = ""  # What was excluded, and what would decide an inconclusive claim.

    def append_note(self, text: str) -> Self:
        """Return a copy with `text` appended to `note`."""
        return replace(self, note="; ".join(filter(None, [self.note, text])))


ClaimResults = Iterator[tuple[str, ClaimResult]]  # Pairs of a claim's name and its result.
COLUMNS = ["figure", "check", *(field.name for field in fields(ClaimResult)), "paper_settings"]


def select_verdict(holds: object, fails: object, trial_count: int) -> str:
    """Return the verdict for the test outcomes `holds` and `fails`, or inconclusive if `trial_count` is too small."""
    if trial_count < MIN_TRIALS:
        return INCONCLUSIVE
    if fails:
        return FAILS
    return HOLDS if holds else INCONCLUSIVE


def make_exact_result(holds: object, effect: float, evidence: str, method: str) -> ClaimResult:
    """Return the result for a claim with no sampling error, which fails unless it `holds`."""
    return ClaimResult(HOLDS if holds else FAILS, effect, 0.0, evidence, method)


def make_not_run_result(reason: str) -> ClaimResult:
    """Return the result for a claim that was not tested, with `reason` as its evidence."""
    return ClaimResult(NOT_RUN, evidence=reason)


def build_verdict_table(figure: str, results: Iterable[tuple[str, ClaimResult]], paper_settings: bool) -> pd.DataFrame:
    """Return one row for each of the named `results`. `figure` and `paper_settings` fill the columns of those names."""
    rows = [
        {"figure": figure, "check": claim_name, **vars(result), "paper_settings": paper_settings}
        for claim_name, result in results
    ]
    return pd.DataFrame(rows, columns=COLUMNS).astype({"trials": "Int64"})


def is_fully_decided(verdicts: pd.DataFrame) -> bool:
    """Return whether no row of `verdicts` is inconclusive."""
    return not (verdicts["verdict"] == INCONCLUSIVE).any()


def concatenate_verdicts(paths: Mapping[str, str | None]) -> bytes:
    """Return one CSV table from the verdict files `paths`, keyed by figure. A path of None gives a "not run" row."""
    lines = [",".join(COLUMNS).encode() + b"\n"]
    for figure, path in paths.items():
        if path is None:
            results = [("every claim and published curve", make_not_run_result("the dataset is unavailable"))]
            lines.append(build_verdict_table(figure, results, False).to_csv(index=False, header=False).encode())
        else:
            lines.append(Path(path).read_bytes().partition(b"\n")[2])
    return b"".join(lines)


def _format_verdict_row(row: Mapping[Hashable, object]) -> str:
    remarks = ["about the median" if row.get("statistic") == MEDIAN else "", row.get("note")]
    details = "; ".join(remark for remark in remarks if isinstance(remark, str) and remark)
    return f"    {row['verdict']}: {row['check']}" + (f" ({details})" if details else "")


def format_verdict_summary(figure: str, verdicts: pd.DataFrame, every_claim: bool) -> str:
    """Return the counts of the `verdicts` of `figure`, then a line for each failed claim, or for `every_claim`."""
    counts = verdicts["verdict"].value_counts()
    totals = ", ".join(f"{name} {counts[name]}" for name in VERDICTS if name in counts)
    listed_verdicts = verdicts if every_claim else verdicts[verdicts["verdict"] == FAILS]
    lines = map(_format_verdict_row, listed_verdicts.to_dict("records"))
    return "\n".join([f"  {figure:<22} {totals or 'no claims'}", *lines])
