import csv
from random import Random

import pandas as pd
import pytest

from interpolab.common.csv_io import read_result, write_table

TEXTS = ["1.1", "1.10", "010", "1e3", " 7", "-1", "inf", "nan", "NA", "True", "FALSE", "'q", "=1+1", "@a", "all", "a,b"]


@pytest.mark.parametrize("dtype", ["str", object])
def test_text_values_and_headers_round_trip(dtype, tmp_path):
    random = Random(0)
    columns = {f"{random.choice(TEXTS)}.{index}": random.choices(TEXTS, k=2) for index in range(200)}
    write_table(tmp_path / "table.csv", pd.DataFrame(columns, dtype=dtype))
    assert read_result(tmp_path / "table.csv").to_dict("list") == columns
    with open(tmp_path / "table.csv") as stream:
        assert not [cell for row in csv.reader(stream) for cell in row if cell.startswith(("=", "@", "-"))]


def test_only_ambiguous_text_is_escaped(tmp_path):
    columns = {
        "cell": ["12", "34"],
        "pooling": [4, "all"],
        "mixed": [-1, "'q"],
        "flag": ["true", "false"],
        "x": [1, -2],
    }
    table = pd.DataFrame(columns)
    write_table(tmp_path / "table.csv", table)
    assert (tmp_path / "table.csv").read_text().splitlines()[1:] == ["12,4,-1,true,1", "34,all,''q,false,-2"]
    expected = columns | {"pooling": ["4", "all"], "mixed": ["-1", "'q"], "flag": [True, False]}
    assert read_result(tmp_path / "table.csv").to_dict("list") == expected
    assert table.to_dict("list") == columns
