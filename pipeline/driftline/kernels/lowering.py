"""Teach numba to read a `State`: a pointer to 64-bit words that hold scalars and array headers."""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

_WORD = ir.IntType(64)
METHODS: dict[str, dict[str, Any]] = {}
"""The static methods of each type of state. A kernel can call those that are kernels."""


class Slot(NamedTuple):
    word: int
    type: Any


class StateType(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, slots: dict[str, Slot]) -> None:
        self.slots = slots
        super().__init__(name)


class _Attributes(AttributeTemplate):  # type: ignore[misc]
    key = StateType

    def generic_resolve(self, state: StateType, name: str) -> Any:
        if name in state.slots:
            return state.slots[name].type
        return types.Dispatcher(METHODS[state.name][name]) if name in METHODS[state.name] else None


def _word(builder: Any, state: Any, word: int, holds: Any) -> Any:
    words = builder.bitcast(state, _WORD.as_pointer())
    return builder.bitcast(builder.gep(words, [_WORD(word)]), holds.as_pointer())


def _load_fixed(builder: Any, state: Any, word: int, holds: Any) -> Any:
    """Load a word that only Python changes, so that LLVM may lift the load out of loops."""
    value = builder.load(_word(builder, state, word, holds))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def _get(context: Any, builder: Any, owner: StateType, state: Any, name: str) -> Any:
    if name not in owner.slots:
        return context.get_dummy_value()  # a method's type says all that a call needs
    word, held = owner.slots[name]
    if isinstance(held, StateType):
        return _load_fixed(builder, state, word, cgutils.voidptr_t)
    if not isinstance(held, types.Array):
        value = builder.load(_word(builder, state, word, context.get_data_type(held)))
        return context.data_model_manager[held].from_data(builder, value)
    array = context.make_array(held)(context, builder)
    shape = [_load_fixed(builder, state, word + 1 + axis, _WORD) for axis in range(held.ndim)]
    strides = [_WORD(context.get_abi_sizeof(context.get_data_type(held.dtype)))]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    data = _load_fixed(builder, state, word, array.data.type)
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None
    )
    return array._getvalue()


def _set(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    owner, given = signature.args
    word, held = owner.slots[name]
    if isinstance(held, StateType | types.Array):
        raise TypeError(f"a kernel can change the elements of {name}, but cannot replace it")
    value = context.cast(builder, arguments[1], given, held)
    value = context.data_model_manager[held].as_data(builder, value)
    builder.store(value, _word(builder, arguments[0], word, value.type))


def _unbox(_: StateType, state: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(state, "address")
    pointer = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return NativeValue(pointer)


def _state_at(_: Any, like: StateType, address: Any) -> Any:
    def build(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[1], cgutils.voidptr_t)

    return like(like, types.int64), build


register_model(StateType)(models.OpaqueModel)
infer_getattr(_Attributes)
lower_getattr_generic(StateType)(_get)
lower_setattr_generic(StateType)(_set)
unbox(StateType)(_unbox)

state_at: Any = intrinsic(_state_at)
"""In a kernel, `state_at(like, address)` is the state at `address`, of the same class as `like`."""
