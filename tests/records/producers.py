"""Records as confluent-kafka's own serializers write them."""

import json

from confluent_kafka.schema_registry import (
    Schema,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}
AVRO_TYPES = {bool: "boolean", int: "long", float: "double", str: "string"}
PROTOBUF_TYPES = {bool: "BOOL", int: "INT64", float: "DOUBLE", str: "STRING"}


def client(registry):
    return SchemaRegistryClient({"url": registry.url})


def _write(kind, schema, registry, records, field=MessageField.VALUE, headers=None):
    """Given a list as `headers`, it puts each record's there, with the schema's GUID in them."""
    conf = BY_TOPIC | (
        {} if headers is None else {"schema.id.serializer": header_schema_id_serializer}
    )
    if kind is AvroSerializer:
        serialize = kind(client(registry), schema, conf=conf)
    else:
        serialize = kind(schema, client(registry), conf=conf)
    contexts = [SerializationContext(registry.topic, field, []) for _ in records]
    if headers is not None:
        headers += [context.headers for context in contexts]
    return list(map(serialize, records, contexts))


def register(registry, subject, text, kind, references=()):
    """The frame of records with this schema, which no serializer has looked at."""
    number = client(registry).register_schema(subject, Schema(text, kind, list(references)))
    return b"\0" + number.to_bytes(4)


def avro_record(name, /, **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": n, "type": t} for n, t in fields.items()],
    }


def avro(registry, schema, records, references=(), **how):
    text = Schema(json.dumps(schema), "AVRO", list(references))
    return _write(AvroSerializer, text, registry, records, **how)


def message_class(name, *files):
    """A message of the last of `files`, which are descriptors in protobuf's text format."""
    pool = descriptor_pool.DescriptorPool()

    def add(file):
        for needed in file.dependency:
            if needed.startswith(("google/", "confluent/")):
                standard = descriptor_pool.Default().FindFileByName(needed).serialized_pb
                add(descriptor_pb2.FileDescriptorProto.FromString(standard))
        pool.Add(file)

    for text in files:
        add(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def protobuf(registry, kind, records, **how):
    return _write(ProtobufSerializer, kind, registry, [kind(**record) for record in records], **how)


def serialized(format, registry, records, **how):
    """Flat records, under a schema made from the first."""
    types = {name: type(cell) for name, cell in records[0].items()}
    if format == "avro":
        return avro(
            registry,
            avro_record("E", **{n: AVRO_TYPES[t] for n, t in types.items()}),
            records,
            **how,
        )
    if format == "protobuf":
        fields = " ".join(
            f'field {{ name: "{name}" number: {number} type: TYPE_{PROTOBUF_TYPES[kind]} }}'
            for number, (name, kind) in enumerate(types.items(), 1)
        )
        file = f'name: "e.proto" syntax: "proto3" message_type {{ name: "E" {fields} }}'
        return protobuf(registry, message_class("E", file), records, **how)
    if format == "json-schema":
        schema = {"title": "E", "type": "object", "properties": {name: {} for name in types}}
        schema["$schema"] = "http://json-schema.org/draft-07/schema#"
        return _write(JSONSerializer, json.dumps(schema), registry, records, **how)
    return [json.dumps(record).encode() for record in records]
