"""The features and classes that one model knows, by position."""

from dataclasses import dataclass, field

import msgspec
import numpy as np

from driftline.events.values import Value
from driftline.kernels.arrays import Flags

MAX_FEATURES = 1024
MAX_CLASSES = 1024
MAX_CODES = 2048
"""A category's code is below this. Categories after the first `NAMED_CODES` share hashed codes."""
NAMED_CODES = 1792


class Feature(msgspec.Struct):
    name: str
    """Its field's name. A field's second feature has its kind added, as in `size (text)`."""
    categorical: bool
    field: str = ""
    categories: list[str] = []
    """Each as it was first spelt. Its position is its code."""
    derived: bool = False
    """From other fields and earlier events. Its drift is theirs, so it is not watched."""

    def category(self, code: float) -> str:
        """The name of a category, for people."""
        if code >= NAMED_CODES:
            return f"(rare values #{int(code) - NAMED_CODES})"
        return self.categories[int(code)]


@dataclass
class Schema:
    features: list[Feature] = field(default_factory=list)
    classes: list[Value] = field(default_factory=list)
    """Each class as it was first spelt. Its position is its code."""

    def categorical(self, width: int | None = None) -> Flags:
        return np.array([feature.categorical for feature in self.features[:width]], np.bool_)
