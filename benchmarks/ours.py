"""A Driftline learner over rows that are already in memory, as MOA's are."""

import time

import numpy as np

from benchmarks.timing import Run, accuracy, median_run
from driftline.learners.registry import learner_types
from driftline.learners.steps import LATE, LEARN, PREDICT, Steps, stages

TYPES = learner_types()


def _steps(y, delay):
    """Row i is predicted, and then row i - delay is learned."""
    rows = np.arange(len(y))
    if not delay:
        return Steps(rows, np.full(len(y), PREDICT | LEARN), y)
    pairs, ops = (
        np.stack([rows, rows - delay], axis=1).ravel(),
        np.tile([PREDICT, LEARN | LATE], len(y)),
    )
    return Steps(pairs, ops, np.where(ops & LEARN, y[pairs], -1)).take(pairs >= 0)


class Trial:
    """One model, which goes on learning from each stream that it is fed."""

    def __init__(self, type_name):
        self.learner = TYPES[type_name]()
        self.learner.compiled_step()
        self.shape = 0, 0

    def feed(self, stream, delay=0):
        schema, table, y = stream.encoded
        steps, state = _steps(y, delay), self.learner.state
        proba = np.full((len(y), len(schema.classes)), 0.0)
        memos = np.full((len(y), self.learner.memo_size(proba.shape[1]) * bool(delay)), 0, "f4")
        start = time.process_time()
        for part, width, classes in stages(steps, table.widths, *self.shape):
            if (width, classes) != self.shape:
                self.learner.grow(state, schema.categorical(width), classes)
                self.shape = width, classes
            if classes:
                categorical = schema.categorical(width)
                self.learner.run_steps(state, table.x, categorical, classes, part, proba, memos)
        seconds = time.process_time() - start
        right = (proba.argmax(axis=1) == y) & proba.any(axis=1)
        return Run(len(y) / seconds, accuracy(int(right.sum()), len(y), delay))


def measure(type_name, stream, delay=0, repeats=5, patience=1.0):
    Trial(type_name).feed(stream.head(300))
    return median_run(lambda: Trial(type_name).feed(stream, delay), repeats, patience)
