"""Failures that a user can mend. Each message names the cause and the fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class DriftlineError(Exception):
    """The command line prints these without a traceback."""


class ConfigError(DriftlineError, ValueError):
    """A setting is missing, misspelt or out of range."""


class InputError(DriftlineError, ValueError):
    """A file or a value cannot be read, or is past a stated limit."""


class StoredStateError(DriftlineError):
    """A snapshot or a saved model is corrupt, too new, or made for another config."""


class ClusterError(DriftlineError):
    """Kafka or the Schema Registry refused, or cannot be reached."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The closing sentence of a message about an unknown name."""
    known = list(choices)
    if close := get_close_matches(word, known, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(known[:30])}{', ...' if len(known) > 30 else ''}."
