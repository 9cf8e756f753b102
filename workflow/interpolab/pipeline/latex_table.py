"""An analysis's summary as a LaTeX table in the booktabs style."""

import re
from collections.abc import Sequence
from math import floor, isfinite, log10
from numbers import Real

import pandas as pd

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}", "\n": " "}
)
_MATH_PATTERN = r"((?<!\\)\$.+?(?<!\\)\$)"
_MISSING_VALUE = "--"
_MAX_SIGNIFICANT_DIGITS = 6
_FIXED_POINT_EXPONENTS = range(-3, 5)


def _format_label(label: str) -> str:
    """Escape an estimator's `label`, except its $...$ parts, which the plot typesets too."""
    parts = re.split(_MATH_PATTERN, label)
    return "".join(
        part if index % 2 else part.replace(r"\$", "$").translate(_ESCAPES) for index, part in enumerate(parts)
    )


def _format_value(value: object) -> str:
    """Return a number in math mode, to four significant digits unless it is an integer, and anything else as text."""
    if pd.isna(value):
        return _MISSING_VALUE
    if not isinstance(value, Real) or isinstance(value, bool):
        return str(value).translate(_ESCAPES)
    number = float(value)
    text = f"{number:.0f}" if number.is_integer() and abs(number) < 1e9 else f"{number:.4g}"
    mantissa, _, exponent = text.replace("inf", r"\infty").partition("e")
    return rf"${mantissa} \times 10^{{{int(exponent)}}}$" if exponent else f"${mantissa}$"


def _format_estimate(mean: float, standard_error: float) -> str:
    """Return `mean` and `standard_error`, both rounded to the second significant digit of `standard_error`."""
    if not (isfinite(mean) and isfinite(standard_error) and standard_error > 0):
        return _format_value(mean)
    exponent = floor(log10(max(abs(mean), standard_error)))
    last_digit_exponent = max(floor(log10(standard_error)) - 1, exponent - _MAX_SIGNIFICANT_DIGITS + 1)
    scale_exponent = 0 if exponent in _FIXED_POINT_EXPONENTS else exponent
    decimals = scale_exponent - last_digit_exponent
    numbers = (round(number / 10.0**scale_exponent, decimals) for number in (mean, standard_error))
    text = r" \pm ".join(f"{number:z.{max(decimals, 0)}f}" for number in numbers)
    return rf"$({text}) \times 10^{{{scale_exponent}}}$" if scale_exponent else f"${text}$"


def _format_cells(frame: pd.DataFrame) -> pd.DataFrame:
    cells = frame.astype(object).map(_format_value)
    return cells.assign(estimator=frame["estimator"].map(_format_label)) if "estimator" in frame else cells


def _tabulate_estimates(summary: pd.DataFrame) -> pd.DataFrame:
    """Return formatted cells with one row per estimator and grid point, and one column of estimates per metric."""
    point_columns = list(summary.loc[:, :"metric"].columns.drop("metric"))
    point_indices = summary.groupby(point_columns, dropna=False, sort=False).ngroup()
    first_rows = summary.set_index(point_indices).loc[lambda rows: ~rows.index.duplicated()]
    estimates = pd.Series(map(_format_estimate, summary["mean"], summary["se"]), [point_indices, summary["metric"]])
    metric_columns = estimates.unstack(fill_value=_MISSING_VALUE)[summary["metric"].unique()]
    annotations = first_rows.drop(columns=point_columns).filter(regex="^(best_.+|not_interpolated)$")
    return pd.concat([_format_cells(first_rows[point_columns]), metric_columns, _format_cells(annotations)], axis=1)


def _format_row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def format_latex_table(summary: pd.DataFrame) -> str:
    """Return `summary` as a `tabular` environment, with a column of mean and standard error for each metric.

    A summary without the columns `metric`, `mean` and `se`, as a hook may return, keeps its own columns.
    """
    has_estimates = {"estimator", "metric", "mean", "se"} <= set(summary)
    cells = _tabulate_estimates(summary) if has_estimates else _format_cells(summary)
    alignment = "".join("l" if name in summary.select_dtypes(exclude="number") else "r" for name in cells)
    header = _format_row([str(name).translate(_ESCAPES) for name in cells])
    rows = map(_format_row, cells.to_numpy())
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""])
