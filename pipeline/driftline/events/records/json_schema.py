"""JSON records that name a JSON Schema. As in Confluent's Java client, they are not validated."""

from confluent_kafka.schema_registry import Schema

from driftline.events.records.framed import FramedParser, Reader
from driftline.events.records.json import parse_json


class JsonSchemaParser(FramedParser):
    format = "json-schema"

    def reader(self, schema: Schema) -> Reader:
        return parse_json
