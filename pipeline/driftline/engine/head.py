"""The small part of an engine's state that belongs to no model, and its fit with a config."""

import msgspec

from driftline.config import Config, LearnerSpec
from driftline.drift.event import DriftEvent
from driftline.engine.join import MAX_LANES, JoinHead
from driftline.engine.metrics import DriftCount
from driftline.engine.scores import Scores
from driftline.engine.shelf import Shelf
from driftline.errors import ConfigError, StoredStateError
from driftline.events.schema import Schema
from driftline.storage.envelope import deserialize

NAME = "head"
LATEST_DRIFTS = 20


class LaneHead(msgspec.Struct):
    spec: LearnerSpec
    column: int
    """Where a waiting event keeps this lane's prediction."""
    scores: Scores = msgspec.field(default_factory=Scores)


class Head(msgspec.Struct):
    schema: Schema = msgspec.field(default_factory=Schema)
    lanes: dict[str, LaneHead] = {}
    join: JoinHead = msgspec.field(default_factory=JoinHead)
    events: int = 0
    labels: int = 0
    missing: list[int] = []
    busiest_model: int = 0
    drift_counts: list[DriftCount] = []
    drifts: list[DriftEvent] = []
    blobs: int = 0
    """How many parts the whole state has, this one included."""

    def note(self, events: list[DriftEvent]) -> None:
        self.drifts = (self.drifts + events)[-LATEST_DRIFTS:]
        for event in events:
            which = event.kind, event.phase, event.learner
            same = [c for c in self.drift_counts if (c.kind, c.phase, c.learner) == which]
            if not same:
                self.drift_counts += (same := [DriftCount(*which)])
            same[0].count += 1

    def seat(self, spec: LearnerSpec) -> LaneHead:
        """A lane that the stored state does not have."""
        free = set(range(MAX_LANES)) - {lane.column for lane in self.lanes.values()}
        if not free:
            raise ConfigError(
                f"learners: a pipeline keeps at most {MAX_LANES - 2}, removed ones included. "
                "Delete one with `driftline reset --learner NAME`."
            )
        self.lanes[spec.name] = LaneHead(spec, min(free))
        return self.lanes[spec.name]


def load_head(shelf: Shelf) -> Head:
    serialized, present = shelf.get(NAME), len(shelf.names())
    head: Head = Head() if serialized is None else deserialize(serialized, "The snapshot", Head)
    if present != head.blobs:
        raise StoredStateError(f"The snapshot is corrupt: it has {present} of {head.blobs} parts.")
    return head


def check_fit(head: Head, config: Config) -> None:
    for spec in config.learners:
        if spec.name in head.lanes and (old := head.lanes[spec.name].spec) != spec:
            raise ConfigError(
                f"learners: {spec.name} was trained as {old.type} with "
                f"{old.parameters or 'default parameters'}. Put that back, or give it another "
                "name to start it afresh beside the others."
            )
    for feature in head.schema.features:
        was = "categorical" if feature.categorical else "numeric"
        if config.events.types.get(feature.name, was) != was:
            raise ConfigError(
                f"events.types: the models have learned {feature.name!r} as {was}. "
                "Put that back, or start afresh with `driftline reset`."
            )
