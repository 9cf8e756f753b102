"""Reading and validating a CSV file, against `pandas.read_csv`, which only reads it."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Comparison, Timing, measure_fastest

_SAMPLE_COUNT = 100
_DISTINCT_LINES = 101  # Lines are shifted copies, because formatting every number takes longer than reading it.


def write_csv(path: Path, features: int, digits: int, features_in_rows: bool, seed: int) -> None:
    samples = [f"s{i}" for i in range(_SAMPLE_COUNT)]
    genes = [f"g{j}" for j in range(features)]
    labels = [str(i % 2) for i in range(_SAMPLE_COUNT)]
    rng = np.random.default_rng(seed)
    width = _SAMPLE_COUNT if features_in_rows else features
    numbers = [f"{value:.{digits}g}" for value in rng.standard_normal(width + _DISTINCT_LINES)]

    def format_line(k: int) -> str:
        return ",".join(numbers[k % _DISTINCT_LINES :][:width])

    with path.open("w") as stream:
        if features_in_rows:
            stream.write(f",{','.join(samples)}\nlabel,{','.join(labels)}\n")
            stream.writelines(f"{gene},{format_line(j)}\n" for j, gene in enumerate(genes))
        else:
            stream.write(f",label,{','.join(genes)}\n")
            stream.writelines(f"{sample},{labels[i]},{format_line(i)}\n" for i, sample in enumerate(samples))


def measure_reading(features: int, digits: int, features_in_rows: bool, seed: int, use_reference: bool) -> Timing:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.csv")
        write_csv(path, features, digits, features_in_rows, seed)
        if use_reference:
            import pandas as pd

            timing = measure_fastest(lambda: pd.read_csv(path, index_col=0))
            frame = timing.answer.T if features_in_rows else timing.answer
            return Timing(timing.seconds, frame.iloc[:, -8:].to_numpy())
        from interpolab.datasets.formats import TableFormat
        from interpolab.datasets.table_files import read_table

        read_options = TableFormat(features_in_rows=features_in_rows)
        return measure_fastest(lambda: read_table(path, read_options).X[:, -8:].copy())


def build_comparisons(seed: int) -> Iterator[Comparison]:
    for features_in_rows in (False, True):
        layout = "genes in rows" if features_in_rows else "samples in rows"
        for digits in (6, 17):
            run = partial(measure_reading, 50_000, digits, features_in_rows, seed)
            yield Comparison(f"CSV, {layout}, {digits} digits", f"{_SAMPLE_COUNT} x 50,000", "pandas.read_csv", run)
    yield Comparison(
        "CSV, samples in rows, 6 digits",
        f"{_SAMPLE_COUNT} x 500,000",
        "",
        partial(measure_reading, 500_000, 6, False, seed),
    )
