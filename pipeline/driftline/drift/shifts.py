"""Decide which departures from a reference to report, so that one change is one event."""

from typing import Any, NamedTuple

import msgspec
import numpy as np

from driftline.drift.distributions import (
    JUMPED,
    MATCH,
    NOTHING,
    START,
    STEADY_STEP,
    WIDEN,
    WIDEST,
    Distributions,
    read_block,
    restart_on_block,
    start_reference,
)
from driftline.drift.event import DriftEvent
from driftline.drift.profiles import (
    BLOCK,
    GROUPS,
    MISSING,
    edges_of,
    quantile_of,
    shares_of,
    take_profile,
)
from driftline.drift.tracker import LARGE, trusted_vectors
from driftline.kernels.arrays import F32, F64, Flags

# All in blocks.
BRIEF = 16
"""A reference that is left sooner than this, even by a jump, shows an unstable column."""
LONG = 256
"""After this long at one reference, nothing continues the change before it."""
HALF_LIFE = 256
"""Of a reported shift in `effect_sizes`."""
MOST_BACKOFF = 8


class PreviousReference(msgspec.Struct):
    """The reference that a reported shift left, to tell when the column is back."""

    origin: float
    edges: list[float]
    profile: list[float]
    size: float
    block: int


class History(msgspec.Struct):
    """A column's recent departures. `name` is the key under which a field is stored."""

    backoff: int = msgspec.field(default=0, name="unrest")
    """Exponential backoff: each step doubles how long a reference must hold for a report."""
    gap: float = 0.0
    """The angle of recent departures."""
    missing_gap: float = 0.0
    direction: list[float] = msgspec.field(default=[], name="heading")
    """The latest departure, cell by cell."""
    run: int = 0
    """How many departures in a row went on in the same direction."""
    previous: PreviousReference | None = msgspec.field(default=None, name="former")


class Distribution(NamedTuple):
    """A column before or after a shift."""

    shares: F64
    sample: F32
    edges: F32
    origin: float

    @property
    def missing(self) -> float:
        return float(self.shares[MISSING])

    def quantile(self, share: float) -> float:
        return self.origin + quantile_of(share, self.shares, self.edges, self.sample)


class Shift(NamedTuple):
    column: int
    before: Distribution
    after: Distribution
    size: float
    back_after: int | None
    """If the column is back where it was before its last shift: after how many rows."""

    def event(self, index: int, text: str, facts: dict[str, Any], name: str | None) -> DriftEvent:
        """`name` is the feature's, and None for the labels."""
        return DriftEvent(
            index=index,
            kind="label" if name is None else "feature",
            phase="detected" if self.back_after is None else "recovered",
            summary=text,
            size=round(self.size, 4),
            feature=name,
            details=facts if self.back_after is None else facts | {"duration": self.back_after},
        )


def collect_shifts(state: Distributions, histories: dict[int, History]) -> list[Shift]:
    """Handle every column that needs Python, and return the shifts worth reporting."""
    shifts = []
    for column in np.flatnonzero(state.needs).tolist():
        need, state.needs[column] = int(state.needs[column]), NOTHING
        if need == START:
            _restart(state, column)
        elif need == WIDEN:
            _widen(state, column)
        elif shift := _handle_departure(
            state, column, histories.setdefault(column, History()), need
        ):
            shifts.append(shift)
    return shifts


def effect_sizes(state: Distributions, histories: dict[int, History]) -> dict[int, float]:
    """For each column that has a reference, its distance from it, or a recent shift's if larger."""
    if not (started := np.flatnonzero(state.weights).tolist()):
        return {}
    now, before = shares_of(state.trackers.means[:, LARGE]), shares_of(state.references)
    sizes = _size(before, now, state.categorical)
    for column, history in histories.items():
        if previous := history.previous:
            faded = previous.size * 0.5 ** ((state.blocks - previous.block) / HALF_LIFE)
            sizes[column] = max(sizes[column], faded)
    return dict(zip(started, sizes[started].tolist(), strict=True))


def _size(before: F64, after: F64, categorical: Flags) -> F64:
    """Total variation for categories, and the Kolmogorov-Smirnov distance for numbers."""
    change = np.abs(after - before)
    sizes: F64 = np.where(categorical, np.minimum(change.sum(-1) / 2, 1), change.max(-1))
    return sizes


class Departure(NamedTuple):
    direction: F32
    """The lasting profile, less the reference."""
    gap: float
    held: int
    jumped: bool


def _handle_departure(
    state: Distributions, column: int, history: History, need: int
) -> Shift | None:
    direction = state.trackers.means[column, LARGE] - state.references[column]
    gap = float(np.abs(direction).max())
    move = Departure(
        direction, gap, int(state.fitting_blocks[column]), need == JUMPED or gap > 2 * MATCH
    )
    history.run = history.run + 1 if _continues(history, move, state.categorical[column]) else 0

    read_block(state, column)
    shift, previous = None, history.previous
    if previous and _is_back(state, column, previous):
        shift = _describe(state, column, (state.blocks - previous.block) * BLOCK)
        history.previous = None
    elif _is_reportable(history, move):
        shift = _describe(state, column, None)
        edges, profile = state.edges[column].tolist(), state.references[column].tolist()
        history.previous = PreviousReference(
            shift.before.origin, edges, profile, shift.size, state.blocks
        )
    elif not history.run:
        history.previous = None

    _record(history, move)
    if shift or history.run or state.steps[column] <= STEADY_STEP:
        _restart(state, column)
    else:
        _widen(state, column)
    state.wait_until[column] = state.ages[column] + max(8 * (history.backoff - 4), 0)
    return shift


def _continues(history: History, move: Departure, categorical: bool) -> bool:
    """Whether this continues the last departure, as a ramp, a counter or a date does."""
    if not history.direction or move.held >= LONG:
        return False
    replaced_again = categorical and min(move.gap, history.gap) > WIDEST
    return replaced_again or float(np.sum(move.direction * np.array(history.direction))) > 0


def _is_reportable(history: History, move: Departure) -> bool:
    if abs(move.direction[MISSING]) > 2 * max(MATCH, history.missing_gap):
        return True
    if move.jumped and move.held >= BRIEF // 2 and move.gap > 2 * history.gap:
        return True
    if history.run and (not move.jumped or move.held < BRIEF // 2 or history.run > 2):
        return False
    return move.held >= 3 << max(history.backoff - 2 * move.jumped, 0)


def _record(history: History, move: Departure) -> None:
    if move.held >= LONG:
        history.backoff //= 2
    elif move.jumped and move.held >= BRIEF:
        history.backoff = max(history.backoff - 1, 0)
    else:
        history.backoff = min(history.backoff + 1, MOST_BACKOFF)
    history.direction = move.direction.tolist()
    history.gap = max(move.gap, 0.9 * history.gap)
    history.missing_gap = max(abs(history.direction[MISSING]), 0.9 * history.missing_gap)


def _describe(state: Distributions, column: int, back_after: int | None) -> Shift:
    edges, origin = state.edges[column].copy(), float(state.origins[column])
    before = Distribution(
        shares_of(state.references[column]), state.samples[column].copy(), edges, origin
    )
    after = Distribution(shares_of(_since_onset(state, column)), state.values.copy(), edges, origin)
    size = float(_size(before.shares, after.shares, state.categorical[column]))
    return Shift(column, before, after, size, back_after)


def _since_onset(state: Distributions, column: int) -> F32:
    """The mean profile of the latest blocks, as far back as makes the shift clearest."""
    recent = trusted_vectors(state.trackers, column)
    counts = np.arange(1, len(recent) + 1, dtype=np.float32)[:, None]
    means = recent.cumsum(axis=0) / counts
    strength = (counts * (means - state.references[column]) ** 2).max(axis=1)
    return means[strength.argmax()]  # type: ignore[no-any-return]


def _is_back(state: Distributions, column: int, previous: PreviousReference) -> bool:
    values = (state.block[:, column] - previous.origin).astype(np.float32)
    edges, profile = np.array(previous.edges, np.float32), np.empty_like(state.profile)
    take_profile(values, bool(state.categorical[column]), edges, profile)
    near = np.abs(profile - previous.profile).max()
    return bool(near < min(MATCH, np.abs(state.profile - state.references[column]).max()))


def _restart(state: Distributions, column: int) -> None:
    if not state.categorical[column]:
        values = state.block[:, column]
        present = np.sort(values[np.isfinite(values)])
        state.origins[column] = origin = present[len(present) // 2] if len(present) else 0.0
        state.edges[column] = edges_of((present - origin).astype(np.float32))
    start_reference(state, column)


def _widen(state: Distributions, column: int) -> None:
    """Let an unsteady column's reference cover all the values that it has had."""
    sample, categorical = state.samples[column], bool(state.categorical[column])
    read_block(state, column)
    fresh = max(BLOCK // (int(state.fitting_blocks[column]) + 2), BLOCK // GROUPS)
    places = (np.arange(fresh) * BLOCK // fresh + state.blocks) % BLOCK
    sample[places] = state.values[places]
    state.edges[column] = edges_of(sample)
    take_profile(sample, categorical, state.edges[column], state.references[column])
    restart_on_block(state, column)
