"""A sample of a topic that has no config yet: its format, fields, ids and time."""

from collections import Counter

import numpy as np
from confluent_kafka import Message
from msgspec.structs import replace

from driftline.config import RECORD_KEY, ClientSettings, Events, Format
from driftline.errors import ConfigError, InputError, suggest
from driftline.events.profile import Field, fields_of
from driftline.events.records.decoder import RecordDecoder
from driftline.events.records.framing import (
    ID_FRAME,
    VALUE_HEADER,
    Headers,
    find_header,
    frame_in,
    is_framed,
    schema_id,
)
from driftline.events.records.outcomes import DeadLetter
from driftline.events.values import as_text, class_name
from driftline.streaming.onboarding.sampling import Sample, headers_of


class Survey:
    def __init__(self, topic: str, records: list[Message], registry: ClientSettings) -> None:
        self.topic = topic
        self.format = _format(topic, records, registry)
        self._records, self._registry = records, registry
        self._source = Events(topic=topic, format=self.format, id=RECORD_KEY)
        self.sample = Sample.of(records, RecordDecoder(self._source, registry))
        if self.sample.is_mostly_dead:
            raise InputError(f"{topic}: {self.sample.main_problem()}")
        self.fields = fields_of(self.sample.parts)
        self.written = np.array(self.sample.times(), np.int64)
        keys = [None if key is None else as_text(key) for key in self.sample.ids()]
        self.record_key = Field(RECORD_KEY, keys)

    def field(self, name: str, option: str) -> Field:
        """The field that the user named with `option`."""
        if name == RECORD_KEY and self.record_key.values:
            return self.record_key
        if name not in self.fields:
            raise ConfigError(
                f"{option}: no sampled record of {self.topic} has {name!r}. "
                + suggest(name, [known for known in self.fields if known.isprintable()])
            )
        return self.fields[name]

    def classes(self, label: str) -> list[tuple[bool | int | float | str, int]]:
        """Each class in its own JSON type, with its count, commonest first."""
        decoder = RecordDecoder(replace(self._source, label=label), self._registry)
        labels = [y for y in Sample.of(self._records, decoder).labels() if y is not None]
        spelling = {class_name(y): y for y in reversed(labels)}
        counts = Counter(filter(None, map(class_name, labels)))
        return [(spelling[name], count) for name, count in counts.most_common()]

    def ids(self) -> list[Field]:
        """What could identify a record, likeliest first."""
        candidates = [
            f for f in self.nameable() if f.is_complete and f.is_unique and f.id_likeness()
        ]
        candidates = [f for f in candidates if f.is_named_as_id or not f.is_time_like(self.written)]
        if (key := self.record_key).values and key.is_complete and key.is_unique:
            candidates.append(key)
        return sorted(
            candidates, key=lambda f: (f.name != "id", not f.is_named_as_id, -len(f.distinct))
        )

    def time(self) -> Field | None:
        timed = (f for f in self.nameable() if f.is_time_like(self.written))
        return next((f for f in timed if f.is_event_time(self.written)), None)

    def nameable(self) -> list[Field]:
        """The fields that a config can name: it would read `${NAME}` from the environment."""
        return [field for name, field in self.fields.items() if "${" not in name]


def _format(topic: str, records: list[Message], settings: ClientSettings) -> Format:
    pairs = zip(map(Message.value, records), headers_of(records), strict=True)
    frames = [_frame(value, headers) for value, headers in pairs if value is not None]
    framed = Counter(filter(None, frames))
    if framed.total() <= len(frames) / 2:
        return "json"
    if "url" not in settings:
        # With their schema's id in a header, JSON Schema records are plain JSON.
        if not Sample.of(records, RecordDecoder(Events(topic=topic), {})).is_mostly_dead:
            return "json"
        raise ConfigError(
            f"The records of {topic} have Schema Registry framing. Add --registry URL."
        )
    from driftline.events.records.registry import Registry, format_of  # slow to load

    ((frame, _),) = framed.most_common(1)
    try:
        return format_of(Registry(settings).schema(schema_id(frame)))
    except DeadLetter as error:
        raise InputError(f"{topic}: {error}") from None


def _frame(value: bytes, headers: Headers) -> bytes | None:
    if (header := find_header(headers, VALUE_HEADER)) is None:
        return value[:ID_FRAME] if is_framed(value) else None
    try:
        return frame_in(header)
    except DeadLetter:
        return None
