"""The examples that the experts share: the latest ones, and a thinned archive of older ones.

The archive favours rare classes and surprises. Each example in it has a weight that undoes the
favour, so that counts drawn from it are still those of the stream.
"""

import numpy as np

from driftline.drift.adwin import ROSE, Adwin, adwin_mean, adwin_update, adwin_width, new_adwin
from driftline.kernels.arrays import F32, F64, I64, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import Random, below, uniform
from driftline.kernels.simd import LANES, whole_lanes
from driftline.kernels.state import State
from driftline.learners.parts.neighbours import Examples, new_examples, put

_MIX_HORIZON = 5000
_SURPRISE_HORIZON = 1000
_DENSEST, _SPARSEST = 4.0, 64.0
"""The archive takes one plain example in so many."""
_RARE = 4.0
"""A class is favoured once the commonest is so many times commoner."""
_SURPRISE_APPEAL = 0.2
"""What an average surprise adds to an example's appeal. More would hoard mislabelled ones."""
_CHANGE = 1.3
"""Surprise must grow so many times to count as a change."""


class Memory(State):
    examples: Examples
    """A ring of `recent` slots, and then the archive's ring."""
    recent: int
    seen: int
    archived: int
    stride: float
    """The archive now takes one plain example in so many."""
    born: I64
    """For each slot, how many examples had been seen before its own."""
    weights: F32
    """For each slot of the archive, how many examples of the stream it stands for."""
    surprises: F32
    """For each recent slot, the probability that had been given to other classes."""
    mean_surprise: float
    detector: Adwin
    changed_at: int
    """How many examples came before the last lasting rise in surprise."""
    mix: F64
    """The long-run share of each class."""
    random: Random

    def grow(self, width: int, classes: int) -> None:
        self.examples.grow(width)
        self.mix = grown(self.mix, classes)


def new_memory(size: int, seed: int) -> Memory:
    recent = whole_lanes(size // 2)
    # The spare slots keep the cells of one example out of each other's cache sets.
    examples = new_examples(2 * recent + LANES, most_neighbours=0)
    examples.distances[:] = np.inf  # `ask_nearby` reads past the slots in use
    return Memory(
        examples=examples,
        recent=recent,
        stride=1.0,
        detector=new_adwin(1),
        born=np.zeros(2 * recent, np.int64),
        weights=np.zeros(recent, np.float32),
        surprises=np.zeros(recent, np.float32),
        random=Random(position=seed),
    )


@inlined
def follow(shares: F64, y: int, rate: float) -> None:
    """Move class shares towards `y`. They stop short of zero, where floats get slow."""
    for c in range(len(shares)):
        shares[c] += rate * (1e-12 - shares[c])
    shares[y] += rate


@kernel
def remember(memory: Memory, x: F64, y: int, surprise: float) -> None:
    slot = memory.seen % memory.recent
    if memory.seen >= memory.recent:
        _offer_to_archive(memory, slot)
    put(memory.examples, slot, x, y)
    memory.born[slot], memory.surprises[slot] = memory.seen, surprise
    memory.seen += 1
    follow(memory.mix, y, 1 / min(memory.seen, _MIX_HORIZON))
    memory.mean_surprise += (surprise - memory.mean_surprise) / min(memory.seen, _SURPRISE_HORIZON)


@kernel
def notice_change(memory: Memory, surprise: float) -> bool:
    """Whether the latest example's surprise shows that older examples now mislead."""
    detector = memory.detector
    if adwin_update(detector, 0, surprise) != ROSE:
        return False
    if adwin_mean(detector, 0) <= _CHANGE * detector.mean_before:
        return False
    memory.changed_at = memory.seen - min(adwin_width(detector, 0), memory.recent)
    return True


@inlined
def draw_current(memory: Memory) -> int:
    """The slot of a random example from after the last change."""
    slot = below(memory.random, memory.examples.end)
    if memory.born[slot] >= memory.changed_at:
        return slot
    age = below(memory.random, min(memory.recent, memory.seen - memory.changed_at))
    return (memory.seen - 1 - age) % memory.recent


@inlined
def _offer_to_archive(memory: Memory, slot: int) -> None:
    examples, label, commonest = memory.examples, memory.examples.labels[slot], 0.0
    for share in memory.mix:
        commonest = max(commonest, share)
    # The more one class dominates, the further back the archive must reach to hold the others.
    stride = max(_DENSEST, 1 / (_RARE * abs(1 - commonest) + 1 / _SPARSEST))
    memory.stride = min(stride, memory.seen / memory.recent)
    appeal = max(1.0, commonest / memory.mix[label] / _RARE)
    appeal += _SURPRISE_APPEAL * memory.surprises[slot] / (memory.mean_surprise + 1e-6)
    if uniform(memory.random) * memory.stride < appeal:
        place = memory.archived % memory.recent
        put(examples, memory.recent + place, examples.cells[:, slot], label)  # type: ignore[arg-type]
        memory.born[memory.recent + place] = memory.born[slot]
        memory.weights[place] = max(1.0, memory.stride / appeal)
        memory.archived += 1
