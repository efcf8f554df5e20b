"""A decoder's output as one plain value for each record."""

import json

import numpy as np

from driftline.config import Events
from driftline.events.records.decoder import RecordDecoder

WRITTEN = 1_700_000_000_000


def decoder(registry=None, source=Events, **settings):
    settings.setdefault("topic", "t")
    return RecordDecoder(source(**settings), {"url": registry.url} if registry else {})


def outcomes(reader, records, keys=None, timestamps=None, headers=None):
    """A dict for a row, a (reason, message) for a dead letter, and None for a skipped record."""
    values = [json.dumps(r).encode() if isinstance(r, dict) else r for r in records]
    stamps = np.array(timestamps or [WRITTEN] * len(values), np.int64)
    decoded = reader.decode(values, keys, stamps, *([headers.__getitem__] if headers else []))
    kept = [position for positions, _ in decoded.parts for position in positions.tolist()]
    dead = [position for position, *_ in decoded.dead]
    assert kept == sorted(kept)
    assert len(kept + dead) == len({*kept, *dead}) == len(values) - sum(decoded.skipped.values())
    found = [None] * len(values)
    for position, reason, message in decoded.dead:
        found[position] = reason, message
    for positions, rows in decoded.parts:
        for position, row in zip(positions, _plain(rows), strict=True):
            found[position] = row
    return found


def one(record, record_key=None, **settings):
    return outcomes(decoder(**settings), [record], [record_key])[0]


def _plain(rows):
    cells = {}
    for name, column in rows.columns.items():
        numbers = [None] * rows.size if column.numbers is None else column.numbers.tolist()
        texts = column.texts.cells() if column.texts else [None] * rows.size
        cells[name] = [
            text if number is None or number != number else number
            for number, text in zip(numbers, texts, strict=True)
        ]
    cells["#label"] = rows.labels and rows.labels.cells()
    cells["#key"] = rows.keys and rows.keys.cells()
    cells["#id"] = rows.ids
    cells["#time"] = [None if time == WRITTEN else time for time in rows.times.tolist()]
    return [
        {name: column[row] for name, column in cells.items() if column and column[row] is not None}
        for row in range(rows.size)
    ]
