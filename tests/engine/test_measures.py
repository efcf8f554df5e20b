"""Measures of probabilities, and the alert budget."""

import msgspec
import numpy as np
import pytest
from sklearn import metrics

from driftline.events.rows import Coded, Column, Rows
from driftline.tasks.budget import FlagBudget
from driftline.tasks.classification import Classification
from driftline.tasks.scores import Scores
from tests.engine.driving import END, Run, config, event, label

SIZE = 100_000
NOISE, CHANCE = np.random.default_rng(0).normal(size=SIZE), np.random.default_rng(1).random(SIZE)
TIME = np.linspace(0, 1, SIZE)


def sigmoid(logits):
    return 1 / (1 + np.exp(-np.clip(logits, -700, 700)))


def drawn(logits):
    return sigmoid(logits) > CHANCE


STREAMS = {
    "rare": (drawn(3 * NOISE - 9), sigmoid(3 * NOISE - 9)),
    "tiny": (drawn(2 * NOISE - 5), sigmoid(9 * NOISE - 200)),
    "sharp": (drawn(2 * NOISE - 3), sigmoid(200 * NOISE - 300)),
    "tied": (drawn(2 * NOISE - 4), sigmoid(2 * NOISE - 4).round(2)),
    "close together": (drawn(NOISE), 0.5 + 1e-9 * NOISE),
    "useless": (drawn(0 * NOISE), sigmoid(NOISE)),
    "shifting": (drawn(2 * NOISE - 4), sigmoid(2 * NOISE + 40 * TIME - 24)),
    "rising": (drawn(4 * TIME - 4), TIME),
}


def scores_of(truth, given, cuts=()):
    """As if a learner had given these scores."""
    task, scores = Classification(), Scores()
    labels = np.array([task.label(False), task.label(True)])
    losses = -np.log(np.where(truth, given, 1 - given).clip(np.finfo(float).eps))
    measured = np.stack([losses, 2 * (given - truth) ** 2, given], 1)
    columns = labels[(given > 0.5).astype(int)], labels[truth.astype(int)], measured
    for predicted, actual, part in zip(*(np.split(c, cuts) for c in columns), strict=True):
        task.score(scores, predicted, predicted, actual, part)
        scores = msgspec.msgpack.decode(msgspec.msgpack.encode(scores), type=Scores)
    return scores


def reference(truth, given):
    return {
        "log_loss": metrics.log_loss(truth, given),
        "brier": metrics.brier_score_loss(truth, given),
        "roc_auc": metrics.roc_auc_score(truth, given),
        "average_precision": metrics.average_precision_score(truth, given),
    }


@pytest.mark.parametrize("name", STREAMS)
def test_measures_are_scikit_learns_whole_or_in_shards_and_from_small_reports(name):
    truth, given = STREAMS[name]
    expected = reference(truth, given)
    for count in 1, 12:
        shards = [scores_of(truth[n::count], given[n::count]) for n in range(count)]
        assert Scores.total(shards).measures().named == pytest.approx(expected, abs=0.0005)
        assert len(msgspec.msgpack.encode(shards[0])) < 300_000
        reports = [msgspec.json.encode(shard.abridged()) for shard in shards]
        assert max(map(len, reports)) < 12_000
        whole = Scores.total(msgspec.json.decode(report, type=Scores) for report in reports)
        assert whole.measures().named == pytest.approx(expected, abs=0.002)


def test_cuts_and_restores_change_no_measure_at_all():
    whole, cut = (scores_of(*STREAMS["rare"], cuts) for cuts in ([], [1, 4096, 4097, 50_001]))
    for recent in False, True:
        assert whole.measures(recent=recent).named == cut.measures(recent=recent).named


def test_recent_measures_forget_and_hold_enough_of_a_rare_class():
    truth, given = drawn(3 * NOISE - 8), sigmoid(3 * NOISE - 8)
    scores = scores_of(truth, np.where(TIME < 0.6, given, given[::-1])).abridged()
    recent = scores.measures(recent=True).ranking
    assert scores.measures().ranking.roc_auc > 0.75
    assert recent.roc_auc == pytest.approx(0.5, abs=0.07)
    assert 100 <= recent.rarer_labels < 350


@pytest.mark.parametrize("name", ["rare", "tiny", "sharp", "tied"])
def test_a_threshold_flags_and_catches_what_its_row_says(name):
    truth, given = STREAMS[name]
    rows = scores_of(truth, given).measures().ranking.thresholds()
    assert len(rows) > 3
    for row in rows:
        assert 0 < row.threshold < 1
        flags = given >= row.threshold
        expected = flags.mean(), truth[flags].mean(), flags[truth].mean()
        assert (row.flagged, row.precision, row.recall) == pytest.approx(expected, abs=0.01)
        assert name in ("sharp", "tied") or row.flagged == pytest.approx(row.top, rel=0.03)


def test_calibration_compares_the_mean_score_with_the_share_of_the_class():
    truth, given = STREAMS["shifting"]
    bins = scores_of(truth, given).abridged().measures().ranking.calibration()
    assert sum(one.labels for one in bins) == SIZE
    for one in bins:
        inside = (given >= one.low) & ((given < one.high) | (one.high == 1))
        assert (one.labels, one.observed) == (inside.sum(), truth[inside].mean())
        assert one.predicted == pytest.approx(given[inside].mean(), abs=0.01)


def records_of(names, size=6000, keys=3):
    """The later a class stands in `names`, the rarer it is."""
    classes = np.digitize(NOISE[:size] + CHANCE[:size], [2, 2.6][: len(names) - 1])
    return [event(i, i, names[c], f"k{i % keys}", x=NOISE[i]) for i, c in enumerate(classes)]


def late(records):
    labels = [label(r["id"], r["time"] + 70, r["label"], r["key"]) for r in records]
    return sorted([r | {"label": None} for r in records] + labels, key=lambda r: r["time"])


def keyed(**decision):
    options = {"events": {"key": "key"}, "worker": {"partitions": 1}, "decision": decision}
    return config(["hoeffding-tree"], {"deadline": "1s"}, **options)


@pytest.mark.parametrize(
    ("names", "decision", "ranked"),
    [
        ([False, True], {}, "true"),
        (["ok", "Fraud"], {}, "fraud"),
        (["ok", "Fraud"], {"positive": "ok"}, "ok"),
        (["ok", "review", "fraud"], {"positive": "fraud", "threshold": 0.1}, "fraud"),
    ],
)
def test_late_labels_are_measured_against_the_scores_of_the_time(names, decision, ranked):
    records = records_of(names)
    run = Run(keyed(**decision)).feed(late(records), [900, 9000], END, restarting=True)
    truth = np.array([str(record["label"]).lower() == ranked for record in records])
    given, said = np.array(run.scores), np.array(run.probabilities)
    if (given < 0).all():
        given = np.where(np.array(run.predictions) == "Fraud", said, 1 - said)
    expected = reference(truth[said >= 0], given[said >= 0])
    measures = run.engine.report().learners[0].scores.measures()
    assert measures.ranking.name == ranked
    for name in list(expected)[2 * (len(names) > 2) :]:
        assert measures.named[name] == pytest.approx(expected[name], abs=0.0005)


def test_many_classes_have_losses_over_all_of_them_and_no_ranking():
    classes = (CHANCE[:6000] ** 2 * 4).astype(int)
    run = Run(config(["majority"]))
    list(run.engine.process(Rows(6000, {"x": Column(NOISE[:6000])}, Coded.of(classes.tolist()))))
    seen = np.eye(4)[classes].cumsum(axis=0)[:-1]
    given, report = seen / seen.sum(axis=1, keepdims=True), run.engine.report().abridged()
    assert report.learners[0].scores.measures().named == {
        "log_loss": pytest.approx(metrics.log_loss(classes[1:], given)),
        "brier": pytest.approx(metrics.brier_score_loss(classes[1:], given)),
        "roc_auc": None,
        "average_precision": None,
    }
    assert len(msgspec.json.encode(report.learners)) < 3000


@pytest.mark.parametrize("usual", ["ok", "no"])
def test_the_rarer_of_two_classes_is_ranked_despite_a_few_strays(usual):
    records = records_of([usual, "fraud"], keys=1)
    clean = Run(config(["majority"])).feed(records).engine.report().learners[0].scores
    for at in 0, 1000, 5000:
        records[at]["label"] = f"typo {at}"
    scores = Run(config(["majority"])).feed(records).engine.report().learners[0].scores
    assert scores.rare_classes == [scores.measures().ranking.name] == ["fraud"]
    assert scores.measures().brier == pytest.approx(clean.measures().brier, abs=0.002)


def test_another_positive_class_starts_the_measures_afresh():
    records = records_of(["ok", "fraud"], 500)
    run = Run(keyed(positive="ok")).feed(records)
    assert run.restart().engine.report().learners[0].scores.measures().ranking.name == "ok"
    run.restart(keyed(positive="fraud"))
    assert run.engine.report().learners[0].scores.measures().ranking is None


SHIFTS = {
    "steady": sigmoid(NOISE),
    "jumps up": sigmoid(NOISE + 8 * (TIME > 0.33)),
    "drops": sigmoid(NOISE - 8 * (TIME > 0.33)),
    "sinks": sigmoid(NOISE - 20 * TIME),
    "few values": sigmoid(NOISE).round(1),
    "one value": np.full(SIZE, 0.3),
}


@pytest.mark.parametrize("rate", [0.01, 0.3])
@pytest.mark.parametrize("name", SHIFTS)
def test_the_budget_holds_from_the_first_events_and_goes_to_the_highest_scores(name, rate):
    flags = FlagBudget(rate).flag(SHIFTS[name], np.zeros(SIZE, np.bool_))
    allowed = rate * np.arange(1, SIZE + 1)
    assert (flags.cumsum() <= np.minimum(1.2 * allowed, allowed + 25) + 1e-6).all()
    assert (flags.cumsum() >= allowed - 50).all()
    assert flags.reshape(10, -1).mean(axis=1) == pytest.approx(rate, rel=0.25)
    if name != "one value":
        assert NOISE[flags].mean() > 0.85 * np.sort(NOISE)[-flags.sum() :].mean()


def test_a_score_of_zero_is_never_flagged():
    scores = (NOISE > 3).astype(float)
    assert set(scores[FlagBudget(0.01).flag(scores, np.zeros(SIZE, np.bool_))]) == {1}


def test_keys_share_one_budget_whatever_the_cuts_and_late_labels_score_what_was_served():
    records = records_of([0, 1])
    for record in records[::3]:
        record["label"] = 0  # a safe key
    settings = keyed(flag_rate=0.03)
    run = Run(settings).feed(late(records), [], END)
    cut = Run(settings).feed(late(records), [7, 300, 301, 5000], END, restarting=True)
    assert run.said == cut.said
    flags = np.array(run.predictions) == 1
    assert (flags.mean(), flags[::3].sum()) == (pytest.approx(0.03, abs=0.004), 0)
    assert [predicted for predicted, _ in cut.learned] == run.predictions
    assert np.array(run.probabilities)[flags].tolist() == np.array(run.scores)[flags].tolist()
    serving, *baselines = cut.engine.report().learners
    assert serving.scores.threshold == run.engine.report().learners[0].scores.threshold > 0.2
    assert [baseline.scores.threshold for baseline in baselines] == [None, None]
