"""Feeding an engine from plain Python values."""

from itertools import pairwise

import msgspec
import numpy as np

from driftline.config import parse_config
from driftline.engine.engine import Engine
from driftline.engine.join.feed import NEVER
from driftline.engine.join.join import Timing
from driftline.engine.state_store import StateStore
from driftline.events.rows import Coded, Rows
from driftline.events.tables import columns_of

END = -NEVER


def config(learners=("no-change",), labels=None, events=None, **sections):
    document = {"name": "test", "events": {"topic": "events", "label": "label", "id": "id"}}
    document["events"] |= events or {}
    document["learners"] = [{"type": one} if isinstance(one, str) else one for one in learners]
    if labels is not None:
        document["labels"] = {"topic": "labels", "label": "label"} | labels
    return parse_config(document | sections)


def event(id_, time=0, label=None, key=None, **features):
    return {"id": id_, "time": time, "label": label, "key": key, "x": features, "late": False}


def label(id_, time, value, key=None):
    return event(id_, time, value, key) | {"late": True}


def rows_of(records):
    def cells(name):
        return [record[name] for record in records]

    return Rows(
        len(records),
        columns_of(cells("x"))[0],
        Coded.of_labels(cells("label")),
        cells("id"),
        np.array(cells("time"), np.int64),
        Coded.of(cells("key")) if any(cells("key")) else None,
        np.array(cells("late"), np.bool_),
    )


class Run:
    """An engine, what it has said, and its snapshots as Kafka would keep them."""

    def __init__(self, settings, **options):
        self.options, self.parts = options, {}
        self.engine = Engine(settings, **options)
        self.settings = settings
        self.predictions, self.probabilities, self.scores = [], [], []
        self.learned, self.drifts = [], []

    def feed(self, records, cuts=(), watermark=NEVER, restarting=False, clocks=None):
        for start, stop in pairwise([0, *sorted(cuts), len(records)]):
            batch, final = records[start:stop], watermark if stop == len(records) else NEVER
            clocks_now = None if clocks is None else np.array(clocks[start:stop], np.int64)
            for outcome in self.engine.process(rows_of(batch), Timing(clocks_now, final)):
                self._note(outcome)
            if restarting:
                self.restart()
        return self

    def restart(self, settings=None):
        self.parts |= dict(self.engine.snapshot())
        store, self.settings = StateStore(), settings or self.settings
        for name, content in self.parts.items():
            store.put(name, content)
        self.engine = Engine(self.settings, store, **self.options)
        return self

    def _note(self, outcome):
        def spelt(labels):
            return self.engine.task.values(labels).cells()

        serving = self.engine.runners[0].name
        self.predictions += spelt(outcome.predicted[serving])
        self.probabilities += np.nan_to_num(outcome.probability, nan=-1).tolist()
        self.scores += np.nan_to_num(outcome.score, nan=-1).tolist()
        self.learned += zip(spelt(outcome.scored[serving]), spelt(outcome.actual), strict=True)
        self.drifts += msgspec.to_builtins(outcome.drifts)

    @property
    def said(self):
        return self.predictions, self.probabilities, self.scores, self.learned, self.drifts

    @property
    def counts(self):
        return {name: count for name, count in self.engine.report().join.counts.items() if count}
