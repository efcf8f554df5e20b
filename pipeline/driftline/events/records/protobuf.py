"""Protobuf records, read with message classes made from the registry's descriptors."""

from base64 import b64decode, b64encode
from collections.abc import Callable
from functools import lru_cache
from io import BytesIO
from typing import Any

from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.json_format import MessageToDict

from driftline.events.records.envelopes import unscale
from driftline.events.records.registry import FRAME, FramedParser

Convert = Callable[[Any], Any]

_LONGEST_FRAME = 64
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

    def reader(self, schema: Schema) -> Callable[[bytes], Any]:
        pool = descriptor_pool.DescriptorPool()
        for name, text in self.registry.references(schema, self.form).items():
            _add_file(pool, name, b64decode(text))
        file = _add_file(pool, "the record's schema", b64decode(str(schema.schema_str)))
        converters = _Converters()

        @lru_cache(maxsize=256)
        def message_type(indexes: tuple[int, ...]) -> tuple[Convert, Convert]:
            names, choices = [file.package], file.message_type
            for index in indexes:
                names.append(choices[index].name)
                choices = choices[index].nested_type
            descriptor = pool.FindMessageTypeByName(".".join(filter(None, names)))
            deserializer = ProtobufDeserializer(message_factory.GetMessageClass(descriptor))
            return deserializer, converters.message(descriptor)

        def read_record(payload: bytes) -> Any:
            deserialize, convert = message_type(_indexes(payload))
            return convert(deserialize(payload))

        return read_record


def _indexes(payload: bytes) -> tuple[int, ...]:
    """The path to the record's message among those that its schema declares."""
    if payload[FRAME] == 0:
        return (0,)
    frame = SchemaId("PROTOBUF")
    frame.from_bytes(BytesIO(payload[:_LONGEST_FRAME]))
    return tuple(frame.message_indexes or ())


def _add_file(pool: Any, name: str, serialized: bytes) -> Any:
    file = FileDescriptorProto.FromString(serialized)
    file.name = name
    for needed in file.dependency:
        try:
            pool.FindFileByName(needed)
        except KeyError:  # registries do not store the standard imports
            _add_file(pool, needed, descriptor_pool.Default().FindFileByName(needed).serialized_pb)
    pool.Add(file)
    return file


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
