"""Each derived feature against a plain computation."""

import numpy as np
import pandas as pd
import pytest

from driftline.config import AGGREGATES
from driftline.errors import ConfigError
from driftline.events.rows import Coded
from driftline.features.tokens import MOST_TOKENS, tokenise
from driftline.model import Model
from tests.features.streams import HOUR, START, payments, window


def model_of(events=None, **features):
    events = {"time": "time"} | (events or {})
    return Model({"events": events, "features": features, "learners": [{"type": "majority"}]})


def derived(frame, events=None, **features):
    frame = pd.DataFrame(frame)
    labels = frame["label"].tolist() if "label" in frame else None
    return pd.DataFrame(model_of(events, **features).transform_many(frame, labels))


def with_pandas(frame, aggregate, of, over):
    """Over the same card's earlier rows."""
    found = []
    for _, own in frame.groupby("card"):
        for at, (row, time) in enumerate(own["time"].items()):
            earlier = own.iloc[:at]
            values = earlier[of][earlier["time"] > time - over].dropna()
            if aggregate == "last":
                found.append((row, values.iloc[-1] if len(values) else np.nan))
            else:
                found.append((row, values.agg(aggregate.replace("distinct", "nunique"))))
    return np.array([value for _, value in sorted(found)], float)


@pytest.mark.parametrize("aggregate", AGGREGATES)
def test_a_window_of_up_to_sixteen_events_equals_pandas(aggregate):
    frame, of = payments(600), "shop" if aggregate == "distinct" else "amount"
    assert 5 < with_pandas(frame, "count", "shop", 3 * HOUR).max() < 16
    found = derived(frame, windows=[window(aggregate, "3h", of)])[aggregate].astype(float)
    np.testing.assert_allclose(found, with_pandas(frame, aggregate, of, 3 * HOUR), rtol=1e-12)


@pytest.mark.parametrize("aggregate", ["count", "sum", "min", "max", "distinct", "last"])
def test_a_busy_window_reaches_at_most_a_twelfth_too_far_back(aggregate):
    frame = payments(700, cards=2, mean_gap=40_000)
    frame["shop"] = np.random.default_rng(1).integers(0, 80, len(frame))
    of = "shop" if aggregate == "distinct" else "amount"
    exact, longer = (with_pandas(frame, aggregate, of, over) for over in (HOUR, HOUR * 13 // 12))
    assert with_pandas(frame, "count", of, HOUR).max() > 60
    found = derived(frame, windows=[window(aggregate, of=of)])[aggregate].astype(float)
    low, high = np.fmin(exact, longer) - 1e-9, np.fmax(exact, longer) + 1e-9
    assert (((low <= found) & (found <= high)) | np.isnan(exact)).all()


def test_the_last_value_may_be_text():
    rows = {"time": [START] * 4, "card": list("abaa"), "country": ["FR", "DE", "BR", None]}
    found = model_of(windows=[window("last", of="country")]).transform_many(rows)
    assert found["last"] == [None, None, "FR", "BR"]


def test_an_entity_has_decayed_counts_rates_a_gap_and_a_usual_amount():
    frame = payments(300)
    found, row = derived(frame, entities=["card"]), frame.index[frame["card"] == "c5"][-1]
    now, earlier = frame.loc[row], frame[:row][frame["card"][:row] == "c5"]
    ages = (now["time"] - earlier["time"]) / HOUR
    weights = np.exp(-ages / 72)
    assert found["count(card, 3d)"][row] == pytest.approx(weights.sum(), rel=1e-5)
    assert found["seconds_since(card)"][row] == pytest.approx(ages.iloc[-1] * 3600)
    usual = earlier["amount"].mean()
    assert found["amount / usual(card)"][row] == pytest.approx(now["amount"] / usual, rel=1e-5)
    rate = (weights @ earlier["label"] + 3 * frame["label"][:row].mean()) / (weights.sum() + 3)
    assert found["label_rate(card, 3d)"][row] == pytest.approx(rate, abs=0.005)


def test_a_fast_stream_gains_short_spans_and_a_slow_one_does_not():
    slow, fast = (derived(payments(900, mean_gap=gap), entities=["card"]) for gap in (60_000, 20))
    assert not {"count(card, 10s)", "count(card, 5m)"} & set(slow)
    assert {"count(card, 10s)", "count(card, 5m)", "label_rate(card, 5m)"} <= set(fast)


def test_dates_without_a_time_of_day_gain_no_short_spans():
    rows = {"time": START + np.arange(1500) // 500 * 24 * HOUR, "card": "a"}
    assert "count(card, 5m)" not in derived(rows, entities=["card"])


def test_a_recent_mean_weighs_earlier_events_by_their_age():
    frame = payments(300, mean_gap=60_000)
    earlier = frame[:-1].dropna()
    weights = np.exp((earlier["time"] - frame["time"].iloc[-1]) / (3 * HOUR))
    found = derived(frame, recent_means=["amount"])["mean(amount, 3h)"].iloc[-1]
    assert found == pytest.approx(np.average(earlier["amount"], weights=weights), rel=0.01)


def test_a_count_goes_on_past_what_float32_can_add_one_to():
    model, rows = model_of(entities=["card"]), {"time": [START] * 4000, "card": ["a"] * 4000}
    model.transform_many(rows)
    table = model._engine._features.extractor.tables["entities"]
    table.singles[0, table.singles[0] == 4000] = 2**25
    assert model.transform_many(rows)["count(card, 3d)"][-1] - 2**25 == pytest.approx(4000, rel=0.1)


def test_with_many_classes_an_entity_has_its_usual_label():
    rows = {"time": [START] * 9, "card": list("abc") * 3, "label": ["x", "Y", "z"] * 3}
    assert derived(rows, entities=["card"])["usual_label(card)"].tolist()[3:] == list("xyzxyz")


def test_with_many_classes_an_entity_has_a_share_of_each():
    rows = {"time": [START] * 90, "card": list("abc") * 30, "label": list("xyz") * 30}
    last = derived(rows, entities=["card"]).iloc[-1]
    shares = [last[f"label_share(card, class {c})"] for c in (1, 2, 3)]
    assert shares == pytest.approx([0.035, 0.035, 0.93], abs=0.01)


def test_items_that_go_with_the_label_become_features_and_others_do_not():
    random = np.random.default_rng(0)
    baskets = [[f"sku{i}" for i in random.choice(40, 8, replace=False)] for _ in range(4000)]
    labels = [random.random() < (0.9 if {"sku1", "sku2"} <= set(b) else 0.05) for b in baskets]
    found = derived({"time": START, "items": baskets, "label": labels}, lists=["items"])
    items = found.filter(like="item(")[-500:]
    assert set(items.to_numpy().ravel()) == {"has sku1", "has sku2", "lacks it"}
    assert (items == "has sku1").any(axis=1).tolist() == ["sku1" in b for b in baskets[-500:]]


@pytest.mark.parametrize("wrong", [0, START * 2])
def test_one_wrong_clock_leaves_the_history_whole(wrong):
    frame = payments(300, cards=2, mean_gap=60_000)
    broken = frame.assign(time=frame["time"].where(frame.index != 200, wrong))
    settings = {"entities": ["card"], "windows": [window("count", of="shop")]}
    right, found = (derived(one, **settings)[205:] for one in (frame, broken))
    for name in "count(card, 3d)", "label_rate(card, 3d)", "count(*, 3h)":
        np.testing.assert_allclose(found[name], right[name], rtol=0.03)
    assert (found["count"] - right["count"]).abs().max() <= 4


def test_ids_keep_their_letter_case_and_a_missing_one_is_no_entity():
    cards = ["aB", "ab", " aB ", None, None, "NULL", "NULL", 7, "7"]
    found = model_of(entities=["card"]).transform_many([{"time": START, "card": c} for c in cards])
    assert found["count(card, 3d)"] == [0, 0, 1, None, None, None, None, 0, 1]


def test_each_key_has_its_own_history():
    rows = {"time": [START] * 4, "card": ["a"] * 4, "bank": ["x", "y", "x", "y"]}
    found = derived(rows, {"key": "bank"}, entities=["card"])
    assert found["count(card, 3d)"].tolist() == found["count(*, 3d)"].tolist() == [0, 0, 1, 1]


def test_past_the_bound_rare_entities_go_first_and_are_counted():
    cards = [f"once{i}" if i % 2 else f"regular{i % 20}" for i in range(4000)]
    model = model_of(entities=["card"], max_entities=64)
    with pytest.warns(UserWarning, match="lost their history: 1,946"):
        counts = model.transform_many({"time": [START] * 4000, "card": cards})["count(card, 30d)"]
    assert counts[-20::2] == [199] * 10
    report = model._engine.report()
    assert (report.entities, report.limits.evicted_entities) == (64, 2010 - 64)


def test_empty_windows_give_their_memory_to_new_ones():
    rows = {"time": START + 60_000 * np.arange(3000), "card": np.arange(3000)}
    model = model_of(windows=[window("distinct", of="card")])
    model.transform_many(rows)
    report = model._engine.report()
    assert (report.entities < 400, report.limits.evicted_entities) == (True, 0)


def test_the_calendar_equals_pandas_across_changes_of_the_clock():
    times = pd.date_range("2025-03-01", "2025-11-05", freq="97min", tz="UTC")
    found = derived({"time": times}, calendar=True, timezone="Australia/Lord_Howe")
    local = times.tz_convert("Australia/Lord_Howe")
    np.testing.assert_allclose(found["hour(time)"], local.hour + local.minute / 60)
    for name in "weekday", "day", "month":
        assert (
            found[f"{name}(time)"].tolist()
            == getattr(local, name.replace("weekday", "day_of_week")).tolist()
        )


def test_a_time_without_an_offset_is_in_the_configured_zone():
    times = ["2025-07-01", "2025-07-01 09:30:00", "2025-07-01T14:00:00Z", "2025-07-01 15:00 UTC"]
    found = derived({"time": times}, calendar=True, timezone="America/New_York")
    assert found["hour(time)"].tolist() == [0, 9.5, 10, 11]


def test_the_first_event_after_a_weekend_has_its_gap():
    times = START + HOUR * np.array([0, 1, 2, 66, 67])
    found = derived({"time": times, "card": "a"}, entities=["card"])["seconds_since(card)"]
    assert found.tolist()[3:] == [64 * 3600, 3600]


def test_another_date_becomes_its_distance():
    rows = {"time": ["2026-01-11"] * 2, "born": ["2026-01-01", "soon"], "due": [1768262400] * 2}
    found = model_of(calendar=True, dates=["due"]).transform_many(rows)
    assert (found["days_since(born)"], found["days_since(due)"]) == ([10, None], [-2, -2])


def tokens_of(*texts, is_text=True):
    (hashes, starts, stops), lengths = tokenise({"f": (Coded.of(texts), is_text)}, MOST_TOKENS)
    rows = [hashes[start:stop].tolist() for start, stop in zip(starts, stops, strict=True)]
    return rows, *lengths.values()


def test_text_gives_words_pairs_and_stems_whatever_its_case_and_punctuation():
    (plain, loud, curly, turned, stemmed, chinese), _ = tokens_of(
        "my card", "MY,  Card!", "my\u2014card\u2026", "card my", "refunded", "\u6211\u7684\u5361"
    )
    assert plain == loud == curly
    assert (len(plain), len(set(plain) & set(turned)), len(chinese)) == (3, 2, 5)
    assert set(stemmed) & set(tokens_of("refunds")[0][0])


def test_a_long_text_is_cut_and_a_missing_one_has_no_tokens():
    rows, lengths = tokens_of("a b " * 5000, None, "n/a", "a")
    assert list(map(len, rows)) == [MOST_TOKENS, 0, 0, 1]
    assert np.isnan(lengths).tolist() == [False, True, True, False]


def test_a_list_is_the_same_as_json_and_as_people_write_it():
    spellings = (
        '["Green tea","jam"]',
        "['green tea', 'jam']",
        "green tea; jam",
        "('green tea' 'JAM')",
    )
    rows, lengths = tokens_of(*spellings, "[]", '[{"sku":"a","n":2}]', is_text=False)
    assert rows[1:4] == [rows[0]] * 3
    assert (list(map(len, rows[3:])), lengths.tolist()) == ([2, 0, 2], [2, 2, 2, 2, 0, 1])


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"timezone": "Europe/Pariss"}, "such as 'Europe/Paris'"),
        ({"entities": ["label"]}, "is the label"),
        ({"windows": [window("mean", of="label")]}, "is the label"),
        ({"entities": ["a", "a"]}, "named twice"),
        ({"entitys": ["a"]}, "entities"),
        ({"windows": [window("median")]}, "count, sum, mean"),
        ({"windows": [window("sum", of=None)]}, "needs `of`"),
        ({"windows": [window("sum", over="an hour")]}, "not a duration"),
        ({"windows": [window("sum") | {"ovr": "1h"}]}, "windows.ovr is not a setting"),
    ],
)
def test_a_wrong_setting_is_named(features, message):
    with pytest.raises(ConfigError, match=message):
        model_of(**features)
