import datetime
import decimal
import gzip

import pyarrow as pa
import pyarrow.parquet
import pytest

from driftgen import stream
from driftgen.files import WRITERS, write
from driftline.config import Events
from driftline.errors import InputError
from driftline.events.files.reader import open_file
from tests.files.reading import read, replayed, save
from tests.streams import DATA, needs_data


@pytest.mark.parametrize("ending", WRITERS)
def test_every_format_gives_back_the_generated_events(tmp_path, ending):
    path = tmp_path / f"payments{ending}"
    write(path, (batch.table() for batch in stream("payments").batches(300, 128)))
    expected = [
        {"y": event.pop("fraud")} | event for event in stream("payments").take(300).records()
    ]
    assert read(path) == replayed(path) == expected


def test_json_lines_skip_and_count_what_a_worker_would_dead_letter(tmp_path):
    lines = '\ufeff{"a": {"b": 1}, "ok": true}\r\n\nnot json\n{"ok": false, "late": "x"}\n'
    path = save(tmp_path, gzip.compress((lines + '{"ok": true}').encode()), "events.jsonl.gz")
    assert read(path) == [{"a.b": 1, "y": True}, {"late": "x", "y": False}, {"y": True}]
    with open_file(path) as file:
        list(file.rows(Events(topic="t")))
        assert "Skipped 1 line of events.jsonl.gz: unreadable, first at record 2" in file.notes()[0]


def test_a_json_array_is_refused_with_the_way_to_convert_it(tmp_path):
    with pytest.raises(InputError, match="jq -c"):
        read(save(tmp_path, '[\n{"a": 1},\n{"a": 2}\n]', "events.json"))


def test_parquet_types_read_as_they_would_in_json(tmp_path):
    noon = datetime.datetime(2026, 1, 2, 12, tzinfo=datetime.UTC)
    table = {
        "card": [{"bin": 4111, "new": True}, None],
        "price": [decimal.Decimal("0.10"), None],
        "small": pa.array([0.5, float("nan")], pa.float32()),
        "at": pa.array([noon, None], pa.timestamp("ms", "Europe/Paris")),
        "tags": [["a", "b"], None],
        "wait": pa.array([1500, None], pa.duration("ms")),
        "raw": [b"\xff", None],
        "shop": pa.array(["x", None]).dictionary_encode(),
        "label": [1, None],
    }
    pyarrow.parquet.write_table(pa.table(table), path := tmp_path / "t.parquet")
    first = {"card.bin": 4111, "card.new": "true", "price": 0.1, "small": 0.5, "shop": "x", "y": 1}
    first |= {"at": "2026-01-02 12:00:00.000", "tags": '["a","b"]', "raw": "ff", "wait": 1.5}
    assert read(path) == replayed(path) == [first, {"y": None}]


@pytest.mark.parametrize("name", ["data.parquet", "000000_0"])
def test_parquet_columns_of_one_name_are_all_read(tmp_path, name):
    table = pa.table([[{"b": 1}], [2], [3], ["yes"]], names=["a", "a.b", "a.b", "label"])
    pyarrow.parquet.write_table(table, path := tmp_path / name)
    assert read(path) == replayed(path) == [{"a.b": 1, "a.b (2)": 2, "a.b (3)": 3, "y": "yes"}]


def test_a_named_pandas_index_is_not_taken_for_the_label(tmp_path):
    frame = pytest.importorskip("pandas").DataFrame({"shop": ["a"], "x": [1], "fraud": [True]})
    frame.set_index("shop").to_parquet(tmp_path / "data.parquet")
    for path in tmp_path, tmp_path / "data.parquet":
        assert read(path) == [{"shop": "a", "x": 1, "y": True}]


def test_a_parquet_file_without_columns_is_refused(tmp_path):
    pyarrow.parquet.write_table(pa.table({}), path := tmp_path / "data.parquet")
    with pytest.raises(InputError, match="has no columns"):
        read(path)


def test_a_folder_of_parquet_parts_is_read_in_the_order_of_their_numbers(tmp_path):
    with pytest.raises(InputError, match="no Parquet file"):
        read(tmp_path)
    (folder := tmp_path / "shop=north").mkdir()
    save(tmp_path, "", "_SUCCESS")
    for number, x in [(10, 2.5), (2, 1), (1, None)]:
        table = pa.table({"x": [x], "sold": [number]})
        pyarrow.parquet.write_table(table, folder / f"part.{number}.parquet")
    expected = [{"y": 1}, {"x": 1, "y": 2}, {"x": 2.5, "y": 10}]
    assert read(tmp_path) == replayed(tmp_path) == [{"shop": "north"} | row for row in expected]
    save(folder, "x,sold", "stray.csv")
    with pytest.raises(InputError, match=r"stray\.csv"):
        read(tmp_path)


ARFF = """% a comment
@RELATION shop
@ATTRIBUTE 'unit price' NUMERIC
@attribute day {1, 2}
@attribute note string
@attribute class {'not sold', sold}
@DATA
"""


def test_arff_rows_may_be_quoted_sparse_weighted_or_commented(tmp_path):
    rows = "2.5, 2, 'it\\'s, 5%', sold % dear\n\n% more\n{0 4, 3 sold}\n?,1,NA,'not sold',{2}\n"
    path = save(tmp_path, ARFF + rows, "shop.arff")
    assert read(path) == replayed(path)
    assert read(path) == [
        {"unit price": 2.5, "day": "2", "note": "it's, 5%", "y": "sold"},
        {"unit price": 4, "day": "1", "y": "sold"},
        {"day": "1", "note": "NA", "y": "not sold"},
    ]


def test_arff_as_moa_writes_it_has_a_comma_at_each_line_end(tmp_path):
    rows = read(save(tmp_path, ARFF + "\n1,2,a,sold,\n", "moa.arff"))
    assert rows == [{"unit price": 1, "day": "2", "note": "a", "y": "sold"}]


def test_a_short_arff_row_is_named_by_its_line(tmp_path):
    with pytest.raises(InputError, match="line 9: 2 values for 4 attributes"):
        read(save(tmp_path, ARFF + "1,2,a,sold\n1,2\n", "shop.arff"))


@needs_data
@pytest.mark.parametrize(("name", "rows", "missing"), [("labor", 57, 326), ("vote", 435, 392)])
def test_wekas_own_files_have_their_documented_gaps(name, rows, missing):
    found = read(DATA / "arff" / f"{name}.arff")
    assert (len(found), sum(17 - len(row) for row in found)) == (rows, missing)
