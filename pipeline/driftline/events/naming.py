"""What a field's name suggests that it holds."""

import re
from functools import lru_cache

_IDS = {"id", "uuid", "guid", "ref", "reference"}
_CODES = _IDS | {"code", "zip", "zipcode", "postcode", "mcc", "bin"}
_ENTITIES = {
    *("account", "card", "client", "customer", "device", "driver", "merchant", "sensor", "shop"),
    *("store", "user", "imei", "msisdn", "pan", "phone", "sku", "no", "nr", "num", "number"),
}
_AMOUNTS = {"amount", "amt", "price", "total", "value", "cost", "fare", "spend", "revenue"}
DAYS = {"date", "day", "days"}
_TIMES = {"time", "timestamp", "ts", "datetime", "at", "epoch", "created", "updated"}
_PERIODS = {"minute", "hour", "weekday", "dow", "week", "month", "quarter", "season", "year"}
_EVENT_TIMES = {"event", "time", "timestamp", "ts", "datetime", "date", "created", "at", "utc"}
_KNOWN_IN_ADVANCE = {
    *("created", "opened", "started", "placed", "ordered", "booked", "submitted", "occurred"),
    *("scheduled", "expected", "estimated", "planned", "promised", "requested"),
}
_ENDS = {"end", "actual", "paid", "close", "completion", "dropoff", "finish", "resolution"}


@lru_cache(maxsize=4096)
def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)] or [""]


def is_id(name: str) -> bool:
    return words(name)[-1] in _IDS


def is_code(name: str) -> bool:
    return words(name)[-1] in _CODES


def is_entity(name: str) -> bool:
    """Also `userid`, `id_cliente` and `Kundennummer`."""
    first, last = words(name)[0], words(name)[-1]
    is_joined = last.endswith(("id", "nummer")) and not last.endswith(("paid", "bid", "humid"))
    return last in _ENTITIES or first == "id" or is_joined


def is_amount(name: str) -> bool:
    return not _AMOUNTS.isdisjoint(words(name)) and "of" not in words(name)


def is_time(name: str) -> bool:
    return not (_TIMES | DAYS).isdisjoint(words(name))


def is_calendar(name: str) -> bool:
    return words(name)[-1] in _PERIODS | DAYS | {"timestamp"} or "date" in words(name)


def is_event_time(name: str) -> bool:
    return _EVENT_TIMES.issuperset(words(name))


def is_outcome(name: str) -> bool:
    """Of a time: whether it tells how something ended, as `delivered_at` does."""
    own = words(name)
    has_ended = any(word.endswith("ed") or word in _ENDS for word in own)
    return has_ended and _KNOWN_IN_ADVANCE.isdisjoint(own)
