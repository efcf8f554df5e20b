"""What a schema makes of a file, or of the events that `replay` would publish for it."""

import numpy as np

from driftline.config import Events
from driftline.events.files.base import Spelling
from driftline.events.files.reader import guess_label, open_file
from driftline.events.records.decoder import RecordDecoder
from driftline.events.schema import Schema


def read(path, **spelling):
    """One dict for each row, without its missing cells, and with its label under `y`."""
    with open_file(path, Spelling(**spelling)) as file:
        return meanings(file.rows(Events(topic="t", label=guess_label(file))), file.types)


def replayed(path):
    with open_file(path) as file:
        decoder = RecordDecoder(Events(topic="t", label=guess_label(file)), {})
        batches = (decoder.decode(r, None, np.zeros(len(r), np.int64)) for r in file.records())
        return meanings((rows for batch in batches for _, rows in batch.parts), file.types)


def meanings(batches, types):
    schema, found = Schema(declared=types), []
    for rows in batches:
        table = schema.encode(rows.columns, rows.size).x.tolist()
        for cells, label in zip(table, rows.labels.cells(), strict=True):
            row = {
                feature.name: feature.category(cell) if feature.categorical else cell
                for feature, cell in zip(schema.features, cells, strict=True)
                if not np.isnan(cell)
            }
            found.append(row | {"y": label})
    return found


def save(folder, content, name="data.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
