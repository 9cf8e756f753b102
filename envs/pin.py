"""Write the pinned environments from pyproject.toml, the one source of truth: `make pins`.

Existing pins are kept where they still fit. `make pins ARGS=--upgrade` takes the newest that do.
"""

import subprocess
import sys
from pathlib import Path

ENVS = Path(__file__).parent
EXTRAS = ("excel", "neural-tangents", "tfds")
CONDA = """\
# Written by `make pins`.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
"""


def resolve_pins(name: str, *options: str) -> None:
    command = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", "--no-header", "--no-annotate", "--universal"]
    command += ["--no-emit-package", "h5py"]  # tensorflow's wheels each pin it, and differently for each Python
    command += ["--python-version", "3.11", "pyproject.toml", "--output-file", f"envs/{name}.txt", *options]
    subprocess.run([*command, *sys.argv[1:]], cwd=ENVS.parent, check=True)


def format_conda_environment(requirements: Path) -> str:
    return CONDA + "".join(f'      - "{line}"\n' for line in requirements.read_text().splitlines())


if __name__ == "__main__":
    resolve_pins("all", "--all-extras")
    resolve_pins("core", "--constraint", "envs/all.txt", "--extra", "excel")
    resolve_pins("extras", "--constraint", "envs/all.txt", *(f"--extra={name}" for name in EXTRAS))
    for environment in ("core", "extras"):
        (ENVS / f"{environment}.yaml").write_text(format_conda_environment(ENVS / f"{environment}.txt"))
