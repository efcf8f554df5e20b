"""Protobuf records, read with message classes made from the registry's descriptors."""

from base64 import b64encode
from collections.abc import Callable
from functools import lru_cache
from io import BytesIO
from typing import Any

from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import message_factory
from google.protobuf.json_format import MessageToDict

from driftline.events.records.descriptors import Descriptors
from driftline.events.records.envelopes import unscale
from driftline.events.records.framed import FramedParser, Reader
from driftline.events.records.framing import ID_FRAME

Convert = Callable[[Any], Any]

_LONGEST_INDEXES = 64
_WELL_KNOWN: dict[str, Convert] = {
    "google.protobuf.Timestamp": lambda time: time.seconds * 1000 + time.nanos // 10**6,
    "google.protobuf.Duration": lambda span: span.seconds + span.nanos / 1e9,
    "google.protobuf.Struct": MessageToDict,
    "google.protobuf.Value": MessageToDict,
    "google.protobuf.ListValue": MessageToDict,
    "confluent.type.Decimal": lambda decimal: unscale(decimal.value, decimal.scale),
}


class ProtobufParser(FramedParser):
    format = "protobuf"
    form = "serialized"

    def reader(self, schema: Schema) -> Reader:
        descriptors = Descriptors()
        for name, text in self.registry.references(schema, self.form).items():
            descriptors.add(name, text)
        file = descriptors.add("the schema", str(schema.schema_str))
        converters = _Converters()

        @lru_cache(maxsize=256)
        def message_type(indexes: tuple[int, ...]) -> tuple[Convert, Convert]:
            names, choices = [file.package], file.message_type
            for index in indexes:
                names.append(choices[index].name)
                choices = choices[index].nested_type
            descriptor = descriptors.pool.FindMessageTypeByName(".".join(filter(None, names)))
            kind = message_factory.GetMessageClass(descriptor)
            return kind.FromString, converters.message(descriptor)

        def read_record(body: bytes) -> Any:
            indexes, start = _indexes(body)
            deserialize, convert = message_type(indexes)
            return convert(deserialize(body[start:]))

        return read_record


def _indexes(body: bytes) -> tuple[tuple[int, ...], int]:
    """The path to the record's message among those that its schema declares, and its size."""
    if body[0] == 0:
        return (0,), 1
    frame, stream = SchemaId("PROTOBUF"), BytesIO(bytes(ID_FRAME) + body[:_LONGEST_INDEXES])
    frame.from_bytes(stream)  # it wants an id first
    return tuple(frame.message_indexes or ()), stream.tell() - ID_FRAME


class _Converters:
    """Messages to dicts. Unlike protobuf's JSON mapping, it keeps 64-bit numbers as numbers.

    A field without presence has its default: a label of `false` is never on the wire.
    """

    def __init__(self) -> None:
        self._made: dict[str, Convert] = dict(_WELL_KNOWN)

    def message(self, descriptor: Any) -> Convert:
        if descriptor.full_name in self._made:
            return self._made[descriptor.full_name]
        if descriptor.file.name == "google/protobuf/wrappers.proto":
            unwrap = self._single(descriptor.fields[0])
            return lambda wrapper: unwrap(wrapper.value) if unwrap else wrapper.value
        plain: list[str] = []
        special: list[tuple[str, bool, Convert | None]] = []

        def convert(message: Any) -> dict[str, Any]:
            row = {name: getattr(message, name) for name in plain}
            for name, optional, change in special:
                if not optional or message.HasField(name):
                    cell = getattr(message, name)
                    row[name] = change(cell) if change else cell
            return row

        self._made[descriptor.full_name] = convert  # first, for a message that holds its own kind
        for field in descriptor.fields:
            if (change := self._field(field)) or field.has_presence:
                special.append((field.name, field.has_presence, change))
            else:
                plain.append(field.name)
        return convert

    def _field(self, field: Any) -> Convert | None:
        if field.message_type and field.message_type.GetOptions().map_entry:
            entry = self._single(field.message_type.fields_by_name["value"]) or (lambda cell: cell)
            return lambda cells: {str(key): entry(cells[key]) for key in cells}
        item = self._single(field)
        if not field.is_repeated:
            return item
        return (lambda cells: list(map(item, cells))) if item else list

    def _single(self, field: Any) -> Convert | None:
        if field.message_type:
            return self.message(field.message_type)
        if field.enum_type:
            names = {value.number: value.name for value in field.enum_type.values}
            return lambda number: names.get(number) or f"#{number}"
        if field.type == field.TYPE_BYTES:
            return lambda raw: b64encode(raw).decode()
        if field.type == field.TYPE_STRING and field.has_presence:
            return _text
        return None


def _text(cell: str | bytes) -> str:
    """proto2 hands over bytes where a string is not UTF-8."""
    return cell if isinstance(cell, str) else cell.decode()
