"""The rows that every contestant gets."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

import driftgen
from driftline.events.rows import Coded, Column
from driftline.learners.encoding import Encoding

REAL = ("elec2", "noaa_weather", "bank_marketing", "occupancy", "outdoor", "ozone")
DRIFTING = ("sea", "hyperplane", "agrawal")


@dataclass(eq=False)
class Stream:
    name: str
    table: pa.Table
    """The last column is `label`."""

    def __len__(self):
        return len(self.table)

    def head(self, rows):
        return self if rows >= len(self) else Stream(self.name, self.table.slice(0, rows))

    @cached_property
    def encoded(self):
        """The schema, the table of numbers and codes, and the class codes."""
        schema, features = Encoding(), self.table.drop_columns("label")
        columns = {name: _column(features[name]) for name in features.column_names}
        labels = Coded.of_labels(self.table["label"].to_pylist())
        return schema, schema.encode(columns, len(self)), schema.encode_labels(labels)

    @property
    def nominal(self):
        features = list(self.table.schema)[:-1]
        return [field.name for field in features if pa.types.is_string(field.type)]

    def dicts(self):
        """The rows without their missing cells, and the labels."""
        records = self.table.drop_columns("label").to_pylist()
        rows = [{name: cell for name, cell in r.items() if cell is not None} for r in records]
        return rows, self.table["label"].to_pylist()

    def write_csv(self, path):
        pyarrow.csv.write_csv(self.table, path)
        return path


def _column(cells):
    if pa.types.is_string(cells.type):
        return Column.of(cells.to_pylist())
    return Column(cells.cast(pa.float64()).to_numpy())


def real(folder: Path):
    return [Stream(name, pyarrow.csv.read_csv(folder / f"{name}.csv.gz")) for name in REAL]


def drifting(name, rows):
    """What `driftline generate NAME --events ROWS --seed 1 --noise 0.05` writes."""
    batch = driftgen.stream(name, seed=1, noise=0.05).take(rows)
    return Stream(name, pa.table(batch.columns | {"label": batch.labels}))


def payments(rows):
    """Eight features, of which three are categories. The id and the time are left out."""
    batch = driftgen.stream("payments", seed=1).take(rows)
    features = {name: cells for name, cells in batch.columns.items() if name not in ("id", "time")}
    return Stream("payments", pa.table(features | {"label": batch.labels}))


def shaped(rows, numeric=0, categorical=0, classes=2, categories=8):
    """A stream of any shape. Five features decide the class, anew halfway; 5% of labels are noise.

    Each class scores each of those features, by a slope or by a value for each category, and the
    highest sum wins.
    """
    random, width = np.random.default_rng(1), numeric + categorical
    cells = [random.normal(size=rows) for _ in range(numeric)]
    cells += [random.integers(categories, size=rows) for _ in range(categorical)]
    labels = np.empty(rows, np.int64)
    for half in (slice(0, rows // 2), slice(rows // 2, rows)):
        scores = np.zeros((len(labels[half]), classes))
        for feature in random.permutation(width)[:5]:
            effects = random.normal(size=(categories, classes))
            values = cells[feature][half]
            scores += np.outer(values, effects[0]) if feature < numeric else effects[values]
        labels[half] = scores.argmax(axis=1)
    noisy = random.random(rows) < 0.05
    labels[noisy] = random.integers(classes, size=noisy.sum())
    names = pa.array([f"v{code}" for code in range(categories)])
    columns = {f"x{i}": c.round(4) if i < numeric else names.take(c) for i, c in enumerate(cells)}
    kinds = [f"{numeric} numeric"] * bool(numeric)
    kinds += [f"{categorical} categorical of {categories}"] * bool(categorical)
    name = f"{' + '.join(kinds)}, {classes} classes, {rows:,} rows"
    return Stream(name, pa.table(columns | {"label": labels}))


def shapes(rows):
    """Narrow and wide, numeric and categorical, two classes and forty, short and long."""
    return [
        shaped(1000, numeric=5),
        shaped(rows, numeric=5),
        shaped(rows, categorical=5),
        shaped(rows, numeric=10, categorical=10),
        shaped(rows, numeric=2, categorical=3, categories=300),
        shaped(rows // 2, numeric=20, classes=40),
        shaped(rows // 2, categorical=20, classes=40),
        shaped(rows // 4, numeric=200),
        shaped(rows // 4, categorical=200),
        shaped(rows // 10, numeric=200, classes=40),
    ]
