"""A condition must read as what it tests."""

import math

import numpy as np
import pytest

from driftline.events.schema import Feature
from driftline.learners.parts.wording import Condition, Sample


def just_below(value, dtype=np.float64):
    return float(np.nextafter(dtype(value), -np.inf))


@pytest.mark.parametrize(
    ("values", "above", "up_to", "text"),
    [
        ([0, 1, 2], -math.inf, 4e-9, "x <= 0"),
        ([0, 1, 2], -math.inf, just_below(1), "x <= 0"),
        ([-1, 0, 1], -0.3, math.inf, "x > -1"),
        ([0, 1, 2, np.nan], 0.4, 1.7, "x = 1"),
        ([0, 1, 2], 0.2, 0.6, "0.2 < x <= 0.6"),
        ([-0.5, 0, 2.5], -math.inf, just_below(0), "x < 0"),
        (np.float32([0.1, 2.5]), just_below(0.1, np.float32), 2.5, "0.1 <= x <= 2.5"),
        (np.float32([0.1, 2.5]), just_below(2.5, np.float32), 2.5, "x = 2.5"),
        (np.float32([0.1, 0.7]), -math.inf, float(np.float32(0.7)), "x <= 0.7"),
        ([0.1, 0.7], -math.inf, just_below(0.7), "x < 0.7"),
        ([48.8, 48.89], 48.85123, 48.85456, "48.8512 < x <= 48.8546"),
        ([1.8e12, 1.9e12], 1_800_000_000_500.5, math.inf, "x > 1800000000500"),
        ([0, 1e-300], -math.inf, 1e30, "x <= 1e+30"),
    ],
)
def test_a_threshold_is_rounded_to_suit_the_values_of_its_feature(values, above, up_to, text):
    cells = values if isinstance(values, np.ndarray) else np.array(values, float)
    condition = Condition(Feature("x", False), Sample.of(cells))
    condition.add(above, passed=False)
    condition.add(up_to, passed=True)
    assert str(condition) == text


def test_a_long_list_of_categories_is_cut_short_and_stays_one_condition():
    condition = Condition(Feature("x", True, categories=list("abcdefgh")))
    for code in range(7):
        condition.add(code, passed=False)
    assert str(condition) == "x not in {a, b, c, d, e, +2 more}"
