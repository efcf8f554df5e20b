"""What a backtest with no config makes of a file's columns."""

import numpy as np
import pandas as pd
import pytest

from driftline.errors import ConfigError, InputError
from driftline.evaluation.backtest.draft import draft_config
from driftline.evaluation.backtest.job import Job
from driftline.evaluation.backtest.setup import configure
from driftline.events.files.reader import open_file
from tests.features.streams import payments


def drafted(frame, path, read=False):
    if path.suffix == ".csv":
        frame.to_csv(path, index=False)
    elif path.suffix == ".parquet":
        frame.to_parquet(path)
    else:
        frame.to_json(path, orient="records", lines=True, date_format="iso")
    with open_file(path) as file:
        draft = draft_config(file, configure(file, None, "label", (), False), derive=True)
        return draft._replace(batches=list(draft.batches)) if read else draft


def business(size=3000):
    frame, random = payments(size), np.random.default_rng(2)
    frame["time"] = pd.to_datetime(frame["time"], unit="ms")
    return frame.assign(
        order_id=[f"o{i}" for i in random.permutation(size)],
        customer=random.integers(0, 200_000, size),
        load=np.sin(np.arange(size) / 50).round(1),
        hour=frame["time"].dt.hour,
        shop_name=frame["shop"] + "-ltd",
        stored_at=frame["time"] + pd.Timedelta("2s"),
        signup=frame["time"] - pd.to_timedelta(random.integers(1, 900, size), unit="D"),
        note=[f"{note} number {i % 500}" for i, note in enumerate(frame["note"])],
    )


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
def test_time_entities_amounts_dates_text_and_lists_are_found(tmp_path, name):
    config, _, left_out, notes = drafted(business(), tmp_path / name)
    features = config.features
    assert (config.events.time, features.calendar, features.dates) == ("time", True, ["signup"])
    assert set(features.entities) == {"customer", "card", "shop"}
    assert (features.amounts, features.text, features.lists) == (["amount"], ["note"], ["items"])
    assert features.recent_means == ["load"]
    assert set(left_out) == {"order_id", "stored_at"}
    assert "the words of 'note'" in notes[1]


@pytest.mark.filterwarnings("error")
def test_a_code_that_spells_a_huge_number_is_still_an_id(tmp_path):
    frame = payments(3000)[["time", "label"]]
    frame["flight"] = [f"{('9E', 'UA')[i % 3 > 0]}{3000 + i % 500}" for i in range(3000)]
    assert drafted(frame, tmp_path / "a.csv").config.features.entities == ["flight"]


def test_an_epoch_time_is_no_quantity(tmp_path):
    features = drafted(payments(3000), tmp_path / "a.csv").config.features
    assert (features.calendar, "time" in features.sources) == (True, False)


def test_an_id_of_records_that_were_sent_twice_is_no_entity(tmp_path):
    frame = business()
    twice = pd.concat([frame, frame[::50]]).sort_index(kind="stable")
    assert "order_id" in drafted(twice, tmp_path / "a.csv").left_out


def test_plain_measurements_and_categories_get_no_derived_features(tmp_path):
    frame = payments(3000)[["shop", "amount", "note", "label"]].rename(columns={"shop": "region"})
    config, _, left_out, notes = drafted(frame, tmp_path / "a.csv")
    assert (config.features.sources, config.features.calendar, left_out, notes) == (
        [],
        False,
        {},
        [],
    )


def test_history_finds_what_the_raw_fields_cannot(tmp_path):
    """The id has too many values to be a category, and only its earlier labels tell."""
    random = np.random.default_rng(0)
    shops = random.integers(0, 3000, 30_000)
    frame = pd.DataFrame({"at": 1_700_000_000 + 60 * np.arange(len(shops)), "shop_id": shops})
    frame.assign(label=shops % 7 < 3).to_csv(tmp_path / "a.csv", index=False)
    result = Job(file=tmp_path / "a.csv", label_delay="6h").run()
    assert result.learners["auto"].scores.accuracy > 0.9
    assert result.learners["auto"].scores.warm_up == 362


@pytest.mark.parametrize(
    "spelling",
    [
        "%d.%m.%Y %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%Y%m%d%H%M%S",
        "",
        "serial",
    ],
)
def test_a_time_in_any_spelling_gives_the_same_times(tmp_path, spelling):
    frame = payments(3000)[["time", "card", "label"]]
    seconds, times = frame["time"] // 1000, pd.to_datetime(frame["time"] // 1000, unit="s").dt
    frame["time"] = times.strftime(spelling or "%H:%M:%S")
    if spelling == "serial":
        frame["time"] = 25_569 + seconds / 86_400
    elif not spelling:
        frame["date"] = times.date
    draft = drafted(frame, tmp_path / "a.csv", read=True)
    assert np.concatenate([rows.times for rows in draft.batches]).tolist() == list(1000 * seconds)
    assert draft.config.features.sources == ["card"]


def test_a_date_that_reads_both_ways_is_named(tmp_path):
    frame = pd.DataFrame({"date": ["01/02/2025", "02/01/2025"] * 20, "x": 1, "label": 0})
    assert "only one way" in drafted(frame, tmp_path / "a.csv").left_out["date"]


@pytest.mark.parametrize(
    ("name", "first", "is_entity"),
    [
        ("userid", 0, True),
        ("Kundennummer", 0, True),
        ("x", 4532015112830000, True),
        ("x", 0, False),
    ],
)
def test_a_number_is_an_id_by_its_name_or_its_length(tmp_path, name, first, is_entity):
    frame = payments(3000)[["time", "label"]]
    frame[name] = first + np.random.default_rng(0).integers(0, 500, 3000)
    config = drafted(frame, tmp_path / "a.csv").config
    assert (name in config.features.entities, name in config.events.exclude) == (is_entity,) * 2


def test_what_is_known_only_after_the_outcome_is_not_used(tmp_path):
    frame = business()[["time", "card", "label"]]
    took = pd.to_timedelta(np.where(frame["label"], 9, 2), unit="h")
    frame = frame.assign(
        delivered_at=frame["time"] + took,
        due=frame["time"] + pd.Timedelta("3D"),
        refund_amount=np.where(frame["label"], np.arange(len(frame)) % 97 + 0.5, np.nan),
    ).rename(columns={"time": "order_date"})
    config, _, left_out, _ = drafted(frame.sort_values("delivered_at"), tmp_path / "a.csv")
    assert (config.events.time, config.features.dates) == ("order_date", ["due"])
    assert set(left_out) == {"delivered_at", "refund_amount"}


@pytest.mark.parametrize("order", [["card", "time"], "newest first"])
def test_a_file_in_another_order_gives_the_same_predictions(tmp_path, order):
    frame = payments(3000)[["time", "card", "amount", "label"]].drop_duplicates("time")
    other = frame[::-1] if order == "newest first" else frame.sort_values(order)
    found = []
    for one in frame, other:
        one.to_csv(tmp_path / "a.csv", index=False)
        result = Job(
            file=tmp_path / "a.csv", label_delay="1d", predictions=tmp_path / "p.csv"
        ).run()
        predictions = pd.read_csv(tmp_path / "p.csv")
        assert one["time"].iloc[predictions["index"]].tolist() == frame["time"].tolist()
        found.append((predictions["score"].fillna(0).tolist(), "sorted" in str(result.input_notes)))
    assert found == [(found[0][0], False), (found[0][0], True)]


def test_dates_as_numbers_are_not_taken_for_epoch_numbers(tmp_path):
    (tmp_path / "a.csv").write_text("t,x,label\n20250301,1,0\n20250302,2,1\n")
    (tmp_path / "c.toml").write_text("[events]\ntime = 't'\nlabel = 'label'")
    with pytest.raises(InputError, match="dates as numbers"):
        Job(file=tmp_path / "a.csv", config=tmp_path / "c.toml", label_delay="7d").run()


@pytest.mark.parametrize(("delay", "message"), [("1d", "needs an event time"), ("-1", "rows or a")])
def test_a_delay_that_cannot_be_used_is_refused(tmp_path, delay, message):
    payments(50)[["amount", "label"]].to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(ConfigError, match=message):
        Job(file=tmp_path / "a.csv", label_delay=delay).run()
