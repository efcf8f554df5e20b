"""Feature drift: each feature's distribution against a reference, with no labels at all."""

from driftline.drift.distributions import (
    Distributions,
    grow_distributions,
    keep_columns,
    new_distributions,
    row_written,
)
from driftline.drift.event import DriftEvent
from driftline.drift.sentences import describe_categories, describe_missing, describe_numbers
from driftline.drift.shifts import History, Shift, collect_shifts, effect_sizes
from driftline.events.schema import Feature, Schema
from driftline.kernels.arrays import F64, I64, Flags
from driftline.kernels.compiler import kernel
from driftline.kernels.state import State


class FeatureMonitor(State):
    columns: Distributions
    histories: dict[int, History]


def new_feature_monitor() -> FeatureMonitor:
    return FeatureMonitor(columns=new_distributions(window=8, smallest=0.1))


def grow_features(monitor: FeatureMonitor, categorical: Flags) -> None:
    grow_distributions(monitor.columns, categorical)


def keep_features(monitor: FeatureMonitor, kept: I64) -> None:
    """Keep only the features at these rising positions."""
    keep_columns(monitor.columns, kept)
    histories = monitor.histories
    monitor.histories = {
        new: histories[old] for new, old in enumerate(kept.tolist()) if old in histories
    }


@kernel
def observe_row(monitor: FeatureMonitor, x: F64, positions: I64) -> bool:
    """True if `report_features` must be called before the next row."""
    block, row = monitor.columns.block, monitor.columns.filled
    for i in range(block.shape[1]):
        block[row, i] = x[positions[i]]
    return row_written(monitor.columns)


def report_features(monitor: FeatureMonitor, index: int, schema: Schema) -> list[DriftEvent]:
    shifts = collect_shifts(monitor.columns, monitor.histories)
    return [_event(shift, index, schema.features[shift.column]) for shift in shifts]


def feature_drift(monitor: FeatureMonitor, schema: Schema) -> dict[str, float]:
    """Effect sizes from 0 to 1. A reported shift stays in them for a while, fading."""
    sizes = effect_sizes(monitor.columns, monitor.histories)
    return {schema.features[column].name: size for column, size in sizes.items()}


def _event(shift: Shift, index: int, feature: Feature) -> DriftEvent:
    clause, details = describe_missing(shift) or (
        describe_categories(shift, feature.category)
        if feature.categorical
        else describe_numbers(shift)
    )
    summary = f"`{feature.name}` {clause}."
    if shift.back_after is not None:
        summary = f"`{feature.name}` is back after {shift.back_after:,} events: its {clause}."
    return shift.event(index, summary, details, feature.name)
