"""Users' text on its way into a terminal or a TOML file."""

import json

from driftline.config import Label


def printable(text: str) -> str:
    """One line, with control characters spelt as TOML's escapes."""
    return "".join(
        c if c.isprintable() else f"\\u{ord(c):04x}" if ord(c) < 2**16 else f"\\U{ord(c):08x}"
        for c in text
    )


def toml(value: Label) -> str:
    return printable(json.dumps(value, ensure_ascii=False))


def comment(text: str) -> str:
    return f"# {printable(text)}"


def setting(name: str, value: Label, note: str | None = None) -> str:
    return f"{name} = {toml(value)}" + (f"  {comment(note)}" if note else "")
