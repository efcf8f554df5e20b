"""The poll loop: from joining the group until a stop, or a failure that calls for a restore."""

import logging
import os
import socket
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from confluent_kafka import KafkaException, Message

from driftline.config import Config
from driftline.engine.engine import RunLearners
from driftline.events.values import printable
from driftline.monitoring.samples import REPORT_SECONDS, SlotReport
from driftline.streaming import clients, topics
from driftline.streaming.backpressure import Backpressure
from driftline.streaming.health import Health
from driftline.streaming.intake import Intake
from driftline.streaming.membership import Membership
from driftline.streaming.onboarding.symptoms import symptoms
from driftline.streaming.outputs import encode_report
from driftline.streaming.reading import Reader
from driftline.streaming.slot import Slot
from driftline.streaming.transactions import Transactions
from driftline.streaming.trimming import Trimmer
from driftline.streaming.watermarks import LABELS_RANK

logger = logging.getLogger(__name__)

_CYCLE_SECONDS = 0.25
"""How long the engines work before a commit."""
_REPLAY_SECONDS = 1.5
"""The work that a worker's slots may leave for their next owner to replay."""
_PROGRESS_TAIL = 4
"""The last progress record is followed only by transaction markers."""
_NO_ROWS = 20


class StoppedError(Exception):
    """Told to stop in the middle of a restore, where there is nothing to save."""


class Session:
    def __init__(
        self,
        config: Config,
        partitions: dict[str, int],
        run_learners: RunLearners,
        health: Health,
        stop: threading.Event,
    ) -> None:
        self._config, self._partitions, self._run_learners = config, partitions, run_learners
        self._health, self._stop = health, stop
        self._admin = clients.admin(config.kafka, defaults={"reconnect.backoff.max.ms": 2000})
        self._backpressure = Backpressure(config, self._admin)
        self._trimmer = Trimmer(self._admin, config.topic("log"))
        self._group = Membership(config)
        self._slots: dict[int, Slot] = {}
        self._io: tuple[Intake, Transactions] | None = None
        self._reported = 0.0
        self._logged_symptoms: set[str] = set()

    def run(self) -> None:
        try:
            while not self._stop.is_set():
                self._cycle()
            if self._io:
                settled = [s for s in self._slots.values() if s.engine and s.is_settled]
                self._commit(*self._io, snapshots=settled)
        except StoppedError:
            pass
        except KafkaException:
            self._group.refuse_if_replaced(self._admin)
            raise
        finally:
            self._health.ready = False
            self._release_slots()
            self._group.close()
            self._backpressure.close()

    def _cycle(self) -> None:
        admitting = self._read()
        if self._group.rebalanced:
            self._release_slots()
            self._health.ready = False
            if self._group.assigned is not None:
                self._acquire_slots(self._group.assigned)
        elif self._io:
            self._work(*self._io, admitting)
        elif self._group.assigned == []:
            self._health.note_progress(ready=True)

    def _read(self) -> bool:
        """Do the cycle's waiting, outside a transaction. False if intake has to hold back."""
        wait = self._config.worker.commit_seconds
        admitting = not (
            self._group.records or self._replaying or self._backpressure.blocks_intake()
        )
        if self._io:
            self._io[0].maintain()
            if admitting:
                self._io[0].read(wait)
        self._group.poll(0 if self._io and admitting else min(wait, 0.02))
        self._admin.poll(0)
        return admitting

    def _work(self, intake: Intake, out: Transactions, admitting: bool) -> None:
        records, deadline = self._group.records, time.monotonic() + _CYCLE_SECONDS
        if admitting:
            intake.write_to_log(out)
        while records and time.monotonic() < deadline:
            if self._slots[records[0].partition() or 0].take(records[0], out, deadline):
                records.popleft()
        engines = [slot for slot in self._slots.values() if slot.engine]
        due = [slot for slot in engines if slot.snapshot_due(_REPLAY_SECONDS / len(engines))]
        self._commit(intake, out, snapshots=sorted(due, key=lambda s: s.snapshot.time or 0)[:1])
        if not intake.stalled:
            self._health.note_progress(ready=not self._replaying)

    @property
    def _replaying(self) -> bool:
        return any(slot.replaying for slot in self._slots.values())

    def _commit(self, intake: Intake, out: Transactions, snapshots: list[Slot]) -> None:
        for slot in self._slots.values():
            if slot in snapshots or slot.needs_snapshot:
                slot.write_snapshot(out)
        if self._stop.is_set() or time.monotonic() - self._reported > REPORT_SECONDS:
            self._report(list(self._reports(intake)), out)
        for slot in self._slots.values():
            if slot.changed:
                slot.write_progress(out)
        if out.open:
            out.commit(self._group.offsets() + intake.offsets())
        for slot in self._slots.values():
            self._trimmer.trim(slot.number, slot.snapshot.log_offset)

    def _report(self, reports: list[SlotReport], out: Transactions) -> None:
        self._reported = time.monotonic()
        for report in reports:
            out.send("metrics", encode_report(report), str(report.slot))
        for symptom in set(symptoms(self._config, reports)) - self._logged_symptoms:
            self._logged_symptoms.add(symptom)
            logger.warning("%s", printable(symptom))

    def _reports(self, intake: Intake) -> Iterator[SlotReport]:
        """A slot with neither input nor models has no report, but each worker sends one."""
        for number, slot in self._slots.items():
            inputs = [partition for partition in intake.partitions if partition.slot is slot]
            if (inputs or slot.engine or number == min(self._slots)) and not slot.replaying:
                input_lag = sum(max(0, p.end - p.position.offset) for p in inputs)
                if not (log_lag := self._backpressure.lags.get(number, 0)):
                    slot.moved = time.monotonic()
                yield SlotReport(
                    pipeline=self._config.name,
                    slot=number,
                    slots=self._partitions["log"],
                    worker=f"{socket.gethostname()}:{os.getpid()}",
                    time=time.time(),
                    totals=slot.progress.totals,
                    input_lag=input_lag,
                    log_lag=log_lag,
                    last_progress=slot.progress.last_progress,
                    snapshot_time=slot.snapshot.time,
                    snapshot_bytes=slot.snapshot.size,
                    restore_seconds=slot.restore_seconds,
                    engine=slot.report(),
                    held=sorted(self._slots),
                    stalled_seconds=time.monotonic()
                    - min(slot.moved, intake.moved if input_lag else slot.moved),
                    trim_refusal=self._trimmer.refusal(number),
                    without_rows=[
                        self._name(p.rank) for p in inputs if p.records_without_row >= _NO_ROWS
                    ],
                    left_behind=list(map(self._name, slot.watermarks.left_behind)),
                )

    def _name(self, rank: int) -> str:
        source = self._config.labels if rank >= LABELS_RANK else self._config.events
        return f"{rank % LABELS_RANK} of {source and source.topic}"

    def _acquire_slots(self, numbers: list[int]) -> None:
        """Fence the old owners, and restore each slot unless it is as we left it."""
        config = self._config
        self._slots = {number: self._slots[number] for number in self._slots.keys() & numbers}
        if numbers:
            out = Transactions(
                config, self._partitions, numbers, self._group.generation, self._stop
            )
            with Reader(config, "state", self._stop) as reader:
                self._restore(numbers, reader)
            engines = [slot.engine for slot in self._slots.values() if slot.engine]
            for engine in engines:
                engine.engines_in_process = len(engines)
            self._io = Intake(config, self._admin, self._slots, self._partitions["log"]), out
        self._group.follow(self._slots)
        logger.info("Working on slots %s.", numbers)

    def _restore(self, numbers: list[int], reader: Reader) -> None:
        config, folder = self._config, Path(self._config.worker.state_dir)
        ends = topics.offsets(self._admin, config.topic("state"), numbers, committed=False)
        self._slots = self._unchanged_slots(
            reader, {number: ends[number] for number in self._slots}
        )
        for number in (n for n in numbers if n not in self._slots):
            state = self._read_state(reader, {}, {number: ends[number]})
            self._slots[number] = Slot(config, number, state, self._run_learners, folder)
        log_ends = topics.offsets(self._admin, config.topic("log"), numbers, committed=False)
        for number, slot in self._slots.items():
            slot.check_fit(log_ends[number], self._partitions["log"])

    def _unchanged_slots(self, reader: Reader, ends: dict[int, int]) -> dict[int, Slot]:
        starts = {number: max(0, end - _PROGRESS_TAIL) for number, end in ends.items()}
        last = {r.partition(): r.value() for r in self._read_state(reader, starts, ends)}
        return {
            number: slot
            for number, slot in self._slots.items()
            if slot.stored_progress is not None and last.get(number) == slot.stored_progress
        }

    def _read_state(
        self, reader: Reader, starts: dict[int, int], ends: dict[int, int]
    ) -> Iterator[Message]:
        for record in reader.between(starts, ends):
            if self._stop.is_set():
                raise StoppedError
            self._health.note_progress(ready=False)
            yield record

    def _release_slots(self) -> None:
        if self._io:
            (intake, out), self._io = self._io, None
            out.abandon()
            intake.close()
