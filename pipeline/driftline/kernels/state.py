"""Named state that Python and kernels share, and the one piece of code that stores it."""

import ctypes
from typing import Annotated, Any, ClassVar, Self, get_args, get_origin, get_type_hints

import msgspec
import numba
import numpy as np

from driftline.errors import StoredStateError
from driftline.kernels.compiler import source_digest
from driftline.kernels.lowering import Slot, StateType

_SCALARS: dict[type, tuple[Any, Any]] = {
    int: (ctypes.c_int64, numba.int64),
    float: (ctypes.c_double, numba.float64),
    bool: (ctypes.c_bool, numba.boolean),
}


class _Field:
    """A field that only Python sees: anything that msgspec can store."""

    words = 0
    numba_type: Any = None

    def __init__(self, name: str, hint: Any, word: int) -> None:
        self.name, self.hint, self.word = name, hint, word

    def __set__(self, state: "State", value: Any) -> None:
        state.__dict__[self.name] = value

    def blank(self) -> Any:
        return self.hint()

    def pack(self, value: Any) -> Any:
        return msgspec.to_builtins(value)

    def unpack(self, packed: Any) -> Any:
        return msgspec.convert(packed, self.hint)


class _Scalar(_Field):
    words = 1

    def __init__(self, name: str, hint: Any, word: int) -> None:
        super().__init__(name, hint, word)
        self.c_type, self.numba_type = _SCALARS[hint]

    def __get__(self, state: "State", _: type) -> Any:
        return self.c_type.from_address(state.address + 8 * self.word).value

    def __set__(self, state: "State", value: Any) -> None:
        self.c_type.from_address(state.address + 8 * self.word).value = value

    def pack(self, value: Any) -> Any:
        return value


class _Array(_Field):
    def __init__(self, name: str, hint: Any, word: int) -> None:
        super().__init__(name, hint, word)
        _, dtype, self.ndim = get_args(hint)
        self.dtype, self.words = np.dtype(dtype), 1 + self.ndim
        self.numba_type = numba.types.Array(numba.from_dtype(self.dtype), self.ndim, "C")
        self.empty = np.zeros((0,) * self.ndim, dtype)

    def __set__(self, state: "State", value: Any) -> None:
        if value is not self.empty:
            value = np.ascontiguousarray(value, self.dtype)
        header = (value.ctypes.data if value.size else 0, *value.shape)
        state.header[self.word : self.word + self.words] = header
        super().__set__(state, value)

    def blank(self) -> Any:
        return self.empty

    def pack(self, value: Any) -> Any:
        return value.shape, value.data

    def unpack(self, packed: Any) -> Any:
        return np.frombuffer(packed[1], self.dtype).reshape(packed[0]).copy()


class _Nested(_Field):
    words = 1

    def __init__(self, name: str, hint: Any, word: int) -> None:
        super().__init__(name, hint, word)
        self.numba_type = hint._numba_type_

    def __set__(self, state: "State", value: Any) -> None:
        if type(value) is not self.hint:
            raise TypeError(f"{self.name} holds a {self.hint.__name__}")
        state.header[self.word] = value.address
        super().__set__(state, value)

    def pack(self, value: Any) -> Any:
        return value.pack()

    def unpack(self, packed: Any) -> Any:
        return self.hint.unpack(packed)


def _field(name: str, hint: Any, word: int) -> _Field:
    if hint in _SCALARS:
        return _Scalar(name, hint, word)
    if get_origin(hint) is Annotated:
        return _Array(name, hint, word)
    if isinstance(hint, type) and issubclass(hint, State):
        return _Nested(name, hint, word)
    return _Field(name, hint, word)


class State:
    """Declare fields by annotation; they start as zero or empty.

    A kernel receives one pointer, however many fields there are. It reads and writes `int`,
    `float` and `bool` fields, the elements of arrays (see `arrays`), and nested states. Only
    Python can replace an array, or see a field of any other type.

    >>> from driftline.kernels.arrays import F64
    >>> class Tally(State):
    ...     seen: int
    ...     totals: F64
    >>> tally = Tally(seen=3, totals=np.ones(2))
    >>> Tally.unpack(tally.pack()).seen
    3
    """

    _fields: ClassVar[dict[str, _Field]]
    _words: ClassVar[int]
    _numba_type_: ClassVar[StateType]

    def __init_subclass__(cls) -> None:
        cls._fields, cls._words = {}, 0
        for name, hint in get_type_hints(cls, include_extras=True).items():
            if not name.startswith("_"):
                field = cls._fields[name] = _field(name, hint, cls._words)
                cls._words += field.words
                setattr(cls, name, field)
        slots = {n: Slot(f.word, f.numba_type) for n, f in cls._fields.items() if f.words}
        cls._numba_type_ = StateType(f"{cls.__name__}_{source_digest(cls.__module__)}", slots)

    def __init__(self, **values: Any) -> None:
        self.header: Any = (ctypes.c_int64 * self._words)()
        self.address = ctypes.addressof(self.header)
        for name, field in self._fields.items():
            if name in values:
                field.__set__(self, values.pop(name))
            elif not isinstance(field, _Scalar):
                field.__set__(self, field.blank())
        if values:
            raise TypeError(f"{type(self).__name__} has no field {next(iter(values))}")

    def __deepcopy__(self, _: object) -> Self:
        return self.unpack(self.pack())

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy by content: the header holds addresses that mean nothing to another process."""
        return type(self).unpack, (msgspec.msgpack.decode(msgspec.msgpack.encode(self.pack())),)

    @property
    def nbytes(self) -> int:
        """The memory that the arrays take."""
        return sum(getattr(getattr(self, name), "nbytes", 0) for name in self._fields)

    def pack(self) -> dict[str, Any]:
        """The fields as MessagePack types. Arrays are views: encode before the next change."""
        return {name: field.pack(getattr(self, name)) for name, field in self._fields.items()}

    @classmethod
    def unpack(cls, packed: dict[str, Any]) -> Self:
        if odd := packed.keys() ^ cls._fields.keys():
            raise StoredStateError(
                f"The stored {cls.__name__} differs in {', '.join(sorted(odd))}. "
                "Open it with the version of Driftline that wrote it."
            )
        return cls(**{name: field.unpack(packed[name]) for name, field in cls._fields.items()})
