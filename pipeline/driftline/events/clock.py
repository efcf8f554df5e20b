"""A stream's clock: how far its event time has come, whatever a few wrong clocks claim."""

import numpy as np

from driftline.events.times import NO_TIME
from driftline.kernels.arrays import I64
from driftline.kernels.compiler import kernel

LOOKAHEAD, _NEAR = 1024, 64
"""A jump counts unless most of the next records are dated before it. A long one looks further."""
_TOLERANCE_MS, _LONG_JUMP_MS = 1000, 3_600_000


def stream_clocks(times: I64, start: int | None, more_to_come: bool) -> I64:
    """The clock at each record, from `start` on. It never falls. A record may have `NO_TIME`.

    With `more_to_come` the result stops short of a jump that later records have yet to confirm:
    pass the rest again with them. So the clocks do not depend on where a backlog is cut.

    >>> hour = 3_600_000
    >>> times = np.array([0, 1, 9, 2, 3, 4]) * hour
    >>> (stream_clocks(times, None, more_to_come=False) // hour).tolist()
    [0, 1, 1, 2, 3, 4]
    """
    if start is None:
        known = times[times != NO_TIME][:_NEAR]
        start = int(known.min()) if len(known) else 0
    clocks = np.empty(len(times), np.int64)
    return clocks[: _advance(np.array(times), start, more_to_come, clocks)]


@kernel
def _advance(times: I64, clock: int, more_to_come: bool, clocks: I64) -> int:
    for i in range(len(times)):
        if times[i] > clock + _TOLERANCE_MS:
            ahead = LOOKAHEAD if times[i] > clock + _LONG_JUMP_MS else _NEAR
            if more_to_come and i + ahead >= len(times):
                return i
            is_wrong = _is_contradicted(times[i], times[i + 1 : i + 1 + _NEAR])
            if not (
                is_wrong
                or (ahead > _NEAR and _is_contradicted(times[i], times[i + 1 : i + 1 + ahead]))
            ):
                clock = times[i]
        else:
            clock = max(clock, times[i])
        clocks[i] = clock
    return len(times)


@kernel
def _is_contradicted(time: int, following: I64) -> bool:
    dated = earlier = 0
    for other in following:
        dated += other != NO_TIME
        earlier += NO_TIME < other < time - _TOLERANCE_MS
    return 2 * earlier > dated
