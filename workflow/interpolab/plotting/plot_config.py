"""The schema of an analysis's `plot` key."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from interpolab.common.schema import ConfigModel, Number, Text, as_list
from interpolab.plotting.style import format_value

_LINE_PLOT_KEYS = ("colour", "band", "bars", "reference")


def _validate_limits(limits: list[float | None]) -> list[float | None]:
    if len(limits) != 2 or (limits[0] is not None and limits[0] == limits[1]):
        raise ValueError("should be two different numbers, either of which may be null")
    return limits


def _format_keys(labels: object) -> object:
    """Return the mapping `labels` with its keys as text, which is how they survive JSON."""
    return {format_value(key): text for key, text in labels.items()} if isinstance(labels, dict) else labels


Limits = Annotated[list[Number | None], AfterValidator(_validate_limits)]
ValueLabels = Annotated[dict[Any, Text], BeforeValidator(_format_keys)]
Spread = Literal["se", "sd"]  # The standard error of the mean, or the standard deviation of single trials.


class PlotConfig(ConfigModel):
    """The settings of the default plot. docs/plots.md describes each key."""

    kind: Literal["lines", "heatmap"] = "lines"
    x: str | None = None
    y: str | None = None
    colour: str | None = None
    metrics: Annotated[list[str], BeforeValidator(as_list), Field(min_length=1)] | None = None
    log: Annotated[list[Literal["x", "y", "colour"]], BeforeValidator(as_list)] = Field(default_factory=list)
    title: Text | None = None
    subtitle: Text | None = None
    xlabel: Text | None = None
    ylabel: Text | None = None
    xlim: Limits | None = None
    ylim: Limits | None = None
    names: dict[str, Text] = Field(default_factory=dict)  # Display names of axes, metrics and estimators.
    labels: dict[str, ValueLabels] = Field(default_factory=dict)  # Display text by axis and value.
    band: Spread | None = None
    bars: Spread | None = None
    percent: bool = False
    sharey: bool = True
    reference: Text | None = None

    @property
    def display_texts(self) -> list[str]:
        """The texts in which mathematics is typeset."""
        value_labels = [text for labels in self.labels.values() for text in labels.values()]
        texts = [self.title, self.subtitle, self.xlabel, self.ylabel, *self.names.values(), *value_labels]
        return list(filter(None, texts))

    @model_validator(mode="after")
    def _validate_kind(self) -> Self:
        if self.kind == "lines":
            if self.y is not None:
                raise ValueError(f"`y: {self.y}` needs `kind: heatmap`; use `metrics` to choose what lines show")
            if "colour" in self.log:
                raise ValueError("`log: colour` needs `kind: heatmap`; the scales of lines are x and y")
            return self
        if self.x is None or self.y is None or self.x == self.y:
            raise ValueError(f"`kind: heatmap` needs two different axes as `x` and `y`; got x={self.x}, y={self.y}")
        if unused_keys := [key for key in _LINE_PLOT_KEYS if getattr(self, key) is not None]:
            raise ValueError(f"`{unused_keys[0]}` has no effect on `kind: heatmap`; remove it")
        return self
