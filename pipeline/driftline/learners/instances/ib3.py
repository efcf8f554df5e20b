"""IB3: keep the examples that were misclassified, and trust those with a good record."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from driftline.kernels.arrays import F32, F64, I64, Flags
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import Random, add_up, below, wilson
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


class Ib3State(State):
    capacity: int
    accept_z: float
    drop_z: float
    frequency_limit: float
    examples: Examples
    scaler: Scaler
    random: Random
    hits: F64
    trials: F64
    accuracy_low: F64
    """For each slot, the lower end of its accuracy's interval."""
    class_counts: F64
    accept_above: F64
    """For each class, the upper end of its frequency's interval."""
    drop_below: F64


@inlined
def acceptable(state: Ib3State, slot: int) -> bool:
    return bool(state.accuracy_low[slot] > state.accept_above[state.examples.labels[slot]])


@inlined
def _nearest(state: Ib3State, only_acceptable: bool) -> int:
    distances, best, least = state.examples.distances, -1, np.float32(np.inf)
    for slot in range(state.examples.end):
        if distances[slot] < least and (not only_acceptable or acceptable(state, slot)):
            best, least = slot, distances[slot]
    return best


@inlined
def _random_case(state: Ib3State) -> int:
    examples, skip = state.examples, below(state.random, state.examples.size)
    for slot in range(examples.end):
        skip -= holds(examples, slot)
        if skip < 0:
            return slot
    return -1


@inlined
def _count_class(state: Ib3State, y: int) -> None:
    counts, limit = state.class_counts, state.frequency_limit
    floor = (1 - limit) / max(len(counts) - 1, 1)
    counts[y] += 1
    total = add_up(counts)
    for label in range(len(counts)):
        high = wilson(counts[label], total, state.accept_z)[1]
        low = wilson(counts[label], total, state.drop_z)[0]
        state.accept_above[label] = min(max(high, floor), limit)
        state.drop_below[label] = min(max(low, floor), limit)


@inlined
def _update_records(state: Ib3State, radius: float, y: int) -> None:
    """Score every case within `radius`, and drop those that are clearly worse than a guess."""
    examples, hits, trials = state.examples, state.hits, state.trials
    for slot in range(examples.end):
        if examples.distances[slot] <= radius:
            label = examples.labels[slot]
            hits[slot] += label == y
            trials[slot] += 1
            state.accuracy_low[slot] = wilson(hits[slot], trials[slot], state.accept_z)[0]
            if wilson(hits[slot], trials[slot], state.drop_z)[1] < state.drop_below[label]:
                remove(examples, slot)


@inlined
def _least_accurate(state: Ib3State) -> int:
    """The case furthest below acceptance. Ties are broken by starting the search at random."""
    examples, worst, least = state.examples, 0, np.inf
    slot = below(state.random, examples.end)
    for _ in range(examples.end):
        slot = slot + 1 if slot + 1 < examples.end else 0
        margin = state.accuracy_low[slot] - state.accept_above[examples.labels[slot]]
        if margin < least:
            worst, least = slot, margin
    return worst


@inlined
def _store(state: Ib3State, x: F64, y: int) -> None:
    full = state.examples.size == state.capacity
    slot = _least_accurate(state) if full else vacant_slot(state.examples)
    put(state.examples, slot, x, y)
    state.hits[slot] = state.trials[slot] = state.accuracy_low[slot] = 0


@inlined
def _predict(state: Ib3State, slot: int, proba: F64) -> None:
    """The case's class leads by its hit rate. The rest is shared evenly."""
    hit_rate = (state.hits[slot] + 1) / (state.trials[slot] + 2)
    for label in range(len(proba)):
        proba[label] = (1 - hit_rate) / len(proba)
    proba[state.examples.labels[slot]] += hit_rate


@kernel
def step(state: Ib3State, x: F64, y: int, op: int, proba: F64, memo: F32) -> None:
    examples = state.examples
    measure(examples, state.scaler, x)
    classifier = _nearest(state, True)
    if op & PREDICT:
        _predict(state, classifier if classifier >= 0 else _nearest(state, False), proba)
    if op & LEARN:
        classifier = classifier if classifier >= 0 else _random_case(state)
        missed = classifier < 0 or examples.labels[classifier] != y
        _count_class(state, y)
        if classifier >= 0:
            _update_records(state, examples.distances[classifier], y)
        if missed or not examples.size:
            _store(state, x, y)
        observe(state.scaler, x)


@dataclass(kw_only=True, eq=False)
class Ib3(Learner[Ib3State]):
    """A nearest-neighbour classifier that stores few examples and filters out noisy ones.

    An example is stored only if it was misclassified. It then earns a record: it may classify once
    its accuracy is significantly above its class's frequency, and is dropped once it is
    significantly below. While no case is acceptable, the nearest one classifies.

    From Aha, Kibler and Albert, "Instance-Based Learning Algorithms", 1991.

    - `capacity`: the most cases kept. When full, the one furthest below acceptance is replaced.
    - `accept_z`, `drop_z`: the widths of the intervals that accept a case, and that drop it.
    - `frequency_limit`: a class's frequency counts as at most this, and at least an even share of
      the rest. Under the paper's 1, only a rare class's cases are accepted, and flag everything.
    - `seed`: for the case that classifies an example while none is acceptable.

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

    def new_state(self) -> Ib3State:
        examples = new_examples(self.capacity, most_neighbours=0)
        return Ib3State(
            capacity=self.capacity,
            accept_z=self.accept_z,
            drop_z=self.drop_z,
            frequency_limit=self.frequency_limit,
            examples=examples,
            scaler=Scaler(horizon=_SCALE_HORIZON),
            random=Random(position=self.seed),
            **{name: np.zeros(len(examples.labels)) for name in ("hits", "trials", "accuracy_low")},
        )

    def grow(self, state: Ib3State, categorical: Flags, classes: int) -> None:
        state.examples.grow(len(categorical))
        state.scaler.grow(categorical)
        state.grow_rows(classes, "class_counts", "accept_above", "drop_below")

    def keep_features(self, state: Ib3State, kept: I64) -> None:
        state.examples.keep_features(kept)
        state.scaler.keep_features(kept)

    def gauges(self, state: Ib3State) -> dict[str, float]:
        held = state.examples.vacancy == 0
        trusted = state.accuracy_low[held] > state.accept_above[state.examples.labels[held]]
        return {"examples": state.examples.size, "acceptable": int(trusted.sum())}
