"""Array types that kernel state can hold: `F32x2` is a float32 array of two dimensions."""

from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

F64 = Annotated[NDArray[np.float64], np.float64, 1]
F64x2 = Annotated[NDArray[np.float64], np.float64, 2]
F64x3 = Annotated[NDArray[np.float64], np.float64, 3]
F32 = Annotated[NDArray[np.float32], np.float32, 1]
F32x2 = Annotated[NDArray[np.float32], np.float32, 2]
F32x3 = Annotated[NDArray[np.float32], np.float32, 3]
I64 = Annotated[NDArray[np.int64], np.int64, 1]
I64x2 = Annotated[NDArray[np.int64], np.int64, 2]
I32 = Annotated[NDArray[np.int32], np.int32, 1]
I32x2 = Annotated[NDArray[np.int32], np.int32, 2]
I16 = Annotated[NDArray[np.int16], np.int16, 1]
I16x2 = Annotated[NDArray[np.int16], np.int16, 2]
U64 = Annotated[NDArray[np.uint64], np.uint64, 1]
U64x2 = Annotated[NDArray[np.uint64], np.uint64, 2]
U8 = Annotated[NDArray[np.uint8], np.uint8, 1]
U8x2 = Annotated[NDArray[np.uint8], np.uint8, 2]
Flags = Annotated[NDArray[np.bool_], np.bool_, 1]
Flags2 = Annotated[NDArray[np.bool_], np.bool_, 2]

Scalar = TypeVar("Scalar", bound=np.generic)


def grown(array: NDArray[Scalar], shape: int | tuple[int, ...], fill: Any = 0) -> NDArray[Scalar]:
    """A copy of `array` in the corner of a larger one."""
    larger = np.full(shape, fill, array.dtype) if fill else np.zeros(shape, array.dtype)
    if array.size:
        larger[tuple(map(slice, array.shape))] = array
    return larger
