"""Paths of the workflow's files, in a checkout or an installed wheel, and its environment variables."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
PROJECT_ROOT = PACKAGE / "bundle" if (PACKAGE / "bundle").is_dir() else PACKAGE.parents[1]
WORKFLOW = PROJECT_ROOT / "workflow"
SNAKEFILE = PROJECT_ROOT / "Snakefile"
STATE_DIRECTORY = Path("results", ".state")  # Relative to the output directory; holds the lock, progress and caches.
PRESETS = ("default", "quick", "paper")

# Environment variables that `interpolab run` sets for the Snakefile.
WORKING_DIRECTORY_VARIABLE = "INTERPOLAB_START"  # The user's working directory, which Snakemake changes.
PREPARED_VARIABLE = "INTERPOLAB_PREPARED"  # Set once the command holds the lock and has attempted the downloads.
