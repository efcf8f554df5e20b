"""Each format, from a producer's bytes through `driftline run` to predictions and dead letters."""

import base64
import ctypes
import json

import psutil
import pytest

from driftline.events.records.limits import MAX_BYTES, MAX_FIELDS
from tests.kafka.topics import create_topic, eventually, publish, unique
from tests.onboarding.commands import check, driftline
from tests.records.producers import register, serialized
from tests.streaming.pipelines import Pipeline

EVENTS = [{"id": i, "amount": float(i * 37 % 100), "label": i * 37 % 100 > 50} for i in range(600)]
TREE = [{"type": "hoeffding-tree", "grace_period": 50}]


def assert_learned(predictions):
    """One prediction an event, and right only if `amount` and the label were both read."""
    assert [record["id"] for record in predictions] == [event["id"] for event in EVENTS]
    late = zip(predictions[-100:], EVENTS[-100:], strict=True)
    assert sum(record["prediction"] is event["label"] for record, event in late) >= 90


@pytest.mark.parametrize("format", ["avro", "protobuf", "json-schema"])
def test_a_registry_format_is_learned_across_a_new_schema_and_an_outage(
    kafka, tmp_path, registry, format
):
    old = serialized(format, registry, EVENTS[:300])
    new = serialized(format, registry, [event | {"channel": "web"} for event in EVENTS[300:]])
    sections = {"events": {"format": format, "id": "id"}, "registry": {"url": registry.url}}
    with Pipeline(kafka, tmp_path, learners=TREE, **sections) as pipeline:
        publish(kafka, pipeline.events, old)
        worker, predictions = pipeline.start(), pipeline.reader("predictions")
        predictions.wait_for(300, 240)

        registry.outage = 503
        publish(kafka, pipeline.events, [*new, b"not framed"])
        eventually(lambda: "HTTP 503" in worker.said())
        assert len(predictions.poll()) == 300
        registry.outage = None

        assert_learned(predictions.wait_for(600))
        (letter,) = pipeline.reader("dead-letters").wait_for(1)
        assert (letter["offset"], letter["reason"]) == (600, "wrong_format")


def test_a_wrong_registry_stops_the_worker_and_nothing_is_lost(
    kafka, tmp_path, registry, real_registry
):
    text = 'syntax = "proto3"; message E { int64 id = 1; double amount = 2; bool label = 3; }'
    frame = register(real_registry, f"{real_registry.topic}-value", text, "PROTOBUF")
    values = [frame + value[5:] for value in serialized("protobuf", registry, EVENTS)]
    registry.schemas.clear()
    sections = {"events": {"format": "protobuf", "id": "id"}, "registry": {"url": registry.url}}
    with Pipeline(kafka, tmp_path, learners=TREE, **sections) as pipeline:
        publish(kafka, pipeline.events, [b"stray"] * 3 + values)
        worker, letters = pipeline.start(), pipeline.reader("dead-letters")
        eventually(lambda: worker.process.poll() is not None or letters.poll(), 240)
        assert not letters.everything()
        assert "registry.url is the producer's" in worker.failure().splitlines()[-1]

        pipeline.document["registry"]["url"] = real_registry.url
        pipeline.start()
        assert_learned(pipeline.reader("predictions").wait_for(600, 240))
        assert [letter["offset"] for letter in letters.wait_for(3)] == [0, 1, 2]


def publish_with_a_binary_header_name(brokers, topic, value):
    """confluent-kafka's producer cannot write one, but the librdkafka inside it can."""
    path = next(m.path for m in psutil.Process().memory_maps() if "librdkafka" in m.path)
    library, size = ctypes.CDLL(path), ctypes.c_ssize_t
    library.rd_kafka_conf_new.restype = library.rd_kafka_new.restype = ctypes.c_void_p
    conf = ctypes.c_void_p(library.rd_kafka_conf_new())
    library.rd_kafka_conf_set(conf, b"bootstrap.servers", brokers.encode(), None, size(0))
    producer = ctypes.c_void_p(library.rd_kafka_new(0, conf, None, size(0)))
    end, of_topic, of_value, of_header = 0, 1, 4, 9  # rd_kafka_vtype_t
    parts = of_topic, topic.encode(), of_value, value, size(len(value))
    assert library.rd_kafka_producev(producer, *parts, of_header, b"\xff", b"", size(0), end) == 0
    assert library.rd_kafka_flush(producer, 120_000) == 0
    library.rd_kafka_destroy(producer)


def test_schema_ids_in_headers_are_read_by_init_check_and_run(kafka, tmp_path, registry):
    headers = []
    values = serialized("avro", registry, EVENTS, headers=headers)
    sections = {"events": {"format": "avro", "id": "id"}, "registry": {"url": registry.url}}
    with Pipeline(kafka, tmp_path, learners=TREE, **sections) as pipeline:
        publish_with_a_binary_header_name(kafka, pipeline.events, b"stray")
        publish(kafka, pipeline.events, values, lambda i, _: {"headers": headers[i]})
        init = "init", "--brokers", kafka, "--topic", pipeline.events
        assert "--registry" in driftline(*init)[1]
        assert 'format = "avro"' in driftline(*init, "--registry", registry.url)[0]
        assert check(tmp_path, pipeline.config.read_text())[1] is None

        pipeline.start()
        assert_learned(pipeline.reader("predictions").wait_for(600, 240))
        assert len(pipeline.reader("dead-letters").wait_for(1)) == 1


def test_init_names_other_registries_and_needs_none_for_json_with_a_header(kafka, registry):
    def init(values, headers=None):
        topic = create_topic(kafka, unique("framing"))
        publish(kafka, topic, values, lambda i, _: {"headers": headers[i]} if headers else {})
        return driftline("init", "--brokers", kafka, "--topic", topic)

    assert "Apicurio" in init([bytes(8) + b"\7\2"])[1]
    assert "AWS Glue" in init([b"\3\0" + bytes(20)])[1]
    headers = []
    values = serialized("json-schema", registry, EVENTS[:30], headers=headers)
    assert 'format = "json"' in init(values, headers)[0]


def test_json_and_envelopes_are_learned_and_records_past_a_limit_do_not_stop_it(kafka, tmp_path):
    def wrapped(event):
        row = {"payment": {"amount": event["amount"]}, "label": event["label"]}
        change = {"op": "c", "before": None, "after": row}
        forms = row, change, {"schema": {}, "payload": row}, {"schema": {}, "payload": change}
        return forms[event["id"] % 4]

    bad = {
        "malformed": b"\xff{",
        "too_large": b'{"a": "' + b"x" * MAX_BYTES + b'"}',
        "too_deep": b"[" * 100_000,
        "too_many_fields": json.dumps(dict.fromkeys(range(MAX_FIELDS + 1), 1)).encode(),
    }
    skipped = [None, {"op": "d", "before": {}, "after": None}]
    with Pipeline(kafka, tmp_path, learners=TREE, events={"id": "@key"}) as pipeline:
        topic = create_topic(kafka, unique("roomy"), **{"max.message.bytes": 2 * MAX_BYTES})
        pipeline.document["events"]["topic"] = topic
        publish(
            kafka, topic, [*bad.values(), *skipped], client={"message.max.bytes": 2 * MAX_BYTES}
        )
        publish(kafka, topic, map(wrapped, EVENTS), lambda i, _: {"key": json.dumps({"id": i})})
        pipeline.start()

        assert_learned(pipeline.reader("predictions").wait_for(600, 240))
        letters = pipeline.reader("dead-letters").wait_for(len(bad))
        assert [letter["reason"] for letter in letters] == list(bad)
        assert base64.b64decode(letters[0]["value"]) == bad["malformed"]
