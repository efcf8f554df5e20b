"""The accuracy of each learner on seeded streams, so that a silent change shows.

After a change that is meant, `python -m tests.learners.test_expected_accuracy` prints the table.
"""

from functools import cache

import numpy as np
import pytest

from driftgen import stream
from driftline.learners.registry import learner_types

EVENTS = 20_000
STREAMS = {
    "stagger": {"drift": "recurring", "period": 500, "noise": 0.05},
    "sea": {"drift": "abrupt", "period": 5000, "noise": 0.1},
    "hyperplane": {"drift": "rotating", "noise": 0.05},
    "agrawal": {"drift": "sigmoid", "period": 5000, "noise": 0.05},
}
TOLERANCE = 1.0

# Percent, predicting each event before learning it, in the order of STREAMS.
EXPECTED = {
    "adaptive-tree": (69.2, 86.5, 86.3, 69.0),
    "aodcs": (84.2, 86.3, 77.2, 86.7),
    "auto": (92.0, 87.5, 90.3, 88.6),
    "flora": (76.6, 86.5, 85.3, 87.9),
    "flora2": (84.1, 86.4, 85.3, 88.5),
    "flora3": (85.5, 86.4, 85.3, 88.5),
    "flora4": (84.6, 86.4, 85.2, 88.1),
    "fuzzy-pattern-tree": (51.4, 83.2, 75.6, 74.9),
    "hoeffding-tree": (64.4, 83.5, 80.4, 68.1),
    "ib3": (65.6, 83.6, 72.5, 54.3),
    "iblstreams": (88.7, 86.1, 83.1, 72.0),
    "majority": (62.2, 61.5, 49.9, 51.0),
    "mrl": (94.1, 87.6, 86.1, 86.8),
    "no-change": (63.0, 53.2, 50.0, 52.5),
}


@cache
def events(name):
    return stream(name, seed=1, **STREAMS[name]).take(EVENTS)


def accuracies(type_name):
    found = []
    for batch in map(events, STREAMS):
        predictions = learner_types()[type_name]().predict_learn_many(batch.columns, batch.labels)
        found.append(round(100 * float(np.mean(np.array(predictions) == batch.labels)), 1))
    return tuple(found)


@pytest.mark.parametrize("type_name", sorted(learner_types()))
def test_a_learner_is_as_accurate_as_it_was(type_name):
    assert type_name in EXPECTED, f"Add {type_name!r}: {accuracies(type_name)} to EXPECTED."
    assert accuracies(type_name) == pytest.approx(EXPECTED[type_name], abs=TOLERANCE)


if __name__ == "__main__":
    for type_name in sorted(learner_types()):
        print(f'    "{type_name}": {accuracies(type_name)},')
