"""Calling a kernel by its address, so that one compiled loop serves every learner."""

from functools import cache
from typing import Any

import numba
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_STEP = (types.float64[::1], types.int64, types.int64, types.float64[::1], types.float32[::1])


@cache
def step_address(step: Any, state_type: Any) -> int:
    """Compile a learner's step, and give the address that `call_step` takes."""
    compiled = step.get_compile_result(types.none(state_type, *_STEP))
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def _call_step(_: Any, step: Any, state: Any, x: Any, y: Any, op: Any, out: Any, memo: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        convention, takes = context.call_conv, (types.voidptr, *_STEP)
        pointer = convention.get_function_type(types.none, takes).as_pointer()
        given = (builder.inttoptr(arguments[1], cgutils.voidptr_t), *arguments[2:])
        function = builder.inttoptr(arguments[0], pointer)
        status, _ = convention.call_function(builder, function, types.none, takes, given)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(types.int64, types.int64, *_STEP), build


call_step: Any = intrinsic(_call_step)
"""In a kernel, `call_step(step, state, x, y, op, proba, memo)` with two addresses."""


def python_step(function: Any) -> Any:
    """A step that calls `function(state.handle, x, y, op, proba)` in the interpreter."""

    def step(state: Any, x: Any, y: int, op: int, proba: Any, memo: Any) -> None:
        handle = state.handle
        with numba.objmode():
            function(handle, x, y, op, proba)

    return numba.njit(step)
