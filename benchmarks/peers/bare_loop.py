"""The ceiling for Python: decode each event and produce one record, in transactions. No model."""

import gc
import sys

import msgspec
from confluent_kafka import Consumer, Producer


def main(brokers, source, sink):
    common = {"bootstrap.servers": brokers, "log_level": 0}
    reading = {"group.id": sink, "enable.auto.commit": False, "auto.offset.reset": "earliest"}
    consumer = Consumer(common | reading | {"fetch.queue.backoff.ms": 10})
    producer = Producer(common | {"transactional.id": sink, "linger.ms": 20})
    decode, encode, produce = msgspec.json.decode, msgspec.json.encode, producer.produce
    consumer.subscribe([source])
    producer.init_transactions()
    gc.disable()
    while True:
        if messages := consumer.consume(20_000, 0.1):
            producer.begin_transaction()
            for message in messages:
                event_id = decode(message.value())["id"]
                answer = {"id": event_id, "prediction": False, "probability": 0.5}
                produce(sink, encode(answer), event_id)
            offsets = consumer.position(consumer.assignment())
            producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
            producer.commit_transaction()


if __name__ == "__main__":
    main(*sys.argv[1:])
