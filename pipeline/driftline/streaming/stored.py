"""What a slot keeps in its partition of `NAME.state`: its progress, and its latest snapshot.

A transaction writes a snapshot's parts, then `snapshot`, and always `progress` last.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from confluent_kafka import Message

from driftline.config import Config
from driftline.engine.shelf import Shelf
from driftline.errors import ConfigError, StoredStateError
from driftline.kernels.envelope import unseal
from driftline.monitoring.samples import Totals
from driftline.streaming.log import RECORD_BYTES
from driftline.streaming.watermarks import Mark

PROGRESS = "progress"
SNAPSHOT = "snapshot"
_PIECE_COUNT = struct.Struct("<I")


class Place(msgspec.Struct, array_like=True, frozen=True):
    """How far intake has come in an input partition."""

    offset: int
    clock: int = 0
    quiet: int = 0
    """Seconds of silence, which count towards deadlines whoever owns the partition next."""


class Progress(msgspec.Struct):
    """The truth about offsets. The group's own are a copy, which a broker forgets in time."""

    identity: dict[str, Any]
    inputs: dict[int, Place] = {}
    """By rank."""
    log_offset: int = 0
    snapshot_offset: int | None = None
    totals: Totals = msgspec.field(default_factory=Totals)
    last_progress: float | None = None
    commits: int = 0


class Snapshot(msgspec.Struct):
    log_offset: int = 0
    marks: dict[int, Mark] = {}
    time: float | None = None
    size: int = 0


def identity(config: Config) -> dict[str, Any]:
    """The settings that give stored offsets and models their meaning."""
    labels = config.labels
    return {
        "events.topic": config.events.topic,
        "events.label": config.events.label,
        "events.key": config.events.key,
        "events.id": labels and config.events.id,
        "labels.topic": labels and labels.topic,
        "worker.partitions": config.shards if config.events.key else None,
    }


def check_identity(stored: dict[str, Any], config: Config) -> None:
    for key, value in identity(config).items():
        if stored[key] != value:
            was = "not set" if stored[key] is None else repr(stored[key])
            raise ConfigError(
                f"{key}: it was {was} when this pipeline learned what it knows. Put it back, give "
                "the pipeline another name, or start afresh with `driftline reset`."
            )


class Parts:
    """Cuts an engine's parts into records under the broker's size, and joins them again.

    A record's key is `PART#PIECE`, and its value starts with the part's number of pieces.
    """

    def __init__(self) -> None:
        self._pieces: dict[str, int] = {}
        """For the parts that have more than one."""

    def cut(self, name: str, content: bytes | None) -> Iterator[tuple[str, bytes | None]]:
        whole = content or b""
        pieces = [whole[i : i + RECORD_BYTES] for i in range(0, len(whole), RECORD_BYTES)]
        for number, piece in enumerate(pieces):
            yield f"{name}#{number}", _PIECE_COUNT.pack(len(pieces)) + piece
        for number in range(len(pieces), self._pieces.pop(name, 1)):
            yield f"{name}#{number}", None
        if len(pieces) > 1:
            self._pieces[name] = len(pieces)

    def restore(
        self, messages: Iterable[Message], shelf: Shelf
    ) -> tuple[bytes | None, Snapshot | None]:
        """Put the latest of each part on the shelf. Gives the sealed progress, and the snapshot.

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
                    shelf.put(name, None)
            elif (name, number) == (current, str(len(pieces))):
                pieces.append(value[_PIECE_COUNT.size :])
                (count,) = _PIECE_COUNT.unpack_from(value)
                if len(pieces) in (1, count):  # an unfinished part must not pass as its forerunner
                    shelf.put(name, b"".join(pieces))
                if count > 1:
                    self._pieces[name] = count
        sealed = plain.get(SNAPSHOT)
        return plain.get(PROGRESS), unseal(sealed, "The snapshot", Snapshot) if sealed else None


def open_progress(sealed: bytes | None, snapshot: Snapshot | None, config: Config) -> Progress:
    progress: Progress = (
        unseal(sealed, "The progress record", Progress) if sealed else Progress(identity(config))
    )
    if progress.snapshot_offset != (snapshot and snapshot.log_offset):
        raise StoredStateError("The snapshot and the progress record do not belong together.")
    check_identity(progress.identity, config)
    return progress
