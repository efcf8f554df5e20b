"""The Schema Registry."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from driftline.config import ClientSettings, Format
from driftline.errors import ConfigError
from driftline.events.records.outcomes import DeadLetter, RegistryUnavailable

FORMATS: dict[str, Format] = {"AVRO": "avro", "PROTOBUF": "protobuf", "JSON": "json-schema"}

# The client would otherwise wait for ever. The caller retries.
_DEFAULTS: ClientSettings = {"timeout": 5, "max.retries": 0}
_LAST_ID = 2**31 - 1


class _HttpError(RegistryUnavailable):
    def __init__(self, status: int) -> None:
        refused = status in (401, 403)
        fix = "the credentials in [registry]" if refused else "registry.url, and that it is up"
        super().__init__(f"The Schema Registry answered HTTP {status}. Check {fix}.")
        self.status = status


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
            raise ConfigError(f"registry: {problem}. Fix the setting or its file.") from None

    def schema(self, id_: int | UUID, form: str | None = None) -> Schema:
        """The schema with which a record was written."""
        schema: Schema | None = None
        if isinstance(id_, UUID):
            schema = self._by_guid(id_, form)
        elif 0 < id_ <= _LAST_ID:
            schema = _request(self.client.get_schema, id_, None, form)
        if schema is None:
            raise DeadLetter(
                "unknown_schema",
                f"The Schema Registry has no schema {id_}. "
                "Check that registry.url is the producer's registry.",
            )
        return schema

    def references(self, schema: Schema, form: str | None = None) -> dict[str, str]:
        """The text of every schema that `schema` refers to, by name, in dependency order."""
        found: dict[str, str] = {}

        def visit(user: Schema) -> None:
            for source in user.references or ():
                if (name := str(source.name)) not in found:
                    used = _request(
                        self.client.get_version, source.subject, source.version, True, form
                    )
                    if used is None:
                        raise LookupError(f"no version {source.version} of {source.subject}")
                    visit(used.schema)
                    found[name] = used.schema.schema_str

        visit(schema)
        return found

    def has_subject(self, subject: str) -> bool | None:
        """None if these credentials are not allowed to ask."""
        try:
            return _request(self.client.get_versions, subject) is not None
        except _HttpError as error:
            if error.status == 403:
                return None
            raise

    def _by_guid(self, guid: UUID, form: str | None) -> Any:
        try:
            return _request(self.client.get_schema_by_guid, str(guid), form)
        except _HttpError as error:
            if error.status != 404:
                raise
        # A registry from before GUIDs lacks the path. It is up if it answers for an id.
        _request(self.client.get_schema, _LAST_ID)
        return None


def _request(call: Callable[..., Any], *arguments: Any) -> Any:
    """None if the registry has no such thing."""
    try:
        return call(*arguments)
    except SchemaRegistryError as error:
        # A proxy or a wrong path gives a 404 too, but not one of the registry's 404xx codes.
        if isinstance(error.error_code, int) and error.error_code // 100 == 404:
            return None
        raise _HttpError(error.http_status_code) from None
    except Exception as error:  # whatever its HTTP, TLS, OAuth and JSON libraries raise
        cause = type(error).__name__
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            problem = "has a certificate that is not trusted. Set registry.ssl.ca.location."
        else:
            problem = f"cannot be reached ({cause}). Check registry.url, and that it is up."
    raise RegistryUnavailable(f"The Schema Registry {problem}")


def format_of(schema: Schema) -> Format:
    return FORMATS.get(str(schema.schema_type), "avro")  # registries leave the type out for Avro
