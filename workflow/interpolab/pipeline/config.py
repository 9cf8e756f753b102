"""The settings of a run: config.yaml, a preset and the user's overrides, merged in that order and validated."""

import os
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field

from interpolab.analyses.analysis_config import merge_config, validate_block
from interpolab.analyses.config_sections import AnalysisSections
from interpolab.common.errors import InputError
from interpolab.common.locations import PRESETS, PROJECT_ROOT, WORKFLOW
from interpolab.common.schema import Integer, Positive, Text, parse_config
from interpolab.common.yaml_files import read_yaml
from interpolab.plotting.style import Style

_ENVIRONMENT_VARIABLES = {"INTERPOLAB_DATA": "data_dir", "INTERPOLAB_OFFLINE": "offline"}


class Settings(AnalysisSections):
    """All keys of config.yaml: those that concern the whole run, and the inherited sections of the analyses."""

    preset: str
    seed: Annotated[Integer, Field(ge=0)]
    extensions: bool
    figures: list[Text] | None
    solver: Literal["dedicated", "cvxpy"]
    cvxpy_solver: Text
    data_dir: Text
    offline: bool
    download_timeout: Positive
    require_data: bool
    memory_limit_gb: Positive
    baselines: Text
    style: Style

    @property
    def chosen_cvxpy_solver(self) -> str | None:
        """The name of the cvxpy solver, or None if the fits use the dedicated solvers."""
        return self.cvxpy_solver.upper() if self.solver == "cvxpy" else None


@cache
def _read_defaults() -> dict[str, Any]:
    return read_yaml(PROJECT_ROOT / "config.yaml")


def load_settings(overrides: Mapping[str, Any]) -> Settings:
    """Return the settings that result from `overrides`, or raise InputError for the first invalid one."""
    values = _read_defaults()
    preset = overrides.get("preset", values.get("preset"))
    if preset not in PRESETS:
        raise InputError(f"config: preset should be one of {', '.join(PRESETS)} (got {preset!r})")
    if preset != "default":
        values = merge_config(values, read_yaml(WORKFLOW / "presets" / f"{preset}.yaml"))
    values = merge_config(values, overrides)
    values |= {key: os.environ[name] for name, key in _ENVIRONMENT_VARIABLES.items() if os.environ.get(name)}
    defaults = values.get("dataset_defaults")
    if isinstance(values.get("datasets"), list) and isinstance(defaults, dict):
        values["datasets"] = [defaults | entry if isinstance(entry, dict) else entry for entry in values["datasets"]]
    settings = parse_config(Settings, values, "config")
    for index, block in enumerate(settings.experiments):
        validate_block(block, f"config: experiments[{index}]")
    if "kernel_bias" in overrides:  # Validating it imports the kernel method, which would slow every run.
        validate_block(settings.kernel_bias, "config: kernel_bias")
    return settings
