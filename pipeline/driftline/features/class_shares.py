"""With three classes or more, each entity's share of each of its model's first eight classes."""

from driftline.features.history import NO_KEY, Activity, model_key
from driftline.features.table import ABSENT, PRIORITY, KeyedTable, find_row, pinned_row, row_of
from driftline.kernels.arrays import F32, F64, F64x3
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import add_up
from driftline.learners.steps import LEARN, PREDICT

MOST_CLASSES = 8
SHARE_WORDS = 2 + MOST_CLASSES // 2
_NUMBERS = 4
"""Where a row's 32-bit numbers start: a count for each class, or in one row a model's classes."""
_CLASSES_KEY = 2
_ENTITY_HORIZON, _MODEL_HORIZON, _PRIOR_LABELS = 100, 100_000, 3


@kernel
def replay_shares(table: KeyedTable, activity: Activity, out: F64x3) -> None:
    """`out` is by row, entity field and class."""
    for step in range(len(activity.rows)):
        row = activity.rows[step]
        model, keys = activity.models[row], activity.entities[row]
        codes = table.singles[pinned_row(table, model_key(model, _CLASSES_KEY))][_NUMBERS:]
        totals = table.singles[pinned_row(table, model_key(model, NO_KEY))][_NUMBERS:]
        if activity.ops[step] & PREDICT and codes[2]:
            for e in range(out.shape[1]):
                entity = find_row(table, model_key(model, keys[e])) if keys[e] else ABSENT
                if entity != ABSENT:
                    _read(table.singles[entity][_NUMBERS:], totals, codes, out[row, e])
        if activity.ops[step] & LEARN:
            place = _place_of(codes, activity.classes[step] + 1)
            _count(totals, place, _MODEL_HORIZON)
            for key in keys[: len(keys) * (codes[2] > 0)]:
                if key:
                    entity = row_of(table, model_key(model, key))
                    _count(table.singles[entity][_NUMBERS:], place, _ENTITY_HORIZON)
                    table.words[entity, PRIORITY] += 1


@inlined
def _place_of(codes: F32, code: int) -> int:
    """`MOST_CLASSES` for a class that there is no place for."""
    for place in range(MOST_CLASSES):
        if codes[place] == 0 or codes[place] == code:
            codes[place] = code
            return place
    return MOST_CLASSES


@inlined
def _count(counts: F32, place: int, horizon: int) -> None:
    for c in range(MOST_CLASSES):
        counts[c] = counts[c] * (1 - 1 / horizon) + (c == place)


@inlined
def _read(counts: F32, totals: F32, codes: F32, out: F64) -> None:
    labels, prior = add_up(counts) + _PRIOR_LABELS, _PRIOR_LABELS / add_up(totals)
    for c in range(MOST_CLASSES):
        if codes[c]:
            out[c] = (counts[c] + prior * totals[c]) / labels
