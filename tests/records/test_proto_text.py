"""Apicurio ignores `?format=serialized`, and gives `.proto` text as it was registered."""

import sys

import pytest
from confluent_kafka.schema_registry import SchemaReference

from driftline.errors import ConfigError
from tests.records.decoding import decoder, outcomes
from tests.records.producers import message_class, register
from tests.records.test_registry_formats import CARD, PAYMENT

FIRST_MESSAGE = b"\0"


def proto(registry, name, body, references=()):
    text = f'syntax = "proto3";\npackage shop;\n{body}'
    return register(registry, f"{registry.topic}-{name}", text, "PROTOBUF", references)


def read(registry, record, **settings):
    return outcomes(decoder(registry, format="protobuf", **settings), [record])[0]


def test_references_standard_imports_and_nested_messages(real_registry):
    proto(real_registry, "card", "message Card { string bin = 1; }")
    card = SchemaReference("shop/card.proto", f"{real_registry.topic}-card", 1)
    body = """import "shop/card.proto";
        import "google/protobuf/timestamp.proto";
        import "google/protobuf/wrappers.proto";
        enum Channel { WEB = 0; POS = 1; }
        message First {}
        message Outer { message Payment {
            Card card = 1;
            google.protobuf.Timestamp at = 2;
            google.protobuf.Int32Value age = 3;
            Channel channel = 4;
            map<string, int32> counts = 6;
            optional bool fraud = 7;
        } }"""
    frame = proto(real_registry, "value", body, [card])
    fields = {"card": {"bin": "45"}, "at": {"seconds": 1_600_000_000}, "age": {"value": 0}}
    fields |= {"channel": 1, "counts": {"a": 1}, "fraud": False}
    message = message_class("shop.Outer.Payment", CARD, PAYMENT)(**fields).SerializeToString()
    row = {"card.bin": "45", "#time": 16 * 10**11, "age": 0, "channel": "POS", "counts.a": 1}
    found = read(real_registry, frame + b"\4\2\0" + message, time="at", label="fraud")
    assert found == row | {"#label": False}


@pytest.mark.parametrize(
    ("body", "written", "row"),
    [
        (
            'import "confluent/type/decimal.proto"; message M { confluent.type.Decimal a = 1; }',
            b"\x0a\x05\x0a\x01\x7d\x18\x01",
            {"a": 12.5},
        ),
        (
            'import "google/type/date.proto"; message M { google.type.Date a = 1; }',
            b"\x0a\x02\x10\x03",
            {"a.year": 0, "a.month": 3, "a.day": 0},
        ),
        (
            'message M { int32 a = 1 [(confluent.field_meta) = { doc: "not imported" }]; }',
            b"\x08\x07",
            {"a": 7},
        ),
        (
            """message M { repeated .shop.M.AEntry a = 1;
            message AEntry { option map_entry = true; string key = 1; int32 value = 2; } }""",
            b"\x0a\x05\x0a\x01k\x10\x07",
            {"a.k": 7},
        ),
    ],
    ids=["confluent import", "google import", "confluent option", "map entry"],
)
def test_text_as_confluents_registry_prints_it(real_registry, body, written, row):
    assert read(real_registry, proto(real_registry, "value", body) + FIRST_MESSAGE + written) == row


@pytest.mark.parametrize(
    ("body", "says"),
    [("message M { Gone a = 1; }", "Gone"), ('import "gone.proto"; message M {}', "gone.proto")],
)
def test_text_that_does_not_compile_says_why(registry, body, says):
    reason, message = read(registry, proto(registry, "value", body) + FIRST_MESSAGE)
    assert reason == "unusable_schema"
    assert says in message


def test_the_name_of_a_reference_is_never_a_path(registry, tmp_path):
    proto(registry, "card", "message Card {}")
    card = SchemaReference(str(tmp_path / "card.proto"), f"{registry.topic}-card", 1)
    frame = proto(registry, "value", "message M { int32 a = 1; }", [card])
    assert read(registry, frame + FIRST_MESSAGE) == {"a": 0}
    assert not list(tmp_path.iterdir())


def test_a_compiler_that_cannot_run_makes_no_dead_letter(registry, monkeypatch, tmp_path):
    frame = proto(registry, "value", "message M {}")
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with pytest.raises(ConfigError, match="protoc cannot be run"):
        read(registry, frame + FIRST_MESSAGE)
