"""What a learner says of itself. Drift events are told by comparing two of these."""

import msgspec

from driftline.events.values import Value


class Rule(msgspec.Struct, frozen=True):
    condition: str
    """Such as `amount > 250 and country = FR`."""
    label: Value
    coverage: float
    """The share of the learner's recent examples that the condition matches."""
    accuracy: float
    """The share of those that have this label."""
    features: tuple[str, ...] = ()
    """The features that the condition tests."""


class Explanation(msgspec.Struct):
    rules: list[Rule] = []
    """The most telling first; at most a few dozen."""
    importance: dict[str, float] = {}
    """The features that matter most, with shares that sum to at most one."""
    recalls: int = 0
    """How many times a stored context has been brought back."""
    recalled: int | None = None
    """The number of the context that was brought back last, from 1."""
    sections: dict[str, list[str]] = {}
    """Anything else, as titled lines: stored contexts, or experts and where each is chosen."""
