"""The last lines of a dry run: its jobs, core-hours, peak memory and disk space."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from interpolab.pipeline.plan import RULES
from interpolab.pipeline.session import Session, format_bytes


class PlannedJob(NamedTuple):
    rule: str
    outputs: list[str]  # Relative to the output directory.
    megabytes: object  # An integer, if the rule requests memory and Snakemake could evaluate the request.


PLANNED_JOBS: list[PlannedJob] = []  # The logger plug-in `interpolab_jobs` appends to this list.


def format_estimate(session: Session, planned_jobs: list[PlannedJob]) -> str:
    """Return the cost of those `planned_jobs` of `session` that run a script, or "" if there are none."""
    jobs = [job for job in planned_jobs if job.outputs or job.rule in ("check", "accept")]
    if not jobs:
        return ""
    counts = Counter(job.rule for job in jobs)
    rule_counts = ", ".join(f"{rule} {counts[rule]:,}" for rule in sorted(counts, key=RULES.index))
    outputs = {Path(session.plan.paths.output_directory, output) for job in jobs for output in job.outputs}
    estimates = [estimate for path, estimate in session.estimate_jobs(include_stored=True).items() if path in outputs]
    core_hours = sum(estimate.seconds for estimate in estimates) / 3600
    peak_megabytes = max((job.megabytes for job in jobs if isinstance(job.megabytes, int)), default=0)
    lines = [
        f"Jobs:        {len(jobs):,} ({rule_counts})",
        f"Core-hours:  about {float(f'{core_hours:.2g}'):,g}",
        f"Peak memory: {format_bytes(1e6 * peak_megabytes)} in one job",
        f"Disk space:  about {format_bytes(sum(estimate.disk_bytes for estimate in estimates))}",
    ]
    if "judge" in counts:
        lines.append("With `until_decided`, these cover only the next stage of trials.")
    return "\n".join(lines) + "\n"
