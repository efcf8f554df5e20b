"""Follow `NAME.metrics`, and serve what it says over HTTP."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from threading import Event
from typing import Any

import msgspec
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition
from prometheus_client import CollectorRegistry, start_http_server

from driftline.errors import ConfigError
from driftline.monitoring.collector import Heard, PipelineCollector
from driftline.monitoring.samples import SlotReport

log = logging.getLogger("driftline.exporter")

_CONSUMER_SETTINGS = {
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
    "topic.metadata.refresh.interval.ms": 10_000,
    "queued.max.messages.kbytes": 16_384,
    "fetch.queue.backoff.ms": 20,
}
_RETRY_SECONDS = 1.0
_decode = msgspec.json.Decoder(SlotReport).decode


@contextmanager
def serving(collector: PipelineCollector, host: str, port: int) -> Iterator[int]:
    """Answer scrapes on another thread. Gives the port, which matters if 0 was asked for."""
    registry = CollectorRegistry(auto_describe=False)
    registry.register(collector)
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise ConfigError(
            f"The exporter cannot listen on {host}:{port}: {error.strerror}. "
            "Change exporter.host or exporter.port."
        ) from None
    try:
        yield server.server_port
    finally:
        server.shutdown()
        server.server_close()


def follow(
    collector: PipelineCollector,
    new_consumer: Callable[[dict[str, Any]], Consumer],
    topic: str,
    stop: Event,
) -> None:
    """Keep `collector` current until `stop`. The topic may come late, or be made anew."""
    last_problem = ""
    while not stop.is_set():
        with closing(new_consumer(_CONSUMER_SETTINGS)) as consumer:
            try:
                _read(collector, consumer, topic, stop)
            except KafkaException as error:
                if (problem := error.args[0].str()) != last_problem:
                    log.warning("Waiting for %s: %s.", topic, problem)
                last_problem = problem
                stop.wait(_RETRY_SECONDS)


def _read(collector: PipelineCollector, consumer: Consumer, topic: str, stop: Event) -> None:
    """Publish nothing before the end of the topic: old totals would read as a counter's reset."""
    found = consumer.list_topics(topic, timeout=5).topics[topic]
    if found.error or not found.partitions:
        raise KafkaException(found.error or KafkaError(KafkaError.LEADER_NOT_AVAILABLE))
    consumer.assign([TopicPartition(topic, p, OFFSET_BEGINNING) for p in found.partitions])
    behind = set(found.partitions)
    slots: dict[bytes, Heard] = {}
    while not stop.is_set():
        latest: dict[bytes, bytes | None] = {}
        live = not behind
        for message in consumer.consume(1000, 0.25):
            if (error := message.error()) is None:
                latest[message.key() or b""] = message.value()
            elif error.code() == KafkaError._PARTITION_EOF:
                behind.discard(message.partition())
            else:
                raise KafkaException(error)
        for key, value in latest.items():
            if value is None:
                slots.pop(key, None)
            elif report := _report(value, topic):
                # Arrival shows that a worker lives, however wrong its clock is.
                now = collector.clock()
                slots[key] = Heard(report, now if live else min(report.time, now))
        if not behind:
            collector.update(slots)


def _report(value: bytes, topic: str) -> SlotReport | None:
    try:
        return _decode(value)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        log.warning("Skipped a record of %s that is no report: %r", topic, error)
        return None
