"""What a backtest with no config makes of a file's columns."""

import numpy as np
import pandas as pd
import pytest

from driftline.errors import ConfigError
from driftline.evaluation.backtest.job import Job
from driftline.evaluation.backtest.setup import configure, draft_config
from driftline.events.files.reader import open_file
from tests.features.streams import payments


def drafted(frame, path):
    if path.suffix == ".csv":
        frame.to_csv(path, index=False)
    elif path.suffix == ".parquet":
        frame.to_parquet(path)
    else:
        frame.to_json(path, orient="records", lines=True, date_format="iso")
    with open_file(path) as file:
        return draft_config(file, configure(file, None, "label", (), False), derive=True)


def business(size=3000):
    frame, random = payments(size), np.random.default_rng(2)
    frame["time"] = pd.to_datetime(frame["time"], unit="ms")
    return frame.assign(
        order_id=[f"o{i}" for i in random.permutation(size)],
        customer=random.integers(0, 200_000, size),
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
    assert set(left_out) == {"order_id", "stored_at"}
    assert "the words of 'note'" in notes[1]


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
    assert result.learners["auto"].scores.warm_up == 361


@pytest.mark.parametrize(("delay", "message"), [("1d", "needs an event time"), ("-1", "rows or a")])
def test_a_delay_that_cannot_be_used_is_refused(tmp_path, delay, message):
    payments(50)[["amount", "label"]].to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(ConfigError, match=message):
        Job(file=tmp_path / "a.csv", label_delay=delay).run()
