"""Counts that show a running pipeline to be set up wrongly, each with its fix."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from driftline.config import Config
from driftline.engine.metrics import EngineReport, JoinReport, LimitReport
from driftline.monitoring.samples import SlotReport
from driftline.tasks.scores import NO_POSITIVE_CLASS

_ENOUGH = 20
"""Fewer events or labels than this prove nothing."""
_MOST_FIELDS = 5


def symptoms(config: Config, reports: Sequence[SlotReport]) -> list[str]:
    """The sentences hold no counts, so that a worker can say each of them once."""
    engines = [report.engine for report in reports if report.engine]
    events = sum(engine.events for engine in engines)
    found = list(_of_the_topics(config, reports))
    read = sum(report.totals.events + report.totals.labels for report in reports)
    if sum(sum(report.totals.dead_letters.values()) for report in reports) > max(read, _ENOUGH):
        found.append(
            f"Most records are dead letters. Each one on {config.topic('dead-letters')} says why."
        )
    if events < _ENOUGH:
        return found
    if config.labels is not None:
        found += _of_the_join([engine.join for engine in engines if engine.join], events)
    elif config.events.label is not None and not any(engine.labels for engine in engines):
        found.append(
            f"No event has had a label in {config.events.label!r}, so nothing is learned. "
            "`driftline check` tries events.label."
        )
    serving = [learner.scores for engine in engines for learner in engine.learners[:1]]
    if serving and all(scores.lacks_positive for scores in serving):
        found.append(NO_POSITIVE_CLASS)
    found += [f"{note}." for note in LimitReport.total(e.limits for e in engines).notes()]
    return found + _of_the_fields(engines, events)


def _of_the_topics(config: Config, reports: Sequence[SlotReport]) -> Iterator[str]:
    for cause in {report.trim_refusal for report in reports} - {None}:
        yield (
            f"{config.topic('log')} cannot be trimmed ({cause}), and will fill the broker's disk. "
            "Grant Delete on it, or use a cluster that has DeleteRecords."
        )
    for name in sorted({name for report in reports for name in report.without_rows}):
        yield f"Partition {name} carries only tombstones or dead letters. Nothing waits for it."
    for name in sorted({name for report in reports for name in report.left_behind}):
        yield (
            f"The event times in partition {name} are far behind the others', so nothing waits "
            "for it. Check that its producer writes times since 1970."
        )


def _of_the_join(joins: list[JoinReport], events: int) -> Iterator[str]:
    counts = sum((Counter(join.counts) for join in joins), Counter[str]())
    alone = counts["unmatched"] + sum(join.early_labels for join in joins)
    if 2 * counts["without_id"] > events:
        yield "Most events have no id for a label to find. `driftline check` tries events.id."
    elif counts["late"] > max(counts["matched"], _ENOUGH):
        yield "Most labels come after their deadline. Lengthen labels.deadline."
    elif alone >= _ENOUGH and not counts["matched"]:
        yield (
            "No label has met its event. `driftline check` tries events.id, labels.id "
            "and labels.deadline."
        )
    elif any(join.lacks_labels for join in joins):
        yield (
            "Labels are not coming, or no longer meet their events, so nothing is learned. "
            "Look at their producer. `driftline check` tries the ids."
        )


def _of_the_fields(engines: list[EngineReport], events: int) -> list[str]:
    unreadable = Counter[str]()
    for engine in engines:
        unreadable.update({feature.name: feature.unreadable for feature in engine.features})
    return [
        f"{name!r} is numeric, but often holds text. If that is a code, put "
        f'{json.dumps(name)} = "categorical" under [events.types], and reset the pipeline.'
        for name, count in unreadable.most_common(_MOST_FIELDS)
        if 5 * count > events
    ]
