"""The check before each commit: every record that it passes has ended as exactly one thing."""

from collections import Counter
from dataclasses import dataclass, field

from driftline.errors import DriftlineError


class UnaccountedError(DriftlineError):
    """A fault in Driftline. The transaction is given up, so nothing is lost."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"Stopping before a commit that does not add up: {what}. Nothing of it was committed. "
            "This is a fault in Driftline: please report it, with the config."
        )


@dataclass
class RecordCounts:
    """What one transaction has taken in and put out."""

    passed: int = 0
    """Input records that the offsets have moved past."""
    skipped: int = 0
    logged: int = 0
    """Rows written to the log."""
    to_predict: int = 0
    """Events that the engines have moved past in the log."""
    produced: Counter[str] = field(default_factory=Counter)
    """Records handed to the producer, by the role of their topic."""

    def check(self) -> None:
        dead, predictions = self.produced["dead-letters"], self.produced["predictions"]
        if self.passed != self.logged + dead + self.skipped:
            raise UnaccountedError(
                f"{self.passed:,} input records gave {self.logged:,} rows, {dead:,} dead letters "
                f"and {self.skipped:,} skips"
            )
        if self.to_predict != predictions:
            raise UnaccountedError(f"{self.to_predict:,} events gave {predictions:,} predictions")
