"""The history features that the peers are given."""

import numpy as np
import pytest

from benchmarks.peers.history import entity_history
from benchmarks.peers.quix_history import History
from benchmarks.peers.spans import SPAN_SECONDS

ROWS, DELAY, PRIOR = 300, 20, 0.3


@pytest.fixture
def events():
    """Entities, seconds, amounts and labels."""
    random = np.random.default_rng(0)
    seconds, labels = random.exponential(3000, ROWS).cumsum(), 1.0 * (random.random(ROWS) < 0.3)
    return random.integers(5, size=ROWS), seconds, random.lognormal(size=ROWS), labels


def test_counts_are_the_decayed_sum_of_the_entitys_earlier_events(events):
    entities, seconds, *_ = events
    ages = seconds[-1] - seconds[:-1][entities[:-1] == entities[-1]]
    expected = [np.exp(-ages / span).sum() for span in SPAN_SECONDS]
    assert entity_history(*events, DELAY, PRIOR)[-1, :3] == pytest.approx(expected)


def test_a_label_shows_from_the_row_after_its_delay_and_no_sooner(events):
    events[0][100 + DELAY - 2 : 100 + DELAY + 2] = events[0][100]
    before = entity_history(*events, DELAY, PRIOR)
    events[3][100] = 1 - events[3][100]
    changed = ~np.isclose(before, entity_history(*events, DELAY, PRIOR), equal_nan=True).all(axis=1)
    assert changed.argmax() == 100 + DELAY + 1


def test_quix_keeps_the_same_history_as_lightgbm_gets(events):
    class Store(dict):
        set = dict.__setitem__

    history, store, rows = History(["card"], PRIOR), Store(), []
    for card, second, amount, label in zip(*events, strict=True):
        event = {"amount": amount, "card": card, "time": 1000 * second}
        history.add_features(event, label, store)
        rows.append(list(event.values())[1:])
    assert np.array(rows[50:]) == pytest.approx(
        entity_history(*events, 0, PRIOR)[50:], rel=1e-5, abs=1e-9
    )
