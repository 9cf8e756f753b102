"""Delimited tables as users save them, and the errors for invalid ones."""

import csv

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from interpolab import InputError
from interpolab.datasets.formats import TableFormat
from interpolab.datasets.table_files import read_table

X = np.random.default_rng(0).normal(size=(16, 5)).round(4)
Y = np.resize([-1.0, 1.0, 1.0], 16)
FRAME = pd.DataFrame(X, columns=list("abcde")).assign(label=np.where(Y > 0, "tumor", "normal"))
CLEAN = FRAME.to_csv(index=False)
DECIMAL_COMMAS = FRAME.to_csv(index=False, sep=";", decimal=",")
TRANSPOSED = FRAME.rename(index="s{}".format).T.to_csv(index_label="gene")


def read_csv_text(tmp_path, text, **settings):
    path = tmp_path / "table.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(path, TableFormat(**settings))


def replace_cell(row, column, value):
    frame = FRAME.astype(object)
    frame.loc[row, column] = value
    return frame.to_csv(index=False)


def prepend_column(name, values):
    return pd.concat([pd.Series(values, name=name), FRAME], axis=1).to_csv(index=False)


EQUIVALENT_FILES = {
    "clean": (CLEAN, {}),
    "semicolons and decimal commas": (DECIMAL_COMMAS, {}),
    "semicolons and points": (FRAME.to_csv(index=False, sep=";"), {}),
    "quoted decimal commas": (FRAME.to_csv(index=False, decimal=","), {}),
    "tabs": (FRAME.to_csv(index=False, sep="\t"), {}),
    "byte-order mark and CRLF": ("\ufeff" + FRAME[["label", *"abcde"]].to_csv(index=False, lineterminator="\r\n"), {}),
    "blank rows": ("\n" + CLEAN.replace("\n", "\n\n,,,,,\n", 3) + "\n \n", {}),
    "title": ("Colon study, 1999\n\n" + CLEAN, {}),
    "title with a time": ("Exported 12:30\n" + CLEAN, {}),
    "padded title": ("Colon study;;;;;\nExported today;;;;;\n" + DECIMAL_COMMAS, {}),
    "wide title": ("a,b,c,d,e,f\n" + CLEAN, {"skip_rows": 1}),
    "label spelling": (CLEAN.replace("tumor", " TUMOR ", 3).replace("label", "Label "), {}),
    "labels 1 and 2": (CLEAN.replace("tumor", "2.0", 2).replace("tumor", "2").replace("normal", "1"), {}),
    "pandas index": (FRAME.to_csv(), {}),
    "R row names": (FRAME.rename(index="s{}".format).to_csv(index_label=False), {}),
    "named ID": (prepend_column("patient", [f"p{k}" for k in range(16)]), {"id_columns": ["patient"]}),
    "sample names": (prepend_column("who", [f"p{k}" for k in range(16)]), {}),
    "the same remark in every row": (FRAME.assign(note="checked, twice").to_csv(index=False), {}),
    "footnote": (CLEAN + "\nSource: our own study\n", {}),
    "trailing commas": (CLEAN.replace("\n", ",,\n"), {}),
    "no header": (FRAME.to_csv(index=False, header=False), {"header": False, "label": -1}),
    "genes as rows": (TRANSPOSED, {"features_in_rows": True}),
    "UTF-16": (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    "a repeated row": (CLEAN + CLEAN.splitlines()[3], {}),
}
INVALID_FILES = {
    "missing cell": (replace_cell(2, "c", ""), {}, r"line 4, column 3 \('c'\): the value is missing.*`missing`"),
    "NA": (replace_cell(2, "c", "NA"), {}, "line 4, column 3.*missing"),
    "infinity": (replace_cell(2, "c", "inf"), {}, "line 4, column 3.*not a finite number"),
    "text cell": (replace_cell(0, "e", "high"), {}, "line 2, column 5.*'high'"),
    "mixed marks": (replace_cell(5, "a", "1,5"), {}, "line 7, column 1.*`decimal`"),
    "thousands or decimals": ('a,b,label\n"1,234",5,x\n"2,500",7,y\n"1,100",5,x\n', {}, "line 2.*`decimal`"),
    "missing label": (replace_cell(3, "label", ""), {}, "line 5: the label is missing"),
    "one class": (CLEAN.replace("normal", "tumor"), {}, "there are 1"),
    "three classes": (replace_cell(7, "label", "tumour"), {}, "there are 3.*'tumour' from line 9"),
    "long row": (CLEAN.replace("tumor", "tumor,7", 1), {}, "line 3, column 7: has no name"),
    "no label column": (CLEAN.replace("label", "class"), {}, "no column 'label'.*`label`"),
    "header unknown": (FRAME.to_csv(index=False, header=False), {"label": 6}, "`header`"),
    "counter": (prepend_column("x", range(1, 17)), {}, "'x' looks like an index.*`id_columns`"),
    "shuffled counter": (prepend_column("x", np.arange(16) * 5 % 16), {}, "looks like an index"),
    "arbitrary IDs": (prepend_column("chip", np.arange(16) * 7919 % 1009), {}, "looks like an index"),
    "repeated IDs": (prepend_column("Patient ID", np.arange(16) // 2), {}, "looks like an index"),
    "a category": (
        prepend_column("sex", list("MF") * 8),
        {},
        "'M' is not a finite number.*`categorical`.*`id_columns`",
    ),
    "0/1 column named train": (
        prepend_column("train", [0, 1] * 8),
        {},
        "'train' looks like a train/test.*`split_column`",
    ),
    "fold numbers": (prepend_column("Fold", [1, 2, 3, 4] * 4), {}, "'Fold' looks like a train/test indicator"),
    "short line, even with imputation": (
        CLEAN.replace("\n", ",f\n", 1).replace("r\n", "r,1.5\n"),
        {"missing": "mean"},
        "too few cells",
    ),
    "numbers with units": (prepend_column("dose", [f"{k} mg" for k in range(16)]), {}, "'0 mg' is not a finite"),
    "underscores": (replace_cell(2, "c", "1_0"), {}, "line 4, column 3"),
    "truncated last row": (prepend_column("who", [f"p{k}" for k in range(16)]) + "p16", {}, "line 18.*missing"),
    "genes as rows without the setting": (TRANSPOSED, {}, "`features_in_rows`"),
    "other encoding": (CLEAN.replace("tumor", "tumé").encode("cp1252"), {}, "`encoding`"),
    "empty": ("", {}, "is empty"),
}


@pytest.mark.parametrize("case", EQUIVALENT_FILES)
def test_formatting_variants_give_the_same_table(case, tmp_path):
    table = read_csv_text(tmp_path, EQUIVALENT_FILES[case][0], **EQUIVALENT_FILES[case][1])
    np.testing.assert_array_equal(table.X, X)
    np.testing.assert_array_equal(table.y, Y)


@pytest.mark.parametrize("case", INVALID_FILES)
def test_errors_name_the_file_and_location(case, tmp_path):
    text, settings, message = INVALID_FILES[case]
    with pytest.raises(InputError, match=rf"table\.csv.*{message}") as caught:
        read_csv_text(tmp_path, text, **settings)
    assert "\n" not in str(caught.value)


def test_settings_resolve_what_is_ambiguous(tmp_path):
    text = INVALID_FILES["thousands or decimals"][0]
    assert read_csv_text(tmp_path, text, decimal=",").X[0, 0] == 1.234
    assert read_csv_text(tmp_path, text, decimal=".", keep_columns=["a"]).X[0, 0] == 1234
    assert read_csv_text(tmp_path, prepend_column("x", range(16)), keep_columns=["x"]).X.shape == (16, 6)


def test_messages_report_what_was_dropped(tmp_path):
    assert read_csv_text(tmp_path, CLEAN).messages == [
        "Read 16 samples and 5 features, labelled by column 'label': 'normal' (6), 'tumor' (10)."
    ]
    assert read_csv_text(tmp_path, EQUIVALENT_FILES["sample names"][0]).messages[1:] == [
        "Dropped 1 column of text whose values are all distinct or all equal ('who')."
    ]
    assert read_csv_text(tmp_path, EQUIVALENT_FILES["a repeated row"][0]).messages[1:] == [
        "Dropped 1 row identical to an earlier one ('line 18')."
    ]
    assert "'Source: our own study'" in read_csv_text(tmp_path, EQUIVALENT_FILES["footnote"][0]).messages[1]


def test_flags_and_spaced_thousands(tmp_path):
    text = "a;b;label\nTRUE;1\u00a0921,5;x\nfalse;2'000;y\nTRUE;7;y\n"
    assert read_csv_text(tmp_path, text).X.tolist() == [[1, 1921.5], [0, 2000], [1, 7]]
    assert read_csv_text(tmp_path, text.replace("\u00a0", ".")).X[0, 1] == 1921.5


def test_regression_targets(tmp_path):
    table = read_csv_text(tmp_path, DECIMAL_COMMAS, task="regression", label="b", id_columns=["label"])
    np.testing.assert_array_equal(np.insert(table.X, 1, table.y, axis=1), X)


@pytest.mark.parametrize("labels", [Y, (Y > 0).astype(int), FRAME["label"].to_numpy(str)])
@pytest.mark.parametrize("suffix", [".npz", ".mat"])
def test_array_files(suffix, labels, tmp_path):
    path = tmp_path / f"table{suffix}"
    np.savez(path, X=X.T, y=labels) if suffix == ".npz" else savemat(path, {"X": X.T, "Y": labels})
    table = read_table(path, TableFormat(features_in_rows=True))
    np.testing.assert_array_equal(np.column_stack([table.X, table.y]), np.column_stack([X, Y]))
    with pytest.raises(InputError, match="features_in_rows"):
        read_table(path, TableFormat())


def test_nothing_is_unpickled(tmp_path):
    class PickleProbe:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    np.savez(tmp_path / "table.npz", X=X, y=np.array([PickleProbe()] * 16))
    with pytest.raises(InputError, match=r"table\.npz, array 'y': holds pickled"):
        read_table(tmp_path / "table.npz", TableFormat())
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize("content", [b"", b"not an archive" * 20])
@pytest.mark.parametrize("name", ["table.npz", "table.mat", "table.xlsx"])
def test_unreadable_files(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        read_table(tmp_path / name, TableFormat())


def test_choosing_two_groups(tmp_path):
    text = FRAME.assign(label=np.resize(["A", "B", "C", "D"], 16)).to_csv(index=False)
    table = read_csv_text(tmp_path, text, negative=["b", "C"], positive="A")
    np.testing.assert_array_equal(table.X, X[np.arange(16) % 4 < 3])
    assert (table.n_classes, table.y.tolist()) == (2, [1, -1, -1] * 4)
    assert table.messages == [
        "Read 12 samples and 5 features, labelled by column 'label': 'B' + 'C' (8), 'A' (4).",
        "Dropped 4 samples in neither `negative` nor `positive` ('d').",
    ]
    assert read_csv_text(tmp_path, text, negative="D").y.tolist() == [1, 1, 1, -1] * 4
    for settings, message in [
        ({"positive": "E"}, "no class 'e'; it has 'a', 'b', 'c', 'd'"),
        ({"negative": "A", "positive": ["A", "B"]}, "listed as both"),
        ({"positive": list("ABCD")}, "lists every class"),
    ]:
        with pytest.raises(InputError, match=message):
            read_csv_text(tmp_path, text, **settings)
    with pytest.raises(ValueError, match="regression has none"):
        TableFormat(task="regression", negative="A")


@pytest.mark.parametrize("names", [("1_12", "11_2"), ("2.1", "2.10"), ("01", "1"), ("1e3", "10e2"), ("250", "250.00")])
@pytest.mark.parametrize("layout", ["last", "first", "middle", "quoted", "transposed", "R header", "label file"])
def test_labels_that_are_equal_only_as_numbers_stay_distinct(names, layout, tmp_path):
    frame = FRAME.assign(label=np.where(Y > 0, names[1], names[0])).rename(index="s{}".format)
    frame["label"].to_csv(tmp_path / "labels.csv")
    text, settings = {
        "last": (frame.to_csv(), {}),
        "first": (frame[["label", *"abcde"]].to_csv(index=False), {}),
        "middle": (frame[[*"ab", "label", *"cde"]].to_csv(), {}),
        "quoted": (frame.to_csv(quoting=csv.QUOTE_ALL), {}),
        "transposed": (frame.T.to_csv(), {"features_in_rows": True}),
        "R header": (
            frame.set_index("label").T.to_csv(index_label=False),
            {"features_in_rows": True, "label": 1, "header": True, "keep_columns": [1]},
        ),
        "label file": (frame.drop(columns="label").to_csv(), {"label_file": tmp_path / "labels.csv"}),
    }[layout]
    np.testing.assert_array_equal(read_csv_text(tmp_path, text, **settings).y, Y)
    np.testing.assert_array_equal(read_csv_text(tmp_path, text, positive=names[0], **settings).y, -Y)


def test_a_chosen_class_matches_by_value_only_if_no_text_matches(tmp_path):
    text = FRAME.assign(label=np.resize(["010", "8", "1.50", "8"], 16)).to_csv(index=False)
    assert read_csv_text(tmp_path, text, positive=10).y.tolist() == [1, -1, -1, -1] * 4
    assert read_csv_text(tmp_path, text, positive=1.5).y.tolist() == [-1, -1, 1, -1] * 4
    with pytest.raises(InputError, match="has no class '10'; it has '010', '0010'"):
        read_csv_text(tmp_path, text.replace(",8\n", ",0010\n"), positive=10)


def test_merged_spellings_of_an_integer_are_reported(tmp_path):
    table = read_csv_text(tmp_path, EQUIVALENT_FILES["labels 1 and 2"][0])
    assert table.messages[1:] == ["Read '2', '2.0' as one class."]
