"""Upgrades of the join's states."""

import numpy as np

from driftline.storage.versions import Fields, upgrades


@upgrades("JoinCounters", to=2)
def _seventy_delay_buckets(counters: Fields) -> None:
    """The old bounds were 1 and 10 seconds, 1 and 10 minutes, 1 and 6 hours, 1, 7 and 30 days."""
    delays = np.zeros(71, np.int64)
    delays[[19, 26, 31, 38, 43, 48, 52, 58, 62, 63]] = counters["delays"]
    counters["delays"] = delays


@upgrades("SegmentStatuses", to=2)
def _labels_of_64_bits(segment: Fields) -> None:
    segment["labels"] = segment["labels"].astype(np.int64)
