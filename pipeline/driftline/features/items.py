"""The list items that go with the label become features, so that trees can combine them."""

import math

import numpy as np

from driftline.features.history import NO_KEY, Activity, model_key
from driftline.features.table import (
    ABSENT,
    PINNED,
    PRIORITY,
    KeyedTable,
    find_row,
    pinned_row,
    row_of,
)
from driftline.features.tokens import Tokens
from driftline.kernels.arrays import F64, F64x2
from driftline.kernels.compiler import inlined, kernel
from driftline.learners.steps import LEARN, PREDICT

MOST_ITEMS = 64
NO_ITEM = 0
_LABELS, _SUM, _PLACE, _FIRST_CLASS, ITEM_WORDS = range(2, 7)
"""An item's row sums how far its outcomes lie above the mean, and has its place plus one. A
model's row sums the outcomes, and has the number of places that are taken."""
_FEWEST_LABELS, _STANDARD_ERRORS = 20, 4.5


@kernel
def replay_items(table: KeyedTable, activity: Activity, tokens: Tokens, out: F64x2) -> None:
    """A place of `out` gets its item's token if the event has that, and otherwise `NO_ITEM`."""
    for step in range(len(activity.rows)):
        row = activity.rows[step]
        model, own = activity.models[row], tokens.hashes[tokens.starts[row] : tokens.stops[row]]
        totals = table.doubles[pinned_row(table, model_key(model, NO_KEY))]
        if activity.ops[step] & PREDICT:
            out[row, : int(totals[_PLACE])] = NO_ITEM
            for token in own:
                item = find_row(table, model_key(model, np.int64(token))) if token < 0 else ABSENT  # type: ignore[arg-type]
                if item != ABSENT and table.doubles[item, _PLACE]:
                    out[row, int(table.doubles[item, _PLACE]) - 1] = token
        if activity.ops[step] & LEARN and totals[_PLACE] < MOST_ITEMS:
            outcome = _count_label(totals, activity.outcomes[step], activity.classes[step])
            for token in own:
                if token < 0:
                    item = row_of(table, model_key(model, np.int64(token)))  # type: ignore[arg-type]
                    _count_item(table, item, totals, outcome)


@inlined
def _count_label(totals: F64, outcome: float, code: int) -> float:
    if not totals[_LABELS]:
        totals[_FIRST_CLASS] = code
    outcome = 1.0 * (code != totals[_FIRST_CLASS]) if math.isnan(outcome) else outcome
    totals[_LABELS] += 1
    totals[_SUM] += outcome
    return outcome


@inlined
def _count_item(table: KeyedTable, item: int, totals: F64, outcome: float) -> None:
    own, mean = table.doubles[item], totals[_SUM] / totals[_LABELS]
    if own[_PLACE]:
        return
    own[_LABELS] += 1
    own[_SUM] += outcome - mean
    table.words[item, PRIORITY] += 1
    # The one keeps a few labels of a rare class from looking significant.
    is_clear = own[_SUM] ** 2 > _STANDARD_ERRORS**2 * (own[_LABELS] * mean * (1 - mean) + 1)
    if is_clear and own[_LABELS] >= _FEWEST_LABELS and totals[_PLACE] < MOST_ITEMS:
        totals[_PLACE] += 1
        own[_PLACE], table.words[item, PRIORITY] = totals[_PLACE], PINNED
