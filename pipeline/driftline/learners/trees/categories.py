"""What each leaf knows of the categorical features: class counts for the values it has seen.

All leaves share one hash table, so a leaf pays only for the values that reach it. When the table
is full, the values seen least often make room.
"""

import math

import numpy as np

from driftline.events.schema import MAX_CODES, MAX_FEATURES
from driftline.kernels.arrays import F32, F64, I32, I64, U64, F32x2, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import mix
from driftline.kernels.state import State

NO_ENTRY = 0
SET_WORDS = MAX_CODES // 64
"""The words of a bit set of category codes."""
_SMOOTHING = 4.0
"""How many examples a leaf's class mix is worth to the class mix of one value."""


class Categories(State):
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
    """Names each leaf in the keys: its place may change, and may be reused."""
    free: int
    used: int
    """No entry above this has ever been taken."""
    product: F64


def resize_categories(categories: Categories, entries: int, classes: int) -> None:
    """Entries in use stay, even where that is more than `entries`."""
    used = categories.used + 1
    entries = max(entries, used)
    for name in ("keys", "next_in_bucket", "next_in_leaf", "totals"):
        setattr(categories, name, grown(getattr(categories, name)[:used], entries))
    categories.counts = grown(categories.counts[:used], (entries, classes))
    categories.product = grown(categories.product, classes)
    if used == 1:
        categories.buckets = grown(categories.buckets[:0], 1 << (entries // 2).bit_length())


@inlined
def code_of(categories: Categories, entry: int) -> int:
    return int(categories.keys[entry] % MAX_CODES)


@inlined
def feature_of(categories: Categories, entry: int) -> int:
    return int(categories.keys[entry] // MAX_CODES % MAX_FEATURES)


@inlined
def _key(categories: Categories, leaf: int, feature: int, code: int) -> int:
    return int((categories.serials[leaf] * MAX_FEATURES + feature) * MAX_CODES + code)


@inlined
def _bucket(categories: Categories, key: int) -> int:
    return mix(key) & (len(categories.buckets) - 1)


@inlined
def _find(categories: Categories, key: int) -> int:
    entry = categories.buckets[_bucket(categories, key)]
    while entry != NO_ENTRY and categories.keys[entry] != key:
        entry = categories.next_in_bucket[entry]
    return int(entry)


@inlined
def _link(categories: Categories, entry: int, leaf: int, key: int) -> None:
    bucket = _bucket(categories, key)
    categories.keys[entry] = key
    categories.next_in_bucket[entry], categories.buckets[bucket] = categories.buckets[bucket], entry
    categories.next_in_leaf[entry], categories.first[leaf] = categories.first[leaf], entry


@inlined
def _unlink(categories: Categories, entry: int) -> None:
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
def forget_values(categories: Categories, leaf: int, up_to: float) -> int:
    """Free a leaf's entries that hold at most `up_to` examples, and return how many."""
    entry, freed = categories.first[leaf], 0
    categories.first[leaf] = NO_ENTRY
    while entry != NO_ENTRY:
        following = categories.next_in_leaf[entry]
        if categories.totals[entry] <= up_to:
            _unlink(categories, entry)
            categories.next_in_leaf[entry], categories.free = categories.free, entry
            freed += 1
        else:
            categories.next_in_leaf[entry], categories.first[leaf] = categories.first[leaf], entry
        entry = following
    return freed


@inlined
def is_member(members: U64, code: int) -> bool:
    return bool((members[code >> 6] >> np.uint64(code & 63)) & np.uint64(1))


@kernel
def hand_down(
    categories: Categories, leaf: int, feature: int, members: U64, children: tuple[int, int]
) -> None:
    """Give the entries of the feature that splits a leaf to its children, where they stay true."""
    entry = categories.first[leaf]
    categories.first[leaf] = NO_ENTRY
    while entry != NO_ENTRY:
        following, code, owner = categories.next_in_leaf[entry], code_of(categories, entry), leaf
        if feature_of(categories, entry) == feature:
            owner = children[0] if is_member(members, code) else children[1]
        _unlink(categories, entry)
        _link(
            categories, entry, owner, _key(categories, owner, feature_of(categories, entry), code)
        )
        entry = following


@kernel
def _new_entry(categories: Categories, leaf: int, key: int) -> int:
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
def add_categories(categories: Categories, leaf: int, x: F64, y: int) -> None:
    for feature in categories.features:
        if x[feature] == x[feature]:
            key = _key(categories, leaf, feature, int(x[feature]))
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
def add_evidence(categories: Categories, leaf: int, x: F64, mix_of: F64, scores: F64) -> None:
    """Add log P(class | value) / P(class) for each value of `x`; `mix_of` is the leaf's P(class).

    A value that the leaf has not seen says nothing. Ratios are multiplied sixteen at a time,
    which spares most logarithms and cannot overflow.
    """
    features, product = categories.features, categories.product
    for start in range(0, len(features), 16):
        product[:] = 1.0
        for feature in features[start : start + 16]:
            if x[feature] == x[feature]:
                entry = _find(categories, _key(categories, leaf, feature, int(x[feature])))
                counts = categories.counts[entry]
                for y in range(len(scores)):
                    product[y] *= counts[y] / mix_of[y] + _SMOOTHING
        for y in range(len(scores)):
            if scores[y] > -math.inf:
                scores[y] += math.log(product[y])
