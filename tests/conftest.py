import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest

from support import CHECKOUT, DATA, PLUGIN, QUICK, build_config, run_interpolab


def pytest_configure(config):
    # numba reads this on import. A job appends the host's name unless it is there, so all processes share one cache.
    os.environ.setdefault("NUMBA_CACHE_DIR", str(config.rootpath / ".pytest_cache" / "numba" / socket.gethostname()))
    # The oracle's networks are compiled once and run on a few images, so optimising them only takes time.
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"


def pytest_collection_modifyitems(items):
    for item in items:
        if "real_data" in item.fixturenames:
            item.add_marker(pytest.mark.real_data)
    # The slow tests that drive the command go first, so that the workers finish together.
    items.sort(key=lambda item: ("quick_run" not in item.fixturenames, item.path.parent.name != "workflow"))


@pytest.fixture
def rng():
    return np.random.default_rng(20260101)


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """Return an empty directory, which is the current directory during the test."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def real_data():
    def find_file(name):
        if not (DATA / name).exists():
            pytest.skip(f"{name} is not in INTERPOLAB_DATA")
        return DATA / name

    return find_file


@pytest.fixture(autouse=True, scope="session")
def _environment(tmp_path_factory):
    """Disable downloads, and give all runs one cache of fonts."""
    caches = (
        tmp_path_factory.getbasetemp().parent if "PYTEST_XDIST_WORKER" in os.environ else tmp_path_factory.mktemp("c")
    )
    os.environ.update(INTERPOLAB_DATA=str(DATA), INTERPOLAB_OFFLINE="1")
    os.environ.setdefault("MPLCONFIGDIR", str(caches / "matplotlib"))


@pytest.fixture(scope="session")
def quick_run(tmp_path_factory):
    """Return the directory of a finished run of the papers' figures at the quick preset. Tests must not change it."""
    directory = tmp_path_factory.mktemp("quick")
    run_interpolab(directory, *QUICK, "--cores", "2", "--config", "extensions=false")
    return directory


@pytest.fixture
def quick_copy(quick_run, tmp_path):
    return shutil.copytree(quick_run, tmp_path / "copy", symlinks=True)


@pytest.fixture(scope="session")
def _small_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("small")
    (directory / "mine.py").write_text(PLUGIN)
    run_interpolab(directory, "mine", config=build_config())
    (directory / "fits.txt").unlink()
    return directory


@pytest.fixture
def small_copy(_small_run, tmp_path):
    """Return a directory in which `support.BLOCK` has been run."""
    return shutil.copytree(_small_run, tmp_path / "copy")


@pytest.fixture(scope="session")
def wheel_bin(tmp_path_factory):
    """Return the bin directory of an environment in which the wheel is installed. Its path has a space."""
    directory = tmp_path_factory.mktemp("wheel")
    venv = directory / "an env"
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "build", "--wheel", "--out-dir", directory, CHECKOUT], check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    install = [*uv, "pip", "install", "--python", venv, "--no-deps", "--compile-bytecode"]
    subprocess.run([*install, *directory.glob("*.whl")], check=True)
    # Borrows the dependencies, and not the checkout: .pth files in their directory are not read.
    borrowed = [path for path in sys.path if path.endswith("site-packages")]
    (next(venv.glob("lib/*/site-packages")) / "borrowed.pth").write_text("\n".join(borrowed))
    return venv / "bin"
