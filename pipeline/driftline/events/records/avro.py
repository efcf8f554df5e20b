"""Avro records.

confluent-kafka's `AvroDeserializer` wraps the same fastavro call, and prepares its schemas anew
for each record, which takes twice as long as reading it.
"""

import json
from collections.abc import Iterator
from io import BytesIO
from typing import Any

import fastavro
import msgspec
from confluent_kafka.schema_registry import Schema
from fastavro import _read_py

from driftline.events.records.framed import FramedParser, Reader

_CONVERTED = ("decimal", "date")
"""Other logical types are read as what they are stored as: a timestamp as an epoch number."""


class AvroParser(FramedParser):
    format = "avro"

    def reader(self, schema: Schema) -> Reader:
        named: dict[str, Any] = {}
        texts = [*self.registry.references(schema).values(), str(schema.schema_str)]
        for text in texts:
            parsed = fastavro.parse_schema(json.loads(text, object_hook=_simplify), named)
        parts = list(_parts([parsed, *named.values()]))
        for part in parts:
            if part["type"] == "array" and _takes_no_bytes(part["items"], named):
                part["items"] = []  # or a few bytes could claim billions of items
        # Compiled fastavro overflows the C stack on deep data, where Python raises an error.
        library: Any = _read_py if _is_recursive(named) else fastavro
        read = library.schemaless_reader
        is_plain = not any(p["type"] in ("bytes", "fixed") or "logicalType" in p for p in parts)

        def read_record(body: bytes) -> Any:
            stream = BytesIO(body)
            value = read(stream, parsed)
            if stream.read(1):
                raise ValueError("bytes are left over")
            return value if is_plain else msgspec.to_builtins(value)

        return read_record


def _simplify(part: dict[str, Any]) -> dict[str, Any]:
    # These only serve a reader with another schema, and registries accept wrong ones.
    part.pop("default", None)
    part.pop("aliases", None)
    if part.get("logicalType") not in _CONVERTED:
        part.pop("logicalType", None)
    return part


def _parts(schema: Any) -> Iterator[dict[str, Any]]:
    """Every type that a schema mentions, without following names."""
    if isinstance(schema, list):
        for branch in schema:
            yield from _parts(branch)
    elif isinstance(schema, str):
        yield {"type": schema}
    else:
        yield schema
        yield from _parts([field["type"] for field in schema.get("fields", ())])
        yield from _parts([schema[key] for key in ("items", "values") if key in schema])


def _is_recursive(named: dict[str, Any]) -> bool:
    uses = {name: {part["type"] for part in _parts(schema)} for name, schema in named.items()}
    while settled := [name for name, used in uses.items() if used.isdisjoint(uses)]:
        for name in settled:
            del uses[name]
    return bool(uses)


def _takes_no_bytes(schema: Any, named: dict[str, Any]) -> bool:
    if isinstance(schema, str):
        return schema == "null" or (schema in named and _takes_no_bytes(named[schema], named))
    if isinstance(schema, list):
        return False
    if schema["type"] == "record":
        return all(_takes_no_bytes(field["type"], named) for field in schema["fields"])
    return bool(schema["type"] == "null" or schema.get("size") == 0)
