"""The command passes each of Snakemake's options on with its meaning, or refuses it."""

import argparse
import os
import re
import shutil
from types import SimpleNamespace

import pytest
import yaml

from interpolab import InputError, __version__
from interpolab.cli.snakemake_arguments import parse_arguments
from interpolab.pipeline.overrides import parse_overrides, reparse_config, serialize_overrides
from interpolab.pipeline.plan import RULES
from support import (
    COMMAND,
    QUICK,
    build_config,
    build_plan,
    get_error_line,
    get_mtimes,
    parse_job_counts,
    plan_analysis,
    prepare_run,
    run_command,
    run_interpolab,
)


def test_settings_and_the_directory_may_be_given_in_snakemakes_way(tmp_path):
    output = run_interpolab(
        tmp_path, "regression", "-C", "seed=1", *QUICK, "--directory", "other", "--dry-run", "--show-jobs"
    )
    assert plan_analysis("regression", seed=1, preset="quick").stages[0]["trials"].cache_key in output
    assert [str(path.relative_to(tmp_path)) for path in tmp_path.glob("*/*")] == ["other/.snakemake"]


def test_a_profile_in_the_environment_chooses_the_executor(small_copy):
    (small_copy / "site").mkdir()
    (small_copy / "site" / "config.yaml").write_text("executor: dryrun")
    before = get_mtimes(small_copy, "results/**/*")
    output = run_interpolab(small_copy, "mine", config=build_config(trials=5), SNAKEMAKE_PROFILE="site")
    assert parse_job_counts(output)["fit_interpolators"] == 1
    assert get_mtimes(small_copy, "results/**/*") == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--snakefile", "mine.yaml"], "--snakefile cannot be changed"),
        (["--outdir", "a", "-d", "b"], "--outdir and --directory"),
        (["--cores", "2", "--no-such-option"], "unrecognized arguments: --no-such-option"),
        (["--configfile", "mine.yaml"], "cannot read .*mine.yaml.*line 1"),
        (["--config", "regression={trails: 5}"], "unknown key 'trails' in regression"),
        (["--config", "seed=[1"], "cannot read --config seed"),
        (["--slurm", "--slurm-array-jobs", "all"], "--slurm-array-jobs is not supported"),
        (["--outdir", "mine.yaml/below"], "Not a directory"),
    ],
)
def test_an_invalid_option_is_one_line_and_writes_nothing(arguments, message, tmp_path):
    (tmp_path / "mine.yaml").write_text("a: [1")
    assert re.search(message, get_error_line(run_interpolab(tmp_path, "rates_regression", *arguments, succeeds=False)))
    assert [path.name for path in tmp_path.iterdir()] == ["mine.yaml"]


def test_a_read_only_directory_is_one_line(tmp_path):
    tmp_path.chmod(0o555)
    without_privilege = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    output = run_interpolab(tmp_path, "rates_regression", command=[*without_privilege, *COMMAND], succeeds=False)
    assert "Permission denied" in get_error_line(output)


def test_a_second_run_does_nothing_and_says_only_that_and_the_verdicts(small_copy):
    before = get_mtimes(small_copy, "figures/*") | get_mtimes(small_copy, "results/default/*/*/*/*")
    lines = run_interpolab(small_copy, "mine", config=build_config()).splitlines()
    assert [line.split()[0] for line in lines if line] == ["Nothing", "Verdicts,", "mine"]
    assert get_mtimes(small_copy, "figures/*") | get_mtimes(small_copy, "results/default/*/*/*/*") == before
    assert "/results/" in (small_copy / ".gitignore").read_text()


def test_an_unknown_target_is_named(tmp_path):
    assert "regresion" in run_interpolab(tmp_path, "regresion", succeeds=False)


def test_the_rules_are_those_whose_names_are_taken_and_have_no_lint(tmp_path):
    listed = set(re.findall(r"^(\w+)(?: \(|$)", run_interpolab(tmp_path, "--list-rules"), re.MULTILINE))
    assert listed == {*RULES, *build_plan().analysis_names}
    assert "Congratulations" in run_interpolab(tmp_path, "--lint")


def test_the_written_config_is_usable_and_never_overwritten(tmp_path):
    assert run_command([*COMMAND, "--version"], tmp_path) == f"interpolab {__version__}\n"
    assert "--preset" in run_command([*COMMAND, "run", "--help"], tmp_path)
    run_command([*COMMAND, "config", "mine.yaml"], tmp_path)
    assert "File exists" in run_command([*COMMAND, "config", "mine.yaml"], tmp_path, succeeds=False)
    (tmp_path / "comments.yaml").write_text("# nothing yet")
    changes = ["--config", "regression={trials: 5000}", "cntk={as_written: {test_size: null}}"]
    output = run_interpolab(tmp_path, "--configfile", "mine.yaml", "comments.yaml", "regression", *changes, "--dry-run")
    assert parse_job_counts(output)["fit_interpolators"] == 50


def test_a_dry_run_lists_every_job_with_no_data_on_disk_and_writes_nothing(tmp_path):
    options = ["--dry-run", "--config", "extensions=true"]
    jobs = parse_job_counts(run_interpolab(tmp_path, *options, INTERPOLAB_DATA="absent", INTERPOLAB_OFFLINE="0"))
    assert {"retrieve_table", "prepare_table", "fit_cntk", "sample_interpolators", "measure_tails"} < set(jobs)
    assert jobs["plot"] == len(build_plan().analysis_names)
    assert [path.name for path in tmp_path.iterdir()] == [".snakemake"]


def test_a_dry_run_ends_with_its_estimate_and_hides_snakemakes_tables(small_copy):
    (small_copy / "default").mkdir()  # Snakemake would take this for a workflow profile.
    output = run_interpolab(small_copy, "mine", "--dry-run", config=build_config(trials=2003, chunk=1000))
    jobs, core_hours, memory, disk = output.splitlines()
    assert jobs == "Jobs:        4 (fit_interpolators 2, summarise 1, plot 1)"
    assert float(core_hours.removeprefix("Core-hours:  about ")) > 0
    assert re.fullmatch(r"Peak memory: 1\.\d GB in one job", memory)
    assert disk == "Disk space:  about 2 MB"


def test_too_little_disk_space_is_an_error_before_any_job(working_directory, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10**6))
    prepare_run("regression", regression={"trials": 10})
    with pytest.raises(InputError, match=r"needs about \d+ MB in .*, and 1 MB is free"):
        prepare_run("regression", regression={"trials": 5000})


def test_default_resources_add_to_those_of_a_profile(working_directory):
    (working_directory / "site").mkdir()
    (working_directory / "site" / "config.yaml").write_text("default-resources: {qos: long, runtime: 7, mem_mb: 300}")
    options = argparse.Namespace(profile=["site"], slurm=True, default_resources=["slurm_account=lab", "mem_mb=500"])
    resources = parse_arguments(options, [])[1].default_resources
    expected = {"qos": "long", "runtime": "7", "slurm_account": "lab", "mem_mb": "500"}
    assert {name: str(resources[name].raw) for name in expected} == expected


def test_config_files_and_assignments_are_yaml_1_2(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text("lab: {names: [no, 010, '1e3', 1e3], seed: 1}")
    expected = {"names": ["no", 10, "1e3", 1000.0], "seed": 1}
    overrides = parse_overrides(serialize_overrides([path], ["lab={seed: 2, label: $p$, text: '1'}"]))
    assert overrides == {"lab": expected | {"seed": 2, "label": "$p$", "text": "1"}}
    # Plain Snakemake has parsed the file as YAML 1.1, and may pass one section of it to a module.
    config = yaml.safe_load(path.read_text())
    assert config["lab"]["names"][:2] == [False, 8]
    assert reparse_config(config, [path]) == {"lab": expected}
    assert reparse_config(config["lab"] | {"seed": 3}, [path]) == expected | {"seed": 3}
    path.write_text("seed: 1\nseed: 2")
    with pytest.raises(InputError, match=r"line 2.*seed"):
        reparse_config({"seed": 2}, [path])


def test_show_prints_a_block_that_can_be_run_under_another_name(working_directory):
    (block,) = yaml.safe_load(run_command([*COMMAND, "show", "classification"], working_directory))["experiments"]
    assert prepare_run("copy", experiments=[block | {"name": "copy"}]).estimate_jobs()
    assert "classification" in get_error_line(
        run_command([*COMMAND, "show", "clasification"], working_directory, False)
    )
