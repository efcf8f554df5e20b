"""The row inside a Kafka Connect or Debezium envelope."""

import re
from base64 import b64decode
from typing import Any

from driftline.config import Envelope, Events, Source
from driftline.events.fields import Selection, role_fields
from driftline.events.records.outcomes import DeadLetter, Skipped
from driftline.events.values import EXACT_INTEGERS, as_number

MARKERS = frozenset({"payload", "op", "__deleted"})
"""A record without any of these fields is no envelope."""

CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_CONNECT_FIELDS = frozenset({"schema", "payload"})
_CHANGES = ("c", "r", "u")
_REMOVALS = ("d", "t")
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4}){0,5}(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=|)")
_MOST_TRACKED_FIELDS = 1024
_THREE_BYTES = re.compile(r"[A-Za-z0-9+/]{4}")
_WORD = re.compile(r"[A-Z\d+/]+|[a-z]?[A-Z]?[a-z\d+/]+")  # VISA, visa, Visa, iPad
_MIXED_CASE_VALUES = 4
_LARGEST_SCALE = 38


def envelope_of(source: Source) -> Envelope:
    """`auto` opens no envelope if the config's own paths start outside one."""
    outside = any(name.startswith(("payload.", "after.")) for name in role_fields(source))
    return "none" if outside and source.envelope == "auto" else source.envelope


class Envelopes:
    def __init__(self, source: Source) -> None:
        self._features = Selection.of(source)
        self._types = source.types if isinstance(source, Events) else {}
        self._kind = envelope_of(source)
        self._schemaless = source.format in ("json", "json-schema")
        self._decimals = {name for name, kind in self._types.items() if kind == "numeric"}
        self._mixed_case: dict[str, set[str] | None] = {}
        """By field, its values in mixed case. None once it has proved to be text."""

    def are_absent(self, names: frozenset[str]) -> bool:
        """Whether a record with only these fields cannot be an envelope."""
        return self._kind == "none" or (self._kind == "auto" and MARKERS.isdisjoint(names))

    def open(self, record: Any) -> dict[str, Any]:
        if type(record) is not dict:
            raise _not_an_object(record)
        if self._kind == "none" or (self._kind == "auto" and MARKERS.isdisjoint(record)):
            return record
        row, schema = record, None
        if is_connect(record) or (self._kind == "connect" and "payload" in record):
            row, schema = record["payload"], record.get("schema")
            if row is None:
                raise Skipped("tombstone")
            if type(row) is not dict:
                raise _not_an_object(row)
        if is_debezium(row):
            if row["op"] in _REMOVALS:
                raise Skipped("delete")
            row, schema = _row_after(row), _field_schemas(schema).get("after")
            if schema is None and self._schemaless:
                self._refuse_base64_decimals(row)
        elif self._kind == "debezium":
            raise DeadLetter(
                "envelope",
                'The record is no Debezium change: it lacks "op" and "after". '
                'Set envelope = "auto" if the topic holds plain rows too.',
            )
        if row.pop("__deleted", None) in ("true", True):  # Debezium's ExtractNewRecordState
            raise Skipped("delete")
        _read_decimals(row, schema)
        return row

    def _refuse_base64_decimals(self, row: dict[str, Any]) -> None:
        """Without its schema a decimal has no scale, and would pass for a category."""
        for name, cell in row.items():
            if type(cell) is not str or not (
                cell.endswith("=") or name in self._decimals or self._is_unpadded_base64(name, cell)
            ):
                continue
            used = name in self._features and self._types.get(name) != "categorical"
            if used and cell and _BASE64.fullmatch(cell) and as_number(cell) is None:
                # A third of all lengths need no padding, so remember the field.
                if len(self._decimals) < _MOST_TRACKED_FIELDS:
                    self._decimals.add(name)
                raise DeadLetter(
                    "decimal",
                    f"{name[:80]!r} looks like a decimal in base64, and the record has no schema "
                    "to give its scale. Set decimal.handling.mode=double on the connector, or "
                    "exclude the field. If it is text, declare it categorical in events.types.",
                )

    def _is_unpadded_base64(self, name: str, cell: str) -> bool:
        """Amounts from 327.68 to 83,886.07 have no padding, and one alone may be a word: `Visa`.

        A field that only ever holds four characters, often in mixed case, is not text.
        """
        if name not in self._mixed_case and len(self._mixed_case) < _MOST_TRACKED_FIELDS:
            self._mixed_case[name] = set()
        if (values := self._mixed_case.get(name)) is None:
            return False
        if not _THREE_BYTES.fullmatch(cell):
            self._mixed_case[name] = None
            return False
        if len(values) < _MIXED_CASE_VALUES and not _WORD.fullmatch(cell):
            values.add(cell)
        return len(values) == _MIXED_CASE_VALUES


def is_connect(record: dict[str, Any]) -> bool:
    if "payload" not in record or not _CONNECT_FIELDS.issuperset(record):
        return False
    if "schema" in record:
        return record["schema"] is None or type(record["schema"]) is dict
    return type(record["payload"]) is dict


def is_debezium(record: dict[str, Any]) -> bool:
    if "after" in record or "before" in record:
        images = record.get("after"), record.get("before")
        rows = "source" in record or all(image is None or type(image) is dict for image in images)
        return rows and record.get("op") in _CHANGES + _REMOVALS
    return record.get("op") in _REMOVALS and type(record.get("source")) is dict


def unscale(digits: bytes, scale: int) -> int | float:
    """A decimal stored as a two's-complement integer. Whole ones stay exact, for use as ids."""
    number = int.from_bytes(digits, signed=True)
    if 0 < scale <= _LARGEST_SCALE and abs(number) >= EXACT_INTEGERS * 10**scale:
        number, scale = (number, scale) if number % 10**scale else (number // 10**scale, 0)
    return float(f"{number}e{-scale}") if scale else number


def _row_after(change: dict[str, Any]) -> dict[str, Any]:
    if type(row := change.get("after")) is not dict:
        raise DeadLetter(
            "envelope",
            'The Debezium change has no row in "after". For MongoDB, apply the connector\'s '
            "ExtractNewDocumentState transform.",
        )
    return row


def _field_schemas(schema: Any) -> dict[str, dict[str, Any]]:
    fields = schema.get("fields") if type(schema) is dict else None
    if type(fields) is not list:
        return {}
    return {f["field"]: f for f in fields if type(f) is dict and type(f.get("field")) is str}


def _read_decimals(row: dict[str, Any], schema: Any) -> None:
    fields = _field_schemas(schema)
    for name, cell in row.items():
        if type(cell) is dict:
            if cell.keys() == {"scale", "value"} and type(cell["value"]) is str:
                row[name] = _decimal(name, cell["value"], cell)  # Debezium's VariableScaleDecimal
            elif name in fields:
                _read_decimals(cell, fields[name])
        elif type(cell) is str and name in fields and fields[name].get("name") == CONNECT_DECIMAL:
            row[name] = _decimal(name, cell, fields[name].get("parameters"))


def _decimal(name: str, text: str, parameters: Any) -> int | float:
    try:
        return unscale(b64decode(text, validate=True), int(parameters["scale"]))
    except (ValueError, TypeError, KeyError, OverflowError):
        raise DeadLetter(
            "decimal",
            f"The decimal {name[:80]!r} cannot be read. "
            "Set decimal.handling.mode=double on the connector.",
        ) from None


def _not_an_object(value: Any) -> Exception:
    if value is None:
        return DeadLetter("not_an_object", "The record is null. Publish one object a record.")
    kind = {list: "an array", str: "a string", bool: "a boolean"}.get(type(value), "a number")
    return DeadLetter("not_an_object", f"The record is {kind}. Publish one object a record.")
