"""Named state that Python and kernels share."""

import ctypes
from struct import Struct
from typing import Annotated, Any, ClassVar, get_args, get_origin, get_type_hints

import numba
import numpy as np

from driftline.kernels.arrays import grown
from driftline.kernels.compiler import source_digest
from driftline.kernels.lowering import METHODS, Slot, StateType

_SCALARS = {int: ("q", numba.int64), float: ("d", numba.float64), bool: ("?", numba.boolean)}
_SCRATCH, _OPTIONAL, _REQUIRED = object(), object(), object()


def scratch() -> Any:
    """Marks a field that is not stored. A restored state has it as a new one of its shape does."""
    return _SCRATCH


def optional() -> Any:
    """Marks a field that older stored states lack. They get it as a new one of their shape does."""
    return _OPTIONAL


class Field:
    """A field that only Python sees: anything that msgspec can store."""

    words = 0
    numba_type: Any = None

    def __init__(self, name: str, hint: Any, word: int, default: Any) -> None:
        self.name, self.hint, self.word, self.default = name, hint, word, default
        self.is_scratch, self.has_default = default is _SCRATCH, default is not _REQUIRED

    def __set__(self, state: "State", value: Any) -> None:
        state.__dict__[self.name] = value

    def blank(self) -> Any:
        return self.default if type(self.default) in _SCALARS else self.hint()


class ScalarField(Field):
    words = 1

    def __init__(self, *declaration: Any) -> None:
        super().__init__(*declaration)
        code, self.numba_type = _SCALARS[self.hint]
        self._layout, self._offset = Struct(code), 8 * self.word

    def __get__(self, state: "State", _: type) -> Any:
        return self._layout.unpack_from(state.header, self._offset)[0]

    def __set__(self, state: "State", value: Any) -> None:
        self._layout.pack_into(state.header, self._offset, value)


class ArrayField(Field):
    def __init__(self, *declaration: Any) -> None:
        super().__init__(*declaration)
        _, dtype, self.ndim = get_args(self.hint)
        self.dtype, self.words = np.dtype(dtype), 1 + self.ndim
        self.numba_type = numba.types.Array(numba.from_dtype(self.dtype), self.ndim, "C")
        self.dtype_name, self._layout = self.dtype.str, Struct(f"{self.words}q")
        self.empty = np.zeros((0,) * self.ndim, dtype)

    def __set__(self, state: "State", value: Any) -> None:
        state.__dict__[self.name] = value = np.ascontiguousarray(value, self.dtype)
        try:
            address = ctypes.addressof(ctypes.c_char.from_buffer(value)) if value.size else 0
        except TypeError:  # it is read-only. This way takes three times as long.
            address = value.ctypes.data
        self._layout.pack_into(state.header, 8 * self.word, address, *value.shape)


class NestedField(Field):
    words = 1

    def __init__(self, *declaration: Any) -> None:
        super().__init__(*declaration)
        self.numba_type = self.hint._numba_type_

    def __set__(self, state: "State", value: Any) -> None:
        if type(value) is not self.hint:
            raise TypeError(f"{self.name} holds a {self.hint.__name__}")
        state.header[self.word] = value.address
        state.__dict__[self.name] = value


def _kind_of_field(hint: Any) -> type[Field]:
    if hint in _SCALARS:
        return ScalarField
    if get_origin(hint) is Annotated:
        return ArrayField
    return NestedField if isinstance(hint, type) and issubclass(hint, State) else Field


class State:
    """Declare fields by annotation; they start as zero or empty, or as a scalar's default.

    A kernel receives one pointer, however many fields there are. It reads and writes `int`,
    `float` and `bool` fields, the elements of arrays (see `arrays`), and nested states. Only
    Python can replace an array, or see a field of any other type.

    >>> from driftline.kernels.arrays import F64
    >>> class Tally(State):
    ...     seen: int
    ...     totals: F64
    ...     rate: float = 0.5
    ...     buffer: F64 = scratch()
    >>> Tally(seen=3, totals=np.ones(2)).rate
    0.5
    """

    _fields: ClassVar[dict[str, Field]]
    _words: ClassVar[int]
    _empty_arrays: ClassVar[dict[str, Any]]
    _started: ClassVar[list[Field]]
    """The other fields that do not start as zero bytes."""
    _sized: ClassVar[list[str]]
    _numba_type_: ClassVar[StateType]

    def __init_subclass__(cls) -> None:
        cls._fields, cls._words = {}, 0
        for name, hint in get_type_hints(cls, include_extras=True).items():
            if not name.startswith("_"):
                default = vars(cls).get(name, _REQUIRED)
                field = cls._fields[name] = _kind_of_field(hint)(name, hint, cls._words, default)
                cls._words += field.words
                setattr(cls, name, field)
        own = cls._fields.values()
        cls._empty_arrays = {f.name: f.empty for f in own if isinstance(f, ArrayField)}
        cls._sized = [f.name for f in own if isinstance(f, ArrayField | NestedField)]
        cls._started = [
            f for f in own if type(f) in (Field, NestedField) or type(f.default) in _SCALARS
        ]
        slots = {n: Slot(f.word, f.numba_type) for n, f in cls._fields.items() if f.words}
        cls._numba_type_ = StateType(f"{cls.__name__}_{source_digest(cls.__module__)}", slots)
        methods = {n: m.__func__ for n, m in vars(cls).items() if isinstance(m, staticmethod)}
        METHODS[cls._numba_type_.name] = methods

    def __init__(self, **values: Any) -> None:
        self.header: Any = (ctypes.c_int64 * self._words)()
        self.address = ctypes.addressof(self.header)
        self.__dict__.update(self._empty_arrays)
        for field in self._started:
            if field.name not in values:
                field.__set__(self, field.blank())
        for name, value in values.items():
            self._fields[name].__set__(self, value)

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy by content: the header holds addresses that mean nothing to another state."""
        return type(self), (), {name: getattr(self, name) for name in self._fields}

    def __setstate__(self, values: dict[str, Any]) -> None:
        for name, value in values.items():
            setattr(self, name, value)

    def grow_rows(self, size: int, *names: str) -> None:
        """Pad these arrays with zeros, to `size` along their first axis."""
        for name in names:
            if len(array := self.__dict__[name]) != size:
                setattr(self, name, grown(array, (size, *array.shape[1:])))

    def keep_rows(self, kept: Any, *names: str) -> None:
        for name in names:
            setattr(self, name, self.__dict__[name][kept])

    @property
    def nbytes(self) -> int:
        """The memory that the arrays take."""
        return sum([self.__dict__[name].nbytes for name in self._sized])
