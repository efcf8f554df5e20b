import logging

import pytest

from driftline.errors import ConfigError
from driftline.streaming import clients

each_client = pytest.mark.parametrize("build", [clients.consumer, clients.producer, clients.admin])


@each_client
@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"sasl.usrname": "a"}, "kafka.sasl.usrname .* Did you mean 'sasl.username'"),
        ({"isolation.level": "read_uncommitted"}, "kafka.isolation.level: .* exactly once"),
        ({"enable.auto.commit": True}, "kafka.enable.auto.commit"),
        ({"transactional.id": "mine"}, "kafka.transactional.id"),
        ({"acks": 1}, "kafka.acks"),
        ({"linger.ms": "soon"}, "queue.buffering.max.ms"),
        ({"sasl.jaas.config": "password=hunter2"}, "Java clients. Use sasl.username"),
        ({"security.protocol": "SSL", "ssl.ca.location": "absent.pem"}, "kafka.ssl.ca.location"),
    ],
)
def test_a_bad_client_setting_is_named(build, settings, says):
    with pytest.raises(ConfigError, match=says) as caught:
        build(settings)
    assert "hunter2" not in str(caught.value)


@each_client
def test_librdkafka_logs_through_python_without_noise_or_secrets(build, caplog, capfd):
    settings = {"linger.ms": 7, "fetch.min.bytes": 9, "acks": "all", "debug": "conf"}
    settings |= {"sasl.password": "hunter2", "client.rack": "hunter2"}
    with caplog.at_level(logging.DEBUG, "driftline.kafka"):
        build(settings).poll(0.05)
    assert "fetch.min.bytes = 9" in caplog.text
    assert "will be ignored" not in caplog.text
    assert "hunter2" not in caplog.text
    assert capfd.readouterr().err == ""
