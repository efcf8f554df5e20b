"""A state's layout can change, and only in ways that keep what was stored readable."""

import json

import numpy as np
import pytest

from driftline.errors import StoredStateError
from driftline.kernels.arrays import F32, F64, I32, F32x2
from driftline.kernels.state import State, optional, scratch
from driftline.storage.envelope import deserialize, serialize
from driftline.storage.states import StoredState, layouts, pack, restore
from driftline.storage.versions import UPGRADES, upgrades
from tests.stored.layouts import MANIFEST, classes, current, roots, unversioned_changes


def version_of_sums(defaults=None, **fields):
    return type(
        "Sums", (State,), {"__annotations__": fields, "__module__": __name__} | (defaults or {})
    )


FIRST = version_of_sums(seen=int, totals=F32)
STORED = serialize(pack(FIRST(seen=2, totals=[1.0, 2.0])))


def reopened(state):
    return restore(state, deserialize(STORED, "It", StoredState))


def changes(kind):
    return list(unversioned_changes(layouts(FIRST, "sums"), {"sums": kind}))


def test_no_layout_has_changed_without_an_upgrade():
    assert list(unversioned_changes(json.loads(MANIFEST.read_text()), roots())) == []


def test_the_manifest_is_current():
    assert json.loads(MANIFEST.read_text()) == current(), "run python -m tests.stored.layouts"


def test_every_upgrade_names_exactly_one_stored_state():
    stored = {kind for name, root in roots().items() for _, kind in classes(root, name)}
    names = sorted(kind.__name__ for kind in stored)
    assert names == sorted(set(names))
    assert UPGRADES.keys() <= set(names)


def test_a_new_field_takes_a_default_and_no_upgrade():
    defaults = {"rate": 0.5, "weights": optional(), "buffer": scratch()}
    kind = version_of_sums(defaults, seen=int, totals=F32, rate=float, weights=F64, buffer=F64)
    assert changes(kind) == []
    state = reopened(kind(weights=np.ones(2), buffer=np.zeros(2)))
    assert (state.seen, state.totals.tolist()) == (2, [1, 2])
    assert (state.rate, state.weights.tolist(), len(state.buffer)) == (0.5, [1, 1], 2)
    assert pack(state).arrays.keys() == {"totals", "weights"}


@pytest.mark.parametrize(
    "fields",
    [
        {"seen": int, "totals": I32},
        {"seen": int, "totals": F32x2},
        {"seen": float, "totals": F32},
        {"seen": int},
        {"seen": int, "totals": F32, "rate": float},
    ],
)
def test_any_other_change_fails_the_manifest_and_is_refused_on_load(fields):
    kind = version_of_sums(**fields)
    assert changes(kind)
    with pytest.raises(StoredStateError, match="does not fit this version"):
        reopened(kind())


def test_an_upgrade_opens_the_older_version_and_a_newer_one_is_refused(monkeypatch):
    kind, manifest = version_of_sums(seen=int, counts=I32), layouts(FIRST, "sums")
    with monkeypatch.context() as patch:
        patch.setitem(UPGRADES, "Sums", [])

        @upgrades("Sums", to=2)
        def count_in_integers(sums):
            sums["counts"] = sums.pop("totals").astype(np.int32)

        assert list(unversioned_changes(manifest, {"sums": kind})) == []
        newer = pack(state := reopened(kind()))
    assert state.counts.tolist() == [1, 2]
    with pytest.raises(StoredStateError, match="Upgrade Driftline"):
        restore(FIRST(), newer)
