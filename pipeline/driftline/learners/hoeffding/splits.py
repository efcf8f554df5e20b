"""The search for a leaf's best split, by information gain. Gains are in nats an example."""

import math

import numpy as np

from driftline.events.schema import MAX_CODES
from driftline.kernels.arrays import F64, I32, U64, F64x2
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import add_up, copy_into
from driftline.kernels.state import State
from driftline.learners.hoeffding.categories import NO_ENTRY, code_of, feature_of, widened
from driftline.learners.hoeffding.leaves import Leaves
from driftline.learners.parts.bits import put
from driftline.learners.trees.nodes import SET_WORDS

_GRID = 8
_CANDIDATES = _GRID + 4
"""Thresholds tried: an even grid, and both ends of the two rarest classes."""
_ENOUGH_FOR_ENDS = 3
_RANKS = 32


class SplitSearch(State):
    """The left branch is for the rows that pass the test."""

    feature: int
    gain: float
    runner_up: float
    """The best gain of any other feature."""
    threshold: float
    """NaN for a categorical split, which sends the codes in `members` left."""
    members: U64
    left: F64
    """The examples of each class that the best split sends left."""
    right: F64
    thresholds: F64
    below: F64x2
    totals: F64
    ranked: F64x2
    values_ranked: F64
    ranks: I32

    def resize(self, classes: int, any_categorical: bool) -> None:
        self.members = np.zeros(SET_WORDS, np.uint64)
        self.left, self.right, self.totals = np.zeros((3, classes))
        self.thresholds = np.zeros(_CANDIDATES)
        self.below = np.zeros((_CANDIDATES, classes))
        self.ranked = np.zeros((_RANKS if any_categorical else 0, classes))
        self.values_ranked = np.zeros(_RANKS)
        self.ranks = np.zeros(MAX_CODES if any_categorical else 0, np.int32)


@inlined
def _x_log_x(value: float) -> float:
    return value * math.log(value) if value > 1e-9 else 0.0


@kernel
def information(counts: F64) -> float:
    """The entropy of `counts`, times their sum."""
    total, parts = 0.0, 0.0
    for count in counts:
        total += count
        parts += _x_log_x(count)
    return _x_log_x(total) - parts


@kernel
def _information_after(left: F64, totals: F64) -> float:
    """What is left of `information(totals)` once `left` is split off."""
    left_size, size, parts = 0.0, 0.0, 0.0
    for y in range(len(totals)):
        left_size += left[y]
        size += totals[y]
        parts += _x_log_x(left[y]) + _x_log_x(totals[y] - left[y])
    if min(left_size, size - left_size) < 1:
        return math.inf
    return _x_log_x(left_size) + _x_log_x(size - left_size) - parts


@inlined
def _offer(search: SplitSearch, feature: int, gain: float, left: F64, totals: F64) -> bool:
    """Record a feature's best split, and say whether it is the best so far."""
    if not gain > search.gain:
        search.runner_up = max(search.runner_up, gain)
        return False
    search.feature, search.gain, search.runner_up = feature, gain, search.gain
    for y in range(len(totals)):
        search.left[y], search.right[y] = left[y], max(totals[y] - left[y], 0.0)
    return True


@inlined
def _normal_cdf(z: float) -> float:
    """Up to scale and shift, within 2%: enough to rank thresholds, and cheaper than `erf`."""
    z *= 0.77 + 0.2 * z * z
    return z / math.sqrt(1 + z * z)


@kernel
def _propose_thresholds(search: SplitSearch, leaves: Leaves, leaf: int, f: int) -> bool:
    """Fill `thresholds`, unless the feature has not varied."""
    gaussians, thresholds = leaves.gaussians, search.thresholds
    count, low, high = gaussians.count[leaf], gaussians.low[leaf], gaussians.high[leaf]
    least, most, rarest, next_rarest = math.inf, -math.inf, -1, -1
    for y in range(leaves.classes):
        least, most = min(least, low[y, f]), max(most, high[y, f])
        if count[y, f] >= _ENOUGH_FOR_ENDS and low[y, f] <= high[y, f]:
            if rarest < 0 or count[y, f] < count[rarest, f]:
                rarest, next_rarest = y, rarest
            elif next_rarest < 0 or count[y, f] < count[next_rarest, f]:
                next_rarest = y
    if not least < most:
        return False
    centre = gaussians.pooled_mean[leaf, f]
    radius = 2.5 / gaussians.pooled_scale[leaf, f]
    start, stop = max(least, centre - radius), min(most, centre + radius)
    for i in range(_CANDIDATES):
        thresholds[i] = start + (stop - start) * (i + 1) / (_GRID + 1)
    for i, y in enumerate((rarest, next_rarest)):
        if y >= 0:
            # A class reaches past its extremes by about the mean gap between its examples.
            margin = (high[y, f] - low[y, f]) / count[y, f]
            thresholds[_GRID + 2 * i] = low[y, f] - (margin or (low[y, f] - least) / count[y, f])
            thresholds[_GRID + 2 * i + 1] = high[y, f] + margin
    return True


@kernel
def _count_below(search: SplitSearch, leaves: Leaves, leaf: int, f: int, y: int) -> None:
    """A class's examples under each threshold, taking it as normal between its extremes."""
    gaussians = leaves.gaussians
    low, high = gaussians.low[leaf, y, f], gaussians.high[leaf, y, f]
    count = gaussians.count[leaf, y, f] if low <= high else 0.0
    mean, scale = gaussians.mean[leaf, y, f], math.sqrt(count / gaussians.squares[leaf, y, f])
    floor = _normal_cdf((low - mean) * scale)
    span = _normal_cdf((high - mean) * scale) - floor
    search.totals[y] = count
    for i in range(_CANDIDATES):
        threshold, share = search.thresholds[i], 0.5
        if threshold < low or threshold >= high:
            share = 1.0 if threshold >= high else 0.0
        elif span > 0:
            share = (_normal_cdf((threshold - mean) * scale) - floor) / span
        search.below[i, y] = count * share


@kernel
def _search_numeric(search: SplitSearch, leaves: Leaves, leaf: int, f: int, size: float) -> None:
    if not _propose_thresholds(search, leaves, leaf, f):
        return
    totals = search.totals[: leaves.classes]
    for y in range(leaves.classes):
        _count_below(search, leaves, leaf, f, y)
    best, least = 0, math.inf
    for i in range(_CANDIDATES):
        after = _information_after(search.below[i], totals)
        if after < least:
            best, least = i, after
    gain = (information(totals) - least) / size
    if _offer(search, leaves.gaussians.features[f], gain, search.below[best], totals):
        search.threshold = search.thresholds[best]


@kernel
def _rank_values(search: SplitSearch, leaves: Leaves, leaf: int, feature: int) -> int:
    """Bin a feature's values by their odds for the majority class; return how many there are."""
    categories, pivot, values = leaves.categories, leaves.majority[leaf], 0
    for y in range(leaves.classes):
        search.totals[y] = 0.0
        for rank in range(_RANKS):
            search.ranked[rank, y] = search.values_ranked[rank] = 0.0
    entry = widened(categories.first[leaf])
    while entry != NO_ENTRY:
        if feature_of(categories, entry) == feature:
            counts, total = categories.counts[entry], categories.totals[entry]
            rank = int(math.sqrt(1 - counts[pivot] / total) * (_RANKS - 1))
            search.ranks[code_of(categories, entry)] = rank
            for y in range(leaves.classes):
                search.ranked[rank, y] += counts[y]
                search.totals[y] += counts[y]
            search.values_ranked[rank] += 1
            values += 1
        entry = categories.next_in_leaf[entry]
    return values


@kernel
def _search_categorical(
    search: SplitSearch, leaves: Leaves, leaf: int, feature: int, size: float
) -> None:
    """The best cut of the ranked values: for two classes, the best subset (Breiman, 1984)."""
    values = _rank_values(search, leaves, leaf, feature)
    totals, running, left = search.totals[: leaves.classes], search.below[0], search.below[1]
    running[:] = 0.0
    best, least, chosen = 0, math.inf, 0.0
    for rank in range(_RANKS - 1):
        if search.values_ranked[rank]:
            chosen += search.values_ranked[rank]
            for y in range(leaves.classes):
                running[y] += search.ranked[rank, y]
            # Without this penalty for listing the subset, any field of ids would seem to gain.
            description_length = (
                _x_log_x(1.0 * values) - _x_log_x(chosen) - _x_log_x(values - chosen)
            )
            after = _information_after(running, totals) + description_length
            if after < least:
                best, least = rank, after
                copy_into(left, running)
    gain = (information(totals) - least) / size
    if _offer(search, feature, gain, left, totals):
        _set_members(search, leaves, leaf, best)


@kernel
def _set_members(search: SplitSearch, leaves: Leaves, leaf: int, last_rank: int) -> None:
    """Make the smaller side the left one, so that unseen values go with the larger."""
    categories, excess = leaves.categories, add_up(search.left) - add_up(search.right)
    if excess > 0:
        for y in range(leaves.classes):
            search.left[y], search.right[y] = search.right[y], search.left[y]
    search.threshold = math.nan
    search.members[:] = 0
    entry = widened(categories.first[leaf])
    while entry != NO_ENTRY:
        code = code_of(categories, entry)
        on_left = (search.ranks[code] <= last_rank) != (excess > 0)
        if on_left and feature_of(categories, entry) == search.feature:
            put(search.members, code, True)
        entry = categories.next_in_leaf[entry]


@kernel
def find_split(search: SplitSearch, leaves: Leaves, leaf: int, size: float) -> None:
    """Fill `search` with the best split of a leaf of `size` examples; a gain of 0 means none."""
    search.feature, search.gain, search.runner_up = 0, 0.0, 0.0
    for f in range(len(leaves.gaussians.features)):
        _search_numeric(search, leaves, leaf, f, size)
    for feature in leaves.categories.features:
        _search_categorical(search, leaves, leaf, feature, size)
