"""Opens a file in the format that its name gives, and finds a config's fields in it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from driftline.config import RECORD_KEY, Events, Features, Labels
from driftline.errors import InputError, suggest
from driftline.events.files.arff import ArffFile
from driftline.events.files.base import DataFile
from driftline.events.files.delimited import CsvFile
from driftline.events.files.jsonl import JsonLinesFile
from driftline.events.files.parquet import ParquetFile
from driftline.events.files.source import FileSource, TextOptions

AnySource = TypeVar("AnySource", Events, Labels)

FORMATS: tuple[type[DataFile], ...] = (CsvFile, JsonLinesFile, ParquetFile, ArffFile)
LABEL_NAMES = ("label", "class", "target")
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
_ARCHIVES = (".7z", ".rar", ".tar", ".tgz")


@contextmanager
def open_file(path: Path, options: TextOptions | None = None) -> Iterator[DataFile]:
    """A folder is read as Parquet, and a name that gives no format, such as a pipe's, as CSV."""
    with ExitStack() as stack:
        file = FileSource(path, options or TextOptions(), stack)
        if file.name.endswith(_WORKBOOKS):
            raise InputError(f"{path} is a workbook. Save the sheet as CSV.")
        if file.name.endswith(_ARCHIVES):
            raise InputError(f"{path} is an archive. Unpack it, and name one of its files.")
        kind = next((kind for kind in FORMATS if file.name.endswith(kind.endings)), CsvFile)
        yield ParquetFile(file) if path.is_dir() else kind(file)


def guess_label(file: DataFile) -> str:
    return next(filter(None, map(file.find, LABEL_NAMES)), file.names[-1])


def with_file_names(file: DataFile, source: AnySource) -> AnySource:
    """The source with each field under the file's own name for it."""
    changes: dict[str, Any] = {"format": "json"}
    for role in ("label", "id", "time", "key"):
        if (name := getattr(source, role)) is not None:
            changes[role] = _role_field(file, role, name)
    if isinstance(source, Events):
        changes["types"] = {file.find(name) or name: kind for name, kind in source.types.items()}
        changes["exclude"] = [file.find(name) or name for name in source.exclude]
        if source.include is not None:
            changes["include"] = [file.find(name) or name for name in source.include]
    return replace(source, **changes)


def features_with_file_names(file: DataFile, features: Features) -> Features:
    def find(name: str) -> str:
        return file.find(name) or name

    named = {
        s: getattr(features, s)
        for s in ("dates", "entities", "amounts", "recent_means", "text", "lists")
    }
    windows = [replace(w, by=find(w.by), of=w.of and find(w.of)) for w in features.windows]
    changes = {setting: list(map(find, names)) for setting, names in named.items() if names}
    return replace(features, windows=windows, **changes)


def _role_field(file: DataFile, role: str, name: str) -> str:
    if found := file.find(name):
        return found
    if name == RECORD_KEY:
        raise InputError(
            f"A file has no record keys, so the {role} cannot be {RECORD_KEY}. Name a column."
        )
    if file.all_names_known:
        raise InputError(
            f"{file.path} has no column {name!r} for the {role}. {suggest(name, file.names)}"
        )
    return name
