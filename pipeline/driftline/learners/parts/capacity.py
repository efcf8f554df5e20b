"""Spare capacity for classes, in arrays that are too large to copy at each new class."""

from numpy.typing import NDArray

from driftline.kernels.arrays import Scalar, grown

_EXACT_UP_TO = 8


def class_capacity(classes: int) -> int:
    return max(classes, 2) if classes <= _EXACT_UP_TO else 1 << (classes - 1).bit_length()


def with_shape(array: NDArray[Scalar], *shape: int) -> NDArray[Scalar]:
    """`array` itself if it has this shape, and else a copy padded with zeros."""
    return array if array.shape == shape else grown(array, shape)
