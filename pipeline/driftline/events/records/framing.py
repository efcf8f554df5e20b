"""How a record names its schema: by a frame at the start of its bytes, or in a header."""

from collections.abc import Sequence
from uuid import UUID

from driftline.events.records.outcomes import DeadLetter

Headers = Sequence[tuple[str, bytes | None]] | None

VALUE_HEADER = "__value_schema_id"
KEY_HEADER = "__key_schema_id"

ID_FRAME = 5
_FRAME_SIZES = {b"\0": ID_FRAME, b"\1": 17}
"""A zero and a schema's id, or a one and its GUID. Protobuf's message indexes follow either."""

_NO_ID = bytes(ID_FRAME)
_APICURIO_FRAME = 9
_APICURIO_HEADERS = ("apicurio.value.globalId", "apicurio.value.contentId")
_GLUE_STARTS = (b"\3\0", b"\3\5")  # the version, then no compression or zlib
_GLUE_FRAME = 18
_FORMATS = 'Set format to "avro", "protobuf" or "json-schema", and url under [registry].'


def is_framed(payload: bytes) -> bool:
    """Whether the bytes start as a Confluent serializer's do. Schema ids count from 1."""
    return len(payload) >= ID_FRAME and payload[0] == 0 and not payload.startswith(_NO_ID)


def find_header(headers: Headers, name: str) -> bytes | None:
    """The last of that name, as in Confluent's Java client: a relay appends its own."""
    found = None
    for key, value in headers or ():
        if key == name:
            found = value
    return found


def frame_in(header: bytes) -> bytes:
    size = _FRAME_SIZES.get(header[:1])
    if size is None or len(header) < size:
        raise DeadLetter(
            "malformed", "The record's schema header holds no id or GUID. Fix its producer."
        )
    return header[:size]


def schema_id(frame: bytes) -> int | UUID:
    return UUID(bytes=frame[1:]) if frame[0] else int.from_bytes(frame[1:])


def unexpected_framing(payload: bytes, headers: Headers, is_json: bool) -> str | None:
    """The message for an unreadable record, if its framing is the cause."""
    if find_header(headers, VALUE_HEADER) is not None:
        problem = "The record has a Schema Registry id in a header, but the topic is read as JSON."
        return f"{problem} {_FORMATS}" if is_json else None
    if any(find_header(headers, name) for name in _APICURIO_HEADERS):
        return _apicurio("schema id in a header")
    if is_framed(payload):
        problem = "The record has Schema Registry framing, but the topic is read as JSON."
        return f"{problem} {_FORMATS}" if is_json else None
    if len(payload) >= _APICURIO_FRAME and payload.startswith(_NO_ID):
        return _apicurio("8-byte schema id") if any(payload[:_APICURIO_FRAME]) else None
    if len(payload) >= _GLUE_FRAME and payload.startswith(_GLUE_STARTS):
        return (
            "The record has AWS Glue Schema Registry framing, which Driftline does not read. "
            "Publish the topic as JSON, or with a Confluent serializer."
        )
    return None


def _apicurio(form: str) -> str:
    return (
        f"The record has Apicurio's {form}, which Driftline does not read. Have its producer "
        "write Confluent's framing: see Other registries in docs/formats.md."
    )
