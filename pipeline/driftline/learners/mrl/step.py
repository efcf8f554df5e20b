"""One step of MRL: the windows compete for an instance, and then both learn it."""

import numpy as np

from driftline.kernels.arrays import F32, F64
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import argmax, normalise
from driftline.learners.mrl.change import observe_change, observe_label
from driftline.learners.mrl.concepts import on_trial, revise_concept
from driftline.learners.mrl.relevance import contrast_small, tune_large, weigh_large
from driftline.learners.mrl.state import MrlState, admit_large, weigh_evidence
from driftline.learners.mrl.window import admit, is_split, tune_vote, vote
from driftline.learners.parts.scaling import observe
from driftline.learners.steps import LEARN, PREDICT

FIRST_SMALL_SHARES = (0.1, 0.3, 0.5)
"""Where none, some and much of the large window's vote comes from recent instances."""
_MUCH = 0.3
_SHARE_RATE = 0.03
_SMOOTHING = 0.01


@inlined
def _recency_level(state: MrlState) -> int:
    """Whether the small window has anything near the instance; with late labels, often not."""
    large, recent = state.large, np.float32(0)
    since = state.seen - state.small.capacity
    for i in range(large.examples.found):
        recent += large.votes[i] * (large.arrival[np.uint32(large.examples.nearest[i])] >= since)
    return int(recent > 0) + int(recent > _MUCH)


@inlined
def _compete(state: MrlState, level: int, y: int) -> None:
    """Give more weight to the window that would have lowered the blend's squared error."""
    small, large = state.small.proba, state.large.proba
    slope = small[y] - large[y]
    for label in range(len(small)):
        slope -= state.blend[label] * (small[label] - large[label])
    state.small_share[level] = min(max(state.small_share[level] + _SHARE_RATE * slope, 0.0), 1.0)


@inlined
def _learn(state: MrlState, x: F64, y: int) -> None:
    small, large, scaler, members = state.small, state.large, state.scaler, state.members
    if is_split(small, y):
        tune_vote(small, y)
    contrast_small(small, scaler, x, y)
    if is_split(large, y):
        tune_vote(large, y)
        tune_large(large, scaler, x)
    observe_label(state.change, y, members[y] / max(large.examples.size, 1))
    changed = observe_change(state.change, argmax(state.blend) != y, state.seen, len(members))
    weigh_evidence(state, y)
    admit(small, x, y, state.seen)
    admit_large(state, x, y)
    observe(scaler, x)
    state.seen += 1
    if changed or on_trial(state):
        revise_concept(state, changed)
    weigh_large(large, small)


@kernel
def step(state: MrlState, x: F64, y: int, op: int, proba: F64, memo: F32) -> None:
    small, large, blend = state.small, state.large, state.blend
    vote(small, state.scaler, x, state.seen)
    vote(large, state.scaler, x, state.seen)
    level = _recency_level(state)
    small_share = state.small_share[level]
    for label in range(len(blend)):
        blend[label] = small_share * small.proba[label] + (1 - small_share) * large.proba[label]
    if op & PREDICT:
        for label in range(len(blend)):
            proba[label] = blend[label] + _SMOOTHING / len(blend)
        normalise(proba)
    if op & LEARN:
        _compete(state, level, y)
        _learn(state, x, y)
