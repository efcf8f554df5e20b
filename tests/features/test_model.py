"""Mistakes that are easy to make in Python."""

import pytest

from driftline.errors import InputError
from driftline.model import Model
from tests.features.streams import payments, window

FRAME = payments(1200)[["time", "card", "amount", "note", "label"]]


def model_of(events=None, **features):
    return Model(
        {"events": {"time": "time"} | (events or {}), "features": {"entities": ["card"]} | features}
    )


def test_asking_twice_about_a_table_counts_it_once():
    once, twice = model_of(), model_of()
    for model in once, twice:
        model.learn_many(FRAME[:500], FRAME["label"][:500])
    twice.predict_many(FRAME[500:])
    assert twice.predict_proba_many(FRAME[500:]) == once.predict_proba_many(FRAME[500:])
    assert set(once.classes) == {True, False}


def test_a_label_needs_only_the_id_of_a_waiting_event():
    model = model_of({"id": "id"})
    model.predict_one(FRAME.assign(id=7).iloc[0])
    model.learn_one({"id": 7}, "fraud")
    assert model.predict_one(FRAME.iloc[1]) == "fraud"
    with pytest.raises(InputError, match="no time in 'time'"):
        model.learn_one({"id": 8}, "fraud")


def test_a_label_among_the_features_is_named():
    with pytest.warns(UserWarning, match="'returned' equals the label"):
        model_of().learn_many(FRAME.rename(columns={"label": "returned"}), FRAME["label"])


def test_a_mistyped_field_and_a_sum_of_text_are_named():
    with pytest.warns(UserWarning, match="no value.*'crad', 'note'"):
        model_of(entities=["crad"], windows=[window("sum", of="note")]).predict_many(FRAME)


def test_a_table_out_of_time_order_is_refused():
    with pytest.raises(InputError, match="not in the order of 'time'"):
        model_of().learn_many(FRAME[::-1], FRAME["label"][::-1])
