"""Other runs and workflows in the same directory, kills, failed writes, and clusters."""

import json
import os
import pty
import re
import select
import shutil
import signal
import socket
import subprocess
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
import yaml

from interpolab import InputError
from interpolab.pipeline.lock import LOCK_FILE, STALE_LOCK_TIMEOUT_SECONDS, lock_directory
from support import (
    CHUNKS,
    COMMAND,
    PLUGIN,
    SNAKEMAKE,
    build_config,
    get_error_line,
    get_mtimes,
    run_command,
    run_interpolab,
    write_table_file,
)

BLOCKING_BODY = """time.sleep(0.3)
        if len(open("fits.txt").readlines()) == 5 and not os.path.exists("go"):
            print(os.getpid(), file=open("waiting", "w"), flush=True)
            time.sleep(600)
        return 0.5"""


def wait_until(condition, timeout=300):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def start_blocking_run(directory, *arguments, **streams):
    """Start the command in `directory`, with a job that blocks in the middle of its trials, and yield its process."""
    (directory / "mine.py").write_text(PLUGIN.replace("return 0.5", BLOCKING_BODY))
    (directory / "mine.yaml").write_text(yaml.safe_dump(build_config()))
    command = [*COMMAND, "run", "mine", *arguments, "--configfile", "mine.yaml"]
    with subprocess.Popen(command, cwd=directory, env=os.environ | {"TERM": "xterm"}, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for_job(directory):
    pid_file = directory / "waiting"
    wait_until(lambda: pid_file.exists() and pid_file.read_text())
    return psutil.Process(int(pid_file.read_text()))


def test_a_live_run_shows_its_progress_allows_queries_but_no_second_run_and_ends_on_sigterm(tmp_path):
    terminal, child_terminal = pty.openpty()
    with start_blocking_run(tmp_path, stdout=subprocess.DEVNULL, stderr=child_terminal) as first:
        os.close(child_terminal)
        output = b""
        while not re.search(rb"[12] of 3 trials, about \d+ (s|min) left", output):
            assert select.select([terminal], [], [], 120)[0], output
            output += os.read(terminal, 4096)
        assert b"Select jobs" not in output
        with subprocess.Popen(["cat"], stdin=terminal, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
            job = wait_for_job(tmp_path)
            assert "another run is using" in get_error_line(
                run_interpolab(tmp_path, "mine", config=build_config(), succeeds=False)
            )
            assert "summaries" in run_interpolab(tmp_path, "mine", "--summary", config=build_config())
            first.terminate()
            assert first.wait(120) != 0
        assert has_ended(job)
    os.close(terminal)


@pytest.mark.parametrize("backend", ["file", "db"])
@pytest.mark.slow
def test_sigkill_leaves_no_job_and_nothing_to_unlock(backend, tmp_path):
    with start_blocking_run(tmp_path, "--persistence-backend", backend) as first:
        job = wait_for_job(tmp_path)
        first.send_signal(signal.SIGKILL)
        wait_until(lambda: has_ended(job), 120)
    (tmp_path / "go").touch()
    run_interpolab(
        tmp_path, "mine", "--persistence-backend", backend, "--until", "fit_interpolators", config=build_config()
    )
    assert get_mtimes(tmp_path, CHUNKS)


def test_another_workflows_lock_and_metadata_are_left_alone(small_copy):
    (small_copy / "Snakefile").write_text('rule half:\n    output: "half"\n    shell: "touch half; kill -9 $PPID"')
    run_command(SNAKEMAKE, small_copy, succeeds=False)
    metadata = get_mtimes(small_copy, ".snakemake/locks/*") | get_mtimes(small_copy, ".snakemake/incomplete/*")
    assert {path.parent.name for path in metadata} == {"locks", "incomplete"}
    (small_copy / "figures" / "mine.csv").unlink()
    run_interpolab(small_copy, "mine", config=build_config())
    assert get_mtimes(small_copy, ".snakemake/locks/*") | get_mtimes(small_copy, ".snakemake/incomplete/*") == metadata


def test_a_run_on_another_host_is_left_alone_until_its_lock_expires(tmp_path):
    """Where flock excludes only its own host, this is all that a second login node sees of a live run."""
    (tmp_path / LOCK_FILE).parent.mkdir(parents=True)
    (tmp_path / LOCK_FILE).write_text(f"not-{socket.gethostname()}")
    with pytest.raises(InputError, match="another run, on not-"), lock_directory(tmp_path):
        pass
    os.utime(tmp_path / LOCK_FILE, (0, time.time() - STALE_LOCK_TIMEOUT_SECONDS - 1))
    with lock_directory(tmp_path):
        assert (tmp_path / LOCK_FILE).read_text() == socket.gethostname()
    assert (tmp_path / LOCK_FILE).read_text() == ""


def test_a_failed_write_leaves_no_partial_file_and_keeps_the_earlier_figure(small_copy):
    # A limit on file size fails a write as a full disk does: job scripts fit under it, a wide figure does not.
    limited = ["bash", "-c", 'ulimit -f 60; exec "$@"', "-", *COMMAND]
    before = {path: path.read_bytes() for path in small_copy.glob("figures/mine.*")}
    config = build_config(trials=4) | {"style": {"formats": ["png"], "width": 20, "font_size": 24}}
    assert "File too large" in run_interpolab(small_copy, "mine", config=config, command=limited, succeeds=False)
    assert {path: path.read_bytes() for path in small_copy.glob("figures/mine.*")} == before
    assert not list(small_copy.rglob("*.partial"))
    assert len(get_mtimes(small_copy, CHUNKS)) == 2


def test_a_job_that_refits_a_stored_chunk_never_removes_it(small_copy):
    """A cluster job runs with --force, so a job left in the queue by a killed run does the same."""
    probe = "print(len(glob.glob('results/default/trials/mine/*/*.csv')), file=open('counts.txt', 'a')); return 0.5"
    (small_copy / "mine.py").write_text("import glob\n" + PLUGIN.replace("return 0.5", probe))
    shutil.rmtree(small_copy / "results" / "default" / "trials")
    for options in ([], ["--forcerun", "fit_interpolators"]):
        run_interpolab(small_copy, "mine", "--until", "fit_interpolators", *options, config=build_config())
    assert (small_copy / "counts.txt").read_text().split() == ["0"] * 6 + ["1"] * 6


@pytest.mark.cluster
@pytest.mark.skipif("INTERPOLAB_TEST_SLURM" not in os.environ, reason="needs root, slurm-wlm and munge")
def test_slurm_with_a_sites_profile_gives_the_tables_of_a_local_run(tmp_path, rng):
    cluster = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    cluster += ["bash", str(Path(__file__).with_name("slurm.sh")), *COMMAND]
    local = tmp_path / "local"
    (local / "site").mkdir(parents=True)
    profile = {
        "slurm-status-command": "squeue",
        "slurm-init-seconds-before-status-checks": 1,
        "seconds-between-status-checks": 1,
        "default-resources": {"mem_mb_per_cpu": 10**6},  # No job could be scheduled with this much memory.
    }
    (local / "site" / "config.yaml").write_text(yaml.safe_dump(profile))
    (local / "mine.py").write_text("from sklearn.linear_model import RidgeClassifier as Mine")
    write_table_file(local, rng)
    labels = np.arange(90) % 2
    np.savez(local / "images.npz", images=rng.uniform(size=(90, 4, 4)) + np.eye(4)[labels][:, None], labels=labels)
    remote = shutil.copytree(local, tmp_path / "remote")
    undecided = {
        "name": "mine",
        "data": {"model": "table", "path": "table.npz"},
        "estimators": ["max_margin", {"method": "mine.py:Mine", "label": "$p$"}],
        "sweep": {"p": [1.5, 1.501]},
        "claims": [{"increases_with": "p", "estimator": "max_margin"}],
        "trials": {"until_decided": 50},
    }
    pooled = {
        "name": "pooled",
        "data": {"model": "images", "path": "images.npz", "n": 40},
        "estimators": [{"method": "kernel", "kernel": "cntk", "pooling": 2, "block_size": 23}],
        "trials": 4,
    }
    # The label shows that no shell expands a value of --config on its way to a job.
    arguments = ["mine", "pooled", "--config", f"experiments={json.dumps([undecided, pooled])}"]
    run_interpolab(local, *arguments)
    options = ["--slurm", "--profile", "site", "--default-resources", "slurm_partition=test"]
    output = run_interpolab(remote, *arguments, *options, command=cluster)
    rules = Counter(re.findall(r"has been submitted with SLURM jobid.*?/rule_(\w+)", output))
    assert rules.pop("compute_kernel") >= 8
    assert rules == {"fit_interpolators": 3, "judge": 1, "summarise": 2, "plot": 2}
    for name in ("mine.csv", "mine.verdicts.csv", "pooled.csv"):
        assert (remote / "figures" / name).read_text() == (local / "figures" / name).read_text()
