"""Missing values, categorical columns, duplicate rows and official splits of tables."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

from interpolab import InputError
from interpolab.datasets.formats import TableFile
from interpolab.datasets.sources import build_dataset, read_dataset

FRAME = pd.DataFrame(
    {
        "a": [0.5, 1.5, 2.25, 0.75, 3.5, 4.25],
        "color": ["red", "blue", "red", "green", "blue", "red"],
        "b": [1.25, 0.5, 0.25, 2.5, 1.75, 0.125],
        "label": list("xyxyxy"),
    }
)
NUMERIC = FRAME.drop(columns="color")
X = FRAME[["a", "b"]].to_numpy()
INDICATORS = np.eye(3)[[0, 1, 0, 2, 1, 0]]
SIGNS = [-1, 1] * 3


@pytest.fixture(params=["csv", "transposed csv", "data frame"])
def read_frame(request, tmp_path):
    def read_in_format(frame, **settings):
        if request.param == "data frame":
            return build_dataset(TableFile(path="X and y", **settings), frame.drop(columns="label"), frame["label"])
        is_transposed = request.param == "transposed csv"
        frame = frame.rename(index="s{}".format)
        (frame.T if is_transposed else frame).to_csv(tmp_path / "t.csv", na_rep="?")
        return read_dataset(TableFile(path=tmp_path / "t.csv", features_in_rows=is_transposed, **settings))

    return read_in_format


def mask_cells(frame, **row_by_column):
    return frame.assign(**{name: frame[name].mask(frame.index == row) for name, row in row_by_column.items()})


def test_categorical_columns_are_one_hot_encoded(read_frame):
    with pytest.raises(InputError, match="`categorical`"):
        read_frame(FRAME)
    dataset = read_frame(FRAME, categorical=["color"])
    np.testing.assert_array_equal(dataset.X, np.c_[X, INDICATORS])
    assert dataset.messages[-1] == "One-hot encoded 1 column ('color') as 3 features."
    respelled = read_frame(FRAME.assign(color=["Red", *FRAME["color"][1:]]), categorical=["color"])
    np.testing.assert_array_equal(respelled.X, dataset.X)
    assert respelled.messages[1] == "Read 'Red', 'red' as one category."
    codes = FRAME.assign(color=FRAME["color"].map({"red": "2.10", "blue": "2.1", "green": "7"}))
    np.testing.assert_array_equal(read_frame(codes, categorical="color").X, dataset.X)


def test_a_table_may_have_only_categorical_columns(read_frame):
    dataset = read_frame(FRAME[["color", "label"]], categorical=["color"])
    np.testing.assert_array_equal(dataset.X, INDICATORS)


def test_missing_values(read_frame):
    frame = mask_cells(FRAME, a=2, color=4, label=5)
    with pytest.raises(
        InputError, match=r"'a'.*the value is missing \(2 cells in 2 rows.*`missing` to drop_rows or mean"
    ):
        read_frame(frame, categorical=["color"])

    dropped = read_frame(frame, categorical=["color"], missing="drop_rows")
    np.testing.assert_array_equal(dropped.X, np.c_[X, INDICATORS][[0, 1, 3]])
    assert dropped.messages[1].startswith("Dropped 3 rows with a missing value")

    imputed = read_frame(frame, categorical=["color"], missing="mean")
    expected = np.c_[X, INDICATORS][:5]
    expected[2, 0] = expected[4, 2:] = np.nan
    np.testing.assert_array_equal(imputed.X, expected)
    assert imputed.messages[1] == "Each split fills 2 missing values with training means."
    assert imputed.messages[2].startswith("Dropped 1 row with a missing target")


def test_a_missing_regression_target(read_frame):
    frame = mask_cells(NUMERIC.assign(label=[3.5, 1.5, 4.5, 1.25, 5.5, 9.5]), label=1)
    with pytest.raises(InputError, match="the target is missing; set `missing`"):
        read_frame(frame, task="regression")
    assert read_frame(frame, task="regression", missing="mean").y.tolist() == [3.5, 4.5, 1.25, 5.5, 9.5]


def test_an_empty_column_is_dropped_with_a_message(read_frame):
    dataset = read_frame(NUMERIC.assign(empty=np.nan))
    np.testing.assert_array_equal(dataset.X, X)
    assert dataset.messages[1:] == ["Dropped 1 feature with no values ('empty')."]


def test_equal_rows_with_different_labels_keep_every_row(read_frame):
    frame = NUMERIC.iloc[[0, 1, 2, 3, 0, 0, 1]].reset_index(drop=True).assign(label=list("xyxyyxy"))
    dataset = read_frame(frame)
    assert (dataset.y.tolist(), dataset.duplicate_row_count) == ([-1, 1, -1, 1, 1, -1, 1], 0)
    assert dataset.messages[1].startswith("Kept 3 rows with the same features as an earlier one. Some differ")


@pytest.mark.parametrize("markers", [(1, 0), (True, False), ("T", "F"), ("Train", "test")])
def test_a_split_column_marks_the_training_rows(markers, read_frame):
    frame = NUMERIC.assign(train=np.array(markers)[[1, 0, 0, 1, 0, 0]])
    official = read_frame(frame, split_column="train")
    np.testing.assert_array_equal(official.X, X[[1, 2, 4, 5, 0, 3]])
    assert (official.test_row_count, official.y.tolist()) == (2, [-1, 1, 1, -1, 1, -1])
    merged = read_frame(frame, split_column="train", split="random")
    np.testing.assert_array_equal(merged.X, X)
    assert merged.test_row_count == 0
    assert merged.messages[-1].startswith("Merged its 4 training and 2 test rows")


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({}, {"split": "official"}, "no test part.*`test_path` or `split_column`"),
        ({"part": ["train", "valid"] * 3}, {"split_column": "part"}, "holds 'valid'; expected train"),
        ({"is_test": [0, 0, 0, 0, 1, 1]}, {"split_column": "is_test"}, "suggests the opposite"),
        ({"part": ["train"] * 6}, {"split_column": "part"}, "6 training and 0 test rows"),
        (
            {"part": [1, 1, 1, 1, 0, 0], "label": list("xyxyzz")},
            {"split_column": "part"},
            "'z' is in the test part only",
        ),
    ],
)
def test_invalid_official_splits(columns, settings, message, read_frame):
    with pytest.raises(InputError, match=message):
        read_frame(NUMERIC.assign(**columns), **settings)


def test_the_columns_of_a_test_file_are_matched_by_name(tmp_path):
    FRAME[:3].to_csv(tmp_path / "train.csv", index=False)
    FRAME.iloc[[3, 4, 5, 0], ::-1].to_csv(tmp_path / "test.csv", index=False)
    file = TableFile(path="train.csv", test_path="test.csv", categorical=["color"])
    dataset = read_dataset(file, tmp_path.joinpath)
    np.testing.assert_array_equal(dataset.X, np.c_[X, INDICATORS][[0, 1, 2, 3, 4, 5, 0]])
    assert (dataset.test_row_count, dataset.y.tolist()) == (4, [*SIGNS, -1])

    mask_cells(FRAME, b=4)[3:].to_csv(tmp_path / "test.csv", index=False)
    with pytest.raises(InputError, match=r"line 3 of test\.csv, column 3 \('b'\): the value is missing"):
        read_dataset(file, tmp_path.joinpath)
    FRAME[3:].rename(columns={"b": "c"}).to_csv(tmp_path / "test.csv", index=False)
    with pytest.raises(InputError, match="only one has 'b', 'c'"):
        read_dataset(file, tmp_path.joinpath)


def test_libsvm_parts_share_their_width_and_index_base(tmp_path):
    values = np.c_[X, X[:, 0] + 0.1]
    values[4:, [0, 2]] = 0
    dump_svmlight_file(values[:4], SIGNS[:4], str(tmp_path / "train"))
    dump_svmlight_file(values[4:], SIGNS[4:], str(tmp_path / "test"))
    dataset = read_dataset(TableFile(path="train", test_path="test"), tmp_path.joinpath)
    np.testing.assert_allclose(dataset.X, values)


def test_one_label_file_serves_both_parts_by_name(tmp_path):
    frame = NUMERIC.rename(index="s{}".format).rename_axis("sample")
    frame[["a", "b"]][:3].to_csv(tmp_path / "train.csv")
    frame[["a", "b"]][3:].to_csv(tmp_path / "test.csv")
    frame["label"][::-1].to_csv(tmp_path / "labels.csv")
    settings = {"path": "train.csv", "test_path": "test.csv", "label_file": "labels.csv"}
    assert read_dataset(TableFile(**settings), tmp_path.joinpath).y.tolist() == SIGNS
    with pytest.raises(InputError, match="cannot label both"):
        read_dataset(TableFile(**settings, join_by="position"), tmp_path.joinpath)
