"""Telling a fault of the set-up from stray bad records, by the newest records of a topic.

The verdict rests on the topic and the settings alone, and not on how far a worker has read. So a
restart comes to the same one, and readable records at the end of the topic lift it.
"""

import heapq
import time
from collections import Counter

from confluent_kafka import Message

from driftline.events.records.decoder import Decoded

ENOUGH = 20
"""Fewer unreadable records than this are strays."""
SOUND_RECORDS = ("unusable_schema", "decimal")
"""Reasons for which a record is not to blame, even where others around it can be read."""

WINDOW = 100
LABELS_WINDOW = 5000
_FUTURE_MS = 60_000


def window(reason: str) -> int:
    """How many records to judge by. A topic of case updates may seldom hold a label."""
    return LABELS_WINDOW if reason == "incomplete_label" else WINDOW


def recency(record: Message) -> tuple[int, int]:
    """A record from a wrong clock would otherwise stay the newest for good."""
    written = record.timestamp()[1]
    return written if written < time.time() * 1000 + _FUTURE_MS else 0, record.offset() or 0


def setup_fault(records: list[Message], decoded: Decoded) -> str | None:
    """The cause, if the newest of these records show the set-up to be at fault."""
    if len(decoded.dead) < ENOUGH:
        return None
    dead = {position: (reason, message) for position, reason, message in decoded.dead}
    readable = {position for positions, _ in decoded.parts for position in positions.tolist()}
    order = heapq.nlargest(LABELS_WINDOW, range(len(records)), lambda at: recency(records[at]))
    letters = [dead[at] for at in order[:WINDOW] if at in dead]
    if letters and not readable.isdisjoint(order[: window(_commonest(letters)[0])]):
        letters = [letter for letter in letters if letter[0] in SOUND_RECORDS]
    if len(letters) < ENOUGH:
        return None
    judged = min(len(order), WINDOW)
    return f"{len(letters)} of the newest {judged} records cannot be read. {_commonest(letters)[1]}"


def _commonest(letters: list[tuple[str, str]]) -> tuple[str, str]:
    ((reason, _),) = Counter(reason for reason, _ in letters).most_common(1)
    return next(letter for letter in letters if letter[0] == reason)
