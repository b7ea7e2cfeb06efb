"""Reads and writes each case on standard input with Confluent's own serializers."""

import base64
import json
import sys

from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, json_format, message_factory, timestamp_pb2  # noqa: F401

job = json.load(sys.stdin)
pool = descriptor_pool.Default()
for file in job["ProtoFiles"]:
    pool.AddSerializedFile(base64.b64decode(file))


def text(raw):
    return base64.b64encode(raw).decode()


def exchange(case):
    registry = SchemaRegistryClient({"url": job["Registry"]})
    conf = {"subject.name.strategy.type": "TOPIC"}
    schema, value, show = case["Schema"], case["Value"], dict
    if case["Format"] == "avro":
        read = AvroDeserializer(registry, conf=conf)
        writer = lambda conf: AvroSerializer(registry, schema, conf=conf)
    elif case["Format"] == "json":
        read = JSONDeserializer(None, schema_registry_client=registry, conf=conf)
        writer = lambda conf: JSONSerializer(schema, registry, conf=conf)
    else:
        message = message_factory.GetMessageClass(pool.FindMessageTypeByName(schema))
        value, show = json_format.ParseDict(value, message()), json_format.MessageToDict
        read = ProtobufDeserializer(message, conf, registry)
        writer = lambda conf: ProtobufSerializer(message, registry, conf)

    def context():
        return SerializationContext(case["Topic"], MessageField.VALUE, [])

    with_header = context()
    return {
        "Read": show(read(base64.b64decode(case["Payload"]), context())),
        "Payload": text(writer(conf)(value, context())),
        "Bare": text(writer(conf | {"schema.id.serializer": header_schema_id_serializer})(value, with_header)),
        "Header": text(dict(with_header.headers)["__value_schema_id"]),
    }


json.dump([exchange(case) for case in job["Cases"]], sys.stdout)
