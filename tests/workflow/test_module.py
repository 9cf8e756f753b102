"""Plain Snakemake, with our Snakefile as a module of another."""

import os
import shutil

import pytest
import yaml

from support import (
    PLUGIN,
    SNAKEMAKE,
    build_config,
    get_error_line,
    get_mtimes,
    pop_fit_counts,
    run_command,
    write_table_file,
)

PARENT = """
from interpolab.common.locations import SNAKEFILE

configfile: "mine.yaml"

module interpolab:
    snakefile: SNAKEFILE
    config: config["lab"]
    prefix: "lab"

use rule * from interpolab as lab_*

rule all:
    default_target: True
    input: "word.txt", rules.lab_mine.input

rule word:
    output: "word.txt"
    params: word=config["word"]
    script: "word.py"
"""


@pytest.mark.slow
def test_a_module_with_a_prefix_is_never_stale_and_leaves_its_parent_alone(tmp_path, rng):
    (tmp_path / "Snakefile").write_text(PARENT)
    (tmp_path / "word.py").write_text("left_open = open('word.txt', 'w')\nleft_open.write(snakemake.params.word)")
    (tmp_path / "mine.py").write_text(PLUGIN)
    os.utime(write_table_file(tmp_path, rng), (0, 4e9))  # as from a host with a wrong clock
    table = tmp_path / "lab" / "figures" / "mine.csv"

    def run_snakemake(word, seed, *options, succeeds=True):
        lab = build_config(data={"model": "table", "path": "table.npz", "task": "regression"}, sweep={}, trials=10) | {
            "seed": seed
        }
        (tmp_path / "mine.yaml").write_text(yaml.safe_dump({"word": word, "lab": lab}))
        return run_command([*SNAKEMAKE, *options], tmp_path, succeeds, XDG_CACHE_HOME=str(tmp_path / "cache"))

    run_snakemake("one", 0, "--dry-run")
    assert not (tmp_path / "lab").exists()
    run_snakemake("one", 0)
    first = table.read_text()
    run_snakemake("two", 1)
    assert table.read_text() != first
    assert (tmp_path / "word.txt").read_text() == "two"
    assert pop_fit_counts(tmp_path) == {"A 60": 20}

    shutil.rmtree(tmp_path / ".snakemake")
    run_snakemake("two", 0)
    assert table.read_text() == first
    assert "Nothing to be done" in run_snakemake("two", 0)
    assert not pop_fit_counts(tmp_path)
    assert not get_mtimes(tmp_path, "results") | get_mtimes(tmp_path, "figures")

    table.write_text("patient,dose\n")
    assert "were changed after" in get_error_line(run_snakemake("two", 0, "--quiet", "all", succeeds=False))
    (tmp_path / "lab" / "figures" / ".manifest" / "mine.json").unlink()
    assert "is not a file that" in get_error_line(run_snakemake("two", 1, "--quiet", "all", succeeds=False))
    assert table.read_text() == "patient,dose\n"
