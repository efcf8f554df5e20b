"""A learner's description of its model. Drift events compare two of these."""

import msgspec

from driftline.drift.predicates import Predicate
from driftline.events.values import Value, as_text


class RuleSummary(msgspec.Struct, frozen=True):
    """A rule with its conditions as text, which is how the metrics topic carries it."""

    condition: str
    label: Value
    coverage: float
    accuracy: float
    features: tuple[str, ...] = ()


class Rule(msgspec.Struct, frozen=True):
    conditions: tuple[Predicate, ...]
    label: Value
    coverage: float
    """The share of the learner's recent examples that meet all the conditions."""
    accuracy: float
    """The share of those that have this label."""

    @property
    def condition(self) -> str:
        """Such as `amount > 250 and country = FR`."""
        return " and ".join(map(str, self.conditions)) or "always"

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for test in self.conditions for name in test.features))

    def summary(self) -> RuleSummary:
        return RuleSummary(self.condition, self.label, self.coverage, self.accuracy, self.features)


def rule_text(rule: Rule | RuleSummary) -> str:
    return f"{rule.condition} → {as_text(rule.label)}"


class Explanation(msgspec.Struct):
    rules: list[Rule] = []
    """The most informative first; at most a few dozen."""
    importance: dict[str, float] = {}
    """The features that matter most, with shares that sum to at most one."""
    recalls: int = 0
    """How many times a stored context has been brought back."""
    recalled: int | None = None
    """The number of the context that was brought back last, from 1."""
    sections: dict[str, list[str]] = {}
    """Anything else, as titled lines: stored contexts, or experts and where each is chosen."""
