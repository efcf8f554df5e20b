"""Client settings typed on the command line."""

import os
import re

from driftline.config import ClientSettings
from driftline.errors import ConfigError
from driftline.streaming.clients import is_secret
from driftline.streaming.onboarding.text import setting, toml

_LOGIN_IN_URL = re.compile(r"://[^/]*@")


class TypedSettings:
    """`NAME=VALUE` pairs. A value of `${VAR}` is read from the environment."""

    def __init__(self, section: str, pairs: list[str]) -> None:
        self.values: ClientSettings = {}
        self._section = section
        self._lines: dict[str, str] = {}
        for pair in pairs:
            name, equals, value = pair.partition("=")
            if not equals:  # not repeated: it may be a password
                raise ConfigError(f"Write each {section} setting as NAME=VALUE.")
            self._add(name.strip(), value)

    def lines(self) -> list[str]:
        """The settings as a TOML table that holds no secret."""
        return [f"[{self._section}]", *self._lines.values(), ""] if self._lines else []

    def _add(self, name: str, value: str) -> None:
        shown, note = value, None
        if variable := re.fullmatch(r"\$\{(\w+)\}", value):
            if variable[1] not in os.environ:
                raise ConfigError(f"{name}: the variable {variable[1]} is not set. Export it.")
            value = os.environ[variable[1]]
        elif is_secret(name) or _LOGIN_IN_URL.search(value):
            shown = "${" + re.sub(r"\W", "_", f"{self._section}_{name}").upper() + "}"
            note = "a secret: export this variable"
        is_number = self._section == "registry" and value.isdecimal() and shown == value
        self.values[name] = int(value) if is_number else value
        self._lines[name] = setting(toml(name), int(value) if is_number else shown, note)
