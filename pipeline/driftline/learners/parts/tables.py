"""Large arrays with a row for each feature or class, of which a stream may bring one at a time."""

from typing import Any

from numpy.typing import NDArray

from driftline.kernels.arrays import Scalar, grown


def extended(array: NDArray[Scalar], shape: tuple[int, ...], fill: Any = 0) -> NDArray[Scalar]:
    """As `grown`, but with spare rows behind the result, so that the next rows need no copy.

    >>> import numpy as np
    >>> nine = extended(np.ones((8, 2)), (9, 2))
    >>> ten = extended(nine, (10, 2), fill=5)
    >>> ten[7:, 0].tolist(), np.shares_memory(nine, ten)
    ([1.0, 0.0, 5.0], True)
    """
    if array.shape == shape:
        return array
    if not array.size or array.shape[1:] != shape[1:]:
        return grown(array, shape, fill)
    rows, buffer = shape[0], array.base
    if buffer is None or len(buffer) < rows:
        buffer = grown(array, (rows + rows // 4, *shape[1:]))
    buffer[len(array) : rows] = fill
    return buffer[:rows]
