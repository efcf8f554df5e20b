"""The records that users read: predictions, dead letters and reports."""

from itertools import repeat
from typing import Any

import msgspec
from confluent_kafka import Message

from driftline.config import Config
from driftline.engine.engine import Outcome
from driftline.events.rows import Coded
from driftline.events.values import Value, as_text
from driftline.monitoring.samples import SlotReport
from driftline.streaming.log import Batch
from driftline.streaming.topics import LARGEST_RECORD
from driftline.tasks.base import Task

_KEY_BYTES, _VALUE_BYTES = 2**16, 2**19
"""In base64, a dead letter stays under the broker's usual limit of a megabyte."""
_REPORT_BYTES = LARGEST_RECORD - 1024
_encoder = msgspec.json.Encoder()


class Prediction(msgspec.Struct, gc=False, omit_defaults=True):
    id: Any
    prediction: Value | None
    probability: float
    """Of `prediction`. NaN is written as null."""
    score: float
    """The probability of the positive class."""
    learners: Any
    key: str | None = None


class DeadLetter(msgspec.Struct):
    topic: str | None
    partition: int | None
    offset: int | None
    reason: str
    message: str
    key: bytes | None
    value: bytes | None
    """Written as base64."""
    truncated: bool


def dead_letter(record: Message, reason: str, message: str) -> bytes:
    key, value = record.key(), record.value()
    letter = DeadLetter(
        record.topic(),
        record.partition(),
        record.offset(),
        reason,
        message[:2000],
        key and key[:_KEY_BYTES],
        value and value[:_VALUE_BYTES],
        truncated=len(key or b"") > _KEY_BYTES or len(value or b"") > _VALUE_BYTES,
    )
    return _encoder.encode(letter)


def encode_report(report: SlotReport) -> bytes:
    """A thousand very long class names can outgrow a record. That must not stop predictions."""
    if len(whole := _encoder.encode(report)) <= _REPORT_BYTES:
        return whole
    return _encoder.encode(msgspec.structs.replace(report, engine=None))


def record_ids(topic: str, batch: Batch) -> list[str]:
    """`topic:partition:offset` for each row."""
    partitions, offsets = batch.origins.partitions.tolist(), batch.origins.offsets.tolist()
    prefixes = {partition: f"{topic}:{partition}:" for partition in set(partitions)}
    return [f"{prefixes[p]}{offset}" for p, offset in zip(partitions, offsets, strict=True)]


class PredictionEncoder:
    def __init__(self, config: Config) -> None:
        self._topic = config.events.topic
        self._names = [learner.name for learner in config.learners]
        fields = {f"learner{i}": name for i, name in enumerate(self._names)}
        self._learners = msgspec.defstruct("Learners", list(fields), rename=fields, gc=False)

    def encode(self, batch: Batch, outcome: Outcome, task: Task) -> tuple[list[bytes], list[str]]:
        """The values and keys of the outcome's records."""
        ids = self._ids(batch)
        if len(outcome.events) < len(ids):
            ids = list(map(ids.__getitem__, outcome.events.tolist()))
        predicted = [task.values(outcome.predicted[name]).cells() for name in self._names]
        keys = batch.rows.keys
        records = map(
            Prediction,
            ids,
            predicted[0],
            outcome.probability.tolist(),
            outcome.score.tolist(),
            map(self._learners, *predicted),
            Coded(keys.codes[outcome.events], keys.values).cells() if keys else repeat(None),
        )
        types = set(map(type, ids))
        spelt = ids if types == {str} else list(map(str if types == {int} else as_text, ids))
        return _encoder.encode_lines(records).splitlines(), spelt

    def _ids(self, batch: Batch) -> list[Any]:
        ids = batch.rows.ids or [None] * batch.rows.size  # intake may have had no `events.id`
        if all(ids):  # the quickest way to rule out None
            return ids
        fallback = record_ids(self._topic, batch)
        return [fallback[row] if given is None else given for row, given in enumerate(ids)]
