"""Intake, the log and deadlines, in this process, where a test can choose the order of things."""

import json
import random
from types import SimpleNamespace

import numpy as np
from confluent_kafka import Producer

from driftline.config import load_config
from driftline.events.rows import Rows
from driftline.streaming import clients, inputs, log
from driftline.streaming.accounting import RecordCounts
from driftline.streaming.intake import Intake
from driftline.streaming.log import Batch, Origins
from driftline.streaming.partitions import Partition
from driftline.streaming.slot import Slot
from driftline.streaming.topics import LARGEST_RECORD
from driftline.streaming.watermarks import LABELS_RANK, Watermark, Watermarks
from tests.engine.driving import config, event, label, rows_of
from tests.kafka.topics import eventually, publish


def batch_of(rows, marks=None):
    times = np.zeros(rows.size, np.int64) if rows.times is None else rows.times
    return Batch(rows, Origins(times * 0, np.arange(rows.size), times, times), marks)


def test_another_workers_record_cannot_fire_deadlines_in_the_middle_of_a_split_batch():
    slot = Slot(config(labels={"deadline": "1s"}), 0, [])
    events, labels = (
        Watermarks(0, 1, 1, {0: Watermark(9000)}),
        Watermarks(0, 1, 1, {LABELS_RANK: Watermark(9000)}),
    )
    arrivals = [
        (rows_of([event(1, time=0), event(2, time=0)]), events, True),
        (rows_of([label(1, 100, "a")]), labels, False),
        (Rows(0), events, True),
        (rows_of([label(2, 200, "a")]), labels, True),
    ]
    for offset, (rows, marks, last) in enumerate(arrivals):
        ((value, _),) = log.encode(batch_of(rows, marks), last)
        slot.take(SimpleNamespace(offset=lambda o=offset: o, value=lambda v=value: v), None)
    assert slot.engine.report().join.counts["matched"] == 2


def test_rows_with_thousands_of_fields_of_their_own_still_fit_the_log():
    draw = random.Random(0)
    spell = lambda: draw.randbytes(250).hex()  # noqa: E731
    records = [event(i, **{spell(): 1 for _ in range(4000)}) for i in range(10)]
    serialized = [value for value, _ in log.encode(batch_of(rows_of(records)))]
    assert max(map(len, serialized)) < LARGEST_RECORD / 2
    pieces = [log.decode(value, "")[0].rows for value in serialized]
    assert [set(piece.columns) for piece in pieces] == [set(record["x"]) for record in records]


def silent_partition(slot, since, quiet=0):
    return Partition(0, 0, slot, 5, clock=1000, end=5, end_asked=since, arrived=since, quiet=quiet)


def test_an_outage_of_the_broker_is_not_taken_for_silence():
    partition = silent_partition(None, since=0)
    partition.note_end(5, asked=1)
    partition.note_end(5, asked=3600)
    assert partition.watermark(None, idle_seconds=10) == Watermark(1000)


def test_silence_goes_on_counting_after_a_takeover():
    slot = Slot(config(labels={}), 0, [])
    partition = silent_partition(slot, since=0)
    for second in range(1, 3630):
        partition.note_end(5, second)
    partition.catch_up()
    heir = silent_partition(slot, since=4000, quiet=partition.position.quiet)
    assert heir.watermark(None, idle_seconds=10).quiet_for == 3_600_000


def test_a_trickle_ahead_of_a_backlog_does_not_keep_the_backlog_in_memory(pipeline, monkeypatch):
    monkeypatch.setattr(inputs, "_PAUSE_READS", 3)
    live = pipeline(2)
    settings = load_config(live.config)
    slots = {0: Slot(settings, 0, [])}
    intake = Intake(settings, clients.admin(settings.kafka), slots, 1)
    busy, ahead = intake.partitions
    out = SimpleNamespace(send=lambda *_, **__: None, counts=RecordCounts())
    producer = clients.producer(settings.kafka)
    publish(live.brokers, live.events, [b"{}"], lambda *_: {"partition": 0, "timestamp": 1})

    def turn():
        intake.maintain()
        intake.read(0.03)
        if backlog:
            busy.end = 10**9
        intake.write_to_log(out)

    backlog = True
    for sent in range(1, 41):
        producer.produce(live.events, b"{}", partition=0, timestamp=sent)
        producer.produce(live.events, b"{}", partition=1)
        producer.flush()
        turn()
    assert ahead.buffered
    assert len(intake._chunks) < 10
    backlog = False
    eventually(lambda: turn() or slots[0].progress.totals.events == 81, 30, every=0)
    assert (busy.position.offset, ahead.position.offset) == (41, 40)
    intake.close()


def test_pausing_partitions_of_a_transactional_topic_loses_and_repeats_nothing(
    pipeline, monkeypatch
):
    monkeypatch.setattr(inputs, "READ_RECORDS", 7)
    monkeypatch.setattr(inputs, "_PAUSE_RECORDS", 14)
    live, draw, committed = pipeline(3, events={"id": "id"}), random.Random(0), []
    producer = Producer({"bootstrap.servers": live.brokers, "transactional.id": live.name})
    producer.init_transactions()
    for start in range(1, 600, 20):
        producer.begin_transaction()
        for number in (numbers := range(start, start + 20)):
            place = {"partition": draw.randrange(3), "timestamp": number}
            producer.produce(live.events, json.dumps({"id": number}), **place)
        producer.flush()
        if draw.random() < 0.3:
            producer.abort_transaction()
        else:
            producer.commit_transaction()
            committed += numbers
    settings, found = load_config(live.config), []
    intake = Intake(settings, clients.admin(settings.kafka), {0: Slot(settings, 0, [])}, 1)
    out = SimpleNamespace(send=lambda _, sent, slot: found.extend(log.decode(sent, "")[0].rows.ids))
    out.counts = RecordCounts()

    def turn():
        intake.maintain()
        intake.read(0.01)
        intake.write_to_log(out)
        return not any(p.behind or p.buffered for p in intake.partitions)

    eventually(turn, 60, every=0)
    intake.close()
    assert found == committed
