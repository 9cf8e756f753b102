"""Concatenate the verdicts of a group of analyses."""

from pathlib import Path

from interpolab.pipeline.jobs import job_context
from interpolab.pipeline.manifest import Manifest, describe_backups
from interpolab.stats.verdicts import concatenate_verdicts

arguments = snakemake.params.arguments
with job_context(snakemake) as log_message:
    path = Path(snakemake.output.table)
    manifest = Manifest(path.parent, arguments["backup_directory"])
    backups = manifest.write_files(
        path.stem, snakemake.params.key, {path.name: concatenate_verdicts(arguments["files"])}
    )
    if backups:
        log_message(describe_backups(backups))
