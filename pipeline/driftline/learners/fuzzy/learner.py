"""The fuzzy pattern tree as a learner, and as an expression."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from driftline.drift.explanation import Explanation, Rule
from driftline.events.schema import Schema
from driftline.events.values import as_text
from driftline.kernels.arrays import I64, Flags, grown
from driftline.kernels.numerics import Random
from driftline.kernels.simd import LANES
from driftline.learners.base import Learner
from driftline.learners.fuzzy.evolution import Forest, Move, forest_step
from driftline.learners.fuzzy.patterns import (
    AVERAGE,
    CATEGORY,
    CONSTANT,
    FIELDS,
    RAMP,
    START,
    Patterns,
    keep_terms,
)
from driftline.learners.fuzzy.trials import Trials
from driftline.learners.parts.scaling import Scaler
from driftline.learners.parts.tables import extended
from driftline.learners.parts.wording import importance, number

_TREES_TOLD = 8


@dataclass(kw_only=True, eq=False)
class FuzzyPatternTree(Learner[Forest]):
    """For each class, a small expression over fuzzy terms, which evolves with the stream.

    Every so often the tree meets some of its neighbours: trees with one more term, one fewer, or
    another operator. The best takes over if it is significantly better on recent examples.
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
    step = staticmethod(forest_step)

    window: Annotated[int, Meta(ge=64, le=16_384)] = 512
    interval: Annotated[int, Meta(ge=1, le=10**9)] = 50
    significance: Annotated[float, Meta(ge=0, le=100)] = 2.32
    max_terms: Annotated[int, Meta(ge=1, le=64)] = 12
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0

    def new_state(self) -> Forest:
        nodes, padded = 2 * self.max_terms - 1, -(-self.window // (2 * LANES)) * 2 * LANES
        rows = {n: np.zeros(padded, np.float32) for n in ("wanted", "stakes", "term", "outcome")}
        trials = Trials(
            cells=np.zeros((0, padded)),
            labels=np.zeros(self.window, np.int64),
            values=np.zeros((nodes, padded), np.float32),
            parent=np.zeros(nodes, np.int64),
            first=np.zeros(nodes, np.int64),
            **rows,
        )
        return Forest(
            interval=self.interval,
            significance=self.significance,
            patterns=Patterns(nodes=np.zeros((0, nodes, FIELDS)), stack=np.zeros(nodes)),
            trials=trials,
            scaler=Scaler(horizon=4.0 * self.window),
            random=Random(position=self.seed),
            draft=np.zeros(FIELDS),
            move=Move(parts=np.zeros((2, FIELDS))),
        )

    def grow(self, state: Forest, categorical: Flags, classes: int) -> None:
        patterns, trials, known = state.patterns, state.trials, len(state.counts)
        state.scaler.grow(categorical)
        trials.cells = extended(trials.cells, (len(categorical), len(trials.term)), np.nan)
        if classes > known:
            for name in ("counts", "coverage", "accuracy"):
                setattr(state, name, grown(getattr(state, name), classes))
            patterns.nodes = extended(patterns.nodes, (classes, *patterns.nodes.shape[1:]))
            patterns.sizes = grown(patterns.sizes, classes, 1)
            patterns.nodes[known:2, 0, START] = 0.5

    def keep_features(self, state: Forest, kept: I64) -> None:
        state.scaler.keep_features(kept)
        state.trials.cells = state.trials.cells[kept]
        keep_terms(state.patterns, kept)

    def describe(self, state: Forest, schema: Schema) -> Explanation:
        common = np.argsort(-state.counts, kind="stable")[:_TREES_TOLD].tolist()
        rules, weights = [], np.zeros(len(schema.features))
        trees = [1] if len(common) == 2 else common
        for tree in trees:
            text, shares = _expression(state.patterns, tree, schema)
            if shares:
                quality = state.coverage.item(tree), state.accuracy.item(tree)
                names = tuple(schema.features[position].name for position in shares)
                rules.append(Rule(text, schema.classes[tree], *quality, names))
                weights[list(shares)] += list(shares.values())
        expressions = [f"{as_text(rule.label)}: {rule.condition}" for rule in rules]
        sections = {"Expressions": expressions} if rules else {}
        return Explanation(rules, importance(weights, schema), sections=sections)

    def gauges(self, state: Forest) -> dict[str, float]:
        sizes = state.patterns.sizes
        return {
            "nodes": int(sizes[1] if len(sizes) == 2 else sizes.sum()),
            "changes": state.changes,
        }


class _Phrase(NamedTuple):
    text: str
    shares: dict[int, float]
    """How much of a say each feature has."""


def _expression(patterns: Patterns, tree: int, schema: Schema) -> _Phrase:
    stack: list[_Phrase] = []
    nodes = patterns.nodes[tree, : patterns.sizes[tree]].tolist()
    for kind, feature, start, slope, weight in nodes:
        if kind == CONSTANT:
            stack.append(_Phrase(f"{start:g}", {}))
        elif kind in (RAMP, CATEGORY):
            about = schema.features[int(feature)]
            if kind == CATEGORY:
                text = f"{about.name} {'=' if slope > 0 else '!='} {about.category(start)}"
            else:
                ends = sorted((start, start + 1 / slope))
                low, high = (number(end, spread=ends[1] - ends[0]) for end in ends)
                text = f"{about.name} is {'high' if slope > 0 else 'low'} [{low}, {high}]"
            stack.append(_Phrase(text, {int(feature): 1.0}))
        else:
            stack[-2:] = [_joined(stack[-2], stack[-1], kind, weight)]
    return stack[0]


def _joined(left: _Phrase, right: _Phrase, kind: float, weight: float) -> _Phrase:
    if kind == AVERAGE:
        text = f"mix({weight:.0%} {left.text}, {1 - weight:.0%} {right.text})"
    else:
        name = {0: "all", 1: "any"}.get(weight, "nearly any" if weight > 0.5 else "nearly all")  # type: ignore[call-overload]
        text, weight = f"{name}({left.text}, {right.text})", 0.5
    shares = {name: share * weight for name, share in left.shares.items()}
    for name, share in right.shares.items():
        shares[name] = shares.get(name, 0.0) + share * (1 - weight)
    return _Phrase(text, shares)
