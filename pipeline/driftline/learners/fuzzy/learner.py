"""The fuzzy pattern tree as a learner, and as an expression."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from driftline.drift.explanation import Explanation, Rule
from driftline.drift.predicates import Average, Categories, Predicate, Ramp
from driftline.events.schema import Feature, Schema
from driftline.events.values import as_text
from driftline.kernels.arrays import I64, Flags, grown
from driftline.kernels.numerics import Random
from driftline.kernels.simd import LANES
from driftline.learners.base import Learner
from driftline.learners.fuzzy.evolution import Move, PatternTreesState, step
from driftline.learners.fuzzy.patterns import (
    CATEGORY,
    CONSTANT,
    FIELDS,
    ORDERED,
    RAMP,
    START,
    Patterns,
    keep_terms,
)
from driftline.learners.fuzzy.trials import Trials
from driftline.learners.parts.scaling import Scaler
from driftline.learners.parts.tables import extended
from driftline.learners.parts.wording import importance, rounded

_TREES_SHOWN = 8


@dataclass(kw_only=True, eq=False)
class FuzzyPatternTree(Learner[PatternTreesState]):
    """For each class, a small expression over fuzzy terms, which evolves with the stream.

    At intervals the tree is compared with some neighbours: trees with one more term, one fewer,
    or another operator. The best replaces it if it is significantly better on recent examples.
    Shaker, Senge and Hüllermeier, "Evolving fuzzy pattern trees for binary classification on data
    streams", 2013.

    - `window`: how many recent examples choose and test the neighbours.
    - `interval`: how many examples pass between two revisions.
    - `significance`: the t-statistic that a neighbour needs.
    - `max_terms`: the most terms in one tree.
    - `seed`: for the choice of neighbours.

    >>> tree = FuzzyPatternTree()
    >>> colours = ["red", "green", "blue"] * 200
    >>> tree.learn_many({"colour": colours}, [colour == "blue" for colour in colours])
    >>> tree.explain().sections["Expressions"]
    ['true: colour = blue']
    """

    type_name = "fuzzy-pattern-tree"
    step = staticmethod(step)

    window: Annotated[int, Meta(ge=64, le=16_384)] = 512
    interval: Annotated[int, Meta(ge=1, le=10**9)] = 50
    significance: Annotated[float, Meta(ge=0, le=100)] = 2.32
    max_terms: Annotated[int, Meta(ge=1, le=64)] = 12
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0

    def new_state(self) -> PatternTreesState:
        nodes, padded = 2 * self.max_terms - 1, -(-self.window // (2 * LANES)) * 2 * LANES
        rows = {n: np.zeros(padded, np.float32) for n in ("targets", "weights", "term", "outcome")}
        trials = Trials(
            cells=np.zeros((0, padded)),
            labels=np.zeros(self.window, np.int64),
            values=np.zeros((nodes, padded), np.float32),
            parent=np.zeros(nodes, np.int64),
            first=np.zeros(nodes, np.int64),
            **rows,
        )
        return PatternTreesState(
            interval=self.interval,
            significance=self.significance,
            patterns=Patterns(nodes=np.zeros((0, nodes, FIELDS)), stack=np.zeros(nodes)),
            trials=trials,
            scaler=Scaler(horizon=4.0 * self.window),
            random=Random(position=self.seed),
            draft=np.zeros(FIELDS),
            move=Move(parts=np.zeros((2, FIELDS))),
        )

    def grow(self, state: PatternTreesState, categorical: Flags, classes: int) -> None:
        patterns, trials, known = state.patterns, state.trials, len(state.counts)
        state.scaler.grow(categorical)
        trials.cells = extended(trials.cells, (len(categorical), len(trials.term)), np.nan)
        if classes > known:
            state.grow_rows(classes, "counts", "coverage", "accuracy")
            patterns.nodes = extended(patterns.nodes, (classes, *patterns.nodes.shape[1:]))
            patterns.sizes = grown(patterns.sizes, classes, 1)
            patterns.nodes[known:2, 0, START] = 0.5

    def keep_features(self, state: PatternTreesState, kept: I64) -> None:
        state.scaler.keep_features(kept)
        state.trials.cells = state.trials.cells[kept]
        keep_terms(state.patterns, kept)

    def describe(self, state: PatternTreesState, schema: Schema) -> Explanation:
        common = np.argsort(-state.counts, kind="stable")[:_TREES_SHOWN].tolist()
        rules, weights = [], np.zeros(len(schema.features))
        trees = [1] if len(common) == 2 else common
        for tree in trees:
            root, shares = _expression(state.patterns, tree, schema)
            if shares and not isinstance(root, float):
                quality = state.coverage.item(tree), state.accuracy.item(tree)
                rules.append(Rule((root,), schema.classes[tree], *quality))
                weights[list(shares)] += list(shares.values())
        expressions = [f"{as_text(rule.label)}: {rule.condition}" for rule in rules]
        sections = {"Expressions": expressions} if rules else {}
        return Explanation(rules, importance(weights, schema), sections=sections)

    def gauges(self, state: PatternTreesState) -> dict[str, float]:
        sizes = state.patterns.sizes
        return {
            "nodes": int(sizes[1] if len(sizes) == 2 else sizes.sum()),
            "changes": state.changes,
        }


class _Subtree(NamedTuple):
    root: Predicate | float
    shares: dict[int, float]
    """Each feature's share of the weight."""


def _expression(patterns: Patterns, tree: int, schema: Schema) -> _Subtree:
    stack: list[_Subtree] = []
    for kind, position, start, slope, weight in patterns.nodes[
        tree, : patterns.sizes[tree]
    ].tolist():
        if kind == CONSTANT:
            stack.append(_Subtree(start, {}))
        elif kind in (RAMP, CATEGORY):
            term = _term(schema.features[int(position)], kind, start, slope)
            stack.append(_Subtree(term, {int(position): 1.0}))
        else:
            stack[-2:] = [_joined(stack[-2], stack[-1], weight, ordered=kind == ORDERED)]
    return stack[0]


def _term(feature: Feature, kind: float, start: float, slope: float) -> Predicate:
    if kind == CATEGORY:
        return Categories(feature.name, (feature.category(start),), excluded=slope < 0)
    low, high = sorted((start, start + 1 / slope))
    return Ramp(feature.name, rounded(low, high - low), rounded(high, high - low), slope > 0)


def _joined(left: _Subtree, right: _Subtree, weight: float, ordered: bool) -> _Subtree:
    left_share = 0.5 if ordered else weight
    shares = {feature: share * left_share for feature, share in left.shares.items()}
    for feature, share in right.shares.items():
        shares[feature] = shares.get(feature, 0.0) + share * (1 - left_share)
    return _Subtree(Average(left.root, right.root, weight, ordered), shares)
