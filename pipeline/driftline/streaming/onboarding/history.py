"""Whether the history that the topics hold is enough to learn from."""

import math
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from driftline.config import Config, Labels, Source
from driftline.engine.join.coverage import MOST_MISSED
from driftline.events.durations import spell_duration
from driftline.events.records.decoder import RecordDecoder
from driftline.streaming.onboarding.finding import Finding
from driftline.streaming.onboarding.sampling import Sample, Spans, TopicReader

_PROBED_RECORDS = 9
_HALVINGS = 10
_WORTH_SAYING = 0.02
_LONG_WEEKEND_MS = 3 * 86_400_000


class _Times:
    """Event times at chosen offsets. Each is the median of a few, past a wrong clock."""

    def __init__(self, config: Config, source: Source) -> None:
        self._reader = TopicReader(config.kafka, source.topic)
        own = config.labels if isinstance(source, Labels) else replace(config.events, include=[])
        assert own is not None
        self._decoder = RecordDecoder(own, config.registry, config.features.timezone)
        self.spans = {number: span for number, span in self._reader.spans().items() if span}

    def at(self, spans: Spans, quantile: float = 0.5) -> dict[int, float]:
        wanted = {number: span[:_PROBED_RECORDS] for number, span in spans.items()}
        records = [record for batch in self._reader.read(wanted) for record in batch]
        own = {n: [record for record in records if record.partition() == n] for n in spans}
        times = {number: Sample.of(some, self._decoder).times() for number, some in own.items()}
        return {
            number: float(np.quantile(some, quantile)) for number, some in times.items() if some
        }

    def count_before(self, time: float) -> int:
        left = dict(self.spans)
        for _ in range(_HALVINGS):
            halves = {number: span[len(span) // 2 :] for number, span in left.items()}
            for number, found in self.at(halves).items():
                earlier = range(
                    left[number].start, max(halves[number].start, left[number].start + 1)
                )
                left[number] = halves[number] if found < time else earlier
        return sum(span.start - self.spans[number].start for number, span in left.items())


def check_history(config: Config, labels: Labels, delays: list[int]) -> Iterator[Finding]:
    """`delays` are those of some labels that have an event."""
    events = _Times(config, config.events)
    if not (firsts := events.at(events.spans)):
        return
    lasts = events.at({n: span[-_PROBED_RECORDS:] for n, span in events.spans.items()})
    first, last = min(firsts.values()), max(lasts.values(), default=math.inf)
    if labels.at_maturity and last - first < labels.deadline_ms:
        yield Finding(
            "warn",
            "history",
            f"{config.events.topic} holds {spell_duration(last - first)} of events, and the "
            f"deadline is {labels.deadline}. Nothing is learned, and predictions are null, for "
            f"another {spell_duration(first + labels.deadline_ms - last)}. Shorten labels.deadline "
            "if the labels allow, or start on a longer history.",
        )
    if labels.default is None:
        return
    feed = _Times(config, labels)
    if not (label_starts := feed.at(feed.spans, quantile=0)):
        text = f"No event gets labels.default until {labels.topic} is seen to deliver labels."
        yield Finding("warn", "history", text)
        return
    ends = feed.at({n: span[-_PROBED_RECORDS:] for n, span in feed.spans.items()}, quantile=1)
    newest = max(ends.values(), default=last)
    usual_gap = (newest - min(label_starts.values())) / sum(map(len, feed.spans.values()))
    if last - newest > max(_LONG_WEEKEND_MS, 20 * usual_gap):
        text = f"The newest label is {spell_duration(last - newest)} older than the newest event."
        yield Finding("warn", "history", f"{text} Look at the producer of {labels.topic}.")
    begins, total = min(label_starts.values()), sum(map(len, events.spans.values()))
    covered_from = begins - float(np.quantile(delays or [0], MOST_MISSED))
    if covered_from > first and (lost := events.count_before(covered_from)) > _WORTH_SAYING * total:
        yield Finding(
            "warn",
            "history",
            f"{labels.topic} begins {spell_duration(begins - first)} after the events. About "
            f"{lost:,} of {total:,} events ({lost / total:.0%}) will expire unlearned, since their "
            "labels could not have been seen. Publish the older labels first, if you have them.",
        )
