"""The latest rows, with each feature cut into bins for the evaluation set."""

import math

import numpy as np

from driftline.kernels.arrays import F32, F64, I32, I64, F32x2, Flags, U8x2
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.state import State, scratch
from driftline.learners.parts.tables import extended

BINS = 32
UNBINNED = BINS - 1
"""The bin of a missing value, and of a category that has no bin of its own."""
_SAMPLE = 2 * UNBINNED


class Chunk(State):
    """A ring of rows. Row number `n` of the stream is in slot `n % len(labels)`."""

    seen: int
    categorical: Flags
    labels: I32
    values: F32x2
    """Feature by slot."""
    bins: U8x2
    """Feature by slot."""
    edges: F32x2
    """For each feature and bin, its largest number or its category. NaN where unused."""
    sample: F32 = scratch()

    def grow(self, categorical: Flags) -> None:
        if (width := len(categorical)) > len(self.categorical):
            self.categorical = categorical
            self.values = extended(self.values, (width, len(self.labels)), np.nan)
            self.bins = extended(self.bins, (width, len(self.labels)), UNBINNED)
            self.edges = extended(self.edges, (width, BINS), np.nan)

    def keep_features(self, kept: I64) -> None:
        self.keep_rows(kept, "categorical", "values", "bins", "edges")


def new_chunk(size: int) -> Chunk:
    return Chunk(labels=np.zeros(size, np.int32), sample=np.zeros(_SAMPLE))


@inlined
def filled(chunk: Chunk) -> int:
    return min(chunk.seen, len(chunk.labels))


@inlined
def bin_of(chunk: Chunk, feature: int, cell: float) -> int:
    edges, value, found = chunk.edges[feature], np.float32(cell), 0
    if chunk.categorical[feature]:
        for b in range(BINS):
            found += (UNBINNED - b) * int(edges[b] == value)
        return UNBINNED - found
    for b in range(BINS):
        found += int(value > edges[b])
    return UNBINNED if math.isnan(value) else found


@inlined
def _open_bin(edges: F32, category: float) -> int:
    """Give a category the next free bin, if there is one."""
    used = 0
    for b in range(BINS):
        used += int(not math.isnan(edges[b]))
    if used == UNBINNED or math.isnan(category):
        return UNBINNED
    edges[used] = category
    return used


@inlined
def append(chunk: Chunk, x: F64, bins: I32, y: int) -> None:
    slot = chunk.seen % len(chunk.labels)
    for feature in range(len(x)):
        chunk.values[feature, slot] = x[feature]
        chunk.bins[feature, slot] = bins[feature]
        if bins[feature] == UNBINNED and chunk.categorical[feature]:
            chunk.bins[feature, slot] = _open_bin(chunk.edges[feature], x[feature])
    chunk.labels[slot] = y
    chunk.seen += 1


@inlined
def _insert_sorted(values: F32, size: int, value: float) -> None:
    """Add a value to the first `size`, which are in order. No branch depends on the data."""
    for i in range(size):
        values[i], value = min(values[i], value), max(values[i], value)
    values[size] = value


@inlined
def _cut_numbers(values: F32, edges: F32, sample: F32) -> None:
    """Put the edges at the quantiles of an evenly spaced sample."""
    present = 0
    for i in range(len(values)):
        present += int(not math.isnan(values[i]))
    size, credit = 0, 0
    for i in range(len(values)):
        credit += 0 if math.isnan(values[i]) else len(sample)
        if credit >= present > 0:
            credit %= present
            _insert_sorted(sample, size, values[i])
            size += 1
    for b in range(UNBINNED - 1 if size else 0):
        edges[b] = sample[((b + 1) * size - 1) // UNBINNED]
    previous = math.nan
    for b in range(UNBINNED - 1):
        edge = edges[b]
        if edge != previous and edge == edges[b + 1]:
            # A frequent value gets a bin to itself, apart from rare smaller ones.
            edges[b] = np.nextafter(edge, np.float32(-np.inf))
        previous = edge


@inlined
def _cut_categories(chunk: Chunk, feature: int) -> None:
    """Give bins to categories as they are met, which favours the frequent ones."""
    for slot in range(filled(chunk)):
        value = chunk.values[feature, slot]
        found = bin_of(chunk, feature, value)
        if found == UNBINNED:
            found = _open_bin(chunk.edges[feature], value)
        chunk.bins[feature, slot] = found


@kernel
def cut_bins(chunk: Chunk) -> None:
    """Fit the bins to the rows at hand, and put those rows into them."""
    for feature in range(len(chunk.categorical)):
        edges = chunk.edges[feature]
        edges.fill(math.nan)
        if chunk.categorical[feature]:
            _cut_categories(chunk, feature)
            continue
        values, bins = chunk.values[feature][: filled(chunk)], chunk.bins[feature]
        _cut_numbers(values, edges, chunk.sample)
        for slot in range(len(values)):
            bins[slot] = bin_of(chunk, feature, values[slot])
