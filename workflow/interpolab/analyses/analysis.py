"""`Analysis`: experiments, a summary, a plot and claims. Every figure, built in or a user's, is made from one."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from interpolab.analyses.analysis_config import THEORY_LINES_TABLE, AnalysisConfig, Block, validate_block
from interpolab.analyses.claim_evaluation import evaluate_config_claims
from interpolab.analyses.input_builder import build_further_input, build_main_input
from interpolab.analyses.inputs import ExperimentInput
from interpolab.analyses.summaries import (
    apply_best_over,
    build_long_summary,
    build_wide_summary,
    list_axes,
    list_group_columns,
    list_metrics,
    list_tuned_axes,
)
from interpolab.analyses.theory_lines import build_theory_line_experiment
from interpolab.analyses.tolerance import DESCENT_TOLERANCE, DIAGNOSTIC_COLUMNS, SAMPLING_TOLERANCE, Tolerance
from interpolab.common.csv_io import read_result, read_results
from interpolab.common.errors import InputError
from interpolab.common.file_names import to_file_name
from interpolab.common.locations import WORKFLOW
from interpolab.common.schema import parse_config
from interpolab.experiments.experiment_config import ExperimentConfig, Parameters
from interpolab.experiments.plugins import import_plugin_module, wrap_plugin_call
from interpolab.plotting.style import Style, escape_mathtext
from interpolab.stats.claim_config import Claim, UntilDecided
from interpolab.stats.verdicts import ClaimResult, ClaimResults, build_verdict_table

if TYPE_CHECKING:
    from interpolab.plotting.figure_layout import FigureLayout

Tables = Mapping[str, pd.DataFrame]  # The inputs by table name, and "summary" once it exists.
HOOK_NAMES = ("aggregate_trials", "draw_plot", "evaluate_claims", "compute_diagnostics")
PUBLISHED_DIRECTORY = WORKFLOW / "published"
_METHOD_TOLERANCES = {"gd": DESCENT_TOLERANCE, "typical": SAMPLING_TOLERANCE}


@dataclass(frozen=True, eq=False)
class Analysis:
    """One analysis, defined by a block without `extends`.

    Hooks receive it as their first argument. They may read `name`, `parameters`, `trial_count`, `title`, `subtitle`
    and `experiments`.
    """

    name: str  # Names its files and its target.
    block: Block
    working_directory: Path  # Paths in the block are relative to it.
    paper_settings: bool = False  # Whether only the number of trials differs from the paper's protocol.
    shares_inputs_with: str | None = None  # The analysis under whose name its inputs are stored.
    stage_trial_count: int | None = None  # The trials of this stage, under `until_decided`.

    def to_dict(self) -> Parameters:
        """Return the plain values from which `from_dict` rebuilds the analysis in a job."""
        values = {name: getattr(self, name) for name in self.__dataclass_fields__}
        if self.config.plot.labels:  # JSON would turn the key 0.0 into "0.0", which matches no value's text.
            values["block"] = self.block | {"plot": dict(self.block["plot"], labels=self.config.plot.labels)}
        return values | {"working_directory": str(self.working_directory)}

    @classmethod
    def from_dict(cls, values: Parameters) -> Self:
        """Rebuild the analysis from `values`, which `to_dict` returned."""
        fields: Parameters = values | {"working_directory": Path(values["working_directory"])}
        return cls(**fields)

    # Configuration

    @cached_property
    def config(self) -> AnalysisConfig:
        """The parsed block."""
        return parse_config(AnalysisConfig, self.block, f"experiment {self.block['name']}")

    @property
    def parameters(self) -> Parameters:
        """The block's `parameters`, which only hooks read."""
        return self.config.parameters

    @property
    def caption(self) -> str:
        """The figure's description in the report."""
        return self.config.caption

    @property
    def trial_count(self) -> int:
        """The number of trials at this stage."""
        return self.stage_trial_count or self.config.max_trial_count

    @property
    def title(self) -> str:
        """`plot.title`, or else the analysis's name."""
        return self.config.plot.title or escape_mathtext(self.config.name)

    @property
    def subtitle(self) -> str:
        """`plot.subtitle`, with `{trials}` replaced by their number."""
        return (self.config.plot.subtitle or "").replace("{trials}", f"{self.trial_count:,}")

    @property
    def x_axis(self) -> str:
        """The column along the x axis of the built-in plot."""
        plot = self.config.plot
        used_axes = (plot.colour, plot.y, *list_tuned_axes(self.experiments))
        free_axes = (axis for axis in list_axes(self.experiments) if axis not in used_axes)
        return plot.x or next(free_axes, "estimator")

    @property
    def plotted_metrics(self) -> list[str]:
        """The metrics that have panels in the built-in plot."""
        return self.config.plot.metrics or list_metrics(self.experiments)

    @property
    def tolerance(self) -> Tolerance | None:
        """How far `check` lets the summary differ from its baseline, if a method amplifies rounding errors."""
        amounts = {
            entry.name: _METHOD_TOLERANCES[entry.method]
            for experiment in self.experiments
            for entry in experiment.estimators
            if isinstance(entry.method, str) and entry.method in _METHOD_TOLERANCES
        }
        if self.config.tolerance or self.config.summary or not amounts or "aggregate_trials" in self.hooks:
            return self.config.tolerance
        return Tolerance(max(amounts.values()), f"estimator in {list(amounts)!r}", "mean|se|sd")

    # Inputs

    @cached_property
    def stages(self) -> list[Self]:
        """The analysis at each number of trials at which its claims are evaluated."""
        if isinstance(self.config.trials, UntilDecided):
            return [replace(self, stage_trial_count=count) for count in self.config.trials.stage_trial_counts]
        return [self]

    @cached_property
    def experiments(self) -> list[ExperimentConfig]:
        """The experiments of the table `trials`."""
        return self.config.build_experiments(self.config, self.trial_count, f"experiment {self.config.name}")

    @cached_property
    def inputs(self) -> dict[str, ExperimentInput]:
        """What must be computed for the analysis, by table name."""
        prefix = self.shares_inputs_with or self.name
        inputs = {"trials": build_main_input(prefix, self.config, self.experiments)} if self.experiments else {}
        for table in self.config.inputs:
            inputs[table] = build_further_input(f"{prefix}_{table}", self.config, table, self.trial_count)
        if len(self.experiments) == 1:
            is_log_scale = "x" in self.config.plot.log
            if lines := build_theory_line_experiment(self.experiments[0], self.x_axis, is_log_scale):
                lines_input = build_main_input(f"{prefix}_{THEORY_LINES_TABLE}", self.config, [lines])
                inputs[THEORY_LINES_TABLE] = replace(lines_input, chunk=None, must_interpolate=False, plot_only=True)
        return inputs

    @property
    def reference_file(self) -> Path | None:
        """The file of `plot.reference`: a path that ends in .csv, or the name of a paper's published curves."""
        reference = self.config.plot.reference
        if reference is None:
            return None
        if reference.lower().endswith(".csv"):
            return self.working_directory / Path(reference).expanduser()
        return PUBLISHED_DIRECTORY / f"{reference}.csv"

    @property
    def user_hooks(self) -> Path | None:
        """The file of `hooks`, unless there is none or it is built in."""
        if self.config.hooks is None or self.config.has_builtin_hooks:
            return None
        return self.working_directory / Path(self.config.hooks).expanduser()

    @property
    def source_files(self) -> list[Path]:
        """The files besides its inputs and this package that the summary, the verdicts or the plot may depend on."""
        published_files = sorted(PUBLISHED_DIRECTORY.glob("*.csv")) if self.config.has_builtin_hooks else []
        return list(dict.fromkeys(filter(None, [self.reference_file, self.user_hooks, *published_files])))

    def read_reference(self) -> pd.DataFrame | None:
        """Return the table of `plot.reference`, if there is one."""
        return read_result(self.reference_file) if self.reference_file else None

    def read_tables(self, files: Mapping[str, Sequence[str | Path]]) -> dict[str, pd.DataFrame]:
        """Read each table from its `files`, without the trials that a stored chunk has beyond those requested."""
        tables = {table: read_results(paths) for table, paths in files.items() if paths}
        for table, table_input in self.inputs.items():
            if table in tables:
                tables[table] = tables[table][tables[table]["trial"] < table_input.trials]
        return tables

    def validate(self) -> None:
        """Raise InputError if the analysis cannot be computed, plotted or evaluated. No dataset is read."""
        from interpolab.analyses.analysis_validation import validate_analysis

        validate_analysis(self)

    # Hooks

    @cached_property
    def hooks(self) -> dict[str, Callable[..., Any]]:
        """The functions of `HOOK_NAMES` that the module `hooks` defines. The first access imports it."""
        source = self.config.hooks
        if source is None:
            return {}
        if self.user_hooks:
            module = import_plugin_module(source, self.working_directory)
        else:
            module = importlib.import_module(source)
        hooks = {name: getattr(module, name) for name in HOOK_NAMES if hasattr(module, name)}
        if not hooks:
            raise InputError(f"{source} should define at least one of the functions {', '.join(HOOK_NAMES)}")
        return hooks

    def _call_hook(self, name: str, tables: Tables, *arguments: object) -> Any:  # noqa: ANN401
        """Call the hook `name` on copies of `tables`. A generator is run to its end, so that errors name the hook."""
        hook = self.hooks[name]
        with wrap_plugin_call(hook) if self.user_hooks else nullcontext():
            result = hook(self, {table: frame.copy() for table, frame in tables.items()}, *arguments)
            return list(result) if isinstance(result, Iterator) else result

    # Results

    def _apply_best_over(self, tables: Tables) -> Tables:
        return {
            table: apply_best_over(self.inputs[table].experiments, frame) if table in self.inputs else frame
            for table, frame in tables.items()
        }

    def aggregate_trials(self, tables: Tables) -> pd.DataFrame:
        """Return the summary of `tables`: the numbers that the figure shows."""
        tables = self._apply_best_over(tables)
        if "aggregate_trials" in self.hooks:
            summary = self._call_hook("aggregate_trials", tables)
            if not isinstance(summary, pd.DataFrame):
                actual = type(summary).__name__
                raise InputError(f"{self.config.hooks}: aggregate_trials should return a DataFrame, not {actual}")
            # The summary is written without its index, so group keys in the index become columns.
            return summary.reset_index(drop=not any(summary.index.names))
        trials = tables["trials"]
        plot = self.config.plot
        if not self.config.summary:
            return build_long_summary(self.experiments, trials, include_sd="sd" in (plot.band, plot.bars))
        group_columns = sorted(list_group_columns(self.experiments, trials), key=lambda name: name == self.x_axis)
        return build_wide_summary(trials, group_columns, self.plotted_metrics[0], self.config.summary)

    def list_claims(self, experiment: ExperimentConfig) -> list[Claim]:
        """Return the claims about `experiment`: all but those that name an estimator of another variant."""
        other_labels = {
            entry.name for other in self.experiments if other is not experiment for entry in other.estimators
        }
        return [claim for claim in self.config.claims if claim.estimator not in other_labels]

    def _iterate_claim_results(self, tables: Tables) -> ClaimResults:
        for experiment in self.experiments:
            if claims := self.list_claims(experiment):
                trials = tables["trials"]
                trials = trials[trials["estimator"].isin([entry.name for entry in experiment.estimators])]
                yield from evaluate_config_claims(claims, experiment, trials, len(self.stages), self.read_reference())
        if "evaluate_claims" in self.hooks:
            for item in self._call_hook("evaluate_claims", tables) or []:
                if not (isinstance(item, tuple) and len(item) == 2 and isinstance(item[1], ClaimResult)):
                    expected = "pairs of a name and a ClaimResult"
                    raise InputError(f"{self.config.hooks}: evaluate_claims should yield {expected}, not {item!r}")
                yield item

    def evaluate_claims(self, tables: Tables) -> pd.DataFrame:
        """Return the verdicts on `tables`: those of `claims`, followed by those of the hook `evaluate_claims`."""
        results = self._iterate_claim_results(self._apply_best_over(tables))
        return build_verdict_table(self.name, results, self.paper_settings)

    @property
    def has_diagnostics(self) -> bool:
        """Whether `compute_diagnostics` can return any rows."""
        return bool(self.config.diagnostics) or "compute_diagnostics" in self.hooks

    def compute_diagnostics(self, tables: Tables) -> pd.DataFrame:
        """Return numerically stable statistics of `tables`, which `check` compares besides the summary."""
        rows = [
            (f"{entry.name} at {entry.along} {point}", value, entry.tolerance)
            for entry in self.config.diagnostics
            for point, value in tables["trials"].groupby(entry.along)[entry.column].mean().items()
        ]
        if "compute_diagnostics" in self.hooks:
            rows += self._call_hook("compute_diagnostics", tables)
        return pd.DataFrame(rows, columns=DIAGNOSTIC_COLUMNS)

    def draw_plot(self, style: Style, tables: Tables) -> FigureLayout:
        """Draw the figure of `tables`, which must include the summary, in `style`."""
        from interpolab.analyses.default_plot import draw_default_plot, list_status_footnotes
        from interpolab.plotting.figure_layout import FigureLayout

        tables = self._apply_best_over(tables)
        layout = FigureLayout(style)
        if "draw_plot" in self.hooks:
            self._call_hook("draw_plot", tables, layout)
            if not layout.figure.axes:
                raise InputError(
                    f"{self.config.hooks}: draw_plot should call layout.create_panels and draw on its axes"
                )
        else:
            draw_default_plot(self, tables, layout)
        if "trials" in tables:
            layout.footnotes += list_status_footnotes(tables["trials"])
        layout.finalize_figure()
        return layout


def build_analysis(block: Block, working_directory: Path) -> Analysis:
    """Return the analysis of a user's `block`, which has no `extends` and whose paths start at `working_directory`."""
    validate_block(block, "experiment")
    return Analysis(to_file_name(str(block["name"])), block, working_directory)
