"""Hold intake back while some engine, on any worker, is far behind in the log."""

import time
from concurrent.futures import Future
from typing import Any

from confluent_kafka.admin import AdminClient

from driftline.config import Config
from driftline.streaming import topics

_LONGEST_LAG = 200
"""In offsets of one log partition. A record is under a megabyte."""
_ASK_SECONDS = 0.5


class Backpressure:
    def __init__(self, config: Config, admin: AdminClient) -> None:
        self._config, self._admin = config, admin
        self._ends: dict[int, Future[Any]] = {}
        self._committed: Future[Any] | None = None
        self._asked = 0.0
        self.lags: dict[int, int] = {}

    def holds(self) -> bool:
        """By the group's offsets as last seen. It never waits for the broker."""
        if self._committed is None and time.monotonic() - self._asked > _ASK_SECONDS:
            self._asked = time.monotonic()
            log, shards = self._config.topic("log"), range(self._config.shards)
            self._ends = topics.ask_offsets(self._admin, log, shards)
            self._committed = topics.ask_group_offsets(self._admin, self._config)
        elif self._committed is not None:
            answers = [self._committed, *self._ends.values()]
            if all(answer.done() for answer in answers):
                if not any(answer.exception() for answer in answers):
                    self._measure(self._committed.result().topic_partitions)
                self._committed = None
        return max(self.lags.values(), default=0) > _LONGEST_LAG

    def _measure(self, committed: list[Any]) -> None:
        self.lags = {
            where.partition: max(0, self._ends[where.partition].result().offset - where.offset)
            for where in committed
            if where.topic == self._config.topic("log") and where.partition in self._ends
        }
