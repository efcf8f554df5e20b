"""How many of the latest labels would find their event."""

import statistics
from collections.abc import Iterator

from msgspec.structs import replace

from driftline.config import Config, Labels
from driftline.events.durations import spell_duration
from driftline.events.records.decoder import RecordDecoder
from driftline.events.values import as_text
from driftline.streaming.onboarding.finding import Finding
from driftline.streaming.onboarding.history import check_history
from driftline.streaming.onboarding.sampling import Sample, TopicReader

_LABELS = 5000
_MOST_EVENTS = 2_000_000
_GOOD_RATE = 0.9


def check_match_rate(config: Config, source: Labels) -> Iterator[Finding]:
    """A label's event can be weeks older than it, so the ends of the topics would share nothing."""
    records = TopicReader(config.kafka, source.topic).latest(_LABELS)
    sample = Sample.of(records, RecordDecoder(source, config.registry, config.features.timezone))
    if not sample.size:
        yield from check_history(config, source, [])
        return
    labels = dict(_by_id(sample))
    reader = TopicReader(config.kafka, config.events.topic)
    spans = reader.spans()
    if sum(map(len, spans.values())) > _MOST_EVENTS:
        spans = reader.spans(min(r.timestamp()[1] for r in records) - source.deadline_ms)
    decoder = RecordDecoder(
        replace(config.events, include=[]), config.registry, config.features.timezone
    )
    events: dict[str, tuple[int, str]] = {}
    read, example = 0, None
    for batch in reader.read(spans):
        for id_, event in _by_id(Sample.of(batch, decoder)):
            example = id_
            if id_ in labels and (id_ not in events or event[1] == labels[id_][1]):
                events[id_] = event
        read += len(batch)
        if read >= _MOST_EVENTS or len(events) == len(labels):
            break
    if example is not None:
        whole = reader.reached_end or len(events) == len(labels)
        yield _rate(labels, events, example, None if whole else read)
        delays = [labels[id_][0] - time for id_, (time, _) in events.items()]
        yield from _joins(labels, events, delays, source)
        yield from check_history(config, source, delays)


def _by_id(sample: Sample) -> Iterator[tuple[str, tuple[int, str]]]:
    """Each row's id, with its time and model key."""
    keys = sample.keys() or [""] * sample.size
    for id_, time, key in zip(sample.ids(), sample.times(), keys, strict=True):
        if id_ is not None:
            yield as_text(id_), (time, key)


def _rate(
    labels: dict[str, tuple[int, str]],
    events: dict[str, tuple[int, str]],
    example: str,
    stopped_after: int | None,
) -> Finding:
    rate = len(events) / len(labels)
    text = f"{rate:.1%}: {len(events):,} of the latest {len(labels):,} labels have an event"
    if stopped_after is None:
        text += "."
    else:
        text += f" among the {stopped_after:,} that there was time to search."
    if rate >= _GOOD_RATE or (events and stopped_after is not None):
        return Finding("ok", "match rate", text)
    lost = next(id_ for id_ in labels if id_ not in events)
    text += (
        f" One label's id is {lost[:60]!r}, and one event's is {example[:60]!r}. Check that "
        "labels.id and events.id hold the same value, and that the events are still retained."
    )
    return Finding("warn" if events or stopped_after is not None else "FAIL", "match rate", text)


def _joins(
    labels: dict[str, tuple[int, str]],
    events: dict[str, tuple[int, str]],
    delays: list[int],
    source: Labels,
) -> Iterator[Finding]:
    if not events:
        return
    if strays := sum(labels[id_][1] != key for id_, (_, key) in events.items()):
        yield Finding(
            "FAIL" if strays > len(events) / 2 else "warn",
            "match rate",
            f"{strays:,} of those labels have another key than their event, and will not join it. "
            "Check that labels.key and events.key hold the same value.",
        )
    median, longest = map(spell_duration, (statistics.median(delays), max(delays)))
    text = f"Median {median}, longest {longest}."
    if late := sum(delay > source.deadline_ms for delay in delays):
        text += f" {late:,} come after the deadline of {source.deadline}. Raise labels.deadline."
    yield Finding("FAIL" if late == len(delays) else "warn" if late else "ok", "label delay", text)
