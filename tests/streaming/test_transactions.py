import threading

import pytest
from confluent_kafka import KafkaError, KafkaException

from driftline.config import parse_config
from driftline.streaming.transactions import Transactions
from tests.kafka.topics import unique


def test_a_call_that_times_out_for_ever_is_given_up(kafka):
    document = {"name": unique("stuck"), "kafka": {"bootstrap.servers": kafka}}
    config = parse_config(document | {"events": {"topic": "events"}})
    out, calls = Transactions(config, {}, [0], None, threading.Event()), []

    def stuck(timeout):
        calls.append(timeout)
        assert sum(calls) < 30, "the group has given our slots away long ago"
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "no answer", retriable=True))

    with pytest.raises(KafkaException):
        out._persist(stuck)
    assert len(calls) > 1
