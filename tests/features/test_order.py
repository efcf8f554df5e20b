"""Derived features look only back, and are the same however the events are fed."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from driftline.config import Features
from driftline.evaluation.backtest.job import Job
from driftline.model import Model
from tests.engine.driving import END, Run, config, event, label
from tests.features.streams import EVERYTHING, payments

SIZE, DELAY = 240, 15
quick = settings(max_examples=12, deadline=None, derandomize=True)


def records_of(frame, keyed=False):
    """Each label comes `DELAY` events after its own."""
    rows, records = frame.to_dict("records"), []
    for at, row in enumerate(rows):
        fields = {name: cell for name, cell in row.items() if name not in ("time", "label")}
        records.append(event(at, row["time"], key="ab"[at % 2] if keyed else None, **fields))
        if (due := at - DELAY) >= 0:
            key = "ab"[due % 2] if keyed else None
            records.append(label(due, row["time"], rows[due]["label"], key))
    return records


def run_of(keyed=False, **features):
    events = {"key": "key"} if keyed else {}
    features = EVERYTHING | features
    return Run(config(["auto"], {}, events, features=features, worker={"partitions": 1}))


@quick
@given(seed=st.integers(0, 1000), last=st.integers(40, SIZE - 2), keyed=st.booleans())
def test_no_later_event_or_unreleased_label_changes_a_prediction(seed, last, keyed):
    frame = payments(SIZE, seed)
    other = pd.concat([frame[: last + 1], payments(SIZE, seed + 1)[last + 1 :]])
    other.loc[last - DELAY :, "label"] = ~frame["label"][last - DELAY :]
    first, second = (run_of(keyed).feed(records_of(one, keyed)) for one in (frame, other))
    assert first.scores[: last + 1] == second.scores[: last + 1]
    assert first.scores != second.scores


@quick
@given(
    cuts=st.lists(st.integers(0, 2 * SIZE - DELAY), max_size=5),
    keyed=st.booleans(),
    most=st.sampled_from([16, 1000]),
    classes=st.sampled_from([2, 3]),
)
def test_cuts_and_restores_leave_no_trace(cuts, keyed, most, classes):
    frame = payments(SIZE)
    frame["label"] = frame["label"] | (frame["items"].map(len) == 3)
    if classes > 2:
        frame["label"] = frame["label"].astype(object).where(frame.index % 50 < 40, "disputed")
    records = records_of(frame, keyed)
    whole = run_of(keyed, max_entities=most).feed(records, watermark=END)
    cut = run_of(keyed, max_entities=most).feed(records, cuts, END, restarting=True)
    assert cut.said == whole.said


def test_features_may_be_edited_while_events_wait():
    records, run = records_of(payments(SIZE)), run_of()
    run.feed(records[:150])
    for at, features in enumerate((Features(entities=["shop"]), Features(), run.settings.features)):
        run.restart(replace(run.settings, features=features))
        run.feed(records[150 + 100 * at : 250 + 100 * at])
    run.feed(records[450:])
    assert len(run.learned) == SIZE - DELAY


def test_derived_features_raise_no_drift_and_sources_stay_out_when_excluded():
    frame = payments(12_000, cards=500, mean_gap=20_000).drop(columns=["items"])
    run = Run(config(["majority"], None, {"exclude": ["card"]}, features=EVERYTHING))
    run.feed(
        [event(0, row.pop("time"), row.pop("label"), **row) for row in frame.to_dict("records")]
    )
    assert run.drifts == []
    assert [feature.name for feature in run.engine.report().features] == ["amount", "shop"]


CONFIG = """
[events]
time = "time"
exclude = ["card"]
[features]
calendar = true
entities = ["card", "shop"]
text = ["note"]
lists = ["items"]
[[features.windows]]
name = "spend"
by = "card"
aggregate = "sum"
of = "amount"
over = "1h"
"""


@pytest.mark.parametrize("delay", [0, DELAY])
def test_python_gives_the_scores_of_a_backtest_and_goes_on_after_a_save(tmp_path, delay):
    frame, settings, out = payments(SIZE), tmp_path / "c.toml", tmp_path / "out.csv"
    settings.write_text(CONFIG + "[[learners]]\ntype = 'auto'")
    frame.to_csv(tmp_path / "in.csv", index=False)
    Job(file=tmp_path / "in.csv", config=settings, label_delay=delay, predictions=out).run()
    model, rows, scores = Model(settings), frame.to_dict("records"), []
    for at, row in enumerate(rows):
        model.predict_one(row)
        scores.append(model.predict_proba_one(row).get(True, 0))
        if at >= delay:
            model.learn_one(rows[at - delay], rows[at - delay]["label"])
        if at in (100, 150):
            model.save(tmp_path / "model")
            model = Model.load(tmp_path / "model")
    np.testing.assert_allclose(scores, pd.read_csv(out)["score"].fillna(0), atol=1e-4)
    assert np.std(scores[100:]) > 0.05
