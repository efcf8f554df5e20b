"""The fields that a topic's records usually have, compiled to a msgspec Struct.

msgspec fills such a Struct without building a dict, and a list of them turns into columns in
C-level calls. A record that fits is within the limits on nesting and fields by construction. The
shape only decides how quickly a record is read, never what is read from it.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import msgspec

from driftline.events.records.limits import MAX_DEPTH, MAX_FIELDS, MAX_NAME

Path = tuple[str, ...]

_Scalar = bool | int | float | str | None
_Leaf = _Scalar | list[_Scalar | list[_Scalar] | dict[str, _Scalar]]
_DEEPEST = MAX_DEPTH - 2  # a leaf can hold two more levels
_UNSUPPORTED_NAME = re.compile(r'["\\\x00-\x1f]')  # msgspec refuses these in a Struct's field names
_SAMPLE = 64
_FIRST_WAIT = 16
_LONGEST_WAIT = 16_384
_MIN_FIELD_SHARE = 0.02
"""Each field of the shape slows every record, so it must be in this share of them."""
_RESET_AFTER_RECORDS = 500_000
_RESET_AFTER_CELLS = 40_000_000


class Node:
    """One object of a shape."""

    def __init__(self, paths: list[Path], prefix: str = "", taken: set[str] | None = None) -> None:
        taken = set() if taken is None else taken
        below: dict[str, list[Path]] = {}
        for name, *rest in paths:
            below.setdefault(name, []).extend([tuple(rest)] if rest else [])
        self.leaves: list[tuple[str, int]] = []
        self.children: list[tuple[Node, int]] = []
        fields: list[tuple[str, Any, None]] = []
        names = {}
        for name, inner in below.items():
            if (path := prefix + name) in taken:  # {"a.b": 1} beside {"a": {"b": 2}}
                continue
            taken.add(path)
            attribute = f"f{len(fields)}"
            names[attribute] = name
            if inner:
                child = Node(inner, f"{path}.", taken)
                self.children.append((child, len(fields)))
                fields.append((attribute, child.struct | None, None))
            else:
                self.leaves.append((path, len(fields)))
                fields.append((attribute, _Leaf, None))
        self.struct: Any = msgspec.defstruct(
            "Record", fields, rename=names, forbid_unknown_fields=True, gc=False, eq=False
        )
        self.blank = self.struct()
        self.names = frozenset(names.values())

    def columns(self, structs: list[Any], wanted: Callable[[str], bool]) -> dict[str, list[Any]]:
        """The cells of each wanted field that holds any value."""
        found, width = {}, len(self.names)
        flat = list(chain.from_iterable(map(msgspec.structs.astuple, structs)))
        for path, place in self.leaves:
            if wanted(path):
                cells = flat[place::width]
                if cells[0] is not None or cells.count(None) < len(cells):
                    found[path] = cells
        for child, place in self.children:
            found |= child.columns([inner or child.blank for inner in flat[place::width]], wanted)
        return found


class Shape:
    """Samples the irregular records, which do not fit, and adds their common fields."""

    def __init__(self) -> None:
        self._reset()

    def note_irregular(self, row: dict[str, Any]) -> None:
        self._irregular += 1
        if self._wait - _SAMPLE < self._irregular <= self._wait:
            self._seen.update(_paths(row, ()))

    def adapt(self, records: int) -> None:
        """Call after each batch, with its size."""
        self._age += records
        self._window_records += records
        if self._age > _RESET_AFTER_RECORDS or self._age * len(self._paths) > _RESET_AFTER_CELLS:
            self._reset()  # drops the fields that no longer arrive
        elif self._irregular >= self._wait:
            weight = self._irregular / self._window_records / min(self._wait, _SAMPLE)
            common = [p for p, n in self._seen.items() if n > 1 and n * weight >= _MIN_FIELD_SHARE]
            paths = list(dict.fromkeys(self._paths + common))
            if len(paths) > len(self._paths):
                self._compile(paths if len(paths) <= MAX_FIELDS else common[:MAX_FIELDS])
            # Waiting longer each time keeps records that never fit from costing a rebuild each.
            self._start_window(min(2 * self._wait, _LONGEST_WAIT))

    def _reset(self) -> None:
        self._age = 0
        self._start_window(_FIRST_WAIT)
        self._compile([])

    def _start_window(self, irregular: int) -> None:
        self._wait, self._irregular, self._window_records = irregular, 0, 0
        self._seen: Counter[Path] = Counter()

    def _compile(self, paths: list[Path]) -> None:
        self._paths = paths
        self.root = Node(paths)
        self.decode_json = msgspec.json.Decoder(self.root.struct).decode


def _paths(row: dict[str, Any], parent: Path) -> Iterator[Path]:
    for name, cell in row.items():
        path = (*parent, name)
        if _UNSUPPORTED_NAME.search(name) or len(".".join(path)) > MAX_NAME:
            continue
        if type(cell) is not dict:
            yield path
        elif len(path) < _DEEPEST:
            yield from _paths(cell, path)
