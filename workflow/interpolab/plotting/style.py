"""The schema of the `style` key, and the colours, markers and drawing functions that all figures share.

Planning imports this module, so matplotlib is imported only on use.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, field_validator

from interpolab.common.errors import InputError
from interpolab.common.schema import ConfigModel, Number, Text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

PlotKwargs = dict[str, Any]  # Keyword arguments of matplotlib's `Axes.plot`.

# Okabe and Ito's colour-blind safe palette, without its yellow.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GRAY = "#666666"
MARKERS = "os^Dv<>"
LINE_STYLES = ("-", "--", "-.", ":")
MODEL_TITLES = {"gmm": "Gaussian mixture", "logistic": "Logistic model"}
P_LABEL = "$p$, of the $\\ell_p$ norm"
ALPHA_LABEL = r"$\alpha = n / d$"
REFERENCE_KWARGS: PlotKwargs = {"color": "black", "linestyle": (0, (3, 2)), "linewidth": 0.9, "zorder": 5}


class Style(ConfigModel):
    """The size, font and file formats of all figures. `width` and `height` are in inches, `font_size` in points."""

    width: Annotated[Number, Field(ge=2, le=30)] | None = None
    height: Annotated[Number, Field(ge=1, le=30)] | None = None
    font: Text | None = None
    font_size: Annotated[Number, Field(ge=4, le=24)] = 9
    titles: bool = True
    formats: Annotated[list[Literal["pdf", "png", "svg"]], Field(min_length=1)] = Field(default=["pdf", "png"])

    @field_validator("formats")
    @classmethod
    def _deduplicate_formats(cls, formats: list[str]) -> list[str]:
        return list(dict.fromkeys(formats))

    @property
    def drawn_formats(self) -> list[str]:
        """The requested formats and PNG, which `check` and the report always need."""
        return list(dict.fromkeys(["png", *self.formats]))


def escape_legend_label(text: str) -> str:
    """Return `text` in a form that a legend shows. matplotlib omits labels that start with an underscore."""
    return f" {text}" if text.startswith("_") else text


def escape_mathtext(text: object) -> str:
    """Return `text` escaped so that matplotlib shows it literally, rather than typesetting it as mathematics."""
    return escape_legend_label(str(text).replace("$", r"\$"))


def validate_mathtext(text: str) -> None:
    """Raise `InputError` if matplotlib cannot typeset the mathematics between the dollar signs of `text`."""
    if text.count("$") < 2:
        return
    from matplotlib import cbook, mathtext

    try:
        if cbook.is_math_text(text):
            mathtext.MathTextParser("path").parse(text)
    except ValueError as error:
        reason = str(error).strip().splitlines()[-1]
        raise InputError(rf"the maths in '{text}' cannot be typeset ({reason}); write \$ for a dollar sign") from None


def format_value(value: object) -> str:
    """Return an axis's `value` as text, with no decimal point if it is a float that holds an integer."""
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def get_color(index: int, count: int = 0) -> str:
    """Return the colour of curve `index` of `count`. If the palette is too small, a sequential colormap is used."""
    if count <= len(COLORS):
        return COLORS[index % len(COLORS)]
    from matplotlib import colormaps, colors

    return colors.to_hex(colormaps["viridis"](0.9 * index / (count - 1)))


def get_series_kwargs(index: int, count: int = 0) -> PlotKwargs:
    """Return the colour and marker of curve `index` of `count`."""
    return {"color": get_color(index, count), "marker": MARKERS[index % len(MARKERS)]}


def add_legend_entry(axes: Axes, label: str, **plot_kwargs: object) -> None:
    """Add a legend entry with the text `label` and the line style `plot_kwargs` to `axes`, without drawing data."""
    axes.plot([], [], label=label, **{"color": GRAY, **plot_kwargs})  # type: ignore[arg-type]


def plot_error_band(axes: Axes, x: ArrayLike, lower: ArrayLike, upper: ArrayLike, color: str) -> None:
    """Shade the area of `axes` between `lower` and `upper` over `x` in a translucent `color`."""
    axes.fill_between(x, lower, upper, color=color, alpha=0.18, linewidth=0)


def plot_errorbars(axes: Axes, x: ArrayLike, y: ArrayLike, error: ArrayLike, **plot_kwargs: object) -> None:
    """Draw markers at (`x`, `y`) on `axes`, with bars of half-width `error` and no connecting line."""
    errorbar_kwargs: PlotKwargs = {"linestyle": "", "elinewidth": 0.8, "zorder": 3, **plot_kwargs}
    axes.errorbar(x, y, error, **errorbar_kwargs)


def add_prediction_legend(axes: Axes, line_label: str = "predicted") -> None:
    """Add legend entries to `axes` that name lines `line_label` and markers "simulated"."""
    add_legend_entry(axes, line_label, linewidth=1)
    add_legend_entry(axes, "simulated", marker="o", linestyle="")


def format_y_as_percent(axes: Axes) -> None:
    """Label the y ticks of `axes` as percentages. Call this after setting the y scale."""
    from interpolab.plotting.ticks import UniformPercentFormatter, set_log_formatters

    if axes.get_yscale() == "linear":
        axes.yaxis.set_major_formatter(UniformPercentFormatter())
    else:
        set_log_formatters(axes.yaxis, percent=True)
