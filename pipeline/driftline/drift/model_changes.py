"""Say how a model changed, from two of its explanations."""

import math
from collections import defaultdict
from typing import Any

from driftline.drift.explanation import Explanation, Rule, rule_text
from driftline.drift.predicates import Interval, Predicate
from driftline.drift.sentences import Description
from driftline.events.values import Value

_MAIN_RULES = 3
_RULES_SHOWN = 2
_LEAST_IMPORTANCE_GAIN = 0.15


def describe_model_change(
    before: Explanation, now: Explanation, early: bool = False
) -> Description:
    """Empty if there is nothing to show. `early` in a drift, new weights mean nothing yet."""
    clauses: list[str] = []
    facts: dict[str, Any] = {}
    if now.recalls > before.recalls and now.recalled is not None:
        clauses.append(f"context {now.recalled} is back")
        facts["context"] = now.recalled
    for verb, one, other in ("lost", before, now), ("gained", now, before):
        if changed := [
            r for r in _main(one.rules) if not any(same_rule(r, o) for o in other.rules)
        ]:
            clauses.append(f"{verb} {_listed([rule_text(r) for r in changed[:_RULES_SHOWN]])}")
            facts[f"rules_{verb}"] = [rule_text(rule) for rule in changed]
    for word, one, other in ("more", now, before), ("less", before, now):
        if not early and (names := _more_important(one.importance, other.importance)):
            facts[f"matters_{word}"] = names
            if not facts.keys() & {"rules_lost", "rules_gained"}:
                clauses.append(f"{_listed(names)} matter{'s' * (len(names) == 1)} {word}")
    if not clauses and before.rules:
        clauses.append(f"its main rule was `{rule_text(_main(before.rules)[0])}`")
    if not clauses and before.importance:
        clauses.append(
            f"it relied most on `{max(before.importance, key=before.importance.__getitem__)}`"
        )
    return "; ".join(clauses), facts


def _main(rules: list[Rule]) -> list[Rule]:
    """With two classes, only the rarer one's rules: the other's change by chance."""
    coverage: dict[Value, float] = defaultdict(float)
    for rule in rules:
        coverage[rule.label] += rule.coverage
    if len(coverage) == 2:
        rarer = min(coverage, key=coverage.__getitem__)
        rules = [rule for rule in rules if rule.label == rarer]
    return [rule for rule in rules[:_MAIN_RULES] if rule.coverage >= rules[0].coverage / 4]


def same_rule(a: Rule, b: Rule) -> bool:
    """Allows for chance: a slightly different bound, or one more test that excludes little."""
    fewer, more = sorted((a.conditions, b.conditions), key=len)
    return (
        a.label == b.label
        and all(any(_same_test(test, other) for other in more) for test in fewer)
        and (len(fewer) == len(more) or math.isclose(a.coverage, b.coverage, rel_tol=0.25))
    )


def _same_test(a: Predicate, b: Predicate) -> bool:
    """Other than ranges, two tests are the same if a reader could not tell them apart."""
    if isinstance(a, Interval) and isinstance(b, Interval) and a.low != a.high and b.low != b.high:
        return a.feature == b.feature and _close(a.low, b.low) and _close(a.high, b.high)
    return str(a) == str(b)


def _close(a: float | None, b: float | None) -> bool:
    return a == b if a is None or b is None else math.isclose(a, b, rel_tol=0.1)


def _more_important(shares: dict[str, float], others: dict[str, float]) -> list[str]:
    gains = {name: share - others.get(name, 0) for name, share in shares.items()}
    ranked = sorted(gains, key=gains.__getitem__, reverse=True) if others else []
    return [name for name in ranked[:_MAIN_RULES] if gains[name] >= _LEAST_IMPORTANCE_GAIN]


def _listed(names: list[str]) -> str:
    return " and ".join(f"`{name}`" for name in names)
