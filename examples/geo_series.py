"""A loader for a series matrix of the Gene Expression Omnibus, such as GSE1234_series_matrix.txt.gz."""

import gzip

import pandas as pd

CHARACTERISTIC = "disease state: "  # The prefix of the !Sample_characteristics_ch1 cells that hold the class.


def load(path):
    with gzip.open(path, "rt", encoding="utf-8") as text:
        rows = [line.rstrip("\n").replace('"', "").split("\t") for line in text if line.startswith("!Sample_char")]
    (labels,) = (row[1:] for row in rows if all(cell.startswith(CHARACTERISTIC) for cell in row[1:]))
    expression = pd.read_csv(path, sep="\t", comment="!", index_col="ID_REF")
    return expression.T, [label.removeprefix(CHARACTERISTIC) for label in labels]
