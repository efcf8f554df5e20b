"""What became of each field's values, over all the models of a shard."""

import msgspec

from driftline.engine.metrics import LimitReport
from driftline.events.cells import Cells
from driftline.events.schema import Feature

_MOST_FEATURES, _LATEST_NAMES = 4096, 20


class FeatureCount(msgspec.Struct):
    field: str
    categorical: bool
    since: int = 0
    """The events before it first became a feature."""
    models: int = 0
    present: int = 0
    words: int = 0


class FieldCounts(msgspec.Struct):
    features: dict[str, FeatureCount] = {}
    limits: LimitReport = msgspec.field(default_factory=LimitReport)

    def add(self, feature: Feature, events: int) -> None:
        has_room = feature.name in self.features or len(self.features) < _MOST_FEATURES
        if has_room and not feature.derived:
            new = FeatureCount(feature.field, feature.categorical, events)
            self.features.setdefault(feature.name, new).models += 1

    def drop(self, features: list[Feature]) -> None:
        limits, names = self.limits, [feature.name for feature in features if not feature.derived]
        limits.dropped_features += len(names)
        limits.dropped_names = (limits.dropped_names + names)[-_LATEST_NAMES:]
        for name in self.features.keys() & names:
            self.features[name].models -= 1
            if self.features[name].models <= 0:
                del self.features[name]

    def count(self, cells: Cells) -> None:
        """Once a whole plan has been encoded."""
        columns, used = {name: at for at, name in enumerate(cells.names)}, cells.used.tolist()
        limits, learned = self.limits, set()
        cells.ignored[[columns[name] for name in cells.derived]] = 0
        for count in self.features.values():
            learned.add(count.field)
            if (at := columns.get(count.field)) is not None:
                count.present += used[at][count.categorical]
                count.words += 0 if count.categorical else cells.words.item(at)
        limits.ignored_values += int(cells.ignored.sum())
        names = [*limits.ignored_fields, *(cells.names[at] for at in cells.ignored.nonzero()[0])]
        limits.ignored_fields = [n for n in dict.fromkeys(names) if n not in learned][
            -_LATEST_NAMES:
        ]
