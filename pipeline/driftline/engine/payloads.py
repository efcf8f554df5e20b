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


class Sections(State):
    """For each row of a plan, one section of its payload: its features, or one learner's part."""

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
    """The stored payloads of the waiting events that a plan learns, after its `fresh` rows."""

    def __init__(self, payloads: list[bytes], fresh: int) -> None:
        self._words, self._fresh = np.frombuffer(bytearray().join(payloads), np.int32), fresh
        self._edges = np.cumsum(np.fromiter((0, *map(len, payloads)), np.int64)) // 4
        self.models = self._words[self._edges[:-1, None] + (0, 1)].view(np.int64)[:, 0]

    def sections(self, owner: int) -> Sections:
        starts, stops = np.zeros((2, self._fresh + len(self.models)), np.int64)
        sections = Sections(owner=owner, starts=starts, stops=stops)
        sections.reserve(_find_sections(sections, self._words, self._edges, self._fresh))
        _copy_sections(sections, self._words)
        return sections


@kernel
def _find_sections(sections: Sections, words: I32, edges: I64, first_row: int) -> int:
    size = 0
    for payload in range(len(edges) - 1):
        at, row = edges[payload] + _MODEL_WORDS, first_row + payload
        while at < edges[payload + 1]:
            start = at + _SECTION_HEADER
            if words[at] == sections.owner:
                sections.starts[row], sections.stops[row] = start, start + words[at + 1]
                size += words[at + 1]
            at = start + words[at + 1]
    return size


@kernel
def _copy_sections(sections: Sections, words: I32) -> None:
    for row in range(len(sections.starts)):
        section = words[sections.starts[row] : sections.stops[row]]
        copy_into(sections.words[sections.used :], section)
        sections.starts[row], sections.stops[row] = sections.used, sections.used + len(section)
        sections.used += len(section)


def payloads_of(rows: I64, models: I64, owners: list[Sections]) -> list[bytearray]:
    sizes = sum(sections.stops[rows] - sections.starts[rows] for sections in owners)
    edges = np.cumsum(np.append(0, sizes + _MODEL_WORDS + _SECTION_HEADER * len(owners)))
    words, ends = np.empty(edges[-1], np.int32), edges[:-1] + _MODEL_WORDS
    words[edges[:-1, None] + (0, 1)] = models[rows].view(np.int32).reshape(-1, 2)
    for sections in owners:
        _append_sections(sections, rows, words, ends)
    whole = bytearray(words.data)  # sqlite3 looks for an adapter for each `bytes`
    return [whole[start:stop] for start, stop in pairwise((4 * edges).tolist())]


@kernel
def _append_sections(sections: Sections, rows: I64, words: I32, ends: I64) -> None:
    for payload in range(len(rows)):
        section = sections.words[sections.starts[rows[payload]] : sections.stops[rows[payload]]]
        at = ends[payload]
        words[at], words[at + 1] = sections.owner, len(section)
        copy_into(words[at + _SECTION_HEADER :], section)
        ends[payload] += _SECTION_HEADER + len(section)
