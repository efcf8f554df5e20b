"""JSON Lines, read by the decoder that reads a topic."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import numpy as np

from driftline.config import Events, Labels
from driftline.errors import InputError, suggest
from driftline.events.files.base import DataFile
from driftline.events.files.source import FileSource
from driftline.events.records.decoder import RecordDecoder
from driftline.events.records.envelopes import Envelopes
from driftline.events.records.json import parse_json
from driftline.events.records.limits import leaves
from driftline.events.records.outcomes import DeadLetter, Skipped
from driftline.events.rows import Rows
from driftline.events.times import NO_TIME

_SAMPLE_LINES = 1000


class JsonLinesFile(DataFile):
    endings = (".jsonl", ".ndjson", ".json")
    all_names_known = False

    def __init__(self, file: FileSource) -> None:
        super().__init__(file)
        self._start = self._file.chunk()
        if not self._start.strip():
            raise InputError(f"{self.path} is empty.")
        self.names = _names(_lines(self._start)[:_SAMPLE_LINES])
        if not self.names or self._start.lstrip().startswith(("[", "{\n")):
            raise InputError(
                f"{self.path} does not hold one JSON object on each line. "
                "For an array of objects, convert it first: jq -c '.[]'"
            )

    def records(self) -> Iterator[list[bytes]]:
        return map(_lines, chain([self._start], iter(self._file.chunk, "")))

    def rows(self, source: Events | Labels) -> Iterator[Rows]:
        decoder = RecordDecoder(source, {}, self.timezone)
        reasons: dict[str, str] = {}
        before = 0
        for records in self.records():
            decoded = decoder.decode(list(records), None, np.zeros(len(records), np.int64))
            for position, reason, message in decoded.dead:
                first = f"unreadable, first at record {before + position + 1}: {message}"
                self.skipped[reasons.setdefault(reason, first.partition(" Fix ")[0])] += 1
            self.skipped.update(decoded.skipped)
            before += len(records)
            for _, rows in decoded.parts:
                # The decoder falls back to a record's timestamp, and a line has none.
                assert rows.times is not None
                rows.times = np.where(rows.times == 0, NO_TIME, rows.times) if source.time else None
                yield rows
        for role, name in decoder.warnings.absent.items():
            raise InputError(
                f"No row of {self.path} has a value in {name!r} for the {role}. "
                + suggest(name, [known for known in self.names if known != name])
            )


def _lines(chunk: str) -> list[bytes]:
    return list(filter(None, map(bytes.strip, chunk.encode().split(b"\n"))))


def _names(lines: list[bytes]) -> list[str]:
    """The commonest fields come last, so that a rare one is not taken for the label."""
    envelopes = Envelopes(Events(topic="file"))
    counts: Counter[str] = Counter()
    for line in lines:
        with suppress(DeadLetter, Skipped, RecursionError):
            counts.update(leaves(envelopes.open(parse_json(line))).keys())
    return sorted(counts, key=lambda name: 2 * counts[name] > len(lines))
