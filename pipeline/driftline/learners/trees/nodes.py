"""The nodes of binary decision trees. One table holds any number of trees."""

import math
from typing import Any

import numpy as np

from driftline.events.schema import MAX_CODES
from driftline.kernels.arrays import F32, F64, I16, I32, I64, Flags, U64x2, grown
from driftline.kernels.compiler import inlined
from driftline.kernels.numerics import copy_into
from driftline.kernels.state import State

SET_WORDS = MAX_CODES // 64
"""The words of a bit set of category codes."""


class Nodes(State):
    """A row that fails a node's test goes to `child`, and one that passes goes to `child + 1`.

    A leaf is its own child, and nothing passes its test, so a tree can be walked without branches.
    """

    child: I32
    feature: I16
    categorical: Flags
    threshold: F64
    """The test is `x <= threshold`, or `x == threshold` for a category. A missing value fails."""
    members: U64x2
    """Where a categorical threshold is NaN, the bit set of codes that pass. Empty if unused."""
    gain: F32
    """How much the split improved the fit, which is what a feature's importance sums."""

    def grow(self, size: int) -> None:
        """New nodes are leaves."""
        self.child = np.append(self.child, np.arange(len(self.child), size))
        self.feature = grown(self.feature, size)
        self.categorical = grown(self.categorical, size)
        self.threshold = grown(self.threshold, size, np.nan)
        self.gain = grown(self.gain, size)

    def leaf_mask(self) -> Flags:
        return np.equal(self.child, np.arange(len(self.child)))

    def keep_features(self, kept: I64) -> None:
        """Renumber the features. A node that tested any other is left without a test."""
        dropped = ~np.isin(self.feature, kept)
        self.feature = np.where(dropped, 0, kept.searchsorted(self.feature))
        self.categorical[dropped], self.threshold[dropped], self.gain[dropped] = False, np.nan, 0


@inlined
def is_leaf(nodes: Nodes, node: Any) -> bool:
    return bool(nodes.child[node] == node)


@inlined
def has_test(nodes: Nodes, node: Any) -> bool:
    return bool(nodes.categorical[node] or not math.isnan(nodes.threshold[node]))


@inlined
def passes(value: float, threshold: float, categorical: np.bool_) -> bool:
    """The outcome of a test that has a threshold."""
    return bool((value <= threshold) & ((value >= threshold) | ~categorical))


@inlined
def make_leaf(nodes: Nodes, node: int) -> None:
    nodes.child[node], nodes.feature[node], nodes.gain[node] = node, 0, 0
    nodes.categorical[node], nodes.threshold[node] = False, np.nan


@inlined
def copy_node(nodes: Nodes, target: int, source: int, shift: int) -> None:
    """The children of the copy are `shift` places after those of the source."""
    nodes.child[target] = target if is_leaf(nodes, source) else nodes.child[source] + shift
    nodes.feature[target], nodes.gain[target] = nodes.feature[source], nodes.gain[source]
    nodes.categorical[target] = nodes.categorical[source]
    nodes.threshold[target] = nodes.threshold[source]
    if len(nodes.members):
        copy_into(nodes.members[target], nodes.members[source])
