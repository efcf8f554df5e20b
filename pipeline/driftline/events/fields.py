"""Which fields of a record or a file are features."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

from driftline.config import RECORD_KEY, Config, Events, EventsInput, Source


def matches(name: str, pattern: str) -> bool:
    """Whether `pattern` is the field's dotted path, the path of a parent, or a glob for either.

    >>> [matches("card.bin", pattern) for pattern in ("card.bin", "card", "c*d", "*.bin", "car")]
    [True, True, True, True, False]
    """
    return (
        name == pattern
        or name.startswith(f"{pattern}.")
        or fnmatchcase(name, pattern)
        or fnmatchcase(name, f"{pattern}.*")
    )


def role_fields(source: Source) -> list[str]:
    """The fields that hold the label, the id, the time and the model key."""
    named = source.label, source.id, source.time, source.key
    return [name for name in named if name is not None and name != RECORD_KEY]


def unmatched(config: Config, names: Collection[str]) -> list[tuple[str, str]]:
    """Each setting that chooses fields, with each of its entries that fits none of the names."""
    events = config.events
    named = {"include": events.include or [], "exclude": events.exclude, "types": events.types}
    return [("features", name) for name in config.features.sources if name not in names] + [
        (f"events.{setting}", pattern)
        for setting, patterns in named.items()
        for pattern in patterns
        if pattern not in names and not any(matches(name, pattern) for name in names)
    ]


class Selection:
    """`name in selection` says whether a field is read. `exclude` wins over `include`.

    The `sources` of derived features are read in any case.
    """

    def __init__(
        self,
        include: Iterable[str] | None = None,
        exclude: Iterable[str] = (),
        roles: Iterable[str] = (),
        sources: Iterable[str] = (),
    ) -> None:
        self._include = None if include is None else list(include)
        self._exclude, self._sources = list(exclude), set(sources)
        self._roles = tuple(f"{name}." for name in roles)
        self._cached = lru_cache(maxsize=4096)(self._decide)

    @classmethod
    def of(cls, source: Source) -> "Selection":
        """The features of a source. A labels topic has none."""
        if isinstance(source, Events):
            sources = source.sources if isinstance(source, EventsInput) else ()
            return cls(source.include, source.exclude, role_fields(source), sources)
        return cls(include=[])

    def __contains__(self, name: str) -> bool:
        return self._cached(name)

    def _decide(self, name: str) -> bool:
        if name in self._sources:
            return True
        if f"{name}.".startswith(self._roles) or any(matches(name, p) for p in self._exclude):
            return False
        return self._include is None or any(matches(name, p) for p in self._include)
