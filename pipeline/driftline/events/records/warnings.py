"""A worker's warnings about its input: configured fields that never arrive, and dead letters."""

import logging
from collections.abc import Mapping
from typing import Any

from driftline.config import Events, Labels
from driftline.errors import suggest
from driftline.events.times import NO_TIME, parse_times
from driftline.events.values import printable

logger = logging.getLogger(__name__)
logger.addHandler(logging.NullHandler())  # commands that set up no log report these themselves

_FIRST_WARNING = 20
_CONSEQUENCES = {
    "label": "nothing is learned",
    "id": "no event has an id",
    "time": "the records' timestamps are used",
    "key": "all events share one model",
}


class InputWarnings:
    """A field that is still absent is reported again after ten times as many records."""

    def __init__(self, source: Events | Labels) -> None:
        self._topic = source.topic
        self._section = "events" if isinstance(source, Events) else "labels"
        named = {role: getattr(source, role) for role in _CONSEQUENCES}
        self.absent: dict[str, str] = {role: name for role, name in named.items() if name}
        """By role, the fields that no record has had a value for."""
        self._records, self._next = 0, _FIRST_WARNING
        self._reasons: set[str] = set()

    def note_cells(self, cells: Mapping[str, list[Any]], records: int) -> None:
        for role, name in list(self.absent.items()):
            if any(cell is not None for cell in cells.get(name, ())):
                del self.absent[role]
                if role == "time" and (parse_times(cells[name]) == NO_TIME).all():
                    logger.warning(
                        "%s.time: %r is neither an epoch number nor ISO 8601 text, so %s.",
                        self._section,
                        name,
                        _CONSEQUENCES[role],
                    )
        self._records += records
        if self._records < self._next:
            return
        self._next = 10 * self._records
        for role, name in self.absent.items():
            others = [known for known in cells if known != name]
            logger.warning(
                printable(
                    f"{self._section}.{role}: none of {self._records:,} records of {self._topic} "
                    f"has {name!r}, so {_CONSEQUENCES[role]}. "
                    + (suggest(name, others) if others else "Run `driftline check`.")
                )
            )

    def note_dead_letters(self, letters: list[tuple[int, str, str]]) -> None:
        for _, reason, message in letters:
            if reason not in self._reasons:
                self._reasons.add(reason)
                logger.warning(
                    "A record of %s is a dead letter (%s), and more like it are only counted: %s",
                    self._topic,
                    reason,
                    printable(message),
                )
