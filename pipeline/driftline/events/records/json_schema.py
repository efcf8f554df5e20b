"""JSON records that name a JSON Schema. As in Confluent's Java client, they are not validated."""

from collections.abc import Callable
from typing import Any

from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry.json_schema import JSONDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from driftline.events.records.json import parse_json
from driftline.events.records.registry import FramedParser

_CONTEXT = SerializationContext("events", MessageField.VALUE)


class JsonSchemaParser(FramedParser):
    format = "json-schema"

    def reader(self, schema: Schema) -> Callable[[bytes], Any]:
        # With no registry of its own it makes no request, which could fail as a bad record does.
        deserializer = JSONDeserializer(
            "{}",
            conf={"validate": False, "subject.name.strategy.type": "TOPIC"},
            json_decode=parse_json,
        )
        return lambda payload: deserializer(payload, _CONTEXT)
