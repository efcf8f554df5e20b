"""What the registry formats share: a reader for each schema that records name."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from confluent_kafka.schema_registry import Schema

from driftline.config import ClientSettings, Format
from driftline.errors import DriftlineError
from driftline.events.records.framing import ID_FRAME, frame_in, is_framed, schema_id
from driftline.events.records.outcomes import DeadLetter
from driftline.events.records.registry import Registry, format_of

Reader = Callable[[bytes], Any]
"""Decodes the bytes after a record's frame to JSON types."""

_CACHE_SIZE = 1000
_RETRY_SECONDS = 5


class FramedParser(ABC):
    """Reads each record with the schema that wrote it, so schemas are free to evolve."""

    format: ClassVar[Format]
    form: ClassVar[str | None] = None
    """The form in which to ask for schemas."""

    def __init__(self, settings: ClientSettings) -> None:
        self.registry = Registry(settings)
        self._readers: dict[bytes, Reader] = {}
        self._failures: dict[bytes, tuple[float, DeadLetter]] = {}

    @abstractmethod
    def reader(self, schema: Schema) -> Reader: ...

    def parse(self, payload: bytes, header: bytes | None = None) -> Any:
        """`header` is the one that names the schema. Raises `DeadLetter`, `RegistryUnavailable`."""
        if header is None:
            frame, body = payload[:ID_FRAME], payload[ID_FRAME:]
        else:
            frame = frame_in(header)
            body = header[len(frame) :] + payload
        if (read := self._readers.get(frame)) is None:
            if header is None and not is_framed(payload):
                raise self._not_framed(payload)
            read = self._look_up(frame)
        try:
            return read(body)
        except (DeadLetter, RecursionError):
            raise
        except Exception as error:  # the libraries raise many kinds of error on bad bytes
            raise DeadLetter(
                "malformed",
                f"The record does not match its schema, {schema_id(frame)} "
                f"({type(error).__name__}). Check that its producer uses this registry.",
            ) from None

    def _not_framed(self, payload: bytes) -> DeadLetter:
        fix = "Produce it with a Confluent serializer."
        return DeadLetter(
            "wrong_format",
            f"The topic is read as {self.format}, but the record has no Schema Registry "
            "framing. " + ('Set format = "json".' if payload.startswith(b"{") else fix),
        )

    def _look_up(self, frame: bytes) -> Reader:
        if (failure := self._failures.get(frame)) and failure[0] > time.monotonic():
            raise failure[1].with_traceback(None)
        for cache in self._readers, self._failures:
            if len(cache) >= _CACHE_SIZE:
                cache.clear()
        try:
            self._readers[frame] = self._prepare(frame)
        except DeadLetter as error:
            self._failures[frame] = time.monotonic() + _RETRY_SECONDS, error
            raise
        return self._readers[frame]

    def _prepare(self, frame: bytes) -> Reader:
        schema = self.registry.schema(schema_id(frame), self.form)
        if (actual := format_of(schema)) != self.format:
            raise DeadLetter(
                "wrong_format",
                f"The topic is read as {self.format}, but the record's schema is not. "
                f'Set format = "{actual}".',
            )
        try:
            return self.reader(schema)
        except DriftlineError:
            raise
        except Exception as error:
            raise DeadLetter(
                "unusable_schema",
                f"The record's schema, {schema_id(frame)}, cannot be used ({str(error)[:300]}). "
                "Register a valid one, with all that it refers to.",
            ) from None
