import json

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score

from driftgen import stream
from driftgen.card_payments import DAY
from driftline.errors import ConfigError
from tests.backtest.running import driftline, generate
from tests.kafka.topics import Reader, unique


@pytest.fixture(scope="module")
def payments():
    """Four weeks, one under each concept."""
    batch = stream("card-payments").take(28 * DAY)
    frame = pd.DataFrame(batch.table() | {"concept": batch.concepts})
    return frame.assign(at=pd.to_datetime(frame.time, unit="ms"))


def test_time_rises_and_follows_the_day_and_the_week(payments):
    assert payments.time.is_monotonic_increasing
    assert payments["at"].dt.date.nunique() == 28
    hours, days = payments["at"].dt.hour.value_counts(), payments["at"].dt.day_name().value_counts()
    assert hours[12] > 10 * hours[3]
    assert (days.idxmax(), days.idxmin()) == ("Saturday", "Sunday")
    cafes = (payments.category == "cafe").groupby(payments["at"].dt.hour).mean()
    assert cafes[8] > 3 * cafes[21]


@pytest.mark.parametrize("entity", ["card_id", "merchant_id"])
def test_entities_differ_in_popularity_and_keep_their_own_amounts(payments, entity):
    counts = payments[entity].value_counts()
    assert counts.iloc[: len(counts) // 10].sum() > 0.3 * len(payments)
    logs, early = np.log(payments.amount), payments.index < len(payments) // 2
    before, after = (logs[half].groupby(payments[entity]).mean() for half in (early, ~early))
    assert before.corr(after) > 0.6


def test_fraud_is_rare_and_changes_with_the_concept(payments):
    assert payments.groupby("concept").fraud.mean().between(0.006, 0.01).all()
    amounts = payments[payments.fraud].groupby("concept").amount.median()
    assert amounts[0] > 2 * payments.amount.median() > 8 * amounts[1]
    assert amounts[0] > 3 * amounts[3]


def test_history_reveals_fraud_that_the_fields_do_not():
    frame = pd.DataFrame(stream("card-payments", drift="none").take(6 * DAY).table())
    raw = frame[["amount", "category", "channel"]].astype({"category": "category"})
    raw["channel"] = raw.channel == "web"
    history = raw.copy()
    for entity in ("card_id", "merchant_id"):
        own = frame.groupby(entity)
        earlier = own.cumcount()
        history[f"{entity} gap"] = own.time.diff(2)
        history[f"{entity} usual"] = frame.amount * earlier / (own.amount.cumsum() - frame.amount)
        history[f"{entity} fraud"] = (own.fraud.cumsum() - frame.fraud) / (earlier + 5)

    def precision(x, cut=4 * DAY):
        model = HistGradientBoostingClassifier(max_iter=40, l2_regularization=10, random_state=0)
        scores = model.fit(x[:cut], frame.fraud[:cut]).predict_proba(x[cut:])[:, 1]
        return average_precision_score(frame.fraud[cut:], scores)

    assert precision(history) > 3 * precision(raw)


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_files_hold_the_lists_and_a_chargeback_for_each_fraud(tmp_path, ending):
    events, labels = tmp_path / f"events.{ending}", tmp_path / f"labels.{ending}"
    late = "--labels-out", labels, "--chargebacks", "--label-delay", 7 * DAY
    generate(events, "card-payments", 3000, *late)
    read = {
        "csv": lambda path: pd.read_csv(path, converters={"items": json.loads}),
        "jsonl": lambda path: pd.read_json(path, lines=True, dtype=False),
        "parquet": pd.read_parquet,
    }[ending]
    batch, events, labels = stream("card-payments").take(3000), read(events), read(labels)
    assert list(events) == list(batch.columns)
    assert list(map(list, events["items"])) == batch.columns["items"].tolist()
    assert labels.id.tolist() == events.id[batch.labels].tolist() != []
    days = (labels.time.to_numpy() - events.time[batch.labels]) / 86_400_000
    assert days.tolist() == pytest.approx([7] * len(labels), abs=0.01)


def test_a_file_of_no_chargebacks_still_has_its_columns(tmp_path):
    labels = tmp_path / "labels.parquet"
    generate(tmp_path / "events.csv", "card-payments", 1, "--labels-out", labels, "--chargebacks")
    assert pd.read_parquet(labels).shape == (0, 3)
    assert pd.read_parquet(labels).id.dtype == "str"


def test_chargebacks_need_somewhere_to_go(tmp_path):
    with pytest.raises(ConfigError, match="--labels-out"):
        generate(tmp_path / "events.csv", "card-payments", 1, "--chargebacks")


def test_a_topic_gets_the_same_events_and_chargebacks_as_a_file(kafka, tmp_path):
    topic, late = unique("cards"), unique("chargebacks")
    paths = tmp_path / "events.jsonl", tmp_path / "labels.jsonl"
    generate(paths[0], "card-payments", 6000, "--labels-out", paths[1], "--chargebacks")
    options = "--events", 6000, "--labels-topic", late, "--chargebacks"
    driftline("generate", "card-payments", "--brokers", kafka, "--topic", topic, *options)
    for name, path in zip((topic, late), paths, strict=True):
        assert Reader(kafka, name).everything() == list(
            map(json.loads, path.read_text().splitlines())
        )
