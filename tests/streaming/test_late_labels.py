"""Late labels on real Kafka: backlogs, a feed that dies, wrong clocks and odd partitions."""

import csv
import json
import time

import pytest

from tests.backtest.running import backtest
from tests.engine.fraud import START, Payments, write_lines
from tests.faults.campaign import RIGGED
from tests.kafka.topics import eventually, publish
from tests.streaming.pipelines import latest_reports

LATE = {
    "events": {"id": "id", "time": "time"},
    "labels": {"value": True, "time": "time", "deadline": "2s", "default": False},
    "worker": {"idle_seconds": 1},
}


def with_deadline(deadline, **sections):
    return LATE | {"labels": LATE["labels"] | {"deadline": deadline}} | sections


def joined(live):
    """A function that gives the join's counts, over all shards."""
    metrics = live.reader("metrics")

    def counts():
        joins = [r["engine"]["join"]["counts"] for r in latest_reports(metrics) if r["engine"]]
        sums = {name: sum(join[name] for join in joins) for join in joins for name in join}
        return {name: count for name, count in sums.items() if count}

    return counts


def test_a_backlog_joins_as_a_live_read_does_however_the_topics_are_partitioned(pipeline):
    size = 60_000
    events = [{"id": i, "time": START + i * 100, "amount": i % 50} for i in range(size)]
    # Every other one comes after its deadline, and the first and last show that the feed is alive.
    delays = ((i, 1500 if i % 20 else 2500) for i in range(0, size, 10))
    reported = [(-1, 100), *delays, (size, 2000)]
    labels = [{"id": str(i), "time": START + i * 100 + delay} for i, delay in reported]
    expected = {"matched": 3000, "late": 3000, "defaulted": size - 3000}

    for is_backlog in True, False:
        live = pipeline(4, 3, **LATE | {"worker": {"idle_seconds": 1 if is_backlog else 3}})
        if not is_backlog:
            live.start().wait_ready()
        for part in range(11):
            due = range(START + part * size * 10, START + (part + 1) * size * 10)
            for topic, records, place in (
                (live.labels, labels, lambda i, _: {"partition": i * i % 3}),
                (live.events, events, lambda _, event: {"key": str(event["id"])}),
            ):
                publish(live.brokers, topic, [r for r in records if r["time"] in due], place)
        if is_backlog:
            live.start()
            live.start()
        counts = joined(live)
        eventually(lambda counts=counts: counts().items() >= expected.items(), 60)


def test_after_a_crash_an_event_is_defaulted_once_the_feed_has_passed_its_deadline(pipeline):
    live, now = pipeline(**LATE), int(time.time() * 1000)
    worker, counts = live.start().wait_ready(), joined(live)
    publish(live.brokers, live.labels, [{"id": -1, "time": now}])
    publish(live.brokers, live.events, [{"id": 1, "time": now}])
    live.reader("predictions").wait_for(1)
    worker.kill()
    live.start().wait_ready()
    assert "defaulted" not in counts()
    publish(live.brokers, live.labels, [{"id": -2, "time": now + 2500}])
    eventually(lambda: counts().get("defaulted"))
    publish(live.brokers, live.events, [{"id": 2, "time": now + 2500}])
    assert [p["prediction"] for p in live.reader("predictions").wait_for(2)] == [None, False]


@pytest.mark.parametrize("keys", [1, 5])
def test_a_dead_feed_is_judged_alike_by_backtest_and_by_a_worker_that_is_killed(
    pipeline, tmp_path, keys
):
    payments = Payments.draw(days=45, per_day=700, share=0.15).without_labels(18, 28)
    events, labels = payments.events(keys), payments.labels(keys)
    sections = with_deadline("7d", learners=[{"type": "adaptive-tree"}])
    sections["events"] = LATE["events"] | {"key": "shop"} if keys > 1 else LATE["events"]
    live = pipeline(**sections | {"worker": {"idle_seconds": 60, "snapshot_seconds": 0.2}})
    files = write_lines(tmp_path / "e.jsonl", events), write_lines(tmp_path / "l.jsonl", labels)
    options = "--config", live.config, "--predictions", tmp_path / "p.csv"
    result = backtest(files[0], "--labels", files[1], *options)
    assert result["join"]["expired"] > 7000

    predictions, half = live.reader("predictions"), len(events) // 2
    publish(live.brokers, live.labels, labels)
    publish(live.brokers, live.events, events)
    worker = live.start(RIGGED)
    predictions.wait_for(half)
    worker.kill()
    live.start()
    scores = {p["id"]: p["score"] for p in predictions.wait_for(len(events))}
    expected = [row["score"] for row in csv.DictReader((tmp_path / "p.csv").open())]
    # Past its last label, a worker cannot know that no more are coming.
    known = sum(event["time"] < labels[-1]["time"] for event in events)
    assert [scores[i] for i in range(known)] == [
        pytest.approx(float(score), abs=1e-6) if score else None for score in expected[:known]
    ]

    def about_the_feed(drifts):
        return sorted(d["summary"] for d in drifts if d["details"].get("statistic") == "silence")

    told = about_the_feed(live.reader("drift").everything())
    assert told == about_the_feed(result["drifts"] + result["recoveries"])
    assert len(told) == 2


def minutes_of_payments(minutes):
    """One a second. Every tenth is reported five minutes later."""
    events = [{"id": i, "time": START + i * 1000, "amount": i % 7} for i in range(minutes * 60)]
    return events, [{"id": e["id"], "time": e["time"] + 300_000} for e in events[:-300:10]]


@pytest.mark.parametrize("is_last", [False, True], ids=["within", "last before a restart"])
def test_two_events_from_the_future_move_no_deadline(pipeline, is_last):
    live = pipeline(**with_deadline("10m"))
    events, labels = minutes_of_payments(60)
    for event in events[1198:1200] if is_last else events[600:602]:
        event["time"] += 7_200_000
    publish(live.brokers, live.events, events[:1200])
    publish(live.brokers, live.labels, labels[:90])
    worker, counts = live.start(), joined(live)
    live.reader("predictions").wait_for(1200)
    worker.stop()
    publish(live.brokers, live.events, events[1200:])
    publish(live.brokers, live.labels, labels[90:])
    live.start()
    eventually(lambda: counts().get("defaulted", 0) > 2600, 60)
    assert counts()["matched"] >= len(labels) - 1
    assert "late" not in counts()


@pytest.mark.parametrize(
    ("odd", "says"),
    [
        (lambda _: None, "carries only tombstones"),
        (lambda tick: json.dumps({"id": -1 - tick, "time": 86_400 + tick}), "far behind"),
    ],
    ids=["tombstones", "seconds since boot"],
)
def test_an_odd_partition_holds_nothing_back_and_is_named(pipeline, odd, says):
    live = pipeline(2, **with_deadline("10m"))
    worker, counts, ticks = live.start().wait_ready(), joined(live), iter(range(10**6))
    events, labels = minutes_of_payments(60)
    publish(live.brokers, live.events, events, lambda *_: {"partition": 0})
    publish(live.brokers, live.labels, labels)

    def trickle():
        publish(live.brokers, live.events, [odd(next(ticks))], lambda *_: {"partition": 1})
        return counts().get("defaulted", 0) > 2600 and says in worker.said()

    eventually(trickle, 60)
    assert f"artition 1 of {live.events}" in worker.said()
    assert counts()["matched"] == len(labels)


def test_empty_and_odd_partitions_do_not_leave_a_backlog_unlearned(pipeline):
    live = pipeline(4, 3, **with_deadline("10m", worker={}))
    events, labels = minutes_of_payments(600)
    odd = [None, {"id": -1, "time": 5000}]
    publish(live.brokers, live.events, odd, lambda index, _: {"partition": index})
    publish(live.brokers, live.events, events, lambda *_: {"partition": 3})
    publish(live.brokers, live.labels, labels, lambda index, _: {"partition": int(index == 5)})
    worker = live.start()
    predictions = live.reader("predictions").wait_for(len(events) + 1)
    assert sum(prediction["prediction"] is None for prediction in predictions) < 1000
    eventually(lambda: f"partition 1 of {live.events} are far behind" in worker.said(), 30)
    assert "Labels are not coming" not in worker.said()
