from datetime import datetime, timedelta

import numpy as np
import pytest

from driftline.events.profile import Field

DAYS = [datetime(2026, 1, 1, 9) + timedelta(days=n // 3) for n in range(120)]
WRITTEN = np.full(len(DAYS), 1_780_000_000_000)


@pytest.mark.parametrize(
    "spelling",
    ["%d/%m/%Y", "%m/%d/%y %H:%M", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%A, %B %d, %Y", "%Y%m%d"],
)
def test_a_date_in_any_spelling_is_left_out_but_never_read_as_the_event_time(spelling):
    field = Field("date", [day.strftime(spelling) for day in DAYS])
    assert field.is_time_like(WRITTEN)
    assert not field.is_event_time(WRITTEN)


def test_a_spreadsheets_day_number_is_time_like_only_under_such_a_name():
    cells = [str(46_023 + n // 3) for n in range(120)]
    assert Field("order_date", cells).is_time_like(WRITTEN)
    assert not Field("salary", cells).is_time_like(WRITTEN)


@pytest.mark.parametrize("cell", ["1.2.13", "10.1.20.30", "12-34-56", "May", "3/4", "14"])
def test_versions_addresses_and_parts_of_a_date_stay_features(cell):
    assert not Field("day", [cell] * 120).is_time_like(WRITTEN)
