import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftline.events.rows import Column
from driftline.events.schema import Schema


def encoded(cells, cuts=(), **declared):
    """Each feature's values by name, the features known at each row, and the schema."""
    schema, parts = Schema(declared=declared), np.split(np.arange(len(cells)), sorted(cuts))
    tables = [
        schema.encode({"f": Column.of([cells[row] for row in part])}, len(part)) for part in parts
    ]
    rows = [row for table in tables for row in table.x]
    return by_name(schema, rows), [w for table in tables for w in table.widths], schema


def by_name(schema, rows):
    return {
        feature.name: [
            None if at >= len(row) or np.isnan(row[at])
            else feature.category(row[at]) if feature.categorical
            else row[at]
            for row in rows
        ]
        for at, feature in enumerate(schema.features)
    }  # fmt: skip


@pytest.mark.parametrize("spelt", [float, str])
def test_a_measurement_whose_first_value_is_a_word_is_learned_as_a_number(spelt):
    features, _, _ = encoded(["unknown", *(spelt(n + 0.5) for n in range(40)), "unknown"])
    assert features["f (number)"][-3:] == [38.5, 39.5, None]
    assert features["f"][-3:] == [None, None, "unknown"]


def test_codes_whose_first_value_is_a_number_are_learned_as_categories():
    features, _, _ = encoded([100, "A1", "B2", "n/a", "C3", "200", "A1"])
    assert features == {
        "f": [100, None, None, None, None, 200, None],
        "f (text)": [None, None, None, None, "C3", None, "A1"],
    }


@pytest.mark.parametrize(
    ("cells", "declared"),
    [
        ([1.5, *["error", "ERROR", "timeout"] * 50], {}),
        (["many", *[0, 1, 2, 3] * 50], {}),
        ([f"V{n}" if n % 3 == 0 else str(n) for n in range(200)], {}),
        ([1, "a", "b", "c", "d"], {"f": "numeric"}),
        (["a", *range(200)], {"f": "categorical"}),
    ],
)
def test_a_word_for_a_gap_a_list_of_codes_and_a_declared_type_make_no_twin(cells, declared):
    assert list(encoded(cells, **declared)[0]) == ["f"]


WORDS = st.sampled_from(["a", "A", "b", "c", "d", "n/a", "", "inf", None, True])
NUMBERS = st.integers(0, 10**6).flatmap(lambda n: st.sampled_from([n, n / 4, str(n)]))


@given(st.lists(st.one_of(WORDS, NUMBERS), max_size=8), st.lists(st.integers(0, 50), max_size=4))
def test_batch_cuts_and_reading_a_row_twice_move_no_twin(start, cuts):
    cells = [*start, *range(30), *start, "e"]
    features, widths, schema = encoded(cells)
    assert encoded(cells, cuts) == (features, widths, schema)
    single = Schema()
    rows = [[single.encode_one({"f": cell}) for _ in range(2)][1] for cell in cells]
    assert by_name(single, rows) == features
