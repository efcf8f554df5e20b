"""One line of `driftline check`."""

from typing import Literal, NamedTuple

from driftline.events.values import printable


class Finding(NamedTuple):
    verdict: Literal["ok", "warn", "FAIL"]
    subject: str
    text: str

    def __str__(self) -> str:
        return f"{self.verdict:<5} {self.subject:<12} {printable(self.text)}"
