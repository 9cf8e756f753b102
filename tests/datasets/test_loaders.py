"""Tables from a user's function, and from arrays in memory."""

import gzip
import runpy

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from interpolab import InputError, run
from interpolab.common.errors import PluginError
from interpolab.datasets.formats import TableFile, TableFormat
from interpolab.datasets.sources import build_dataset, read_dataset
from interpolab.datasets.table_files import read_table
from support import CHECKOUT

X = np.random.default_rng(6).normal(size=(6, 4)).round(6)
STATES = ["healthy", "colitis, active"] * 3
SIGNS = [-1, 1] * 3


def read_with_loader(path, loader):
    return read_dataset(TableFile(path=path, loader=loader), loader=loader)


def build_table(features, labels, **settings):
    return build_dataset(TableFile(path="X and y", **settings), features, labels)


def write_series_matrix(directory):
    def format_line(key, cells):
        return "\t".join([key, *(f'"{cell}"' for cell in cells)])

    accessions = [f"GSM{100 + k}" for k in range(6)]
    lines = [
        format_line("!Series_title", ["A study"]),
        "",
        format_line("!Sample_geo_accession", accessions),
        format_line("!Sample_characteristics_ch1", [f"age: {30 + k}" for k in range(6)]),
        format_line("!Sample_characteristics_ch1", [f"disease state: {state}" for state in STATES]),
        "!series_matrix_table_begin",
        format_line('"ID_REF"', accessions),
        *("\t".join([f'"{1007 + j}_s_at"', *map(str, gene)]) for j, gene in enumerate(X.T)),
        "!series_matrix_table_end",
    ]
    path = directory / "GSE1234_series_matrix.txt.gz"
    path.write_bytes(gzip.compress("\n".join(lines).encode()))
    return path


def test_a_geo_series_matrix_takes_the_documented_loader(tmp_path):
    path = write_series_matrix(tmp_path)
    with pytest.raises(InputError, match=r"GEO.*`loader`"):
        read_table(path, TableFormat())
    table = read_with_loader(path, runpy.run_path(CHECKOUT / "examples" / "geo_series.py")["load"])
    assert (table.X.tolist(), table.y.tolist()) == (X.tolist(), SIGNS)
    assert table.messages == ["Read 6 samples and 4 features, labelled by y: 'healthy' (3), 'colitis, active' (3)."]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("GSE1_family.soft", b"^DATABASE = GeoMiame\n!Database_name = GEO\n", "GEO"),
        ("golub.RData", gzip.compress(b"RDX3\n"), ".rdata files are not read"),
        ("table.sav", b"$FL2\xff\xfe\x00", "not text at all"),
    ],
    ids=["soft", "RData", "sav"],  # gzip's bytes hold the time, and every worker must see the same ids
)
def test_other_formats_are_sent_to_a_loader(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match="`loader`") as caught:
        read_table(tmp_path / name, TableFormat())
    assert cause in str(caught.value)


def test_a_directory_needs_a_loader(tmp_path):
    with pytest.raises(InputError, match=r"is a directory.*`model: images`"):
        read_table(tmp_path, TableFormat())
    assert read_with_loader(tmp_path, lambda path: (X, STATES)).y.tolist() == SIGNS


def test_a_loader_that_fails(tmp_path):
    with pytest.raises(PluginError, match=r"<lambda> raised KeyError: 'X'"):
        run(
            {"data": {"model": "table", "path": str(tmp_path), "loader": lambda path: {}["X"]}, "estimators": ["ridge"]}
        )
    with pytest.raises(InputError, match="must return X and y"):
        read_with_loader(tmp_path, lambda path: X)
    with pytest.raises(ValueError, match="takes no `label_file`"):
        TableFormat(loader="a.py:load", label_file="labels.csv")


@pytest.mark.parametrize("as_features", [np.array, np.ndarray.tolist, sparse.coo_matrix, pd.DataFrame])
@pytest.mark.parametrize("as_labels", [list, pd.Series, pd.Categorical, pd.DataFrame])
def test_arrays_of_any_kind(as_features, as_labels):
    table = build_table(as_features(X), as_labels(STATES))
    assert (table.X.tolist(), table.y.tolist()) == (X.tolist(), SIGNS)


def test_the_callers_arrays_are_not_shared():
    table = build_table(X, X[:, 0], task="regression")
    assert not np.shares_memory(table.X, X)
    assert table.y.tolist() == X[:, 0].tolist()


def test_a_data_frames_columns_are_selected_by_name():
    frame = pd.DataFrame(X, columns=list("abcd")).assign(site=list("uuvvww"))
    with pytest.raises(InputError, match=r"'site' does not hold numbers.*`categorical`.*`id_columns`"):
        build_table(frame, STATES)
    assert build_table(frame, STATES, id_columns=["site", "a"]).X.tolist() == X[:, 1:].tolist()


@pytest.mark.parametrize(
    ("features", "labels", "message"),
    [
        (X.T, STATES, r"shape \(4, 6\).*a row for each label"),
        (X, [*STATES[:5], None], "sample 6: the label is missing"),
        (np.where(np.eye(6, 4), np.nan, X), STATES, "sample 1, feature 1: the value is missing"),
        (sparse.csr_array(np.where(np.eye(6, 4, 1), -np.inf, X)), STATES, "sample 1, feature 2: the value is infinite"),
        (pd.DataFrame(X), pd.Series(STATES)[::-1], "different indexes"),
        (pd.DataFrame(X), pd.Series(STATES, range(2, 8)), "different indexes"),
        (np.ma.masked_array(X, np.eye(6, 4)), STATES, "masked"),
        ([[1, 2], [3]], [0, 1], "rectangular"),
    ],
)
def test_arrays_that_are_rejected(features, labels, message):
    with pytest.raises(InputError, match=message):
        build_table(features, labels)
