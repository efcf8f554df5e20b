import bz2
import csv
import gzip
import io
import lzma
import zipfile

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from driftline.errors import DriftlineError, InputError
from driftline.events.files import source
from driftline.events.files.reader import guess_label, open_file
from tests.files.reading import read, replayed, save

CLEAN = "amount,city,label\n1234.5,Köln,yes\n-2,New York,no\n,,yes\n7.25,Köln,no\n"
ROWS = [
    {"amount": 1234.5, "city": "Köln", "y": "yes"},
    {"amount": -2, "city": "New York", "y": "no"},
    {"y": "yes"},
    {"amount": 7.25, "city": "Köln", "y": "no"},
]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd in two frames": b"".join(map(zstandard.compress, CLEAN.encode().partition(b"no"))),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234.5", '"$1,234.50"'),
    "accountants' minus": CLEAN.replace("-2", "(2)"),
    "typographic minus": CLEAN.replace("-2", "\u22122"),
    "units": CLEAN.replace("5,", "5 kg,").replace("-2", "-2 kg"),
    "missing words": CLEAN.replace(",,yes", "NA,?,yes"),
    "spreadsheet error": CLEAN.replace(",,yes", "#DIV/0!,#N/A,yes"),
    "spaces": CLEAN.replace(",", " , "),
    "spaces and quotes": CLEAN.replace(",", ", ").replace("New York", '"New York"'),
    "blank rows": CLEAN.replace("no\n", "no\n\n  \n,,\n"),
    "title": "Sales, March\n\n" + CLEAN,
    "padded title": "Sales;;\n;;\n" + GERMAN,
    "comments": "# from the shop\n# to, and, fro, twice\n" + CLEAN + "# the end\n",
    "sep line": "sep=;\n" + GERMAN,
    "group names": "Order,,Outcome\n" + CLEAN,
    "row of units": CLEAN.replace("label\n", "label\nEUR,,\n"),
    "total": CLEAN + "Total,,\n",
    "footer": CLEAN + "(4 rows)\n",
    "header again": CLEAN.replace(",,yes", "amount,city,label\n,,yes"),
    "separator at line ends": CLEAN.replace("\n", ",\n"),
    "separator after the data only": CLEAN.replace("s\n", "s,\n").replace("o\n", "o,\n"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, content):
    path = save(tmp_path, content)
    assert read(path) == replayed(path) == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_until_it_is_named(tmp_path, encoding):
    path = save(tmp_path, CLEAN.encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        read(path)
    assert read(path, encoding=encoding) == ROWS


@pytest.mark.parametrize("whole_rows", [0, 2000])
def test_an_ambiguous_number_is_refused_until_the_mark_is_named(tmp_path, whole_rows):
    path = save(tmp_path, "x;label\n" + "1;a\n" * whole_rows + "1.234;b\n")
    with pytest.raises(InputError, match=r"'1\.234'.*--decimal"):
        read(path)
    assert [read(path, decimal=mark)[-1]["x"] for mark in ".,"] == [1.234, 1234]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (zstandard.compress(CLEAN.encode())[:-5], "cut short"),
        (bz2.compress(CLEAN.encode())[:-5], "cut short"),
        (CLEAN + "1,Paris,France,no\n", "line 6: 4 cells, but the table has 3"),
        (CLEAN + "1,Par", "line 6: 2 cells"),
        (CLEAN + '1,Paris,"no\n2,Rome,yes\n', "line 6: a quote never closes"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
        ("x,label\n" + "1" * (source.LONGEST_LINE + 2 * source.CHUNK_CHARACTERS), "a line of over"),
        (",".join(f"c{j}" for j in range(1100)) + "\n" + "1," * 1099 + "a\n", "limit is 1,024"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_gets_a_message_that_names_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(save(tmp_path, content))


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ("TRUE false NA", [True, False, None]),
        ("1 -1 2.5 007 none", [1, -1, 2.5, "007", "none"]),
        ("none low 3", ["none", "low", "3"]),
    ],
)
def test_labels_get_their_natural_json_type(tmp_path, cells, labels):
    path = save(tmp_path, "x,label\n" + "".join(f"1,{cell}\n" for cell in cells.split()))
    for rows in read(path), replayed(path):
        assert [(row["y"], type(row["y"])) for row in rows] == [(y, type(y)) for y in labels]


@pytest.mark.parametrize(
    ("header", "label"), [("a,Class,b", "Class"), ("TARGET,a,label", "label"), ("a,b,c", "c")]
)
def test_the_label_is_found_by_name_or_else_is_last(tmp_path, header, label):
    with open_file(save(tmp_path, f"{header}\n1,2,3\n")) as file:
        assert guess_label(file) == label


def test_each_cell_of_a_mixed_column_keeps_its_own_kind(tmp_path):
    path = save(tmp_path, "x,z,label\nabout 3,7,a\n4,red,b\n5,blue,a\n")
    expected = [{"x": "about 3", "z": 7, "y": "a"}, {"x": 4, "z": "red", "y": "b"}]
    assert read(path)[:2] == replayed(path)[:2] == expected


def test_a_code_keeps_its_leading_zeros(tmp_path):
    path, types = save(tmp_path, "x,label\n7,a\n007,b\n0,a\n0.5,b\n"), {"x": "categorical"}
    for rows in read(path, types), replayed(path, types):
        assert [row["x"] for row in rows] == ["7", "007", "0", "0.5"]


@pytest.mark.parametrize(
    "content",
    [
        "x z label\n1.5 2 up\n10.5 3 down\n",
        "   x  z  label \n 1.5  2  up    \n10.5  3  down\n",
        "x z label\n1,5 2 up\n10,5 3 down\n",
        '"x"  "z" "label" \n1.5  2 "up" \n10.5 3 "down" \n',
    ],
)
def test_spaces_separate_cells_where_nothing_else_does(tmp_path, content):
    rows = read(save(tmp_path, content, "table.data"))
    assert rows == [{"x": 1.5, "z": 2, "y": "up"}, {"x": 10.5, "z": 3, "y": "down"}]


def test_spaces_inside_cells_separate_nothing(tmp_path):
    rows = read(save(tmp_path, "Our own shops\nthe shop name,label\n" + "A B C,a\nD E F,b\n"))
    assert rows[0] == {"the shop name": "A B C", "y": "a"}


@pytest.mark.parametrize("separator", ", ;")
@pytest.mark.parametrize("first", ["1.5,2,a", "M,2,7.25", "?,2,a", "red,big,a", "1,2,3"])
def test_a_file_without_a_header_keeps_its_first_row_and_says_so(tmp_path, first, separator):
    body = f"{first}\n2.5,3,b\nM,1,a\nred,big,b\n{first.replace('7.25', '8')}\n"
    path = save(tmp_path, "# a comment\n" + body.replace(",", separator))
    named = save(tmp_path, "column 1,column 2,column 3\n" + body, "named.csv")
    assert read(path) == read(named)
    with open_file(path) as file:
        assert "has no header" in file.notes()[0]


@pytest.mark.parametrize("separator", ", \t")
def test_rs_row_names_are_an_index_column(tmp_path, separator):
    path = save(tmp_path, '"temp","label"\n"1",18,0\n"2",25,1\n'.replace(",", separator))
    assert read(path) == [{"column 1": 1, "temp": 18, "y": 0}, {"column 1": 2, "temp": 25, "y": 1}]
    with open_file(path) as file:
        assert file.index_columns == ["column 1"]


def test_a_zip_archive_is_read_as_its_only_file(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export/events.jsonl", '{"x": 1, "label": "a"}')
        archive.writestr("__MACOSX/export/._events.jsonl", "")
    assert read(path) == [{"x": 1, "y": "a"}]
    with pytest.raises(InputError, match="cannot be unzipped"):
        read(save(tmp_path, path.read_bytes()[:-30], "short.zip"))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("more.csv", CLEAN)
    with pytest.raises(InputError, match="holds 2 files"):
        read(path)


def test_columns_numbered_as_pandas_does_are_a_header(tmp_path):
    assert read(save(tmp_path, ",0,1\n0,2.5,a\n")) == [{"column 1": 0, "0": 2.5, "y": "a"}]


def test_unnamed_and_repeated_columns_are_all_kept(tmp_path):
    rows = read(save(tmp_path, ",x,x,label\n0,1,2,a\n"))
    assert rows == [{"column 1": 0, "x": 1, "x (3)": 2, "y": "a"}]


CELLS = st.sampled_from(
    ["1", "-2.5", "007", "1e3", " 4 ", "", "NA", "inf", "1,234.5", "9" * 22, "oops", "none"]
) | st.text('ab ,"\n', max_size=4)


@given(st.lists(st.tuples(CELLS, CELLS, CELLS), max_size=25), st.integers(1, 40))
def test_neither_the_cuts_between_blocks_nor_a_replay_change_a_cell(tmp_path_factory, rows, size):
    opening = "number,word,label\n" + "1.5,red,0\n2.5,blue,1\n" * 20
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    path = save(tmp_path_factory.getbasetemp(), opening + text.getvalue())
    whole = read(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "CHUNK_CHARACTERS", len(opening) + size)
        assert read(path) == whole
    assert replayed(path) == whole
    codes = {"number": "categorical"}
    assert replayed(path, codes) == read(path, codes)


@settings(max_examples=300)
@given(
    st.text('1.,;"\n\r #a\x00', max_size=40), st.sampled_from(["csv", "jsonl", "arff", "parquet"])
)
def test_any_text_is_read_or_refused_with_a_message(tmp_path_factory, text, ending):
    start = {"arff": "@attribute x real\n@attribute y {a}\n@data\n", "jsonl": '{"a": 1}\n'}
    path = save(tmp_path_factory.getbasetemp(), start.get(ending, "") + text, f"any.{ending}")
    try:
        rows, problem = read(path), None
    except DriftlineError as error:
        rows, problem = [], str(error)
    assert len(rows) <= len(text) + 1
    assert problem is None or path.name in problem or "--decimal" in problem
