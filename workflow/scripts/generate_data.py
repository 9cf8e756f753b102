"""Write the samples of one trial of an experiment to a file."""

from pathlib import Path

from interpolab.pipeline.jobs import job_context

arguments = snakemake.params.arguments
with job_context(snakemake, runs_plugins=bool(arguments["plugins"])):
    from interpolab.pipeline.chunk_runner import write_samples

    write_samples(arguments, int(snakemake.wildcards.trial), Path(snakemake.output.samples))
