"""The stated limits of one record."""

from typing import Any

from driftline.events.records.outcomes import DeadLetter

MAX_BYTES = 4 * 2**20
MAX_DEPTH = 32
MAX_FIELDS = 4096
MAX_NAME = 512
MAX_ID = 1024
"""Characters of an id or a model key, which every prediction repeats."""


def too_large(size: int) -> DeadLetter:
    return DeadLetter(
        "too_large",
        f"The record has {size:,} bytes, and the limit is {MAX_BYTES:,}. "
        "Publish its features without the bulk.",
    )


def too_deep() -> DeadLetter:
    return DeadLetter(
        "too_deep", f"The record is nested more than {MAX_DEPTH} levels deep. Flatten it."
    )


def leaves(row: dict[str, Any]) -> dict[str, Any]:
    """A row's values by dotted path, if it is within the limits."""
    flat: dict[str, Any] = {}
    _collect(row, "", 1, flat)
    return flat


def _collect(row: dict[str, Any], prefix: str, depth: int, flat: dict[str, Any]) -> None:
    if depth > MAX_DEPTH:
        raise too_deep()
    for name, cell in row.items():
        if len(path := prefix + name) > MAX_NAME:
            raise DeadLetter(
                "too_large", f"A field's path is longer than {MAX_NAME} characters. Shorten it."
            )
        if type(cell) is dict:
            _collect(cell, f"{path}.", depth + 1, flat)
            continue
        if type(cell) is list:
            _check_depth(cell, depth + 1)
        flat[path] = cell
        if len(flat) > MAX_FIELDS:
            raise DeadLetter(
                "too_many_fields",
                f"The record has more than {MAX_FIELDS:,} fields. Publish fewer of them.",
            )


def _check_depth(items: list[Any], depth: int) -> None:
    while items := [
        inner
        for item in items
        if type(item) in (list, dict)
        for inner in [None, *(item.values() if type(item) is dict else item)]
    ]:
        depth += 1
        if depth > MAX_DEPTH:
            break
    if depth > MAX_DEPTH:
        raise too_deep()
