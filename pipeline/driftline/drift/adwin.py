"""ADWIN: a window that keeps as much of a stream as has one mean.

Bifet and Gavaldà, "Learning from time-changing data with adaptive windowing", 2007. Values lie
in [0, 1], so `mean * (1 - mean)` bounds their variance and a bucket needs only its sum. Unlike
the paper, which drops one bucket at a time, the window is cut once, at the clearest split.

>>> bank = new_adwin(detectors=1)
>>> {adwin_update(bank, 0, 0.0) for _ in range(992)} == {STEADY}
True
>>> [adwin_update(bank, 0, 1.0) for _ in range(32)][-1] == ROSE
True
>>> adwin_width(bank, 0), adwin_mean(bank, 0), bank.mean_before
(32, 1.0, 0.0)
"""

import math

from driftline.kernels.arrays import F32, F64, I32, U8, F32x2, U8x2, grown
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import copy_into
from driftline.kernels.state import State

FELL, STEADY, ROSE = -1, 0, 1

BUCKETS_PER_LEVEL = 3
LEVELS = 12
"""A bucket of level k holds 2**k blocks, so a window holds up to 12,285 blocks."""
_SLOTS = BUCKETS_PER_LEVEL * LEVELS + 1


class Adwin(State):
    """A bank of independent detectors, of about 200 bytes each. All zero is an empty one."""

    delta: float
    block: int
    """How many values pass between two tests. A power of two."""
    width: I32
    open_sum: F32
    """The sum of the values since the last full block."""
    closed_sum: F64
    buckets: U8
    sums: F32x2
    """Each detector's buckets, oldest first."""
    levels: U8x2
    mean_before: float
    """The mean of what the latest cut in this bank dropped."""


def new_adwin(detectors: int, delta: float = 0.002, block: int = 32) -> Adwin:
    if block.bit_count() != 1:
        raise ValueError(f"ADWIN's block must be a power of two, not {block}.")
    bank = Adwin(delta=delta, block=block)
    grow_adwin(bank, detectors)
    return bank


def grow_adwin(bank: Adwin, detectors: int) -> None:
    bank.grow_rows(detectors, "width", "open_sum", "closed_sum", "buckets")
    bank.sums = grown(bank.sums, (detectors, _SLOTS))
    bank.levels = grown(bank.levels, (detectors, _SLOTS))


@inlined
def adwin_update(bank: Adwin, detector: int, value: float) -> int:
    """Add a value. If the window is cut, say whether its mean `ROSE` or `FELL`; else `STEADY`."""
    bank.open_sum[detector] += value
    bank.width[detector] += 1
    if bank.width[detector] & (bank.block - 1):
        return STEADY
    return _close_block(bank, detector)


@inlined
def adwin_width(bank: Adwin, detector: int) -> int:
    return int(bank.width[detector])


@inlined
def adwin_mean(bank: Adwin, detector: int) -> float:
    """Zero for an empty window."""
    total = bank.closed_sum[detector] + bank.open_sum[detector]
    return float(total / max(bank.width[detector], 1))


@inlined
def adwin_reset(bank: Adwin, detector: int) -> None:
    bank.width[detector] = 0
    bank.open_sum[detector] = 0
    bank.closed_sum[detector] = 0
    bank.buckets[detector] = 0


@kernel
def adwin_copy(bank: Adwin, target: int, source: int) -> None:
    bank.width[target] = bank.width[source]
    bank.open_sum[target] = bank.open_sum[source]
    bank.closed_sum[target] = bank.closed_sum[source]
    bank.buckets[target] = bank.buckets[source]
    copy_into(bank.sums[target], bank.sums[source])
    copy_into(bank.levels[target], bank.levels[source])


@kernel
def _close_block(bank: Adwin, detector: int) -> int:
    newest = int(bank.buckets[detector])
    bank.sums[detector, newest] = bank.open_sum[detector]
    bank.levels[detector, newest] = 0
    bank.buckets[detector] += 1
    bank.closed_sum[detector] += bank.open_sum[detector]
    bank.open_sum[detector] = 0
    _compress(bank, detector)
    split = _clearest_split(bank, detector)
    if split == 0:
        return STEADY
    bank.mean_before = _drop_oldest(bank, detector, split)
    return ROSE if adwin_mean(bank, detector) > bank.mean_before else FELL


@inlined
def _compress(bank: Adwin, detector: int) -> None:
    """Wherever a level has one bucket too many, merge its two oldest."""
    sums, levels = bank.sums[detector], bank.levels[detector]
    count = int(bank.buckets[detector])
    oldest = count - 1 - BUCKETS_PER_LEVEL
    while oldest >= 0 and levels[oldest] == levels[oldest + BUCKETS_PER_LEVEL]:
        if levels[oldest] == LEVELS - 1:
            bank.buckets[detector] = count
            _drop_oldest(bank, detector, 1)
            return
        sums[oldest] += sums[oldest + 1]
        levels[oldest] += 1
        count -= 1
        for i in range(oldest + 1, count):
            sums[i], levels[i] = sums[i + 1], levels[i + 1]
        oldest -= BUCKETS_PER_LEVEL
    bank.buckets[detector] = count


@inlined
def _clearest_split(bank: Adwin, detector: int) -> int:
    """How many old buckets differ from the rest by more than the paper's bound (3.1); 0 if none.

    Both sides of the bound are multiplied by the harmonic size, which leaves no division or root
    on the usual path.
    """
    sums, levels = bank.sums[detector], bank.levels[detector]
    width = float(bank.width[detector])
    mean, share = bank.closed_sum[detector] / width, 1 / width
    confidence = math.log(2 * math.log(width + 1) / bank.delta)
    scale = 2 * mean * (1 - mean) * confidence
    old_sum, old_width, best, clearest = 0.0, 0.0, 0, 0.0
    for i in range(bank.buckets[detector] - 1):
        old_sum += sums[i]
        old_width += bank.block << levels[i]
        harmonic = old_width * (width - old_width) * share
        gap = abs(old_sum - old_width * mean)
        margin = gap - confidence * (2 / 3)
        if margin * abs(margin) > scale * harmonic and gap * gap > clearest * harmonic:
            best, clearest = i + 1, gap * gap / harmonic
    return best


@kernel
def _drop_oldest(bank: Adwin, detector: int, dropped: int) -> float:
    """Forget that many buckets, and return their mean."""
    sums, levels = bank.sums[detector], bank.levels[detector]
    kept = bank.buckets[detector] - dropped
    old_sum, old_width, kept_sum = 0.0, 0, 0.0
    for i in range(dropped):
        old_sum += sums[i]
        old_width += bank.block << levels[i]
    for i in range(kept):
        sums[i], levels[i] = sums[i + dropped], levels[i + dropped]
        kept_sum += sums[i]
    bank.buckets[detector] = kept
    bank.closed_sum[detector] = kept_sum
    bank.width[detector] -= old_width
    return old_sum / old_width
