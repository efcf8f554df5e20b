"""Users' text on its way into a terminal or a TOML file."""

import json

from driftline.config import Label
from driftline.events.values import printable


def toml(value: Label) -> str:
    return printable(json.dumps(value, ensure_ascii=False))


def comment(text: str) -> str:
    return f"# {printable(text)}"


def setting(name: str, value: Label, note: str | None = None) -> str:
    return f"{name} = {toml(value)}" + (f"  {comment(note)}" if note else "")
