"""A Kafka record's key, as an id or a model key."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from driftline.events.records.envelopes import is_connect
from driftline.events.records.framing import ID_FRAME, KEY_HEADER, Headers, find_header, is_framed
from driftline.events.records.json import parse_json
from driftline.events.records.limits import leaves
from driftline.events.records.outcomes import DeadLetter

if TYPE_CHECKING:
    from driftline.events.records.framed import FramedParser

_LONG = 8
_INTEGER_SIZES = (4, _LONG)  # of Java's Integer and Long serializers
_MOST_UNKNOWN_IDS = 3
_ENOUGH_FRAMED_KEYS = 100


class KeyReader:
    """A Java long from 2**24 up starts as a framed key does, and may even fit some schema."""

    def __init__(self, topic: str, parser: "FramedParser | None") -> None:
        self._topic, self._parser = topic, parser
        self._may_be_framed = True
        self._framed_keys = 0
        self._unknown: set[bytes] = set()

    def read(self, key: bytes | None, headers: Headers) -> Any:
        """Text as it is; the one value inside a structured key; other bytes in hexadecimal."""
        if key is None:
            return None
        try:
            if headers and self._parser and (header := find_header(headers, KEY_HEADER)):
                return _only_value(self._parser.parse(key, header))
            if not key:
                return None
            if key[0] in b'{"':
                return _only_value(parse_json(key))
            if key[0] == 0 and self._parser and self._looks_framed(key):
                return _only_value(self._read_framed(self._parser, key))
        except (DeadLetter, RecursionError):
            pass
        if key and key[0] == 0 and len(key) in _INTEGER_SIZES:
            return int.from_bytes(key)
        try:
            return key.decode() or None
        except UnicodeDecodeError:
            return key.hex()

    def _looks_framed(self, key: bytes) -> bool:
        if not self._may_be_framed or not is_framed(key):
            return False
        return len(key) != _LONG or not self._has_no_key_schema

    @cached_property
    def _has_no_key_schema(self) -> bool:
        """Only known where the registry's subjects are named after this topic."""
        assert self._parser is not None
        has = self._parser.registry.has_subject
        return has(f"{self._topic}-value") is True and has(f"{self._topic}-key") is False

    def _read_framed(self, parser: "FramedParser", key: bytes) -> Any:
        """Stops asking the registry once the keys have proved to name no schemas."""
        try:
            value = parser.parse(key)
        except DeadLetter as error:
            if error.reason == "unknown_schema" and self._framed_keys < _ENOUGH_FRAMED_KEYS:
                self._unknown.add(key[:ID_FRAME])
                self._may_be_framed = len(self._unknown) < _MOST_UNKNOWN_IDS + self._framed_keys
            raise
        self._framed_keys += 1
        return value


def _only_value(value: Any) -> Any:
    if type(value) is dict and is_connect(value):
        value = value["payload"]
    cells = list(leaves({"key": value}).values())
    return cells[0] if len(cells) == 1 else cells or None
