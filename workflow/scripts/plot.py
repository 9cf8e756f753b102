"""Draw an analysis's figure, and write it with its table and verdicts to the figures directory."""

import json

from interpolab.pipeline.jobs import job_context
from interpolab.pipeline.manifest import describe_backups

arguments = json.loads(snakemake.params.arguments)
with job_context(snakemake, runs_plugins=bool(arguments["plugins"])) as log_message:
    from interpolab.pipeline.analysis_jobs import write_figures

    if backups := write_figures(arguments):
        log_message(describe_backups(backups))
