import threading

import pytest
from confluent_kafka import KafkaError, KafkaException

from driftline.config import parse_config
from driftline.streaming import transactions
from tests.kafka.topics import unique


def times_out(_):
    raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "no answer", retriable=True))


def ignores_its_timeout(_):
    threading.Event().wait(20)


@pytest.mark.parametrize("call", [times_out, ignores_its_timeout])
def test_a_call_that_never_succeeds_is_given_up(kafka, monkeypatch, call):
    document = {"name": unique("stuck"), "kafka": {"bootstrap.servers": kafka}}
    config = parse_config(document | {"events": {"topic": "events"}})
    out = transactions.Transactions(config, {}, [0], None, threading.Event())
    monkeypatch.setattr(transactions, "_WAIT_SECONDS", 0.05)
    with pytest.raises(KafkaException):
        out._retry(call)
