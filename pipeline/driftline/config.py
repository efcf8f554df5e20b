"""A pipeline's settings, read from one TOML file. `docs/configuration.md` is the reference."""

import os
import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, get_args
from zoneinfo import available_timezones

import msgspec
from msgspec import Meta

from driftline.errors import ConfigError, suggest

RECORD_KEY = "@key"
"""As an `id` or a `key`: the Kafka record's key, instead of a field."""

Name = Annotated[str, Meta(min_length=1)]
Port = Annotated[int, Meta(ge=0, le=65535)]
Seconds = Annotated[float, Meta(gt=0, le=86_400)]
Label = bool | int | float | str
ClientSettings = dict[str, str | int | float | bool]
Format = Literal["json", "avro", "protobuf", "json-schema"]
Envelope = Literal["auto", "none", "debezium", "connect"]
Aggregate = Literal["count", "sum", "mean", "min", "max", "distinct", "last"]
AGGREGATES: tuple[Aggregate, ...] = get_args(Aggregate)
MOST_NAMES, MOST_MEANS = 16, 8
Names = Annotated[list[Name], Meta(max_length=MOST_NAMES)]

_UNITS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


def duration_ms(text: str, setting: str) -> int:
    match = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?(ms|s|m|h|d|w)", text.strip())
    if not match:
        raise ConfigError(
            f"{setting}: {text!r} is not a duration. "
            'Write a number and one of ms, s, m, h, d or w, such as "30d".'
        )
    return min(round(float(match[1]) * _UNITS[match[2]]), 2**50)


class Section(msgspec.Struct, frozen=True, kw_only=True):
    pass


class Source(Section, frozen=True, kw_only=True):
    """How to read one topic. Fields are named by dotted path."""

    topic: Name
    format: Format = "json"
    envelope: Envelope = "auto"
    label: Name | None = None
    id: Name | None = None
    time: Name | None = None
    key: Name | None = None


class Events(Source, frozen=True, kw_only=True):
    include: list[str] | None = None
    exclude: list[str] = []
    types: dict[str, Literal["numeric", "categorical"]] = {}


class EventsInput(Events, frozen=True, kw_only=True):
    """What is read of each event: its features, and the fields that others are derived from."""

    sources: list[str] = []


class Labels(Source, frozen=True, kw_only=True):
    """Once parsed, `id` and `key` are filled in from `[events]` where they were left out."""

    value: Label | None = None
    """The label of every record, for a topic such as chargebacks that has no label field."""
    deadline: str = "30d"
    default: Label | None = None
    release: Literal["arrival", "maturity"] | None = None

    @property
    def deadline_ms(self) -> int:
        return duration_ms(self.deadline, "labels.deadline")

    @property
    def at_maturity(self) -> bool:
        """With a default class, reported labels would otherwise be learned long before the rest."""
        return self.release == "maturity" or (self.release is None and self.default is not None)


class Window(Section, frozen=True, kw_only=True):
    name: Annotated[str, Meta(min_length=1, max_length=200)]
    by: Name
    aggregate: Aggregate
    of: Name | None = None
    over: str

    @property
    def over_ms(self) -> int:
        return duration_ms(self.over, "features.windows.over")


class Features(Section, frozen=True, kw_only=True):
    calendar: bool = False
    timezone: str = "UTC"
    dates: Names = []
    entities: Names = []
    amounts: Annotated[list[Name], Meta(max_length=2)] | None = None
    recent_means: Annotated[list[Name], Meta(max_length=MOST_MEANS)] = []
    text: Names = []
    lists: Names = []
    windows: Annotated[list[Window], Meta(max_length=64)] = []
    max_entities: Annotated[int, Meta(ge=16, le=10**9)] = 10_500_000

    @property
    def need_history(self) -> bool:
        return bool(self.entities or self.recent_means or self.windows)

    @property
    def need_time(self) -> bool:
        return bool(self.calendar or self.dates or self.need_history)

    @property
    def sources(self) -> list[str]:
        """The fields that it names."""
        windowed = [name for window in self.windows for name in (window.by, window.of) if name]
        named = (
            self.dates,
            self.entities,
            self.amounts or [],
            self.recent_means,
            self.text,
            self.lists,
            windowed,
        )
        return list(dict.fromkeys(name for names in named for name in names))


class Decision(Section, frozen=True, kw_only=True):
    positive: Label | None = None
    threshold: Annotated[float, Meta(gt=0, lt=1)] | None = None
    flag_rate: Annotated[float, Meta(gt=0, lt=1)] | None = None


class Worker(Section, frozen=True, kw_only=True):
    host: str = "127.0.0.1"
    port: Port = 0
    state_dir: str = ".driftline"
    partitions: Annotated[int, Meta(ge=1, le=256)] = 12
    models_in_memory: Annotated[int, Meta(ge=1)] = 12_000
    model_megabytes: Annotated[int, Meta(ge=1)] = 8000
    commit_seconds: Annotated[float, Meta(gt=0, le=1)] = 0.05
    snapshot_seconds: Seconds = 60.0
    idle_seconds: Seconds = 10.0
    on_gap: Literal["fail", "skip"] = "fail"


class Exporter(Section, frozen=True, kw_only=True):
    host: str = "127.0.0.1"
    port: Port = 9464


class LearnerSpec(Section, frozen=True, kw_only=True):
    type: str
    name: Annotated[str, Meta(pattern=r"^[\w.-]{1,64}$")]
    parameters: dict[str, Any] = {}


class Config(Section, frozen=True, kw_only=True):
    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$")]
    kafka: ClientSettings = {}
    registry: ClientSettings = {}
    events: Events
    labels: Labels | None = None
    features: Features = msgspec.field(default_factory=Features)
    decision: Decision = Decision()
    learners: list[LearnerSpec] = []
    """Once parsed: `auto` if none was named, and empty in a pipeline without labels."""
    worker: Worker = Worker()
    exporter: Exporter = Exporter()

    def __repr__(self) -> str:
        return f"Config(name={self.name!r})"  # [kafka] and [registry] hold secrets

    @property
    def labelled(self) -> bool:
        return self.events.label is not None or self.labels is not None

    @property
    def events_input(self) -> EventsInput:
        return EventsInput(**msgspec.structs.asdict(self.events), sources=self.features.sources)

    @property
    def shards(self) -> int:
        """How many engines share the model keys: one for each partition of the log."""
        return self.worker.partitions if self.events.key else 1

    def topic(self, role: str) -> str:
        return f"{self.name}.{role}"


_SECTIONS: dict[str, type[Section]] = {
    "events": Events,
    "labels": Labels,
    "features": Features,
    "decision": Decision,
    "worker": Worker,
    "exporter": Exporter,
}


def read_document(path: str | Path, *, secrets: bool = True) -> dict[str, Any]:
    """The file's tables, with `${VAR}` and `${VAR:-default}` read from the environment.

    Without `secrets`, `[kafka]` and `[registry]` are left out, and their variables may be unset.
    """
    try:
        document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"Cannot read the config {path}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    wanted = {k: v for k, v in document.items() if secrets or k not in ("kafka", "registry")}
    return {key: _expand(value, key) for key, value in wanted.items()}


def load_config(path: str | Path) -> Config:
    """The config of a pipeline on Kafka."""
    config = parse_config(read_document(path))
    if "bootstrap.servers" not in config.kafka:
        raise ConfigError('kafka: add "bootstrap.servers" = "HOST:PORT" under [kafka].')
    return config


def parse_config(document: dict[str, Any]) -> Config:
    _reject_unknown(document, Config, "")
    document = dict(document)
    for name, section in _SECTIONS.items():
        if isinstance(table := document.get(name), dict):
            _reject_unknown(table, section, f"{name}.")
    if isinstance(table := document.get("features"), dict):
        for window in windows if isinstance(windows := table.get("windows"), list) else ():
            _reject_unknown(window if isinstance(window, dict) else {}, Window, "features.windows.")
    for table, key in (document, "kafka"), (document, "registry"):
        if isinstance(table.get(key), dict):
            table[key] = _undot(table[key])
    if isinstance(events := document.get("events"), dict) and isinstance(events.get("types"), dict):
        document["events"] = events | {"types": _undot(events["types"])}
    document["learners"] = _learner_specs(document.get("learners", []))
    try:
        config = msgspec.convert(document, Config, strict=False)
    except msgspec.ValidationError as error:
        raise ConfigError(_reword(error)) from None
    return _complete(config)


def _expand(value: Any, key: str) -> Any:
    def read(match: re.Match[str]) -> str:
        if (found := os.environ.get(match[1], match[2])) is None:
            raise ConfigError(f"{key}: the environment variable {match[1]} is not set. Export it.")
        return found

    if isinstance(value, dict):
        return {name: _expand(inner, f"{key}.{name}") for name, inner in value.items()}
    if isinstance(value, list):
        return [_expand(inner, key) for inner in value]
    return _VARIABLE.sub(read, value) if isinstance(value, str) else value


def _undot(table: dict[str, Any]) -> dict[str, Any]:
    """TOML reads an unquoted `bootstrap.servers` as nested tables; join the names again."""
    flat: dict[str, Any] = {}
    for name, value in table.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{inner}": leaf for inner, leaf in _undot(value).items()}
        else:
            flat[name] = value
    return flat


def _reject_unknown(table: dict[str, Any], section: type[Section], prefix: str) -> None:
    for key in table:
        if key not in section.__struct_fields__:
            raise ConfigError(
                f"{prefix}{key} is not a setting. {suggest(key, section.__struct_fields__)}"
            )


def _learner_specs(tables: Any) -> list[dict[str, Any]]:
    if not isinstance(tables, list) or not all(isinstance(t, dict) and "type" in t for t in tables):
        raise ConfigError('learners: give each one a [[learners]] table with type = "auto".')
    return [
        {
            "type": table["type"],
            "name": table.get("name", table["type"]),
            "parameters": {k: v for k, v in table.items() if k not in ("type", "name")},
        }
        for table in tables
    ]


def _reword(error: msgspec.ValidationError) -> str:
    problem, _, place = str(error).partition(" - at `$.")
    key = place.rstrip("`")
    if missing := re.fullmatch(r"Object missing required field `(\w+)`", problem):
        return f"{f'{key}.' if key else ''}{missing[1]} is missing. Add it to the config."
    if problem.startswith("Invalid enum value"):
        choices = {
            "format": "json, avro, protobuf or json-schema",
            "envelope": "auto, none, debezium or connect",
            "release": "arrival or maturity",
            "aggregate": ", ".join(AGGREGATES),
            "on_gap": "fail or skip",
        }.get(key.rpartition(".")[2], "numeric or categorical")
        return f"{key}: {problem.removeprefix('Invalid enum value ')} is not one of {choices}."
    return f"{key}: {problem.replace(' | null', '')}."


def _complete(config: Config) -> Config:
    events, labels, learners = config.events, config.labels, config.learners
    if labels is not None:
        labels = msgspec.structs.replace(
            labels, id=labels.id or events.id, key=labels.key or events.key
        )
        _check_labels(events, labels)
    check_features(config.features, events)
    if learners and not config.labelled:
        raise ConfigError(
            "events.label is missing, so the learners have nothing to learn. "
            "Name the label field, add a [labels] section, or remove [[learners]] to only monitor."
        )
    if config.labelled and not learners:
        learners = [LearnerSpec(type="auto", name="auto")]
    names = [learner.name for learner in learners]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ConfigError(f"learners: two are called {twice[0]!r}. Give one of them a name.")
    if config.decision.threshold is not None and config.decision.positive is None:
        raise ConfigError("decision.positive is missing. Name the class that the threshold is for.")
    if config.decision.threshold is not None and config.decision.flag_rate is not None:
        raise ConfigError("decision.flag_rate takes the place of decision.threshold. Set only one.")
    for source in filter(None, (events, labels)):
        role = source.topic.removeprefix(f"{config.name}.")
        own = ("log", "state", "predictions", "drift", "metrics", "dead-letters")
        if role != source.topic and role in own:
            raise ConfigError(f"name: this pipeline would write to {source.topic}. Rename it.")
    return msgspec.structs.replace(config, labels=labels, learners=learners)


def check_features(features: Features, events: Events) -> None:
    if features.timezone != "UTC" and features.timezone not in (zones := available_timezones()):
        near = get_close_matches(features.timezone, zones, 1) or ["Europe/Paris"]
        raise ConfigError(
            f"features.timezone: {features.timezone!r} is not known. Write one such as {near[0]!r}."
        )
    if events.label in features.sources:
        raise ConfigError(
            f"features: {events.label!r} is the label, which is not known when an event is "
            "predicted. An entity in features.entities gets the rate of its earlier labels."
        )
    if RECORD_KEY in features.sources:
        raise ConfigError(f"features: {RECORD_KEY} cannot be used here. Name a field of the event.")
    names = [window.name for window in features.windows]
    for setting, own in {
        "entities": features.entities,
        "amounts": features.amounts or [],
        "text and features.lists": features.text + features.lists,
        "windows": names,
    }.items():
        if twice := [name for name in own if own.count(name) > 1]:
            raise ConfigError(f"features.{setting}: {twice[0]!r} is named twice.")
    for window in features.windows:
        if window.of is None and window.aggregate != "count":
            raise ConfigError(
                f"features.windows: {window.name} needs `of`, the field to aggregate."
            )
        if window.over_ms == 0:
            raise ConfigError('features.windows.over: it must be longer than zero, such as "1h".')
        if window.name in features.sources:
            raise ConfigError(f"features.windows: {window.name!r} is a field. Choose another name.")


def _check_labels(events: Events, labels: Labels) -> None:
    if events.id is None:
        raise ConfigError(f'events.id is missing. [labels] joins by id: a field or "{RECORD_KEY}".')
    if (labels.label is None) == (labels.value is None):
        raise ConfigError(
            "labels.label: name the field that holds the label, "
            "or else set labels.value to the class that every record reports."
        )
    if labels.value is not None and repr(labels.default) == repr(labels.value):
        raise ConfigError("labels.default is labels.value, so every event would have one class.")
    if labels.key and not events.key:
        raise ConfigError("events.key is missing, though labels.key is set. Set both or neither.")
    if labels.topic == events.topic:
        raise ConfigError("labels.topic is the events topic. Use events.label instead.")
    if labels.deadline_ms == 0:
        raise ConfigError('labels.deadline: it must be longer than zero, such as "30d".')
