"""A Kafka record's key, as an id or a model key."""

from collections.abc import Callable
from typing import Any

from driftline.events.records.envelopes import is_connect
from driftline.events.records.json import is_framed, parse_json
from driftline.events.records.limits import leaves
from driftline.events.records.outcomes import DeadLetter

_INTEGER_SIZES = (4, 8)


def read_key(key: bytes | None, parse_framed: Callable[[bytes], Any] | None) -> Any:
    """Text as it is; the one value inside a structured key; other bytes in hexadecimal."""
    if not key:
        return None
    try:
        if key[0] in b'{"':
            return _only_value(parse_json(key))
        if parse_framed and is_framed(key):
            return _only_value(parse_framed(key))
    except DeadLetter:
        pass
    if key[0] == 0 and len(key) in _INTEGER_SIZES:  # Java's Integer and Long serializers
        return int.from_bytes(key)
    try:
        return key.decode()
    except UnicodeDecodeError:
        return key.hex()


def _only_value(value: Any) -> Any:
    if type(value) is dict and is_connect(value):
        value = value["payload"]
    cells = list(leaves({"key": value}).values())
    return cells[0] if len(cells) == 1 else cells or None
