"""The contract of a learner, and the Python interface that every learner gets from it."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar, get_type_hints

import msgspec
import numpy as np

from driftline.drift.explanation import Explanation
from driftline.errors import ConfigError, InputError, StoredStateError, suggest
from driftline.events.rows import Coded, as_label
from driftline.events.schema import Schema
from driftline.events.tables import columns_of
from driftline.events.values import Value
from driftline.kernels.arrays import F64, I64, F64x2, Flags
from driftline.kernels.calls import step_address
from driftline.kernels.state import State
from driftline.learners.steps import LEARN, NO_MEMO, PREDICT, Stage, Steps, run_steps, stages
from driftline.storage import format1
from driftline.storage.envelope import deserialize, format_version, serialize
from driftline.storage.states import StoredState, pack, restore

S = TypeVar("S", bound=State)


@dataclasses.dataclass(kw_only=True, eq=False)
class Learner(ABC, Generic[S]):
    """An online classifier. A subclass is a dataclass whose fields are its parameters.

    It supplies `new_state`, `grow`, and a kernel `step(state, x, y, op, proba)`:

    - `x` has one cell for each feature: a number, a category's code, or NaN for missing.
    - If `op & PREDICT`, it fills `proba` with one probability for each class. It does not look
      at `y`, and changes nothing that a later prediction could show before a label is learned.
    - Then, if `op & LEARN`, it learns that `x` has class `y`. `proba` stays as it is.

    A step that does both may share work, but must end as the two separate steps would. No
    prediction is asked for before a label has been learned. The state is passed to each method
    because a pipeline keeps one for each model key.
    """

    type_name: ClassVar[str]
    step: ClassVar[Any]

    @abstractmethod
    def new_state(self) -> S:
        """The state of a learner that knows of no feature and no class."""

    @abstractmethod
    def grow(self, state: S, categorical: Flags, classes: int) -> None:
        """Make room for more features or classes. Earlier ones keep their places."""

    def memo_size(self, classes: int) -> int:
        """How many numbers a prediction may leave for the step that learns its label."""
        return 0

    def keep_features(self, state: S, kept: I64) -> None:
        """Keep only the features at these rising positions, and what was learned of them."""
        raise NotImplementedError

    def describe(self, state: S, schema: Schema) -> Explanation:
        """What the model believes now. It changes nothing, and is called often."""
        return Explanation()

    def gauges(self, state: S) -> dict[str, float]:
        """Figures for the dashboards, under a fixed set of names."""
        return {}

    def __post_init__(self) -> None:
        for name, hint in _parameter_types(type(self)).items():
            try:
                setattr(self, name, msgspec.convert(getattr(self, name), hint))
            except msgspec.ValidationError as error:
                raise ConfigError(f"{self.type_name}: parameter {name!r}: {error}.") from None
        self.schema = Schema()
        self.state = self.new_state()
        self._shape = (0, 0)

    @classmethod
    def configured(cls, parameters: Mapping[str, Any]) -> Self:
        known = _parameter_types(cls)
        for name in parameters.keys() - known.keys():
            hint = suggest(name, known) if known else "It takes none."
            raise ConfigError(f"{cls.type_name} has no parameter {name!r}. {hint}")
        return cls(**parameters)

    @property
    def parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _parameter_types(type(self))}

    @property
    def classes(self) -> list[Value]:
        """The classes learned so far, in the order of `predict_proba_many`'s columns."""
        return list(self.schema.classes)

    def compiled_step(self) -> int:
        return step_address(self.step, self.state._numba_type_)

    def learn_one(self, x: Mapping[Any, Any], y: Any) -> None:
        features = self.schema.encode_one(x)
        code = -1 if (label := as_label(y)) is None else self.schema.class_code(label)
        self._reach(len(features), len(self.schema.classes))
        if code >= 0:
            self.step(self.state, features, code, LEARN, np.empty(self._shape[1]), NO_MEMO)

    def predict_proba_one(self, x: Mapping[Any, Any]) -> dict[Value, float]:
        return dict(zip(self.schema.classes, self._proba_one(x).tolist(), strict=True))

    def predict_one(self, x: Mapping[Any, Any]) -> Value | None:
        proba = self._proba_one(x)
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
        content = _Saved(self.type_name, self.parameters, self.schema, pack(self.state))
        draft = Path(f"{path}.part")
        draft.write_bytes(serialize(content))
        draft.replace(path)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        saved: _Saved = deserialize(Path(path).read_bytes(), str(path), _Saved)
        if saved.type != cls.type_name:
            raise StoredStateError(f"{path} holds a {saved.type} learner, not {cls.type_name}.")
        learner = cls(**saved.parameters)
        learner.schema = saved.schema
        learner._reach(len(saved.schema.features), len(saved.schema.classes))
        if format_version(Path(path).read_bytes()) == 1:
            restore(learner.state, format1.state(saved.state, saved.type))
        else:
            restore(
                learner.state,
                msgspec.msgpack.decode(msgspec.msgpack.encode(saved.state), type=StoredState),
            )
        return learner

    def _reach(self, width: int, classes: int) -> None:
        if (width, classes) != self._shape:
            self.grow(self.state, self.schema.categorical(width), classes)
            self._shape = width, classes

    def _proba_one(self, x: Mapping[Any, Any]) -> F64:
        features = self.schema.encode_one(x)
        proba = np.zeros(self._shape[1])
        self._reach(len(features), len(proba))
        if len(proba):
            self.step(self.state, features, -1, PREDICT, proba, NO_MEMO)
        return proba

    def _run(self, rows: Any, labels: Sequence[Any] | None, op: int) -> F64x2:
        columns, size = columns_of(rows)
        if labels is not None and len(labels) != size:
            raise InputError(f"There are {size} rows but {len(labels)} labels.")
        table = self.schema.encode(columns, size)
        y = np.full(size, -1)
        if labels is not None:
            cells = labels.tolist() if hasattr(labels, "tolist") else list(labels)
            y = self.schema.encode_labels(Coded.of_labels(cells))
        steps = Steps(np.arange(size), np.where(y < 0, op & PREDICT, op), y)
        proba = np.zeros((size, len(self.schema.classes)))
        for stage in stages(steps, table.widths, *self._shape):
            self._reach(stage.width, stage.classes)
            if stage.classes:
                self._run_stage(table.x, stage, proba)
        return proba

    def _run_stage(self, x: F64x2, stage: Stage, proba: F64x2) -> None:
        step, state = self.compiled_step(), self.state.address
        run_steps(
            step,
            state,
            x,
            stage.width,
            stage.classes,
            stage.steps,
            proba,
            np.zeros((len(x), 0), np.float32),
        )

    def _decide(self, proba: F64x2) -> list[Value | None]:
        if not proba.size:
            return [None] * len(proba)
        best = np.where(proba.any(axis=1), proba.argmax(axis=1), -1)
        return Coded(best.astype(np.int32), self.schema.classes).cells()


class _Saved(msgspec.Struct):
    type: str
    parameters: dict[str, Any]
    schema: Schema
    state: Any


@cache
def _parameter_types(learner: type[Learner[Any]]) -> dict[str, Any]:
    hints = get_type_hints(learner, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(learner)}
