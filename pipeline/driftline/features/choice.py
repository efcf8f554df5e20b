"""Chooses fields and derived features from a sample, for `init` and `backtest`."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from driftline.config import MOST_MEANS, MOST_NAMES, Features
from driftline.events import naming
from driftline.events.profile import Field, reason_to_leave_out
from driftline.events.rows import Column, Rows
from driftline.events.times import NO_TIME, parse_times
from driftline.events.values import LARGEST_NUMBER, as_text
from driftline.features.entities import MOST_AMOUNTS
from driftline.features.extractor import id_keys
from driftline.features.history import NO_KEY
from driftline.features.tokens import list_items
from driftline.kernels.arrays import F64, I64

_MOST_ENTITIES = 6
_FEW_VALUES, _SOME_VALUES, _MANY_VALUES, _TOO_MANY_CATEGORIES = 10, 20, 100, 1000
_HOUR_MS = 3_600_000
_PERSISTENCE = 0.3
LONG_NUMBER = 1e6
"""A measurement of this size is either round, or never the same twice."""
_TWO_WORDS = re.compile(r"[^\W\d_]\S*\s+\S|\S\s+[^\W\d_]")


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
            (features.recent_means, "the recent mean of"),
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
    fields: list[Field],
    parts: list[Rows],
    unused: Collection[str],
    times: I64 | None,
    written: I64,
    label: Field | None,
) -> Choice:
    """`fields` are profiles of some or all of the rows of `parts`, but for the `unused` columns.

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
    for field in (field for field in plain if field.name in wanted):
        is_large = field.name in left_out or tallies[field.name].distinct > _TOO_MANY_CATEGORIES
        if field.name in entities and (is_large or field.kind == "numeric"):
            left_out[field.name] = "an id that repeats: its history is used instead"
        elif is_large:
            left_out[field.name] = "an id that adds little to those whose history is used"
    for field in (f for f in timed if times is not None and _is_later_outcome(f, times)):
        left_out[field.name] = "a later time, which by its name is known only after the event"
    left_out |= dict.fromkeys(dates, "a date: its distance from the event time is used instead")
    left_out |= dict.fromkeys(text, "text: its words are used instead")
    left_out |= dict.fromkeys(lists, "a list: its items are used instead")
    unfit = {*unused, *left_out, *entities, *(field.name for field in fields if field.is_code)}
    numbers = _quantities(parts, unfit) if entities else {}
    features = Features(
        calendar=times is not None,
        dates=dates,
        entities=entities,
        amounts=_amounts(numbers) if entities else None,
        recent_means=_persistent(numbers) if times is not None else [],
        text=text,
        lists=lists,
    )
    return Choice(features, left_out)


def _is_other_date(field: Field, times: I64) -> bool:
    """Not a copy of the event time, such as when the record was stored, and not an outcome."""
    dates = parse_times(field.cells)
    known = (dates != NO_TIME) & (times != NO_TIME)
    if (
        field.counts_days
        or _is_later_outcome(field, times)
        or known.sum() < 0.5 * len(field.values)
    ):
        return False
    return bool(np.quantile(np.abs(dates - times)[known], 0.9) > _HOUR_MS)


def _is_later_outcome(field: Field, times: I64) -> bool:
    is_later = (parse_times(field.cells) > times) & (times != NO_TIME)
    return naming.is_outcome(field.name) and is_later.sum() > 0.05 * len(field.values)


def _is_list(field: Field) -> bool:
    if sum(value.startswith(("[", "('")) for value in field.values) >= 0.9 * len(field.values):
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
        bool(_TWO_WORDS.search(text)) or (len(text) > 5 and text[0] >= "\u0e00")
        for text in field.texts
    )
    return wordy > len(field.distinct) / 2


def _may_be_entity(field: Field) -> bool:
    return not field.is_clock and bool(field.texts or field.is_code or _is_numeric_id(field))


def _is_numeric_id(field: Field) -> bool:
    """By its name, or since its numbers are long and not round."""
    if not field.is_whole or naming.is_amount(field.name):
        return False
    numbers = np.nan_to_num(field.numbers, posinf=0, neginf=0)  # flight 9E3611 reads as infinity
    is_long = np.median(numbers) >= LONG_NUMBER and (numbers % 10 != 0).mean() > 0.6
    return bool(naming.is_entity(field.name) or is_long)


def _is_entity(field: Field, tally: _Tally, text: list[str], has_time: bool) -> bool:
    """In event time, a category also has a history: an airline is having a bad day."""
    if field.name in text:
        return tally.distinct < tally.values / 2
    if len(field.numbers) and not field.is_whole:
        return False
    is_id = field.is_named_as_id or naming.is_entity(field.name)
    if field.kind != "categorical":
        return tally.distinct > _MANY_VALUES and (
            _is_numeric_id(field) or len(field.texts) > _MANY_VALUES
        )
    return tally.distinct >= (_FEW_VALUES if has_time or is_id else _MANY_VALUES)


def _best_entities(tallies: dict[str, _Tally], text: list[str]) -> list[str]:
    """Small categories alone are learned as they stand, which gives plainer rules."""
    if all(tally.distinct < _SOME_VALUES for tally in tallies.values()):
        return []
    chosen: list[str] = []
    for name in sorted(tallies, key=lambda name: (name in text, -tallies[name].distinct)):
        own, others = tallies[name], [tallies[other] for other in chosen]
        # A shop's id tells its name. It also tells its kind, but that has far fewer values.
        told = [other for other in others if _tells(other, own)]
        if not any(name in text or _tells(own, other) for other in told):
            chosen.append(name)
    return chosen[:_MOST_ENTITIES]


def _tells(one: _Tally, other: _Tally) -> bool:
    return len(np.unique(one.keys + other.keys)) <= 1.1 * one.distinct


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
    records = np.concatenate(list(map(_record_digests, parts)))
    tallies = {}
    for name, own in keys.items():
        present = own != NO_KEY
        if (distinct := len(np.unique(own[present]))) < len(np.unique(records[present])):
            tallies[name] = _Tally(own, int(present.sum()), distinct)
    return tallies


def _record_digests(rows: Rows) -> I64:
    digests = np.zeros(rows.size, np.int64)
    for name, column in rows.columns.items():
        digests *= 31
        if column.texts:
            digests += id_keys(Column(texts=column.texts), name, rows.size)
        if column.numbers is not None:
            digests += np.nan_to_num(column.numbers).view(np.int64)
    return digests


def _quantities(parts: list[Rows], unfit: set[str]) -> dict[str, F64]:
    names = dict.fromkeys(name for rows in parts for name in rows.columns if name not in unfit)
    numbers = {
        name: np.concatenate([_finite(rows.columns.get(name, Column())) for rows in parts])
        for name in names
    }
    return {name: own for name, own in numbers.items() if len(own) > 100 and np.ptp(own)}


def _persistent(quantities: dict[str, F64]) -> list[str]:
    """Those that are alike in neighbouring events, as the weather is, and are not the calendar."""
    likeness = {}
    for name, numbers in quantities.items():
        clipped = numbers.clip(*np.quantile(numbers, [0.001, 0.999]))
        if clipped.var() and not naming.is_calendar(name):
            likeness[name] = 1 - np.diff(clipped).var() / (2 * clipped.var())
    ranked = sorted(likeness, key=lambda name: -likeness[name])[:MOST_MEANS]
    return [name for name in ranked if likeness[name] > _PERSISTENCE]


def _amounts(quantities: dict[str, F64]) -> list[str]:
    """Those named as amounts, or else the one that most looks like money: it has a long tail."""
    skews = {
        name: numbers.mean() / median * (numbers % 1 != 0).any()
        for name, numbers in quantities.items()
        if len(np.unique(numbers)) > 20
        and (numbers < 0).mean() < 0.2
        and (median := np.median(numbers)) > 0
    }
    ranked = sorted(skews, key=lambda name: -skews[name])
    named = [name for name in ranked if naming.is_amount(name)][:MOST_AMOUNTS]
    return named or [
        name
        for name in ranked[:1]
        if skews[name] > 1.1 and len(np.unique(quantities[name])) > _MANY_VALUES
    ]


def _finite(column: Column) -> F64:
    return (
        np.zeros(0)
        if column.numbers is None
        else column.numbers[np.abs(column.numbers) <= LARGEST_NUMBER]
    )
