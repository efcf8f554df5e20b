"""What a user's own producers and consumers do."""

import json
import time
import uuid

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


def eventually(check, seconds=120, every=0.2):
    """The first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(every)
    return result


def create_topic(brokers, topic, partitions=1, **config):
    admin = AdminClient({"bootstrap.servers": brokers})
    admin.create_topics([NewTopic(topic, partitions, config=config)])[topic].result()
    eventually(lambda: admin.list_topics(topic, timeout=30).topics[topic].partitions)
    return topic


def publish(brokers, topic, values, place=lambda index, value: {}, client=None):
    """Produce dicts as JSON, and anything else as it is. `place` gives key, partition or time."""
    settings = {"bootstrap.servers": brokers, "enable.idempotence": True, "log_level": 0}
    producer = Producer(settings | {"queue.buffering.max.messages": 0} | (client or {}))
    producer.list_topics(topic, timeout=120)
    failures = []
    for index, value in enumerate(values):
        payload = json.dumps(value) if isinstance(value, dict) else value
        where = place(index, value)
        producer.produce(topic, payload, on_delivery=lambda e, _: e and failures.append(e), **where)
    assert producer.flush(240) == 0
    assert not failures


class Reader:
    """Follows a topic from its start, as a `read_committed` consumer."""

    def __init__(self, brokers, topic, client=None):
        settings = {"bootstrap.servers": brokers, "group.id": unique("reader"), "log_level": 0}
        settings |= {"isolation.level": "read_committed", "enable.auto.commit": False}
        settings |= {"auto.offset.reset": "earliest", "fetch.wait.max.ms": 100}
        self.consumer = Consumer(settings | {"fetch.queue.backoff.ms": 20} | (client or {}))
        self.topic, self.messages, self.assigned = topic, [], False

    def poll(self, seconds=0.2):
        if not self.assigned:
            try:
                found = self.consumer.list_topics(self.topic, timeout=5).topics[self.topic]
            except KafkaException:
                return self.messages
            self.consumer.assign([TopicPartition(self.topic, p, 0) for p in found.partitions])
            self.assigned = bool(found.partitions)
        for message in self.consumer.consume(100_000, seconds):
            if message.error() is None:
                self.messages.append(message)
            elif message.error().code() == KafkaError._FATAL:
                raise KafkaException(message.error())
        return self.messages

    def skip_to_end(self):
        self.poll(0)
        ends = [
            (p, self.consumer.get_watermark_offsets(p, 60)[1]) for p in self.consumer.assignment()
        ]
        self.consumer.assign([TopicPartition(self.topic, p.partition, end) for p, end in ends])
        self.messages.clear()

    def wait_for(self, count, seconds=120):
        """At least `count` records, as JSON."""
        eventually(lambda: len(self.poll()) >= count, seconds, every=0)
        return self.values()

    def everything(self, raw=False):
        """All that has been committed so far."""
        self.poll(0)
        assigned = self.consumer.assignment()
        ends = {p.partition: self.consumer.get_watermark_offsets(p, 60) for p in assigned}

        def reached():
            self.poll(0.05)
            spans = [(p.offset, *ends[p.partition]) for p in self.consumer.position(assigned)]
            return all(offset >= end or start == end for offset, start, end in spans)

        eventually(reached, every=0)
        return self.messages if raw else self.values()

    def values(self):
        return [json.loads(m.value()) for m in self.messages if m.value() is not None]
