"""Write a sample of what this version stores: `python -m tests.stored.samples`.

It is one zip file: each learner and a model with history saved from Python, a slot's records in the
state topic, and a log record that the slot has yet to take. `expected.json` has what they
predict once opened.
"""

import json
import tempfile
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from driftline.learners.registry import learner_types
from driftline.model import Model
from driftline.storage.envelope import FORMAT_VERSION
from driftline.streaming import log
from driftline.streaming.accounting import RecordCounts
from driftline.streaming.slot import Slot
from driftline.streaming.watermarks import LABELS_RANK, Watermark, Watermarks
from tests.engine.driving import config, event, label, rows_of

FOLDER = Path(__file__).parent
CONFIG = config(
    ["flora4", "adaptive-tree"],
    labels={"deadline": "1s"},
    events={"key": "key"},
    worker={"partitions": 1},
)
WINDOW = {"name": "spend", "by": "country", "aggregate": "distinct", "of": "amount", "over": "1s"}
FEATURES = {"calendar": True, "entities": ["country"], "lists": ["items"], "windows": [WINDOW]}


def timed_examples(start, stop):
    rows, labels = examples(start, stop)
    return [row | {"time": i, "items": ["a", i % 4]} for i, row in enumerate(rows, start)], labels


def resume_model(path):
    """What a model with history derives once loaded, after the labels of its waiting events."""
    model = Model.load(path)
    model.learn_many(*timed_examples(300, 310))
    return model.transform_many(timed_examples(310, 313)[0])


def examples(start, stop):
    rows = [
        {"amount": i * 37 % 100, "country": ("FR", "DE", "US")[i % 3]} for i in range(start, stop)
    ]
    return rows, [row["amount"] > 50 for row in rows]


class Record(NamedTuple):
    """As much of a Kafka message as a slot reads."""

    name: str
    content: bytes
    position: int = 0

    def key(self):
        return self.name.encode()

    def value(self):
        return self.content

    def offset(self):
        return self.position


class Transaction:
    """Keeps what a slot sends, by role and key."""

    def __init__(self):
        self.sent, self.counts = defaultdict(dict), RecordCounts()

    def send(self, role, value, key=None, slot=0):
        self.sent[role][key] = value

    def send_many(self, role, values, keys, slot):
        self.sent[role].update(zip(keys, values, strict=True))


def log_record(start, stop):
    """Events, each with the label of the event 30 before it."""
    records = []
    for i in range(start, stop):
        records.append(event(i, i, key=f"k{i % 2}", **examples(i, i + 1)[0][0]))
        if i >= 30:
            records.append(label(i - 30, i, examples(i - 30, i - 29)[1][0], f"k{i % 2}"))
    rows = rows_of(records)
    origins = log.Origins(np.zeros_like(rows.times), rows.times, rows.times, rows.times)
    marks = Watermarks(0, 1, 1, {0: Watermark(stop), LABELS_RANK: Watermark(stop)})
    ((record, _),) = log.encode(log.Batch(rows, origins, marks))
    return record


def resume(state, record):
    """The predictions and counts of a slot that is restored, and then takes a log record."""
    slot, out = Slot(CONFIG, 0, [Record(*pair) for pair in state.items()]), Transaction()
    slot.take(Record("", record, slot.position), out)
    report = slot.engine.report()
    predicted = [json.loads(value)["learners"] for value in out.sent["predictions"].values()]
    return [predicted, report.events, report.labels, report.join.waiting_events]


def write(path):
    slot, out, expected = Slot(CONFIG, 0, []), Transaction(), {}
    slot.take(Record("", log_record(0, 600)), out)
    slot.write_snapshot(out)
    slot.write_progress(out)
    with zipfile.ZipFile(path, "x", zipfile.ZIP_DEFLATED) as sample:
        for key, value in out.sent["state"].items():
            sample.writestr(f"state/{key}", value)
        sample.writestr("log", log_record(600, 620))
        expected["slot"] = resume(out.sent["state"], log_record(600, 620))
        for name, kind in learner_types().items():
            learner = kind()
            learner.learn_many(*examples(0, 300))
            with tempfile.TemporaryDirectory() as folder:
                learner.save(Path(folder, name))
                sample.write(Path(folder, name), f"models/{name}")
            expected[name] = learner.predict_learn_many(*examples(300, 340))
        model = Model({"events": {"time": "time"}, "features": FEATURES})
        model.learn_many(*timed_examples(0, 300))
        model.predict_many(timed_examples(300, 310)[0])
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder, "model"))
            sample.write(Path(folder, "model"), "model")
            expected["model"] = resume_model(Path(folder, "model"))
        sample.writestr("expected.json", json.dumps(expected))


if __name__ == "__main__":
    write(FOLDER / f"format-{FORMAT_VERSION}.zip")
