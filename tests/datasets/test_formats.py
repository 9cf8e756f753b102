"""One table gives the same numbers from every format, and a file that is too large is rejected before it is read."""

import bz2
import gzip
import io
import struct
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import loadmat, savemat
from sklearn.datasets import dump_svmlight_file

from interpolab import InputError
from interpolab.common import errors
from interpolab.datasets.dataset import load_dataset, read_stored_shape, save_dataset
from interpolab.datasets.formats import TableFormat
from interpolab.datasets.table_files import read_table

X = np.random.default_rng(1).normal(size=(12, 7)).round(9)
CODES = np.resize([0, 1, 0, 2], 12)
NAMES = np.array(["oak", "ash", "elm"])[CODES]
FRAME = pd.DataFrame(X).add_prefix("g").assign(label=NAMES)
COUNTS = np.random.default_rng(2).poisson(0.03, (60, 2000)).astype(float)
SIGNS = np.resize([-1.0, 1.0], 60)


def read_file(path, label_path=None, limit=8.0, **settings):
    return read_table(path, TableFormat(**settings), label_path, limit)


def require_reader(name):
    for suffix, modules in {".xlsx": ["openpyxl", "python_calamine"], ".parquet": ["pyarrow"]}.items():
        for module in modules if name.endswith(suffix) else []:
            pytest.importorskip(module)


def write_libsvm(path, X, y, **options):
    with (bz2.open if path.suffix == ".bz2" else open)(path, "wb") as stream:
        dump_svmlight_file(X, y, stream, **options)


DENSE = {
    "t.csv.gz": lambda path: FRAME.to_csv(path, index=False),
    "t.tsv.gz": lambda path: FRAME.to_csv(path, sep="\t"),
    "t.CSV.XZ": lambda path: FRAME.to_csv(path, index=False),
    "t.data": lambda path: FRAME.to_csv(path, index=False),
    "spaces": lambda path: FRAME.to_csv(path, index=False, sep=" "),
    "t.xlsx": lambda path: FRAME.to_excel(path),
    "offset.xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=3, startcol=9),
    "t.parquet": lambda path: FRAME.to_parquet(path),
    "index.parquet": lambda path: FRAME.rename(index="s{}".format).rename_axis("who").to_parquet(path),
    "category.parquet": lambda path: FRAME.astype({"label": "category"}).to_parquet(path),
    "t.npz": lambda path: np.savez_compressed(path, X=X, y=NAMES),
    "t.mat": lambda path: savemat(path, {"X": X, "Y": NAMES.astype(object)}, do_compression=True),
    "v4.mat": lambda path: savemat(path, {"X": X, "Y": CODES + 1.0}, format="4"),
    "sparse.mat": lambda path: savemat(path, {"X": sparse.csc_array(X), "Y": 9 - CODES}),
    "t.svm": lambda path: write_libsvm(path, X, CODES),
}


@pytest.mark.parametrize("name", DENSE)
def test_every_format_gives_the_same_dense_table(name, tmp_path):
    require_reader(name)
    DENSE[name](tmp_path / name)
    table = read_file(tmp_path / name)
    assert isinstance(table.X, np.ndarray)
    np.testing.assert_array_equal(table.X, X)
    np.testing.assert_array_equal(table.y, CODES)
    assert table.n_classes == 3


def write_npz_with_labels(path):
    sparse.save_npz(path, sparse.csc_array(COUNTS))
    np.savez(path, **dict(np.load(path)), y=SIGNS)


SPARSE = {
    "dense.mat": (lambda path: savemat(path, {"X": COUNTS.astype(np.uint8), "Y": SIGNS}), {}),
    "sparse.mat": (
        lambda path: savemat(path, {"X": sparse.csc_array(COUNTS.T), "Y": SIGNS}),
        {"features_in_rows": True},
    ),
    "t.csv": (lambda path: pd.DataFrame(COUNTS).add_prefix("w").assign(label=SIGNS).to_csv(path), {}),
    "t.txt": (lambda path: write_libsvm(path, COUNTS, SIGNS, zero_based=False, comment="word counts"), {}),
    "t.bz2": (lambda path: write_libsvm(path, COUNTS, SIGNS), {}),
    "labelled.npz": (write_npz_with_labels, {}),
    "column.npz": (lambda path: sparse.save_npz(path, sparse.coo_matrix(np.c_[COUNTS, SIGNS])), {"label": -1}),
}


@pytest.mark.parametrize("name", SPARSE)
def test_every_format_gives_the_same_sparse_table(name, tmp_path):
    write, settings = SPARSE[name]
    write(tmp_path / name)
    table = read_file(tmp_path / name, **settings)
    assert isinstance(table.X, sparse.csr_array)
    assert table.X.nnz == np.count_nonzero(COUNTS)
    np.testing.assert_array_equal(table.X.toarray(), COUNTS)
    np.testing.assert_array_equal(table.y, SIGNS)


def test_a_large_sparse_file_is_never_made_dense(tmp_path):
    huge = sparse.random_array((20_000, 100_000), density=1e-4, rng=0, format="csr")  # 16 GB if dense
    write_libsvm(
        tmp_path / "t.svm",
        sparse.csr_matrix(huge[np.diff(huge.indptr) > 0]),
        np.arange(20_000)[np.diff(huge.indptr) > 0] % 2,
    )
    assert read_file(tmp_path / "t.svm", limit=0.1).X.nnz == huge.nnz


def test_a_sparse_matrix_alone_asks_for_labels(tmp_path):
    sparse.save_npz(tmp_path / "t.npz", sparse.csr_array(COUNTS))
    with pytest.raises(InputError, match=r"no readable array 'y'.*`label_file`"):
        read_file(tmp_path / "t.npz")


def test_corrupt_sparse_files(tmp_path):
    np.savez(tmp_path / "t.npz", format="csc", shape=[2, 2], data=[1.0], indices=[10**9], indptr=[0, 1, 1], y=[0, 1])
    with pytest.raises(InputError, match=r"not a readable .npz"):
        read_file(tmp_path / "t.npz")
    (tmp_path / "t.svm").write_text("1 1:2 3:1\n-1 2:nan\n1 1:4\n")
    with pytest.raises(InputError, match="sample 2, feature 2: the value is missing"):
        read_file(tmp_path / "t.svm")


def build_matlab_string():
    """Return a MATLAB `string` variable: an opaque object, with three names in place of its dimensions."""

    def pack_element(element_type, content):
        return struct.pack("<II", element_type, len(content)) + content + bytes(-len(content) % 8)

    stream = io.BytesIO()
    savemat(stream, {"m": np.array([[1, 2]], np.uint32)})
    names = b"".join(pack_element(1, name) for name in (b"genes", b"MCOS", b"string"))
    return pack_element(14, pack_element(6, struct.pack("<II", 17, 0)) + names + stream.getvalue()[128:])


def test_a_matlab_string_array_is_skipped(tmp_path):
    stream = io.BytesIO()
    savemat(stream, {"X": X, "Y": CODES})
    content = stream.getvalue()
    (tmp_path / "t.mat").write_bytes(content[:128] + build_matlab_string() + content[128:])
    assert len(loadmat(tmp_path / "t.mat")) == 6  # three headers and three variables
    np.testing.assert_array_equal(read_file(tmp_path / "t.mat").X, X)
    with pytest.raises(InputError, match=r"no readable array 'genes'.*cellstr"):
        read_file(tmp_path / "t.mat", label="genes")


def test_sheets(tmp_path):
    require_reader(".xlsx")
    path = tmp_path / "t.xlsx"
    samples = FRAME.rename(index="s{}".format).rename_axis("sample")
    with pd.ExcelWriter(path) as book:
        samples["label"][::-1].to_excel(book, sheet_name="Classes")
        samples.drop(columns="label").to_excel(book, sheet_name="Values")
    table = read_file(path, path, label_sheet="classes")
    np.testing.assert_array_equal(table.y, CODES)
    assert "1 sheet smaller than 'Values'" in table.messages[1]
    with pytest.raises(InputError, match=r"no sheet 'Data'.*'Classes', 'Values'"):
        read_file(path, sheet="Data")


def test_a_decimal_comma_leaves_a_workbooks_own_numbers_alone(tmp_path):
    require_reader(".xlsx")
    pd.DataFrame({"a": [1.234, "2,5", 3.5], "label": list("xyx")}).to_excel(tmp_path / "t.xlsx")
    assert read_file(tmp_path / "t.xlsx", decimal=",").X[:, 0].tolist() == [1.234, 2.5, 3.5]


def test_a_row_of_excel_errors_is_missing_data(tmp_path):
    require_reader(".xlsx")
    frame = FRAME.astype(object)
    frame.iloc[4] = "#N/A"  # openpyxl stores this text as an error value.
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    with pytest.raises(InputError, match=r"row 6, column 1 .*: the value is missing"):
        read_file(tmp_path / "t.xlsx")
    table = read_file(tmp_path / "t.xlsx", missing="drop_rows")
    np.testing.assert_array_equal(table.X, np.delete(X, 4, axis=0))
    assert table.messages[1:] == ["Dropped 1 row with a missing value ('row 6')."]


def test_a_libsvm_gram_matrix_is_recognized(tmp_path):
    write_libsvm(tmp_path / "t.svm", np.c_[np.arange(1, 13), X @ X.T], CODES)
    with pytest.raises(InputError, match=r"precomputed kernel \(Gram\) matrix"):
        read_file(tmp_path / "t.svm")
    np.testing.assert_allclose(read_file(tmp_path / "t.svm", id_columns=[1]).X, X @ X.T)


def test_parquet_types(tmp_path):
    require_reader(".parquet")
    path = tmp_path / "t.parquet"
    frame = pd.DataFrame({"a": X[:, 0].astype(np.float32), "b": X[:, 1] > 0, "label": CODES == 0})
    frame.to_parquet(path)
    np.testing.assert_array_equal(read_file(path).X, frame[["a", "b"]].to_numpy(float))
    frame.assign(a=frame["a"].mask(frame.index == 4)).to_parquet(path)
    with pytest.raises(InputError, match=r"row 5, column 1 \('a'\): the value is missing"):
        read_file(path)
    frame.assign(a=list(X)).to_parquet(path)
    with pytest.raises(InputError, match=r"row 1, column 1 \('a'\): '\[.* is not a finite number"):
        read_file(path)


@pytest.mark.parametrize(("name", "extra"), [("t.xlsx", "excel"), ("t.parquet", "parquet")])
def test_a_missing_reader_gives_the_install_command(name, extra, tmp_path, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda module: None)
    (tmp_path / name).touch()
    with pytest.raises(InputError, match=rf"{name}.*install.*\[{extra}\]"):
        read_file(tmp_path / name)


def write_large_workbook(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", bytes(32 * 10**6))


ZEROS = np.zeros((2000, 2000))
EXPANDING = {
    "t.csv.gz": lambda path: path.write_bytes(gzip.compress((b"0," * 800 + b"0\n") * 20_000, 1)),
    "t.svm.gz": lambda path: path.write_bytes(gzip.compress((b"1" + b" 1:1" * 400 + b"\n") * 20_000, 1)),
    "t.npz": lambda path: np.savez_compressed(path, X=ZEROS, y=np.arange(2000) % 2),
    "labels.npz": lambda path: np.savez_compressed(path, X=X, y=ZEROS),
    "sparse.npz": lambda path: sparse.save_npz(path, sparse.csr_array(ZEROS[:800] + 1)),
    "t.mat": lambda path: savemat(path, {"X": ZEROS, "y": np.arange(2000) % 2}, do_compression=True),
    "cell.mat": lambda path: savemat(path, {"X": X, "y": {"inside": ZEROS}}, do_compression=True),
    "t.xlsx": write_large_workbook,
    "t.parquet": lambda path: pd.DataFrame(ZEROS.reshape(-1, 4), columns=list("abcd")).to_parquet(path),
}


@pytest.mark.parametrize("name", EXPANDING)
def test_a_file_that_expands_past_the_limit_is_rejected_before_it_is_read(name, tmp_path):
    require_reader(name)
    EXPANDING[name](tmp_path / name)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=rf"{name} (expands|is too large) .* memory_limit_gb=0.03"):
            read_file(tmp_path / name, limit=0.03)
        # To find a header, scipy decompresses one block of a .mat file, which here is all of it.
        assert tracemalloc.get_traced_memory()[1] < 20e6 or name.endswith(".mat")
    finally:
        tracemalloc.stop()


def test_a_stray_cell_far_from_a_sheets_table_is_rejected(tmp_path):
    require_reader(".xlsx")
    with pd.ExcelWriter(tmp_path / "t.xlsx", engine="openpyxl") as book:
        FRAME.to_excel(book)
        book.sheets["Sheet1"]["ZZ20000"] = "x"
    with pytest.raises(InputError, match="memory_limit_gb"):
        read_file(tmp_path / "t.xlsx", limit=0.1)


@pytest.mark.parametrize("name", DENSE)
def test_a_truncated_binary_file_raises_a_one_line_error(name, tmp_path):
    require_reader(name)
    DENSE[name](tmp_path / name)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[:19] if content.isascii() else content[: len(content) // 2])
    with pytest.raises(InputError, match=name) as caught:
        read_file(tmp_path / name)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(("values", "labels"), [(X, CODES), (COUNTS, SIGNS)])
def test_a_stored_table_round_trips(values, labels, tmp_path):
    np.savez(tmp_path / "t.npz", X=np.r_[values, values[:1]], y=np.r_[labels, labels[:1]])
    table = read_file(tmp_path / "t.npz")
    save_dataset(tmp_path / "stored", table)
    loaded = load_dataset(tmp_path / "stored")
    assert type(loaded.X) is type(table.X)
    np.testing.assert_array_equal(sparse.csr_array(loaded.X).toarray(), values)
    np.testing.assert_array_equal(loaded.y, labels, strict=True)
    assert (loaded.n_classes, loaded.duplicate_row_count, loaded.messages) == (table.n_classes, 1, table.messages)
    assert read_stored_shape(tmp_path / "stored") == (*values.shape, np.count_nonzero(values), 0)
    save_dataset(stream := io.BytesIO(), loaded)
    assert stream.getvalue() == (tmp_path / "stored").read_bytes()
    assert {member.date_time[0] for member in zipfile.ZipFile(stream).infolist()} == {1980}
