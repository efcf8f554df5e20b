"""Mistakes that Python callers make, and the model file."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

from driftline.errors import InputError, StoredStateError
from driftline.learners import Auto, Flora4, Learner, Majority

FRAME = pd.DataFrame({"amount": np.arange(200) % 10, "age": np.arange(200) % 7, "n": 1})
LABELS = (FRAME["amount"] > 4).tolist()


@pytest.mark.parametrize(
    "other", [FRAME.to_numpy(), FRAME.add_prefix("x_"), FRAME.rename(columns={"amount": "Amount"})]
)
def test_columns_under_other_names_are_an_error_and_change_nothing(other):
    learner = Flora4()
    learner.learn_many(FRAME, LABELS)
    for call in learner.predict_many, lambda rows: learner.learn_many(rows, LABELS):
        with pytest.raises(InputError, match="'amount'"):
            call(other)
    assert learner.predict_many(FRAME[["amount"]]) == LABELS


def test_any_file_loads_through_the_base_class_and_only_its_own_through_a_subclass(tmp_path):
    learner = Flora4(window=300)
    learner.learn_many(FRAME, LABELS)
    learner.save(tmp_path / "model")
    loaded = Learner.load(tmp_path / "model")
    assert (type(loaded), loaded.parameters) == (Flora4, learner.parameters)
    assert loaded.predict_many(FRAME) == LABELS
    with pytest.raises(StoredStateError, match="holds a flora4 learner, not auto"):
        Auto.load(tmp_path / "model")


def test_predictions_that_wait_for_labels_are_saved_too(tmp_path):
    learner = Auto()
    learner.learn_many(FRAME[:50], LABELS[:50])
    learner.predict_many(FRAME[50:])
    learner.save(tmp_path / "model")
    weights = [learner.gauges(learner.state)]
    for one in learner, Auto.load(tmp_path / "model"):
        one.learn_many(FRAME[50:], LABELS[50:])
        weights.append(one.gauges(one.state))
    assert weights[0] != weights[1] == weights[2]


@pytest.mark.parametrize("one_by_one", [False, True])
def test_labels_beyond_the_limit_of_classes_are_said(one_by_one):
    learner = Majority()
    learner.learn_many([{}] * 1025, [*range(1024), None])
    with pytest.warns(UserWarning, match="at most 1,024 classes"):
        learner.learn_one({}, 5000) if one_by_one else learner.learn_many([{}], [5000])


@pytest.mark.parametrize("labelled", [1, 0.9, 0.5])
@pytest.mark.parametrize("in_order", [True, False])
def test_equal_events_with_late_labels_need_no_id(labelled, in_order):
    random, size = np.random.default_rng(0), 12_000
    cells = random.integers(3, size=(size, 2))
    labels = (random.random((size // 400, 3, 3)) > 0.5)[np.arange(size) // 400, *cells.T].tolist()
    rows, due = [{"a": f"a{a}", "b": f"b{b}"} for a, b in cells], defaultdict(list)
    for i in np.flatnonzero(random.random(size) < labelled).tolist():
        due[i + (30 if in_order else random.integers(60))].append(i)

    def accuracy(id_of):
        learner, right = Auto(), 0
        for i, row in enumerate(rows):
            right += learner.predict_one(row, id_of(i)) == labels[i]
            for earlier in due[i]:
                learner.learn_one(rows[earlier], labels[earlier], id_of(earlier))
        return right / size

    assert accuracy(lambda _: None) > accuracy(int) - (0.01 if in_order else 0.08)
