"""What becomes of a record that gives no row."""

from typing import Literal

from driftline.errors import ClusterError

Reason = Literal[
    "malformed",
    "not_an_object",
    "wrong_format",
    "unknown_schema",
    "unusable_schema",
    "envelope",
    "decimal",
    "too_large",
    "too_deep",
    "too_many_fields",
    "incomplete_label",
]


class DeadLetter(Exception):  # noqa: N818
    """The record cannot be read, and never will be under these settings."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Skipped(Exception):  # noqa: N818
    """The record is valid, but is not an event."""

    def __init__(self, kind: Literal["tombstone", "delete"]) -> None:
        super().__init__(kind)
        self.kind = kind


class RegistryUnavailable(ClusterError):  # noqa: N818
    """The Schema Registry is down or refuses us. The records may be fine: try them again."""
