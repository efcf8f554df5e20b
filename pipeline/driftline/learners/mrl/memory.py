"""MRL's state, and evidence-based forgetting."""

import numpy as np

from driftline.kernels.arrays import F32, F64, I32
from driftline.kernels.compiler import inlined
from driftline.kernels.state import State
from driftline.learners.mrl.change import Change
from driftline.learners.mrl.repository import Repository
from driftline.learners.mrl.window import Window, admit, advance, neighbour_label
from driftline.learners.parts.neighbours import holds, remove
from driftline.learners.parts.scaling import Scaler

_MOST_EVIDENCE = 1.0
_LEAST_EVIDENCE = -0.6
_RESERVE = 16
"""A class with no more instances than this loses none of them to age."""


class Memory(State):
    seen: int
    scaler: Scaler
    small: Window
    large: Window
    trust: F64
    """The small window's share of the vote, by how many of the large one's voters are recent."""
    evidence: F32
    """For each slot of the large window, its say in right votes less its say in wrong ones."""
    members: I32
    """How many instances each class has in the large window."""
    delay: int
    change: Change
    repository: Repository
    concept: int
    """The number of the present concept if it was recalled, else zero."""
    left: int
    """The shelf of the concept that was put away last, or -1."""
    reset_at: int
    judged: int
    """The concepts on trial have been tried on the instances before this one."""
    recalls: int
    recalled: int
    row: F64
    blend: F64


@inlined
def forget(memory: Memory, slot: int) -> None:
    examples = memory.large.examples
    memory.members[examples.labels[slot]] -= holds(examples, slot)
    remove(examples, slot)


@inlined
def weigh_evidence(memory: Memory, y: int) -> None:
    """Forget the voters that later instances contradict; a young one may herald a change."""
    large, evidence = memory.large, memory.evidence
    # Where most votes are wrong, as among many classes, a wrong one says little against a voter.
    blame = np.float32(min(2 * (1 - memory.change.predicted), 1.0) ** 2)
    for i in range(large.found):
        slot = large.examples.nearest[i]
        say = large.says[i] if neighbour_label(large, i) == y else -blame * large.says[i]
        evidence[slot] = min(evidence[slot] + say, np.float32(_MOST_EVIDENCE))
        if evidence[slot] < _LEAST_EVIDENCE and memory.seen - large.born[slot] > memory.delay:
            forget(memory, slot)


@inlined
def admit_large(memory: Memory, x: F64, y: int) -> None:
    """Store an instance in place of the oldest, passing over those of rare classes."""
    large, examples = memory.large, memory.large.examples
    reserve = min(large.capacity // (2 * len(memory.members)), _RESERVE)
    while holds(examples, large.hand) and memory.members[examples.labels[large.hand]] <= reserve:
        advance(large)
    forget(memory, large.hand)
    memory.evidence[large.hand] = 0
    memory.members[y] += 1
    admit(large, x, y, memory.seen)
