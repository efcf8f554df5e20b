"""Bit sets, as arrays of 64-bit words."""

import numpy as np

from driftline.kernels.arrays import U64
from driftline.kernels.compiler import inlined
from driftline.kernels.numerics import popcount
from driftline.kernels.simd import WORD, lowest_bit

NONE = np.uint64(0)
ONE = np.uint64(1)


@inlined
def bit(position: int) -> np.uint64:
    """The bit of a position within its word."""
    return ONE << np.uint64(position & (WORD - 1))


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
            return word * WORD + int(lowest_bit(found))
        word = word + 1 if word + 1 < len(included) else 0
        found = included[word] & ~excluded[word]
    return -1
