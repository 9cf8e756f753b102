"""The Python API: `run` and `run_experiment` compute an analysis without Snakemake, and `Result` holds its outputs."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from html import escape
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from interpolab.analyses.analysis import Analysis
from interpolab.analyses.catalog import AnalysisCatalog
from interpolab.analyses.inputs import ExperimentInput
from interpolab.common.errors import InputError
from interpolab.common.schema import ConfigModel, Count, Integer, parse_config
from interpolab.experiments.plugin_files import allow_imports_from, find_user_modules, reload_user_modules
from interpolab.pipeline.config import load_settings
from interpolab.pipeline.dataset_sources import DatasetSources
from interpolab.pipeline.latex_table import format_latex_table
from interpolab.pipeline.lock import lock_directory
from interpolab.pipeline.python_runners import CachingRunner, InMemoryRunner
from interpolab.pipeline.run_paths import RunPaths
from interpolab.pipeline.workers import is_modified_since_process_start
from interpolab.plotting.style import Style
from interpolab.stats.verdicts import format_verdict_summary, is_fully_decided

if TYPE_CHECKING:
    from interpolab.plotting.figure_layout import StyledFigure

_DISPLAYED_VERDICT_COLUMNS = ["check", "verdict", "statistic", "effect", "uncertainty", "note"]
_ARRAY_KEYS = ("X", "y", "X_test", "y_test")
_FILE_KEYS = ("path", "url", "loader", "label_file", "test_path", "name")


class _RunOptions(ConfigModel):
    """The arguments of `run` besides the experiment."""

    cores: Count
    seed: Annotated[Integer, Field(ge=0)]
    outdir: Path | None


class Result:
    """The outputs of `run`. Jupyter displays a result as its plot and its verdicts.

    Attributes
    ----------
    trials : pandas.DataFrame
        One row per trial and grid point, with the axes, the metrics, `outcome` and the fit's certificates.
        If a sample has no interpolator, `outcome` says so and the metrics are NaN.
    summary, verdicts : pandas.DataFrame
        The tables that the command writes as `NAME.csv` and `NAME.verdicts.csv`.
    plot(**style) : matplotlib.figure.Figure
        Draws the plot. It takes the keys of the setting `style`, such as `width=3.25`.
    to_latex() : str
        Returns the summary as a LaTeX table, with the mean and standard error of each metric.

    Examples
    --------
    >>> from interpolab import run
    >>> result = run({"data": {"n": 20}, "estimators": ["min_norm"], "sweep": {"d": [40, 80]}})
    >>> result.plot().axes[0].get_ylabel()
    'risk'
    """

    def __init__(self, analysis: Analysis, tables: dict[str, pd.DataFrame], paths: RunPaths) -> None:
        self._analysis = analysis
        self._tables = tables
        self._paths = paths
        self.trials = tables.get("trials", pd.DataFrame({"trial": []}))

    @contextmanager
    def _allow_hook_imports(self) -> Iterator[None]:
        """Let a user's hooks import the modules beside them, as they can during `run`."""
        hooks_file = self._analysis.user_hooks
        with _load_named_code_from_disk(self._analysis.block):
            if hooks_file:
                allow_imports_from(hooks_file.parent)
            yield

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The aggregated trials."""
        with self._allow_hook_imports():
            return self._analysis.aggregate_trials(self._tables)

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """One row per claim."""
        with self._allow_hook_imports():
            return self._analysis.evaluate_claims(self._tables | {"summary": self.summary})

    def plot(self, **style: object) -> StyledFigure:
        """Draw the plot with the keys of the setting `style`, and return the matplotlib figure."""
        from matplotlib import rc_context

        for name in self._analysis.inputs.keys() - self._tables.keys():  # Only the plot needs these tables.
            runner = InMemoryRunner(self._paths, cores=1, arrays={})
            self._tables[name] = runner.compute_table(self._analysis.inputs[name])
        with self._allow_hook_imports(), rc_context():  # The caller's other plots keep their style.
            tables = self._tables | {"summary": self.summary}
            return self._analysis.draw_plot(parse_config(Style, style, "style"), tables).figure

    def to_latex(self) -> str:
        """Return `summary` as a LaTeX `tabular` environment, which needs the package booktabs."""
        return format_latex_table(self.summary)

    def __repr__(self) -> str:
        counts = f"{self.trials['trial'].nunique():,} trials, {len(self.trials):,} rows"
        return f"Result of {counts}\n{format_verdict_summary(self._analysis.name, self.verdicts, True)}"

    def _repr_html_(self) -> str:
        image = base64.b64encode(self.plot()._repr_png_()).decode()
        html = f'<img alt="{escape(self._analysis.name)}" src="data:image/png;base64,{image}">'
        if len(self.verdicts):
            verdicts = self.verdicts[_DISPLAYED_VERDICT_COLUMNS]
            html += verdicts.to_html(index=False, na_rep="", float_format="{:.3g}".format, classes="tex2jax_ignore")
        return html


def _extract_arrays(block: dict[str, Any]) -> tuple[dict[str, Any], dict[str, object]]:
    """Return `block` with a placeholder path instead of the arrays in its `data`, and those arrays by key."""
    data = block.get("data")
    if not isinstance(data, Mapping) or data.get("model", "table") not in ("table", "images"):
        return block, {}
    arrays = {key: data[key] for key in _ARRAY_KEYS if key in data}
    if not arrays:
        return block, {}
    if not {"X", "y"} <= arrays.keys() or data.keys() & set(_FILE_KEYS):
        given_keys = ", ".join(key for key in (*_ARRAY_KEYS, *_FILE_KEYS) if key in data)
        raise InputError(f"experiment: data: expected either both X and y, or a file (got {given_keys})")
    settings = {key: value for key, value in data.items() if key not in arrays}
    defaults = {"model": "table", "path": "X and y"} | ({"split": "official"} if "X_test" in arrays else {})
    return block | {"data": defaults | settings}, arrays


def _convert_to_yaml_types(value: object, location: str) -> Any:  # noqa: ANN401
    """Return `value`, found at `location` in the block, as the types that the command reads from a config file."""
    if isinstance(value, np.generic | np.ndarray | pd.Series | pd.Index):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _convert_to_yaml_types(item, f"{location}.{key}") for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        items = [_convert_to_yaml_types(item, f"{location}[{index}]") for index, item in enumerate(value)]
        return tuple(items) if isinstance(value, tuple) else items
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, str | int | float | None):
        return value
    name = getattr(value, "__name__", f"an instance of {type(value).__name__}")
    raise InputError(
        f"{location}: with `outdir`, expected a value that a config file can hold (got {name}); "
        "define it in a file and give it as FILE.py:name, or omit `outdir`"
    )


def _contains_plugin_name(value: object) -> bool:
    """Return True if `value`, a part of a block, names user code as `FILE.py`, `FILE.py:name` or `module:name`."""
    if isinstance(value, Mapping | list | tuple):
        return any(map(_contains_plugin_name, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, str) and re.fullmatch(r".+(:\w+|\.py)", value) is not None


def _load_named_code_from_disk(block: Mapping[str, object]) -> AbstractContextManager[None]:
    """Return a context in which the code that `block` names is imported from disk, as a worker process imports it."""
    has_edited_modules = is_modified_since_process_start(find_user_modules().values())
    return reload_user_modules(include_preloaded=has_edited_modules and _contains_plugin_name(block))


def _run_stages(
    analysis: Analysis, compute_table: Callable[[ExperimentInput], pd.DataFrame], paths: RunPaths, is_stored: bool
) -> Result:
    """Return the result of the first stage of `analysis` that decides all claims, or else of the last.

    A table that only the plot reads is left to `Result.plot`, unless `is_stored` is set.
    """
    for stage in analysis.stages:
        inputs = {name: each for name, each in stage.inputs.items() if is_stored or not each.plot_only}
        result = Result(stage, {name: compute_table(each) for name, each in inputs.items()}, paths)
        if stage is analysis.stages[-1] or is_fully_decided(result.verdicts):
            break
    return result


def run(experiment: Mapping[str, object], cores: int = 1, outdir: str | Path | None = None, seed: int = 0) -> Result:
    """Run an experiment, and return its trials, summary, verdicts and plot.

    With the same name and seed, they equal those of `interpolab run`.

    Parameters
    ----------
    experiment : dict
        A block as under `experiments:` in the config. Wherever that takes `FILE.py:name`, this also takes the class
        or function itself, and an estimator may be an instance. `data` may hold the arrays `X` and `y` instead of a
        `path`, as a table or with `model: images`, and `X_test` and `y_test` as a fixed test set.
    cores : int
        The number of CPU cores to use. It does not affect the results.
    outdir : str or Path, optional
        The output directory in which to share stored trials with the command. By default nothing is stored.
    seed : int
        The random seed, unless the block sets its own.

    Returns
    -------
    Result

    Examples
    --------
    >>> from interpolab import run
    >>> result = run({
    ...     "data": {"model": "linear", "n": 40, "d": 400, "sigma": 0.5},
    ...     "estimators": ["min_norm"],
    ...     "sweep": {"p": [1, 1.15, 2]},
    ...     "trials": 30,
    ... })
    >>> float(result.summary.set_index("p")["mean"].idxmin())
    1.15
    """
    options = parse_config(_RunOptions, {"cores": cores, "seed": seed, "outdir": outdir}, "run")
    block, arrays = _extract_arrays({"name": "experiment", **experiment})
    if options.outdir is not None:
        if arrays:
            raise InputError("with `outdir`, data must be a file and not the arrays X and y; save them as an .npz file")
        block = _convert_to_yaml_types(block, "experiment")
    output_directory = (options.outdir or Path()).expanduser().absolute()
    paths = RunPaths(load_settings({"seed": options.seed}), Path.cwd(), output_directory)
    sources = DatasetSources(paths)
    with _load_named_code_from_disk(block):
        catalog = AnalysisCatalog(
            paths.settings, paths.working_directory, lambda file: sources.get_source(file).checksum
        )
        analysis = catalog.build_from_block(block)
        analysis.validate()
        if options.outdir is None:
            return _run_stages(analysis, InMemoryRunner(paths, options.cores, arrays).compute_table, paths, False)
        with lock_directory(output_directory):
            return _run_stages(analysis, CachingRunner(paths, options.cores).compute_table, paths, True)


def run_experiment(experiment: Mapping[str, object], seed: int = 0) -> pd.DataFrame:
    """Run an experiment on one core, and return only its trials.

    Parameters
    ----------
    experiment, seed
        As for `run`.

    Returns
    -------
    pandas.DataFrame
        The attribute `trials` of the `Result`.

    Examples
    --------
    >>> from interpolab import run_experiment
    >>> len(run_experiment({"data": {"n": 10, "d": 50}, "estimators": ["min_norm"], "trials": 3}))
    3
    """
    return run(experiment, seed=seed).trials
