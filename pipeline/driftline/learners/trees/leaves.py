"""Leaves that predict by naive Bayes or by majority, whichever has lately been right more often."""

import math

import numpy as np

from driftline.kernels.arrays import F64, I32, I64, F64x2, Flags, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import argmax, copy_into, normalise
from driftline.kernels.state import State
from driftline.learners.trees.categories import (
    Categories,
    add_categories,
    add_evidence,
    forget_values,
    resize_categories,
)
from driftline.learners.trees.gaussians import (
    BYTES_PER_CELL,
    INHERITED,
    Gaussians,
    add_values,
    inherit,
    log_density,
    pool,
    refresh,
    resize_gaussians,
)

_INHERITED_MIX = 32.0
"""How many examples the class mix of its branch is worth to a new leaf."""
_STALE = 1.125
"""Densities are worked out again when their examples have grown by this factor."""
_FADING = 0.99
_ENTRIES_PER_LEAF = 64
_FEWEST_LEAVES = 4


class Leaves(State):
    classes: int
    live: int
    opened: int
    in_use: Flags
    counts: F64x2
    seen: I64
    """Examples learned, which leaves out what a leaf inherited."""
    bayes_lead: F64
    """A fading count of how much more often naive Bayes was right than the majority."""
    pool_due: F64
    refresh_due: F64x2
    split_due: I64
    best_feature: I32
    """With `best_gain`, the outcome of the last attempt to split."""
    best_gain: F64
    gaussians: Gaussians
    categories: Categories
    mix: F64


def _roomy(size: int) -> int:
    """At most a quarter more than `size`, so that a run of new classes seldom moves the arrays."""
    step = 1 << max(size.bit_length() - 3, 0)
    return -(-size // step) * step


def plan_leaves(categorical: Flags, classes: int, most: int, budget: float) -> tuple[int, ...]:
    """Room for leaves, classes, numeric features and category entries within `budget` bytes."""
    nominal = int(categorical.sum())
    classes, numeric = _roomy(max(classes, 2)), _roomy(len(categorical) - nominal)
    entries = 0
    if nominal:
        wanted = max(_ENTRIES_PER_LEAF * most, 4096 * _roomy(nominal))
        entries = max(min(wanted, int(budget / 2 / (4 * classes + 28))), 64)
    each = (classes * BYTES_PER_CELL + 16) * numeric + 16 * classes + 1200
    fitting = int((budget - entries * (4 * classes + 28)) / each)
    return min(most, max(fitting, _FEWEST_LEAVES)), classes, numeric, entries


def resize_leaves(leaves: Leaves, plan: tuple[int, ...]) -> None:
    """Take on a plan. Leaves in use move to the first places, in their order."""
    size, classes, numeric, entries = plan
    kept = np.flatnonzero(leaves.in_use)
    for name in ("seen", "bayes_lead", "pool_due", "split_due", "best_feature", "best_gain"):
        setattr(leaves, name, grown(getattr(leaves, name)[kept], size))
    leaves.in_use = grown(leaves.in_use[kept], size)
    leaves.counts = grown(leaves.counts[kept], (size, classes))
    leaves.refresh_due = grown(leaves.refresh_due[kept], (size, classes))
    leaves.mix = np.zeros(classes)
    resize_gaussians(leaves.gaussians, kept, (size, classes, numeric))
    categories = leaves.categories
    categories.first = grown(categories.first[kept], size)
    categories.serials = grown(categories.serials[kept], size)
    resize_categories(categories, entries, classes)


@kernel
def open_leaf(leaves: Leaves, parent: int, examples: F64) -> int:
    """A new leaf that starts from `parent`'s beliefs, of whose `examples` it takes over so many."""
    leaf = 0
    while leaves.in_use[leaf]:
        leaf += 1
    leaves.in_use[leaf] = True
    leaves.live += 1
    leaves.opened += 1
    leaves.categories.serials[leaf] = leaves.opened
    leaves.seen[leaf] = leaves.split_due[leaf] = 0
    leaves.best_gain[leaf] = leaves.bayes_lead[leaf] = 0.0
    total = 0.0
    for y in range(leaves.classes):
        total += examples[y]
    for y in range(leaves.counts.shape[1]):
        share = examples[y] if y < leaves.classes else 0.0
        leaves.counts[leaf, y] = share * (_INHERITED_MIX / max(total, _INHERITED_MIX))
        inherit(leaves.gaussians, leaf, parent, y, min(share, INHERITED))
    _refresh_all(leaves, leaf)
    return leaf


@kernel
def close_leaf(leaves: Leaves, leaf: int) -> None:
    forget_values(leaves.categories, leaf, math.inf)
    leaves.in_use[leaf] = False
    leaves.live -= 1


@kernel
def _refresh_all(leaves: Leaves, leaf: int) -> None:
    pool(leaves.gaussians, leaf, leaves.classes)
    for y in range(leaves.classes):
        leaves.refresh_due[leaf, y] = leaves.counts[leaf, y] * _STALE
        if leaves.counts[leaf, y] > 0:
            refresh(leaves.gaussians, leaf, y)
    leaves.pool_due[leaf] = leaves.seen[leaf] * 1.5


@inlined
def trusts_bayes(leaves: Leaves, leaf: int) -> bool:
    return bool(leaves.bayes_lead[leaf] >= 0)


@inlined
def majority(leaves: Leaves, leaf: int) -> int:
    return argmax(leaves.counts[leaf][: leaves.classes])


@inlined
def class_mix(leaves: Leaves, leaf: int, proba: F64) -> None:
    copy_into(proba, leaves.counts[leaf][: len(proba)])
    normalise(proba)


@kernel
def bayes_scores(leaves: Leaves, leaf: int, x: F64, scores: F64) -> int:
    """Fill `scores` with naive Bayes' log-weights, and return the best class."""
    counts, gaussians = leaves.counts[leaf], leaves.gaussians
    for y in range(len(scores)):
        scores[y] = -math.inf
        if counts[y] > 0:
            scores[y] = math.log(counts[y]) + log_density(gaussians, leaf, y)
    if len(leaves.categories.features):
        class_mix(leaves, leaf, leaves.mix[: len(scores)])
        add_evidence(leaves.categories, leaf, x, leaves.mix, scores)
    best = argmax(scores)
    if scores[best] == -math.inf:
        scores[:] = 0.0
    return best


@kernel
def teach_leaf(leaves: Leaves, leaf: int, x: F64, y: int, bayes_guess: int) -> bool:
    """Learn an example, and say whether the leaf would have got it wrong."""
    majority_guess = majority(leaves, leaf)
    wrong = (bayes_guess if trusts_bayes(leaves, leaf) else majority_guess) != y
    if bayes_guess != majority_guess:
        won = int(bayes_guess == y) - int(majority_guess == y)
        leaves.bayes_lead[leaf] = leaves.bayes_lead[leaf] * _FADING + won
    leaves.counts[leaf, y] += 1
    leaves.seen[leaf] += 1
    add_values(leaves.gaussians, leaf, y)
    if len(leaves.categories.features):
        add_categories(leaves.categories, leaf, x, y)
    if leaves.seen[leaf] > leaves.pool_due[leaf]:
        _refresh_all(leaves, leaf)
    elif leaves.counts[leaf, y] > leaves.refresh_due[leaf, y]:
        leaves.refresh_due[leaf, y] = leaves.counts[leaf, y] * _STALE
        refresh(leaves.gaussians, leaf, y)
    return wrong
