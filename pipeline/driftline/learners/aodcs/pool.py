"""The ensemble's state, and its step."""

from driftline.kernels.arrays import F32, F64, I32, I64, F64x3, I32x2
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.state import State
from driftline.learners.aodcs.chunk import Chunk, append, cut_bins
from driftline.learners.aodcs.forest import (
    Forest,
    copy_tree,
    find_leaves,
    fit_tree,
    leaf_probabilities,
    update_leaf,
)
from driftline.learners.aodcs.selection import MAJORITY_VOTE, Evaluation, repartition, select, tally
from driftline.learners.steps import LEARN, PREDICT

_EARLY_GROWTH = 4
"""Until the first chunk is full, the draft is refitted whenever the rows grow by one in this."""


class Pool(State):
    """A ring of seats: the experts of past chunks, and a draft for the chunk in progress.

    The draft is refitted to the latest rows now and then, and becomes an expert when its chunk is
    full. It brings its record along, so no expert is ever judged on a row that it was fitted to.
    """

    chunk: Chunk
    forest: Forest
    evaluation: Evaluation
    seats: int
    """How many are taken."""
    draft: int
    refit_every: int
    next_fit: int
    fitted_at: I64
    """For each seat, how many rows had been learned when its expert was fitted."""
    chosen: I32
    """The seats chosen for the latest rows, as a ring; -1 for an expert that has since left."""
    kept_values: F64x3
    """Only with a base from outside: each seat's chunk, from which a loaded model is refitted."""
    kept_labels: I32x2


@inlined
def _seat_new_draft(pool: Pool) -> None:
    """The next draft starts as a copy of the last, in the seat of the oldest expert."""
    last, right = pool.draft, pool.evaluation.right
    pool.draft = (last + 1) % len(pool.fitted_at)
    pool.seats = max(pool.seats, pool.draft + 1)
    pool.fitted_at[pool.draft] = pool.fitted_at[last]
    copy_tree(pool.forest, pool.draft, last)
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
    fit_tree(pool.forest, pool.draft, chunk)
    pool.fitted_at[pool.draft] = seen
    if seen % size == 0:
        _seat_new_draft(pool)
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
    for seat in range(pool.seats):
        right[seat] = evaluation.votes[seat] == y
    pool.chosen[row % len(pool.chosen)] = chosen
    append(chunk, x, evaluation.bins, y)
    tally(evaluation, chunk, row, 1.0)
    if chunk.seen >= pool.next_fit:
        _refit(pool)


@inlined
def share_votes(pool: Pool, chosen: int, proba: F64) -> None:
    """The shares of the vote. The chosen expert has a casting vote, of half a ballot."""
    votes, ballot = pool.evaluation.votes, 1 / (pool.seats + 0.5)
    for label in range(len(proba)):
        proba[label] = 0
    for seat in range(pool.seats):
        proba[votes[seat]] += ballot
    proba[votes[chosen]] += ballot / 2


@kernel
def step(pool: Pool, x: F64, y: int, op: int, proba: F64, memo: F32) -> None:
    find_leaves(pool.forest, pool.seats, x, pool.evaluation.votes)
    chosen = select(pool.evaluation, pool.chunk, x, pool.seats, pool.draft)
    if op & PREDICT:
        if pool.evaluation.rule == MAJORITY_VOTE:
            share_votes(pool, chosen, proba)
        else:
            leaf_probabilities(pool.forest, chosen, proba)
    if op & LEARN:
        update_leaf(pool.forest, pool.draft, y)
        learn(pool, x, y, chosen)
