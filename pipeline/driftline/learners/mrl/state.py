"""MRL's state, and evidence-based forgetting."""

import numpy as np

from driftline.kernels.arrays import F32, F64, I32
from driftline.kernels.compiler import inlined
from driftline.kernels.state import State, scratch
from driftline.learners.mrl.change import ChangeDetector
from driftline.learners.mrl.repository import Repository
from driftline.learners.mrl.window import MrlWindow, admit, advance, neighbour_label
from driftline.learners.parts.neighbours import holds, remove
from driftline.learners.parts.scaling import Scaler

_MOST_EVIDENCE = 1.0
_LEAST_EVIDENCE = -0.6
_RESERVE = 16
"""A class with no more instances than this loses none of them to age."""


class MrlState(State):
    seen: int
    scaler: Scaler
    small: MrlWindow
    large: MrlWindow
    small_share: F64
    """The small window's share of the vote, by how many of the large one's voters are recent."""
    evidence: F32
    """For each slot of the large window, its weight in right votes less that in wrong ones."""
    members: I32
    """How many instances each class has in the large window."""
    delay: int
    change: ChangeDetector
    repository: Repository
    concept: int
    """The number of the present concept if it was recalled, else zero."""
    left: int
    """The entry of the concept that was stored last, or -1."""
    reset_at: int
    judged: int
    """The concepts on trial have been tried on the instances before this one."""
    recalls: int
    recalled: int
    row: F64 = scratch()
    blend: F64 = scratch()


@inlined
def forget(state: MrlState, slot: int) -> None:
    examples = state.large.examples
    state.members[examples.labels[slot]] -= holds(examples, slot)
    remove(examples, slot)


@inlined
def weigh_evidence(state: MrlState, y: int) -> None:
    """Forget the voters that later instances contradict; a recent one may signal a change."""
    large, evidence = state.large, state.evidence
    # Where most votes are wrong, as among many classes, a wrong one says little against a voter.
    penalty = np.float32(min(2 * (1 - state.change.predicted), 1.0) ** 2)
    for i in range(large.examples.found):
        slot = large.examples.nearest[i]
        credit = large.votes[i] if neighbour_label(large, i) == y else -penalty * large.votes[i]
        evidence[slot] = min(evidence[slot] + credit, np.float32(_MOST_EVIDENCE))
        if evidence[slot] < _LEAST_EVIDENCE and state.seen - large.arrival[slot] > state.delay:
            forget(state, slot)


@inlined
def admit_large(state: MrlState, x: F64, y: int) -> None:
    """Store an instance in place of the oldest, passing over those of rare classes."""
    large, examples = state.large, state.large.examples
    reserve = min(large.capacity // (2 * len(state.members)), _RESERVE)
    members, labels = state.members, examples.labels
    while holds(examples, large.next_slot) and members[labels[large.next_slot]] <= reserve:
        advance(large)
    forget(state, large.next_slot)
    state.evidence[large.next_slot] = 0
    state.members[y] += 1
    admit(large, x, y, state.seen)
