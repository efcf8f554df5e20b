"""The evaluation set, and the rules that choose an expert by its accuracy on it."""

import numpy as np

from driftline.kernels.arrays import F32, F64, I32, I64, F32x2, F32x3
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import argmin
from driftline.kernels.state import State, scratch
from driftline.learners.aodcs.chunk import BINS, UNBINNED, Chunk, bin_of
from driftline.learners.parts.tables import extended

RULES = ("attribute-oriented", "majority-vote", "best-single", "local-accuracy")
ATTRIBUTE_ORIENTED, MAJORITY_VOTE, BEST_SINGLE, LOCAL_ACCURACY = range(len(RULES))

_LOCAL_NEIGHBOURS = 10
_TIE = 1e-9


class EvaluationSet(State):
    """The latest rows of the chunk, and which experts predicted each correctly beforehand."""

    rule: int
    intervals: int
    right: F32x2
    """Row by expert: one for a hit. Row number `n` of the stream is at `n % len(right)`."""
    overall: F32
    hits: F32x3
    """Feature by subset by expert."""
    members: F32x2
    """Feature by subset: how many rows the subset has."""
    bins: I32 = scratch()
    """The bins of the current row."""
    votes: I32 = scratch()
    """The class that each expert gives the current row."""
    scores: F64 = scratch()
    distances: I32 = scratch()

    def grow(self, width: int) -> None:
        if width > len(self.bins):
            self.bins = np.zeros(width, np.int32)
            self.hits = extended(self.hits, (width, BINS, len(self.votes)))
            self.members = extended(self.members, (width, BINS))

    def keep_features(self, kept: I64) -> None:
        self.bins, self.hits, self.members = self.bins[kept], self.hits[kept], self.members[kept]


def new_evaluation(rule: str, size: int, experts: int, intervals: int) -> EvaluationSet:
    return EvaluationSet(
        rule=RULES.index(rule),
        intervals=intervals,
        right=np.zeros((size, experts), np.float32),
        overall=np.zeros(experts),
        hits=np.zeros((0, BINS, experts)),
        votes=np.zeros(experts),
        scores=np.zeros(experts),
        distances=np.zeros(size),
    )


@inlined
def subset_of(evaluation: EvaluationSet, chunk: Chunk, feature: int, bin_: int) -> int:
    """A category is a subset of its own. A numeric subset is a run of bins."""
    return bin_ if chunk.categorical[feature] else bin_ * evaluation.intervals // UNBINNED


@inlined
def _first_row(evaluation: EvaluationSet, chunk: Chunk) -> int:
    return max(chunk.seen - len(evaluation.right), 0)


@kernel
def tally(evaluation: EvaluationSet, chunk: Chunk, row: int, sign: float) -> None:
    """Add a row to its subsets, or take it out of them."""
    right, slot = evaluation.right[row % len(evaluation.right)], row % len(chunk.labels)
    weight = np.float32(sign)
    for expert in range(len(right)):
        evaluation.overall[expert] += weight * right[expert]
    for feature in range(len(evaluation.bins)):
        bin_ = chunk.bins[feature, slot]
        if bin_ != UNBINNED:
            subset = subset_of(evaluation, chunk, feature, bin_)
            evaluation.members[feature, subset] += weight
            hits = evaluation.hits[feature, subset]
            for expert in range(len(right)):
                hits[expert] += weight * right[expert]


@kernel
def repartition(evaluation: EvaluationSet, chunk: Chunk) -> None:
    """Count every subset afresh, after the bins or the experts have changed."""
    evaluation.hits.fill(0)
    evaluation.members.fill(0)
    evaluation.overall.fill(0)
    for row in range(_first_row(evaluation, chunk), chunk.seen):
        tally(evaluation, chunk, row, 1.0)


@inlined
def _score_by_attributes(evaluation: EvaluationSet, chunk: Chunk) -> None:
    """Sum each expert's accuracy over the subsets that the row belongs to."""
    scores = evaluation.scores
    for feature in range(len(evaluation.bins)):
        bin_ = evaluation.bins[feature]
        if bin_ != UNBINNED:
            subset = subset_of(evaluation, chunk, feature, bin_)
            share = 1 / max(evaluation.members[feature, subset], 1.0)
            hits = evaluation.hits[feature, subset]
            for expert in range(len(scores)):
                scores[expert] += hits[expert] * share


@kernel
def _score_by_agreement(evaluation: EvaluationSet, experts: int) -> None:
    for expert in range(experts):
        for other in range(experts):
            evaluation.scores[expert] += evaluation.votes[expert] == evaluation.votes[other]


@inlined
def _rank_distance(evaluation: EvaluationSet, chunk: Chunk, slot: int) -> int:
    """How many bins apart two rows are. Another category, or no value, counts as half of all."""
    distance = 0
    for feature in range(len(evaluation.bins)):
        ours, theirs = evaluation.bins[feature], np.int32(chunk.bins[feature, slot])
        unordered = chunk.categorical[feature] or max(ours, theirs) == UNBINNED
        distance += (BINS // 2 * (ours != theirs) if unordered else ours - theirs) ** 2
    return distance


@kernel
def _score_by_neighbours(evaluation: EvaluationSet, chunk: Chunk) -> None:
    """Count each expert's hits on the nearest rows; of equally near rows, the newest."""
    distances = evaluation.distances[: chunk.seen - _first_row(evaluation, chunk)]
    for age in range(len(distances)):
        slot = (chunk.seen - 1 - age) % len(chunk.labels)
        distances[age] = _rank_distance(evaluation, chunk, slot)
    for _ in range(min(_LOCAL_NEIGHBOURS, len(distances))):
        nearest = argmin(distances)
        distances[nearest] = np.iinfo(np.int32).max
        right = evaluation.right[(chunk.seen - 1 - nearest) % len(evaluation.right)]
        for expert in range(len(right)):
            evaluation.scores[expert] += right[expert]


@kernel
def select(evaluation: EvaluationSet, chunk: Chunk, x: F64, experts: int, newest: int) -> int:
    """The expert with the best score for `x`. Ties go to overall accuracy, then to the newest."""
    scores, overall = evaluation.scores, evaluation.overall
    for feature in range(len(x)):
        evaluation.bins[feature] = bin_of(chunk, feature, x[feature])
    scores.fill(0)
    if evaluation.rule == ATTRIBUTE_ORIENTED:
        _score_by_attributes(evaluation, chunk)
    elif evaluation.rule == MAJORITY_VOTE:
        _score_by_agreement(evaluation, experts)
    elif evaluation.rule == LOCAL_ACCURACY:
        _score_by_neighbours(evaluation, chunk)
    best = expert = newest
    for _ in range(experts - 1):
        expert = (expert if expert else experts) - 1
        lead = scores[expert] - scores[best]
        best = (
            expert if (lead > _TIE) | ((lead > -_TIE) & (overall[expert] > overall[best])) else best
        )
    return best
