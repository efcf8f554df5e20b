"""Room for classes, for the arrays that are too large to copy at each new one."""

from numpy.typing import NDArray

from driftline.kernels.arrays import Scalar, grown

_EXACT_UP_TO = 8


def room_for(classes: int) -> int:
    return max(classes, 2) if classes <= _EXACT_UP_TO else 1 << (classes - 1).bit_length()


def fitted(array: NDArray[Scalar], *shape: int) -> NDArray[Scalar]:
    """`array`, grown if it lacks this shape."""
    return array if array.shape == shape else grown(array, shape)
