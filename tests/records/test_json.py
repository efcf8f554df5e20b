import json
import re
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftline.config import Labels
from driftline.events.records.limits import MAX_BYTES, MAX_DEPTH, MAX_FIELDS, MAX_ID, MAX_NAME
from tests.records.decoding import WRITTEN, decoder, one, outcomes

USUAL = {"a": 1.5, "b": "x", "c": {"d": 2}}
USUAL_ROW = {"a": 1.5, "b": "x", "c.d": 2}


def nested(depth):
    return b'{"a":' * depth + b"1" + b"}" * depth


def test_nested_fields_are_named_by_dotted_path_and_roles_are_no_features():
    record = {"m": {"id": 7, "at": 1_600_000_000}, "y": True, "t": 3, "card": {"bin": "45"}}
    row = one(record, label="y", id="m.id", time="m.at", key="t")
    assert row == {"card.bin": "45", "#label": True, "#id": 7, "#key": "3", "#time": 16 * 10**11}


@pytest.mark.parametrize(
    ("selection", "kept"),
    [
        ({"include": ["card"]}, {"card.bin", "card.id"}),
        ({"exclude": ["card"]}, {"cards", "user_id"}),
        ({"exclude": ["*id"]}, {"card.bin", "cards"}),
        ({"include": ["card*"], "exclude": ["card.id"]}, {"card.bin", "cards"}),
    ],
)
def test_fields_are_chosen_by_path_parent_or_glob(selection, kept):
    assert set(one({"card": {"bin": 1, "id": 2}, "cards": 3, "user_id": 4}, **selection)) == kept


def test_labels_and_ids_keep_their_json_types():
    cells = [True, 1, 1.0, "1", 2**62 + 1]
    rows = outcomes(decoder(label="y", id="i"), [{"y": cell, "i": cell} for cell in cells])
    for role in "#label", "#id":
        assert [repr(row[role]) for row in rows] == list(map(repr, cells))


def test_an_id_past_64_bits_becomes_exact_text():
    assert one({"i": 2**70}, id="i") == {"#id": str(2**70)}


@pytest.mark.parametrize("role", ["id", "key"])
def test_an_id_or_key_too_long_to_repeat_in_a_prediction_is_a_dead_letter(role):
    records = [{"f": "x" * MAX_ID}, {"f": "x" * (MAX_ID + 1)}, {"f": 1}, {"f": [1] * MAX_ID}]
    found = outcomes(decoder(**{role: "f"}), records)
    assert [type(outcome) for outcome in found] == [dict, tuple] * 2
    assert found[1][0] == "too_large"


def test_flags_are_categories():
    rows = outcomes(decoder(), [{"f": True}, {}, {"f": False}])
    assert rows == [{"f": "true"}, {}, {"f": "false"}]


def test_an_empty_object_is_an_event_with_the_empty_key():
    assert one({}, label="y", id="i", key="k") == {"#key": ""}


def test_pythons_nan_and_infinity_are_missing_values():
    record = b'{"a": NaN, "b": -Infinity, "c": "NaN, he said", "d": 1, "y": NaN}'
    assert one(record, label="y") == {"c": "NaN, he said", "d": 1}


def test_a_byte_order_mark_is_ignored():
    assert one(b'\xef\xbb\xbf{"a": 1}') == {"a": 1}


def test_tombstones_are_counted():
    decoded = decoder().decode([None, b"{}", None], None, np.zeros(3, np.int64))
    assert decoded.skipped == {"tombstone": 2}
    assert decoded.parts[0][0].tolist() == [1]


@pytest.mark.parametrize(
    ("payload", "reason", "says"),
    [
        (b"", "malformed", "not JSON"),
        (b"amount=3", "malformed", "not JSON"),
        (b'{"a": "\xff"}', "malformed", "UTF-8"),
        (b'{"a": "\\ud800", "b": NaN}', "malformed", "UTF-8"),
        (b'{"a": 1}\n{"a": 2}', "malformed", "not JSON"),
        (b'{"a": ' + b"9" * 10_000 + b"}", "malformed", "not JSON"),
        (b"[1, 2]", "not_an_object", "an array"),
        (b"null", "not_an_object", "null"),
        (b"\0\0\0\0\x07\x02a", "wrong_format", 'Schema Registry framing.*format to "avro"'),
        (b'{"b": "' + b"x" * MAX_BYTES + b'"}', "too_large", "bytes"),
        ({"x" * (MAX_NAME + 1): 1}, "too_large", "path"),
        (nested(MAX_DEPTH + 1), "too_deep", "nested"),
        (nested(200_000), "too_deep", "nested"),
        (b'{"a":' + b"[" * MAX_DEPTH + b"]" * MAX_DEPTH + b"}", "too_deep", "nested"),
        (dict.fromkeys(map(str, range(MAX_FIELDS + 1)), 1), "too_many_fields", "fields"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_a_dead_letter_and_its_neighbours_are_read(payload, reason, says):
    *before, (found, message), after = outcomes(decoder(), [USUAL] * 40 + [payload, USUAL])
    assert [*before, after] == [USUAL_ROW] * 41
    assert found == reason
    assert re.search(says, message)


def test_records_at_the_limits_are_read():
    arrays = b'{"a":' + b"[" * (MAX_DEPTH - 1) + b"]" * (MAX_DEPTH - 1) + b"}"
    wide = dict.fromkeys(map(str, range(MAX_FIELDS)), 1)
    rows = outcomes(decoder(), [nested(MAX_DEPTH), arrays, wide])
    assert list(map(len, rows)) == [1, 1, MAX_FIELDS]


def test_two_broken_records_do_not_mend_each_other():
    found = outcomes(decoder(), [USUAL] * 40 + [b'{"a": 1', b'"b": "x"}, {"a": 2}'])
    assert [reason for reason, _ in found[40:]] == ["malformed", "malformed"]


def test_field_names_that_never_repeat_do_not_make_a_square_table():
    values = [b'{"a": 1, "user%d": 1}' % i for i in range(4000)]
    decoded = decoder().decode(values, None, np.zeros(4000, np.int64))
    assert sum(rows.size for _, rows in decoded.parts) == 4000
    assert sum(rows.size * len(rows.columns) for _, rows in decoded.parts) < 4000**2 / 10


@pytest.mark.parametrize(
    "spelt",
    [
        1_600_000_000.5,
        "1600000000.5",
        1_600_000_000_500,
        "1600000000500",
        1_600_000_000_500_000,
        1_600_000_000_500_000_000,
        "2020-09-13T12:26:40.5Z",
        "2020-09-13 12:26:40.500",
        "2020-09-13 12:26:40.500 UTC",
        "2020-09-13T14:26:40.500000000+02:00[Europe/Paris]",
    ],
)
def test_every_spelling_of_a_time_is_the_same_moment(spelt):
    assert one({"t": spelt}, time="t") == {"#time": 1_600_000_000_500}


@pytest.mark.parametrize("spelt", [None, "soon", True, -1, 1e300, "9999-12-31", WRITTEN + 10**9])
def test_an_absurd_time_gives_way_to_the_records_timestamp(spelt):
    assert one({"t": spelt}, time="t") == {}


def test_an_absurd_timestamp_cannot_push_time_ahead():
    (row,) = outcomes(decoder(), [{}], timestamps=[WRITTEN * 1000])
    assert row["#time"] <= time.time() * 1000


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (b"p-1", "p-1"),
        (b'"p-1"', "p-1"),
        (b"{p-1", "{p-1"),
        (b'{"id": 12}', 12),
        (b'{"schema": {"type": "struct"}, "payload": {"id": 12}}', 12),
        (b'{"shop": "a", "n": 2}', '["a",2]'),
        ((12).to_bytes(8), 12),
        (b"\xff\xfe", "fffe"),
        (None, None),
    ],
)
def test_the_id_can_be_the_record_key(key, expected):
    assert one({}, key, id="@key").get("#id") == expected


def test_a_label_record_has_no_features_and_can_have_a_constant_label():
    reader = decoder(source=Labels, id="i", value=True)
    assert outcomes(reader, [{"i": 1, "a": 2}]) == [{"#id": 1, "#label": True}]
    decoded = reader.decode([b'{"i": 1}'], None, np.zeros(1, np.int64))
    assert decoded.parts[0][1].label_only.tolist() == [True]


@pytest.mark.parametrize("role", ["id", "label", "key"])
def test_a_label_record_that_cannot_be_joined_is_a_dead_letter(role):
    whole = {"id": 1, "label": False, "key": "k"}
    reader = decoder(source=Labels, id="id", label="label", key="key")
    (reason, message), row = outcomes(reader, [whole | {role: None}, whole])
    assert reason == "incomplete_label"
    assert f"labels.{role}" in message
    assert row == {"#id": 1, "#label": False, "#key": "k"}


NAMES = st.sampled_from(
    ["a", "b", "c", "d", "c.d", "", '"', "é", "payload", "schema", "op", "after"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["c", "d", "x", "1"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)
OBJECTS = st.dictionaries(NAMES, VALUES, max_size=4).map(lambda value: json.dumps(value).encode())
DAMAGED = st.builds(
    lambda payload, at, patch: payload[:at] + patch + payload[at + 1 :],
    OBJECTS,
    st.integers(0, 30),
    st.binary(max_size=2),
)


@settings(max_examples=150)
@given(
    st.lists(OBJECTS | DAMAGED | st.binary(max_size=20) | st.none(), max_size=6),
    st.binary(max_size=10),
    st.sampled_from([{}, {"label": "a", "id": "b", "time": "c", "key": "d"}, {"id": "@key"}]),
)
def test_any_bytes_are_accounted_for_and_read_alike_alone_or_in_a_long_stream(values, key, roles):
    alone = [one(value, key, **roles) for value in values]
    reader = decoder(**roles)
    for _ in range(3):  # by the last, it has taken up the shape of these records
        together = outcomes(reader, values * 12, [key] * len(values) * 12)
        assert together == alone * 12
