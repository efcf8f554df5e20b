"""Deleting the log's records once a snapshot holds all that they did."""

import time
from concurrent.futures import Future
from typing import Any

from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from driftline.streaming.continuity import has_admin_api

_RETRY_SECONDS = 5.0
_FAILURES_IN_A_ROW = 3
"""Fewer may be a broker that is restarting."""


class Trimmer:
    """Asks the broker to delete log records, without waiting for its answer."""

    def __init__(self, admin: AdminClient, topic: str) -> None:
        self._admin, self._topic = admin, topic
        self._is_possible = has_admin_api(admin, topic)
        self._trimmed: dict[int, int] = {}
        self._asking: dict[int, tuple[int, Future[Any]]] = {}
        self._failures: dict[int, tuple[int, float, str]] = {}
        """By partition: how many in a row, when the last was, and its cause."""

    def trim(self, partition: int, offset: int) -> None:
        """Call it again and again with the offset of the latest committed snapshot."""
        if partition in self._asking and self._asking[partition][1].done():
            self._note_answer(partition, *self._asking.pop(partition))
        if not self._is_possible or offset <= self._trimmed.get(partition, 0):
            return
        failed_at = self._failures[partition][1] if partition in self._failures else 0
        if partition not in self._asking and time.time() - failed_at > _RETRY_SECONDS:
            where = TopicPartition(self._topic, partition, offset)
            (answer,) = self._admin.delete_records([where]).values()
            self._asking[partition] = offset, answer

    def refusal(self, partition: int) -> str | None:
        """Why the partition cannot be trimmed, once that is no passing fault."""
        count, _, cause = self._failures.get(partition, (0, 0, ""))
        return cause if count >= _FAILURES_IN_A_ROW else None

    def _note_answer(self, partition: int, offset: int, answer: Future[Any]) -> None:
        if (failure := answer.exception()) is None:
            self._trimmed[partition] = offset
            self._failures.pop(partition, None)
        else:
            count = self._failures.get(partition, (0,))[0] + 1
            self._failures[partition] = count, time.time(), failure.args[0].str()
