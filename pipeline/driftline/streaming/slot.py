"""One partition of the log: its engine, its progress, and their way into and out of Kafka."""

import math
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from confluent_kafka import Message

from driftline.config import Config
from driftline.engine.engine import Engine, Outcome, RunLearners, run_in_turn
from driftline.engine.join.feed import NEVER
from driftline.engine.join.join import Timing
from driftline.engine.metrics import EngineReport
from driftline.engine.state_store import StateStore
from driftline.errors import ConfigError, StoredStateError
from driftline.monitoring.samples import LATENCY_BOUNDS
from driftline.storage.envelope import serialize
from driftline.streaming import log
from driftline.streaming.outputs import PredictionEncoder, record_ids
from driftline.streaming.stored import (
    PROGRESS,
    SNAPSHOT,
    EngineSettings,
    Snapshot,
    SnapshotParts,
    open_progress,
)
from driftline.streaming.transactions import Transactions
from driftline.streaming.watermarks import LABELS_RANK, WatermarkTracker

_LONGEST_OVERRUN_SECONDS = 1.0
_WORK_PER_SNAPSHOT = 10
"""A snapshot waits until the work since the last one has taken this many times as long as it."""


class Slot:
    """Starts from its records in the state topic. Then `take` the log from `position` on."""

    def __init__(
        self,
        config: Config,
        number: int,
        state: Iterable[Message],
        run_learners: RunLearners = run_in_turn,
        folder: Path | None = None,
    ) -> None:
        self._config, self.number, self._run_learners = config, number, run_learners
        self._parts, self._predictions = SnapshotParts(), PredictionEncoder(config)
        self._started = time.monotonic()
        store = _state_store(folder)
        try:
            self.stored_progress, snapshot = self._parts.restore(state, store)
            self.progress = open_progress(self.stored_progress, snapshot, config)
            if snapshot and not store.names():
                raise StoredStateError("The snapshot has lost its parts.")
            self.engine = self._restore_engine(store) if number < config.shards else None
        except StoredStateError as error:
            raise self.refusal(error) from None
        self.snapshot = snapshot or Snapshot()
        self.position = self.snapshot.log_offset
        # Even a slot with no input records that it has begun: see `auto.offset.reset`.
        self.changed = self.stored_progress is None
        self.restore_seconds: float | None = None
        self.watermarks = WatermarkTracker(self.snapshot.marks, self.snapshot.labels_resumed_at)
        self.needs_snapshot = False
        """Whether the next commit must hold one, since the settings have changed."""
        self.moved = self._started
        """When it last took a record of the log."""
        self._work = self._snapshot_cost = 0.0
        self._unfinished: Iterator[None] | None = None
        self._report: EngineReport | None = None
        self._snapshot_taken = self._started
        if self.stored_progress and self.engine:
            self.progress.totals.restores += 1
            self.changed = True
            self.restore_seconds = time.monotonic() - self._started
        self._apply_config()

    def _restore_engine(self, store: StateStore) -> Engine:
        if self.progress.settings is None:
            self.progress.settings = EngineSettings.of(self._config)
        engine = Engine(self.progress.settings.applied_to(self._config), store, shard=self.number)
        engine.metadata.check_fit(self._config)
        return engine

    def _apply_config(self) -> None:
        """An edit applies from the committed position on, and so only after the replay."""
        wanted = EngineSettings.of(self._config)
        if self.engine and not self.replaying and self.progress.settings != wanted:
            self.engine.configure(self._config)
            self.progress.settings, self.needs_snapshot, self.changed = wanted, True, True

    @property
    def replaying(self) -> bool:
        return self.position < self.progress.log_offset

    @property
    def is_settled(self) -> bool:
        """Whether the engine stands exactly at the committed position, or at the next commit's."""
        return not (self.replaying or self._unfinished)

    def report(self) -> EngineReport | None:
        """Within a record the counts run ahead of what a restore would give, so the last stay."""
        if self.engine and not self._unfinished:
            self._report = self.engine.report().abridged()
        return self._report

    def refusal(self, cause: object) -> StoredStateError:
        return StoredStateError(
            f"Slot {self.number} of {self._config.name} cannot be restored. {cause} "
            "Nothing was changed. To give up what it learned, run `driftline reset`."
        )

    def check_fit(self, log_end: int, slot_count: int) -> None:
        """Refuse own topics that were made again or widened since the progress was written."""
        if log_end < self.progress.log_offset:
            raise self.refusal(f"{self._config.topic('log')} has lost records.")
        if any(rank % LABELS_RANK % slot_count != self.number for rank in self.progress.inputs):
            raise self.refusal(f"{self._config.topic('state')} has been given more partitions.")

    def take(self, record: Message, out: Transactions | None, pause_at: float = math.inf) -> bool:
        """Process a log record. False if it is unfinished at `pause_at`: commit, and pass it again.

        Nothing of a record is sent before it is finished. What was committed before is replayed
        in silence.
        """
        started, offset, silent = time.monotonic(), record.offset() or 0, self.replaying
        if out and self.needs_snapshot:
            self.write_snapshot(out)  # within a record it would be too late
        self._unfinished = self._unfinished or self._outcomes(record)
        try:
            for _ in self._unfinished:
                self.moved = time.monotonic()
                if self.moved > pause_at + _LONGEST_OVERRUN_SECONDS:
                    self._work += self.moved - started
                    return False
        except StoredStateError as error:
            raise self.refusal(error) from None
        if out and not silent:
            self._publish(*self._finished, out)
        self.position, self.moved, self._unfinished = offset + 1, time.monotonic(), None
        self._work += self.moved - started
        if silent:
            self._apply_config()
            self.restore_seconds = time.monotonic() - self._started
        else:
            self.progress.log_offset, self.changed = self.position, True
        return True

    def _outcomes(self, record: Message) -> Iterator[None]:
        batch, last = log.decode(
            record.value() or b"", f"The log record at offset {record.offset()}"
        )
        self._finished: tuple[log.Batch, list[Outcome]] = batch, []
        for outcome in self._process(batch, last):
            if outcome and (len(outcome.events) or outcome.drifts):
                self._finished[1].append(outcome)
            yield

    def snapshot_due(self, longest_replay: float) -> bool:
        if not self.is_settled or self.position == self.snapshot.log_offset:
            return False
        aged = time.monotonic() - self._snapshot_taken > self._config.worker.snapshot_seconds
        return aged or self._work > max(longest_replay, _WORK_PER_SNAPSHOT * self._snapshot_cost)

    def write_snapshot(self, out: Transactions) -> None:
        assert self.engine is not None
        started, size = time.monotonic(), 0
        for name, content in self.engine.snapshot():
            size += len(content or b"")
            for key, value in self._parts.split(name, content):
                out.send("state", value, key, self.number)
        marks, resumed = dict(self.watermarks.known), self.watermarks.labels_resumed_at
        self.snapshot = Snapshot(self.position, marks, time.time(), size, resumed)
        self.needs_snapshot = False
        out.send("state", serialize(self.snapshot), SNAPSHOT, self.number)
        self.progress.snapshot_offset, self.changed = self.position, True
        self.progress.totals.snapshots += 1
        self._snapshot_taken = time.monotonic()
        self._work, self._snapshot_cost = 0.0, self._snapshot_taken - started

    def write_progress(self, out: Transactions) -> None:
        self.progress.commits += 1
        self.stored_progress, self.changed = serialize(self.progress), False
        out.send("state", self.stored_progress, PROGRESS, self.number)

    def _process(self, batch: log.Batch, last: bool) -> Iterator[Outcome | None]:
        assert self.engine is not None
        if self._config.events.id is None and self._config.learners:
            batch.rows.ids = record_ids(self._config.events.topic, batch)
        timing = Timing()
        if batch.marks is not None:
            limit = self.watermarks.advance(batch.marks, is_complete=last)
            batch.rows.clocks = batch.origins.clocks
            clocks = np.minimum(batch.origins.clocks, limit)
            timing = Timing(clocks, limit if last else NEVER, batch.traffic)
        # A replay may run learners that have no agent in this worker.
        run_learners = run_in_turn if self.replaying else self._run_learners
        return self.engine.work(batch.rows, timing, run_learners)

    def _publish(self, batch: log.Batch, outcomes: list[Outcome], out: Transactions) -> None:
        if self._config.learners:
            labels = 0 if batch.rows.label_only is None else int(batch.rows.label_only.sum())
            out.counts.to_predict += batch.rows.size - labels
        for outcome in outcomes:
            self._publish_outcome(batch, outcome, out)

    def _publish_outcome(self, batch: log.Batch, outcome: Outcome, out: Transactions) -> None:
        assert self.engine is not None
        for drift in outcome.drifts:
            out.send("drift", msgspec.json.encode(drift), drift.key)
        if not len(outcome.events):
            return
        if self._config.learners:
            values, keys = self._predictions.encode(batch, outcome, self.engine.task)
            out.send_many("predictions", values, keys, self.number)
        totals, now = self.progress.totals, time.time()
        waited = np.maximum(now - batch.origins.timestamps[outcome.events] / 1000, 0)
        buckets: Any = np.searchsorted(LATENCY_BOUNDS, waited)
        counts = np.bincount(buckets, minlength=len(totals.latency_counts))
        totals.latency_counts = (counts + totals.latency_counts).tolist()
        totals.latency_seconds += float(waited.sum())
        self.progress.last_progress = now


def _state_store(folder: Path | None) -> StateStore:
    try:
        return StateStore(folder)
    except OSError as error:
        raise ConfigError(
            f"worker.state_dir: cannot write to {folder} ({error.strerror}). Choose another folder."
        ) from None
