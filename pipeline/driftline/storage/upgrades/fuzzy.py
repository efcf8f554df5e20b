"""Upgrades of the states of the fuzzy pattern tree."""

from driftline.storage.versions import Fields, upgrades


@upgrades("Trials", to=2)
def _drop_scratch(trials: Fields) -> None:
    trials.drop("wanted", "stakes")
