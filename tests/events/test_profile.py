from datetime import datetime, timedelta

import numpy as np
import pytest

from driftline.events.profile import Field

DAYS = [datetime(2026, 1, 1, 9) + timedelta(days=n // 3) for n in range(120)]
WRITTEN = np.full(len(DAYS), 1_780_000_000_000)


@pytest.mark.parametrize(
    "spelling",
    ["%d/%m/%Y", "%m/%d/%y %H:%M", "%d.%m.%Y", "%d %b %Y", "%A, %B %d, %Y", "%Y%m%d"],
)
def test_a_date_in_any_spelling_is_left_out_but_never_read_as_the_event_time(spelling):
    field = Field("date", [day.strftime(spelling) for day in DAYS])
    assert field.is_time_like(WRITTEN)
    assert not field.is_event_time(WRITTEN)


def test_a_date_with_its_year_first_is_read_with_slashes_too():
    assert Field("date", [day.strftime("%Y/%m/%d") for day in DAYS]).is_event_time(WRITTEN)


def test_a_spreadsheets_day_number_is_time_like_only_under_such_a_name():
    cells = [str(46_023 + n // 3) for n in range(120)]
    assert Field("order_date", cells).is_time_like(WRITTEN)
    assert not Field("salary", cells).is_time_like(WRITTEN)


@pytest.mark.parametrize("cell", ["1.2.13", "10.1.20.30", "12-34-56", "May", "3/4", "14"])
def test_versions_addresses_and_parts_of_a_date_stay_features(cell):
    assert not Field("day", [cell] * 120).is_time_like(WRITTEN)


@pytest.mark.parametrize(
    ("name", "days", "is_time"),
    [
        ("order_date", [19_700] * 60 + [19_701] * 60, True),
        ("order_date", [19_700] * 120, True),
        ("days_since_launch", range(120), True),
        ("day", [n // 4 for n in range(120)], False),
        ("day_of_year", range(120), False),
        ("days_late", [n * 7 % 120 for n in range(120)], False),
    ],
)
def test_a_rising_count_of_days_is_time_like_but_a_cycle_is_not(name, days, is_time):
    field = Field(name, list(map(str, days)))
    assert field.is_time_like(WRITTEN) == is_time
    assert not (is_time and field.is_event_time(WRITTEN))


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("x", ["1", "2.5", None], "numeric"),
        ("x", ["red", "blue"], "categorical"),
        ("x", ["1"] * 99 + ["unknown"], None),
        ("x", ["red"] * 99 + ["1"], None),
        ("zip", ["90210", "SW1"], "categorical"),
        ("x", ["007", "12"], "categorical"),
        ("x", ["8944500000000000000", "8944500000000000001"], "categorical"),
        ("x", [str(int(1.5e20)), str(int(2.7e20))], "numeric"),
    ],
)
def test_only_a_pure_field_or_a_code_has_a_type_to_declare(name, cells, kind):
    assert Field(name, cells).kind == kind


def test_measurements_among_words_are_not_taken_for_ids():
    cells = ["unknown" if n % 4 == 0 else f"{n * 37 % 120}.5" for n in range(120)]
    assert Field("x", cells).id_likeness() is None
