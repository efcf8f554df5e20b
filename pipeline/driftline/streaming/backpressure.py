"""Hold intake back while some engine, on any worker, is far behind in the log."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from driftline.config import Config
from driftline.streaming import topics

_LONGEST_LAG = 200
"""In offsets of one log partition. A record is under a megabyte."""
_ASK_SECONDS = 0.5
_ANSWER_SECONDS = 2.0


class Backpressure:
    def __init__(self, config: Config, admin: AdminClient) -> None:
        self._config, self._admin = config, admin
        self._watcher, self._asker = topics.group_watcher(config), ThreadPoolExecutor(1)
        self._ends: dict[int, Future[Any]] = {}
        self._committed: Future[Any] | None = None
        self._asked = 0.0
        self.lags: dict[int, int] = {}

    def close(self) -> None:
        self._asker.shutdown()
        self._watcher.close()

    def blocks_intake(self) -> bool:
        """By the group's offsets as last seen. It never waits for the broker."""
        if self._committed is None and time.monotonic() - self._asked > _ASK_SECONDS:
            self._asked = time.monotonic()
            log, shards = self._config.topic("log"), range(self._config.shards)
            self._ends = topics.ask_offsets(self._admin, log, shards)
            self._committed = self._asker.submit(
                self._ask, [TopicPartition(log, n) for n in shards]
            )
        elif self._committed is not None:
            answers = [self._committed, *self._ends.values()]
            if all(answer.done() for answer in answers):
                if not any(answer.exception() for answer in answers):
                    self._measure(self._committed.result())
                self._committed = None
        return max(self.lags.values(), default=0) > _LONGEST_LAG

    def _ask(self, partitions: list[TopicPartition]) -> list[TopicPartition]:
        self._watcher.poll(0)  # its log lines and errors would pile up
        return self._watcher.committed(partitions, _ANSWER_SECONDS)

    def _measure(self, committed: list[TopicPartition]) -> None:
        self.lags = {
            where.partition: max(0, self._ends[where.partition].result().offset - where.offset)
            for where in committed
            if where.offset >= 0
        }
