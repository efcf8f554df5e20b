"""Whole numbers that float64 would merge stay distinct, however they arrive."""

import json
from base64 import b64encode
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from driftline.config import Events
from driftline.events.files.reader import open_file
from driftline.events.records.envelopes import CONNECT_DECIMAL
from driftline.events.tables import columns_of
from driftline.events.times import parse_times
from driftline.events.values import as_text, class_name, measure
from tests.files.reading import read, replayed, save
from tests.records.decoding import one

CODES = [8944500000000000000, 8944500000000000001, 2**53 + 1, 2**53, 7]
TEXTS = list(map(str, CODES))
NAMES = ["sim", "id", "key", "label"]


def write(folder, form, codes):
    rows = "".join(f"{code},{code},{code},{code}\n" for code in codes)
    if isinstance(form, pa.DataType):
        cells = pa.array(list(map(Decimal, codes)) if pa.types.is_decimal(form) else codes, form)
        pyarrow.parquet.write_table(pa.table(dict.fromkeys(NAMES, cells)), folder / "t.parquet")
        return folder / "t.parquet"
    if form == "jsonl":
        text = "\n".join(json.dumps(dict.fromkeys(NAMES, code)) for code in codes)
    elif form == "arff":
        text = "".join(f"@attribute {name} numeric\n" for name in NAMES) + "@data\n" + rows
    else:
        text = ",".join(NAMES) + "\n" + (rows if form == "csv" else rows.replace(",", ".0,"))
    return save(folder, text, f"t.{form}")


@pytest.mark.parametrize(
    "form", ["csv", "txt", "jsonl", "arff", pa.int64(), pa.uint64(), pa.decimal128(38, 9)], ids=str
)
def test_in_a_file_as_categories_labels_ids_and_keys(tmp_path, form):
    path = write(tmp_path, form, CODES)
    with open_file(path) as file:
        (rows,) = file.rows(Events(topic="t", label="label", id="id", key="key"))
    assert rows.columns["sim"].as_texts().cells() == rows.keys.cells() == TEXTS
    assert list(map(as_text, rows.ids)) == list(map(class_name, rows.labels.cells())) == TEXTS
    types = {"sim": "categorical"}
    assert [row["sim"] for row in replayed(path, types)] == TEXTS
    assert [row["sim"] for row in read(path)] == list(map(float, CODES))


@pytest.mark.parametrize("form", ["csv", "jsonl", "arff"])
def test_negative_and_beyond_64_bits(tmp_path, form):
    codes = [-(2**60) - 1, -(2**60), 10**21 + 1, 10**21]
    path, types = write(tmp_path, form, codes), {"sim": "categorical"}
    for rows in read(path, types), replayed(path, types):
        assert [(row["sim"], class_name(row["y"])) for row in rows] == [
            (str(c),) * 2 for c in codes
        ]


def test_in_a_connect_decimal_with_a_scale():
    field = {"field": "sim", "name": CONNECT_DECIMAL, "parameters": {"scale": "2"}}
    cell = b64encode((100 * CODES[1]).to_bytes(10)).decode()
    assert one({"schema": {"fields": [field]}, "payload": {"sim": cell}}) == {"sim": TEXTS[1]}


@pytest.mark.parametrize(
    "table",
    [
        {"0": CODES},
        {"0": np.array(CODES)},
        {"0": list(np.array(CODES, np.uint64))},
        {"0": list(map(Decimal, CODES))},
        [{"0": code} for code in CODES],
        np.array(CODES)[:, None],
    ],
)
def test_in_python(table):
    assert columns_of(table)[0]["0"].as_texts().cells() == TEXTS


def test_they_are_still_numbers_and_times_and_large_floats_stay_numbers():
    column = columns_of({"x": [2**60 + 1, 1e20, None]})[0]["x"]
    assert (measure(column.texts.cells()[0]), column.numbers[1]) == (2.0**60, 1e20)
    assert parse_times([1_700_000_000_123_000_001]).tolist() == [1_700_000_000_123]
