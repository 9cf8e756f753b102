"""A random table, saved in a random layout and format, is read back exactly or rejected. It is never misread.

The settings always describe the file correctly, but any may be omitted. PLANTED_TABLES sets the number of cases.
"""

import csv
import gzip
import io
import os
from random import Random

import numpy as np
import pandas as pd
import pytest

from interpolab import InputError
from interpolab.datasets.formats import TableFormat
from interpolab.datasets.table_files import read_table

CASES = int(os.environ.get("PLANTED_TABLES", "400"))
CLASSES = [["sick", "well"], [0, 1], [1, 2], [-1, 1], ["type A", "type B", "type C"], [0, 1, 2]]
TITLES = [["Colon study"], ["# exported 12:30"], ["Version", 2], ["Table"], ["Study 7", "second draft"]]
FOOTERS = [["Source: our own study"], ["# end"], ["n", 12]]


class RandomTable:
    """Random samples with names, features and labels, and the files and settings that describe them."""

    def __init__(self, seed, directory):
        self.random = random = Random(seed)
        self.directory = directory
        n = random.randint(8, 18)
        d = random.randint(2, 9)
        draw = random.choice(
            [
                lambda: round(random.gauss(0, 1), 5),
                lambda: round(random.uniform(1, 15), 3),  # which could be thousands
                lambda: random.randint(0, 6),
                lambda: random.choice([0, 1, round(random.random(), 2)]),
            ]
        )
        self.X = [[draw() for _ in range(d)] for _ in range(n)]
        for i, row in enumerate(self.X):
            while row in self.X[:i]:
                row[-1] += 1
        self.settings = {}
        if self.draw_boolean(0.2):
            self.settings["task"] = "regression"
            self.y = [round(random.gauss(50, 9), random.choice([0, 2])) for _ in range(n)]
        else:
            classes = random.choice(CLASSES)
            self.y = random.sample([classes[i % len(classes)] for i in range(n)], n)
        self.names = random.choice(
            [
                [f"s{k}" for k in range(n)],
                [f"Patient {k}" for k in random.sample(range(99), n)],
                [f"{k:02}_A" for k in range(n)],
                list(range(1, n + 1)),
                random.sample(range(1, 2 * n), n),
            ]
        )
        self.labelled = list(range(n))
        self.has_label_file = self.draw_boolean(0.5)
        self.path = self.save_table()
        self.label_path = self.save_labels() if self.has_label_file else None

    def draw_boolean(self, probability):
        return self.random.random() < probability

    def set_optionally(self, **settings):
        if self.draw_boolean(0.7):
            self.settings.update(settings)

    def save_table(self):
        random = self.random
        n, d = len(self.X), len(self.X[0])
        self.transposed = self.draw_boolean(0.35)
        has_header = self.draw_boolean(0.75)
        make_name = random.choice(["g{}".format, "g{}".format, "gene {}".format, int, lambda j: 400.5 + j])
        fields = [("feature", make_name(j), [row[j] for row in self.X]) for j in range(d)]
        if not self.has_label_file:
            label = random.choice(["label", "Label", "class"])
            fields.insert(random.choice([0, d, random.randint(0, d)]), ("label", label, self.y))
        if self.draw_boolean(0.1):
            fields.append(("other", random.choice(["", "part"]), [random.choice(["train", "test"]) for _ in range(n)]))
        self.has_names = self.draw_boolean(0.9 if self.has_label_file else 0.5)
        if self.has_names:
            fields.insert(0, ("names", random.choice(["", "sample", "who"]), self.names))
        if not self.transposed and self.draw_boolean(0.25):
            start = random.choice([0, 1])
            fields.insert(0, ("other", random.choice(["", "No."]), list(range(start, start + n))))

        def choose_reference(j):
            name = fields[j][1]
            return name if has_header and name and self.draw_boolean(0.7) else random.choice([j + 1, j - len(fields)])

        roles = [role for role, _, _ in fields]
        if "label" in roles:
            self.settings["label"] = choose_reference(roles.index("label"))
        self.set_optionally(header=has_header)
        not_features = [choose_reference(j) for j, role in enumerate(roles) if role in ("names", "other")]
        # Numeric sample names under an uninformative column name are indistinguishable from a feature.
        if self.has_names and isinstance(self.names[0], int):
            self.settings["id_columns"] = not_features
        self.set_optionally(id_columns=not_features)
        self.set_optionally(keep_columns=[j - len(roles) for j, role in enumerate(roles) if role == "feature"])

        rows = [[name] * has_header + cells for _, name, cells in fields]
        if self.transposed:
            self.settings["features_in_rows"] = True
            if self.has_names and self.draw_boolean(0.3):
                for row, role in zip(rows, roles, strict=True):
                    text = {"names": "Description", "feature": random.choice(["kinase", "a clone, 3' end"])}
                    row.insert(has_header, text.get(role, ""))
        else:
            rows = [list(row) for row in zip(*rows, strict=True)]
        return self.save_rows("table", rows, has_header and not self.transposed, has_header and rows[0][0] == "")

    def save_labels(self):
        random = self.random
        order = list(range(len(self.y)))
        names = list(self.names)
        by_name = self.has_names and self.draw_boolean(0.85)
        if by_name:
            random.shuffle(order)
            unlabelled = order[: random.choice([0, 0, 1])]
            self.labelled = [i for i in self.labelled if i not in unlabelled]
            for i in unlabelled:
                names[i] = 777 if isinstance(names[i], int) else "unknown"
            order = order[len(unlabelled) * self.draw_boolean(0.5) :]
        else:
            self.set_optionally(join_by="position")
        fields = [("label", random.choice(["label", "kind", 0]), [self.y[i] for i in order])]
        if by_name:
            fields.insert(
                self.draw_boolean(0.2), ("names", random.choice(["sample", "id", ""]), [names[i] for i in order])
            )
        if self.draw_boolean(0.15):
            fields.append(("other", "age", [random.randint(20, 80) for _ in order]))
            self.settings["label"] = "to be filled in"
        if self.draw_boolean(0.25):
            start = random.choice([0, 1])
            fields.insert(0, ("other", random.choice(["", "No."]), list(range(start, start + len(order)))))
        has_header = self.draw_boolean(0.75)
        for j, (role, name, _) in enumerate(fields):
            reference = name if has_header and name else j + 1
            if role == "label" and ("label" in self.settings or self.draw_boolean(0.5)):
                self.settings["label"] = reference
            if role == "names" and self.draw_boolean(0.4):
                self.settings["sample_column"] = reference
        if self.draw_boolean(0.3):
            self.settings["label_header"] = has_header
        rows = [list(row) for row in zip(*([name] * has_header + cells for _, name, cells in fields), strict=True)]
        return self.save_rows("labels", rows, has_header, has_header and rows[0][0] == "")

    def save_rows(self, stem, rows, has_header, has_unnamed_index):
        random = self.random
        suffix = random.choices([".csv", ".txt.gz", ".xlsx", ".parquet", ".arff"], [14, 2, 2, 1, 1])[0]
        if suffix in (".parquet", ".arff") and not (has_header and len(set(rows[0])) == len(rows[0])):
            suffix = ".csv"
        path = self.directory / f"{stem}{suffix}"
        if suffix == ".parquet":
            frame = pd.DataFrame(rows[1:], columns=map(str, rows[0]))
            is_index = has_unnamed_index and rows[1][0] != 0  # pandas does not store a count from 0
            (frame.set_index("").rename_axis(None) if is_index else frame).to_parquet(path)
            return path
        if suffix == ".arff":
            head = "".join(f"@attribute '{name}' string\n" for name in rows[0])
            path.write_text(
                f"@relation r\n{head}@data\n" + "".join(",".join(map(repr, row)) + "\n" for row in rows[1:])
            )
            return path

        if has_unnamed_index and suffix != ".xlsx" and self.draw_boolean(0.4):
            rows[0] = rows[0][1:]  # as R writes it
        if self.draw_boolean(0.15):
            rows = [[*row, ""] for row in rows]
        if self.draw_boolean(0.2):
            rows.insert(random.randrange(len(rows)), random.choice([[], [""] * len(rows[-1])]))
        if self.draw_boolean(0.1):
            # Below genes in rows, a footer that could be a gene would change what the last row is.
            rows.append(random.choice(FOOTERS[:2] if self.transposed else FOOTERS))
        if self.draw_boolean(0.25):
            titles = random.sample(TITLES, random.randint(1, 2)) + [[]] * self.draw_boolean(0.5)
            rows = titles + rows
            if stem == "table" and self.draw_boolean(0.3):
                self.settings["skip_rows"] = len(titles)
        if suffix == ".xlsx":
            book = pytest.importorskip("openpyxl").Workbook()
            margin = [None] * (
                self.draw_boolean(0.2) and not any(map(str.isdecimal, map(str, self.list_column_references())))
            )
            for row in rows:
                book.active.append(margin * (stem == "table") + [None if cell == "" else cell for cell in row])
            book.save(path)
            return path

        delimiter = random.choice(",,,;;\t\t| ")
        if delimiter == " " and any("" in row for row in rows):
            delimiter = "\t"
        if self.draw_boolean(0.6 if delimiter == ";" else 0.1):
            rows = [[str(cell).replace(".", ",") if isinstance(cell, float) else cell for cell in row] for row in rows]
        text = io.StringIO()
        quoting = random.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL])
        csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=random.choice(["\n", "\r\n"])).writerows(
            rows
        )
        content = text.getvalue().encode(random.choice(["utf-8", "utf-8-sig"]))
        path.write_bytes(gzip.compress(content) if suffix.endswith(".gz") else content)
        return path

    def list_column_references(self):
        """Return the settings that name or number columns, which an empty first column would renumber."""
        return [
            self.settings.get("label"),
            *self.settings.get("id_columns", []),
            *self.settings.get("keep_columns", []),
        ]

    def check_round_trip(self):
        try:
            table = read_table(self.path, TableFormat(**self.settings), self.label_path)
        except InputError as error:
            assert "\n" not in str(error)  # noqa: PT017
            return "rejected"
        y = [self.y[i] for i in self.labelled]
        if table.n_classes:
            codes = pd.factorize(np.array(y))[0]
            y = 2 * codes - 1 if codes.max() == 1 else codes
        is_equal = np.array_equal(table.X, [self.X[i] for i in self.labelled]) and np.array_equal(table.y, y)
        return "read" if is_equal else "misread"


def test_a_planted_table_is_read_back_or_rejected(tmp_path):
    for module in ("pyarrow", "python_calamine"):
        pytest.importorskip(module)
    outcomes = pd.Series([RandomTable(seed, tmp_path).check_round_trip() for seed in range(CASES)])
    print(outcomes.value_counts().to_dict())
    assert outcomes.index[outcomes == "misread"].tolist() == []
    assert (outcomes == "read").mean() > 0.5  # Rejecting every file must not pass.
