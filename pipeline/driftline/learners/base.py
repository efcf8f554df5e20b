"""The Python interface that every learner has."""

import dataclasses
import warnings
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from driftline.drift.explanation import Explanation
from driftline.errors import InputError, StoredStateError
from driftline.events.cells import Cells, cells_of, fingerprint
from driftline.events.encoding import CLUTTERED, drop_features, encode_row, serve
from driftline.events.rows import Coded, as_label, flatten
from driftline.events.schema import MAX_CLASSES, MAX_FEATURES
from driftline.events.tables import columns_of
from driftline.events.values import Value, as_text
from driftline.kernels.arrays import F64, I64, F32x2, F64x2
from driftline.kernels.hashing import text_key
from driftline.learners.contract import Algorithm, S
from driftline.learners.encoding import Encoding
from driftline.learners.memos import Memos
from driftline.learners.single import RowReader
from driftline.learners.steps import LATE, LEARN, NO_MEMO, PREDICT, Stage, Steps, stages
from driftline.storage import format1
from driftline.storage.envelope import deserialize, format_version, serialize
from driftline.storage.model_file import ModelFile
from driftline.tasks.base import NO_LABEL

_TYPES: dict[str, Any] = {}
_MOST_MEMO_CELLS = 2**26


@dataclasses.dataclass(kw_only=True, eq=False)
class Learner(Algorithm[S]):
    """An online classifier with a model of its own. `Algorithm` says what a subclass supplies."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "type_name" in vars(cls):
            _TYPES.setdefault(cls.type_name, cls)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.schema = Encoding()
        self._shape, self._memos, self._reader = (0, 0), Memos(), RowReader()
        self._x = np.zeros(MAX_FEATURES)
        self._predicted: tuple[dict[Any, Any], F64, int] | None = None
        """The event just predicted, its cells and their fingerprint. Its label often follows."""

    @property
    def classes(self) -> list[Value]:
        """The classes learned so far, in the order of `predict_proba_many`'s columns."""
        return list(self.schema.classes)

    def learn_one(self, x: Mapping[Any, Any], y: Any, id: Any = None) -> None:
        """`id` tells which earlier prediction the label is for. By default the values of `x` do."""
        features, key = self._encode_one(x)
        self._predicted = None
        if (code := self.schema.encode_label(as_label(y))) < 0:
            return self._warn_of_labels([y])
        self._reach(len(features), len(self.schema.classes))
        op, memo = LEARN, NO_MEMO
        if self.memo_size(1):
            op, kept = self._take_memo(key if id is None else text_key(as_text(id)))
            memo = np.frombuffer(bytearray(kept), np.float32)
        self.step(self.state, features, code, op, np.empty(self._shape[1]), memo)
        return None

    def predict_proba_one(self, x: Mapping[Any, Any], id: Any = None) -> dict[Value, float]:
        return dict(zip(self.schema.classes, self._proba_one(x, id).tolist(), strict=True))

    def predict_one(self, x: Mapping[Any, Any], id: Any = None) -> Value | None:
        proba = self._proba_one(x, id)
        return self.schema.classes[proba.argmax()] if len(proba) else None

    def learn_many(self, rows: Any, labels: Sequence[Any]) -> None:
        """`rows` is a list of dicts, a dict of columns, a data frame or a 2-D array."""
        self._run(rows, labels, LEARN)

    def predict_proba_many(self, rows: Any) -> F64x2:
        return self._run(rows, None, PREDICT)

    def predict_many(self, rows: Any) -> list[Value | None]:
        return self._decide(self._run(rows, None, PREDICT))

    def predict_learn_many(self, rows: Any, labels: Sequence[Any]) -> list[Value | None]:
        """Predict each row and then learn it, in order. A label of None is not learned."""
        return self._decide(self._run(rows, labels, PREDICT | LEARN))

    def explain(self) -> Explanation:
        return self.describe(self.state, self.schema)

    def save(self, path: str | PathLike[str]) -> None:
        model, serials = self.schema.stored(), self.schema.encoder.serials[: self._shape[0]]
        model.learners = [self.stored(self.type_name, self.state, serials, self._shape[1])]
        model.memos, draft = self._memos, Path(f"{path}.part")
        draft.write_bytes(serialize(model))
        draft.replace(path)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """`Learner.load` opens any learner's file, and a subclass only its own."""
        content, what = Path(path).read_bytes(), str(path)
        is_old = format_version(content) == 1
        model = (
            format1.saved_model(content, what) if is_old else deserialize(content, what, ModelFile)
        )
        stored = model.learners[0]
        if stored.type not in _TYPES or stored.type != getattr(cls, "type_name", stored.type):
            wanted = getattr(cls, "type_name", "one that this version has")
            raise StoredStateError(f"{path} holds a {stored.type} learner, not {wanted}.")
        kind = cls if hasattr(cls, "type_name") else _TYPES[stored.type]
        learner: Self = kind(**stored.parameters)
        learner.schema = Encoding(stored=model)
        learner.state, width = learner.restored(stored, learner.schema.encoder.serials)
        learner._shape = width, stored.outputs
        learner._memos = msgspec.convert(model.memos or {}, Memos)
        return learner

    def _reach(self, width: int, classes: int) -> None:
        if (width, classes) != self._shape or getattr(self.state, "needs_room", False):
            self.grow(self.state, self.schema.categorical(width), classes)
            self._shape = width, classes

    def _drop_features(self) -> None:
        kept, dropped = drop_features(self.schema.encoder)
        self.keep_features(self.state, kept)
        self._shape = len(kept), self._shape[1]
        warnings.warn(
            f"{len(dropped):,} rare or vanished features were dropped, as {dropped[0].name!r} was.",
            stacklevel=4,
        )

    def _encode_one(self, x: Mapping[Any, Any]) -> tuple[F64, int]:
        if self._predicted and self._is_predicted(x):
            return self._predicted[1:]
        if (cells := self._reader.read(x)) is None:
            return self._encode_one(dict(flatten(x)))
        while request := encode_row(self.schema.encoder, cells, 0, self._x):
            if request == CLUTTERED:
                self._drop_features()
            else:
                serve(self.schema.encoder, request, cells, 0)
        if (width := len(self.schema.features)) == MAX_FEATURES:
            self._warn_of_fields(cells)
        self._predicted = dict(x), self._x[:width], self.memo_size(1) and fingerprint(cells, 0)
        return self._predicted[1:]

    def _is_predicted(self, x: Mapping[Any, Any]) -> bool:
        try:
            return self._predicted is not None and self._predicted[0] == x
        except (TypeError, ValueError):  # pandas' NA and arrays refuse to be compared
            return False

    def _proba_one(self, x: Mapping[Any, Any], id: Any) -> F64:
        features, key = self._encode_one(x)
        proba = np.zeros(self._shape[1])
        self._reach(len(features), len(proba))
        memo = np.zeros(size, np.float32) if (size := self.memo_size(len(proba))) else NO_MEMO
        if len(proba):
            self.step(self.state, features, -1, PREDICT, proba, memo)
        key = key if id is None else text_key(as_text(id))
        if size and key != self._memos.last_key:  # asking twice in a row counts once
            self._memos.keep(key, memo.tobytes() if len(proba) else b"")
        return proba

    def _take_memo(self, key: int) -> tuple[int, bytes]:
        """A label that has no prediction is history, unless other predictions are waiting."""
        memo = self._memos.take(key)
        return LEARN | (0 if memo is None and not self._memos.waiting else LATE), memo or b""

    def _run(self, rows: Any, labels: Sequence[Any] | None, op: int) -> F64x2:
        columns, size = columns_of(rows)
        if labels is not None and len(labels) != size:
            raise InputError(f"There are {size} rows but {len(labels)} labels.")
        if isinstance(rows, Mapping | np.ndarray) or hasattr(rows, "columns"):
            self._check_names(list(columns), isinstance(rows, np.ndarray))
        cells, y = cells_of(columns, size, self.schema.declared), np.full(size, -1)
        if labels is not None:
            coded = Coded.of_labels(labels.tolist() if hasattr(labels, "tolist") else list(labels))
            y = self.schema.encode_labels(coded)
            self._warn_of_labels(coded.take(np.flatnonzero(y < 0)).values)
        proba, self._predicted = np.zeros((size, len(self.schema.classes))), None
        for part, x, widths in self._tables(cells):
            ops = np.where(y[part] < 0, op & PREDICT, op)
            memos = self._take_memos(cells, part.start, ops)
            steps = Steps(np.arange(len(x)), ops, y[part])
            for stage in stages(steps, widths, *self._shape):
                self._reach(stage.width, stage.classes)
                if stage.classes:
                    self._run_stage(x, stage, proba[part], memos)
            for row in np.flatnonzero(ops == PREDICT).tolist() if memos.size else ():
                memo = memos[row].tobytes() if memos[row, 0] else b""
                self._memos.keep(fingerprint(cells, part.start + row), memo)
        if len(self.schema.features) == MAX_FEATURES:
            self._warn_of_fields(cells)
        return proba

    def _tables(self, cells: Cells) -> Iterator[tuple[slice, F64x2, I64]]:
        """The rows, in parts between which features are dropped."""
        start = 0
        while True:
            x, widths = self.schema.encode_from(cells, start)
            yield slice(start, start := start + len(x)), x, widths
            if start == len(cells.numbers):
                return
            self._drop_features()

    def _take_memos(self, cells: Cells, start: int, ops: I64) -> F32x2:
        """Room for each row's memo. Labels for earlier predictions get theirs, and `LATE`."""
        size = self.memo_size(len(self.schema.classes))
        is_needed = (ops == PREDICT).any() or (self._memos.waiting and (ops == LEARN).any())
        is_small = size * len(ops) <= _MOST_MEMO_CELLS
        memos = np.zeros((len(ops), size if is_needed and is_small else 0), np.float32)
        for row in np.flatnonzero(ops == LEARN).tolist() if self._memos.waiting else ():
            ops[row], memo = self._take_memo(fingerprint(cells, start + row))
            if is_small:
                memos[row, : len(memo) // 4] = np.frombuffer(memo, np.float32)[:size]
        return memos

    def _run_stage(self, x: F64x2, stage: Stage, proba: F64x2, memos: F32x2) -> None:
        categorical = self.schema.categorical(stage.width)
        self.run_steps(self.state, x, categorical, stage.classes, stage.steps, proba, memos)

    def _check_names(self, names: list[str], is_array: bool) -> None:
        """Columns may come or go, but not both at once: that is how renamed ones look."""
        known = {feature.field for feature in self.schema.features}
        absent, unknown = sorted(known - set(names)), [n for n in names if n not in known]
        is_renamed = len(absent) == len(unknown) or (unknown and len(absent) == len(known))
        if absent and (is_renamed or is_array):
            raise InputError(
                f"The model knows columns such as {absent[:3]}, and this table has "
                f"{unknown[:3] or 'none'} in their place. Keep the names, and use a data frame or "
                "an array throughout. For fields that really change, pass a list of dicts."
            )

    def _warn_of_labels(self, unlearned: list[Any]) -> None:
        if any(self.schema.task.label(as_label(y)) != NO_LABEL for y in unlearned):
            message = f"A model has at most {MAX_CLASSES:,} classes. Further ones are not learned."
            warnings.warn(message, stacklevel=3)

    def _warn_of_fields(self, cells: Cells) -> None:
        if cells.ignored.any():
            message = f"A model has at most {MAX_FEATURES:,} features. Further fields are not used."
            warnings.warn(message, stacklevel=4)

    def _decide(self, proba: F64x2) -> list[Value | None]:
        if not proba.size:
            return [None] * len(proba)
        best = np.where(proba.any(axis=1), proba.argmax(axis=1), -1)
        return Coded(best.astype(np.int32), self.schema.classes).cells()
