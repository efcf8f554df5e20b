"""The record of one change, as it stands on `NAME.drift` and in a backtest."""

from typing import Any, Literal

import msgspec


class DriftEvent(msgspec.Struct, kw_only=True, omit_defaults=True):
    index: int
    """How many events the model had seen."""
    kind: Literal["concept", "feature", "label"]
    phase: Literal["detected", "recovered"]
    summary: str
    size: float
    """How large: the rise in error, or the distance between two distributions, from 0 to 1."""
    learner: str | None = None
    feature: str | None = None
    key: str | None = None
    """The model key, in a pipeline that has one."""
    time: int | None = None
    """Event time, in milliseconds since 1970."""
    details: dict[str, Any] = {}
