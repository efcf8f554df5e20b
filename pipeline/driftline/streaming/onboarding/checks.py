"""What `driftline check` tries, in the order in which a worker would meet it."""

import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

import numpy as np
from confluent_kafka import Message
from confluent_kafka.admin import ClusterMetadata  # type: ignore[attr-defined]
from numpy.typing import NDArray

from driftline.config import RECORD_KEY, Config, Events, Labels
from driftline.engine.engine import Engine
from driftline.errors import DriftlineError, suggest
from driftline.events.fields import Selection, unmatched
from driftline.events.profile import Field, fields_of, reason_to_leave_out
from driftline.events.records.decoder import RecordDecoder
from driftline.events.records.envelopes import envelope_of
from driftline.events.times import NO_TIME, parse_times
from driftline.events.values import as_text, class_name
from driftline.streaming.onboarding.finding import Finding
from driftline.streaming.onboarding.matching import check_match_rate
from driftline.streaming.onboarding.permissions import check_permissions
from driftline.streaming.onboarding.resuming import check_resuming
from driftline.streaming.onboarding.sampling import Sample, TopicReader
from driftline.streaming.probe import advertised_problem, connect, unreachable
from driftline.streaming.state_dir import usable_state_dir

_SAMPLE = 5000
_MOST_WARNINGS = 10


def run_checks(config: Config) -> Iterator[Finding]:
    yield from _guarded("learners", _check_learners(config))
    yield from _check_ports(config)
    yield from _guarded("state_dir", _check_state_dir(config))
    try:
        metadata = connect(config.kafka)
    except DriftlineError as error:
        yield Finding("FAIL", "connection", str(error))
        return
    yield _check_brokers(metadata)
    yield from _guarded("permissions", check_permissions(config, metadata))
    yield from _guarded("state", check_resuming(config, metadata))
    inputs = list(_guarded("events", _check_source(config, config.events_input, "events")))
    yield from inputs
    if config.labels is not None:
        inputs += (
            labels := list(_guarded("labels", _check_source(config, config.labels, "labels")))
        )
        yield from labels
        if all(finding.verdict != "FAIL" for finding in inputs):
            yield from _guarded("match rate", check_match_rate(config, config.labels))


def _guarded(subject: str, findings: Iterator[Finding]) -> Iterator[Finding]:
    """One failure does not hide the checks after it."""
    try:
        yield from findings
    except DriftlineError as error:
        yield Finding("FAIL", subject, str(error))


def _check_learners(config: Config) -> Iterator[Finding]:
    Engine(config)
    names = ", ".join(spec.name for spec in config.learners)
    yield Finding("ok", "learners", names or "None, as there is no label: drift is only monitored.")


def _check_state_dir(config: Config) -> Iterator[Finding]:
    folder = Path(config.worker.state_dir)
    made = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
    try:
        usable_state_dir(config)
    finally:
        for path in made:
            with suppress(OSError):
                path.rmdir()
    yield from ()


def _check_ports(config: Config) -> Iterator[Finding]:
    for name, server in ("worker", config.worker), ("exporter", config.exporter):
        try:
            family = socket.AF_INET6 if ":" in server.host else socket.AF_INET
            socket.create_server((server.host, server.port), family=family).close()
        except OSError:
            yield Finding(
                "warn",
                "ports",
                f"{server.host}:{server.port} is in use, or not this machine's. Unless the {name} "
                f"is running already, change {name}.port or {name}.host.",
            )


def _check_brokers(metadata: ClusterMetadata) -> Finding:
    if lost := unreachable(metadata):
        return Finding("FAIL", "connection", advertised_problem(", ".join(lost)))
    addresses = ", ".join(f"{b.host}:{b.port}" for b in metadata.brokers.values())
    return Finding("ok", "connection", f"Reached every broker: {addresses}.")


def _check_source(config: Config, source: Events | Labels, subject: str) -> Iterator[Finding]:
    connect(config.kafka, [source.topic])
    decoder = RecordDecoder(source, config.registry)
    records = TopicReader(config.kafka, source.topic).latest(_SAMPLE)
    sample = Sample.of(records, decoder)
    if not sample.size and not sample.problems:
        yield Finding("warn", subject, f"{source.topic} may be read, but has no record to try.")
        return
    if sample.problems:
        yield Finding("FAIL" if sample.is_mostly_dead else "warn", subject, sample.main_problem())
    else:
        skipped = f" {sample.skipped:,} tombstones or deletes were skipped." * bool(sample.skipped)
        text = f"Read the latest {sample.size:,} records of {source.topic} as {source.format}."
        yield Finding("ok", subject, text + skipped)
    if sample.size or sample.problems["incomplete_label"]:
        yield from _check_fields(config, source, subject, records, sample)


def _check_fields(
    config: Config, source: Events | Labels, subject: str, records: list[Message], sample: Sample
) -> Iterator[Finding]:
    everything = Events(
        topic=source.topic,
        format=source.format,
        envelope=envelope_of(source),
        id=RECORD_KEY,
        types=_texts(source),
    )
    whole = Sample.of(records, RecordDecoder(everything, config.registry))
    if not whole.size:
        return
    fields = fields_of(whole.parts)
    if keys := [as_text(key) for key in whole.ids() if key is not None]:
        fields[RECORD_KEY] = Field(RECORD_KEY, list(keys))
    yield from _check_roles(source, subject, fields)
    if isinstance(source, Events):
        yield from _check_features(config, fields, np.array(whole.times()))
        yield from _check_values(config, sample)


def _texts(source: Events | Labels) -> dict[str, Literal["numeric", "categorical"]]:
    """Types that keep the fields which the config sets aside from being refused as decimals."""
    if isinstance(source, Labels):
        return {}
    return {
        name: source.types.get(name, "categorical") for name in (*source.exclude, *source.types)
    }


def _check_roles(
    source: Events | Labels, subject: str, fields: dict[str, Field]
) -> Iterator[Finding]:
    for role in "label", "id", "time", "key":
        if (name := getattr(source, role)) is None:
            continue
        if name not in fields:
            fix = "Name a field instead." if name == RECORD_KEY else suggest(name, fields)
            yield Finding("FAIL", subject, f"{subject}.{role}: no record has {name!r}. {fix}")
        elif role == "time" and (parse_times(fields[name].values) == NO_TIME).mean() > 0.5:
            yield Finding(
                "FAIL",
                subject,
                f"{subject}.time: {name!r} is neither an epoch number nor ISO 8601 text. "
                "Name another field, or remove the setting to use the records' timestamps.",
            )


def _check_features(
    config: Config, fields: dict[str, Field], written: NDArray[np.int64]
) -> Iterator[Finding]:
    events, sources = config.events, config.features.sources
    selection = Selection.of(config.events_input)
    features = [f for name, f in fields.items() if name != RECORD_KEY and name in selection]
    if not features:
        yield Finding(
            "FAIL", "features", "No field is left. Widen events.include or events.exclude."
        )
        return
    used = "features, or give derived ones" if sources else "features"
    yield Finding("ok", "features", f"{len(features):,} fields are {used}.")
    warnings = [
        f"{setting}: no record has {pattern!r}. {suggest(pattern, fields)}"
        for setting, pattern in unmatched(config, fields)
    ]
    label = fields.get(events.label) if events.label else None
    for field in features:
        if field.name in sources:
            if label and (why := field.leak(label)):
                warnings.append(
                    f"Take {field.name!r} out of [features]? It leaks the label: {why}."
                )
        elif reason := reason_to_leave_out(field, written, label):
            warnings.append(f"Add {field.name!r} to events.exclude? It {_verb(reason)}.")
        elif events.types.get(field.name) == "numeric" and field.texts:
            warnings.append(f"{field.name!r} is declared numeric, but holds text. Mend its type.")
    for warning in warnings[:_MOST_WARNINGS]:
        yield Finding("warn", "features", warning)
    if len(warnings) > _MOST_WARNINGS:
        yield Finding(
            "warn", "features", f"And {len(warnings) - _MOST_WARNINGS:,} more like these."
        )


def _verb(reason: str) -> str:
    return reason if reason.startswith("leaks") else f"is {reason}"


def _check_values(config: Config, sample: Sample) -> Iterator[Finding]:
    ids = [as_text(id_) for id_ in sample.ids() if id_ is not None]
    if len(set(ids)) < 0.9 * len(ids):
        yield Finding(
            "warn",
            "events",
            f"events.id: {len(ids):,} records have only {len(set(ids)):,} different ids. "
            "Name a field that differs for each event.",
        )
    classes = {class_name(label) for label in sample.labels() if label is not None} - {None}
    positive = config.decision.positive
    if len(classes) > max(50, sample.size / 2):
        text = f"events.label has {len(classes):,} different values. Name a field of classes."
        yield Finding("FAIL", "events", text)
    elif len(classes) > 1 and positive is not None and class_name(positive) not in classes:
        known = sorted(map(str, classes))
        text = f"decision.positive: no label is {positive!r}. {suggest(str(positive), known)}"
        yield Finding("warn", "events", text)
