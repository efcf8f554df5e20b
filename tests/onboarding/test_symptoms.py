"""A pipeline that runs but cannot do its job says so."""

import logging

import pytest

from tests.kafka.topics import eventually, publish
from tests.records.decoding import decoder, outcomes
from tests.streaming.pipelines import Pipeline

RECORD = {"fraud": True, "ref": 1, "when": 1_600_000_000, "shop": "a", "x": 1}


@pytest.mark.parametrize(
    ("role", "typo", "field"),
    [("label", "fruad", "fraud"), ("id", "reff", "ref"), ("time", "whenn", "when")],
)
def test_a_named_field_that_never_comes_is_logged_ever_more_rarely(caplog, role, typo, field):
    reader = decoder(**{role: typo})
    for _ in range(30):
        outcomes(reader, [RECORD] * 10)
    assert len(caplog.messages) == 2
    assert caplog.messages[0].startswith(f"events.{role}: none of 20 records of t has {typo!r}")
    assert caplog.messages[0].endswith(f"Did you mean {field!r}?")


def test_a_time_that_cannot_be_read_is_logged(caplog):
    outcomes(decoder(time="when"), [{"when": "01/02/2026"}] * 50)
    (message,) = caplog.messages
    assert message.startswith("events.time: 'when' is neither an epoch number nor ISO 8601")


def test_sound_records_log_nothing_and_dead_letters_once_for_each_reason(caplog):
    reader = decoder(label="fraud", id="ref", time="when", key="shop")
    outcomes(reader, [RECORD] + [{"x": 1}] * 500)
    assert not caplog.messages
    outcomes(reader, [b"[1]", b"{", b"[2]", b"{"])
    assert [record.levelno for record in caplog.records] == [logging.WARNING] * 2


def warned(pipeline, words):
    return eventually(lambda: words in (said := pipeline.command("status").stderr) and said)


def test_a_worker_and_status_name_a_wrong_label_field_and_a_wrong_type(kafka, tmp_path):
    with Pipeline(kafka, tmp_path, events={"label": "fruad"}) as pipeline:
        publish(kafka, pipeline.events, [RECORD] + [RECORD | {"x": "A1"}] * 50)
        worker = pipeline.start().wait_ready()
        assert "'x' is numeric, but often holds text" in warned(pipeline, "nothing is learned")
        assert "has 'fruad', so nothing is learned. Did you mean 'fraud'?" in worker.said()


def test_status_says_when_no_label_meets_its_event(kafka, tmp_path):
    labels = {"id": "own_id", "value": True, "default": False}
    with Pipeline(kafka, tmp_path, events={"id": "id"}, labels=labels) as pipeline:
        publish(kafka, pipeline.events, [{"id": n, "x": n} for n in range(50)])
        publish(kafka, pipeline.labels, [{"id": n, "own_id": f"c{n}"} for n in range(50)])
        pipeline.start().wait_ready()
        assert "labels.id" in warned(pipeline, "No label has met its event")
