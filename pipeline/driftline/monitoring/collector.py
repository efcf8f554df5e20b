"""Serve a pipeline's latest reports to Prometheus."""

import time
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import NamedTuple

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
)
from prometheus_client.metrics_core import Metric as Family
from prometheus_client.registry import Collector

from driftline.monitoring.definitions import Metric
from driftline.monitoring.samples import SlotReport
from driftline.monitoring.series import Histogram, Series, pipeline_series, rule_series

STALE_SECONDS = 30.0
RULE_SECONDS = 60.0
"""Each rewording of a rule is a new series, so rules are renewed only this often, or on drift."""
LONGEST_LABEL = 400


class Heard(NamedTuple):
    report: SlotReport
    at: float


class PipelineCollector(Collector):
    """The thread that reads the topic calls `update`, and each scrape reads what it left."""

    def __init__(self, pipeline: str, clock: Callable[[], float] = time.time) -> None:
        self.pipeline, self.clock = pipeline, clock
        self.slots: dict[bytes, Heard] = {}
        self._last_held: dict[int, float] = {}
        self._rules: list[Series] = []
        self._rules_stamp = (0, 0.0)
        self._up_since: float | None = None

    def update(self, slots: dict[bytes, Heard]) -> None:
        """In a rebalance a new owner's report can replace the only one that named other slots."""
        held = self._last_held.copy()
        for report, at in slots.values():
            held |= {slot: max(at, held.get(slot, at)) for slot in report.held or [report.slot]}
        self._last_held, self.slots = held, dict(slots)

    def collect(self) -> Iterator[Family]:
        by_metric: dict[Metric, dict[tuple[str, ...], float | Histogram]] = {}
        for metric, value, labels in self._series():
            if value is not None:
                shortened = tuple(label[:LONGEST_LABEL] for label in (self.pipeline, *labels))
                by_metric.setdefault(metric, {}).setdefault(shortened, value)
        return (_family(metric, values) for metric, values in by_metric.items())

    def _series(self) -> Iterator[Series]:
        now, heard = self.clock(), list(self.slots.values())
        fresh = [one.report for one in heard if now - one.at < STALE_SECONDS]
        yield Series(Metric.UP, float(bool(fresh)))
        yield Series(Metric.LAST_REPORT_TIMESTAMP_SECONDS, max((h.at for h in heard), default=None))
        if not fresh:
            self._up_since = None
            return
        self._up_since = now if self._up_since is None else self._up_since
        # A silent slot's totals stay in the sums: a counter that dipped would read as a reset.
        reports = sorted((one.report for one in heard), key=lambda report: report.slot)
        yield Series(Metric.WORKERS, len({report.worker for report in fresh}))
        held = [slot for slot, at in self._last_held.items() if now - at < STALE_SECONDS]
        # Workers that start together do not report at the same moment.
        starting = now - self._up_since < STALE_SECONDS
        yield Series(Metric.SILENT_SLOTS, 0 if starting else max(fresh[0].slots - len(held), 0))
        yield from pipeline_series(reports)
        drifts = sum(c.count for r in reports if r.engine for c in r.engine.drift_counts)
        stamp = drifts, now // RULE_SECONDS
        if stamp != self._rules_stamp or not self._rules:
            self._rules, self._rules_stamp = list(rule_series(reports)), stamp
        yield from self._rules


def _family(metric: Metric, values: dict[tuple[str, ...], float | Histogram]) -> Family:
    name, text, names = metric.full_name, metric.value.help, metric.label_names
    histograms = HistogramMetricFamily(name, text, labels=names)
    kind = CounterMetricFamily if metric.value.type == "counter" else GaugeMetricFamily
    numbers = kind(name, text, labels=names)
    for labels, value in values.items():
        if isinstance(value, Histogram):
            bounds = [*(str(float(bound)) for bound in value.bounds), "+Inf"]
            buckets = list(zip(bounds, accumulate(value.counts), strict=False))
            histograms.add_metric(labels, buckets, value.total)
        else:
            numbers.add_metric(labels, value)
    return histograms if metric.value.type == "histogram" else numbers
