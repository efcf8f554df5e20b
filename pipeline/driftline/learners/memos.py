"""In Python, where no engine keeps them: the memos of events whose labels have not come."""

from bisect import bisect

import msgspec

_MOST_BYTES, _OVERHEAD = 2**25, 250
_PROMPT, _PROMPT_HORIZON = 0.98, 256
_SHORT_LAG, _LONGEST_SEARCH = 32, 2048
"""In predictions."""


class Memos(msgspec.Struct):
    """By the key of an event's id, or else of its values.

    Equal events share a key. Labels are then taken to come in their events' order, so each goes to
    the first equal event after that of the label before. While they do not, a recent one serves.
    """

    waiting: dict[int, list[tuple[int, bytes]]] = {}
    """Each memo with the number of its prediction."""
    predictions: int = 0
    size: int = 0
    last_key: int | None = None
    """Of the latest prediction, unless a label has come since."""
    last_match: int = 0
    promptness: float = 1.0
    """The share of labels that were for the event just predicted."""
    search_window: int = _SHORT_LAG
    unconfirmed: int = 0
    """For how many more labels the order must hold, since it was last broken."""

    def keep(self, key: int, memo: bytes) -> None:
        self.predictions += 1
        self.waiting.setdefault(key, []).append((self.predictions, memo))
        self.last_key, self.size = key, self.size + len(memo) + _OVERHEAD
        if self.size > _MOST_BYTES:
            self._thin()

    def take(self, key: int) -> bytes | None:
        """None if no such event waits."""
        is_latest, self.last_key = key == self.last_key, None
        self.promptness += (is_latest - self.promptness) / _PROMPT_HORIZON
        if (memos := self.waiting.get(key)) is None:
            return None
        if len(memos) == 1 or (is_latest and self.promptness > _PROMPT):
            self._forget(self.waiting.pop(key))
            self.last_match, memo = memos[-1]
            return memo
        at, self.unconfirmed = bisect(memos, (self.last_match + 1,)), self.unconfirmed - 1
        if at < len(memos):
            self.last_match = memos[at][0]
        else:  # the search has overtaken the labels: start it again from further back
            self.search_window = max(2 * self.search_window % (2 * _LONGEST_SEARCH), _SHORT_LAG)
            self.last_match = self.predictions - self.search_window
            self.unconfirmed = self.search_window
        if self.unconfirmed > 0:
            at = min(bisect(memos, (self.predictions - _SHORT_LAG,)), len(memos) - 1)
        memo = memos[at][1]
        if old := min(bisect(memos, (self.last_match - _LONGEST_SEARCH,)), at):
            self._forget(memos[:old])
            del memos[:old]
        return memo

    def _forget(self, memos: list[tuple[int, bytes]]) -> None:
        for _, memo in memos:
            self.size -= len(memo) + _OVERHEAD

    def _thin(self) -> None:
        """Evenly, which keeps a sample of any delay, and clears events that get no label."""
        kept = [(key, memo) for key, memos in self.waiting.items() for memo in memos][1::2]
        self.waiting, self.size = {}, sum(len(memo) + _OVERHEAD for _, (_, memo) in kept)
        for key, memo in kept:
            self.waiting.setdefault(key, []).append(memo)
