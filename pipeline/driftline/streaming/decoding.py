"""A worker's decoder for the records of one topic."""

from confluent_kafka import Message

from driftline.config import Config, Events, Labels
from driftline.events.records.decoder import Decoded, RecordDecoder
from driftline.kernels.arrays import I64


class TopicDecoder:
    def __init__(self, config: Config, source: Events | Labels) -> None:
        self._decoder = RecordDecoder(source, config.registry)

    def decode(self, records: list[Message], timestamps: I64) -> Decoded:
        """Call it outside a transaction, with each partition's records in order.

        After `RegistryUnavailable`, try the same records again. Any other `DriftlineError` is a
        fault of the set-up, and must stop the worker.
        """
        decoder = self._decoder
        keys = list(map(Message.key, records)) if decoder.needs_keys else None
        headers = list(map(Message.headers, records)) if decoder.needs_headers else None
        return decoder.decode(list(map(Message.value, records)), keys, timestamps, headers)
