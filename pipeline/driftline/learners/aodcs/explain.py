"""Explain the pool: its experts, where each is chosen, and the rules of the leading one."""

import math

import numpy as np

from driftline.drift.explanation import Explanation, Rule
from driftline.events.schema import Schema
from driftline.kernels.arrays import F64, I32x2
from driftline.kernels.compiler import kernel
from driftline.learners.aodcs.chunk import UNBINNED, Chunk, filled
from driftline.learners.aodcs.pool import Pool
from driftline.learners.aodcs.trees import ExpertTrees
from driftline.learners.parts.wording import Condition, Wording, importance
from driftline.learners.trees.forest import find_leaves
from driftline.learners.trees.rules import Outline

_MAX_RULES = 8
_SMALLEST_SUBSET = 5


def newest_first(pool: Pool) -> list[int]:
    return [(pool.draft - age) % pool.experts for age in range(pool.experts)]


def selection_shares(pool: Pool) -> F64:
    """By expert, its share of the recent choices among those still in the pool."""
    counts = np.bincount(pool.chosen + 1, minlength=len(pool.fitted_at) + 1)[1:]
    shares: F64 = counts / max(counts.sum(), 1)
    return shares


def explain_pool(pool: Pool, schema: Schema) -> Explanation:
    if not pool.chunk.seen:
        return Explanation()
    shares, wording = selection_shares(pool), Wording(schema, pool.chunk.values.__getitem__)
    explanation = Explanation(sections={"Experts": _expert_lines(pool, wording, shares)})
    if not pool.kept_labels.size:
        forest, leader = pool.trees.forest, max(newest_first(pool), key=shares.item)
        outlines = {e: Outline(forest.nodes, e * forest.tree_size) for e in range(pool.experts)}
        explanation.rules = _rules(pool, wording, leader, outlines[leader])
        explanation.importance = _importance(outlines, schema, shares)
    return explanation


def _expert_lines(pool: Pool, wording: Wording, shares: F64) -> list[str]:
    evaluation, size, lines = pool.evaluation, len(pool.chunk.labels), []
    accuracies = evaluation.overall / min(pool.chunk.seen, len(evaluation.right))
    best_subsets = _best_subsets(pool, wording)
    for expert in newest_first(pool):
        last = int(pool.fitted_at[expert])
        name = "draft" if expert == pool.draft else f"expert {last // size}"
        lines.append(
            f"{name} (labels {max(last - size, 0) + 1:,} to {last:,}): {accuracies[expert]:.0%} "
            f"right lately, chosen for {shares[expert]:.0%} of events{best_subsets.get(expert, '')}"
        )
    return lines


def _best_subsets(pool: Pool, wording: Wording) -> dict[int, str]:
    """For each expert that is the best on some subset, the subset where it leads by most."""
    evaluation, experts = pool.evaluation, np.array(newest_first(pool))
    features, subsets = np.nonzero(evaluation.members >= _SMALLEST_SUBSET)
    hits = evaluation.hits[features, subsets].T[experts]
    leads = np.where(hits == hits.max(axis=0), hits - hits.mean(axis=0), 0)
    best_subsets = {}
    for rank in np.flatnonzero(leads.any(axis=1)):
        at = leads[rank].argmax()
        where = _subset(pool, wording, int(features[at]), int(subsets[at]))
        right, members = hits[rank, at], evaluation.members[features[at], subsets[at]]
        best_subsets[int(experts[rank])] = (
            f"; best where {where} ({right:.0f} of {members:.0f} right)"
        )
    return best_subsets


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
def _count_leaves(trees: ExpertTrees, expert: int, chunk: Chunk, counts: I32x2) -> None:
    """For each leaf, the chunk's rows that reach it, and those of them that it has right."""
    for slot in range(filled(chunk)):
        find_leaves(trees.forest, expert, expert + 1, chunk.values[:, slot])  # type: ignore[arg-type]
        leaf = trees.forest.leaves[expert]
        counts[0, leaf] += 1
        counts[1, leaf] += chunk.labels[slot] == trees.labels[leaf]


def _rules(pool: Pool, wording: Wording, expert: int, outline: Outline) -> list[Rule]:
    """The leaves that are right most often, with the best leaf of each class first."""
    if len(outline.order) == 1:
        return []
    counts = np.zeros((2, len(pool.trees.labels)), np.int32)
    _count_leaves(pool.trees, expert, pool.chunk, counts)
    reached, right = counts[:, outline.order].tolist()
    labels, rows = pool.trees.labels[outline.order].tolist(), sum(reached)
    places = sorted((p for p in range(len(right)) if right[p]), key=lambda p: -right[p])
    best = {labels[place]: place for place in reversed(places)}
    places.sort(key=lambda place: best[labels[place]] != place)
    return [
        outline.conditions(p, wording).rule(labels[p], reached[p] / rows, right[p] / reached[p])
        for p in places[:_MAX_RULES]
    ]


def _importance(outlines: dict[int, Outline], schema: Schema, shares: F64) -> dict[str, float]:
    """Each feature's gain in the trees, weighted by how often they are chosen."""
    features = [each.nodes.feature[each.order] for each in outlines.values()]
    gains = [each.nodes.gain[each.order] * shares[expert] for expert, each in outlines.items()]
    return importance(np.bincount(np.concatenate(features), np.concatenate(gains)), schema)
