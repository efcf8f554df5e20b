"""The config that `driftline init` prints."""

import glob
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from driftline.config import RECORD_KEY, Features, Label
from driftline.errors import ConfigError, InputError
from driftline.events.fields import Selection
from driftline.events.profile import Field
from driftline.events.schema import MAX_CLASSES
from driftline.events.times import parse_times
from driftline.features.choice import choose, raw_choice
from driftline.streaming.onboarding.sampling import TopicReader
from driftline.streaming.onboarding.settings import TypedSettings
from driftline.streaming.onboarding.survey import Survey
from driftline.streaming.onboarding.text import comment, setting, toml
from driftline.streaming.probe import connect

_RARE = 0.05
_FEW_CLASSES = 10


@dataclass(frozen=True, kw_only=True)
class Request:
    kafka: TypedSettings
    registry: TypedSettings
    topic: str
    labels_topic: str | None
    label: str | None
    id: str | None
    key: str | None
    sample: int


def draft_config(request: Request) -> str:
    if request.labels_topic == request.topic:
        raise ConfigError("--labels-topic is the events topic. Use --label alone.")
    connect(request.kafka.values, filter(None, (request.topic, request.labels_topic)))
    events = _survey(request, request.topic)
    if not events.sample.size:
        raise InputError(f"{request.topic} has no records to sample. Start its producer first.")
    labels = _survey(request, request.labels_topic) if request.labels_topic else None
    return "\n".join(_Draft(request, events, labels).lines()) + "\n"


def _survey(request: Request, topic: str) -> Survey:
    records = TopicReader(request.kafka.values, topic).latest(request.sample)
    return Survey(topic, records, request.registry.values)


class _Draft:
    def __init__(self, request: Request, events: Survey, labels: Survey | None) -> None:
        self._request, self._events, self._labels = request, events, labels
        self._key = events.field(request.key, "--key") if request.key else None
        self._label = request.label or (_guess_label(labels) if labels else None)
        self._classes = self._find_classes()
        ids = [events.field(request.id, "--id")] if request.id else events.ids()
        self._id = ids[0] if ids else None
        self._time = events.time()
        if labels is not None:
            if not ids:
                raise ConfigError(
                    f"No field of {events.topic} looks like an id, by which to join labels. "
                    f"Name one with --id, or give --id {RECORD_KEY}."
                )
            self._id, self._labels_id = _id_pair(events.topic, ids, labels)
            if labels.time() is None:
                self._time = None  # deadlines compare the two topics' times: keep to one clock

    def _find_classes(self) -> list[tuple[Label, int]]:
        source, label = self._labels or self._events, self._label
        if label is None or not source.sample.size:
            return []
        source.field(label, "--label")
        classes = source.classes(label)
        if len(classes) > min(MAX_CLASSES, max(_FEW_CLASSES * 5, source.sample.size / 2)):
            raise ConfigError(
                f"--label: {label!r} has {len(classes):,} different values in "
                f"{source.sample.size:,} records. Name a field that holds classes."
            )
        return classes

    def lines(self) -> Iterator[str]:
        request, events = self._request, self._events
        yield comment(f"Drafted from the latest {events.sample.size:,} records of {events.topic}.")
        yield comment("Save it, read it over, then try it with `driftline check FILE`.")
        name = re.sub(r"^[._-]+", "", events.topic)[:200] or "driftline"
        yield setting("name", name, f"writes {name}.predictions and its other topics")
        yield ""
        yield from request.kafka.lines()
        yield from request.registry.lines()
        yield from self._events_section()
        if self._labels is not None:
            yield from self._labels_section(self._labels)
        if self._label or self._labels:
            yield from self._decision_section()
            yield from ("", "[[learners]]", setting("type", "auto"))

    def _events_section(self) -> Iterator[str]:
        events = self._events
        yield "[events]"
        yield from _source(events)
        label = None
        if self._label and self._labels is None:
            label = events.fields[self._label]
            yield setting("label", label.name, _shares(self._classes))
        elif self._labels is None:
            yield comment("With no label, drift is monitored and nothing is predicted.")
            yield from _label_hint(events)
        if self._id:
            yield setting("id", self._id.name, "names each prediction; id-like, so not a feature")
        if self._time:
            yield setting("time", self._time.name, "the event time; time-like, so not a feature")
        if self._key:
            yield setting("key", self._key.name, "one model for each value")
        roles = [field.name for field in (label, self._id, self._time, self._key) if field]
        features = Selection(roles=roles)
        fields = [field for name, field in events.fields.items() if name in features]
        late_label = [field for field in fields if field.name == self._label]
        fields = [field for field in fields if field not in late_label]
        time = self._events.time()
        times = parse_times(time.cells) if time else None
        unused = events.fields.keys() - {field.name for field in fields}
        choice = raw_choice(fields, events.written, label)
        if self._label or self._labels:
            choice = choose(fields, events.sample.parts, unused, times, events.written, label)
        reasons = {f.name: "leaks the label: it has the name of the late label" for f in late_label}
        left_out = [
            f"    {toml(glob.escape(name).replace('${', '[$]{'))},  {comment(reason)}"
            for name, reason in (choice.left_out | reasons).items()
        ]
        yield from ("exclude = [", *left_out, "]") if left_out else ("exclude = []",)
        yield from ("", "[events.types]")
        for field in fields:
            if field.name in choice.left_out:
                continue
            if field.kind:
                yield setting(toml(field.name), field.kind, _describe(field))
            else:
                yield comment(f"{toml(field.name)} holds numbers and text: a feature for each.")
        yield from _features_section(choice.features)

    def _labels_section(self, labels: Survey) -> Iterator[str]:
        yield from ("", "[labels]")
        yield from _source(labels)
        yield setting("id", *self._labels_id)
        if self._time and (time := labels.time()):
            yield setting("time", time.name)
        if self._key and labels.sample.size:
            yield setting("key", labels.field(self._key.name, "--key, which labels carry too").name)
        yield setting("deadline", "30d", "how long an event waits for its label")
        default = "the class of an event that no label reaches by the deadline"
        if self._label is None:
            yield setting("value", True, "each record reports a positive, as a chargeback does")
            yield setting("default", False, default)
            yield from _label_hint(labels, ", in place of value")
            return
        yield setting("label", self._label, _shares(self._classes))
        if len(self._classes) == 1:
            only = self._classes[0][0]
            other = type(only)(not only) if not isinstance(only, str) else f"not {only}"
            yield setting("default", other, f"only one class is reported, so this is {default}")
        else:
            yield comment(setting("default", False, default))

    def _decision_section(self) -> Iterator[str]:
        counts = [count for _, count in self._classes]
        if self._label is None:
            positive: Label = True
        elif (len(counts) == 1 and self._labels) or (
            len(counts) == 2 and counts[1] < _RARE * sum(counts)
        ):
            positive = self._classes[-1][0]
        else:
            return
        yield from ("", "[decision]", setting("positive", positive, "the class to find"))
        yield comment(setting("threshold", 0.5, "predict it from this probability up"))


def _features_section(features: Features) -> Iterator[str]:
    if not (features.calendar or features.sources):
        return
    yield from ("", "[features]")
    if features.calendar:
        yield setting("calendar", True, "hour, weekday, day and month of the event time")
        yield comment(setting("timezone", "Europe/Paris", "UTC by default"))
    for name, note in {
        "dates": "the distance of each from the event time",
        "entities": "their values repeat: recent counts, gaps and label rates of each",
        "amounts": "compared with each entity's usual",
        "recent_means": "alike in neighbouring events: their mean over the last hours",
        "text": "words and word pairs",
        "lists": "items and length",
    }.items():
        if names := [field for field in getattr(features, name) or () if "${" not in field]:
            yield f"{name} = [{', '.join(map(toml, names))}]  {comment(note)}"


def _source(survey: Survey) -> Iterator[str]:
    yield setting("topic", survey.topic)
    unseen = None if survey.sample.size else "a guess: the topic is empty"
    yield setting("format", survey.format, unseen)
    if survey.sample.problems:
        yield comment(survey.sample.main_problem())


def _id_pair(topic: str, ids: list[Field], labels: Survey) -> tuple[Field, tuple[str, str]]:
    """The events' id, and the labels' field that points to it, with a note on how sure that is."""
    others = [f for f in (*labels.nameable(), labels.record_key) if f.values]
    if not others:
        return ids[0], (ids[0].name, "a guess: the field that holds the event's id")
    own_ids = [field.name for field in labels.ids()]

    def evidence(pair: tuple[Field, Field]) -> tuple[bool, int, bool, bool, bool]:
        event, label = pair
        shared = len(event.distinct & label.distinct) if label.name in own_ids else 0
        alike = _normalised(event.name) == _normalised(label.name)
        # A chargeback's `payment_id` is its event's id, and its `id` is its own.
        points = label.is_named_as_id and any(word in topic.lower() for word in label.words[:-1])
        return points and shared > 0, shared, points, alike, label.name in own_ids

    event, label = max(product(ids, others), key=evidence)
    if shared := len(event.distinct & label.distinct):
        return event, (label.name, f"{shared:,} sampled labels have the id of a sampled event")
    return event, (label.name, "a guess, as the samples share no id: `check` looks further back")


def _guess_label(labels: Survey) -> str | None:
    """A field called `label`, or else the topic's only yes-or-no field."""
    if "label" in labels.fields:
        return "label"
    flags = [f.name for f in labels.nameable() if f.distinct in ({"true", "false"}, {"0", "1"})]
    return flags[0] if len(flags) == 1 else None


def _normalised(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _label_hint(survey: Survey, instead: str = "") -> Iterator[str]:
    few = [f for f in survey.nameable() if 1 < len(f.distinct) <= _FEW_CLASSES]
    if names := [field.name for field in sorted(few, key=lambda f: len(f.distinct))][:8]:
        note = f"to predict a field{instead}. These have few values: {', '.join(names)}"
        yield comment(setting("label", names[0], note))


def _shares(classes: list[tuple[Label, int]]) -> str:
    total = sum(count for _, count in classes)
    shown = [f"{toml(y)[:30]} {count / total:.1%}" for y, count in classes[:5]]
    return ", ".join(shown + ["..."] * (len(classes) > len(shown)))


def _describe(field: Field) -> str:
    """Counts and ranges only: a config is shared more widely than a topic's text is."""
    if field.kind == "numeric":
        text = f"{field.numbers.min():.6g} to {field.numbers.max():.6g}"
    else:
        text = f"{len(field.distinct):,} value{'s' * (len(field.distinct) > 1)}"
    missing = 1 - len(field.values) / len(field.cells)
    return f"{text}, {missing:.0%} missing" if missing >= 0.005 else text
