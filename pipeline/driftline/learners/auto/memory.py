"""The examples that the experts share: the latest ones, and a sampled archive of older ones.

The archive oversamples rare classes and examples that were predicted badly. Each example in it
has a weight that undoes this, so that weighted counts are still those of the stream.
"""

import numpy as np

from driftline.drift.adwin import ROSE, Adwin, adwin_mean, adwin_update, adwin_width, new_adwin
from driftline.kernels.arrays import F32, F64, I64, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import Random, argmax, below, uniform
from driftline.kernels.simd import LANES, whole_lanes
from driftline.kernels.state import State, scratch
from driftline.learners.parts.neighbours import Examples, new_examples, put
from driftline.learners.trees.forest import move_towards

_SHARES_HORIZON = 5000
_ERROR_HORIZON = 1000
_MIN_STRIDE, _MAX_STRIDE = 4.0, 64.0
_RARE = 4.0
"""A class is oversampled once the commonest is this many times commoner."""
_ERROR_WEIGHT = 0.2
"""What an average error adds to a sampling weight. More would collect mislabelled examples."""
_CHANGE = 1.3
"""The mean error must grow by this factor to count as a change."""


class ExampleMemory(State):
    """Remembered examples. One's *error* is the probability that the other classes got."""

    examples: Examples
    """A ring of `recent` slots, and then the archive's ring."""
    recent: int
    seen: int
    archived: int
    stride: float
    """The archive now takes one ordinary example in this many."""
    arrivals: I64
    """By slot, how many examples had been seen before its own."""
    archive_weights: F32
    """By slot of the archive, how many examples of the stream it stands for."""
    errors: F32
    """By recent slot."""
    mean_error: float
    detector: Adwin
    changed_at: int
    """How many examples came before the last lasting rise in error."""
    class_shares: F64
    """In the long run."""
    random: Random
    class_weights: F64 = scratch()
    sample_weights: F32 = scratch()
    """By class and by slot, the weights in the sample for a tree."""

    def grow(self, width: int, classes: int) -> None:
        self.examples.grow(width)
        self.class_shares = grown(self.class_shares, classes)
        self.class_weights = np.zeros(classes)


def new_memory(size: int, seed: int) -> ExampleMemory:
    recent = whole_lanes(size // 2)
    # The spare slots keep the cells of one example out of each other's cache sets.
    examples = new_examples(2 * recent + LANES, most_neighbours=0)
    examples.distances[:] = np.inf  # `ask_nearby` reads past the slots in use
    return ExampleMemory(
        examples=examples,
        recent=recent,
        stride=1.0,
        detector=new_adwin(1),
        arrivals=np.zeros(2 * recent),
        archive_weights=np.zeros(recent),
        errors=np.zeros(recent),
        random=Random(position=seed),
        sample_weights=np.zeros(2 * recent),
    )


@kernel
def remember(memory: ExampleMemory, x: F64, y: int, error: float) -> None:
    slot = memory.seen % memory.recent
    if memory.seen >= memory.recent:
        _offer_to_archive(memory, slot)
    put(memory.examples, slot, x, y)
    memory.arrivals[slot], memory.errors[slot] = memory.seen, error
    memory.seen += 1
    move_towards(memory.class_shares, y, 1 / min(memory.seen, _SHARES_HORIZON))
    memory.mean_error += (error - memory.mean_error) / min(memory.seen, _ERROR_HORIZON)


@kernel
def detect_change(memory: ExampleMemory, error: float) -> bool:
    """Whether the latest example's error shows that older examples now mislead."""
    detector = memory.detector
    if adwin_update(detector, 0, error) != ROSE:
        return False
    if adwin_mean(detector, 0) <= _CHANGE * detector.mean_before:
        return False
    memory.changed_at = memory.seen - min(adwin_width(detector, 0), memory.recent)
    return True


@inlined
def draw_since_change(memory: ExampleMemory) -> int:
    """The slot of a random example from after the last change."""
    slot = below(memory.random, memory.examples.end)
    if memory.arrivals[slot] >= memory.changed_at:
        return slot
    age = below(memory.random, min(memory.recent, memory.seen - memory.changed_at))
    return (memory.seen - 1 - age) % memory.recent


@inlined
def _offer_to_archive(memory: ExampleMemory, slot: int) -> None:
    examples, label = memory.examples, memory.examples.labels[slot]
    commonest = memory.class_shares[argmax(memory.class_shares)]
    # The more one class dominates, the further back the archive must reach to hold the others.
    stride = max(_MIN_STRIDE, 1 / (_RARE * abs(1 - commonest) + 1 / _MAX_STRIDE))
    memory.stride = min(stride, memory.seen / memory.recent)
    sampling_weight = max(1.0, commonest / memory.class_shares[label] / _RARE)
    sampling_weight += _ERROR_WEIGHT * memory.errors[slot] / (memory.mean_error + 1e-6)
    if uniform(memory.random) * memory.stride < sampling_weight:
        place = memory.archived % memory.recent
        put(examples, memory.recent + place, examples.cells[:, slot], label)  # type: ignore[arg-type]
        memory.arrivals[memory.recent + place] = memory.arrivals[slot]
        memory.archive_weights[place] = max(1.0, memory.stride / sampling_weight)
        memory.archived += 1
