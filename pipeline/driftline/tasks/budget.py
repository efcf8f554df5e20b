"""`decision.flag_rate`: a threshold that follows the scores, so that a set share is flagged."""

import msgspec
import numpy as np

from driftline.kernels.arrays import F64, Flags
from driftline.kernels.compiler import kernel

_WINDOW_FLAGS = 50
_SHORTEST_WINDOW, _LONGEST_WINDOW = 1000, 2**18
_RENEWALS = 32
"""Of the threshold, in one window."""
_MOST_CREDIT, _EARLY_DEBT = 25.0, 0.2
"""Flags stay within so many of the budget, and never exceed it by more than this share."""


class FlagBudget(msgspec.Struct):
    """The threshold is a quantile of the latest scores, corrected for what has been flagged."""

    rate: float = 0.0
    events: int = 0
    credit: float = 0.0
    """The flags that the budget has allowed so far, less those that were raised."""
    threshold: float = 1.0
    renew_at: int = 1
    latest: bytearray = bytearray()

    def flag(self, scores: F64, is_forced: Flags) -> Flags:
        """Decide on each score in turn. Forced flags count against the budget too."""
        flags, start = is_forced.copy(), 0
        while start < len(scores):
            part = slice(start, min(start + self.renew_at - self.events, len(scores)))
            self.credit = _flag(
                scores[part], flags[part], self.rate, self.threshold, self.credit, self.events
            )
            self.latest += scores[part].data
            self.events, start = self.events + part.stop - start, part.stop
            if self.events == self.renew_at:
                self._renew()
        return flags

    def _renew(self) -> None:
        window = int(min(max(_WINDOW_FLAGS / self.rate, _SHORTEST_WINDOW), _LONGEST_WINDOW))
        del self.latest[: -8 * window]
        self.renew_at += 1 + min(self.events, window) // _RENEWALS
        # Far from the budget, the scores have shifted, and the older ones mislead.
        balance = self.credit / _MOST_CREDIT
        scores = np.frombuffer(self.latest)[-int(window * max(1 - abs(balance), 0.1)) :]
        above = min(max(int(self.rate * (1 + balance) * len(scores)), 1), len(scores))
        self.threshold = float(np.partition(scores, -above)[-above])


@kernel
def _flag(
    scores: F64, flags: Flags, rate: float, threshold: float, credit: float, events: int
) -> float:
    """A score above the threshold may borrow. One that ties with it waits for a whole flag."""
    for i in range(len(scores)):
        credit = min(credit + rate, _MOST_CREDIT)
        debt = min(_EARLY_DEBT * rate * (events + i + 1), _MOST_CREDIT)
        if scores[i] >= threshold and scores[i] > 0:
            flags[i] |= credit - 1 >= (-debt if scores[i] > threshold else 0.0)
        credit = max(credit - flags[i], -_MOST_CREDIT)
    return credit
