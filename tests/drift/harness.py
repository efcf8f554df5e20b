"""Drive the monitors as the engine does: a compiled loop that stops when Python is needed."""

from functools import partial

import numpy as np

from driftline.drift import concept, features, labels
from driftline.drift.concept import observe_error
from driftline.drift.explanation import Explanation
from driftline.drift.features import observe_row
from driftline.drift.labels import observe_label
from driftline.events.schema import NAMED_CODES, Feature, Schema
from driftline.kernels.compiler import kernel


@kernel
def _errors(monitor, wrong, start):
    for i in range(start, len(wrong)):
        if observe_error(monitor, wrong[i]):
            return i + 1
    return -1


@kernel
def _rows(monitor, x, start, positions):
    for i in range(start, len(x)):
        if observe_row(monitor, x[i], positions):
            return i + 1
    return -1


@kernel
def _labels(monitor, y, start):
    for i in range(start, len(y)):
        if observe_label(monitor, y[i]):
            return i + 1
    return -1


def _drive(loop, monitor, values, report):
    events, index = [], 0
    while (index := loop(monitor, values, index)) >= 0:
        events += report(index)
    return events


def concept_events(wrong, explain=None, monitor=None):
    explain = explain or (lambda index: Explanation())
    monitor = monitor or concept.new_concept_monitor()
    return _drive(
        _errors,
        monitor,
        wrong,
        lambda index: concept.report_concept(monitor, index, "model", lambda: explain(index)),
    )


def schema_of(width, categorical=()):
    names = [f"c{code}" for code in range(NAMED_CODES)]
    return Schema(
        features=[Feature(f"x{i}", i in categorical, categories=names) for i in range(width)]
    )


def feature_events(x, schema=None, monitor=None):
    x = np.ascontiguousarray(x[:, None] if x.ndim == 1 else x, np.float64)
    schema = schema or schema_of(x.shape[1])
    monitor = monitor or features.new_feature_monitor()
    features.grow_features(monitor, schema.categorical())
    rows = partial(_rows, positions=np.arange(x.shape[1]))
    return _drive(rows, monitor, x, lambda i: features.report_features(monitor, i, schema))


def label_events(y, classes=(False, True)):
    monitor, schema = labels.new_label_monitor(), list(classes)
    y = y.astype(np.int64)
    return _drive(_labels, monitor, y, lambda i: labels.report_labels(monitor, i, schema))


def coins(*stages, seed=0):
    """For each `(size, chance)`, that many draws."""
    random = np.random.default_rng(seed)
    return np.concatenate([random.random(size) < chance for size, chance in stages])
