"""One partition of the log: its engine, its progress, and their way into and out of Kafka."""

import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from confluent_kafka import Message

from driftline.config import Config
from driftline.engine.engine import Engine, Outcome
from driftline.engine.feed import NEVER
from driftline.engine.join import Timing
from driftline.engine.lane import Lane
from driftline.engine.plan import Plan, Verdicts
from driftline.engine.shelf import Shelf
from driftline.errors import ConfigError, StoredStateError
from driftline.monitoring.samples import LATENCY_BOUNDS
from driftline.storage.envelope import serialize
from driftline.streaming import log
from driftline.streaming.outputs import Predictions, record_ids
from driftline.streaming.stored import (
    PROGRESS,
    SNAPSHOT,
    EngineSettings,
    Parts,
    Snapshot,
    open_progress,
)
from driftline.streaming.transactions import Transactions
from driftline.streaming.watermarks import LABELS_RANK, Watermarks

RunLanes = Callable[[list[Lane], Plan], list[Verdicts]]

_WORK_PER_SNAPSHOT = 10
"""A snapshot waits until the work since the last one has taken this many times as long as it."""


def run_in_turn(lanes: list[Lane], plan: Plan) -> list[Verdicts]:
    return [lane.run(plan) for lane in lanes]


class Slot:
    """Starts from its records in the state topic. Then `take` the log from `position` on."""

    def __init__(
        self,
        config: Config,
        number: int,
        state: Iterable[Message],
        run_lanes: RunLanes = run_in_turn,
        folder: Path | None = None,
    ) -> None:
        self._config, self.number, self._run_lanes = config, number, run_lanes
        self._parts, self._predictions = Parts(), Predictions(config)
        self._started = time.monotonic()
        shelf = _shelf(folder)
        try:
            self.stored_progress, snapshot = self._parts.restore(state, shelf)
            self.progress = open_progress(self.stored_progress, snapshot, config)
            if snapshot and not shelf.names():
                raise StoredStateError("The snapshot has lost its parts.")
            self.engine = self._restore_engine(shelf) if number < config.shards else None
        except StoredStateError as error:
            raise self.refusal(error) from None
        self.snapshot = snapshot or Snapshot()
        self.position = self.snapshot.log_offset
        # Even a slot with no input leaves word that it has begun: see `auto.offset.reset`.
        self.changed = self.stored_progress is None
        self.restore_seconds: float | None = None
        self.watermarks = Watermarks(self.snapshot.marks, self.snapshot.labels_resumed_at)
        self.needs_snapshot = False
        """Whether the next commit must hold one, since the settings have changed."""
        self.moved = self._started
        """When it last took a record of the log."""
        self._work = self._snapshot_cost = 0.0
        self._snapshot_taken = self._started
        if self.stored_progress and self.engine:
            self.progress.totals.restores += 1
            self.changed = True
            self.restore_seconds = time.monotonic() - self._started
        self._apply_config()

    def _restore_engine(self, shelf: Shelf) -> Engine:
        if self.progress.settings is None:
            self.progress.settings = EngineSettings.of(self._config)
        engine = Engine(self.progress.settings.applied_to(self._config), shelf, shard=self.number)
        engine.check_fit(self._config)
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

    def take(self, record: Message, out: Transactions | None) -> None:
        """Process a log record. What was committed before is replayed in silence."""
        started, offset, silent = time.monotonic(), record.offset() or 0, self.replaying
        try:
            batch, last = log.decode(record.value() or b"", f"The log record at offset {offset}")
            if out and not silent and self._config.learners:
                labels = 0 if batch.rows.label_only is None else int(batch.rows.label_only.sum())
                out.accounts.to_predict += batch.rows.size - labels
            for outcome in self._process(batch, last):
                if out and not silent:
                    self._publish(batch, outcome, out)
        except StoredStateError as error:
            raise self.refusal(error) from None
        self.position, self.moved = offset + 1, time.monotonic()
        self._work += self.moved - started
        if silent:
            self._apply_config()
            self.restore_seconds = time.monotonic() - self._started
        else:
            self.progress.log_offset, self.changed = self.position, True

    def snapshot_due(self, longest_replay: float) -> bool:
        if self.replaying or self.position == self.snapshot.log_offset:
            return False
        aged = time.monotonic() - self._snapshot_taken > self._config.worker.snapshot_seconds
        return aged or self._work > max(longest_replay, _WORK_PER_SNAPSHOT * self._snapshot_cost)

    def write_snapshot(self, out: Transactions) -> None:
        assert self.engine is not None
        started, size = time.monotonic(), 0
        for name, content in self.engine.snapshot():
            size += len(content or b"")
            for key, value in self._parts.cut(name, content):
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

    def _process(self, batch: log.Batch, last: bool) -> Iterator[Outcome]:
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
        run_lanes = run_in_turn if self.replaying else self._run_lanes
        for plan in self.engine.plans(batch.rows, timing):
            yield self.engine.finish(plan, run_lanes(self.engine.lanes, plan))

    def _publish(self, batch: log.Batch, outcome: Outcome, out: Transactions) -> None:
        assert self.engine is not None
        for drift in outcome.drifts:
            out.send("drift", msgspec.json.encode(drift), drift.key)
        if not len(outcome.events):
            return
        if self._config.learners:
            values, keys = self._predictions.encode(batch, outcome, self.engine.schema.classes)
            out.send_many("predictions", values, keys, self.number)
        totals, now = self.progress.totals, time.time()
        waited = np.maximum(now - batch.origins.timestamps[outcome.events] / 1000, 0)
        buckets: Any = np.searchsorted(LATENCY_BOUNDS, waited)
        counts = np.bincount(buckets, minlength=len(totals.latency_counts))
        totals.latency_counts = (counts + totals.latency_counts).tolist()
        totals.latency_seconds += float(waited.sum())
        self.progress.last_progress = now


def _shelf(folder: Path | None) -> Shelf:
    try:
        return Shelf(folder)
    except OSError as error:
        raise ConfigError(
            f"worker.state_dir: cannot write to {folder} ({error.strerror}). Choose another folder."
        ) from None
