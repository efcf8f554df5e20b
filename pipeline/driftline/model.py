"""A whole pipeline in Python: raw events in, through the same engine as `backtest` and `run`."""

import math
import warnings
from collections import Counter, OrderedDict
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from driftline.config import parse_config, read_document
from driftline.drift.explanation import Explanation
from driftline.engine.engine import Engine, Outcome, run_in_turn
from driftline.engine.keys import digests, model_numbers
from driftline.engine.payloads import Payloads, payloads_of
from driftline.engine.plan import Plan
from driftline.engine.state_store import StateStore
from driftline.errors import ConfigError, InputError
from driftline.events import ordering
from driftline.events.cells import cells_of, fingerprint
from driftline.events.fields import Selection
from driftline.events.rows import Coded, Column, Rows
from driftline.events.tables import columns_of
from driftline.events.times import NO_TIME, parse_times
from driftline.events.values import Value, class_name
from driftline.kernels.arrays import I64
from driftline.learners.steps import LATE, LEARN, PREDICT, Steps
from driftline.storage.envelope import deserialize, serialize
from driftline.tasks.base import NO_LABEL, SUMMARY_HEAD

_MOST_WAITING_BYTES = 2**30
_TELLING_LABELS = 20
"""Of other classes than the commonest."""
_USED_SECTIONS = "events", "features", "decision", "learners"


class _Saved(msgspec.Struct):
    settings: dict[str, Any]
    parts: dict[str, bytes]
    """The engine's snapshot, which has a model file for each key."""
    waiting: list[tuple[int, list[bytes]]]


class _Result(NamedTuple):
    plan: Plan
    outcome: Outcome


class _LabelCheck:
    """Finds a field that has equalled the label in all of the first labelled events."""

    def __init__(self) -> None:
        self._names: set[str] | None = None
        self._counts = Counter[str | None]()

    def copies(self, rows: Rows, labels: Coded) -> set[str]:
        if self._names == set() or not len(known := np.flatnonzero(labels.codes >= 0)[:10_000]):
            return set()
        classes = list(map(class_name, labels.take(known).cells()))
        self._names = {
            name
            for name, column in rows.columns.items()
            if self._names is None or name in self._names
            if all(
                cell is not None and class_name(cell) == y
                for cell, y in zip(column.take(known).as_texts().cells(), classes, strict=True)
            )
        }
        self._counts.update(classes)
        if self._counts.total() - max(self._counts.values()) < _TELLING_LABELS:
            return set()
        found, self._names = self._names, set()
        return found


class Model:
    """Derived features and learners together. `config` is a pipeline's TOML file, or its tables.

    An event enters the history when it is predicted, and its label when it is learned. A label
    finds its event by `id`, or else by `events.id`, or else by the event's values. One that finds
    none brings its event with it, as in a history.

    >>> model = Model({"events": {"time": "at"}, "features": {"entities": ["card"]}})
    >>> events = [{"at": 1_700_000_000 + 90 * i, "card": "ab"[i % 2]} for i in range(3)]
    >>> model.transform_many(events)["seconds_since(card)"]
    [None, None, 180.0]
    """

    def __init__(self, config: str | PathLike[str] | Mapping[str, Any]) -> None:
        given = (
            config if isinstance(config, Mapping) else read_document(Path(config), secrets=False)
        )
        self._settings = {name: given[name] for name in _USED_SECTIONS if name in given}
        events = {"topic": "events", "label": "label", **given.get("events", {})}
        self.config = parse_config(self._settings | {"name": "model", "events": events})
        if self.config.features.need_time and self.config.events.time is None:
            raise ConfigError("events.time is missing. Name the field that has the event's time.")
        self._selection = Selection.of(self.config.events_input)
        self._engine, self._parts = Engine(self.config), dict[str, bytes]()
        self._waiting: OrderedDict[int, list[bytes]] = OrderedDict()
        self._waiting_bytes = 0
        self._latest: tuple[bytes, _Result] | None = None
        """The events just predicted. Asking about them again does not count them again."""
        self._label_check, self._warned = _LabelCheck(), set[str]()

    @property
    def classes(self) -> list[Value]:
        """Those that any key has learned."""
        scores = self._engine.metadata.learners[self._engine.runners[0].name].scores
        return [score.spelling for score in scores.classes.values() if score.spelling is not None]

    def predict_one(self, x: Mapping[Any, Any], id: Any = None) -> Value | None:
        return self.predict_many([dict(x)], None if id is None else [id])[0]

    def predict_proba_one(self, x: Mapping[Any, Any], id: Any = None) -> dict[Value, float]:
        return self.predict_proba_many([dict(x)], None if id is None else [id])[0]

    def learn_one(self, x: Mapping[Any, Any], y: Any, id: Any = None) -> None:
        self.learn_many([dict(x)], [y], None if id is None else [id])

    def predict_many(self, rows: Any, ids: Sequence[Any] | None = None) -> list[Value | None]:
        """`rows` is a list of dicts, a dict of columns or a data frame."""
        return self._decisions(self._predict(*self._read(rows, ids)))

    def predict_proba_many(
        self, rows: Any, ids: Sequence[Any] | None = None
    ) -> list[dict[Value, float]]:
        return self._probabilities(self._predict(*self._read(rows, ids)))

    def learn_many(
        self, rows: Any, labels: Sequence[Any], ids: Sequence[Any] | None = None
    ) -> None:
        events, identities = self._read(rows, ids)
        y = self._labels(labels, events)
        known = np.flatnonzero(y != NO_LABEL)
        self._check_times(
            events.take(known[[i not in self._waiting for i in identities[known].tolist()]])
        )
        payloads = [self._take_waiting(identity) for identity in identities[known].tolist()]
        is_late = np.array([payload is not None for payload in payloads], np.bool_)
        fresh = events.take(known[~is_late])
        places = np.where(is_late, fresh.size + is_late.cumsum(), (~is_late).cumsum()) - 1
        steps = Steps(places, np.where(is_late, LEARN | LATE, PREDICT | LEARN), y[known])
        self._run(fresh, steps, list(filter(None, payloads)))

    def predict_learn_many(self, rows: Any, labels: Sequence[Any]) -> list[Value | None]:
        """Predict each row and then learn it, in order. A label of None is not learned."""
        return self._decisions(self._predict_learn(rows, labels))

    def transform_many(
        self, rows: Any, labels: Sequence[Any] | None = None
    ) -> dict[str, list[Any]]:
        """As `predict_learn_many`, but gives the derived features by name."""
        plan = self._predict_learn(rows, labels).plan
        return {name: _cells(column) for name, column in plan.derived.items()}

    def explain(self, key: str | None = None) -> Explanation:
        engine, number = self._engine, 0 if key is None else digests([key]).item()
        return engine.explain(engine.runners[0].name, engine.models.find(number))

    def save(self, path: str | PathLike[str]) -> None:
        parts = self._parts | dict(self._engine.snapshot())
        self._parts = {name: part for name, part in parts.items() if part is not None}
        draft = Path(f"{path}.part")
        draft.write_bytes(serialize(_Saved(self._settings, self._parts, [*self._waiting.items()])))
        draft.replace(path)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        saved: _Saved = deserialize(Path(path).read_bytes(), str(path), _Saved)
        model, store = cls(saved.settings), StateStore()
        for name, part in saved.parts.items():
            store.put(name, part)
        model._engine, model._parts = Engine(model.config, store), saved.parts
        for identity, payloads in saved.waiting:
            model._keep_waiting([identity] * len(payloads), payloads)
        return model

    def _read(self, table: Any, ids: Sequence[Any] | None) -> tuple[Rows, I64]:
        """The rows, and what identifies each."""
        (columns, size), events = columns_of(table), self.config.events
        absent = Column(np.full(size, np.nan))
        rows = Rows(size, {name: c for name, c in columns.items() if name in self._selection})
        if events.time is not None:
            rows.times = parse_times(
                columns.get(events.time, absent), self.config.features.timezone
            )
        if events.key is not None:
            rows.keys = Coded.of(
                [k or "" for k in columns.get(events.key, absent).as_texts().cells()]
            )
        if ids is None and events.id in columns:
            ids = columns[events.id].as_texts().cells()
        if ids is None:
            cells = cells_of({n: c for n, c in columns.items() if n != events.label}, size, {})
            return rows, np.array([fingerprint(cells, row) for row in range(size)], np.int64)
        if len(ids) != size:
            raise InputError(f"There are {size} rows but {len(ids)} ids.")
        return rows, digests(list(ids))

    def _check_times(self, rows: Rows) -> None:
        if (time := self.config.events.time) is None or not rows.size:
            return
        if (is_missing := ordering.times_of(rows) == NO_TIME).any():
            raise InputError(
                f"{is_missing.sum():,} of these events have no time in {time!r}. "
                "Give a datetime, ISO 8601 text or seconds since 1970."
            )
        if self.config.features.need_time:
            tables = ordering.checking_order([rows], time, "The table")
            is_first = self.config.features.calendar and not self._engine.metadata.events
            list(ordering.refusing_date_numbers(tables, time, "The table") if is_first else tables)

    def _labels(self, labels: Sequence[Any], rows: Rows) -> I64:
        if len(labels) != rows.size:
            raise InputError(f"There are {rows.size} rows but {len(labels)} labels.")
        coded = Coded.of_labels(list(labels))
        for name in self._label_check.copies(rows, coded):
            self._warn(f"{name!r} equals the label, and is a feature. Name it as events.label.")
        return self._engine.task.labels(coded)

    def _warn(self, message: str) -> None:
        warnings.warn(message, stacklevel=5)

    def _predict(self, rows: Rows, identities: I64) -> _Result:
        if self._latest and self._latest[0] == identities.tobytes():
            return self._latest[1]
        self._check_times(rows)
        places = np.arange(rows.size)
        steps = Steps(places, np.full(rows.size, PREDICT), np.full(rows.size, NO_LABEL))
        result = self._run(rows, steps, [])
        payloads = payloads_of(places, result.plan.models, result.plan.payload_sections)
        self._keep_waiting(identities.tolist(), list(map(bytes, payloads)))
        self._latest = identities.tobytes(), result
        return result

    def _predict_learn(self, table: Any, labels: Sequence[Any] | None) -> _Result:
        rows, _ = self._read(table, None)
        self._check_times(rows)
        y = self._labels([None] * rows.size if labels is None else labels, rows)
        ops = np.where(y == NO_LABEL, PREDICT, PREDICT | LEARN)
        return self._run(rows, Steps(np.arange(rows.size), ops, y), None)

    def _run(self, rows: Rows, steps: Steps, payloads: list[bytes] | None) -> _Result:
        (models, keys), self._latest = model_numbers(rows), None
        times = np.zeros(len(steps.rows), np.int64)  # they only date drift events
        plan = Plan(steps, rows.size, models, times, keys, None)
        if payloads is not None:
            plan.waited = Payloads(payloads, rows.size)
            plan.models = np.concatenate([models, plan.waited.models])
        *_, outcome = self._engine.run_plan(plan, rows, run_in_turn)
        assert outcome is not None
        for text, details in self._engine.limits().notes().items():
            if text not in self._warned:
                self._warned.add(text)
                self._warn(f"{text}: {details}.")
        return _Result(plan, outcome)

    def _decisions(self, result: _Result) -> list[Value | None]:
        predicted = result.outcome.predicted[self._engine.runners[0].name]
        return self._engine.task.values(predicted).cells()

    def _probabilities(self, result: _Result) -> list[dict[Value, float]]:
        plan, engine = result.plan, self._engine
        models = {n: engine.models.find(n) for n in np.unique(plan.models).tolist()}
        classes = {n: model.schema.classes for n, model in models.items() if model}
        found = []
        for row, number in enumerate(plan.models.tolist()):
            pairs, own = (
                engine.runners[0].kept_summary(plan, row)[SUMMARY_HEAD:].reshape(-1, 2),
                classes[number],
            )
            found.append(dict.fromkeys(own, 0.0) | {own[int(c)]: p for c, p in pairs.tolist()})
        return found

    def _keep_waiting(self, identities: list[int], payloads: list[bytes]) -> None:
        for identity, payload in zip(identities, payloads, strict=True):
            self._waiting.setdefault(identity, []).append(payload)
        self._waiting_bytes += sum(map(len, payloads))
        if self._waiting_bytes > _MOST_WAITING_BYTES:
            self._warn("A gigabyte of events waits for labels. The oldest go.")
        while self._waiting_bytes > _MOST_WAITING_BYTES:
            self._take_waiting(next(iter(self._waiting)))

    def _take_waiting(self, identity: int) -> bytes | None:
        if not (payloads := self._waiting.get(identity)):
            return None
        if len(payloads) == 1:
            del self._waiting[identity]
        self._waiting_bytes -= len(payloads[0])
        return payloads.pop(0)


def _cells(column: Column) -> list[Any]:
    texts = column.texts.cells() if column.texts else None
    if column.numbers is None:
        return texts or []
    return [
        (texts[row] if texts else None) if math.isnan(number) else number
        for row, number in enumerate(column.numbers.tolist())
    ]
