"""A path opened for reading: decompressed, and decoded if it is text."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from driftline.errors import ConfigError, InputError

CHUNK_CHARACTERS = 2**21
LONGEST_LINE = 2**24
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    # The zstandard package would take a truncated file for a whole one.
    rb"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
}
"""By the first bytes of the file, so that a pipe works too."""
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


@dataclass(frozen=True)
class TextOptions:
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


class FileSource:
    """A file's content, as bytes in `stream` or as lines. `stack` closes what it opens."""

    def __init__(self, path: Path, options: TextOptions, stack: ExitStack) -> None:
        self.path, self.options = path, options
        self.name = re.sub(r"\.(gz|bz2|xz|zst)$", "", path.name.lower())
        """The name of the content, in lower case. Its ending gives the format."""
        self.stream: Any = None
        """None for a folder."""
        if path.is_dir():
            return
        try:
            self.stream = self._file = stack.enter_context(path.open("rb"))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        start = self._file.peek(16)
        if start.startswith(b"PK\3\4") and self.name.endswith(".zip"):
            self.stream = stack.enter_context(self._only_member())
        if start.startswith(b"PAR1\x15"):  # Hive and Athena give their parts no ending
            self.name += ".parquet"
        for signature, decompress in _DECOMPRESSORS.items():
            if re.match(signature, start):
                self.stream = stack.enter_context(decompress(self._file))
        is_utf8 = codecs.lookup(options.encoding).name == "utf-8"
        self._text = io.TextIOWrapper(self.stream, "utf-8-sig" if is_utf8 else options.encoding)

    @property
    def progress(self) -> float:
        size = os.fstat(self._file.fileno()).st_size
        return self._file.tell() / size if size and self._file.seekable() else 0.0

    def chunk(self) -> str:
        """The next whole lines, with line feeds as their ends. Empty at the end of the file."""
        with self._read_errors():
            start = self._text.read(CHUNK_CHARACTERS)
        return start + self.line()

    def line(self) -> str:
        with self._read_errors():
            line = self._text.readline(LONGEST_LINE)
        if len(line) == LONGEST_LINE:
            raise InputError(f"{self.path} has a line of over {LONGEST_LINE:,} characters.")
        return line

    def _only_member(self) -> Any:
        try:
            archive = zipfile.ZipFile(self._file)
            # Without folders, and the hidden files that macOS adds.
            names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.\w", name)]
            if len(names) == 1:
                self.name = names[0].lower()
                return archive.open(names[0])
        except (*_DAMAGE, RuntimeError) as error:  # a password, or an unknown method
            raise InputError(f"{self.path} cannot be unzipped: {error}.") from None
        raise InputError(f"{self.path} holds {len(names)} files. Unzip it, and name one of them.")

    @contextmanager
    def _read_errors(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise InputError(
                f"{self.path} is not text in {self.options.encoding}. Save it as UTF-8, or name "
                "its encoding, such as --encoding cp1252 or --encoding utf-16."
            ) from None
        except _DAMAGE as error:
            raise InputError(f"{self.path} is damaged or cut short: {error}.") from None
