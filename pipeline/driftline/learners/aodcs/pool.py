"""The ensemble's state, and its step."""

from driftline.kernels.arrays import F32, F64, I32, I64, F32x3, I32x2
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.state import State
from driftline.learners.aodcs.chunk import Chunk, append, cut_bins
from driftline.learners.aodcs.selection import (
    MAJORITY_VOTE,
    EvaluationSet,
    repartition,
    select,
    tally,
)
from driftline.learners.aodcs.trees import (
    ExpertTrees,
    copy_expert,
    fit_tree,
    leaf_probabilities,
    predict_labels,
    update_leaf,
)
from driftline.learners.steps import LEARN, PREDICT

_EARLY_GROWTH = 4
"""Until the first chunk is full, the draft is refitted whenever the rows grow by a quarter."""


class Pool(State):
    """A ring of experts: those of past chunks, and a draft for the chunk in progress.

    The draft is refitted to the latest rows now and then, and becomes an expert when its chunk is
    full. It keeps its earlier hits and misses, so no expert is judged on a row it was fitted to.
    """

    chunk: Chunk
    trees: ExpertTrees
    evaluation: EvaluationSet
    experts: int
    """How many there are so far, with the draft."""
    draft: int
    refit_every: int
    next_fit: int
    fitted_at: I64
    """By expert, how many rows had been learned when it was fitted."""
    chosen: I32
    """The experts chosen for the latest rows, as a ring; -1 for one that has been replaced."""
    kept_values: F32x3
    """Only with a `base` classifier: each expert's chunk, from which a loaded model is refitted."""
    kept_labels: I32x2


@inlined
def _start_new_draft(pool: Pool) -> None:
    """The next draft starts as a copy of the last, in the place of the oldest expert."""
    last, right = pool.draft, pool.evaluation.right
    pool.draft = (last + 1) % len(pool.fitted_at)
    pool.experts = max(pool.experts, pool.draft + 1)
    pool.fitted_at[pool.draft] = pool.fitted_at[last]
    copy_expert(pool.trees, pool.draft, last)
    for row in range(len(right)):
        right[row, pool.draft] = right[row, last]
    for row in range(len(pool.chosen)):
        if pool.chosen[row] == pool.draft:
            pool.chosen[row] = -1


@inlined
def _refit(pool: Pool) -> None:
    chunk = pool.chunk
    seen, size = chunk.seen, len(chunk.labels)
    cut_bins(chunk)
    fit_tree(pool.trees, pool.draft, chunk)
    pool.fitted_at[pool.draft] = seen
    if seen % size == 0:
        _start_new_draft(pool)
    repartition(pool.evaluation, chunk)
    wait = pool.refit_every if seen >= size else min(pool.refit_every, seen // _EARLY_GROWTH + 1)
    pool.next_fit = seen + min(wait, size - seen % size)


@inlined
def learn(pool: Pool, x: F64, y: int, chosen: int) -> None:
    """Score the votes on `x`, which `select` has just seen, and add it to the chunk."""
    chunk, evaluation = pool.chunk, pool.evaluation
    row, size = chunk.seen, len(evaluation.right)
    if row >= size:
        tally(evaluation, chunk, row - size, -1.0)
    right = evaluation.right[row % size]
    for expert in range(pool.experts):
        right[expert] = evaluation.votes[expert] == y
    pool.chosen[row % len(pool.chosen)] = chosen
    append(chunk, x, evaluation.bins, y)
    tally(evaluation, chunk, row, 1.0)
    if chunk.seen >= pool.next_fit:
        _refit(pool)


@inlined
def share_votes(pool: Pool, chosen: int, proba: F64) -> None:
    """The shares of the vote. The chosen expert has half a vote more, which breaks ties."""
    votes, share = pool.evaluation.votes, 1 / (pool.experts + 0.5)
    proba.fill(0)
    for expert in range(pool.experts):
        proba[votes[expert]] += share
    proba[votes[chosen]] += share / 2


@kernel
def step(pool: Pool, x: F64, y: int, op: int, proba: F64, memo: F32) -> None:
    predict_labels(pool.trees, pool.experts, x, pool.evaluation.votes)
    chosen = select(pool.evaluation, pool.chunk, x, pool.experts, pool.draft)
    if op & PREDICT:
        if pool.evaluation.rule == MAJORITY_VOTE:
            share_votes(pool, chosen, proba)
        else:
            leaf_probabilities(pool.trees, chosen, proba)
    if op & LEARN:
        update_leaf(pool.trees, pool.draft, y)
        learn(pool, x, y, chosen)
