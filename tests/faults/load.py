"""The input of a fault campaign, and the checks of what came of it, from outside the product."""

import json
import random
from collections import Counter
from itertools import count

from driftgen import stream
from tests.kafka.topics import eventually, publish
from tests.streaming.pipelines import latest_reports

START = 1_700_000_000_000
DEADLINE = 3000
TENANTS = 10
"""Enough that each of the three slots has models, and more than fit in memory."""

SECTIONS = {
    "events": {"id": "id", "time": "time", "key": "tenant"},
    "labels": {"label": "fraud", "time": "time", "deadline": f"{DEADLINE}ms", "default": False},
    "features": {"entities": ["country"], "text": ["channel"]},
    "learners": [{"type": "auto"}, {"type": "flora4"}],
    "worker": {"snapshot_seconds": 1, "models_in_memory": 6, "idle_seconds": 120, "on_gap": "skip"},
}


class Load:
    """Payments a millisecond apart. Only frauds are reported, late. Some records are rubbish."""

    def __init__(self, pipeline, seed):
        self.pipeline, self.random = pipeline, random.Random(seed)
        self.source = stream("payments", seed=seed, period=8000)
        self.numbers, self.unreported = count(), []
        self.frauds = set()
        self.events = self.rubbish = self.tombstones = 0
        self.misdated = self.reported = 0
        self.labels_stopped = False

    def send(self, size):
        records = []
        for row in self.source.take(size).records():
            number = next(self.numbers)
            row |= {"id": number, "time": START + number, "tenant": f"t{number % TENANTS}"}
            if row.pop("fraud"):
                reported = row["time"] + self.random.randrange(DEADLINE)
                self.unreported.append({"id": number, "tenant": row["tenant"], "time": reported})
                self.frauds.add(number)
            records.append(row)
            if number % 499 == 0:
                records += [b"{not json %d" % number, None]
                self.rubbish, self.tombstones = self.rubbish + 1, self.tombstones + 1
        self.events += size
        self._publish(self.pipeline.events, records)
        self._report(START + self.events)

    def send_misdated(self, hours):
        """Two events from a wrong clock. They have no id, so that no label is at stake."""
        wrong = {"tenant": "t0", "time": START + self.events + hours * 3_600_000}
        self._publish(self.pipeline.events, [wrong] * 2)
        self.misdated += 2

    def is_read(self, reports):
        read = [sum(report["totals"][role] for report in reports) for role in ("events", "labels")]
        lag = sum(report["input_lag"] for report in reports)
        return read == [self.events + self.misdated, self.reported] and not lag

    def finish(self):
        """Every partition hears of a later time, so that every deadline passes."""
        end = START + self.events + DEADLINE + 10
        self._report(end)
        label = {"id": -1, "tenant": "last", "fraud": True}
        for topic, record in (
            (self.pipeline.events, {"tenant": "last", "time": end + 10}),
            (self.pipeline.labels, label | {"time": end}),
            (self.pipeline.labels, label | {"time": end + 10}),
        ):
            partitions = range(self.pipeline.partition_count(topic))
            last = [record] * len(partitions)
            publish(self.pipeline.brokers, topic, last, lambda index, _: {"partition": index})
        self.closing = self.pipeline.partition_count(self.pipeline.events)

    def _report(self, until):
        if self.labels_stopped:
            return
        self.unreported.sort(key=lambda label: label["time"])
        due = [label | {"fraud": True} for label in self.unreported if label["time"] <= until]
        del self.unreported[: len(due)]
        self.reported += len(due)
        self._publish(self.pipeline.labels, due)

    def _publish(self, topic, records):
        publish(self.pipeline.brokers, topic, records, lambda index, _: {"key": str(index)})


class Result:
    """All that a `read_committed` consumer sees, once the pipeline has read everything."""

    def __init__(self, load, patience=300):
        self.load, pipeline = load, load.pipeline
        metrics = pipeline.reader("metrics")
        last_change = [None, 0]

        def settled():
            reports = latest_reports(metrics)
            engines = [report["engine"] for report in reports if report["engine"]]
            lag = sum(report["input_lag"] for report in reports)
            waiting = sum(engine["join"]["waiting_events"] for engine in engines)
            state = [(report["totals"]["events"], report["totals"]["labels"]) for report in reports]
            state += [(engine["events"], engine["labels"]) for engine in engines]
            newest = min((report["time"] for report in reports), default=0)
            if state != last_change[0]:
                last_change[:] = state, newest
            learned = sum(engine["labels"] for engine in engines) >= load.events
            return (
                reports
                if not lag + waiting and newest > last_change[1] + 10 * (not learned)
                else None
            )

        self.reports = eventually(settled, patience)
        self.engines = [report["engine"] for report in self.reports if report["engine"]]
        self.predictions, self.dead_letters, self.drifts = (
            pipeline.reader(role).everything() for role in ("predictions", "dead-letters", "drift")
        )

    def faults(self, scores_warm_up=False):
        """The promises that were broken."""
        load, ids = self.load, Counter(p["id"] for p in self.predictions)
        without_id = sum(":" in str(prediction["id"]) for prediction in self.predictions)
        places = Counter((d["partition"], d["offset"]) for d in self.dead_letters)
        skipped = sum(report["totals"]["skipped"].get("tombstone", 0) for report in self.reports)
        joined = sum((Counter(engine["join"]["counts"]) for engine in self.engines), Counter())
        scored = sum(
            learner["scores"]["classes"].get("true", {}).get("actual", 0)
            for engine in self.engines
            for learner in engine["learners"]
            if learner["name"] == "auto"
        )
        in_warm_up = {p["id"] for p in self.predictions if p["learners"]["auto"] is None}
        in_warm_up = set() if scores_warm_up else in_warm_up
        broken = {
            "lost": len(ids) - without_id < load.events
            or without_id < load.closing + load.misdated
            or len(places) < load.rubbish,
            "doubled": max(n for id_, n in ids.items() if ":" not in str(id_)) > 1
            or without_id > load.closing + load.misdated
            or max(places.values()) > 1,
            "miscounted": skipped != load.tombstones,
            "mislabelled": (joined["matched"], joined["defaulted"], scored)
            != (len(load.frauds), load.events - len(load.frauds), len(load.frauds - in_warm_up)),
        }
        print(f"{load.events} events, {len(load.frauds)} frauds, {scored} scored: {dict(joined)}")
        print([(d["index"], d["summary"]) for d in self.drifts if "Labels" in d["summary"]])
        return {promise for promise, is_broken in broken.items() if is_broken}

    def answers(self):
        """Predictions and drift events. Models are independent, so only each one's order counts."""
        own = [json.dumps(p | {"id": str(p["id"]).split(":")[-1]}) for p in self.predictions]
        return sorted(own), sorted(self.drifts, key=lambda drift: drift["key"])
