"""Parsing of Snakemake's command-line arguments, which override the values in the workflow's profile."""

import argparse
import io
import os
from contextlib import redirect_stderr
from pathlib import Path

from snakemake.cli import parse_args

from interpolab.common.errors import InputError
from interpolab.common.locations import SNAKEFILE, WORKFLOW

# With any of these options Snakemake runs no job.
_NO_EXECUTION_OPTIONS = (
    *("dryrun", "lint", "print_compilation", "list_rules", "list_target_rules", "summary", "detailed_summary"),
    *("dag", "rulegraph", "filegraph", "d3dag", "archive", "containerize", "generate_unit_tests", "export_cwl"),
    *("list_changes", "list_input_changes", "list_params_changes", "list_untracked", "list_conda_envs"),
    *("unlock", "cleanup_metadata", "cleanup_shadow", "delete_all_output", "delete_temp_output"),
    *("conda_create_envs_only", "conda_cleanup_envs", "container_cleanup_images"),
)
_DEFAULT_WORKFLOW_PROFILE = Path("profiles", "default")


def _parse_with_profiles(
    options: argparse.Namespace, argv: list[str]
) -> tuple[argparse.ArgumentParser, argparse.Namespace]:
    """Parse `argv` with the workflow's profile and those in `options`. A later profile takes precedence."""
    user_profiles = options.profile or [os.environ.get("SNAKEMAKE_PROFILE") or "none"]
    profiles = [WORKFLOW / "profiles" / ("slurm" if options.slurm else "local"), *user_profiles]
    # Without --workflow-profile, Snakemake treats any file or directory named `default` as a workflow profile.
    workflow_profile = _DEFAULT_WORKFLOW_PROFILE if _DEFAULT_WORKFLOW_PROFILE.is_dir() else "none"
    defaults = [f"--snakefile={SNAKEFILE}", f"--workflow-profile={workflow_profile}"]
    messages = io.StringIO()
    try:
        with redirect_stderr(messages):  # Snakemake prints the profile names and errors to stderr.
            return parse_args([*defaults, *(f"--profile={name}" for name in profiles if name != "none"), *argv])
    except SystemExit:
        # The message follows "error: " or "Error: " on the last line of stderr.
        raise InputError(messages.getvalue().strip().rpartition("\n")[2].partition("rror: ")[2]) from None


def _strip_size_unit(resource_name: str) -> str:
    """Return the common name of resources that Snakemake treats as one, such as `mem`, `mem_mb` and `mem_mib`."""
    return resource_name.removesuffix("_mb").removesuffix("_mib")


def parse_arguments(options: argparse.Namespace, argv: list[str]) -> tuple[argparse.ArgumentParser, argparse.Namespace]:
    """Return Snakemake's parser and its arguments for `argv` and the command's own `options`."""
    parser, arguments = _parse_with_profiles(options, argv)
    if Path(arguments.snakefile) != SNAKEFILE:
        raise InputError(
            "--snakefile cannot be changed; run your own Snakefile with snakemake, "
            "and import the interpolab workflow into it as a module"
        )
    if isinstance(getattr(arguments, "slurm_array_jobs", None), str):  # An unset plug-in option is a sentinel.
        raise InputError(
            "--slurm-array-jobs is not supported: every job of an array gets the first one's memory and time limit; "
            "raise `chunk` to submit fewer jobs"
        )
    if options.default_resources is not None:
        # Snakemake would replace all the default resources of a profile, so they are merged by name.
        resources = parser.parse_args(["--default-resources", *options.default_resources]).default_resources
        given_names = [_strip_size_unit(assignment.partition("=")[0]) for assignment in options.default_resources]
        for name, value in (arguments.default_resources or {}).items():
            if _strip_size_unit(name) not in given_names:
                resources[name] = value
        arguments.default_resources = resources
    return parser, arguments


def is_dry_run(arguments: argparse.Namespace) -> bool:
    return bool(arguments.dryrun) or arguments.executor == "dryrun"


def is_local_run(arguments: argparse.Namespace) -> bool:
    return arguments.executor in (None, "local", "touch")


def will_run_jobs(arguments: argparse.Namespace) -> bool:
    return not is_dry_run(arguments) and not any(getattr(arguments, name, None) for name in _NO_EXECUTION_OPTIONS)
