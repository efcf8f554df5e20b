"""The formats that a topic can have."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from driftline.config import ClientSettings, Format
from driftline.events.records.json import parse_json

Parse = Callable[[bytes], Any]
"""One record's bytes to JSON's kinds of value. Raises `DeadLetter` or `RegistryUnavailable`."""

# Imported when used: the registry's client takes a long time to load.
_REGISTRY_FORMATS = {
    "avro": "avro.AvroParser",
    "protobuf": "protobuf.ProtobufParser",
    "json-schema": "json_schema.JsonSchemaParser",
}


def parser(name: Format, registry: ClientSettings) -> Parse:
    if name == "json":
        return parse_json
    module, _, kind = _REGISTRY_FORMATS[name].partition(".")
    parse: Parse = getattr(import_module(f"{__package__}.{module}"), kind)(registry).parse
    return parse
