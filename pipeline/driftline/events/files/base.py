"""The interface of a file format."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from typing import ClassVar

from driftline.config import Events, Labels
from driftline.events.files.source import FileSource
from driftline.events.rows import Rows


class DataFile(ABC):
    """A file that is read once, from start to end, a block at a time."""

    endings: ClassVar[tuple[str, ...]]
    all_names_known: ClassVar[bool] = True
    names: list[str]
    """The fields, as far as the start of the file tells."""

    def __init__(self, file: FileSource) -> None:
        self.path, self._file = file.path, file
        self.types: dict[str, str] = {}
        """The types that the file declares, where its cells alone would give others."""
        self.index_columns: list[str] = []
        """Columns that only name the rows, as pandas and R write them."""
        self.assumptions: list[str] = []
        """A note for each assumption about the file that the user should check."""
        self.skipped: Counter[str] = Counter()
        """How many lines were no event, by reason."""
        self.timezone = "UTC"
        """Of times that have no offset."""
        self.unwanted: set[str] = set()
        """Features that a format may leave out of the rows still to come, to save time."""

    @abstractmethod
    def rows(self, source: Events | Labels) -> Iterator[Rows]:
        """The rows, with `NO_TIME` where a time is missing. `source` uses the names in `names`."""

    @abstractmethod
    def records(self) -> Iterator[list[bytes]]:
        """JSON events from which a worker gets the same rows."""

    @property
    def progress(self) -> float:
        """The share of the file that has been read."""
        return self._file.progress

    def notes(self) -> list[str]:
        return self.assumptions + [
            f"Skipped {count:,} line{'s' * (count > 1)} of {self.path.name}: {why.rstrip('.')}."
            for why, count in self.skipped.items()
        ]

    def find(self, name: str) -> str | None:
        """The field of that name, whatever its case and the separators between its words."""
        if name in self.names:
            return name
        return next(
            (known for known in self.names if _normalised(known) == _normalised(name)), None
        )


def _normalised(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()
