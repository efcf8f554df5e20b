import json
from base64 import b64encode

import numpy as np
import pytest

from tests.records.decoding import decoder, one, outcomes

ROW = {"amount": 12.5, "country": "FR"}


def change(op="c", after=ROW):
    return {"before": None, "after": after, "source": {"table": "t"}, "op": op, "ts_ms": 1}


def struct(*fields, field=None):
    return {"type": "struct", "fields": list(fields), "field": field}


def base64(unscaled):
    return b64encode(unscaled.to_bytes(unscaled.bit_length() // 8 + 1, signed=True)).decode()


DECIMAL = {
    "type": "bytes",
    "name": "org.apache.kafka.connect.data.Decimal",
    "parameters": {"scale": "2"},
    "field": "amount",
}


@pytest.mark.parametrize(
    "record",
    [
        change(),
        change("u") | {"before": {"amount": 1}},
        change("r"),
        {"schema": struct(), "payload": change()},
        {"schema": None, "payload": change()},
        {"payload": change()},
        {"schema": struct(), "payload": ROW},
        {"payload": ROW},
        ROW | {"__deleted": "false"},
    ],
)
def test_an_envelope_gives_the_row_inside(record):
    assert outcomes(decoder(), [record] * 50) == [ROW] * 50


def test_deletes_are_skipped_and_counted():
    records = [change("d", None), {"payload": change("d", None)}, ROW | {"__deleted": "true"}]
    values = [
        json.dumps(record).encode() for record in [*records, {"schema": None, "payload": None}]
    ]
    decoded = decoder().decode(values, None, np.zeros(4, np.int64))
    assert (decoded.parts, decoded.dead) == ([], [])
    assert decoded.skipped == {"delete": 3, "tombstone": 1}


@pytest.mark.parametrize(
    ("record", "row"),
    [
        ({"op": "d", "amount": 1}, {"op": "d", "amount": 1}),
        ({"op": "u", "before": 3, "after": 4}, {"op": "u", "before": 3, "after": 4}),
        ({"payload": {"a": 1}, "kind": "x"}, {"payload.a": 1, "kind": "x"}),
    ],
)
def test_a_plain_record_that_shares_a_field_name_with_an_envelope_stays_whole(record, row):
    assert one(record) == row


def test_an_envelope_stays_shut_if_the_config_says_so_or_starts_outside_it():
    assert one({"payload": {"a": 1}}, envelope="none") == {"payload.a": 1}
    assert one({"payload": {"y": 1}}, label="payload.y") == {"#label": 1}


def test_a_plain_record_on_a_debezium_topic_is_a_dead_letter():
    assert one(ROW, envelope="debezium")[0] == "envelope"


@pytest.mark.parametrize("cents", [1250, -1250, 0, 9_999_999])
def test_a_decimal_is_decoded_by_its_schema(cents):
    row = {"amount": base64(cents)}
    debezium = {"schema": struct(struct(DECIMAL, field="after")), "payload": change(after=row)}
    connect = {"schema": struct(DECIMAL), "payload": row}
    variable = change(after={"amount": {"scale": 2, "value": base64(cents)}})
    assert outcomes(decoder(), [debezium, connect, variable]) == [{"amount": cents / 100}] * 3


def test_a_decimal_without_its_schema_is_refused_and_never_a_category():
    amounts = [base64(1250), base64(100_000)]
    assert not amounts[1].endswith("=")
    for reason, message in outcomes(decoder(), [change(after={"amount": a}) for a in amounts]):
        assert reason == "decimal"
        assert "decimal.handling.mode" in message
    assert one(change(after={"amount": amounts[1]}), types={"amount": "numeric"})[0] == "decimal"


def test_decimals_that_never_need_padding_are_refused_too_and_short_words_are_not():
    salaries = [base64(cents) for cents in range(150_000, 900_000, 7_919)]
    assert not any("=" in salary for salary in salaries)
    found = outcomes(decoder(), [change(after={"salary": salary}) for salary in salaries])
    assert {outcome[0] for outcome in found[10:]} == {"decimal"}
    words = "Visa", "AMEX", "iPad", "iPod", "iMac", "eBay", "cash", "A320", "x264", "WiFi"
    rows = [{"kind": word} for word in words * 3]
    assert outcomes(decoder(), [change(after=row) for row in rows]) == rows


def test_base64_that_is_excluded_or_declared_text_is_no_decimal():
    record = change(after={"hash": "BOI=", "brand": "Visa"})
    assert one(record, exclude=["hash"]) == {"brand": "Visa"}
    assert one(record, types={"hash": "categorical"}) == record["after"]


def test_a_decimal_in_string_mode_is_left_to_be_read_as_a_number():
    assert one(change(after={"n": "1250"}), types={"n": "numeric"}) == {"n": "1250"}
