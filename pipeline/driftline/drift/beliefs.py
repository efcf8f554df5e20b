"""Say what a learner believes now and did not before, from two of its explanations."""

import math
import re
from collections import defaultdict
from typing import Any

from driftline.drift.explanation import Explanation, Rule
from driftline.drift.sentences import Account
from driftline.events.values import Value, as_text

_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
_THRESHOLD = re.compile(rf"(?:(?<=[<>] )|(?<=[<>]= )){_NUMBER}|(?<!\S){_NUMBER}(?= <=? \S+ <)")
_MAIN_RULES = 3
_RULES_TOLD = 2
_TELLING_SHARE = 0.15


def tell_model(before: Explanation, now: Explanation, early: bool = False) -> Account:
    """Empty if there is nothing to show. `early` in a drift, new weights mean nothing yet."""
    clauses: list[str] = []
    facts: dict[str, Any] = {}
    if now.recalls > before.recalls and now.recalled is not None:
        clauses.append(f"context {now.recalled} is back")
        facts["context"] = now.recalled
    for verb, one, other in ("lost", before, now), ("gained", now, before):
        if changed := [r for r in _main(one.rules) if not any(_alike(r, o) for o in other.rules)]:
            clauses.append(f"{verb} {_listed([rule_text(r) for r in changed[:_RULES_TOLD]])}")
            facts[f"rules_{verb}"] = [rule_text(rule) for rule in changed]
    for word, one, other in ("more", now, before), ("less", before, now):
        if not early and (names := _weightier(one.importance, other.importance)):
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


def rule_text(rule: Rule) -> str:
    return f"{rule.condition} → {as_text(rule.label)}"


def _main(rules: list[Rule]) -> list[Rule]:
    """Of two classes, the rarer one's rules say it all; the other's come and go by chance."""
    coverage: dict[Value, float] = defaultdict(float)
    for rule in rules:
        coverage[rule.label] += rule.coverage
    if len(coverage) == 2:
        rarer = min(coverage, key=coverage.__getitem__)
        rules = [rule for rule in rules if rule.label == rarer]
    return [rule for rule in rules[:_MAIN_RULES] if rule.coverage >= rules[0].coverage / 4]


def _alike(a: Rule, b: Rule) -> bool:
    """Learned rules wobble: by a little in a threshold, or by a test that excludes little."""
    fewer, more = sorted((rule.condition.split(" and ") for rule in (a, b)), key=len)
    return (
        a.label == b.label
        and all(any(_same_test(test, other) for other in more) for test in fewer)
        and (len(fewer) == len(more) or math.isclose(a.coverage, b.coverage, rel_tol=0.25))
    )


def _same_test(a: str, b: str) -> bool:
    pairs = zip(_THRESHOLD.findall(a), _THRESHOLD.findall(b), strict=False)
    close = (math.isclose(float(x), float(y), rel_tol=0.1) for x, y in pairs)
    return _THRESHOLD.sub("", a) == _THRESHOLD.sub("", b) and all(close)


def _weightier(shares: dict[str, float], others: dict[str, float]) -> list[str]:
    gains = {name: share - others.get(name, 0) for name, share in shares.items()}
    ranked = sorted(gains, key=gains.__getitem__, reverse=True) if others else []
    return [name for name in ranked[:_MAIN_RULES] if gains[name] >= _TELLING_SHARE]


def _listed(names: list[str]) -> str:
    return " and ".join(f"`{name}`" for name in names)
