"""The version of each state's layout, which is one more than its number of upgrades."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any


class Fields(dict[str, Any]):
    """A stored state, opened: plain values, arrays, and `Fields` for nested states."""

    version = 1

    def rename(self, **old_names: str) -> None:
        """`rename(new="old")`"""
        self.update({new: self.pop(old) for new, old in old_names.items()})

    def drop(self, *names: str) -> None:
        for name in names:
            del self[name]


Upgrade = Callable[[Fields], None]
UPGRADES: dict[str, list[Upgrade]] = defaultdict(list)
"""By the name of a `State` class, oldest first."""


def upgrades(state: str, *, to: int) -> Callable[[Upgrade], Upgrade]:
    """Register a function that edits the fields of version `to - 1` in place.

    It runs before those of nested states. It imports nothing that may change, such as a learner.
    """

    def register(upgrade: Upgrade) -> Upgrade:
        UPGRADES[state].append(upgrade)
        assert len(UPGRADES[state]) + 1 == to, f"{state} has no version {to - 1}"
        return upgrade

    return register
