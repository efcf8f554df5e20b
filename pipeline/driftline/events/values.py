"""What one cell means: as a number, as a category, as a class and as an identity."""

import math
import unicodedata
from typing import Any

import msgspec

Value = bool | int | float | str

MISSING_WORDS = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null", "none"})
LONGEST_TEXT = 200
LONGEST_DOCUMENT = 4000
"""Of a field that is split into words or list items."""
LARGEST_NUMBER = 1e30
"""Larger magnitudes are sentinels, not measurements, and their squares overflow statistics."""
EXACT_INTEGERS = 2**53
"""From this magnitude up, float64 rounds different whole numbers to one."""


def as_number(text: str) -> float | None:
    """The number that `text` spells, or None. Infinity and NaN count as numbers here."""
    try:
        return None if "_" in text else float(text)
    except ValueError:
        return None


def measure(text: str) -> float | None:
    """The number that `text` spells, NaN for a missing-value word such as `NA`, or else None."""
    return math.nan if text.strip().lower() in MISSING_WORDS else as_number(text)


def as_text(value: Any) -> str:
    """One spelling for each value, so that `7`, `7.0` and `"7"` are one id or category."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, list | dict):
        return msgspec.json.encode(value, enc_hook=str).decode()
    return str(value)


def category_name(text: str) -> str:
    """One name for the spellings that differ in letter case, outer spaces or Unicode form."""
    return unicodedata.normalize("NFKC", text.strip()[:LONGEST_TEXT].rstrip()).casefold()


def class_name(label: Value) -> str | None:
    """One name for `true`, `"TRUE"` and `" True"`, and for `1`, `1.0` and `"1"`.

    None if the label is blank or not finite.
    """
    text = category_name(as_text(label))
    number = as_number(text)
    if number is None:
        return text or None
    if not math.isfinite(number):
        return None
    return as_text(number) if abs(number) < EXACT_INTEGERS else text


def printable(text: str) -> str:
    """One line that is safe in a terminal: control characters become TOML's escapes."""
    return "".join(
        c if c.isprintable() else f"\\u{ord(c):04x}" if ord(c) < 2**16 else f"\\U{ord(c):08x}"
        for c in text
    )
