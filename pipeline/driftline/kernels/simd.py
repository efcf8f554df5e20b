"""SIMD vectors of sixteen float32 lanes.

Without `fastmath`, LLVM will not vectorise a sum or a search. These vectors fix the order of
the arithmetic, so the code is fast and gives the same bits whatever vector width a processor
has. They support `+`, `-`, `*`, `/` and `abs`, and exist only inside kernels.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
WORD = 64
"""The bits in one word of a bit set."""

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INDEX = ir.IntType(32)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("lanes")
register_model(_LanesType)(lambda manager, held: models.PrimitiveModel(manager, held, _VECTOR))


def whole_lanes(size: int) -> int:
    """`size`, rounded up to a multiple of `LANES`."""
    return -(-size // LANES) * LANES


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, lanes: int = LANES) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    if config.BOUNDSCHECK:
        for cell in arguments[1], builder.add(arguments[1], arguments[1].type(lanes - 1)):
            cgutils.do_boundscheck(context, builder, cell, array.nitems)
    vector = ir.VectorType(ir.FloatType(), lanes)
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), vector.as_pointer())


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, len(order))(order))


def _splat(builder: Any, number: Any, lanes: int = LANES) -> Any:
    empty = ir.VectorType(ir.FloatType(), lanes)(ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, number, _INDEX(0)), [0] * lanes)


def _least(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _most(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _call(builder: Any, name: str, a: Any) -> Any:
    takes = ir.FunctionType(_VECTOR, [_VECTOR])
    function = cgutils.get_or_insert_function(builder.module, takes, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, [a])


def _fold(builder: Any, vector: Any, combine: Callable[..., Any]) -> Any:
    for half in (8, 4, 2, 1):
        other = _shuffle(builder, vector, [lane ^ half for lane in range(LANES)])
        vector = combine(builder, vector, other)
    return builder.extract_element(vector, _INDEX(0))


def _lowered(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _, builder, __, arguments: emit(builder, *arguments)


def _operator(function: Any, emit: Callable[..., Any], arity: int = 2) -> None:
    def typer(a: Any, b: Any = _LANES) -> Any:
        return _LANES if a == b == _LANES else None

    type_callable(function)(lambda _: typer if arity == 2 else lambda a: typer(a))
    lower_builtin(function, *[_LanesType] * arity)(_lowered(emit))


for _function, _emit in {
    operator.add: ir.IRBuilder.fadd,
    operator.iadd: ir.IRBuilder.fadd,
    operator.sub: ir.IRBuilder.fsub,
    operator.mul: ir.IRBuilder.fmul,
    operator.truediv: ir.IRBuilder.fdiv,
}.items():
    _operator(_function, _emit)
_operator(abs, lambda builder, a: _call(builder, "fabs", a), arity=1)


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, array: Any, start: Any) -> Any:
    """`array.flat[start : start + LANES]`, of a float32 array."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments), align=4)

    return (_LANES(array, types.int64), build) if array.dtype == types.float32 else None


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """The inverse of `load`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments), align=4)
        return context.get_dummy_value()

    return (types.none(array, types.int64, _LANES), build) if array.dtype == types.float32 else None


@intrinsic  # type: ignore[untyped-decorator]
def splat(_: Any, number: Any) -> Any:
    """One number in every lane."""
    return _LANES(types.float32), _lowered(_splat)


@intrinsic  # type: ignore[untyped-decorator]
def least(_: Any, a: Any, b: Any) -> Any:
    """The smaller in each lane; `b` where either is NaN."""
    return _LANES(_LANES, _LANES), _lowered(_least)


@intrinsic  # type: ignore[untyped-decorator]
def most(_: Any, a: Any, b: Any) -> Any:
    """The larger in each lane; `b` where either is NaN."""
    return _LANES(_LANES, _LANES), _lowered(_most)


@intrinsic  # type: ignore[untyped-decorator]
def root(_: Any, a: Any) -> Any:
    """The square root of each lane."""
    return _LANES(_LANES), _lowered(lambda builder, a: _call(builder, "sqrt", a))


@intrinsic  # type: ignore[untyped-decorator]
def where_up_to(_: Any, a: Any, bound: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where `a <= bound`, and `otherwise` in the rest."""

    def emit(builder: Any, a: Any, bound: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<=", a, bound), then, otherwise)

    return _LANES(_LANES, _LANES, _LANES, _LANES), _lowered(emit)


@intrinsic  # type: ignore[untyped-decorator]
def up_to(_: Any, a: Any, bound: Any) -> Any:
    """A bit for each lane where `a <= bound`."""

    def emit(builder: Any, a: Any, bound: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<=", a, bound), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(_LANES, _LANES), _lowered(emit)


@intrinsic  # type: ignore[untyped-decorator]
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit of an integer that is not zero."""
    emit = _lowered(lambda builder, bits: builder.cttz(bits, cgutils.true_bit))
    return types.int64(types.int64), emit


@intrinsic  # type: ignore[untyped-decorator]
def total(_: Any, a: Any) -> Any:
    """The sum of the lanes."""
    return types.float32(_LANES), _lowered(lambda builder, a: _fold(builder, a, ir.IRBuilder.fadd))


@intrinsic  # type: ignore[untyped-decorator]
def smallest(_: Any, a: Any) -> Any:
    """The smallest of the lanes."""
    return types.float32(_LANES), _lowered(lambda builder, a: _fold(builder, a, _least))


def _word_comparison(predicate: str) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, word, bound = arguments
        start = builder.mul(word, word.type(WORD))
        values = builder.load(_pointer(context, builder, signature, (array, start), WORD), align=4)
        holds = builder.fcmp_ordered(predicate, values, _splat(builder, bound, WORD))
        return builder.bitcast(holds, ir.IntType(WORD))

    def compare(_: Any, values: Any, word: Any, bound: Any) -> Any:
        return types.uint64(types.float32[::1], types.int64, types.float32), build

    return intrinsic(compare)


greater: Any = _word_comparison(">")
"""Bit i of `greater(values, word, bound)` is `values[WORD * word + i] > bound`."""
less: Any = _word_comparison("<")
