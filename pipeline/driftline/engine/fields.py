"""What became of each field's values, over all the models of a shard."""

import msgspec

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
    ignored_values: int = 0
    ignored: list[str] = []
    """The latest fields that had values and were no feature: too rare, or beyond the limit."""
    dropped_features: int = 0
    dropped: list[str] = []

    def add(self, feature: Feature, events: int) -> None:
        has_room = feature.name in self.features or len(self.features) < _MOST_FEATURES
        if has_room and not feature.derived:
            new = FeatureCount(feature.field, feature.categorical, events)
            self.features.setdefault(feature.name, new).models += 1

    def drop(self, features: list[Feature]) -> None:
        features = [feature for feature in features if not feature.derived]
        self.dropped_features += len(features)
        self.dropped = [*self.dropped, *(feature.name for feature in features)][-_LATEST_NAMES:]
        for name in {feature.name for feature in features} & self.features.keys():
            self.features[name].models -= 1
            if self.features[name].models <= 0:
                del self.features[name]

    def count(self, cells: Cells) -> None:
        """Once a whole plan has been encoded."""
        columns, used = {name: at for at, name in enumerate(cells.names)}, cells.used.tolist()
        learned = set()
        cells.ignored[[columns[name] for name in cells.derived]] = 0
        for count in self.features.values():
            learned.add(count.field)
            if (at := columns.get(count.field)) is not None:
                count.present += used[at][count.categorical]
                count.words += 0 if count.categorical else cells.words.item(at)
        self.ignored_values += int(cells.ignored.sum())
        names = [*self.ignored, *(cells.names[at] for at in cells.ignored.nonzero()[0])]
        self.ignored = [n for n in dict.fromkeys(names) if n not in learned][-_LATEST_NAMES:]
