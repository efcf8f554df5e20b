"""What an event keeps while it waits for its label: its features, and each learner's prediction.

A payload is 32-bit words: the model's number in two, and then sections. A section is its owner's
number, its length and its words.
"""

from itertools import pairwise

import numpy as np

from driftline.kernels.arrays import F32, I32, I64, grown
from driftline.kernels.compiler import kernel
from driftline.kernels.numerics import copy_into
from driftline.kernels.state import State

FEATURES = -1
"""The owner of the section with the features. A learner's section has the learner's number."""
_MODEL_WORDS = _SECTION_HEADER = 2


class Records(State):
    """One owner's section for each row of a plan. A row may have none."""

    owner: int
    words: I32
    floats: F32
    """The same memory as `words`."""
    starts: I64
    stops: I64
    used: int

    def reserve(self, extra: int) -> None:
        if self.used + extra > len(self.words):
            self.words = grown(self.words[: self.used], 2 * self.used + extra)
            self.floats = self.words.view(np.float32)


class Payloads:
    """Those of the rows of a plan that have waited, which come after its `fresh` rows."""

    def __init__(self, payloads: list[bytes], fresh: int) -> None:
        self._words, self._fresh = np.frombuffer(bytearray().join(payloads), np.int32), fresh
        self._edges = np.cumsum(np.fromiter((0, *map(len, payloads)), np.int64)) // 4
        self.models = self._words[self._edges[:-1, None] + (0, 1)].view(np.int64)[:, 0]

    def records(self, owner: int) -> Records:
        starts, stops = np.zeros((2, self._fresh + len(self.models)), np.int64)
        records = Records(owner=owner, starts=starts, stops=stops)
        records.reserve(_find_sections(records, self._words, self._edges, self._fresh))
        _copy_sections(records, self._words)
        return records


@kernel
def _find_sections(records: Records, words: I32, edges: I64, first_row: int) -> int:
    size = 0
    for payload in range(len(edges) - 1):
        at, row = edges[payload] + _MODEL_WORDS, first_row + payload
        while at < edges[payload + 1]:
            start = at + _SECTION_HEADER
            if words[at] == records.owner:
                records.starts[row], records.stops[row] = start, start + words[at + 1]
                size += words[at + 1]
            at = start + words[at + 1]
    return size


@kernel
def _copy_sections(records: Records, words: I32) -> None:
    for row in range(len(records.starts)):
        section = words[records.starts[row] : records.stops[row]]
        copy_into(records.words[records.used :], section)
        records.starts[row], records.stops[row] = records.used, records.used + len(section)
        records.used += len(section)


def payloads_of(rows: I64, models: I64, sections: list[Records]) -> list[bytes]:
    sizes = sum(records.stops[rows] - records.starts[rows] for records in sections)
    edges = np.cumsum(np.append(0, sizes + _MODEL_WORDS + _SECTION_HEADER * len(sections)))
    words, ends = np.empty(edges[-1], np.int32), edges[:-1] + _MODEL_WORDS
    words[edges[:-1, None] + (0, 1)] = models[rows].view(np.int32).reshape(-1, 2)
    for records in sections:
        _append_sections(records, rows, words, ends)
    whole = words.tobytes()
    return [whole[start:stop] for start, stop in pairwise((4 * edges).tolist())]


@kernel
def _append_sections(records: Records, rows: I64, words: I32, ends: I64) -> None:
    for payload in range(len(rows)):
        section = records.words[records.starts[rows[payload]] : records.stops[rows[payload]]]
        at = ends[payload]
        words[at], words[at + 1] = records.owner, len(section)
        copy_into(words[at + _SECTION_HEADER :], section)
        ends[payload] += _SECTION_HEADER + len(section)
