"""The pool in words: its experts, where each is chosen, and the rules of the leading one."""

import math

import numpy as np

from driftline.drift.explanation import Explanation, Rule
from driftline.events.schema import Schema
from driftline.kernels.arrays import F64, I32x2
from driftline.kernels.compiler import kernel
from driftline.learners.aodcs.chunk import UNBINNED, Chunk, filled
from driftline.learners.aodcs.forest import Forest, next_node
from driftline.learners.aodcs.pool import Pool
from driftline.learners.parts.wording import Condition, Conjunction, Wording, importance

_MOST_RULES = 8
_SMALLEST_SUBSET = 5


def newest_first(pool: Pool) -> list[int]:
    return [(pool.draft - age) % pool.seats for age in range(pool.seats)]


def selection_shares(pool: Pool) -> F64:
    """For each seat, its share of the recent choices of experts that are still in the pool."""
    counts = np.bincount(pool.chosen + 1, minlength=len(pool.fitted_at) + 1)[1:]
    shares: F64 = counts / max(counts.sum(), 1)
    return shares


def explain_pool(pool: Pool, schema: Schema) -> Explanation:
    if not pool.chunk.seen:
        return Explanation()
    shares, wording = selection_shares(pool), Wording(schema, pool.chunk.values.__getitem__)
    explanation = Explanation(sections={"Experts": _expert_lines(pool, wording, shares)})
    if not pool.kept_labels.size:
        explanation.rules = _rules(pool, wording, max(newest_first(pool), key=shares.item))
        explanation.importance = _importance(pool.forest, schema, shares)
    return explanation


def _expert_lines(pool: Pool, wording: Wording, shares: F64) -> list[str]:
    evaluation, size, lines = pool.evaluation, len(pool.chunk.labels), []
    accuracies = evaluation.overall / min(pool.chunk.seen, len(evaluation.right))
    domains = _domains(pool, wording)
    for seat in newest_first(pool):
        last = int(pool.fitted_at[seat])
        name = "draft" if seat == pool.draft else f"expert {last // size}"
        lines.append(
            f"{name} (labels {max(last - size, 0) + 1:,} to {last:,}): {accuracies[seat]:.0%} "
            f"right lately, chosen for {shares[seat]:.0%} of events{domains.get(seat, '')}"
        )
    return lines


def _domains(pool: Pool, wording: Wording) -> dict[int, str]:
    """For each expert that is the best on some subset, the subset where it leads by most."""
    evaluation, seats = pool.evaluation, np.array(newest_first(pool))
    features, subsets = np.nonzero(evaluation.members >= _SMALLEST_SUBSET)
    hits = evaluation.hits[features, subsets].T[seats]
    leads = np.where(hits == hits.max(axis=0), hits - hits.mean(axis=0), 0)
    domains = {}
    for rank in np.flatnonzero(leads.any(axis=1)):
        at = leads[rank].argmax()
        where = _subset(pool, wording, int(features[at]), int(subsets[at]))
        right, members = hits[rank, at], evaluation.members[features[at], subsets[at]]
        domains[int(seats[rank])] = f"; best where {where} ({right:.0f} of {members:.0f} right)"
    return domains


def _subset(pool: Pool, wording: Wording, feature: int, subset: int) -> Condition:
    edges, condition = pool.chunk.edges[feature].tolist(), wording.condition(feature)
    if condition.feature.categorical:
        condition.add(edges[subset], passed=True)
        return condition
    first, stop = (-(-n * UNBINNED // pool.evaluation.intervals) for n in (subset, subset + 1))
    if first and not math.isnan(edges[first - 1]):
        condition.add(edges[first - 1], passed=False)
    if not math.isnan(edges[stop - 1]):
        condition.add(edges[stop - 1], passed=True)
    return condition


@kernel
def _count_leaves(forest: Forest, seat: int, chunk: Chunk, tallies: I32x2) -> None:
    """For each leaf, the chunk's rows that reach it, and those of them that it has right."""
    for slot in range(filled(chunk)):
        node = 0
        for _ in range(forest.depths[seat]):
            node = next_node(forest, seat, node, chunk.values[forest.feature[seat, node], slot])
        tallies[0, node] += 1
        tallies[1, node] += chunk.labels[slot] == forest.label[seat, node]


def _rules(pool: Pool, wording: Wording, seat: int) -> list[Rule]:
    """The leaves that are right most often, with the best leaf of each class first."""
    forest, size = pool.forest, pool.forest.sizes[seat]
    tallies = np.zeros((2, size), np.int32)
    _count_leaves(forest, seat, pool.chunk, tallies)
    (reached, right), labels = tallies.tolist(), forest.label[seat].tolist()
    leaves = sorted((node for node in range(1, size) if right[node]), key=lambda n: -right[n])
    best = {labels[leaf]: leaf for leaf in reversed(leaves)}
    leaves.sort(key=lambda leaf: best[labels[leaf]] != leaf)
    children = forest.child[seat, :size].tolist()
    parents = {first: node for node, first in enumerate(children) if first != node}
    rules = []
    for leaf in leaves[:_MOST_RULES]:
        path = _path(forest, seat, leaf, parents, wording)
        coverage, accuracy = reached[leaf] / sum(reached), right[leaf] / reached[leaf]
        rules.append(path.rule(labels[leaf], coverage, accuracy))
    return rules


def _path(
    forest: Forest, seat: int, node: int, parents: dict[int, int], wording: Wording
) -> Conjunction:
    """The tests between the root and a node."""
    path = Conjunction(wording)
    while node:
        passed = node not in parents
        node = parents[node - passed]
        path[forest.feature.item(seat, node)].add(forest.high.item(seat, node), passed)
    return path


def _importance(forest: Forest, schema: Schema, shares: F64) -> dict[str, float]:
    """Each feature's gain in the trees, which count as much as they are chosen."""
    grown = np.arange(forest.gain.shape[1]) < forest.sizes[:, None]
    gains = np.bincount(forest.feature[grown], (forest.gain * shares[:, None])[grown])
    return importance(gains, schema)
