"""The Schema Registry, and the framing by which a record names its schema."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from driftline.config import ClientSettings, Format
from driftline.errors import ConfigError
from driftline.events.records.json import is_framed
from driftline.events.records.outcomes import DeadLetter, RegistryUnavailable

FRAME = 5
"""A zero byte, then the schema's id."""

FORMATS: dict[str, Format] = {"AVRO": "avro", "PROTOBUF": "protobuf", "JSON": "json-schema"}

# The client would otherwise wait for ever. Trying again is the caller's business.
_DEFAULTS: ClientSettings = {"timeout": 5, "max.retries": 0}
_REMEMBERED = 1000
_ASK_AGAIN_SECONDS = 30


class Registry:
    """confluent-kafka's client, with "no such schema" told apart from "no answer"."""

    def __init__(self, settings: ClientSettings) -> None:
        if "url" not in settings:
            raise ConfigError(
                'registry.url is missing. Add url = "http://HOST:8081" to [registry].'
            )
        try:
            self.client = SchemaRegistryClient(_DEFAULTS | settings)
        except (TypeError, ValueError, OSError) as error:
            problem = str(error)
            if problem.startswith("Invalid url"):  # it would repeat a password in the URL
                problem = "url must start with http:// or https://"
            raise ConfigError(f"registry: {problem}. Mend the setting or its file.") from None

    def schema(self, payload: bytes, form: str | None = None) -> Schema:
        """The schema with which a framed record was written."""
        number = int.from_bytes(payload[1:FRAME])
        if not 0 < number < 2**31:
            raise _unknown(f"schema {number}")
        schema: Schema = self._ask(f"schema {number}", self.client.get_schema, number, None, form)
        return schema

    def references(self, schema: Schema, form: str | None = None) -> dict[str, str]:
        """The text of every schema that `schema` draws on, by name, each after its own sources."""
        found: dict[str, str] = {}

        def visit(user: Schema) -> None:
            for source in user.references or ():
                if (name := str(source.name)) not in found:
                    what = f"version {source.version} of {source.subject}"
                    where = source.subject, source.version, True, form
                    used = self._ask(what, self.client.get_version, *where).schema
                    visit(used)
                    found[name] = used.schema_str

        visit(schema)
        return found

    def _ask(self, what: str, request: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return request(*arguments)
        except SchemaRegistryError as error:
            # A proxy or a wrong path gives a 404 too, but not one of the registry's 404xx codes.
            if isinstance(error.error_code, int) and error.error_code // 100 == 404:
                raise _unknown(what) from None
            refused = error.http_status_code in (401, 403)
            fix = "the credentials in [registry]" if refused else "registry.url, and that it is up"
            problem = f"answered HTTP {error.http_status_code}. Check {fix}."
        except Exception as error:  # whatever its HTTP, TLS, OAuth and JSON libraries raise
            cause = type(error).__name__
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                problem = "has a certificate that is not trusted. Set registry.ssl.ca.location."
            else:
                problem = f"cannot be reached ({cause}). Check registry.url, and that it is up."
        raise RegistryUnavailable(f"The Schema Registry {problem}")


class FramedParser(ABC):
    """Reads each record with the schema that wrote it, so schemas are free to evolve."""

    format: ClassVar[Format]
    form: ClassVar[str | None] = None
    """The form in which to ask for schemas."""

    def __init__(self, settings: ClientSettings) -> None:
        self.registry = Registry(settings)
        self._readers: dict[bytes, Callable[[bytes], Any]] = {}
        self._refusals: dict[bytes, tuple[float, DeadLetter]] = {}

    @abstractmethod
    def reader(self, schema: Schema) -> Callable[[bytes], Any]:
        """A function from a whole record, framing and all, to JSON's kinds of value."""

    def parse(self, payload: bytes) -> Any:
        read = self._readers.get(payload[:FRAME]) or self._look_up(payload)
        try:
            return read(payload)
        except (DeadLetter, RecursionError):
            raise
        except Exception as error:  # the libraries raise many kinds of error on bad bytes
            raise DeadLetter(
                "malformed",
                f"The record does not match its schema, {int.from_bytes(payload[1:FRAME])} "
                f"({type(error).__name__}). Check that its producer uses this registry.",
            ) from None

    def _look_up(self, payload: bytes) -> Callable[[bytes], Any]:
        if not is_framed(payload):
            fix = "Produce it with a registry serializer that writes the schema's id in the value."
            raise DeadLetter(
                "wrong_format",
                f"The topic is read as {self.format}, but the record has no Schema Registry "
                "framing. " + ('Set format = "json".' if payload.startswith(b"{") else fix),
            )
        frame = payload[:FRAME]
        if (refusal := self._refusals.get(frame)) and refusal[0] > time.monotonic():
            raise refusal[1].with_traceback(None)
        for cache in self._readers, self._refusals:
            if len(cache) >= _REMEMBERED:
                cache.clear()
        try:
            self._readers[frame] = self._prepare(self.registry.schema(payload, self.form))
        except DeadLetter as letter:
            self._refusals[frame] = time.monotonic() + _ASK_AGAIN_SECONDS, letter
            raise
        return self._readers[frame]

    def _prepare(self, schema: Schema) -> Callable[[bytes], Any]:
        if (actual := format_of(schema)) != self.format:
            raise DeadLetter(
                "wrong_format",
                f"The topic is read as {self.format}, but the record's schema is not. "
                f'Set format = "{actual}".',
            )
        try:
            return self.reader(schema)
        except (DeadLetter, RegistryUnavailable):
            raise
        except Exception as error:
            raise DeadLetter(
                "unknown_schema",
                f"The record's schema cannot be used ({str(error)[:200]}). Register a valid one.",
            ) from None


def format_of(schema: Schema) -> Format:
    return FORMATS.get(str(schema.schema_type), "avro")  # registries leave the type out for Avro


def _unknown(what: str) -> DeadLetter:
    return DeadLetter(
        "unknown_schema",
        f"The Schema Registry has no {what}. Check that registry.url is the producer's registry.",
    )
