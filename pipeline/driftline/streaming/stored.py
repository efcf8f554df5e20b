"""What a slot keeps in its partition of `NAME.state`: its progress, and its latest snapshot.

A transaction writes a snapshot's parts, then `snapshot`, and always `progress` last.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import Any, Literal, Self

import msgspec
from confluent_kafka import Message
from msgspec.structs import replace

from driftline.config import Config, Decision, Features, Labels, LearnerSpec
from driftline.engine.state_store import StateStore
from driftline.errors import ConfigError, StoredStateError
from driftline.events.values import class_name
from driftline.monitoring.samples import Totals
from driftline.storage.envelope import deserialize
from driftline.streaming.log import RECORD_BYTES
from driftline.streaming.watermarks import LABELS_RANK, Watermark

PROGRESS = "progress"
SNAPSHOT = "snapshot"
_PIECE_COUNT = struct.Struct("<I")


class InputPosition(msgspec.Struct, array_like=True, frozen=True):
    """How far intake has come in an input partition."""

    offset: int
    clock: int = 0
    quiet: int = 0
    """Seconds of silence, which count towards deadlines whoever owns the partition next."""
    is_provisional: bool = True
    """Whether no later record had confirmed `clock`."""
    first_end: int = -1
    """Its end when the pipeline first saw it."""


class EngineSettings(msgspec.Struct):
    """What a config may change about the work of an engine."""

    learners: list[LearnerSpec]
    labels: Labels | None
    decision: Decision
    types: dict[str, Literal["numeric", "categorical"]]
    features: Features = msgspec.field(default_factory=Features)
    include: list[str] | None = None
    exclude: list[str] = []

    @classmethod
    def of(cls, config: Config) -> Self:
        events = config.events
        fields = events.types, config.features, events.include, events.exclude
        return cls(config.learners, config.labels, config.decision, *fields)

    def applied_to(self, config: Config) -> Config:
        own = {"learners": self.learners, "labels": self.labels, "decision": self.decision}
        events = replace(
            config.events, types=self.types, include=self.include, exclude=self.exclude
        )
        return replace(config, events=events, features=self.features, **own)


class Progress(msgspec.Struct):
    """The authoritative offsets. The group's own are a copy, which a broker forgets in time."""

    identity: dict[str, Any]
    inputs: dict[int, InputPosition] = {}
    """By rank."""
    log_offset: int = 0
    snapshot_offset: int | None = None
    totals: Totals = msgspec.field(default_factory=Totals)
    last_progress: float | None = None
    commits: int = 0
    topic_ids: dict[str, str] = {}
    settings: EngineSettings | None = None
    """Those under which the log was processed since the snapshot, and must be replayed."""

    def positions(self, first_rank: int) -> dict[int, InputPosition]:
        """Those of one input topic, by partition."""
        own = range(first_rank, first_rank + LABELS_RANK)
        return {
            rank - first_rank: position for rank, position in self.inputs.items() if rank in own
        }


class Snapshot(msgspec.Struct):
    log_offset: int = 0
    marks: dict[int, Watermark] = {}
    time: float | None = None
    size: int = 0
    labels_resumed_at: int = 0


def identity(config: Config) -> dict[str, Any]:
    """The settings that give stored offsets and models their meaning."""
    labels = config.labels
    value = None if labels is None else labels.value
    return {
        "events.topic": config.events.topic,
        "events.label": config.events.label,
        "events.key": config.events.key,
        "events.id": labels and config.events.id,
        "labels.topic": labels and labels.topic,
        "labels.label": labels and labels.label,
        "labels.value": None if value is None else class_name(value),
        "worker.partitions": config.shards if config.events.key else None,
    }


def check_identity(stored: dict[str, Any], config: Config) -> None:
    """A setting that was not stored yet is taken as it stands."""
    for key, value in identity(config).items():
        if stored.setdefault(key, value) != value:
            was = "not set" if stored[key] is None else repr(stored[key])
            raise ConfigError(
                f"{key}: it was {was} when this pipeline learned what it knows. Put it back, give "
                "the pipeline another name, or start afresh with `driftline reset`."
            )


class SnapshotParts:
    """Cuts an engine's parts into records under the broker's size, and joins them again.

    A record's key is `PART#PIECE`, and its value starts with the part's number of pieces.
    """

    def __init__(self) -> None:
        self._pieces: dict[str, int] = {}
        """For the parts that have more than one."""

    def split(self, name: str, content: bytes | None) -> Iterator[tuple[str, bytes | None]]:
        whole = content or b""
        pieces = [whole[i : i + RECORD_BYTES] for i in range(0, len(whole), RECORD_BYTES)]
        for number, piece in enumerate(pieces):
            yield f"{name}#{number}", _PIECE_COUNT.pack(len(pieces)) + piece
        for number in range(len(pieces), self._pieces.pop(name, 1)):
            yield f"{name}#{number}", None
        if len(pieces) > 1:
            self._pieces[name] = len(pieces)

    def restore(
        self, messages: Iterable[Message], store: StateStore
    ) -> tuple[bytes | None, Snapshot | None]:
        """Put the latest of each part in the store. Gives the stored progress, and the snapshot.

        Compaction may have taken some pieces of an older version, but a newer one then follows.
        """
        plain: dict[str, bytes | None] = {}
        current, pieces = "", list[bytes]()
        for message in messages:
            key, value = (message.key() or b"").decode(errors="replace"), message.value()
            name, _, number = key.rpartition("#")
            if not name:
                plain[key] = value
                continue
            if number == "0":
                current, pieces = name, []
                self._pieces.pop(name, None)
            if value is None or len(value) < _PIECE_COUNT.size:
                if number == "0":
                    store.put(name, None)
            elif (name, number) == (current, str(len(pieces))):
                pieces.append(value[_PIECE_COUNT.size :])
                (count,) = _PIECE_COUNT.unpack_from(value)
                if len(pieces) in (1, count):  # an unfinished part must hide the older one
                    store.put(name, b"".join(pieces))
                if count > 1:
                    self._pieces[name] = count
        last = plain.get(SNAPSHOT)
        return plain.get(PROGRESS), deserialize(last, "The snapshot", Snapshot) if last else None


def open_progress(serialized: bytes | None, snapshot: Snapshot | None, config: Config) -> Progress:
    progress: Progress = (
        deserialize(serialized, "The progress record", Progress)
        if serialized
        else Progress(identity(config))
    )
    if progress.snapshot_offset != (snapshot and snapshot.log_offset):
        raise StoredStateError("The snapshot and the progress record do not belong together.")
    check_identity(progress.identity, config)
    return progress
