"""One model for each key: the recently used in memory, the rest in the state store."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from driftline.drift.concept import ConceptMonitor, new_concept_monitor
from driftline.drift.features import (
    FeatureMonitor,
    grow_features,
    keep_features,
    new_feature_monitor,
)
from driftline.engine.metadata import EngineMetadata
from driftline.engine.state_store import StateStore
from driftline.events.schema import Schema
from driftline.kernels.arrays import I64, I64x2
from driftline.kernels.state import State, scratch
from driftline.learners.base import Learner
from driftline.learners.encoding import Encoding
from driftline.storage import format1
from driftline.storage.envelope import deserialize, serialize, verify
from driftline.storage.model_file import Layouts, ModelFile
from driftline.storage.states import layout_digest, pack, restore
from driftline.tasks.base import Task

ENCODER, TARGET, MONITORS, FIRST_LEARNER = range(4)
"""Columns of a model's addresses. Each learner has two: its progress, and its state."""
_PREFIX = "model/"
_FIRST_GUESS_BYTES = 2**20


class Monitors(State):
    events: int
    features: FeatureMonitor
    width: int = scratch()
    watched: I64 = scratch()
    """The positions of the features that are not derived."""


class LearnerProgress(State):
    events: int
    labels: int
    concept: ConceptMonitor
    width: int = scratch()
    outputs: int = scratch()
    memo_size: int = scratch()


class Trained(NamedTuple):
    """One learner's state and progress for one key."""

    learner: Learner[Any]
    progress: LearnerProgress
    state: Any


class Model:
    """All that belongs to one key: its encoding, its monitors, and each learner's state."""

    def __init__(
        self,
        task: Task,
        learners: dict[str, Learner[Any]],
        key: str | None,
        stored: ModelFile | None,
    ) -> None:
        self.key, self.schema = key, Encoding(task, stored)
        self.monitors = Monitors(features=new_feature_monitor())
        if stored and stored.monitors:
            self.grow_monitors(len(self.schema.features))
            restore(self.monitors, stored.monitors)
        self._removed = {one.name: one for one in stored.learners} if stored else {}
        """The learners that are not in the config. They can be put back."""
        self.trained = {name: self._trained(name, learner) for name, learner in learners.items()}
        states = [self.schema.encoder, self.schema.target, self.monitors]
        states += [state for one in self.trained.values() for state in one[1:]]
        self._states, self.nbytes = states, 0
        self.addresses = np.array([state.address for state in states]).tobytes()
        for value in self.schema.classes:
            task.label(value)

    def _trained(self, name: str, learner: Learner[Any]) -> Trained:
        progress = LearnerProgress(concept=new_concept_monitor())
        if (stored := self._removed.pop(name, None)) is None:
            return Trained(learner, progress, learner.new_state())
        state, progress.width = learner.restored(stored, self.schema.encoder.serials)
        progress.outputs, progress.memo_size = stored.outputs, learner.memo_size(stored.outputs)
        if stored.progress:
            restore(progress, stored.progress)
        return Trained(learner, progress, state)

    def grow_monitors(self, width: int) -> None:
        monitors, features = self.monitors, self.schema.features[:width]
        monitors.watched = np.flatnonzero([not feature.derived for feature in features])
        grow_features(monitors.features, self.schema.categorical(width)[monitors.watched])
        monitors.width = width

    @property
    def watched(self) -> Schema:
        return Schema([feature for feature in self.schema.features if not feature.derived])

    def grow(self, name: str, width: int, outputs: int) -> None:
        learner, progress, state = self.trained[name]
        learner.grow(state, self.schema.categorical(width), outputs)
        progress.width, progress.outputs = width, outputs
        progress.memo_size = learner.memo_size(outputs)

    def keep_features(self, kept: I64) -> None:
        monitors = self.monitors
        stays = np.isin(monitors.watched, kept)
        keep_features(monitors.features, np.flatnonzero(stays))
        monitors.width, monitors.watched = len(kept), kept.searchsorted(monitors.watched[stays])
        for learner, progress, state in self.trained.values():
            if len(own := kept[kept < progress.width]) < progress.width:
                learner.keep_features(state, own)
                progress.width = len(own)

    def measure(self) -> int:
        """Renew `nbytes`, and give its change."""
        before, self.nbytes = self.nbytes, sum(state.nbytes for state in self._states)
        return self.nbytes - before

    def stored(self) -> ModelFile:
        model = self.schema.stored()
        model.key, model.monitors = self.key, pack(self.monitors)
        model.layout += layout_digest(self.monitors)
        for name, (learner, progress, state) in self.trained.items():
            serials = self.schema.encoder.serials[: progress.width]
            model.learners.append(learner.stored(name, state, serials, progress.outputs))
            model.learners[-1].progress = pack(progress)
            model.learners[-1].layout += layout_digest(progress)
        model.learners += self._removed.values()
        return model


class Models:
    def __init__(self, store: StateStore, metadata: EngineMetadata, task: Task) -> None:
        self._store, self._metadata, self._task = store, metadata, task
        self._learners: dict[str, Learner[Any]] = {}
        self._changed: set[int] = set()
        self._deleted: list[str] = []
        self.resident: OrderedDict[int, Model] = OrderedDict()
        self.nbytes, self.count = 0, len(self._stored_numbers())
        self.format1_parts = len(store.names(format1.LEARNERS))
        """Those beyond one for each model."""

    def use(self, learners: dict[str, Learner[Any]]) -> None:
        """Open one stored model of each layout, so that none fails when its key comes."""
        self._evict(0, 0)
        self._learners = learners
        by_layout: dict[Layouts | None, int] = {}
        for number in self._stored_numbers():
            what, content = f"The stored model {number}", self._store.get(_PREFIX + str(number))
            by_layout[deserialize(content, what, Layouts) if content else None] = number
        for name in self._store.names(format1.MONITORS) + self._store.names(format1.LEARNERS):
            verify(self._store.get(name) or b"", f"The stored model {name}")
        for number in by_layout.values():
            self.find(number)

    def capacity(self, most_models: int, most_bytes: int) -> int:
        """How many models of the usual size may be in memory at once."""
        usual = self.nbytes // len(self.resident) if self.nbytes else _FIRST_GUESS_BYTES
        return max(1, min(most_models, most_bytes // usual))

    def load(
        self, numbers: list[int], keys: dict[int, str], *limits: int
    ) -> tuple[list[Model], I64x2]:
        """Bring models into memory, within the `limits` of `capacity`. With their addresses."""
        resident, absent = self.resident, []
        for number in numbers:
            if number in resident:
                resident.move_to_end(number)
            else:
                absent.append(number)
        if absent:
            self._evict(limits[0] - len(absent), limits[1], len(numbers) - len(absent))
        for number in absent:
            if (model := self.find(number)) is None:
                model = Model(self._task, self._learners, keys.get(number), None)
                self.count += 1
            else:
                self.nbytes += model.measure()
            resident[number] = model
        self._changed.update(numbers)
        models = list(map(resident.__getitem__, numbers))
        addresses = bytearray().join([model.addresses for model in models])
        return models, np.frombuffer(addresses, np.int64).reshape(len(models), -1)

    def find(self, number: int) -> Model | None:
        if number in self.resident:
            return self.resident[number]
        stored = self._read(number)
        return Model(self._task, self._learners, stored.key, stored) if stored else None

    def forget(self, learner: str) -> None:
        """Delete a removed learner from every model."""
        self._evict(0, 0)
        for number in self._stored_numbers():
            if stored := self._read(number):
                stored.learners = [one for one in stored.learners if one.name != learner]
                self._write(number, stored)
                self._changed.add(number)

    def changes(self) -> Iterator[tuple[str, bytes | None]]:
        """The parts that have changed since the last call."""
        changed, self._changed = self._changed, set()
        for number in changed:
            name, model = _PREFIX + str(number), self.resident.get(number)
            self._delete_format1(number)
            yield name, serialize(model.stored()) if model else self._store.get(name)
        deleted, self._deleted = self._deleted, []
        yield from ((name, None) for name in deleted)

    def _evict(self, most_models: int, most_bytes: int, in_use: int = 0) -> None:
        resident = self.resident
        while len(resident) > in_use and (len(resident) > most_models or self.nbytes > most_bytes):
            number, model = resident.popitem(last=False)
            self.nbytes -= model.nbytes
            self._write(number, model.stored())

    def _stored_numbers(self) -> list[int]:
        names = self._store.names(_PREFIX) + self._store.names(format1.MONITORS)
        return [int(name.partition("/")[2]) for name in names]

    def _write(self, number: int, stored: ModelFile) -> None:
        self._store.put(_PREFIX + str(number), serialize(stored))
        self._delete_format1(number)

    def _read(self, number: int) -> ModelFile | None:
        if content := self._store.get(_PREFIX + str(number)):
            stored: ModelFile = deserialize(content, f"The stored model {number}", ModelFile)
            return stored
        if not (old := self._metadata.format1):
            return None
        types = {name: entry.spec.type for name, entry in self._metadata.learners.items()}
        return format1.keyed_model(old, number, types, self._store.get)

    def _delete_format1(self, number: int) -> None:
        if self._metadata.format1:
            for name in format1.part_names(number, self._metadata.learners):
                if self._store.get(name):
                    self._store.put(name, None)
                    self._deleted.append(name)
                    self.format1_parts -= name.startswith(format1.LEARNERS)
