"""Test data, and the one adapter through which tests reach the planner and the command."""

import os
import re
import shutil
import subprocess
import sys
import threading
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

CHECKOUT = Path(__file__).parents[1]
DATA = Path(os.environ.get("INTERPOLAB_DATA") or CHECKOUT / "data").resolve()
COMMAND = [str(Path(sys.executable).with_name("interpolab"))]
QUICK = ("--preset", "quick")
CHUNKS = "results/*/trials/*/*/*.csv"
QUICK_FIGURES = Path("results/quick/figures")
SNAKEMAKE = [sys.executable, "-m", "snakemake", "--cores", "1", "--scheduler", "greedy"]
# The cheapest experiment. Its estimator logs each fit to fits.txt, and tests replace the body of `scale`.
PLUGIN = """
import os, time
import numpy as np

class Counting:
    def fit(self, X, y):
        with open("fits.txt", "a") as log:
            print(type(self).__name__, X.shape[1], file=log)
        self.coef_ = self.scale() * np.linalg.pinv(X) @ y

    def predict(self, X):
        return X @ self.coef_

class A(Counting):
    def scale(self):
        return 0.5

class B(Counting):
    def scale(self):
        return 0.7
"""
BLOCK = {"name": "mine", "data": {"n": 8}, "estimators": ["mine.py:A"], "sweep": {"d": [12, 20]}, "trials": 3}


def read_reference(name):
    return pd.read_csv(CHECKOUT / "tests" / "reference" / f"{name}.csv")


def read_published(name):
    return pd.read_csv(CHECKOUT / "workflow" / "published" / f"{name}.csv")


def build_plan(**overrides):
    """Return the plan for `overrides`, with the current directory as working and output directory."""
    from interpolab.pipeline.plan import Plan

    return Plan(overrides, Path.cwd(), Path.cwd())


def plan_analysis(name, **overrides):
    """Return the AnalysisTask of the analysis `name`."""
    return build_plan(**overrides).get_task(name)


def prepare_run(*targets, **overrides):
    """Do what the command does in the current directory before it starts Snakemake, and return its Session."""
    from interpolab.pipeline.session import Session

    session = Session(build_plan(**overrides), targets)
    session.validate_plan()
    session.prepare_inputs()
    return session


def run_in_process(*targets, **overrides):
    """Run the jobs of `targets` in this process and directory, and return what the command would print.

    Use this where Snakemake is not under test. It does not support `until_decided`.
    """
    from interpolab.pipeline.analysis_jobs import write_figures, write_summary
    from interpolab.pipeline.chunk_runner import run_chunk
    from interpolab.pipeline.kernel_runner import compute_block

    session = prepare_run(*targets, **overrides)
    for task in session.list_experiment_tasks():
        for block in task.kernel_plan.list_pending_blocks(task.missing_chunks):
            compute_block(block.arguments)
        for chunk in task.missing_chunks:
            run_chunk(task.get_job_arguments(chunk))
    for task in session.list_available_tasks():
        write_summary(task.get_job_arguments(0))
        write_figures(task.get_job_arguments(0))
    return session.finish_run()


def build_config(**changes):
    return {"experiments": [BLOCK | changes], "style": {"formats": ["png"]}}


def pop_fit_counts(directory):
    """Return how often each estimator of PLUGIN was fitted in `directory` since the last call."""
    log = directory / "fits.txt"
    lines = log.read_text().splitlines() if log.exists() else []
    log.write_text("")
    return Counter(lines)


def copy_checkout(directory):
    """Copy the workflow to `directory`, where a test may edit it, and return the command that runs the copy."""
    for name in ("Snakefile", "config.yaml", "workflow", "envs"):
        copy = shutil.copytree if (CHECKOUT / name).is_dir() else shutil.copy
        directory.mkdir(exist_ok=True)
        copy(CHECKOUT / name, directory / name)
    return ["env", f"PYTHONPATH={directory / 'workflow'}", *COMMAND]


def replace_in_file(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def parse_job_counts(output):
    """Return the number of jobs of each rule, from the estimate in the `output` of a dry run."""
    line = re.search(r"^Jobs: .*?\((.*)\)$", output, re.MULTILINE)
    return {rule: int(count) for rule, count in re.findall(r"(\w+) (\d+)", line[1])} if line else {}


def get_error_line(output):
    """Return `output`, which must be a single error message."""
    (line,) = output.splitlines()
    assert line.startswith("interpolab: ")
    return line


def write_table_file(directory, rng, name="table.npz", rows=20):
    X = rng.normal(size=(rows, 60))
    np.savez(directory / name, X=X, y=X[:, 0] > 0)
    return directory / name


def run_interpolab(directory, *arguments, config=None, succeeds=True, command=COMMAND, **environment):
    """Run `interpolab run` in `directory`, with `config` as its config file, and return all that it printed."""
    if config is not None:
        (directory / "mine.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
        arguments = (*arguments, "--configfile", "mine.yaml")
    return run_command([*command, "run", *arguments], directory, succeeds, **environment)


def run_command(command, directory, succeeds=True, **environment):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    result = subprocess.run(
        list(map(str, command)), cwd=directory, env=os.environ | environment, timeout=900, **streams
    )
    assert (result.returncode == 0) == succeeds, result.stdout[-4000:]
    return result.stdout


def read_quick_tables(directory):
    return {path.name: path.read_text() for path in (directory / QUICK_FIGURES).glob("*.csv")}


def get_mtimes(directory, pattern):
    return {path.relative_to(directory): path.stat().st_mtime_ns for path in directory.glob(pattern)}


@contextmanager
def serve_http(respond):
    """Start a loopback server on which `respond(handler)` answers each request, and yield a URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            respond(self)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/file"
        finally:
            server.shutdown()


def send_response(handler, content, claimed_length=None):
    handler.send_response(200)
    handler.send_header("Content-Length", str(claimed_length or len(content)))
    handler.end_headers()
    handler.wfile.write(content)
