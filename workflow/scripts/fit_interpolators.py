"""Compute one chunk of an experiment's trials, or one table of the theory."""

from interpolab.pipeline.jobs import job_context
from interpolab.pipeline.progress import ProgressWriter

arguments = snakemake.params.arguments
with job_context(snakemake, runs_plugins=bool(arguments["plugins"])):
    from interpolab.pipeline.chunk_runner import run_chunk  # numba reads the job's environment when it is imported.

    run_chunk(arguments, snakemake.threads, ProgressWriter(arguments["path"], snakemake.params.run["output_directory"]))
