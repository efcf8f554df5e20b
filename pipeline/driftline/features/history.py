"""Replays a plan's events and labels, in order, over the tables of entities and windows.

An event's features are read before it is counted, and a label is counted at the step that
releases it to the learners. So nothing looks ahead.
"""

import math
from typing import NamedTuple

from driftline.config import MOST_MEANS
from driftline.features.entities import (
    COUNT_FEATURES,
    COUNTS,
    ENTITY_FEATURES,
    ENTITY_WORDS,
    HOURS,
    OWNER,
    SPANS_MS,
    USUAL_FEATURE,
    count_event,
    count_label,
    mean_outcome,
    read_labels,
    take_means,
)
from driftline.features.table import (
    ABSENT,
    PRIORITY,
    KeyedTable,
    add_row,
    find_row,
    new_table,
    next_candidate,
    row_of,
)
from driftline.features.windows import (
    DISTINCT,
    MODEL,
    PAIR_WORDS,
    WINDOW_WORDS,
    add_to_window,
    read_window,
    remove_from_window,
)
from driftline.kernels.arrays import F64, I64, F64x2, I64x2
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import mix
from driftline.kernels.state import State
from driftline.learners.steps import LEARN, PREDICT

NO_KEY = 0
# A model's row is an entity's, for all its events, with these words after it.
_CLOCK, _PREVIOUS, _SHORTEST_GAP, _LONGEST_GAP = range(ENTITY_WORDS, ENTITY_WORDS + 4)
_STEPS, _FAST_SPANS, _CLASSES, _FIRST, _SECOND, _MEANS = range(ENTITY_WORDS + 4, ENTITY_WORDS + 10)
_MODEL_WORDS = _MEANS + 2 * MOST_MEANS
_EVENTS_PER_SPAN = 200
"""A span under an hour is used from when the model first has so many events within it, unless
its times are too coarse, as dates are."""
_LEAST_LEAP_MS, _LEAP_GAPS = 10 * 86_400_000, 4
_OWNER_BITS = 2**24 - 1
"""An entity keeps so much of its model's number, by which one key's history can be told apart."""
_GRACE_MS = 600_000
"""An empty window is kept this much longer, for events that come out of order."""


class History(State):
    models: KeyedTable
    entities: KeyedTable
    windows: KeyedTable
    pairs: KeyedTable


def new_history() -> History:
    widths = _MODEL_WORDS, ENTITY_WORDS, WINDOW_WORDS, PAIR_WORDS
    return History(**dict(zip(History._fields, map(new_table, widths), strict=True)))


class Activity(NamedTuple):
    """A plan, as the history reads it. The first four are by step, and the rest by row."""

    rows: I64
    ops: I64
    outcomes: F64
    """What a rate averages. For NaN, whether the label differs from its model's first."""
    classes: I64
    models: I64
    times: I64
    entities: I64x2
    """A key for each entity field, or `NO_KEY`."""
    amounts: F64x2
    averaged: F64x2


class WindowInputs(NamedTuple):
    aggregates: I64
    spans: I64
    entities: I64x2
    """By row and window."""
    values: F64x2


@inlined
def model_key(model: int, key: int) -> int:
    return mix(key ^ mix(model)) | 1


@kernel
def replay(history: History, activity: Activity, windows: WindowInputs, out: F64x2) -> None:
    """A row of `out` gets the model's own features, each entity's, the means and the windows."""
    for step in range(len(activity.rows)):
        row = activity.rows[step]
        model = row_of(history.models, model_key(activity.models[row], NO_KEY))
        if activity.ops[step] & PREDICT:
            first_window = out.shape[1] - len(windows.spans)
            first_mean, own = first_window - activity.averaged.shape[1], history.models.words[model]
            before = own[_CLOCK]
            _take_event(history, model, activity, row, out[row][:first_mean])
            means, elapsed = history.models.doubles[model][_MEANS:], own[_CLOCK] - before
            take_means(means, elapsed, activity.averaged[row], out[row][first_mean:])
            for w in range(len(windows.spans)):
                out[row, first_window + w] = _take_window(history, activity, windows, row, w)
        if activity.ops[step] & LEARN:
            _take_label(history, model, activity, step)


@inlined
def _advance_clock(own: I64, time: int) -> int:
    """Gives the time to count the event at. One wrong clock must not age its entities' history.

    The clock moves only as far as two events in a row have come.
    """
    if not own[_STEPS]:
        own[_CLOCK] = own[_PREVIOUS] = time
    confirmed = min(time, own[_PREVIOUS])
    if confirmed > own[_CLOCK]:
        gap, own[_CLOCK] = confirmed - own[_CLOCK], confirmed
        own[_SHORTEST_GAP] = min(own[_SHORTEST_GAP], gap) if own[_SHORTEST_GAP] else gap
        own[_LONGEST_GAP] = max(own[_LONGEST_GAP], gap)
    own[_PREVIOUS] = time
    is_leap = time - own[_CLOCK] > max(_LEAST_LEAP_MS, _LEAP_GAPS * own[_LONGEST_GAP])
    return int(own[_CLOCK]) if is_leap else time


@inlined
def _noise(own: I64) -> int:
    own[_STEPS] += 1
    return mix(own[_STEPS])


@kernel
def _take_event(history: History, model: int, activity: Activity, row: int, out: F64) -> None:
    totals, entities, own = history.models, history.entities, history.models.words[model]
    time = _advance_clock(own, activity.times[row])
    noise, prior, amounts = _noise(own), mean_outcome(totals, model), activity.amounts[row]
    first_span = HOURS - own[_FAST_SPANS]
    read_labels(totals, model, own[_CLOCK], first_span, prior, out)
    count_event(totals, model, own[_CLOCK], 0, amounts[:0], noise, out)
    out[COUNT_FEATURES : COUNT_FEATURES + first_span] = math.nan
    if first_span and totals.singles[model, COUNTS + first_span - 1] >= _EVENTS_PER_SPAN:
        own[_FAST_SPANS] += 0 < 2 * own[_SHORTEST_GAP] < SPANS_MS[first_span - 1]
    for e in range(len(out) // ENTITY_FEATURES - 1):
        if activity.entities[row, e] == NO_KEY:
            continue
        key = model_key(activity.models[row], activity.entities[row, e])
        entity, features = find_row(entities, key), out[(e + 1) * ENTITY_FEATURES :]
        if entity == ABSENT:
            entity = add_row(entities, key, ABSENT)
            entities.singles[entity, OWNER] = activity.models[row] & _OWNER_BITS
        read_labels(entities, entity, time, first_span, prior, features)
        count_event(entities, entity, time, first_span, amounts, noise, features)
        if own[_CLASSES] <= 2:
            features[USUAL_FEATURE] = math.nan


@kernel
def _take_label(history: History, model: int, activity: Activity, step: int) -> None:
    own, row, code = history.models.words[model], activity.rows[step], activity.classes[step]
    if own[_CLASSES] < 2 and (not own[_CLASSES] or code != own[_FIRST]):
        own[_FIRST + own[_CLASSES]] = code
        own[_CLASSES] += 1
    elif code != own[_FIRST] and code != own[_SECOND]:
        own[_CLASSES] = 3
    outcome = activity.outcomes[step]
    outcome = 1.0 * (code != own[_FIRST]) if math.isnan(outcome) else outcome
    first_span, noise = HOURS - own[_FAST_SPANS], _noise(own)
    count_label(history.models, model, own[_CLOCK], first_span, outcome, code, noise)
    for key in activity.entities[row]:
        entity = find_row(history.entities, model_key(activity.models[row], key)) if key else ABSENT
        if entity != ABSENT:
            count_label(history.entities, entity, own[_CLOCK], first_span, outcome, code, noise)


@kernel
def _take_window(
    history: History, activity: Activity, windows: WindowInputs, row: int, w: int
) -> float:
    if windows.entities[row, w] == NO_KEY:
        return math.nan
    table, model, time = history.windows, activity.models[row], activity.times[row]
    aggregate, over, value = windows.aggregates[w], windows.spans[w], windows.values[row, w]
    key = model_key(model, windows.entities[row, w])
    entity = _expiring_row(history, table, key, model)
    before = read_window(table, entity, aggregate, over, time)
    if math.isnan(value):
        return before
    if aggregate == DISTINCT:
        pair = _expiring_row(history, history.pairs, model_key(key, int(value)), model)
        expiry = history.pairs.words[pair, PRIORITY]
        if expiry:
            remove_from_window(table, entity, over, expiry - over, time)
        history.pairs.words[pair, PRIORITY] = time + over
    add_to_window(table, entity, aggregate, over, time, value)
    return before


@kernel
def _expiring_row(history: History, table: KeyedTable, key: int, model: int) -> int:
    """A new key takes the row of one whose window is empty by its own model's clock."""
    row = find_row(table, key)
    if row != ABSENT:
        return row
    for _ in range(min(table.size, 2)):
        candidate = next_candidate(table)
        owner = find_row(history.models, model_key(table.words[candidate, MODEL], NO_KEY))
        age = history.models.words[owner, _CLOCK] - table.words[candidate, PRIORITY]
        if age > _GRACE_MS:
            row = candidate
            break
    row = add_row(table, key, row)
    table.words[row, MODEL] = model
    return row
