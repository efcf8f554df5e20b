"""What every file format offers."""

import codecs
import gzip
import io
import os
import re
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from driftline.config import Events, Labels
from driftline.errors import ConfigError, InputError
from driftline.events.rows import Rows

CHUNK_CHARACTERS = 2**21
LONGEST_LINE = 2**24
_GZIP_MAGIC = b"\x1f\x8b"


@dataclass(frozen=True)
class Spelling:
    """What only the user can know about a text file."""

    encoding: str = "utf-8"
    decimal: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ConfigError(f"--decimal is either . or , and not {self.decimal!r}.")
        try:
            "".encode(codecs.lookup(self.encoding).name)
        except LookupError:
            raise ConfigError(
                f"--encoding: {self.encoding!r} is no text encoding. Try cp1252 or utf-16."
            ) from None


class DataFile(ABC):
    """A file that is read once, from start to end, a block at a time."""

    endings: ClassVar[tuple[str, ...]]
    all_names_known: ClassVar[bool] = True
    names: list[str]
    """The fields, as far as the start of the file tells."""

    def __init__(self, path: Path, file: io.BufferedReader, spelling: Spelling) -> None:
        self.path, self._file = path, file
        self.types: dict[str, str] = {}
        """Fields whose first value would give them the wrong type, with the right one."""
        self.skipped: Counter[str] = Counter()
        """How many lines were no event, by reason."""
        self.unwanted: set[str] = set()
        """Features that a format may leave out of the rows still to come, to save time."""

    @abstractmethod
    def rows(self, source: Events | Labels) -> Iterator[Rows]:
        """The rows, with `NO_TIME` where a time is missing. `source` spells fields as `names`."""

    @abstractmethod
    def records(self) -> Iterator[list[bytes]]:
        """JSON events from which a worker gets the same rows."""

    @property
    def progress(self) -> float:
        """The share of the file that has been read."""
        size = os.fstat(self._file.fileno()).st_size
        return self._file.tell() / size if size and self._file.seekable() else 0.0

    def notes(self) -> list[str]:
        return [
            f"Skipped {count:,} line{'s' * (count > 1)} of {self.path.name}: {why.rstrip('.')}."
            for why, count in self.skipped.items()
        ]

    def find(self, name: str) -> str | None:
        """The field of that name, whatever its case and the marks between its words."""
        if name in self.names:
            return name
        return next((known for known in self.names if _loose(known) == _loose(name)), None)


def _loose(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


class Text:
    """A text file, gzipped or not, in chunks of whole lines that all end in a line feed."""

    def __init__(self, path: Path, file: io.BufferedReader, encoding: str) -> None:
        self._path, self._encoding = path, encoding
        unpacked = gzip.open(file) if file.peek(2).startswith(_GZIP_MAGIC) else file  # noqa: SIM115
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        self._text = io.TextIOWrapper(unpacked, codec)

    def chunk(self) -> str:
        """The next lines, or nothing at the end."""
        with self._explained():
            start = self._text.read(CHUNK_CHARACTERS)
        return start + self.line()

    def line(self) -> str:
        with self._explained():
            line = self._text.readline(LONGEST_LINE)
        if len(line) == LONGEST_LINE:
            raise InputError(f"{self._path} has a line of over {LONGEST_LINE:,} characters.")
        return line

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise InputError(
                f"{self._path} is not text in {self._encoding}. Save it as UTF-8, or name its "
                "encoding, such as --encoding cp1252 or --encoding utf-16."
            ) from None
        except (EOFError, OSError, zlib.error) as error:
            raise InputError(f"{self._path} is damaged or cut short: {error}.") from None
