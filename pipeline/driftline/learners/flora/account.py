"""What a FLORA learner believes, in words."""

import math
from collections import Counter

import numpy as np

from driftline.drift.explanation import Explanation, Rule
from driftline.events.schema import Feature, Schema
from driftline.kernels.arrays import F32
from driftline.learners.flora.items import ACCEPTED, FIRST_CONTEXT_BLOCK, POTENTIAL, Items
from driftline.learners.flora.model import Model
from driftline.learners.flora.window import CEILING, FLOOR

MOST_RULES = 10
MOST_FEATURES = 10
ADES_FIRST = 0.03
LEAST_GAIN = 0.05
"""A rule is told only if it accounts for this share of its class that no earlier rule did."""


def explain(model: Model, schema: Schema) -> Explanation:
    contexts = model.contexts
    return Explanation(
        rules=[_rule(model, item, schema) for item in _telling_items(model)],
        importance=_importance(model.items, schema),
        recalls=contexts.recalls,
        recalled=contexts.recalled or None,
        sections={"Stored contexts": _contexts(model, schema)} if contexts.issued else {},
    )


def description_sets(model: Model) -> dict[str, list[int]]:
    """The active items of ADES, NDES and PDES."""
    items = model.items
    standing = items.standing[: items.capacity]
    negative = items.label[: items.capacity] == model.default_class
    members = {
        "ades": (standing == ACCEPTED) & ~negative,
        "ndes": (standing == ACCEPTED) & negative,
        "pdes": standing == POTENTIAL,
    }
    return {name: np.flatnonzero(member).tolist() for name, member in members.items()}


def rules_by_set(model: Model, schema: Schema) -> dict[str, list[Rule]]:
    return {
        name: [_rule(model, item, schema) for item in members]
        for name, members in description_sets(model).items()
    }


def _telling_items(model: Model) -> list[int]:
    """A few accepted items that between them account for most of each class."""
    items, window = model.items, model.window
    accepted = np.flatnonzero(items.standing[: items.capacity] == ACCEPTED)
    if not len(accepted):
        return []
    labels, cover = items.label[accepted], items.cover[accepted] & window.live
    unexplained = cover & window.of_class[labels]
    own = np.maximum(window.class_counts[labels], 1)
    mistakes = np.bitwise_count(cover & ~unexplained).sum(axis=1)
    # A mistake weighs by the size of the smaller side, lest a rule for a common class hide a rare.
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
    # A class may be too rare for the window to hold one example. Its strongest item still speaks.
    absent = accepted[window.class_counts[labels] == 0]
    if len(absent) and len(chosen) < MOST_RULES:
        chosen.append(int(absent[items.weight[absent].argmax()]))
    return chosen


def _rule(model: Model, item: int, schema: Schema) -> Rule:
    items, window = model.items, model.window
    label, cover = items.label[item], items.cover[item]
    matches = int.from_bytes((cover & window.live).tobytes()).bit_count()
    hits = int.from_bytes((cover & window.of_class[label]).tobytes()).bit_count()
    tested = sorted(items.feature[item, : items.length[item]].tolist())
    return Rule(
        _condition(model, item, schema),
        schema.classes[label],
        coverage=matches / window.size,
        accuracy=hits / max(matches, 1),
        features=tuple(schema.features[feature].name for feature in tested),
    )


def _condition(model: Model, row: int, schema: Schema) -> str:
    items = model.items
    tested = items.feature[row, : items.length[row]].tolist()
    literals = sorted(zip(tested, items.low[row].tolist(), items.high[row].tolist(), strict=False))
    words = (_literal(schema.features[f], model.window.values[f], *ends) for f, *ends in literals)
    return " and ".join(words) or "always"


def _literal(feature: Feature, values: F32, low: float, high: float) -> str:
    name, no_low, no_high = feature.name, low == float(FLOOR), high == float(CEILING)
    if high == float(FLOOR):
        return f"{name} is missing"
    if feature.categorical:
        return f"{name} = {feature.category(high)}"
    if no_low and no_high:
        return f"{name} is present"
    if (values == np.floor(values)).all():
        low, high = math.floor(low), math.floor(high)
        if high - low == 1:
            low = high
    if no_low or no_high:
        return f"{name} <= {_number(high)}" if no_low else f"{name} > {_number(low)}"
    if _number(low) == _number(high):
        return f"{name} = {_number(high)}"
    return f"{_number(low)} < {name} <= {_number(high)}"


def _number(value: float) -> str:
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"


def _importance(items: Items, schema: Schema) -> dict[str, float]:
    """Each accepted item's votes, shared among its literals; the earlier ones did more."""
    accepted = np.flatnonzero(items.standing[: items.capacity] == ACCEPTED)
    positions = np.arange(items.feature.shape[1])
    parts = (positions < items.length[accepted, None]) / (positions + 1)
    votes = np.maximum(items.weight[accepted], 0) * items.hits[accepted]
    totals = np.bincount(items.feature[accepted].ravel(), (parts * votes[:, None]).ravel())
    if not totals.any():
        return {}
    shares = Counter(dict(enumerate((totals / totals.sum()).tolist()))).most_common(MOST_FEATURES)
    return {schema.features[feature].name: share for feature, share in shares if share > 0}


def _contexts(model: Model, schema: Schema) -> list[str]:
    items, contexts, lines = model.items, model.contexts, []
    for number, place in sorted((n, p) for p, n in enumerate(contexts.numbers.tolist()) if n):
        start = (FIRST_CONTEXT_BLOCK + place) * items.capacity
        line = f"context {number}{' (latest)' if number == contexts.current else ''}"
        if contexts.headlines[place] >= 0:
            row = start + contexts.headlines[place]
            line += f": {schema.classes[items.label[row]]} if {_condition(model, row, schema)}"
        lines.append(line)
    return lines
