"""Tell which event a label is for, from its cells alone.

An event is known by a hash of its cells and a ticket. Events with equal cells stand in one line,
and their labels are taken to come in the same order. Else a label would pass for that of a
recent twin, and seem more prompt than it is.
"""

import math

import numpy as np

from driftline.kernels.arrays import F64, I64
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.numerics import mix
from driftline.kernels.state import State

_LINES, _WAYS = 256, 4
_STRIDE = 0x2545F4914F6CDD1D
"""It sets equal values of different features apart."""
_HORIZON = 1024
_HURRY = 0.5
"""Where some events get no label, lines move this much faster than chance, so they stay short."""
_PROMPT, _PROMPT_HORIZON = 0.98, 256
"""Where nearly every label is for the row just predicted, its earlier twins will get none."""


class Tickets(State):
    keys: I64
    """By line. A row whose line has been taken over has ticket zero."""
    issued: F64
    served: F64
    asked: int
    """Predictions so far. Asking about one row twice running counts once."""
    last_key: int
    """Of the latest prediction, unless a label has come since."""
    answered: int
    asked_by_then: int
    surplus: float
    """How many predictions, beyond one, have lately come to a label."""
    promptness: float
    """The share of labels that were for the row just predicted."""


def new_tickets() -> Tickets:
    return Tickets(
        keys=np.zeros(_LINES, np.int64), issued=np.zeros(_LINES), served=np.zeros(_LINES)
    )


@inlined
def key_of(x: F64) -> int:
    """Missing cells leave no mark, so a row keeps its key when fields are added."""
    key = 0
    for j in range(len(x)):
        if not math.isnan(x[j]):
            key ^= mix(np.float64(x[j] + 0.0).view(np.int64) + (j + 1) * _STRIDE)  # type: ignore[arg-type]
    return key | 1 << 62


@kernel
def issue(tickets: Tickets, key: int) -> int:
    """The name of an event that is being predicted, or zero if it has just been."""
    if key == tickets.last_key:
        return 0
    tickets.last_key = key
    tickets.asked += 1
    line = _find_line(tickets, key)
    if tickets.keys[line] != key:
        tickets.keys[line], tickets.issued[line], tickets.served[line] = key, 0, 0
    tickets.issued[line] += 1
    return _name(key, tickets.issued[line])


@kernel
def serve(tickets: Tickets, key: int) -> int:
    """The name of the event that a label is most likely for."""
    if tickets.asked_by_then:  # history, and the wait for the first label, say nothing of pace
        between = tickets.asked - tickets.asked_by_then
        tickets.answered += 1
        tickets.surplus += (between - 1 - tickets.surplus) / min(tickets.answered, _HORIZON)
    tickets.promptness += ((key == tickets.last_key) - tickets.promptness) / _PROMPT_HORIZON
    tickets.asked_by_then, tickets.last_key = tickets.asked, 0
    line = _find_line(tickets, key)
    if tickets.keys[line] != key:
        return key
    pace = 1 + tickets.surplus + _HURRY * max(0.0, tickets.surplus)
    if tickets.promptness > _PROMPT:
        pace = np.inf
    tickets.served[line] = min(tickets.served[line] + pace, tickets.issued[line])
    return _name(key, tickets.served[line])


@inlined
def _find_line(tickets: Tickets, key: int) -> int:
    """The key's own, or else the shortest that it may take over."""
    first = (key * _WAYS) & (_LINES - 1)
    best, shortest = first, np.inf
    for line in range(first, first + _WAYS):
        length = -1.0 if tickets.keys[line] == key else tickets.issued[line] - tickets.served[line]
        best, shortest = (line, length) if length < shortest else (best, shortest)
    return best


@inlined
def _name(key: int, place: float) -> int:
    return key ^ max(0, int(place - 0.5))
