"""An entity's history, as exponentially decayed counters in one row of a `KeyedTable`."""

import math

import numpy as np

from driftline.events.values import LARGEST_NUMBER
from driftline.features.table import PRIORITY, KeyedTable
from driftline.kernels.arrays import F32, F64
from driftline.kernels.compiler import inlined, kernel

SPAN_NAMES = ("10s", "5m", "3h", "3d", "30d", "1y")
"""After its span, a weight has fallen to 1/e. Counts lack the last, and rates the first."""
SPANS_MS = (1e4, 3e5, 1.08e7, 2.592e8, 2.592e9, 3.1536e10)
_MINUTES, HOURS, MONTH, YEAR = 1, 2, 4, 5
MOST_AMOUNTS = 2

# A row's 64-bit words, and then its 32-bit numbers.
_LAST_EVENT, _LAST_LABEL = 2, 3
OWNER, COUNTS, _LABELS, _OUTCOMES, AMOUNTS, _USUAL_LABEL, _LEAD = 8, 9, 13, 18, 24, 28, 29
"""Counters are found by adding their span's number."""
ENTITY_WORDS = 15

# An entity's features.
COUNT_FEATURES, RATE_FEATURES, GAP_FEATURE, USUAL_FEATURE, AMOUNT_FEATURES = 0, 4, 10, 11, 12
ENTITY_FEATURES = AMOUNT_FEATURES + MOST_AMOUNTS

_PRIOR_LABELS = 3.0
"""A rate is smoothed as if the entity had so many more labels, at its model's mean."""
_LEAST_WEIGHT = 0.05
"""With less, a rate is missing. It would be the model's mean, from which trees read the date."""
_MOST_AMOUNTS_AVERAGED = 200
_LONGEST_LEAD = 8
_DROPPED_BITS = 2**29 - 1


def feature_names(entity: str, amounts: list[str]) -> dict[int, str]:
    names = {COUNT_FEATURES + s: f"count({entity}, {SPAN_NAMES[s]})" for s in range(YEAR)}
    spans = range(_MINUTES, YEAR + 1)
    names |= {RATE_FEATURES + s: f"label_rate({entity}, {SPAN_NAMES[s]})" for s in spans}
    names |= {GAP_FEATURE: f"seconds_since({entity})", USUAL_FEATURE: f"usual_label({entity})"}
    return names | {AMOUNT_FEATURES + a: f"{n} / usual({entity})" for a, n in enumerate(amounts)}


@inlined
def _decay(elapsed: int, span: int) -> float:
    ratio = elapsed / SPANS_MS[span]
    return 1.0 if ratio <= 0 else 0.0 if ratio > 50 else math.exp(-ratio)


@inlined
def _rounded(value: float, noise: int) -> float:
    """To float32, up or down at random. To the nearest, a counter would stick at 2**24."""
    bits = np.float64(value).view(np.int64) + (noise & _DROPPED_BITS)
    return np.int64(bits & ~_DROPPED_BITS).view(np.float64)


@inlined
def mean_outcome(table: KeyedTable, row: int) -> float:
    """NaN before any label."""
    return float(table.singles[row, _OUTCOMES + YEAR] / table.singles[row, _LABELS + YEAR])


@kernel
def read_labels(
    table: KeyedTable, row: int, time: int, first_span: int, prior: float, out: F64
) -> None:
    own, elapsed = table.singles[row], time - table.words[row, _LAST_LABEL]
    for span in range(max(first_span, _MINUTES), YEAR + 1):
        decay = _decay(elapsed, span)
        labels, outcomes = own[_LABELS + span] * decay, own[_OUTCOMES + span] * decay
        if labels >= _LEAST_WEIGHT:
            out[RATE_FEATURES + span] = (outcomes + _PRIOR_LABELS * prior) / (
                labels + _PRIOR_LABELS
            )
    out[USUAL_FEATURE] = own[_USUAL_LABEL] if own[_LABELS + YEAR] else math.nan


@kernel
def count_event(
    table: KeyedTable, row: int, time: int, first_span: int, amounts: F64, noise: int, out: F64
) -> None:
    """Write the counts before this event to `out`, and then count it."""
    own, last = table.singles[row], table.words[row, _LAST_EVENT]
    is_new = own[COUNTS + MONTH] == 0
    for span in range(first_span, YEAR):
        out[COUNT_FEATURES + span] = count = own[COUNTS + span] * _decay(time - last, span)
        own[COUNTS + span] = _rounded(count + 1, noise)
    out[GAP_FEATURE] = math.nan if is_new else max(time - last, 0) / 1000
    for a in range(len(amounts)):
        out[AMOUNT_FEATURES + a] = _compare(own[AMOUNTS + 2 * a :], amounts[a])
    table.words[row, _LAST_EVENT] = time if is_new else max(time, last)
    _prioritise(table, row)


@inlined
def _compare(usual: F32, amount: float) -> float:
    """An amount over the mean size so far. `usual` holds that mean, and of how many it is."""
    if not abs(amount) <= LARGEST_NUMBER:
        return math.nan
    mean, usual[1] = np.float64(usual[0]), min(usual[1] + 1, _MOST_AMOUNTS_AVERAGED)
    usual[0] += (abs(amount) - mean) / usual[1]
    return float(amount / mean) if mean else math.nan


@kernel
def take_means(state: F64, elapsed: int, numbers: F64, out: F64) -> None:
    """Write each number's mean over the last hours to `out`, and then add this event's."""
    decay = _decay(elapsed, HOURS)
    for n in range(len(numbers)):
        mean, weight = state[2 * n], state[2 * n + 1]
        out[n] = mean if weight else math.nan
        if not math.isnan(numbers[n]):
            state[2 * n + 1] = weight * decay + 1
            state[2 * n] += (numbers[n] - mean) / state[2 * n + 1]
        elif weight:
            state[2 * n + 1] = max(weight * decay, _LEAST_WEIGHT)


@kernel
def count_label(
    table: KeyedTable, row: int, time: int, first_span: int, outcome: float, code: int, noise: int
) -> None:
    own, elapsed = table.singles[row], time - table.words[row, _LAST_LABEL]
    for span in range(max(first_span, _MINUTES), YEAR + 1):
        decay = _decay(elapsed, span)
        own[_LABELS + span] = _rounded(own[_LABELS + span] * decay + 1, noise)
        own[_OUTCOMES + span] = _rounded(own[_OUTCOMES + span] * decay + outcome, noise)
    table.words[row, _LAST_LABEL] = time
    # Boyer and Moore's majority vote, with a limit on the lead so that it follows a change.
    if own[_LEAD] == 0:
        own[_USUAL_LABEL] = code
    own[_LEAD] = min(own[_LEAD] + (1 if own[_USUAL_LABEL] == code else -1), _LONGEST_LEAD)


@inlined
def _prioritise(table: KeyedTable, row: int) -> None:
    """By when its count for the month will have decayed to one event."""
    lifetime = SPANS_MS[MONTH] * math.log(table.singles[row, COUNTS + MONTH])
    table.words[row, PRIORITY] = table.words[row, _LAST_EVENT] + int(lifetime)
