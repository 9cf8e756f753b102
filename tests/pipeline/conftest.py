import numpy as np
import pytest

from interpolab.analyses.analysis import build_analysis
from interpolab.experiments.plugin_files import reload_user_modules
from interpolab.pipeline.chunk_runner import run_chunk
from interpolab.pipeline.config import load_settings
from interpolab.pipeline.dataset_sources import DatasetSources
from interpolab.pipeline.experiment_tasks import ExperimentTask
from interpolab.pipeline.run_paths import RunPaths


@pytest.fixture
def plan_task(tmp_path, monkeypatch):
    """A function that plans the trials of a block in `tmp_path`, as a new process would."""
    monkeypatch.chdir(tmp_path)

    def plan_block(block, **overrides):
        paths = RunPaths(load_settings(overrides), tmp_path, tmp_path)
        with reload_user_modules():
            task = ExperimentTask(build_analysis(block, tmp_path).inputs["trials"], DatasetSources(paths))
            assert task.chunk_paths
        return task

    return plan_block


@pytest.fixture
def store_trials(plan_task):
    """A function that computes and stores the missing chunks of a block in this process, and returns its task."""

    def store_block(block, **overrides):
        task = plan_task(block, **overrides)
        for dataset in task.datasets:
            dataset.prepare()
        for chunk in task.missing_chunks:
            run_chunk(task.get_job_arguments(chunk))
        task.record_latest_run()
        return task

    random_state = np.random.get_state()
    yield store_block
    np.random.set_state(random_state)
