"""Kafka clients built from `[kafka]`.

Later settings win: the caller's `defaults`, the user's settings, then the caller's `overrides`.
"""

import logging
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from driftline.config import ClientSettings
from driftline.errors import ConfigError, suggest
from driftline.streaming import msk

Extra = Mapping[str, Any] | None
Client = TypeVar("Client")

log = logging.getLogger("driftline.kafka")

RESERVED: dict[str, tuple[str, ...]] = {
    "group.id": (),
    "transactional.id": (),
    "enable.idempotence": ("true",),
    "acks": ("all", "-1"),
    "request.required.acks": ("all", "-1"),
    "enable.auto.commit": ("false",),
    "isolation.level": ("read_committed",),
    "allow.auto.create.topics": ("false",),
}
"""What exactly-once rests on, and the values that only repeat what Driftline sets."""

_USUAL = (
    "bootstrap.servers client.id security.protocol sasl.mechanism sasl.username sasl.password "
    "ssl.ca.location ssl.certificate.location ssl.key.location ssl.key.password "
    "sasl.oauthbearer.method sasl.oauthbearer.client.id sasl.oauthbearer.client.secret "
    "sasl.oauthbearer.token.endpoint.url auto.offset.reset compression.type session.timeout.ms"
)
_SECRET = re.compile(r"pass(word|phrase)|secret|key\.pem|token$|user\.info|jaas|bearer\.config")


def consumer(settings: ClientSettings, overrides: Extra = None, defaults: Extra = None) -> Consumer:
    """Reads committed records, commits nothing by itself, and creates no topic.

    Give it a `group.id` if it is to join a group or commit.
    """
    own = {
        "group.id": "driftline-reader",
        "enable.auto.commit": False,
        "isolation.level": "read_committed",
        "allow.auto.create.topics": False,
    }
    return _build(Consumer, settings, own | dict(overrides or {}), defaults)


def producer(settings: ClientSettings, overrides: Extra = None, defaults: Extra = None) -> Producer:
    return _build(Producer, settings, overrides, defaults)


def admin(settings: ClientSettings, overrides: Extra = None, defaults: Extra = None) -> AdminClient:
    """Asking it about a topic does not create the topic."""
    own = {"allow.auto.create.topics": False}
    return _build(AdminClient, settings, own | dict(overrides or {}), defaults)


def is_secret(name: str) -> bool:
    return _SECRET.search(name) is not None


def redact(text: str, settings: ClientSettings) -> str:
    for name, value in settings.items():
        if is_secret(name) and value != "":
            text = re.sub(rf"(?<!\w){re.escape(str(value))}(?!\w)", "[redacted]", text)
    return text


class _Log:
    """The logger that librdkafka is given."""

    def __init__(self, settings: ClientSettings) -> None:
        self._settings = settings

    def log(self, level: int, template: str, *parts: Any) -> None:
        text = template % parts
        # [kafka] goes whole to every client, so each one meets settings meant for the others.
        if "property and will be ignored by this" not in text:
            log.log(level, "%s", redact(text, self._settings))


def _build(
    kind: Callable[[dict[str, Any]], Client],
    settings: ClientSettings,
    overrides: Extra,
    defaults: Extra,
) -> Client:
    for name in settings.keys() & RESERVED.keys():
        if str(settings[name]).lower() not in RESERVED[name]:
            raise ConfigError(
                f"kafka.{name}: Driftline sets this itself, to process each event exactly once. "
                "Remove it."
            )
    chosen: dict[str, Any] = {k: v for k, v in settings.items() if k not in RESERVED}
    if msk.is_chosen(chosen):
        chosen = msk.with_login(chosen)
    base = {"client.id": "driftline", "logger": _Log(settings)}
    try:
        return kind({**base, **(defaults or {}), **chosen, **(overrides or {})})
    except KafkaException as error:
        raise ConfigError(redact(_explain(error.args[0].str()), settings)) from None
    except (TypeError, ValueError) as error:
        raise ConfigError(redact(f"kafka: {error}.", settings)) from None


def _explain(problem: str) -> str:
    problem = re.sub(r"^Failed to create [\w ]+: ", "", problem).rstrip(".")
    if "Java" in problem:
        return (
            "kafka: sasl.jaas.config and ssl.truststore.location are for Java clients. "
            "Use sasl.username and sasl.password, and ssl.ca.location with a PEM file. "
            f"For Amazon MSK, sasl.mechanism={msk.MECHANISM} is enough."
        )
    if unknown := re.fullmatch(r'No such configuration property: "(.*)"', problem):
        hint = suggest(unknown[1], _USUAL.split())
        if not hint.startswith("Did"):
            hint = "Remove it, or look up its name in librdkafka's CONFIGURATION.md."
        return f"kafka.{unknown[1]} is not a librdkafka setting. {hint}"
    if "No provider for SASL mechanism GSSAPI" in problem:
        return (
            "kafka.sasl.mechanism: set it to PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or "
            f"{msk.MECHANISM}. Its default, GSSAPI, is not in this build of librdkafka."
        )
    if unreadable := re.match(r"(ssl\.[\w.]+location) failed: (.*)", problem):
        return f"kafka.{unreadable[1]}: cannot load the file ({unreadable[2]}). Check the path."
    return f"kafka: {problem}."
