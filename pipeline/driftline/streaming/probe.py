"""A first contact with the cluster that fails within seconds, and says why."""

import re
import socket
import time
from collections.abc import Iterable

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    BrokerMetadata,
    ClusterMetadata,
)

from driftline.config import ClientSettings
from driftline.errors import ClusterError, suggest
from driftline.streaming import clients

_REFUSAL_SECONDS = 2.0
"""How long to go on trying while every attempt fails outright."""
_ADVERTISED = re.compile(r"(?:\w+://)?(\S+:\d+)/\d+: ")


def connect(
    settings: ClientSettings, topics: Iterable[str] = (), timeout: float = 10.0
) -> ClusterMetadata:
    """The cluster's metadata, once it has let us in and shown us each of `topics`."""
    errors: list[KafkaError] = []
    admin = clients.admin(settings, {"error_cb": errors.append, "log_level": 0})
    metadata = _metadata(admin, errors, settings, timeout)
    if (lost := unreachable(metadata)) and len(lost) == len(metadata.brokers):
        raise ClusterError(advertised_problem(lost[0]))
    for topic in topics:
        if topic not in metadata.topics:
            raise ClusterError(_topic_problem(admin, topic, metadata, timeout))
    return metadata


def unreachable(metadata: ClusterMetadata) -> list[str]:
    """The advertised addresses that take no connection from here."""
    return [f"{b.host}:{b.port}" for b in metadata.brokers.values() if not _listens(b)]


def advertised_problem(address: str) -> str:
    return (
        f"Kafka answers, but advertises the address {address}, which cannot be reached from here. "
        "Point bootstrap.servers at a listener meant for this network, or set the broker's "
        "advertised.listeners to an address that this machine can reach."
    )


def _listens(broker: BrokerMetadata) -> bool:
    try:
        socket.create_connection((broker.host, broker.port), timeout=3).close()
    except OSError:
        return False
    return True


def _metadata(
    admin: AdminClient, errors: list[KafkaError], settings: ClientSettings, timeout: float
) -> ClusterMetadata:
    started, wait = time.monotonic(), 0.5
    while True:
        try:
            return admin.list_topics(timeout=wait)
        except KafkaException:
            admin.poll(0)
        codes = {error.code() for error in errors}
        patience = _REFUSAL_SECONDS if KafkaError._ALL_BROKERS_DOWN in codes else timeout
        left = started + min(patience, timeout) - time.monotonic()
        if left <= 0 or codes & {KafkaError._AUTHENTICATION, KafkaError._SSL}:
            raise ClusterError(clients.redact(_diagnose(errors, settings), settings))
        wait = min(2 * wait, max(left, 0.1))


def _diagnose(errors: list[KafkaError], settings: ClientSettings) -> str:
    servers = settings.get("bootstrap.servers")
    protocol = str(settings.get("security.protocol", "plaintext")).upper()
    if re.search("https?://", str(servers), re.IGNORECASE):
        return f"{servers} is a web address. Give Kafka's as HOST:PORT, without http://."
    said = {error.code(): error.str() for error in errors}
    if text := said.get(KafkaError._AUTHENTICATION):
        return (
            f"Kafka at {servers} refused the login ({_gist(text)}). "
            "Check sasl.mechanism and the credentials."
        )
    if text := said.get(KafkaError._SSL):
        if "certificate verify failed" in text:
            return (
                f"The TLS certificate of Kafka at {servers} is not trusted. Set ssl.ca.location to "
                "the PEM file of its authority, and use a host name that the certificate lists."
            )
        return (
            f"TLS with Kafka at {servers} failed ({_gist(text)}). Check security.protocol, and "
            "ssl.certificate.location if the broker asks for a client certificate."
        )
    texts = [e.str() for e in errors if e.code() != KafkaError._ALL_BROKERS_DOWN]
    for text in texts:
        if (broker := _ADVERTISED.match(text)) and re.search("Connect to|resolve", text):
            return advertised_problem(broker[1])
    if KafkaError._RESOLVE in said:
        return f"Cannot find the host of Kafka at {servers}. Check the broker's address."
    if any("Connect to" in text for text in texts):
        return f"Nothing listens at {servers}. Check the broker's address, and that Kafka is up."
    return (
        f"{servers} does not answer as Kafka over {protocol}. Check the address and the port, "
        "and that security.protocol is the listener's: PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL."
    )


def _gist(text: str) -> str:
    """librdkafka's message without the broker's name before it and the timings after it."""
    return re.sub(r"^\S+/\w+: |\s*\(after \d+ms.*", "", text)[:200]


def _topic_problem(admin: AdminClient, topic: str, known: ClusterMetadata, timeout: float) -> str:
    try:
        error = admin.list_topics(topic, timeout=timeout).topics[topic].error
    except KafkaException as failure:
        error = failure.args[0]
    if error is not None and error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
        return f"This user may not see the topic {topic!r}. Check its name, and grant Read on it."
    others = sorted(name for name in known.topics if not name.startswith("__"))
    hint = suggest(topic, others) if others else "Create it, or start its producer."
    return f"The topic {topic!r} does not exist. {hint}"
