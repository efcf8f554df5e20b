"""The formats whose schemas are in a Schema Registry."""

from importlib import import_module
from typing import TYPE_CHECKING

from driftline.config import ClientSettings, Format

if TYPE_CHECKING:
    from driftline.events.records.framed import FramedParser

# Imported when used: the registry's client takes a long time to load.
_REGISTRY_FORMATS = {
    "avro": "avro.AvroParser",
    "protobuf": "protobuf.ProtobufParser",
    "json-schema": "json_schema.JsonSchemaParser",
}


def framed_parser(name: Format, registry: ClientSettings) -> "FramedParser | None":
    """None for plain JSON."""
    if name == "json":
        return None
    module, _, kind = _REGISTRY_FORMATS[name].partition(".")
    parser: FramedParser = getattr(import_module(f"{__package__}.{module}"), kind)(registry)
    return parser
