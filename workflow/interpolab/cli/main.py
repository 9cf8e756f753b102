"""The `interpolab` command and its subcommands `run`, `show`, `stored` and `config`."""

import argparse
import gc
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from interpolab import __version__
from interpolab.common.errors import InputError, InterpolabError, PluginError
from interpolab.common.locations import PRESETS, PROJECT_ROOT
from interpolab.pipeline.environment import raise_gc_threshold

if TYPE_CHECKING:
    from interpolab.pipeline.plan import Plan


def _build_settings_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--preset", choices=PRESETS, help="quick runs at toy sizes; paper uses all of MNIST")
    parser.add_argument("--outdir", metavar="DIR", type=Path, help="the output directory (default: the current one)")
    repeatable: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    parser.add_argument("--configfile", "--configfiles", metavar="FILE", help="YAML settings to change", **repeatable)
    parser.add_argument("--config", "-C", metavar="KEY=VALUE", help="settings to change, as YAML values", **repeatable)
    return parser


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="interpolab", description="Reproduce, check and extend the figures of two papers on interpolating models."
    )
    parser.add_argument("--version", action="version", version=f"interpolab {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    run = commands.add_parser(
        "run",
        help="build the figures and verdicts",
        parents=[_build_settings_parser()],
        allow_abbrev=False,
        epilog="Other arguments go to Snakemake: options such as -n or --cores 4, and targets, "
        "which are extensions, check, accept or the name of an analysis.",
    )
    run.add_argument("--slurm", action="store_true", help="submit the jobs to a SLURM cluster")
    run.add_argument("--profile", metavar="DIR", action="append", help="Snakemake profile; overrides the built-in one")
    run.add_argument(
        "--default-resources",
        "--default-res",
        metavar="NAME=VALUE",
        nargs="*",
        action="extend",
        help="default resources of the jobs, added to those of the profiles",
    )
    run.add_argument("--report", metavar="FILE", type=Path, help="also write a self-contained HTML report")
    run.add_argument("--show-jobs", action="store_true", help="print Snakemake's description of every job")

    show = commands.add_parser(
        "show", help="print an analysis as a YAML block, to copy and edit", parents=[_build_settings_parser()]
    )
    show.add_argument("name", nargs="?", metavar="NAME", help="a built-in analysis, or one of your config files")

    stored = commands.add_parser("stored", help="list the stored trials", parents=[_build_settings_parser()])
    stored.add_argument(
        "--delete-unused",
        metavar="EXPERIMENT",
        nargs="*",
        help="delete the trials and datasets that these settings do not use; "
        "an experiment that they do not define is kept unless it is named here",
    )
    stored.add_argument(
        "--include-outdated",
        action="store_true",
        help="with --delete-unused, also delete trials that have the current settings "
        "but other code, library versions or data",
    )

    config = commands.add_parser("config", help="write the commented default settings, to edit")
    config.add_argument("file", type=Path, nargs="?", help="a file that does not exist yet (default: standard output)")
    return parser


def _extract_targets(options: argparse.Namespace) -> list[str]:
    """Remove from the list options in `options` the positional arguments that they consumed, and return those."""
    resources = getattr(options, "default_resources", None)
    targets = [word for word in (*options.config, *(resources or ())) if "=" not in word]
    targets += [word for word in options.configfile[1:] if not Path(word).is_file() and "." not in word]
    options.configfile = [Path(word) for word in options.configfile if word not in targets]
    options.config = [word for word in options.config if "=" in word]
    if resources:
        options.default_resources = [word for word in resources if "=" in word]
    if options.preset:
        options.config.append(f"preset={options.preset}")
    return targets


def _load_plan(options: argparse.Namespace, output_directory: Path) -> "Plan":
    from interpolab.pipeline.overrides import parse_overrides, serialize_overrides
    from interpolab.pipeline.plan import Plan

    overrides = parse_overrides(serialize_overrides(options.configfile, options.config))
    return Plan(overrides, Path.cwd(), output_directory, downloads_finished=True)


def _run_workflow(options: argparse.Namespace, snakemake_argv: list[str]) -> None:
    sys.path.append(str(Path(__file__).with_name("plugins")))  # Snakemake finds the logger plug-in on the path.
    from interpolab.cli.launcher import launch_workflow

    report = [f"--report={options.report}"] if options.report else []
    sys.exit(0 if launch_workflow(options, [*report, *_extract_targets(options), *snakemake_argv]) else 1)


def _show_analysis(options: argparse.Namespace) -> None:
    names = [*filter(None, [options.name]), *_extract_targets(options)]
    plan = _load_plan(options, Path.cwd())
    if len(names) != 1:
        raise InputError(f"show takes one NAME, and got {len(names)}; valid names: {', '.join(plan.analysis_names)}")
    print(plan.catalog.format_block(names[0]).rstrip("\n"))


def _manage_stored(options: argparse.Namespace) -> None:
    from interpolab.pipeline.cleanup import delete_unused, list_stored
    from interpolab.pipeline.lock import lock_directory

    if targets := _extract_targets(options):
        raise InputError(f"unrecognized argument: {targets[0]}")
    if options.include_outdated and options.delete_unused is None:
        raise InputError("--include-outdated needs --delete-unused")
    output_directory = (options.outdir or Path()).resolve(strict=True)
    plan = _load_plan(options, output_directory)
    print(list_stored(plan))
    if options.delete_unused is not None:
        with lock_directory(output_directory):
            print(delete_unused(plan, options.delete_unused, options.include_outdated))


def _write_config(path: Path | None) -> None:
    text = (PROJECT_ROOT / "config.yaml").read_text(encoding="utf-8")
    if path is None:
        print(text, end="")
    else:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)


def main() -> None:
    raise_gc_threshold()
    parser = _build_parser()
    options, unknown_argv = parser.parse_known_args()
    try:
        if options.command == "run":
            _run_workflow(options, unknown_argv)
        elif unknown_argv:
            parser.error(f"unrecognized arguments: {' '.join(unknown_argv)}")
        elif options.command == "show":
            _show_analysis(options)
        elif options.command == "stored":
            _manage_stored(options)
        else:
            _write_config(options.file)
    except (InterpolabError, PluginError, OSError) as error:
        from interpolab.pipeline.jobs import format_error

        sys.exit(f"interpolab: {format_error(error)}")
    except KeyboardInterrupt:
        sys.exit("interpolab: stopped; run the same command to resume")
    finally:
        gc.freeze()  # This skips the garbage collection at interpreter exit.
