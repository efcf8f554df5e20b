"""Chooses fields and derived features from a sample, for `init` and `backtest`."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from driftline.config import MOST_NAMES, Features
from driftline.events.profile import (
    Field,
    is_named_as_amount,
    is_named_as_entity,
    reason_to_leave_out,
)
from driftline.events.rows import Column, Rows
from driftline.events.times import NO_TIME, parse_times
from driftline.events.values import as_text
from driftline.features.entities import MOST_AMOUNTS
from driftline.features.extractor import id_keys
from driftline.features.history import NO_KEY
from driftline.features.tokens import list_items
from driftline.kernels.arrays import F64, I64

_MOST_ENTITIES = 6
_FEW_VALUES, _SOME_VALUES, _MANY_VALUES, _TOO_MANY_CATEGORIES = 3, 20, 100, 1000
_HOUR_MS = 3_600_000


@dataclass
class Choice:
    features: Features
    left_out: dict[str, str]
    """The fields that are no features as they stand, and why. Some are sources of derived ones."""

    def sentence(self) -> str | None:
        features, found = self.features, []
        for names, kind in (
            (features.dates, "the distance from"),
            (features.entities, "the history of"),
            (features.amounts, "each entity's usual"),
            (features.text, "the words of"),
            (features.lists, "the items of"),
        ):
            found += [f"{kind} {', '.join(map(repr, names))}"] if names else []
        found = ["the calendar"] * features.calendar + found
        return f"Derived features: {'; '.join(found)}." if found else None


class _Tally(NamedTuple):
    keys: I64
    values: int
    distinct: int


def raw_choice(fields: list[Field], written: I64, label: Field | None) -> Choice:
    """With no derived features, which only a learner has a use for."""
    reasons = {field.name: reason_to_leave_out(field, written, label) for field in fields}
    return Choice(Features(), {name: reason for name, reason in reasons.items() if reason})


def choose(
    fields: list[Field], parts: list[Rows], times: I64 | None, written: I64, label: Field | None
) -> Choice:
    """`fields` are profiles of some or all of the rows of `parts`.

    `times` are those rows' event times if a field has them, and `written` their timestamps.
    """
    left_out = raw_choice(fields, written, label).left_out
    fields = [f for f in fields if not (f.name in left_out and label and f.leak(label))]
    timed = [f for f in fields if f.name in left_out and f.is_time_like(written)]
    dates = [f.name for f in timed if times is not None and _is_other_date(f, times)][:MOST_NAMES]
    plain = [field for field in fields if field not in timed]
    lists = [field.name for field in plain if _is_list(field)][:MOST_NAMES]
    text = [field.name for field in plain if field.name not in lists and _is_text(field)]
    text = text[:MOST_NAMES]
    tallies = _repeating([f for f in plain if f.name not in lists and _may_be_entity(f)], parts)
    wanted = [
        field.name
        for field in plain
        if field.name in tallies and _is_entity(field, tallies[field.name], text, times is not None)
    ]
    entities = _best_entities({name: tallies[name] for name in wanted}, text)
    for name in entities:
        if name in left_out or tallies[name].distinct > _TOO_MANY_CATEGORIES:
            left_out[name] = "an id that repeats: its history is used instead"
    left_out |= dict.fromkeys(dates, "a date: its distance from the event time is used instead")
    left_out |= dict.fromkeys(text, "text: its words are used instead")
    left_out |= dict.fromkeys(lists, "a list: its items are used instead")
    unfit = {*left_out, *entities, *(field.name for field in fields if field.is_code)}
    features = Features(
        calendar=times is not None,
        dates=dates,
        entities=entities,
        amounts=_amounts(parts, unfit) if entities else None,
        text=text,
        lists=lists,
    )
    return Choice(features, left_out)


def _is_other_date(field: Field, times: I64) -> bool:
    """Not a copy of the event time, such as when the record was stored."""
    dates = parse_times(field.cells)
    known = dates != NO_TIME
    if field.counts_days or known.sum() < 0.9 * len(field.values):
        return False
    return bool(np.quantile(np.abs(dates - times)[known], 0.9) > _HOUR_MS)


def _is_list(field: Field) -> bool:
    if sum(value.startswith("[") for value in field.values) >= 0.9 * len(field.values):
        return True
    joined = sum(any(mark in value for mark in ",;|") for value in field.values)
    if joined < 0.3 * len(field.values) or len(field.distinct) < 20:
        return False
    items = {as_text(item) for value in field.distinct for item in list_items(value)}
    return len(items) < len(field.distinct) / 2


def _is_text(field: Field) -> bool:
    """Several words, and too many different values for categories."""
    is_varied = len(field.texts) > min(_MANY_VALUES, max(len(field.values) / 2, 10))
    if not is_varied:
        return False
    # Chinese, Japanese and Thai are written without spaces.
    wordy = sum(
        " " in text.strip() or (len(text) > 5 and text[0] >= "\u0e00") for text in field.texts
    )
    return wordy > len(field.distinct) / 2


def _may_be_entity(field: Field) -> bool:
    return bool(field.texts or field.is_code or is_named_as_entity(field.name))


def _is_entity(field: Field, tally: _Tally, text: list[str], has_time: bool) -> bool:
    """In event time, a small category also has a history: an airport is having a bad day."""
    if field.name in text:
        return tally.distinct < tally.values / 2
    if len(field.numbers) and not field.is_whole:
        return False
    is_id = field.is_named_as_id or is_named_as_entity(field.name)
    if field.kind != "categorical":
        return tally.distinct > _MANY_VALUES and (is_id or len(field.texts) > _MANY_VALUES)
    return tally.distinct >= (_FEW_VALUES if has_time or is_id else _MANY_VALUES)


def _best_entities(tallies: dict[str, _Tally], text: list[str]) -> list[str]:
    """Small categories alone are learned as they stand, which gives plainer rules."""
    if all(tally.distinct < _SOME_VALUES for tally in tallies.values()):
        return []
    chosen: list[str] = []
    for name in sorted(tallies, key=lambda name: (name in text, -tallies[name].distinct)):
        if len(chosen) < _MOST_ENTITIES and not any(
            _are_one(tallies[name], tallies[c]) for c in chosen
        ):
            chosen.append(name)
    return chosen


def _are_one(one: _Tally, other: _Tally) -> bool:
    """As a shop's id and its name are."""
    return len(np.unique(one.keys + other.keys)) <= 1.1 * min(one.distinct, other.distinct)


def _repeating(fields: list[Field], parts: list[Rows]) -> dict[str, _Tally]:
    """Those with a value in two records that differ. A record that was sent twice shows nothing."""
    keys = {
        field.name: np.concatenate(
            [id_keys(r.columns.get(field.name), field.name, r.size) for r in parts]
        )
        for field in fields
    }
    if not keys:
        return {}
    records = sum(keys.values()) + np.concatenate(list(map(_number_digests, parts)))
    tallies = {}
    for name, own in keys.items():
        present = own != NO_KEY
        if (distinct := len(np.unique(own[present]))) < len(np.unique(records[present])):
            tallies[name] = _Tally(own, int(present.sum()), distinct)
    return tallies


def _number_digests(rows: Rows) -> I64:
    numbers = (column.numbers for column in rows.columns.values() if column.numbers is not None)
    return sum(
        (np.nan_to_num(own).view(np.int64) for own in numbers), np.zeros(rows.size, np.int64)
    )


def _amounts(parts: list[Rows], unfit: set[str]) -> list[str]:
    """Those named as amounts, or else the one that most looks like money: it has a long tail."""
    names = dict.fromkeys(name for rows in parts for name in rows.columns if name not in unfit)
    skews = {}
    for name in names:
        numbers = np.concatenate([_finite(rows.columns.get(name, Column())) for rows in parts])
        if len(np.unique(numbers)) > 20 and (median := np.median(numbers)) > 0:
            skews[name] = numbers.mean() / median * (numbers % 1 != 0).any()
    ranked = sorted(skews, key=lambda name: -skews[name])
    named = [name for name in ranked if is_named_as_amount(name)][:MOST_AMOUNTS]
    return named or [name for name in ranked[:1] if skews[name] > 1.1]


def _finite(column: Column) -> F64:
    return np.zeros(0) if column.numbers is None else column.numbers[np.isfinite(column.numbers)]
