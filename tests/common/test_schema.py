import numpy as np
import pytest
from pydantic import Field

from interpolab import InputError
from interpolab.common.schema import ConfigModel, Count, Fraction, parse_config


class DataSection(ConfigModel):
    n: Count
    sigma: Fraction = 0
    start: int = Field(0, alias="from")


class RootSection(ConfigModel):
    blocks: list[DataSection] | None = None


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        ({"sigam": 1}, "unknown key 'sigam' in blocks[0]; valid keys: n, sigma, from; did you mean sigma?"),
        ({"noise": 1}, "unknown key 'noise' in blocks[0]; valid keys: n, sigma, from; did you mean sigma?"),
        ({}, "missing required key 'n' in blocks[0]"),
        ({"n": 0}, "blocks[0].n: should be greater than or equal to 1 (got 0)"),
        ({"n": True}, "blocks[0].n: should be a number, not true or false (got True)"),
        (
            {"n": 1, "sigma": 0.5},
            "blocks[0].sigma: noise must be a fraction below 0.5 for 2 classes, not 0.5 (got 0.5)",
        ),
    ],
)
def test_errors_name_the_key_and_its_location(block, expected):
    with pytest.raises(InputError) as caught:
        parse_config(RootSection, {"blocks": [block]}, "config", synonyms={"noise": "sigma"})
    assert str(caught.value) == f"config: {expected}"


def test_numpy_integers_become_python_integers():
    assert type(parse_config(DataSection, {"n": np.int64(3)}, "config").n) is int
