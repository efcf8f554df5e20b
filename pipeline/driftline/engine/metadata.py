"""The small part of an engine's state that belongs to no model, and its fit with a config."""

import msgspec

from driftline.config import Config, LearnerSpec
from driftline.drift.event import DriftEvent
from driftline.engine.fields import FieldCounts
from driftline.engine.join.join import JoinMetadata
from driftline.engine.metrics import DriftCount
from driftline.engine.state_store import StateStore
from driftline.errors import ConfigError, StoredStateError
from driftline.events.values import Value
from driftline.features.extractor import FeatureMetadata
from driftline.storage import format1 as format_1
from driftline.storage.envelope import deserialize, format_version
from driftline.tasks.budget import FlagBudget
from driftline.tasks.scores import Scores

NAME = "head"
LATEST_DRIFTS = 20


class LearnerEntry(msgspec.Struct):
    spec: LearnerSpec
    number: int
    """Marks its predictions in waiting events. No later learner gets the same."""
    scores: Scores = msgspec.field(default_factory=Scores)
    budget: FlagBudget | None = None


class EngineMetadata(msgspec.Struct):
    learners: dict[str, LearnerEntry] = {}
    next_learner: int = 0
    spellings: dict[int, Value] = {}
    fields: FieldCounts = msgspec.field(default_factory=FieldCounts)
    join: JoinMetadata = msgspec.field(default_factory=JoinMetadata)
    features: FeatureMetadata = msgspec.field(default_factory=FeatureMetadata)
    events: int = 0
    labels: int = 0
    busiest_model: int = 0
    drift_counts: list[DriftCount] = []
    drifts: list[DriftEvent] = []
    parts: int = 0
    """How many parts the whole state has, this one included."""
    format1: format_1.Slot | None = None

    def add_drifts(self, events: list[DriftEvent]) -> None:
        self.drifts = (self.drifts + events)[-LATEST_DRIFTS:]
        for event in events:
            which = event.kind, event.phase, event.learner
            same = [c for c in self.drift_counts if (c.kind, c.phase, c.learner) == which]
            if not same:
                self.drift_counts += (same := [DriftCount(*which)])
            same[0].count += 1

    def learner(self, spec: LearnerSpec) -> LearnerEntry:
        if spec.name not in self.learners:
            self.learners[spec.name] = LearnerEntry(spec, self.next_learner)
            self.next_learner += 1
        return self.learners[spec.name]

    def check_fit(self, config: Config) -> None:
        """Refuse a config under which the stored models would mean something else."""
        for spec in config.learners:
            if spec.name in self.learners and (old := self.learners[spec.name].spec) != spec:
                raise ConfigError(
                    f"learners: {spec.name} was trained as {old.type} with "
                    f"{old.parameters or 'default parameters'}. Put that back, or give it another "
                    "name to start it afresh beside the others."
                )
        for name, declared in config.events.types.items():
            counts = (count for count in self.fields.features.values() if count.field == name)
            kinds = {"categorical" if count.categorical else "numeric" for count in counts}
            if kinds and declared not in kinds:
                raise ConfigError(
                    f"events.types: the models have learned {name!r} as {kinds.pop()}. "
                    "Put that back, or start afresh with `driftline reset`."
                )


def load_metadata(store: StateStore) -> EngineMetadata:
    metadata, present = EngineMetadata(), len(store.names())
    if content := store.get(NAME):
        if format_version(content) == 1:
            content = format_1.metadata(content, len(store.names(format_1.MONITORS)))
        metadata = deserialize(content, "The snapshot", EngineMetadata)
    if present != metadata.parts:
        raise StoredStateError(
            f"The snapshot is corrupt: it has {present} of {metadata.parts} parts."
        )
    return metadata
