"""IBLStreams: nearest neighbours over a case base that edits itself."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from driftline.kernels.arrays import F32, F64, I32, I64, U8, Flags
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import Random, argmax, copy_into, normalise
from driftline.kernels.state import State, scratch
from driftline.learners.base import Learner
from driftline.learners.instances.editing import (
    MOST_NEEDED,
    NEIGHBOURHOOD,
    CaseBase,
    edit,
    insert,
    purge,
)
from driftline.learners.parts.neighbours import measure, new_examples, search, sort_nearest
from driftline.learners.parts.scaling import Scaler, observe
from driftline.learners.steps import LEARN, PREDICT

_WEIGHTINGS = ("equal", "inverse", "linear", "gaussian", "exponential")
_EQUAL, _INVERSE, _LINEAR, _GAUSSIAN, _EXPONENTIAL = range(len(_WEIGHTINGS))
_FEWEST, _MOST = 4, 40
_WIDTH_STEP = 0.05
_TRIAL = 100
"""Error rates are taken over so many examples."""
_LATEST = 10
_DEVIATIONS = 4
_SMALLEST_RISE = 0.25
_SCALE_HORIZON = 5000
_SPARE = 5
"""Neighbours that refill a neighbourhood after deletions."""


class IblStreamsState(State):
    base: CaseBase
    warm_up: int
    weighting: int
    adaptive: bool
    k: int
    width: float
    """Of the Gaussian or exponential kernel, in standard deviations a feature."""
    votes: F64 = scratch()
    trial_errors: I32
    """In the trial under way, the errors of a smaller, the present and a larger neighbourhood."""
    errors: U8
    """A ring of the latest outcomes."""
    outcomes: int
    """How many there have been since the last purge."""
    best_error: float
    best_deviation: float
    purges: int


@inlined
def _resized(state: IblStreamsState, change: int) -> tuple[int, float]:
    """The settings one step smaller or larger: a kernel adapts its width, and the rest `k`."""
    if state.weighting >= _GAUSSIAN:
        return state.k, min(max(state.width * (1 + _WIDTH_STEP * change), 1e-3), 10.0)
    return min(max(state.k + change, min(state.k, _FEWEST)), _MOST), state.width


@inlined
def _weight(weighting: int, distance: float, first: float, last: float, width: float) -> float:
    """Kernels are taken relative to the nearest neighbour, so that they cannot all underflow."""
    if weighting == _INVERSE:
        return 1 / (distance + 1e-3)
    if weighting == _LINEAR:
        return (last - distance) / (last - first) if last > first else 1.0
    if weighting == _GAUSSIAN:
        return math.exp((first**2 - distance**2) / (2 * width**2))
    return math.exp((first - distance) / width) if weighting == _EXPONENTIAL else 1.0


@kernel
def _vote(state: IblStreamsState, change: int) -> int:
    """Fill `votes` from the neighbours that were found, and give the winner."""
    examples, votes = state.base.examples, state.votes
    k, width = _resized(state, change)
    nearest, features = examples.nearest[: min(k, examples.found)], max(len(state.base.row), 1)
    votes.fill(0)
    if len(nearest):
        first = math.sqrt(examples.distances[nearest[0]] / features)
        last = math.sqrt(examples.distances[nearest[-1]] / features)
        for slot in nearest:
            distance = math.sqrt(examples.distances[slot] / features)
            votes[examples.labels[slot]] += _weight(state.weighting, distance, first, last, width)
    return argmax(votes)


@inlined
def _adapt(state: IblStreamsState, y: int, missed: bool) -> None:
    """Try a smaller and a larger neighbourhood beside the present one, and move to the best."""
    errors = state.trial_errors
    errors[0] += _vote(state, -1) != y
    errors[1] += missed
    errors[2] += _vote(state, 1) != y
    if state.base.seen % _TRIAL == _TRIAL - 1:
        smaller, present, larger = errors[0], errors[1], errors[2]
        if min(smaller, larger) < present:
            state.k, state.width = _resized(state, -1 if smaller < larger else 1)
        errors.fill(0)


@inlined
def _share_to_purge(state: IblStreamsState, missed: bool) -> float:
    """Zero, unless the error has risen abruptly from the best that it has been."""
    state.errors[state.outcomes % _TRIAL] = missed
    state.outcomes += 1
    if state.outcomes < _TRIAL:
        return 0.0
    error = state.errors.sum() / _TRIAL
    deviation = math.sqrt(error * (1 - error) / _TRIAL)
    if state.outcomes == _TRIAL or error + deviation < state.best_error + state.best_deviation:
        state.best_error, state.best_deviation = error, deviation
    best = state.best_error
    if error + deviation <= best + _DEVIATIONS * state.best_deviation:
        return 0.0
    latest = 0.0
    for age in range(_LATEST):
        latest += state.errors[(state.outcomes - 1 - age) % _TRIAL] / _LATEST
    if min(error, latest) - best <= _SMALLEST_RISE:
        return 0.0
    return 1.0 if latest >= 1 - 1 / len(state.votes) else latest - best


@kernel
def step(state: IblStreamsState, x: F64, y: int, op: int, proba: F64, memo: F32) -> None:
    base = state.base
    measure(base.examples, base.scaler, x)
    search(base.examples, NEIGHBOURHOOD + _SPARE if op & LEARN else state.k)
    sort_nearest(base.examples, MOST_NEEDED if op & LEARN else state.k)
    missed = _vote(state, 0) != y
    if op & PREDICT:
        copy_into(proba, state.votes)
        normalise(proba)
    if op & LEARN:
        if state.adaptive:
            _adapt(state, y, missed)
        if base.examples.found >= NEIGHBOURHOOD and base.seen >= state.warm_up:
            edit(base, y)
        insert(base, x, y)
        observe(base.scaler, x)
        share = _share_to_purge(state, missed)
        if share:
            purge(base, share)
            state.outcomes = 0
            state.purges += 1


@dataclass(kw_only=True, eq=False)
class IblStreams(Learner[IblStreamsState]):
    """Nearest neighbours that forget by place, not by age.

    Each new example may delete old neighbours that recent ones contradict or make redundant, so
    a change in one region leaves the others as they are. An abrupt rise in error purges a share of
    the whole case base. The size of the neighbourhood adapts to the stream.

    From Shaker and Hüllermeier, "IBLStreams: a system for instance-based classification and
    regression on data streams", 2012.

    - `capacity`: the most cases kept.
    - `neighbours`: how many vote at first.
    - `weighting`: how a neighbour's vote falls with its distance.
    - `kernel_width`: the first width of the Gaussian or exponential weighting.
    - `adaptive`: whether to tune that width or, under the other weightings, `neighbours`.
    - `warm_up`: no example is edited out until so many have been learned.
    - `seed`: for the places that a purge thins.

    >>> amounts = [(7 * i) % 100 for i in range(300)]
    >>> model = IblStreams()
    >>> model.learn_many({"amount": amounts}, [amount >= 50 for amount in amounts])
    >>> model.predict_many({"amount": [20, 80]})
    [False, True]
    """

    type_name = "iblstreams"
    step = staticmethod(step)

    capacity: Annotated[int, Meta(ge=NEIGHBOURHOOD, le=100_000)] = 5000
    neighbours: Annotated[int, Meta(ge=1, le=_MOST)] = 16
    weighting: Literal["equal", "inverse", "linear", "gaussian", "exponential"] = "linear"
    kernel_width: Annotated[float, Meta(ge=1e-3, le=10)] = 0.5
    adaptive: bool = True
    warm_up: Annotated[int, Meta(ge=0, le=2**31)] = 1000
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0

    def new_state(self) -> IblStreamsState:
        examples = new_examples(self.capacity, NEIGHBOURHOOD + _SPARE)
        base = CaseBase(
            capacity=self.capacity,
            examples=examples,
            scaler=Scaler(horizon=_SCALE_HORIZON),
            random=Random(position=self.seed),
            arrival=np.zeros(len(examples.labels), np.int64),
            younger=np.zeros(NEIGHBOURHOOD),
            arrivals=np.zeros(NEIGHBOURHOOD),
        )
        return IblStreamsState(
            base=base,
            warm_up=self.warm_up,
            weighting=_WEIGHTINGS.index(self.weighting),
            adaptive=self.adaptive,
            k=self.neighbours,
            width=self.kernel_width,
            trial_errors=np.zeros(3),
            errors=np.zeros(_TRIAL),
        )

    def grow(self, state: IblStreamsState, categorical: Flags, classes: int) -> None:
        state.base.examples.grow(len(categorical))
        state.base.scaler.grow(categorical)
        state.base.row = np.zeros(len(categorical))
        state.base.class_counts = np.zeros(classes, np.int32)
        state.votes = np.zeros(classes)

    def keep_features(self, state: IblStreamsState, kept: I64) -> None:
        state.base.examples.keep_features(kept)
        state.base.scaler.keep_features(kept)
        state.base.row = state.base.row[kept]

    def gauges(self, state: IblStreamsState) -> dict[str, float]:
        return {"examples": state.base.examples.size, "neighbours": state.k, "purges": state.purges}
