"""Write an analysis's summary table, verdicts and diagnostics."""

import json

from interpolab.pipeline.jobs import job_context

arguments = json.loads(snakemake.params.arguments)
with job_context(snakemake, runs_plugins=bool(arguments["plugins"])):
    from interpolab.pipeline.analysis_jobs import write_summary

    write_summary(arguments)
