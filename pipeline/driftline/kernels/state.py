"""Named state that Python and kernels share."""

import ctypes
from typing import Annotated, Any, ClassVar, get_args, get_origin, get_type_hints

import numba
import numpy as np

from driftline.kernels.compiler import source_digest
from driftline.kernels.lowering import METHODS, Slot, StateType

_SCALARS: dict[type, tuple[Any, Any]] = {
    int: (ctypes.c_int64, numba.int64),
    float: (ctypes.c_double, numba.float64),
    bool: (ctypes.c_bool, numba.boolean),
}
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
    default: Any = _REQUIRED
    numba_type: Any = None

    def __init__(self, name: str, hint: Any, word: int) -> None:
        self.name, self.hint, self.word = name, hint, word

    def __set__(self, state: "State", value: Any) -> None:
        state.__dict__[self.name] = value

    @property
    def is_scratch(self) -> bool:
        return self.default is _SCRATCH

    @property
    def has_default(self) -> bool:
        return self.default is not _REQUIRED

    def blank(self) -> Any:
        return self.default if type(self.default) in _SCALARS else self.hint()


class ScalarField(Field):
    words = 1

    def __init__(self, name: str, hint: Any, word: int) -> None:
        super().__init__(name, hint, word)
        self.c_type, self.numba_type = _SCALARS[hint]

    def __get__(self, state: "State", _: type) -> Any:
        return self.c_type.from_address(state.address + 8 * self.word).value

    def __set__(self, state: "State", value: Any) -> None:
        self.c_type.from_address(state.address + 8 * self.word).value = value


def _address(array: Any) -> int:
    """`array.ctypes` takes three times as long."""
    if not array.flags.writeable:
        return int(array.ctypes.data)
    return ctypes.addressof(ctypes.c_char.from_buffer(array))


class ArrayField(Field):
    def __init__(self, name: str, hint: Any, word: int) -> None:
        super().__init__(name, hint, word)
        _, dtype, self.ndim = get_args(hint)
        self.dtype, self.words = np.dtype(dtype), 1 + self.ndim
        self.numba_type = numba.types.Array(numba.from_dtype(self.dtype), self.ndim, "C")
        self.dtype_name = self.dtype.str
        self.empty = np.zeros((0,) * self.ndim, dtype)

    def __set__(self, state: "State", value: Any) -> None:
        state.__dict__[self.name] = value = np.ascontiguousarray(value, self.dtype)
        header = (_address(value) if value.size else 0, *value.shape)
        state.header[self.word : self.word + self.words] = header


class NestedField(Field):
    words = 1

    def __init__(self, name: str, hint: Any, word: int) -> None:
        super().__init__(name, hint, word)
        self.numba_type = hint._numba_type_

    def __set__(self, state: "State", value: Any) -> None:
        if type(value) is not self.hint:
            raise TypeError(f"{self.name} holds a {self.hint.__name__}")
        state.header[self.word] = value.address
        super().__set__(state, value)


def _field(name: str, hint: Any, word: int) -> Field:
    if hint in _SCALARS:
        return ScalarField(name, hint, word)
    if get_origin(hint) is Annotated:
        return ArrayField(name, hint, word)
    if isinstance(hint, type) and issubclass(hint, State):
        return NestedField(name, hint, word)
    return Field(name, hint, word)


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
                field = cls._fields[name] = _field(name, hint, cls._words)
                field.default = vars(cls).get(name, _REQUIRED)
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

    @property
    def nbytes(self) -> int:
        """The memory that the arrays take."""
        return sum([self.__dict__[name].nbytes for name in self._sized])
