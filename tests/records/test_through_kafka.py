"""Each format, from a producer's bytes through `driftline run` to predictions and dead letters."""

import base64
import json

import pytest

from driftline.events.records.limits import MAX_BYTES, MAX_FIELDS
from tests.kafka.topics import create_topic, eventually, publish, unique
from tests.records.producers import serialized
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
