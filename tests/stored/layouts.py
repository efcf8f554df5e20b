"""The manifest of stored layouts. `python -m tests.stored.layouts` rewrites it."""

import json
import sys
from pathlib import Path

from driftline.engine.join.feed import Feed
from driftline.engine.join.index import JoinCounters
from driftline.engine.join.matching import MatchHistory
from driftline.engine.join.waiting import SegmentEvents, SegmentStatuses
from driftline.engine.models import LearnerProgress, Monitors
from driftline.events.encoding import Encoder
from driftline.features.table import KeyedTable, TableSegment
from driftline.kernels.state import NestedField
from driftline.learners.registry import learner_types
from driftline.storage.states import layouts
from driftline.tasks.classification import Classes

MANIFEST = Path(__file__).with_suffix(".json")


def roots():
    """Every state that is stored whole, by name."""
    types = {type(kind().state): name for name, kind in sorted(learner_types().items())[::-1]}
    others = Encoder, Classes, Monitors, LearnerProgress, JoinCounters, Feed, MatchHistory
    types |= {
        kind: kind.__name__
        for kind in (*others, SegmentStatuses, SegmentEvents, KeyedTable, TableSegment)
    }
    return {name: kind for kind, name in types.items()}


def classes(kind, path):
    yield path, kind
    for name, field in kind._fields.items():
        if isinstance(field, NestedField) and not field.is_scratch:
            yield from classes(field.hint, f"{path}.{name}")


def unversioned_changes(manifest, states):
    """What would keep a state that was stored as in `manifest` from opening."""
    for root, whole in states.items():
        now, upgraded = layouts(whole, root), ()
        for path, kind in classes(whole, root):
            if path not in manifest:
                continue
            (version, before), (new_version, after) = manifest[path], now[path]
            if new_version > version:
                upgraded += (f"{path}.",)
            if f"{path}.".startswith(upgraded):
                continue
            for name in sorted(before.keys() | after.keys()):
                field = kind._fields.get(name)
                is_free = field and (field.has_default if name not in before else field.is_scratch)
                if before.get(name) != after.get(name) and not is_free:
                    yield f"{path}.{name}: {before.get(name)} became {after.get(name)}"


def current():
    found = {}
    for name, kind in sorted(roots().items()):
        found |= layouts(kind, name)
    return json.loads(json.dumps(found))


if __name__ == "__main__":
    if changes := list(unversioned_changes(json.loads(MANIFEST.read_text()), roots())):
        sys.exit("\n".join(["These need an upgrade function, or a default:", *changes]))
    lines = (f" {json.dumps(path)}: {json.dumps(layout)}" for path, layout in current().items())
    MANIFEST.write_text("{\n" + ",\n".join(lines) + "\n}\n")
