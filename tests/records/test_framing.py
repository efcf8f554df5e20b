"""Schema ids in headers, the framing of other registries, and keys that look framed."""

import json
import random
import uuid

import pytest
from confluent_kafka.serialization import MessageField
from hypothesis import given, settings
from hypothesis import strategies as st

from driftline.events.records.decoder import RegistryUnavailable
from tests.records.decoding import decoder, outcomes
from tests.records.producers import avro, avro_record, message_class, protobuf, register, serialized
from tests.records.test_registry_formats import CARD, EVENT, PAYMENT, ROLES, ROW, each_format

VALUE_HEADER = "__value_schema_id"


@each_format
def test_guids_in_headers_are_read_beside_prefixes(registry, format):
    headers = [None]
    values = serialized(format, registry, [EVENT])
    values += serialized(format, registry, [EVENT], headers=headers)
    keys = serialized(format, registry, [{"n": 7}], field=MessageField.KEY)
    key_headers = []
    keys += serialized(format, registry, [{"n": 0}], field=MessageField.KEY, headers=key_headers)
    headers[1] += [*key_headers[0], ("traceparent", None)]
    reader = decoder(registry, format=format, key="@key", **ROLES)
    found = outcomes(reader, values * 40, keys * 40, headers=headers * 40)
    assert found == [ROW | {"#key": "7"}, ROW | {"#key": "0"}] * 40


def test_the_last_header_wins_even_over_bytes_that_look_framed(any_registry):
    (framed,) = avro(any_registry, avro_record("E", a="long", b="string"), [{"a": 0, "b": "word"}])
    headers = [(VALUE_HEADER, b"\0\x7f\0\0\0"), (VALUE_HEADER, framed[:5])]
    assert framed[5] == 0
    found = outcomes(decoder(any_registry, format="avro"), [framed[5:]], headers=[headers])
    assert found == [{"a": 0, "b": "word"}]


def test_protobufs_message_indexes_are_in_the_header(registry):
    headers, kind = [], message_class("shop.Outer.Payment", CARD, PAYMENT)
    values = protobuf(registry, kind, [{"channel": 1}, {}], headers=headers)
    assert values[1] == b""
    found = outcomes(decoder(registry, format="protobuf"), values, headers=headers)
    assert [row["channel"] for row in found] == ["POS", "WEB"]


def test_a_guid_that_the_registry_lacks_is_no_outage(any_registry):
    headers = [[(VALUE_HEADER, b"\1" + uuid.UUID(int=2**100).bytes)]]
    ((reason, message),) = outcomes(decoder(any_registry, format="avro"), [b"a"], headers=headers)
    assert reason == "unknown_schema"
    assert str(uuid.UUID(int=2**100)) in message


def test_a_proxys_404_for_a_guid_is_an_outage(registry):
    headers = []
    values = serialized("avro", registry, [EVENT], headers=headers)
    registry.outage = 404
    with pytest.raises(RegistryUnavailable):
        outcomes(decoder(registry, format="avro"), values, headers=headers)


@each_format
def test_no_header_raises_or_touches_its_neighbours(registry, format):
    headers = []
    (good,) = serialized(format, registry, [EVENT], headers=headers)
    reader, ((_, whole),) = decoder(registry, format=format, **ROLES), headers[0]

    @settings(max_examples=100)
    @given(st.integers(0, len(whole)), st.binary(max_size=6))
    def damage(kept, patch):
        damaged = [(VALUE_HEADER, whole[:kept] + patch)]
        middle, last = outcomes(reader, [good, good], headers=[damaged, headers[0]])
        assert last == ROW
        assert middle is not None

    damage()


@pytest.mark.parametrize("format", ["json", "avro", "protobuf"])
@pytest.mark.parametrize(
    ("value", "headers", "says"),
    [
        (b"\0" + (7).to_bytes(8) + b"\2a", None, "Apicurio's 8-byte schema id"),
        (b"\2a", [[("apicurio.value.globalId", (7).to_bytes(8))]], "Apicurio's schema id in a"),
        (b"\3\0" + uuid.UUID(int=7).bytes + b"\2a", None, "AWS Glue"),
        (b"\3\5" + uuid.UUID(int=7).bytes + b"x\x9c", None, "AWS Glue"),
    ],
)
def test_the_framing_of_other_registries_is_named(registry, format, value, headers, says):
    ((reason, message),) = outcomes(decoder(registry, format=format), [value], headers=headers)
    assert reason == "wrong_format"
    assert says in message


def test_a_json_topic_asks_for_headers_only_to_explain_a_dead_letter():
    headers = {1: [(VALUE_HEADER, b"\1" + bytes(16))]}  # asking for the others would raise
    reader = decoder(id="@key")
    first, (reason, message), last = outcomes(reader, [{}, b"\2a", {}], [b"k"] * 3, headers=headers)
    assert first == last == {"#id": "k"}
    assert reason == "wrong_format"
    assert "id in a header" in message


def ids(registry, topic, value, keys):
    reader = decoder(registry, topic=topic, format="avro", id="@key")
    return [row["#id"] for row in outcomes(reader, [value] * len(keys), keys)]


@pytest.mark.parametrize("topic", ["topic", "renamed"])
@pytest.mark.parametrize("size", [8, 16])
def test_keys_that_only_look_framed_cost_a_few_requests(registry, topic, size):
    (value,) = serialized("avro", registry, [EVENT])
    rng = random.Random(0)
    keys = [b"\0" + rng.randbytes(size - 2) + b"\xff" for _ in range(500)]
    registry.requests = 0
    expected = [int.from_bytes(key) if size == 8 else key.hex() for key in keys]
    assert ids(registry, topic, value, keys) == expected
    assert registry.requests <= 5


def test_a_long_that_fits_another_topics_schema_is_a_long_wherever_a_worker_starts(any_registry):
    (value,) = serialized("avro", any_registry, [EVENT])
    frame = register(any_registry, f"{any_registry.topic}-other-key", json.dumps("long"), "AVRO")
    keys = [frame + b"\x80\x80\1", *((n << 40).to_bytes(8) for n in range(1, 9))]
    for order in keys, keys[::-1]:
        assert ids(any_registry, any_registry.topic, value, order) == list(
            map(int.from_bytes, order)
        )


@pytest.mark.parametrize("renamed", ["", "-renamed"])
def test_framed_keys_of_eight_bytes_are_not_taken_for_longs(any_registry, renamed):
    (value,) = serialized("avro", any_registry, [EVENT])
    numbers = list(range(10_000, 10_020))
    schema, rows = avro_record("Key", id="long"), [{"id": n} for n in numbers]
    keys = avro(any_registry, schema, rows, field=MessageField.KEY)
    assert {len(key) for key in keys} == {8}
    keys = [key for n, good in enumerate(keys, 1) for key in (good, (n << 40).to_bytes(8))]
    assert ids(any_registry, any_registry.topic + renamed, value, keys)[::2] == numbers


def test_an_outage_decides_no_keys_kind(registry):
    (value,) = serialized("avro", registry, [EVENT])
    keys = avro(registry, avro_record("Key", id="long"), [{"id": 10_000}], field=MessageField.KEY)
    reader = decoder(registry, topic=registry.topic, format="avro", id="@key")
    outcomes(reader, [value], [None])
    registry.outage = 503
    with pytest.raises(RegistryUnavailable):
        outcomes(reader, [value], keys)
    registry.outage = None
    assert outcomes(reader, [value], keys)[0]["#id"] == 10_000
