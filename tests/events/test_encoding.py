"""Which fields become features, of which kind, and when they make way."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftline.events.rows import Column
from driftline.events.schema import MAX_FEATURES
from driftline.learners import Majority
from driftline.learners.encoding import Encoding

pytestmark = pytest.mark.filterwarnings("ignore:.*features were dropped")


def encoded(cells, cuts=(), **declared):
    """Each feature's values, by name."""
    schema, parts = Encoding(), np.split(np.arange(len(cells)), sorted(cuts))
    schema.declared = declared
    tables = [
        schema.encode({"f": Column.of([cells[i] for i in part])}, len(part)) for part in parts
    ]
    return {
        feature.name: [
            None if at >= len(row) or np.isnan(row[at])
            else feature.category(row[at]) if feature.categorical
            else row[at]
            for table in tables for row in table.x
        ]
        for at, feature in enumerate(schema.features)
    }  # fmt: skip


def features_after(rows):
    learner = Majority()
    learner.learn_many(rows, [1] * len(rows))
    return [feature.name for feature in learner.schema.features]


@pytest.mark.parametrize("spelt", [float, str])
def test_a_measurement_whose_first_value_is_a_word_is_learned_as_a_number(spelt):
    features = encoded(["unknown", *(spelt(n + 0.5) for n in range(40)), "unknown"])
    assert features["f (number)"][-3:] == [38.5, 39.5, None]
    assert features["f"][-3:] == [None, None, "unknown"]


def test_the_words_of_a_field_whose_first_value_is_a_number_are_learned_as_categories():
    features = encoded([100, *["A1", "B2"] * 10, "n/a", "200", "a1"])
    assert features["f"][-3:] == [None, 200, None]
    assert features["f (text)"][-3:] == [None, None, "A1"]


@pytest.mark.parametrize(
    ("cells", "declared", "last"),
    [
        ([*range(200), "error", "error"], {}, None),
        ([1.5, "n/a", "NULL", ""] * 50, {}, None),
        (["some", "none"] * 50, {}, "none"),
        ([1, "a", "b"] * 50, {"f": "numeric"}, None),
        (["a", *range(200)], {"f": "categorical"}, "199"),
    ],
)
def test_a_stray_word_a_gap_and_a_declared_type_make_no_second_feature(cells, declared, last):
    assert {name: x[-1] for name, x in encoded(cells, **declared).items()} == {"f": last}


def test_codes_that_were_declared_stay_categories_without_the_declaration():
    schema = Encoding()
    schema.declared = {"f": "categorical"}
    schema.encode({"f": Column.of([7, 8])}, 2)
    schema.declared = {}
    assert schema.encode({"f": Column.of([8, "7", 9, "9"])}, 4).x.ravel().tolist() == [1, 0, 2, 2]


WORDS = st.sampled_from(["a", "A", "b", "c", "d", "n/a", "", "inf", None, True])
NUMBERS = st.integers(0, 10**6).flatmap(lambda n: st.sampled_from([n, n / 4, str(n)]))


@given(st.lists(st.one_of(WORDS, NUMBERS), max_size=8), st.lists(st.integers(0, 90), max_size=4))
def test_neither_batch_cuts_nor_the_spelling_of_numbers_change_a_feature(start, cuts):
    cells = [*start, *range(30), *start * 8, "e"]
    as_in_a_file = [str(cell) if type(cell) in (int, float) else cell for cell in cells]
    assert encoded(cells, cuts) == encoded(cells) == encoded(as_in_a_file)


@pytest.mark.parametrize("at", [0, 5, 500])
def test_one_record_with_a_thousand_fields_leaves_no_trace(at):
    rows = [{"a": i, "b": "x"} | ({"late": 1} if i > 1000 else {}) for i in range(1100)]
    rows[at] |= {"tags": {f"t{j}": 1 for j in range(1022)}}
    assert features_after(rows) == ["a", "b", "late"]


@pytest.mark.parametrize(("names", "most"), [(10**9, 2), (100_000, 10), (5000, 100)])
def test_junk_fields_that_trickle_in_take_little_room(names, most):
    junk = np.random.default_rng(0).integers(names, size=20_000)
    learner = Majority()
    for i, name in enumerate(junk.tolist()):
        learner.learn_one({"a": 1.0, f"j{name}": 1.0} | ({"late": 1.0} if i > 19_000 else {}), 1)
    found = [feature.name for feature in learner.schema.features]
    assert {"a", "late"} <= set(found)
    assert len(found) <= most
    assert learner.schema.encoder.nbytes < 1_500_000


def test_fields_that_vanish_make_way_at_the_limit():
    learner, wide = Majority(), {f"old{j}": np.ones(300) for j in range(MAX_FEATURES - 1)}
    learner.learn_many(wide | {"a": np.ones(300)}, [1] * 300)
    with pytest.warns(UserWarning, match="at most 1,024 features"):
        learner.learn_one({"a": 1, "new": 1}, 1)
    learner.learn_many([{"a": 1, "new": 1}] * 700, [1] * 700)
    assert [feature.name for feature in learner.schema.features] == ["a", "new"]


@pytest.mark.parametrize("names", [90, 300])
def test_one_hot_fields_all_become_features(names):
    ones = np.random.default_rng(0).integers(names, size=100 * names).tolist()
    assert len(features_after([{f"f{one}": 1} for one in ones])) > 0.97 * names


def test_fields_that_come_and_go_in_blocks_or_are_left_out_for_a_while_stay():
    blocks = [{f"t{i // 300 % 3}_{j}": 1 for j in range(10)} for i in range(7200)]
    learner = Majority()
    learner.learn_many(blocks + [{"t0_0": 1}] * 5000, [1] * 12_200)
    assert learner.schema.encoder.next_serial == len(learner.schema.features) == 30


def test_sparse_real_fields_and_those_in_an_outage_stay():
    enriched, random = {f"e{j}": 1 for j in range(20)}, np.random.default_rng(0)
    rows = [{f"hour{i % 24}": 1} | (enriched if i < 12_000 else {}) for i in range(20_000)]
    for row in random.choice(len(rows), 400):
        rows[row]["error"] = "E1"
    assert len(features_after(rows)) == 24 + 20 + 1
