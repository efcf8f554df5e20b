"""A model owns its fields and classes, and a waiting event keeps what was predicted for it."""

import numpy as np
import pytest
from sklearn import metrics

from driftline.engine.engine import Engine, run_in_turn
from driftline.events.schema import MAX_CLASSES
from driftline.learners import Auto
from tests.engine.driving import END, Run, config, event, label, rows_of
from tests.engine.test_engine import with_late_labels

KEYED = {"events": {"key": "key"}, "worker": {"partitions": 1}}


def stream(size, key=None, extra=lambda i: {}):
    random = np.random.default_rng(0)
    amounts, countries = random.random(size).tolist(), random.choice(["FR", "DE"], size).tolist()
    return [
        event(f"{key}{i}", i, (a > 0.5) == (c == "FR"), key, amount=a, country=c, **extra(i))
        for i, (a, c) in enumerate(zip(amounts, countries, strict=True))
    ]


def junk_until(last, count=300):
    return lambda i: {f"a{j}": (i * j) % 7 for j in range(count * (i <= last))}


@pytest.mark.parametrize("late", [False, True])
def test_one_keys_junk_changes_neither_the_predictions_nor_the_size_of_another(late):
    settings = config(["auto"], {"deadline": "1s"} if late else None, **KEYED)
    good = stream(1500, "good")
    junk = [
        event(
            f"j{i}",
            i,
            f"c{i}" if i else "TRUE",
            "junk",
            amount="x",
            country=f"c{i}",
            **{f"f{i}": 1},
        )
        for i in range(1500)
    ]
    mixed = [record for pair in zip(junk, good, strict=True) for record in pair]
    alone, beside = (Run(settings).feed(with_late_labels(r) if late else r) for r in (good, mixed))
    assert repr(beside.predictions[1::2]) == repr(alone.predictions)
    assert beside.scores[1::2] == alone.scores
    sizes = [
        {m.key: m.nbytes for m in run.engine.models.resident.values()} for run in (alone, beside)
    ]
    assert sizes[0]["good"] == sizes[1]["good"]


@pytest.mark.parametrize("learner", ["auto", "flora4", "adaptive-tree"])
def test_dropping_features_is_counted_and_spares_waiting_events_restarts_and_accuracy(learner):
    settings = config([learner], {"deadline": "1s"})
    records = with_late_labels(stream(3000, extra=junk_until(40)))
    whole = Run(settings).feed(records)
    assert Run(settings).feed(records, [100, 400, 1000, 1001], restarting=True).said == whole.said
    report = whole.engine.report()
    assert [feature.name for feature in report.features] == ["amount", "country"]
    assert report.limits.dropped_features == 300
    clean = Run(settings).feed(with_late_labels(stream(3000)))
    assert report.state_bytes < 1.3 * clean.engine.report().state_bytes
    right = [np.mean([p == y for p, y in run.learned[-1000:]]) for run in (whole, clean)]
    assert right[0] > right[1] - 0.05


def test_a_removed_learner_catches_up_with_the_features_that_were_dropped_meanwhile():
    records, both = stream(4000, extra=junk_until(50, 20)), config(["flora4", "majority"])
    run = Run(both).feed(records[:300]).restart(config(["majority"])).feed(records[300:2000])
    run.restart(both).feed(records[2000:])
    assert np.mean([p == y for p, y in run.learned[-1000:]]) > 0.9


def test_a_wide_model_of_many_classes_lets_its_caller_pause_every_few_steps():
    wide = [event(i, 0, f"c{i}", **junk_until(10**9, 1000)(i)) for i in range(400)]
    engine, steps = Engine(config(["majority"])), []

    def run(runners, batch):
        steps.append(int((batch.steps.widths * batch.steps.outputs).sum()))
        run_in_turn(runners, batch)

    pauses = sum(outcome is None for outcome in engine.work(rows_of(wide), None, run))
    assert pauses == len(steps) > 8
    assert max(steps) < 10**7


def test_labels_beyond_the_limit_of_classes_are_counted_said_and_scored_as_errors():
    labels = ["usual" if i % 5 == 0 else f"c{i}" for i in range(10_000)]
    run = Run(config(["majority"])).feed([event(i, 0, one) for i, one in enumerate(labels)], [5000])
    report = run.engine.report()
    assert report.learners[0].scores.accuracy == pytest.approx(0.2, abs=0.001)
    assert report.learners[0].scores.kappa == pytest.approx(0, abs=0.001)
    assert report.limits.unlearned_labels == 8000 - (MAX_CLASSES - 1)
    assert "1,024 classes" in " ".join(report.limits.notes())
    run.feed([event(0, 0, "usual")])
    assert len(run.engine.task.spellings) < 2 * MAX_CLASSES


@pytest.mark.parametrize(
    ("labels", "score"),
    [
        ([1, *[True, False, False, False] * 500], 0.25),
        ([*[False, True, False, False] * 250, 1, *[False, True, False, False] * 250], 0.25),
        ([-1, 1, -1, -1] * 500, 0.25),
        (["No", "YES", "no", "no"] * 500, 0.25),
        ([0, 1, 2, 3] * 500, -1),
        (["a", "b"] * 500, -1),
    ],
)
def test_the_score_is_that_of_the_usual_positive_class_whatever_strays(labels, score):
    run = Run(config(["majority"])).feed([event(i, 0, one) for i, one in enumerate(labels)])
    assert run.scores[-1] == pytest.approx(score, abs=0.002)


def test_log_loss_is_that_of_the_probabilities_given_at_the_time_across_restarts():
    records = stream(2000)
    run = Run(config(["auto"], {"deadline": "1s"}))
    run.feed(with_late_labels(records), [500, 1500], END, restarting=True)
    pairs = [(r["label"], s) for r, s in zip(records, run.scores, strict=True) if s >= 0]
    expected = metrics.log_loss(*zip(*pairs, strict=True))
    measures = run.engine.report().learners[0].scores.measures()
    assert measures.log_loss == pytest.approx(expected, rel=1e-4)


def test_python_with_ids_or_without_predicts_as_the_engine_does_with_late_labels():
    records = with_late_labels(events := stream(3000))
    expected = Run(config(["auto"], {"deadline": "1s"})).feed(records).predictions
    values = {r["id"]: r["x"] for r in events}
    for ids in (lambda record: {"id": record["id"]}), (lambda _: {}):
        learner, predictions = Auto(), []
        for record in records:
            if record["late"]:
                learner.learn_one(values[record["id"]], record["label"], **ids(record))
            else:
                predictions.append(learner.predict_one(record["x"], **ids(record)))
        assert predictions == expected


def test_a_label_in_another_spelling_is_a_duplicate_and_no_conflict():
    records = [event(1), label(1, 1, True), label(1, 2, "TRUE"), label(1, 3, "false")]
    counts = Run(config(labels={"deadline": "1s"})).feed(records).counts
    assert counts == {"matched": 1, "duplicate": 1, "conflicting": 1}
