"""Bit sets, and the vector comparison that makes 64 bits of one in a few instructions."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from driftline.kernels.arrays import U64
from driftline.kernels.compiler import inlined
from driftline.kernels.numerics import popcount

WORD = 64
NONE = np.uint64(0)
ONE = np.uint64(1)


def _comparison(operator: str) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes, positions = ir.VectorType(ir.FloatType(), WORD), ir.VectorType(ir.IntType(32), WORD)
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.gep(builder.bitcast(data, lanes.as_pointer()), [arguments[1]])
        bound = builder.insert_element(lanes(None), arguments[2], ir.IntType(32)(0))
        bounds = builder.shuffle_vector(bound, bound, positions(None))
        holds = builder.fcmp_ordered(operator, builder.load(address, align=4), bounds)
        return builder.bitcast(holds, ir.IntType(WORD))

    def compare(_: Any, values: Any, word: Any, bound: Any) -> Any:
        return types.uint64(types.float32[::1], types.int64, types.float32), build

    return intrinsic(compare)


greater: Any = _comparison(">")
"""In a kernel, bit i of `greater(values, word, bound)` is `values[64 * word + i] > bound`."""
less: Any = _comparison("<")


@inlined
def bit(position: int) -> np.uint64:
    """The bit of a position within its word."""
    return ONE << np.uint64(position & (WORD - 1))


@inlined
def lowest(word: np.uint64) -> int:
    """The position of the lowest set bit."""
    return int(popcount(~word & (word - ONE)))


@inlined
def has(bits: U64, position: int) -> bool:
    return bool(bits[position >> 6] & bit(position))


@inlined
def put(bits: U64, position: int, member: bool) -> None:
    rest = bits[position >> 6] & ~bit(position)
    bits[position >> 6] = rest | bit(position) if member else rest


@inlined
def shared(first: U64, second: U64) -> int:
    """The size of the intersection."""
    count = 0
    for word in range(len(first)):
        count += popcount(first[word] & second[word])
    return count


@inlined
def member_from(included: U64, excluded: U64, start: int) -> int:
    """The first member of one set and not of the other, going round from `start`; or -1."""
    word = start >> 6
    found = included[word] & ~excluded[word] & ~(bit(start) - ONE)
    for _ in range(len(included) + 1):
        if found:
            return word * WORD + lowest(found)
        word = word + 1 if word + 1 < len(included) else 0
        found = included[word] & ~excluded[word]
    return -1
