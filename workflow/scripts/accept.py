"""Make the current figures, tables and verdicts the baselines."""

from interpolab.pipeline.baselines import accept_baselines
from interpolab.pipeline.jobs import job_context

baselines = snakemake.params.baselines
with job_context(snakemake, any(arguments["plugins"] for arguments in baselines["analyses"])) as log_message:
    log_message(accept_baselines(baselines["analyses"], baselines["directory"]))
