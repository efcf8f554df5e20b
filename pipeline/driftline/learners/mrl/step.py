"""One step of MRL: the windows compete for an instance, and then both learn it."""

import numpy as np

from driftline.kernels.arrays import F32, F64
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import argmax, normalise
from driftline.learners.mrl.change import observe_change, observe_label
from driftline.learners.mrl.concepts import on_trial, revise_concept
from driftline.learners.mrl.memory import Memory, admit_large, weigh_evidence
from driftline.learners.mrl.relevance import contrast_small, tune_large, weigh_large
from driftline.learners.mrl.window import admit, is_split, tune_vote, vote
from driftline.learners.parts.scaling import observe
from driftline.learners.steps import LEARN, PREDICT

FIRST_TRUST = (0.1, 0.3, 0.5)
"""Where none, some and much of the large window's vote comes from recent instances."""
_MUCH = 0.3
_TRUST_RATE = 0.03
_DOUBT = 0.01


@inlined
def _situation(memory: Memory) -> int:
    """Whether the small window has anything near the instance; with late labels, often not."""
    large, recent = memory.large, np.float32(0)
    since = memory.seen - memory.small.capacity
    for i in range(large.found):
        recent += large.says[i] * (large.born[np.uint32(large.examples.nearest[i])] >= since)
    return int(recent > 0) + int(recent > _MUCH)


@inlined
def _compete(memory: Memory, situation: int, y: int) -> None:
    """Move trust to the window that would have lowered the blend's squared error."""
    small, large = memory.small.proba, memory.large.proba
    slope = small[y] - large[y]
    for label in range(len(small)):
        slope -= memory.blend[label] * (small[label] - large[label])
    memory.trust[situation] = min(max(memory.trust[situation] + _TRUST_RATE * slope, 0.0), 1.0)


@inlined
def _learn(memory: Memory, x: F64, y: int) -> None:
    small, large, scaler, members = memory.small, memory.large, memory.scaler, memory.members
    if is_split(small, y):
        tune_vote(small, y)
    contrast_small(small, scaler, x, y)
    if is_split(large, y):
        tune_vote(large, y)
        tune_large(large, scaler, x)
    observe_label(memory.change, y, members[y] / max(large.examples.size, 1))
    changed = observe_change(memory.change, argmax(memory.blend) != y, memory.seen, len(members))
    weigh_evidence(memory, y)
    admit(small, x, y, memory.seen)
    admit_large(memory, x, y)
    observe(scaler, x)
    memory.seen += 1
    if changed or on_trial(memory):
        revise_concept(memory, changed)
    weigh_large(large, small)


@kernel
def step(memory: Memory, x: F64, y: int, op: int, proba: F64, memo: F32) -> None:
    small, large, blend = memory.small, memory.large, memory.blend
    vote(small, memory.scaler, x, memory.seen)
    vote(large, memory.scaler, x, memory.seen)
    situation = _situation(memory)
    trust = memory.trust[situation]
    for label in range(len(blend)):
        blend[label] = trust * small.proba[label] + (1 - trust) * large.proba[label]
    if op & PREDICT:
        for label in range(len(blend)):
            proba[label] = blend[label] + _DOUBT / len(blend)
        normalise(proba)
    if op & LEARN:
        _compete(memory, situation, y)
        _learn(memory, x, y)
