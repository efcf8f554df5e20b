"""Watch the distributions of some columns, and say which have left their references.

Each block of rows gives a column a profile. MRL's tracker keeps passing shifts out of the lasting
profile, which is then tested against the reference. The kernel only finds departures.
`driftline.drift.shifts` decides which of them to report.
"""

import math

import numpy as np

from driftline.drift.profiles import ANGLE_NOISE, BLOCK, CELLS, GROUPS, take_profile
from driftline.drift.tracker import (
    LARGE,
    PERMANENT,
    STABLE,
    UNDECIDED,
    Trackers,
    distance,
    distance_from_latest,
    new_trackers,
    restart_tracker,
    track,
)
from driftline.kernels.arrays import F32, F64, I64, U8, F32x2, F64x2, Flags, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import Random, below, copy_into
from driftline.kernels.state import State, scratch

NOTHING, START, WIDEN, DRIFTED, JUMPED = range(5)
"""What a column needs from Python: a first reference, a wider one, or a decision on a departure."""

PERSISTENCE = 5
"""A shift that lasts this many blocks is permanent."""
STEADY_STEP = 3.2 * ANGLE_NOISE
"""When rows are independent, consecutive profiles are on average nearer than this."""
MATCH = 4.6 * ANGLE_NOISE
WIDEST = 1.1
"""However unsteady a column is, a move that is larger than this angle is a departure."""
FALSE_ALARMS_PER_BLOCK = 2e-5
_TABLES = {"edges": GROUPS, "references": CELLS, "samples": BLOCK}
_VECTORS = (
    "origins",
    "weights",
    "ages",
    "fitting_blocks",
    "wait_until",
    "steps",
    "step_counts",
    "needs",
)


class Distributions(State):
    smallest: float
    """The least departure that matters, as an angle: half of Cohen's h."""
    critical: float
    """How many standard deviations make a departure, corrected for the number of columns."""
    filled: int
    blocks: int
    block: F64x2
    categorical: Flags
    origins: F64
    """Subtracted from a column's values, so that float32 can hold a small spread far from zero."""
    edges: F32x2
    references: F32x2
    weights: I64
    """How many blocks a reference rests on. Zero until the column has started."""
    samples: F32x2
    """An even sample of the values since the reference began."""
    ages: I64
    """Blocks since the reference began."""
    fitting_blocks: I64
    """Blocks that have fitted the reference."""
    wait_until: I64
    """The age before which a departure waits, so that an id or a timestamp costs little."""
    steps: F32
    """The mean distance between consecutive profiles: how unsteady the column is."""
    step_counts: I64
    needs: U8
    trackers: Trackers
    random: Random
    values: F32 = scratch()
    profile: F32 = scratch()


def new_distributions(window: int, smallest: float) -> Distributions:
    """The lasting profile is the mean of up to `window` blocks."""
    return Distributions(
        smallest=smallest,
        trackers=new_trackers(CELLS, 8, window, PERSISTENCE, concepts=0, by_worst_cell=True),
        values=np.zeros(BLOCK, np.float32),
        profile=np.zeros(CELLS, np.float32),
    )


def grow_distributions(state: Distributions, categorical: Flags) -> None:
    known, count = len(state.categorical), len(categorical)
    if count == known:
        return
    state.categorical = categorical.copy()
    state.critical = _critical(count)
    state.block = grown(state.block, (BLOCK, count))
    for name, cells in _TABLES.items():
        setattr(state, name, grown(getattr(state, name), (count, cells)))
    state.grow_rows(count, *_VECTORS)
    state.wait_until[known:] = state.filled > 0  # a late column starts with its first whole block
    state.trackers.grow(count)


def keep_columns(state: Distributions, kept: I64) -> None:
    state.keep_rows(kept, "categorical", *_TABLES, *_VECTORS)
    state.block, state.critical = state.block[:, kept], _critical(len(kept))
    state.trackers.keep(kept)


def _critical(columns: int) -> float:
    return math.sqrt(2 * math.log(max(columns, 1) / FALSE_ALARMS_PER_BLOCK))


@inlined
def row_written(state: Distributions) -> bool:
    """Call after filling `block[filled]`. True if some column `needs` Python."""
    state.filled += 1
    return state.filled == BLOCK and _close_block(state)


@kernel
def _close_block(state: Distributions) -> bool:
    state.filled = 0
    state.blocks += 1
    needed = False
    for column in range(len(state.categorical)):
        state.ages[column] += 1
        if state.weights[column]:
            state.needs[column] = _watch(state, column)
        elif state.ages[column] > state.wait_until[column]:
            state.needs[column] = START
        needed |= state.needs[column] != NOTHING
    return needed


@kernel
def read_block(state: Distributions, column: int) -> None:
    """Fill `values` and `profile` from the latest block."""
    block, values, origin = state.block, state.values, state.origins[column]
    for i in range(BLOCK):
        value = block[i, column] - origin
        values[i] = value + (value - value)  # infinity becomes NaN, which is missing
    take_profile(values, state.categorical[column], state.edges[column], state.profile)


@kernel
def restart_on_block(state: Distributions, column: int) -> None:
    """Start the tracker afresh on the latest block, as the present edges see it."""
    read_block(state, column)
    restart_tracker(state.trackers, column)
    track(state.trackers, column, state.profile, MATCH)


@kernel
def _watch(state: Distributions, column: int) -> int:
    trackers = state.trackers
    read_block(state, column)
    step = distance_from_latest(trackers, column, state.profile)
    excess_step = max(state.steps[column] - STEADY_STEP, 0)
    verdict = track(trackers, column, state.profile, min(MATCH + 2 * excess_step, WIDEST))
    _note_step(state, column, step)
    gap = distance(trackers, trackers.means[column, LARGE], state.references[column])
    if gap > min(_least_gap(state, column) + 2 * excess_step, WIDEST):
        # A new reference taken in the middle of a possible change would hide that change.
        if verdict == UNDECIDED or state.ages[column] < state.wait_until[column]:
            return NOTHING
        return JUMPED if verdict == PERMANENT else DRIFTED
    if verdict == STABLE:
        _absorb(state, column, excess_step > 0)
        age = state.ages[column]
        if excess_step > 0 and age >= 8 and age & (age - 1) == 0 and not state.categorical[column]:
            return WIDEN
    return NOTHING


@inlined
def _note_step(state: Distributions, column: int, step: float) -> None:
    """A single large step is a shift, not unsteadiness, so it is capped."""
    state.step_counts[column] += 1
    count = state.step_counts[column]
    if count > 3:
        step = min(step, 2 * max(state.steps[column], STEADY_STEP))
    state.steps[column] += (step - state.steps[column]) / min(count, 32)


@inlined
def _least_gap(state: Distributions, column: int) -> float:
    blocks = 1 / state.trackers.sizes[column, LARGE] + 1 / state.weights[column]
    return max(state.smallest, state.critical * ANGLE_NOISE * math.sqrt(blocks))


@inlined
def _absorb(state: Distributions, column: int, unsteady: bool) -> None:
    """A steady column's reference soon stops growing, so that it cannot follow a slow drift."""
    state.fitting_blocks[column] += 1
    if not unsteady and state.weights[column] >= 4 * state.trackers.vectors.shape[1]:
        return
    state.weights[column] += 1
    reference, share = state.references[column], 1 / state.weights[column]
    for cell in range(CELLS):
        reference[cell] += (state.profile[cell] - reference[cell]) * share
    for _ in range(max(BLOCK // (state.fitting_blocks[column] + 1), 1)):
        i = below(state.random, BLOCK)
        state.samples[column, i] = state.values[i]


@kernel
def start_reference(state: Distributions, column: int) -> None:
    """Make the latest block the reference. Its origin and edges are already set."""
    restart_on_block(state, column)
    copy_into(state.references[column], state.profile)
    copy_into(state.samples[column], state.values)
    state.weights[column] = 1
    state.ages[column] = state.fitting_blocks[column] = 0
