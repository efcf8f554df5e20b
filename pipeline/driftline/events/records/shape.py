"""The fields that a topic's records usually have, compiled to a msgspec Struct.

msgspec fills such a Struct without building a dict, and a list of them turns into columns in
C-level calls. A record that fits is within the limits on nesting and fields by construction. The
shape only decides how quickly a record is read, never what is read from it.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any

import msgspec

from driftline.events.records.limits import MAX_DEPTH, MAX_FIELDS, MAX_NAME

Path = tuple[str, ...]

_Scalar = bool | int | float | str | None
_Leaf = _Scalar | list[_Scalar | list[_Scalar] | dict[str, _Scalar]]
_DEEPEST = MAX_DEPTH - 2  # a leaf can hold two more levels
_UNFIT_NAME = re.compile(r'["\\\x00-\x1f]')  # msgspec refuses these in a Struct's field names
_FIRST_SAMPLE = 16
_LONGEST_WAIT = 16_384
_FORGET_AFTER = 200_000


class Node:
    """One object of a shape."""

    def __init__(self, paths: list[Path], prefix: str = "", taken: set[str] | None = None) -> None:
        taken = set() if taken is None else taken
        below: dict[str, list[Path]] = {}
        for name, *rest in paths:
            below.setdefault(name, []).extend([tuple(rest)] if rest else [])
        self.leaves: list[tuple[str, Callable[[Any], Any]]] = []
        self.children: list[tuple[Node, Callable[[Any], Any]]] = []
        fields, names = [], {}
        for name, inner in below.items():
            if (path := prefix + name) in taken:  # {"a.b": 1} beside {"a": {"b": 2}}
                continue
            taken.add(path)
            slot = f"f{len(fields)}"
            names[slot] = name
            if inner:
                child = Node(inner, f"{path}.", taken)
                self.children.append((child, attrgetter(slot)))
                fields.append((slot, child.struct | None, None))
            else:
                self.leaves.append((path, attrgetter(slot)))
                fields.append((slot, _Leaf, None))
        self.struct: Any = msgspec.defstruct(
            "Record", fields, rename=names, forbid_unknown_fields=True, gc=False, eq=False
        )
        self.blank = self.struct()
        self.names = frozenset(names.values())

    def columns(self, structs: list[Any], wanted: Callable[[str], bool]) -> dict[str, list[Any]]:
        """The cells of each wanted field that holds any value."""
        found = {}
        for path, read in self.leaves:
            if wanted(path):
                cells = list(map(read, structs))
                if cells[0] is not None or cells.count(None) < len(cells):
                    found[path] = cells
        for child, read in self.children:
            blank = child.blank
            found |= child.columns([inner or blank for inner in map(read, structs)], wanted)
        return found


class Shape:
    """Follows the records that do not fit, and takes up the fields that recur among them."""

    def __init__(self) -> None:
        self._read = 0
        self._forget()

    def note_misfit(self, row: dict[str, Any]) -> None:
        self._misfits += 1
        if self._misfits > self._wait - _FIRST_SAMPLE and self._misfits <= self._wait:
            self._seen.update(_paths(row, ()))

    def adapt(self, records: int) -> None:
        """Call between batches, with the number of records read since the last call."""
        self._read += records
        if self._misfits >= self._wait:
            recurring = [path for path, count in self._seen.items() if count > 1]
            paths = list(dict.fromkeys(self._paths + recurring))
            if len(paths) > len(self._paths):
                self._compile(paths if len(paths) <= MAX_FIELDS else recurring[:MAX_FIELDS])
            # Waiting longer each time keeps records that never fit from costing a rebuild each.
            self._wait = min(2 * self._wait, _LONGEST_WAIT)
            self._misfits, self._seen = 0, Counter()
        elif self._read > _FORGET_AFTER:
            self._read = 0
            self._forget()  # or fields that have gone would cost time for ever

    def _forget(self) -> None:
        self._wait, self._misfits = _FIRST_SAMPLE, 0
        self._seen: Counter[Path] = Counter()
        self._compile([])

    def _compile(self, paths: list[Path]) -> None:
        self._paths = paths
        self.root = Node(paths)
        self.decode_json = msgspec.json.Decoder(self.root.struct).decode


def _paths(row: dict[str, Any], parent: Path) -> Iterator[Path]:
    for name, cell in row.items():
        path = (*parent, name)
        if _UNFIT_NAME.search(name) or len(".".join(path)) > MAX_NAME:
            continue
        if type(cell) is not dict:
            yield path
        elif len(path) < _DEEPEST:
            yield from _paths(cell, path)
