"""The engine's promises: determinism, snapshots, model keys, decisions and scores."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from driftgen import stream
from driftline.engine.engine import Engine
from driftline.engine.state_store import StateStore
from driftline.errors import ConfigError, StoredStateError
from driftline.learners import Flora4
from tests.engine.driving import END, Run, config, event, label

SIZE = 6000


def payments(keys=None):
    """A drifting stream with a field and a class that appear late."""
    records = []
    for i, row in enumerate(stream("payments", period=2000).take(SIZE).records()):
        fraud, key = row.pop("fraud"), keys and f"k{i % keys}"
        del row["id"], row["time"]
        row |= {"late_field": i % 7} if i > 2500 else {}
        records.append(event(i, i, "odd" if i > 4000 and i % 50 == 0 else fraud, key, **row))
    return records


def with_late_labels(records):
    labels = [label(r["id"], r["time"] + 70, r["label"], r["key"]) for r in records]
    return sorted([r | {"label": None} for r in records] + labels, key=lambda r: r["time"])


LEARNERS = ["flora4", "adaptive-tree"]
KEYED = {"events": {"key": "key"}, "worker": {"partitions": 1, "models_in_memory": 2}}
CASES = {
    "inline": (config(LEARNERS), payments()),
    "late and keyed": (
        config(LEARNERS, {"deadline": "1s"}, **KEYED),
        with_late_labels(payments(3)),
    ),
}


@pytest.mark.parametrize("case", CASES)
@settings(max_examples=3)
@given(cuts=st.lists(st.integers(0, SIZE), min_size=3, max_size=8))
def test_cuts_and_restarts_change_no_prediction_and_no_drift_event(case, cuts):
    settings, records = CASES[case]
    whole = Run(settings).feed(records).feed([], watermark=END)
    assert Run(settings).feed(records, cuts, restarting=True).feed([], [], END).said == whole.said
    assert whole.drifts


def test_the_engine_predicts_what_the_learner_predicts_from_python():
    records = payments()
    expected = Flora4().predict_learn_many([r["x"] for r in records], [r["label"] for r in records])
    assert Run(config(["flora4"])).feed(records).predictions == expected


def test_each_key_has_its_own_model_and_none_is_lost_beyond_the_cap():
    records = [event(i, 0, f"class of {i % 9}", f"k{i % 9}") for i in range(45)]
    run = Run(config(**KEYED)).feed(records, [4, 20, 21], restarting=True).feed(records[:9])
    assert run.predictions == [None] * 9 + [r["label"] for r in records]
    assert (run.engine.report().models, run.engine.report().models_in_memory) <= (9, 2)


def test_labels_keep_their_json_type_and_spellings_of_one_class_merge():
    labels = [True, "TRUE", 1, "1", 1.0, " Fraud", "fraud", None, "x"]
    run = Run(config()).feed([event(i, 0, one) for i, one in enumerate(labels)])
    assert repr(run.predictions[1:]) == repr([True, True, 1, 1, 1, " Fraud", " Fraud", " Fraud"])


def test_a_threshold_decides_for_the_positive_class():
    records = [event(i, 0, i % 4 == 3) for i in range(9)]
    plain = Run(config(["majority"])).feed(records)
    eager = Run(config(["majority"], decision={"positive": "true", "threshold": 0.22})).feed(
        records
    )
    assert plain.predictions[1:] == [False] * 8
    assert plain.scores == eager.scores == [-1, 0, 0, 0, 1 / 4, 1 / 5, 1 / 6, 1 / 7, 2 / 8]
    assert eager.predictions[1:] == [False, False, False, True, False, False, False, True]
    assert eager.probabilities[4:6] == [1 / 4, 4 / 5]


def test_scores_agree_with_scikit_learn():
    run = Run(config(["flora4"])).feed(payments(), [1000, 1001])
    predicted, actual = (
        [str(value) for value in column] for column in zip(*run.learned[1:], strict=True)
    )
    scores = run.engine.report().learners[0].scores
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(actual, predicted))
    assert scores.kappa == pytest.approx(metrics.cohen_kappa_score(actual, predicted))
    recalls = metrics.recall_score(actual, predicted, labels=sorted(set(actual)), average=None)
    assert scores.balanced_accuracy == pytest.approx(recalls.mean())


def test_a_measure_that_is_undefined_is_absent():
    scores = (
        Run(config()).feed([event(0, 0, "a"), event(1, 0, "b")]).engine.report().learners[0].scores
    )
    assert (scores.accuracy, scores.classes["b"].precision, scores.warm_up) == (0, None, 1)
    assert Run(config()).feed([event(0)]).engine.report().learners[0].scores.accuracy is None


def test_numbers_in_text_are_numbers_and_the_rest_is_counted_as_missing():
    cells = [None, "NA", 1, "12.5", "twelve", np.inf, np.nan, None]
    run = Run(config()).feed([event(i, amount=cell) for i, cell in enumerate(cells)], [3])
    (feature,) = run.engine.report().features
    assert (feature.missing, feature.unreadable) == (4, 1)
    assert not run.engine.models.find(0).schema.features[0].categorical


def test_adding_and_removing_learners_keeps_the_state_of_the_others():
    records = payments()
    run = Run(config(["flora4", "adaptive-tree"])).feed(records[:3000])
    run.restart(config(["flora4", "hoeffding-tree"])).feed(records[3000:]).restart()
    assert run.predictions == Run(config(["flora4"])).feed(records).predictions


def test_a_removed_learner_can_be_put_back_until_it_is_forgotten():
    records, tree, other = payments(), config(["adaptive-tree"]), config(["majority"])
    run = Run(tree).feed(records[:3000])
    run.engine.configure(other)
    run.restart(other).restart().restart(tree).feed(records[3000:])
    assert run.predictions == Run(tree).feed(records).predictions
    run.restart(other).engine.forget("adaptive-tree")
    assert run.restart().restart(tree).feed(records[:1]).predictions[-1] is None


@pytest.mark.parametrize(
    ("changed", "way_forward"),
    [
        (config([{"type": "majority", "name": "no-change"}]), "give it another name"),
        (config(events={"types": {"amount": "categorical"}}), "driftline reset"),
    ],
)
def test_a_change_that_invalidates_state_is_refused(changed, way_forward):
    with pytest.raises(ConfigError, match=way_forward):
        Run(config()).feed([event(0, 0, "a", amount=1)]).restart(changed)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda serialized: serialized[:-5] + b"?" + serialized[-4:], "corrupt"),
        (lambda serialized: serialized[:-9], "corrupt"),
        (lambda serialized: serialized[:4] + b"\xff" + serialized[5:], "Upgrade Driftline"),
        (lambda serialized: None, "parts"),
    ],
)
def test_a_damaged_snapshot_is_refused_whichever_part_it_is(damage, cause):
    settings = config(labels={"deadline": "1s"})
    parts = Run(settings).feed([event(0, 0, "a"), event(1)]).restart().parts
    for damaged in parts:
        store = StateStore()
        for name, content in parts.items():
            store.put(name, damage(content) if name == damaged else content)
        with pytest.raises(StoredStateError, match=cause):
            Engine(settings, store)
