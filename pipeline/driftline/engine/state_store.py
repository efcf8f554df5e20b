"""An engine's scratch space on local disk: models that left memory, and events that wait."""

import sqlite3
import tempfile
import weakref
from collections.abc import Iterable
from pathlib import Path

import msgspec

_SETUP = """
    PRAGMA journal_mode = OFF;
    PRAGMA synchronous = OFF;
    PRAGMA locking_mode = EXCLUSIVE;
    CREATE TABLE blobs (name TEXT PRIMARY KEY, content BLOB);
    CREATE TABLE waiting (number INTEGER PRIMARY KEY, payload BLOB);
"""
_LISTED = "FROM waiting WHERE number IN (SELECT value FROM json_each(?))"


class StateStore:
    """Parts and payloads in SQLite. The file is unlinked at once: every restore reads Kafka."""

    def __init__(self, folder: Path | None = None) -> None:
        if folder is None:
            self._open("")
            return
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder) as file:
            self._open(file.name)

    def _open(self, path: str) -> None:
        # The poll loop and the agents take turns, on different threads.
        self._database = sqlite3.connect(path, check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.executescript(_SETUP)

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

    def keep_waiting(self, numbers: Iterable[int], payloads: Iterable[bytes]) -> None:
        with self._database as database:
            rows = zip(numbers, payloads, strict=True)
            database.executemany("INSERT INTO waiting VALUES (?, ?)", rows)

    def read_waiting(self, numbers: list[int]) -> list[bytes]:
        """The payloads, in ascending order of number."""
        query = f"SELECT payload {_LISTED} ORDER BY number"
        return [payload for (payload,) in self._database.execute(query, [_json(numbers)])]

    def drop_waiting(self, numbers: list[int]) -> None:
        with self._database as database:
            database.execute(f"DELETE {_LISTED}", [_json(numbers)])


def _json(numbers: list[int]) -> str:
    return msgspec.json.encode(numbers).decode()
