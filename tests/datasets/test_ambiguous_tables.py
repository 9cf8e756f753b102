"""Ambiguous files: each raises an error that names the deciding setting, and is read correctly with that setting."""

import gzip

import numpy as np
import pandas as pd
import pytest

from interpolab import InputError
from interpolab.datasets.formats import TableFormat
from interpolab.datasets.table_files import read_table


@pytest.fixture
def read(tmp_path):
    def read_files(table, labels=None, names=("t.csv", "l.csv"), **settings):
        """Write and read `table` and `labels`. Each is text in which " / " ends a line, or a writer function."""
        paths = [tmp_path / name for name in names]
        for path, content in zip(paths, (table, labels or ""), strict=False):
            content(path) if callable(content) else path.write_text(content.replace(" / ", "\n") + "\n")
        return read_table(paths[0], TableFormat(**settings), paths[1] if labels else None)

    return read_files


def make_workbook_writer(text, merged=()):
    def write_workbook(path):
        pytest.importorskip("python_calamine")
        book = pytest.importorskip("openpyxl").Workbook()
        for line in text.split(" / "):
            book.active.append([cell or None for cell in line.split(",")])
        for cells in merged:
            book.active.merge_cells(cells)
        book.save(path)

    return write_workbook


def to_lists(table):
    return table.X.tolist(), table.y.tolist()


FOUR_ROWS = ([[0.1, 0.2], [0.3, 0.7], [0.9, 0.4], [0.5, 0.6]], [-1, 1, -1, 1])
BODY = " / .1,.2,0,train / .3,.7,1,train / .9,.4,0,test / .5,.6,1,test"


@pytest.mark.parametrize("header", ["a,b,y,", "a,b,y"])
@pytest.mark.parametrize(("save", "name"), [(str, "t.csv"), (make_workbook_writer, "t.xlsx")])
def test_a_last_column_without_a_name_does_not_shift_the_header(read, header, save, name):
    with pytest.raises(InputError, match=r"column 4: has no name.*`id_columns`"):
        read(save(header + BODY), names=[name], label="y")
    assert to_lists(read(save(header + BODY), names=[name], label="y", id_columns=[4])) == FOUR_ROWS


def test_a_short_header_that_starts_with_an_id_is_not_shifted(read):
    with pytest.raises(InputError, match="column 4: has no name"):
        read("id,a,y / s1,.1,0,train / s2,.3,1,train / s3,.9,0,test / s4,.5,1,test", label="y")


@pytest.mark.parametrize(("save", "name"), [(str, "t.csv"), (make_workbook_writer, "t.xlsx")])
def test_no_sample_gets_its_neighbours_label(read, save, name):
    table = "gene,A,B,C,D, / g1,.1,.3,.9,.5,7 / g2,.2,.7,.4,.6,9"
    with pytest.raises(InputError, match="column 6: has no name"):
        read(save(table), "s,label / A,x / B,y / C,x / D,y", [name, "l.csv"], features_in_rows=True)


def test_a_label_given_as_a_number_is_not_looked_up_in_the_data(read):
    text = "0,1,.5 / 1,1,.2 / 0,0,.7 / 1,0,.9 / 0,1,.3"
    with pytest.raises(InputError, match="set `header`"):
        read(text, label=1)
    with pytest.raises(InputError, match="could mean 2 columns; write -3 for column 1 or -2 for column 2"):
        read(text, label=1, header=True)
    X = [[1, 0.5], [1, 0.2], [0, 0.7], [0, 0.9], [1, 0.3]]
    assert to_lists(read(text, label=1, header=False)) == (X, [-1, 1, -1, 1, -1])


@pytest.mark.parametrize("index_name", ["No.", ""])
def test_names_are_joined_on_and_row_numbers_are_not(read, index_name):
    table = f"{index_name},sample,x / 1,A,.1 / 2,B,.2 / 3,C,.3 / 4,D,.4"
    labels = f"{index_name},sample,label / 1,B,sick / 2,A,well / 3,D,sick / 4,Z,well"
    joined = read(table, labels, id_columns=[1], positive="sick")
    assert to_lists(joined) == ([[0.1], [0.2], [0.4]], [-1, 1, 1])


def test_sample_names_that_are_equal_only_as_numbers_stay_distinct(read):
    table = "patient,a,b / 1.1,.1,.2 / 1.10,.3,.7 / 12345678901234567890,.9,.4 / 12345678901234567891,.5,.6"
    labels = "patient,label / 12345678901234567891,y / 1.10,y / 12345678901234567890,x / 1.1,x"
    assert to_lists(read(table, labels, sample_column="patient")) == FOUR_ROWS


def test_a_join_on_numbers_needs_sample_column(read):
    files = ("patient,a,b / 7,.1,.2 / 3,.3,.7 / 5,.9,.4 / 1,.5,.6", "patient,label / 1,y / 3,y / 5,x / 7,x")
    with pytest.raises(InputError, match=r"only numbers in common.*'patient'.*`sample_column`"):
        read(*files)
    assert to_lists(read(*files, sample_column="patient")) == FOUR_ROWS


@pytest.mark.parametrize("settings", [{}, {"sample_column": "patient"}])
def test_samples_counted_from_zero_are_not_joined_to_samples_counted_from_one(read, settings):
    table = ",0,1,2,3 / g1,.1,.3,.9,.5 / g2,.2,.7,.4,.6"
    with pytest.raises(InputError, match="only numbers in common"):
        read(table, "patient,label / 1,x / 2,y / 3,x / 4,y", features_in_rows=True, **settings)


GCT = (
    "#1.3 / 2,4,2,1 / id,symbol,length,A,B,C,D / sick,na,na,0,1,0,1 / g1,TP53,80,.1,.3,.9,.5 / g2,MYC,95,.2,.7,.4,.6"
).replace(",", "\t")


def test_the_annotation_that_a_gct_file_declares_is_not_data(read):
    assert to_lists(read(GCT, "s,label / D,y / A,x / B,y / C,x")) == FOUR_ROWS
    assert to_lists(read(GCT, "4 2 1 / # x y / 0 1 0 1", ["t.gct", "l.cls"])) == FOUR_ROWS
    assert to_lists(read(GCT, label="sick")) == FOUR_ROWS
    with pytest.raises(InputError, match="declares 2 genes and 4 samples, but holds 1 and 4"):
        read(GCT.rpartition(" / ")[0], label="sick")


def test_a_first_row_with_missing_values_is_not_a_title(read):
    text = "x,0.5,0.3,,, / y,1,2,3,4,5 / x,2,3,4,5,7 / y,5,5,1,2,2"
    with pytest.raises(InputError, match="line 1, column 4: the value is missing"):
        read(text, header=False, label=1)


def test_a_column_of_yes_or_blank_is_not_a_comment(read):
    text = "a,b,smoker,label / .1,.2,yes,x / .3,.7,,y / .9,.4,,x / .5,.6,,y"
    with pytest.raises(InputError, match=r"'smoker'.*`id_columns`"):
        read(text)
    assert to_lists(read(text, id_columns=["smoker"])) == FOUR_ROWS


@pytest.mark.parametrize("copy", ["Label", "label.1"])
def test_a_copy_of_the_label_is_not_a_feature(read, copy):
    text = f"a,b,label,{copy} / .1,.2,0,0 / .3,.7,1,1 / .9,.4,0,0 / .5,.6,1,1"
    with pytest.raises(InputError, match=r"named like the label; list 4 in `id_columns`"):
        read(text)
    assert to_lists(read(text, id_columns=[4])) == FOUR_ROWS


def test_cls_codes_that_programs_name_differently(read):
    files = (GCT, "4 2 1 / # ALL AML / 1 0 1 0", ["t.gct", "l.cls"])
    with pytest.raises(InputError, match=r"GenePattern.*GSEA.*as codes"):
        read(*files, positive="AML")
    assert to_lists(read(*files, positive=0)) == to_lists(read(*files)) == FOUR_ROWS
    with pytest.raises(InputError, match="declares 5 samples"):
        read(GCT, "5 2 1 / # ALL AML / 0 1 0 1", ["t.gct", "l.cls"])
    with pytest.raises(InputError, match="declares 2 classes, but holds 3"):
        read(GCT, "4 2 1 / # ALL AML / 0 1 2 1", ["t.gct", "l.cls"], positive=1)


def test_a_merged_label_holds_for_all_its_rows(read):
    text = "My study / a,b,label / .1,.2,x / .3,.7, / .9,.4,y / .5,.6,"
    table = read(make_workbook_writer(text, ["A1:C1", "C3:C4", "C5:C6"]), names=["t.xlsx"], positive="x")
    assert to_lists(table) == (FOUR_ROWS[0], [1, 1, -1, -1])
    with pytest.raises(InputError, match="line 4: the label is missing"):
        read(text, positive="x")
    across = make_workbook_writer("My study / label,x,,y, / a,.1,.3,.9,.5 / b,.2,.7,.4,.6", ["A1:E1", "B2:C2", "D2:E2"])
    assert to_lists(read(across, names=["t.xlsx"], positive="x", features_in_rows=True)) == to_lists(table)


def test_markers_of_missing_values_can_be_classes(read):
    assert to_lists(read("a,b,label / .1,.2,- / .3,.7,+ / .9,.4,- / .5,.6,+", missing="drop_rows")) == FOUR_ROWS
    assert to_lists(read("a,b,label / .1,.2,NA / .3,.7,EU / .9,.4,NA / .5,.6,EU", negative="NA")) == FOUR_ROWS
    assert to_lists(read("a,b,label / .1,.2,- / .3,.7,+ / .9,.4,- / .5,.6,+", negative="-", positive="+")) == FOUR_ROWS


def test_a_row_of_totals_joins_no_group(read):
    with pytest.raises(InputError, match="line 6: holds the totals"):
        read("label,a,b / x,.1,.2 / y,.3,.7 / x,.9,.4 / y,.5,.6 / Total,1.8,1.9", positive="y")


def test_a_headerless_table_with_a_list_of_labels(read):
    files = (".1 .2  / .3 .7  / .9 .4  / .5 .6 ", "-1 / 1 / -1 / 1", ["train.data", "train.labels"])
    with pytest.raises(InputError, match="first line could hold names or data; set `header`"):
        read(*files)
    assert to_lists(read(*files, header=False)) == FOUR_ROWS


def test_a_header_of_the_label_file_that_could_be_a_label(read):
    files = ("a,b / .1,.2 / .3,.7 / .9,.4 / .5,.6", "0 / 0 / 1 / 0 / 1")
    with pytest.raises(InputError, match=r"5 labels.*4 samples.*`label_header`"):
        read(*files)
    assert to_lists(read(*files, label_header=True)) == FOUR_ROWS


def test_a_parquet_index_of_consecutive_numbers_names_the_samples(read):
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame(FOUR_ROWS[0], pd.RangeIndex(101, 105, name="sample"), ["a", "b"])
    labels = "sample,label / 104,y / 101,x / 102,y / 103,x"
    assert to_lists(read(frame.to_parquet, labels, ["t.parquet", "l.csv"], sample_column="sample")) == FOUR_ROWS


def test_a_compressed_cls_file(read):
    def write_cls(path):
        path.write_bytes(gzip.compress(b"4 2 1\n# x y\n0 1 0 1\n"))

    assert to_lists(read(GCT, write_cls, ["t.gct", "l.cls.gz"])) == FOUR_ROWS


def test_libsvm_with_tabs_and_long_lines(read):
    X = np.random.default_rng(0).normal(size=(4, 4000))
    lines = ["\t".join([str(i % 2), *(f"{j + 1}:{x}" for j, x in enumerate(row))]) for i, row in enumerate(X)]
    assert to_lists(read(" / ".join(lines))) == (X.tolist(), FOUR_ROWS[1])
    with pytest.raises(InputError, match=r"line 2: a sample has several labels.*`loader`"):
        read("1 1:.1 2:.2 / 0,1 1:.3 / 0 2:.4")


def test_quotation_marks(read):
    text = 'who,a,b,label / "first / one",.1,.2,x / 3" long,.3,.7,y / c, ".9",.4, "x" / d,.5,.6,y'
    assert to_lists(read(text, id_columns=["who"])) == FOUR_ROWS
    with pytest.raises(InputError, match="line 2: a quotation mark is not closed"):
        read('who,a,label / "p,.1,x / q,.2,y / "r",.3,x / s,.4,y')


ARFF = (
    "% a comment / @RELATION colon /  / @attribute id string / @attribute 'gene one' numeric / @ATTRIBUTE b REAL / "
    "@attribute class {bénin,'a, tumor'} / @data / "
    "p1,.1,.2,bénin / % another / p2, .3, .7, 'a, tumor' / p3,.9,.4,bénin / p4,.5,.6,'a, tumor'"
)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        (".4,bénin", ".4,bénin % checked"),
        (".6,'a, tumor'", '.6,"a, tumor"'),
        ("a, tumor", r"Crohn\'s, 5% mild"),
        ("@data", "@data % comment"),
        ("p3,.9,.4,bénin", "p3\t.9\t.4\tbénin"),
        ("p3,.9,.4,bénin", "{0 p3, 1 .9, 2 .4}"),
        ("@ATTRIBUTE b REAL", "@ATTRIBUTE\tb\tinteger [0, 1]"),
        ("id string", "id date 'yyyy-MM-dd'"),
        ("class {bénin,'a, tumor'}", "'class'{ 'bénin' , 'a, tumor' }"),
    ],
)
def test_arff_syntax_is_not_data(read, old, new):
    table = read(ARFF.replace(old, new), label="class")
    assert to_lists(table) == FOUR_ROWS
    assert "column 'class': 'bénin' (2), " in table.messages[0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (".9", "?", r"line 12, column 2 \('gene one'\): the value is missing"),
        (".9", ".9,.8", "line 12: the row does not have one value for each of the 4 attributes"),
        (".9", "high", "line 12: a numeric attribute has a value that is not a number"),
        (".4,bénin", ".4,benin", "line 12: a value is not among those that its attribute declares"),
        (".4,bénin", ".4,bénin {2}", "line 12: instance weights"),
        ("b REAL", "b relational", "line 6: the attribute's type"),
        ("@data", "", "not a complete ARFF file"),
    ],
)
def test_invalid_arff_files_are_rejected(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(ARFF.replace(old, new), label="class")


def test_irregular_whitespace_is_not_read_as_missing_values(read):
    text = ".1\t.2\tx / .3\t\t.7\ty / .9\t.4\tx / .5\t.6\ty"
    with pytest.raises(InputError, match=r"line 1: has too few cells \(3 of 4\).*`delimiter`"):
        read(text, header=False, label=-1, missing="drop_rows", categorical=[3])
    assert to_lists(read(text.replace(".9", ".9  "), header=False, label=-1, delimiter=" ")) == FOUR_ROWS
