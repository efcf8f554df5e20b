"""The one format of a model. `save` writes it to a file, and a snapshot has one for each key."""

from typing import Any

import msgspec

from driftline.storage.states import StoredState


class StoredLearner(msgspec.Struct):
    name: str
    type: str
    parameters: dict[str, Any]
    serials: list[int]
    """Those of the features that it has. A learner that was out of the config has older ones."""
    outputs: int
    state: StoredState
    progress: StoredState | None = None
    """In a pipeline: its counts and its drift detector."""
    layout: str = ""


class ModelFile(msgspec.Struct):
    task: str
    encoder: StoredState
    target: StoredState
    learners: list[StoredLearner]
    key: str | None = None
    monitors: StoredState | None = None
    memos: Any = None
    """From Python: what was predicted for events whose labels have not come."""
    layout: str = ""


class _LearnerLayout(msgspec.Struct, frozen=True):
    layout: str


class Layouts(msgspec.Struct, frozen=True):
    """A model file, read only as far as it tells whether it opens like another."""

    layout: str
    learners: tuple[_LearnerLayout, ...]
