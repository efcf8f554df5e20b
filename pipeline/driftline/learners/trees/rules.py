"""Read a tree as rules: list its nodes, and give the conditions that lead to each."""

import math

import numpy as np

from driftline.kernels.arrays import I64
from driftline.kernels.compiler import kernel
from driftline.learners.parts.wording import Conjunction, Wording
from driftline.learners.trees.nodes import Nodes, has_test, is_leaf


class Outline:
    """The nodes that a row can reach from `root`, breadth first, less those without a test.

    A node's `place` is its position in `order`. After the root come pairs of siblings: first the
    one that passed the test, at an odd place.
    """

    def __init__(self, nodes: Nodes, root: int) -> None:
        order, parents = np.empty((2, len(nodes.child)), np.int64)
        size = _list_nodes(nodes, root, order, parents) if len(order) else 0
        self.nodes, self.order = nodes, order[:size]
        self.parents = parents[:size]
        """The place of each node's parent."""
        self.is_leaf = nodes.child[self.order] == self.order

    def steps(self, place: int) -> list[tuple[int, bool]]:
        """The nodes above a place, each with whether its test was passed on the way."""
        steps = []
        while place > 0:
            passed, place = place % 2 == 1, self.parents.item(place)
            steps.append((self.order.item(place), passed))
        return steps

    def conditions(self, place: int, wording: Wording) -> Conjunction:
        nodes, conditions = self.nodes, Conjunction(wording)
        for node, passed in self.steps(place):
            condition, threshold = conditions[nodes.feature.item(node)], nodes.threshold.item(node)
            if math.isnan(threshold):
                members = int.from_bytes(nodes.members[node].astype("<u8").tobytes(), "little")
                condition.codes &= members if passed else ~members
            else:
                condition.add(threshold, passed)
        return conditions


@kernel
def _list_nodes(nodes: Nodes, root: int, order: I64, parents: I64) -> int:
    order[0], parents[0] = root, -1
    place, size = 0, 1
    while place < size:
        node = order[place]
        if is_leaf(nodes, node):
            place += 1
        elif has_test(nodes, node):
            order[size], order[size + 1] = nodes.child[node] + 1, nodes.child[node]
            parents[size] = parents[size + 1] = place
            place, size = place + 1, size + 2
        else:
            order[place] = nodes.child[node]
    return size
