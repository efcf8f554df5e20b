"""A model's encoder and target together: what turns events and labels into a learner's input."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from driftline.errors import StoredStateError
from driftline.events.cells import Cells, cells_of
from driftline.events.encoding import (
    CLUTTERED,
    DONE,
    Encoder,
    encode_row,
    index_features,
    new_encoder,
    serve,
)
from driftline.events.rows import Coded, Column
from driftline.events.schema import MAX_CLASSES, Schema
from driftline.events.values import Value
from driftline.kernels.arrays import I64, F64x2, grown
from driftline.kernels.compiler import kernel
from driftline.storage.model_file import ModelFile
from driftline.storage.states import layout_digest, pack, restore
from driftline.tasks.base import NEW_LABEL, NO_LABEL, UNLEARNABLE, Target, Task
from driftline.tasks.classification import Classification


class Table(NamedTuple):
    """Encoded rows. A cell is a number, a category's code, or NaN for missing."""

    x: F64x2
    widths: I64
    """For each row, how many features were known once it had been read."""


@kernel
def _encode_rows(
    encoder: Encoder, cells: Cells, start: int, at: int, table: Table
) -> tuple[int, int]:
    """Fill the table from its row `at` on. Gives where the encoder paused, and why."""
    for row in range(at, len(table.widths)):
        request = encode_row(encoder, cells, start + row, table.x[row])
        if request != DONE:
            return row, request
        table.widths[row] = len(encoder.serials)
    return len(table.widths), DONE


@kernel
def _encode_label(target: Target, label: int) -> int:
    return target.encode(target, label)


class Encoding(Schema):
    def __init__(self, task: Task | None = None, stored: ModelFile | None = None) -> None:
        self.task = task or Classification()
        self.encoder, self.target = new_encoder(), self.task.new_target()
        self.declared: dict[str, str] = {}
        self._codes: dict[tuple[type, Value | None], int] = {}
        if stored is not None:
            if stored.task != self.task.name:
                raise StoredStateError(f"The model is for {stored.task}, not {self.task.name}.")
            index_features(restore(self.encoder, stored.encoder))
            restore(self.target, stored.target).index()
        super().__init__(self.encoder.features, self.target.values)

    def stored(self) -> ModelFile:
        """A model file without learners."""
        layout = layout_digest(self.encoder) + layout_digest(self.target)
        return ModelFile(self.task.name, pack(self.encoder), pack(self.target), [], layout=layout)

    def encode(self, columns: Mapping[str, Column], size: int) -> Table:
        """All the rows. No feature is dropped, so every table has the earlier ones' positions."""
        return self.encode_from(cells_of(columns, size, self.declared), 0, may_drop=False)

    def encode_from(self, cells: Cells, start: int, may_drop: bool = True) -> Table:
        """The rows from `start` on. It stops short where `drop_features` is due."""
        encoder, size, at = self.encoder, len(cells.numbers) - start, 0
        width = max(len(self.features), min(len(cells.names), 64))
        table = Table(np.full((size, width), np.nan), np.zeros(size, np.int64))
        while True:
            at, request = _encode_rows(encoder, cells, start, at, table)
            if request == DONE or (request == CLUTTERED and may_drop):
                return Table(
                    np.ascontiguousarray(table.x[:at, : len(self.features)]), table.widths[:at]
                )
            if request == CLUTTERED:
                encoder.reviewed_at = encoder.events
            elif serve(encoder, request, cells, start + at) and len(self.features) > width:
                width = max(2 * width, len(cells.names))
                table = Table(grown(table.x, (size, width), np.nan), table.widths)

    def encode_label(self, value: Value | None) -> int:
        """A learner's `y`. It is -1 for no label, and for one that there is no room for."""
        if (y := self._codes.get((type(value), value))) is not None:
            return y
        if (label := self.task.label(value)) == NO_LABEL:
            return UNLEARNABLE
        if (y := _encode_label(self.target, label)) == NEW_LABEL:
            self.target.add(self.task.spellings[label])
            y = _encode_label(self.target, label)
        self.task.spellings.clear()
        if y >= 0 and len(self._codes) < 4 * MAX_CLASSES:
            self._codes[type(value), value] = y
        return y

    def encode_labels(self, labels: Coded) -> I64:
        """New classes are numbered in the order of their first rows."""
        codes, first = [UNLEARNABLE] * len(labels.values), labels.first_rows()
        for value in np.argsort(first).tolist():
            if first[value] < len(labels.codes):
                codes[value] = self.encode_label(labels.values[value])
        return labels.lookup(codes, UNLEARNABLE, np.int64)
