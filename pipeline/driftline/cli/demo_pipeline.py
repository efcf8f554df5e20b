"""The demo in one process: librdkafka's embedded broker, a generator, a worker, an exporter.

The embedded broker speaks the real protocol, but keeps little and fences nobody. It is for show.
"""

import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from confluent_kafka import Producer

from driftgen import stream
from driftgen.producer import publish
from driftline.config import Config, parse_config
from driftline.engine.engine import Engine, compile_kernels
from driftline.engine.metrics import EngineReport
from driftline.monitoring.collector import PipelineCollector
from driftline.monitoring.exporter import follow, serving
from driftline.streaming import clients, topics
from driftline.streaming.worker import run_worker

RATE = 2000
_PERIOD = 12_000
_TOPIC = "payments"


@dataclass
class DemoPipeline:
    collector: PipelineCollector
    metrics_url: str
    threads: list[Future[Any]]

    def report(self) -> EngineReport | None:
        """The latest that has come through the metrics topic. Raises what a thread raised."""
        for thread in self.threads:
            if thread.done():
                thread.result()
        engines = (heard.report.engine for heard in self.collector.slots.values())
        return next(filter(None, engines), None)


@contextmanager
def demo_pipeline() -> Iterator[DemoPipeline]:
    broker = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (address,) = broker.list_topics(timeout=10).brokers.values()
    stop = threading.Event()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        config = _config(f"{address.host}:{address.port}", folder)
        compile_kernels(Engine(config))
        for topic in (_TOPIC, *map(config.topic, topics.own_topics(config))):
            broker.list_topics(topic, timeout=10)  # its only way to create one
        collector, consumer = (
            PipelineCollector(config.name),
            partial(clients.consumer, config.kafka),
        )
        with serving(collector, "127.0.0.1", 0) as port:
            try:
                source = stream("payments", period=_PERIOD, rate=RATE)
                threads: list[Future[Any]] = [
                    pool.submit(publish, source, broker, _TOPIC, None, RATE, stop),
                    pool.submit(run_worker, config, stop),
                    pool.submit(follow, collector, consumer, config.topic("metrics"), stop),
                ]
                yield DemoPipeline(collector, f"http://127.0.0.1:{port}/metrics", threads)
            finally:
                stop.set()


def _config(brokers: str, folder: str) -> Config:
    return parse_config(
        {
            "name": "demo",
            "kafka": {"bootstrap.servers": brokers, "log_level": 0},
            "events": {"topic": _TOPIC, "label": "fraud", "id": "id", "time": "time"},
            "learners": [{"type": "flora4"}, {"type": "mrl"}, {"type": "aodcs"}],
            "worker": {"state_dir": folder},
        }
    )
