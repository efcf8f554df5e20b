"""In Python, where no engine keeps them: the memos of events whose labels have not come."""

import msgspec

_MOST_BYTES, _OVERHEAD = 2**25, 200
_PROMPT, _PROMPT_HORIZON = 0.98, 256


class Memos(msgspec.Struct):
    """By the key of an event's id or values. Equal events get their labels in their own order."""

    waiting: dict[int, list[bytes]] = {}
    size: int = 0
    last_key: int | None = None
    """Of the latest prediction, unless a label has come since."""
    promptness: float = 1.0
    """The share of labels that were for the event just predicted."""

    def keep(self, key: int, memo: bytes) -> None:
        """Asking about one event twice in a row counts once."""
        if key != self.last_key:
            self.waiting.setdefault(key, []).append(memo)
            self.last_key, self.size = key, self.size + len(memo) + _OVERHEAD
        if self.size > _MOST_BYTES:
            # Thinning evenly keeps a sample of any delay, and clears events that get no label.
            kept = [(key, memo) for key, memos in self.waiting.items() for memo in memos][1::2]
            self.waiting, self.size = {}, 0
            for key, memo in kept:
                self.waiting.setdefault(key, []).append(memo)
                self.size += len(memo) + _OVERHEAD

    def take(self, key: int) -> bytes | None:
        self.promptness += ((key == self.last_key) - self.promptness) / _PROMPT_HORIZON
        self.last_key = None
        if (memos := self.waiting.get(key)) is None:
            return None
        # Where labels come at once, earlier equal events will get none.
        if len(memos) == 1 or self.promptness > _PROMPT:
            self.size -= sum(map(len, self.waiting.pop(key))) + len(memos) * _OVERHEAD
            return memos[-1]
        self.size -= len(memos[0]) + _OVERHEAD
        return memos.pop(0)
