"""Leaves that predict by naive Bayes, with its evidence weighted by recent accuracy.

Naive Bayes counts correlated features twice. So a leaf weighs the evidence against its class mix
by the one of `_WEIGHTS` that has been right most often; a weight of 0 predicts the majority.
"""

import math

import numpy as np

from driftline.events.schema import MAX_CODES
from driftline.kernels.arrays import F64, I32, I64, F64x2, Flags, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import add_up, argmax, copy_into, normalise
from driftline.kernels.state import State, scratch
from driftline.learners.hoeffding.categories import (
    CategoryCounts,
    add_categories,
    add_evidence,
    forget_values,
)
from driftline.learners.hoeffding.gaussians import (
    Gaussians,
    add_values,
    bytes_per_leaf,
    inherit,
    log_density,
    pool,
    refresh,
    standardise,
)

_INHERITED_MIX = 128.0
"""How many examples the class mix of its branch is worth to a new leaf."""
_REFRESH_GROWTH = 1.03
"""Densities are worked out again when their examples have grown by this factor."""
_WEIGHTS = (1.0, 0.4, 0.15, 0.0)
_HITS_DECAY = 0.993
_ABSENT = -1e9
"""The log-count of a class that a leaf has not seen: no evidence makes up for it."""
_LEAST_LOG_ODDS = -14.0
_LEAST_ODDS = math.exp(_LEAST_LOG_ODDS)
_ENTRIES_PER_LEAF = 16
_FEWEST_LEAVES = 4
_BY_LEAF = "in_use majority seen weight pool_due split_due best_feature best_gain"


class Leaves(State):
    classes: int
    live: int
    opened: int
    in_use: Flags
    counts: F64x2
    log_counts: F64x2
    """As of each class's last refresh."""
    majority: I64
    seen: I64
    """Examples learned, which leaves out what a leaf inherited."""
    hits: F64x2
    """For each weight, a decaying count of right predictions where the weights disagreed."""
    weight: F64
    pool_due: F64
    refresh_due: F64x2
    split_due: I64
    best_feature: I32
    """With `best_gain`, the outcome of the last attempt to split."""
    best_gain: F64
    gaussians: Gaussians
    categories: CategoryCounts
    mix: F64 = scratch()
    evidence: F64 = scratch()
    """Each class's log-likelihood of the current example."""

    def resize(self, plan: tuple[int, ...]) -> None:
        """Leaves in use move to the first places, in their order."""
        size, classes, numeric, entries = plan
        kept = np.flatnonzero(self.in_use)
        for name in _BY_LEAF.split():
            setattr(self, name, grown(getattr(self, name)[kept], size))
        for name in ("counts", "log_counts", "refresh_due"):
            setattr(self, name, grown(getattr(self, name)[kept], (size, classes)))
        self.hits = grown(self.hits[kept], (size, len(_WEIGHTS)))
        self.mix, self.evidence = np.zeros((2, classes))
        self.log_counts[: len(kept)][self.counts[: len(kept)] == 0] = _ABSENT
        self.gaussians.resize(kept, size, classes, numeric)
        categories = self.categories
        categories.first = grown(categories.first[kept], size)
        categories.serials = grown(categories.serials[kept], size)
        if entries:
            categories.resize(entries, classes)

    def keep_features(self, kept: I64, plan: tuple[int, ...]) -> None:
        """Call `resize` next, with the same plan."""
        _, classes, _, entries = plan
        self.gaussians.keep_features(kept)
        self.categories = self.categories.rebuilt(kept, entries, classes)
        stays = np.isin(self.best_feature, kept)
        self.best_feature[:] = kept.searchsorted(self.best_feature) * stays
        self.best_gain *= stays


def _capacity(size: int) -> int:
    """At most a quarter more than `size`, so that a run of new fields seldom moves the arrays."""
    step = 1 << max(size.bit_length() - 3, 0)
    return -(-size // step) * step


def plan_leaves(categorical: Flags, classes: int, most: int, budget: float) -> tuple[int, ...]:
    """How many leaves, classes, numeric features and category entries fit in `budget` bytes."""
    categorical_count = int(categorical.sum())
    classes = 1 << max(classes - 1, 1).bit_length()
    numeric = _capacity(len(categorical) - categorical_count)
    entries = 0
    if categorical_count:
        wanted = max(_ENTRIES_PER_LEAF * most, MAX_CODES * _capacity(categorical_count + 1))
        entries = max(min(wanted, int(budget / 2 / (4 * classes + 28))), 64)
    each = bytes_per_leaf(classes, numeric) + 24 * classes + 1200
    fitting = int((budget - entries * (4 * classes + 28)) / each)
    return min(most, max(fitting, _FEWEST_LEAVES)), classes, numeric, entries


@kernel
def open_leaf(leaves: Leaves, parent: int, split: int, examples: F64) -> int:
    """A new leaf that starts from `parent`'s statistics, and takes `examples` of each class."""
    leaf = 0
    while leaves.in_use[leaf]:
        leaf += 1
    leaves.in_use[leaf] = True
    leaves.live += 1
    leaves.opened += 1
    leaves.categories.serials[leaf] = leaves.opened
    leaves.seen[leaf] = leaves.split_due[leaf] = 0
    leaves.best_gain[leaf] = 0.0
    total = add_up(examples[: leaves.classes])
    leaves.weight[leaf] = leaves.weight[parent] if total else _WEIGHTS[0]
    for i in range(len(_WEIGHTS)):
        leaves.hits[leaf, i] = leaves.hits[parent, i] / 2 if total else 0.0
    for y in range(leaves.counts.shape[1]):
        share = examples[y] if y < leaves.classes else 0.0
        leaves.counts[leaf, y] = share * (_INHERITED_MIX / max(total, _INHERITED_MIX))
        inherit(leaves.gaussians, leaf, parent, y, share, split)
    leaves.majority[leaf] = argmax(leaves.counts[leaf])
    _refresh_all(leaves, leaf)
    return leaf


@kernel
def close_leaf(leaves: Leaves, leaf: int) -> None:
    forget_values(leaves.categories, leaf, math.inf)
    leaves.in_use[leaf] = False
    leaves.live -= 1


@inlined
def _refresh_class(leaves: Leaves, leaf: int, y: int) -> None:
    count = leaves.counts[leaf, y]
    leaves.refresh_due[leaf, y] = count * _REFRESH_GROWTH
    leaves.log_counts[leaf, y] = math.log(count) if count > 0 else _ABSENT
    if count > 0:
        refresh(leaves.gaussians, leaf, y)


@kernel
def _refresh_all(leaves: Leaves, leaf: int) -> None:
    pool(leaves.gaussians, leaf, leaves.classes)
    for y in range(leaves.counts.shape[1]):
        _refresh_class(leaves, leaf, y)
    leaves.pool_due[leaf] = leaves.seen[leaf] * 1.5


@kernel
def compute_evidence(leaves: Leaves, leaf: int, x: F64) -> None:
    """Fill `evidence`."""
    counts, gaussians = leaves.counts[leaf], leaves.gaussians
    evidence = leaves.evidence[: leaves.classes]
    standardise(gaussians, leaf, x)
    for y in range(len(evidence)):
        evidence[y] = log_density(gaussians, leaf, y) if counts[y] > 0 else 0.0
    if len(leaves.categories.features):
        copy_into(leaves.mix, counts)
        normalise(leaves.mix)
        add_evidence(leaves.categories, leaf, x, leaves.mix, evidence)


@inlined
def _best_class(leaves: Leaves, leaf: int, weight: float) -> tuple[int, float]:
    """The best class for the current example, and its score."""
    log_counts, evidence = leaves.log_counts[leaf], leaves.evidence
    best, top = 0, -math.inf
    for y in range(leaves.classes):
        score = log_counts[y] + weight * evidence[y]
        if score > top:
            best, top = y, score
    return best, top


@inlined
def leaf_proba(leaves: Leaves, leaf: int, proba: F64) -> None:
    """A softmax that skips the exponentials of the best class and of negligible ones."""
    weight, log_counts, evidence = leaves.weight[leaf], leaves.log_counts[leaf], leaves.evidence
    top, total = _best_class(leaves, leaf, weight)[1], 0.0
    for y in range(len(proba)):
        gap = log_counts[y] + weight * evidence[y] - top
        proba[y] = 1.0 if gap == 0 else math.exp(gap) if gap > _LEAST_LOG_ODDS else _LEAST_ODDS
        total += proba[y]
    for y in range(len(proba)):
        proba[y] *= 1 / total


@kernel
def _score_weights(leaves: Leaves, leaf: int, y: int) -> bool:
    """Score each weight on the current example; say whether the one in use was wrong."""
    hits, wrong = leaves.hits[leaf], False
    for i, weight in enumerate(_WEIGHTS):
        right = _best_class(leaves, leaf, weight)[0] == y
        hits[i] = hits[i] * _HITS_DECAY + right
        wrong |= weight == leaves.weight[leaf] and not right
    leaves.weight[leaf] = _WEIGHTS[argmax(hits)]
    return wrong


@inlined
def train_leaf(leaves: Leaves, leaf: int, x: F64, y: int) -> bool:
    """Learn the current example, and say whether the leaf would have got it wrong."""
    majority = leaves.majority[leaf]
    wrong = bool(majority != y)
    # Scores are linear in the weight: where the two extremes agree, all do.
    if _best_class(leaves, leaf, 1.0)[0] != majority:
        wrong = _score_weights(leaves, leaf, y)
    leaves.counts[leaf, y] += 1
    if leaves.counts[leaf, y] > leaves.counts[leaf, majority]:
        leaves.majority[leaf] = y
    leaves.seen[leaf] += 1
    add_values(leaves.gaussians, leaf, x, y)
    if len(leaves.categories.features):
        add_categories(leaves.categories, leaf, x, y)
    if leaves.seen[leaf] > leaves.pool_due[leaf]:
        _refresh_all(leaves, leaf)
    elif leaves.counts[leaf, y] > leaves.refresh_due[leaf, y]:
        _refresh_class(leaves, leaf, y)
    return wrong
