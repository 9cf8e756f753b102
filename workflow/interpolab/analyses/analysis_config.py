"""The schema of an analysis: a block under `experiments:`, or a file in workflow/analyses/."""

from collections.abc import Mapping
from itertools import product
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, SerializeAsAny, TypeAdapter, model_validator

from interpolab.analyses.tolerance import Tolerance
from interpolab.common.schema import MAX_TRIALS, ConfigModel, Count, Integer, Positive, Text, as_list, parse_config
from interpolab.experiments.experiment_config import ExperimentConfig, Parameters
from interpolab.plotting.plot_config import PlotConfig
from interpolab.stats.claim_config import Claim, UntilDecided

Block = dict[str, Any]  # An analysis, or a part of one, as YAML gives it.
BUILTIN_HOOKS_PACKAGE = "interpolab.analyses.hooks"
EXPERIMENT_KEYS = ("data", "estimators", "sweep", "metrics", "variants")
ORIGINAL_TABLE = "original"  # The trials of the analysis that `extends` names, which the plot shows for reference.
THEORY_LINES_TABLE = "theory_lines"
_MERGED_KEYS = ("plot", "trials")  # With `extends`, whether these are valid depends on the inherited keys.
_RESERVED_TABLES = ("trials", "summary", "reference", THEORY_LINES_TABLE)

TrialCount = Annotated[Count, Field(le=MAX_TRIALS)]
Sweep = Annotated[list[Parameters], BeforeValidator(as_list)]  # Several grids stand for their union.
_TRIAL_COUNT: TypeAdapter[int] = TypeAdapter(TrialCount)


def merge_config(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Block:
    """Return `base` updated with `changes`. Nested mappings are merged key by key, and other values are replaced."""
    result = dict(base)
    for key, value in changes.items():
        are_mappings = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = merge_config(base[key], value) if are_mappings else value
    return result


def _parse_trials(value: object) -> int | UntilDecided:
    """Parse `trials` as one type, because a union would report an error once for each of its members."""
    is_sequential = isinstance(value, dict | UntilDecided)
    return UntilDecided.model_validate(value) if is_sequential else _TRIAL_COUNT.validate_python(value)


def _expand_statistic(value: object) -> object:
    return {"statistic": value} if isinstance(value, str) else value


class VariantConfig(ConfigModel):
    """The keys of an experiment, all optional. `ExperimentConfig` validates them once they are combined."""

    data: Parameters | None = None
    estimators: Any = None
    sweep: Sweep | None = None
    metrics: Any = None

    def combine_with(self, variant: "VariantConfig") -> Block:
        """Return the experiment in which `variant` adds to `data` and `sweep`, and replaces the other keys."""
        values = {key: value for part in (self, variant) for key, value in part if value is not None}
        if self.data and variant.data:
            values["data"] = self.data | variant.data
        if self.sweep and variant.sweep:
            values["sweep"] = [shared | added for shared, added in product(self.sweep, variant.sweep)]
        return {key: value for key, value in values.items() if key in VariantConfig.model_fields}


class TableConfig(VariantConfig):
    """The experiments of one table: these keys alone, or combined with each of `variants`."""

    variants: list[VariantConfig] = Field(default_factory=list)

    def list_experiment_blocks(self) -> list[Block]:
        """Return the keys of each experiment in the table."""
        if not self.variants:
            return [self.combine_with(VariantConfig())]
        return [{"data": {}} | self.combine_with(variant) for variant in self.variants]


class InputConfig(TableConfig):
    """An entry of `inputs`: a further table. It takes the experiment keys that it omits from the analysis."""

    predicted: bool = False  # Replace each estimator by its prediction.
    solve: Literal["overlaps", "rates"] | None = None  # Solve these fixed-point equations at each point of `sweep`.
    trials: TrialCount | None = None
    stream: Text | None = None
    optional: bool = False

    @model_validator(mode="after")
    def _validate_theory_keys(self) -> Self:
        if self.solve and self.model_fields_set != {"solve", "sweep"}:
            keys = ", ".join(sorted(self.model_fields_set))
            raise ValueError(f"an input with `solve` takes exactly the keys solve and sweep, but has {keys}")
        return self


class SummaryColumn(ConfigModel):
    """An entry of `summary`: a statistic of the first plotted metric."""

    statistic: Literal["mean", "sd", "se"]
    estimator: Text | None = None  # If set, this estimator's statistic is a column and the estimator has no rows.
    dataset_error: bool = True  # Whether `se` includes the sampling error of a fixed dataset.


class DiagnosticConfig(ConfigModel):
    """An entry of `diagnostics`: `check` compares the mean of `column` at each value of the axis `along`."""

    name: Text
    column: Text
    along: Text
    tolerance: Positive


class AnalysisConfig(TableConfig):
    """A whole block. `inheritance.extend_block` removes `extends` before the block is parsed."""

    name: Text
    extends: Text | None = None
    trials: Annotated[SerializeAsAny[int | UntilDecided], PlainValidator(_parse_trials)] = 20
    chunk: Count | None = None
    seed: Annotated[Integer, Field(ge=0)] | None = None
    stream: Text | None = None
    plot: PlotConfig = PlotConfig()
    claims: list[Claim] = Field(default_factory=list)
    summary: dict[Text, Annotated[SummaryColumn, BeforeValidator(_expand_statistic)]] = Field(default_factory=dict)
    caption: Text = "Your experiment: means and standard errors over its trials."
    hooks: Text | None = None
    parameters: Parameters = Field(default_factory=dict)
    inputs: dict[Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")], InputConfig] = Field(default_factory=dict)
    must_interpolate: bool = False
    dedicated_solver: bool = False
    tolerance: Tolerance | None = None
    diagnostics: list[DiagnosticConfig] = Field(default_factory=list)

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        if isinstance(self.trials, UntilDecided) and not self.claims:
            raise ValueError("`until_decided` needs `claims`")
        if self.hooks and not (self.hooks.endswith(".py") or self.has_builtin_hooks):
            raise ValueError(f"hooks={self.hooks!r} should be the path of a Python file, as in `hooks: FILE.py`")
        if reserved := set(self.inputs) & set(_RESERVED_TABLES):
            raise ValueError(f"inputs: the table name {min(reserved)!r} is reserved; rename the input")
        return self

    @property
    def has_builtin_hooks(self) -> bool:
        """Whether `hooks` names a module of this package."""
        return bool(self.hooks and self.hooks.startswith(f"{BUILTIN_HOOKS_PACKAGE}."))

    @property
    def max_trial_count(self) -> int:
        """The number of trials, or their upper limit under `until_decided`."""
        return self.trials.until_decided if isinstance(self.trials, UntilDecided) else self.trials

    def get_table_config(self, table: str) -> TableConfig:
        """Return the experiment keys of the entry `table` of `inputs`, with those that it omits filled in."""
        entry = self.inputs[table]
        values = {key: getattr(entry if key in entry.model_fields_set else self, key) for key in EXPERIMENT_KEYS}
        return TableConfig(**values)

    def build_experiments(self, table: TableConfig, trial_count: int, error_prefix: str) -> list[ExperimentConfig]:
        """Parse the experiments of `table` at `trial_count` trials. An analysis that is only hooks has none."""
        if self.hooks and not (table.estimators or table.variants or table.data):
            return []
        shared = {"name": self.name, "trials": trial_count, "chunk": self.chunk, "seed": self.seed}
        return [
            parse_config(ExperimentConfig, shared | block, error_prefix) for block in table.list_experiment_blocks()
        ]


def validate_block(block: Block, error_prefix: str) -> None:
    """Check the keys and types of `block`. With `extends`, its experiment and plot are checked after merging."""
    if block.get("extends") is None:
        config = parse_config(AnalysisConfig, block, error_prefix)
        config.build_experiments(config, config.max_trial_count, error_prefix)
    else:
        partial = {key: value for key, value in block.items() if key not in _MERGED_KEYS or not isinstance(value, dict)}
        parse_config(AnalysisConfig, partial, error_prefix)
