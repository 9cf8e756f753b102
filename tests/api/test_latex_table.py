"""`Result.to_latex`."""

import re

import numpy as np
import pandas as pd
import pytest

from interpolab import run
from interpolab.pipeline.latex_table import format_latex_table


def parse_rows(table):
    return [line.removesuffix(r" \\").split(" & ") for line in table.splitlines() if line.endswith(r"\\")]


def build_summary(**columns):
    return pd.DataFrame([{"estimator": "a", "p": 1, "metric": "risk", "mean": 1.0, "se": 0.1} | columns])


def test_table_has_a_row_per_grid_point_and_a_column_per_metric():
    block = {"data": {"n": 10, "d": 40}, "estimators": ["min_norm"], "sweep": {"p": [2, 1.5]}, "trials": 5}
    result = run(block | {"metrics": ["risk", "estimation_error"]})
    table = result.to_latex()
    assert table.startswith("\\begin{tabular}{lrrr}\n\\toprule\n")
    header, *rows = parse_rows(table)
    assert header == ["estimator", "p", "risk", r"estimation\_error"]
    assert [row[:2] for row in rows] == [[r"min\_norm", "$2$"], [r"min\_norm", "$1.5$"]]
    for row in result.summary.itertuples():
        cell = rows[[2, 1.5].index(row.p)][header.index(row.metric.replace("_", r"\_"))]
        numbers = list(map(float, re.findall(r"[\d.]+", cell)))
        np.testing.assert_allclose(numbers, [row.mean, row.se], atol=0.05 * row.se)


@pytest.mark.parametrize(
    ("mean", "se", "expected"),
    [
        (0.123456, 0.00456, r"$0.1235 \pm 0.0046$"),
        (12345.6, 789, r"$12350 \pm 790$"),
        (-1.234e-7, 5.6e-9, r"$(-1.234 \pm 0.056) \times 10^{-7}$"),
        (1.0, 1e-17, r"$1.00000 \pm 0.00000$"),
        (0.25, np.nan, "$0.25$"),
        (3.21e12, 0, r"$3.21 \times 10^{12}$"),
        (np.inf, np.nan, r"$\infty$"),
        (np.nan, np.nan, "--"),
    ],
)
def test_estimate_is_rounded_to_its_standard_error(mean, se, expected):
    assert parse_rows(format_latex_table(build_summary(mean=mean, se=se)))[1][2] == expected


def test_text_is_escaped_except_the_math_in_a_label():
    summary = build_summary(estimator=r"50% of $\ell_p$", p=r"$\input{x}$ <b>")
    expected = [r"50\% of $\ell_p$", r"\$\textbackslash{}input\{x\}\$ \textless{}b\textgreater{}"]
    assert parse_rows(format_latex_table(summary))[1][:2] == expected


def test_missing_axis_values_tuned_parameters_and_failure_counts_are_shown():
    summary = pd.concat(
        [build_summary(not_interpolated=3), build_summary(estimator="b", p=np.nan, best_penalty=0.1)], ignore_index=True
    )
    assert parse_rows(format_latex_table(summary)) == [
        ["estimator", "p", "risk", r"not\_interpolated", r"best\_penalty"],
        ["a", "$1$", r"$1.00 \pm 0.10$", "$3$", "--"],
        ["b", "--", r"$1.00 \pm 0.10$", "--", "$0.1$"],
    ]


def test_summary_of_a_hook_keeps_its_columns():
    summary = pd.DataFrame({"p": [1.5], "error": [0.123456]})
    assert parse_rows(format_latex_table(summary)) == [["p", "error"], ["$1.5$", "$0.1235$"]]
