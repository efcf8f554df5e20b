"""One model for each key: the recently used in memory, the rest on the shelf."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from driftline.engine.plan import Visit
from driftline.engine.shelf import Shelf
from driftline.kernels.arrays import I64x2
from driftline.storage import format1
from driftline.storage.envelope import deserialize, format_version, serialize, verify
from driftline.storage.states import StoredState, pack, restore

States = tuple[Any, ...]


class Model:
    __slots__ = ("addresses", "key", "shape", "states")

    def __init__(self, key: str | None, shape: tuple[int, int], states: States) -> None:
        self.key, self.shape, self.states = key, shape, states
        self.addresses = [state.address for state in states]

    def serialized(self) -> bytes:
        return serialize([self.key, self.shape, [pack(state) for state in self.states]])


class Models:
    """`create` gives the states of a new model, and `grow` widens them."""

    def __init__(
        self,
        shelf: Shelf,
        prefix: str,
        create: Callable[[], States],
        grow: Callable[[States, int, int], None],
        layouts: list[str],
    ) -> None:
        self._layouts = layouts
        self._shelf, self._prefix, self._create, self._grow = shelf, prefix, create, grow
        self._changed: set[int] = set()
        self._measured = (0, 0), 0
        self.resident: OrderedDict[int, Model] = OrderedDict()
        self.count = len(names := shelf.names(prefix))
        for name in names:
            verify(shelf.get(name) or b"", f"The stored model {name}")

    def prepare(self, visit: Visit, keys: dict[int, str], capacity: int) -> I64x2:
        """Bring the visit's models into memory and into shape. Gives their states' addresses."""
        resident, shape = self.resident, (visit.width, visit.classes)
        absent = []
        for number in visit.models:
            if number in resident:
                resident.move_to_end(number)
            else:
                absent.append(number)
        while len(resident) + len(absent) > capacity:
            number, model = resident.popitem(last=False)
            self._shelf.put(self._name(number), model.serialized())
        for number in absent:
            resident[number] = self.find(number) or self._new(keys.get(number))
        addresses = []
        for model in map(resident.__getitem__, visit.models):
            if model.shape != shape:
                self._grow(model.states, *shape)
                model.shape = shape
            addresses += model.addresses
        self._changed.update(visit.models)
        return np.array(addresses, np.int64).reshape(len(visit.models), -1)

    def size(self, shape: tuple[int, int]) -> int:
        """The bytes that one model of this shape takes."""
        if shape != self._measured[0]:
            self._grow(states := self._create(), *shape)
            self._measured = shape, sum(state.nbytes for state in states)
        return self._measured[1]

    def find(self, number: int) -> Model | None:
        if number in self.resident:
            return self.resident[number]
        if (serialized := self._shelf.get(self._name(number))) is None:
            return None
        is_first = format_version(serialized) == 1
        kind = Any if is_first else tuple[str | None, list[int], list[StoredState]]
        key, shape, packed = deserialize(serialized, f"The stored model {self._name(number)}", kind)
        self._grow(states := self._create(), *shape)
        for state, one, layout in zip(states, packed, self._layouts, strict=True):
            restore(state, format1.state(one, layout) if is_first else one)
        return Model(key, tuple(shape), states)

    def changes(self) -> Iterator[tuple[str, bytes | None]]:
        """The models that have changed since the last call."""
        changed, self._changed = self._changed, set()
        for number in changed:
            name, model = self._name(number), self.resident.get(number)
            yield name, model.serialized() if model else self._shelf.get(name)

    def _new(self, key: str | None) -> Model:
        self.count += 1
        return Model(key, (0, 0), self._create())

    def _name(self, number: int) -> str:
        return f"{self._prefix}{number}"
