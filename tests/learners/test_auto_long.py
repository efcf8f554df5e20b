"""What `auto` gains on long streams and on text, and what it may cost."""

import copy

import numpy as np
import pytest

from driftline.learners.auto.learner import Auto
from driftline.learners.auto.long_memory import MISSING, LongMemory, code_row, offer
from driftline.learners.steps import LATE, LEARN, NO_MEMO, PREDICT
from driftline.learners.trees.forest import find_column_leaves, find_leaves
from driftline.storage.envelope import deserialize, serialize
from driftline.storage.states import StoredState, pack
from tests.learners.test_auto import accuracy, noise, play


def excess_loss(said, truth):
    """The expected log loss of these probabilities, over that of the true ones."""
    losses = [-np.mean(truth * np.log(p) + (1 - truth) * np.log1p(-p)) for p in (said, truth)]
    return losses[0] / losses[1]


def trained(size, seed=0):
    """On a noisy concept with a category, and gaps in a feature that is far from zero."""
    rng, learner = np.random.default_rng(seed), Auto()
    columns = noise(rng, size, 4) | {"shop": rng.choice(list("abcdef"), size)}
    score = columns["x0"] * columns["x1"] + (columns["shop"] == "c") + rng.logistic(size=size)
    columns["x1"] = np.where(rng.random(size) < 0.1, np.nan, columns["x1"] + 1e6)
    learner.learn_many(columns, score > 0)
    return learner, columns, score > 0


def test_many_weak_effects_are_learned_from_more_than_the_short_memory_holds():
    rng, size = np.random.default_rng(0), 60_000
    columns = noise(rng, size, 16)
    x = list(columns.values())
    score = sum(np.sin(2 * cells) for cells in x[:8]) / 2 + 1.5 * (x[8] > 0) * (x[9] > 0.5)
    truth = 1 / (1 + np.exp(-score))
    labels, learner = rng.random(size) < truth, Auto()
    proba, y = play(columns, labels, 1000, learner)
    assert excess_loss(proba[40_000:, y[labels.argmax()]], truth[40_000:]) < 1.03
    gauges = learner.gauges(learner.state)
    assert gauges["weight_boosted_trees"] + gauges["weight_long_network"] > 0.6


@pytest.mark.parametrize(("offset", "size"), [(-5.2, 100_000), (-7.9, 300_000)])
def test_a_rare_class_is_calibrated(offset, size):
    """Its rates are 0.7% and 0.05%."""
    rng = np.random.default_rng(1)
    columns = noise(rng, size, 3)
    truth = 1 / (1 + np.exp(-offset - columns["x0"] - abs(columns["x1"]) + 1.2))
    proba, _ = play(columns, rng.random(size) < truth, delay=2000)
    said, truth = proba[size // 2 :, 1], truth[size // 2 :]
    assert said.mean() == pytest.approx(truth.mean(), rel=0.2)
    for part in np.array_split(said.argsort(), 2):
        assert 0.6 < said[part].mean() / truth[part].mean() < 1.6
    assert excess_loss(said, truth) < 1.05


def test_a_long_memory_does_not_hold_back_a_new_concept():
    columns = noise(np.random.default_rng(2), 43_000, 5)
    labels = (columns["x0"] > 0) ^ (columns["x1"] > 0.5) ^ (np.arange(43_000) >= 40_000)
    assert accuracy(*play(columns, labels, delay=1000), start=41_400) > 0.95


def test_stored_scores_stay_those_of_the_trees_as_features_and_classes_change():
    learner, columns, labels = trained(20_000)
    learner.learn_many(columns | {"late": columns["x2"]}, np.where(columns["x2"] > 1, 2, labels))
    learner.keep_features(learner.state, np.array([0, 2, 3, 4, 5]))
    boosted, memory = learner.state.experts.long.boosted, learner.state.experts.long.memory
    trees, leaves = boosted.trees, np.zeros(memory.size, np.int16)
    assert boosted.trees_grown > len(trees.leaves)
    find_column_leaves(trees, 7, memory.codes, leaves)
    for slot in range(0, memory.size, 97):
        find_leaves(trees, 0, len(trees.leaves), memory.codes[:, slot].astype(float))
        assert trees.leaves[7] == 7 * trees.tree_size + leaves[slot]
        scores = boosted.intercepts + trees.values[trees.leaves].sum(axis=0)
        assert boosted.scores[:, slot] == pytest.approx(scores, abs=1e-3)


@pytest.mark.parametrize("size", [2047, 2048, 4096, 9000])
def test_a_saved_model_goes_on_exactly_at_any_stage_of_its_growth(size, tmp_path):
    (learner, *_), (_, columns, labels) = trained(size), trained(2000, seed=1)
    learner.save(tmp_path / "model")
    twin, rows = Auto.load(tmp_path / "model"), zip(*columns.values(), strict=True)
    learner.learn_many(columns, labels)
    for row, label in zip(rows, labels, strict=True):
        twin.learn_one(dict(zip(columns, row, strict=True)), label)
    assert np.array_equal(learner.predict_proba_many(columns), twin.predict_proba_many(columns))


def test_memos_from_a_model_that_had_learned_more_do_no_harm():
    earlier, later = trained(6000)[0], trained(7000)[0]
    x, proba, memo = np.zeros(5), np.zeros(2), np.zeros(later.memo_size(2), np.float32)
    later.step(later.state, x, -1, PREDICT, proba, memo)
    lead = earlier.state.weighing.lead
    earlier.step(earlier.state, x, 0, LEARN | LATE, proba, memo)
    assert earlier.state.weighing.lead == pytest.approx(lead, abs=0.1)


def test_a_small_model_takes_no_room_for_the_long_memory_or_text():
    experts = trained(2000)[0].state.experts
    assert experts.long.nbytes == experts.text.nbytes == 0


def test_the_long_experts_give_up_their_room_when_classes_are_many():
    learner, columns, _ = trained(3000)
    assert learner.state.experts.long.memory.size
    learner.learn_many(columns, np.digitize(columns["x0"], np.linspace(-2, 2, 40)) + 2)
    assert learner.state.experts.long.memory.nbytes == 0
    assert np.isfinite(learner.predict_proba_many(columns)).all()


def test_codes_keep_order_and_two_digits_at_any_scale():
    memory, values = LongMemory(), np.geomspace(1e-30, 1e30, 13_000)
    values = np.concatenate([[-np.inf], -values[::-1], [0], values, [np.inf, np.nan]])
    memory.row, memory.origins = np.zeros((2, len(values)))
    code_row(memory, np.zeros(len(values), bool), values)
    assert (np.diff(memory.row) > 0).all()
    assert memory.row[-1] == MISSING


def test_the_long_memory_is_bounded_and_its_weights_undo_the_thinning():
    memory, rare = LongMemory(), np.arange(60_000) % 100 == 0
    memory.grow(1000, 1)
    for is_rare in rare.tolist():
        offer(memory, float(is_rare), 0.9 if is_rare else 0.01)
        if memory.size == len(memory.targets) < memory.most_slots:
            memory.grow(1000, 1)
    assert memory.size == memory.most_slots
    assert memory.nbytes < 13e6
    assert memory.targets.mean() > 0.03
    assert np.average(memory.targets, weights=memory.weights) == pytest.approx(0.01, rel=0.2)


class Reader:
    """A model that is given one constant feature, and then an event's words."""

    def __init__(self, classes):
        self.learner, self.shape = Auto(), (np.zeros(1, bool), classes)
        self.state = self.learner.state
        self.learner.grow(self.state, *self.shape)

    def run(self, texts, labels):
        proba = np.zeros((len(texts), self.shape[1]))
        for words, y, out in zip(texts, labels.tolist(), proba, strict=True):
            op = LEARN | PREDICT * (self.state.experts.memory.seen > 0)
            self.learner.step(self.state, np.append(0.0, words), y, op, out, NO_MEMO)
            if self.state.needs_room:
                self.learner.grow(self.state, *self.shape)
        return proba


def texts(size, classes, longest, seed=0):
    """Each has common words, and two of the five that belong to its class."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=size)
    own = 2**32 - 1 - 5 * labels[:, None] - rng.integers(5, size=(size, 2))
    return [
        np.append(words, rng.integers(200, size=rng.integers(longest))) for words in own
    ], labels


@pytest.mark.parametrize(("classes", "size"), [(2, 600), (50, 3000)])
def test_words_are_learned(classes, size):
    words, labels = texts(size, classes, 12)
    assert accuracy(Reader(classes).run(words, labels), labels, start=size // 2) > 0.95


def test_text_takes_bounded_room_with_the_most_classes_and_the_longest_texts():
    reader = Reader(1024)
    proba = reader.run(*texts(150, 1024, 511))
    assert np.allclose(proba[1:].sum(axis=1), 1)
    assert len(reader.state.experts.text.weights) > 2**20
    reader = Reader(2)
    reader.run(*texts(2500, 2, 511))
    text = reader.state.experts.text
    assert text.oldest > 0
    assert text.nbytes < 8e6


def test_a_text_model_is_restored_exactly_and_takes_events_without_words():
    reader, (words, labels) = Reader(3), texts(300, 3, 12, seed=1)
    reader.run(*texts(200, 3, 12))
    twin, stored = copy.copy(reader), deserialize(serialize(pack(reader.state)), "It", StoredState)
    twin.state = reader.learner.unpacked(stored, *reader.shape)
    words = [text[: i % 7] for i, text in enumerate(words)]
    assert np.array_equal(reader.run(words, labels), twin.run(words, labels))
