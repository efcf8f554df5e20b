"""What a failing chargeback feed costs a model, and what warm-up does to its scores."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from driftline.drift.arrivals import DAY
from tests.backtest.running import backtest
from tests.engine.fraud import START, Payments, write_lines

CONFIG = """
[events]
id = "id"
time = "time"
exclude = ["shop"]
[labels]
value = true
default = false
deadline = "7d"
"""
PAYMENTS = Payments.draw(days=60)


def run(folder, payments):
    """The result, and each event's score."""
    (folder / "config.toml").write_text(CONFIG)
    events = write_lines(folder / "events.jsonl", payments.events())
    labels = write_lines(folder / "labels.jsonl", payments.labels())
    options = "--config", folder / "config.toml", "--predictions", folder / "out.csv"
    result = backtest(events, "--labels", labels, *options)
    return result, np.genfromtxt(folder / "out.csv", delimiter=",", names=True)["score"]


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    return run(tmp_path_factory.mktemp("healthy"), PAYMENTS)


def test_ten_days_without_labels_are_told_within_a_day_and_cost_no_ranking(healthy, tmp_path):
    result, scores = run(tmp_path, PAYMENTS.without_labels(25, 35))
    (stopped,) = (drift for drift in result["drifts"] if drift["kind"] == "label")
    assert 25 < (stopped["time"] - START) / DAY < 26
    days = (PAYMENTS.times - START) / DAY
    for first in range(25, 60, 5):
        some = (days >= first) & (days < first + 5)
        broken, whole = (roc_auc_score(PAYMENTS.fraud[some], s[some]) for s in (scores, healthy[1]))
        assert broken > whole - 0.02 > 0.8, first


def test_a_day_of_bogus_chargebacks_is_told_on_that_day(tmp_path):
    payments = Payments.draw(days=35, per_day=1500)
    honest = np.flatnonzero(((payments.times - START) // DAY == 29) & ~payments.fraud)[:1173]
    ids = np.append(payments.label_ids, honest)
    times = np.append(payments.label_times, payments.times[honest] + DAY)
    result, _ = run(tmp_path, replace(payments, label_ids=ids, label_times=times).keeping(ids >= 0))
    days = [(d["time"] - START) // DAY for d in result["drifts"] if d["kind"] == "label"]
    assert days[:1] == [30]


def test_a_healthy_feed_raises_nothing_and_warm_up_is_no_error(healthy):
    result, scores = healthy
    assert [drift for drift in result["drifts"] if drift["kind"] == "label"] == []
    for learner in (result["learners"] | result["baselines"]).values():
        assert learner["warm_up"] == np.isnan(scores).sum() > 7 * 2500
    assert result["baselines"]["majority"]["accuracy"] == pytest.approx(
        1 - PAYMENTS.fraud.mean(), abs=0.002
    )
