"""The evaluation set, and the rules that choose an expert by its record there."""

import numpy as np

from driftline.kernels.arrays import F32, F64, I32, F32x2, F32x3
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.state import State
from driftline.learners.aodcs.chunk import BINS, UNBINNED, Chunk, bin_of
from driftline.learners.parts.tables import extended

RULES = ("attribute-oriented", "majority-vote", "best-single", "local-accuracy")
ATTRIBUTE_ORIENTED, MAJORITY_VOTE, BEST_SINGLE, LOCAL_ACCURACY = range(len(RULES))

_LOCAL_NEIGHBOURS = 10
_TIE = 1e-9


class Evaluation(State):
    """The latest rows of the chunk, with which experts had them right before learning them."""

    rule: int
    intervals: int
    right: F32x2
    """Row by seat: one for a hit. Row number `n` of the stream is at `n % len(right)`."""
    overall: F32
    hits: F32x3
    """Feature by subset by seat."""
    members: F32x2
    """Feature by subset: how many rows the subset has."""
    bins: I32
    """The bins of the current row."""
    votes: I32
    """The class that each expert gives the current row."""
    scores: F64
    distances: I32


def new_evaluation(rule: str, size: int, seats: int, intervals: int) -> Evaluation:
    return Evaluation(
        rule=RULES.index(rule),
        intervals=intervals,
        right=np.zeros((size, seats), np.float32),
        overall=np.zeros(seats),
        hits=np.zeros((0, BINS, seats)),
        votes=np.zeros(seats),
        scores=np.zeros(seats),
        distances=np.zeros(size),
    )


def grow_evaluation(evaluation: Evaluation, width: int) -> None:
    if width > len(evaluation.bins):
        evaluation.bins = np.zeros(width, np.int32)
        evaluation.hits = extended(evaluation.hits, (width, BINS, len(evaluation.votes)))
        evaluation.members = extended(evaluation.members, (width, BINS))


@inlined
def subset_of(evaluation: Evaluation, chunk: Chunk, feature: int, bin_: int) -> int:
    """A category is a subset of its own. A numeric subset is a run of bins."""
    return bin_ if chunk.categorical[feature] else bin_ * evaluation.intervals // UNBINNED


@inlined
def _first_row(evaluation: Evaluation, chunk: Chunk) -> int:
    return max(chunk.seen - len(evaluation.right), 0)


@kernel
def tally(evaluation: Evaluation, chunk: Chunk, row: int, sign: float) -> None:
    """Add a row to its subsets, or take it out of them."""
    right, slot = evaluation.right[row % len(evaluation.right)], row % len(chunk.labels)
    weight = np.float32(sign)
    for seat in range(len(right)):
        evaluation.overall[seat] += weight * right[seat]
    for feature in range(len(evaluation.bins)):
        bin_ = chunk.bins[feature, slot]
        if bin_ != UNBINNED:
            subset = subset_of(evaluation, chunk, feature, bin_)
            evaluation.members[feature, subset] += weight
            hits = evaluation.hits[feature, subset]
            for seat in range(len(right)):
                hits[seat] += weight * right[seat]


@kernel
def repartition(evaluation: Evaluation, chunk: Chunk) -> None:
    """Count every subset afresh, after the bins or the seats have changed."""
    evaluation.hits.fill(0)
    evaluation.members.fill(0)
    evaluation.overall.fill(0)
    for row in range(_first_row(evaluation, chunk), chunk.seen):
        tally(evaluation, chunk, row, 1.0)


@inlined
def _score_by_attributes(evaluation: Evaluation, chunk: Chunk) -> None:
    """Sum each expert's accuracy over the subsets that the row belongs to."""
    scores = evaluation.scores
    for feature in range(len(evaluation.bins)):
        bin_ = evaluation.bins[feature]
        if bin_ != UNBINNED:
            subset = subset_of(evaluation, chunk, feature, bin_)
            share = 1 / max(evaluation.members[feature, subset], 1.0)
            hits = evaluation.hits[feature, subset]
            for seat in range(len(scores)):
                scores[seat] += hits[seat] * share


@kernel
def _score_by_agreement(evaluation: Evaluation, seats: int) -> None:
    for seat in range(seats):
        for other in range(seats):
            evaluation.scores[seat] += evaluation.votes[seat] == evaluation.votes[other]


@inlined
def _rank_distance(evaluation: Evaluation, chunk: Chunk, slot: int) -> int:
    """How many bins apart two rows are. Another category, or no value, counts as half of all."""
    distance = 0
    for feature in range(len(evaluation.bins)):
        ours, theirs = evaluation.bins[feature], np.int32(chunk.bins[feature, slot])
        unordered = chunk.categorical[feature] or max(ours, theirs) == UNBINNED
        distance += (BINS // 2 * (ours != theirs) if unordered else ours - theirs) ** 2
    return distance


@kernel
def _score_by_neighbours(evaluation: Evaluation, chunk: Chunk) -> None:
    """Count each expert's hits on the nearest rows; of equally near rows, the newest."""
    distances = evaluation.distances[: chunk.seen - _first_row(evaluation, chunk)]
    for age in range(len(distances)):
        slot = (chunk.seen - 1 - age) % len(chunk.labels)
        distances[age] = _rank_distance(evaluation, chunk, slot)
    for _ in range(min(_LOCAL_NEIGHBOURS, len(distances))):
        nearest = 0
        for age in range(len(distances)):
            nearest = age if distances[age] < distances[nearest] else nearest
        distances[nearest] = np.iinfo(np.int32).max
        right = evaluation.right[(chunk.seen - 1 - nearest) % len(evaluation.right)]
        for seat in range(len(right)):
            evaluation.scores[seat] += right[seat]


@kernel
def select(evaluation: Evaluation, chunk: Chunk, x: F64, seats: int, newest: int) -> int:
    """The seat with the best score for `x`. Ties go to overall accuracy, then to the newest."""
    scores, overall = evaluation.scores, evaluation.overall
    for feature in range(len(x)):
        evaluation.bins[feature] = bin_of(chunk, feature, x[feature])
    for seat in range(len(scores)):
        scores[seat] = 0
    if evaluation.rule == ATTRIBUTE_ORIENTED:
        _score_by_attributes(evaluation, chunk)
    elif evaluation.rule == MAJORITY_VOTE:
        _score_by_agreement(evaluation, seats)
    elif evaluation.rule == LOCAL_ACCURACY:
        _score_by_neighbours(evaluation, chunk)
    best = seat = newest
    for _ in range(seats - 1):
        seat = (seat if seat else seats) - 1
        lead = scores[seat] - scores[best]
        best = seat if (lead > _TIE) | ((lead > -_TIE) & (overall[seat] > overall[best])) else best
    return best
