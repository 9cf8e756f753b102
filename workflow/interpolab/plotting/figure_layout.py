"""The layout of a figure: lettered panels, with the title above them and the legend below, where it hides no data."""

import io
import re
from itertools import pairwise
from math import ceil
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import matplotlib as mpl
import matplotlib.style
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cbook import is_math_text
from matplotlib.figure import Figure
from matplotlib.textpath import text_to_path
from matplotlib.ticker import LogFormatterSciNotation

from interpolab.common.errors import InputError
from interpolab.common.result_names import CREATOR
from interpolab.common.schema import suggest_close_match
from interpolab.plotting.style import PlotKwargs, Style
from interpolab.plotting.ticks import set_log_formatters

# In inches.
_PAGE_WIDTH = 6.75
_SINGLE_PANEL_WIDTH = 4.8
_MIN_PANEL_WIDTH = 2.0
_INCHES_PER_POINT = 1 / 72
# In multiples of the font size.
_LINE_HEIGHT = 1.3
_LEGEND_LINE_HEIGHT = 1.55
_LEGEND_HANDLE_WIDTH = 3.9

_DEFAULT_ASPECT = 0.72
_WORD_PATTERN = r"(?:\\\$|\$[^$]*\$|\S)+"  # A word, including any mathematics in it.
_LEGEND_LOCATION: PlotKwargs = {"loc": "outside lower center"}
_MATH_FONT_SUFFIXES = {"rm": "", "it": ":italic", "bf": ":bold", "cal": ":italic", "sf": "", "bfit": ":italic:bold"}
_METADATA = {  # Dates are omitted, so that equal figures are equal files.
    "pdf": {"Creator": CREATOR, "CreationDate": None},
    "png": {"Software": CREATOR},
    "svg": {"Creator": CREATOR, "Date": None},
}


def check_font(font: str) -> None:
    """Raise `InputError` unless `font` is installed or is a generic family."""
    installed_fonts = font_manager.get_font_names()
    if font not in (*installed_fonts, "serif", "sans-serif", "monospace"):
        raise InputError(
            f"config: style.font: no font {font!r} is installed; use an installed font, serif, sans-serif or monospace"
            + suggest_close_match(font, installed_fonts)
        )


def _build_rc_params(style: Style) -> dict[str, Any]:
    """Return the matplotlib settings for `style`."""
    small_font_size = max(style.font_size - 1, min(style.font_size, 7))
    rc_params = {
        "font.size": style.font_size,
        "axes.titlesize": style.font_size,
        "axes.titlelocation": "left",
        "axes.titley": 1.0,  # A fixed position saves a layout pass.
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.formatter.useoffset": False,
        "axes.formatter.use_mathtext": True,
        "xtick.labelsize": small_font_size,
        "ytick.labelsize": small_font_size,
        "lines.linewidth": 1.4,
        "lines.markersize": 3.5,
        "legend.fontsize": small_font_size,
        "legend.frameon": False,
        "legend.columnspacing": 1.2,
        "legend.handletextpad": 0.6,
        "savefig.dpi": 150,
        "pdf.fonttype": 42,  # Publishers reject Type 3 fonts.
        "svg.hashsalt": CREATOR,
    }
    if style.font:
        font_pattern = re.sub(r"([-:,\\])", r"\\\1", style.font)  # Escaped for fontconfig.
        rc_params |= {
            "font.family": [style.font, "DejaVu Sans"],
            "mathtext.fontset": "custom",
            "mathtext.fallback": "stix",
            **{f"mathtext.{name}": font_pattern + suffix for name, suffix in _MATH_FONT_SUFFIXES.items()},
        }
    return rc_params


def _measure_text_width(text: str, font_size: float) -> float:
    """Return the width of `text` at `font_size`, in inches."""
    is_math = is_math_text(text)
    rendered_text = text if is_math else text.replace(r"\$", "$")
    font = font_manager.FontProperties(size=font_size)
    return _INCHES_PER_POINT * text_to_path.get_text_width_height_descent(rendered_text, font, is_math)[0]


def _wrap_text(text: str, max_width: float, font_size: float) -> list[str]:
    """Break `text` into lines that are at most `max_width` inches wide at `font_size`."""
    lines: list[str] = []
    for word in re.findall(_WORD_PATTERN, text):
        if lines and _measure_text_width(f"{lines[-1]} {word}", font_size) <= max_width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


def _compute_legend_width(entry_widths: list[float], column_count: int) -> float:
    """Return the width of a legend with these `entry_widths`. matplotlib fills the `column_count` columns in order."""
    row_count, remainder = divmod(len(entry_widths), column_count)
    starts = [column * row_count + min(column, remainder) for column in range(column_count + 1)]
    return sum(max(entry_widths[start:stop]) for start, stop in pairwise(starts))


def _has_offset_text(axes: Axes) -> bool:
    """Return whether the y axis of `axes` shows a common factor, such as 1e-7, above its ticks."""
    formatter = axes.yaxis.get_major_formatter()
    formatter.set_locs(list(axes.get_yticks()))
    return bool(formatter.get_offset())


class StyledFigure(Figure):
    """A figure that keeps its style when it is saved later, and that Jupyter displays without pyplot."""

    def __init__(self, style: Style) -> None:
        super().__init__(layout="constrained")
        self._rc_params = _build_rc_params(style)

    def savefig(self, *args: Any, **kwargs: Any) -> None:  # noqa: ANN401
        """Call `Figure.savefig` with `args` and `kwargs` under this figure's style."""
        with mpl.style.context(["default", self._rc_params]):
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


class FigureLayout:
    """A figure under construction. Call `create_panels`, draw on the panels, then call `finalize_figure`."""

    def __init__(self, style: Style) -> None:
        mpl.rcdefaults()  # The user's matplotlibrc is ignored, so that figures are the same on every machine.
        mpl.style.use(_build_rc_params(style))
        self.style = style
        self.figure = StyledFigure(style)
        self.small_font_size = float(mpl.rcParams["legend.fontsize"])
        self.footnotes: list[str] = []  # Shown below the title, even if `style.titles` is false.
        self._headings: list[str] = []
        self._panels: list[Axes] = []

    def create_panels(
        self, title: str, subtitle: str, panel_count: int = 1, column_count: int = 1, aspect: float = _DEFAULT_ASPECT
    ) -> list[Axes]:
        """Return `panel_count` panels in row-major order, under the headings `title` and `subtitle`.

        `aspect` is a panel's height over its width. A narrow figure gets fewer than `column_count` columns.
        """
        width = self.style.width or (_SINGLE_PANEL_WIDTH if panel_count == 1 else _PAGE_WIDTH)
        max_column_count = max(int(width / _MIN_PANEL_WIDTH), 1)
        column_count = min(column_count, panel_count)
        if column_count > max_column_count:
            column_count = max_column_count
            aspect = min(aspect, _DEFAULT_ASPECT)
        row_count = ceil(panel_count / column_count)
        self.figure.set_size_inches(width, row_count * aspect * width / column_count)
        self._headings = [title, subtitle] if self.style.titles else []
        self._panels = [self.figure.add_subplot(row_count, column_count, index + 1) for index in range(panel_count)]
        return self._panels

    def _add_height(self, line_count: float, font_size: float) -> None:
        self.figure.set_figheight(self.figure.get_figheight() + line_count * font_size * _INCHES_PER_POINT)

    def _format_log_ticks(self) -> None:
        """Replace matplotlib's default formatter on each logarithmic axis, including those of colour bars."""
        for axes in self.figure.axes:
            for axis in (axes.xaxis, axes.yaxis):
                if type(axis.get_major_formatter()) is LogFormatterSciNotation:
                    set_log_formatters(axis)

    def _format_panel_titles(self) -> None:
        """Prefix each panel's title with a letter if there are several, and raise it above any offset text."""
        panels = [axes for axes in self._panels if axes.axison]
        for index, axes in enumerate(panels):
            title = axes.get_title("left")
            if len(panels) > 1 and index < len(ascii_lowercase):
                column_count = axes.get_subplotspec().get_geometry()[1]  # type: ignore[union-attr]
                max_width = 0.8 * self.figure.get_figwidth() / column_count
                title = "\n".join(_wrap_text(f"({ascii_lowercase[index]}) {title}", max_width, self.style.font_size))
            offset_height = _LINE_HEIGHT * self.small_font_size if title and _has_offset_text(axes) else 0
            axes.set_title(title, pad=mpl.rcParams["axes.titlepad"] + offset_height)

    def _add_headings(self) -> None:
        max_width = 0.96 * self.figure.get_figwidth()
        font_size = self.style.font_size
        lines = [line for text in (*self._headings, *self.footnotes) for line in _wrap_text(text, max_width, font_size)]
        if lines:
            self.figure.suptitle("\n".join(lines), fontsize=font_size)
            self._add_height(len(lines) * _LINE_HEIGHT, font_size)

    def _add_legend(self) -> None:
        """Add one legend, in as few rows as fit, for the labelled artists of the panels that have none of their own."""
        handles_by_label: dict[str, Artist] = {}
        for axes in self._panels:
            handles, labels = axes.get_legend_handles_labels()
            if axes.get_legend() is None:
                handles_by_label.update(zip(labels, handles, strict=True))
        if not handles_by_label:
            return
        font_size = self.small_font_size
        max_width = 0.97 * self.figure.get_figwidth()
        handle_width = _LEGEND_HANDLE_WIDTH * font_size * _INCHES_PER_POINT
        labels = ["\n".join(_wrap_text(label, max_width - handle_width, font_size)) for label in handles_by_label]
        widths = [min(handle_width + _measure_text_width(label, font_size), max_width) for label in handles_by_label]
        for row_count in range(1, len(labels) + 1):
            column_count = ceil(len(labels) / row_count)
            if _compute_legend_width(widths, column_count) <= max_width:
                break
        self.figure.legend(list(handles_by_label.values()), labels, ncols=column_count, **_LEGEND_LOCATION)
        self._add_height((row_count + 0.5) * _LEGEND_LINE_HEIGHT, font_size)

    def finalize_figure(self) -> Figure:
        """Add the panel letters, headings and legend, and return the figure."""
        self._format_log_ticks()
        self._format_panel_titles()
        self._add_headings()
        self._add_legend()
        if self.style.height:
            self.figure.set_figheight(self.style.height)
        return self.figure

    def save_figure(self, path: Path, file_format: str) -> None:
        """Write the finalized figure to `path` as `file_format`: pdf, png or svg."""
        self.figure.savefig(path, format=file_format, metadata=_METADATA[file_format])
        self.figure.set_layout_engine("none")  # The first layout is reused for the other formats.
