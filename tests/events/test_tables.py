from datetime import timedelta

import numpy as np
import pytest

from driftline.errors import InputError
from driftline.events.rows import as_label
from driftline.events.tables import columns_of

WAITS = [timedelta(days=1, milliseconds=500), None]
CODES = [8944500000000000001, None]


def cells(table):
    return {name: column.as_texts().cells() for name, column in columns_of(table)[0].items()}


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_a_duration_is_seconds_and_nat_is_missing(unit):
    array = np.array(WAITS, f"timedelta64[{unit}]")
    for waits in WAITS, array, list(array):
        numbers = columns_of({"wait": waits})[0]["wait"].numbers
        np.testing.assert_array_equal(numbers, [86_400.5, np.nan])
    assert cells([{"at": np.datetime64("NaT", unit)}]) == {"at": [None]}


def test_a_duration_in_years_has_their_mean_length():
    assert cells({"age": np.array([1], "timedelta64[Y]")}) == {"age": ["31556952"]}


def test_a_pandas_frame_keeps_its_durations_codes_and_gaps():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(
        {
            "wait": WAITS,
            "sim": pd.array(CODES, "Int64"),
            "shop": pd.array(["a", None], "string"),
            "new": pd.array([True, None], "boolean"),
            "at": [pd.NaT, pd.NaT],
        }
    )
    first = {"wait": "86400.5", "sim": str(CODES[0]), "shop": "a", "new": "true", "at": None}
    arrow = frame.convert_dtypes(dtype_backend="pyarrow")
    for table in frame, arrow, frame.to_dict("records"), frame.astype({"sim": "category"}):
        assert cells(table) == {name: [cell, None] for name, cell in first.items()}
    assert as_label(pd.NA) is as_label(pd.NaT) is None


def test_columns_of_one_name_are_refused_by_that_name():
    frame = pytest.importorskip("pandas").DataFrame([[1, 2, 3]], columns=["7", "x", "7"])
    for table in frame, {7: [1], "7": [2]}:
        with pytest.raises(InputError, match="Several columns are named '7'"):
            columns_of(table)


def test_a_polars_frame_keeps_its_durations_codes_and_gaps():
    frame = pytest.importorskip("polars").DataFrame({"wait": WAITS, "sim": CODES})
    assert cells(frame) == {"wait": ["86400.5", None], "sim": [str(CODES[0]), None]}
