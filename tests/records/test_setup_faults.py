"""A fault of the set-up stops a worker, and stray bad records do not."""

import json
import time
import tomllib

import numpy as np
import pytest
from confluent_kafka import KafkaException

from driftline.config import parse_config
from driftline.errors import InputError
from driftline.streaming.decoding import TopicDecoder
from driftline.streaming.onboarding import sampling
from tests.kafka.broker import free_port
from tests.kafka.topics import Reader, create_topic, publish, unique
from tests.onboarding.commands import check
from tests.records.producers import register, serialized
from tests.streaming.pipelines import toml

GOOD, JUNK = {"id": 1, "label": True}, b"junk"
HIDDEN_DECIMAL = {"op": "c", "after": {"amount": "BOI="}}


class Topic:
    """Records go through Kafka to a worker's decoder, a batch for each call of `feed`."""

    def __init__(self, kafka, registry=None, role="events", partitions=1, **settings):
        self.kafka, self.role = kafka, role
        self.name = create_topic(kafka, unique("faults"), partitions)
        document = {"name": unique("p"), "kafka": {"bootstrap.servers": kafka}}
        document |= {"events": {"topic": "events", "id": "id"}}
        document |= {role: {"topic": self.name} | settings}
        self.toml = toml(document | ({"registry": {"url": registry.url}} if registry else {}))
        self.reader, self.fed = Reader(kafka, self.name), 0
        self.restart()

    def restart(self):
        config = parse_config(tomllib.loads(self.toml))
        self.decoder = TopicDecoder(config, getattr(config, self.role))

    def write(self, values, **place):
        publish(self.kafka, self.name, values, lambda *_: place)

    def read(self, count=None):
        """The number of dead letters among the next records. If it raises, they stay unread."""
        records = self.reader.everything(raw=True)[self.fed :][:count]
        decoded = self.decoder.decode(records, np.zeros(len(records), np.int64))
        self.fed += len(records)
        return len(decoded.dead)

    def feed(self, values, **place):
        self.write(values, **place)
        return self.read()


@pytest.mark.parametrize(
    ("settings", "record", "says"),
    [
        ({}, b"\0\0\0\0\1\2", "read as JSON"),
        ({}, b"\3\0" + bytes(20), "AWS Glue"),
        ({}, b"a,b,c", "not JSON"),
        ({}, b"[1]", "an array"),
        ({}, {"a" * 600: 1}, "longer than"),
        ({}, HIDDEN_DECIMAL, "decimal.handling.mode"),
        ({"envelope": "debezium"}, GOOD, "no Debezium change"),
        ({"format": "avro"}, GOOD, 'format = "json"'),
        ({"format": "avro"}, b"\0\0\0\0\x09\2", "no schema 9"),
        ({"role": "labels", "label": "lable"}, GOOD, "labels.label"),
    ],
)
def test_a_topic_that_cannot_be_read_gives_no_dead_letter(kafka, registry, settings, record, says):
    topic = Topic(kafka, registry, **settings)
    topic.write([record] * 20 + [None])
    with pytest.raises(InputError, match=says):
        topic.read(1)


def test_strays_on_a_new_topic_are_dead_letters_and_restarts_add_no_more(kafka):
    topic = Topic(kafka)
    assert [topic.feed([JUNK] * count) for count in (1, 18)] == [1, 18]
    for _ in range(2):
        with pytest.raises(InputError):
            topic.feed([JUNK])
        topic.restart()
    assert topic.feed([GOOD]) == 2


def test_a_long_run_of_junk_passes_if_readable_records_follow_it(kafka):
    topic = Topic(kafka)
    topic.write([JUNK] * 400 + [GOOD])
    assert [topic.read(200), topic.read(200), topic.read()] == [200, 200, 0]


def test_a_producer_that_changes_format_stops_it_despite_idle_partitions_and_wrong_clocks(kafka):
    topic = Topic(kafka, partitions=3)
    topic.feed([GOOD] * 200, partition=0)
    topic.feed([GOOD], partition=0, timestamp=int(time.time() + 1800) * 1000)
    assert topic.feed([JUNK], partition=1) + topic.feed([JUNK] * 98, partition=2) == 99
    with pytest.raises(InputError, match="100 of the newest 100"):
        topic.feed([JUNK] * 2, partition=1)


def test_steady_junk_among_readable_records_is_checked_once(kafka, monkeypatch):
    topic, checks, newest = Topic(kafka), [], sampling.TopicReader.newest
    monkeypatch.setattr(sampling.TopicReader, "newest", lambda *a: checks.append(1) or newest(*a))
    topic.write(([GOOD] + [JUNK] * 49) * 8)
    assert sum(topic.read(25) for _ in range(16)) == 392
    assert len(checks) == 1


def test_a_labels_topic_may_seldom_hold_a_label(kafka):
    topic = Topic(kafka, role="labels", label="label")
    assert topic.feed([GOOD] + [GOOD | {"label": None}] * 1000 + [JUNK]) == 1001


def test_sound_records_are_not_dropped_because_others_can_be_read(kafka, registry, tmp_path):
    (good,) = serialized("avro", registry, [GOOD])
    unusable = register(registry, "new-value", json.dumps({"type": "Gone"}), "AVRO")
    topic = Topic(kafka, registry, format="avro")
    assert topic.feed([good] * 300 + [unusable, good] * 3) == 3
    with pytest.raises(InputError, match="cannot be used"):
        topic.feed([unusable, good, good] * 30)
    said, failure = check(tmp_path, topic.toml)
    assert failure
    assert "cannot be used" in said


def test_kafka_being_away_is_no_verdict(kafka, monkeypatch):
    topic = Topic(kafka)
    topic.write([JUNK] * 20)
    topic.toml = topic.toml.replace(kafka, f"127.0.0.1:{free_port()}")
    topic.restart()
    monkeypatch.setattr(sampling, "SECONDS", 0.2)
    with pytest.raises(KafkaException):
        topic.read()
