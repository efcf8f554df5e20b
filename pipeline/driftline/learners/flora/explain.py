"""A FLORA learner's rules, feature importance and stored contexts."""

import numpy as np

from driftline.drift.explanation import Explanation, Rule
from driftline.events.schema import Schema
from driftline.events.values import as_text
from driftline.learners.flora.items import ACCEPTED, FIRST_CONTEXT_BLOCK, POTENTIAL, Items
from driftline.learners.flora.state import FloraState
from driftline.learners.flora.window import CEILING, FLOOR
from driftline.learners.parts.bits import shared
from driftline.learners.parts.wording import Conjunction, Wording, importance

MOST_RULES = 10
ADES_FIRST = 0.03
LEAST_GAIN = 0.05
"""A rule is shown only if it accounts for this share of its class that no earlier rule did."""


def explain(model: FloraState, schema: Schema) -> Explanation:
    contexts, wording = model.contexts, _wording(model, schema)
    return Explanation(
        rules=[_rule(model, item, wording) for item in _main_items(model)],
        importance=_importance(model.items, schema),
        recalls=contexts.recalls,
        recalled=contexts.recalled or None,
        sections={"Stored contexts": _contexts(model, wording)} if contexts.issued else {},
    )


def description_sets(model: FloraState) -> dict[str, list[int]]:
    """The active items of ADES, NDES and PDES."""
    items = model.items
    status = items.status[: items.capacity]
    negative = items.label[: items.capacity] == model.default_class
    members = {
        "ades": (status == ACCEPTED) & ~negative,
        "ndes": (status == ACCEPTED) & negative,
        "pdes": status == POTENTIAL,
    }
    return {name: np.flatnonzero(member).tolist() for name, member in members.items()}


def rules_by_set(model: FloraState, schema: Schema) -> dict[str, list[Rule]]:
    wording = _wording(model, schema)
    return {
        name: [_rule(model, item, wording) for item in members]
        for name, members in description_sets(model).items()
    }


def _main_items(model: FloraState) -> list[int]:
    """A few accepted items that between them account for most of each class."""
    items, window = model.items, model.window
    accepted = np.flatnonzero(items.status[: items.capacity] == ACCEPTED)
    if not len(accepted):
        return []
    labels, cover = items.label[accepted], items.cover[accepted] & window.live
    unexplained = cover & window.of_class[labels]
    own = np.maximum(window.class_counts[labels], 1)
    mistakes = np.bitwise_count(cover & ~unexplained).sum(axis=1)
    # A mistake weighs by the size of the smaller side, so that a rare class's rules still show.
    cost = 2 * mistakes / np.maximum(np.minimum(own, window.size - own), 1)
    cost += 0.005 * items.length[accepted]
    cost -= ADES_FIRST * (labels != model.default_class)
    chosen: list[int] = []
    while len(chosen) < MOST_RULES:
        share = np.bitwise_count(unexplained).sum(axis=1) / own
        best = np.where(share >= LEAST_GAIN, share - cost, -np.inf).argmax()
        if share[best] < LEAST_GAIN or (chosen and share[best] < cost[best] + LEAST_GAIN):
            break
        chosen.append(int(accepted[best]))
        unexplained &= ~unexplained[best]
    # A class may be too rare for the window to hold one example. Show its strongest item.
    absent = accepted[window.class_counts[labels] == 0]
    if len(absent) and len(chosen) < MOST_RULES:
        chosen.append(int(absent[items.weight[absent].argmax()]))
    return chosen


def _wording(model: FloraState, schema: Schema) -> Wording:
    return Wording(schema, lambda feature: model.window.values[feature, : model.learned])


def _rule(model: FloraState, item: int, wording: Wording) -> Rule:
    items, window = model.items, model.window
    label, cover = items.label.item(item), items.cover[item]
    hits, matches = shared(cover, window.of_class[label]), shared(cover, window.live)
    coverage, accuracy = matches / window.size, hits / max(matches, 1)
    return _literals(items, item, wording).rule(label, coverage, accuracy)


def _literals(items: Items, row: int, wording: Wording) -> Conjunction:
    literals = Conjunction(wording)
    for i in range(items.length[row]):
        literal = literals[items.feature.item(row, i)]
        low, high = items.low.item(row, i), items.high.item(row, i)
        if high == float(FLOOR):
            literal.missing = True
            continue
        if high != float(CEILING):
            literal.add(high, passed=True)
        if low != float(FLOOR) and not literal.feature.categorical:
            literal.add(low, passed=False)
    return literals


def _importance(items: Items, schema: Schema) -> dict[str, float]:
    """Each accepted item's votes, shared among its literals; the earlier ones did more."""
    accepted = np.flatnonzero(items.status[: items.capacity] == ACCEPTED)
    positions = np.arange(items.feature.shape[1])
    parts = (positions < items.length[accepted, None]) / (positions + 1)
    votes = np.maximum(items.weight[accepted], 0) * items.hits[accepted]
    totals = np.bincount(items.feature[accepted].ravel(), (parts * votes[:, None]).ravel())
    return importance(totals, schema)


def _contexts(model: FloraState, wording: Wording) -> list[str]:
    items, contexts, lines = model.items, model.contexts, []
    for number, place in sorted((n, p) for p, n in enumerate(contexts.numbers.tolist()) if n):
        start = (FIRST_CONTEXT_BLOCK + place) * items.capacity
        line = f"context {number}{' (latest)' if number == contexts.current else ''}"
        if contexts.main_items[place] >= 0:
            row = start + contexts.main_items[place]
            rule = _literals(items, row, wording).rule(items.label.item(row), 0, 0)
            line += f": {as_text(rule.label)} if {rule.condition}"
        lines.append(line)
    return lines
