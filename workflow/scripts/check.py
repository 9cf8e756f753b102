"""Compare every analysis's numbers, verdicts and figure with its baseline."""

from interpolab.pipeline.jobs import job_context

baselines = snakemake.params.baselines
with job_context(snakemake, any(arguments["plugins"] for arguments in baselines["analyses"])) as log_message:
    from interpolab.pipeline.baselines import check_baselines

    log_message(check_baselines(baselines["analyses"], baselines["directory"]))
