"""`interpolab run`: validate and prepare a run, call Snakemake in this process, and print the verdicts."""

import argparse
import json
import os
import shlex
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from snakemake.cli import args_to_api
from snakemake.settings.types import Quietness
from snakemake.utils import available_cpu_count

from interpolab.cli.dry_run import PLANNED_JOBS, format_estimate
from interpolab.cli.snakemake_arguments import is_dry_run, is_local_run, parse_arguments, will_run_jobs
from interpolab.common.errors import InputError
from interpolab.common.files import compute_hash, write_bytes
from interpolab.common.locations import PREPARED_VARIABLE, STATE_DIRECTORY, WORKFLOW, WORKING_DIRECTORY_VARIABLE
from interpolab.pipeline.environment import get_allocator_settings, get_cache_directory, get_cache_variables
from interpolab.pipeline.gpus import expose_local_gpus
from interpolab.pipeline.jobs import kill_descendants
from interpolab.pipeline.lock import lock_directory
from interpolab.pipeline.manifest import check_can_overwrite_report
from interpolab.pipeline.overrides import COMMAND_LINE_KEY, load_command_plan, serialize_overrides
from interpolab.pipeline.progress import show_progress
from interpolab.pipeline.session import Session

_PREFIX_LINK_VARIABLE = "INTERPOLAB_PREFIX_LINK"


def _get_output_directory(options: argparse.Namespace, arguments: argparse.Namespace) -> Path:
    directories = {Path(directory).resolve() for directory in (options.outdir, arguments.directory) if directory}
    if len(directories) > 1:
        raise InputError("--outdir and --directory name different output directories; give only one of them")
    return directories.pop() if directories else Path.cwd()


def _restart_through_link(arguments: argparse.Namespace) -> None:
    """Replace this process by the same command, run through a temporary symbolic link to the Python environment.

    Snakemake puts the interpreter's path into shell commands unquoted, so that path must not need quotes.
    """
    if not is_local_run(arguments) or _PREFIX_LINK_VARIABLE in os.environ:
        raise InputError(
            f"Snakemake cannot start jobs with the interpreter {sys.executable!r}; "
            "install interpolab in an environment whose path has no spaces or special characters"
        )
    link = Path(tempfile.mkdtemp(prefix="interpolab-"), "environment")
    link.symlink_to(sys.prefix)
    python = str(link / os.path.relpath(sys.executable, sys.prefix))
    os.execve(python, [python, *sys.orig_argv[1:]], os.environ | {_PREFIX_LINK_VARIABLE: str(link)})


def _remove_link(link: Path) -> None:
    link.unlink()
    link.parent.rmdir()


def _forward_sigterm(signal_reader: socket.socket) -> None:
    while received := signal_reader.recv(1):
        if received[0] == signal.SIGTERM:
            kill_descendants()
            os.kill(os.getpid(), signal.SIGINT)  # On SIGINT, Snakemake cancels its cluster jobs.


@contextmanager
def _kill_jobs_on_sigterm() -> Iterator[None]:
    """Stop at once on SIGTERM, where Snakemake would wait for the running jobs."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.signal(signal.SIGTERM, lambda *_: None)
    signal.set_wakeup_fd(writer.fileno())
    threading.Thread(target=_forward_sigterm, args=(reader,), daemon=True).start()
    with writer:
        try:
            yield
        finally:
            signal.set_wakeup_fd(-1)


def _create_session(
    config_files: list[Path], assignments: list[str], targets: list[str], output_directory: Path
) -> tuple[Session, str]:
    """Return the session that builds `targets`, and its overrides in serialized form."""
    overrides = serialize_overrides(config_files, assignments)
    session = Session(load_command_plan(overrides, Path.cwd(), output_directory), targets)
    if session.is_filtered:  # `check`, `accept` and the report cover the analyses of the setting `figures`.
        overrides = serialize_overrides(config_files, [*assignments, f"figures={json.dumps(session.analysis_names)}"])
        session = Session(load_command_plan(overrides, Path.cwd(), output_directory), targets)
    return session, overrides


def _write_snakemake_config(overrides: str, preset: str, output_directory: Path) -> Path:
    """Write the only config file that Snakemake and its cluster jobs read, and return its path.

    The name is a hash of the content, so that a later run does not change the config of a job in the queue.
    """
    content = json.dumps({"preset": preset, COMMAND_LINE_KEY: overrides})
    path = output_directory / STATE_DIRECTORY / "config" / f"{compute_hash(content)}.json"
    write_bytes(path, content.encode())
    return path


def _get_logging_arguments(options: argparse.Namespace, arguments: argparse.Namespace) -> dict[str, Any]:
    """Return arguments that silence Snakemake's routine messages, unless `options` or `arguments` ask for them."""
    loggers = [*(arguments.logger or ()), *(["interpolab-jobs"] if is_dry_run(arguments) else ())]
    is_verbose = options.show_jobs or arguments.verbose or arguments.debug_dag or arguments.printshellcmds
    if is_verbose or arguments.logger:
        return {"logger": loggers}
    if will_run_jobs(arguments) or is_dry_run(arguments):
        loggers.append("interpolab")
    # On a cluster, only Snakemake's messages about rules report a failed job.
    if arguments.quiet is None and is_local_run(arguments):
        return {"logger": loggers, "quiet": {Quietness.RULES, Quietness.HOST, Quietness.REASON}}
    return {"logger": loggers}


def _get_report_arguments(arguments: argparse.Namespace) -> dict[str, Any]:
    if not arguments.report:
        return {}
    stylesheet = arguments.report_stylesheet or WORKFLOW / "report" / "style.css"
    return {"report": Path(arguments.report).absolute(), "report_after_run": True, "report_stylesheet": stylesheet}


def _get_resource_arguments(
    parser: argparse.ArgumentParser, arguments: argparse.Namespace, session: Session
) -> dict[str, Any]:
    """Return arguments that offer this host's cores and GPUs to the jobs of `session`, unless `arguments` do."""
    resource_arguments = {}
    if arguments.cores is None and arguments.jobs is None:
        resource_arguments["cores"] = available_cpu_count()
    if will_run_jobs(arguments) and is_local_run(arguments) and session.needs_gpu:
        resources = parser.parse_args(["--resources", f"gpu={expose_local_gpus()}"]).resources
        resources.update(arguments.resources or {})
        resource_arguments["resources"] = resources
    return resource_arguments


def launch_workflow(options: argparse.Namespace, argv: list[str]) -> bool:
    """Run the workflow with the command's `options` and Snakemake's targets and options `argv`; return its success."""
    parser, arguments = parse_arguments(options, argv)
    runs_jobs = will_run_jobs(arguments)
    if runs_jobs and shlex.quote(sys.executable) != sys.executable:
        _restart_through_link(arguments)

    with ExitStack() as stack:
        if link := os.environ.pop(_PREFIX_LINK_VARIABLE, None):
            stack.callback(_remove_link, Path(link))
        output_directory = _get_output_directory(options, arguments)
        config_files = [Path(file).absolute() for file in (*arguments.configfile, *options.configfile)]
        targets = [*arguments.targets, "write_report_pages"] if arguments.report else arguments.targets
        session, overrides = _create_session(
            config_files, [*(arguments.config or []), *options.config], targets, output_directory
        )
        # A command that runs no job leaves nothing in the output directory but Snakemake's own state.
        state_root = output_directory if runs_jobs else Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ |= get_allocator_settings() | get_cache_variables(state_root)
        os.environ[WORKING_DIRECTORY_VARIABLE] = os.getcwd()
        if arguments.report:
            check_can_overwrite_report(Path(arguments.report), [*config_files, *session.plan.input_files])
        outdated_outputs = []
        if runs_jobs or is_dry_run(arguments):
            session.validate_plan()
            if runs_jobs:
                stack.enter_context(lock_directory(output_directory))
                stack.enter_context(_kill_jobs_on_sigterm())
                session.prepare_inputs()
                os.environ[PREPARED_VARIABLE] = "1"
            else:
                session.check_resources()
            outdated_outputs = [str(path.relative_to(output_directory)) for path in session.list_outdated_outputs()]
        # Otherwise Snakemake writes its cache to the home directory.
        os.environ.setdefault("XDG_CACHE_HOME", str(get_cache_directory(state_root)))

        changes: dict[str, Any] = {
            "directory": output_directory,
            "configfile": [_write_snakemake_config(overrides, session.plan.settings.preset, state_root)],
            "config": [],
            "targets": session.targets,
            "forcerun": {*(arguments.forcerun or ()), *outdated_outputs},
            **_get_logging_arguments(options, arguments),
            **_get_report_arguments(arguments),
            **_get_resource_arguments(parser, arguments, session),
        }
        shows_progress = runs_jobs and "interpolab" in changes["logger"] and arguments.quiet is None
        with show_progress(session.estimate_jobs, output_directory) if shows_progress else nullcontext():
            succeeded = bool(args_to_api(argparse.Namespace(**vars(arguments) | changes), parser))
        if runs_jobs:
            print(session.finish_run(), end="")
        elif is_dry_run(arguments) and succeeded:
            print(format_estimate(session, PLANNED_JOBS), end="")
    return succeeded
