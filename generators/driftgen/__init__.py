"""Synthetic streams whose concept drifts at known points."""

from driftgen.scenarios import SCENARIOS, stream
from driftgen.schedule import ChangePoint, Schedule
from driftgen.streams import Batch, Scenario, Stream

__all__ = ["SCENARIOS", "Batch", "ChangePoint", "Scenario", "Schedule", "Stream", "stream"]
