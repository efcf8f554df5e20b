"""Upgrades of the states of auto."""

from driftline.storage.versions import Fields, upgrades


@upgrades("AutoState", to=2)
def _memos_wait_with_their_events(state: Fields) -> None:
    state.drop("pending", "understudy")
