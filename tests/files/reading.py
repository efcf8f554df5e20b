"""The cells of a file, or of the events that `replay` would publish for it."""

import numpy as np

from driftline.config import Events
from driftline.events.files.reader import guess_label, open_file
from driftline.events.files.source import TextOptions
from driftline.events.records.decoder import RecordDecoder
from driftline.events.values import as_number


def read(path, types=None, **options):
    """One dict for each row, without its missing cells, and with its label under `y`."""
    with open_file(path, TextOptions(**options)) as file:
        source = Events(topic="t", label=guess_label(file))
        return meanings(file.rows(source), types or file.types)


def replayed(path, types=None):
    with open_file(path) as file:
        decoder = RecordDecoder(Events(topic="t", label=guess_label(file)), {})
        batches = (decoder.decode(r, None, np.zeros(len(r), np.int64)) for r in file.records())
        return meanings((rows for batch in batches for _, rows in batch.parts), types or file.types)


def meanings(batches, types):
    found = []
    for rows in batches:
        columns = {name: column.as_texts().cells() for name, column in rows.columns.items()}
        for at, label in enumerate(rows.labels.cells()):
            row = {name: _meaning(cells[at], types.get(name)) for name, cells in columns.items()}
            found.append({n: cell for n, cell in row.items() if cell is not None} | {"y": label})
    return found


def _meaning(text, declared):
    if text is None or declared == "categorical":
        return text
    if (number := as_number(text)) is None:
        return text.lower() if text.lower() in ("true", "false") else text
    return number if np.isfinite(number) else None


def save(folder, content, name="data.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
