"""MRL's tracker: it follows a numeric vector, and tells permanent drift, virtual drift and noise.

Lazarescu's multi-resolution learner, "Multiple window approach with relevance based forgetting
and prediction analysis". A small and a large window each predict the next vector from their mean
and rate of change. A vector that fits neither is kept aside as a possible change, and gathers
evidence from those that follow. Only a change that is consistent and persists moves the concept.
"""

import math
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from driftline.errors import ConfigError, InputError
from driftline.kernels.arrays import F32, I32, I64, F32x2, F32x3, Flags2, I32x2
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import copy_into
from driftline.kernels.state import State

STABLE, UNDECIDED, NOISE, VIRTUAL, PERMANENT = range(5)
SMALL, LARGE = 0, 1


class Verdict(IntEnum):
    """`NOISE` and `VIRTUAL` come with the first vector that fits the concept again."""

    STABLE = STABLE
    UNDECIDED = UNDECIDED
    NOISE = NOISE
    VIRTUAL = VIRTUAL
    PERMANENT = PERMANENT


class Trackers(State):
    """A bank of trackers. The first axis of each array is the tracker."""

    small: int
    persistence: int
    """How many vectors must agree on a change before it is permanent."""
    by_worst_cell: bool
    """Distance is the largest difference of a cell, instead of the root mean square."""
    seen: I32
    vectors: F32x3
    """A ring as long as the large window. Both windows read it."""
    trusted: Flags2
    """Whether a vector is part of the concept, and not a possible change."""
    support: I32x2
    """The change indicator: one for a possible change, then up or down as later vectors match."""
    misfits: I32
    """How many vectors in a row have fitted neither window."""
    sizes: I32x2
    streaks: I32x2
    """For each window, for how long it has predicted well."""
    means: F32x3
    forecasts: F32x3
    rates: F32x3
    stored: I32
    repository: F32x3
    recalled: int
    """The stored concept that the latest permanent drift went back to, from 1; else 0."""

    def grow(self, count: int) -> None:
        self.grow_rows(count, *self._empty_arrays)

    def keep(self, kept: I64) -> None:
        self.keep_rows(kept, *self._empty_arrays)


def new_trackers(
    cells: int, small: int, large: int, persistence: int, concepts: int, by_worst_cell: bool
) -> Trackers:
    """An empty bank, for `grow` to fill."""
    by_window = np.zeros((0, 2, cells), np.float32)
    return Trackers(
        small=small,
        persistence=persistence,
        by_worst_cell=by_worst_cell,
        vectors=np.zeros((0, large, cells), np.float32),
        trusted=np.zeros((0, large), np.bool_),
        support=np.zeros((0, large), np.int32),
        sizes=np.zeros((0, 2), np.int32),
        streaks=np.zeros((0, 2), np.int32),
        means=by_window,
        forecasts=by_window,
        rates=by_window,
        repository=np.zeros((0, concepts, cells), np.float32),
    )


def trusted_vectors(bank: Trackers, t: int) -> F32x2:
    """What the large window holds of the concept, newest first."""
    seen, large = int(bank.seen[t]), bank.vectors.shape[1]
    slots = (seen - 1 - np.arange(min(seen, large))) % large
    vectors: F32x2 = bank.vectors[t, slots[bank.trusted[t, slots]]]
    return vectors


@kernel
def track(bank: Trackers, t: int, vector: F32, tolerance: float) -> int:
    """Give tracker `t` its next vector. Vectors match when within `tolerance` of each other."""
    fits = bank.seen[t] == 0 or _compete(bank, t, vector, tolerance)
    verdict = _weigh_evidence(bank, t, vector, tolerance)
    _remember(bank, t, vector, fits)
    if fits:
        bank.misfits[t] = 0
    else:
        bank.misfits[t] += 1
        verdict = UNDECIDED
        age = _forgetting_point(bank, t, tolerance)
        if age >= 0:
            _start_concept(bank, t, age, tolerance)
            verdict = PERMANENT
    _predict(bank, t, SMALL, bank.small, tolerance)
    _predict(bank, t, LARGE, bank.vectors.shape[1], tolerance)
    return verdict


@inlined
def restart_tracker(bank: Trackers, t: int) -> None:
    bank.seen[t] = bank.misfits[t] = 0
    bank.streaks[t, SMALL] = bank.streaks[t, LARGE] = 0


@inlined
def distance_from_latest(bank: Trackers, t: int, vector: F32) -> float:
    return distance(bank, vector, bank.vectors[t, _slot(bank, t, 0)])


@kernel
def distance(bank: Trackers, a: F32, b: F32) -> float:
    total = np.float32(0)
    if bank.by_worst_cell:
        for i in range(len(a)):
            total = max(total, abs(a[i] - b[i]))
        return float(total)
    for i in range(len(a)):
        total += (a[i] - b[i]) * (a[i] - b[i])
    return math.sqrt(total / len(a))


@inlined
def _slot(bank: Trackers, t: int, age: int) -> int:
    return int(bank.seen[t] - 1 - age) & (bank.vectors.shape[1] - 1)  # type: ignore[no-any-return]


@inlined
def _held(bank: Trackers, t: int) -> int:
    return min(int(bank.seen[t]), bank.vectors.shape[1])


@kernel
def _compete(bank: Trackers, t: int, vector: F32, tolerance: float) -> bool:
    """Whether either window predicted `vector`. If neither did, both keep their streaks."""
    small = distance(bank, vector, bank.forecasts[t, SMALL]) <= tolerance
    large = distance(bank, vector, bank.forecasts[t, LARGE]) <= tolerance
    if small or large:
        longest = bank.vectors.shape[1]
        bank.streaks[t, SMALL] = min(bank.streaks[t, SMALL] + 1, longest) if small else 0
        bank.streaks[t, LARGE] = min(bank.streaks[t, LARGE] + 1, longest) if large else 0
    return small or large


@kernel
def _weigh_evidence(bank: Trackers, t: int, vector: F32, tolerance: float) -> int:
    """Compare `vector` with each possible change. Returns the verdict for a `vector` that fits."""
    verdict = NOISE if bank.misfits[t] else STABLE
    for age in range(_held(bank, t)):
        slot = _slot(bank, t, age)
        if not bank.trusted[t, slot] and bank.support[t, slot] > 0:
            if age < bank.misfits[t] and bank.support[t, slot] > 1:
                verdict = VIRTUAL
            matches = distance(bank, vector, bank.vectors[t, slot]) <= tolerance
            bank.support[t, slot] += 1 if matches else -1
    return verdict


@inlined
def _remember(bank: Trackers, t: int, vector: F32, fits: bool) -> None:
    large = bank.vectors.shape[1]
    bank.seen[t] = bank.seen[t] + 1 if bank.seen[t] < 2 * large else large + 1
    slot = _slot(bank, t, 0)
    copy_into(bank.vectors[t, slot], vector)
    bank.trusted[t, slot] = fits
    bank.support[t, slot] = 0 if fits else 1


@kernel
def _forgetting_point(bank: Trackers, t: int, tolerance: float) -> int:
    """The age of the vector with which a permanent drift began, or -1."""
    start, support = 0, 0
    for age in range(_held(bank, t)):
        if bank.support[t, _slot(bank, t, age)] >= max(support, 1):
            start, support = age, bank.support[t, _slot(bank, t, age)]
    bank.recalled = _recall(bank, t, bank.vectors[t, _slot(bank, t, start)], tolerance)
    if support >= (max(bank.persistence - 1, 2) if bank.recalled else bank.persistence):
        return start
    # The vectors move too fast to match each other, but the old concept is gone all the same.
    return bank.persistence - 1 if bank.misfits[t] >= bank.small else -1


@inlined
def _recall(bank: Trackers, t: int, vector: F32, tolerance: float) -> int:
    for concept in range(min(bank.stored[t], bank.repository.shape[1])):
        if distance(bank, vector, bank.repository[t, concept]) <= tolerance:
            return concept + 1
    return 0


@kernel
def _start_concept(bank: Trackers, t: int, start: int, tolerance: float) -> None:
    """Store the old concept, and forget all that came before the forgetting point."""
    capacity = bank.repository.shape[1]
    if capacity and not _recall(bank, t, bank.means[t, LARGE], tolerance):
        copy_into(bank.repository[t, bank.stored[t] % capacity], bank.means[t, LARGE])
        bank.stored[t] += 1
    first = bank.vectors[t, _slot(bank, t, start)]
    moving = bank.support[t, _slot(bank, t, start)] < 2
    for age in range(_held(bank, t)):
        slot = _slot(bank, t, age)
        matches = moving or distance(bank, first, bank.vectors[t, slot]) <= tolerance
        bank.trusted[t, slot] = matches and age <= start
        bank.support[t, slot] = 0
    bank.misfits[t] = bank.streaks[t, SMALL] = bank.streaks[t, LARGE] = 0


@kernel
def _predict(bank: Trackers, t: int, window: int, length: int, tolerance: float) -> None:
    """Fit a line through a window's trusted vectors. A slope that noise could explain is none."""
    mean, rate, forecast = bank.means[t, window], bank.rates[t, window], bank.forecasts[t, window]
    length = min(length, _held(bank, t))
    size, ages, squares = 0, 0, 0
    for age in range(length):
        if bank.trusted[t, _slot(bank, t, age)]:
            size, ages, squares = size + 1, ages + age, squares + age * age
    if size == 0:
        return
    centre = ages / size
    spread = squares - ages * centre
    for i in range(len(mean)):
        mean[i] = rate[i] = 0
    for age in range(length):
        if bank.trusted[t, _slot(bank, t, age)]:
            vector = bank.vectors[t, _slot(bank, t, age)]
            share, slope_weight = np.float32(1 / size), np.float32((centre - age) / max(spread, 1))
            for i in range(len(mean)):
                mean[i] += share * vector[i]
                rate[i] += slope_weight * vector[i]
    for i in range(len(mean)):
        forecast[i] = mean[i] + rate[i] * np.float32(centre + 1)
    if distance(bank, forecast, mean) / (centre + 1) * math.sqrt(spread) <= tolerance:
        for i in range(len(mean)):
            forecast[i], rate[i] = mean[i], 0
    bank.sizes[t, window] = size


class MrlTracker:
    """Follow a numeric array of any fixed shape, such as a camera's background frame.

    `tolerance` is the paper's consistency threshold: the root mean square difference up to which
    two arrays match. Set it to about twice the noise. A change is permanent once half of `small`
    arrays agree on it, or one fewer if it brings back one of the `concepts` last stored. `large`
    is a power of two.

    >>> tracker = MrlTracker(tolerance=1.0)
    >>> [tracker.update([level]).name for level in (0, 0, 9, 0, 5, 5, 0)]
    ['STABLE', 'STABLE', 'UNDECIDED', 'NOISE', 'UNDECIDED', 'UNDECIDED', 'VIRTUAL']
    >>> [tracker.update([7]).name for _ in range(4)][-1], tracker.concept
    ('PERMANENT', array([7.]))
    """

    def __init__(self, tolerance: float, small: int = 8, large: int = 32, concepts: int = 8):
        if not (tolerance > 0 and 4 <= small <= large and large.bit_count() == 1 and concepts >= 0):
            raise ConfigError(
                "MrlTracker needs tolerance > 0, 4 <= small <= large, "
                "large a power of two, and concepts >= 0."
            )
        self.tolerance = float(tolerance)
        self._sizes = small, large, small // 2, concepts
        self._bank = Trackers()
        self._origin: NDArray[np.float64] | None = None

    def update(self, values: ArrayLike) -> Verdict:
        """Take the next array. A cell that is NaN or infinite is read as unchanged."""
        array = np.asarray(values, np.float64)
        if self._origin is None:
            if not array.size or not np.isfinite(array).all():
                raise InputError("The tracker's first array must hold a number in every cell.")
            self._origin = array.copy()  # float32 then has only the changes to hold
            self._bank = new_trackers(array.size, *self._sizes, by_worst_cell=False)
            self._bank.grow(1)
        if array.shape != self._origin.shape:
            raise InputError(f"The tracker follows shape {self._origin.shape}, not {array.shape}.")
        change = np.where(np.isfinite(array), array, self.concept) - self._origin
        return Verdict(track(self._bank, 0, change.astype(np.float32).ravel(), self.tolerance))

    @property
    def concept(self) -> NDArray[np.float64]:
        """The present value, by the window that has predicted well for longer."""
        return self._of_best_window(self._bank.forecasts) - self.rate + self._origin  # type: ignore[no-any-return]

    @property
    def rate(self) -> NDArray[np.float64]:
        """The change that the next step is expected to bring."""
        return self._of_best_window(self._bank.rates)  # type: ignore[no-any-return]

    @property
    def recalled(self) -> int | None:
        """Just after `PERMANENT`: the number of the stored concept that is back, if one is."""
        return self._bank.recalled or None

    def _of_best_window(self, by_window: NDArray[np.float32]) -> Any:
        if self._origin is None:
            raise InputError("The tracker has not been given an array yet.")
        streaks = self._bank.streaks[0]
        best = SMALL if streaks[SMALL] > streaks[LARGE] else LARGE
        return by_window[0, best].astype(np.float64).reshape(self._origin.shape)
