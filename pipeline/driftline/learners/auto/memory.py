"""The examples that the experts share: the latest ones, and a thinned archive of older ones.

The archive favours rare classes and surprises. Each example in it has a weight that undoes the
favour, so that counts drawn from it are still those of the stream.
"""

import numpy as np

from driftline.kernels.arrays import F32, F64, I64, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import Random, uniform
from driftline.kernels.state import State
from driftline.learners.parts.lanes import LANES, whole_lanes
from driftline.learners.parts.neighbours import Examples, new_examples, put

_MIX_HORIZON = 5000
_SURPRISE_HORIZON = 1000
_SPARSEST = 64.0
"""The archive takes at least one example in so many, on average."""


class Memory(State):
    examples: Examples
    """A ring of `recent` slots, and then the archive's ring."""
    recent: int
    seen: int
    archived: int
    born: I64
    """For each slot, how many examples had been seen before its own."""
    appeal: F32
    """For each slot, how many times likelier than a plain example it is to be archived."""
    mix: F64
    """The long-run share of each class."""
    surprise: float
    """The mean of the surprises lately given to `remember`."""
    random: Random
    stride: float
    hard: float

    def grow(self, width: int, classes: int) -> None:
        self.examples.grow(width)
        self.mix = grown(self.mix, classes)


def new_memory(size: int, seed: int) -> Memory:
    recent = whole_lanes(size // 2)
    return Memory(
        examples=new_examples(2 * recent, LANES),
        recent=recent,
        born=np.zeros(2 * recent, np.int64),
        appeal=np.zeros(2 * recent, np.float32),
        random=Random(position=seed),
        stride=4,
        hard=0.1,
    )


@inlined
def weight(memory: Memory, slot: int) -> float:
    return 1.0 if slot < memory.recent else 1 / memory.appeal[slot]


@kernel
def remember(memory: Memory, x: F64, y: int, surprise: float) -> None:
    """Store an example. `surprise` is the probability that had been given to other classes."""
    mix, rate, top, squares = memory.mix, 1 / min(memory.seen + 1, _MIX_HORIZON), 0.0, 0.0
    for c in range(len(mix)):
        mix[c] += rate * ((c == y) + 1e-12 - mix[c])
        top = max(top, mix[c])
        squares += mix[c] ** 2
    memory.surprise += (surprise - memory.surprise) / min(memory.seen + 1, _SURPRISE_HORIZON)
    # The more one class dominates, the further back the archive must reach to hold the others.
    stride = min(_SPARSEST, max(memory.stride, 0.5 / (1 - squares + 1e-9)))
    stride = min(stride, max(1.0, memory.seen / memory.recent))
    slot = memory.seen % memory.recent
    if memory.seen >= memory.recent and uniform(memory.random) * stride < memory.appeal[slot]:
        _archive(memory, slot, stride)
    put(memory.examples, slot, x, y)
    memory.born[slot] = memory.seen
    rarity = max(1.0, top / mix[y] / 4)
    memory.appeal[slot] = rarity + memory.hard * surprise / (memory.surprise + 1e-6)
    memory.seen += 1


@inlined
def _archive(memory: Memory, slot: int, stride: float) -> None:
    examples, place = memory.examples, memory.recent + memory.archived % memory.recent
    put(examples, place, examples.cells[:, slot], examples.labels[slot])
    memory.born[place] = memory.born[slot]
    memory.appeal[place] = min(stride, memory.appeal[slot])
    memory.archived += 1
