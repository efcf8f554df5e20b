"""The records on `NAME.metrics`: JSON, one for each slot every few seconds, keyed by slot.

A slot is one partition of the log, with the input partitions that go with it. Every count in a
report is the slot's total since the pipeline began, and is committed with the work that it
counts. The latest report of each slot is therefore complete, whoever wrote it.
"""

import msgspec

from driftline.engine.metrics import EngineReport
from driftline.events.durations import BUCKETS_MS, in_buckets

REPORT_SECONDS = 2.0
LATENCY_BOUNDS: list[float] = (BUCKETS_MS / 1000).tolist()
_FIRST_LATENCY_BOUNDS = (50, 100, 250, 500, 1000, 2500, 10_000, 60_000, 600_000)
"""The buckets of format version 1, in milliseconds."""


class Totals(msgspec.Struct):
    events: int = 0
    """Records of the events topic that went to the log."""
    labels: int = 0
    """Records of the labels topic that went to the log."""
    dead_letters: dict[str, int] = {}
    """By reason."""
    skipped: dict[str, int] = {}
    """By reason: tombstone, delete, or gap for offsets that aged out unread."""
    latency_counts: list[int] = msgspec.field(
        default_factory=lambda: [0, *[0] * len(LATENCY_BOUNDS)]
    )
    """Events by the time from their Kafka timestamp to their prediction: up to each of
    `LATENCY_BOUNDS`, and then the slower ones. Not cumulative."""
    latency_seconds: float = 0.0
    restores: int = 0
    snapshots: int = 0

    def __post_init__(self) -> None:
        if len(self.latency_counts) == len(_FIRST_LATENCY_BOUNDS) + 1:
            self.latency_counts = in_buckets(self.latency_counts, _FIRST_LATENCY_BOUNDS)


class SlotReport(msgspec.Struct, kw_only=True):
    """Times are in seconds since 1970."""

    pipeline: str
    slot: int
    slots: int
    worker: str
    time: float
    totals: Totals
    input_lag: int
    """Offsets of this slot's input partitions that intake has not passed yet."""
    log_lag: int
    """Offsets of its log partition that the engine has not passed yet."""
    last_progress: float | None
    """When it last committed a record."""
    snapshot_time: float | None
    snapshot_bytes: int
    """What the last snapshot wrote."""
    restore_seconds: float | None
    """How long its last restore took."""
    engine: EngineReport | None
    """None in a slot that has no models: without model keys, every slot but the first."""
    held: list[int] = []
    """All the slots of its worker, those that have nothing to report included."""
    stalled_seconds: float = 0.0
    """For how long records have waited while its worker passed none."""
    trim_refusal: str | None = None
    """Why the broker will not delete the log's old records."""
    without_rows: list[str] = []
    """Input partitions whose latest records were all tombstones, deletes or dead letters."""
    left_behind: list[str] = []
    """Input partitions whose event time is so far back that deadlines do not wait for them."""
