"""Evaluate an analysis's claims on its trials so far."""

import json
from pathlib import Path

from interpolab.pipeline.jobs import job_context

arguments = json.loads(snakemake.params.arguments)
with job_context(snakemake, runs_plugins=bool(arguments["plugins"])):
    from interpolab.pipeline.analysis_jobs import write_interim_verdicts

    write_interim_verdicts(arguments, Path(snakemake.output.verdicts))
