"""Validate a table or an image set and store it as arrays, so that no other job parses it."""

from pathlib import Path

from interpolab.pipeline.config import load_settings
from interpolab.pipeline.dataset_sources import store_dataset
from interpolab.pipeline.jobs import job_context
from interpolab.pipeline.run_paths import RunPaths

arguments = snakemake.params.arguments
with job_context(snakemake, runs_plugins=bool(arguments["dataset"]["plugins"])):
    output_directory = Path(snakemake.params.run["output_directory"])
    paths = RunPaths(load_settings(arguments["overrides"]), arguments["working_directory"], output_directory)
    store_dataset(arguments["dataset"], paths, Path(snakemake.output.dataset))
