"""The search for the best test at one node of a tree, by Gini impurity.

The *purity* of a set of rows is the sum of its squared class counts over its size. A split's gain
is the purity of its two sides less that of the whole.
"""

import math

import numpy as np

from driftline.kernels.arrays import F32, F64, I32, F32x2
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.state import State
from driftline.learners.aodcs.chunk import BINS, UNBINNED, Chunk

_MOST_REFINED = 128
_ROUNDING = 1e-6


class Search(State):
    """The test `low < x[feature] <= high` that is best so far, and the scratch space to find it."""

    feature: int
    bin: int
    low: float
    high: float
    purity: float
    classes: int
    """How many classes the node has. They are numbered afresh, so absent ones cost nothing."""
    labels: I32
    totals: F32
    histogram: F32x2
    inside: F32
    inside_squares: F32
    outside_squares: F32
    counts: F32
    close_values: F64
    close_labels: I32


def new_search(rows: int) -> Search:
    return Search(
        labels=np.zeros(rows),
        inside=np.zeros(BINS),
        inside_squares=np.zeros(BINS),
        outside_squares=np.zeros(BINS),
        close_values=np.zeros(_MOST_REFINED),
        close_labels=np.zeros(_MOST_REFINED),
    )


def grow_search(search: Search, classes: int) -> None:
    search.totals = np.zeros(classes, np.float32)
    search.counts = np.zeros(classes, np.float32)
    search.histogram = np.zeros((classes, BINS), np.float32)


@inlined
def _number_classes(search: Search, chunk: Chunk, rows: I32, counts: F32) -> float:
    """Number the node's classes from zero, and give its purity."""
    search.classes, squares = 0, 0.0
    for label in range(len(counts)):
        if counts[label]:
            search.counts[label] = search.classes
            search.totals[search.classes] = counts[label]
            search.classes += 1
            squares += counts[label] ** 2
    for i in range(len(rows)):
        search.labels[i] = search.counts[chunk.labels[rows[i]]]
    return squares / len(rows)


@kernel
def _scan_feature(search: Search, chunk: Chunk, rows: I32, feature: int) -> None:
    """Try `x <= edge` for each edge of a numeric feature, or `x = value` for each category."""
    histogram, bins, labels = search.histogram, chunk.bins[feature], search.labels
    inside, squares, others = search.inside, search.inside_squares, search.outside_squares
    for b in range(BINS):
        inside[b] = squares[b] = others[b] = 0
    for i in range(len(rows)):
        histogram[np.uint32(labels[i]), bins[np.uint32(rows[i])]] += np.float32(1)
    for label in range(search.classes):
        counts, total = histogram[label], search.totals[label]
        if not chunk.categorical[feature]:
            running = np.float32(0)
            for b in range(BINS):
                running += counts[b]
                counts[b] = running
        for b in range(len(counts)):
            count, counts[b] = counts[b], 0
            inside[b] += count
            squares[b] += count * count
            others[b] += (total - count) * (total - count)
    size, one = np.float32(len(rows)), np.float32(1)
    for b in range(len(inside)):
        squares[b] = squares[b] / max(inside[b], one) + others[b] / max(size - inside[b], one)
    best = search.purity
    for b in range(UNBINNED):
        if squares[b] > best:
            best = search.purity = squares[b]
            search.feature, search.bin = feature, b


@inlined
def _gather_close(search: Search, chunk: Chunk, rows: I32) -> int:
    """Sort the rows of the occupied bins on both sides of the cut, and count the rows below them.

    Gives how many were sorted: none, if they are too many.
    """
    bins, values = chunk.bins[search.feature], chunk.values[search.feature]
    first, last = 0, UNBINNED
    for row in rows:
        first = max(first, bins[row] if bins[row] <= search.bin else 0)
        last = min(last, bins[row] if bins[row] > search.bin else UNBINNED)
    for label in range(search.classes):
        search.counts[label] = 0
    close, labels, size = search.close_values, search.close_labels, 0
    for i in range(len(rows)):
        search.counts[search.labels[i]] += bins[rows[i]] < first
        if first <= bins[rows[i]] <= min(last, UNBINNED - 1):
            if size == len(close):
                return 0
            at, size = size, size + 1
            while at and close[at - 1] > values[rows[i]]:
                close[at], labels[at] = close[at - 1], labels[at - 1]
                at -= 1
            close[at], labels[at] = values[rows[i]], search.labels[i]
    return size


@kernel
def _refine(search: Search, chunk: Chunk, rows: I32) -> None:
    """Move a threshold from a bin's edge to the best gap nearby: a rare class fills no bin."""
    size = _gather_close(search, chunk, rows)
    counts, totals, close = search.counts, search.totals, search.close_values
    inside = squares = others = 0.0
    best = search.purity * (1 - _ROUNDING)
    if size and close[size - 1] <= search.high:
        search.high = math.inf  # all that fails the test is a missing value
    for label in range(search.classes):
        inside += counts[label]
        squares += counts[label] ** 2
        others += (totals[label] - counts[label]) ** 2
    for i in range(size - 1):
        label = search.close_labels[i]
        squares += 2 * counts[label] + 1
        others -= 2 * (totals[label] - counts[label]) - 1
        counts[label] += 1
        inside += 1
        purity = squares / inside + others / (len(rows) - inside)
        if purity > best and close[i] < close[i + 1]:
            best, search.high = purity, (close[i] + close[i + 1]) / 2
    search.purity = max(search.purity, best)


@kernel
def find_test(search: Search, chunk: Chunk, rows: I32, counts: F32, caution: float) -> float:
    """Leave the best test for `rows` in `search` and give its gain; zero if chance explains it."""
    whole = _number_classes(search, chunk, rows, counts)
    if search.classes < 2:
        return 0.0
    # A random split gains the impurity of one row on average. The spread about that is a
    # chi-square's, whose degrees of freedom are the classes less one.
    impurity = 1 - whole / len(rows)
    needed = impurity * (1 + caution / math.sqrt(search.classes - 1))
    if needed >= impurity * len(rows):
        return 0.0
    search.feature, search.purity = -1, whole + needed
    for feature in range(len(chunk.categorical)):
        _scan_feature(search, chunk, rows, feature)
    if search.feature < 0:
        return 0.0
    edge = chunk.edges[search.feature, search.bin]
    if chunk.categorical[search.feature]:
        search.low, search.high = edge - 0.5, edge
    else:
        search.low, search.high = -math.inf, math.inf if math.isnan(edge) else edge
        _refine(search, chunk, rows)
    return search.purity - whole
