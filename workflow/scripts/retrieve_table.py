"""Find the files of a public dataset on disk, or download them."""

from pathlib import Path

from interpolab.pipeline.config import load_settings
from interpolab.pipeline.dataset_sources import retrieve_dataset
from interpolab.pipeline.jobs import job_context
from interpolab.pipeline.run_paths import RunPaths

arguments = snakemake.params.arguments
with job_context(snakemake):
    output_directory = Path(snakemake.params.run["output_directory"])
    paths = RunPaths(load_settings(arguments["overrides"]), arguments["working_directory"], output_directory)
    retrieve_dataset(arguments["dataset"], paths)
