"""An engine's scratch space on local disk: models that left memory, and events that wait."""

import sqlite3
import tempfile
import weakref
from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import msgspec

_SETUP = """
    PRAGMA journal_mode = OFF;
    PRAGMA synchronous = OFF;
    PRAGMA secure_delete = OFF;
    PRAGMA locking_mode = EXCLUSIVE;
    CREATE TABLE blobs (name TEXT PRIMARY KEY, content BLOB);
    CREATE TABLE waiting (number INTEGER PRIMARY KEY, payload BLOB);
"""
_LISTED = "FROM waiting WHERE number IN (SELECT value FROM json_each(?))"
_SEQUENTIAL_PAGE, _RANDOM_PAGE = 16_384, 4096
"""A backtest mostly reads its events back in order, and a worker one at a time."""
_ROWS_PER_INSERT = 256
"""A statement for each row takes twice as long."""
_GROUP = 4096
"""So many consecutive numbers are deleted from together."""


class StateStore:
    """Parts and payloads in SQLite. The file is unlinked at once: every restore reads Kafka."""

    def __init__(self, folder: Path | None = None) -> None:
        self._stored: Counter[int] = Counter()
        self._dropped: dict[int, array[int]] = defaultdict(lambda: array("q"))
        """By group, how many payloads the table has, and which of them are no longer needed."""
        if folder is None:
            self._open("", _SEQUENTIAL_PAGE)
            return
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder) as file:
            self._open(file.name, _RANDOM_PAGE)

    def _open(self, path: str, page_bytes: int) -> None:
        # The poll loop and the agents take turns, on different threads.
        self._database = sqlite3.connect(path, check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.executescript(f"PRAGMA page_size = {page_bytes};{_SETUP}")

    def get(self, name: str) -> bytes | None:
        found = self._database.execute("SELECT content FROM blobs WHERE name = ?", [name])
        return next((content for (content,) in found), None)

    def put(self, name: str, content: bytes | None) -> None:
        with self._database as database:
            if content is None:
                database.execute("DELETE FROM blobs WHERE name = ?", [name])
            else:
                database.execute("REPLACE INTO blobs VALUES (?, ?)", [name, content])

    def names(self, prefix: str = "") -> list[str]:
        query = "SELECT name FROM blobs WHERE name >= ?1 AND name < ?1 || char(1114111)"
        return [name for (name,) in self._database.execute(query, [prefix])]

    def keep_waiting(self, numbers: list[int], payloads: Sequence[bytes | bytearray]) -> None:
        self._stored.update([number // _GROUP for number in numbers])
        cells = list(chain.from_iterable(zip(numbers, payloads, strict=True)))
        with self._database as database:
            for start in range(0, len(cells), 2 * _ROWS_PER_INSERT):
                part = cells[start : start + 2 * _ROWS_PER_INSERT]
                rows = ", ".join(["(?, ?)"] * (len(part) // 2))
                database.execute(f"INSERT INTO waiting VALUES {rows}", part)

    def read_waiting(self, numbers: list[int]) -> list[bytes]:
        """The payloads, in ascending order of number."""
        query = f"SELECT payload {_LISTED} ORDER BY number"
        return [payload for (payload,) in self._database.execute(query, [_json(numbers)])]

    def drop_waiting(self, numbers: list[int]) -> None:
        """Deleting one payload rewrites a page, so they stay until half of their group can go."""
        for number in numbers:
            self._dropped[number // _GROUP].append(number)
        due: list[int] = []
        for group in {number // _GROUP for number in numbers}:
            if 2 * len(dropped := self._dropped[group]) >= self._stored[group]:
                due += self._dropped.pop(group)
                if left := self._stored.pop(group, 0) - len(dropped):
                    self._stored[group] = left
        with self._database as database:
            database.execute(f"DELETE {_LISTED}", [_json(due)])


def _json(numbers: list[int]) -> str:
    return msgspec.json.encode(numbers).decode()
