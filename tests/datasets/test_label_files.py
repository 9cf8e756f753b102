"""Labels from a second file, and the layouts in which expression tables are published."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from interpolab import InputError
from interpolab.datasets.formats import TableFormat
from interpolab.datasets.table_files import read_table

X = np.random.default_rng(3).integers(-500, 9000, (10, 30)).astype(float)
CANCER = np.array(["ALL", "ALL", "AML", "ALL", "AML", "AML", "ALL", "ALL", "AML", "ALL"])
Y = np.where(CANCER == "ALL", -1.0, 1.0)
SAMPLES = [f"s{k}" for k in range(10)]
VALUES = pd.DataFrame(X.astype(int), pd.Index(SAMPLES, name="sample")).add_prefix("g")
LABELS = pd.DataFrame({"label": CANCER}, VALUES.index)
SHUFFLED = LABELS.sample(frac=1, random_state=0)
TABLE = VALUES.to_csv()
GENES = VALUES.T.to_csv(index_label="gene")
DESCRIPTIONS = [f"Gene {k // 2}; clone, 3' end" for k in range(30)]  # each twice


def read_files(tmp_path, table, labels=None, names=("table.csv", "labels.csv"), **settings):
    paths = [tmp_path / name for name in names]
    paths[0].write_text(table)
    paths[1].write_text(labels or "")
    return read_table(paths[0], TableFormat(**settings), paths[1] if labels else None)


def assert_equals_source_table(table):
    np.testing.assert_array_equal(table.X, X)
    np.testing.assert_array_equal(table.y, Y)


def build_kaggle_files(call=lambda k: "call"):
    patients = [1, 2, 3, 4, 5, 9, 10, 6, 7, 8]
    columns = [
        pd.Series(DESCRIPTIONS, name="Gene Description"),
        pd.Series(VALUES.columns, name="Gene Accession Number"),
    ]
    for k, patient in enumerate(patients):
        columns += [pd.Series(X[k].astype(int), name=patient), pd.Series(np.resize(list("APM"), 30), name=call(k))]
    cancer = dict(zip(patients, CANCER, strict=True))
    actual = pd.DataFrame({"patient": range(1, 16), "cancer": [cancer.get(k, "AML") for k in range(1, 16)]})
    return pd.concat(columns, axis=1).to_csv(index=False), actual.to_csv(index=False)


@pytest.mark.parametrize("label", ["cancer", None])
@pytest.mark.parametrize("call", [lambda k: "call", "call.{}".format])
def test_golubs_data_as_on_kaggle(call, label, tmp_path):
    table = read_files(tmp_path, *build_kaggle_files(call), features_in_rows=True, label=label)
    assert_equals_source_table(table)
    assert table.messages[1].startswith("Dropped 11 columns of annotation ('Gene Accession Number', 'call")
    assert table.messages[2:] == ["Dropped 5 labels whose sample is not in the table ('11', '12', '13', ...)."]


GCT = "#1.2\n30\t10\n" + pd.concat([pd.DataFrame({"Description": "na"}, VALUES.columns), VALUES.T], axis=1).to_csv(
    sep="\t", index_label="Name"
)


def test_golubs_data_as_gct(tmp_path):
    assert_equals_source_table(read_files(tmp_path, GCT, SHUFFLED.to_csv(), ("t.gct", "l.csv")))
    classes = "10 2 1\n# ALL AML\n" + " ".join("01"[int(sign > 0)] for sign in Y) + "\n"
    table = read_files(tmp_path, GCT, classes, ("t.gct", "l.cls"), positive="AML")
    assert_equals_source_table(table)
    assert "in order, and not by name" in table.messages[-1]


@pytest.mark.parametrize("settings", [{}, {"label": 1}, {"label": 1, "header": False}])
def test_golubs_data_with_classes_as_headings(settings, tmp_path):
    text = pd.DataFrame(X.T, columns=CANCER).to_csv(index=False)
    assert_equals_source_table(read_files(tmp_path, text, features_in_rows=True, **settings))


def test_annotation_beside_a_row_of_labels(tmp_path):
    frame = pd.concat([LABELS, VALUES], axis=1).T
    frame.insert(0, "description", ["", *DESCRIPTIONS])
    frame.insert(4, "length", ["", *range(30)])
    with pytest.raises(InputError, match="column 6: the label is missing"):
        read_files(tmp_path, frame.to_csv(), features_in_rows=True)
    assert_equals_source_table(read_files(tmp_path, frame.to_csv(), features_in_rows=True, id_columns=["length"]))


IN_ROWS = {"features_in_rows": True}
BY_SAMPLE = {"sample_column": "sample"}
VALID_JOINS = {
    "shuffled": (TABLE, SHUFFLED.to_csv(), {}),
    "genes in rows": (GENES, SHUFFLED.to_csv(sep=";"), IN_ROWS),
    "genes without names": (VALUES.T.to_csv(index=False), SHUFFLED.to_csv(), {**IN_ROWS, "header": False}),
    "implicit index of R": (VALUES.T.to_csv(index_label=False, sep="\t"), SHUFFLED.to_csv(sep=" "), IN_ROWS),
    "bars in gene names": (GENES.replace("\ng", "\nTP53|"), SHUFFLED.to_csv(), IN_ROWS),
    "other headings": (TABLE.replace("sample", "who"), SHUFFLED.to_csv().replace("sample,label", "id,kind"), {}),
    "no headings": (TABLE, SHUFFLED.to_csv(header=False), {}),
    "label first": (TABLE, SHUFFLED.reset_index()[["label", "sample"]].to_csv(index=False), {}),
    "more columns": (TABLE, SHUFFLED.assign(age=range(10), note="").to_csv(), {}),
    "title": (TABLE, "Study 7, exported today\n" + SHUFFLED.to_csv(), {}),
    "case and spaces": (TABLE, SHUFFLED.rename(index=lambda name: f" {name.upper()} ").to_csv(), {}),
    "lost zeros": (TABLE.replace("\ns", "\n00"), SHUFFLED.to_csv().replace("\ns", "\n"), BY_SAMPLE),
    "no names in either": (VALUES.to_csv(index=False), LABELS.to_csv(index=False), {}),
    "row numbers in both": (VALUES.reset_index().to_csv(), SHUFFLED.reset_index().to_csv(), {}),
    "labels in both": (VALUES.assign(label=Y).to_csv(), SHUFFLED.to_csv(), {"id_columns": ["label"]}),
    "by position on request": (TABLE, LABELS.to_csv(index=False), {"join_by": "position"}),
}
INVALID_JOINS = {
    "labels in both": (VALUES.assign(label=Y).to_csv(), SHUFFLED.to_csv(), {}, "named like the label.*`id_columns`"),
    "the names as labels": (TABLE, LABELS.to_csv(), {"label": 1, "sample_column": "sample"}, "both column 1"),
    "labels without a heading": (TABLE, LABELS.to_csv().replace("label", ""), BY_SAMPLE, "column 2: has no name"),
    "other names": (TABLE, SHUFFLED.to_csv().replace("\ns", "\np"), {}, "do not name the same samples.*'p2'.*'s0'"),
    "transposed without the setting": (GENES, SHUFFLED.to_csv(), {}, "`features_in_rows`"),
    "table without names": (VALUES.to_csv(index=False), LABELS.to_csv(), {}, "table.csv has no sample names"),
    "labels without names": (TABLE, LABELS.to_csv(index=False), {}, "labels.csv has no sample names"),
    "twice in the table": (TABLE.replace("s4", "s3"), LABELS.to_csv(), {}, "table.csv: sample 's3' is named 2 times"),
    "twice in a heading": (GENES.replace("s4", "s3"), LABELS.to_csv(), IN_ROWS, "sample 's3' is named 2 times"),
    "twice in the labels": (TABLE, LABELS.to_csv() + "s3,AML\n", {}, "labels.csv: sample 's3' is named 2 times"),
    "two columns of names": (TABLE, LABELS.assign(sibling=SAMPLES[::-1]).to_csv(), {}, "2 ways.*`sample_column`"),
    "no such label": (TABLE, LABELS.to_csv(), {"label": "kind"}, "labels.csv has no column 'kind'"),
    "too few for position": (TABLE, LABELS[1:].to_csv(), {"join_by": "position"}, "9 labels.*10 samples"),
    "no header in the table": (VALUES.to_csv(header=False), LABELS.to_csv(), {}, "`header`"),
    "misaligned names": (GENES.replace("s0", ",s0"), LABELS[:-1].to_csv(), IN_ROWS, "column 2: has no name"),
    "a sample of text": (VALUES.astype(str).T.assign(s2="x").to_csv(), LABELS.to_csv(), IN_ROWS, "column 4.*'x'"),
}


@pytest.mark.parametrize("case", VALID_JOINS)
def test_labels_are_joined(case, tmp_path):
    table, labels, settings = VALID_JOINS[case]
    assert_equals_source_table(read_files(tmp_path, table, labels, **settings))


@pytest.mark.parametrize("case", INVALID_JOINS)
def test_invalid_joins_are_rejected(case, tmp_path):
    table, labels, settings, message = INVALID_JOINS[case]
    with pytest.raises(InputError, match=message) as caught:
        read_files(tmp_path, table, labels, **settings)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(("text", "settings"), [(TABLE, {}), (GENES, IN_ROWS)])
def test_samples_without_a_label_are_dropped_and_named(text, settings, tmp_path):
    labels = SHUFFLED.drop("s4").assign(label=lambda frame: frame["label"].mask(frame.index == "s7"))
    table = read_files(tmp_path, text, labels.to_csv(), **settings)
    np.testing.assert_array_equal(table.X, np.delete(X, [4, 7], axis=0))
    np.testing.assert_array_equal(table.y, np.delete(Y, [4, 7]))
    assert table.messages[1:] == ["Dropped 2 samples without a label ('s4', 's7')."]


def test_targets_for_regression(tmp_path):
    ages = pd.Series(np.arange(10) ** 2 / 4, VALUES.index, name="age")
    table = read_files(tmp_path, TABLE, ages[::-1].to_csv(sep=";", decimal=","), task="regression")
    np.testing.assert_array_equal(table.y, ages)
    assert table.n_classes == 0


@pytest.mark.parametrize("name", ["bare.txt", "headed.csv", "numbered.csv", "y.npy"])
def test_a_matrix_is_joined_to_a_list_of_labels_by_position(name, tmp_path):
    sparse.save_npz(tmp_path / "t.npz", sparse.csr_array(X))
    labels = pd.Series(CANCER, name="kind") + " type"
    labels.to_csv(tmp_path / "bare.txt", index=False, header=False)
    labels.to_csv(tmp_path / "headed.csv", index=False)
    labels.to_csv(tmp_path / "numbered.csv")
    np.save(tmp_path / "y.npy", Y)
    table = read_table(tmp_path / "t.npz", TableFormat(), tmp_path / name)
    assert_equals_source_table(table)
    assert table.messages[1:] == ["The 10 labels were paired with the samples in order, and not by name."]
    SHUFFLED.to_csv(tmp_path / "named.csv")
    with pytest.raises(InputError, match=r"t\.npz has no sample names.*`join_by: position`"):
        read_table(tmp_path / "t.npz", TableFormat(), tmp_path / "named.csv")
