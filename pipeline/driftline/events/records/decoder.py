"""A batch of Kafka records to rows, dead letters and counts of what was skipped."""

import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, repeat
from math import isfinite
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from driftline.config import RECORD_KEY, ClientSettings, Events, Labels
from driftline.events.fields import Selection, role_fields
from driftline.events.records.envelopes import Envelopes
from driftline.events.records.formats import framed_parser
from driftline.events.records.framing import (
    VALUE_HEADER,
    Headers,
    find_header,
    unexpected_framing,
)
from driftline.events.records.json import parse_json
from driftline.events.records.keys import KeyReader
from driftline.events.records.limits import MAX_BYTES, leaves, too_deep, too_large
from driftline.events.records.outcomes import DeadLetter, RegistryUnavailable, Skipped
from driftline.events.records.shape import Shape
from driftline.events.records.validation import invalid_rows
from driftline.events.records.warnings import InputWarnings
from driftline.events.rows import Coded, Column, Rows
from driftline.events.times import parse_times
from driftline.events.values import as_text

__all__ = ["Decoded", "RecordDecoder", "RegistryUnavailable"]

CLOCK_SKEW_MS = 86_400_000
"""How far an event's time may lie after the moment at which its record was written."""
_EARLIEST_TIMESTAMP = 10**11
_SPARE_CELLS = 2**16
_CELLS_PER_VALUE = 16
_SHAPE_SAMPLE = 32
_FRAMING_REASONS = ("malformed", "wrong_format", "unknown_schema")


@dataclass
class Decoded:
    """Every record of a batch is in exactly one of these."""

    parts: list[tuple[NDArray[np.intp], Rows]] = field(default_factory=list)
    """Positions in the batch, ascending within and across parts, and the rows found there."""
    dead: list[tuple[int, str, str]] = field(default_factory=list)
    """A position, an `outcomes.Reason` and a message."""
    skipped: dict[str, int] = field(default_factory=dict)


@dataclass
class _Batch:
    structs: list[Any]
    """For each record, an instance of the shape: a blank one if it is irregular or dropped."""
    keys: list[bytes | None]
    timestamps: NDArray[np.int64]
    headers: Callable[[int], Headers]
    irregular: dict[int, dict[str, Any]] = field(default_factory=dict)
    """The fields of each record that does not fit the shape, by its position."""
    dropped: list[int] = field(default_factory=list)
    result: Decoded = field(default_factory=Decoded)


class RecordDecoder:
    def __init__(
        self, source: Events | Labels, registry: ClientSettings, timezone: str = "UTC"
    ) -> None:
        self._timezone = timezone
        self.needs_keys = RECORD_KEY in (source.id, source.key)
        self.needs_headers = source.format != "json"
        self.warnings = InputWarnings(source)
        self._source = source
        self._framed = framed_parser(source.format, registry)
        self._keys = KeyReader(source.topic, self._framed)
        self._envelopes = Envelopes(source)
        self._features = Selection.of(source)
        self._roles = frozenset(role_fields(source))
        self._shape = Shape()

    def decode(
        self,
        values: list[bytes | None],
        keys: list[bytes | None] | None,
        timestamps: NDArray[np.int64],
        headers: Callable[[int], Headers] = lambda _: None,
    ) -> Decoded:
        """Raises `RegistryUnavailable` if the batch has to be tried again later.

        `headers` gives those of the record at a position. Without `needs_headers`, they are
        only asked for to explain a dead error.
        """
        batch = _Batch([], keys or [None] * len(values), timestamps, headers)
        if not self._shape.root.names and (first := values[:_SHAPE_SAMPLE]):
            # Learn a shape from the first records. None fits the empty one, so all are blank.
            self._read(first, batch)
            self._shape.adapt(len(first))
            batch.structs = [self._shape.root.blank] * len(first)
        rest = values[len(batch.structs) :]
        self._read(rest, batch)
        positions = np.delete(np.arange(len(values)), batch.dropped)
        for part in _split(positions, list(batch.irregular), batch.irregular):
            self._add_part(part, batch)
        self._shape.adapt(len(rest))
        batch.result.dead.sort()
        self.warnings.note_dead_letters(batch.result.dead)
        return batch.result

    def _read(self, values: list[bytes | None], batch: _Batch) -> None:
        """Add `values` to the end of the batch."""
        root, start = self._shape.root, len(batch.structs)
        if self._framed is None and self._envelopes.are_absent(root.names):
            pending: list[int] | range = self._read_regular(values, batch.structs)
        else:
            batch.structs += [root.blank] * len(values)
            pending = range(start, len(batch.structs))
        framed, open_envelope, convert = self._framed, self._envelopes.open, msgspec.convert
        structs, struct, headers_at = batch.structs, root.struct, batch.headers
        for position in pending:
            value = values[position - start]
            try:
                if value is None:
                    raise Skipped("tombstone")
                if len(value) > MAX_BYTES:
                    raise too_large(len(value))
                try:
                    if framed is None:
                        row = open_envelope(parse_json(value))
                    else:
                        headers = headers_at(position)
                        header = find_header(headers, VALUE_HEADER) if headers else None
                        row = open_envelope(framed.parse(value, header))
                except RecursionError:
                    raise too_deep() from None
                try:
                    structs[position] = convert(row, struct)
                except msgspec.ValidationError:
                    flat = leaves(row)
                    batch.irregular[position] = {n: c for n, c in flat.items() if self._wanted(n)}
                    self._shape.note_irregular(row)
            except DeadLetter as error:
                why = self._explain(error, value or b"", batch.headers(position))
                batch.result.dead.append((position, *why))
                batch.dropped.append(position)
            except Skipped as skip:
                batch.result.skipped[skip.kind] = batch.result.skipped.get(skip.kind, 0) + 1
                batch.dropped.append(position)

    def _read_regular(self, values: list[Any], structs: list[Any]) -> list[int]:
        """Decode the JSON records that fit the shape, and return the positions of the others."""
        if max(map(len, filter(None, values)), default=0) > MAX_BYTES:
            values = [None if value and len(value) > MAX_BYTES else value for value in values]
        others: list[int] = []
        decoded = map(self._shape.decode_json, values)
        while True:
            try:
                structs.extend(decoded)  # keeps what came before a failure, and resumes after it
                return others
            except (ValueError, TypeError, RecursionError):
                others.append(len(structs))
                structs.append(self._shape.root.blank)

    def _explain(self, error: DeadLetter, value: bytes, headers: Headers) -> tuple[str, str]:
        framing = unexpected_framing(value, headers, is_json=self._framed is None)
        if framing and error.reason in _FRAMING_REASONS:
            return "wrong_format", framing
        return error.reason, str(error)

    def _wanted(self, name: str) -> bool:
        return name in self._features or name in self._roles

    def _add_part(self, positions: NDArray[np.intp], batch: _Batch) -> None:
        cells = self._cells(positions, batch)
        self.warnings.note_cells(cells, len(positions))
        rows = self._rows(cells, batch.timestamps[positions])
        valid = np.ones(rows.size, np.bool_)
        for invalid, reason, message in invalid_rows(rows, self._source):
            batch.result.dead += [
                (at, reason, message) for at in positions[invalid & valid].tolist()
            ]
            valid &= ~invalid
        if not valid.all():
            positions, rows = positions[valid], rows.take(np.flatnonzero(valid))
        if rows.size:
            batch.result.parts.append((positions, rows))

    def _cells(self, positions: NDArray[np.intp], batch: _Batch) -> dict[str, list[Any]]:
        whole = len(positions) == len(batch.structs)
        picked = range(len(positions)) if whole else positions.tolist()
        structs = batch.structs if whole else [batch.structs[i] for i in picked]
        cells = self._shape.root.columns(structs, self._wanted)
        if batch.irregular:
            for row, position in enumerate(picked):
                if position in batch.irregular:
                    _fill_row(cells, row, len(picked), batch.irregular[position])
        if self.needs_keys:
            headers = map(batch.headers, picked) if self.needs_headers else repeat(None)
            keys = batch.keys if whole else [batch.keys[i] for i in picked]
            cells[RECORD_KEY] = list(map(self._keys.read, keys, headers))
        return cells

    def _rows(self, cells: dict[str, list[Any]], timestamps: NDArray[np.int64]) -> Rows:
        source, size = self._source, len(timestamps)
        absent = [None] * size
        names = [name for name in cells if name != RECORD_KEY and name in self._features]
        rows = Rows(size, {name: Column.of(cells[name]) for name in names})
        if source.label is not None:
            labels = Coded.of_labels(cells.get(source.label, absent))
            rows.labels = Coded(labels.codes, _storable(labels.values))
        if isinstance(source, Labels):
            rows.label_only = np.ones(size, np.bool_)
            if source.value is not None:
                rows.labels = Coded(np.zeros(size, np.int32), [source.value])
        if source.id is not None:
            rows.ids = _storable(cells.get(source.id, absent))
        if source.key is not None:
            rows.keys = _model_keys(cells.get(source.key, absent))
        stated = cells.get(source.time) if source.time else None
        rows.times = _event_times(stated, timestamps, self._timezone)
        return rows


def _split(
    positions: NDArray[np.intp], irregular_at: list[int], irregular: dict[int, dict[str, Any]]
) -> Iterator[NDArray[np.intp]]:
    """Halve a batch until the columns for its irregular records are not mostly empty."""
    names = set(chain.from_iterable(irregular[position] for position in irregular_at))
    values = sum(len(irregular[position]) for position in irregular_at) + len(positions)
    if len(names) * len(positions) > _SPARE_CELLS + _CELLS_PER_VALUE * values:
        half = len(positions) // 2
        cut = bisect_left(irregular_at, int(positions[half]))
        yield from _split(positions[:half], irregular_at[:cut], irregular)
        yield from _split(positions[half:], irregular_at[cut:], irregular)
    elif len(positions):
        yield positions


def _fill_row(cells: dict[str, list[Any]], row: int, size: int, flat: dict[str, Any]) -> None:
    for name, cell in flat.items():
        if cell is not None:
            if name not in cells:
                cells[name] = [None] * size
            cells[name][row] = cell


def _storable(cells: list[Any]) -> list[Any]:
    """Ids or labels, with text in place of those that are no scalar of at most 64 bits."""
    types = set(map(type, cells))
    if types <= {str, bool, type(None)} or (
        types == {int} and min(cells) >= -(2**63) and max(cells) < 2**63
    ):
        return cells
    return [cell if _is_storable(cell) else as_text(cell) for cell in cells]


def _is_storable(cell: Any) -> bool:
    if type(cell) is int:
        return -(2**63) <= cell < 2**63
    return isfinite(cell) if type(cell) is float else type(cell) is not list


def _model_keys(cells: list[Any]) -> Coded:
    if set(map(type, cells)) != {str}:
        cells = ["" if cell is None else as_text(cell) for cell in cells]
    return Coded.of(cells)


def _event_times(
    cells: list[Any] | None, timestamps: NDArray[np.int64], timezone: str
) -> NDArray[np.int64]:
    """Stated times where plausible: a single one far ahead would expire every waiting event."""
    now = time.time_ns() // 1_000_000
    written = np.where(timestamps > now + CLOCK_SKEW_MS, now, np.maximum(timestamps, 0))
    if cells is None:
        return written
    stated = parse_times(cells, timezone)
    latest = np.where(written < _EARLIEST_TIMESTAMP, now, written) + CLOCK_SKEW_MS
    return np.where((stated >= 0) & (stated <= latest), stated, written)
