"""Logarithmic scales that show every value, and tick labels that use one notation along an axis."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import Formatter, LogFormatterSciNotation
from numpy.typing import ArrayLike

_DECIMAL_RANGE = (1e-3, 1e4)  # If all ticks are in this range, they are written as decimals.


def find_linear_threshold(values: ArrayLike) -> float | None:
    """Return None if a log scale can show all finite `values`, else the linear threshold of a symlog scale that can.

    The threshold is the power of ten at or below the smallest nonzero magnitude, or 1 if all `values` are zero.
    """
    finite = np.asarray(values, float)
    finite = finite[np.isfinite(finite)]
    if finite.size and (finite > 0).all():
        return None
    magnitudes = np.abs(finite[finite != 0])
    return float(10 ** np.floor(np.log10(magnitudes.min()))) if magnitudes.size else 1.0


class UniformLogFormatter(LogFormatterSciNotation):
    """Labels the same ticks as matplotlib does, either all as decimals or all in scientific notation."""

    def __init__(self, axis: Axis, percent: bool = False) -> None:
        """Format the ticks of `axis`, as percentages if `percent` is true."""
        super().__init__()
        self._target_axis = axis
        self._percent = percent
        self._uses_decimals = True

    def set_locs(self, locs: Sequence[float] | None = None) -> None:
        """Choose the notation from the visible major ticks, so that major and minor labels agree."""
        super().set_locs(locs)
        lower, upper = sorted(self._target_axis.get_view_interval())
        ticks = [abs(tick) for tick in self._target_axis.get_majorticklocs() if tick and lower <= tick <= upper]
        self._uses_decimals = all(_DECIMAL_RANGE[0] <= tick <= _DECIMAL_RANGE[1] for tick in ticks or [abs(upper)])

    def __call__(self, x: float, pos: int | None = None) -> str:
        label = super().__call__(x, pos)
        if label and self._percent:
            return self.fix_minus(f"{100 * x:g}%")
        return self.fix_minus(f"{x:g}") if label and self._uses_decimals else label


class UniformPercentFormatter(Formatter):
    """Labels fractions as percentages, all with the fewest decimals that represent every tick."""

    _decimal_count = 0

    def set_locs(self, locs: Sequence[float]) -> None:
        """Choose the number of decimals from the tick positions `locs`."""
        super().set_locs(list(locs))
        texts = [np.format_float_positional(100 * tick, precision=10) for tick in locs]
        self._decimal_count = max((len(text.partition(".")[2].rstrip("0")) for text in texts), default=0)

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.fix_minus(f"{100 * x:z.{self._decimal_count}f}%")


def set_log_formatters(axis: Axis, percent: bool = False) -> None:
    """Label the major and minor ticks of the logarithmic `axis` in one notation, which may be `percent`."""
    axis.set_major_formatter(UniformLogFormatter(axis, percent))
    if isinstance(axis.get_minor_formatter(), LogFormatterSciNotation):
        axis.set_minor_formatter(UniformLogFormatter(axis, percent))
