"""IB3: keep the examples that were misclassified, and trust those with a good record."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from driftline.kernels.arrays import F32, F64, I64, Flags, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import Random, below, wilson
from driftline.kernels.state import State
from driftline.learners.base import Learner
from driftline.learners.parts.neighbours import (
    Examples,
    holds,
    measure,
    new_examples,
    put,
    remove,
    vacant_slot,
)
from driftline.learners.parts.scaling import Scaler, observe
from driftline.learners.steps import LEARN, PREDICT

_SCALE_HORIZON = 5000


class Cases(State):
    capacity: int
    accept_z: float
    drop_z: float
    frequency_limit: float
    examples: Examples
    scaler: Scaler
    random: Random
    hits: F64
    trials: F64
    assured: F64
    """For each slot, the lower end of its accuracy's interval."""
    class_counts: F64
    accept_above: F64
    """For each class, the upper end of its frequency's interval."""
    drop_below: F64


@inlined
def acceptable(cases: Cases, slot: int) -> bool:
    return bool(cases.assured[slot] > cases.accept_above[cases.examples.labels[slot]])


@inlined
def _nearest(cases: Cases, only_acceptable: bool) -> int:
    distances, best, least = cases.examples.distances, -1, np.float32(np.inf)
    for slot in range(cases.examples.end):
        if distances[slot] < least and (not only_acceptable or acceptable(cases, slot)):
            best, least = slot, distances[slot]
    return best


@inlined
def _random_case(cases: Cases) -> int:
    examples, skip = cases.examples, below(cases.random, cases.examples.size)
    for slot in range(examples.end):
        skip -= holds(examples, slot)
        if skip < 0:
            return slot
    return -1


@inlined
def _count_class(cases: Cases, y: int) -> None:
    counts, limit, total = cases.class_counts, cases.frequency_limit, 0.0
    floor = (1 - limit) / max(len(counts) - 1, 1)
    counts[y] += 1
    for count in counts:
        total += count
    for label in range(len(counts)):
        high = wilson(counts[label], total, cases.accept_z)[1]
        low = wilson(counts[label], total, cases.drop_z)[0]
        cases.accept_above[label] = min(max(high, floor), limit)
        cases.drop_below[label] = min(max(low, floor), limit)


@inlined
def _update_records(cases: Cases, radius: float, y: int) -> None:
    """Score every case within `radius`, and drop those that are clearly worse than a guess."""
    examples, hits, trials = cases.examples, cases.hits, cases.trials
    for slot in range(examples.end):
        if examples.distances[slot] <= radius:
            label = examples.labels[slot]
            hits[slot] += label == y
            trials[slot] += 1
            cases.assured[slot] = wilson(hits[slot], trials[slot], cases.accept_z)[0]
            if wilson(hits[slot], trials[slot], cases.drop_z)[1] < cases.drop_below[label]:
                remove(examples, slot)


@inlined
def _least_proven(cases: Cases) -> int:
    """The case furthest below acceptance. Ties are broken by starting the search at random."""
    examples, worst, least = cases.examples, 0, np.inf
    slot = below(cases.random, examples.end)
    for _ in range(examples.end):
        slot = slot + 1 if slot + 1 < examples.end else 0
        margin = cases.assured[slot] - cases.accept_above[examples.labels[slot]]
        if margin < least:
            worst, least = slot, margin
    return worst


@inlined
def _store(cases: Cases, x: F64, y: int) -> None:
    full = cases.examples.size == cases.capacity
    slot = _least_proven(cases) if full else vacant_slot(cases.examples)
    put(cases.examples, slot, x, y)
    cases.hits[slot] = cases.trials[slot] = cases.assured[slot] = 0


@inlined
def _predict(cases: Cases, slot: int, proba: F64) -> None:
    """The case's class leads by its hit rate. The rest is shared evenly."""
    belief = (cases.hits[slot] + 1) / (cases.trials[slot] + 2)
    for label in range(len(proba)):
        proba[label] = (1 - belief) / len(proba)
    proba[cases.examples.labels[slot]] += belief


@kernel
def step(cases: Cases, x: F64, y: int, op: int, proba: F64, memo: F32) -> None:
    examples = cases.examples
    measure(examples, cases.scaler, x)
    judge = _nearest(cases, True)
    if op & PREDICT:
        _predict(cases, judge if judge >= 0 else _nearest(cases, False), proba)
    if op & LEARN:
        judge = judge if judge >= 0 else _random_case(cases)
        missed = judge < 0 or examples.labels[judge] != y
        _count_class(cases, y)
        if judge >= 0:
            _update_records(cases, examples.distances[judge], y)
        if missed or not examples.size:
            _store(cases, x, y)
        observe(cases.scaler, x)


@dataclass(kw_only=True, eq=False)
class Ib3(Learner[Cases]):
    """A nearest-neighbour classifier that stores few examples and filters out noisy ones.

    An example is stored only if it was misclassified. It then earns a record: it may classify once
    its accuracy is significantly above its class's frequency, and is dropped once it is
    significantly below. While no case is acceptable, the nearest one classifies.

    From Aha, Kibler and Albert, "Instance-Based Learning Algorithms", 1991.

    - `capacity`: the most cases kept. When they are reached, the least proven one makes way.
    - `accept_z`, `drop_z`: the widths of the intervals that accept a case, and that drop it.
    - `frequency_limit`: a class's frequency counts as at most this, and at least an even share of
      the rest. Under the paper's 1, only a rare class's cases are accepted, and flag everything.
    - `seed`: for the case that judges an example while none is acceptable.

    >>> amounts = [(7 * i) % 100 for i in range(300)]
    >>> model = Ib3()
    >>> model.learn_many({"amount": amounts}, [amount >= 50 for amount in amounts])
    >>> model.predict_many({"amount": [20, 80]})
    [False, True]
    """

    type_name = "ib3"
    step = staticmethod(step)

    capacity: Annotated[int, Meta(ge=2, le=100_000)] = 1000
    accept_z: Annotated[float, Meta(gt=0, le=10)] = 1.645
    drop_z: Annotated[float, Meta(gt=0, le=10)] = 1.15
    frequency_limit: Annotated[float, Meta(ge=0.5, le=1)] = 0.7
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0

    def new_state(self) -> Cases:
        examples = new_examples(self.capacity, 1)
        return Cases(
            capacity=self.capacity,
            accept_z=self.accept_z,
            drop_z=self.drop_z,
            frequency_limit=self.frequency_limit,
            examples=examples,
            scaler=Scaler(horizon=_SCALE_HORIZON),
            random=Random(position=self.seed),
            **{name: np.zeros(len(examples.labels)) for name in ("hits", "trials", "assured")},
        )

    def grow(self, state: Cases, categorical: Flags, classes: int) -> None:
        state.examples.grow(len(categorical))
        state.scaler.grow(categorical)
        for name in ("class_counts", "accept_above", "drop_below"):
            setattr(state, name, grown(getattr(state, name), classes))

    def keep_features(self, state: Cases, kept: I64) -> None:
        state.examples.keep_features(kept)
        state.scaler.keep_features(kept)

    def gauges(self, state: Cases) -> dict[str, float]:
        held = state.examples.vacancy == 0
        trusted = state.assured[held] > state.accept_above[state.examples.labels[held]]
        return {"examples": state.examples.size, "acceptable": int(trusted.sum())}
