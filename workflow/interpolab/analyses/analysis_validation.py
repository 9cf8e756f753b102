"""Checks an analysis before any job runs: its parameter grids, plot, summary, claims and hooks."""

import inspect
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from interpolab.analyses.analysis import PUBLISHED_DIRECTORY, Analysis
from interpolab.analyses.analysis_config import BUILTIN_HOOKS_PACKAGE
from interpolab.analyses.claim_evaluation import validate_claims
from interpolab.analyses.summaries import list_axes, list_metrics
from interpolab.common.errors import InputError, prefix_errors
from interpolab.common.schema import require_known
from interpolab.experiments.parameter_grid import GridPoint, expand_grid, list_derived_columns
from interpolab.plotting.style import validate_mathtext

_HOOKS_DIRECTORY = Path(__file__).with_name("hooks")


def _list_estimator_labels(analysis: Analysis) -> list[str]:
    return [entry.name for experiment in analysis.experiments for entry in experiment.estimators]


def list_plot_names(analysis: Analysis, grid_points: list[GridPoint]) -> list[str]:
    """Return what `plot.names` of `analysis` may rename: axes, derived parameters, metrics and estimators."""
    experiments = analysis.experiments
    derived_columns = list_derived_columns(grid_points)
    return [*list_axes(experiments), *derived_columns, *list_metrics(experiments), *_list_estimator_labels(analysis)]


def _validate_plot(analysis: Analysis, grid_points: list[GridPoint]) -> None:
    plot = analysis.config.plot
    tuned_axes = {entry.name: entry.best_over for config in analysis.experiments for entry in config.estimators}
    free_axes = {axis for point in grid_points for axis in point.axes if axis != tuned_axes[point.label]}
    axes = [axis for axis in list_axes(analysis.experiments) if axis in free_axes]
    columns = [*axes, *list_derived_columns(grid_points)]
    checks: list[tuple[str, str, Sequence[str | None], list[str]]] = [
        ("x", "axes", [plot.x], columns),
        ("y", "axes", [plot.y], [axis for axis in axes if axis != plot.x]),
        ("colour", "axes", [plot.colour], [axis for axis in axes if axis != plot.x]),
        ("metrics", "metrics", plot.metrics or [], list_metrics(analysis.experiments)),
        ("names", "names", list(plot.names), list_plot_names(analysis, grid_points)),
        ("labels", "axes", list(plot.labels), columns),
    ]
    for key, kind, names, valid_names in checks:
        with prefix_errors(f"plot.{key}"):
            for name in names:
                require_known(kind, name, valid_names)
    labels = [entry.label or "" for experiment in analysis.experiments for entry in experiment.estimators]
    for text in [*plot.display_texts, *labels]:
        validate_mathtext(text)


def _validate_reference(analysis: Analysis) -> None:
    path = analysis.reference_file
    if path is None:
        if any(claim.matches_reference and not claim.skip for claim in analysis.config.claims):
            raise InputError("is missing, but a claim with `matches_reference` needs it")
        return
    if not path.is_file():
        names = ", ".join(sorted(file.stem for file in PUBLISHED_DIRECTORY.glob("*.csv")))
        raise InputError(f"{analysis.config.plot.reference!r} should be an existing .csv file or one of {names}")
    if "draw_plot" not in analysis.hooks:
        try:
            columns = list(analysis.read_reference())  # type: ignore[arg-type]
        except ValueError as error:
            raise InputError(f"{path.name} cannot be read as CSV: {' '.join(str(error).split())}") from None
        if analysis.x_axis not in columns or not set(analysis.plotted_metrics) & set(columns):
            expected = f"the column {analysis.x_axis} and one of {', '.join(analysis.plotted_metrics)}"
            raise InputError(f"{path.name} should have {expected}, but has {', '.join(columns)}")


def _validate_summary(analysis: Analysis) -> None:
    labels = _list_estimator_labels(analysis)
    columns = analysis.config.summary
    for column in columns.values():
        require_known("estimators", column.estimator, labels)
    if columns and not set(labels) - {column.estimator for column in columns.values()}:
        raise InputError("every estimator is named by a column, so the summary would have no rows")
    if conflicts := set(columns) & {"estimator", *list_axes(analysis.experiments)}:
        raise InputError(f"the column {min(conflicts)!r} has the name of an axis; rename the column")


def _validate_hooks(analysis: Analysis) -> None:
    """Import a user's hooks and check their signatures. Built-in hooks are not imported, because that is slow."""
    if analysis.config.has_builtin_hooks:
        modules = sorted(f"{BUILTIN_HOOKS_PACKAGE}.{path.stem}" for path in _HOOKS_DIRECTORY.glob("[a-z]*.py"))
        require_known("built-in hooks", analysis.config.hooks, modules)
    for name, hook in analysis.hooks.items() if analysis.user_hooks else ():
        arguments = ["analysis", "tables", *(["layout"] if name == "draw_plot" else [])]
        try:
            inspect.signature(hook).bind(*arguments)
        except TypeError:
            raise InputError(f"{name} should be a function with the parameters ({', '.join(arguments)})") from None
    if len(analysis.stages) > 1 and "evaluate_claims" in analysis.hooks:
        raise InputError(
            "the tests of evaluate_claims do not allow for being repeated under `until_decided`; "
            "set `trials` to a number"
        )
    if not analysis.experiments and analysis.user_hooks and {"aggregate_trials", "draw_plot"} - set(analysis.hooks):
        raise InputError("without `data` and `estimators`, the hooks must define aggregate_trials and draw_plot")


def _validate_estimators(analysis: Analysis) -> None:
    repeated = [label for label, count in Counter(_list_estimator_labels(analysis)).items() if count > 1]
    if repeated:
        raise InputError(f"variants: two estimators are called {repeated[0]!r}; give one a `label`")
    if analysis.config.must_interpolate and not any(
        experiment.data.model == "table" and experiment.estimators[0].method in ("min_norm", "max_margin")
        for experiment in analysis.experiments[:1]
    ):
        raise InputError("`must_interpolate` needs `model: table`, with min_norm or max_margin as the first estimator")


def validate_analysis(analysis: Analysis) -> None:
    """Raise InputError for the first problem in `analysis` that can be found without reading a dataset."""
    grids = [expand_grid(experiment, analysis.working_directory) for experiment in analysis.experiments]
    # The grids of built-in predictions are large, and their sections of config.yaml are validated already.
    for table in () if analysis.config.has_builtin_hooks else analysis.config.inputs:
        for experiment in analysis.inputs[table].experiments:
            with prefix_errors(f"inputs.{table}"):
                expand_grid(experiment, analysis.working_directory)
    with prefix_errors(analysis.experiments[0].error_prefix if grids else f"experiment {analysis.config.name}"):
        with prefix_errors("hooks"):
            _validate_hooks(analysis)
        _validate_estimators(analysis)
        _validate_plot(analysis, [point for grid in grids for point in grid])
        with prefix_errors("diagnostics"):
            for entry in analysis.config.diagnostics:
                require_known("axes", entry.along, list_axes(analysis.experiments))
        with prefix_errors("summary"):
            _validate_summary(analysis)
        if not analysis.config.has_builtin_hooks:
            with prefix_errors("plot.reference"):
                _validate_reference(analysis)
        for experiment, grid in zip(analysis.experiments, grids, strict=True):
            validate_claims(analysis.list_claims(experiment), experiment, grid)
