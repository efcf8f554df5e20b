"""ARFF, the format of Weka and MOA, with dense or sparse rows."""

import io
import re
from collections.abc import Iterator
from itertools import islice

import pyarrow as pa

from driftline.errors import InputError
from driftline.events.files.cells import NumberField, TextField
from driftline.events.files.columnar import BLOCK_CELLS, Block, ColumnarFile
from driftline.events.files.delimited import as_columns, split_regular
from driftline.events.files.source import FileSource
from driftline.events.values import as_number

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_TOKEN = re.compile(rf"%.*|{_QUOTED}|[{{}}]|[^\s,{{}}%]+")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_MISSING = frozenset({"?", ""})


class ArffFile(ColumnarFile):
    endings = (".arff",)

    def __init__(self, file: FileSource) -> None:
        super().__init__(file)
        self._line = 0
        self._omitted: list[str] = []
        """What a sparse row means by leaving each attribute out."""
        for line in map(str.strip, iter(self._file.line, "")):
            self._line += 1
            if line.lower().startswith("@data") and self.fields:
                self.names = list(self.fields)
                return
            if attribute := _ATTRIBUTE.fullmatch(line):
                self._declare(_unquote(attribute[1]), attribute[2])
            elif line and not line.lower().startswith(("%", "@relation")):
                raise self._error("expected @relation, @attribute NAME TYPE or @data")
        raise InputError(f"{self.path} has no @data line, so it is not ARFF.")

    def blocks(self) -> Iterator[Block]:
        for chunk in iter(self._file.chunk, ""):
            for columns in self._split(chunk):
                if len(columns[0]):
                    yield dict(zip(self.names, columns, strict=True))

    def _split(self, chunk: str) -> Iterator[list[pa.Array]]:
        width = len(self.names)
        if not any(mark in chunk for mark in "'\"%{"):
            # MOA ends each row with a comma.
            columns = split_regular(chunk.replace(",\n", "\n"), width, ",")
            if columns is not None:
                self._line += chunk.count("\n")
                yield columns
                return
        rows = filter(None, map(self._row, io.StringIO(chunk)))
        while batch := list(islice(rows, BLOCK_CELLS // width + 1)):
            yield as_columns(batch, width)

    def _declare(self, name: str, kind: str) -> None:
        if name in self.fields:
            raise self._error(f"the attribute {name!r} is declared twice")
        if kind.startswith("{"):
            values = [_unquote(token) for token in _tokens(kind) if token not in "{}"]
            numbers = [as_number(value) is not None for value in values]
            self.fields[name] = NumberField() if all(numbers) else TextField(_MISSING)
            self.types |= {name: "categorical"} if any(numbers) else {}
            self._omitted.append(next(iter(values), "?"))
        elif kind.lower().startswith(("numeric", "real", "integer")):
            self.fields[name] = NumberField()
            self._omitted.append("0")
        elif kind.lower().startswith(("string", "date")):
            self.fields[name] = TextField(_MISSING)
            self._omitted.append("?")
        else:
            raise self._error(f"{name!r} is not numeric, nominal, string or date")

    def _row(self, line: str) -> list[str]:
        self._line += 1
        tokens = _tokens(line)
        if len(tokens) > 3 and tokens[-3] == "{":
            del tokens[-3:]  # the row's weight
        if tokens[:1] == ["{"]:
            return self._sparse_row(tokens[1:-1])
        if tokens and len(tokens) != len(self.names):
            raise self._error(f"{len(tokens)} values for {len(self.names)} attributes")
        return list(map(_unquote, tokens))

    def _sparse_row(self, tokens: list[str]) -> list[str]:
        cells = self._omitted.copy()
        try:
            for position, token in zip(tokens[::2], tokens[1::2], strict=True):
                cells[int(position)] = _unquote(token)
        except (ValueError, IndexError):
            raise self._error("a sparse row is {POSITION VALUE, ...}, counted from 0") from None
        return cells

    def _error(self, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self._line}: {problem}.")


def _tokens(line: str) -> list[str]:
    return [token for token in _TOKEN.findall(line) if token[0] != "%"]


def _unquote(token: str) -> str:
    if token[0] not in "'\"":
        return token
    if "\\" not in token:
        return token[1:-1]
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])
