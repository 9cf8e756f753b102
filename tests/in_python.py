"""Builds and computes analyses without the workflow, so that a test can inject a bug into this process."""

from pathlib import Path

from interpolab.analyses.catalog import AnalysisCatalog
from interpolab.common.csv_io import read_result
from interpolab.pipeline.baselines import compare_diagnostics
from interpolab.pipeline.config import load_settings
from interpolab.pipeline.python_runners import InMemoryRunner
from interpolab.pipeline.run_paths import RunPaths
from support import CHECKOUT

BASELINES = CHECKOUT / "tests" / "baselines"


def build_catalog(**overrides):
    return AnalysisCatalog(load_settings(overrides), Path.cwd())


def build_named_analysis(name, **overrides):
    return build_catalog(**overrides).build(name)


def compute_table(table_input, seed=0):
    paths = RunPaths(load_settings({"seed": seed}), Path.cwd(), Path.cwd())
    return InMemoryRunner(paths, cores=1, arrays={}).compute_table(table_input)


def compute_tables(analysis, seed=0):
    """Return every input of `analysis`, and its summary."""
    tables = {name: compute_table(table_input, seed) for name, table_input in analysis.inputs.items()}
    return tables | {"summary": analysis.aggregate_trials(tables)}


def list_verdicts(analysis, **tables):
    return analysis.evaluate_claims(tables)["verdict"].tolist()


def has_changed_diagnostics(analysis, seed=0):
    """Return whether `check` would report that the diagnostics of `analysis` differ from their baseline."""
    diagnostics = analysis.compute_diagnostics({"trials": compute_table(analysis.inputs["trials"], seed)})
    return compare_diagnostics(diagnostics, read_result(BASELINES / f"{analysis.name}.probes.csv")) is not None
