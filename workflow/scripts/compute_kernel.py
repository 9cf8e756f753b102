"""Compute one block of a stored kernel matrix."""

from interpolab.pipeline.jobs import job_context

arguments = snakemake.params.arguments
with job_context(snakemake, runs_plugins=bool(arguments["chunk"]["plugins"])):
    from interpolab.pipeline.kernel_runner import compute_block  # numba reads the job's environment on import.

    compute_block(arguments, snakemake.threads)
