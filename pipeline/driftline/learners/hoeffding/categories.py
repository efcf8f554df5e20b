"""What each leaf knows of the categorical features: class counts for the values it has seen.

All leaves share one hash table, so a leaf pays only for the values that reach it. When the table
is full, the values seen least often are evicted.
"""

import math
from typing import Any

import numpy as np

from driftline.events.schema import MAX_CODES, MAX_FEATURES
from driftline.kernels.arrays import F32, F64, I32, I64, U64, F32x2, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.state import State, scratch
from driftline.learners.parts.bits import has

widened: Any = np.int64
"""Spares compiling a callee once more, for a narrower integer."""

NO_ENTRY = 0
_SMOOTHING = 2.0
"""Added to both an observed and an expected count, so that a rare value says little."""


class CategoryCounts(State):
    features: I64
    """The column of each categorical feature."""
    buckets: I32
    keys: I64
    next_in_bucket: I32
    next_in_leaf: I32
    """Also links the free entries."""
    counts: F32x2
    totals: F32
    first: I32
    """Each leaf's first entry."""
    serials: I64
    """Identifies each leaf in the keys, since its position may change, and may be reused."""
    free: int
    used: int
    """No entry above this has ever been taken."""
    observed: F64 = scratch()
    expected: F64 = scratch()
    found: I32 = scratch()
    """For each feature, the entry that was last looked up: learning needs it again."""

    def resize(self, entries: int, classes: int) -> None:
        """Entries in use stay, even where that is more than `entries`."""
        used = self.used + 1
        entries = max(entries, used)
        for name in ("keys", "next_in_bucket", "next_in_leaf", "totals"):
            setattr(self, name, grown(getattr(self, name)[:used], entries))
        self.counts = grown(self.counts[:used], (entries, classes))
        self.observed, self.expected = np.zeros((2, classes))
        if used == 1:
            self.found = np.zeros(MAX_FEATURES, np.int32)
            self.buckets = grown(self.buckets[:0], entries)

    def rebuilt(self, kept: I64, entries: int, classes: int) -> "CategoryCounts":
        """A table of `entries` with the commonest values of the kept features, renumbered."""
        new = CategoryCounts(first=np.zeros_like(self.first), serials=self.serials)
        if not entries:
            return new
        new.resize(entries, classes)
        serials, features = np.divmod(self.keys // MAX_CODES, MAX_FEATURES)
        chosen = np.flatnonzero((self.keys != 0) & np.isin(features, kept))
        chosen = chosen[np.argsort(-self.totals[chosen], kind="stable")[: entries - 1]]
        new.used, taken = len(chosen), slice(1, len(chosen) + 1)
        new.counts[taken], new.totals[taken] = self.counts[chosen], self.totals[chosen]
        new.keys[taken] = (self.keys + (kept.searchsorted(features) - features) * MAX_CODES)[chosen]
        by_serial = self.serials.argsort()
        _link_all(new, by_serial[self.serials.searchsorted(serials[chosen], sorter=by_serial)])
        return new


@inlined
def code_of(categories: CategoryCounts, entry: int) -> int:
    return int(categories.keys[entry] % MAX_CODES)


@inlined
def feature_of(categories: CategoryCounts, entry: int) -> int:
    return int(categories.keys[entry] // MAX_CODES % MAX_FEATURES)


@inlined
def _key(categories: CategoryCounts, leaf: int, feature: int, code: int) -> int:
    return int((categories.serials[leaf] * MAX_FEATURES + feature) * MAX_CODES + code)


@inlined
def _bucket(categories: CategoryCounts, key: int) -> int:
    """Fibonacci hashing."""
    spread = np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)
    return int(widened(spread * np.uint64(len(categories.buckets)) >> np.uint64(32)))


@inlined
def _find(categories: CategoryCounts, key: int) -> int:
    entry = categories.buckets[_bucket(categories, key)]
    while entry != NO_ENTRY and categories.keys[entry] != key:
        entry = categories.next_in_bucket[entry]
    return int(entry)


@inlined
def _link(categories: CategoryCounts, entry: int, leaf: int, key: int) -> None:
    bucket = _bucket(categories, key)
    categories.keys[entry] = key
    categories.next_in_bucket[entry], categories.buckets[bucket] = categories.buckets[bucket], entry
    categories.next_in_leaf[entry], categories.first[leaf] = categories.first[leaf], entry


@kernel
def _link_all(categories: CategoryCounts, leaves: I64) -> None:
    for entry in range(1, categories.used + 1):
        _link(categories, entry, leaves[entry - 1], categories.keys[entry])


@inlined
def _unlink(categories: CategoryCounts, entry: int) -> None:
    """Take an entry out of its bucket."""
    bucket, after = _bucket(categories, categories.keys[entry]), categories.next_in_bucket[entry]
    before = categories.buckets[bucket]
    if before == entry:
        categories.buckets[bucket] = after
        return
    while categories.next_in_bucket[before] != entry:
        before = categories.next_in_bucket[before]
    categories.next_in_bucket[before] = after


@kernel
def forget_values(categories: CategoryCounts, leaf: int, up_to: float) -> int:
    """Free a leaf's entries that hold at most `up_to` examples, and return how many."""
    entry, freed = widened(categories.first[leaf]), 0
    categories.first[leaf] = NO_ENTRY
    while entry != NO_ENTRY:
        following = categories.next_in_leaf[entry]
        if categories.totals[entry] <= up_to:
            _unlink(categories, entry)
            categories.keys[entry] = 0
            categories.next_in_leaf[entry], categories.free = categories.free, entry
            freed += 1
        else:
            categories.next_in_leaf[entry], categories.first[leaf] = categories.first[leaf], entry
        entry = following
    return freed


@kernel
def move_to_children(
    categories: CategoryCounts, leaf: int, feature: int, members: U64, children: tuple[int, int]
) -> None:
    """Give the entries of the feature that splits a leaf to its children, where they stay true."""
    entry = widened(categories.first[leaf])
    categories.first[leaf] = NO_ENTRY
    while entry != NO_ENTRY:
        following, code, owner = categories.next_in_leaf[entry], code_of(categories, entry), leaf
        if feature_of(categories, entry) == feature:
            owner = children[0] if has(members, code) else children[1]
        _unlink(categories, entry)
        _link(
            categories, entry, owner, _key(categories, owner, feature_of(categories, entry), code)
        )
        entry = following


@kernel
def _new_entry(categories: CategoryCounts, leaf: int, key: int) -> int:
    if categories.free == NO_ENTRY and categories.used == len(categories.keys) - 1:
        freed, up_to = 0, 1.0
        while freed * 4 < categories.used:
            for other in range(len(categories.first)):
                freed += forget_values(categories, other, up_to)
            up_to *= 2
    entry = categories.free
    if entry == NO_ENTRY:
        categories.used += 1
        entry = categories.used
    else:
        categories.free = categories.next_in_leaf[entry]
    categories.counts[entry][:] = 0
    categories.totals[entry] = 0
    _link(categories, entry, leaf, key)
    return entry


@kernel
def add_categories(categories: CategoryCounts, leaf: int, x: F64, y: int) -> None:
    for feature in categories.features:
        if x[feature] == x[feature]:
            key = _key(categories, leaf, feature, int(x[feature]))
            entry = categories.found[feature]
            if categories.keys[entry] != key:
                entry = _find(categories, key)
            if entry == NO_ENTRY:
                entry = _new_entry(categories, leaf, key)
            categories.counts[entry, y] += 1
            categories.totals[entry] += 1
            if categories.totals[entry] > 2**22:  # float32 counts no further than 2**24
                categories.totals[entry] /= 2
                for other in range(categories.counts.shape[1]):
                    categories.counts[entry, other] /= 2


@kernel
def add_evidence(categories: CategoryCounts, leaf: int, x: F64, mix: F64, evidence: F64) -> None:
    """For each value of `x`, add the log of its observed over its expected count in each class.

    The leaf's class `mix` gives the expected count, so a value that is new says nothing.
    Factors are multiplied 32 at a time, which spares most logarithms and cannot overflow.
    """
    features, observed, expected = categories.features, categories.observed, categories.expected
    for start in range(0, len(features), 32):
        for y in range(len(evidence)):
            observed[y] = expected[y] = 1.0
        for feature in features[start : start + 32]:
            value = x[np.uint64(feature)]
            if value == value:
                entry = np.uint64(_find(categories, _key(categories, leaf, feature, int(value))))
                categories.found[np.uint64(feature)] = entry
                counts, total = categories.counts[entry], categories.totals[entry]
                for y in range(len(evidence)):
                    observed[y] *= counts[y] + _SMOOTHING
                    expected[y] *= total * mix[y] + _SMOOTHING
        for y in range(len(evidence)):
            evidence[y] += math.log(observed[y] / expected[y])
