"""JSON records."""

import json
from typing import Any

import msgspec

from driftline.events.records.limits import too_deep
from driftline.events.records.outcomes import DeadLetter

_decode = msgspec.json.Decoder().decode
_decode_with_nan = json.JSONDecoder(parse_constant=lambda _: None).decode


def parse_json(payload: bytes) -> Any:
    try:
        return _parse(payload)
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        raise DeadLetter(
            "malformed", f"The record is not JSON in UTF-8 ({error}). Fix its producer."
        ) from None


def _parse(payload: bytes) -> Any:
    try:
        return _decode(payload)
    except msgspec.DecodeError:
        # Python's producers write NaN and Infinity, which only the standard library reads.
        value = _decode_with_nan(payload.decode("utf-8-sig"))
        msgspec.json.encode(value)  # refuses the halves of surrogate pairs that it lets through
        return value
