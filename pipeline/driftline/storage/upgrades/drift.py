"""Upgrades of the states of the drift monitors."""

import re
from typing import Any

from driftline.storage.versions import Fields, upgrades

_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"


@upgrades("ConceptMonitor", to=2)
def _rules_are_data(monitor: Fields) -> None:
    monitor.rename(snapshots="memories", next_snapshot="next_memory", overdispersion="wobble")
    for snapshot in monitor["snapshots"]:
        for rule in snapshot["explanation"]["rules"]:
            rule["conditions"] = _conditions(rule.pop("condition"), rule.pop("features"))


def _conditions(text: str, features: list[str]) -> list[dict[str, Any]]:
    """The text has one clause for each feature, in order, unless it is a fuzzy expression."""
    pattern = " and ".join(rf"((?:{_NUMBER} <=? )?{re.escape(name)} .*?)" for name in features)
    if clauses := re.fullmatch(pattern, text, re.S):
        return list(map(_condition, clauses.groups(), features))
    return [{"type": "verbatim", "text": text, "features": features}] if features else []


def _condition(text: str, feature: str) -> dict[str, Any]:
    """Only intervals are compared by their numbers, so the rest can stay text."""
    pattern = rf"(?:({_NUMBER}) (<=?) )?{re.escape(feature)} ([<>]=?) ({_NUMBER})"
    if not (parts := re.fullmatch(pattern, text)):
        return {"type": "verbatim", "text": text, "features": [feature]}
    interval: dict[str, Any] = {"type": "interval", "feature": feature}
    low, low_operator, operator, bound = parts.groups()
    if low:
        interval |= {"low": float(low), "includes_low": "=" in low_operator}
    side = "low" if ">" in operator else "high"
    return interval | {side: float(bound), f"includes_{side}": "=" in operator}


@upgrades("Distributions", to=2)
def _plain_names_of_columns(state: Fields) -> None:
    state.rename(fitting_blocks="held", wait_until="rests")


@upgrades("Trackers", to=2)
def _plain_names_of_trackers(bank: Fields) -> None:
    bank.rename(misfits="doubts")
