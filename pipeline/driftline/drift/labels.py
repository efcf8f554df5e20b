"""Label drift: the class mix against a reference."""

import numpy as np

from driftline.drift.distributions import (
    Distributions,
    grow_distributions,
    new_distributions,
    row_written,
)
from driftline.drift.event import DriftEvent
from driftline.drift.sentences import describe_categories
from driftline.drift.shifts import History, Shift, collect_shifts
from driftline.events.values import Value, as_text
from driftline.kernels.compiler import kernel
from driftline.kernels.state import State


class LabelMonitor(State):
    column: Distributions
    histories: dict[int, History]


def new_label_monitor() -> LabelMonitor:
    """It looks longer and closer than for a feature: a rare class that triples matters."""
    column = new_distributions(window=16, smallest=0.05)
    grow_distributions(column, np.ones(1, np.bool_))
    return LabelMonitor(column=column)


@kernel
def observe_label(monitor: LabelMonitor, y: int) -> bool:
    """True if `report_labels` must be called before the next label."""
    monitor.column.block[monitor.column.filled, 0] = y
    return row_written(monitor.column)


def report_labels(monitor: LabelMonitor, index: int, classes: list[Value]) -> list[DriftEvent]:
    return [
        _event(shift, index, classes) for shift in collect_shifts(monitor.column, monitor.histories)
    ]


def _event(shift: Shift, index: int, classes: list[Value]) -> DriftEvent:
    clause, details = describe_categories(shift, lambda code: as_text(classes[code]))
    summary = f"The class mix changed: the {clause}."
    if shift.back_after is not None:
        summary = f"The class mix is back after {shift.back_after:,} labels: the {clause}."
    return shift.event(index, summary, details, None)
