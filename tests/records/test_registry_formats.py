import datetime
import json
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from hypothesis import given, settings
from hypothesis import strategies as st

from driftline.config import Events
from driftline.errors import ConfigError
from driftline.events.records.decoder import RecordDecoder, RegistryUnavailable
from tests.kafka.broker import free_port
from tests.records.decoding import decoder, outcomes
from tests.records.producers import (
    avro,
    avro_record,
    client,
    message_class,
    protobuf,
    register,
    serialized,
)

each_format = pytest.mark.parametrize("format", ["avro", "protobuf", "json-schema"])
EVENT = {"id": 2**60 + 1, "amount": 0.0, "country": "FR", "fraud": False}
ROW = {"#id": 2**60 + 1, "amount": 0.0, "country": "FR", "#label": False}
ROLES = {"id": "id", "label": "fraud"}


@each_format
def test_schemas_evolve_within_a_batch(any_registry, format):
    (old,), (new,) = (serialized(format, any_registry, [e]) for e in (EVENT, EVENT | {"age": 3}))
    found = outcomes(decoder(any_registry, format=format, **ROLES), [old, new, None] * 30)
    assert found == [ROW, ROW | {"age": 3}, None] * 30


@pytest.mark.parametrize("format", ["json", "avro", "protobuf", "json-schema"])
def test_whole_numbers_that_float64_would_merge_stay_distinct(registry, format):
    codes = [8944500000000000000, 8944500000000000001] * 30
    records = [dict.fromkeys(["sim", "id", "key", "fraud"], code) for code in codes]
    reader = decoder(registry, format=format, key="key", **ROLES)
    found = outcomes(reader, serialized(format, registry, records))
    assert found == [{"sim": str(c), "#key": str(c), "#id": c, "#label": c} for c in codes]


@each_format
def test_each_schema_is_fetched_once(registry, format):
    (old,), (new,) = (serialized(format, registry, [e]) for e in (EVENT, EVENT | {"age": 3}))
    registry.requests = 0
    outcomes(decoder(registry, format=format), [old, new] * 30)
    assert registry.requests == 2


@each_format
@pytest.mark.parametrize("status", [500, 503, 429, 401, 404])
def test_an_outage_gives_no_dead_letters_and_the_batch_can_be_tried_again(registry, format, status):
    records, reader = (
        serialized(format, registry, [EVENT]),
        decoder(registry, format=format, **ROLES),
    )
    registry.outage = status
    with pytest.raises(RegistryUnavailable, match=f"HTTP {status}"):
        outcomes(reader, records)
    registry.outage = None
    assert outcomes(reader, records) == [ROW]


def test_a_registry_that_does_not_listen_is_unavailable_and_its_password_stays_secret():
    url = f"http://user:hunter2@127.0.0.1:{free_port()}"
    reader = RecordDecoder(Events(topic="t", format="avro"), {"url": url})
    with pytest.raises(RegistryUnavailable, match="cannot be reached") as caught:
        outcomes(reader, [b"\0\0\0\0\1\2"])
    assert "hunter2" not in str(caught.value)


def test_registry_credentials_are_passed_on(registry):
    records = serialized("avro", registry, [{"a": 1}])
    registry.login = "user:hunter2"
    with pytest.raises(RegistryUnavailable, match="credentials"):
        outcomes(decoder(registry, format="avro"), records)
    login = {"url": registry.url, "basic.auth.user.info": registry.login}
    assert outcomes(RecordDecoder(Events(topic="t", format="avro"), login), records) == [{"a": 1}]


@pytest.mark.parametrize(
    ("given", "says"),
    [
        ({}, "registry.url is missing"),
        ({"url": "x:1"}, "http://"),
        ({"url": "http://x", "y": 1}, "y"),
    ],
)
def test_bad_registry_settings_are_config_errors(given, says):
    with pytest.raises(ConfigError, match=says):
        RecordDecoder(Events(topic="t", format="avro"), given)


def test_an_unknown_schema_is_a_dead_letter_and_is_not_asked_for_again_at_once(registry):
    found = outcomes(decoder(registry, format="avro"), [b"\0\0\0\0\x09a", b"\0\xff\0\0\0a"] * 20)
    assert {reason for reason, _ in found} == {"unknown_schema"}
    assert registry.requests == 1


def test_a_record_in_another_format_names_the_setting(any_registry):
    records = [*serialized("protobuf", any_registry, [EVENT]), EVENT]
    (_, first), (_, second) = outcomes(decoder(any_registry, format="avro"), records)
    assert 'format = "protobuf"' in first
    assert 'format = "json"' in second


def test_avro_unions_logical_types_and_references(any_registry):
    card = avro_record("Card", bin="string")
    client(any_registry).register_schema("card", Schema(json.dumps(card), "AVRO"))
    schema = avro_record(
        "Payment",
        card=["null", "Card"],
        amount={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        at={"type": "long", "logicalType": "timestamp-micros"},
        day={"type": "int", "logicalType": "date"},
        channel={"type": "enum", "name": "Channel", "symbols": ["web", "pos"]},
        counts={"type": "map", "values": "int"},
    )
    moment = datetime.datetime.fromtimestamp(1_600_000_000, datetime.UTC)
    record = {"card": {"bin": "45"}, "amount": Decimal("12.50"), "at": moment}
    record |= {"day": moment.date(), "channel": "pos", "counts": {"a": 1}}
    values = avro(any_registry, schema, [record], [SchemaReference("Card", "card", 1)])
    row = {"card.bin": "45", "amount": "12.50", "day": "2020-09-13", "channel": "pos"}
    row |= {"counts.a": 1, "#time": 16 * 10**11}
    assert outcomes(decoder(any_registry, format="avro", time="at"), values) == [row]


@pytest.mark.parametrize(
    ("field", "written", "read"),
    [
        ({"type": "string", "default": None}, b"\2x", "x"),
        ({"type": "long", "default": "0"}, b"\2", 1),
        ({"type": ["null", "string"], "default": 0}, b"\2\2x", "x"),
        ({"type": {"type": "array", "items": "int"}, "default": None}, b"\0", "[]"),
        ({"type": {"type": "enum", "name": "N", "symbols": ["x"], "default": "y"}}, b"\0", "x"),
        ({"type": "string", "aliases": "b"}, b"\2x", "x"),
    ],
)
def test_wrong_avro_defaults_are_read_in_a_schema_and_its_reference(registry, field, written, read):
    inner = {"type": "record", "name": "Inner", "fields": [{"name": "default", **field}]}
    outer = avro_record("Outer", inner="Inner")
    outer["fields"][0]["default"] = None
    alone = register(registry, "inner", json.dumps(inner), "AVRO")
    reference = SchemaReference("Inner", "inner", 1)
    nested = register(registry, "outer", json.dumps(outer), "AVRO", [reference])
    found = outcomes(decoder(registry, format="avro"), [alone + written, nested + written])
    assert found == [{"default": read}, {"inner.default": read}]


def test_a_schema_whose_reference_is_gone_is_unusable(registry):
    text, gone = json.dumps(avro_record("A", b="B")), SchemaReference("B", "b-value", 1)
    frame = register(registry, "a-value", text, "AVRO", [gone])
    ((reason, message),) = outcomes(decoder(registry, format="avro"), [frame])
    assert reason == "unusable_schema"
    assert "no version 1 of b-value" in message


def test_debezium_in_avro_with_the_id_in_an_avro_key(any_registry):
    row = ["null", avro_record("Value", amount="double")]
    schema = avro_record("Envelope", before=row, after=["null", "Value"], op="string")
    changes = [
        {"before": None, "after": {"amount": 2.0}, "op": "c"},
        {"before": {"amount": 2.0}, "after": None, "op": "d"},
    ]
    keys = avro(any_registry, avro_record("Key", id="long"), [{"id": 7}] * 2)
    reader = decoder(any_registry, format="avro", id="@key")
    assert outcomes(reader, avro(any_registry, schema, changes), keys) == [
        {"amount": 2, "#id": 7},
        None,
    ]


def test_avro_that_claims_endless_depth_or_items_is_refused(any_registry):
    (chain,) = avro(any_registry, avro_record("Link", n="int", next=["null", "Link"]), [{"n": 1}])
    (nulls,) = avro(
        any_registry, avro_record("A", a={"type": "array", "items": "null"}), [{"a": []}]
    )
    deep, many = chain[:5] + b"\2\2" * 10**6 + b"\2\0", nulls[:5] + b"\xfe" * 7 + b"\1\0"
    found = outcomes(decoder(any_registry, format="avro"), [chain, nulls, deep, many])
    assert found[:2] == [{"n": 1}, {"a": "[]"}]
    assert [reason for reason, _ in found[2:]] == ["too_deep", "malformed"]


CARD = """name: "card.proto" syntax: "proto3" package: "shop"
    message_type { name: "Card" field { name: "bin" number: 1 type: TYPE_STRING } }"""
PAYMENT = """name: "payment.proto" syntax: "proto3" package: "shop"
    dependency: ["card.proto", "google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto"]
    enum_type { name: "Channel" value { name: "WEB" number: 0 } value { name: "POS" number: 1 } }
    message_type { name: "First" }
    message_type { name: "Outer" nested_type { name: "Payment"
        field { name: "card" number: 1 type_name: ".shop.Card" }
        field { name: "at" number: 2 type_name: ".google.protobuf.Timestamp" }
        field { name: "age" number: 3 type_name: ".google.protobuf.Int32Value" }
        field { name: "channel" number: 4 type_name: ".shop.Channel" }
        field { name: "tags" number: 5 type: TYPE_STRING label: LABEL_REPEATED }
        field { name: "counts" number: 6 type_name: "CountsEntry" label: LABEL_REPEATED }
        field { name: "fraud" number: 7 type: TYPE_BOOL proto3_optional: true oneof_index: 0 }
        oneof_decl { name: "_fraud" }
        nested_type { name: "CountsEntry" options { map_entry: true }
            field { name: "key" number: 1 type: TYPE_STRING }
            field { name: "value" number: 2 type: TYPE_INT32 } } } }"""


def test_protobuf_nested_messages_imports_and_presence(any_registry):
    full = {"card": {"bin": "45"}, "at": {"seconds": 1_600_000_000}, "age": {"value": 0}}
    full |= {"channel": 1, "tags": ["a"], "counts": {"a": 1}, "fraud": False}
    values = protobuf(any_registry, message_class("shop.Outer.Payment", CARD, PAYMENT), [full, {}])
    row = {"card.bin": "45", "#time": 16 * 10**11, "age": 0, "channel": "POS", "tags": '["a"]'}
    row |= {"counts.a": 1, "#label": False}
    reader = decoder(any_registry, format="protobuf", time="at", label="fraud")
    assert outcomes(reader, values) == [row, {"channel": "WEB", "tags": "[]"}]


@each_format
def test_no_damage_to_a_framed_record_raises_or_touches_its_neighbours(any_registry, format):
    (good,) = serialized(format, any_registry, [EVENT])
    reader = decoder(any_registry, format=format, **ROLES)

    @settings(max_examples=300)
    @given(st.integers(0, len(good)), st.integers(0, len(good)), st.binary(max_size=12))
    def damage(start, length, patch):
        first, middle, last = outcomes(
            reader, [good, good[:start] + patch + good[start + length :], good]
        )
        assert first == last == ROW
        assert middle is not None

    damage()
