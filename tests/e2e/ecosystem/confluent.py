"""Reads a topic with Confluent's deserializers, and prints each record's key and value as JSON."""

import importlib
import json
import pathlib
import sys

from confluent_kafka import Consumer, KafkaError, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

brokers, url, topic, encoding = sys.argv[1:]
registry = SchemaRegistryClient({"url": url})


def newest_message_class(subject):
    """What a consumer would generate from the subject's latest schema. It must read older records too."""
    pathlib.Path("schema.proto").write_text(registry.get_latest_version(subject).schema.schema_str)
    protoc = importlib.import_module("grpc_tools.protoc")
    if protoc.main(["protoc", "-I.", "--descriptor_set_out=schema.bin", "schema.proto"]) != 0:
        sys.exit("protoc refuses the schema")
    [file] = descriptor_pb2.FileDescriptorSet.FromString(pathlib.Path("schema.bin").read_bytes()).file
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{file.package}.{file.message_type[0].name}"))


def reader(side):
    context = SerializationContext(topic, side)
    if encoding == "avro":
        avro = AvroDeserializer(registry)
        return lambda data: avro(data, context)
    protobuf = ProtobufDeserializer(newest_message_class(f"{topic}-{side}"))
    return lambda data: data and json_format.MessageToDict(protobuf(data, context), preserving_proto_field_name=True)


read_key, read_value = reader("key"), reader("value")
consumer = Consumer({"bootstrap.servers": brokers, "group.id": "unused", "enable.partition.eof": True})
consumer.assign([TopicPartition(topic, 0, 0)])
while True:
    message = consumer.poll(60)
    if message.error() and message.error().code() == KafkaError._PARTITION_EOF:
        break
    print(json.dumps([read_key(message.key()), read_value(message.value())], default=str))
