"""A worker's decoder for one topic, which stops rather than drain it into dead letters."""

from collections import Counter

from confluent_kafka import KafkaError, KafkaException, Message

from driftline.config import Config, Events, Labels
from driftline.errors import ClusterError, InputError
from driftline.events.records.decoder import Decoded, RecordDecoder
from driftline.events.values import printable
from driftline.kernels.arrays import I64
from driftline.streaming.onboarding.sampling import Sample, TopicReader, decode
from driftline.streaming.onboarding.setup_faults import (
    ENOUGH,
    LABELS_WINDOW,
    SOUND_RECORDS,
    WINDOW,
    window,
)


class TopicDecoder:
    """Decodes records. After dead letters it checks the newest ones for a set-up fault."""

    def __init__(self, config: Config, source: Events | Labels) -> None:
        self._topic = source.topic
        self._decoder = RecordDecoder(source, config.registry, config.features.timezone)
        self._reader = TopicReader(config.kafka, source.topic)
        self._depth = LABELS_WINDOW if isinstance(source, Labels) else WINDOW
        self._runs = Counter[int | None]()
        """By partition, the dead letters since its last readable record or the last check."""
        self._sound = 0
        """The dead letters since the last check for which the record was not to blame."""
        self._proven = False
        """Until a check has found a readable record, one dead letter is cause enough."""

    def decode(self, records: list[Message], timestamps: I64) -> Decoded:
        """Call it outside a transaction, with each partition's records in order.

        After `RegistryUnavailable`, try the same records again. Any other `DriftlineError` is a
        fault of the set-up, and must stop the worker.
        """
        decoded = decode(records, self._decoder, timestamps)
        if decoded.dead or self._runs:
            self._count(records, decoded)
        if decoded.dead:
            run, sound = (window(decoded.dead[-1][1]), ENOUGH) if self._proven else (1, 1)
            if self._runs.total() >= run or self._sound >= sound:
                self._check()
        return decoded

    def _count(self, records: list[Message], decoded: Decoded) -> None:
        partitions = list(map(Message.partition, records))
        last_read = {partitions[at]: at for held, _ in decoded.parts for at in held.tolist()}
        for partition in last_read:
            del self._runs[partition]
        for position, reason, _ in decoded.dead:
            self._sound += reason in SOUND_RECORDS
            if position > last_read.get(partitions[position], -1):
                self._runs[partitions[position]] += 1

    def _check(self) -> None:
        sample = Sample.of(self._newest(), self._decoder)
        if sample.setup_fault:
            raise InputError(
                printable(f"{self._topic}: {sample.setup_fault}")
                + " Stopping, so that the topic does not become dead letters. If these records are"
                " junk, start again once readable ones follow them."
            )
        self._proven, self._sound = sample.size > 0, 0
        self._runs.clear()

    def _newest(self) -> list[Message]:
        """An outage of Kafka is no verdict: the worker goes back to its last commit."""
        try:
            records = self._reader.newest(self._depth)
        except ClusterError as error:
            raise KafkaException(KafkaError(KafkaError._TRANSPORT, str(error))) from None
        if not self._reader.reached_end and len(records) < self._depth:
            late = f"the newest records of {self._topic} did not come in time"
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT, late))
        return records
