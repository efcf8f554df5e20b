"""The conditions of a rule, as data. `str` gives the text of one.

Concept monitors store these, so a change to a tag or a field needs an upgrade.
"""

import msgspec

_CATEGORIES_SHOWN = 5


class _OnFeature(msgspec.Struct, frozen=True, omit_defaults=True):
    feature: str

    @property
    def features(self) -> tuple[str, ...]:
        return (self.feature,)


class Interval(_OnFeature, frozen=True, tag="interval"):
    """By default `low < feature <= high`. A bound of None is no bound."""

    low: float | None = None
    high: float | None = None
    includes_low: bool = False
    includes_high: bool = True

    def __str__(self) -> str:
        if self.high is None:
            return f"{self.feature} {'>=' if self.includes_low else '>'} {self.low:.15g}"
        if self.low == self.high:
            return f"{self.feature} = {self.high:.15g}"
        low = "" if self.low is None else f"{self.low:.15g} {'<=' if self.includes_low else '<'} "
        return f"{low}{self.feature} {'<=' if self.includes_high else '<'} {self.high:.15g}"


class Categories(_OnFeature, frozen=True, tag="categories"):
    names: tuple[str, ...]
    excluded: bool = False

    def __str__(self) -> str:
        if len(self.names) == 1:
            return f"{self.feature} {'!=' if self.excluded else '='} {self.names[0]}"
        shown, hidden = ", ".join(self.names[:_CATEGORIES_SHOWN]), self.names[_CATEGORIES_SHOWN:]
        more = f", +{len(hidden)} more" if hidden else ""
        return f"{self.feature} {'not in' if self.excluded else 'in'} {{{shown}{more}}}"


class Presence(_OnFeature, frozen=True, tag="presence"):
    missing: bool

    def __str__(self) -> str:
        return f"{self.feature} is {'missing' if self.missing else 'present'}"


class Ramp(_OnFeature, frozen=True, tag="ramp"):
    """A fuzzy term, whose membership rises or falls between `low` and `high`."""

    low: float
    high: float
    rising: bool

    def __str__(self) -> str:
        direction = "high" if self.rising else "low"
        return f"{self.feature} is {direction} [{self.low:.15g}, {self.high:.15g}]"


class Average(msgspec.Struct, frozen=True, tag="average"):
    """A fuzzy operator: `weight` goes to `left`, or if `ordered` to the larger operand."""

    left: "Predicate | float"
    right: "Predicate | float"
    weight: float
    ordered: bool

    @property
    def features(self) -> tuple[str, ...]:
        sides = (side for side in (self.left, self.right) if not isinstance(side, float))
        return tuple(name for side in sides for name in side.features)

    def __str__(self) -> str:
        left, right = (f"{s:g}" if isinstance(s, float) else s for s in (self.left, self.right))
        if not self.ordered:
            return f"mix({self.weight:.0%} {left}, {1 - self.weight:.0%} {right})"
        name = "any" if self.weight > 0.5 else "all"
        return f"{'nearly ' if 0 < self.weight < 1 else ''}{name}({left}, {right})"


class Verbatim(msgspec.Struct, frozen=True, tag="verbatim"):
    """A condition that release 0.1.0 stored as text."""

    text: str
    features: tuple[str, ...]

    def __str__(self) -> str:
        return self.text


Predicate = Interval | Categories | Presence | Ramp | Average | Verbatim
