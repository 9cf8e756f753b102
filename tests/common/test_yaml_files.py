import math

import pytest

from interpolab import InputError
from interpolab.common.schema import ConfigModel
from interpolab.common.yaml_files import parse_boolean, parse_yaml, read_yaml, restore_snakemake_config


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("010", 10),
        ("1e-8", 1e-8),
        ("inf", math.inf),
        ("'inf'", "inf"),
        ("'1.10'", "1.10"),
        ("'1e3'", "1e3"),
        ("No", "No"),
        ("12:30", "12:30"),
        ("true", True),
        ("null", None),
    ],
)
def test_scalars_follow_yaml_1_2(text, expected):
    value = parse_yaml(f"key: [{text}]", "--config")["key"][0]
    assert (value, type(value)) == (expected, type(expected))


def test_merge_keys_may_be_overridden():
    assert parse_yaml("a: &base {n: 1, d: 2}\nb: {<<: *base, n: 3}", "text")["b"] == {"n": 3, "d": 2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("experiments:\n- sweep: {p: [1]}\n  sweep: {n: [5]}\n", 'line 3: duplicate key "sweep"'),
        ("a: [1\nb: 2\n", "line 2, column 2"),
        ("a: 2024-13-01\n", "month"),
        ("- a\n", "`key: value` settings, not a list"),
    ],
)
def test_invalid_files_raise_one_line_errors(text, message, tmp_path):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"mine\.yaml.*{message}") as caught:
        read_yaml(tmp_path / "mine.yaml")
    assert "\n" not in str(caught.value)


def test_yes_and_no_work_for_boolean_settings():
    class Flags(ConfigModel):
        first: bool
        second: bool

    assert Flags(**parse_yaml("{first: yes, second: No}", "text")) == Flags(first=True, second=False)
    assert [parse_boolean(value) for value in ("No", "on", "auto", 0.5)] == [False, True, "auto", 0.5]


def test_types_are_restored_in_a_config_parsed_by_snakemake():
    data = {"path": "a.csv", "id_columns": ["No"], "positive": ["010"], "n": "20", "fit_intercept": "false"}
    config = restore_snakemake_config({"experiments": [{"data": data, "sweep": {"penalty": ["1e-8"]}}], "x": ["null"]})
    expected = {"data": data | {"n": 20, "fit_intercept": False}, "sweep": {"penalty": [1e-8]}}
    assert config == {"experiments": [expected], "x": [None]}
    from_file = {"experiments": [{"trials": 2, "sweep": {"penalty": ["1e-8"], "version": ["1.10"]}}]}
    assert restore_snakemake_config(from_file)["experiments"][0]["sweep"] == {"penalty": [1e-8], "version": ["1.10"]}


def test_class_names_of_a_dataset_keep_their_spelling():
    text = "{path: a.csv, positive: &names [010, 2.10, 1_12, 3], label: 1.50, test_size: 0.20, other: *names}"
    dataset = parse_yaml(text, "text")
    assert (dataset["positive"], dataset["label"]) == (["010", "2.10", "1_12", 3], "1.50")
    assert (dataset["test_size"], dataset["other"][:2]) == (0.2, [10, 2.1])
