"""Jobs with `device: cuda` request a GPU, and a local run gives each its own. No test here needs a device."""

import os
import re
from contextlib import ExitStack

import numpy as np
import pytest

from interpolab.pipeline.gpus import reserve_gpu
from support import get_error_line, run_interpolab

# This replaces CuPy, and reports DEVICE_COUNT devices.
MOCK_CUPY = """
import os
from types import SimpleNamespace
cuda = SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=lambda: int(os.environ["DEVICE_COUNT"])))
"""


def test_concurrent_jobs_get_different_gpus_and_a_released_one_is_reused(tmp_path, monkeypatch):
    def start_job(stack):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
        stack.enter_context(reserve_gpu(tmp_path))
        return os.environ["CUDA_VISIBLE_DEVICES"]

    with ExitStack() as first, ExitStack() as others:
        assert [start_job(first), start_job(others)] == ["3", "5"]
        first.close()
        assert start_job(others) == "3"


@pytest.fixture
def run_with_mock_cupy(tmp_path, rng):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "cupy.py").write_text(MOCK_CUPY)
    (tmp_path / "site" / "numba_cuda.py").touch()
    np.savez(tmp_path / "images.npz", images=rng.uniform(size=(30, 4, 4)), labels=np.arange(30) % 2)
    estimator = {"method": "kernel", "kernel": "cntk", "device": "cuda", "block_size": 15}
    block = {"name": "mine", "data": {"model": "images", "path": "images.npz", "n": 20}, "estimators": [estimator]}
    python_path = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))

    def run(*arguments, **options):
        config = {"experiments": [block | {"trials": 2}]}
        return run_interpolab(tmp_path, "mine", *arguments, config=config, PYTHONPATH=python_path, **options)

    return run


def test_kernel_and_fit_jobs_request_one_of_the_local_gpus(run_with_mock_cupy):
    output = run_with_mock_cupy("--dry-run", "--show-jobs")
    jobs = re.findall(r"^rule (\w+):\n((?: .*\n)+)", output, re.MULTILINE)
    assert {rule for rule, description in jobs if "gpu=1" in description} == {"compute_kernel", "fit_interpolators"}
    # The mock computes nothing, so the first job fails.
    output = run_with_mock_cupy("--show-jobs", "--cores", "1", succeeds=False, DEVICE_COUNT="2")
    assert re.search(r"Provided resources: gpu=\D*2\b", output)


def test_a_local_run_without_a_gpu_is_an_error_before_any_job(run_with_mock_cupy, tmp_path):
    assert "no GPU is available" in get_error_line(run_with_mock_cupy(succeeds=False, DEVICE_COUNT="0"))
    assert not (tmp_path / ".snakemake").exists()
